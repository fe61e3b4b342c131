//! Runs the product's executor on generated cases, and compares all its faults with their truth.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::Path;
use std::process::Command;
use std::{fmt, fs, io};

use serde_json::Value;

use crate::{Case, Rule};

const RULES: &str = "use-after-free,double-free,null-dereference,uninitialized-pointer";

#[derive(Default)]
pub struct Agreement {
    pub programs: usize,
    pub buggy: usize,
    /// The buggy programs in which it finds a fault.
    pub found: usize,
    pub complete: usize,
    /// The runs of each program.
    pub runs: Vec<u64>,
    /// The seeds for which it lacks a fault, and those for which it has one too many.
    pub lacking: Vec<u64>,
    pub refuted: Vec<u64>,
}

/// `flags` are more arguments for `canary explore`.
pub fn compare_executor(
    canary: &Path,
    seeds: Range<u64>,
    flags: &[String],
) -> io::Result<Agreement> {
    let (folder, mut all) = (tempfile::tempdir()?, Agreement::default());
    for case in seeds.map(Case::generate) {
        let path = folder.path().join("case.c");
        fs::write(&path, &case.source)?;
        let mut command = Command::new(canary);
        command
            .args(["explore", "--no-cache", "--format=json", "--rules", RULES])
            .args(flags)
            .arg(path);
        let output = command.output()?;
        let report = serde_json::from_slice(&output.stdout).unwrap_or(Value::Null);
        all.score(&case, &report).ok_or_else(|| {
            let errors = String::from_utf8_lossy(&output.stderr);
            io::Error::other(format!(
                "canary failed on seed {} ({}):\n{errors}",
                case.seed, output.status
            ))
        })?;
    }
    Ok(all)
}

impl Agreement {
    fn score(&mut self, case: &Case, report: &Value) -> Option<()> {
        let mut faults = BTreeSet::new();
        for finding in report["findings"].as_array()? {
            for each in finding["others"].as_array()?.iter().chain([finding]) {
                let (rule, line) = (Rule::parse(finding["rule"].as_str()?)?, |end: &str| {
                    each[end]["line"].as_u64()
                });
                faults.insert((rule, line("sink")? as usize));
                // A report has two frees once, in one of their orders.
                let reversed = (rule, line("source")? as usize);
                faults.extend(Some(reversed).filter(|fault| {
                    finding["rule"] == "double-free" && case.truth.contains(fault)
                }));
            }
        }
        let search = &report["summary"]["search"];
        self.programs += 1;
        self.buggy += usize::from(!case.truth.is_empty());
        self.found += usize::from(!faults.is_disjoint(&case.truth));
        self.complete += search["complete"].as_u64()? as usize;
        self.runs.push(search["runs"].as_u64()?);
        self.lacking.extend((!faults.is_superset(&case.truth)).then_some(case.seed));
        self.refuted.extend((!faults.is_subset(&case.truth)).then_some(case.seed));
        Some(())
    }

    /// Writes each disagreement as a C file, with its truth at the end.
    pub fn keep(&self, folder: &Path) -> io::Result<()> {
        fs::create_dir_all(folder)?;
        for Case { seed, source, truth, .. } in
            self.lacking.iter().chain(&self.refuted).copied().map(Case::generate)
        {
            fs::write(
                folder.join(format!("seed_{seed}.c")),
                format!("{source}\n// truth: {truth:?}\n"),
            )?;
        }
        Ok(())
    }

    pub fn passes(&self) -> bool {
        self.buggy > 0 && self.lacking.is_empty() && self.refuted.is_empty()
    }
}

impl fmt::Display for Agreement {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut runs = self.runs.clone();
        runs.sort_unstable();
        writeln!(f, "programs:           {}, {} with bugs", self.programs, self.buggy)?;
        writeln!(f, "with a fault found: {}", self.found)?;
        writeln!(f, "complete searches:  {}", self.complete)?;
        writeln!(
            f,
            "runs:               {}, median {}",
            runs.iter().sum::<u64>(),
            runs.get(runs.len() / 2).unwrap_or(&0)
        )?;
        writeln!(f, "seeds lacking:      {:?}", self.lacking)?;
        write!(f, "seeds refuted:      {:?}", self.refuted)
    }
}
