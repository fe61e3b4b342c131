//! Which functions may get to a spawn, a join and their kin. No pointer analysis has run yet, so a
//! call through a pointer is not followed.

use canary_ir::{Function, Id, Op, Operand, Order, SymbolId, Table};
use canary_models::Effect;
use canary_pointers::code::Code;
use fixedbitset::FixedBitSet;

type Edges = Table<SymbolId, Vec<SymbolId>>;

/// What one function may do, by itself or in what it calls.
#[derive(Clone, Copy, Debug, Default)]
pub struct Does {
    pub spawns: bool,
    /// Whether it names code that spawns. It may only store that in a table, for another function to call.
    pub leads_to_spawn: bool,
    pub joins: bool,
    pub waits: bool,
    pub signals: bool,
    pub locks: bool,

    /// Whether it frees memory or destroys a lock.
    pub undoes: bool,
    /// Whether it uses an atomic, or calls through a pointer.
    pub may_synchronise: bool,
    /// Whether the library takes its address, and so calls it back itself.
    pub is_callback: bool,
}

pub struct Effects {
    callers: Edges,
    does: Table<SymbolId, Does>,
}

/// The roots, and all that have a path to one.
fn reaching(edges: &Edges, roots: impl IntoIterator<Item = SymbolId>) -> FixedBitSet {
    let (mut found, mut pending) = (FixedBitSet::with_capacity(edges.len()), Vec::from_iter(roots));
    while let Some(symbol) = pending.pop() {
        if !found.put(symbol.index()) {
            pending.extend(&edges[symbol]);
        }
    }
    found
}

impl Effects {
    /// `probe` is the function that names all exports.
    pub fn new(code: &Code<'_>, probe: SymbolId) -> Self {
        let symbols = || code.program.symbols.ids();
        let mut callers: Edges = symbols().map(|_| Vec::new()).collect();
        let mut namers = callers.clone();
        for (function, body) in code.bodies().filter(|each| each.0 != probe) {
            body.direct_calls().for_each(|(_, callee)| callers[callee].push(function));
            let mut name = |operand| {
                if let Operand::Symbol(named, _) = operand {
                    namers[named].push(function);
                }
            };
            body.insts.values().iter().for_each(|inst| inst.op.for_each_operand(&mut name));
            body.blocks
                .values()
                .iter()
                .flat_map(|block| block.terminator.operands())
                .copied()
                .for_each(name);
        }
        for symbol in symbols() {
            let pointers =
                code.program.global(symbol).into_iter().flat_map(|table| &table.pointers);
            pointers.for_each(|pointer| namers[pointer.1].push(symbol));
        }
        let reach = |edges, is_meant: fn(Effect) -> bool| {
            reaching(edges, symbols().filter(|&symbol| code.effect(symbol).is_some_and(is_meant)))
        };
        let is_spawn = |effect| matches!(effect, Effect::Spawn { .. });
        let (spawns, leads_to_spawn) = (reach(&callers, is_spawn), reach(&namers, is_spawn));
        let joins = reach(&callers, |effect| matches!(effect, Effect::Join { .. }));
        let waits = reach(&callers, |effect| {
            matches!(effect, Effect::Wait { .. } | Effect::Acquire { .. })
        });
        let signals = reach(&callers, |effect| {
            matches!(effect, Effect::Notify { .. } | Effect::Release { .. })
        });
        let locks = reach(&callers, |effect| matches!(effect, Effect::Lock { .. }));

        let undoes = reach(&callers, |effect| {
            matches!(effect, Effect::Free { .. } | Effect::Destroy { .. })
        });
        let has_unseen_order = |body: &Function| {
            body.insts.values().iter().any(|inst| match inst.op {
                // The standard library calls through a pointer to copy or to destroy what it holds.
                Op::Call { callee: Operand::Value(_), .. } => {
                    !body.is_library && !code.program.is_in_library(inst.location)
                }
                ref op => op.order() != Order::Plain,
            })
        };
        let may_synchronise = reaching(
            &callers,
            code.bodies().filter(|each| has_unseen_order(each.1)).map(|each| each.0),
        );
        let does = (0..callers.len()).map(|index| Does {
            spawns: spawns[index],
            leads_to_spawn: leads_to_spawn[index],
            joins: joins[index],
            waits: waits[index],
            signals: signals[index],
            locks: locks[index],

            undoes: undoes[index],
            may_synchronise: may_synchronise[index],
            is_callback: namers.values()[index].len() > callers.values()[index].len(),
        });
        Self { does: does.collect(), callers }
    }

    pub fn of(&self, function: SymbolId) -> Does {
        self.does[function]
    }

    pub fn callers_of(&self, function: SymbolId) -> &[SymbolId] {
        &self.callers[function]
    }

    /// Whether one of `outer` calls the function, and the function does not call that one.
    pub fn is_under(&self, function: SymbolId, outer: impl IntoIterator<Item = SymbolId>) -> bool {
        let above = reaching(&self.callers, [function]);
        outer
            .into_iter()
            .any(|each| above[each.index()] && !reaching(&self.callers, [each])[function.index()])
    }
}
