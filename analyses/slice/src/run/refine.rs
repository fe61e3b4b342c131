//! Turns a fault that leans on stubs into one that does not, or drops it.
//!
//! Each round replays the turns of the witness, and tries to do without its doubts:
//!
//! 1. A thread at neither end of the fault stops before its stub.
//! 2. A cell whose value the run has chosen keeps the one that it had before the stub.
//! 3. The branches on what a stub gave go the other way, and neither end may go through a pointer that it
//!    gave. If the fault comes all the same, the values are pixels, say, and no reference count.
//! 4. The stubs that are left are opened. If their real code rejects the inputs, others are tried.
//! 5. Once none is left, values that have drifted from their inputs are tied to those.
//!
//! If the fault comes back it may lean on stubs further down, and so the rounds go on. If it does not,
//! it was made up by a stub. If the rounds or the steps run out, the last witness is kept, with its doubts.
//!
//! Where one thread both frees and uses an object, the fault is ours only if it depends on the schedule.
//! So it has to go away in some run with the same inputs and no hold.
//!
//! A hang that no lock is part of has to go away too, or else to depend on nothing that was left out.
//!
//! A race that only comes after a critical section has ended too early is marked, so that it can be listed under the race of that section.
//!
//! A null that is handed to a thread, with no race to clear or set it, is most often a sign of inputs that
//! no real start of the program has. So it has to come again when the inputs are chosen otherwise.

use std::sync::Arc;

use canary_flow::Instruction;

use fixedbitset::FixedBitSet;
use rustc_hash::FxHashSet;

use super::fault::{Fault, Stall};
use super::flips::Flips;
use super::hazards::Watched;
use super::machine::Machine;
use super::outcome::{Flip, Known, Loads, Outcome, Witness};
use super::plan::Plan;
use super::point::{Part, Point};
use super::subject::Subject;

const MOST_ROUNDS: usize = 24;
/// How many stubs are tested one at a time, where the test of all together fails.
const MOST_STUBS_APART: usize = 8;
/// The schedules that are tried in each round.
const SCHEDULES: u64 = 3;
/// The runs that look for inputs which an opened stub accepts.
const MOST_FLIPS: usize = 48;
/// They take this many steps together for each of the witness.
const SHARE_OF_FLIPS: u64 = 24;
/// A run with opened stubs has this many times the patience of the first.
const MORE_PATIENCE: u32 = 10;

/// The runs that one witness has taken so far.
pub struct Trial<'a> {
    subject: &'a Subject<'a>,
    /// No more than which fault its runs are to look for.
    known: Arc<Known>,
    pub runs: usize,
    pub steps: u64,
    most_steps: u64,
}

impl<'a> Trial<'a> {
    pub fn new(
        subject: &'a Subject<'a>,
        watched: Watched,
        witness: &Witness,
        most_steps: u64,
    ) -> Self {
        let only = witness.fault.is_hazard().then(|| witness.identity(subject));
        let known = Arc::new(Known { watched, only, ..Known::default() });
        Self { subject, known, runs: 0, steps: 0, most_steps }
    }

    fn run(&mut self, plan: &Plan) -> Outcome {
        let outcome = Machine::run(self.subject, plan, &self.known);
        (self.runs, self.steps) = (self.runs + 1, self.steps + outcome.work);
        outcome
    }

    /// The fault again, and whether the run was cut.
    fn repeat(&mut self, plan: &Plan, witness: &Witness) -> (Option<Witness>, bool) {
        let outcome = self.run(plan);
        let is_cut = outcome.is_cut;
        (self.same_fault(outcome, witness), is_cut)
    }

    /// The same with the turns of the witness, or else with the plan's own schedule.
    fn replay(&mut self, plan: &Plan, witness: &Witness) -> (Option<Witness>, bool) {
        match self.repeat(&plan.following(&witness.replay), witness) {
            (None, _) if self.steps < self.most_steps => {
                self.repeat(&plan.clone().untimed(), witness)
            }
            again => again,
        }
    }

