//! Decides which pairs of source and sink a change has caused, by comparing with those at its base.

use std::collections::BTreeSet;

use canary_checkers::{Confidence, Finding, Pair, Recipe};

use super::changes::Changes;
use super::entries::{Entry, compare, entries};
use super::{Sources, gather, tidy};
use crate::error::Error;
use crate::input::Base;
use crate::results::Results;

/// Does the same check again, on the code as it was.
pub type Recheck<'a> = &'a dyn Fn(&Base<'_>) -> Result<Results, Error>;

pub struct Comparison {
    /// Those that the base has too.
    known: BTreeSet<(&'static str, Pair)>,
    /// Why the base was not checked in full. Then only a pair that has a changed line counts as new.
    pub flaw: Option<String>,
    /// After a native run, the static findings. What only the run has found has nothing to be compared with.
    comparable: Option<Vec<Finding>>,
}

/// The pairs that the base is known to have.
struct Before<'a> {
    changes: &'a Changes,
    results: &'a Results,
    recheck: Option<Recheck<'a>>,
    entries: Vec<Entry>,
}

impl Before<'_> {
    /// Adds what a check of the base finds, or with recipes what runs by those meet. Gives what has failed.
    fn check(&mut self, recipes: Vec<Recipe>) -> Result<(), String> {
        let recheck = self.recheck.ok_or("this command does not check it")?;
        let (revision, read) =
            (&self.changes.revision, self.results.own_files.iter().map(String::as_str));
        let mut base = Base::new(revision, read).map_err(|error| error.to_string())?;
        base.recipes = recipes;
        let before = recheck(&base).map_err(|error| error.to_string())?;
        let found = tidy(gather(&before));
        let mut found = entries(&found, &Sources::of(&found, &before, Some(revision)));
        found.retain(|entry| !self.entries.contains(entry));
        self.entries.extend(found);
        // What fails today too takes nothing from the comparison.
        before.all_errors().nth(self.results.all_errors().count()).cloned().map_or(Ok(()), Err)
    }

    /// Those of today's pairs that it has too.
    fn known(&self, found: &[Finding], sources: &Sources) -> BTreeSet<(&'static str, Pair)> {
        let sure = Vec::from_iter(
            self.entries.iter().filter(|entry| entry.confidence > Confidence::Possible).cloned(),
        );
        let [was_there, was_sure] =
            [&self.entries, &sure].map(|old| compare(old, found, sources).is_known);
        let pairs =
            found.iter().flat_map(Finding::members).zip(was_there.into_iter().zip(was_sure));
        // A change at a finding may have made a bug of what was only a doubt.
        let known = pairs.filter(|&(pair, (was_there, was_sure))| {
            was_sure
                || was_there
                    && (pair.confidence == Confidence::Possible || !self.changes.touch(pair))
        });
        known.map(|(pair, _)| (pair.rule.id, pair.pair())).collect()
    }
}

impl Comparison {
    /// `found` has all of today's findings, and `wanted` those that are to be reported if they are new.
    pub fn new(
        changes: &Changes,
        results: &Results,
        [found, wanted]: [&[Finding]; 2],
        sources: &Sources,
        recheck: Option<Recheck<'_>>,
    ) -> Self {
        let mut before = Before { changes, results, recheck, entries: Vec::new() };
        let mut flaw = before.check(Vec::new()).err();
        let mut known = before.known(found, sources);
        // The search of the base may just have missed the rest.
        let rest = wanted
            .iter()
            .flat_map(Finding::members)
            .filter(|pair| !known.contains(&(pair.rule.id, pair.pair())));
        let recipes = Vec::from_iter(rest.filter_map(|pair| pair.recipe.as_deref().cloned()));
        if flaw.is_none() && !recipes.is_empty() {
            flaw = before.check(recipes).err();
            known.extend(before.known(found, sources));
        }
        Self {
            known,
            flaw,
            comparable: results.ran.as_ref().map(|ran| ran.static_findings.clone()),
        }
    }

    pub fn is_new(&self, pair: &Finding, changes: &Changes) -> bool {
        let is_static = |statics: &Vec<Finding>| {
            statics.iter().flat_map(Finding::members).any(|other| pair.repeats(other))
        };
        let is_compared = self.flaw.is_none() && self.comparable.as_ref().is_none_or(is_static);
        !self.known.contains(&(pair.rule.id, pair.pair())) && (is_compared || changes.touch(pair))
    }
}
