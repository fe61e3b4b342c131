//! The objects of one run, and what has been written to each.
//!
//! An address is an object's number and an offset. Objects have no bounds, and hold only the extents
//! that were written, so a buffer of any size, or of an unknown size, costs nothing to make or to fill.

use std::ops::Range;

use canary_ir::SymbolId;

use super::inputs::Value;
use super::trace::{Note, ThreadId};

/// No small number, and no number that is packed into a word, looks like an address.
const FIRST_ADDRESS: u64 = 0x5a00_0000 << 32;
/// The offset at which an object starts. A header may lie before it.
pub const START: u32 = 1 << 24;

/// What a pointer is until it is written. No object has it as an address.
pub const UNSET: u64 = 0xaaaa_aaaa_aaaa_aaaa;
/// An address this near to null, or to an unset pointer, has come from that.
pub const NEAR: u64 = 1 << 24;
/// In place of a stub's number: a function without a body was given the memory.
pub const UNKNOWN_CALLEE: u32 = u32::MAX;
/// The origin of bytes that are guesses. No other origin has this number.
pub const GUESSED: u32 = u32::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ObjectId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    pub object: ObjectId,
    pub offset: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    Code(SymbolId),
    Constant(SymbolId),
    Global(SymbolId),
    Heap,
    Stack,
    /// What a stub or a function without a body has returned a pointer to.
    Foreign,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    /// The bytes of the value, from this one on.
    Scalar(u8),
    /// The lowest byte of the value, again and again.
    Repeated,
    /// Inputs that nothing has read yet.
    Unknown,
    Unset,
    /// What the definition of a global says.
    Initial,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    pub start: u32,
    pub end: u32,
    pub content: Content,
    pub value: Value,
    /// When it was written, in steps.
    pub time: u32,
    /// A stub that may have written it, counted from one, where the time does not tell.
    pub stub: u32,
}

/// The threads that may be able to get to an object. Threads whose numbers are 128 apart are not told apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Audience(u128);

impl Audience {
    pub const ALL: Self = Self(u128::MAX);
    pub const NONE: Self = Self(0);

    pub fn of(thread: ThreadId) -> Self {
        Self(1 << (thread % 128))
    }

    pub fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub fn meets(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub fn has(self, other: Self) -> bool {
        self.with(other) == self
    }
}

#[derive(Clone)]
pub struct Object {
    pub storage: Storage,
    /// Whether a global or a thread's argument leads to it.
    pub is_published: bool,
    pub audience: Audience,
    pub birth: Note,
    pub death: Option<Box<Note>>,
    /// If only some parts of it have ended, as `munmap` can do, those and their ends.
    pub dead_parts: Vec<(Range<u32>, Note)>,
    /// In bytes, if that is known.
    pub size: Option<u32>,
    /// What lies between the extents.
    background: Extent,
    /// In order, and without overlap.
    extents: Vec<Extent>,
}

#[derive(Clone, Default)]
pub struct Memory(Vec<Object>);

impl Address {
    pub fn start(object: ObjectId) -> Self {
        Self { object, offset: START }
    }

    pub fn plus(self, bytes: u32) -> Self {
        Self { offset: self.offset.saturating_add(bytes), ..self }
    }

    pub fn bits(self) -> u64 {
        FIRST_ADDRESS + (u64::from(self.object.0) << 32) + u64::from(self.offset)
    }
}

impl From<Address> for Value {
    fn from(address: Address) -> Self {
        address.bits().into()
    }
}

impl Extent {
    /// An extent of all offsets.
    pub fn of(content: Content, value: Value, time: u32) -> Self {
        Self { start: 0, end: u32::MAX, content, value, time, stub: 0 }
    }

    pub fn at(self, start: u32, size: u32) -> Self {
        Self { start, end: start.saturating_add(size), ..self }
    }