    pub fn refine(&mut self, mut plan: Plan, witness: Witness) -> Option<Witness> {
        let witness = self.rounds(&mut plan, witness)?;
        Some(Witness { plan: Some(plan), ..witness })
    }

    fn rounds(&mut self, plan: &mut Plan, mut witness: Witness) -> Option<Witness> {
        if !witness.is_race && !self.needs_no_input(plan, &witness) {
            return None;
        }
        match witness.fault {
            Fault::Deadlock(Stall::Inversion) => return Some(witness),
            Fault::Deadlock(Stall::LostWakeUp | Stall::Hang)
                if self.hangs_always(plan) && !self.is_sure_to_hang(plan, &witness) =>
            {
                return Some(Witness { hangs_always: true, ..witness });
            }
            _ => {}
        }
        // It will be listed under its cause, and is not worth more runs.
        let follows_from = self.causes_of(plan, &witness);
        if !follows_from.is_empty() {
            return Some(Witness { follows_from, ..witness });
        }
        for _ in 0..MOST_ROUNDS {
            witness = self.without_bystanders(plan, witness);
            if let Some(simpler) = self.with_old_values(plan, &witness) {
                witness = simpler;
            }
            if let Some(freed) = self.without_harmless_loads(plan, &witness) {
                witness = freed;
            }
            if witness.leans_on.is_empty() {
                witness = self.reversed(plan, &witness).unwrap_or(witness);
                let stands = self.depends_on_schedule(plan, &witness)
                    && self.may_come_with_ties(plan, &witness);
                return stands.then_some(witness);
            }
            if witness.leans_on.iter().all(|part| matches!(part, Part::Guess(..))) {
                break;
            }

            plan.opened.extend(&witness.leans_on);
            plan.patience = plan.patience.max(Plan::default().patience * MORE_PATIENCE);
            let (mut again, mut is_cut) = (None, false);
            for turn in 0..SCHEDULES {
                if self.steps >= self.most_steps {
                    return Some(witness);
                }
                plan.seed = plan.seed.wrapping_add(turn);
                let repeated = match turn {
                    0 => self.replay(plan, &witness),
                    _ => self.repeat(&plan.clone().untimed(), &witness),
                };
                (again, is_cut) = (repeated.0, is_cut || repeated.1);
                if again.is_some() {
                    break;
                }
            }
            match again.or_else(|| self.with_other_inputs(plan, &witness)) {
                Some(again) => witness = again,
                None => return is_cut.then_some(witness),
            }
        }
        Some(witness)
    }

    /// False only if whole runs in which no value drifts from its inputs do not have the fault.
    /// A run that has had to pin one of those inputs could not choose the value that the fault needs, and so shows nothing.
    fn may_come_with_ties(&mut self, plan: &Plan, witness: &Witness) -> bool {
        if witness.drifted.is_empty() || self.steps >= self.most_steps {
            return true;
        }
        let mut tied = Plan { keeps_ties: true, ..plan.as_long_as(&witness.replay) };
        let outcome = self.run(&tied.following(&witness.replay));
        !outcome.outgrown.is_disjoint(&witness.drifted)
            || outcome.is_cut
            || self.same_fault(outcome, witness).is_some()
            || self.repeat(&tied.clone().untimed(), witness).0.is_some()
            || self.with_other_inputs(&mut tied, witness).is_some()
            || self.steps >= self.most_steps
    }

    /// The accesses just past the end of a critical section, if the race goes away once that lasts until them.
    fn causes_of(&mut self, plan: &Plan, witness: &Witness) -> Vec<Instruction> {
        if witness.fault != Fault::DataRace
            || witness.gaps.is_empty()
            || !witness.follows_from.is_empty()
        {
            return witness.follows_from.clone();
        }
        let extended = witness.gaps.iter().map(|(&unlock, gap)| (unlock, gap.access)).collect();
        if self.replay(&Plan { extended, ..plan.clone() }, witness).0.is_some() {
            return Vec::new();
        }
        witness.gaps.values().map(|gap| gap.first_race).collect()
    }

