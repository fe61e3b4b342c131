//! Vectors and wide integers, which lie in several registers.
//!
//! Such a value is a string of bits. It is cut one way into registers, and another way into the *lanes* that an
//! operation works on:
//!
//! ```text
//! <4 x i32>    4 lanes of 32 bits     4 registers of 32 bits
//! <16 x i8>   16 lanes of 8 bits      2 registers of 64 bits
//! i128         1 lane of 128 bits     2 registers of 64 bits
//! ```
//!
//! Each register of a result is an instruction of its own, which has all registers of the operands.

use serde::{Deserialize, Serialize};

use crate::OpaqueOp;

/// How one value is cut. The first lane and the first register have its lowest bits.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Packing {
    pub lanes: u32,
    pub lane_bits: u32,
    pub registers: u32,
    pub register_bits: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Lanes {
    /// At most three.
    pub operands: Vec<Packing>,
    pub result: Packing,
    /// Which register of the result this instruction gives.
    pub register: u32,
}

pub(crate) fn mask(bits: u32) -> u128 {
    !u128::MAX.unbounded_shl(bits)
}

/// Cuts a string of bits anew. It is in pieces of `from` bits, and this gives that `index` of its pieces of `to` bits.
pub fn recut(piece: impl Fn(u32) -> u128, from: u32, to: u32, index: u32) -> u128 {
    let start = index * to;
    let moved = |old: u32| {
        let bits = piece(old) & mask(from);
        bits >> start.saturating_sub(old * from) << (old * from).saturating_sub(start)
    };
    (start / from..(start + to).div_ceil(from)).map(moved).fold(0, |all, bits| all | bits)
        & mask(to)
}

impl Lanes {
    pub(crate) fn evaluate(&self, op: OpaqueOp, numbers: &[u64]) -> u128 {
        let Packing { lanes, lane_bits, register_bits, .. } = self.result;
        let lane = |index| match op {
            _ if index >= lanes => 0,
            OpaqueOp::Pick => self.lane(numbers, 0, self.lane(numbers, 1, index) as u32),
            _ => {
                let operands = [0, 1, 2].map(|operand| self.lane(numbers, operand, index));
                op.apply(operands, self.operands[0].lane_bits, lane_bits)
            }
        };
        recut(lane, lane_bits, register_bits, self.register)
    }

    /// Zero if the operand has no such lane.
    fn lane(&self, numbers: &[u64], operand: usize, index: u32) -> u128 {
        let Some(packing) = self.operands.get(operand).filter(|each| index < each.lanes) else {
            return 0;
        };
        let first: u32 = self.operands[..operand].iter().map(|each| each.registers).sum();
        let own = &numbers[first as usize..][..packing.registers as usize];
        let register = |index: u32| own.get(index as usize).map_or(0, |&bits| bits.into());
        recut(register, packing.register_bits, packing.lane_bits, index)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::BinaryOp;

    fn both_words(op: OpaqueOp, lane_bits: u32, numbers: [u64; 4]) -> [u128; 2] {
        let result = Packing { lanes: 128 / lane_bits, lane_bits, registers: 2, register_bits: 64 };
        let lanes = |register| Lanes { operands: vec![result; 2], result, register };
        [0, 1].map(|register| lanes(register).evaluate(op, &numbers))
    }

    #[test]
    fn a_carry_crosses_registers_and_stays_within_its_lane() {
        let (add, numbers) = (OpaqueOp::Binary(BinaryOp::Add), [u64::MAX, 0, 1, 0]);
        assert_eq!(both_words(add, 128, numbers), [0, 1]);
        assert_eq!(both_words(add, 8, numbers), [0xffff_ffff_ffff_ff00, 0]);
    }

    #[test]
    fn a_pick_takes_lanes_from_any_register() {
        assert_eq!(both_words(OpaqueOp::Pick, 8, [0xaa, 0xbb00, 9, 0])[0] & 0xffff, 0xaabb);
    }
}
