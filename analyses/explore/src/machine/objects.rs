//! How objects begin and end, and what is done to many of their bytes at once.

use canary_ir::{Operand, Order, SymbolId, Type};
use canary_models::Contents;
use smallvec::SmallVec;

use super::access::Pointer;
use super::inputs::SOME_VALUES;
use super::{Flow, Machine, Span, Status, Stop, Value};
use crate::fault::{Cut, FaultKind, Note, Site, Verb};
use crate::hash_of;
use crate::memory::{
    Birth, LARGEST_OBJECT, Object, Storage, UNKNOWN, address_of, offset_of, owner_of, start_of,
};

/// A larger object loses its contents when it ends, and so a use of it ends its thread.
const LARGEST_REMAINS: u64 = 1 << 16;
/// The same, on a stack or before there are threads.
const SMALL_REMAINS: u64 = 256;
/// An object of no known size has this much room before it, for a header that a stand-in keeps there.
const HEADER: u64 = 16;

const TOO_MUCH: Stop = Stop::Cut(Cut::Memory);

/// All that the object of `address` could cover.
pub fn whole(address: u64) -> Span {
    Span::new(start_of(address), LARGEST_OBJECT, true)
}

impl Machine<'_, '_> {
    pub(super) fn add_object(&mut self, object: Object) -> Flow<u64> {
        let size = object.size();
        let address = self.state.memory.add(Some(self.me.id), object).ok_or(TOO_MUCH)?;
        self.add_to_hash(hash_of([address, size]));
        Ok(address)
    }

    pub(super) fn allocate(&mut self, size: Option<u64>, contents: Contents) -> Flow<u64> {
        let size = if self.frame().body.is_stand_in() { None } else { size };
        self.state.memory.reserve(size.unwrap_or(0)).ok_or(TOO_MUCH)?;
        self.state.steps += size.unwrap_or(0) / 256;
        let mut object = match size {
            Some(size) => Object::new(Storage::Heap, size, contents),
            None => Object::open(Storage::Heap, contents),
        };
        object.maker = self.maker;
        let site = self.site();
        object.birth =
            Some(Birth { site, stack: Some(self.stack_at(site)), time: self.state.steps });
        Ok(self.add_object(object)? + if size.is_none() { HEADER } else { 0 })
    }

    pub(super) fn grow(&mut self, address: u64, size: u64, contents: Contents) -> Flow {
        let added = size - self.state.memory.get(address).size();
        self.state.memory.reserve(added).ok_or(TOO_MUCH)?;
        self.state.memory.get_mut(address).extend(size, contents);
        Ok(())
    }

    pub(super) fn birth_note(&mut self, address: u64) -> Option<Note> {
        let Birth { site, stack, time } = self.state.memory.get(address).birth?;
        let stack = stack.unwrap_or_else(|| self.tables.stacks.push(None, site));
        Some(Note {
            thread: owner_of(address)?,
            verb: Verb::Allocates,
            stack,
            pointer: Operand::Value(site.1),
            time,
        })
    }

    pub(super) fn thread_local(&mut self, symbol: SymbolId) -> u64 {
        if let Some(known) = self.me.locals.get(&address_of(symbol)) {
            return known.bits;
        }
        let copy = self.state.memory.get(address_of(symbol)).clone();
        // Out of memory, the next allocation ends the run.
        let address = self.add_object(copy).unwrap_or(address_of(symbol));
        self.me.locals.insert(address_of(symbol), address.into());
        address
    }

    /// Whether there is an object to free.
    pub(super) fn can_free(&mut self, at: Pointer) -> Flow<bool> {
        let address = self.decide(at.value, 2);
        let Some(object) = self.state.memory.object(address) else {
            return if address == 0 { Ok(false) } else { Err(self.bad_pointer(at, Verb::Frees)) };
        };
        match (object.storage, object.death.as_deref().copied()) {
            (Storage::Heap | Storage::Foreign, Some(death)) => {
                self.meet_death(FaultKind::DoubleFree, death, Verb::Frees, at.operand);
                Ok(false)
            }
            (Storage::Heap | Storage::Foreign, None) => Ok(true),
            // The runtime's own streams are closed.
            (Storage::Global, _) if object.grows.is_some() => Ok(false),
            _ => Err(Stop::Cut(Cut::Unsupported)),
        }
    }

    pub(super) fn free(&mut self, at: Pointer) -> Flow {
        if self.can_free(at)? {
            self.end_object(self.site(), at.value.bits, Verb::Frees, at.operand);
        }
        Ok(())
    }

    /// Ends those bytes of a mapping.
    pub(super) fn unmap(&mut self, at: Pointer, length: u64) {
        let address = self.decide(at.value, 2);
        let Some(object) =
            self.state.memory.object(address).filter(|object| object.storage == Storage::Heap)
        else {
            return;
        };
        let part = offset_of(address)..offset_of(address).saturating_add(length).min(object.size());
        self.find_races(
            self.site(),
            Span::new(address, part.end.saturating_sub(part.start), true),
            Verb::Frees,
            at.operand,
            Order::Plain,
        );
        let death = (self.note(Verb::Frees, at.operand), self.me.clocks.epoch());
        self.add_to_hash(hash_of([address, length]));
        let object = self.state.memory.get_mut(address);
        object.death = Some(Box::new(death));
        object.dead_parts.push(part);
    }

