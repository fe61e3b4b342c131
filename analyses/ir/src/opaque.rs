//! Operations that no static analysis understands, and that can be worked out on numbers.

use serde::{Deserialize, Serialize};

use crate::{Operand, Type};

/// Floats are of 32 or 64 bits.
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
    AddOverflows,
    SubOverflows,
    MulOverflows {
        signed: bool,
    },
    /// Arithmetic on vectors or on wide numbers, which ends a run's thread.
    Unsupported,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Opaque {
    pub op: OpaqueOp,
    /// The type of the first operand.
    pub from: Type,
    /// At most three.
    pub operands: Vec<Operand>,
}

impl Opaque {
    /// The caller truncates the result to `to`.
    pub fn evaluate(&self, [a, b, c]: [u64; 3], to: Type) -> u64 {
        use OpaqueOp::*;
        let (bits, spare) = (u32::from(self.from.bits()), 64 - u32::from(self.from.bits()));
        let float = |value: u64| match bits {
            32 => f64::from(f32::from_bits(value as u32)),
            _ => f64::from_bits(value),
        };
        let rounded = |value: f64| match to.bits() {
            32 => u64::from((value as f32).to_bits()),
            _ => value.to_bits(),
        };
        let signed = |value: u64| i128::from((value << spare).cast_signed() >> spare);
        let overflows = |exact: i128| u64::from(signed(exact as u64) != exact);
        let (x, y, both) = (float(a), float(b), u128::from(a) << bits | u128::from(b));
        match self.op {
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
            FloatResize => rounded(x),
            FloatCompare(mask) => {
                let outcome =
                    x.partial_cmp(&y).map_or(8, |order| [4, 1, 2][(order as i8 + 1) as usize]);
                u64::from(mask & outcome != 0)
            }
            FloatToInt { signed: true } => (x as i64).cast_unsigned(),
            FloatToInt { signed: false } => x as u64,
            IntToFloat { signed: true } => rounded(signed(a) as f64),
            IntToFloat { signed: false } => rounded(a as f64),
            LeadingZeros => (a.leading_zeros() - spare).into(),
            TrailingZeros => a.trailing_zeros().min(bits).into(),
            CountOnes => a.count_ones().into(),
            SwapBytes => a.swap_bytes() >> spare,
            ReverseBits => a.reverse_bits() >> spare,
            Abs => signed(a).unsigned_abs() as u64,
            FunnelLeft => (both << (c % u64::from(bits)) >> bits) as u64,
            FunnelRight => (both >> (c % u64::from(bits))) as u64,
            Unsupported => 0,
            AddOverflows => overflows(signed(a) + signed(b)),
            SubOverflows => overflows(signed(a) - signed(b)),
            MulOverflows { signed: true } => overflows(signed(a) * signed(b)),
            MulOverflows { signed: false } => {
                u64::from((u128::from(a) * u128::from(b)) >> bits != 0)
            }
        }
    }
}
