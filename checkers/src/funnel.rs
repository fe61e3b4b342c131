//! What becomes of each path of the value-flow graph: it is refuted, likely, possible or cut.
//!
//! Silence is never a guess. A path that no finding has is *refuted* only if something has examined it,
//! within the bounds that `docs/architecture.md` gives. Any other is *cut*, and is counted.

use canary_flow::{Instruction, Kind, Path, Source};
use canary_pointers::points_to::Site;
use canary_slice::run::{Fault, Searched, Subject};
use rustc_hash::FxHashMap;

use crate::frames::frames_of;
use crate::{Confidence, Finding, Frame, Tally};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Reported(Confidence),
    Ordered,
    Unsatisfiable,
    Withstood,
    Unfollowed,
    SourceNotRun,
    SinkNotRun,
    HoldsLeft,
}

pub struct Funnel<'a> {
    subject: &'a Subject<'a>,
    searched: &'a Searched,
    /// Whether the solver has decided every candidate of a slice that holds the whole program.
    is_solved: bool,
    by_instruction: FxHashMap<(Instruction, Kind), Confidence>,
    /// The sources of the solver's findings, which know only their lines.
    by_frame: Vec<(Frame, Fault, Confidence)>,
}

/// The kinds of source that lead to the fault.
pub fn kinds(fault: Fault) -> &'static [Kind] {
    match fault {
        Fault::UseAfterFree | Fault::DoubleFree => &[Kind::Free],
        Fault::UseAfterScope => &[Kind::ScopeEnd],
        Fault::NullDereference | Fault::UninitializedPointer => &[Kind::Clear, Kind::Set],
        Fault::TaintFlow => &[Kind::Taint],
        Fault::DataRace | Fault::Deadlock(_) | Fault::Misuse(_) => &[],
    }
}

impl Fate {
    /// The step of the funnel, and what it says.
    pub fn explain(self) -> (&'static str, &'static str) {
        match self {
            Self::Reported(Confidence::Possible) => (
                "refinement",
                "possible: a run gets to the fault, but leans on code that it has left out",
            ),
            Self::Reported(_) => {
                ("slice", "likely: a run from the start of the program gets to the fault")
            }
            Self::Ordered => (
                "may-happen-in-parallel",
                "refuted: the thread that uses the value is not running at the source",
            ),
            Self::Unsatisfiable => {
                ("solver", "refuted: no schedule of the whole program gets to the fault")
            }
            Self::Withstood => {
                ("slice", "refuted: runs got to both ends, and no hold of a thread made them fault")
            }
            Self::Unfollowed => {
                ("flow", "cut: the budget ran out before all objects were followed")
            }
            Self::SourceNotRun => ("slice", "cut: no run got to the source"),
            Self::SinkNotRun => ("slice", "cut: no run got to the sink"),
            Self::HoldsLeft => {
                ("slice", "cut: the budget ran out with orders of the two ends left to try")
            }
        }
    }

    pub fn is_cut(self) -> bool {
        matches!(self, Self::Unfollowed | Self::SourceNotRun | Self::SinkNotRun | Self::HoldsLeft)
    }

    pub fn count(self, tally: &mut Tally) {
        tally.paths += 1;
        *match self {
            Self::Reported(Confidence::Possible) => &mut tally.possible_paths,
            Self::Reported(_) => &mut tally.likely_paths,
            Self::Ordered | Self::Unsatisfiable | Self::Withstood => &mut tally.refuted_paths,
            Self::Unfollowed | Self::SourceNotRun | Self::SinkNotRun | Self::HoldsLeft => {
                &mut tally.cut_paths
            }
        } += 1;
    }
}

impl<'a> Funnel<'a> {
    /// `solved` are the solver's findings.
    pub fn new<'f>(
        subject: &'a Subject<'a>,
        searched: &'a Searched,
        solved: impl Iterator<Item = &'f Finding>,
        is_solved: bool,
    ) -> Self {
        let mut by_instruction = FxHashMap::default();
        for witness in &searched.witnesses {
            let confidence =
                if witness.is_evidence() { Confidence::Likely } else { Confidence::Possible };
            let stack = witness.source().stack.iter().map(|place| place.instruction());
            for at in stack.chain(witness.culprit) {
                for &kind in kinds(witness.fault) {
                    let known = by_instruction.entry((at, kind)).or_insert(confidence);
                    *known = confidence.max(*known);
                }
            }
        }
        let source = |finding: &Finding| {
            Some((finding.source().frame().clone(), finding.rule.flow()?.fault, finding.confidence))
        };
        Self {
            subject,
            searched,
            is_solved,
            by_instruction,
            by_frame: solved.filter_map(source).collect(),
        }
    }

    fn confidence(&self, source: &Source) -> Option<Confidence> {
        let solved = self.by_frame.iter().filter(|(frame, fault, _)| {
            kinds(*fault).contains(&source.kind)
                && frames_of(self.subject.program, &[source.at], false).contains(frame)
        });
        solved
            .map(|each| each.2)
            .chain(self.by_instruction.get(&(source.at, source.kind)).copied())
            .max()
    }

    /// `None` if the source has no path. One that is reported has one, even if the graph has lost it.
    pub fn fate(&self, source: &Source) -> Option<Fate> {
        self.confidence(source)
            .map(Fate::Reported)
            .or(source.is_unfollowed.then_some(Fate::Unfollowed))
            .or_else(|| Some(self.fate_in_silence(source, source.path?)))
    }

    fn fate_in_silence(&self, source: &Source, path: Path) -> Fate {
        let instruction = |site: Site| {
            (self.subject.analysis.pointers.to.instances[site.instance].function, site.value)
        };
        let has_run = |at| self.searched.has_run(self.subject, at);
        let innermost = instruction(path.source);
        if path.is_ordered {
            Fate::Ordered
        } else if self.is_solved {
            Fate::Unsatisfiable
        } else if !has_run(source.at) || !has_run(innermost) {
            Fate::SourceNotRun
        } else if !has_run(instruction(path.sink)) && !self.searched.contested.contains(&innermost)
        {
            Fate::SinkNotRun
        } else if self.searched.unfinished.contains(&innermost) {
            Fate::HoldsLeft
        } else {
            Fate::Withstood
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_called_what_it_is_counted_as() {
        use Fate::*;
        let reported = [Confidence::Likely, Confidence::Possible].map(Reported);
        let silent =
            [Ordered, Unsatisfiable, Withstood, Unfollowed, SourceNotRun, SinkNotRun, HoldsLeft];
        for fate in reported.into_iter().chain(silent) {
            let mut tally = Tally::default();
            fate.count(&mut tally);
            let counts =
                [tally.refuted_paths, tally.likely_paths, tally.possible_paths, tally.cut_paths];
            let words = ["refuted:", "likely:", "possible:", "cut:"];
            assert_eq!(counts, words.map(|word| usize::from(fate.explain().1.starts_with(word))));
            assert_eq!((tally.paths, tally.cut_paths), (1, usize::from(fate.is_cut())));
        }
    }
}
