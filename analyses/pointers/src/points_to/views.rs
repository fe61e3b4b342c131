//! Which struct the code takes each pointer to point at.

use canary_ir::{Function, LayoutId, Layouts, Op, Operand, Shape, SymbolId, Table, Type, ValueId};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::code::Code;

/// A place that holds a pointer: a field of a struct, or a global.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Slot {
    Field(LayoutId, i64),
    Global(SymbolId, i64),
}

impl Slot {
    /// Whether it is a field of a struct with a name, outside any union or array of bytes.
    pub fn is_one_member(self, layouts: &Layouts) -> bool {
        let Self::Field(layout, offset) = self else { return false };
        let members =
            std::iter::successors(Some((layout, offset.cast_unsigned())), |&(layout, offset)| {
                layouts.descend(layout, offset)
            });
        matches!(layouts[layout].shape, Shape::Struct { name: Some(_), .. })
            && members.map(|member| &layouts[member.0].shape).all(|shape| {
                matches!(shape, Shape::Struct { union: false, .. } | Shape::Scalar(Type::Pointer))
            })
    }
}

/// `None` in these maps means that there are views, and that they disagree.
pub struct Views {
    values: Table<SymbolId, FxHashMap<ValueId, Option<LayoutId>>>,
    slots: FxHashMap<Slot, Option<LayoutId>>,
}

/// Of a struct and one that it starts with, the larger is kept.
fn note<K: Eq + std::hash::Hash>(
    code: &Code<'_>,
    map: &mut FxHashMap<K, Option<LayoutId>>,
    key: K,
    view: LayoutId,
) {
    let layouts = &code.program.layouts;
    let entry = map.entry(key).or_insert(Some(view));
    *entry = entry.and_then(|known| {
        let (small, large) =
            if layouts[known].size < layouts[view].size { (known, view) } else { (view, known) };
        layouts.admits(large, 0, small).then_some(large)
    });
}

pub fn slot(function: &Function, address: Operand) -> Option<Slot> {
    match (address, function.definition(address)) {
        (Operand::Symbol(symbol, offset), _) => Some(Slot::Global(symbol, offset)),
        (_, Some(Op::Offset(offset))) => Some(Slot::Field(offset.view, offset.folded)),
        _ => None,
    }
}

fn own_views(code: &Code<'_>, function: &Function) -> FxHashMap<ValueId, Option<LayoutId>> {
    let (layouts, mut views) = (&code.program.layouts, FxHashMap::default());
    for inst in function.insts.values() {
        if let Op::Offset(offset) = &inst.op
            && let Operand::Value(base) = offset.base
            && layouts[layouts.element(offset.view)].is_struct()
        {
            note(code, &mut views, base, layouts.element(offset.view));
        }
    }
    views
}

/// The value, and the phis that it can get to.
fn through_phis(function: &Function, first: ValueId) -> FxHashSet<ValueId> {
    let mut all = FxHashSet::from_iter([first]);
    loop {
        let known = all.len();
        for (value, inst) in function.insts.iter() {
            if let Op::Phi(incoming) = &inst.op
                && incoming
                    .iter()
                    .any(|edge| edge.1.value().is_some_and(|from| all.contains(&from)))
            {
                all.insert(value);
            }
        }
        if all.len() == known {
            return all;
        }
    }
}

impl Views {
    pub fn new(code: &Code<'_>) -> Self {
        let symbols: Vec<SymbolId> = code.program.symbols.ids().collect();
        let of_symbol = |&symbol: &SymbolId| {
            code.body(symbol).map(|body| own_views(code, body)).unwrap_or_default()
        };
        let values: Vec<_> = symbols.par_iter().map(of_symbol).collect();
        let mut views = Self { values: values.into(), slots: FxHashMap::default() };
        for (symbol, function) in code.bodies() {
            for (value, inst) in function.insts.iter() {
                if let Op::Load { address, .. } = inst.op
                    && let Some((view, slot)) = views.of(symbol, value).zip(slot(function, address))
                {
                    note(code, &mut views.slots, slot, view);
                }
            }
        }
        views
    }

    /// The struct that the function itself looks at through `value`.
    pub fn of(&self, function: SymbolId, value: ValueId) -> Option<LayoutId> {
        self.values[function].get(&value).copied().flatten()
    }

    pub fn has_any(&self, function: SymbolId, value: ValueId) -> bool {
        self.values[function].contains_key(&value)
    }

    /// What a new heap object is used as: by the function that allocates it, or else by those that
    /// it is passed to and those that load it from where it is stored.
    pub fn of_allocation(
        &self,
        code: &Code<'_>,
        symbol: SymbolId,
        call: ValueId,
    ) -> Option<LayoutId> {
        if self.has_any(symbol, call) {
            return self.of(symbol, call);
        }
        let function = code.function(symbol);
        let copies = through_phis(function, call);
        let is_result =
            |operand: Operand| operand.value().is_some_and(|value| copies.contains(&value));
        let mut found = FxHashMap::default();
        for (value, inst) in function.insts.iter() {
            let view = match &inst.op {
                Op::Phi(_) if copies.contains(&value) => self.of(symbol, value),
                Op::Store { address, value, ty: Type::Pointer, .. } if is_result(*value) => {
                    slot(function, *address).and_then(|slot| *self.slots.get(&slot)?)
                }
                Op::Call { callee: Operand::Symbol(callee, _), arguments } => {
                    let position = arguments.iter().position(|argument| is_result(argument.0));
                    let parameter = position
                        .filter(|&p| code.body(*callee).is_some_and(|f| p < f.parameters as usize));
                    parameter.and_then(|position| self.of(*callee, ValueId(position as u32)))
                }
                _ => None,
            };
            view.into_iter().for_each(|view| note(code, &mut found, (), view));
        }
        found.remove(&()).flatten()
    }
}
