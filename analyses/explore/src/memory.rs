//! The objects of a run. A copy of the memory shares each one until it is written.
//!
//! An address is an arena, an object's number in it, and an offset. Each thread has its own arena, so
//! no address depends on the order in which threads allocate. Each object lies in the middle of a range
//! of its own, so an address that has left its object still names it.

use std::ops::Range;
use std::rc::Rc;

use canary_ir::SymbolId;
use canary_models::Contents;

use crate::fault::{Note, Site, StackId, ThreadId};

const OFFSET_BITS: u32 = 31;
const NUMBER_BITS: u32 = 24;
const MIDDLE: u64 = 1 << 29;
pub const LARGEST_OBJECT: u64 = 1 << 30;
pub const MOST_THREADS: usize = 254;
/// In bytes, for one run.
const MOST_MEMORY: u64 = 3 << 30;
const OVERHEAD: u64 = 200;

/// What memory holds until it is written. No object has it as an address.
pub const POISON: u64 = 0xaaaa_aaaa_aaaa_aaaa;

/// A byte's tag says that it is a plain number, an input that is not read yet, or else a byte of a term.
pub const PLAIN: u32 = 0;
pub const UNKNOWN: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    Code(SymbolId),
    Constant,
    Global,
    Heap,
    Stack,
    /// What lies outside the program, such as `stdout` or what an unknown function returns.
    Foreign,
}

#[derive(Clone, Copy)]
pub struct Birth {
    pub site: Site,
    /// A stack slot has none, since it would slow down each call.
    pub stack: Option<StackId>,
    pub time: u64,
}

#[derive(Clone)]
pub struct Object {
    pub bytes: Vec<u8>,
    /// Empty while all are [`PLAIN`].
    pub tags: Vec<u32>,
    pub storage: Storage,
    /// What it grows by, if its size is not known.
    pub grows: Option<Contents>,
    /// Whether no other thread can know of it, or none may write it.
    pub is_private: bool,
    pub birth: Option<Birth>,
    /// How it has ended, and the epoch of that thread.
    pub death: Option<Box<(Note, u32)>>,
    /// If only some parts of it have ended, as `munmap` can do, their offsets.
    pub dead_parts: Vec<Range<u64>>,
    /// The function that has left its [`UNKNOWN`] bytes, if they are made up and no real input.
    pub maker: Option<SymbolId>,
}

#[derive(Clone, Default)]
pub struct Memory {
    arenas: Vec<Vec<Rc<Object>>>,
    size: u64,
}

/// The address at which the object that `address` names starts.
pub fn start_of(address: u64) -> u64 {
    address >> OFFSET_BITS << OFFSET_BITS | MIDDLE
}

/// An address before the start gives a huge offset.
pub fn offset_of(address: u64) -> u64 {
    address.wrapping_sub(start_of(address))
}

/// No object is in the range of the null pointer.
pub fn address_of(symbol: SymbolId) -> u64 {
    (u64::from(symbol.0) + 1) << OFFSET_BITS | MIDDLE
}

pub fn symbol_at(address: u64) -> Option<SymbolId> {
    let (arena, number) = split(address);
    (arena == 0 && number > 0).then(|| SymbolId(number as u32 - 1))
}

/// The thread that has made the object.
pub fn owner_of(address: u64) -> Option<ThreadId> {
    split(address).0.checked_sub(1)
}

/// The first object of a thread, which stands for it.
pub fn handle_of(thread: ThreadId) -> u64 {
    (thread as u64 + 1) << (OFFSET_BITS + NUMBER_BITS) | MIDDLE
}

fn split(address: u64) -> (usize, usize) {
    let number = address >> OFFSET_BITS;
    ((number >> NUMBER_BITS) as usize, (number & ((1 << NUMBER_BITS) - 1)) as usize)
}

impl Object {
    pub fn new(storage: Storage, size: u64, contents: Contents) -> Self {
        let mut object = Self {
            bytes: Vec::new(),
            tags: Vec::new(),
            storage,
            grows: None,
            is_private: matches!(storage, Storage::Stack | Storage::Constant | Storage::Code(_)),
            birth: None,
            death: None,
            dead_parts: Vec::new(),
            maker: None,
        };
        object.extend(size, contents);
        object
    }

    pub fn open(storage: Storage, contents: Contents) -> Self {
        Self { grows: Some(contents), ..Self::new(storage, 0, contents) }
    }

