//! Chooses the plans to run.
//!
//! The first runs follow the guide. Each run then offers more: a *flip*, which may lead to an edge that no
//! run has taken, and a *hold*, which would reverse two accesses of different threads. Those are tried by
//! their promise, each with the plan of the run that offered it. Between them come random changes to the plans
//! that have got to new code, and [crossings](super::crossings) of two plans that have each got to one end of a path.
//! Runs go in batches whose results are taken in order, so the search is the same at any number of threads.

use std::sync::Arc;

use canary_ir::SymbolId;
use fastrand::Rng;
use fixedbitset::FixedBitSet;
use rustc_hash::FxHashSet;

use super::aims::Goals;
use super::checkpoints::{Checkpoints, Variant};
use super::costly::Costly;
use super::crossings::Crossings;
use super::flips::Flips;
use super::hazards::Watched;
use super::hazards::proposals::Proposals;
use super::holds::{Holds, Novelty};
use super::outcome::{Choice, Flip, Known, Outcome, Witness};
use super::plan::{Hold, Plan, Temper};
use super::point::Part;

use super::routes::Progress;
use super::searched::Searched;
use super::sharing::{Candidate, Prospect};
use super::subject::Subject;

/// Where the plans of one batch come from, while each has any.
const BATCH: [Supply; 8] = [
    Supply::Flip,
    Supply::Hold,
    Supply::Flip,
    Supply::Random,
    Supply::Hold,
    Supply::Flip,
    Supply::Hold,
    Supply::Crossing,
];
/// With nothing else to try, the search ends after this many random runs in a row that give nothing new.
const MOST_BARREN_RUNS: usize = 160;
/// A search takes this many before it can have had enough.
const FEWEST_STEPS: u64 = 4_000_000;
/// The edges that runs have taken count as grown once there is one more for so many.
const LEAST_GROWTH: usize = 16;
/// A plan keeps its latest holds.
const MOST_HOLDS: usize = 3;
const MORE_PATIENCE: u32 = 8;

const TEMPERS: [Temper; 3] = [Temper::Plain, Temper::Trusting, Temper::Bold];

/// How many alternatives and holds of a run are kept for random changes.
const SAMPLE: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Supply {
    Flip,
    Hold,
    Crossing,
    Random,
}

/// A run that has given something new.
struct Ancestor {
    plan: Plan,
    alternatives: Vec<Choice>,
    holds: Vec<Candidate>,
    shortened: Vec<Part>,
    is_cut: bool,
    work: u64,
    edges: usize,
    /// Those that wait for the plan to be run with more stubs, which may offer them more cheaply.
    flips: Vec<Flip>,
}

/// Why a plan is run.
#[derive(Clone, Copy)]
enum Motive {
    /// These three change the plan of that ancestor.
    Flip(Flip, usize),
    Hold(Hold, usize),
    Random(usize),
    /// It is that of this ancestor, with the stubs that have been found since.
    Repeat(usize),
    Other,
}

type Task = (Plan, Motive);

pub struct Search<'a> {
    subject: &'a Subject<'a>,
    checkpoints: Checkpoints<'a>,
    /// Gives only seeds, one for each plan. So what one plan draws does not shift the draws of all later ones.
    seeds: Rng,
    known: Arc<Known>,
    /// Whether no new stretch has run since the aims were worked out.
    is_aimed: bool,
    costly: Arc<Costly>,
    ancestors: Vec<Ancestor>,
    flips: Flips,
    holds: Holds,
    crossings: Crossings,
    proposals: Proposals,
    known_loops: FxHashSet<Part>,
    known_jumps: FxHashSet<usize>,
    /// Plans to run before any other.
    urgent: Vec<Task>,
    barren_runs: usize,
    /// Those in which the program has not come to an end.
    cut_runs: usize,
    /// How many edges of the user's own functions runs had taken when that last grew, and the steps of the search then.
    own_edges: usize,
    fruitful_steps: u64,
    /// The furthest that a run has got on its route, and how many runs there had been by then.
    pub progress: (Progress, usize),
    pub out: Searched,
}

impl<'a> Search<'a> {
    pub fn new(
        subject: &'a Subject<'a>,
        goals: &Goals,
        first: Plan,
        watched: Watched,
        so_far: Searched,
    ) -> Self {
        Self {
            seeds: Rng::with_seed(first.seed),
            subject,
            checkpoints: Checkpoints::default(),
            known: Arc::new(Known { watched, ..Known::default() }),
            progress: (Progress::default(), so_far.runs),
            is_aimed: false,
            costly: Arc::default(),
            ancestors: Vec::new(),
            flips: Flips::default(),
            holds: Holds::default(),
            crossings: Crossings::new(goals.stretches()),
            proposals: Proposals::default(),
            known_loops: FxHashSet::default(),
            known_jumps: FxHashSet::default(),
            urgent: TEMPERS.map(|temper| (Plan { temper, ..first.clone() }, Motive::Other)).into(),
            barren_runs: 0,
            cut_runs: 0,
            own_edges: 0,
            fruitful_steps: so_far.steps,
            out: so_far,
        }
    }

