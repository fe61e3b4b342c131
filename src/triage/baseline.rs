//! The findings that a team has accepted. `docs/review.md` describes the format.
//!
//! There is an entry for each pair of a source and a sink, and not for each finding, so that a new bug
//! does not hide under an old one with the same cause.

use std::fs;
use std::path::Path;

use canary_checkers::{Finding, Outcome};
use serde::{Deserialize, Serialize};

use super::entries::{End, Entry, compare, entries};
use super::{Absent, Policy, Sources};
use crate::error::Error;
use crate::input::{Cause, Failure};
use crate::results::{Checked, Results};
use crate::{files, paths, text};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Baseline {
    version: u32,
    entries: Vec<Entry>,
}

/// What this run has looked at.
pub struct Scope<'a> {
    pub results: &'a Results,
    pub policy: &'a Policy<'a>,
    pub sources: &'a Sources,
}

impl Scope<'_> {
    /// The programs that have both ends, if the rule ran and every unit was read.
    fn programs(&self, entry: &Entry) -> Vec<&Checked> {
        let has = |program: &Checked, end: &End| {
            let is_there = |file: &str| {
                self.sources.in_repository(file).as_deref().or(Some(file)) == end.file.as_deref()
            };
            program
                .functions
                .iter()
                .any(|(file, function)| *function == end.function && is_there(file))
        };
        let has_run = self.results.all_errors().next().is_none()
            && self.policy.rules.iter().any(|rule| rule.id == entry.rule);
        self.results
            .programs
            .iter()
            .filter(|each| has_run && has(each, &entry.source) && has(each, &entry.sink))
            .collect()
    }

    /// Whether the entry would have been found again, if it were still there.
    fn is_fixed(&self, entry: &Entry) -> bool {
        let is_whole = |program: &&Checked| {
            let Ok(Outcome { tally, cut_functions, unreached_functions, .. }) = &program.outcome
            else {
                return false;
            };
            let is_cut = cut_functions.contains(&entry.source.function)
                || [&entry.source, &entry.sink]
                    .iter()
                    .any(|end| unreached_functions.contains(&end.function));
            // Runs try only some schedules, and do not say which pairs of lines they have left out.
            let is_flow =
                self.policy.rules.iter().any(|rule| rule.id == entry.rule && rule.is_of_flow());
            let is_sampled = !is_flow
                && tally.searches == 0
                && (tally.unrollings == 0 || tally.summarised_calls > 0);
            let is_cut = is_cut || is_sampled && !entry.is_gone(self.sources);
            tally.unexamined
                + tally.undecided_queries
                + tally.incomplete_unrollings
                + tally.omitted_threads
                == 0
                && tally.searches == tally.complete_searches
                && !is_cut
        };
        let programs = self.programs(entry);
        !self.policy.is_partial && !programs.is_empty() && programs.iter().all(is_whole)
    }
}

impl Baseline {
    pub fn open(path: &Path) -> Result<Self, Failure> {
        let parse = |text: String| files::parse_versioned(&text, VERSION).map_err(Cause::Baseline);
        text::read(path).map_err(Cause::from).and_then(parse).map_err(|cause| cause.at(path))
    }

    /// Only a baseline or an empty file is ever overwritten.
    pub fn open_to_replace(path: &Path) -> Result<Self, Error> {
        let folder = fs::metadata(paths::absolute(path).with_file_name(""));
        folder.map_err(|cause| Error::Baseline { path: paths::for_display(path), cause })?;
        match fs::metadata(path).is_ok_and(|metadata| metadata.len() > 0) {
            true => Ok(Self::open(path)?),
            false => Ok(Self { version: VERSION, entries: Vec::new() }),
        }
    }

    pub fn functions(&self) -> impl Iterator<Item = &str> {
        self.entries
            .iter()
            .flat_map(|entry| [&entry.source, &entry.sink])
            .map(|end| end.function.as_str())
    }

    /// For each member of each finding, whether it is in here.
    pub fn knows(&self, findings: &[Finding], sources: &Sources) -> Vec<bool> {
        compare(&self.entries, findings, sources).is_known
    }

    fn missing(&self, found: &[Finding], sources: &Sources) -> impl Iterator<Item = Entry> {
        let is_found = compare(&self.entries, found, sources).is_found;
        self.entries.iter().cloned().zip(is_found).filter(|each| !each.1).map(|each| each.0)
    }

    /// `found` has the findings that are not reported, too.
    pub fn absent(&self, found: &[Finding], scope: &Scope<'_>) -> Absent {
        let (fixed, unchecked): (Vec<_>, Vec<_>) =
            self.missing(found, scope.sources).partition(|entry| scope.is_fixed(entry));
        Absent { fixed, unchecked: unchecked.len() }
    }

    /// What is accepted in code that this run has not checked in full stays accepted, while that code lasts.
    pub fn rewrite(
        &self,
        path: &Path,
        reported: &[Finding],
        found: &[Finding],
        scope: &Scope<'_>,
    ) -> Result<(), Error> {
        let stays = |entry: &Entry| !scope.is_fixed(entry) && !entry.is_gone(scope.sources);
        let mut entries = entries(reported, scope.sources);
        entries.extend(self.missing(found, scope.sources).filter(stays));
        entries.sort();
        let text = serde_json::to_string_pretty(&Self { version: VERSION, entries })
            .expect("it has only strings for keys");
        files::replace(path, (text + "\n").as_bytes())
            .map_err(|cause| Error::Baseline { path: paths::for_display(path), cause })
    }
}
