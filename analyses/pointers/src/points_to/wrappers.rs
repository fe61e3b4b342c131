//! Recognises a program's own allocators and deallocators by what their bodies do.

use canary_ir::{
    BlockId, CompareOp, Function, Inst, Op, Operand, SymbolId, Terminator, Type, ValueId,
};
use canary_models::{Argument, Contents, Effect};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{PointsTo, Site, Views};
use crate::code::{Code, argument};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wrapper {
    /// Returns untyped memory that nothing else points at: new, or recycled from a pool.
    Allocate(Contents),
    /// Stores such memory through the argument.
    AllocateInto(Argument),
    Reallocate(Argument),
    /// Frees or recycles the argument, without looking at what it holds.
    Free(Argument),
}

impl Wrapper {
    pub fn effect(self) -> Effect {
        match self {
            Self::Allocate(contents) => Effect::Allocate { contents, into: None },
            Self::AllocateInto(into) => {
                Effect::Allocate { contents: Contents::Unknown, into: Some(into) }
            }
            Self::Reallocate(pointer) => Effect::Reallocate { pointer },
            Self::Free(pointer) => Effect::Free { pointer },
        }
    }

    pub fn returns_new(self) -> bool {
        matches!(self, Self::Allocate(_) | Self::Reallocate(_))
    }

    /// The argument that it frees or stores through.
    pub fn argument(self) -> Option<Argument> {
        match self {
            Self::Allocate(_) => None,
            Self::AllocateInto(position) | Self::Reallocate(position) | Self::Free(position) => {
                Some(position)
            }
        }
    }
}

/// A longer function does more than manage memory.
const LARGEST_WRAPPER: usize = 250;
/// How many calls deep a freed pointer is followed, to see that nothing looks into it.
const DEEPEST_LOOK: usize = 3;

struct Recogniser<'a> {
    code: &'a Code<'a>,
    views: &'a Views,
    outline: &'a PointsTo,
    found: FxHashMap<SymbolId, Wrapper>,
}

pub fn recognise(
    code: &Code<'_>,
    views: &Views,
    outline: &PointsTo,
) -> FxHashMap<SymbolId, Wrapper> {
    let mut recogniser = Recogniser { code, views, outline, found: FxHashMap::default() };
    let small: Vec<_> =
        code.bodies().filter(|(_, body)| body.insts.len() <= LARGEST_WRAPPER).collect();
    // A reallocator looks like an allocator until the one that it calls is known, so each pass
    // judges every function again. Wrappers nest only a few deep.
    for _ in 0..16 {
        let mut changed = false;
        for &(symbol, body) in &small {
            let wrapper = recogniser
                .allocator(symbol, body)
                .or_else(|| recogniser.deallocator(symbol, body))
                .or_else(|| recogniser.out_allocator(symbol, body));
            changed |= wrapper != recogniser.found.get(&symbol).copied();
            match wrapper {
                Some(wrapper) => recogniser.found.insert(symbol, wrapper),
                None => recogniser.found.remove(&symbol),
            };
        }
        if !changed {
            break;
        }
    }
    recogniser.found
}

/// The values that `roots` are made from by offsets, casts, phis and selects, and those on the way.
fn ancestry(body: &Function, roots: impl IntoIterator<Item = Operand>) -> Vec<ValueId> {
    let (mut pending, mut seen) = (Vec::from_iter(roots), Vec::new());
    while let Some(operand) = pending.pop() {
        let Some(value) = operand.value().filter(|value| !seen.contains(value)) else { continue };
        seen.push(value);
        match body.op(value) {
            Op::Offset(offset) => pending.push(offset.base),
            Op::Select { then, otherwise, .. } => pending.extend([then, otherwise]),
            op @ (Op::Phi(_) | Op::Cast { .. }) => {
                op.for_each_operand(|operand| pending.push(operand))
            }
            _ => {}
        }
    }
    seen
}