    /// Gives the faults that the runs have met.
    pub fn run_batch(&mut self, goals: &Goals) -> Vec<(Plan, Witness)> {
        let subject = self.subject;
        if !std::mem::replace(&mut self.is_aimed, true) {
            self.known_mut().aims =
                goals.aims(subject, |stretch| self.out.has_run_among_threads(subject, stretch));
        }
        let plans = self.next_batch();
        let variants = Vec::from_iter(plans.iter().map(|task| self.variant(task)));
        let outcomes = self.checkpoints.run_all(subject, &variants, &self.known);
        let mut faults = Vec::new();
        for ((plan, motive), mut outcome) in plans.into_iter().zip(outcomes) {
            faults.extend(outcome.witnesses.drain(..).map(|witness| (plan.clone(), witness)));
            self.proposals.offer(std::mem::take(&mut outcome.proposals), &plan, outcome.work);
            let is_fruitful = self.absorb(plan, outcome);
            match motive {
                Motive::Flip(flip, _) => self.flips.note_result(flip.sort(), is_fruitful),
                Motive::Repeat(first) => {
                    let flips = std::mem::take(&mut self.ancestors[first].flips);
                    self.offer(flips, first, self.ancestors[first].edges);
                }
                Motive::Hold(..) | Motive::Random(_) | Motive::Other => {}
            }
        }
        let own = subject.own_functions.iter().flatten();
        let own_edges =
            own.map(|&function| subject.covered_in(&self.known.coverage, function)).sum();
        if own_edges > self.own_edges + self.own_edges / LEAST_GROWTH {
            (self.own_edges, self.fruitful_steps) = (own_edges, self.out.steps);
        }
        faults
    }

