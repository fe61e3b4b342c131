//! Floats and tricks with bits, which only a run of the program works out.

use canary_ir::{Op, Opaque, OpaqueOp, Operand, Type};

use crate::body::Body;
use crate::llvm::{Opcode, TypeKind, Value};

/// What is left of an instruction that is not understood. Assembly and most intrinsics ask the machine
/// for something, and may give any value.
pub fn unknown(source: Value<'_>) -> Op {
    let is_vector = |value: Value<'_>| value.ty().kind() == TypeKind::LLVMVectorTypeKind;
    let is_call =
        matches!(source.opcode(), Some(Opcode::LLVMCall | Opcode::LLVMInvoke | Opcode::LLVMCallBr));
    match is_call && !is_vector(source) && !is_vector(source.operand(0)) {
        true => Op::Unknown,
        false => Op::Opaque(Box::new(Opaque {
            op: OpaqueOp::Unsupported,
            from: Type::Int(64),
            operands: Vec::new(),
            lanes: None,
        })),
    }
}

pub fn of_instruction(source: Value<'_>) -> Option<OpaqueOp> {
    use OpaqueOp::*;
    Some(match source.opcode()? {
        Opcode::LLVMFAdd => FloatAdd,
        Opcode::LLVMFSub => FloatSub,
        Opcode::LLVMFMul => FloatMul,
        Opcode::LLVMFDiv => FloatDiv,
        Opcode::LLVMFRem => FloatRem,
        Opcode::LLVMFNeg => FloatNegate,
        Opcode::LLVMFPExt | Opcode::LLVMFPTrunc => FloatResize,
        Opcode::LLVMFCmp => FloatCompare(source.float_predicate()? as u8),
        Opcode::LLVMFPToSI => FloatToInt { signed: true },
        Opcode::LLVMFPToUI => FloatToInt { signed: false },
        Opcode::LLVMSIToFP => IntToFloat { signed: true },
        Opcode::LLVMUIToFP => IntToFloat { signed: false },
        _ => return None,
    })
}

pub fn of_intrinsic(name: &str) -> Option<OpaqueOp> {
    use OpaqueOp::*;
    Some(match name {
        "fabs" => FloatAbs,
        "fmuladd" | "fma" => FloatMulAdd,
        "floor" => FloatFloor,
        "ceil" => FloatCeil,
        "sqrt" => FloatSqrt,
        "trunc" => FloatTrunc,
        "round" => FloatRound,
        "minnum" => FloatMin,
        "maxnum" => FloatMax,
        "ctlz" => LeadingZeros,
        "cttz" => TrailingZeros,
        "ctpop" => CountOnes,
        "bswap" => SwapBytes,
        "bitreverse" => ReverseBits,
        "abs" => Abs,
        "fshl" => FunnelLeft,
        "fshr" => FunnelRight,
        "umin" | "smin" => Least { signed: name == "smin" },
        "umax" | "smax" => Most { signed: name == "smax" },
        _ => return None,
    })
}

impl<'m> Body<'_, 'm> {
    /// `op` on the first `count` operands of `source`.
    pub fn opaque(&self, op: OpaqueOp, source: Value<'m>, count: u32) -> Option<Op> {
        let from = self.unit.scalar((count > 0).then(|| source.operand(0))?.ty())?;
        let operands: Vec<Operand> =
            (0..count.min(3)).map(|index| self.operand(source.operand(index))).collect();
        Some(Op::Opaque(Box::new(Opaque { op, from, operands, lanes: None })))
    }
}
