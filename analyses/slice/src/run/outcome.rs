//! What a run gives to the search.

use std::collections::BTreeMap;
use std::sync::Arc;

use canary_ir::{BlockId, SymbolId, ValueId};
use fixedbitset::FixedBitSet;
use rustc_hash::FxHashSet;

use super::aims::Aims;
use super::costly::Costly;
use super::plan::{Part, Point};
use super::replay::Replay;
use super::sharing::Candidate;
use super::subject::Edge;
use super::trace::{Event, ThreadId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Fault {
    UseAfterFree,
    DoubleFree,
    NullDereference,
    UninitializedPointer,
    UseAfterScope,
    TaintFlow,
}

/// For each stub, the loads that have leant on it.
pub type Loads = BTreeMap<Part, FxHashSet<Point>>;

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
    /// The stubs that the run has leant on for what threads share. With any, it is no evidence.
    pub leans_on: Vec<Part>,
    pub(super) doubtful_loads: Loads,
    /// Those of them at which it has chosen another value than the cell had before.
    pub(super) changed_loads: Loads,
    /// The threads at neither end whose stubs it leans on, each with the time of the first.
    pub(super) bystanders: BTreeMap<ThreadId, u32>,
    pub(super) replay: Arc<Replay>,
    /// A function without a body or a model that may have kept the two threads apart.
    pub unknown_call: Option<SymbolId>,
}

/// An entry for [`super::plan::Plan::choices`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Choice {
    pub point: Point,
    pub occurrence: Option<u32>,
    pub to: BlockId,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Change {
    Choose(Choice),
    /// An entry for [`super::plan::Plan::skipped`].
    Skip(Point),
    /// One for [`super::plan::Plan::presets`].
    Preset(Point, u64),
    /// One for [`super::plan::Plan::opened`].
    Open(Part),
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
}

/// What earlier runs have shown.
#[derive(Default)]
pub struct Known {
    /// The edges that they have taken.
    pub coverage: FixedBitSet,
    pub aims: Aims,
}

#[derive(Default)]
pub struct Outcome {
    /// In steps.
    pub work: u64,
    pub coverage: FixedBitSet,
    /// Those that it has entered, by [`super::Subject::stretch`], and after them those that it has entered among threads.
    pub stretches: FixedBitSet,
    pub flips: Vec<Flip>,
    /// For each branch on an input, a way that the run did not take.
    pub alternatives: Vec<Choice>,
    pub candidates: Vec<Candidate>,
    /// The parts that it has newly found too costly.
    pub costly: Costly,
    /// The loops that it has left before their end.
    pub shortened: Vec<Part>,
    /// The instructions that have ended an object which another thread had used.
    pub contested: FxHashSet<(SymbolId, ValueId)>,
    pub witnesses: Vec<Witness>,
    /// How many threads it had, if counters have jumped since the last was started.
    pub vain_jumps: Option<usize>,
    /// Whether it ended while some thread could still run.
    pub is_cut: bool,
}

impl Witness {
    pub fn is_evidence(&self) -> bool {
        self.leans_on.is_empty() && self.unknown_call.is_none()
    }

    pub fn source(&self) -> &Event {
        &self.events[self.source]
    }

    pub fn sink(&self) -> &Event {
        &self.events[self.events.len() - 1]
    }
}
