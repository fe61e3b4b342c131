//! Runs the instructions and the terminators of a thread.

use canary_ir::{
    BinaryOp, BlockId, CastOp, Inst, Offset, Op, Opaque, OpaqueOp, Operand, Terminator, Type,
};
use smallvec::SmallVec;

use super::{Flow, Frame, Machine, STOPPED, Stop};
use crate::run::inputs::{Input, Value, truncated};
use crate::run::memory::UNSET;

impl<'a> Machine<'a> {
    pub(super) fn run_block(&mut self) -> Flow {
        if self.me.exit.is_unwound && self.me.frames.len() == 1 {
            return self.wind_up();
        }
        let Frame { body, block, next, first, .. } = *self.frame();
        let block = &body.blocks[block];
        if next < block.end {
            self.enter_stretch(first + next);
        }
        self.me.cost += block.end - next + 1;
        for (inst, at) in body.insts.values()[next as usize..block.end as usize].iter().zip(next..)
        {
            self.now += 1;
            self.frame_mut().next = at;
            let value = self.instruction(inst, at)?;
            self.me.registers[self.base + at as usize] = value;
            if let Some(status) = self.yields {
                self.frame_mut().next = at + 1;
                return Err(Stop::Yields(status));
            }
        }
        self.now += 1;
        self.frame_mut().next = block.end;
        let target = match block.terminator {
            Terminator::Jump(target) | Terminator::Invoke { normal: target, .. } => target,
            Terminator::Branch { condition, .. } => {
                self.branch(&block.terminator, condition, Type::Int(1))?
            }
            Terminator::Switch { value, ty, .. } => self.branch(&block.terminator, value, ty)?,
            Terminator::Return(ref values) => return self.leave(values),
            Terminator::Resume if self.me.exit.has_begun() && !self.me.exit.is_unwound => {
                return self.go_on_exiting();
            }
            Terminator::Resume => return self.unwind(),
            Terminator::Unreachable => return Err(STOPPED),
        };
        self.jump(target)
    }

    #[inline(always)]
    pub(super) fn get(&mut self, operand: Operand, ty: Type) -> Value {
        match operand {
            Operand::Value(value) => self.me.registers[self.base + value.0 as usize],
            Operand::Int(number) => number.into(),
            Operand::Symbol(symbol, offset) => {
                self.symbol_address(symbol).wrapping_add_signed(offset).into()
            }
            Operand::Undefined => truncated(UNSET, ty.bits()).into(),
        }
    }

    #[inline(always)]
    fn instruction(&mut self, inst: &'a Inst, at: u32) -> Flow<Value> {
        let ty = inst.ty;
        Ok(match inst.op {
            Op::Param(_) | Op::Phi(_) => self.me.registers[self.base + at as usize],
            Op::Load { address, order } => self.load(address, ty, order)?,
            Op::Store { address, value, ty, order } => {
                let value = self.get(value, ty);
                self.store(address, value, ty, order)?;
                Value::default()
            }
            Op::Offset(ref offset) => self.offset(offset),
            Op::Binary { op, left, right } => {
                let (left, right) = (self.get(left, ty), self.get(right, ty));
                self.inputs.binary(op, left, right, ty.bits())
            }
            Op::Compare { op, left, right, ty } => {
                let (left, right) = (self.get(left, ty), self.get(right, ty));
                self.inputs.compare(op, left, right, ty.bits())
            }
            Op::Cast { op, value, from } => {
                let value = self.get(value, from);
                self.inputs.resize(value, from.bits(), ty.bits(), op == CastOp::Signed)
            }
            _ => self.rarer_instruction(inst)?,
        })
    }

