//! What becomes of each path of the value-flow graph: it is refuted, likely, possible or cut.
//!
//! Silence is never a guess. A path that no finding has is *refuted* only if something has examined it,
//! within the bounds that `docs/architecture.md` gives. Any other is *cut*, and is counted.

use canary_flow::{Instruction, Path, Source, SourceKind};
use canary_pointers::points_to::Site;
use canary_slice::run::{Fault, Searched, Subject};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::frames::frames_of;
use crate::{Confidence, Finding, Frame, Tally};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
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

/// What some searches have shown of one path.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Evidence {
    reported: Option<Confidence>,
    /// Its fate unless it is reported, if runs have no say in that.
    without_runs: Option<Fate>,
    /// The source in the user's code, and the instruction that it comes to.
    has_source_run: [bool; 2],
    has_sink_run: bool,
    has_holds_left: bool,
}

pub struct Funnel<'a> {
    subject: &'a Subject<'a>,
    searched: &'a Searched,
    /// Whether the solver has decided every candidate of a slice that holds the whole program.
    is_solved: bool,
    by_instruction: FxHashMap<(Instruction, SourceKind), Confidence>,
    /// The sources of the solver's findings, which know only their lines.
    by_frame: Vec<(Frame, Fault, Confidence)>,
}

/// The kinds of source that lead to the fault.
pub fn kinds(fault: Fault) -> &'static [SourceKind] {
    match fault {
        Fault::UseAfterFree | Fault::DoubleFree => &[SourceKind::Free],
        Fault::UseAfterScope => &[SourceKind::ScopeEnd],
        Fault::NullDereference | Fault::UninitializedPointer => {
            &[SourceKind::Clear, SourceKind::Set]
        }
        Fault::TaintFlow => &[SourceKind::Taint],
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
            Self::Withstood => (
                "slice",
                "refuted: runs got to both ends, and no hold of a thread gave a fault that stood up to refinement",
            ),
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
    pub fn evidence(&self, source: &Source) -> Option<Evidence> {
        let reported = self.confidence(source);
        let without_runs = match source.path {
            _ if source.is_unfollowed => Fate::Unfollowed,
            Some(path) if path.is_ordered => Fate::Ordered,
            Some(_) if self.is_solved => Fate::Unsatisfiable,
            Some(path) => return Some(Evidence { reported, ..self.of_runs(source, path) }),
            None => Fate::Reported(reported?),
        };
        Some(Evidence { reported, without_runs: Some(without_runs), ..Evidence::default() })
    }

    fn of_runs(&self, source: &Source, path: Path) -> Evidence {
        let instruction = |site: Site| {
            (self.subject.analysis.pointers.to.clones[site.clone].function, site.value)
        };
        let has_run = |at| self.searched.has_run(self.subject, at);
        let innermost = instruction(path.source);
        Evidence {
            has_source_run: [source.at, innermost].map(has_run),
            has_sink_run: has_run(instruction(path.sink))
                || self.searched.contested.contains(&innermost),
            has_holds_left: self.searched.unfinished.contains(&innermost),
            ..Evidence::default()
        }
    }
}

impl Evidence {
    /// With what other searches have shown of the same path.
    pub fn and(self, other: Self) -> Self {
        Self {
            reported: self.reported.max(other.reported),
            without_runs: self.without_runs,
            has_source_run: [0, 1]
                .map(|index| self.has_source_run[index] || other.has_source_run[index]),
            has_sink_run: self.has_sink_run || other.has_sink_run,
            has_holds_left: self.has_holds_left || other.has_holds_left,
        }
    }

    pub fn fate(self) -> Fate {
        match self.reported.map(Fate::Reported).or(self.without_runs) {
            Some(fate) => fate,
            None if self.has_source_run.contains(&false) => Fate::SourceNotRun,
            None if !self.has_sink_run => Fate::SinkNotRun,
            None if self.has_holds_left => Fate::HoldsLeft,
            None => Fate::Withstood,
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
