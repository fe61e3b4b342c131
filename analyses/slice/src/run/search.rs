//! Chooses the plans to run.
//!
//! The first run follows the guide. Each run then offers more: a *flip* of a choice that may lead to an
//! edge which no run has taken, and a *hold* that would reverse two accesses of different threads. Those
//! are tried by their promise, each with the plan of the run that offered it. Between them come random
//! changes to the plans that have got to new code. Runs go in batches whose results are taken in order, so
//! the search is the same at any number of threads.
//!
//! A stub for code that builds up the heap can keep every run from what follows. So if nothing is left to
//! try, the search starts again and runs far more of such code.

use std::collections::BinaryHeap;
use std::sync::Arc;

use canary_ir::{SymbolId, ValueId};
use fastrand::Rng;
use fixedbitset::FixedBitSet;
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::costly::Costly;
use super::machine::Machine;
use super::outcome::{Choice, Flip, Outcome, Witness};
use super::plan::{Hold, Part, Plan, Point};
use super::refine::Refiner;
use super::sharing::{Candidate, Prospect};
use super::subject::{Edge, Subject};

/// Where the plans of one batch come from, while each has any.
const BATCH: [Kind; 8] = [
    Kind::Flip,
    Kind::Hold,
    Kind::Flip,
    Kind::Random,
    Kind::Hold,
    Kind::Flip,
    Kind::Hold,
    Kind::Random,
];
/// With nothing else to try, the search ends after this many random runs in a row that give nothing new.
const MOST_BARREN_RUNS: usize = 160;
const MOST_FLIPS_FOR_AN_EDGE: u32 = 5;
/// A plan keeps its latest holds.
const MOST_HOLDS: usize = 3;
const MORE_PATIENCE: u32 = 8;
/// For [`Plan::depth`]. A search that ends within its budget starts again at the next.
const DEPTHS: [u32; 2] = [1, 25];
/// How many alternatives and holds of a run are kept for random changes.
const SAMPLE: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Flip,
    Hold,
    Random,
}

/// The prospect of a hold, and how many were offered before it against the same instruction.
type HoldRank = std::cmp::Reverse<(Prospect, usize)>;

/// A run that has given something new.
struct Ancestor {
    plan: Plan,
    alternatives: Vec<Choice>,
    holds: Vec<Candidate>,
    shortened: Vec<Part>,
    is_cut: bool,
}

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
    stretches: FixedBitSet,
}

impl Searched {
    /// Whether some run has got to the instruction.
    pub fn has_run(&self, subject: &Subject<'_>, instruction: (SymbolId, ValueId)) -> bool {
        self.stretches.contains(subject.stretch(instruction))
    }
}

struct Search {
    random: Rng,
    coverage: FixedBitSet,
    costly: Arc<Costly>,
    ancestors: Vec<Ancestor>,
    /// By promise. The last two are the ancestor, and the index in `offered_flips` or `offered_holds`.
    flips: BinaryHeap<(i32, usize, usize, usize)>,
    holds: BinaryHeap<(HoldRank, usize, usize)>,
    offered_flips: Vec<Flip>,
    offered_holds: Vec<Candidate>,
    tries: FxHashMap<Edge, u32>,
    known_choices: FxHashSet<Choice>,
    known_loops: FxHashSet<Part>,
    known_jumps: FxHashSet<usize>,
    known_holds: FxHashSet<(Prospect, Point)>,
    known_rivals: FxHashMap<(Prospect, (SymbolId, ValueId)), usize>,
    /// Plans to run before any other.
    urgent: Vec<Plan>,
    barren_runs: usize,
    out: Searched,
}

/// Looks for faults within that many steps, and refines them within as many again.
pub fn search(subject: &Subject<'_>, steps: u64) -> Searched {
    let (mut refiner, mut searched) = (Refiner::new(subject, steps), Searched::default());
    for depth in DEPTHS {
        let patience = Plan::default().patience * depth.isqrt();
        let mut search = Search::new(Plan { depth, patience, ..Plan::default() }, searched);
        while search.out.steps < steps && !search.is_exhausted() {
            refiner.refine(search.run_batch(subject));
        }
        let has_stubs = search.costly.iter().next().is_some();
        searched = search.finish();
        if !has_stubs {
            break;
        }
    }
    let (witnesses, runs, steps) = refiner.finish();
    Searched { witnesses, runs: searched.runs + runs, steps: searched.steps + steps, ..searched }
}