    fn clipped(mut self, start: u32, end: u32) -> Self {
        if let Content::Scalar(first) = &mut self.content {
            *first += start.saturating_sub(self.start) as u8;
        }
        Self { start: start.max(self.start), end: end.min(self.end), ..self }
    }
}

impl Object {
    pub fn new(storage: Storage, background: Extent, birth: Note) -> Self {
        let is_published = matches!(storage, Storage::Global(_));
        Self {
            storage,
            is_published,
            audience: if is_published { Audience::ALL } else { Audience::of(birth.thread) },
            birth,
            death: None,
            dead_parts: Vec::new(),
            size: None,
            background,
            extents: Vec::new(),
        }
    }

    /// How the byte at that offset has ended.
    pub fn death_at(&self, offset: u32) -> Option<Note> {
        if self.dead_parts.is_empty() {
            return self.death.as_deref().copied();
        }
        self.dead_parts.iter().find(|part| part.0.contains(&offset)).map(|part| part.1)
    }

    /// What holds the byte at `start`, cut down to `start..end`. It may end sooner.
    #[inline]
    pub fn piece(&self, start: u32, end: u32) -> Extent {
        match self.extents.get(self.extents.partition_point(|extent| extent.end <= start)) {
            Some(extent) if extent.start <= start => extent.clipped(start, end),
            next => Extent {
                start,
                end: next.map_or(end, |next| next.start.min(end)),
                ..self.background
            },
        }
    }

    /// All that holds `start..end`, in order.
    pub fn pieces(&self, start: u32, end: u32) -> impl Iterator<Item = Extent> {
        let piece = move |start: u32| (start < end).then(|| self.piece(start, end));
        std::iter::successors(piece(start), move |last| piece(last.end))
    }

    #[inline]
    pub fn write(&mut self, new: Extent) {
        let first = self.extents.partition_point(|extent| extent.end <= new.start);
        match self.extents.get_mut(first) {
            Some(old) if (old.start, old.end) == (new.start, new.end) => *old = new,
            Some(old) if old.start < new.end => self.replace(&[new]),
            _ => self.extents.insert(first, new),
        }
    }

    /// Writes extents that lie next to each other.
    pub fn replace(&mut self, new: &[Extent]) {
        let (Some(head), Some(tail)) = (new.first(), new.last()) else { return };
        let first = self.extents.partition_point(|extent| extent.end <= head.start);
        let last = self.extents.partition_point(|extent| extent.start < tail.end).max(first);
        let old = &self.extents[first..last];
        let before =
            old.first().filter(|old| old.start < head.start).map(|old| old.clipped(0, head.start));
        let after =
            old.last().filter(|old| old.end > tail.end).map(|old| old.clipped(tail.end, u32::MAX));
        self.extents
            .splice(first..last, before.into_iter().chain(new.iter().copied()).chain(after));
    }

    /// The steps that it is worth to make room for a new extent there. It is zero but in a large table.
    #[inline]
    pub fn cost_of_room(&self, start: u32) -> u32 {
        const FEW_EXTENTS: usize = 4096;
        const EXTENTS_IN_A_STEP: usize = 64;
        if self.extents.len() < FEW_EXTENTS {
            return 0;
        }
        let later = &self.extents[self.extents.partition_point(|extent| extent.start < start)..];
        let is_there = later.first().is_some_and(|next| next.start == start);
        if is_there { 0 } else { (later.len() / EXTENTS_IN_A_STEP) as u32 }
    }

    /// Forgets all that was written.
    pub fn reset(&mut self, background: Extent) {
        (self.background, self.extents) = (background, Vec::new());
    }
}

impl Memory {
    pub fn add(&mut self, object: Object) -> Address {
        self.0.push(object);
        Address::start(ObjectId(self.0.len() as u32 - 1))
    }

    /// `None` if the number is no address of an object.
    #[inline]
    pub fn address(&self, bits: u64) -> Option<Address> {
        let object = bits.wrapping_sub(FIRST_ADDRESS) >> 32;
        let address = Address { object: ObjectId(object as u32), offset: bits as u32 };
        (object < self.0.len() as u64 && address.offset < u32::MAX - 8).then_some(address)
    }

