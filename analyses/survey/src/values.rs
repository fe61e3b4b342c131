//! What the survey knows of a pointer.

use canary_pointers::points_to::ObjectId;

/// A longer path is too weak as evidence that two threads mean one object.
const MOST_STEPS: usize = 3;

/// An anchor, and the offsets of the pointers that lead on from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Path {
    length: u8,
    pub root: ObjectId,
    steps: [i32; MOST_STEPS],
}

impl Path {
    pub fn of(root: ObjectId) -> Self {
        Self { root, steps: [0; MOST_STEPS], length: 0 }
    }

    pub fn then(mut self, offset: i32) -> Option<Self> {
        *self.steps.get_mut(usize::from(self.length))? = offset;
        self.length += 1;
        Some(self)
    }

    /// Whether `longer` goes through the pointer that this path leads to.
    pub fn leads_to(self, longer: Self) -> bool {
        let length = usize::from(self.length);
        self.root == longer.root
            && self.length <= longer.length
            && self.steps[..length] == longer.steps[..length]
    }

    pub fn first_step(self) -> i32 {
        self.steps[0]
    }

    /// The path without its last step.
    pub fn owner(mut self) -> Self {
        self.length = self.length.saturating_sub(1);
        self.steps[usize::from(self.length)] = 0;
        self
    }

    pub fn is_root(self) -> bool {
        self.length == 0
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Value {
    /// The anchor that it points into.
    pub anchor: Option<ObjectId>,
    /// The loads that gave it.
    pub path: Option<Path>,
    /// From the start of the anchor, or else from what the path leads to.
    pub offset: i32,
    /// Whether a frame on the stack made the object, or the one that it was loaded from.
    pub is_fresh: bool,
    /// Whether it points into some element of an array.
    pub is_element: bool,
}

impl Value {
    pub fn object(self) -> Option<Path> {
        self.anchor.map(Path::of).or(self.path)
    }

    /// The path of the pointer that is stored where this one points.
    pub fn pointee(self) -> Option<Path> {
        self.object()?.then(self.offset)
    }

    pub fn is_known(self) -> bool {
        self != Self::default()
    }
}
