//! Deals numbered pieces of work out to machines that do not talk to each other.

use serde::{Deserialize, Serialize};

/// One of `count` machines, counted from zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Share {
    pub index: usize,
    pub count: usize,
}

impl Share {
    pub const ALL: Self = Self { index: 0, count: 1 };

    pub fn is_first(self) -> bool {
        self.index == 0
    }

    /// For pieces that cannot be divided.
    pub fn has(self, piece: usize) -> bool {
        piece % self.count == self.index
    }

    /// Its share of one of that many pieces. Only where there are more machines than pieces do several work on one.
    pub fn of(self, piece: usize, pieces: usize) -> Option<Self> {
        if self.count <= pieces {
            return self.has(piece).then_some(Self::ALL);
        }
        let own = Self { index: self.index / pieces, count: (self.count - piece).div_ceil(pieces) };
        (self.index % pieces == piece).then_some(own)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shares_of_each_piece_make_up_the_whole() {
        for (count, pieces) in (1..8).flat_map(|count| (1..8).map(move |pieces| (count, pieces))) {
            for piece in 0..pieces {
                let own = Vec::from_iter(
                    (0..count).filter_map(|index| Share { index, count }.of(piece, pieces)),
                );
                let whole = (0..own.len().max(1)).map(|index| Share { index, count: own.len() });
                assert_eq!(own, Vec::from_iter(whole));
            }
        }
    }
}
