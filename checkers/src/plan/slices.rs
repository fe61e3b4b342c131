//! Decides the static rules by runs of slices, and counts what those have left open.

use canary_flow::{Flows, Source};
use canary_ir::{Function, SymbolId};
use canary_slice::run::{Fault, Recipe, Searched, Stall, Subject, follow, search};

use super::{Checker, Options};
use crate::Outcome;
use crate::decide::Decided;
use crate::frames::frames_of;
use crate::funnel::{Fate, Funnel, kinds};
use crate::group::Found;
use crate::rules::{self, Rule};

impl Checker<'_> {
    /// `whole` is what the solver has made of the whole program, and `solved` are the rules for which that left nothing open.
    pub(super) fn slices(
        &self,
        rules: &[&'static Rule],
        whole: &Decided,
        solved: &[&'static Rule],
    ) -> Decided {
        self.watcher.begin("Following values", 1);
        let follows_taint = rules.iter().any(|rule| rule.follows_taint());
        let (flows, subject) = rayon::join(
            || Flows::new(self.analysis, follows_taint),
            || Subject::new(self.analysis, follows_taint),
        );
        self.watcher.begin("Running slices", 1);
        let size: usize = self.analysis.pointers.code.bodies().map(|body| body.1.insts.len()).sum();
        let paths = Vec::from_iter(flows.sources.iter().filter_map(|source| source.path));
        let searched =
            search(&subject, &paths, rules::wanted_by(rules), self.options.budgets.effort(size));
        let open = Vec::from_iter(rules.iter().copied().filter(|rule| !solved.contains(rule)));
        let open = rules::wanted_by(&open);
        let mut decided = Decided::default();
        let findings = whole.found.iter().map(|found| &found.finding);
        let funnel = Funnel::new(&subject, &searched, findings, !open.flows);
        let is_wanted = |source: &&Source| {
            rules.iter().any(|rule| {
                rule.flow().is_some_and(|flow| kinds(flow.fault).contains(&source.kind))
            })
        };
        let fates = Vec::from_iter(
            flows.sources.iter().filter(is_wanted).map(|source| (source, funnel.fate(source))),
        );
        let tally = &mut decided.outcome.tally;
        (tally.sources, tally.slice_runs, tally.slice_steps) =
            (fates.len(), searched.runs, searched.steps as usize);
        fates.iter().filter_map(|each| each.1).for_each(|fate| fate.count(tally));
        let cut = fates.iter().filter(|each| each.1.is_some_and(Fate::is_cut));
        let function = |source: &Source| {
            frames_of(self.analysis.program(), &[source.at], false).swap_remove(0).function
        };
        decided.outcome.cut_functions = cut.map(|each| function(each.0)).collect();
        for (witness, mut found) in searched.witnesses.iter().zip(self.findings(&searched)) {
            found.finding.recipe = Recipe::of(&subject, witness).map(Box::new);
            // The solver has looked at all schedules, and so knows whether a cycle can close.
            let is_refuted =
                witness.fault == Fault::Deadlock(Stall::Inversion) && !open.hazards.deadlocks;
            if rules.contains(&found.finding.rule) && !is_refuted {
                let remark =
                    self.options.focus.and_then(|focus| focus.on_witness(witness, &found.finding));
                decided.outcome.remarks.extend(remark);
                decided.found.push(found);
            }
        }
        if open.hazards.is_any() {
            self.count_unreached(&subject, &searched, &mut decided.outcome);
            let is_unexplained = decided.outcome.remarks.is_empty();
            let focus = self.options.focus.filter(|_| is_unexplained);
            decided
                .outcome
                .remarks
                .extend(focus.map(|focus| focus.on_hazards(&subject, &searched)));
        }
        if let Some(focus) = self.options.focus.filter(|_| open.flows) {
            decided.outcome.remarks.extend(focus.on_sources(self.analysis, &flows, &fates));
        }
        decided
    }

    pub(super) fn follow(&self, recipes: &[&Recipe]) -> Vec<Found> {
        let Options { rules, budgets, .. } = self.options;
        let subject = Subject::new(self.analysis, rules.iter().any(|rule| rule.follows_taint()));
        self.findings(&follow(&subject, recipes, rules::wanted_by(rules), budgets.slice_steps))
    }

    /// What no run has got to is not checked for races, deadlocks and misuse.
    fn count_unreached(&self, subject: &Subject<'_>, searched: &Searched, outcome: &mut Outcome) {
        let is_unreached = |&(function, body): &(SymbolId, &Function)| {
            !body.is_library
                && !subject.program.is_of_dependency(body)
                && subject.any_clone(function).is_some()
                && !searched.has_entered(subject, function)
        };
        let unreached = subject.code.bodies().filter(is_unreached);
        outcome.unreached_functions =
            unreached.map(|(function, _)| subject.program.name(function).to_owned()).collect();
        outcome.tally.unreached_functions = outcome.unreached_functions.len();
        outcome.tally.unexamined += searched.unexamined.len();
    }
}