    /// Lets those threads get to the object that `bits` is an address of, and to all that it leads to.
    pub fn publish(&mut self, bits: u64, audience: Audience, current: impl Fn(Value) -> u64) {
        let is_hidden = |memory: &Self, at: &Address| {
            let object = &memory[at.object];
            let is_reached = object.is_published && object.audience.has(audience);
            !is_reached && !matches!(object.storage, Storage::Code(_) | Storage::Constant(_))
        };
        let mut pending = Vec::from_iter(self.address(bits).filter(|at| is_hidden(self, at)));
        while let Some(at) = pending.pop() {
            if is_hidden(self, &at) {
                let object = &mut self[at.object];
                (object.is_published, object.audience) = (true, object.audience.with(audience));
                let words =
                    self[at.object].extents.iter().filter(|extent| extent.end - extent.start == 8);
                let targets = words.filter_map(|word| self.address(current(word.value)));
                pending.extend(targets.filter(|at| is_hidden(self, at)));
            }
        }
    }
}

impl std::ops::Index<ObjectId> for Memory {
    type Output = Object;

    #[inline]
    fn index(&self, id: ObjectId) -> &Object {
        &self.0[id.0 as usize]
    }
}

impl std::ops::IndexMut<ObjectId> for Memory {
    #[inline]
    fn index_mut(&mut self, id: ObjectId) -> &mut Object {
        &mut self.0[id.0 as usize]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn zeroed() -> Object {
        Object::new(Storage::Heap, Extent::of(Content::Repeated, 0.into(), 0), Note::EXAMPLE)
    }

    fn byte_at(object: &Object, offset: u32) -> u8 {
        let piece = object.piece(offset, offset + 1);
        match piece.content {
            Content::Scalar(first) => piece.value.bits.to_le_bytes()[usize::from(first)],
            _ => piece.value.bits as u8,
        }
    }

    #[test]
    fn overlapping_writes_leave_what_an_array_of_bytes_would() {
        let mut random = fastrand::Rng::with_seed(2);
        let (mut object, mut bytes) = (zeroed(), [0u8; 96]);
        for _ in 0..2000 {
            let (start, number) = (random.usize(..64), random.u64(..));
            let (content, size) = match random.u8(..4) {
                0 => (Content::Repeated, random.usize(1..32)),
                _ => (Content::Scalar(0), 1 << random.u8(..4)),
            };
            object.write(Extent::of(content, number.into(), 0).at(start as u32, size as u32));
            for (index, byte) in bytes[start..start + size].iter_mut().enumerate() {
                *byte = number.to_le_bytes()[if content == Content::Repeated { 0 } else { index }];
            }
            assert!((0..).zip(bytes).all(|(offset, byte)| byte_at(&object, offset) == byte));
        }
    }

    #[test]
    fn only_a_new_extent_before_many_others_costs_steps() {
        let mut table = zeroed();
        for index in 1..=6400 {
            table.write(Extent::of(Content::Scalar(0), 1.into(), 0).at(8 * index, 8));
        }
        assert_eq!([0, 8, 8 * 6401].map(|start| table.cost_of_room(start)), [100, 0, 0]);
    }

    #[test]
    fn publishing_follows_the_pointers_in_an_object() {
        let mut memory = Memory::default();
        let [outer, inner, other] = [0; 3].map(|_| memory.add(zeroed()));
        memory[outer.object].write(Extent::of(Content::Scalar(0), inner.into(), 0).at(START, 8));
        memory.publish(outer.plus(16).bits(), Audience::of(1), |value| value.bits);
        assert_eq!(memory[inner.object].audience, Audience::of(0).with(Audience::of(1)));
        assert_eq!(
            [outer, inner, other].map(|at| memory[at.object].is_published),
            [true, true, false]
        );
    }
}
