//! Turns a fault that leans on stubs into one that does not, or drops it.
//!
//! First the branches on what those stubs gave are sent the other way. If the fault comes all the same,
//! the values do not matter: they are pixels, say, and no reference count. Otherwise the stubs are opened,
//! and the same plan is run again under a few schedules.
//! If the fault comes back it may lean on stubs further down, and so the rounds go on. If it does not,
//! it was made up by a stub. If the rounds or the steps run out, the last witness is kept, with its doubts.
//!
//! Where one thread both frees and uses an object, the fault is ours only if it depends on the schedule.
//! So it has to go away in some run with the same inputs and no hold.
//!
//! A null that is handed to a thread, with no race to clear or set it, is most often a sign of inputs that
//! no real start of the program has. So it has to come again when the inputs are chosen otherwise.

use canary_ir::{SymbolId, ValueId};
use fixedbitset::FixedBitSet;
use indexmap::IndexMap;
use rayon::prelude::*;
use rustc_hash::FxBuildHasher;

use super::machine::Machine;
use super::outcome::{Fault, Outcome, Witness};
use super::plan::Plan;
use super::subject::Subject;
use super::trace::Event;

const MOST_ROUNDS: usize = 8;
/// The schedules that are tried in each round.
const SCHEDULES: u64 = 3;
/// How many witnesses of one fault are refined, while none has held.
const MOST_ATTEMPTS: u8 = 3;
/// A run with opened stubs has this many times the patience of the first.
const MORE_PATIENCE: u32 = 10;

/// A fault, by whether it is a race and by the instructions of the user's code at its source and its sink.
type Identity = (Fault, bool, [(SymbolId, ValueId); 2]);

#[derive(Default)]
struct Known {
    attempts: u8,
    best: Option<Witness>,
}

/// The runs that one witness has taken so far.
struct Trial<'a> {
    subject: &'a Subject<'a>,
    nothing_known: &'a FixedBitSet,
    runs: usize,
    steps: u64,
    most_steps: u64,
}

pub struct Refiner<'a> {
    subject: &'a Subject<'a>,
    nothing_known: FixedBitSet,
    faults: IndexMap<Identity, Known, FxBuildHasher>,
    runs: usize,
    steps: u64,
    most_steps: u64,
}

fn identity(subject: &Subject<'_>, witness: &Witness) -> Identity {
    let to = &subject.analysis.pointers.to;
    let own = |event: &Event| {
        let outside = event.stack.iter().take_while(|place| to.wrapper(place.function).is_none());
        let own = outside.filter(|place| !subject.code.function(place.function).is_library).last();
        own.unwrap_or(&event.stack[0]).instruction()
    };
    (witness.fault, witness.is_race, [witness.source(), witness.sink()].map(own))
}

impl<'a> Refiner<'a> {
    pub fn new(subject: &'a Subject<'a>, most_steps: u64) -> Self {
        Self {
            subject,
            nothing_known: FixedBitSet::new(),
            faults: IndexMap::default(),
            runs: 0,
            steps: 0,
            most_steps,
        }
    }

    pub fn refine(&mut self, mut faults: Vec<(Plan, Witness)>) {
        faults.sort_by_key(|fault| fault.1.leans_on.len());
        let mut seen = Vec::new();
        faults.retain(|(_, witness)| {
            let identity = identity(self.subject, witness);
            let known = self.faults.entry(identity).or_default();
            let is_wanted = !known.best.as_ref().is_some_and(Witness::is_evidence)
                && (known.attempts < MOST_ATTEMPTS
                    || (witness.is_race
                        && witness.is_evidence()
                        && witness.source().thread != witness.sink().thread))
                && !seen.contains(&identity);
            known.attempts = known.attempts.saturating_add(is_wanted.into());
            seen.push(identity);
            is_wanted
        });
        // No one fault may take all that is left.
        let most_steps = self.most_steps.saturating_sub(self.steps) / 3;
        let try_one = |(plan, witness): (Plan, Witness)| {
            let mut trial = Trial {
                subject: self.subject,
                nothing_known: &self.nothing_known,
                runs: 0,
                steps: 0,
                most_steps,
            };
            (trial.refine(plan, witness), trial.runs, trial.steps)
        };
        for (witness, runs, steps) in
            Vec::from_par_iter(faults.into_par_iter().with_max_len(1).map(try_one))
        {
            (self.runs, self.steps) = (self.runs + runs, self.steps + steps);
            if let Some(witness) = witness {
                let best =
                    &mut self.faults.entry(identity(self.subject, &witness)).or_default().best;
                if !best.as_ref().is_some_and(Witness::is_evidence) {
                    *best = Some(witness);
                }
            }
        }
    }

