//! Follows untrusted and secret data through memory.
//!
//! Each region has a shadow with one word for each of its bytes. A word is zero, or the mark of the
//! call that the byte came from. Shadows are loaded and stored like any memory, so overwriting,
//! locks and interference need nothing more. A string is judged by its first byte.

use canary_ir::Type;
use canary_models::{Contents, Model, Taint};
use canary_pointers::code::PointerUse;
use canary_solve::{Arith, Arms, Term};

use super::Slot;
use super::Unroller;
use super::calls::Call;
use super::instructions::Access;
use super::memory::Data;
use crate::unrolling::{Address, EventId, EventKind, Mark, Region};

const WORD: u64 = 8;

/// The pointers that a library call went through.
#[derive(Default)]
pub struct Touched {
    pub read: Vec<(PointerUse, canary_ir::Operand, Access)>,
    pub written: Vec<(EventId, Term, Address, Term)>,
}

impl Unroller<'_> {
    fn scaled(&mut self, bytes: Term) -> Term {
        let word = self.unrolling.terms.constant(64, WORD);
        self.unrolling.terms.arith(Arith::Mul, bytes, word)
    }

    fn shadow(&mut self, address: Address) -> Address {
        let region = self.region(Region::Shadow(address.region), Contents::Zero, None);
        let distance = address.distance(&mut self.unrolling.terms);
        let scaled = self.scaled(distance);
        let (index, offset) = self.unrolling.terms.split_sum(scaled);
        Address { region, index, offset: offset.cast_signed() }
    }

    /// Does to the shadow what a write does to the bytes.
    pub(super) fn write_shadow(
        &mut self,
        event: EventId,
        address: Address,
        when: Term,
        data: Data,
    ) {
        let is_visible = matches!(
            self.unrolling.regions.get(address.region),
            Region::Symbol(_)
                | Region::ThreadLocal(..)
                | Region::Stack(..)
                | Region::Heap(..)
                | Region::Unknown(_)
        );
        let data = match data {
            _ if !is_visible => return,
            Data::Scalar(value) if self.unrolling.terms.bits(value) == 8 => {
                Data::Scalar(self.label_of(value))
            }
            Data::Bytes { length, .. } => {
                Data::Bytes { byte: Some(0), length: self.scaled(length) }
            }
            Data::Copy { from, length } => {
                Data::Copy { from: self.shadow(from), length: self.scaled(length) }
            }
            _ => return,
        };
        let shadow = self.shadow(address);
        self.write(event, shadow, when, data);
    }

    fn label_of(&mut self, byte: Term) -> Term {
        let zero = self.unrolling.terms.constant(64, 0);
        self.unrolling.terms.map(byte, |terms, leaf| {
            terms.mark(leaf).map_or(zero, |label| terms.marked(zero, label))
        })
    }

    fn label_at(&mut self, access: &Access) -> Term {
        let (memory, mut arms) = (self.at.state.unwrap_or_default().memory, Arms::new());
        for &(when, address) in &access.targets {
            let slot = Slot { address: self.shadow(address), ty: Type::Int(64) };
            arms.push((when, self.read(access.event, memory, when, slot, None)));
        }
        let terms = &mut self.unrolling.terms;
        let somewhere = terms.any(arms.iter().map(|arm| arm.0));
        arms.push((terms.not(somewhere), terms.constant(64, 0)));
        terms.choice(&arms)
    }

    /// A loaded byte keeps its mark for as long as it is only moved, as a loop that copies does.
    pub(super) fn label_byte(&mut self, access: &Access, byte: Term) -> Term {
        let label = self.label_at(access);
        self.unrolling.terms.map(label, |terms, leaf| {
            terms.mark(leaf).map_or(byte, |label| terms.marked(byte, label))
        })
    }

    /// Applies what the model says of taint, once the call has read, and before it writes. Gives the
    /// label of what the call produces.
    pub(super) fn taint_reads(&mut self, model: &Model, touched: &Touched) -> Option<Term> {
        let mut carried = self.unrolling.terms.constant(64, 0);
        for (used, pointer, access) in &touched.read {
            let sinks = [Taint::Untrusted, Taint::Secret].into_iter();
            let sinks = Vec::from_iter(sinks.filter(|&taint| model.is_sink(used.position, taint)));
            if sinks.is_empty() && !model.carries {
                continue;
            }
            let label = self.label_at(access);
            for taint in sinks {
                self.event(EventKind::Consume {
                    pointer: *pointer,
                    arms: self.live_arms(label),
                    taint,
                });
            }
            carried = self
                .unrolling
                .terms
                .map(label, |terms, leaf| if terms.mark(leaf).is_some() { leaf } else { carried });
        }
        if model.sanitizes {
            for (.., access) in touched.read.iter() {
                let length = self.unrolling.terms.constant(64, 1);
                access.targets.iter().for_each(|&(when, at)| {
                    self.write_shadow(access.event, at, when, Data::Bytes { byte: None, length })
                });
            }
        }
        let Some(taint) = model.source else { return model.carries.then_some(carried) };
        let event = self.event(EventKind::Produce(taint))?;
        let label = self.unrolling.regions.marked(
            &mut self.unrolling.terms,
            Mark::Tainted(self.at.place, self.at.site.value, taint),
        );
        self.unrolling.births.extend(self.unrolling.terms.mark(label).map(|label| (label, event)));
        Some(label)
    }

    /// Gives the label to what the call wrote, or else to what it returns.
    pub(super) fn taint_writes(
        &mut self,
        label: Term,
        touched: &Touched,
        results: &[Term],
        call: &Call<'_>,
    ) {
        let mut targets = touched.written.clone();
        if let Some(&result) = results.first()
            && targets.is_empty()
            && call.results[0] == Type::Pointer
        {
            let (Some(event), length) = (
                self.event(EventKind::Skipped),
                self.unrolling.terms.constant(64, u32::MAX.into()),
            ) else {
                return;
            };
            targets.extend(
                self.live_arms(result)
                    .into_iter()
                    .filter_map(|(when, leaf)| Some((event, when, self.address(leaf)?, length))),
            );
        }
        for (event, when, address, length) in targets {
            let (shadow, length) = (self.shadow(address), self.scaled(length));
            self.write(event, shadow, when, Data::Words { value: label, length });
        }
    }
}
