//! Tells whether a pair of source and sink is one that a baseline has, though the code has changed since.

use std::collections::HashMap;

use canary_checkers::{Confidence, Finding, Frame, Step};
use serde::{Deserialize, Serialize};

use super::Sources;
use crate::{files, text};

/// A pair without its line numbers.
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

/// What a comparison of old entries with today's findings gives.
pub struct Matched {
    /// For each entry.
    pub is_found: Vec<bool>,
    /// For each member of each finding.
    pub is_known: Vec<bool>,
}

impl End {
    fn new(frame: &Frame, sources: &Sources) -> Self {
        Self {
            file: sources.name(frame),
            function: frame.function.clone(),
            text: Vec::from_iter(sources.line(frame).unwrap_or_default().split_whitespace())
                .join(" "),
        }
    }

    fn place(&self) -> String {
        format!("{:?}{:?}", self.file, self.function)
    }

    /// Whether both are in one function, and the text of one is a part of the other's.
    fn overlaps(&self, other: &Self) -> bool {
        let [own, theirs] = [self, other].map(|end| end.text.replace(' ', ""));
        self.place() == other.place()
            && !own.is_empty()
            && !theirs.is_empty()
            && (own.contains(&theirs) || theirs.contains(&own))
    }

    fn whole(&self) -> String {
        self.place() + &self.text.replace(' ', "")
    }
}

impl Entry {
    pub fn new(pair: &Finding, sources: &Sources) -> Self {
        Self {
            sink: End::new(pair.sink().frame(), sources),
            source: End::new(pair.source().frame(), sources),
            rule: pair.rule.id.to_owned(),
            confidence: pair.confidence,
            fingerprint: sources.fingerprint(pair),
        }
    }

    fn texts(&self) -> String {
        format!("{:?}{}", self.source.text, self.sink.text).replace(' ', "")
    }

    fn reversed(&self) -> Self {
        Self { source: self.sink.clone(), sink: self.source.clone(), ..self.clone() }
    }

    /// Whether one of its lines is no longer in its file.
    pub fn is_gone(&self, sources: &Sources) -> bool {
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

/// One for each member of each finding.
pub fn entries(findings: &[Finding], sources: &Sources) -> Vec<Entry> {
    findings.iter().flat_map(Finding::members).map(|pair| Entry::new(pair, sources)).collect()
}

/// An entry stands for one pair, so a copy of a bug is new. Each round takes what the stricter ones have left.
fn pair_up(old: &[Entry], new: &[&Finding], sources: &Sources) -> Matched {
    let any: &dyn Fn(&Entry) -> bool = &|_| true;
    let has_texts = |entry: &Entry| !entry.source.text.is_empty() && !entry.sink.text.is_empty();
    let has_left = |entry: &Entry| has_texts(entry) && entry.is_gone(sources);
    // Each has the old entries that take part, and what a pair must agree in.
    type Key = fn(&Entry) -> String;
    let rounds: [(_, Key); 6] = [
        (any, |entry| entry.source.whole() + &entry.sink.whole()),
        // A file has moved to another folder.
        (any, |entry| entry.fingerprint.clone()),
        // A function has been renamed.
        (&has_texts, |entry| {
            format!("{:?}{:?}{}", entry.source.file, entry.sink.file, entry.texts())
        }),
        // A file has been renamed, or the code has moved to another.
        (&has_left, Entry::texts),
        // One end has been edited, or the search has chosen another line of the same function.
        (any, |entry| entry.source.whole() + &entry.sink.function),
        (any, |entry| entry.sink.whole() + &entry.source.function),
    ];
    // Either thread of a race or of a cycle may come last.
    let orders = Vec::from_iter(new.iter().map(|pair| {
        let entry = Entry::new(pair, sources);
        let reversed = (!pair.rule.is_of_flow()).then(|| entry.reversed());
        Vec::from_iter([entry].into_iter().chain(reversed))
    }));
    let (mut is_found, mut is_known) = (vec![false; old.len()], vec![false; new.len()]);
    for (takes_part, key) in rounds {
        let mut waiting: HashMap<_, Vec<usize>> = HashMap::new();
        for (index, entry) in
            old.iter().enumerate().rev().filter(|each| !is_found[each.0] && takes_part(each.1))
        {
            waiting.entry((&entry.rule, key(entry))).or_default().push(index);
        }
        for (orders, is_known) in orders.iter().zip(&mut is_known).filter(|each| !*each.1) {
            if let Some(index) =
                orders.iter().find_map(|entry| waiting.get_mut(&(&entry.rule, key(entry)))?.pop())
            {
                (is_found[index], *is_known) = (true, true);
            }
        }
    }
    // A formatter has broken or joined the lines of both ends.
    for (orders, is_known) in orders.iter().zip(&mut is_known).filter(|each| !*each.1) {
        let is_same = |entry: &Entry, old: &Entry| {
            entry.rule == old.rule
                && entry.source.overlaps(&old.source)
                && entry.sink.overlaps(&old.sink)
        };
        if let Some(index) = (0..old.len()).find(|&index| {
            !is_found[index] && orders.iter().any(|entry| is_same(entry, &old[index]))
        }) {
            (is_found[index], *is_known) = (true, true);
        }
    }
    Matched { is_found, is_known }
}

/// Whether the entry has the pair with an end inside a wrapper, where a baseline may have put it.
fn has_within_wrappers(entry: &Entry, pair: &Finding, sources: &Sources) -> bool {
    let is_at = |end: &End, step: &Step| {
        let mut frames = step.wrappers.iter().chain([step.frame()]);
        frames.any(|frame| {
            frame.function == end.function && End::new(frame, sources).whole() == end.whole()
        })
    };
    let has = |source, sink| is_at(&entry.source, source) && is_at(&entry.sink, sink);
    let is_shown_so = |end: &End| {
        [pair.source(), pair.sink()].iter().any(|step| step.frame().function == end.function)
    };
    entry.rule == pair.rule.id
        && !(is_shown_so(&entry.source) && is_shown_so(&entry.sink))
        && (has(pair.source(), pair.sink())
            || !pair.rule.is_of_flow() && has(pair.sink(), pair.source()))
}

pub fn compare(old: &[Entry], findings: &[Finding], sources: &Sources) -> Matched {
    let pairs = Vec::from_iter(findings.iter().flat_map(Finding::members));
    let Matched { mut is_found, mut is_known } = pair_up(old, &pairs, sources);
    // Such an entry has stood for all callers of the wrapper.
    for (pair, is_known) in pairs.iter().zip(&mut is_known) {
        if let Some(index) = old.iter().position(|entry| has_within_wrappers(entry, pair, sources))
        {
            (is_found[index], *is_known) = (true, true);
        }
    }
    let known =
        Vec::from_iter(pairs.iter().zip(&is_known).filter(|each| *each.1).map(|each| *each.0));
    for (pair, is_known) in pairs.iter().zip(&mut is_known).filter(|each| !*each.1) {
        *is_known = known.iter().any(|other| pair.repeats(other));
    }
    Matched { is_found, is_known }
}
