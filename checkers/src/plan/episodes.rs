//! Shares the budget of episodes out among the survey's leads, and tries those of each cause in turn.

use std::sync::atomic::{AtomicUsize, Ordering};

use canary_pointers::points_to::Site;
use canary_slice::scene::{Scene, Script};
use canary_survey::{Lead, Survey};
use rayon::prelude::*;
use rustc_hash::FxHashSet;

use super::{Checker, extras};
use crate::decide::Decided;
use crate::rules::{Rule, Search};
use crate::search::{Candidate, Setting, queries};
use crate::{Confidence, Outcome, Remark, Tally, why};

/// The episodes for one cause.
const MOST_EPISODES_EACH: usize = 6;

/// The leads of one cause, and how many of them there is a budget for.
type Pursuit = (&'static Rule, Vec<Lead>, usize);

impl Checker<'_> {
    pub(super) fn episodes(&self, rules: &[&'static Rule]) -> Decided {
        self.watcher.begin("Surveying", 1);
        let survey = Survey::new(self.analysis);
        let mut all = Decided::default();
        all.outcome.tally =
            Tally { surveyed_programs: 1, contexts: survey.context_count(), ..Tally::default() };
        self.watcher.begin("Pairing", 1);
        let mut causes = Vec::new();
        for rule in rules {
            causes.extend(self.share_budget(self.meetings(&survey, rule, &mut all.outcome.tally)));
        }
        all.outcome.tally.unexamined += survey.crowded_places.load(Ordering::Relaxed);
        all.outcome.remarks.extend(
            self.options
                .focus
                .filter(|_| causes.is_empty())
                .map(|focus| focus.on_survey(self.analysis, &survey)),
        );
        self.watcher.begin("Solving", causes.len());
        let each: Vec<Decided> = causes
            .par_iter()
            .with_max_len(1)
            .map(|(rule, leads, allowed)| self.pursue(rule, leads, *allowed))
            .collect();
        each.into_iter().for_each(|decided| all.absorb(decided));
        all
    }

    fn meetings(
        &self,
        survey: &Survey<'_>,
        rule: &'static Rule,
        tally: &mut Tally,
    ) -> Vec<Pursuit> {
        let Search::Meeting { leads, .. } = rule.search else { return Vec::new() };
        let is_asked = |lead: &Lead| {
            self.options.focus.is_none_or(|focus| {
                focus.is_in(self.analysis, &lead.source) || focus.is_in(self.analysis, &lead.sink)
            })
        };
        let pursuit = |mut leads: Vec<Lead>| {
            tally.leads += leads.len();
            let has_any = !leads.is_empty();
            leads.retain(|lead| {
                is_asked(lead) && (self.options.wants_possible || lead.protection.is_none())
            });
            tally.protected_sources += usize::from(has_any && leads.is_empty());
            (!leads.is_empty()).then_some((rule, leads, 0))
        };
        let (causes, set_aside) = leads(survey, self.options.wants_possible);
        let pursuits = causes.into_iter().filter_map(pursuit).collect();
        tally.protected_sources += set_aside;
        pursuits
    }

    /// Puts the plainest leads first.
    fn share_budget(&self, mut causes: Vec<Pursuit>) -> Vec<Pursuit> {
        let plainness = |lead: &Lead| {
            (
                lead.protection.is_some(),
                lead.rank,
                lead.is_fresh,
                lead.sink.len(),
                lead.source.len(),
            )
        };
        let instances = &self.analysis.pointers.to.instances;
        let code = |stack: &[Site]| {
            Vec::from_iter(stack.iter().map(|site| (instances[site.instance].function, site.value)))
        };
        for (_, leads, _) in &mut causes {
            leads.sort_by_key(plainness);
            // A spawn that is reached in several ways gives several classes, which all run one code.
            let mut seen = FxHashSet::default();
            leads.retain(|lead| {
                seen.insert((
                    code(&lead.source),
                    code(&lead.sink),
                    lead.rank,
                    lead.script.second_starts(),
                ))
            });
        }
        causes.sort_by_key(|cause| plainness(&cause.1[0]));
        let mut left = self.options.budgets.episodes;
        for turn in 0..MOST_EPISODES_EACH {
            for cause in causes.iter_mut().filter(|cause| turn < cause.1.len()).take(left) {
                (cause.2, left) = (cause.2 + 1, left - 1);
            }
        }
        causes
    }

    fn episode(
        &self,
        lead: &Lead,
        rule: &'static Rule,
        admit: impl Fn(Setting<'_>, &Candidate) -> Option<bool>,
    ) -> (Scene, Script) {
        let unfold = |script: Script| {
            let is_queried = |scene: &Scene| {
                let setting = Setting { analysis: self.analysis, script: &script, scene };
                !queries(
                    setting,
                    rule,
                    |each| admit(setting, each),
                    self.options.focus,
                    &mut Outcome::default(),
                )
                .is_empty()
            };
            let steps = self.options.budgets.episode_steps;
            (Scene::new(self.analysis, &script, steps, extras(&[rule]), is_queried), script)
        };
        let full = unfold(lead.script.clone());
        if full.0.cuts.exhausted { unfold(lead.script.lean()) } else { full }
    }

    /// Tries the leads of one cause until one gives a likely finding.
    fn pursue(&self, rule: &'static Rule, leads: &[Lead], allowed: usize) -> Decided {
        // Only what comes up to the first likely finding is kept, whichever episode ends first.
        let first_likely = AtomicUsize::new(usize::MAX);
        let try_lead = |(index, lead): (usize, &Lead)| {
            if first_likely.load(Ordering::Relaxed) < index {
                return Decided::default();
            }
            let admit = |_: Setting<'_>, _: &Candidate| Some(lead.protection.is_some());
            let (mut scene, script) = self.episode(lead, rule, admit);
            let mut decided = self.record(&scene, &script);
            decided.absorb(self.examine(&mut scene, &script, &[rule], admit));
            if self.options.focus.is_some() {
                let remark =
                    |stage, text: &str| Remark::on_lead(self.analysis, rule, lead, stage, text);
                let is_empty = decided.outcome.tally.candidates == 0;
                decided.outcome.remarks.extend(is_empty.then(|| {
                    remark(
                        "episode",
                        "refuted: unfolded, the two threads do not reach one instance",
                    )
                }));
                decided.outcome.remarks.extend(
                    lead.protection.map(|by| remark("survey", &why::protection(self.analysis, by))),
                );
            }
            if decided.found.iter().any(|found| found.finding.confidence >= Confidence::Likely) {
                first_likely.fetch_min(index, Ordering::Relaxed);
            }
            decided
        };
        let each: Vec<Decided> =
            leads[..allowed].par_iter().with_max_len(1).enumerate().map(try_lead).collect();
        let (first_likely, mut all) = (first_likely.into_inner(), Decided::default());
        each.into_iter()
            .take(first_likely.saturating_add(1))
            .for_each(|decided| all.absorb(decided));
        let untried = if first_likely < allowed { 0 } else { leads.len() - allowed };
        let left = leads[leads.len() - untried..].iter().filter(|_| self.options.focus.is_some());
        all.outcome.remarks.extend(left.map(|lead| {
            Remark::on_lead(
                self.analysis,
                rule,
                lead,
                "survey",
                "unexamined: the budget of episodes ran out",
            )
        }));
        all.outcome.tally.unexamined += untried;
        self.watcher.advance();
        all
    }
}
