//! Decides which pairs of source and sink a change has caused, by comparing with those at its base.

use canary_checkers::{Confidence, Finding, Recipe};

use super::changes::Changes;
use super::ways::Way;
use super::{Sources, gather};
use crate::error::Error;
use crate::input::Base;
use crate::results::Results;

const RACE: &str = "data-race";

/// Does the same check again, on the code as it was.
pub type Recheck<'a> = &'a dyn Fn(&Base<'_>) -> Result<Results, Error>;

pub struct Comparison<'a> {
    changes: &'a Changes,
    results: &'a Results,
    sources: &'a Sources,
    /// The pairs that the base is known to have, and those of them that are not among today's.
    before: Vec<Way>,
    vanished: Vec<Way>,
    /// Why the base was not checked in full. Then only a pair that has a changed line counts as new.
    pub flaw: Option<String>,
}

impl<'a> Comparison<'a> {
    /// `wanted` are the findings that are to be reported if they are new.
    pub fn new(
        changes: &'a Changes,
        results: &'a Results,
        sources: &'a Sources,
        wanted: &[Finding],
        recheck: Option<Recheck<'_>>,
    ) -> Self {
        let mut own = Self {
            changes,
            results,
            sources,
            before: Vec::new(),
            vanished: Vec::new(),
            flaw: None,
        };
        own.flaw = own.check_base(recheck, Vec::new()).err();
        let today = Vec::from_iter(
            gather(results).iter().flat_map(Finding::members).map(|pair| own.way(pair)),
        );
        own.vanished = own
            .before
            .iter()
            .filter(|old| !today.iter().any(|way| way.is_same(old)))
            .cloned()
            .collect();
        // The search of the base may just have missed the rest.
        let rest = wanted.iter().flat_map(Finding::members).filter(|pair| !own.was_there(pair));
        let recipes = Vec::from_iter(rest.filter_map(|pair| pair.recipe.as_deref().cloned()));
        if own.flaw.is_none() && !recipes.is_empty() {
            own.flaw = own.check_base(recheck, recipes).err();
        }
        own
    }

    /// Adds what a check of the base finds, or with recipes what runs by those meet. Gives what has failed.
    fn check_base(
        &mut self,
        recheck: Option<Recheck<'_>>,
        recipes: Vec<Recipe>,
    ) -> Result<(), String> {
        let recheck = recheck.ok_or("this command does not check it")?;
        let (revision, read) =
            (&self.changes.revision, self.results.own_files.iter().map(String::as_str));
        let mut base = Base::new(revision, read).map_err(|error| error.to_string())?;
        base.recipes = recipes;
        let before = recheck(&base).map_err(|error| error.to_string())?;
        let found = gather(&before);
        let sources = Sources::of(&found, &before, Some(revision));
        let way = |pair| Way::new(pair, &sources, |frame| self.changes.old_place(frame));
        self.before.extend(found.iter().flat_map(Finding::members).map(way));
        // What fails today too takes nothing from the comparison.
        before.all_errors().nth(self.results.all_errors().count()).cloned().map_or(Ok(()), Err)
    }

    fn way(&self, pair: &Finding) -> Way {
        Way::new(pair, self.sources, |frame| self.changes.place(frame))
    }

    fn was_there(&self, pair: &Finding) -> bool {
        // A change at a finding may have made a bug of what was only a doubt.
        let needs_proof = pair.confidence > Confidence::Possible && self.changes.touch(pair);
        let (way, counts) =
            (self.way(pair), |old: &&Way| old.confidence > Confidence::Possible || !needs_proof);
        // The solver gives one way to a fault, and may choose another after any edit. That cannot be tried on the base.
        let stands_for_other = pair.recipe.is_none()
            && self.vanished.iter().filter(counts).any(|old| way.is_akin(old));
        stands_for_other || self.before.iter().filter(counts).any(|old| way.is_same(old))
    }

    /// What is left of the finding without the pairs that the base has.
    pub fn new_part(&self, finding: Finding) -> Option<Finding> {
        // An access that lacks its lock races with ever more others, the further runs get. Those are no news.
        let old = finding.members().filter(|pair| pair.rule.id == RACE && self.was_there(pair));
        let old = Vec::from_iter(old.map(|pair| self.way(pair)));
        let is_old_race = |pair: &Finding| {
            old.iter().any(|old| self.way(pair).shares_end(old)) && !self.changes.touch(pair)
        };
        finding.keep(|pair| self.is_new(pair) && !is_old_race(pair))
    }

    fn is_new(&self, pair: &Finding) -> bool {
        // What only a native run has found has nothing to be compared with.
        let statics = self.results.ran.as_ref().map(|ran| &ran.static_findings);
        let is_static = statics.is_none_or(|all| {
            all.iter().flat_map(Finding::members).any(|other| pair.repeats(other))
        });
        !self.was_there(pair) && (self.flaw.is_none() && is_static || self.changes.touch(pair))
    }
}
