//! Decides which findings are reported, and counts those that are not.

mod baseline;
mod blame;
mod changes;
mod comparison;
mod dependencies;
mod entries;
mod life_cycles;
mod sources;
mod suppressions;
mod ways;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use baseline::Baseline;
use canary_checkers::rules::Rule;
use canary_checkers::{Confidence, Finding, Frame, Pair, Step, Tally};
use canary_ir::Program;
use changes::Changes;
use comparison::Comparison;
pub use comparison::Recheck;
pub use entries::Entry;
pub use sources::Sources;

use crate::cli::{Input, Output};
use crate::error::Error;
use crate::excluded::Excluded;
use crate::results::Results;
use crate::revision::Revision;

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
    /// With `--diff`, the changed line that each finding is shown at.
    blamed: BTreeMap<(&'static str, Pair), Frame>,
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
    changes: Option<Changes>,
}

/// Keeps what `keep` leaves of each finding, and gives the number that it left nothing of.
fn sift(findings: &mut Vec<Finding>, keep: impl FnMut(Finding) -> Option<Finding>) -> usize {
    let before = findings.len();
    *findings = std::mem::take(findings).into_iter().filter_map(keep).collect();
    before - findings.len()
}

fn identity(finding: &Finding) -> (Frame, &'static str, Frame) {
    (finding.sink().frame().clone(), finding.rule.id, finding.source().frame().clone())
}

/// Those of all programs. A pair may be among them once for each way to it.
fn gather(results: &Results) -> Vec<Finding> {
    let (mut findings, mut of_libraries) = (Vec::new(), Vec::new());
    for program in &results.programs {
        let list = if program.assumption.is_some() { &mut of_libraries } else { &mut findings };
        list.extend(program.outcome.iter().flat_map(|outcome| &outcome.findings).cloned());
    }
    findings.extend(life_cycles::merge(of_libraries));
    findings.iter_mut().for_each(|finding| dependencies::show_at_callers(finding, results));
    findings
}

/// A bug that several programs have, or that several ways lead to, is one finding. They are sorted by their faults.
fn tidy(findings: Vec<Finding>) -> Vec<Finding> {
    let mut findings = Vec::from_iter(findings.into_iter().map(Finding::without_copies));
    findings
        .sort_by_cached_key(|finding| (identity(finding), std::cmp::Reverse(finding.confidence)));
    findings.dedup_by_key(|finding| identity(finding));
    findings
}

impl<'a> Triage<'a> {
    /// Fails before the analysis, and not after it.
    pub fn prepare(input: &'a Input, output: &'a Output) -> Result<Self, Error> {
        let configured =
            if output.write_baseline.is_none() { input.configured_baseline.as_ref() } else { None };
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
            changes: output.diff.as_deref().map(Revision::resolve).transpose()?.map(Changes::new),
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
        if named.is_empty() {
            return Vec::new();
        }
        let places = program.locations.values().iter();
        let places: BTreeSet<_> = places.map(|at| (at.file, at.function)).collect();
        let places = places
            .into_iter()
            .map(|(file, function)| (&program.strings[file], &program.strings[function]));
        places
            .filter(|place| named.contains(place.1.as_str()))
            .map(|(file, function)| (file.clone(), function.clone()))
            .collect()
    }

    /// Its code at or next to each change since the base of `--diff`.
    pub fn changed_code(&self, program: &Program) -> Vec<Frame> {
        self.changes.iter().flat_map(|changes| changes.code_in(program)).collect()
    }

    /// `recheck` is for `--diff`, and is called only if there is something to compare.
    pub fn run(&self, results: &Results, recheck: Option<Recheck<'_>>) -> Result<Triaged, Error> {
        let (mut ways, mut withheld) = (gather(results), Withheld::default());
        let (mut sources, found) = (Sources::of(&ways, results, None), tidy(ways.clone()));
        let mut warnings = suppressions::apply(&mut ways, results, &self.policy);
        let mut findings = tidy(ways.clone());
        withheld.suppressed = found.len().saturating_sub(findings.len());
        self.apply_policy(&mut findings, results, &mut withheld);

        let scope = baseline::Scope { results, policy: &self.policy, sources: &sources };
        if let Some((path, replaced)) =
            self.output.write_baseline.as_ref().zip(self.replaced.as_ref())
        {
            replaced.rewrite(path, &findings, &found, &scope)?;
        }
        let absent = self.baseline.as_ref().map(|baseline| {
            let mut is_known = baseline.knows(&findings, &sources).into_iter();
            withheld.in_baseline =
                sift(&mut findings, |finding| finding.keep(|_| is_known.next() != Some(true)));
            baseline.absent(&found, &scope)
        });
        let mut blamed = BTreeMap::new();
        if let Some(changes) = self.changes.as_ref()
            && !findings.is_empty()
        {
            // Of several ways to one pair, the change may have opened just one.
            let pairs =
                BTreeSet::from_iter(findings.iter().flat_map(Finding::members).map(identity));
            sift(&mut ways, |finding| {
                finding.keep(|pair| {
                    pair.confidence >= self.policy.lowest && pairs.contains(&identity(pair))
                })
            });
            let comparison = Comparison::new(changes, results, &sources, &ways, recheck);
            warnings.extend(comparison.flaw.as_ref().map(|flaw| {
                let name = &changes.revision.name;
                format!("only findings with a step in a changed line are reported, since {name} was not checked in full: {flaw}")
            }));
            sift(&mut ways, |finding| comparison.new_part(finding));
            let all = std::mem::replace(&mut findings, tidy(ways));
            withheld.outside_diff = all.len().saturating_sub(findings.len());
            let reached =
                Vec::from_iter(results.programs.iter().flat_map(|each| &each.changed_code));
            for finding in &findings {
                let line = blame::blame(finding, changes, &reached, &sources);
                blamed.extend(line.map(|line| ((finding.rule.id, finding.pair()), line)));
            }
            blamed.values().for_each(|frame| sources.add(frame, None));
        }
        let (mut tally, mut programs) = (Tally::default(), 0);
        for outcome in results.programs.iter().flat_map(|each| &each.outcome) {
            tally += outcome.tally.clone();
            programs += 1;
        }
        let (findings, rules) = (tidy(findings), self.policy.rules.clone());
        Ok(Triaged {
            findings,
            programs,
            rules,
            tally,
            withheld,
            absent,
            warnings,
            sources,
            blamed,
        })
    }

    fn apply_policy(
        &self,
        findings: &mut Vec<Finding>,
        results: &Results,
        withheld: &mut Withheld,
    ) {
        let is_excluded = |step: &Step| {
            step.frame().file.as_ref().is_some_and(|file| self.policy.excluded.has(Path::new(file)))
        };
        withheld.excluded = sift(findings, |finding| {
            finding.keep(|each| !is_excluded(each.source()) || !is_excluded(each.sink()))
        });
        let is_confident = |finding: &Finding| finding.confidence >= self.policy.lowest;
        withheld.of_low_confidence = sift(findings, |finding| Some(finding).filter(is_confident));
        let is_ours = |finding: &Finding| {
            self.output.dependencies || !dependencies::is_theirs(finding, results)
        };
        withheld.in_dependencies = sift(findings, |finding| Some(finding).filter(is_ours));
    }
}

impl Triaged {
    /// The line that the finding is shown at: its fault, or with `--diff` the change that most likely caused it.
    pub fn location<'f>(&'f self, finding: &'f Finding) -> &'f Frame {
        self.blamed.get(&(finding.rule.id, finding.pair())).unwrap_or(finding.sink().frame())
    }
}
