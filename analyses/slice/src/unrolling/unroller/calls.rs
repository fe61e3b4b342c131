//! Resolves a call, and chooses between unrolling its callee and applying the callee's summary.

use canary_ir::{Op, Operand, SymbolId, Type, ValueId};
use canary_models::{Run, Service};
use canary_solve::Term;

use super::instructions::Pointer;
use super::unknown::Hint;
use super::{Arrival, Frame, Unroller, Values};
use crate::unrolling::{Doubt, EventKind, Region};
use canary_pointers::code::argument;
use canary_pointers::points_to::{CloneId, Site, Target};
use canary_threads::abstract_threads::AbstractThreads;

/// A callee of this weight is unrolled whatever it touches.
const LIGHT: u32 = 400;
/// So is an allocator of the program, or one of a few targets of a call, of this weight.
const VERY_LIGHT: u32 = 120;
/// How often a function may be on the stack of a thread, and how deep that stack may be.
const MOST_RECURSION: usize = 3;
const DEEPEST_STACK: usize = 96;
/// A call through an unknown pointer is split into at most this many targets.
const MOST_TARGETS: usize = 3;

/// The arguments of a call, and the types of its result.
pub struct Call<'a> {
    pub given: &'a [(Operand, Type)],
    pub values: Vec<Term>,
    pub results: Vec<Type>,
}

impl Call<'_> {
    pub fn pointer(&self, position: u8) -> Option<Pointer> {
        let position = usize::from(position);
        Some(Pointer(
            self.given.get(position).filter(|given| given.1.can_hold_address())?.0,
            self.values[position],
        ))
    }

    pub fn value(&self, position: u8) -> Option<Term> {
        self.values.get(usize::from(position)).copied()
    }
}

impl<'a> Unroller<'a> {
    pub(super) fn call(
        &mut self,
        frame: &mut Frame<'a>,
        callee: Operand,
        given: &'a [(Operand, Type)],
    ) {
        let site = self.at.site;
        let leaves = frame.body.insts.values()[site.value.0 as usize..].iter().enumerate();
        let leaves = leaves.take_while(|(index, inst)| {
            if *index == 0 { inst.ty != Type::Void } else { matches!(inst.op, Op::Result { .. }) }
        });
        let call = Call {
            given,
            values: given.iter().map(|&(operand, ty)| self.operand(frame, operand, ty)).collect(),
            results: leaves.map(|(_, inst)| inst.ty).collect(),
        };
        let results = match callee {
            Operand::Symbol(symbol, _) => self.call_symbol(symbol, &call),
            _ => {
                let pointer = self.pointer(frame, callee);
                self.call_through(pointer, &call)
            }
        };
        frame.values.values_mut()[site.value.0 as usize..][..call.results.len()].fill(None);
        for (leaf, result) in (site.value.0..).map(ValueId).zip(results) {
            frame.values[leaf] = Some(result);
        }
    }

    /// Runs `then` only where the condition holds, and goes on from both sides.
    pub(super) fn only_if(&mut self, condition: Term, then: impl FnOnce(&mut Self)) {
        let other = self.branch(condition);
        if self.at.state.is_some() {
            then(self);
        }
        let arrivals = self
            .at
            .state
            .into_iter()
            .chain(other)
            .map(|state| Arrival { state, values: Values::new() });
        self.merge(arrivals.collect());
    }

    /// Runs each case where its condition holds, and the last where no other's does.
    pub(super) fn cases<T>(
        &mut self,
        cases: Vec<(Term, T)>,
        mut run: impl FnMut(&mut Self, T) -> Values,
    ) -> Values {
        let (count, mut arrivals) = (cases.len(), Vec::new());
        for (index, (when, case)) in cases.into_iter().enumerate() {
            let other = if index + 1 < count { self.branch(when) } else { None };
            if self.at.state.is_some() {
                let values = run(self, case);
                arrivals.extend(self.at.state.map(|state| Arrival { state, values }));
            }
            self.at.state = other;
        }
        self.merge(arrivals)
    }

    pub(super) fn function_at(&self, leaf: Term) -> Option<SymbolId> {
        match self.unrolling.regions.get(self.address(leaf)?.region) {
            Region::Symbol(symbol) if self.analysis.program().symbols[symbol].is_code() => {
                Some(symbol)
            }
            _ => None,
        }
    }

    fn call_through(&mut self, pointer: Pointer, call: &Call<'a>) -> Values {
        self.access(pointer, false, false);
        let is_callable =
            |leaf| self.unrolling.terms.as_constant(leaf).is_none() || self.address(leaf).is_some();
        let arms = self.live_arms(pointer.1).into_iter().filter(|arm| is_callable(arm.1));
        let mut cases: Vec<_> = arms.map(|(when, leaf)| (when, self.function_at(leaf))).collect();
        // All unknown targets are one case, which comes last.
        cases.sort_by_key(|case| case.1.is_none());
        cases.dedup_by_key(|case| case.1);
        self.cases(cases, |this, symbol| match symbol {
            Some(symbol) => this.call_symbol(symbol, call),
            None => this.call_any_target(call),
        })
    }