    /// A finding lies at its sink. So a race is shown with the access that lacks the lock last, if a run can do that.
    fn reversed(&mut self, plan: &Plan, witness: &Witness) -> Option<Witness> {
        if self.steps >= self.most_steps {
            return None;
        }
        let mut plan = Plan { holds_briefly: true, ..plan.as_long_as(&witness.replay) };
        plan.holds.push(witness.reversal?);
        let again = self.repeat(&plan, witness).0?;
        (again.reversal.is_none() && again.is_evidence()).then_some(again)
    }

    /// An opened stub may reject the inputs that the run has, or give it other work. Flips then look for
    /// inputs that lead where the witness has been.
    fn with_other_inputs(&mut self, plan: &mut Plan, witness: &Witness) -> Option<Witness> {
        let (mut flips, mut plans, mut coverage) =
            (Flips::default(), Vec::new(), FixedBitSet::new());
        let share = u64::from(witness.replay.length) * SHARE_OF_FLIPS;
        let (mut next, most_steps) = (plan.clone(), self.most_steps.min(self.steps + share));
        for _ in 0..MOST_FLIPS {
            let mut outcome = self.run(&next.following(&witness.replay));
            let offers = std::mem::take(&mut outcome.flips);
            if !outcome.coverage.is_subset(&coverage) {
                coverage.union_with(&outcome.coverage);
                let shared = outcome.coverage.intersection_count(&witness.edges);
                for flip in offers {
                    let is_astray = !witness.edges.contains(flip.edge as usize);
                    let gain = if is_astray { flip.gain } else { u32::MAX };
                    flips.offer(Flip { gain, ..flip }, plans.len(), shared);
                }
                plans.push(next.clone());
            }
            if let Some(again) = self.same_fault(outcome, witness) {
                *plan = next;
                return Some(again);
            }
            if self.steps >= most_steps {
                break;
            }
            let (flip, earlier) = flips.next(&coverage)?;
            next = flip.change.applied_to(&plans[earlier]);
        }
        None
    }

    fn same_fault(&self, outcome: Outcome, witness: &Witness) -> Option<Witness> {
        let source = |witness: &Witness| (witness.fault, witness.identity(self.subject).source);
        outcome.witnesses.into_iter().find(|other| source(other) == source(witness))
    }

    /// A thread can always be slow. So one that the fault does not need stops before its first doubtful stub.
    fn without_bystanders(&mut self, plan: &Plan, mut witness: Witness) -> Witness {
        for thread in Vec::from_iter(witness.bystanders.keys().copied().take(MOST_STUBS_APART)) {
            let Some(&time) = witness.bystanders.get(&thread) else { continue };
            if self.steps < self.most_steps {
                let replay = Arc::new(witness.replay.halting(thread, time));
                let again = self.repeat(&plan.as_long_as(&replay).following(&replay), &witness).0;
                witness = again
                    .filter(|again| !again.bystanders.contains_key(&thread))
                    .unwrap_or(witness);
            }
        }
        witness
    }

    /// The witness again, if it does not need some of the values that it has chosen for its stubs.
    fn with_old_values(&mut self, plan: &mut Plan, witness: &Witness) -> Option<Witness> {
        let mut simpler = None;
        let needless = self.most_loads(&witness.changed_loads, |trial, loads| {
            let modest =
                Plan { unchanged: &plan.unchanged | loads, ..plan.as_long_as(&witness.replay) };
            let again = trial.repeat(&modest.following(&witness.replay), witness).0;
            again.map(|again| simpler = Some(again)).is_some()
        });
        plan.unchanged.extend(needless);
        simpler
    }