    pub(super) fn reallocate(&mut self, at: Pointer, size: Option<u64>) -> Flow<u64> {
        let is_live = self.can_free(at)?;
        // The stand-ins of strings copy no characters.
        let contents =
            if self.frame().body.is_stand_in() { Contents::Zero } else { Contents::Uninitialized };
        let (old, new) = (at.value.bits, self.allocate(size, contents)?);
        if is_live {
            let mut kept = self.state.memory.get(old).size().saturating_sub(offset_of(old));
            match self.state.memory.get(new).grows {
                Some(contents) => self.grow(new, offset_of(new) + kept, contents)?,
                None => kept = kept.min(size.unwrap_or(0)),
            }
            self.move_bytes(new, old, kept);
            self.end_object(self.site(), old, Verb::Frees, at.operand);
        }
        Ok(new)
    }

    pub(super) fn end_object(&mut self, site: Site, address: u64, verb: Verb, pointer: Operand) {
        let (start, size) = (start_of(address), self.state.memory.get(address).size());
        if self.state.has_threads {
            self.find_races(site, Span::new(start, size, true), verb, pointer, Order::Plain);
        }
        let death = (self.note_at(site, verb, pointer), self.me.clocks.epoch());
        if verb == Verb::Frees && self.state.has_threads && !self.is_point(site) {
            self.trace(death.0);
        }
        self.state.memory.get_mut(address).death = Some(Box::new(death));
        self.add_to_hash(hash_of([start]));
        if verb == Verb::Frees {
            self.state.shadow.forget(start, size);
            if size > if self.state.has_threads { LARGEST_REMAINS } else { SMALL_REMAINS } {
                self.state.memory.discard(address);
            }
        }
    }

    /// A slot of no constant size has no end.
    pub(super) fn new_slot(&mut self, size: Option<u64>) -> Flow<u64> {
        let birth = Some(Birth { site: self.site(), stack: None, time: self.state.steps });
        let (grows, size) = (size.is_none().then_some(Contents::Uninitialized), size.unwrap_or(0));
        let address = match self.me.spare_slots.pop() {
            Some(spare) if size <= LARGEST_REMAINS => {
                let object = self.state.memory.get_mut(spare);
                (object.birth, object.grows) = (birth, grows);
                object.bytes.clear();
                object.tags.clear();
                object.extend(size, Contents::Uninitialized);
                self.add_to_hash(hash_of([spare, size]));
                spare
            }
            spare => {
                self.me.spare_slots.extend(spare);
                self.state.memory.reserve(size).ok_or(TOO_MUCH)?;
                self.add_object(Object {
                    birth,
                    grows,
                    ..Object::new(Storage::Stack, size, Contents::Uninitialized)
                })?
            }
        };
        self.me.slots.push(address);
        Ok(address)
    }

    fn is_live_and_shared(&self, slot: u64) -> bool {
        let object = self.state.memory.get(slot);
        !object.is_private && object.death.is_none()
    }

    /// Ends the thread's slots from that one on. Those that nothing points at are used again.
    pub(super) fn end_slots(&mut self, first: usize) -> Flow {
        let shared =
            self.me.slots[first..].iter().copied().filter(|&slot| self.is_live_and_shared(slot));
        let shared = Vec::from_iter(
            shared.filter_map(|slot| Some((slot, self.state.memory.get(slot).birth?.site))),
        );
        let is_point = |site: Site| self.setup.points.contains(&self.image.point(site));
        if let Some(&(_, site)) =
            shared.iter().find(|slot| self.state.has_threads && is_point(slot.1))
        {
            let action = super::Action::on(shared.iter().map(|slot| whole(slot.0)));
            self.announce(site, Verb::LeavesScope, Operand::Value(site.1), action)?;
        }
        for (slot, site) in shared {
            self.end_object(site, slot, Verb::LeavesScope, Operand::Value(site.1));
        }
        while self.me.slots.len() > first {
            let slot = self.me.slots.pop().unwrap_or_default();
            let (is_private, size) =
                (self.state.memory.get(slot).is_private, self.state.memory.get(slot).size());
            if is_private {
                self.forget_gates(slot);
                self.effort += if self.is_hashing() { size / 4 } else { 0 };
                self.add_to_hash(
                    hash_of([slot, size])
                        .wrapping_add(self.hash_of_bytes(slot, size))
                        .wrapping_neg(),
                );
                self.me.spare_slots.push(slot);
            } else if size > SMALL_REMAINS || !self.state.has_threads {
                self.state.memory.discard(slot);
            }
        }
        Ok(())
    }

