//! Input-covering schedules, and the findings that checking them gives.

use canary_explore::cover::{self, Plan, Set};
use canary_explore::{Cut, FaultKind, Site};
use canary_pointers::pointers::Pointers;

use super::Runner;
use crate::frames::frames_of;
use crate::group::group;
use crate::{Confidence, Outcome, Tally};

pub struct Covered {
    pub set: Set,
    pub outcome: Outcome,
    /// Why the set is not complete. Empty if it is.
    pub gaps: Vec<String>,
    /// Whether some inputs start more threads than the bound, and so have no schedule.
    pub passes_bound: bool,
    /// The messages of the faults that were met: those that the set no longer has, and those that it has.
    pub replaced: Vec<String>,
    pub remaining: Vec<String>,
    /// How many of the schedules a run from the start has followed to the end, and how many that end in a deadlock none has.
    pub followed: usize,
    pub unreached_deadlocks: usize,
    pub is_check_cut: bool,
    /// Where one of those runs first did what the executor cannot follow.
    pub unchecked: Option<String>,
}

impl Runner<'_> {
    /// `threads` is the most that run at once, besides the main one.
    pub fn cover(&self, threads: usize) -> Covered {
        let (program, is_wanted) =
            (self.code.program, |kind| kind == FaultKind::DataRace || self.wants(kind));
        let (pointers, plan) = (
            Pointers::new(program, self.models, self.main),
            Plan { threads, limits: self.limits(), is_wanted: &is_wanted },
        );
        let covering = self.with_image(|image| cover::cover(image, &pointers, &plan));
        let place = |stack: &[Site]| {
            let frame =
                (!stack.is_empty()).then(|| frames_of(program, stack, false).swap_remove(0))?;
            Some(format!("line {} in `{}`", frame.line, frame.function))
        };
        let gap = |&cut: &Cut| match place(&covering.unsupported) {
            Some(place) if cut == Cut::Unsupported => format!("{}, at {place}", cut.describe()),
            _ => cut.describe().to_owned(),
        };
        let found =
            Vec::from_iter(covering.witnesses.iter().map(|(witness, _)| self.narrate(witness)));
        let [replaced, remaining] = [false, true].map(|remains| {
            let own = found.iter().zip(&covering.witnesses).filter(|each| each.1.1 == remains);
            let shown = own
                .map(|each| &each.0.finding)
                .filter(|finding| finding.confidence >= Confidence::Likely);
            shown.map(|finding| finding.message.clone()).collect()
        });
        let tally =
            Tally { runs: covering.runs, run_steps: covering.steps as usize, ..self.size() };
        Covered {
            gaps: covering.cuts.iter().map(gap).collect(),
            outcome: Outcome { findings: group(found), tally, ..Outcome::default() },
            replaced,
            remaining,
            passes_bound: covering.passes_bound,
            followed: covering.followed,
            unreached_deadlocks: covering.unreached_deadlocks,
            is_check_cut: covering.is_check_cut,
            unchecked: place(&covering.unchecked),
            set: covering.set,
        }
    }
}
