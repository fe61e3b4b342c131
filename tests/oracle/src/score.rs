//! Scores the product's findings against the truth of their cases.

use std::collections::BTreeSet;
use std::path::Path;
use std::{fmt, fs, io};

use crate::{Case, Family, Rule};

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Finding {
    /// As the product names it.
    pub rule: String,
    pub sink: usize,
    /// The other line of a race. The other rules are judged by the sink alone.
    pub source: Option<usize>,
}

/// What the product says of one case.
#[derive(Default)]
pub struct Findings {
    pub primary: BTreeSet<Finding>,
    /// The pairs listed under a finding. They neither find a bug nor fail a run.
    pub others: BTreeSet<Finding>,
}

pub struct Disagreement {
    pub case: Case,
    pub missed: bool,
    pub refuted: Vec<Finding>,
}

/// The figures of one rule. A program with a race and a deadlock counts for both.
#[derive(Default)]
pub struct Tally {
    pub buggy: usize,
    pub found: usize,
    pub findings: usize,
    pub refuted: usize,
}

#[derive(Default)]
pub struct Report {
    pub family: Family,
    pub buggy: usize,
    pub clean: usize,
    pub found: usize,
    pub findings: usize,
    pub races: Tally,
    pub deadlocks: Tally,
    /// How many pairs are listed under findings, and the seed of each that is not true.
    pub others: usize,
    pub untrue_others: Vec<u64>,
    pub disagreements: Vec<Disagreement>,
}

pub fn file_name(case: &Case) -> String {
    format!("seed_{}.c", case.seed)
}

fn percent(part: usize, whole: usize) -> f64 {
    100.0 * part as f64 / whole.max(1) as f64
}

impl Finding {
    fn is_true_of(&self, case: &Case) -> bool {
        match (Rule::parse(&self.rule), self.source) {
            (Some(Rule::DataRace), Some(source)) => {
                case.races.contains(&(source.min(self.sink), source.max(self.sink)))
            }
            (Some(Rule::DataRace), None) | (None, _) => false,
            (Some(rule), _) => case.truth.contains(&(rule, self.sink)),
        }
    }
}

impl Tally {
    fn add(&mut self, rule: Rule, case: &Case, upheld: &[Finding], refuted: &[Finding]) {
        let count = |all: &[Finding]| all.iter().filter(|it| it.rule == rule.name()).count();
        self.buggy += usize::from(case.truth.iter().any(|fault| fault.0 == rule));
        self.found += usize::from(count(upheld) > 0);
        self.findings += count(upheld) + count(refuted);
        self.refuted += count(refuted);
    }
}

impl Report {
    pub(crate) fn score(&mut self, case: Case, findings: Findings) {
        self.findings += findings.primary.len();
        self.others += findings.others.len();
        let untrue_others = findings.others.iter().filter(|it| !it.is_true_of(&case));
        self.untrue_others.extend(untrue_others.map(|_| case.seed));
        let (upheld, refuted): (Vec<_>, Vec<_>) =
            findings.primary.into_iter().partition(|it| it.is_true_of(&case));
        self.races.add(Rule::DataRace, &case, &upheld, &refuted);
        self.deadlocks.add(Rule::Deadlock, &case, &upheld, &refuted);
        let buggy = !case.truth.is_empty();
        self.buggy += usize::from(buggy);
        self.clean += usize::from(!buggy);
        self.found += usize::from(!upheld.is_empty());
        let missed = buggy && upheld.is_empty();
        if missed || !refuted.is_empty() {
            self.disagreements.push(Disagreement { case, missed, refuted });
        }
    }

    pub fn refuted(&self) -> usize {
        self.disagreements.iter().map(|it| it.refuted.len()).sum()
    }

    /// 95% of the buggy programs are found, and each class is a third or more. No memory finding
    /// is refuted, and under 1% of the races and deadlocks are.
    pub fn passes(&self) -> bool {
        let total = self.buggy + self.clean;
        let balanced = total > 0 && 3 * self.buggy.min(self.clean) >= total;
        let precise = match self.family {
            Family::Memory => self.refuted() == 0,
            Family::Locks => 100 * self.refuted() < self.findings,
        };
        balanced && precise && 100 * self.found >= 95 * self.buggy
    }