    /// The best witness of each fault, and the runs and the steps that were taken.
    pub fn finish(self) -> (Vec<Witness>, usize, u64) {
        let mut best = Vec::from_iter(self.faults.into_values().filter_map(|known| known.best));
        best.sort_by_key(|witness| !witness.is_race);
        (best, self.runs, self.steps)
    }
}

impl Trial<'_> {
    fn run(&mut self, plan: &Plan) -> Outcome {
        let outcome = Machine::run(self.subject, plan, self.nothing_known);
        (self.runs, self.steps) = (self.runs + 1, self.steps + outcome.work);
        outcome
    }

    /// The fault again, and whether a run was cut. What refinement changes in a run also changes its times.
    fn repeat(&mut self, plan: &Plan, witness: &Witness) -> (Option<Witness>, bool) {
        let outcome = self.run(plan);
        let is_cut = outcome.is_cut;
        match self.same_fault(outcome, witness) {
            None if plan.is_timed() => self.repeat(&plan.clone().untimed(), witness),
            again => (again, is_cut),
        }
    }

    fn refine(&mut self, mut plan: Plan, mut witness: Witness) -> Option<Witness> {
        if !witness.is_race && !self.needs_no_input(&plan, &witness) {
            return None;
        }
        for _ in 0..MOST_ROUNDS {
            if let Some(freed) = self.without_doubtful_inputs(&mut plan, &witness) {
                witness = freed;
            }
            if witness.leans_on.is_empty() {
                return self.depends_on_schedule(&plan, &witness).then_some(witness);
            }
            plan.opened.extend(&witness.leans_on);
            plan.patience = plan.patience.max(Plan::default().patience * MORE_PATIENCE);
            let (mut again, mut is_cut) = (None, false);
            for turn in 0..SCHEDULES {
                if self.steps >= self.most_steps {
                    return Some(witness);
                }
                plan.seed = plan.seed.wrapping_add(turn);
                let repeated = self.repeat(&plan, &witness);
                (again, is_cut) = (repeated.0, is_cut || repeated.1);
                if again.is_some() {
                    break;
                }
            }
            match again {
                Some(again) => witness = again,
                None => return is_cut.then_some(witness),
            }
        }
        Some(witness)
    }

    fn same_fault(&self, outcome: Outcome, witness: &Witness) -> Option<Witness> {
        let source = |witness: &Witness| (witness.fault, identity(self.subject, witness).2[0]);
        outcome.witnesses.into_iter().find(|other| source(other) == source(witness))
    }

    /// The witness again, if its fault comes whichever way the branches on its doubtful inputs go.
    fn without_doubtful_inputs(&mut self, plan: &mut Plan, witness: &Witness) -> Option<Witness> {
        if witness.doubtful_loads.is_empty() {
            return None;
        }
        for turn in 0..SCHEDULES {
            let contrary = witness.doubtful_loads.clone();
            let seed = plan.seed.wrapping_add(turn.saturating_sub(1));
            let defiant = Plan { seed, contrary, is_contrary_at_first: turn == 0, ..plan.clone() };
            self.repeat(&defiant, witness).0?;
        }
        plan.harmless.extend(&witness.doubtful_loads);
        self.repeat(plan, witness).0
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
        let is_alone = witness.source().thread == witness.sink().thread;
        if !is_alone
            || matches!(witness.fault, Fault::NullDereference | Fault::UninitializedPointer)
        {
            return true;
        }
        (0..2 * SCHEDULES).any(|seed| {
            let outcome =
                self.run(&Plan { seed, switches: u32::MAX, holds: Vec::new(), ..plan.clone() });
            outcome.witnesses.is_empty() && !outcome.is_cut
        })
    }
}
