//! The guarded value-flow graph of a whole program, with its loops cut short.
//!
//! An unrolling is unrolled from the IR, thread by thread. Its events and its regions of memory are
//! named by their thread, call path and iteration, so one region is one object instance. Within a
//! thread, values flow as guarded terms. A load that another thread can interfere with becomes a
//! [`Read`] of a [`SharedCell`], and the solver chooses its store. What such loads may give changes
//! what is unrolled, so the threads are unrolled again until nothing new flows between them.

mod operations;
mod order;
mod paths;
mod places;
mod regions;
mod tree;
mod unroller;

use canary_ir::{Operand, SymbolId, Table, id};
use canary_models::Taint;
use canary_solve::{Arms, Term, Terms};
pub use operations::{Hold, Operation, Verb};
pub use places::{Place, PlaceId, Places};
pub use regions::{Address, Mark, Region, RegionId, Regions};
use rustc_hash::{FxHashMap, FxHashSet};
pub use unroller::arith;

use canary_pointers::points_to::{AbstractThreadId, CloneId, ObjectId, Site};
use canary_threads::Analysis;

id!(
    /// The events of one thread are numbered in program order.
    EventId, "e"
);
id!(ThreadId, "t");
id!(ReadId, "r");
id!(SharedCellId, "m");

/// What only some rules need of an unrolling.
#[derive(Clone, Copy, Default)]
pub struct Extras {
    pub follows_taint: bool,
    /// Whether it has [`Unrolling::operations`], and an event for each fence.
    pub watches_sync: bool,
}

/// How many iterations of loops are kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    Full,
    Brief,
}

#[derive(Clone, Debug)]
pub struct Thread {
    pub abstract_thread: AbstractThreadId,
    pub entry: CloneId,
    pub place: PlaceId,
    /// `None` for the main thread.
    pub spawn: Option<EventId>,
    /// `None` if no path ends it.
    pub end: Option<EventId>,
}

#[derive(Clone, Debug)]
pub struct Event {
    pub thread: ThreadId,
    pub place: PlaceId,
    pub site: Site,
    /// The condition on which the thread's run passes through it.
    pub guard: Term,
    pub kind: EventKind,
    path: paths::PathId,
}

#[derive(Clone, Debug)]
pub enum EventKind {
    /// Goes through `pointer`, which is one of `arms`.
    Access {
        pointer: Operand,
        arms: Arms,
        writes: bool,
        nullable: bool,
    },
    Free {
        pointer: Operand,
        arms: Arms,
    },
    Allocate(RegionId),
    ScopeEnd(RegionId),
    Spawn(ThreadId),
    /// Waits for each thread whose condition holds, if that was spawned.
    Join(Vec<(Term, ThreadId)>),
    Lock {
        pointer: Operand,
        address: Term,
        shared: bool,
    },
    /// Ends the critical section of each `Lock` whose condition holds.
    Unlock {
        pointer: Operand,
        locks: Vec<(Term, EventId)>,
    },
    /// A fence, or a step of a semaphore, a barrier or a once-call.
    Signal,
    /// Stands for the writes of a call or of iterations that were not unrolled.
    Skipped,
    /// A call gives data of that kind.
    Produce(Taint),
    /// A call must not be given data of that kind. `arms` are the marks of what `pointer` points at.
    Consume {
        pointer: Operand,
        arms: Arms,
        taint: Taint,
    },
    End,
}

/// All the stores that reach one place in memory, which routes the interference edges.
pub struct SharedCell {
    pub address: Address,
    pub initial: Term,
    pub stores: Vec<Store>,
}

#[derive(Clone, Copy)]
pub struct Store {
    pub event: EventId,
    /// That it is to this cell.
    pub when: Term,
    pub value: Term,
}

pub struct Read {
    pub event: EventId,
    pub cell: SharedCellId,
    /// That the load is from this cell.
    pub when: Term,
    /// The pointers that it may give, each with the condition on which it does.
    pub pointers: Arms,
    /// The condition on which it gives anything else, and the variable that holds that.
    pub other: Option<(Term, Term)>,
    /// The last store that is sure to have come before it. Earlier ones are overwritten.
    pub floor: Option<EventId>,
}

