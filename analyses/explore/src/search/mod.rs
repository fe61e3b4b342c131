//! The search over inputs and schedules.
//!
//! The reduction holds only where no plain accesses race. So when a run finds two that do, their points
//! become actions and the search starts again. One that ends without finding more is complete.

mod directed;

mod tree;
mod unfolding;

use std::collections::BTreeSet;

use canary_ir::SymbolId;
use directed::{Partition, Relevance};

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};
use tree::{End, Orders};

use crate::fault::{Cut, FaultKind, Identity, Site, Witness};
use crate::image::{Image, Point};
use crate::machine::{Machine, Races, Setup, Tables};
use crate::paths::Paths;
use crate::schedule::Schedule;
use crate::steer::Goal;

/// How often directed scheduling learns points from its runs.
const DIRECTED_ROUNDS: usize = 4;
const MOST_SAMPLES: u64 = 2000;
const MOST_WITNESSES: usize = 200;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Strategy {
    /// One run for each partial order. If half the budget does not do, the rest goes to
    /// samples and to `Common`.
    #[default]
    Reduced,
    /// Directed, with all points in one partition.
    One,
    /// Directed, with a partition for each shared object, and those that share a point joined.
    Common,
    /// Directed, with a partition for each point.
    Singletons,
    /// Every interleaving of the actions.
    Every,
}

#[derive(Clone, Copy)]
pub struct Limits {
    pub runs: usize,
    pub steps: u64,
}

pub struct Plan<'a> {
    pub strategy: Strategy,
    pub limits: Limits,
    /// The functions whose arguments matter to directed scheduling, besides assertions.
    pub targets: &'a [SymbolId],
    pub is_wanted: &'a dyn Fn(FaultKind) -> bool,
    /// If there are any, only their faults are wanted, and the search ends once it has one for each.
    pub goals: &'a [&'a Goal<'a>],
}

#[derive(Default)]
pub struct Exploration {
    /// Each with the index of its goal, if there are goals.
    pub witnesses: Vec<(Witness, Option<usize>)>,
    pub runs: usize,
    pub steps: u64,
    pub cutoffs: usize,
    /// Empty if the search is complete.
    pub cuts: BTreeSet<Cut>,
    /// The first stack at which a thread did what a run cannot follow, the outermost first.
    pub unsupported: Vec<Site>,
}

struct Search<'r, 'p> {
    image: &'r Image<'p>,
    plan: &'r Plan<'r>,
    limits: Limits,
    tables: Tables,
    paths: Paths,
    points: BTreeSet<Point>,
    seen: FxHashSet<(Identity, bool)>,
    found: Exploration,
}

pub fn explore(image: &Image<'_>, plan: &Plan<'_>) -> Exploration {
    let Limits { runs, steps } = plan.limits;
    let mut search = Search {
        image,
        plan,
        limits: plan.limits,
        tables: Tables::default(),
        paths: Paths::default(),
        points: BTreeSet::new(),
        seen: FxHashSet::default(),
        found: Exploration::default(),
    };
    match plan.strategy {
        Strategy::Every => _ = search.with_wakeups(Orders::Every, Races::All),
        Strategy::Reduced => {
            search.limits = Limits { runs: runs.div_ceil(2), steps: steps / 2 };
            if !search.with_wakeups(Orders::Distinct, Races::All) {
                search.limits = Limits { runs: runs - runs / 4, steps: steps - steps / 4 };
                search.sample();
                search.limits = plan.limits;
                search.directed(Strategy::Common);
            }
        }
        directed => {
            search.tables.cuts.insert(Cut::Directed);
            search.directed(directed);
        }
    }
    search.found.cuts.append(&mut search.tables.cuts);
    search.found.unsupported = search.tables.unsupported_stack();
    Exploration { steps: search.steps(), ..search.found }
}

impl Search<'_, '_> {
    fn steps(&self) -> u64 {
        self.found.steps + self.paths.steps
    }

    fn has_budget(&mut self) -> bool {
        let cut = match () {
            () if !self.plan.goals.is_empty()
                && self.found.witnesses.len() == self.plan.goals.len() =>
            {
                return false;
            }
            () if self.found.runs >= self.limits.runs => Cut::Runs,
            () if self.steps() >= self.limits.steps => Cut::Steps,
            () => return true,
        };
        self.tables.cuts.insert(cut);
        false
    }

