//! Loads, stores and copies, and the faults that they can meet.

use canary_ir::{BinaryOp, CompareOp, Op, Operand, Order, Type};
use canary_models::Contents;
use canary_solve::{Arith, Term};

use super::inputs::{SOME_VALUES, truncated};
use super::{Action, Conflict, Flow, Machine, Races, Span, Status, Stop, Value};
use crate::fault::{Cut, Kind, Note, Site, Verb};
use crate::image::is_stand_in;
use crate::memory::{
    LARGEST_OBJECT, PLAIN, POISON, Storage, UNKNOWN, offset_of, owner_of, start_of, symbol_at,
};
use crate::mix;
use crate::races::Access;

/// An address this near to null, or to what uninitialised memory holds, has come from that.
const NEAR: u64 = 1 << 24;
/// The words whose accesses one run remembers.
const MOST_WORDS: usize = 8 << 20;

/// An address, and the operand that gave it.
#[derive(Clone, Copy)]
pub struct Pointer {
    pub operand: Operand,
    pub value: Value,
}

fn acquires(order: Order) -> bool {
    matches!(order, Order::Acquire | Order::Both)
}

fn releases(order: Order) -> bool {
    matches!(order, Order::Release | Order::Both)
}

impl Machine<'_, '_> {
    #[inline]
    pub(super) fn pointer(&mut self, operand: Operand) -> Pointer {
        Pointer { operand, value: self.get(operand) }
    }

    /// Whether the access needs no check, and concerns no other thread.
    #[inline(always)]
    fn is_simple(&self, address: Value, size: u64, order: Order) -> bool {
        !address.is_symbolic()
            && order == Order::Plain
            && self.state.memory.find(address.bits).is_some_and(|object| {
                object.is_plain(offset_of(address.bits), size)
                    && (!self.is_watching || object.is_private)
            })
    }

    #[inline(always)]
    pub(super) fn load(&mut self, address: Operand, ty: Type, order: Order) -> Flow<Value> {
        let (at, size) = (self.pointer(address), ty.bytes());
        if self.is_simple(at.value, size, order) {
            let number =
                self.state.memory.get(at.value.bits).number(offset_of(at.value.bits), size);
            if !self.is_traced(number, size) {
                return Ok(truncated(number, ty.bits()).into());
            }
        }
        let (address, order) = self.begin_access(at, size, Verb::Reads, order)?;
        self.acquire_atomic(address, order);
        self.read(address, ty)
    }

    #[inline(always)]
    pub(super) fn store(&mut self, address: Operand, value: Value, ty: Type, order: Order) -> Flow {
        let (at, size) = (self.pointer(address), ty.bytes());
        if self.is_simple(at.value, size, order)
            && !value.is_symbolic()
            && !self.is_hashing()
            && !self.is_traced(value.bits, size)
        {
            self.publish(value);
            self.state.memory.get_mut(at.value.bits).set_number(
                offset_of(at.value.bits),
                size,
                value.bits,
            );
            return Ok(());
        }
        let (address, order) = self.begin_access(at, size, Verb::Writes, order)?;
        if order != Order::Plain {
            self.state.released.remove(&address);
            self.release_atomic(address, order);
        }
        self.write(address, size, value);
        self.note_null(address, at.operand, size, value);
        Ok(())
    }

    pub(super) fn update(&mut self, op: &Op, ty: Type) -> Flow<Value> {
        let (Op::Update { address, order, .. } | Op::CompareExchange { address, order, .. }) = *op
        else {
            unreachable!("the instruction is an update");
        };
        let at = self.pointer(address);
        let (address, order) = self.begin_access(at, ty.bytes(), Verb::Writes, order)?;
        self.acquire_atomic(address, order);
        let old = self.read(address, ty)?;
        let new = match *op {
            Op::Update { value: Operand::Undefined, .. } => {
                return Err(Stop::Cut(Cut::Unsupported));
            }
            Op::Update { op, value, .. } => {
                let value = self.get(value);
                op.map_or(value, |op| self.binary(op, old, value, ty.bits()))
            }
            Op::CompareExchange { expected, new, .. } => {
                let expected = self.get_as(expected, ty);
                if !self.equals(old, expected, ty.bits()) {
                    return Ok(old);
                }
                self.get_as(new, ty)
            }
            _ => old,
        };
        self.release_atomic(address, order);
        self.write(address, ty.bytes(), new);
        self.note_null(address, at.operand, ty.bytes(), new);
        Ok(old)
    }

