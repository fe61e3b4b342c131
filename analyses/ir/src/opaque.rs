//! Operations that no static analysis understands, and that can be worked out on numbers.

use serde::{Deserialize, Serialize};

use crate::lanes::{Lanes, mask};
use crate::{BinaryOp, CastOp, CompareOp, Operand, Type};

/// Floats are of 32 or 64 bits, and integers of up to 128.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum OpaqueOp {
    FloatAdd,
    FloatSub,
    FloatMul,
    FloatDiv,
    FloatRem,
    FloatNegate,
    FloatAbs,
    FloatMulAdd,
    FloatFloor,
    FloatCeil,
    FloatSqrt,
    FloatTrunc,
    FloatRound,
    FloatMin,
    FloatMax,
    FloatResize,
    /// Holds if the bit of the outcome is set: 1 for equal, 2 greater, 4 less and 8 unordered.
    FloatCompare(u8),
    FloatToInt {
        signed: bool,
    },
    IntToFloat {
        signed: bool,
    },
    LeadingZeros,
    TrailingZeros,
    CountOnes,
    SwapBytes,
    ReverseBits,
    Abs,
    /// Shifts the first two operands as one number, and keeps the half that was shifted into.
    FunnelLeft,
    FunnelRight,
    /// Whether an addition, a subtraction or a multiplication does.
    Overflows {
        op: BinaryOp,
        signed: bool,
    },
    /// This and the next five are plain instructions, unless they work on [`Lanes`].
    Binary(BinaryOp),
    Compare(CompareOp),
    Cast(CastOp),
    Select,
    Least {
        signed: bool,
    },
    Most {
        signed: bool,
    },
    /// The lane of the first operand whose index is the second.
    Pick,
    /// What nothing works out, such as a `long double` or an instruction of one processor.
    Unsupported,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Opaque {
    pub op: OpaqueOp,
    /// The type of the first operand.
    pub from: Type,
    /// At most three, unless there are `lanes`.
    pub operands: Vec<Operand>,
    pub lanes: Option<Lanes>,
}

impl Opaque {
    /// `numbers` are the values of the operands.
    pub fn evaluate(&self, numbers: &[u64], to: Type) -> u64 {
        let result = match &self.lanes {
            Some(lanes) => lanes.evaluate(self.op, numbers),
            None => {
                let number = |index: usize| numbers.get(index).map_or(0, |&each| each.into());
                self.op.apply([0, 1, 2].map(number), self.from.bits().into(), to.bits().into())
            }
        };
        (result & mask(to.bits().into())) as u64
    }
}

fn sign_extend(value: u128, bits: u32) -> i128 {
    (value << (128 - bits)).cast_signed() >> (128 - bits)
}