impl Search {
    fn new(first: Plan, so_far: Searched) -> Self {
        Self {
            random: Rng::with_seed(0),
            coverage: FixedBitSet::new(),
            costly: Arc::default(),
            ancestors: Vec::new(),
            flips: BinaryHeap::new(),
            holds: BinaryHeap::new(),
            offered_flips: Vec::new(),
            offered_holds: Vec::new(),
            tries: FxHashMap::default(),
            known_choices: FxHashSet::default(),
            known_loops: FxHashSet::default(),
            known_jumps: FxHashSet::default(),
            known_holds: FxHashSet::default(),
            known_rivals: FxHashMap::default(),
            urgent: vec![first],
            barren_runs: 0,
            out: so_far,
        }
    }

    /// Gives the faults that the runs have met.
    fn run_batch(&mut self, subject: &Subject<'_>) -> Vec<(Plan, Witness)> {
        let plans = self.next_batch();
        let run = |plan: &Plan| Machine::run(subject, plan, &self.coverage);
        let outcomes = Vec::from_par_iter(plans.par_iter().with_max_len(1).map(run));
        let mut faults = Vec::new();
        for (plan, mut outcome) in plans.into_iter().zip(outcomes) {
            faults.extend(outcome.witnesses.drain(..).map(|witness| (plan.clone(), witness)));
            self.absorb(plan, outcome);
        }
        faults
    }

    fn is_exhausted(&self) -> bool {
        self.urgent.is_empty()
            && self.flips.is_empty()
            && self.holds.is_empty()
            && self.barren_runs >= MOST_BARREN_RUNS
    }

    fn next_batch(&mut self) -> Vec<Plan> {
        let mut plans =
            Vec::from_iter(self.urgent.drain(self.urgent.len().saturating_sub(BATCH.len())..));
        let room = if self.ancestors.is_empty() { 0 } else { BATCH.len() - plans.len() };
        for kind in BATCH.into_iter().take(room) {
            let plan = match kind {
                Kind::Flip => self.next_flip().or_else(|| self.next_hold()),
                Kind::Hold => self.next_hold().or_else(|| self.next_flip()),
                Kind::Random
                    if self.holds.is_empty()
                        && self.offered_holds.is_empty()
                        && self.random.bool() =>
                {
                    self.next_flip()
                }
                Kind::Random => None,
            };
            plans.push(plan.unwrap_or_else(|| self.random_plan()));
        }
        // A hold at a time needs the run to go as it went before, and so with the same stubs.
        let untimed = plans.iter_mut().filter(|plan| !plan.is_timed());
        untimed.for_each(|plan| plan.costly = self.costly.clone());
        plans
    }

    fn next_flip(&mut self) -> Option<Plan> {
        loop {
            let (.., ancestor, index) = self.flips.pop()?;
            let Flip { choice, edge, .. } = self.offered_flips[index];
            let tries = self.tries.entry(edge).or_default();
            if *tries < MOST_FLIPS_FOR_AN_EDGE && !self.coverage.contains(edge as usize) {
                *tries += 1;
                let mut plan = self.ancestors[ancestor].plan.clone();
                plan.choices.insert((choice.point, choice.occurrence), choice.to);
                return Some(plan);
            }
        }
    }

    fn next_hold(&mut self) -> Option<Plan> {
        let (_, ancestor, index) = self.holds.pop()?;
        let (mut plan, candidate) =
            (self.ancestors[ancestor].plan.clone(), self.offered_holds[index]);
        add_hold(&mut plan, candidate.hold);
        plan.holds_briefly = candidate.prospect == Prospect::Race;
        Some(plan)
    }

    fn random_plan(&mut self) -> Plan {
        let random = &mut self.random;
        // Later ancestors have got further, and those with threads are the ones that can fault.
        let mut pick = || {
            &self.ancestors
                [random.usize(..self.ancestors.len()).max(random.usize(..self.ancestors.len()))]
        };
        let ancestor = [pick(), pick(), pick()]
            .into_iter()
            .max_by_key(|each| each.holds.len().min(SAMPLE / 4))
            .unwrap_or(&self.ancestors[0]);
        let mut plan = Plan {
            seed: random.u64(..),
            switches: [2, 4, 16, 64][random.usize(..4)],
            ..ancestor.plan.clone().untimed()
        };
        plan.holds_briefly = random.bool();
        plan.wakes_spuriously = random.u8(..4) == 0;
        plan.interrupts_after = [
            0,
            4000,
            20_000,
            60_000,
            u32::MAX,
            plan.interrupts_after,
            plan.interrupts_after,
            plan.interrupts_after,
        ][random.usize(..8)];
        plan.holds.retain(|_| random.bool());

        let holds = random.usize(..3);
        for _ in 0..holds {
            let best = [0; 2]
                .map(|_| random.choice(&ancestor.holds))
                .into_iter()
                .flatten()
                .min_by_key(|each| each.prospect);
            best.into_iter().for_each(|best| add_hold(&mut plan, Hold { from: 0, ..best.hold }));
        }
        match random.u8(..8) {
            0..3 => plan.choices.extend(
                random
                    .choice(&ancestor.alternatives)
                    .map(|each| ((each.point, each.occurrence), each.to)),
            ),
            3 => plan.laps = random.u32(1..5),
            4 if ancestor.is_cut || !ancestor.shortened.is_empty() => {
                plan.patience = (plan.patience * 3).min(Plan::default().patience * 27);
                plan.opened.extend(random.choice(&ancestor.shortened));
            }
            _ => {}
        }
        plan
    }

