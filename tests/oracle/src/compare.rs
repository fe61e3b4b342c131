//! Runs the product on generated cases, and scores its findings against their truth.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::Path;
use std::process::Command;
use std::{fmt, fs, io};

use rustc_hash::FxHashMap;
use serde_json::Value;

use crate::{Case, Rule};

/// Enough to spread the cost of starting the product, and few enough for one command line.
const BATCH: usize = 100;

const BALLAST: &str = include_str!("../../../benchmarks/ballast.c");

/// A rule as the product names it, and the line of the sink.
type Finding = (String, usize);

pub struct Disagreement {
    pub case: Case,
    pub missed: bool,
    pub refuted: Vec<Finding>,
}

#[derive(Default)]
pub struct Report {
    pub buggy: usize,
    pub clean: usize,
    pub found: usize,
    pub findings: usize,
    pub disagreements: Vec<Disagreement>,
}

/// How the product is run on the cases.
#[derive(Default)]
pub struct Setup {
    /// Whether each function first calls unrelated code, which must change no verdict.
    pub buries: bool,
    /// Flags for `canary check`.
    pub flags: Vec<String>,
}

/// Checks one case for each seed. An error of the product is an error here, and not a miss.
pub fn compare(canary: &Path, seeds: Range<u64>, setup: &Setup) -> io::Result<Report> {
    let mut report = Report::default();
    for batch in seeds.collect::<Vec<_>>().chunks(BATCH) {
        let cases: Vec<Case> = batch.iter().copied().map(Case::generate).collect();
        let mut findings = check(canary, &cases, setup)?;
        for case in cases {
            let own = findings.remove(&file_name(&case)).unwrap_or_default();
            report.score(case, own);
        }
        if let Some(file) = findings.keys().next() {
            return Err(io::Error::other(format!("a finding is in {file}, which is not a case")));
        }
    }
    Ok(report)
}

fn file_name(case: &Case) -> String {
    format!("seed_{}.c", case.seed)
}

/// The program with a call of the ballast at the start of each function. Lines keep their numbers.
fn buried(source: &str) -> String {
    let bury = |line: &str| match line.starts_with(char::is_alphabetic) && line.ends_with(") {") {
        true => format!("{line} ballast(7);\n"),
        false => format!("{line}\n"),
    };
    "int ballast(int);\n#line 1\n".to_owned() + &source.lines().map(bury).collect::<String>()
}

fn check(
    canary: &Path,
    cases: &[Case],
    setup: &Setup,
) -> io::Result<FxHashMap<String, BTreeSet<Finding>>> {
    let folder = tempfile::tempdir()?;
    let mut command = Command::new(canary);
    command.args(["check", "--no-cache", "--format", "json"]);
    command.args(&setup.flags);
    if setup.buries {
        let ballast = folder.path().join("ballast.c");
        fs::write(&ballast, BALLAST)?;
        command.arg(ballast);
    }
    for case in cases {
        let path = folder.path().join(file_name(case));
        fs::write(&path, if setup.buries { buried(&case.source) } else { case.source.clone() })?;
        command.arg(path);
    }
    let output = command.output()?;
    if !matches!(output.status.code(), Some(0 | 1)) {
        let errors = String::from_utf8_lossy(&output.stderr);
        return Err(io::Error::other(format!("canary failed ({}):\n{errors}", output.status)));
    }
    parse(&serde_json::from_slice(&output.stdout)?)
        .ok_or_else(|| io::Error::other("canary's report lacks a field of a finding"))
}

/// The findings, by the name of the sink's file.
fn parse(report: &Value) -> Option<FxHashMap<String, BTreeSet<Finding>>> {
    let mut findings = FxHashMap::<_, BTreeSet<_>>::default();
    for finding in report["findings"].as_array()? {
        let sink = &finding["sink"];
        let file = Path::new(sink["file"].as_str()?).file_name()?.to_str()?;
        let (rule, line) = (finding["rule"].as_str()?, sink["line"].as_u64()?);
        findings.entry(file.to_owned()).or_default().insert((rule.to_owned(), line as usize));
    }
    Some(findings)
}

impl Report {
    fn score(&mut self, case: Case, findings: BTreeSet<Finding>) {
        self.findings += findings.len();
        let (upheld, refuted): (Vec<_>, Vec<_>) = findings.into_iter().partition(|(rule, line)| {
            Rule::parse(rule).is_some_and(|rule| case.truth.contains(&(rule, *line)))
        });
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

    /// Nothing is refuted, 95% of the buggy programs are found, and each class is a third or more.
    pub fn passes(&self) -> bool {
        let total = self.buggy + self.clean;
        let balanced = total > 0 && 3 * self.buggy.min(self.clean) >= total;
        balanced && self.refuted() == 0 && 100 * self.found >= 95 * self.buggy
    }

    /// Writes each disagreement as a C file. The truth goes last, so that lines keep their numbers.
    pub fn keep(&self, folder: &Path) -> io::Result<()> {
        fs::create_dir_all(folder)?;
        for Disagreement { case, refuted, .. } in &self.disagreements {
            let mut text = format!("{}\n", case.source);
            if case.truth.is_empty() {
                text += "// truth: no fault\n";
            }
            for (rule, line) in &case.truth {
                text += &format!("// truth: {} at line {line}\n", rule.name());
            }
            for (rule, line) in refuted {
                text += &format!("// refuted: {rule} at line {line}\n");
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

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let percent = 100.0 * self.found as f64 / self.buggy.max(1) as f64;
        writeln!(f, "programs with bugs:    {}", self.buggy)?;
        writeln!(f, "programs without bugs: {}", self.clean)?;
        writeln!(f, "bugs found:            {} ({percent:.1}%)", self.found)?;
        writeln!(f, "refuted findings:      {} of {}", self.refuted(), self.findings)?;
        writeln!(f, "seeds missed:          {:?}", self.seeds(|it| it.missed))?;
        write!(f, "seeds refuted:         {:?}", self.seeds(|it| !it.refuted.is_empty()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Scores a clean program, and one that uses freed memory at line 7.
    fn passes(findings: &[(&str, usize)]) -> bool {
        let case = |truth| Case { seed: 0, source: String::new(), truth };
        let findings = findings.iter().map(|&(rule, line)| (rule.into(), line));
        let mut report = Report::default();
        report.score(case(BTreeSet::new()), BTreeSet::new());
        report.score(case([(Rule::UseAfterFree, 7)].into()), findings.collect());
        report.passes()
    }

    #[test]
    fn burying_adds_a_call_to_each_function_and_no_line() {
        let source = Case::generate(1).source;
        let buried = buried(&source);
        assert_eq!(buried.lines().count(), source.lines().count() + 2);
        assert!(buried.contains("int main(void) { ballast(7);"), "{buried}");
        assert!(buried.contains("(void *arg) { ballast(7);"), "{buried}");
    }

    #[test]
    fn a_miss_or_a_refuted_finding_fails() {
        assert!(passes(&[("double-free", 7)]));
        assert!(!passes(&[]));
        assert!(!passes(&[("use-after-free", 7), ("use-after-free", 8)]));
        assert!(!passes(&[("use-after-free", 7), ("null-dereference", 7)]));
    }
}
