//! Sets of thread classes.

use std::ops::{BitAnd, BitOr, BitOrAssign, Sub};

use canary_pointers::points_to::ClassId;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Classes(u128);

impl Classes {
    pub const NONE: Self = Self(0);
    pub const ALL: Self = Self(u128::MAX);
    /// A later class is in no set, so only a scene of the whole program sees its threads.
    pub const CAPACITY: usize = 128;

    pub fn of(class: ClassId) -> Self {
        Self(1u128.checked_shl(class.0).unwrap_or(0))
    }

    pub fn contains(self, class: ClassId) -> bool {
        !(self & Self::of(class)).is_empty()
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn iter(self) -> impl Iterator<Item = ClassId> {
        let rest = std::iter::successors(Some(self.0), |bits| Some(bits & bits.wrapping_sub(1)));
        rest.take_while(|&bits| bits != 0).map(|bits| ClassId(bits.trailing_zeros()))
    }
}

impl BitOr for Classes {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for Classes {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

impl BitAnd for Classes {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl Sub for Classes {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

impl FromIterator<Classes> for Classes {
    fn from_iter<Sets: IntoIterator<Item = Self>>(sets: Sets) -> Self {
        sets.into_iter().fold(Self::NONE, Self::bitor)
    }
}
