//! Decides which findings are reported, and counts those that are not.

mod baseline;
mod changes;
mod dependencies;
mod sources;
mod suppressions;

use std::collections::BTreeSet;
use std::path::Path;

use baseline::Baseline;
pub use baseline::Entry;
use canary_checkers::{Finding, Frame, Outcome, Step, Tally};
use canary_ir::Program;
use changes::{Changes, Revision};
pub use sources::Sources;

use crate::cli::{Input, Output};
use crate::error::Error;
use crate::input::Loaded;

/// What became of one program.
pub struct Checked {
    pub outcome: Outcome,
    /// The file and the name of those of its functions that a baseline names.
    pub functions: BTreeSet<(String, String)>,
}

/// How many findings were left out, and why.
#[derive(Default)]
pub struct Withheld {
    pub excluded: usize,
    pub suppressed: usize,
    pub in_baseline: usize,
    pub of_low_confidence: usize,
    pub in_dependencies: usize,
    pub outside_diff: usize,
}

pub struct Triaged {
    /// By the place of the fault.
    pub findings: Vec<Finding>,
    pub programs: usize,
    pub tally: Tally,
    pub withheld: Withheld,
    /// `None` without a baseline.
    pub absent: Option<Absent>,
    pub warnings: Vec<String>,
    pub sources: Sources,
    changes: Option<Changes>,
}

/// The entries of a baseline that were not found again.
pub struct Absent {
    pub fixed: Vec<Entry>,
    /// Those whose code or rule was not checked, or not in full.
    pub unchecked: usize,
}

pub struct Triage<'a> {
    input: &'a Input,
    output: &'a Output,
    baseline: Option<Baseline>,
    /// The one that `--write-baseline` replaces.
    replaced: Option<Baseline>,
    revision: Option<Revision>,
}

/// Keeps what `keep` leaves of each finding, and gives the number that it left nothing of.
fn sift(findings: &mut Vec<Finding>, keep: impl FnMut(Finding) -> Option<Finding>) -> usize {
    let before = findings.len();
    *findings = std::mem::take(findings).into_iter().filter_map(keep).collect();
    before - findings.len()
}

/// A library's bug that several programs have is one finding.
fn sort(findings: &mut Vec<Finding>) {
    let identity = |finding: &Finding| {
        (finding.sink().frame().clone(), finding.rule.id, finding.source().frame().clone())
    };
    findings
        .sort_by_cached_key(|finding| (identity(finding), std::cmp::Reverse(finding.confidence)));
    findings.dedup_by_key(|finding| identity(finding));
}

impl<'a> Triage<'a> {
    /// Fails before the analysis, and not after it.
    pub fn prepare(input: &'a Input, output: &'a Output) -> Result<Self, Error> {
        let configured =
            input.configured_baseline.as_ref().filter(|_| output.write_baseline.is_none());
        Ok(Self {
            baseline: output
                .baseline
                .as_ref()
                .or(configured)
                .map(|path| Baseline::open(path))
                .transpose()?,
            replaced: output
                .write_baseline
                .as_deref()
                .map(Baseline::open_to_replace)
                .transpose()?,
            revision: output.diff.as_deref().map(Revision::resolve).transpose()?,
            input,
            output,
        })
    }

    pub fn functions_of(&self, program: &Program) -> BTreeSet<(String, String)> {
        let named: BTreeSet<&str> =
            self.baseline.iter().chain(&self.replaced).flat_map(Baseline::functions).collect();
        let places = program.locations.values().iter().filter(|_| !named.is_empty());
        let places: BTreeSet<_> = places.map(|at| (at.file, at.function)).collect();
        let places = places
            .into_iter()
            .map(|(file, function)| (&program.strings[file], &program.strings[function]));
        places
            .filter(|place| named.contains(place.1.as_str()))
            .map(|(file, function)| (file.clone(), function.clone()))
            .collect()
    }

    pub fn run(self, loaded: &Loaded, mut checked: Vec<Checked>) -> Result<Triaged, Error> {
        let (mut tally, mut findings, mut withheld) =
            (Tally::default(), Vec::new(), Withheld::default());
        for each in &mut checked {
            tally += each.outcome.tally.clone();
            findings.append(&mut each.outcome.findings);
        }
        findings
            .iter_mut()
            .for_each(|finding| dependencies::show_at_callers(finding, &loaded.dependencies));
        sort(&mut findings);
        let (sources, found) = (Sources::of(&findings), findings.clone());
        let is_excluded = |step: &Step| {
            step.frame().file.as_ref().is_some_and(|file| self.input.excluded.has(Path::new(file)))
        };
        let (suppressed, warnings) = suppressions::apply(&mut findings, loaded, self.input);
        withheld.suppressed = suppressed;
        withheld.excluded = sift(&mut findings, |finding| {
            finding.keep(|each| !is_excluded(each.source()) || !is_excluded(each.sink()))
        });
        let is_confident = |finding: &Finding| finding.confidence >= self.input.lowest_confidence();
        withheld.of_low_confidence =
            sift(&mut findings, |finding| Some(finding).filter(is_confident));
        let is_ours = |finding: &Finding| {
            self.output.dependencies || !dependencies::is_theirs(finding, &loaded.dependencies)
        };
        withheld.in_dependencies = sift(&mut findings, |finding| Some(finding).filter(is_ours));

        let scope =
            baseline::Scope { checked: &checked, loaded, input: self.input, sources: &sources };
        if let Some((path, replaced)) = self.output.write_baseline.as_ref().zip(self.replaced) {
            replaced.rewrite(path, &findings, &found, &scope)?;
        }
        let absent = self.baseline.map(|baseline| {
            let mut is_known = baseline.knows(&findings, &sources).into_iter();
            withheld.in_baseline =
                sift(&mut findings, |finding| finding.keep(|_| is_known.next() != Some(true)));
            baseline.absent(&found, &scope)
        });
        let changes = self.revision.map(|revision| revision.changes(&findings)).transpose()?;
        if let Some(changes) = &changes {
            withheld.outside_diff =
                sift(&mut findings, |finding| finding.keep(|each| changes.touch(each).is_some()));
        }
        sort(&mut findings);
        Ok(Triaged {
            findings,
            programs: checked.len(),
            tally,
            withheld,
            absent,
            warnings,
            sources,
            changes,
        })
    }
}

impl Triaged {
    /// The line that the finding is shown at, and its step: the fault, or what `--diff` has changed.
    pub fn location<'f>(&self, finding: &'f Finding) -> (&'f Step, &'f Frame) {
        let changed = self.changes.as_ref().and_then(|changes| changes.touch(finding));
        changed.unwrap_or((finding.sink(), finding.sink().frame()))
    }
}