impl Recogniser<'_> {
    fn callees(&self, caller: SymbolId, value: ValueId) -> Vec<SymbolId> {
        match self.code.function(caller).op(value) {
            Op::Call { callee: Operand::Symbol(callee, _), .. } => vec![*callee],
            _ => self.outline.first_clones.get(&caller).map_or_else(Vec::new, |&clone| {
                let targets = self.outline.targets(Site { clone, value });
                targets.iter().map(|&target| self.outline.function_of(target)).collect()
            }),
        }
    }

    /// What every target of the call does to memory.
    fn wrapped(&self, caller: SymbolId, call: ValueId) -> Option<Wrapper> {
        let of = |callee| match self.code.effect(callee) {
            Some(Effect::Allocate { contents, into: None }) => Some(Wrapper::Allocate(contents)),
            Some(Effect::Allocate { into: Some(into), .. }) => Some(Wrapper::AllocateInto(into)),
            Some(Effect::Reallocate { pointer }) => Some(Wrapper::Reallocate(pointer)),
            Some(Effect::Free { pointer }) => Some(Wrapper::Free(pointer)),
            _ => self.found.get(&callee).copied(),
        };
        let all: Option<Vec<Wrapper>> = self.callees(caller, call).into_iter().map(of).collect();
        all?.first().copied()
    }

    fn allocator(&self, symbol: SymbolId, body: &Function) -> Option<Wrapper> {
        if body.returns != [Type::Pointer] {
            return None;
        }
        let returns = body
            .blocks
            .values()
            .iter()
            .filter(|block| matches!(block.terminator, Terminator::Return(_)));
        let returned =
            ancestry(body, returns.flat_map(|block| block.terminator.operands()).copied());
        let (mut fresh, mut kinds) = (Vec::new(), Vec::new());
        for &value in &returned {
            if matches!(*body.op(value), Op::Load { address, .. } if self.is_allocated_into(symbol, body, address))
            {
                kinds.push(Wrapper::Allocate(Contents::Unknown));
                fresh.push(value);
            }
            let Op::Call { arguments, .. } = body.op(value) else { continue };
            match self.wrapped(symbol, value) {
                Some(Wrapper::Reallocate(old)) => {
                    kinds.push(Wrapper::Reallocate(parameter(body, argument(arguments, old))?))
                }
                Some(Wrapper::Allocate(contents)) => kinds.push(Wrapper::Allocate(contents)),
                // A hook that the program leaves unset.
                _ if self.callees(symbol, value).is_empty() => continue,
                _ => return None,
            }
            fresh.push(value);
        }
        let is_fresh =
            |operand| ancestry(body, [operand]).iter().any(|value| fresh.contains(value));
        let typed =
            returned.iter().any(|&v| self.views.has_any(symbol, v) && is_fresh(Operand::Value(v)));
        if fresh.is_empty() || typed || self.keeps_or_fills(symbol, body, is_fresh) {
            return None;
        }
        let moved = kinds
            .iter()
            .copied()
            .find(|kind| matches!(kind, Wrapper::Reallocate(_)))
            .or_else(|| self.moves(symbol, body, is_fresh));
        let passes_through = returned.iter().any(|&value| matches!(body.op(value), Op::Param(_)));
        let contents = || {
            let zeroes =
                |op: &Op| matches!(*op, Op::Fill { to, byte: Operand::Int(0), .. } if is_fresh(to));
            let is_zeroed = body.insts.values().iter().any(|inst| zeroes(&inst.op));
            let all_zero = kinds.iter().all(|&kind| kind == Wrapper::Allocate(Contents::Zero));
            Wrapper::Allocate(if is_zeroed || all_zero {
                Contents::Zero
            } else {
                Contents::Unknown
            })
        };
        moved.or_else(|| (!passes_through).then(contents))
    }

    /// Whether `address` is a local that an allocator stores its result in.
    fn is_allocated_into(&self, symbol: SymbolId, body: &Function, address: Operand) -> bool {
        let fills = |(value, inst): (ValueId, &Inst)| matches!((&inst.op, self.wrapped(symbol, value)), (Op::Call { arguments, .. }, Some(Wrapper::AllocateInto(into))) if argument(arguments, into) == address);
        matches!(body.definition(address), Some(Op::Alloca { .. })) && body.insts.iter().any(fills)
    }

    /// The function stores one pointer, which is new and untyped, and stores it through a parameter.
    fn out_allocator(&self, symbol: SymbolId, body: &Function) -> Option<Wrapper> {
        let mut stores = body.insts.values().iter().filter_map(|inst| match inst.op {
            Op::Store { address, value: Operand::Value(value), ty: Type::Pointer, .. } => {
                Some((address, value))
            }
            _ => None,
        });
        let (address, stored) = stores.next()?;
        if stores.next().is_some() || !body.returns.is_empty() {
            return None;
        }
        let Op::Param(into) = *body.definition(address)? else { return None };
        let sources = ancestry(body, [Operand::Value(stored)]);
        let is_new =
            |&value: &ValueId| matches!(self.wrapped(symbol, value), Some(Wrapper::Allocate(_)));
        let is_plain = |value: &ValueId| {
            !self.views.has_any(symbol, *value)
                && (is_new(value) || matches!(body.op(*value), Op::Phi(_)))
        };
        let is_fresh =
            |operand| sources.iter().any(|&value| Operand::Value(value) == body.base_of(operand));
        let is_used = body.insts.iter().any(|(value, _)| self.hands_on(symbol, value, is_fresh));
        (sources.iter().all(is_plain) && !is_used)
            .then_some(Wrapper::AllocateInto(into.try_into().ok()?))
    }

    /// Whether this is a call that passes the new object to a function that uses or keeps it.
    fn hands_on(
        &self,
        symbol: SymbolId,
        call: ValueId,
        is_fresh: impl Fn(Operand) -> bool,
    ) -> bool {
        let Op::Call { arguments, .. } = self.code.function(symbol).op(call) else { return false };
        arguments.iter().zip(0..).any(|(argument, position)| {
            let uses = |callee| self.looks_into(callee, position, DEEPEST_LOOK - 1, true);
            is_fresh(argument.0) && self.callees(symbol, call).into_iter().any(uses)
        })
    }

    /// Whether the new object is stored somewhere, or is given pointers to hold.
    fn keeps_or_fills(
        &self,
        symbol: SymbolId,
        body: &Function,
        is_fresh: impl Fn(Operand) -> bool,
    ) -> bool {
        body.insts.iter().any(|(value, inst)| match &inst.op {
            Op::Store { address, value, ty: Type::Pointer, .. } => {
                (is_fresh(*value) && !self.is_allocated_into(symbol, body, *address))
                    || is_fresh(*address)
            }
            Op::Copy { to, length: Operand::Int(_), .. } => is_fresh(*to),
            _ => self.hands_on(symbol, value, &is_fresh),
        })
    }

    /// The parameter that is copied into the new object and then freed.
    fn moves(
        &self,
        symbol: SymbolId,
        body: &Function,
        is_fresh: impl Fn(Operand) -> bool,
    ) -> Option<Wrapper> {
        let copied = body.insts.values().iter().find_map(|inst| match inst.op {
            Op::Copy { to, from, .. } if is_fresh(to) => parameter(body, from),
            _ => None,
        })?;
        self.frees(symbol, body)
            .any(|(_, freed)| freed == Some(copied))
            .then_some(Wrapper::Reallocate(copied))
    }

    /// Each call that frees, with the parameter that it frees.
    fn frees<'b>(
        &'b self,
        symbol: SymbolId,
        body: &'b Function,
    ) -> impl Iterator<Item = (ValueId, Option<Argument>)> {
        body.insts.iter().filter_map(move |(value, inst)| {
            let Op::Call { arguments, .. } = &inst.op else { return None };
            let Wrapper::Free(pointer) = self.wrapped(symbol, value)? else { return None };
            Some((value, parameter(body, argument(arguments, pointer))))
        })
    }

    fn deallocator(&self, symbol: SymbolId, body: &Function) -> Option<Wrapper> {
        let freed: FxHashSet<_> = self.frees(symbol, body).map(|(_, freed)| freed).collect();
        let [Some(pointer)] = Vec::from_iter(freed)[..] else { return None };
        let is_plain = !body.returns.contains(&Type::Pointer)
            && !self.looks_into(symbol, pointer, DEEPEST_LOOK, false)
            && !self.orders(symbol, DEEPEST_LOOK);
        (is_plain && always_disposes(body, pointer)).then_some(Wrapper::Free(pointer))
    }

    /// Whether the function reads the fields of what its parameter points at, or with `keeping`,
    /// whether it touches them at all or stores the pointer.
    fn looks_into(
        &self,
        symbol: SymbolId,
        position: Argument,
        depth: usize,
        keeping: bool,
    ) -> bool {
        let is_wrapper = self.found.contains_key(&symbol) && depth != DEEPEST_LOOK;
        let body = if is_wrapper { None } else { self.code.body(symbol) };
        let Some(body) = body else {
            return matches!(
                self.code.effect(symbol),
                Some(Effect::Spawn { .. } | Effect::Lock { .. })
            );
        };
        let is_it = |operand| parameter(body, operand) == Some(position);
        let is_header = |operand| {
            ancestry(body, [operand])
                .iter()
                .any(|&v| matches!(body.op(v), Op::Offset(offset) if offset.bytes < 0))
        };
        body.insts.iter().any(|(value, inst)| match &inst.op {
            Op::Load { address, .. } => is_it(*address) && !is_header(*address),
            Op::Update { address, .. } | Op::CompareExchange { address, .. } => is_it(*address),
            Op::Store { address, value, ty: Type::Pointer, .. } => {
                keeping && (is_it(*value) || is_it(*address))
            }
            Op::Call { arguments, .. } => arguments.iter().zip(0..).any(|(argument, position)| {
                let looks =
                    |callee| depth == 0 || self.looks_into(callee, position, depth - 1, keeping);
                is_it(argument.0) && self.callees(symbol, value).into_iter().any(looks)
            }),
            _ => false,
        })
    }

    /// Whether the function waits for another thread, other than for a lock.
    fn orders(&self, symbol: SymbolId, depth: usize) -> bool {
        let Some(body) = self.code.body(symbol) else {
            let effect = self.code.effect(symbol);
            return matches!(
                effect,
                Some(
                    Effect::Join { .. }
                        | Effect::Wait { .. }
                        | Effect::Block {}
                        | Effect::Acquire { .. }
                        | Effect::Arrive { .. }
                )
            );
        };
        let calls = body.insts.values().iter().filter_map(|inst| match inst.op {
            Op::Call { callee: Operand::Symbol(callee, _), .. } => Some(callee),
            _ => None,
        });
        depth > 0 && calls.into_iter().any(|callee| self.orders(callee, depth - 1))
    }
}