    #[inline(never)]
    fn rarer_instruction(&mut self, inst: &'a Inst) -> Flow<Value> {
        let ty = inst.ty;
        match inst.op {
            Op::Call { callee, ref arguments } => {
                let result = self.call(callee, arguments, ty)?;
                let Frame { body, block, next, first, .. } = *self.frame();
                if next + 1 < body.blocks[block].end {
                    self.enter_stretch(first + next + 1);
                }
                return Ok(result);
            }
            Op::Result { index, .. } => {
                let result = self.me.results.get(index as usize).copied();
                let input = Input { stub: self.me.last_stub, ..Input::default() };
                return Ok(result.unwrap_or_else(|| self.unknown(ty, input)));
            }
            Op::Select { condition, then, otherwise } => {
                let condition = self.get(condition, Type::Int(1));
                let (then, otherwise) = (self.get(then, ty), self.get(otherwise, ty));
                return Ok(match condition.known() {
                    Some(0) => otherwise,
                    Some(_) => then,
                    None => self.inputs.select(condition, then, otherwise, ty.bits()),
                });
            }
            Op::Alloca { .. } => return Ok(self.new_slot().into()),
            Op::Update { .. } | Op::CompareExchange { .. } => return self.update(&inst.op, ty),
            Op::Opaque(ref opaque) => return Ok(self.opaque(opaque, ty)),
            Op::Unknown => return Ok(self.unknown(ty, Input::default())),
            Op::Copy { to, from, length, .. } => {
                let length = self.get(length, Type::Int(64));
                self.copy(to, from, length)?;
            }
            Op::Fill { to, byte, length } => {
                // An undefined byte stands for what a function of the standard library writes.
                let byte = (byte != Operand::Undefined).then(|| self.get(byte, Type::Int(8)));
                let length = self.get(length, Type::Int(64));
                self.fill(to, byte, length)?;
            }
            Op::Fence(order) => self.watch_fence(order),
            Op::ScopeStart(slot) => self.start_scope(slot),
            Op::ScopeEnd(slot) => self.end_scope(slot),
            Op::VariadicStart(list) => self.start_variadic(list)?,
            _ => {}
        }
        Ok(Value::default())
    }

    #[inline(always)]
    fn offset(&mut self, offset: &Offset) -> Value {
        let base = self.get(offset.base, Type::Pointer);
        if !base.is_symbolic() && offset.indices.is_empty() {
            return Value::from(base.bits.wrapping_add_signed(offset.bytes))
                .with_origin(base.origin);
        }
        let mut sum =
            self.inputs.binary(BinaryOp::Add, base, offset.bytes.cast_unsigned().into(), 64);
        for &(index, stride) in &offset.indices {
            let index = self.get(index, Type::Int(64));
            let bytes = self.inputs.binary(BinaryOp::Mul, index, stride.cast_unsigned().into(), 64);
            sum = self.inputs.binary(BinaryOp::Add, sum, bytes, 64);
        }
        sum.with_origin(base.origin)
    }

    /// An operation on floats or the like gives an input of its own, if any operand depends on one.
    fn opaque(&mut self, opaque: &Opaque, ty: Type) -> Value {
        if opaque.op == OpaqueOp::Unsupported {
            return self.guess(ty);
        }
        let (mut values, mut numbers) =
            (SmallVec::<[Value; 16]>::new(), SmallVec::<[u64; 16]>::new());
        for &operand in &opaque.operands {
            let value = self.get(operand, opaque.from);
            values.push(value);
            numbers.push(self.inputs.current(value));
        }
        let first = opaque.evaluate(&numbers, ty);
        if !values.iter().any(|value| value.is_symbolic()) {
            first.into()
        } else if opaque.lanes.is_some() {
            self.inputs.mixture(&values, first, ty.bits())
        } else {
            let (variable, result) =
                (self.inputs.next_variable(), self.inputs.untied(first, ty.bits()));
            if !values.iter().any(|&value| self.depends_on_input(value)) {
                self.mark_guesses(variable, result);
            }
            result
        }
    }

    /// Gives how many phis the block starts with, and whether any has a new value.
    fn set_phis(&mut self, insts: &[Inst], start: u32, from: BlockId) -> (u32, bool) {
        let mut values = SmallVec::<[Value; 8]>::new();
        for inst in insts {
            let Op::Phi(incoming) = &inst.op else { break };
            let operand = incoming
                .iter()
                .find(|edge| edge.0 == from)
                .map_or(Operand::Undefined, |edge| edge.1);
            values.push(self.get(operand, inst.ty));
        }
        let mut has_changed = false;
        for (register, &value) in
            self.me.registers[self.base + start as usize..].iter_mut().zip(&values)
        {
            has_changed |= std::mem::replace(register, value) != value;
        }
        (values.len() as u32, has_changed)
    }

    #[inline(always)]
    pub(super) fn jump(&mut self, target: BlockId) -> Flow {
        let Frame { body, shape, block: from, deadline, .. } = *self.frame();
        let block = &body.blocks[target];
        let insts = &body.insts.values()[block.start as usize..block.end as usize];
        let (phis, has_changed) = match insts.first() {
            Some(Inst { op: Op::Phi(_), .. }) => self.set_phis(insts, block.start, from),
            _ => (0, false),
        };
        self.me.passes = None;
        let frame = self.frame_mut();
        (frame.block, frame.next) = (target, block.start + phis);
        if self.me.cost > deadline {
            self.abandon_call()?;
        }
        match shape.innermost[target] {
            Some(id) if shape.loops[id].header == target && from < target => self.enter_loop(id),
            Some(id) if shape.loops[id].header == target => self.go_round(id, has_changed)?,
            _ => {}
        }
        Ok(())
    }
}
