//! Runs the product on generated cases, and reads its findings.

use std::ops::Range;
use std::path::Path;
use std::process::Command;
use std::{fs, io};

use rustc_hash::FxHashMap;
use serde_json::Value;

use crate::score::{Finding, Findings, Report, file_name};
use crate::{Case, Family, Rule};

/// Enough to spread the cost of starting the product, and few enough for one command line.
const BATCH: usize = 100;

const BALLAST: &str = include_str!("../../../benchmarks/ballast.c");

/// How the product is run on the cases.
#[derive(Default)]
pub struct Setup {
    pub family: Family,
    /// Whether each function first calls unrelated code, which must change no verdict.
    pub buries: bool,
    /// Flags for `canary check`.
    pub flags: Vec<String>,
}

/// Checks one case for each seed. An error of the product is an error here, and not a miss.
pub fn compare(canary: &Path, seeds: Range<u64>, setup: &Setup) -> io::Result<Report> {
    let mut report = Report { family: setup.family, ..Report::default() };
    for batch in seeds.collect::<Vec<_>>().chunks(BATCH) {
        let cases: Vec<Case> = batch.iter().map(|&seed| setup.family.generate(seed)).collect();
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

/// The program with a call of the ballast at the start of each function. Lines keep their numbers.
fn buried(source: &str) -> String {
    let bury = |line: &str| match line.starts_with(char::is_alphabetic) && line.ends_with(") {") {
        true => format!("{line} ballast(7);\n"),
        false => format!("{line}\n"),
    };
    "int ballast(int);\n#line 1\n".to_owned() + &source.lines().map(bury).collect::<String>()
}

fn check(canary: &Path, cases: &[Case], setup: &Setup) -> io::Result<FxHashMap<String, Findings>> {
    let folder = tempfile::tempdir()?;
    let mut command = Command::new(canary);
    command.args(["check", "--no-cache", "--format", "json"]);
    if setup.family == Family::Locks {
        command.args(["--rules", "data-race,deadlock"]);
    }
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
    parse(&serde_json::from_slice(&output.stdout)?, setup.family)
        .ok_or_else(|| io::Error::other("canary's report lacks a field of a finding"))
}

/// The findings, by the name of the sink's file.
fn parse(report: &Value, family: Family) -> Option<FxHashMap<String, Findings>> {
    let mut by_file = FxHashMap::<_, Findings>::default();
    for finding in report["findings"].as_array()? {
        if family == Family::Locks && finding["confidence"] == "possible" {
            continue;
        }
        let file = Path::new(finding["sink"]["file"].as_str()?).file_name()?.to_str()?;
        let findings = by_file.entry(file.to_owned()).or_default();
        let rule = finding["rule"].as_str()?;
        findings.primary.insert(parse_ends(rule, finding)?);
        if family == Family::Locks {
            for other in finding["others"].as_array()? {
                findings.others.insert(parse_ends(rule, other)?);
            }
        }
    }
    Some(by_file)
}

fn parse_ends(rule: &str, ends: &Value) -> Option<Finding> {
    let line = |end: &str| ends[end]["line"].as_u64().map(|line| line as usize);
    let is_pair = rule == Rule::DataRace.name() && ends["source"]["file"] == ends["sink"]["file"];
    let source = if is_pair { line("source") } else { None };
    Some(Finding { rule: rule.to_owned(), sink: line("sink")?, source })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn burying_adds_a_call_to_each_function_and_no_line() {
        let source = Case::generate(1).source;
        let buried = buried(&source);
        assert_eq!(buried.lines().count(), source.lines().count() + 2);
        assert!(buried.contains("int main(void) { ballast(7);"), "{buried}");
        assert!(buried.contains("(void *arg) { ballast(7);"), "{buried}");
    }

    #[test]
    fn burying_reaches_the_functions_of_the_locks_family() {
        let source = Family::Locks.generate(1).source;
        assert_eq!(buried(&source).matches("ballast(7)").count(), source.matches("\n}\n").count());
    }
}
