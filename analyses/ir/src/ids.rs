//! Typed indices, and the table that owns what they name.

use std::marker::PhantomData;
use std::ops::{Index, IndexMut};

use serde::{Deserialize, Serialize};

/// A dense index into one [`Table`].
pub trait Id: Copy {
    fn new(index: usize) -> Self;
    fn index(self) -> usize;
}

/// Declares a `u32` newtype that implements [`Id`], and prints as `$prefix` and its number.
#[macro_export]
macro_rules! id {
    ($(#[$attribute:meta])* $name:ident, $prefix:literal) => {
        $(#[$attribute])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub u32);

        impl $crate::Id for $name {
            fn new(index: usize) -> Self {
                Self(u32::try_from(index).expect("a table holds fewer than 2^32 entries"))
            }

            #[inline]
            fn index(self) -> usize {
                self.0 as usize
            }
        }

        impl std::fmt::Debug for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                write!(f, "{}{}", $prefix, self.0)
            }
        }
    };
}

id!(
    /// A function or a global variable.
    #[derive(Serialize, Deserialize)]
    SymbolId, "s"
);
id!(
    /// An instruction of one function, and the value that it gives.
    #[derive(Serialize, Deserialize)]
    ValueId, "v"
);
id!(
    /// A basic block of one function.
    #[derive(Serialize, Deserialize)]
    BlockId, "b"
);
id!(
    /// The shape of a piece of memory.
    #[derive(Serialize, Deserialize)]
    LayoutId, "t"
);
id!(
    /// A place in the source.
    #[derive(Serialize, Deserialize)]
    LocationId, "l"
);
id!(
    /// A name or a path.
    #[derive(Serialize, Deserialize)]
    StringId, "n"
);

/// A vector that only `I` can index.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Table<I, T> {
    items: Vec<T>,
    key: PhantomData<I>,
}

impl<I: Id, T> Table<I, T> {
    pub fn push(&mut self, item: T) -> I {
        self.items.push(item);
        I::new(self.items.len() - 1)
    }

    pub fn len(&self) -> usize {
        self.items.len()
    }

    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    /// The id that the next `push` will return.
    pub fn next_id(&self) -> I {
        I::new(self.items.len())
    }

    pub fn get(&self, id: I) -> Option<&T> {
        self.items.get(id.index())
    }

    pub fn ids(&self) -> impl DoubleEndedIterator<Item = I> + use<I, T> {
        (0..self.items.len()).map(I::new)
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (I, &T)> {
        self.items.iter().enumerate().map(|(index, item)| (I::new(index), item))
    }

    pub fn values(&self) -> &[T] {
        &self.items
    }

    pub fn into_values(self) -> Vec<T> {
        self.items
    }

    pub fn values_mut(&mut self) -> &mut [T] {
        &mut self.items
    }
}

impl<I, T> Default for Table<I, T> {
    fn default() -> Self {
        Vec::new().into()
    }
}

impl<I, T> From<Vec<T>> for Table<I, T> {
    fn from(items: Vec<T>) -> Self {
        Self { items, key: PhantomData }
    }
}

impl<I, T> FromIterator<T> for Table<I, T> {
    fn from_iter<Items: IntoIterator<Item = T>>(items: Items) -> Self {
        Vec::from_iter(items).into()
    }
}

impl<I: Id, T> Index<I> for Table<I, T> {
    type Output = T;

    fn index(&self, id: I) -> &T {
        &self.items[id.index()]
    }
}

impl<I: Id, T> IndexMut<I> for Table<I, T> {
    fn index_mut(&mut self, id: I) -> &mut T {
        &mut self.items[id.index()]
    }
}
