//! Decides which findings are reported, and counts those that are not.

mod baseline;
mod changes;
mod dependencies;
mod life_cycles;
mod sources;
mod suppressions;

use std::collections::BTreeSet;
use std::path::Path;

use baseline::Baseline;
pub use baseline::Entry;
use canary_checkers::rules::Rule;
use canary_checkers::{Confidence, Finding, Frame, Step, Tally};
use canary_ir::Program;
use changes::{Changes, Revision};
pub use sources::Sources;

use crate::cli::{Input, Output};
use crate::config::Excluded;
use crate::error::Error;
use crate::results::Results;

/// What the user has asked for.
pub struct Policy<'a> {
    pub rules: Vec<&'static Rule>,
    pub lowest: Confidence,
    pub excluded: &'a Excluded,
    /// Whether other shards have the rest of the programs.
    pub is_partial: bool,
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
    pub rules: Vec<&'static Rule>,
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
    pub policy: Policy<'a>,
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
            policy: Policy {
                rules: input.rules(),
                lowest: input.lowest_confidence(),
                excluded: &input.excluded,
                is_partial: false,
            },
            output,
        })
    }

    pub fn functions_of(&self, program: &Program) -> Vec<(String, String)> {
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

    pub fn run(self, results: &Results) -> Result<Triaged, Error> {
        let (mut tally, mut findings, mut withheld) =
            (Tally::default(), Vec::new(), Withheld::default());
        let outcomes: Vec<_> = results.programs.iter().flat_map(|each| &each.outcome).collect();
        let mut of_libraries = Vec::new();
        for program in &results.programs {
            let Ok(outcome) = &program.outcome else { continue };
            tally += outcome.tally.clone();
            let list = if program.assumption.is_some() { &mut of_libraries } else { &mut findings };
            list.extend(outcome.findings.iter().cloned());
        }
        findings.extend(life_cycles::merge(of_libraries));
        findings.iter_mut().for_each(|finding| dependencies::show_at_callers(finding, results));
        sort(&mut findings);
        let (sources, found) = (Sources::of(&findings), findings.clone());
        let is_excluded = |step: &Step| {
            step.frame().file.as_ref().is_some_and(|file| self.policy.excluded.has(Path::new(file)))
        };
        let (suppressed, warnings) = suppressions::apply(&mut findings, results, &self.policy);
        withheld.suppressed = suppressed;
        withheld.excluded = sift(&mut findings, |finding| {
            finding.keep(|each| !is_excluded(each.source()) || !is_excluded(each.sink()))
        });
        let is_confident = |finding: &Finding| finding.confidence >= self.policy.lowest;
        withheld.of_low_confidence =
            sift(&mut findings, |finding| Some(finding).filter(is_confident));
        let is_ours = |finding: &Finding| {
            self.output.dependencies || !dependencies::is_theirs(finding, results)
        };
        withheld.in_dependencies = sift(&mut findings, |finding| Some(finding).filter(is_ours));

        let scope = baseline::Scope { results, policy: &self.policy, sources: &sources };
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
            programs: outcomes.len(),
            rules: self.policy.rules,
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
