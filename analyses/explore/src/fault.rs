//! What a run can come to: a fault with the steps that lead to it, or a limit.

use canary_ir::{Operand, SymbolId, ValueId};
pub use canary_slice::run::{Misuse, Verb};
use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};

use crate::Schedule;

/// An instruction, by its function.
pub type Site = (SymbolId, ValueId);

/// The main thread is 0. Any other has the same number in each run in which its parent starts it.
pub type ThreadId = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FaultKind {
    UseAfterFree,
    DoubleFree,
    NullDereference,
    UninitializedPointer,
    UseAfterScope,
    DataRace,
    Deadlock,
    Misuse(Misuse),
    OutOfBounds,
    AssertionFailure,
}

/// Why a search has not covered every run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Cut {
    Runs,
    Steps,
    Turns,
    Inputs,
    Values,
    Solver,
    Threads,
    Memory,
    Unsupported,
    Directed,
    /// These are of input-covering schedules.
    Paths,
    Endless,
    ThreadBound,
    Channels,
    Race,
    Departure,
}

impl Cut {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Runs => "the budget of runs ended it, which `runs` raises",
            Self::Steps => "the budget of steps ended it, which `run-steps` raises",
            Self::Turns => "a run had too many turns",
            Self::Inputs => "a run had too many symbolic values",
            Self::Values => "only some values of a symbolic index, length or float were tried",
            Self::Solver => "the solver's budget left a branch undecided",
            Self::Threads => "there were too many threads",
            Self::Memory => "a run needed too much memory or stack",
            Self::Unsupported => "a thread did what a run cannot follow",
            Self::Directed => "directed scheduling tries only some schedules",
            Self::Paths => "a thread has too many paths between two synchronisations",
            Self::Endless => "a thread goes on for ever without synchronising",
            Self::ThreadBound => "the program starts more threads than `--threads` allows",
            Self::Channels => {
                "threads may wait for each other through a pipe, a socket or a signal"
            }
            Self::Race => "the program has a data race",
            Self::Departure => "a run from the start of the program has left the schedules",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StackId(u32);

/// Each stack is its last instruction and the stack of its caller.
#[derive(Default)]
pub struct Stacks(IndexSet<(Option<StackId>, Site), FxBuildHasher>);

impl Stacks {
    pub fn push(&mut self, caller: Option<StackId>, site: Site) -> StackId {
        StackId(self.0.insert_full((caller, site)).0 as u32)
    }

    /// The innermost first.
    pub fn sites(&self, stack: StackId) -> impl Iterator<Item = Site> {
        let entry = |stack: StackId| self.0[stack.0 as usize];
        std::iter::successors(Some(entry(stack)), move |own| own.0.map(entry)).map(|own| own.1)
    }

    pub fn top(&self, stack: StackId) -> Site {
        self.0[stack.0 as usize].1
    }
}

/// Something that a thread has done.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Note {
    pub thread: ThreadId,
    pub verb: Verb,
    pub stack: StackId,
    /// What it goes through, as the last function of the stack has it.
    pub pointer: Operand,
    /// In steps.
    pub time: u64,
}

#[derive(Clone, Debug)]
pub struct Fault {
    pub kind: FaultKind,
    pub source: Option<Note>,
    pub sink: Note,
    /// The other waits of a deadlock.
    pub waits: Vec<Note>,
    /// A function that the run has passed, and whose real body might have kept it from the fault.
    pub unknown_call: Option<SymbolId>,
    /// How many turns had begun.
    pub turns: usize,
}

#[derive(Clone, Debug)]
pub struct Step {
    /// An index into the threads of its run.
    pub thread: usize,
    pub verb: Verb,
    /// The outermost first.
    pub stack: Vec<Site>,
    pub pointer: Operand,
    /// Whether the thread gets no further.
    pub is_stuck: bool,
}

/// An input that a run has needed to be other than it usually is.
#[derive(Clone, Debug)]
pub struct Needed {
    /// Where it is taken in. The outermost first.
    pub stack: Vec<Site>,
    /// `None` where a call that usually works has to fail, time out or wake for no reason.
    pub value: Option<i64>,
}

/// A fault, as a replay has met it.
#[derive(Clone, Debug)]
pub struct Witness {
    pub kind: FaultKind,
    /// What each thread runs.
    pub threads: Vec<Option<SymbolId>>,
    /// The last one is the fault.
    pub steps: Vec<Step>,
    pub source: usize,
    pub inputs: Vec<Needed>,
    pub unknown_call: Option<SymbolId>,
    pub schedule: Schedule,
}

/// What tells a fault from the others of its program: its kind, its source and its sink.
pub type Identity = (FaultKind, Option<Site>, Site);