/// The parameter that `operand` points into.
fn parameter(body: &Function, operand: Operand) -> Option<Argument> {
    ancestry(body, [operand]).into_iter().find_map(|value| match *body.op(value) {
        Op::Param(position) => position.try_into().ok(),
        _ => None,
    })
}

/// Whether every path on which the parameter is not null hands it on, or links it into a free list.
fn always_disposes(body: &Function, position: Argument) -> bool {
    let is_it = |operand| parameter(body, operand) == Some(position);
    let disposes = |value| match body.op(value) {
        Op::Call { arguments, .. } => arguments.iter().any(|argument| is_it(argument.0)),
        Op::Store { address, ty: Type::Pointer, .. } => is_it(*address),
        _ => false,
    };
    let (mut pending, mut seen) = (vec![BlockId(0)], FxHashSet::default());
    while let Some(id) = pending.pop() {
        let block = &body.blocks[id];
        if !seen.insert(id) || block.values().any(disposes) {
            continue;
        }
        match block.terminator {
            Terminator::Return(_) => return false,
            Terminator::Branch { condition, then, otherwise } => match body.definition(condition) {
                Some(&Op::Compare { op, left, right: Operand::Int(0), .. }) if is_it(left) => {
                    pending.push(if op == CompareOp::Eq { otherwise } else { then });
                }
                _ => pending.extend([then, otherwise]),
            },
            ref other => pending.extend(other.successors()),
        }
    }
    true
}
