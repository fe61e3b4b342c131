//! What the search of one program gives.

use canary_ir::{SymbolId, ValueId};
use fixedbitset::FixedBitSet;
use rustc_hash::FxHashSet;

use super::outcome::Witness;
use super::subject::Subject;

/// What the search has found, and how far it has got.
#[derive(Default)]
pub struct Searched {
    pub witnesses: Vec<Witness>,
    pub runs: usize,
    pub steps: u64,
    /// The instructions that have ended an object which another thread had used.
    pub contested: FxHashSet<(SymbolId, ValueId)>,
    /// The sources for which the budget has left some hold untried.
    pub unfinished: FxHashSet<(SymbolId, ValueId)>,
    /// The instructions at which it has left a proposal untried.
    pub unexamined: FxHashSet<(SymbolId, ValueId)>,
    pub(super) after_ends: FxHashSet<((SymbolId, ValueId), SymbolId)>,
    pub(super) stretches: FixedBitSet,
    pub(super) edges: FixedBitSet,
}

impl Searched {
    /// Whether some run has got to the instruction.
    pub fn has_run(&self, subject: &Subject<'_>, instruction: (SymbolId, ValueId)) -> bool {
        let stretch = subject.stretch(instruction);
        self.stretches.contains(stretch) || self.has_run_among_threads(subject, stretch)
    }

    /// Whether, in some run, the access has conflicted with a thread of that entry which had ended and
    /// was not joined. A join before the access would then mend a race of the two.
    pub fn may_follow_end(&self, access: (SymbolId, ValueId), entry: SymbolId) -> bool {
        self.after_ends.contains(&(access, entry))
    }

    pub fn has_entered(&self, subject: &Subject<'_>, function: SymbolId) -> bool {
        self.edges.contains(subject.entry_edge(function) as usize)
            || self.has_entered_among_threads(subject, function)
    }

    pub(super) fn has_entered_among_threads(
        &self,
        subject: &Subject<'_>,
        function: SymbolId,
    ) -> bool {
        self.has_run_among_threads(subject, subject.first_stretch(function))
            || self.edges.contains(subject.edge_count + subject.entry_edge(function) as usize)
    }

    pub(super) fn has_run_among_threads(&self, subject: &Subject<'_>, stretch: usize) -> bool {
        self.stretches.contains(subject.among_threads(stretch))
    }

    pub(super) fn has_had_threads(&self, subject: &Subject<'_>) -> bool {
        self.stretches.maximum().is_some_and(|last| last >= subject.instruction_count)
    }

    /// Adds what another search has got to.
    pub fn absorb(&mut self, other: Self) {
        (self.runs, self.steps) = (self.runs + other.runs, self.steps + other.steps);
        self.witnesses.extend(other.witnesses);
        self.contested.extend(other.contested);
        self.unfinished.extend(other.unfinished);
        self.unexamined.extend(other.unexamined);
        self.after_ends.extend(other.after_ends);
        self.stretches.union_with(&other.stretches);
        self.edges.union_with(&other.edges);
    }
}
