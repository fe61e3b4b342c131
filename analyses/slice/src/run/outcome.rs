//! What a run gives to the search.

use std::collections::BTreeMap;
use std::sync::Arc;

use canary_flow::Instruction;
use canary_ir::{Operand, SymbolId, ValueId};
use canary_pointers::points_to::ObjectId;
use fixedbitset::FixedBitSet;
use rustc_hash::FxHashSet;

use super::aims::Aims;
use super::costly::Costly;
use super::fault::{Fault, Stall};
use super::hazards::Watched;
use super::hazards::proposals::Proposal;
use super::identity::Identity;
use super::inputs::Births;
use super::memory::Address;
use super::plan::{Hold, Plan};
use super::point::{Part, Point};
use super::replay::Replay;
use super::routes::Progress;
use super::sharing::Candidate;
use super::subject::Edge;
use super::subject::Subject;
use super::trace::{Event, Place, ThreadId};

/// The memory or the lock that a race, a deadlock or a misuse is about.
#[derive(Clone, Copy, Debug)]
pub struct Topic {
    /// An instruction that goes through `pointer` to it.
    pub place: Place,
    pub pointer: Operand,
    /// The abstract object that it is in, and its offset there.
    pub within: Option<(ObjectId, i64)>,
}

/// The steps from an unlock to a later access that races.
#[derive(Clone, Copy, Debug)]
pub struct Gap {
    pub access: Point,
    pub cell: Address,
    pub start: u32,
    /// The first such access, and its time.
    pub first_race: Instruction,
    pub time: u32,
}

/// For each stub, the loads that have leant on it.
pub type Loads = BTreeMap<Part, FxHashSet<Point>>;

/// Why a witness is no evidence.
#[derive(Clone, Copy)]
pub enum Doubt {
    Stub(Part),

    /// A function without a body or a model may have kept the two threads apart.
    UnknownCall(SymbolId),
    /// Every schedule has had the hang, as where the run lacks what would end the wait.
    HangsAlways,
    /// Locks were taken in both orders, and no run has got stuck at them.
    OpenCycle,
}

/// A run from the start of the program into a fault.
#[derive(Clone, Debug)]
pub struct Witness {
    pub fault: Fault,
    /// False for a null or unset pointer that another thread has handed over, and has not raced to clear or set.
    pub(super) is_race: bool,
    /// What each thread was started at.
    pub threads: Vec<SymbolId>,
    /// The last one is the fault.
    pub events: Vec<Event>,
    pub source: usize,
    /// The slot that has gone out of scope, or the store that sets a pointer too late.
    pub culprit: Option<(SymbolId, ValueId)>,
    /// The stubs that the run has leant on for what threads share.
    pub leans_on: Vec<Part>,
    /// The inputs from which values of the run have [drifted](super::inputs::Inputs::drifted).
    pub(super) drifted: Births,
    pub(super) doubtful_loads: Loads,
    /// Those of them at which it has chosen another value than the cell had before.
    pub(super) changed_loads: Loads,
    /// The threads at neither end whose stubs it leans on, each with the time of the first.
    pub(super) bystanders: BTreeMap<ThreadId, u32>,
    pub(super) replay: Arc<Replay>,
    /// That of its run, once it has been refined.
    pub(super) plan: Option<Plan>,
    /// Those that its run has taken.
    pub(super) edges: Arc<FixedBitSet>,
    pub(super) choices: Arc<[Choice]>,
    pub(super) unknown_call: Option<SymbolId>,
    pub(super) hangs_always: bool,
    /// Those before the fault in which another thread has taken the lock.
    pub(super) gaps: BTreeMap<Point, Gap>,
    /// The accesses whose races have made this one possible.
    pub follows_from: Vec<Instruction>,
    /// For a race whose source has fewer locks than its sink, or as many and only reads: what would make it the sink.
    pub(super) reversal: Option<Hold>,
    /// For a hang, all loads that have decided a branch by what a stub has written. `None` if a function
    /// of which nothing is known was given a pointer, and so may end the wait.
    pub(super) deciding_loads: Option<FxHashSet<Point>>,
    pub topics: Vec<Topic>,
    /// The event that takes a lock which does not keep the two ends of a race apart.
    pub held: Option<usize>,
}