    /// Announces and checks one access. Gives its address, and how it orders others.
    #[inline(never)]
    fn begin_access(
        &mut self,
        at: Pointer,
        size: u64,
        verb: Verb,
        mut order: Order,
    ) -> Flow<(u64, Order)> {
        let (address, site) = (self.resolve(at, size), self.site());
        if self.is_shared(address) && (order != Order::Plain || self.is_point(site)) {
            self.announce(
                site,
                verb,
                at.operand,
                Action::on([Span::new(address, size, verb == Verb::Writes)]),
            )?;
            if is_stand_in(self.frame().body) {
                order = Order::Both;
            }
        }
        Ok((self.check(at, size, verb, order)?, order))
    }

    fn acquire_atomic(&mut self, address: u64, order: Order) {
        if let Some(released) = self.state.released.get(&address).filter(|_| order != Order::Plain)
        {
            if acquires(order) { &mut self.me.clock } else { &mut self.me.unfenced }.join(released);
        }
    }

    fn release_atomic(&mut self, address: u64, order: Order) {
        if self.state.has_threads {
            let clock = if releases(order) { &self.me.clock } else { &self.me.fenced };
            self.state.released.entry(address).or_default().join(clock);
            self.me.clock.tick(self.me.id);
        }
    }

    pub(super) fn fence(&mut self, order: Order) {
        if acquires(order) {
            self.me.clock.join(&self.me.unfenced);
        }
        if releases(order) {
            self.me.fenced = self.me.clock.clone();
            self.me.clock.tick(self.me.id);
        }
    }

    /// The address of `size` bytes. A symbolic one is first told to be in its object or not, so that one
    /// query finds an index that is out of bounds.
    pub(super) fn resolve(&mut self, at: Pointer, size: u64) -> u64 {
        let address = at.value.bits;
        if !at.value.is_symbolic() {
            return address;
        }
        let tries = match self.state.memory.find(address).filter(|_| address >= NEAR) {
            Some(object) if object.grows.is_some() => 1,
            Some(object) => {
                let room = (object.size() + 1).saturating_sub(size);
                let offset = self.binary(BinaryOp::Sub, at.value, start_of(address).into(), 64);
                let is_inside = self.compare(CompareOp::ULt, offset, room.into(), 64);
                if self.holds(is_inside) { SOME_VALUES } else { return address }
            }
            None => 2,
        };
        self.decide(at.value, tries)
    }

    /// Gives the address, if the bytes are there.
    pub(super) fn check(&mut self, at: Pointer, size: u64, verb: Verb, order: Order) -> Flow<u64> {
        let address = self.resolve(at, size);
        let Some(object) = self.state.memory.find(address).filter(|_| start_of(address) >> 31 != 0)
        else {
            return Err(self.bad_pointer(at, verb));
        };
        let end = offset_of(address).saturating_add(size);
        let (is_inside, grows, storage) = (end <= object.size(), object.grows, object.storage);
        if let Some(death) = object.death.as_deref().copied() {
            let kind =
                if storage == Storage::Stack { Kind::UseAfterScope } else { Kind::UseAfterFree };
            self.meet_death(kind, death, verb, at.operand);
            if !is_inside && grows.is_none() {
                return Err(Stop::Ends(Status::Stopped));
            }
        }
        if !is_inside {
            let grows = grows.or(is_stand_in(self.frame().body).then_some(Contents::Zero));
            match grows.filter(|_| end <= LARGEST_OBJECT) {
                Some(contents) => self.grow(address, end, contents)?,
                None if grows.is_some() || matches!(storage, Storage::Code(_)) => {
                    return Err(Stop::Cut(Cut::Unsupported));
                }
                None => return Err(self.out_of_bounds(Some(address), at, verb)),
            }
        }
        if self.is_shared(address) && size > 0 {
            self.find_races(
                self.site(),
                Span::new(address, size, verb == Verb::Writes),
                verb,
                at.operand,
                order,
            );
        }
        Ok(address)
    }

