//! Loads, stores and atomic updates, and the faults that they can meet.

use canary_ir::{BinaryOp, CompareOp, Op, Operand, Order, Type, UpdateOp};
use canary_models::Contents;

use super::inputs::{SOME_VALUES, truncated};
use super::{Action, Flow, Machine, Span, Status, Stop, Value};
use crate::fault::{Cut, FaultKind, Verb};
use crate::memory::{LARGEST_OBJECT, Object, POISON, Storage, offset_of, start_of, symbol_at};

/// An address this near to null, or to what uninitialised memory holds, has come from that.
const NEAR: u64 = 1 << 24;

/// An address, and the operand that gave it.
#[derive(Clone, Copy)]
pub struct Pointer {
    pub operand: Operand,
    pub value: Value,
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
        if self.keeps_vtable(at.value, value) {
            return self.load(address, ty, order).map(drop);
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

    /// Whether the value is the vtable that the object at the address already has.
    fn keeps_vtable(&self, address: Value, value: Value) -> bool {
        let offset = offset_of(address.bits);
        let has_it =
            |object: &Object| object.is_plain(offset, 8) && object.number(offset, 8) == value.bits;
        !address.is_symbolic()
            && !value.is_symbolic()
            && self.state.memory.find(address.bits).is_some_and(has_it)
            && symbol_at(value.bits)
                .filter(|&symbol| self.image.program.symbols.get(symbol).is_some())
                .is_some_and(|symbol| self.image.code.is_vtable(symbol, offset_of(value.bits)))
    }

    pub(super) fn update(&mut self, op: &Op, ty: Type) -> Flow<Value> {
        let (Op::Update { address, order, .. } | Op::CompareExchange { address, order, .. }) = *op
        else {
            unreachable!("the instruction is an update");
        };
        let at = self.pointer(address);
        let (address, checked) = self.begin_access(at, ty.bytes(), Verb::Writes, order)?;
        let old = self.read(address, ty)?;
        let new = match *op {
            Op::Update { op, value, .. } => {
                let value = self.get_as(value, ty);
                match op {
                    UpdateOp::Exchange => value,
                    UpdateOp::Binary(op) => self.binary(op, old, value, ty.bits()),
                    UpdateOp::Least(less) | UpdateOp::Most(less) => {
                        let is_less = self.compare(less, value, old, ty.bits());
                        if self.holds(is_less) == (op == UpdateOp::Least(less)) {
                            value
                        } else {
                            old
                        }
                    }
                    UpdateOp::Unsupported => return Err(Stop::Cut(Cut::Unsupported)),
                }
            }
            Op::CompareExchange { expected, new, failure, .. } => {
                let expected = self.get_as(expected, ty);
                if !self.equals(old, expected, ty.bits()) {
                    self.acquire_atomic(address, if checked == order { failure } else { checked });
                    return Ok(old);
                }
                self.get_as(new, ty)
            }
            _ => old,
        };
        self.acquire_atomic(address, checked);
        self.release_atomic(address, checked);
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
        let is_atomic = order != Order::Plain;
        if (self.is_shared(address) && (is_atomic || self.is_point(site)))
            || (is_atomic && self.setup.is_enforced)
        {
            self.announce(
                site,
                verb,
                at.operand,
                Action::on([Span::new(address, size, verb == Verb::Writes)]),
            )?;
            if self.frame().body.is_stand_in() {
                order = Order::Both;
            }
        }
        Ok((self.check(at, size, verb, order)?, order))
    }

    /// The address of `size` bytes. A symbolic one is first told to be in its object or not, so that one
    /// query finds an index that is out of bounds.
    pub(super) fn resolve(&mut self, at: Pointer, size: u64) -> u64 {
        let address = at.value.bits;
        if !at.value.is_symbolic() {
            return address;
        }
        self.lean_on_value(at.value);
        let object = if address >= NEAR { self.state.memory.find(address) } else { None };
        let tries = match object {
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
        let Some(object) = self.state.memory.object(address) else {
            return Err(self.bad_pointer(at, verb));
        };
        let end = offset_of(address).saturating_add(size);
        let (is_inside, grows, storage) = (end <= object.size(), object.grows, object.storage);
        if let Some(death) = object.death_at(offset_of(address)) {
            let kind = if matches!(storage, Storage::Stack | Storage::Global) {
                FaultKind::UseAfterScope
            } else {
                FaultKind::UseAfterFree
            };
            self.meet_death(kind, death, verb, at.operand);
            if !is_inside && grows.is_none() {
                return Err(Stop::Ends(Status::Stopped));
            }
        }
        if !is_inside {
            let grows = grows.or(self.frame().body.is_stand_in().then_some(Contents::Zero));
            match grows {
                Some(contents) if end <= LARGEST_OBJECT => self.grow(address, end, contents)?,
                _ if grows.is_some() || matches!(storage, Storage::Code(_)) => {
                    return Err(Stop::Cut(Cut::Unsupported));
                }
                _ => return Err(self.out_of_bounds(Some(address), at, verb)),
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
        self.fault(FaultKind::OutOfBounds, source, sink);
        Stop::Ends(Status::Stopped)
    }

    /// An unknown pointer that turns out null is the environment's doing, and no fault.
    pub(super) fn bad_pointer(&mut self, at: Pointer, verb: Verb) -> Stop {
        let kind = match at.value.bits {
            address if address.wrapping_add(NEAR) < 2 * NEAR && at.value.is_symbolic() => {
                return Stop::Ends(Status::Stopped);
            }
            address if address.wrapping_add(NEAR) < 2 * NEAR => FaultKind::NullDereference,
            address if address.abs_diff(POISON) < NEAR => FaultKind::UninitializedPointer,
            _ => return Stop::Cut(Cut::Unsupported),
        };
        let source = self.state.origins.get(at.value.origin);
        let sink = self.note(verb, at.operand);
        self.fault(kind, source, sink);
        Stop::Ends(Status::Stopped)
    }
}
