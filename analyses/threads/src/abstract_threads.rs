//! Sets of abstract threads, of any size.
//!
//! Nearly every program has fewer than 128, and then a set is one number. The words after the first
//! are interned, so that a set can be copied and compared like a number all the same.

use std::ops::{BitAnd, BitOr, BitOrAssign, Sub};

use canary_pointers::points_to::AbstractThreadId;
use internment::Intern;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct AbstractThreads {
    first: u128,
    /// The last word is not zero.
    rest: Option<Intern<Vec<u128>>>,
}

/// An interned value hashes by its address, which would make the order of a map differ between runs.
impl std::hash::Hash for AbstractThreads {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.words().for_each(|word| word.hash(state));
    }
}

impl AbstractThreads {
    pub const NONE: Self = Self { first: 0, rest: None };

    pub fn of(abstract_thread: AbstractThreadId) -> Self {
        let (index, bit) =
            ((abstract_thread.0 / u128::BITS) as usize, 1 << (abstract_thread.0 % u128::BITS));
        match index {
            0 => Self { first: bit, rest: None },
            _ => Self::with(0, std::iter::repeat_n(0, index - 1).chain([bit]).collect()),
        }
    }

    fn with(first: u128, mut rest: Vec<u128>) -> Self {
        rest.truncate(rest.iter().rposition(|&word| word != 0).map_or(0, |last| last + 1));
        Self { first, rest: (!rest.is_empty()).then(|| Intern::new(rest)) }
    }

    fn rest(self) -> &'static [u128] {
        self.rest.map_or(&[], |rest| rest.as_ref())
    }

    fn words(self) -> impl Iterator<Item = u128> {
        std::iter::once(self.first).chain(self.rest().iter().copied())
    }

    fn word(self, index: usize) -> u128 {
        self.words().nth(index).unwrap_or(0)
    }

    #[inline]
    fn combine(self, other: Self, op: impl Fn(u128, u128) -> u128) -> Self {
        let first = op(self.first, other.first);
        match self.rest().len().max(other.rest().len()) {
            0 => Self { first, rest: None },
            last => Self::with(
                first,
                (1..=last).map(|index| op(self.word(index), other.word(index))).collect(),
            ),
        }
    }

    pub fn contains(self, abstract_thread: AbstractThreadId) -> bool {
        self.word((abstract_thread.0 / u128::BITS) as usize) >> (abstract_thread.0 % u128::BITS) & 1
            == 1
    }

    pub fn is_empty(self) -> bool {
        self == Self::NONE
    }

    pub fn iter(self) -> impl Iterator<Item = AbstractThreadId> {
        self.words().zip(0..).flat_map(|(word, index)| {
            let rest = std::iter::successors(Some(word), |bits| Some(bits & bits.wrapping_sub(1)));
            rest.take_while(|&bits| bits != 0)
                .map(move |bits| AbstractThreadId(index * u128::BITS + bits.trailing_zeros()))
        })
    }
}

impl BitOr for AbstractThreads {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        self.combine(other, |a, b| a | b)
    }
}

impl BitOrAssign for AbstractThreads {
    fn bitor_assign(&mut self, other: Self) {
        *self = *self | other;
    }
}

impl BitAnd for AbstractThreads {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        self.combine(other, |a, b| a & b)
    }
}

impl Sub for AbstractThreads {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.combine(other, |a, b| a & !b)
    }
}

impl FromIterator<AbstractThreads> for AbstractThreads {
    fn from_iter<Sets: IntoIterator<Item = Self>>(sets: Sets) -> Self {
        sets.into_iter().fold(Self::NONE, Self::bitor)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn set(members: &[u32]) -> AbstractThreads {
        members.iter().map(|&member| AbstractThreads::of(AbstractThreadId(member))).collect()
    }

    #[test]
    fn members_after_the_first_word_count_like_any_other() {
        let (one, other) = (set(&[3, 128, 700]), set(&[127, 700]));
        assert_eq!(
            Vec::from_iter((one | other).iter().map(|abstract_thread| abstract_thread.0)),
            [3, 127, 128, 700]
        );
        assert_eq!((one & other, one - other), (set(&[700]), set(&[3, 128])));
        assert!(
            one.contains(AbstractThreadId(128))
                && !other.contains(AbstractThreadId(128))
                && (one - one).is_empty()
        );
    }
}
