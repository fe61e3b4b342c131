//! Instructions on vectors and on integers of 65 to 128 bits.
//!
//! Only a run works them out. Each register of a result is one [`Op::Opaque`], which static analyses take for
//! an unknown value. A shuffle that only moves whole registers needs no instruction.

use canary_ir::{CastOp, Lanes, Op, Opaque, OpaqueOp, Operand, Packing, Type};

use crate::body::Body;
use crate::instructions::{binary_op, compare_op};
use crate::llvm::{self, Opcode, TypeKind, Value};
use crate::opaque;
use crate::types::length;
use crate::unit::Unit;

/// The registers of an operand, and how its lanes lie in them.
type Packed = (Vec<Operand>, Packing);

impl<'m> Unit<'m> {
    /// `None` for a type whose lanes cannot be worked on, such as `long double`.
    pub fn packing(&self, ty: llvm::Type<'m>) -> Option<Packing> {
        let is_vector = ty.kind() == TypeKind::LLVMVectorTypeKind;
        let lane = if is_vector { ty.element() } else { ty };
        let lane_bits = match lane.kind() {
            TypeKind::LLVMIntegerTypeKind if !is_vector => lane.integer_bits(),
            _ => self.scalar(lane)?.bits().into(),
        };
        let leaves = self.leaves(ty);
        let packing = Packing {
            lanes: length(ty).unwrap_or(1) as u32,
            lane_bits,
            registers: leaves.len() as u32,
            register_bits: leaves.first()?.1.bits().into(),
        };
        (lane_bits <= 128).then_some(packing)
    }
}

impl<'m> Body<'_, 'm> {
    /// For an instruction that is no call.
    pub fn on_lanes(&mut self, source: Value<'m>) -> Option<Vec<Operand>> {
        use Opcode::*;
        let Packing { lanes, .. } = self.unit.packing(source.ty())?;
        let mut operands = Vec::from_iter((0..source.operand_count()).map(|i| source.operand(i)));
        let op = match source.opcode()? {
            LLVMBitCast => return self.reinterpret(source),
            LLVMShuffleVector => return self.shuffle(source, source.shuffle_mask()),
            LLVMInsertElement => {
                let at = operands[2].integer()?;
                let pick = |lane| if u64::from(lane) == at { lanes } else { lane };
                return self.shuffle(source, (0..lanes).map(pick).collect());
            }
            LLVMExtractElement => OpaqueOp::Pick,
            LLVMSelect => OpaqueOp::Select,
            LLVMSExt => OpaqueOp::Cast(CastOp::Signed),
            LLVMZExt | LLVMTrunc | LLVMPtrToInt | LLVMIntToPtr => OpaqueOp::Cast(CastOp::Unsigned),
            LLVMICmp => {
                let (op, is_swapped) = compare_op(source.predicate());
                operands.rotate_left(is_swapped.into());
                OpaqueOp::Compare(op)
            }
            opcode => binary_op(opcode).map(OpaqueOp::Binary).or(opaque::of_instruction(source))?,
        };
        self.lane_by_lane(op, &operands, source.ty())
    }

    pub fn lane_by_lane(
        &mut self,
        op: OpaqueOp,
        operands: &[Value<'m>],
        result: llvm::Type<'m>,
    ) -> Option<Vec<Operand>> {
        let operands = operands.iter().map(|&value| self.packed(value)).collect::<Option<_>>()?;
        Some(self.emit_lanes(op, operands, self.unit.packing(result)?, result))
    }

    fn packed(&self, value: Value<'m>) -> Option<Packed> {
        Some((self.leaves(value), self.unit.packing(value.ty())?))
    }

    pub fn emit_lanes(
        &mut self,
        op: OpaqueOp,
        operands: Vec<Packed>,
        result: Packing,
        ty: llvm::Type<'m>,
    ) -> Vec<Operand> {
        let (registers, packings): (Vec<_>, Vec<_>) = operands.into_iter().unzip();
        let leaves = self.unit.leaves(ty);
        let emit = |((_, ty), register)| {
            let lanes = Some(Lanes { operands: packings.clone(), result, register });
            let opaque = Opaque { op, from: Type::Int(64), operands: registers.concat(), lanes };
            self.emit(Op::Opaque(Box::new(opaque)), ty)
        };
        leaves.into_iter().zip(0..).map(emit).collect()
    }

    /// The same bits, with one lane for each register of the result.
    fn reinterpret(&mut self, source: Value<'m>) -> Option<Vec<Operand>> {
        let (registers, from) = self.packed(source.operand(0))?;
        let to = self.unit.packing(source.ty())?;
        if from.register_bits == to.register_bits {
            return Some(registers);
        }
        let recut = |old| Packing { lanes: to.registers, lane_bits: to.register_bits, ..old };
        let operands = vec![(registers, recut(from))];
        Some(self.emit_lanes(OpaqueOp::Cast(CastOp::Unsigned), operands, recut(to), source.ty()))
    }

    /// `picks` count through the lanes of the first operand, and then through those of the second.
    fn shuffle(&mut self, source: Value<'m>, picks: Vec<u32>) -> Option<Vec<Operand>> {
        let (mut both, from) = self.packed(source.operand(0))?;
        both.extend(self.leaves(source.operand(1)));
        let to = self.unit.packing(source.ty())?;
        if from.register_bits == from.lane_bits && to.register_bits == to.lane_bits {
            return picks.into_iter().map(|pick| both.get(pick as usize).copied()).collect();
        }
        // The last register of the first operand may have room for more lanes than it holds.
        let room = from.registers * from.register_bits / from.lane_bits;
        let place = |pick| if pick < from.lanes { pick } else { pick - from.lanes + room };
        let places = picks.into_iter().map(|pick| Operand::Int(place(pick).into())).collect();
        let joined = Packing { lanes: 2 * room, registers: both.len() as u32, ..from };
        let indices =
            Packing { lanes: to.lanes, lane_bits: 32, registers: to.lanes, register_bits: 32 };
        let operands = vec![(both, joined), (places, indices)];
        Some(self.emit_lanes(OpaqueOp::Pick, operands, to, source.ty()))
    }
}
