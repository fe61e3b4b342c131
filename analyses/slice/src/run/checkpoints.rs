//! The states of earlier runs, from which a later one can go on in place of starting at `main`.
//!
//! A flip or a hold changes a run from one moment on. Up to there it repeats the run that has offered it:
//!
//! ```text
//! first run   open the database, fill it ... start workers ... sort ... close
//! a hold      open the database, fill it ... start workers | hold one ...       saves its state at the bar
//! another                                                  | ... hold another   starts at the bar
//! ```
//!
//! A run that goes on from a checkpoint does what it would have done from the start, and is charged
//! the same steps. Only the flips that it offers from before the bar differ: they keep the worth that they had then.

use std::cmp::Reverse;
use std::sync::Arc;

use rayon::prelude::*;

use super::machine::{Checkpoint, Machine};
use super::outcome::{Known, Outcome};
use super::plan::Plan;
use super::subject::Subject;

/// The steps that all checkpoints of a search may hold together. Each takes some tens of bytes.
const MOST_STEPS: u64 = 4_000_000;
const MOST_CHECKPOINTS: usize = 48;

/// A plan, and the time from which it is expected to differ from those before it.
pub struct Variant<'p> {
    pub plan: &'p Plan,
    pub since: u32,
    /// That of the run which it is a variant of, if any.
    pub work: u64,
}

/// The one that was used last comes last.
#[derive(Default)]
pub struct Checkpoints<'a>(Vec<Checkpoint<'a>>);

impl<'a> Checkpoints<'a> {
    /// Runs the plans in parallel, and gives their outcomes in order.
    pub fn run_all<'v>(
        &mut self,
        subject: &'a Subject<'a>,
        variants: &'v [Variant<'v>],
        known: &Arc<Known>,
    ) -> Vec<Outcome> {
        let with_start = |(index, variant): (usize, &'v Variant<'v>)| {
            (index, variant, self.latest_for(variant.plan))
        };
        let mut order = Vec::from_iter(variants.iter().enumerate().map(with_start));
        // The longest start first, so that no core is left to finish one alone.
        order.sort_by_key(|&(_, variant, start)| {
            let saved = start.map_or(0, |start| self.0[start].steps());
            Reverse((variant.plan.patience, variant.work.saturating_sub(saved)))
        });
        let run =
            |(index, &Variant { plan, since, .. }, start): (usize, &Variant<'_>, Option<usize>)| {
                let machine = match start {
                    Some(start) => self.0[start].resume(plan, known),
                    None => Machine::new(subject, plan, known),
                };
                (index, start, machine.run_and_save(since))
            };
        let mut results = Vec::from_par_iter(order.into_iter().par_bridge().map(run));
        results.sort_by_key(|result| result.0);
        let used = Vec::from_iter(results.iter().filter_map(|result| result.1));
        let (outcomes, saved): (Vec<_>, Vec<_>) =
            results.into_iter().map(|result| result.2).unzip();
        self.renew(&used, saved.into_iter().flatten());
        outcomes
    }

    fn latest_for(&self, plan: &Plan) -> Option<usize> {
        let mut indices = Vec::from_iter(0..self.0.len());
        indices.sort_by_key(|&index| Reverse(self.0[index].steps()));
        indices.into_iter().find(|&index| self.0[index].suits(plan))
    }

    /// Drops those that were used longest ago, until the rest fit.
    fn renew(&mut self, used: &[usize], new: impl Iterator<Item = Checkpoint<'a>>) {
        let mut all = Vec::from_iter(self.0.drain(..).enumerate());
        all.sort_by_key(|(index, _)| used.contains(index));
        self.0.extend(all.into_iter().map(|each| each.1).chain(new));
        let mut steps: u64 = self.0.iter().map(Checkpoint::steps).sum();
        while steps > MOST_STEPS || self.0.len() > MOST_CHECKPOINTS {
            steps -= self.0.remove(0).steps();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use canary_lift::{Origin, lift};
    use canary_models::Models;
    use canary_threads::Analysis;

    use super::*;
    use crate::run::outcome::{Change, Choice};

    /// `main` branches on an input, takes some 60,000 steps, and branches on another. It then frees what its worker writes.
    const PROGRAM: &str = "
        declare i1 @ask()
        declare ptr @malloc(i64)
        declare void @free(ptr)
        declare i32 @pthread_create(ptr, ptr, ptr, ptr)
        declare i32 @sched_yield()
        @handle = internal global i64 0
        @count = internal global i32 0
        define ptr @worker(ptr %job) {
            store volatile i32 1, ptr %job
            ret ptr null
        }
        define void @pass() {
            %old = atomicrmw add ptr @count, i32 1 seq_cst
            ret void
        }
        define void @maybe() {
            %answer = call i1 @ask()
            br i1 %answer, label %yes, label %no
        yes:
            call void @pass()
            br label %no
        no:
            ret void
        }
        define i32 @main() {
            call void @maybe()
            SET_UP
            call void @maybe()
            %job = call ptr @malloc(i64 4)
            call i32 @pthread_create(ptr @handle, ptr null, ptr @worker, ptr %job)
            call i32 @sched_yield()
            call void @free(ptr %job)
            ret i32 0
        }";

    #[test]
    fn a_run_from_a_checkpoint_is_the_run_from_the_start() {
        let (models, set_up) = (Models::built_in(), "call void @pass()\n".repeat(20_000));
        let known = BTreeSet::from_iter(models.names().map(str::to_owned));
        let text = PROGRAM.replace("SET_UP", &set_up);
        let program = lift(text.as_bytes(), Origin::File, &known).expect("the text is valid IR");
        let analysis = Analysis::new(&program, &models, program.find_function("main").unwrap());
        let (subject, known) = (Subject::new(&analysis, false), Arc::default());
        let first = Plan::default();
        let outcome = Machine::run(&subject, &first, &known);
        let [early, late]: [Choice; 2] = outcome.alternatives.try_into().unwrap();
        let hold = outcome.candidates[0].hold;
        let (_, checkpoint) =
            Machine::new(&subject, &first, &known).run_and_save(hold.from - 20_000);
        let checkpoint = checkpoint.expect("the set-up is long");

        let held = Plan { holds: vec![hold], ..first.clone() };
        let [flipped_early, flipped_late] =
            [early, late].map(|choice| Change::Choose(choice).applied_to(&first));
        for (plan, faults) in [(&held, 1), (&flipped_late, 0)] {
            assert!(checkpoint.suits(plan));
            let resumed = checkpoint.resume(plan, &known).run_and_save(0).0;
            let fresh = Machine::run(&subject, plan, &known);
            assert_eq!((resumed.work, &resumed.coverage), (fresh.work, &fresh.coverage));
            assert_eq!([resumed.witnesses.len(), fresh.witnesses.len()], [faults; 2]);
        }
        for plan in [flipped_early, held.untimed(), Plan { laps: 3, ..first }] {
            assert!(!checkpoint.suits(&plan));
        }
    }
}
