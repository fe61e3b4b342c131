//! Which pointers cannot be to code, judging by what is done with them.
//!
//! A set that has overflowed keeps its functions and vtables, so that calls still resolve. Through
//! untyped containers those would reach nearly every such set, and be most of the solver's work.

use canary_ir::{Function, Inst, Language, Op, Operand, SymbolId, Table, Type, ValueId};
use canary_models::Effect;
use rustc_hash::FxHashMap;

use super::views::{Slot, slot};
use crate::code::{Code, argument};

/// Evidence crosses at least one call or one field in a round.
const ROUNDS: usize = 4;

/// What a cell is, or the most that a pointer may be to.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pointee {
    Data,
    Vtable,
    #[default]
    Function,
}

pub struct Kinds {
    values: Table<SymbolId, Table<ValueId, Pointee>>,
    slots: FxHashMap<Slot, Pointee>,
}

impl Kinds {
    pub fn new(code: &Code<'_>) -> Self {
        let unknown = |symbol| {
            let of = |body: &Function, inst: &Inst| match (body.language, inst.ty) {
                // C++ and Rust pass small structs as numbers.
                (Language::C, Type::Int(_)) => Pointee::Data,
                _ => Pointee::Function,
            };
            code.body(symbol)
                .into_iter()
                .flat_map(|body| body.insts.values().iter().map(move |inst| of(body, inst)))
                .collect()
        };
        let mut kinds = Self {
            values: code.program.symbols.ids().map(unknown).collect(),
            slots: FxHashMap::default(),
        };
        for _ in 0..ROUNDS {
            for (symbol, body) in code.bodies() {
                kinds.learn(code, symbol, body);
            }
        }
        kinds
    }

    pub fn of(&self, function: SymbolId) -> &[Pointee] {
        self.values[function].values()
    }

    /// Uses come after definitions, so it goes backwards.
    fn learn(&mut self, code: &Code<'_>, symbol: SymbolId, body: &Function) {
        let (layouts, mut kinds) =
            (&code.program.layouts, std::mem::take(&mut self.values[symbol]));
        // A member of a union may be a function in one place and data in another.
        let field = |address| slot(body, address).filter(|slot| slot.is_one_member(layouts));
        for value in (0..body.insts.len() as u32).rev().map(ValueId) {
            let (inst, own) = (&body.insts[value], kinds[value]);
            let mut limit = |operand: Operand, kind: Pointee| {
                operand.value().into_iter().for_each(|value| kinds[value] = kinds[value].min(kind));
            };
            match inst.op {
                Op::Store { address, value, .. } => {
                    limit(address, Pointee::Data);
                    limit(
                        value,
                        field(address)
                            .and_then(|field| self.slots.get(&field).copied())
                            .unwrap_or_default(),
                    );
                }
                Op::Update { address, .. } | Op::CompareExchange { address, .. } => {
                    limit(address, Pointee::Data)
                }
                Op::Copy { to, .. } | Op::Fill { to, .. } => limit(to, Pointee::Data),
                Op::Load { address, .. } => {
                    // A vtable holds only functions and numbers.
                    let holds_more = inst.ty == Type::Pointer && own < Pointee::Function;
                    limit(address, if holds_more { Pointee::Data } else { Pointee::Vtable });
                    if let Some(field) = field(address)
                        && inst.ty == Type::Pointer
                    {
                        let known = self.slots.entry(field).or_default();
                        *known = own.min(*known);
                        limit(Operand::Value(value), *known);
                    }
                }
                Op::Offset(ref offset) => {
                    let is_field = layouts[layouts.element(offset.view)].is_struct();
                    let kind = if is_field { Pointee::Data } else { own };
                    limit(offset.base, kind);
                    limit(Operand::Value(value), kind);
                }
                Op::Phi(_) | Op::Select { .. } if inst.ty == Type::Pointer => {
                    inst.op.for_each_operand(|operand| limit(operand, own))
                }
                Op::Call { callee: Operand::Symbol(callee, _), ref arguments } => {
                    let taken = code.body(callee).map_or(0, |body| body.parameters as usize);
                    for (given, &kind) in arguments.iter().zip(self.of(callee)).take(taken) {
                        limit(given.0, kind);
                    }
                    let used = code
                        .model(callee)
                        .map(|model| code.pointers_used(model, arguments))
                        .unwrap_or_default();
                    used.iter().for_each(|used| limit(arguments[used.position].0, Pointee::Data));
                    if let Some(Effect::Free { pointer }) = code.effect(callee) {
                        limit(argument(arguments, pointer), Pointee::Data);
                    }
                }
                _ => {}
            }
        }
        self.values[symbol] = kinds;
    }
}
