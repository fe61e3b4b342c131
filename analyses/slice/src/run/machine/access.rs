//! Loads, stores and atomic updates: where they go, what they find, and what other threads see of them.

use canary_ir::{BinaryOp, CompareOp, Op, Operand, Order, Type, UpdateOp};
use canary_models::Library;

use super::races::Use;
use super::{Flow, Machine, STOPPED};
use crate::run::inputs::{Contrary, Input, Trust, Value, truncated};
use crate::run::memory::{
    Address, Audience, Content, Extent, GUESSED, NEAR, START, Storage, UNKNOWN_CALLEE, UNSET,
};
use crate::run::plan::Temper;
use crate::run::scheduler::Status;
use crate::run::sharing::Access;
use crate::run::stubs::{Lean, Stub, Taken};
use crate::run::trace::{Note, Verb};

impl Machine<'_> {
    /// The address that the pointer holds. An input is made to point at an object of its own.
    #[inline(always)]
    pub(super) fn resolve(&mut self, pointer: Operand, value: Value, verb: Verb) -> Flow<Address> {
        match value.known().and_then(|bits| self.memory.address(bits)) {
            Some(address) => Ok(address),
            None => self.resolve_slowly(pointer, value, verb),
        }
    }

    #[inline(never)]
    fn resolve_slowly(&mut self, pointer: Operand, value: Value, verb: Verb) -> Flow<Address> {
        if !value.is_symbolic() || value.origin != 0 {
            let bits = self.inputs.current(value);
            if self.memory.address(bits).is_none() {
                return Err(self.bad_pointer(
                    pointer,
                    Value::from(bits).with_origin(value.origin),
                    verb,
                ));
            }
        }
        if self.memory.address(self.inputs.current(value)).is_none() {
            let target = self.foreign_object(self.inputs.stub_of(value));
            let is_there = self.inputs.compare(CompareOp::Eq, value, target.into(), 64);
            if !self.inputs.require(is_there, true) {
                // It is null or else in a known object, as the result of `strchr` is. A program that goes through it expects the latter.
                let is_valid = self.inputs.compare(CompareOp::ULe, NEAR.into(), value, 64);
                self.inputs.require(is_valid, true);
                self.note_guessed_pointer(value);
            }
        }
        let at = self.memory.address(self.inputs.pin(value)).ok_or(STOPPED)?;
        // A wild index leads to whichever object the run has made next, where no real one would.
        let base = self.inputs.base_of(value).and_then(|bits| self.memory.address(bits));
        if base.is_some_and(|base| base.object != at.object) {
            return Err(STOPPED);
        }
        if self.sharing.is_used_by_another(at.object, self.me.id) {
            self.check_index(value);
        }
        Ok(at)
    }

    #[inline(always)]
    pub(super) fn is_shared(&self, at: Address) -> bool {
        self.memory[at.object].is_published && self.has_threads()
    }

    /// Goes through the pointer, to an object that lives.
    #[inline(always)]
    pub(super) fn reach(&mut self, pointer: Operand, verb: Verb) -> Flow<Address> {
        let value = self.get(pointer, Type::Pointer);
        let at = self.resolve(pointer, value, verb)?;
        if self.is_shared(at) {
            self.use_shared(at, pointer, verb)?;
        }
        Ok(at)
    }

    #[inline(never)]
    fn use_shared(&mut self, at: Address, pointer: Operand, verb: Verb) -> Flow {
        let access = self.access(false);
        if self.memory[at.object].death.is_some() {
            self.meet_dead(at, pointer, verb)?;
        }
        self.hold(access.point, Some(at))?;
        self.out.work += 3;
        if !matches!(self.memory[at.object].storage, Storage::Global(_)) {
            self.sharing.use_object(at.object, access);
        }
        Ok(())
    }

    /// A stub may go through what it is given.
    pub(super) fn pass_pointer(&mut self, pointer: Operand) -> Flow {
        let value = self.get(pointer, Type::Pointer);
        self.use_if_shared(value, pointer, Verb::Calls)
    }

    /// Goes through a pointer that may also be null, or lead to nothing known.
    pub(super) fn use_if_shared(&mut self, value: Value, pointer: Operand, verb: Verb) -> Flow {
        match value.known().and_then(|bits| self.memory.address(bits)) {
            Some(at) if self.is_shared(at) => self.use_shared(at, pointer, verb),
            _ => Ok(()),
        }
    }

    pub(super) fn access(&self, is_pivotal: bool) -> Access {
        Access {
            thread: self.me.id,
            time: self.now,
            point: self.point(),
            lockset: self.me.lockset,
            is_pivotal,
        }
    }

    /// Notes an access that has been made, and lets a thread that was held for it go on.
    pub(super) fn share(&mut self, at: Address, writes: bool, is_pivotal: bool) {
        let (access, instruction) = (self.access(is_pivotal), self.place().instruction());
        self.me.receipts +=
            u32::from(self.sharing.access_cell(at, access, writes, &self.me.clock, instruction));

        let ends_hold = is_pivotal || self.plan.holds_briefly;
        if self.scheduler.has_held() && ends_hold && self.scheduler.release_at(|held| held == at) {
            self.yields = Some(Status::Ready);
        }
    }

    #[inline(always)]
    pub(super) fn load(&mut self, pointer: Operand, ty: Type, order: Order) -> Flow<Value> {
        let at = self.reach(pointer, Verb::Reads)?;
        let value = self.read(at, ty, pointer);
        self.watch(pointer, (at, ty.bytes() as u32), Use::Read, order);
        if ty == Type::Pointer && self.known.watched.races {
            self.watch_selection(pointer, value);
        }
        Ok(if self.is_shared(at) {
            self.finish_shared_load((pointer, at), value, ty, order)
        } else {
            value
        })
    }

    #[inline(never)]
    fn finish_shared_load(
        &mut self,
        (pointer, at): (Operand, Address),
        value: Value,
        ty: Type,
        order: Order,
    ) -> Value {
        self.share(at, false, false);
        self.order(order);
        if value.is_symbolic() {
            self.check_counters(value);
        }
        match value.known() {
            Some(0 | UNSET) if ty.can_hold_address() => {
                let is_guessed = self.get(pointer, Type::Pointer).is_symbolic();
                self.trace_bad_pointer(at, value, is_guessed)
            }
            _ => value,
        }
    }

    fn order(&mut self, order: Order) {
        if order != Order::Plain {
            self.allow_switch();
        }
    }

    #[inline(always)]
    pub(super) fn store(&mut self, pointer: Operand, value: Value, ty: Type, order: Order) -> Flow {
        let at = self.reach(pointer, Verb::Writes)?;
        if !(self.known.watched.races && self.is_shared(at) && self.keeps_vtable(at, value)) {
            self.watch(pointer, (at, ty.bytes() as u32), Use::Write, order);
        }
        let is_stale = self.now - self.progress > self.plan.patience / 4;
        let value = if is_stale { self.let_jump(at, value, ty) } else { value };
        match self.memory[at.object].is_published {
            true => self.store_published(at, pointer, value, ty, order),
            false if ty.can_hold_address() && value == Value::default() => {
                let null = self.trace_private_null_store(pointer);
                self.write(at, ty.bytes() as u32, null);
            }
            false => self.write(at, ty.bytes() as u32, value),
        }
        Ok(())
    }

    #[inline(never)]
    fn store_published(
        &mut self,
        at: Address,
        pointer: Operand,
        mut value: Value,
        ty: Type,
        order: Order,
    ) {
        if self.me.watches_counters {
            self.watch_counter(at, value, ty);
        }
        let mut is_pivotal = false;
        if ty.can_hold_address() {
            let old = self.memory[at.object].piece(at.offset, at.offset + 8);
            let was_set = matches!(old.content, Content::Scalar(_))
                && self.memory.address(old.value.bits).is_some();
            let is_set = self.memory.address(self.inputs.current(value)).is_some();
            is_pivotal = was_set != is_set;
            if value.known() == Some(0) {
                value = self.trace_null_store(
                    pointer,
                    was_set || old.value.is_symbolic() || self.faults.has_cleared(old.value),
                );
            } else if is_set {
                self.note_pointer_set(at, pointer);
            }
        }
        self.write(at, ty.bytes() as u32, value);
        if self.has_threads() {
            self.share(at, true, is_pivotal);
            self.order(order);
        }
    }

    pub(super) fn update(&mut self, op: &Op, ty: Type) -> Flow<Value> {
        let (Op::Update { address, order, .. } | Op::CompareExchange { address, order, .. }) = *op
        else {
            unreachable!("the instruction is an update");
        };
        let at = self.reach(address, Verb::Writes)?;
        let old = self.read(at, ty, address);
        let new = match *op {
            Op::Update { op, value, .. } => {
                let value = self.get(value, ty);
                Some(match op {
                    UpdateOp::Exchange => value,
                    UpdateOp::Binary(op) => self.inputs.binary(op, old, value, ty.bits()),
                    UpdateOp::Least(less) | UpdateOp::Most(less) => {
                        let is_less = self.inputs.compare(less, value, old, ty.bits());
                        if (self.inputs.pin(is_less) != 0) == (op == UpdateOp::Least(less)) {
                            value
                        } else {
                            old
                        }
                    }
                    UpdateOp::Unsupported => self.guess(ty),
                })
            }
            Op::CompareExchange { expected, new, .. } => {
                let expected = self.get(expected, ty);
                let is_equal = self.inputs.compare(CompareOp::Eq, old, expected, ty.bits());
                let succeeds = self.inputs.current(is_equal) != 0;
                self.inputs.require(is_equal, succeeds);
                succeeds.then(|| self.get(new, ty))
            }
            _ => None,
        };
        let (how, order) = match (op, new) {
            (&Op::CompareExchange { failure, .. }, None) => (Use::Read, failure),
            _ => (Use::Update, order),
        };
        self.watch(address, (at, ty.bytes() as u32), how, order);
        match new {
            Some(new) if self.memory[at.object].is_published => {
                self.store_published(at, address, new, ty, order)
            }
            Some(new) => self.write(at, ty.bytes() as u32, new),
            None => {}
        }
        Ok(if self.is_shared(at) {
            self.finish_shared_load((address, at), old, ty, order)
        } else {
            old
        })
    }

    #[inline(always)]
    pub(super) fn write(&mut self, at: Address, size: u32, value: Value) {
        self.me.stores += 1;
        let object = &mut self.memory[at.object];
        self.now += object.cost_of_room(at.offset);
        object.write(Extent::of(Content::Scalar(0), value, self.now).at(at.offset, size));
        if size == 8 && object.is_published {
            let audience = object.audience;
            self.publish(value, audience);
        }
    }

    pub(super) fn publish(&mut self, value: Value, audience: Audience) {
        self.memory
            .publish(self.inputs.current(value), audience, |value| self.inputs.current(value));
    }

    /// What a load through `pointer` finds at the address.
    #[inline(always)]
    pub(super) fn read(&mut self, at: Address, ty: Type, pointer: Operand) -> Value {
        let end = at.offset + ty.bytes() as u32;
        let piece = self.memory[at.object].piece(at.offset, end);
        let is_plain =
            piece.end == end && piece.content == Content::Scalar(0) && !piece.value.is_symbolic();
        match self.stub_over(at, &piece, pointer) {
            0 if is_plain => {
                Value::from(truncated(piece.value.bits, ty.bits())).with_origin(piece.value.origin)
            }
            0 => self.assemble(at, ty),
            stub => self.read_after_stub(at, ty, stub),
        }
    }

    /// The stub that may have written the piece since it was last stored, or else zero.
    #[inline(always)]
    pub(super) fn stub_over(&mut self, at: Address, piece: &Extent, pointer: Operand) -> u32 {
        if piece.stub != 0 || !self.stubs.has_any_since(piece.time) {
            return piece.stub;
        }
        let (object, to) = (&self.memory[at.object], &self.subject.analysis.pointers.to);
        if matches!(object.storage, Storage::Constant(_)) {
            return 0;
        }
        let Some(set) = self.frame().clone.and_then(|clone| to.set_id(clone, pointer)) else {
            return 0;
        };
        let is_guard = || matches!(object.storage, Storage::Global(symbol) if self.subject.program.symbols[symbol].name.starts_with(&Library::get().guards));
        match self.stubs.writer((set, to.set(set)), object.audience, piece.time) {
            Some(stub) if !is_guard() => stub,
            _ => 0,
        }
    }

    /// The value of bytes that may lie in several extents, or in none.
    #[inline(never)]
    fn assemble(&mut self, at: Address, ty: Type) -> Value {
        let (size, bits) = (ty.bytes() as u32, ty.bits());
        let piece = self.memory[at.object].piece(at.offset, at.offset + size);
        if piece.end < at.offset + size {
            let split = piece.end - at.offset;
            let [low, high] = [(0, split), (split, size - split)].map(|(offset, size)| {
                let part = self.assemble_part(at.plus(offset), size);
                self.inputs.resize(part, 8 * size as u8, bits, false)
            });
            let high = self.inputs.binary(BinaryOp::Shl, high, u64::from(8 * split).into(), bits);
            return self.inputs.binary(BinaryOp::Or, high, low, bits);
        }
        let value = match (piece.content, self.memory[at.object].storage) {
            (Content::Scalar(first), _) => {
                let shifted = self.inputs.binary(
                    BinaryOp::LShr,
                    piece.value,
                    u64::from(8 * first).into(),
                    64,
                );
                self.inputs.narrow(shifted, bits)
            }
            (Content::Repeated, _) => {
                truncated(u64::from_le_bytes([piece.value.bits as u8; 8]), bits).into()
            }
            (Content::Unset, _) if self.is_masked_next() => 0.into(),
            (Content::Unset, _) if ty.can_hold_address() => UNSET.into(),
            (Content::Initial, Storage::Global(symbol) | Storage::Constant(symbol)) => {
                self.initial_value(symbol, at.offset.wrapping_sub(START).into(), ty)
            }
            _ => {
                let variable = self.inputs.next_variable();
                let value = self.unknown(ty, Input::default()).with_origin(piece.value.origin);
                self.note_birth(variable, ty);
                if piece.value.origin == GUESSED {
                    self.mark_guesses(variable, value);
                }
                self.settle(at, size, value);
                value
            }
        };
        value.with_origin(piece.value.origin)
    }

    /// The first store to a bit-field loads its word, and keeps the other bits. Those are no input.
    fn is_masked_next(&self) -> bool {
        let (body, load) = (self.frame().body, self.place().value);
        let mut later = body.insts.values()[load.0 as usize + 1..].iter().take(3);
        later.any(|inst| matches!(inst.op, Op::Binary { op: BinaryOp::And, left, right: Operand::Int(_) } if left == Operand::Value(load)))
    }

    /// Padding is copied along with what lies beside it, and is no input.
    fn assemble_part(&mut self, at: Address, size: u32) -> Value {
        let piece = self.memory[at.object].piece(at.offset, at.offset + size);
        match piece.content {
            Content::Unset if piece.end == at.offset + size => {
                truncated(UNSET, 8 * size as u8).into()
            }
            _ => self.assemble(at, Type::Int(8 * size as u8)),
        }
    }

    /// Keeps a value that a load has made up, so that the next load finds the same.
    fn settle(&mut self, at: Address, size: u32, value: Value) {
        let stores = self.me.stores;
        self.write(at, size, value);
        self.me.stores = stores;
    }

    /// A pointer that is set is kept, and any other value becomes an input that starts out as the old one.
    #[inline(never)]
    fn read_after_stub(&mut self, at: Address, ty: Type, stub: u32) -> Value {
        let size = ty.bytes() as u32;
        let piece = self.memory[at.object].piece(at.offset, at.offset + size);
        let old = (!matches!(piece.content, Content::Unset | Content::Unknown))
            .then(|| self.assemble(at, ty));
        let first = old.map(|old| self.inputs.current(old)).filter(|&first| first != UNSET);
        let target = match first {
            Some(first) if ty.can_hold_address() => self.memory.address(first),
            _ => None,
        };
        let passed = (stub != UNKNOWN_CALLEE).then(|| self.stubs.get(stub));
        let crosses_threads =
            passed.is_some_and(|stub| stub.thread != self.me.id && stub.time > self.me.started);
        let is_contended = crosses_threads
            || passed.is_some_and(|stub| self.sharing.is_written_by_another(at, stub.thread));
        // A stub most often replaces what its thread has freed. Where another reads that, refinement has to tell.
        let ended_before = |target: Address| {
            let precedes = |death: &Note, stub: Stub| death.time < stub.time && !crosses_threads;
            self.memory[target.object]
                .death
                .as_ref()
                .is_some_and(|death| passed.is_none_or(|stub| precedes(death, stub)))
        };
        let (input, variable) = (
            Input { stub: passed.map_or(0, |_| stub), ..Input::default() },
            self.inputs.next_variable(),
        );
        let is_contrary = passed.is_some() && self.plan.contrary.contains(&self.point());
        let (value, taken) = match (old.zip(first), target) {
            (Some((_, first)), Some(target)) if is_contrary && !ended_before(target) => {
                let input = Input { first, trust: Trust::Firm, ..input };
                (self.inputs.fresh(64, input), Taken::Pointer(target))
            }
            (Some((old, _)), Some(target)) if !ended_before(target) => {
                (old, Taken::Pointer(target))
            }
            (Some((old, first)), None) => {
                let stays_null = ty == Type::Pointer && self.plan.temper == Temper::Trusting;
                let trust = if is_contended || stays_null { Trust::Firm } else { Trust::Usual };
                let origin = if ty.can_hold_address() { 0 } else { old.origin };
                (
                    self.inputs
                        .fresh(ty.bits(), Input { first, trust, ..input })
                        .with_origin(origin),
                    Taken::Input(variable),
                )
            }
            _ => (self.unknown(ty, input), Taken::Input(variable)),
        };
        if matches!(taken, Taken::Input(_)) {
            self.note_birth(variable, ty);
        }
        if passed.is_some() {
            self.me.last_lean = Some(self.now);
            let load = self.point();
            self.stubs.leans.push(Lean {
                stub,
                cell: at,
                load,
                taken,
                old: old.zip(first),
                time: self.now,
                crosses_threads,
            });
            if matches!(taken, Taken::Input(_))
                && self.plan.unchanged.contains(&load)
                && !is_contrary
            {
                self.inputs.pin_variable(variable);
            }
            if is_contrary {
                let is_pointer = matches!(taken, Taken::Pointer(_));
                let contrary = if is_pointer { Contrary::AtEquality } else { Contrary::Always };
                self.inputs.make_contrary(variable, contrary);
            }
        }
        self.settle(at, size, value);
        value
    }
}
