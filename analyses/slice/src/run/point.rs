//! Names for places in a program that mean the same in every run.

use canary_ir::{SymbolId, ValueId};
use canary_pointers::shape::LoopId;
use serde::{Deserialize, Serialize};

/// An instruction under one call stack. It is a hash of their labels, and so means the same in every run.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Point(u64);

/// A piece of code that a stub can stand for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Part {
    /// What one instruction calls.
    Call(SymbolId, ValueId),
    Loop(SymbolId, LoopId),
    /// The store of a counter that may jump ahead.
    Store(SymbolId, ValueId),
    /// An instruction whose result is a guess. There is no real code to run in its place.
    Guess(SymbolId, ValueId),
}

impl Point {
    /// The finaliser of SplitMix64.
    #[inline]
    pub fn then(self, number: u32) -> Self {
        let value = self.0.wrapping_add(u64::from(number)).wrapping_add(0x9e37_79b9_7f4a_7c15);
        let value = (value ^ value >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let value = (value ^ value >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        Self(value ^ value >> 31)
    }

    /// Stands for both, in this order.
    pub fn and(self, other: Self) -> Self {
        Self(self.then(0).0 ^ other.0)
    }
}

impl Part {
    pub fn function(self) -> SymbolId {
        match self {
            Self::Call(function, _) | Self::Store(function, _) | Self::Guess(function, _) => {
                function
            }
            Self::Loop(function, _) => function,
        }
    }
}
