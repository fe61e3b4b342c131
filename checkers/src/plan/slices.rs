//! Decides the rules of value flow by runs of slices, and makes findings of their witnesses.

use canary_explore::{Step as Deed, Verb};
use canary_flow::{Flows, Source};
use canary_ir::{Op, SymbolId};
use canary_pointers::code::argument;
use canary_pointers::points_to::{ClassId, Site};
use canary_slice::run::{Event, Part, Subject, Witness, search};

use super::Checker;
use crate::decide::Decided;
use crate::frames::frames_of;
use crate::funnel::{Fate, Funnel, kinds};
use crate::group::{Cause, Found};
use crate::rules::{self, Rule};
use crate::run::narrate::{Account, Narrator};

impl Checker<'_> {
    /// `whole` is what the solver has made of the whole program, and `is_solved` whether that left nothing open.
    pub(super) fn slices(
        &self,
        rules: &[&'static Rule],
        whole: &Decided,
        is_solved: bool,
    ) -> Decided {
        self.watcher.begin("Following values", 1);
        let follows_taint = rules.iter().any(|rule| rule.follows_taint());
        let flows = Flows::new(self.analysis, follows_taint);
        self.watcher.begin("Running slices", 1);
        let subject = Subject::new(self.analysis, self.options.models, follows_taint);
        let size: usize = self.analysis.pointers.code.bodies().map(|body| body.1.insts.len()).sum();
        let steps = self.options.budgets.steps_for_slices(size);
        let searched =
            search(&subject, flows.sources.iter().filter_map(|source| source.path), steps);
        let mut decided = Decided::default();
        let solved = whole.found.iter().map(|found| &found.finding);
        let funnel = Funnel::new(&subject, &searched, solved, is_solved);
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
        let found = Vec::from_iter(searched.witnesses.iter().map(|witness| self.found(witness)));
        let causes = Vec::from_iter(found.iter().map(|found| found.cause));
        for (witness, mut found) in searched.witnesses.iter().zip(found) {
            let thread = self.thread_at(witness.threads[witness.sink().thread]);
            let stack = sites(witness.source());
            let enclosing = Cause::enclosing(self.analysis, found.finding.rule, &stack, thread);
            found.cause =
                enclosing.into_iter().find(|cause| causes.contains(cause)).unwrap_or(found.cause);
            if rules.contains(&found.finding.rule) {
                let remark =
                    self.options.focus.and_then(|focus| focus.on_witness(witness, &found.finding));
                decided.outcome.remarks.extend(remark);
                decided.found.push(found);
            }
        }
        if let Some(focus) = self.options.focus.filter(|_| !is_solved) {
            decided.outcome.remarks.extend(focus.on_sources(self.analysis, &flows, &fates));
        }
        decided
    }

    fn found(&self, witness: &Witness) -> Found {
        let narrator = Narrator { code: &self.analysis.pointers.code };
        let threads = Vec::from_iter(witness.threads.iter().copied().map(Some));
        let steps = Vec::from_iter(witness.events.iter().map(|event| self.deed(event)));
        let (rule, flow) = rules::of_flow(witness.fault);
        let account = Account {
            rule,
            describe: flow.describe,
            threads: &threads,
            steps: &steps,
            source: witness.source,
        };
        let stubs = witness.leans_on.iter().take(3).map(|&part| self.doubt_about_stub(part));
        let doubts = stubs.chain(witness.unknown_call.map(|callee| narrator.doubt_about(callee)));
        let finding = narrator.finding(account, doubts.collect());
        let [source, sink] = [witness.source(), witness.sink()]
            .map(|event| (self.thread_at(witness.threads[event.thread]), sites(event)));
        Found {
            cause: Cause::new(
                self.analysis,
                finding.rule,
                (source.0, &source.1),
                (sink.0, &sink.1),
            ),
            finding,
        }
    }

    /// The first abstract thread that starts at the function.
    fn thread_at(&self, entry: SymbolId) -> ClassId {
        let to = &self.analysis.pointers.to;
        to.classes
            .ids()
            .find(|&id| to.instances[to.classes[id].entry].function == entry)
            .unwrap_or(ClassId(0))
    }

    /// What happens inside the program's own allocator is shown at the call of that, unless there is only one.
    fn deed(&self, event: &Event) -> Deed {
        let pointers = &self.analysis.pointers;
        let stack = event.stack.iter().map(|place| place.instruction()).collect();
        let mut deed = Deed {
            thread: event.thread,
            verb: event.verb,
            stack,
            pointer: event.pointer,
            is_stuck: false,
        };
        let has_several_callers = |function| {
            let calls = || pointers.code.bodies().flat_map(|(_, body)| body.direct_calls());
            pointers.to.wrapper(function).is_some()
                && calls().filter(|call| call.1 == function).count() != 1
        };
        let mut wrappers = event
            .stack
            .iter()
            .enumerate()
            .skip(1)
            .filter(|(_, place)| has_several_callers(place.function))
            .filter_map(|(depth, place)| Some((depth, pointers.to.wrapper(place.function)?)));
        if let Some((depth, wrapper)) = wrappers.next() {
            deed.stack.truncate(depth);
            let (function, call) = deed.stack[depth - 1];
            deed.pointer = match (pointers.code.function(function).op(call), wrapper.argument()) {
                (Op::Call { arguments, .. }, Some(freed)) if event.verb != Verb::Allocates => {
                    argument(arguments, freed)
                }
                _ => canary_ir::Operand::Value(call),
            };
        }
        deed
    }

    fn doubt_about_stub(&self, part: Part) -> String {
        let code = &self.analysis.pointers.code;
        let (what, value) = match part {
            Part::Call(_, value) => ("call", value),
            Part::Store(_, value) => ("counter", value),
            Part::Loop(function, id) => {
                let header =
                    code.function(function).blocks[code.shape(function).loops[id].header].values();
                ("loop", header.last().unwrap_or(canary_ir::ValueId(0)))
            }
        };
        let frame = frames_of(code.program, &[(part.function(), value)], false).swap_remove(0);
        format!(
            "it depends on the {what} at line {} in `{}`, which was too long to run",
            frame.line, frame.function
        )
    }
}

fn sites(event: &Event) -> Vec<Site> {
    event
        .stack
        .iter()
        .filter_map(|place| Some(Site { instance: place.clone?, value: place.value }))
        .collect()
}
