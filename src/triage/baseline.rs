//! The findings that a team has accepted. `docs/review.md` describes the format.
//!
//! There is an entry for each pair of a source and a sink, and not for each finding, so that a new bug
//! does not hide under an old one with the same cause.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use canary_checkers::{Confidence, Finding, Frame, Outcome};
use serde::{Deserialize, Serialize};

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

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Entry {
    pub sink: End,
    pub source: End,
    pub rule: String,
    pub confidence: Confidence,
    pub fingerprint: String,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct End {
    pub file: Option<String>,
    pub function: String,
    pub text: String,
}

/// What this run has looked at.
pub struct Scope<'a> {
    pub results: &'a Results,
    pub policy: &'a Policy<'a>,
    pub sources: &'a Sources,
}

fn entries(findings: &[Finding], sources: &Sources) -> Vec<Entry> {
    let end = |frame: &Frame| End {
        file: sources.name(frame),
        function: frame.function.clone(),
        text: Vec::from_iter(sources.line(frame).unwrap_or_default().split_whitespace()).join(" "),
    };
    let entry = |finding: &Finding| Entry {
        sink: end(finding.sink().frame()),
        source: end(finding.source().frame()),
        rule: finding.rule.id.to_owned(),
        confidence: finding.confidence,
        fingerprint: sources.fingerprint(finding),
    };
    findings.iter().flat_map(Finding::members).map(entry).collect()
}

/// Which of each side have a partner on the other. An entry stands for one pair, so a copy of a bug
/// is new. Each round takes what the stricter ones have left.
fn pair_up(old: &[Entry], new: &[Entry], sources: &Sources) -> (Vec<bool>, Vec<bool>) {
    fn whole(end: &End) -> String {
        format!("{:?}{:?}{}", end.file, end.function, end.text.replace(' ', ""))
    }
    fn texts(entry: &Entry) -> String {
        format!("{:?}{}", entry.source.text, entry.sink.text).replace(' ', "")
    }
    let any: &dyn Fn(&Entry) -> bool = &|_| true;
    let has_texts = |entry: &Entry| !entry.source.text.is_empty() && !entry.sink.text.is_empty();
    let has_left = |entry: &Entry| has_texts(entry) && entry.is_gone(sources);
    // Each has the old entries that take part, and what a pair must agree in.
    type Key = fn(&Entry) -> String;
    let rounds: [(_, Key); 6] = [
        (any, |entry| whole(&entry.source) + &whole(&entry.sink)),
        // A file has moved to another folder.
        (any, |entry| entry.fingerprint.clone()),
        // A function has been renamed.
        (&has_texts, |entry| {
            format!("{:?}{:?}{}", entry.source.file, entry.sink.file, texts(entry))
        }),
        // A file has been renamed, or the code has moved to another.
        (&has_left, texts),
        // One end has been edited, or the solver has chosen another line of the same function.
        (any, |entry| whole(&entry.source) + &entry.sink.function),
        (any, |entry| whole(&entry.sink) + &entry.source.function),
    ];
    let (mut is_found, mut is_known) = (vec![false; old.len()], vec![false; new.len()]);
    for (takes_part, key) in rounds {
        let mut waiting: HashMap<_, Vec<usize>> = HashMap::new();
        for (index, entry) in
            old.iter().enumerate().rev().filter(|each| !is_found[each.0] && takes_part(each.1))
        {
            waiting.entry((&entry.rule, key(entry))).or_default().push(index);
        }
        for (entry, is_known) in new.iter().zip(&mut is_known).filter(|each| !*each.1) {
            if let Some(index) = waiting.get_mut(&(&entry.rule, key(entry))).and_then(Vec::pop) {
                (is_found[index], *is_known) = (true, true);
            }
        }
    }
    (is_found, is_known)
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
                && (tally.scenes == 0 || tally.summarised_calls > 0);
            let is_cut = is_cut || is_sampled && !entry.is_gone(self.sources);
            tally.unexamined
                + tally.undecided_queries
                + tally.incomplete_scenes
                + tally.omitted_threads
                == 0
                && tally.searches == tally.complete_searches
                && !is_cut
        };
        let programs = self.programs(entry);
        !self.policy.is_partial && !programs.is_empty() && programs.iter().all(is_whole)
    }
}

impl Entry {
    /// Whether one of its lines is no longer in its file.
    fn is_gone(&self, sources: &Sources) -> bool {
        let squeezed = |text: &str| text.split_whitespace().collect::<String>();
        [&self.source, &self.sink].into_iter().any(|end| {
            end.file.as_ref().is_some_and(|file| {
                let bytes = files::read_named(&sources.root.join(file));
                !bytes.is_some_and(|bytes| {
                    squeezed(&text::decode(&bytes)).contains(&squeezed(&end.text))
                })
            })
        })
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
        pair_up(&self.entries, &entries(findings, sources), sources).1
    }

    fn missing(self, found: &[Finding], sources: &Sources) -> impl Iterator<Item = Entry> {
        let is_found = pair_up(&self.entries, &entries(found, sources), sources).0;
        self.entries.into_iter().zip(is_found).filter(|each| !each.1).map(|each| each.0)
    }

    /// `found` has the findings that are not reported, too.
    pub fn absent(self, found: &[Finding], scope: &Scope<'_>) -> Absent {
        let (fixed, unchecked): (Vec<_>, Vec<_>) =
            self.missing(found, scope.sources).partition(|entry| scope.is_fixed(entry));
        Absent { fixed, unchecked: unchecked.len() }
    }

    /// What is accepted in code that this run has not checked in full stays accepted, while that code lasts.
    pub fn rewrite(
        self,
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