    /// The pointer is unknown, so the call graph says where the call may go.
    fn call_any_target(&mut self, call: &Call<'a>) -> Values {
        let (to, site) = (&self.analysis.pointers.to, self.at.site);
        match to.targets(site) {
            &[only] => self.call_symbol(to.function_of(only), call),
            [] => self.call_unknown(None, call),
            targets
                if targets.len() <= MOST_TARGETS && targets.iter().all(|&t| self.is_light(t)) =>
            {
                let cases = targets
                    .iter()
                    .zip(2..)
                    .map(|(&target, number)| (self.variable(self.here(number), 1), target))
                    .collect();
                self.cases(cases, |this, target| this.call_symbol(to.function_of(target), call))
            }
            _ => self.summarise(&to.callees(site).collect::<Vec<_>>(), call),
        }
    }

    fn is_light(&self, target: Target) -> bool {
        !matches!(target, Target::Body(callee) if self.analysis.summaries.of(callee).weight > VERY_LIGHT)
    }

    pub(super) fn call_symbol(&mut self, symbol: SymbolId, call: &Call<'a>) -> Values {
        let pointers = &self.analysis.pointers;
        let run = pointers.code.run(symbol);
        let receives =
            |run: &Run| pointers.code.has_channels && run.service.is_some_and(Service::receives);
        // Signal zero only asks whether the other is there.
        let signal = run.and_then(|run| run.service?.sent_signal());
        let sends = signal.is_some_and(|at| argument(call.given, at) != Operand::Int(0));
        if sends || run.is_some_and(|run| run.only_runs || receives(run)) {
            self.leave_to_runs();
        }
        if let Some(model) = pointers.code.model(symbol) {
            return self.call_library(model, run, call);
        }
        let Some(callee) =
            pointers.code.body(symbol).and_then(|_| pointers.to.clone_for(self.at.site, symbol))
        else {
            return self.call_unknown(Some(symbol), call);
        };
        let results = match pointers.wrapper(callee) {
            Some(wrapper) if !self.is_light(Target::Body(callee)) => {
                self.effect(wrapper.effect(), call)
            }
            _ if self.is_worth_unrolling(callee) => self.enter(callee, &call.values),
            _ => return self.summarise(&[callee], call),
        };
        self.complete(results, call)
    }

    /// A call with no arguments, as a once-call makes.
    pub(super) fn call_plain(&mut self, routine: Term) {
        let call = Call { given: &[], values: Vec::new(), results: Vec::new() };
        let cases = self
            .live_arms(routine)
            .into_iter()
            .map(|(when, leaf)| (when, self.function_at(leaf)))
            .collect();
        self.cases(cases, |this, symbol| match symbol {
            Some(symbol) => this.call_symbol(symbol, &call),
            None => this.summarise(
                &this.analysis.pointers.to.callees(this.at.site).collect::<Vec<_>>(),
                &call,
            ),
        });
    }

    /// One value of the right width for each leaf of the call's result.
    pub(super) fn complete(&mut self, results: Values, call: &Call<'a>) -> Values {
        let leaf = |(index, &ty): (usize, &Type)| match results.get(index) {
            Some(&value) => self.unrolling.terms.resize(value, ty.bits(), false),
            None => {
                let like =
                    Site { value: ValueId(self.at.site.value.0 + index as u32), ..self.at.site };
                self.unknown(super::unknown::Key::At(self.at.place, like, 0), Hint::of(like, ty))
            }
        };
        call.results.iter().enumerate().map(leaf).collect()
    }

    fn is_worth_unrolling(&self, callee: CloneId) -> bool {
        let (summary, function) = (self.analysis.summaries.of(callee), |clone| {
            self.analysis.pointers.to.clones[clone].function
        });
        let active =
            self.at.stack.iter().filter(|&&caller| function(caller) == function(callee)).count();
        self.at.stack.len() < DEEPEST_STACK
            && active < MOST_RECURSION
            && (summary.shares || summary.weight <= LIGHT)
    }

    fn summarise(&mut self, callees: &[CloneId], call: &Call<'a>) -> Values {
        let analysis = self.analysis;
        let returns =
            |&callee: &CloneId| !analysis.pointers.shape(callee).is_doomed[canary_ir::BlockId(0)];
        if !callees.is_empty() && !callees.iter().any(returns) {
            self.at.state = None;
        }
        let Some(event) = self.event(EventKind::Skipped) else { return Values::new() };
        callees.iter().for_each(|&callee| self.forget_call(event, callee));
        self.unrolling.cuts.calls +=
            usize::from(callees.iter().any(|&callee| analysis.summaries.of(callee).shares));
        if callees.iter().any(|&callee| analysis.summaries.of(callee).waits) {
            let passes = self.doubt(self.here(1), Doubt::SkippedSynchronisation);
            self.assume(passes);
        }
        let changes = callees.iter().map(|&callee| analysis.running_threads.of(callee));
        let (starts, ends) = changes
            .fold((AbstractThreads::NONE, AbstractThreads::NONE), |all, change| {
                (all.0 | change.starts, all.1 | change.ends)
            });
        self.presume_joined(ends);
        self.unrolling.cuts.threads += starts.iter().count();
        self.complete(Values::new(), call)
    }
}