    fn absorb(&mut self, plan: Plan, outcome: Outcome) {
        (self.out.runs, self.out.steps) = (self.out.runs + 1, self.out.steps + outcome.work);
        self.out.contested.extend(&outcome.contested);
        self.out.stretches.union_with(&outcome.stretches);
        let (ancestor, edges) = (self.ancestors.len(), outcome.coverage.count_ones(..));
        let mut is_new = !outcome.coverage.is_subset(&self.coverage);
        self.coverage.union_with(&outcome.coverage);
        if outcome.costly.iter().any(|(part, stack, _)| self.costly.get(part, stack).is_none()) {
            let costly = Arc::make_mut(&mut self.costly);
            outcome.costly.iter().for_each(|(part, stack, cost)| costly.insert(part, stack, cost));
            // With the new stubs from their start, the same plan may go another way.
            self.urgent.extend(is_new.then(|| plan.clone().untimed()));
        }
        // A run that was hurried through a new loop is given more time once.
        let is_hurried = outcome
            .shortened
            .iter()
            .fold(false, |is_new, &part| self.known_loops.insert(part) | is_new);
        if is_hurried || (outcome.is_cut && self.ancestors.is_empty()) {
            let patience = Plan::default().patience * MORE_PATIENCE;
            self.urgent.push(Plan { patience, holds: Vec::new(), ..plan.clone() });
        }
        // Jumps that have led to no thread may be what has kept the run from its end.
        if let Some(threads) =
            outcome.vain_jumps.filter(|&threads| outcome.is_cut && self.known_jumps.insert(threads))
        {
            self.urgent.push(Plan { jumps_below: threads, ..plan.clone() });
        }
        let mut is_needed = false;
        for flip in outcome.flips {
            if !self.coverage.contains(flip.edge as usize) && self.known_choices.insert(flip.choice)
            {
                let tries = self.tries.get(&flip.edge).copied().unwrap_or(0);
                let promise = 2 * (flip.gain + 1).ilog2() as i32
                    - 3 * flip.distance as i32
                    - 2 * tries as i32;
                self.flips.push((promise, edges, ancestor, self.offered_flips.len()));
                self.offered_flips.push(flip);
                is_needed = true;
            }
        }
        for &candidate in &outcome.candidates {
            if self.known_holds.insert((candidate.prospect, candidate.hold.point)) {
                // Each instruction gets one hold before any gets a second.
                let earlier =
                    self.known_rivals.entry((candidate.prospect, candidate.rival)).or_default();
                self.holds.push((
                    std::cmp::Reverse((candidate.prospect, *earlier)),
                    ancestor,
                    self.offered_holds.len(),
                ));
                self.offered_holds.push(candidate);
                (*earlier, is_new) = (*earlier + 1, true);
            }
        }
        self.barren_runs = if is_new { 0 } else { self.barren_runs + 1 };
        if is_new || is_needed {
            let alternatives = self.random.choose_multiple(outcome.alternatives, SAMPLE);
            let holds = self.random.choose_multiple(outcome.candidates, SAMPLE);
            self.ancestors.push(Ancestor {
                plan,
                alternatives,
                holds,
                shortened: outcome.shortened,
                is_cut: outcome.is_cut,
            });
        }
    }

    fn finish(mut self) -> Searched {
        for &(_, _, index) in &self.holds {
            let untried = self.offered_holds[index];
            if untried.prospect <= Prospect::BadPointer {
                self.out.unfinished.insert(untried.rival);
            }
        }
        self.out
    }
}

fn add_hold(plan: &mut Plan, hold: Hold) {
    plan.holds.retain(|old| old.point != hold.point);
    plan.holds.push(hold);
    plan.holds.drain(..plan.holds.len().saturating_sub(MOST_HOLDS));
}