    fn variant<'p>(&self, (plan, motive): &'p Task) -> Variant<'p> {
        let (since, ancestor) = match *motive {
            Motive::Flip(flip, ancestor) => (flip.since, Some(ancestor)),
            Motive::Hold(hold, ancestor) => (hold.from, Some(ancestor)),
            Motive::Random(ancestor) | Motive::Repeat(ancestor) => (0, Some(ancestor)),
            Motive::Other => (0, None),
        };
        Variant { plan, since, work: ancestor.map_or(0, |ancestor| self.ancestors[ancestor].work) }
    }

    /// Between batches, when no run has it.
    pub fn known_mut(&mut self) -> &mut Known {
        Arc::get_mut(&mut self.known).expect("no run is under way")
    }

    /// Gives the races, deadlocks and misuse that one batch meets. `None` if no proposal is left.
    pub fn try_proposals(&mut self, spent: &mut Searched) -> Option<Vec<(Plan, Witness)>> {
        let plans = Vec::from_iter(std::iter::from_fn(|| self.proposals.next()).take(BATCH.len()));
        let variants = Vec::from_iter(plans.iter().map(|(plan, since)| Variant {
            plan,
            since: *since,
            work: 0,
        }));
        let outcomes = self.checkpoints.run_all(self.subject, &variants, &self.known);
        let mut faults = Vec::new();
        for ((plan, _), outcome) in plans.iter().zip(outcomes) {
            (spent.runs, spent.steps) = (spent.runs + 1, spent.steps + outcome.work);
            self.proposals.offer(outcome.proposals, plan, outcome.work);
            self.out.after_ends.extend(&outcome.after_ends);
            let hazards = outcome.witnesses.into_iter().filter(|each| each.fault.is_hazard());
            faults.extend(hazards.map(|witness| (plan.clone(), witness)));
        }
        (!plans.is_empty()).then_some(faults)
    }

    pub fn has_stubs(&self) -> bool {
        self.costly.iter().next().is_some()
    }

    pub fn is_exhausted(&self) -> bool {
        self.urgent.is_empty()
            && self.flips.is_empty()
            && self.holds.is_empty()
            && self.barren_runs >= MOST_BARREN_RUNS
    }

    /// A service never ends, so each run of it is long and offers new holds. Those can mend no fault of safe Rust.
    /// So once runs have entered all its functions, the search ends where half of it has got no further in those.
    pub fn is_enough(&self) -> bool {
        let subject = self.subject;
        let is_entered =
            |&function: &SymbolId| subject.covered_in(&self.known.coverage, function) > 0;
        2 * self.cut_runs > self.out.runs
            && self.out.steps > (2 * self.fruitful_steps).max(FEWEST_STEPS)
            && subject.own_functions.as_ref().is_some_and(|own| own.iter().all(is_entered))
    }

    fn next_batch(&mut self) -> Vec<Task> {
        let mut plans =
            Vec::from_iter(self.urgent.drain(self.urgent.len().saturating_sub(BATCH.len())..));
        let room = if self.ancestors.is_empty() { 0 } else { BATCH.len() - plans.len() };
        for kind in BATCH.into_iter().take(room) {
            let mut random = Rng::with_seed(self.seeds.u64(..));
            let plan = match kind {
                Supply::Flip => self.next_flip().or_else(|| self.next_hold()),
                Supply::Hold => self.next_hold().or_else(|| self.next_flip()),
                Supply::Crossing => self.next_crossing().or_else(|| self.needed_flip(&mut random)),
                Supply::Random => self.needed_flip(&mut random),
            };
            plans.push(plan.unwrap_or_else(|| self.random_plan(&mut random)));
        }
        plans
    }

    /// A flip and a hold need the run to go as it went before, and so keep the stubs that it had.
    fn next_flip(&mut self) -> Option<Task> {
        let (flip, ancestor) = self.flips.next(&self.known.coverage)?;
        let plan = flip.change.applied_to(&self.ancestors[ancestor].plan);
        Some((plan, Motive::Flip(flip, ancestor)))
    }

    /// Random changes gain little until runs have got to threads that share something.
    fn needed_flip(&mut self, random: &mut Rng) -> Option<Task> {
        let is_needed = (self.is_on_the_way() && !self.flips.is_empty())
            || (!self.holds.has_had_any() && random.bool());
        if is_needed { self.next_flip() } else { None }
    }

    fn next_crossing(&mut self) -> Option<Task> {
        let [earlier, later] = self.crossings.next()?;
        let plan = self.ancestors[later].plan.clone().crossed_with(&self.ancestors[earlier].plan);
        Some((plan.untimed(), Motive::Random(later)))
    }

    /// For a run that need not go as an earlier one did.
    fn with_all_stubs(&self, plan: &Plan) -> Plan {
        Plan { costly: self.costly.clone(), ..plan.clone().untimed() }
    }

    /// Says whether any is new.
    fn offer(&mut self, flips: Vec<Flip>, ancestor: usize, edges: usize) -> bool {
        let open =
            flips.into_iter().filter(|flip| !self.known.coverage.contains(flip.edge as usize));
        open.filter(|&flip| self.flips.offer(flip, ancestor, edges)).count() > 0
    }

    fn next_hold(&mut self) -> Option<Task> {
        let (candidate, ancestor) = self.holds.next()?;
        let mut plan = self.ancestors[ancestor].plan.clone();
        add_hold(&mut plan, candidate.hold);
        plan.holds_briefly = candidate.prospect == Prospect::Race;
        Some((plan, Motive::Hold(candidate.hold, ancestor)))
    }

    fn random_plan(&self, random: &mut Rng) -> Task {
        // Later ancestors have got further, and those with threads are the ones that can fault.
        let mut pick =
            || random.usize(..self.ancestors.len()).max(random.usize(..self.ancestors.len()));
        let picks = [pick(), pick(), pick()].into_iter();
        let index = picks
            .max_by_key(|&index| self.ancestors[index].holds.len().min(SAMPLE / 4))
            .unwrap_or(0);
        let ancestor = &self.ancestors[index];
        let mut plan = Plan {
            seed: random.u64(..),
            switches: [2, 4, 16, 64][random.usize(..4)],
            ..ancestor.plan.clone().untimed()
        };
        if random.u8(..4) > 0 {
            plan.costly = self.costly.clone();
        }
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
            5 => plan.temper = TEMPERS[random.usize(..TEMPERS.len())],
            3 => plan.laps = random.u32(1..5),
            4 if ancestor.is_cut || !ancestor.shortened.is_empty() => {
                plan.patience = (plan.patience * 3).min(Plan::default().patience * 27);
                plan.opened.extend(random.choice(&ancestor.shortened));
            }
            _ => {}
        }
        (plan, Motive::Random(index))
    }

    fn is_on_the_way(&self) -> bool {
        matches!(self.progress.0, Progress::At(..))
    }

    /// Says whether the run has got further on its route than any before. Until one arrives, only the flips of the foremost runs are tried.
    fn note_progress(&mut self, outcome: &mut Outcome) -> bool {
        let is_further = outcome.progress > self.progress.0;
        if is_further {
            (self.progress, self.flips) = ((outcome.progress, self.out.runs), Flips::default());
        } else if outcome.progress < self.progress.0 {
            outcome.flips.clear();
        }
        is_further
    }

    /// Says whether the run has taken a new edge.
    fn absorb(&mut self, plan: Plan, mut outcome: Outcome) -> bool {
        (self.out.runs, self.out.steps) = (self.out.runs + 1, self.out.steps + outcome.work);
        self.out.contested.extend(&outcome.contested);
        self.cut_runs += usize::from(outcome.is_cut);
        let is_further = self.note_progress(&mut outcome);
        self.out.after_ends.extend(&outcome.after_ends);
        self.is_aimed &= !grows(&mut self.out.stretches, &outcome.stretches);
        let (ancestor, edges) = (self.ancestors.len(), outcome.edges);
        let is_fruitful = grows(&mut self.known_mut().coverage, &outcome.coverage);
        let mut is_new = is_fruitful;
        let has_new_stubs =
            outcome.costly.iter().any(|(part, stack, _)| plan.costly.get(part, stack).is_none());
        if outcome.costly.iter().any(|(part, stack, _)| self.costly.get(part, stack).is_none()) {
            let costly = Arc::make_mut(&mut self.costly);
            outcome.costly.iter().for_each(|(part, stack, cost)| costly.insert(part, stack, cost));
        }
        // With the new stubs from their start, the same plan costs less and may go another way.
        let mut waiting_flips = Vec::new();
        // They may be what gets it further along its route.
        is_new |= is_further || (has_new_stubs && self.is_on_the_way());
        if is_new && has_new_stubs {
            self.urgent.push((self.with_all_stubs(&plan), Motive::Repeat(ancestor)));
            waiting_flips = std::mem::take(&mut outcome.flips);
        }
        // A run that was hurried through a new loop is given more time once.
        let is_hurried = outcome
            .shortened
            .iter()
            .fold(false, |is_new, &part| self.known_loops.insert(part) | is_new);
        if is_hurried || (outcome.is_cut && self.ancestors.is_empty()) {
            let patience = Plan::default().patience * MORE_PATIENCE;
            self.urgent.push((
                Plan { patience, holds: Vec::new(), ..self.with_all_stubs(&plan) },
                Motive::Other,
            ));
        }
        // Jumps that have led to no thread may be what has kept the run from its end.
        if let Some(threads) =
            outcome.vain_jumps.filter(|&threads| outcome.is_cut && self.known_jumps.insert(threads))
        {
            self.urgent.push((Plan { jumps_below: threads, ..plan.clone() }, Motive::Other));
        }
        let is_needed = self.offer(outcome.flips, ancestor, edges);
        let offers = outcome.candidates.iter().map(|&each| self.holds.offer(each, ancestor));
        let novelty = offers.fold(Novelty::Nothing, Ord::max);
        is_new |= novelty == Novelty::OtherPoint;
        self.barren_runs = if is_new { 0 } else { self.barren_runs + 1 };
        let is_kept = is_new || is_needed || novelty == Novelty::OtherRun;
        let has_run = |stretch| outcome.stretches.contains(self.subject.among_threads(stretch));
        self.crossings.note_run(has_run, is_kept.then_some(ancestor));
        if is_kept {
            let mut random = Rng::with_seed(plan.seed);
            let alternatives = random.choose_multiple(outcome.alternatives, SAMPLE);
            let holds = random.choose_multiple(outcome.candidates, SAMPLE);
            self.ancestors.push(Ancestor {
                plan,
                alternatives,
                holds,
                shortened: outcome.shortened,
                is_cut: outcome.is_cut,
                work: outcome.work,
                edges,
                flips: waiting_flips,
            });
        }
        is_fruitful
    }

    pub fn finish(mut self) -> Searched {
        self.out.unfinished.extend(self.holds.unfinished());
        self.out.edges.union_with(&self.known.coverage);
        self.out.unexamined.extend(self.proposals.untried());
        self.out
    }
}

/// Adds `more`, and says whether any of it is new.
fn grows(known: &mut FixedBitSet, more: &FixedBitSet) -> bool {
    let is_new = !more.is_subset(known);
    if is_new {
        known.union_with(more);
    }
    is_new
}

fn add_hold(plan: &mut Plan, hold: Hold) {
    plan.holds.retain(|old| old.point != hold.point);
    plan.holds.push(hold);
    plan.holds.drain(..plan.holds.len().saturating_sub(MOST_HOLDS));
}
