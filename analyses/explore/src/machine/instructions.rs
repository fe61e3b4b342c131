//! Runs the instructions and the terminators of a thread.

use canary_ir::{
    BinaryOp, BlockId, CastOp, CompareOp, Inst, Offset, Op, Opaque, OpaqueOp, Operand, Terminator,
    Type, ValueId,
};
use smallvec::SmallVec;

use super::inputs::{SOME_VALUES, truncated};
use super::{Action, Flow, Frame, Machine, Status, Stop, Value};
use crate::fault::Cut;
use crate::memory::POISON;

/// After so many times round its loops a thread pauses, in case it spins on a plain variable.
const LAPS_IN_A_TURN: u32 = 2000;

impl<'p> Machine<'_, 'p> {
    pub(super) fn interpret(&mut self) -> Stop {
        loop {
            match self.run_block() {
                Ok(()) | Err(Stop::Moved) if !self.is_out_of_steps() => {}
                Ok(()) | Err(Stop::Moved) => return Stop::Cut(Cut::Steps),
                Err(stop) => return stop,
            }
        }
    }

    fn run_block(&mut self) -> Flow {
        if self.me.exit.is_unwound && self.me.frames.len() == 1 {
            return self.wind_up();
        }
        let Frame { body, block, next, .. } = *self.frame();
        let block = &body.blocks[block];
        for (inst, at) in body.insts.values()[next as usize..block.end as usize].iter().zip(next..)
        {
            self.state.steps += 1;
            self.frame_mut().next = at;
            let value = self.instruction(inst, at)?;
            self.me.registers[self.base + at as usize] = value;
        }
        self.state.steps += 1;
        self.frame_mut().next = block.end;
        self.terminator(&block.terminator)
    }

    #[inline(always)]
    pub(super) fn get(&mut self, operand: Operand) -> Value {
        match operand {
            Operand::Value(value) => self.me.registers[self.base + value.0 as usize],
            Operand::Int(number) => number.into(),
            Operand::Symbol(symbol, offset) => {
                let address =
                    self.image.addresses[symbol].unwrap_or_else(|| self.thread_local(symbol));
                address.wrapping_add_signed(offset).into()
            }
            Operand::Undefined => POISON.into(),
        }
    }

    /// An undefined operand has no width of its own.
    #[inline(always)]
    pub(super) fn get_as(&mut self, operand: Operand, ty: Type) -> Value {
        match operand {
            Operand::Undefined => truncated(POISON, ty.bits().max(1)).into(),
            _ => self.get(operand),
        }
    }

    #[inline(always)]
    pub(super) fn instruction(&mut self, inst: &'p Inst, at: u32) -> Flow<Value> {
        let ty = inst.ty;
        Ok(match inst.op {
            Op::Param(_) | Op::Phi(_) => self.me.registers[self.base + at as usize],
            Op::Load { address, order } => self.load(address, ty, order)?,
            Op::Store { address, value, ty, order } => {
                let value = self.get_as(value, ty);
                self.store(address, value, ty, order)?;
                Value::default()
            }
            Op::Offset(ref offset) => self.offset(offset),
            Op::Binary { op, left, right } => {
                let (left, right) = (self.get_as(left, ty), self.get_as(right, ty));
                self.binary(op, left, right, ty.bits())
            }
            Op::Compare { op, left, right, ty } => {
                let (left, right) = (self.get_as(left, ty), self.get_as(right, ty));
                match (ty, left.bits, right.bits) {
                    (Type::Pointer, POISON, 0) => self.input(1, None, (op == CompareOp::Ne).into()),
                    _ => self.compare(op, left, right, ty.bits()),
                }
            }
            Op::Cast { op, value, from } => {
                let value = self.get_as(value, from);
                self.resize(value, from.bits(), ty.bits(), op == CastOp::Signed)
            }
            Op::Select { condition, then, otherwise } => {
                let mut condition = self.get_as(condition, Type::Int(1));
                // A pointer is to name one object.
                if ty == Type::Pointer {
                    condition = u64::from(self.holds(condition)).into();
                }
                let (then, otherwise) = (self.get_as(then, ty), self.get_as(otherwise, ty));
                self.select(condition, then, otherwise, ty.bits())
            }
            _ => self.rarer_instruction(inst, ValueId(at))?,
        })
    }

    #[inline(never)]
    fn rarer_instruction(&mut self, inst: &'p Inst, at: ValueId) -> Flow<Value> {
        match inst.op {
            Op::Call { callee, ref arguments } => return self.call(callee, arguments, inst.ty),
            Op::Result { index, .. } => {
                return self
                    .me
                    .results
                    .get(index as usize)
                    .copied()
                    .map_or_else(|| self.unknown_here(inst.ty), Ok);
            }
            Op::Alloca { layout, sized } => {
                let size = sized.then(|| self.image.program.layouts[layout].size);
                return self.new_slot(size).map(Value::from);
            }
            Op::Update { .. } | Op::CompareExchange { .. } => {
                return self.update(&inst.op, inst.ty);
            }
            Op::Opaque(ref opaque) if opaque.op == OpaqueOp::Unsupported && self.is_used(at) => {
                return Err(Cut::Unsupported.into());
            }
            Op::Opaque(ref opaque) => return Ok(self.opaque(opaque, inst.ty)),
            Op::Unknown if self.is_used(at) => return self.unknown_here(inst.ty),
            Op::Fence(order) => self.me.clocks.fence(order),
            Op::Copy { to, from, length, .. } => self.copy(to, from, length)?,
            Op::Fill { to, byte, length } => self.fill(to, byte, length)?,
            Op::ScopeStart(slot) => self.start_scope(slot)?,
            Op::ScopeEnd(slot) => self.end_scope(slot)?,
            Op::VariadicStart(list) => self.start_variadic(list)?,
            _ => {}
        }
        Ok(Value::default())
    }

    fn unknown_here(&mut self, ty: Type) -> Flow<Value> {
        self.making(self.maker_here(), |this| this.unknown(ty))
    }

    pub(super) fn is_used(&self, value: ValueId) -> bool {
        self.image.liveness(self.frame().function).is_used(value)
    }

    #[inline(always)]
    fn offset(&mut self, offset: &Offset) -> Value {
        let base = self.get(offset.base);
        let mut sum = self.binary(BinaryOp::Add, base, offset.bytes.cast_unsigned().into(), 64);
        for &(index, stride) in &offset.indices {
            let index = self.get(index);
            let bytes = self.binary(BinaryOp::Mul, index, stride.cast_unsigned().into(), 64);
            sum = self.binary(BinaryOp::Add, sum, bytes, 64);
        }
        Value { origin: base.origin, ..sum }
    }

    fn opaque(&mut self, opaque: &Opaque, ty: Type) -> Value {
        let number = |&operand| {
            let value = self.get_as(operand, opaque.from);
            self.decide(value, SOME_VALUES / 4)
        };
        let numbers: SmallVec<[u64; 4]> = opaque.operands.iter().map(number).collect();
        opaque.evaluate(&numbers, ty).into()
    }

    #[inline(always)]
    pub(super) fn terminator(&mut self, terminator: &'p Terminator) -> Flow {
        let target = match *terminator {
            Terminator::Jump(target) | Terminator::Invoke { normal: target, .. } => target,
            Terminator::Branch { condition, then, otherwise } => {
                let condition = self.get_as(condition, Type::Int(1));
                if self.holds(condition) { then } else { otherwise }
            }
            Terminator::Switch { value, ty, ref cases, default } => {
                let value = self.get_as(value, ty);
                let case = match value.is_symbolic() {
                    true => cases.iter().find(|case| self.equals(value, case.0.into(), ty.bits())),
                    false => cases.iter().find(|case| case.0 == value.bits),
                };
                case.map_or(default, |case| case.1)
            }
            Terminator::Return(ref values) => return self.leave(values),
            Terminator::Resume if self.me.exit.is_unwinding() => return self.go_on_exiting(),
            Terminator::Resume => return self.unwind(),
            Terminator::Unreachable => return Err(Stop::Ends(Status::Stopped)),
        };
        self.jump(target)
    }

    #[inline(always)]
    pub(super) fn jump(&mut self, target: BlockId) -> Flow {
        let Frame { body, block: from, .. } = *self.frame();
        let block = &body.blocks[target];
        let mut values = SmallVec::<[Value; 8]>::new();
        for inst in &body.insts.values()[block.start as usize..block.end as usize] {
            let Op::Phi(incoming) = &inst.op else { break };
            let operand = incoming
                .iter()
                .find(|edge| edge.0 == from)
                .map_or(Operand::Undefined, |edge| edge.1);
            values.push(self.get_as(operand, inst.ty));
        }
        let registers = &mut self.me.registers[self.base + block.start as usize..];
        registers.iter_mut().zip(&values).for_each(|(register, value)| *register = *value);
        let frame = self.frame_mut();
        (frame.block, frame.next) = (target, block.start + values.len() as u32);
        if target <= from && self.state.has_threads && self.me.sections == 0 {
            self.laps += 1;
            if self.laps >= LAPS_IN_A_TURN {
                self.me.pending = Action::default();
                return Err(Stop::Yields);
            }
        }
        Ok(())
    }
}