    fn slot(&mut self, slot: Operand) -> Option<u64> {
        let address = self.get(slot).bits;
        self.state
            .memory
            .find(address)
            .filter(|object| object.storage == Storage::Stack)
            .map(|_| start_of(address))
    }

    /// A loop gives its variable the same place each time.
    pub(super) fn start_scope(&mut self, operand: Operand) -> Flow {
        let Some(slot) = self.slot(operand) else { return Ok(()) };
        if self.state.memory.get(slot).death.is_some() {
            self.announce_accesses(self.site(), Verb::Allocates, operand, &[whole(slot)])?;
            self.state.memory.get_mut(slot).death = None;
            self.add_to_hash(hash_of([slot]).wrapping_neg());
        }
        self.forget_gates(slot);
        Ok(())
    }

    pub(super) fn end_scope(&mut self, operand: Operand) -> Flow {
        let Some(slot) = self.slot(operand).filter(|&slot| self.is_live_and_shared(slot)) else {
            return Ok(());
        };
        if self.me.id != 0
            || self.me.frames.len() > 1
            || self.frame().body.may_call_after(self.site().1)
        {
            self.announce_accesses(self.site(), Verb::LeavesScope, operand, &[whole(slot)])?;
            self.end_object(self.site(), slot, Verb::LeavesScope, operand);
        }
        Ok(())
    }

    pub(super) fn length(&mut self, length: Value) -> u64 {
        self.decide(length, SOME_VALUES / 2)
    }

    pub(super) fn copy(&mut self, to: Operand, from: Operand, length: Operand) -> Flow {
        let (to, from, length) = (self.pointer(to), self.pointer(from), self.get(length));
        let length = self.length(length);
        if length > 0 && self.is_point(self.site()) {
            let spans = [(to, true), (from, false)]
                .map(|(at, writes)| Span::new(self.resolve(at, length), length, writes));
            self.announce_accesses(self.site(), Verb::Writes, to.operand, &spans)?;
        }
        self.copy_checked(to, from, length)
    }

    pub(super) fn copy_checked(&mut self, to: Pointer, from: Pointer, length: u64) -> Flow {
        if length > 0 {
            let source = self.check(from, length, Verb::Reads, Order::Plain)?;
            let target = self.check(to, length, Verb::Writes, Order::Plain)?;
            self.move_bytes(target, source, length);
        }
        Ok(())
    }

    /// With their tags, unless all are plain.
    fn bytes_at(&self, from: u64, length: u64) -> (SmallVec<[u8; 64]>, Vec<u32>) {
        let (object, start) = (self.state.memory.get(from), offset_of(from) as usize);
        let range = start..start + length as usize;
        let bytes = SmallVec::from_slice(object.bytes.get(range.clone()).unwrap_or_default());
        let tags = object
            .tags
            .get(range)
            .filter(|tags| tags.iter().any(|&tag| tag != 0))
            .unwrap_or_default()
            .to_vec();
        (bytes, tags)
    }

    fn move_bytes(&mut self, to: u64, from: u64, length: u64) {
        let (bytes, tags) = self.bytes_at(from, length);
        if !bytes.is_empty() {
            self.write_bytes(to, &bytes, &tags);
        }
        if let Some(maker) = self.state.memory.get(from).maker
            && tags.contains(&UNKNOWN)
        {
            self.state.memory.get_mut(to).maker = Some(maker);
        }
    }

    /// An undefined byte stands for what a function of the standard library writes.
    pub(super) fn fill(&mut self, to: Operand, byte: Operand, length: Operand) -> Flow {
        let (to, length) = (self.pointer(to), self.get(length));
        let (length, byte) =
            (self.length(length), (byte != Operand::Undefined).then(|| self.get(byte)));
        if length > 0 && self.is_point(self.site()) {
            let span = Span::new(self.resolve(to, length), length, true);
            self.announce_accesses(self.site(), Verb::Writes, to.operand, &[span])?;
        }
        let maker = if byte.is_none() { self.maker_here() } else { None };
        self.making(maker, |this| this.fill_checked(to, byte, length))
    }

    pub(super) fn fill_checked(&mut self, to: Pointer, byte: Option<Value>, length: u64) -> Flow {
        if length == 0 {
            return Ok(());
        }
        let address = self.check(to, length, Verb::Writes, Order::Plain)?;
        if byte.is_none() && self.maker.is_some() {
            self.state.memory.get_mut(address).maker = self.maker;
        }
        let byte = byte.map(|byte| self.resize(byte, 64, Type::Int(8).bits(), false));
        let tag = byte.map_or(Some(UNKNOWN), |byte| byte.is_symbolic().then_some(byte.term * 8));
        let tags = tag.map(|tag| vec![tag; length as usize]).unwrap_or_default();
        self.write_bytes(
            address,
            &vec![byte.map_or(0, |byte| byte.bits as u8); length as usize],
            &tags,
        );
        Ok(())
    }

    pub(super) fn give_up<T>(&self) -> Flow<T> {
        Err(Stop::Ends(Status::Stopped))
    }
}