/// What a variable stands for, where it is not just an unknown input.
#[derive(Clone, Copy)]
pub enum Meaning {
    Read(ReadId),
    /// It is such that this holds.
    Bound(Term),
    /// A schedule that needs it to be true is only possible.
    Doubt(Doubt),
    /// Runs work it out, and here it is any value. So a schedule that depends on it is only possible.
    Guess,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Doubt {
    /// It passes a call that synchronises with the other thread, and was not unrolled.
    SkippedSynchronisation,
    /// It needs a pointer to survive a call that may overwrite it.
    ForgottenValue,
    /// It needs skipped iterations to leave some value in a counter or a cursor, which may not fit what else they do.
    ForgottenCounter,
    /// It passes a function that is given shared memory, and has neither a body nor a model.
    UnknownCallee,
    /// It depends on a [`Meaning::Guess`].
    Guess,
    /// It passes what only runs follow, such as a pipe, a cleanup handler or a robust mutex.
    OnlyRuns,
}

/// What the budgets left out.
#[derive(Clone, Debug, Default)]
pub struct Cuts {
    /// Calls that touch shared memory and were not unrolled.
    pub calls: usize,
    pub threads: usize,
    /// Whether values still flowed between threads after the last round.
    pub unsettled: bool,
    /// Whether it outgrew its budget. The unrolling is then of no use.
    pub exhausted: bool,
    pub unknown_callees: Vec<SymbolId>,
}

#[derive(Default)]
pub struct Unrolling {
    pub terms: Terms,
    pub places: Places,
    pub regions: Regions,
    pub threads: Table<ThreadId, Thread>,
    pub events: Table<EventId, Event>,
    pub reads: Table<ReadId, Read>,
    pub cells: Table<SharedCellId, SharedCell>,
    pub meanings: FxHashMap<Term, Meaning>,
    /// The event at which each null or undefined pointer arose, by its mark.
    pub births: FxHashMap<u32, EventId>,
    /// The event that made each region that the unrolling sees being made.
    pub allocations: FxHashMap<RegionId, EventId>,
    /// Whether each region is trusted, if its abstract objects are known.
    pub trusted: FxHashMap<RegionId, bool>,
    /// An abstract object that each region may be in, with its offset there.
    pub objects: FxHashMap<RegionId, (ObjectId, u32)>,
    /// The variables that stand for numbers which calls or iterations that were not unrolled have set.
    pub forgotten: FxHashSet<Term>,
    /// The condition that each compare-exchange succeeds.
    pub exchanges: FxHashMap<EventId, Term>,
    /// In the order of their events.
    pub operations: Vec<Operation>,
    /// The locks that its thread may hold at each event.
    pub holds: Table<EventId, Vec<Hold>>,
    pub cuts: Cuts,
    pub rounds: usize,
    pub steps: usize,
    paths: paths::Paths,
}

impl Unrolling {
    /// `budget` is the number of instructions that one round may unroll.
    pub fn new(analysis: &Analysis<'_>, detail: Detail, budget: usize, extras: Extras) -> Self {
        unroller::unroll(analysis, detail, budget, extras)
    }

    /// The locks that its thread is sure to hold alone at the event.
    pub fn exclusive_locks(&self, event: EventId) -> impl Iterator<Item = Address> {
        self.holds[event]
            .iter()
            .filter(|hold| hold.is_sure && hold.is_exclusive)
            .map(|hold| hold.address)
    }

    /// The stores to the shared cell in which the pointer with that mark arose.
    pub fn stores_over(&self, label: u32) -> impl Iterator<Item = &Store> {
        let address = self.regions.labelled(label).address();
        self.cells
            .values()
            .iter()
            .filter(move |cell| Some(cell.address) == address)
            .flat_map(|cell| &cell.stores)
    }
}
