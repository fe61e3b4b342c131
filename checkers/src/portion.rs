//! What some of the searches of one program have given, in a form that those of other machines can be added to.

use std::collections::{BTreeMap, BTreeSet};

use canary_flow::Instruction;
use canary_slice::run::Lane;
use serde::{Deserialize, Serialize};

use crate::decide::Decided;
use crate::funnel::Evidence;
use crate::group::{Found, group};
use crate::{Finding, Outcome, Tally};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Portion {
    /// Those of the solver, and its tally. They are the same on every machine.
    pub(crate) common: (Vec<Found>, Tally),
    pub(crate) found: Vec<(Lane, Vec<Found>)>,
    pub(crate) runs: usize,
    pub(crate) steps: usize,
    pub(crate) sources: usize,
    /// By the index of the source.
    pub(crate) paths: BTreeMap<usize, Evidence>,
    /// The function of the source, for each path that these searches leave cut.
    pub(crate) functions: BTreeMap<usize, String>,
    pub(crate) unreached_functions: BTreeSet<String>,
    pub(crate) unexamined: BTreeSet<Instruction>,
}

impl Portion {
    fn absorb(&mut self, other: Self) {
        self.found.extend(other.found);
        (self.runs, self.steps) = (self.runs + other.runs, self.steps + other.steps);
        for (index, more) in other.paths {
            self.paths.entry(index).and_modify(|known| *known = known.and(more)).or_insert(more);
        }
        self.functions.extend(other.functions);
        self.unreached_functions.retain(|name| other.unreached_functions.contains(name));
        self.unexamined.extend(other.unexamined);
    }

    /// As if no other searches were to come.
    pub(crate) fn conclude(mut self) -> Decided {
        let (mut found, mut tally) = self.common;
        self.found.sort_by_key(|each| each.0);
        found.extend(self.found.into_iter().flat_map(|each| each.1));
        (tally.sources, tally.slice_runs, tally.slice_steps) =
            (self.sources, self.runs, self.steps);
        self.paths.values().for_each(|path| path.fate().count(&mut tally));
        self.functions
            .retain(|index, _| self.paths.get(index).is_some_and(|path| path.fate().is_cut()));
        tally.unreached_functions = self.unreached_functions.len();
        tally.unexamined += self.unexamined.len();
        let (cut_functions, unreached_functions) =
            (self.functions.into_values().collect(), self.unreached_functions);
        Decided {
            found,
            outcome: Outcome { tally, cut_functions, unreached_functions, ..Outcome::default() },
        }
    }
}

impl Outcome {
    /// That of the whole program, from those of all its shares in order.
    pub fn join(mut self, others: impl IntoIterator<Item = Self>) -> Self {
        let Some(mut all) = self.portion.take() else { return self };
        others.into_iter().filter_map(|other| other.portion).for_each(|other| all.absorb(other));
        let Decided { found, outcome } = all.conclude();
        Self { findings: group(found), outline: self.outline, ..outcome }
    }

    /// With those that wait to be joined.
    pub fn all_findings(&mut self) -> impl Iterator<Item = &mut Finding> {
        let waiting = self.portion.iter_mut().flat_map(|portion| {
            portion.found.iter_mut().flat_map(|each| &mut each.1).chain(&mut portion.common.0)
        });
        self.findings.iter_mut().chain(waiting.map(|found| &mut found.finding))
    }
}
