//! Reads and writes bytes that are known to be there: as numbers, as terms, and with where a null came from.

use canary_ir::{Operand, Type};
use canary_solve::{Arith, Term};

use super::inputs::truncated;
use super::{Flow, Machine, Value};
use crate::fault::{Note, Verb};
use crate::memory::{PLAIN, POISON, UNKNOWN, offset_of, owner_of, symbol_at};
use crate::mix;

impl Machine<'_, '_> {
    /// A stack slot whose address is stored, or handed to a thread, may be reached by any thread.
    #[inline(always)]
    pub(super) fn publish(&mut self, value: Value) {
        if owner_of(value.bits).is_some()
            && self.state.memory.find(value.bits).is_some_and(|object| object.is_private)
        {
            self.state.memory.get_mut(value.bits).is_private = false;
        }
    }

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
        let maker = object.maker;
        if unknown.len() as u64 == ty.bytes() {
            let value = self.making(maker, |this| this.unknown_in_memory(ty))?;
            self.write(address, ty.bytes(), value);
            return Ok(());
        }
        for index in unknown {
            let byte = self.making(maker, |this| this.input(8, None, 0));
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
    pub(super) fn is_traced(&self, number: u64, size: u64) -> bool {
        self.setup.narrates && size == 8 && (number == 0 || number == POISON)
    }

    pub(super) fn note_null(&mut self, address: u64, pointer: Operand, size: u64, value: Value) {
        if self.is_traced(value.bits, size) && value.bits == 0 {
            let note = self.note(Verb::SetsNull, pointer);
            self.state.origins.add_null(address, note);
        }
    }

    fn origin_of(&mut self, address: u64) -> u32 {
        if let Some(stored) = self.state.origins.of_null(address) {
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
        note.map_or(0, |note| self.state.origins.add(note))
    }
}
