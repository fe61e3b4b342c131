//! Chooses the witnesses to refine, shares the steps out among them, and keeps the best of each fault.

use std::collections::VecDeque;
use std::sync::Mutex;

use indexmap::IndexMap;
use rayon::prelude::*;
use rustc_hash::{FxBuildHasher, FxHashSet};

use super::fault::{Fault, Stall};
use super::hazards::Watched;
use super::identity::Identity;
use super::outcome::Witness;
use super::plan::Plan;
use super::refine::Trial;
use super::subject::Subject;

/// How many witnesses of one fault are refined, while none has held. One with fewer doubts always is.
const MOST_ATTEMPTS: u8 = 3;

#[derive(Default)]
struct Progress {
    attempts: u8,
    /// The fewest doubtful loads and stubs of any attempt.
    fewest_doubts: Option<usize>,
    best: Option<Witness>,
}

pub struct Refiner<'a> {
    subject: &'a Subject<'a>,
    watched: Watched,
    faults: IndexMap<Identity, Progress, FxBuildHasher>,
    runs: usize,
    steps: u64,
    most_steps: u64,
}

impl<'a> Refiner<'a> {
    pub fn new(subject: &'a Subject<'a>, watched: Watched, most_steps: u64) -> Self {
        Self { subject, watched, faults: IndexMap::default(), runs: 0, steps: 0, most_steps }
    }

    pub fn refine(&mut self, mut faults: Vec<(Plan, Witness)>) {
        faults.sort_by_key(|fault| fault.1.leans_on.len());
        let mut seen = Vec::new();
        faults.retain(|(_, witness)| {
            let identity = witness.identity(self.subject);
            let known = self.faults.entry(identity).or_default();
            let loads: usize = witness.doubtful_loads.values().map(FxHashSet::len).sum();
            let doubts = loads + witness.leans_on.len();
            let is_simpler = known.fewest_doubts.is_none_or(|fewest| doubts < fewest);
            let is_wanted = !known.best.as_ref().is_some_and(Witness::is_evidence)
                && (known.attempts < MOST_ATTEMPTS
                    || is_simpler
                    || (witness.is_race
                        && witness.is_evidence()
                        && witness.source().thread != witness.sink().thread))
                && !seen.contains(&identity);
            known.attempts = known.attempts.saturating_add(is_wanted.into());
            if is_wanted && is_simpler {
                known.fewest_doubts = Some(doubts);
            }
            seen.push(identity);
            is_wanted
        });
        // No one fault may take all that is left.
        let most_steps = self.most_steps.saturating_sub(self.steps) / 3;
        let try_one = |(plan, witness): (Plan, Witness)| {
            let mut trial = Trial::new(self.subject, self.watched, &witness, most_steps);
            (trial.refine(plan, witness), trial.runs, trial.steps)
        };
        for (witness, runs, steps) in
            Vec::from_par_iter(faults.into_par_iter().with_max_len(1).map(try_one))
        {
            (self.runs, self.steps) = (self.runs + runs, self.steps + steps);
            if let Some(witness) = witness {
                let best = &mut self.faults.entry(witness.identity(self.subject)).or_default().best;
                if !best.as_ref().is_some_and(Witness::is_evidence) {
                    *best = Some(witness);
                }
            }
        }
    }

    /// The faults for which no more witnesses are wanted.
    pub fn settled(&self) -> FxHashSet<Identity> {
        let is_final =
            |best: &Witness| best.is_evidence() || best.fault == Fault::Deadlock(Stall::Inversion);
        let is_settled = |known: &Progress| known.best.as_ref().is_some_and(is_final);
        self.faults.iter().filter(|each| is_settled(each.1)).map(|each| *each.0).collect()
    }

    /// The best witness of each fault, and the runs and the steps that were taken.
    pub fn finish(self) -> (Vec<Witness>, usize, u64) {
        let mut best = Vec::from_iter(self.faults.into_values().filter_map(|known| known.best));
        best.sort_by_key(|witness| !witness.is_race);
        (best, self.runs, self.steps)
    }
}

/// The faults that wait for a refiner. They are refined in the order of their batches, by whichever thread has time.
pub struct Backlog<'a> {
    waiting: Mutex<VecDeque<Vec<(Plan, Witness)>>>,
    refiner: Mutex<Refiner<'a>>,
}

impl<'a> Backlog<'a> {
    pub fn new(refiner: Refiner<'a>) -> Self {
        Self { waiting: Mutex::default(), refiner: Mutex::new(refiner) }
    }

    pub fn add(&self, faults: Vec<(Plan, Witness)>) {
        self.waiting.lock().expect("no thread panics with the lock").push_back(faults);
    }

    /// Returns at once if a thread is at it already.
    pub fn work_off(&self) {
        let Ok(mut refiner) = self.refiner.try_lock() else { return };
        let next = || self.waiting.lock().expect("no thread panics with the lock").pop_front();
        std::iter::from_fn(next).for_each(|faults| refiner.refine(faults));
    }

    pub fn into_refiner(self) -> Refiner<'a> {
        self.work_off();
        self.refiner.into_inner().expect("no thread panics with the lock")
    }
}