    /// The witness again, with fewer doubts, if the fault comes whatever some of its stubs have written.
    fn without_harmless_loads(&mut self, plan: &mut Plan, witness: &Witness) -> Option<Witness> {
        let harmless = self.most_loads(&witness.doubtful_loads, |trial, loads| {
            trial.withstands(plan, witness, loads)
        });
        if harmless.is_empty() {
            return None;
        }
        plan.harmless.extend(harmless);
        self.replay(plan, witness).0
    }

    /// The loads of as many stubs as pass the test together.
    fn most_loads(
        &mut self,
        stubs: &Loads,
        mut test: impl FnMut(&mut Self, &FxHashSet<Point>) -> bool,
    ) -> FxHashSet<Point> {
        let all = FxHashSet::from_iter(stubs.values().flatten().copied());
        if all.is_empty() || test(self, &all) {
            return all;
        }
        let mut passed = FxHashSet::default();
        for loads in stubs.values().take(if stubs.len() > 1 { MOST_STUBS_APART } else { 0 }) {
            let more = &passed | loads;
            if self.steps < self.most_steps && test(self, &more) {
                passed = more;
            }
        }
        passed
    }

    /// Whether the fault still comes if those loads find other values.
    fn withstands(&mut self, plan: &Plan, witness: &Witness, loads: &FxHashSet<Point>) -> bool {
        (0..SCHEDULES).all(|turn| {
            let seed = plan.seed.wrapping_add(turn.saturating_sub(1));
            let contrary = loads.clone();
            let defiant = Plan {
                seed,
                contrary,
                is_contrary_at_first: turn == 0,
                ..plan.as_long_as(&witness.replay)
            };
            self.replay(&defiant, witness).0.is_some()
        })
    }

    /// Whether the fault also comes where the branches on inputs go other ways.
    fn needs_no_input(&mut self, plan: &Plan, witness: &Witness) -> bool {
        [true, false].into_iter().all(|is_contrary_at_first| {
            (0..SCHEDULES).any(|turn| {
                let seed = plan.seed.wrapping_add(turn);
                let defiant =
                    Plan { seed, defies_guide: true, is_contrary_at_first, ..plan.clone() };
                self.repeat(&defiant.untimed(), witness).0.is_some()
            })
        })
    }

    fn depends_on_schedule(&mut self, plan: &Plan, witness: &Witness) -> bool {
        let ends_object =
            matches!(witness.fault, Fault::UseAfterFree | Fault::DoubleFree | Fault::UseAfterScope);
        !ends_object
            || witness.source().thread != witness.sink().thread
            || self.can_do_without(plan)
    }

    /// Whether nothing outside the run could end the wait, and it comes whatever the stubs have written.
    fn is_sure_to_hang(&mut self, plan: &Plan, witness: &Witness) -> bool {
        let loads = witness.deciding_loads.as_ref();
        loads.is_some_and(|loads| loads.is_empty() || self.withstands(plan, witness, loads))
    }

    /// Any deadlock counts here, and not just the one that is being refined.
    fn hangs_always(&mut self, plan: &Plan) -> bool {
        let watched = Watched { deadlocks: true, ..Watched::default() };
        let own = std::mem::replace(&mut self.known, Known { watched, ..Known::default() }.into());
        let can_end = self.can_do_without(plan);
        self.known = own;
        !can_end
    }

    /// Whether some run with the same inputs and no hold gets to its end without a fault.
    fn can_do_without(&mut self, plan: &Plan) -> bool {
        (0..2 * SCHEDULES).any(|seed| {
            let outcome =
                self.run(&Plan { seed, switches: u32::MAX, holds: Vec::new(), ..plan.clone() });
            let is_harmless = |each: &Witness| each.fault == Fault::Deadlock(Stall::Inversion);
            outcome.witnesses.iter().all(is_harmless) && !outcome.is_cut
        })
    }
}
