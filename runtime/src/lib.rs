//! The runtime that is linked into each twin. It records a trace, holds threads where a plan says
//! so, and sees faults as they happen. Given an [`order`], it keeps the threads to that and does nothing else.
//!
//! It is written in C, in `c/`, since it takes the place of `malloc` and `pthread_create` and runs
//! before any language's own runtime has started. `c/all.c` says what each file does. This crate
//! gives the compiled object, and the [`format`] of all that passes between a twin and canary.

pub mod format;
pub mod order;

/// A relocatable object for this machine.
pub const OBJECT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/runtime.o"));

/// Names the folder that has the plan, and that the traces go to.
pub const FOLDER_VARIABLE: &str = "CANARY_RUN";
pub const PLAN_FILE: &str = "plan";
/// With this file in the folder, the run is an enforced one. Each process then makes the other, and adds to it if it cannot follow.
pub const ORDER_FILE: &str = "order";
pub const DEPARTURES_FILE: &str = "departures";
/// Each process writes one file with this extension.
pub const TRACE_EXTENSION: &str = "trace";
/// The runtime knows the twin of a shared library by this end of its name.
pub const LIBRARY_SUFFIX: &str = ".twin.so";

/// The waits that the runtime takes the place of, so that their calls need no hooks.
pub const REPLACED_WAITS: [&str; 5] = [
    "pthread_cond_wait",
    "pthread_cond_timedwait",
    "pthread_cond_clockwait",
    "cnd_wait",
    "cnd_timedwait",
];

/// What instrumented code calls. Each takes an address, a kind and a number of 64 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hook {
    /// Before a plain load or store of what is no pointer.
    Access,
    LoadPointer,
    /// Before the store of a pointer, and before any atomic or volatile access. The number is what
    /// it stores.
    Move,
    /// Before a copy or a fill. The number is its length.
    Range,
    /// Before a call through a pointer, which is the address.
    Jump,
    /// The number is the size of the variable.
    ScopeStart,
    ScopeEnd,
    /// Around a call that synchronises. The number afterwards is 1 if it has succeeded.
    Before,
    After,
    /// Around a call of the program's own deallocator.
    Recycle,
    Recycled,
    /// Only the twins of enforced runs have these. Around a step, whose operation is the kind.
    Step,
    Stepped,
    /// Gives the context: the hash of the calls that lead here.
    OwnContext,
    /// Sets it to the number with the kind as one more place, unless that is zero, and gives it.
    Context,
}

impl Hook {
    pub fn symbol(self) -> &'static str {
        match self {
            Self::Access => "canary_access",
            Self::LoadPointer => "canary_load_pointer",
            Self::Move => "canary_move",
            Self::Range => "canary_range",
            Self::Jump => "canary_jump",
            Self::ScopeStart => "canary_scope_start",
            Self::ScopeEnd => "canary_scope_end",
            Self::Before => "canary_before",
            Self::After => "canary_after",
            Self::Recycle => "canary_recycle",
            Self::Recycled => "canary_recycled",
            Self::Step => "canary_step",
            Self::Stepped => "canary_stepped",
            Self::OwnContext => "canary_own_context",
            Self::Context => "canary_context",
        }
    }
}