    /// First with no spurious wake-up, and then with them. Gives whether it came to its end.
    fn with_wakeups(&mut self, orders: Orders<'_>, races: Races) -> bool {
        self.settle(orders, races, false)
            && (!self.tables.has_waited || self.settle(orders, races, true))
    }

    fn settle(&mut self, orders: Orders<'_>, races: Races, wakes_spuriously: bool) -> bool {
        loop {
            let setup = Setup {
                points: self.points.clone(),
                races,
                wakes_spuriously,
                hashes_states: true,
                narrates: false,
                is_enforced: false,
            };
            match self.explore_tree(&setup, orders) {
                End::Racing(points) => self.points.extend(points),
                End::Exhausted => return self.steps() < self.limits.steps,
                End::Stopped => return false,
            }
        }
    }

    /// A search that goes depth first, and is cut short, has varied only the end of its first run.
    fn sample(&mut self) {
        let mut seeds = 0..MOST_SAMPLES;
        while seeds.next().is_some_and(|seed| self.settle(Orders::Sample(seed), Races::All, false))
        {
        }
    }

    /// Each round explores the partitions of the points that the rounds before it have shown.
    fn directed(&mut self, strategy: Strategy) {
        let (relevance, mut done) =
            (Relevance { image: self.image, targets: self.plan.targets }, BTreeSet::new());
        let (whole, mut partitions) = (self.limits, vec![Partition::new()]);
        for round in 0..=DIRECTED_ROUNDS {
            partitions.retain(|partition| done.insert(partition.clone()));
            for (index, partition) in partitions.iter().enumerate() {
                // No partition is to use up what the others, and the next round, need.
                let shares = partitions.len() - index + usize::from(round < DIRECTED_ROUNDS);
                self.limits = Limits {
                    runs: self.found.runs
                        + whole.runs.saturating_sub(self.found.runs).div_ceil(shares),
                    steps: self.steps() + whole.steps.saturating_sub(self.steps()) / shares as u64,
                };
                self.with_wakeups(Orders::At(partition), Races::AllAndConflicts);
            }
            let by_object = relevance.by_object(&self.tables.conflicts);
            partitions = match strategy {
                Strategy::Common => directed::merge_common(by_object),
                Strategy::Singletons => {
                    by_object.into_iter().flatten().map(|point| [point].into()).collect()
                }
                _ => vec![by_object.into_iter().flatten().collect()],
            };
        }
    }

    /// Replays each new fault of a run. A race is left to the run in which both its ends are points.
    fn collect(&mut self, machine: &Machine<'_, '_>, setup: &Setup, racing: &BTreeSet<Point>) {
        for fault in &machine.state.faults {
            let is_early = fault.kind == FaultKind::DataRace && !racing.is_empty();
            if is_early
                || !(self.plan.is_wanted)(fault.kind)
                || self.found.witnesses.len() >= MOST_WITNESSES
            {
                continue;
            }
            let identity = machine.identity(fault);
            let key = (identity, fault.unknown_call.is_some());
            if self.seen.contains(&key) {
                continue;
            }
            let is_open =
                |index: &usize| self.found.witnesses.iter().all(|found| found.1 != Some(*index));
            let goals = (0..self.plan.goals.len())
                .filter(is_open)
                .filter(|&index| self.plan.goals[index].is_met_by(machine.tables, fault));
            let goals =
                if self.plan.goals.is_empty() { vec![None] } else { goals.map(Some).collect() };
            if goals.is_empty() {
                continue;
            }
            self.seen.insert(key);
            self.found.steps += machine.state.steps;
            match Schedule::of(machine, setup, fault).witness(
                self.image,
                identity,
                self.plan.limits.steps.saturating_mul(2),
            ) {
                Some(witness) => {
                    let is_met = |goal: &Option<usize>| {
                        goal.is_none_or(|index| self.plan.goals[index].is_shown_by(&witness))
                    };
                    let met = Vec::from_iter(goals.into_iter().filter(is_met));
                    self.found
                        .witnesses
                        .extend(met.into_iter().map(|goal| (witness.clone(), goal)));
                }
                None => _ = self.found.cuts.insert(Cut::Unsupported),
            }
        }
    }
}