    /// Writes each disagreement as a C file. The truth goes last, so that lines keep their numbers.
    pub fn keep(&self, folder: &Path) -> io::Result<()> {
        fs::create_dir_all(folder)?;
        for Disagreement { case, refuted, .. } in &self.disagreements {
            let mut text = format!("{}\n", case.source);
            if case.truth.is_empty() {
                text += "// truth: no fault\n";
            }
            for (one, two) in &case.races {
                text += &format!("// truth: data-race at lines {one} and {two}\n");
            }
            for (rule, line) in case.truth.iter().filter(|fault| fault.0 != Rule::DataRace) {
                text += &format!("// truth: {} at line {line}\n", rule.name());
            }
            for Finding { rule, sink, source } in refuted {
                text += &match source {
                    Some(source) => format!("// refuted: {rule} at lines {source} and {sink}\n"),
                    None => format!("// refuted: {rule} at line {sink}\n"),
                };
            }
            fs::write(folder.join(file_name(case)), text)?;
        }
        Ok(())
    }

    fn seeds(&self, wanted: impl Fn(&Disagreement) -> bool) -> Vec<u64> {
        let chosen = self.disagreements.iter().filter(|it| wanted(it));
        chosen.map(|it| it.case.seed).collect()
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Tally { buggy, found, findings, refuted } = *self;
        let percent = percent(found, buggy);
        write!(f, "found {found} of {buggy} ({percent:.1}%), refuted {refuted} of {findings}")
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let percent = percent(self.found, self.buggy);
        writeln!(f, "programs with bugs:    {}", self.buggy)?;
        writeln!(f, "programs without bugs: {}", self.clean)?;
        writeln!(f, "bugs found:            {} ({percent:.1}%)", self.found)?;
        writeln!(f, "refuted findings:      {} of {}", self.refuted(), self.findings)?;
        if self.family == Family::Locks {
            writeln!(f, "data-race:             {}", self.races)?;
            writeln!(f, "deadlock:              {}", self.deadlocks)?;
            let (all, seeds) = (self.others, &self.untrue_others);
            writeln!(f, "others, not scored:    {} of {all} untrue, seeds {seeds:?}", seeds.len())?;
        }
        writeln!(f, "seeds missed:          {:?}", self.seeds(|it| it.missed))?;
        write!(f, "seeds refuted:         {:?}", self.seeds(|it| !it.refuted.is_empty()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn finding(rule: &str, source: Option<usize>, sink: usize) -> Finding {
        Finding { rule: rule.into(), sink, source }
    }

    /// Scores a clean program, and one that uses freed memory at line 7.
    fn passes(findings: &[(&str, usize)]) -> bool {
        let case = Case { truth: [(Rule::UseAfterFree, 7)].into(), ..Case::default() };
        let primary = findings.iter().map(|&(rule, line)| finding(rule, None, line)).collect();
        let mut report = Report::default();
        report.score(Case::default(), Findings::default());
        report.score(case, Findings { primary, ..Findings::default() });
        report.passes()
    }

    #[test]
    fn a_miss_or_a_refuted_finding_fails() {
        assert!(passes(&[("double-free", 7)]));
        assert!(!passes(&[]));
        assert!(!passes(&[("use-after-free", 7), ("use-after-free", 8)]));
        assert!(!passes(&[("use-after-free", 7), ("null-dereference", 7)]));
    }

    #[test]
    fn a_race_needs_a_true_pair_and_a_deadlock_a_true_sink() {
        let truth = [(Rule::Deadlock, 9)].into();
        let case = Case { truth, races: [(3, 5), (4, 5)].into(), ..Case::default() };
        assert!(finding("data-race", Some(3), 5).is_true_of(&case));
        assert!(finding("data-race", Some(5), 3).is_true_of(&case));
        assert!(!finding("data-race", Some(3), 4).is_true_of(&case));
        assert!(finding("deadlock", None, 9).is_true_of(&case));
        assert!(!finding("deadlock", None, 5).is_true_of(&case));
    }
}
