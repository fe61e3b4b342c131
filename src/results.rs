//! What checking some programs has given, before triage. Shards hand it on as it is.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use canary_checkers::{Finding, Frame, Outcome};
use serde::{Deserialize, Serialize};

use crate::input::Loaded;
use crate::paths;
use crate::wording::some_of;

#[derive(Default, Serialize, Deserialize)]
pub struct Results {
    pub units: usize,
    /// Each is an input or a program that was not checked.
    pub errors: Vec<String>,
    pub warnings: Vec<String>,
    /// The source files that have code: the user's, and those of Cargo's dependencies.
    pub own_files: BTreeSet<String>,
    pub other_files: BTreeSet<String>,
    /// For each function of a finding that has no debug information, the unit that defines it.
    #[serde(default)]
    pub homes: BTreeMap<String, String>,
    pub programs: Vec<Checked>,
    #[serde(skip)]
    pub ran: Option<Ran>,
    /// What `canary cover` says of its schedules.
    #[serde(skip)]
    pub notes: Vec<String>,
}

/// What `canary run` has done, and what its workload has not got to.
#[derive(Default, Clone, Serialize)]
pub struct Ran {
    pub runs: usize,
    pub events: usize,
    /// The orders of events that were worth a try, and those that there was no run left for.
    pub targets: usize,
    pub untried_targets: usize,
    /// By what each runs.
    pub unreached_threads: Vec<String>,
    /// The static findings of any confidence, by their rules and places.
    pub unreached_candidates: Vec<String>,
    /// The findings that needed no run, which `--diff` can compare with those of its base.
    #[serde(skip)]
    pub static_findings: Vec<Finding>,
}

#[derive(Serialize, Deserialize)]
pub struct Checked {
    /// Its place among the programs of its build.
    pub index: usize,
    pub outcome: Result<Outcome, String>,
    /// The file and the name of those of its functions that a baseline names.
    pub functions: Vec<(String, String)>,
    /// Its code at or next to each change since the base of `--diff`.
    #[serde(default)]
    pub changed_code: Vec<Frame>,
    /// Its name and what says that it has threads, if none was found.
    #[serde(default)]
    pub threadless: Option<String>,
    /// How a library is taken to be called, if canary has made up the program.
    #[serde(default)]
    pub assumption: Option<String>,
}

fn names<'a>(paths: impl Iterator<Item = &'a Path>) -> Option<String> {
    Some(some_of(paths.map(paths::for_display))).filter(|names| !names.is_empty())
}

impl Results {
    pub fn new(loaded: &Loaded, mut programs: Vec<Checked>) -> Self {
        let bare = names(loaded.without_debug_information()).map(|names| {
            format!("no debug information in {names}; compile with -g to see lines and names")
        });
        let skipped = names(loaded.skipped.iter().map(AsRef::as_ref))
            .map(|names| format!("not read, being neither C nor C++: {names}"));
        let mut files: BTreeSet<String> = loaded.source_files().map(str::to_owned).collect();
        let mut homes = BTreeMap::new();
        for finding in programs.iter_mut().flat_map(Checked::findings) {
            finding.for_each_frame(&mut |frame| match &frame.file {
                Some(file) => _ = files.insert(file.clone()),
                None => {
                    _ = homes
                        .entry(frame.function.clone())
                        .or_insert_with(|| loaded.home_of(&frame.function))
                }
            });
        }
        let (other_files, own_files) =
            files.into_iter().partition(|file| loaded.dependencies.have(file));
        Self {
            units: loaded.units.len(),
            errors: loaded.failures.iter().map(ToString::to_string).collect(),
            warnings: bare.into_iter().chain(skipped).chain(loaded.warnings.clone()).collect(),
            own_files,
            other_files,
            homes,
            programs,
            ran: None,
            notes: Vec::new(),
        }
    }

    /// Adds findings that are of no one program.
    pub fn add(&mut self, mut findings: Vec<Finding>, loaded: &Loaded) {
        for finding in &mut findings {
            finding.for_each_frame(&mut |frame| {
                let is_other =
                    frame.file.as_ref().is_some_and(|file| loaded.dependencies.have(file));
                if is_other { &mut self.other_files } else { &mut self.own_files }
                    .extend(frame.file.clone());
            });
        }
        match self.programs.iter_mut().flat_map(|each| &mut each.outcome).next() {
            Some(outcome) => outcome.findings.extend(findings),
            None => {
                self.programs.push(Checked::alone(Outcome { findings, ..Outcome::default() }));
            }
        }
    }

    pub fn absorb(&mut self, other: Self) {
        self.units += other.units;
        self.errors.extend(other.errors);
        self.warnings.extend(other.warnings);
        self.own_files.extend(other.own_files);
        self.other_files.extend(other.other_files);
        self.homes.extend(other.homes);
        self.programs.extend(other.programs);
    }

    pub fn all_errors(&self) -> impl Iterator<Item = &String> {
        self.errors
            .iter()
            .chain(self.programs.iter().filter_map(|each| each.outcome.as_ref().err()))
    }

    /// One workspace's dependency may be another's member.
    pub fn is_dependency(&self, file: &str) -> bool {
        self.other_files.contains(file) && !self.own_files.contains(file)
    }

    /// For results that were made in another checkout.
    pub fn relocate(&mut self, old: &Path, new: &Path) {
        let shift = |mut file: String| {
            paths::relocate(&mut file, old, new);
            file
        };
        for files in [&mut self.own_files, &mut self.other_files] {
            *files = std::mem::take(files).into_iter().map(shift).collect();
        }
        self.homes.values_mut().for_each(|unit| paths::relocate(unit, old, new));
        for error in &mut self.errors {
            *error = error.replace(&format!("{}/", old.display()), &format!("{}/", new.display()));
        }
        for program in &mut self.programs {
            program.functions.iter_mut().for_each(|(file, _)| paths::relocate(file, old, new));
            program
                .changed_code
                .iter_mut()
                .flat_map(|frame| &mut frame.file)
                .for_each(|file| paths::relocate(file, old, new));
            program.findings().for_each(|finding| relocate(finding, old, new));
        }
    }
}

impl Checked {
    /// For an outcome that is not compared with a baseline or a revision.
    pub fn alone(outcome: Outcome) -> Self {
        let (functions, changed_code) = (Vec::new(), Vec::new());
        Self {
            index: 0,
            outcome: Ok(outcome),
            functions,
            changed_code,
            threadless: None,
            assumption: None,
        }
    }

    pub fn findings(&mut self) -> impl Iterator<Item = &mut Finding> {
        self.outcome.iter_mut().flat_map(Outcome::all_findings)
    }
}

pub fn relocate(finding: &mut Finding, old: &Path, new: &Path) {
    finding.for_each_frame(&mut |frame: &mut Frame| {
        frame.file.iter_mut().for_each(|file| paths::relocate(file, old, new));
    });
}
