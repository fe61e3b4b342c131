//! Decides the static rules by runs of slices, and counts what those have left open.

use canary_flow::{Flows, Source};
use canary_ir::{Function, SymbolId};
use canary_slice::run::{Fault, Recipe, Searched, Stall, Subject, follow, search};

use super::{Checker, Options};
use crate::decide::Decided;
use crate::frames::frames_of;
use crate::funnel::{Evidence, Fate, Funnel, kinds};
use crate::group::Found;
use crate::portion::Portion;
use crate::rules::{self, Rule};

impl Checker<'_> {
    /// `whole` is what the solver has made of the whole program, and gets the remarks. `solved` are the rules for which it left nothing open.
    pub(super) fn slices(
        &self,
        rules: &[&'static Rule],
        whole: &mut Decided,
        solved: &[&'static Rule],
    ) -> Portion {
        self.watcher.begin("Following values", 1);
        let follows_taint = rules.iter().any(|rule| rule.follows_taint());
        let (flows, subject) = rayon::join(
            || Flows::new(self.analysis, follows_taint),
            || Subject::new(self.analysis, follows_taint),
        );
        self.watcher.begin("Running slices", 1);
        let Options { budgets, share, focus, .. } = *self.options;
        let size: usize = self.analysis.pointers.code.bodies().map(|body| body.1.insts.len()).sum();
        let paths = Vec::from_iter(flows.sources.iter().filter_map(|source| source.path));
        let open = Vec::from_iter(rules.iter().copied().filter(|rule| !solved.contains(rule)));
        let open = rules::wanted_by(&open);
        let (mut portion, mut searched, mut remarks) =
            (Portion::default(), Searched::default(), Vec::new());
        for (lane, own) in
            search(&subject, &paths, rules::wanted_by(rules), budgets.effort(size), share)
        {
            let mut kept = Vec::new();
            for (witness, mut found) in own.witnesses.iter().zip(self.findings(&own)) {
                found.finding.recipe = Recipe::of(&subject, witness).map(Box::new);
                // The solver has looked at all schedules, and so knows whether a cycle can close.
                let is_refuted =
                    witness.fault == Fault::Deadlock(Stall::Inversion) && !open.hazards.deadlocks;
                if rules.contains(&found.finding.rule) && !is_refuted {
                    remarks
                        .extend(focus.and_then(|focus| focus.on_witness(witness, &found.finding)));
                    kept.push(found);
                }
            }
            portion.found.push((lane, kept));
            searched.absorb(own);
        }
        (portion.runs, portion.steps) = (searched.runs, searched.steps as usize);
        let findings = whole.found.iter().map(|found| &found.finding);
        let funnel = Funnel::new(&subject, &searched, findings, !open.flows);
        let is_wanted = |source: &&Source| {
            rules.iter().any(|rule| {
                rule.flow().is_some_and(|flow| kinds(flow.fault).contains(&source.kind))
            })
        };
        let fates = self.count_paths(flows.sources.iter().filter(is_wanted), &funnel, &mut portion);
        if open.hazards.is_any() {
            count_unreached(&subject, &searched, &mut portion);
            let focus = if remarks.is_empty() { focus } else { None };
            remarks.extend(focus.map(|focus| focus.on_hazards(&subject, &searched)));
        }
        if let Some(focus) = focus
            && open.flows
        {
            remarks.extend(focus.on_sources(self.analysis, &flows, &fates));
        }
        whole.outcome.remarks.extend(remarks);
        portion
    }

    fn count_paths<'s>(
        &self,
        sources: impl Iterator<Item = &'s Source>,
        funnel: &Funnel<'_>,
        portion: &mut Portion,
    ) -> Vec<(&'s Source, Option<Fate>)> {
        let mut fates = Vec::new();
        for (index, source) in sources.enumerate() {
            let evidence = funnel.evidence(source);
            let fate = evidence.map(Evidence::fate);
            portion.paths.extend(evidence.map(|evidence| (index, evidence)));
            if fate.is_some_and(Fate::is_cut) {
                let frame = frames_of(self.analysis.program(), &[source.at], false).swap_remove(0);
                portion.functions.insert(index, frame.function);
            }
            fates.push((source, fate));
        }
        portion.sources = fates.len();
        fates
    }

    pub(super) fn follow(&self, recipes: &[&Recipe]) -> Vec<Found> {
        let Options { rules, budgets, .. } = self.options;
        let subject = Subject::new(self.analysis, rules.iter().any(|rule| rule.follows_taint()));
        self.findings(&follow(&subject, recipes, rules::wanted_by(rules), budgets.slice_steps))
    }
}

/// What no run has got to is not checked for races, deadlocks and misuse.
fn count_unreached(subject: &Subject<'_>, searched: &Searched, portion: &mut Portion) {
    let is_unreached = |&(function, body): &(SymbolId, &Function)| {
        !body.is_library
            && !subject.program.is_of_dependency(body)
            && subject.any_clone(function).is_some()
            && !searched.has_entered(subject, function)
    };
    let unreached = subject.code.bodies().filter(is_unreached);
    portion.unreached_functions =
        unreached.map(|(function, _)| subject.program.name(function).to_owned()).collect();
    portion.unexamined = searched.unexamined.iter().copied().collect();
}
