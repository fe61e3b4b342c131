//! Runs the instructions of the slice. Arithmetic is the machine's.

use canary_ir::{BinaryOp, CompareOp, Inst, Op, Operand, Type, UpdateOp, ValueId};
use canary_pointers::points_to::Origin;
use canary_solve::Term;

use super::choices::Function;
use super::store::Entry;
use super::{Halt, Name, Sliced};
use crate::fault::Site;
use crate::machine::{Address, Flow, Frame, Value};
use crate::memory::{LARGEST_OBJECT, Storage, address_of, offset_of};
use crate::paths::is_hard;
use crate::relevance::length_of;

/// In bytes. Of a longer copy, nothing is known.
const LONGEST_COPY: u64 = 1024;

/// Of a sum of more, such as the size of a `std::deque`, nothing would be known at the start of an epoch in any case.
const MOST_VARIABLES: usize = 2;

impl<'p> Sliced<'_, 'p> {
    pub(super) fn run_block(&mut self) -> Flow<Option<Halt>> {
        if self.machine.me.exit.is_unwound && self.machine.me.frames.len() == 1 {
            return self.machine.wind_up().map(|()| None);
        }
        let Frame { function, body, block, next, .. } = *self.machine.frame();
        for value in (next..body.blocks[block].end).map(ValueId) {
            self.machine.frame_mut().next = value.0;
            if !self.relevance.is_run((function, value)) {
                self.progress.is_slow |= self.relevance.is_slow_call((function, value));
                continue;
            }
            self.machine.state.steps += 1;
            if let Some(event) = self.machine.event_here() {
                return Ok(Some(Halt::Event(event)));
            }
            let result = self.instruction(&body.insts[value], value)?;
            self.machine.me.registers[self.machine.base + value.0 as usize] = result;
        }
        self.machine.state.steps += 1;
        self.machine.frame_mut().next = body.blocks[block].end;
        self.terminator(&body.blocks[block].terminator)
    }

    pub(super) fn instruction(&mut self, inst: &'p Inst, at: ValueId) -> Flow<Value> {
        let (ty, site) = (inst.ty, self.machine.site());
        match inst.op {
            Op::Call { callee, ref arguments } => return self.call(callee, arguments, ty),
            Op::Load { address, .. } => {
                let address = self.machine.address(address);
                return Ok(self.load(address, ty));
            }
            Op::Store { address, value, ty, .. } => {
                let (address, value) = (self.machine.address(address), self.operand(value, ty));
                self.store(address, ty.bytes(), Some(value));
            }
            Op::Update { address, .. } | Op::CompareExchange { address, .. } => {
                return Ok(self.update(address, inst));
            }
            Op::Copy { to, from, length, .. } => self.copy(to, from, length),
            Op::Fill { to, byte, length } => self.fill(to, byte, length),
            Op::VariadicStart(_) => {
                self.world.store.forget(&self.relevance.footprints.written(site))
            }
            Op::Alloca { layout, sized } => {
                let slot = self.machine.new_slot(None)?;
                self.world.store.drop_object(slot);
                self.note_object(
                    site,
                    slot,
                    sized.then(|| self.machine.image.program.layouts[layout].size),
                );
                return Ok(slot.into());
            }
            Op::Offset(ref offset) => {
                let view = &self.machine.image.program.layouts[offset.view];
                if view.is_struct() {
                    self.find_object(offset.base, view.size);
                }
                return self.machine.instruction(inst, at.0);
            }
            Op::Select { condition, then, otherwise } if ty == Type::Pointer => {
                let condition = self.operand(condition, Type::Int(1));
                let chosen = if self.holds(condition) { then } else { otherwise };
                return Ok(self.operand(chosen, ty));
            }
            Op::Opaque(ref opaque) => {
                let values = Vec::from_iter(
                    opaque.operands.iter().map(|&each| self.operand(each, opaque.from)),
                );
                let is_known = opaque.op != canary_ir::OpaqueOp::Unsupported
                    && !values.iter().any(|each| each.is_symbolic());
                return if is_known {
                    self.machine.instruction(inst, at.0)
                } else {
                    Ok(self.apply(Function::Instruction(site), &values, ty))
                };
            }
            Op::Binary { op, left, right } => {
                let values = [left, right].map(|each| self.operand(each, ty));
                return Ok(self.binary(op, values, ty));
            }
            Op::Compare { op, left, right, ty } => {
                let [left, right] = [left, right].map(|each| self.operand(each, ty));
                return Ok(self.machine.compare(op, left, right, ty.bits()));
            }
            Op::Result { index, .. } if (index as usize) < self.machine.me.results.len() => {
                return self.machine.instruction(inst, at.0);
            }
            Op::Result { .. } | Op::Unknown => return Ok(self.result_here(ty)),
            Op::Fence(_) | Op::ScopeStart(_) | Op::ScopeEnd(_) => {}
            Op::Param(_) | Op::Phi(_) | Op::Cast { .. } | Op::Select { .. } => {
                return self.machine.instruction(inst, at.0);
            }
        }
        Ok(Value::default())
    }

    /// What would cost the solver too much is not followed.
    fn binary(&mut self, op: BinaryOp, values: [Value; 2], ty: Type) -> Value {
        let easy = |this: &mut Self, [left, right]: [Value; 2]| {
            let result = this.machine.binary(op, left, right, ty.bits());
            let (terms, term) =
                (&this.machine.tables.symbols.terms, Term::from_number(result.term));
            (!is_hard(terms, term) && this.choices.variables_in(terms, term) <= MOST_VARIABLES)
                .then_some(result)
        };
        easy(self, values).unwrap_or_else(|| {
            let values = values.map(|value| self.pinned(value, &self.world.known()));
            easy(self, values).unwrap_or_else(|| {
                self.apply(Function::Instruction(self.machine.site()), &values, ty)
            })
        })
    }

    pub(super) fn operand(&mut self, operand: Operand, ty: Type) -> Value {
        if operand == Operand::Undefined { self.result_here(ty) } else { self.machine.get(operand) }
    }

    pub(super) fn note_object(&mut self, site: Site, address: u64, size: Option<u64>) {
        if let Some((object, size)) = self.relevance.footprints.made_once(site).zip(size) {
            self.world.store.singles.insert(object, (address, size));
        }
    }

    /// An unknown pointer that is taken for `size` bytes gets its value, if the points-to analysis allows it just
    /// one object, and that has no room for two such. So threads that are told apart by no more than their
    /// arguments still agree on what `argument->queue` is.
    pub(super) fn find_object(&mut self, pointer: Operand, size: u64) {
        let Some(value) = pointer.value() else { return };
        if !self.machine.get(pointer).is_symbolic() {
            return;
        }
        let found = match self
            .relevance
            .footprints
            .only_object(self.machine.frame().function, pointer)
        {
            Some((_, Origin::Symbol(symbol))) => self.machine.image.addresses[symbol]
                .map(|address| (address, self.machine.state.memory.get(address_of(symbol)).size())),
            Some((object, _)) => self.world.store.singles.get(&object).copied(),
            None => None,
        };
        if let Some((address, _)) = found.filter(|found| (size..2 * size).contains(&found.1)) {
            self.machine.me.registers[self.machine.base + value.0 as usize] = address.into();
        }
    }

    /// Memory outside the program may change at any time, and so is not known.
    fn known(&self, address: Address) -> Option<u64> {
        let bits = address.value.bits;
        if address.value.is_symbolic() {
            return None;
        }
        let object = self.machine.state.memory.object(bits)?;
        (object.storage != Storage::Foreign && offset_of(bits) < LARGEST_OBJECT).then_some(bits)
    }

    pub(super) fn load(&mut self, address: Address, ty: Type) -> Value {
        let (size, places) = (ty.bytes(), self.places(address, ty.bytes()));
        let at = match self.known(address) {
            Some(at) if !places.is_empty() => at,
            _ => return self.result_here(ty),
        };
        let value = self
            .world
            .store
            .read(&self.machine.state.memory, at, size, &places)
            .unwrap_or_else(|| {
                let value = self.result_here(ty);
                let name = Name::Memory(address.function, address.operand, size);
                self.world
                    .store
                    .learn(at, Entry { size, value: Some(value), places: places.clone(), name });
                value
            });
        self.machine.resize(value, ty.bits(), ty.bits(), false)
    }

    /// `None` is a value that is not known.
    pub(super) fn store(&mut self, address: Address, size: u64, value: Option<Value>) {
        let (places, name) =
            (self.places(address, size), Name::Memory(address.function, address.operand, size));
        value.into_iter().for_each(|value| self.machine.publish(value));
        match self.known(address) {
            Some(at) => self.world.store.write(at, Entry { size, value, places, name }),
            None => self.world.store.forget(&places),
        }
    }

    fn update(&mut self, address: Operand, inst: &Inst) -> Value {
        let (address, ty) = (self.machine.address(address), inst.ty);
        let old = self.load(address, ty);
        let new = match inst.op {
            Op::Update { op: UpdateOp::Exchange, value, .. } => Some(self.operand(value, ty)),
            Op::Update { op: UpdateOp::Binary(op), value, .. } => {
                let value = self.operand(value, ty);
                Some(self.machine.binary(op, old, value, ty.bits()))
            }
            Op::CompareExchange { expected, new, .. } => {
                let expected = self.operand(expected, ty);
                let is_expected = self.machine.compare(CompareOp::Eq, old, expected, ty.bits());
                Some(if self.holds(is_expected) { self.operand(new, ty) } else { old })
            }
            _ => None,
        };
        self.store(address, ty.bytes(), new);
        old
    }

    /// The known range that a copy or a fill writes. Without one, its places are forgotten.
    fn target(&mut self, to: Operand, length: Operand) -> Option<(u64, u64)> {
        let (address, bytes) = (self.machine.address(to), self.machine.get(length));
        let range = self
            .known(address)
            .zip((!bytes.is_symbolic() && bytes.bits < LARGEST_OBJECT).then_some(bytes.bits));
        if range.is_none() {
            self.world.store.forget(&self.places(address, length_of(length)));
        }
        range.filter(|range| range.1 > 0)
    }

    pub(super) fn fill(&mut self, to: Operand, byte: Operand, length: Operand) {
        let byte = self.operand(byte, Type::Int(8));
        if let Some((address, size)) = self.target(to, length) {
            self.world.store.fill(address, size, (!byte.is_symbolic()).then_some(byte.bits as u8));
        }
    }

    pub(super) fn copy(&mut self, to: Operand, from: Operand, length: Operand) {
        let Some((target, size)) = self.target(to, length) else { return };
        let (to, from) = (self.machine.address(to), self.machine.address(from));
        let (read, written) =
            (self.places(from, length_of(length)), self.places(to, length_of(length)));
        let (store, mut pieces) = (&self.world.store, Vec::new());
        if let Some(source) = self.known(from)
            && size <= LONGEST_COPY
            && !read.is_empty()
        {
            let start = offset_of(source);
            let edges =
                store.entries_of(source).flat_map(|(offset, entry)| [offset, offset + entry.size]);
            let words = (start.next_multiple_of(8)..start + size).step_by(8);
            let mut edges = Vec::from_iter(
                edges
                    .chain(words)
                    .filter(|&at| at > start && at < start + size)
                    .map(|at| at - start),
            );
            edges.extend([0, size]);
            edges.sort_unstable();
            edges.dedup();
            for pair in edges.windows(2) {
                let (size, name) = (pair[1] - pair[0], Name::Memory(to.function, to.operand, size));
                let value = store.read(&self.machine.state.memory, source + pair[0], size, &read);
                pieces
                    .push((target + pair[0], Entry { size, value, places: written.clone(), name }));
            }
        }
        if pieces.is_empty() {
            self.world.store.fill(target, size, None);
        }
        pieces.into_iter().for_each(|(address, entry)| self.world.store.write(address, entry));
    }
}
