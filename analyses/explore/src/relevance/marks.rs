//! Marks the instructions and the branches that a thread's events depend on.

use canary_ir::{BlockId, Op, Operand, SymbolId, Table, Terminator, Type, ValueId};
use canary_models::{Argument, Effect, Operation, Returns, Routine, Service};
use canary_pointers::code::{Code, argument};
use roaring::RoaringBitmap;

use super::effects::{own_effects, redirects};
use super::places::{COUNT_BYTES, Footprints, Places, length_of};
use crate::fault::Site;

/// How many instructions deep the condition of a guard may be.
const DEEPEST_GUARD: u32 = 4;

#[derive(Default)]
pub struct Marks {
    /// The instructions that are run.
    pub run: RoaringBitmap,
    /// Those of them that are events whose data no later event depends on.
    pub bare: RoaringBitmap,
    /// The values that are worked out.
    pub needed: RoaringBitmap,
    /// The blocks whose branches are decided.
    pub branches: RoaringBitmap,
    is_result_needed: bool,
    /// Whether each call of the function has to be run.
    acts: bool,
}

pub struct Marker<'a, 'p> {
    footprints: &'a Footprints<'p>,
    code: &'p Code<'p>,
    pub marks: Table<SymbolId, Marks>,
    /// The memory that events depend on.
    pub read: Places,
    has_grown: bool,
}

/// Whether the function gives the same for the same numbers, and touches no memory.
pub fn is_pure(code: &Code<'_>, callee: SymbolId, arguments: &[(Operand, Type)]) -> bool {
    code.run(callee).and_then(|run| run.computes).is_some_and(Routine::is_determined)
        && !arguments.is_empty()
        && arguments.iter().all(|each| each.1 != Type::Pointer)
}

impl<'a, 'p> Marker<'a, 'p> {
    pub fn new(footprints: &'a Footprints<'p>) -> Self {
        let code = &footprints.pointers.code;
        let marks = code.program.symbols.ids().map(|_| Marks::default()).collect();
        let mut marker = Self { footprints, code, marks, read: Places::default(), has_grown: true };
        while std::mem::take(&mut marker.has_grown) {
            code.bodies().for_each(|(function, _)| marker.function(function));
        }
        marker
    }

    fn need(&mut self, function: SymbolId, operand: Operand) {
        if let Some(value) = operand.value() {
            self.has_grown |= self.marks[function].needed.insert(value.0);
        }
    }

    fn need_memory(&mut self, function: SymbolId, pointer: Operand, length: u64) {
        self.need(function, pointer);
        self.has_grown |= self.read.add(&self.footprints.of(function, pointer, length));
    }

    fn need_branch(&mut self, function: SymbolId, block: BlockId) {
        if let Some(condition) = self.code.function(function).blocks[block].terminator.condition() {
            self.has_grown |= self.marks[function].branches.insert(block.0);
            self.need(function, condition);
        }
    }

    /// Marks the branches that decide whether the block runs.
    fn need_block(&mut self, function: SymbolId, block: BlockId) {
        for &(from, _) in &self.code.shape(function).controllers[block] {
            self.need_branch(function, from);
        }
    }

    fn function(&mut self, function: SymbolId) {
        for (id, block) in self.code.function(function).blocks.iter().rev() {
            let mut matters = self.marks[function].branches.contains(id.0);
            if let Terminator::Return(values) = &block.terminator
                && self.marks[function].is_result_needed
            {
                values.iter().for_each(|&value| self.need(function, value));
                matters = true;
            }
            block.values().rev().for_each(|value| matters |= self.instruction((function, value)));
            if matters {
                self.need_block(function, id);
            }
        }
    }

    /// Gives whether it is run.
    fn instruction(&mut self, site: Site) -> bool {
        let ((function, value), effects) = (site, own_effects(self.footprints, site));
        let callees = self.footprints.callees(site);
        let changes = effects.writes.overlaps(&self.read)
            || callees.iter().any(|&callee| self.marks[callee].acts);
        let is_needed = self.marks[function].needed.contains(value.0);
        if !(effects.has_events || changes || is_needed) {
            return false;
        }
        let (marks, inst) = (&mut self.marks[function], &self.code.function(function).insts[value]);
        self.has_grown |= marks.run.insert(value.0);
        if effects.has_events || changes {
            self.has_grown |= !std::mem::replace(&mut marks.acts, true);
        }
        if !(changes || is_needed || matches!(inst.op, Op::Call { .. })) {
            marks.bare.insert(value.0);
            return true;
        }
        marks.bare.remove(value.0);
        match inst.op {
            Op::Call { callee, ref arguments } => {
                self.need(function, callee);
                callees
                    .into_iter()
                    .for_each(|callee| self.call(function, callee, arguments, is_needed));
                return true;
            }
            Op::Load { address, .. }
            | Op::Update { address, .. }
            | Op::CompareExchange { address, .. } => {
                self.need_memory(function, address, inst.ty.bytes());
            }
            Op::Copy { from, length, .. } => self.need_memory(function, from, length_of(length)),
            Op::Result { call, .. } => self.need(function, Operand::Value(call)),
            Op::Opaque(ref opaque) => {
                opaque.operands.iter().for_each(|&each| self.need(function, each))
            }
            Op::Phi(ref incoming) => {
                for &(from, _) in incoming {
                    self.need_branch(function, from);
                    self.need_block(function, from);
                }
            }
            _ => {}
        }
        inst.op.for_each_operand(|operand| self.need(function, operand));
        true
    }

