//! Lifts one instruction to the operands of its result, one for each leaf.

use canary_ir::{BinaryOp, CastOp, CompareOp, Language, Offset, Op, Operand, Type};

use crate::atomics::order;
use crate::body::Body;
use crate::llvm::{Opcode, Predicate, TypeKind, Value, ValueKind};
use crate::opaque;

pub fn binary_op(opcode: Opcode) -> Option<BinaryOp> {
    Some(match opcode {
        Opcode::LLVMAdd => BinaryOp::Add,
        Opcode::LLVMSub => BinaryOp::Sub,
        Opcode::LLVMMul => BinaryOp::Mul,
        Opcode::LLVMUDiv => BinaryOp::UDiv,
        Opcode::LLVMSDiv => BinaryOp::SDiv,
        Opcode::LLVMURem => BinaryOp::URem,
        Opcode::LLVMSRem => BinaryOp::SRem,
        Opcode::LLVMShl => BinaryOp::Shl,
        Opcode::LLVMLShr => BinaryOp::LShr,
        Opcode::LLVMAShr => BinaryOp::AShr,
        Opcode::LLVMAnd => BinaryOp::And,
        Opcode::LLVMOr => BinaryOp::Or,
        Opcode::LLVMXor => BinaryOp::Xor,
        _ => return None,
    })
}

/// The comparison, and whether its operands change places.
pub fn compare_op(predicate: Predicate) -> (CompareOp, bool) {
    match predicate {
        Predicate::LLVMIntEQ => (CompareOp::Eq, false),
        Predicate::LLVMIntNE => (CompareOp::Ne, false),
        Predicate::LLVMIntULT => (CompareOp::ULt, false),
        Predicate::LLVMIntULE => (CompareOp::ULe, false),
        Predicate::LLVMIntUGT => (CompareOp::ULt, true),
        Predicate::LLVMIntUGE => (CompareOp::ULe, true),
        Predicate::LLVMIntSLT => (CompareOp::SLt, false),
        Predicate::LLVMIntSLE => (CompareOp::SLe, false),
        Predicate::LLVMIntSGT => (CompareOp::SLt, true),
        Predicate::LLVMIntSGE => (CompareOp::SLe, true),
    }
}