    pub fn size(&self) -> u64 {
        self.bytes.len() as u64
    }

    pub fn extend(&mut self, size: u64, contents: Contents) {
        let (old, size) = (self.bytes.len(), size as usize);
        self.bytes.resize(size, if contents == Contents::Uninitialized { POISON as u8 } else { 0 });
        if contents == Contents::Unknown || !self.tags.is_empty() {
            self.tags.resize(old, PLAIN);
            self.tags.resize(size, if contents == Contents::Unknown { UNKNOWN } else { PLAIN });
        }
    }

    /// How the byte at that offset has ended.
    pub fn death_at(&self, offset: u64) -> Option<(Note, u32)> {
        let is_dead =
            self.dead_parts.is_empty() || self.dead_parts.iter().any(|part| part.contains(&offset));
        if is_dead { self.death.as_deref().copied() } else { None }
    }

    pub fn tag(&self, offset: usize) -> u32 {
        self.tags.get(offset).copied().unwrap_or(PLAIN)
    }

    /// Whether the bytes are there, and can be used as they are.
    #[inline]
    pub fn is_plain(&self, offset: u64, size: u64) -> bool {
        self.death.is_none()
            && offset < self.size()
            && offset + size <= self.size()
            && (self.tags.is_empty()
                || self.tags[offset as usize..][..size as usize].iter().all(|&tag| tag == PLAIN))
    }

    #[inline]
    pub fn number(&self, offset: u64, size: u64) -> u64 {
        let bytes = &self.bytes[offset as usize..];
        match bytes.first_chunk() {
            Some(word) => u64::from_le_bytes(*word) & (u64::MAX >> (64 - 8 * size)),
            None => {
                bytes[..size as usize].iter().rev().fold(0, |all, &byte| all << 8 | u64::from(byte))
            }
        }
    }

    #[inline]
    pub fn set_number(&mut self, offset: u64, size: u64, number: u64) {
        let (to, from) = (&mut self.bytes[offset as usize..], number.to_le_bytes());
        match size {
            8 => to[..8].copy_from_slice(&from),
            4 => to[..4].copy_from_slice(&from[..4]),
            1 => to[0] = from[0],
            _ => to[..size as usize].copy_from_slice(&from[..size as usize]),
        }
    }
}

impl Memory {
    #[inline]
    pub fn find(&self, address: u64) -> Option<&Object> {
        let (arena, number) = split(address);
        self.arenas.get(arena)?.get(number).map(Rc::as_ref)
    }

    /// Unlike [`Self::find`], it gives nothing in the range of the null pointer.
    pub fn object(&self, address: u64) -> Option<&Object> {
        if address >> OFFSET_BITS == 0 { None } else { self.find(address) }
    }

    /// `address` names an object.
    #[inline]
    pub fn get(&self, address: u64) -> &Object {
        let (arena, number) = split(address);
        &self.arenas[arena][number]
    }

    #[inline]
    pub fn get_mut(&mut self, address: u64) -> &mut Object {
        let (arena, number) = split(address);
        Rc::make_mut(&mut self.arenas[arena][number])
    }

    /// Counts the bytes, unless they are too many.
    pub fn reserve(&mut self, bytes: u64) -> Option<()> {
        (bytes <= LARGEST_OBJECT && self.size + bytes <= MOST_MEMORY).then(|| self.size += bytes)
    }

    /// Its bytes have been reserved. The globals have no owner.
    pub fn add(&mut self, owner: Option<ThreadId>, object: Object) -> Option<u64> {
        self.reserve(OVERHEAD)?;
        let arena = owner.map_or(0, |thread| thread + 1);
        if self.arenas.len() <= arena {
            self.arenas.resize_with(arena + 1, Vec::new);
        }
        let number =
            Some(self.arenas[arena].len() as u64).filter(|number| number >> NUMBER_BITS == 0)?;
        self.arenas[arena].push(Rc::new(object));
        Some(((arena as u64) << NUMBER_BITS | number) << OFFSET_BITS | MIDDLE)
    }

    /// Gives up the bytes of an object that has ended.
    pub fn discard(&mut self, address: u64) {
        self.size = self.size.saturating_sub(self.get(address).size());
        let object = self.get_mut(address);
        (object.bytes, object.tags, object.grows) = (Vec::new(), Vec::new(), None);
    }
}