impl OpaqueOp {
    /// The first operand has that many `bits`. The caller truncates the result to `to` bits.
    pub(crate) fn apply(self, [a, b, c]: [u128; 3], bits: u32, to: u32) -> u128 {
        use OpaqueOp::*;
        let float = |value: u128| match bits {
            32 => f64::from(f32::from_bits(value as u32)),
            _ => f64::from_bits(value as u64),
        };
        let rounded = |value: f64| match to {
            32 => u128::from((value as f32).to_bits()),
            _ => value.to_bits().into(),
        };
        let (x, y) = (float(a), float(b));
        let (spare, signed_a) = (128 - bits, sign_extend(a, bits));
        let turn = || (c % u128::from(bits)) as u32;
        let is_less =
            |signed| holds(if signed { CompareOp::SLt } else { CompareOp::ULt }, a, b, bits);
        match self {
            FloatAdd => rounded(x + y),
            FloatSub => rounded(x - y),
            FloatMul => rounded(x * y),
            FloatDiv => rounded(x / y),
            FloatRem => rounded(x % y),
            FloatNegate => rounded(-x),
            FloatAbs => rounded(x.abs()),
            FloatMulAdd => rounded(x * y + float(c)),
            FloatFloor => rounded(x.floor()),
            FloatCeil => rounded(x.ceil()),
            FloatSqrt => rounded(x.sqrt()),
            FloatTrunc => rounded(x.trunc()),
            FloatRound => rounded(x.round()),
            FloatMin => rounded(x.min(y)),
            FloatMax => rounded(x.max(y)),
            FloatResize => rounded(x),
            FloatCompare(outcomes) => {
                let outcome =
                    x.partial_cmp(&y).map_or(8, |order| [4, 1, 2][(order as i8 + 1) as usize]);
                (outcomes & outcome != 0).into()
            }
            FloatToInt { signed: true } => (x as i128).cast_unsigned(),
            FloatToInt { signed: false } => x as u128,
            IntToFloat { signed: true } => rounded(signed_a as f64),
            IntToFloat { signed: false } => rounded(a as f64),
            LeadingZeros => (a.leading_zeros() - spare).into(),
            TrailingZeros => a.trailing_zeros().min(bits).into(),
            CountOnes => a.count_ones().into(),
            SwapBytes => a.swap_bytes() >> spare,
            ReverseBits => a.reverse_bits() >> spare,
            Abs => signed_a.unsigned_abs(),
            FunnelLeft => a << turn() | b.unbounded_shr(bits - turn()),
            FunnelRight => a.unbounded_shl(bits - turn()) | b >> turn(),
            Overflows { op, signed } => overflows(op, signed, a, b, bits).into(),
            Binary(op) => binary(op, a, b, bits),
            Compare(op) => holds(op, a, b, bits).into(),
            Cast(CastOp::Signed) => signed_a.cast_unsigned(),
            Cast(CastOp::Unsigned) | Pick => a,
            Select => [c, b][usize::from(a != 0)],
            Least { signed } => [b, a][usize::from(is_less(signed))],
            Most { signed } => [a, b][usize::from(is_less(signed))],
            Unsupported => 0,
        }
    }
}

/// LLVM leaves a division by zero and a shift past the width undefined. They give zero here.
fn binary(op: BinaryOp, a: u128, b: u128, bits: u32) -> u128 {
    let (signed_a, signed_b) = (sign_extend(a, bits), sign_extend(b, bits));
    let shift = b.min(128) as u32;
    match op {
        BinaryOp::Add => a.wrapping_add(b),
        BinaryOp::Sub => a.wrapping_sub(b),
        BinaryOp::Mul => a.wrapping_mul(b),
        BinaryOp::UDiv => a.checked_div(b).unwrap_or(0),
        BinaryOp::URem => a.checked_rem(b).unwrap_or(0),
        BinaryOp::SDiv => signed_a.checked_div(signed_b).unwrap_or(0).cast_unsigned(),
        BinaryOp::SRem => signed_a.checked_rem(signed_b).unwrap_or(0).cast_unsigned(),
        BinaryOp::Shl => a.unbounded_shl(shift),
        BinaryOp::LShr => a.unbounded_shr(shift),
        BinaryOp::AShr => signed_a.checked_shr(shift).unwrap_or(0).cast_unsigned(),
        BinaryOp::And => a & b,
        BinaryOp::Or => a | b,
        BinaryOp::Xor => a ^ b,
    }
}

fn holds(op: CompareOp, a: u128, b: u128, bits: u32) -> bool {
    match op {
        CompareOp::Eq => a == b,
        CompareOp::Ne => a != b,
        CompareOp::ULt => a < b,
        CompareOp::ULe => a <= b,
        CompareOp::SLt => sign_extend(a, bits) < sign_extend(b, bits),
        CompareOp::SLe => sign_extend(a, bits) <= sign_extend(b, bits),
    }
}

fn overflows(op: BinaryOp, is_signed: bool, a: u128, b: u128, bits: u32) -> bool {
    let (signed_a, signed_b) = (sign_extend(a, bits), sign_extend(b, bits));
    let (unsigned, signed) = match op {
        BinaryOp::Add => (a.checked_add(b), signed_a.checked_add(signed_b)),
        BinaryOp::Sub => (a.checked_sub(b), signed_a.checked_sub(signed_b)),
        _ => (a.checked_mul(b), signed_a.checked_mul(signed_b)),
    };
    if is_signed {
        signed.is_none_or(|exact| sign_extend(exact.cast_unsigned(), bits) != exact)
    } else {
        unsigned.is_none_or(|exact| exact > mask(bits))
    }
}