    fn out_of_bounds(&mut self, address: Option<u64>, at: Pointer, verb: Verb) -> Stop {
        let (source, sink) =
            (address.and_then(|address| self.birth_note(address)), self.note(verb, at.operand));
        self.fault(Kind::OutOfBounds, source, sink);
        Stop::Ends(Status::Stopped)
    }

    pub(super) fn meet_death(
        &mut self,
        kind: Kind,
        (source, epoch): (Note, u32),
        verb: Verb,
        pointer: Operand,
    ) {
        let sink = self.note(verb, pointer);
        if epoch > self.me.clock.of(source.thread) {
            self.found_race([source, sink].map(|note| self.tables.stacks.top(note.stack)));
        }
        self.fault(kind, Some(source), sink);
    }

    /// An unknown pointer that turns out null is the environment's doing, and no fault.
    pub(super) fn bad_pointer(&mut self, at: Pointer, verb: Verb) -> Stop {
        let kind = match at.value.bits {
            address if address.wrapping_add(NEAR) < 2 * NEAR && at.value.is_symbolic() => {
                return Stop::Ends(Status::Stopped);
            }
            address if address.wrapping_add(NEAR) < 2 * NEAR => Kind::NullDereference,
            address if address.abs_diff(POISON) < NEAR => Kind::UninitializedPointer,
            _ => return Stop::Cut(Cut::Unsupported),
        };
        let origin = (at.value.origin as usize)
            .checked_sub(1)
            .and_then(|index| self.state.origins.get_index(index));
        let (source, sink) =
            (origin.map(|(&note, &time)| Note { time, ..note }), self.note(verb, at.operand));
        self.fault(kind, source, sink);
        Stop::Ends(Status::Stopped)
    }

    /// A free is not recorded, since any later access meets the object's death.
    pub(super) fn find_races(
        &mut self,
        site: Site,
        span: Span,
        verb: Verb,
        pointer: Operand,
        order: Order,
    ) {
        let (races, Span { start, end, writes }) = (self.setup.races, span);
        if races == Races::None || (races == Races::AtPoints && !self.is_point(site)) {
            return;
        }
        let section =
            self.me.held.first().map(|lock| self.image.point(self.tables.stacks.top(lock.1.stack)));
        let (note, epoch) = (self.note_at(site, verb, pointer), self.me.clock.of(self.me.id));
        let is_atomic = order != Order::Plain;
        let new = Access { note, epoch, point: self.image.point(site), section, writes, is_atomic };
        let mut others = Vec::<Access>::new();
        self.state.shadow.conflicts(start, end - start, &new, |old| {
            let clock =
                if races == Races::AllAndConflicts { &self.me.family } else { &self.me.clock };
            let is_known = |known: &Access| {
                known.note.stack == old.note.stack
                    && known.epoch >= old.epoch
                    && known.note.thread == old.note.thread
            };
            if old.epoch > clock.of(old.note.thread) && !others.iter().any(is_known) {
                others.push(*old);
            }
        });
        let ends_object = matches!(verb, Verb::Frees | Verb::LeavesScope);
        others.iter().for_each(|old| self.judge_conflict(start, old, &new, ends_object));
        if self.state.shadow.words() > MOST_WORDS {
            self.tables.cuts.insert(Cut::Memory);
        } else if !ends_object {
            self.effort += 8 + end - start;
            let news = self.state.shadow.record(start, end - start, new);
            // A cutoff must not hide an access whose race has not been found yet.
            if !is_atomic
                && !self.is_point(site)
                && !matches!(self.me.pending.note, Some(action) if action.stack == note.stack)
            {
                self.add_to_hash(news);
            }
        }
    }

