//! The files that pass between a twin and canary. They last for one run, and so have no version.
//! But a saved schedule holds the numbers of kinds and faults, so those must keep their values.
//!
//! A plan is a [`Plan`] and then its [`Point`]s. A trace is a [`Header`], room for `MOST_SITES`
//! [`Site`]s, and then the [`Event`]s. `c/format.h` has the same structs, and the build passes
//! it the constants and checks the sizes.

use bytemuck::{Pod, Zeroable};

macro_rules! constants {
    ($($(#[$doc:meta])* $name:ident = $value:expr;)*) => {
        $($(#[$doc])* pub const $name: u32 = $value;)*
        pub const CONSTANTS: &[(&str, u32)] = &[$((stringify!($name), $name)),*];
    };
}

constants! {
    MOST_THREADS = 1 << 12;
    MOST_SITES = 1 << 18;
    MOST_FRAMES = 30;
    /// How many frames tell one hold's site from another. Calls of a lock often go through wrappers.
    KEY_FRAMES = 4;
    MOST_MODULES = 64;
    MOST_FAULTS = 128;
    MOST_DEEDS = 8;
    /// A frame is the number of its module, and under that the offset of a return address.
    MODULE_SHIFT = 48;

    /// A *kind* is one of these operations, any of the flags after them, and a size in bytes.
    OP_MASK = 0x1f;
    OP_READ = 1;
    OP_WRITE = 2;
    /// Reads and writes in one atomic step.
    OP_UPDATE = 3;
    /// A library function goes through the pointer.
    OP_USE = 4;
    OP_LOCK = 5;
    OP_UNLOCK = 6;
    OP_SPAWN = 7;
    OP_JOIN = 8;
    OP_ALLOCATE = 9;
    OP_FREE = 10;
    OP_SCOPE_END = 11;
    OP_DESTROY = 12;
    OP_INIT = 13;
    /// A sleep, or a wait that has timed out.
    OP_SLEEP = 14;
    /// Waits on a condition variable or a futex.
    OP_WAIT = 15;
    /// Passes a semaphore or a barrier, where it may have to wait.
    OP_PASS = 16;
    OP_POST = 17;
    IS_ATOMIC = 1 << 5;
    IS_POINTER = 1 << 6;
    /// The pointer that it loads is compared with null.
    IS_TESTED = 1 << 7;
    /// Takes a lock for reading.
    IS_SHARED = 1 << 8;
    /// Gives up, if the lock is taken.
    IS_TRY = 1 << 9;
    /// An atomic or volatile access, which a thread may repeat until another has written.
    IS_POLLED = 1 << 10;
    /// The function that synchronises has a body in the twin, whose own hooks are to do nothing.
    HAS_HOOKS = 1 << 11;
    /// Inline assembly makes it. Such code keeps to the rules of its processor and not of C, so it races with nothing.
    IS_ASSEMBLY = 1 << 12;
    SIZE_SHIFT = 16;

    /// What a pointer's place held before a write.
    WAS_NULL = 1;
    WAS_UNINITIALIZED = 2;

    FAULT_USE_AFTER_FREE = 1;
    FAULT_DOUBLE_FREE = 2;
    FAULT_NULL = 3;
    FAULT_UNINITIALIZED = 4;
    FAULT_USE_AFTER_SCOPE = 5;
    FAULT_RACE = 6;
    FAULT_DEADLOCK = 7;
    FAULT_USE_AFTER_DESTROY = 8;

    /// The part that a deed has in its fault.
    PART_SOURCE = 1;
    PART_SINK = 2;
    /// A source that was still to come, as the write that would have set a pointer.
    PART_LATE_SOURCE = 3;
    PART_OTHER = 4;

    /// Which thread runs on after a spawn, until it has to wait.
    FIRST_EITHER = 0;
    FIRST_CHILD = 1;
    FIRST_PARENT = 2;

    /// The rest is for enforced runs, and the [`order`](crate::order) that they keep to.
    MOST_PARTIES = 64;
    MOST_LOCKS_HELD = 128;
    STEP_SPAWN = 1;
    STEP_JOIN = 2;
    STEP_END = 3;
    STEP_LOCK = 4;
    STEP_READ_LOCK = 5;
    STEP_TRY_LOCK = 6;
    STEP_TRY_READ_LOCK = 7;
    STEP_UNLOCK = 8;
    STEP_WAIT = 9;
    STEP_TIMED_WAIT = 10;
    STEP_POLL = 11;
    STEP_WAKE = 12;
    STEP_SIGNAL = 13;
    STEP_BROADCAST = 14;
    STEP_ACQUIRE = 15;
    STEP_TRY_ACQUIRE = 16;
    STEP_RELEASE = 17;
    STEP_BARRIER = 18;
    STEP_ONCE = 19;
    STEP_ATOMIC = 20;
    /// No step: it sets the count of a semaphore or a barrier.
    STEP_SET_COUNT = 21;
    NODE_TURN = 1;
    NODE_NEXT_EPOCH = 2;
    /// All threads have ended.
    NODE_END = 3;
    /// A deadlock, or the end of what was searched.
    NODE_DEAD_END = 4;
    /// No edge has the thread's step.
    LEFT_BY_STEP = 1;
    LEFT_AT_DEAD_END = 2;
    /// The thread does not come to its turn.
    LEFT_WAITING = 3;
    /// A lock that it was given is not free.
    LEFT_STUCK = 4;
    LEFT_WITHOUT_THREAD = 5;
}

/// A value that the runtime does not know.
pub const UNKNOWN: u64 = u64::MAX;

#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Plan {
    pub points: u32,
    /// With zero, only sites and faults are recorded.
    pub most_events: u32,
    /// The bound on one hold, besides its patience.
    pub hold_micros: u32,
    /// No hold begins later than this after the start of the process.
    pub last_hold_millis: u32,
    pub first: u32,
    /// The fault at which the process waits for a debugger, or zero.
    pub stop_at: u32,
}

/// A site at which a thread is held.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Point {
    pub key: u64,
    /// The points of one target share it, from 1. A thread at a higher one is let go first.
    pub target: u32,
    /// If 1, the thread waits only until another is held for the same target, and then goes first.
    pub leads: u32,
    /// How many visits pass before the holds, apart from those at the very first.
    pub from: u32,
    pub most_holds: u32,
    /// How long the hold outlasts the sleep of other threads.
    pub patience_micros: u32,
    /// The thread that was there in the recorded run. Of threads that are held, it is let go last.
    pub thread: u32,
    /// The runtime counts in these two.
    pub visits: u32,
    pub holds: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Header {
    pub sites: u32,
    /// It may be past the plan's limit, and the events past that are lost.
    pub events: u32,
    pub threads: u32,
    pub faults: u32,
    pub holds: u32,
    /// The process, once it waits for a debugger.
    pub stopped: u32,
    /// The paths of the twins that are loaded, each up to a zero byte. The executable is the first.
    pub modules: [[u8; 1024]; MOST_MODULES as usize],
    /// Threads are numbered from 1, which is the main thread.
    pub spawns: [Spawn; MOST_THREADS as usize],
    pub fault_list: [Fault; MOST_FAULTS as usize],
}

#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Spawn {
    pub parent: u32,
    pub site: u32,
    /// The function that the thread runs, as a frame. Zero if that is a library's.
    pub entry: u64,
}

/// An operation under a call stack. That of a load or a store has one frame. Site 0 is unknown.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Site {
    /// A hash of the kind and the innermost frames, which is the same in each run.
    pub key: u64,
    pub kind: u32,
    pub visits: u32,
    /// The innermost first, up to a zero.
    pub frames: [u64; MOST_FRAMES as usize],
}

#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Event {
    pub address: u64,
    /// The pointer that is moved, the size that is freed, the thread that is started or joined, or
    /// the microseconds of a sleep.
    pub value: u64,
    /// A Lamport time: later than the thread's earlier events, and than all that it depends on.
    pub time: u32,
    /// That of the last repeat that is folded into it.
    pub last_time: u32,
    pub site: u32,
    pub thread: u16,
    /// `WAS_NULL`, `WAS_UNINITIALIZED` or zero.
    pub was: u16,
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Fault {
    /// It is written last, and is zero if the process has ended before that.
    pub kind: u32,
    pub count: u32,
    pub deeds: [Deed; MOST_DEEDS as usize],
}

#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Deed {
    pub part: u32,
    pub thread: u32,
    pub site: u32,
    /// The target that the thread was last held for, or zero.
    pub target: u32,
    /// How many locks it holds.
    pub locks: u32,
}

pub const SIZES: [(&str, usize); 5] = [
    ("PLAN", size_of::<Plan>()),
    ("POINT", size_of::<Point>()),
    ("HEADER", size_of::<Header>()),
    ("SITE", size_of::<Site>()),
    ("EVENT", size_of::<Event>()),
];