/// An entry for [`super::plan::Plan::choices`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Choice {
    pub point: Point,
    pub occurrence: Option<u32>,
    pub to: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Change {
    Choose(Choice),
    /// An entry for [`super::plan::Plan::skipped`].
    Skip(Point),
    /// One for [`super::plan::Plan::presets`].
    Preset(Point, u64),
    /// One for [`super::plan::Plan::conventions`].
    Convention(SymbolId, u64),
    /// One for [`super::plan::Plan::opened`].
    Open(Part),
    /// For [`super::plan::Plan::signal`].
    Signal(u64),
}

/// A change that may get a run to an edge which none has taken.
#[derive(Clone, Copy)]
pub struct Flip {
    pub change: Change,
    pub edge: Edge,
    /// The worth of what lies behind the edge.
    pub gain: u32,
    /// How many choices lie between this one and the edge.
    pub distance: u32,
    /// When the change first takes effect, if that is known, and else zero.
    pub since: u32,
}

/// What earlier runs have shown.
#[derive(Default)]
pub struct Known {
    /// The edges that they have taken.
    pub coverage: FixedBitSet,
    pub aims: Aims,
    pub watched: Watched,
    /// The races, deadlocks and misuses that need no more witnesses.
    pub settled: FxHashSet<Identity>,
    /// The one of those that a run of refinement is for.
    pub only: Option<Identity>,
}

#[derive(Clone, Default)]
pub struct Outcome {
    /// In steps.
    pub work: u64,
    pub coverage: FixedBitSet,
    /// How many that has.
    pub edges: usize,
    /// Those that it has entered, by [`super::Subject::stretch`], and after them those that it has entered among threads.
    pub stretches: FixedBitSet,
    pub flips: Vec<Flip>,
    /// For each branch on an input, a way that the run did not take.
    pub alternatives: Vec<Choice>,
    pub candidates: Vec<Candidate>,
    pub proposals: Vec<Proposal>,
    /// The parts that it has newly found too costly.
    pub costly: Costly,
    /// The loops that it has left before their end.
    pub shortened: Vec<Part>,
    /// The instructions that have ended an object which another thread had used.
    pub contested: FxHashSet<(SymbolId, ValueId)>,
    /// For [`super::Searched::may_follow_end`].
    pub after_ends: FxHashSet<((SymbolId, ValueId), SymbolId)>,
    pub witnesses: Vec<Witness>,
    /// How many threads it had, if counters have jumped since the last was started.
    pub vain_jumps: Option<usize>,
    /// Whether it ended while some thread could still run.
    pub is_cut: bool,
    /// The inputs that it was to keep its ties to, and has had to pin instead.
    pub outgrown: Births,
    pub progress: Progress,
}

impl Change {
    pub fn applied_to(self, plan: &Plan) -> Plan {
        let mut plan = plan.clone();
        match self {
            Self::Choose(Choice { point, occurrence, to }) => {
                plan.choices.insert((point, occurrence), to);
            }
            Self::Preset(point, value) => _ = plan.presets.insert(point, value),
            Self::Convention(function, result) => _ = plan.conventions.insert(function, result),
            Self::Skip(call) => _ = plan.skipped.insert(call),
            Self::Open(part) => _ = plan.opened.insert(part),
            Self::Signal(signal) => plan.signal = Some(signal),
        }
        plan
    }
}

impl Known {
    pub fn wants(&self, fault: &Identity) -> bool {
        self.only.is_none_or(|only| only == *fault) && !self.settled.contains(fault)
    }
}

impl Witness {
    pub(super) fn identity(&self, subject: &Subject<'_>) -> Identity {
        Identity::new(subject, self.fault, self.is_race, [self.source(), self.sink()])
    }

    /// It names at most three stubs.
    pub fn doubts(&self) -> impl Iterator<Item = Doubt> {
        let is_open = self.fault == Fault::Deadlock(Stall::Inversion);
        (self.leans_on.iter().take(3).copied().map(Doubt::Stub))
            .chain(self.unknown_call.map(Doubt::UnknownCall))
            .chain(self.hangs_always.then_some(Doubt::HangsAlways))
            .chain(is_open.then_some(Doubt::OpenCycle))
    }

    pub fn is_evidence(&self) -> bool {
        self.doubts().next().is_none()
    }

    pub fn source(&self) -> &Event {
        &self.events[self.source]
    }

    pub fn sink(&self) -> &Event {
        &self.events[self.events.len() - 1]
    }
}