    /// A library's function gives any result that its model allows, so most of its arguments do not matter.
    fn call(
        &mut self,
        function: SymbolId,
        callee: SymbolId,
        arguments: &[(Operand, Type)],
        is_needed: bool,
    ) {
        let (code, given) = (self.code, |position: Argument| argument(arguments, position));
        if let Some(body) = code.body(callee) {
            if is_needed {
                self.has_grown |=
                    !std::mem::replace(&mut self.marks[callee].is_result_needed, true);
            }
            for (index, each) in (0..body.parameters).zip(arguments) {
                if self.marks[callee].needed.contains(index) {
                    self.need(function, each.0);
                }
            }
            return;
        }
        let Some(model) = code.model(callee) else { return };
        let mut positions = Vec::from_iter(Operation::of(model, None).map(|event| event.1));
        match model.does {
            _ if redirects(code, callee) || is_pure(code, callee, arguments) => {
                return arguments.iter().for_each(|each| self.need(function, each.0));
            }
            Some(Effect::Spawn { entry, argument, .. }) => positions.extend([entry, argument]),
            Some(Effect::Wait { condition, .. }) => positions.extend(condition),
            Some(Effect::SetCount { object, count }) => positions.extend([object, count]),
            Some(Effect::Fill { to, byte, length }) => {
                positions.extend([to, length].into_iter().chain(byte))
            }
            Some(Effect::Copy { to, from, length }) => {
                self.need_memory(function, given(from), length_of(given(length)));
                positions.extend([to, length]);
            }
            Some(Effect::Allocate { into, .. }) => {
                positions.extend(into);
                // The size of an object tells whether it is an array. Only a wrapper gets a constant one as a value.
                if self.footprints.pointers.to.wrapper(function).is_some() {
                    positions.extend(code.run(callee).iter().flat_map(|run| &run.size));
                }
            }
            Some(Effect::Once { control, routine }) => {
                self.need_memory(function, given(control), COUNT_BYTES);
                positions.push(routine);
            }
            Some(
                Effect::Acquire { semaphore: object } | Effect::Arrive { barrier: object, .. },
            ) => {
                self.need_memory(function, given(object), COUNT_BYTES);
            }
            _ => {}
        }
        if let Returns::Argument(position) = model.returns
            && is_needed
        {
            positions.push(position);
        }
        positions.into_iter().for_each(|position| self.need(function, given(position)));
    }

    /// Adds what no event depends on, and what is known at no further cost: the calls of `exit`, whose
    /// handlers may have events, and guards such as this, which keep impossible schedules out.
    ///
    /// ```c
    /// if (capacity < 1) abort();
    /// ```
    pub fn add_guards(&mut self, function: SymbolId) {
        let (body, shape) = (self.code.function(function), self.code.shape(function));
        for (value, callee) in body.direct_calls() {
            if self.code.run(callee).is_some_and(|run| run.service == Some(Service::Exit)) {
                self.marks[function].run.insert(value.0);
            }
        }
        for (id, block) in body.blocks.iter() {
            let Terminator::Branch { condition, then, otherwise } = block.terminator else {
                continue;
            };
            let is_followed =
                |edge: &(BlockId, BlockId)| self.marks[function].branches.contains(edge.0.0);
            let mut values = Vec::new();
            if shape.is_doomed[then] != shape.is_doomed[otherwise]
                && shape.controllers[id].iter().all(is_followed)
                && self.is_known((function, id), condition, DEEPEST_GUARD, &mut values)
            {
                let marks = &mut self.marks[function];
                marks.run.extend(values.iter().map(|value| value.0));
                marks.needed.extend(values.iter().map(|value| value.0));
                marks.branches.insert(id.0);
            }
        }
    }

    /// Whether the operand follows from what is worked out anyway, by these further `values` of its block.
    fn is_known(
        &self,
        (function, block): (SymbolId, BlockId),
        operand: Operand,
        depth: u32,
        values: &mut Vec<ValueId>,
    ) -> bool {
        let Some(value) =
            operand.value().filter(|value| !self.marks[function].needed.contains(value.0))
        else {
            return true;
        };
        let body = self.code.function(function);
        let inst = &body.insts[value];
        let mut is_known = depth > 0
            && body.block_of(value) == block
            && !self.marks[function].bare.contains(value.0)
            && match inst.op {
                Op::Load { address, .. } => {
                    self.read.includes(&self.footprints.of(function, address, inst.ty.bytes()))
                }
                Op::Compare { .. } | Op::Binary { .. } | Op::Cast { .. } | Op::Offset(_) => true,
                _ => false,
            };
        inst.op.for_each_operand(|each| {
            is_known = is_known && self.is_known((function, block), each, depth - 1, values)
        });
        values.push(value);
        is_known
    }
}