    fn judge_conflict(&mut self, address: u64, old: &Access, new: &Access, ends_object: bool) {
        let sites = [old, new].map(|access| self.tables.stacks.top(access.note.stack));
        let object = self.state.memory.get(address);
        if self.setup.races == Races::AllAndConflicts {
            let made = object.birth.map(|birth| (birth.site.0, Some(birth.site.1)));
            let object = made
                .or(symbol_at(address).map(|symbol| (symbol, None)))
                .unwrap_or((sites[0].0, None));
            self.tables.conflicts.insert(Conflict {
                object,
                ends: [(sites[0], old.section), (sites[1], new.section)],
            });
        }
        if old.epoch <= self.me.clock.of(old.note.thread) || (old.is_atomic && new.is_atomic) {
            return;
        }
        let is_judged =
            object.storage != Storage::Foreign && !ends_object && object.death.is_none();
        self.found_race(sites);
        if is_judged && !sites.iter().any(|site| is_stand_in(self.image.code.function(site.0))) {
            self.fault(Kind::DataRace, Some(old.note), new.note);
        }
    }

    fn found_race(&mut self, sites: [Site; 2]) {
        for site in sites {
            let point = self.image.point(site);
            if !self.setup.points.contains(&point) {
                self.state.racing.insert(point);
            }
        }
    }

    /// A stack slot whose address is stored, or handed to a thread, may be reached by any thread.
    #[inline(always)]
    pub(super) fn publish(&mut self, value: Value) {
        if owner_of(value.bits).is_some()
            && self.state.memory.find(value.bits).is_some_and(|object| object.is_private)
        {
            self.state.memory.get_mut(value.bits).is_private = false;
        }
    }

    /// The bytes are there.
    pub(super) fn read(&mut self, address: u64, ty: Type) -> Flow<Value> {
        let (offset, size) = (offset_of(address) as usize, ty.bytes() as usize);
        self.draw_unknown(address, ty)?;
        let object = self.state.memory.get(address);
        let bits = object.number(offset as u64, size as u64);
        let tags: [u32; 8] =
            std::array::from_fn(
                |index| if index < size { object.tag(offset + index) } else { PLAIN },
            );
        if tags == [PLAIN; 8] {
            let origin =
                if self.is_traced(bits, size as u64) { self.origin_of(address) } else { 0 };
            return Ok(Value { bits: truncated(bits, ty.bits()), term: 0, origin });
        }
        let term = self.assemble(&tags[..size], bits);
        let term = self.terms().resize(term, ty.bits(), false);
        Ok(self.with_term(truncated(bits, ty.bits()), term))
    }

    /// Makes inputs of the bytes that nothing has read yet.
    fn draw_unknown(&mut self, address: u64, ty: Type) -> Flow {
        let (object, offset) = (self.state.memory.get(address), offset_of(address));
        if object.tags.is_empty() {
            return Ok(());
        }
        let is_unknown = |index: &u64| object.tag((offset + index) as usize) == UNKNOWN;
        let unknown: smallvec::SmallVec<[u64; 8]> = (0..ty.bytes()).filter(is_unknown).collect();
        if unknown.len() as u64 == ty.bytes() {
            let value = self.unknown_in_memory(ty)?;
            self.write(address, ty.bytes(), value);
            return Ok(());
        }
        for index in unknown {
            let byte = self.input(8, None, 0);
            self.write(address + index, 1, byte);
        }
        Ok(())
    }

