//! What each function and each loop may do, with all that it calls.

use canary_ir::{BlockId, Op, Order, SymbolId, Table};
use canary_models::{Effect, Operation, Routine};
use canary_pointers::code::Code;
use canary_pointers::shape::Loop;

use super::places::{Footprints, Places};
use crate::fault::Site;

#[derive(Clone, Default)]
pub struct Effects {
    /// Whether it has an event, or leaves its function in another way than by a return.
    pub has_events: bool,
    /// Whether it may take long: it loops, sleeps, reads an input or calls what is not known.
    pub is_slow: bool,
    pub writes: Places,
}

impl Effects {
    /// Gives whether it has grown.
    fn add(&mut self, other: &Self) -> bool {
        let gains = (other.has_events && !self.has_events) || (other.is_slow && !self.is_slow);
        self.has_events |= other.has_events;
        self.is_slow |= other.is_slow;
        self.writes.add(&other.writes) || gains
    }
}

/// Whether a call of the library's function changes which code the thread runs later.
pub fn redirects(code: &Code<'_>, callee: SymbolId) -> bool {
    use Routine::*;
    let routine = code.run(callee).and_then(|run| run.computes);
    matches!(routine, Some(Setjmp | Longjmp | PushCleanup | PopCleanup | NextCleanup | Unsupported))
        || code.model(callee).is_some_and(|model| {
            model.at_exit
                || model.at_thread_exit.is_some()
                || matches!(model.does, Some(Effect::ExitThread { .. } | Effect::Throw {}))
        })
}

/// Whether the library's function waits for another thread in a way that no event stands for.
pub fn waits_unseen(code: &Code<'_>, callee: SymbolId) -> bool {
    code.model(callee).is_some_and(|model| match model.does {
        Some(Effect::Join { .. }) => model.fails.is_some(),
        effect => effect == Some(Effect::Block {}),
    })
}

pub struct AllEffects(Table<SymbolId, Effects>);

impl AllEffects {
    pub fn new(footprints: &Footprints<'_>) -> Self {
        let code = &footprints.pointers.code;
        let mut all: Table<SymbolId, Effects> =
            code.program.symbols.ids().map(|_| Effects::default()).collect();
        let mut calls = Vec::new();
        for (function, body) in code.bodies() {
            all[function].is_slow = !code.shape(function).loops.is_empty();
            for site in body.insts.ids().map(|value| (function, value)) {
                all[function].add(&own_effects(footprints, site));
                for callee in footprints.callees(site) {
                    all[function].is_slow |= callee == function;
                    calls.push((function, callee));
                }
            }
        }
        calls.sort_unstable();
        calls.dedup();
        let mut has_grown = true;
        while std::mem::take(&mut has_grown) {
            for &(caller, callee) in &calls {
                let inner = all[callee].clone();
                has_grown |= all[caller].add(&inner);
            }
        }
        Self(all)
    }

    pub fn of_function(&self, function: SymbolId) -> &Effects {
        &self.0[function]
    }

    pub fn of_block(
        &self,
        footprints: &Footprints<'_>,
        function: SymbolId,
        block: BlockId,
    ) -> Effects {
        let mut effects = Effects::default();
        for value in footprints.pointers.code.function(function).blocks[block].values() {
            effects.add(&self.of_instruction(footprints, (function, value)));
        }
        effects
    }

    pub fn of_instruction(&self, footprints: &Footprints<'_>, site: Site) -> Effects {
        let mut effects = own_effects(footprints, site);
        footprints.callees(site).into_iter().for_each(|callee| _ = effects.add(&self.0[callee]));
        effects
    }

    pub fn of_loop(&self, footprints: &Footprints<'_>, function: SymbolId, own: &Loop) -> Effects {
        let mut effects = Effects::default();
        own.blocks
            .iter()
            .for_each(|&block| _ = effects.add(&self.of_block(footprints, function, block)));
        effects
    }
}

/// Without those of the bodies that it calls.
pub fn own_effects(footprints: &Footprints<'_>, site: Site) -> Effects {
    let code = &footprints.pointers.code;
    let body = code.function(site.0);
    let inst = &body.insts[site.1];
    let is_atomic = inst.op.order() != Order::Plain && !matches!(inst.op, Op::Fence(_));
    let mut effects = Effects {
        has_events: is_atomic && !body.is_stand_in(),
        is_slow: false,
        writes: footprints.written(site),
    };
    for callee in footprints.callees(site).into_iter().filter(|&callee| code.body(callee).is_none())
    {
        let (model, run) = (code.model(callee), code.run(callee));
        let is_event = model
            .and_then(|model| Operation::of(model, run))
            .is_some_and(|(operation, _)| !body.is_stand_in() || operation.is_replaced());
        // Where the standard library throws, the process is taken to end.
        let fails = code.effect(callee) == Some(Effect::Throw {})
            && code.program.is_in_library(inst.location);
        effects.has_events |=
            is_event || waits_unseen(code, callee) || (redirects(code, callee) && !fails);
        effects.is_slow |= model.is_none_or(|model| model.source.is_some())
            || run.is_some_and(|run| run.computes == Some(Routine::Yield));
    }
    effects
}
