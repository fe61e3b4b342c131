//! Decides which pairs of source and sink a change has caused, by comparing with those at its base.

use std::collections::BTreeSet;

use canary_checkers::{Confidence, Finding, Pair};

use super::changes::Changes;
use super::entries::{compare, entries};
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

fn check_base(
    changes: &Changes,
    results: &Results,
    recheck: Option<Recheck<'_>>,
) -> Result<Results, String> {
    let recheck = recheck.ok_or("this command does not check it")?;
    let read = results.own_files.iter().map(String::as_str);
    let base = Base::new(&changes.revision, read).map_err(|error| error.to_string())?;
    recheck(&base).map_err(|error| error.to_string())
}

impl Comparison {
    /// `found` has all of today's findings, also those that are not reported.
    pub fn new(
        changes: &Changes,
        results: &Results,
        found: &[Finding],
        sources: &Sources,
        recheck: Option<Recheck<'_>>,
    ) -> Self {
        let (before, flaw) = match check_base(changes, results, recheck) {
            Ok(before) => {
                // What fails today too takes nothing from the comparison.
                let flaw = before.all_errors().nth(results.all_errors().count()).cloned();
                (before, flaw)
            }
            Err(why) => (Results::default(), Some(why)),
        };
        let old = tidy(gather(&before));
        let old = entries(&old, &Sources::of(&old, &before, Some(&changes.revision)));
        let sure = Vec::from_iter(
            old.iter().filter(|entry| entry.confidence > Confidence::Possible).cloned(),
        );
        let [was_there, was_sure] = [&old, &sure].map(|old| compare(old, found, sources).is_known);
        let pairs =
            found.iter().flat_map(Finding::members).zip(was_there.into_iter().zip(was_sure));
        // A change at a finding may have made a bug of what was only a doubt.
        let known = pairs.filter(|&(pair, (was_there, was_sure))| {
            was_sure
                || was_there && (pair.confidence == Confidence::Possible || !changes.touch(pair))
        });
        Self {
            known: known.map(|(pair, _)| (pair.rule.id, pair.pair())).collect(),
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