    fn assemble(&mut self, tags: &[u32], number: u64) -> Term {
        let (bits, terms) = (8 * tags.len() as u8, self.terms());
        if tags[0].is_multiple_of(8)
            && tags[0] != PLAIN
            && tags.iter().zip(tags[0]..).all(|(&tag, next)| tag == next)
        {
            return terms.resize(Term::from_number(tags[0] / 8), bits, false);
        }
        let mut whole = terms.constant(bits, 0);
        for (&tag, index) in tags.iter().zip(0u64..) {
            let byte = if tag == PLAIN {
                terms.constant(8, number >> (8 * index))
            } else {
                let source = terms.resize(Term::from_number(tag / 8), 64, false);
                let shift = terms.constant(64, 8 * u64::from(tag % 8));
                let lowered = terms.arith(Arith::LShr, source, shift);
                terms.resize(lowered, 8, false)
            };
            let (byte, shift) = (terms.resize(byte, bits, false), terms.constant(bits, 8 * index));
            let placed = terms.arith(Arith::Shl, byte, shift);
            whole = terms.arith(Arith::Or, whole, placed);
        }
        whole
    }

    /// The bytes are there.
    pub(super) fn write(&mut self, address: u64, size: u64, value: Value) {
        self.publish(value);
        let tags: [u32; 8] = std::array::from_fn(|index| value.term * 8 + index as u32);
        let tags = if value.is_symbolic() { &tags[..size as usize] } else { &[] };
        self.write_bytes(address, &value.bits.to_le_bytes()[..size as usize], tags);
    }

    /// With no `tags`, all the bytes are plain.
    pub(super) fn write_bytes(&mut self, address: u64, bytes: &[u8], tags: &[u32]) {
        let (offset, before) =
            (offset_of(address) as usize, self.hash_of_bytes(address, bytes.len() as u64));
        let object = self.state.memory.get_mut(address);
        object.bytes[offset..][..bytes.len()].copy_from_slice(bytes);
        if !tags.is_empty() {
            object.tags.resize(object.bytes.len(), PLAIN);
            object.tags[offset..][..tags.len()].copy_from_slice(tags);
        } else if !object.tags.is_empty() {
            object.tags[offset..][..bytes.len()].fill(PLAIN);
        }
        let after = self.hash_of_bytes(address, bytes.len() as u64);
        self.add_to_hash(after.wrapping_sub(before));
        self.state.steps += bytes.len() as u64 / 64;
        self.effort += if self.is_hashing() { bytes.len() as u64 } else { 0 };
    }

    /// A sum over the bytes, so that the writes of two threads may come in either order. Poison is zero.
    pub(super) fn hash_of_bytes(&self, address: u64, size: u64) -> u64 {
        let (object, offset) = (self.state.memory.get(address), offset_of(address));
        let of_byte = |index: u64| {
            let content = match object.tag((offset + index) as usize) {
                PLAIN => u64::from(object.bytes[(offset + index) as usize] ^ POISON as u8),
                tag => u64::from(tag) << 8,
            };
            if content == 0 { 0 } else { mix(mix(address + index) ^ content) }
        };
        (0..if self.is_hashing() { size } else { 0 }).map(of_byte).fold(0, u64::wrapping_add)
    }

    /// Whether it may be a bad pointer, whose origin is wanted.
    #[inline(always)]
    fn is_traced(&self, number: u64, size: u64) -> bool {
        self.setup.narrates && size == 8 && (number == 0 || number == POISON)
    }

    fn origin(&mut self, note: Note) -> u32 {
        self.state.origins.insert_full(Note { time: 0, ..note }, note.time).0 as u32 + 1
    }

    fn note_null(&mut self, address: u64, pointer: Operand, size: u64, value: Value) {
        if self.is_traced(value.bits, size) && value.bits == 0 {
            let note = self.note(Verb::SetsNull, pointer);
            let origin = self.origin(note);
            self.state.nulls.insert(address, origin);
        }
    }

    fn origin_of(&mut self, address: u64) -> u32 {
        if let Some(&stored) = self.state.nulls.get(&address) {
            return stored;
        }
        let note = match symbol_at(address) {
            Some(symbol) => {
                let note = self.note(
                    Verb::StartsNull,
                    Operand::Symbol(symbol, offset_of(address).cast_signed()),
                );
                Some(Note { thread: 0, time: 0, ..note })
            }
            None => self.birth_note(address),
        };
        note.map_or(0, |note| self.origin(note))
    }
}
