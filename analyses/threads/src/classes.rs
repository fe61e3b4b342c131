//! Sets of abstract threads, of any size.
//!
//! Nearly every program has fewer than 128, and then a set is one number. The words after the first
//! are interned, so that a set can be copied and compared like a number all the same.

use std::ops::{BitAnd, BitOr, BitOrAssign, Sub};

use canary_pointers::points_to::ClassId;
use internment::Intern;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Classes {
    first: u128,
    /// The last word is not zero.
    rest: Option<Intern<Vec<u128>>>,
}

/// An interned value hashes by its address, which would make the order of a map differ between runs.
impl std::hash::Hash for Classes {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.words().for_each(|word| word.hash(state));
    }
}

impl Classes {
    pub const NONE: Self = Self { first: 0, rest: None };

    pub fn of(class: ClassId) -> Self {
        let (index, bit) = ((class.0 / u128::BITS) as usize, 1 << (class.0 % u128::BITS));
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

    pub fn contains(self, class: ClassId) -> bool {
        self.word((class.0 / u128::BITS) as usize) >> (class.0 % u128::BITS) & 1 == 1
    }

    pub fn is_empty(self) -> bool {
        self == Self::NONE
    }

    pub fn iter(self) -> impl Iterator<Item = ClassId> {
        self.words().zip(0..).flat_map(|(word, index)| {
            let rest = std::iter::successors(Some(word), |bits| Some(bits & bits.wrapping_sub(1)));
            rest.take_while(|&bits| bits != 0)
                .map(move |bits| ClassId(index * u128::BITS + bits.trailing_zeros()))
        })
    }
}

impl BitOr for Classes {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        self.combine(other, |a, b| a | b)
    }
}

impl BitOrAssign for Classes {
    fn bitor_assign(&mut self, other: Self) {
        *self = *self | other;
    }
}

impl BitAnd for Classes {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        self.combine(other, |a, b| a & b)
    }
}

impl Sub for Classes {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.combine(other, |a, b| a & !b)
    }
}

impl FromIterator<Classes> for Classes {
    fn from_iter<Sets: IntoIterator<Item = Self>>(sets: Sets) -> Self {
        sets.into_iter().fold(Self::NONE, Self::bitor)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn set(members: &[u32]) -> Classes {
        members.iter().map(|&member| Classes::of(ClassId(member))).collect()
    }

    #[test]
    fn members_after_the_first_word_count_like_any_other() {
        let (one, other) = (set(&[3, 128, 700]), set(&[127, 700]));
        assert_eq!(Vec::from_iter((one | other).iter().map(|class| class.0)), [3, 127, 128, 700]);
        assert_eq!((one & other, one - other), (set(&[700]), set(&[3, 128])));
        assert!(
            one.contains(ClassId(128)) && !other.contains(ClassId(128)) && (one - one).is_empty()
        );
    }
}