impl<'m> Body<'_, 'm> {
    pub fn instruction(&mut self, source: Value<'m>) -> Vec<Operand> {
        let known = self.known(source).or_else(|| self.on_lanes(source));
        known.unwrap_or_else(|| self.emit_leaves(source, |_| opaque::unknown(source)))
    }

    fn known(&mut self, source: Value<'m>) -> Option<Vec<Operand>> {
        use Opcode::*;
        match source.opcode()? {
            LLVMLoad | LLVMStore | LLVMAtomicRMW | LLVMAtomicCmpXchg
                if self.is_wide_atomic(source) =>
            {
                self.wide_atomic(source)
            }
            LLVMLoad => Some(self.load(source)),
            LLVMStore => Some(self.store(source)),
            LLVMCall | LLVMInvoke | LLVMCallBr => self.call(source),
            LLVMAtomicCmpXchg => self.compare_exchange(source),
            // A signal fence orders nothing between threads.
            LLVMFence if source.is_single_threaded() => Some(Vec::new()),
            LLVMFence => {
                self.emit(Op::Fence(order(source)), Type::Void);
                Some(Vec::new())
            }
            LLVMFreeze => Some(self.leaves(source.operand(0))),
            LLVMExtractValue | LLVMInsertValue | LLVMExtractElement | LLVMInsertElement => {
                self.member(source)
            }
            LLVMSelect => self.select(source),
            LLVMLandingPad => Some(vec![Operand::Int(0), Operand::Int(1)]),
            LLVMResume => Some(Vec::new()),
            opcode => Some(vec![self.scalar(source, opcode, self.unit.scalar(source.ty())?)?]),
        }
    }

    fn scalar(&mut self, source: Value<'m>, opcode: Opcode, ty: Type) -> Option<Operand> {
        use Opcode::*;
        let operand = |index| self.operand(source.operand(index));
        let op = match opcode {
            LLVMAlloca => {
                let sized = source.operand(0).integer() == Some(1);
                let layout = match self.function.language {
                    Language::Rust => self.unit.opaque(source.allocated_type()),
                    _ => self.unit.layout(source.allocated_type()),
                };
                if !sized {
                    self.note_array(source);
                }
                Op::Alloca { layout, sized }
            }
            LLVMGetElementPtr => return Some(self.offset(source)),
            LLVMAtomicRMW => match self.replaced_update(operand(0), ty) {
                Some(call) => return Some(call),
                None => self.update(source),
            },
            LLVMICmp => {
                let (op, swapped) = compare_op(source.predicate());
                let (left, right) = (operand(swapped.into()), operand((!swapped).into()));
                if op == CompareOp::Eq && self.tests_capacity(left, right) {
                    return Some(Operand::Int(0));
                }
                Op::Compare { op, left, right, ty: self.unit.scalar(source.operand(0).ty())? }
            }
            LLVMSExt => return self.cast(CastOp::Signed, source.operand(0), ty),
            LLVMZExt | LLVMTrunc | LLVMPtrToInt | LLVMPtrToAddr | LLVMIntToPtr | LLVMBitCast
            | LLVMAddrSpaceCast => return self.cast(CastOp::Unsigned, source.operand(0), ty),
            _ => match binary_op(opcode) {
                Some(op) => Op::Binary { op, left: operand(0), right: operand(1) },
                None => {
                    self.opaque(opaque::of_instruction(source)?, source, source.operand_count())?
                }
            },
        };
        Some(self.emit(op, ty))
    }

    pub fn cast(&mut self, op: CastOp, source: Value<'m>, to: Type) -> Option<Operand> {
        let (value, from) = (self.operand(source), self.unit.scalar(source.ty())?);
        Some(match value {
            _ if from == to => value,
            Operand::Int(_) if op == CastOp::Unsigned && from.bits() <= to.bits() => value,
            _ => self.emit(Op::Cast { op, value, from }, to),
        })
    }

    fn offset(&mut self, source: Value<'m>) -> Operand {
        let (indexing, indexed) = (self.unit.indexing(source), source.indexed_type());
        let mut indices = Vec::new();
        for (index, stride) in indexing.indices {
            let index = self.cast(CastOp::Signed, index, Type::Int(64));
            indices.push((index.unwrap_or(Operand::Undefined), stride));
        }
        if indexed.kind() == TypeKind::LLVMStructTypeKind {
            self.struct_offsets += 1;
        } else if indices.is_empty() && self.unit.scalar(indexed) == Some(Type::Int(8)) {
            self.byte_offsets.push(self.function.insts.next_id());
        }
        let (base, view) = (self.operand(source.operand(0)), self.unit.layout(indexed));
        let offset = Offset { base, bytes: indexing.bytes, folded: indexing.folded, indices, view };
        self.emit(Op::Offset(Box::new(offset)), Type::Pointer)
    }

    /// The address of the leaf at `bytes` of an aggregate.
    pub fn leaf_address(&mut self, base: Operand, bytes: u64) -> Operand {
        if bytes == 0 {
            return base;
        }
        let (bytes, view) = (bytes.cast_signed(), self.unit.layout(self.unit.module.byte_type()));
        let offset = Offset { base, bytes, folded: bytes, indices: Vec::new(), view };
        self.emit(Op::Offset(Box::new(offset)), Type::Pointer)
    }

    pub fn load(&mut self, source: Value<'m>) -> Vec<Operand> {
        let (base, order) = (self.operand(source.operand(0)), order(source));
        let leaves = self.unit.leaves(source.ty());
        if leaves.is_empty() {
            // The value is too large to keep, and the access still counts.
            self.emit(Op::Load { address: base, order }, Type::Int(8));
        }
        let load = |(bytes, ty)| {
            let address = self.leaf_address(base, bytes);
            self.emit(Op::Load { address, order }, ty)
        };
        leaves.into_iter().map(load).collect()
    }

    pub fn store(&mut self, source: Value<'m>) -> Vec<Operand> {
        let (stored, base) = (source.operand(0), self.operand(source.operand(1)));
        let leaves = self.unit.leaves(stored.ty());
        if leaves.is_empty() {
            let is_zero = stored.kind() == ValueKind::LLVMConstantAggregateZeroValueKind;
            let byte = if is_zero { Operand::Int(0) } else { Operand::Undefined };
            let length = Operand::Int(self.unit.module.size_of(stored.ty()));
            self.emit(Op::Fill { to: base, byte, length }, Type::Void);
        }
        for ((bytes, ty), value) in leaves.into_iter().zip(self.leaves(stored)) {
            let address = self.leaf_address(base, bytes);
            self.emit(Op::Store { address, value, ty, order: order(source) }, Type::Void);
        }
        Vec::new()
    }

    fn select(&mut self, source: Value<'m>) -> Option<Vec<Operand>> {
        self.unit.scalar(source.operand(0).ty())?;
        let condition = self.operand(source.operand(0));
        let (then, otherwise) = (self.leaves(source.operand(1)), self.leaves(source.operand(2)));
        Some(self.emit_leaves(source, |i| Op::Select {
            condition,
            then: then[i],
            otherwise: otherwise[i],
        }))
    }

    /// Reads or replaces a member of an aggregate or a vector that is held in registers.
    fn member(&mut self, source: Value<'m>) -> Option<Vec<Operand>> {
        let (whole, opcode) = (source.operand(0), source.opcode()?);
        let path = match opcode {
            _ if self.unit.is_packed(whole.ty()) => return None,
            Opcode::LLVMExtractValue | Opcode::LLVMInsertValue => source.indices(),
            _ => vec![source.operand(source.operand_count() - 1).integer()?.try_into().ok()?],
        };
        let (mut leaves, range) = (self.leaves(whole), self.unit.leaf_range(whole.ty(), &path));
        let member = leaves.get_mut(range)?;
        if matches!(opcode, Opcode::LLVMExtractValue | Opcode::LLVMExtractElement) {
            return Some(member.to_vec());
        }
        member.copy_from_slice(&self.leaves(source.operand(1)));
        Some(leaves)
    }

    fn call(&mut self, source: Value<'m>) -> Option<Vec<Operand>> {
        let callee = source.callee();
        match callee.kind() {
            ValueKind::LLVMInlineAsmValueKind => return self.assembly(source),
            ValueKind::LLVMFunctionValueKind if !self.unit.symbols.contains_key(&callee) => {
                return self.intrinsic(&callee.name(), source);
            }
            _ => {}
        }
        if let Some(differ) = self.compared_words(source) {
            return Some(vec![differ]);
        }
        let mut arguments = Vec::new();
        for argument in (0..source.argument_count()).map(|index| source.operand(index)) {
            let types = self.unit.leaves(argument.ty()).into_iter().map(|(_, ty)| ty);
            arguments.extend(self.leaves(argument).into_iter().zip(types));
        }
        Some(self.emit_call(self.operand(callee), arguments, source))
    }

    /// Gives the leaves of the result, which has the type of `source`.
    pub fn emit_call(
        &mut self,
        callee: Operand,
        arguments: Vec<(Operand, Type)>,
        source: Value<'m>,
    ) -> Vec<Operand> {
        let (leaves, call) = (self.unit.leaves(source.ty()), self.function.insts.next_id());
        self.emit(Op::Call { callee, arguments }, leaves.first().map_or(Type::Void, |leaf| leaf.1));
        let result = |(&(_, ty), index)| match index {
            0 => Operand::Value(call),
            _ => self.emit(Op::Result { call, index }, ty),
        };
        leaves.iter().zip(0..).map(result).collect()
    }
}
