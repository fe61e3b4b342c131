//! How objects begin and end, and what is done to many of their bytes at once.

use canary_ir::{Definition, Language, Linkage, Operand, Order, SymbolId, Type, ValueId};
use canary_models::Contents;
use smallvec::SmallVec;

use super::races::Use;
use super::{Flow, Machine};
use crate::run::inputs::{Input, Trust, Value};
use crate::run::memory::{Address, Audience, Content, Extent, Object, ObjectId, START, Storage};
use crate::run::plan::Temper;
use crate::run::scheduler::Status;
use crate::run::trace::{Note, Verb};

/// More of a global's initial bytes than this are copied as unknown.
const LARGEST_INITIAL_COPY: u32 = 1 << 14;
/// A longer copy is of data, and no stub is asked about it.
const LARGEST_STRUCT: u32 = 1 << 14;

impl Machine<'_> {
    fn add_object(&mut self, storage: Storage, content: Content, stub: u32) -> Address {
        let birth = self.note(Verb::Allocates, Operand::Value(self.place().value));
        self.memory.add(Object::new(
            storage,
            Extent { stub, ..Extent::of(content, 0.into(), self.now) },
            birth,
        ))
    }

    /// An object of which nothing is known, as that stub or the world outside has made it.
    pub(super) fn foreign_object(&mut self, stub: u32) -> Address {
        self.add_object(Storage::Foreign, Content::Unknown, stub)
    }

    /// An unknown pointer starts out at an object of its own.
    pub(super) fn unknown(&mut self, ty: Type, input: Input) -> Value {
        // In Rust, zero is `Ok` in nearly every `Result`, and is an empty collection.
        let trusts_zero =
            self.plan.temper == Temper::Trusting && self.frame().body.language == Language::Rust;
        match ty {
            Type::Void => Value::default(),
            _ if trusts_zero => self
                .inputs
                .fresh(ty.bits(), Input { trust: input.trust.max(Trust::Usual), ..input }),
            Type::Int(bits) => self.inputs.fresh(bits, input),
            Type::Pointer => {
                let first = self.foreign_object(input.stub).bits();
                self.inputs.fresh(64, Input { first, trust: Trust::Guess, ..input })
            }
        }
    }

    #[inline(always)]
    pub(super) fn symbol_address(&mut self, symbol: SymbolId) -> u64 {
        match self.symbols[symbol.0 as usize] {
            0 => self.load_symbol(symbol),
            known => known,
        }
    }

    #[inline(never)]
    fn load_symbol(&mut self, symbol: SymbolId) -> u64 {
        let own = &self.subject.program.symbols[symbol];
        let (storage, content) = match &own.definition {
            _ if self.me.thread_locals.contains_key(&symbol) => {
                return self.me.thread_locals[&symbol].bits();
            }
            Definition::ExternalFunction
                if own.linkage == Linkage::Weak && self.subject.code.model(symbol).is_none() =>
            {
                return 0;
            }
            Definition::Global(global) if global.constant => {
                (Storage::Constant(symbol), Content::Initial)
            }
            Definition::Global(_) => (Storage::Global(symbol), Content::Initial),
            _ if own.is_code() => (Storage::Code(symbol), Content::Unknown),
            _ => (Storage::Foreign, Content::Unknown),
        };
        let birth =
            Note { thread: 0, time: 0, ..self.note(Verb::StartsNull, Operand::Symbol(symbol, 0)) };
        let address =
            self.memory.add(Object::new(storage, Extent::of(content, 0.into(), 0), birth));
        if matches!(&own.definition, Definition::Global(global) if global.thread_local) {
            let object = &mut self.memory[address.object];
            (object.is_published, object.birth.thread) = (false, self.me.id);
            object.audience = Audience::of(self.me.id);
            self.me.thread_locals.insert(symbol, address);
        } else {
            self.symbols[symbol.0 as usize] = address.bits();
        }
        address.bits()
    }

    pub(super) fn initial_value(&mut self, symbol: SymbolId, offset: u64, ty: Type) -> Value {
        let Some(global) = self.subject.program.global(symbol) else { return Value::default() };
        let pointer = if ty.can_hold_address() { global.pointer_at(offset) } else { None };
        match pointer {
            Some((target, bytes)) => self.symbol_address(target).wrapping_add_signed(bytes).into(),
            None => crate::run::inputs::truncated(global.integer_at(offset, ty.bytes()), ty.bits())
                .into(),
        }
    }

    pub(super) fn allocate(&mut self, contents: Contents, size: Option<u64>) -> Address {
        let content = match contents {
            Contents::Uninitialized => Content::Unset,
            Contents::Zero => Content::Repeated,
            Contents::Unknown => Content::Unknown,
        };
        let address = self.add_object(Storage::Heap, content, 0);
        self.memory[address.object].size = size.and_then(|size| size.try_into().ok());
        address
    }

    /// Gives the object, unless the pointer is null or is none to the heap.
    pub(super) fn free(&mut self, pointer: Operand) -> Flow<Option<Address>> {
        let value = self.get(pointer, Type::Pointer);
        if self.inputs.current(value) == 0
            || (value.is_symbolic() && self.memory.address(self.inputs.current(value)).is_none())
        {
            return Ok(None);
        }
        // The stub may have put another object there, so no fault may depend on this one.
        if self.inputs.is_under_test(value) {
            return Ok(None);
        }
        let at = self.reach(pointer, Verb::Frees)?;
        let object = &self.memory[at.object];
        let is_allocated = object.storage == Storage::Heap
            || (object.storage == Storage::Foreign && object.birth.time > 0);
        if is_allocated && object.death.is_none() {
            self.end_object(at.object, self.note(Verb::Frees, pointer));
        }
        Ok(is_allocated.then_some(at))
    }

    /// Ends those bytes of a mapping. `false` if their number is not known.
    pub(super) fn unmap(&mut self, pointer: Operand, length: Value) -> Flow<bool> {
        let Some(length) = length.known().and_then(|length| u32::try_from(length).ok()) else {
            return Ok(false);
        };
        let value = self.get(pointer, Type::Pointer);
        if self.memory.address(self.inputs.current(value)).is_some() {
            let at = self.reach(pointer, Verb::Frees)?;
            if self.memory[at.object].storage == Storage::Heap {
                let end = self.note(Verb::Frees, pointer);
                self.end_object(at.object, end);
                self.memory[at.object].dead_parts.push((at.offset..at.plus(length).offset, end));
            }
        }
        Ok(true)
    }

    /// The object is taken to move, since nothing may rely on its staying.
    pub(super) fn reallocate(&mut self, pointer: Operand, size: Option<u64>) -> Flow<Address> {
        let old = self.free(pointer)?;
        // A stand-in does not know the size of what it grows.
        let is_stand_in = self.frame().body.is_stand_in();
        let new =
            self.allocate(if is_stand_in { Contents::Zero } else { Contents::Uninitialized }, size);
        if let Some(old) = old {
            let kept = if old.offset == START && !is_stand_in {
                self.memory[old.object].size
            } else {
                None
            };
            self.move_bytes(new, old, kept.unwrap_or(u32::MAX / 2), pointer);
        }
        Ok(new)
    }

    pub(super) fn end_object(&mut self, object: ObjectId, death: Note) {
        if self.memory[object].is_published && self.has_threads() {
            let (end, source) = (self.access(false), self.source_instruction(object, death));
            self.sharing.end_object(object, end, &self.me.clock, source);
            if self.sharing.is_used_by_another(object, self.me.id) {
                self.out.contested.insert(source);
            }
            if self.scheduler.has_held() && self.scheduler.release_at(|held| held.object == object)
            {
                self.yields = Some(Status::Ready);
            }
        }
        self.memory[object].death = Some(Box::new(death));
    }

    /// A free inside an allocator's wrapper is known by the call of that wrapper, and the end of a scope by its slot.
    fn source_instruction(&self, object: ObjectId, death: Note) -> (SymbolId, ValueId) {
        let to = &self.subject.analysis.pointers.to;
        match self.me.frames.iter().position(|frame| to.wrapper(frame.function).is_some()) {
            Some(depth @ 1..) if death.verb == Verb::Frees => {
                (self.me.frames[depth - 1].function, ValueId(self.me.frames[depth - 1].next))
            }
            _ if death.verb == Verb::LeavesScope => self.memory[object].birth.place.instruction(),
            _ => death.place.instruction(),
        }
    }

    pub(super) fn new_slot(&mut self) -> Address {
        let address = self.add_object(Storage::Stack, Content::Unset, 0);
        self.me.slots.push(address.object);
        address
    }

    /// Ends the thread's stack slots from that one on.
    pub(super) fn end_slots(&mut self, first: usize) {
        while self.me.slots.len() > first {
            let Some(slot) = self.me.slots.pop() else { break };
            let Object { is_published, birth, ref death, .. } = self.memory[slot];
            if is_published && death.is_none() {
                self.end_object(slot, Note { verb: Verb::LeavesScope, time: self.now, ..birth });
            }
        }
    }

    fn slot(&mut self, slot: Operand) -> Option<ObjectId> {
        let address =
            self.get(slot, Type::Pointer).known().and_then(|bits| self.memory.address(bits))?;
        (self.memory[address.object].storage == Storage::Stack).then_some(address.object)
    }

    /// A loop gives its variable the same place each time.
    pub(super) fn start_scope(&mut self, slot: Operand) {
        if let Some(slot) = self.slot(slot) {
            self.memory[slot].death = None;
            self.hazards.scopes.entry(slot).and_modify(|since| *since = self.now);
        }
    }

    pub(super) fn end_scope(&mut self, operand: Operand) {
        let is_live = |slot: &ObjectId, machine: &Self| {
            machine.memory[*slot].is_published && machine.memory[*slot].death.is_none()
        };
        let Some(slot) = self.slot(operand).filter(|slot| is_live(slot, self)) else { return };
        // The process ends with `main`, and its threads with it.
        if self.me.id != 0
            || self.me.frames.len() > 1
            || self.frame().body.may_call_after(self.place().value)
        {
            self.end_object(slot, self.note(Verb::LeavesScope, operand));
        }
    }

    pub(super) fn copy(&mut self, to: Operand, from: Operand, length: Value) -> Flow {
        let is_known = !length.is_symbolic();
        let length = self.inputs.pin(length).min(u64::from(u32::MAX / 2)) as u32;
        if length > 0 {
            let (source, target) = (self.reach(from, Verb::Reads)?, self.reach(to, Verb::Writes)?);
            let surely = if is_known { length } else { 1 };
            self.watch(from, (source, surely), Use::Read, Order::Plain);
            self.watch(to, (target, surely), Use::Write, Order::Plain);
            self.move_bytes(target, source, length, from);
        }
        Ok(())
    }

    pub(super) fn move_bytes(&mut self, to: Address, from: Address, length: u32, pointer: Operand) {
        let length = length.min(u32::MAX - to.offset.max(from.offset));
        let old = SmallVec::<[Extent; 8]>::from_iter(
            self.memory[from.object].pieces(from.offset, from.offset + length),
        );
        let (stub, mut new) =
            (self.stub_over_range(from, length, pointer, &old), SmallVec::<[Extent; 8]>::new());
        for piece in old {
            let stub = stub
                .filter(|&stub| piece.stub == 0 && self.stubs.get(stub).time > piece.time)
                .unwrap_or(piece.stub);
            let moved = |start: u32, piece: Extent| Extent {
                time: self.now,
                stub,
                ..piece.at(start - from.offset + to.offset, piece.end - piece.start)
            };
            match (piece.content, self.memory[from.object].storage) {
                (Content::Initial, Storage::Global(symbol) | Storage::Constant(symbol))
                    if piece.end - piece.start <= LARGEST_INITIAL_COPY =>
                {
                    let words = SmallVec::<[Extent; 8]>::from_iter(
                        words_of(piece).map(|word| moved(word.start, word)),
                    );
                    for (word, offset) in words
                        .into_iter()
                        .zip(words_of(piece).map(|word| word.start.wrapping_sub(START)))
                    {
                        let ty = Type::Int(8 * (word.end - word.start) as u8);
                        new.push(Extent {
                            value: self.initial_value(symbol, offset.into(), ty),
                            ..word
                        });
                    }
                }
                (Content::Initial, _) => {
                    new.push(moved(piece.start, Extent { content: Content::Unknown, ..piece }))
                }
                _ => new.push(moved(piece.start, piece)),
            }
        }
        self.me.stores += 1;
        self.out.work += new.len() as u64;
        self.memory[to.object].replace(&new);
        if self.memory[to.object].is_published {
            for word in new
                .into_iter()
                .filter(|word| word.end - word.start == 8 && word.content == Content::Scalar(0))
            {
                self.publish(word.value, self.memory[to.object].audience);
                if self.memory.address(word.value.bits).is_some() {
                    self.note_pointer_set(Address { offset: word.start, ..to }, Operand::Undefined);
                }
            }
        }
    }

    /// The last stub that may have written some of what is copied.
    fn stub_over_range(
        &self,
        at: Address,
        length: u32,
        pointer: Operand,
        pieces: &[Extent],
    ) -> Option<u32> {
        let (pointers, object) = (&self.subject.analysis.pointers, &self.memory[at.object]);
        let oldest = pieces.iter().map(|piece| piece.time).min()?;
        if !self.stubs.has_any_since(oldest) || matches!(object.storage, Storage::Constant(_)) {
            return None;
        }
        let (set, mut cells) = (pointers.to.of(self.frame().clone?, pointer), Vec::new());
        let length = if length > LARGEST_STRUCT { 1 } else { length };
        pointers.written(&set[..set.len().min(8)], length.into(), |cell| cells.push(cell));
        self.stubs.search(&cells, object.audience, 0)
    }

    /// Without a byte, it fills with inputs.
    pub(super) fn fill(&mut self, to: Operand, byte: Option<Value>, length: Value) -> Flow {
        let target = self.get(to, Type::Pointer);
        // A fill of an unknown length from the start of an object is of a whole new array.
        let is_whole = length.is_symbolic()
            && self.memory.address(target.bits).is_some_and(|at| {
                at.offset == START
                    && self.memory[at.object].size.is_none()
                    && self.memory[at.object].storage == Storage::Heap
            });
        let is_known = !length.is_symbolic();
        let length = if is_whole { u64::MAX } else { self.inputs.pin(length) };
        if length > 0 {
            let at = self.reach(to, Verb::Writes)?;
            let size = length.min(u32::MAX.into()) as u32;
            // The stub of a library's function only guesses what that writes.
            if byte.is_some() {
                self.watch(to, (at, if is_known { size } else { 1 }), Use::Write, Order::Plain);
            }
            let byte = byte.and_then(Value::known);
            let cleared = if byte == Some(0) { self.shared_pointers(at, size) } else { Vec::new() };
            let extent = match byte {
                Some(0) => {
                    Extent::of(Content::Repeated, self.trace_null_store(to, false), self.now)
                }
                Some(byte) => Extent::of(Content::Repeated, byte.into(), self.now),
                None => Extent::of(Content::Unknown, Value::default(), self.now),
            };
            self.me.stores += 1;
            self.memory[at.object].write(extent.at(at.offset, size));
            for (cell, size) in cleared {
                let null = Extent { value: self.trace_null_store(to, true), ..extent };
                self.memory[at.object].write(null.at(cell.offset, size));
                self.share(cell, true, true);
            }
        }
        Ok(())
    }

    /// The cells among those bytes that hold a pointer, with their sizes, if threads share their object.
    fn shared_pointers(&self, at: Address, size: u32) -> Vec<(Address, u32)> {
        let (object, end) =
            (&self.memory[at.object], at.offset.saturating_add(size.min(LARGEST_STRUCT)));
        let piece = |start: u32| (start < end).then(|| object.piece(start, end));
        let first = if self.is_shared(at) { piece(at.offset) } else { None };
        let pieces = std::iter::successors(first, |last| piece(last.end));
        let pointers = pieces.filter(|piece| self.memory.address(piece.value.bits).is_some());
        pointers.map(|piece| (at.plus(piece.start - at.offset), piece.end - piece.start)).collect()
    }
}

/// The piece, cut at each multiple of eight bytes.
fn words_of(piece: Extent) -> impl Iterator<Item = Extent> {
    let word = move |start: u32| {
        (start < piece.end).then(|| Extent {
            start,
            end: piece.end.min(start / 8 * 8 + 8),
            content: Content::Scalar(0),
            ..piece
        })
    };
    std::iter::successors(word(piece.start), move |last| word(last.end))
}
