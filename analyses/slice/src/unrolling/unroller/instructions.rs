//! Unrolls one instruction: its value as a term, and its accesses as events.

use canary_ir::{BinaryOp, CastOp, CompareOp, Offset, Op, Operand, Type, UpdateOp, ValueId};
use canary_models::Contents;
use canary_solve::{Arith, Arms, Relation, Term};
use smallvec::SmallVec;

use super::Slot;
use super::memory::Data;
use super::unknown::{Hint, Key};
use super::{Frame, Unroller};
use crate::unrolling::regions::WILD;
use crate::unrolling::{Address, EventId, EventKind, Region, Unrolling};
use canary_pointers::points_to::{AbstractThreadId, Origin, Site};

/// The size of the `va_list` that is taken to be filled in.
const VA_LIST_BYTES: u64 = 24;

/// A pointer as the program names it, and its value.
#[derive(Clone, Copy)]
pub struct Pointer(pub Operand, pub Term);

/// An access that has become an event, and where it may be.
pub struct Access {
    pub event: EventId,
    pub targets: SmallVec<[(Term, Address); 2]>,
    /// The condition that it is somewhere that the unrolling does not know.
    elsewhere: Term,
}

/// The solver's name for the operation.
#[inline]
pub fn arith(op: BinaryOp) -> Arith {
    match op {
        BinaryOp::Add => Arith::Add,
        BinaryOp::Sub => Arith::Sub,
        BinaryOp::Mul => Arith::Mul,
        BinaryOp::UDiv => Arith::UDiv,
        BinaryOp::SDiv => Arith::SDiv,
        BinaryOp::URem => Arith::URem,
        BinaryOp::SRem => Arith::SRem,
        BinaryOp::Shl => Arith::Shl,
        BinaryOp::LShr => Arith::LShr,
        BinaryOp::AShr => Arith::AShr,
        BinaryOp::And => Arith::And,
        BinaryOp::Or => Arith::Or,
        BinaryOp::Xor => Arith::Xor,
    }
}

impl<'a> Unroller<'a> {
    pub(super) fn operand(&mut self, frame: &Frame<'a>, operand: Operand, ty: Type) -> Term {
        let bits = ty.bits().max(1);
        let term = match operand {
            Operand::Int(number) => return self.unrolling.terms.constant(bits, number),
            Operand::Symbol(symbol, offset) => self.symbol_address(symbol, offset),
            Operand::Value(value) => {
                frame.values[value].unwrap_or_else(|| self.variable(self.here(u32::MAX), bits))
            }
            Operand::Undefined => self.variable(self.here(u32::MAX), bits),
        };
        self.unrolling.terms.resize(term, bits, false)
    }

    pub(super) fn pointer(&mut self, frame: &Frame<'a>, operand: Operand) -> Pointer {
        Pointer(operand, self.operand(frame, operand, Type::Pointer))
    }

    pub(super) fn instruction(&mut self, frame: &mut Frame<'a>, value: ValueId) {
        let ty = frame.body.insts[value].ty;
        let result = match *frame.body.op(value) {
            Op::Param(_) | Op::Result { .. } if frame.values[value].is_some() => return,
            Op::Opaque(_) => Some(
                self.guessing(true, |this| this.unknown(this.here(0), Hint::of(this.at.site, ty))),
            ),
            Op::Param(_) | Op::Result { .. } | Op::Phi(_) | Op::Unknown => {
                Some(self.unknown(self.here(0), Hint::of(self.at.site, ty)))
            }
            Op::Alloca { .. } => Some(self.stack_slot(frame, value)),
            Op::Call { callee, ref arguments } => return self.call(frame, callee, arguments),
            Op::Offset(ref offset) => Some(self.offset(frame, offset)),
            Op::Binary { op, left, right } => {
                let (left, right) = (self.operand(frame, left, ty), self.operand(frame, right, ty));
                Some(self.unrolling.terms.arith(arith(op), left, right))
            }
            Op::Compare { op, left, right, ty } => {
                let (left, right) = (self.operand(frame, left, ty), self.operand(frame, right, ty));
                Some(self.compare(op, left, right))
            }
            Op::Cast { op, value, from } => {
                let value = self.operand(frame, value, from);
                Some(self.unrolling.terms.resize(value, ty.bits(), op == CastOp::Signed))
            }
            Op::Select { condition, then, otherwise } => {
                let condition = self.operand(frame, condition, Type::Int(1));
                let (then, otherwise) =
                    (self.operand(frame, then, ty), self.operand(frame, otherwise, ty));
                Some(self.unrolling.terms.select(condition, then, otherwise))
            }
            Op::ScopeStart(slot) => return self.start_scope(frame, slot),
            Op::ScopeEnd(slot) => return self.end_scope(frame, slot),
            _ => self.memory_instruction(frame, value),
        };
        frame.values[value] = result;
    }

    fn memory_instruction(&mut self, frame: &Frame<'a>, value: ValueId) -> Option<Term> {
        let ty = frame.body.insts[value].ty;
        match *frame.body.op(value) {
            Op::Load { address, .. } => {
                let access = self.access_operand(frame, address, false)?;
                let value = self.load(&access, ty);
                return Some(if self.extras.follows_taint && ty == Type::Int(8) {
                    self.label_byte(&access, value)
                } else {
                    value
                });
            }
            Op::Store { address, value, ty, .. } => {
                let (value, access) =
                    (self.operand(frame, value, ty), self.access_operand(frame, address, true)?);
                self.store(&access, Term::TRUE, Data::Scalar(value));
            }
            Op::Update { address, op, value, .. } => {
                let (value, access) =
                    (self.operand(frame, value, ty), self.access_operand(frame, address, true)?);
                let old = self.load(&access, ty);
                let new = match op {
                    UpdateOp::Exchange => value,
                    UpdateOp::Binary(op) => self.unrolling.terms.arith(arith(op), old, value),
                    UpdateOp::Least(less) | UpdateOp::Most(less) => {
                        let is_less = self.compare(less, value, old);
                        let (then, otherwise) =
                            if op == UpdateOp::Least(less) { (value, old) } else { (old, value) };
                        self.unrolling.terms.select(is_less, then, otherwise)
                    }
                    UpdateOp::Unsupported => {
                        self.guessing(true, |this| this.variable(this.here(1), ty.bits()))
                    }
                };
                self.store(&access, Term::TRUE, Data::Scalar(new));
                return Some(old);
            }
            Op::CompareExchange { address, expected, new, .. } => {
                let (expected, new) =
                    (self.operand(frame, expected, ty), self.operand(frame, new, ty));
                let access = self.access_operand(frame, address, true)?;
                let old = self.load(&access, ty);
                let matches = self.compare(CompareOp::Eq, old, expected);
                self.unrolling.exchanges.insert(access.event, matches);
                self.store(&access, matches, Data::Scalar(new));
                return Some(old);
            }
            Op::Copy { to, from, length, .. } => {
                let (to, from, length) = (
                    self.pointer(frame, to),
                    self.pointer(frame, from),
                    self.operand(frame, length, Type::Int(64)),
                );
                self.copy(to, from, length);
            }
            Op::Fill { to, byte, length } => {
                let (to, byte, length) = (
                    self.pointer(frame, to),
                    self.operand(frame, byte, Type::Int(8)),
                    self.operand(frame, length, Type::Int(64)),
                );
                self.fill(to, Some(byte), length);
            }
            Op::Fence(_) if self.extras.watches_sync => _ = self.event(EventKind::Signal),
            Op::VariadicStart(list) => {
                let (list, length) =
                    (self.pointer(frame, list), self.unrolling.terms.constant(64, VA_LIST_BYTES));
                self.fill(list, None, length);
            }
            _ => {}
        }
        None
    }

    fn offset(&mut self, frame: &Frame<'a>, offset: &Offset) -> Term {
        let mut distance = self.unrolling.terms.constant(64, offset.bytes.cast_unsigned());
        for &(index, stride) in &offset.indices {
            let (index, stride) = (
                self.operand(frame, index, Type::Int(64)),
                self.unrolling.terms.constant(64, stride.cast_unsigned()),
            );
            let scaled = self.unrolling.terms.arith(Arith::Mul, index, stride);
            distance = self.unrolling.terms.arith(Arith::Add, distance, scaled);
        }
        let base = self.operand(frame, offset.base, Type::Pointer);
        self.displace(base, distance)
    }

    /// A null or undefined pointer stays what it is, so that its use is seen.
    pub(super) fn displace(&mut self, pointer: Term, distance: Term) -> Term {
        self.unrolling.terms.map(pointer, |terms, leaf| {
            if terms.mark(leaf).is_some() { leaf } else { terms.arith(Arith::Add, leaf, distance) }
        })
    }

    pub(super) fn compare(&mut self, op: CompareOp, left: Term, right: Term) -> Term {
        let (relation, left, right, negated) = match op {
            CompareOp::Eq | CompareOp::Ne => (Relation::Equal, left, right, op == CompareOp::Ne),
            CompareOp::ULt => (Relation::UnsignedLess, left, right, false),
            CompareOp::ULe => (Relation::UnsignedLess, right, left, true),
            CompareOp::SLt => (Relation::SignedLess, left, right, false),
            CompareOp::SLe => (Relation::SignedLess, right, left, true),
        };
        let has_address = |value| {
            self.unrolling.terms.arms(value).iter().any(|arm| self.address(arm.1).is_some())
        };
        let holds = match relation == Relation::Equal && (has_address(left) || has_address(right)) {
            true => self.same_pointer(left, right),
            false => self.unrolling.terms.compare(relation, left, right),
        };
        if negated { self.unrolling.terms.not(holds) } else { holds }
    }

    pub(super) fn address(&self, leaf: Term) -> Option<Address> {
        self.unrolling.regions.address(&self.unrolling.terms, leaf)
    }

    fn same_pointer(&mut self, left: Term, right: Term) -> Term {
        let mut cases = Arms::new();
        for (first, a) in self.unrolling.terms.arms(left) {
            for (second, b) in self.unrolling.terms.arms(right) {
                let same = self.same_leaf(a, b);
                if same != Term::FALSE {
                    cases.push((self.unrolling.terms.and(first, second), same));
                }
            }
        }
        let terms = &mut self.unrolling.terms;
        let cases: SmallVec<[Term; 4]> =
            cases.into_iter().map(|(when, same)| terms.and(when, same)).collect();
        terms.any(cases)
    }

    /// An unknown pointer has a region of its own, and may still be equal to any other pointer.
    fn same_leaf(&mut self, a: Term, b: Term) -> Term {
        let is_unknown = |address: Address| {
            matches!(self.unrolling.regions.get(address.region), Region::Unknown(_))
        };
        match (self.address(a), self.address(b)) {
            (Some(x), Some(y)) if x.region == y.region => self.unrolling.terms.equal(a, b),
            (Some(x), Some(y)) if is_unknown(x) || is_unknown(y) => {
                self.variable(Key::Same(a.min(b), a.max(b)), 1)
            }
            (Some(_), Some(_)) => Term::FALSE,
            (Some(_), None) if self.unrolling.terms.as_constant(b).is_some() => Term::FALSE,
            (None, Some(_)) if self.unrolling.terms.as_constant(a).is_some() => Term::FALSE,
            _ => self.unrolling.terms.equal(a, b),
        }
    }

    /// The arms of a value that the current path does not obviously rule out.
    pub(super) fn live_arms(&self, value: Term) -> Arms {
        let (Unrolling { terms, paths, .. }, Some(state)) = (&self.unrolling, self.at.state) else {
            return Arms::new();
        };
        let mut arms = terms.arms(value);
        if arms.len() > 1 {
            arms.retain(|arm| paths.decides(terms, state.path, arm.0) != Some(false));
        }
        if let [only] = &mut arms[..] {
            only.0 = Term::TRUE;
        }
        arms
    }

    fn access_operand(
        &mut self,
        frame: &Frame<'a>,
        address: Operand,
        writes: bool,
    ) -> Option<Access> {
        let pointer = self.pointer(frame, address);
        self.access(pointer, writes, false)
    }

    /// A run goes on only if the pointer was one to follow, so one fault does not draw others.
    pub(super) fn access(
        &mut self,
        Pointer(pointer, value): Pointer,
        writes: bool,
        nullable: bool,
    ) -> Option<Access> {
        let arms = self.live_arms(value);
        let event =
            self.event(EventKind::Access { pointer, arms: arms.clone(), writes, nullable })?;
        let (mut targets, mut faults, mut elsewhere) =
            (SmallVec::<[(Term, Address); 2]>::new(), Term::FALSE, Term::FALSE);
        for (when, leaf) in arms {
            match (self.address(leaf), self.unrolling.terms.as_constant(leaf)) {
                (Some(address), _) => targets.push((when, address)),
                // An empty slice of Rust has a small number for its pointer.
                (None, Some(number)) if nullable && number != WILD => {}
                (None, Some(_)) => faults = self.unrolling.terms.or(faults, when),
                (None, None) => elsewhere = self.unrolling.terms.or(elsewhere, when),
            }
        }
        let survives = self.unrolling.terms.not(faults);
        self.assume(survives);
        if let ([only], Term::FALSE, false) = (&mut targets[..], elsewhere, nullable) {
            only.0 = Term::TRUE;
        }
        self.at.state.map(|_| Access { event, targets, elsewhere })
    }

    pub(super) fn load(&mut self, access: &Access, ty: Type) -> Term {
        let (site, memory) = (self.at.site, self.at.state.unwrap_or_default().memory);
        let is_pointer = ty.can_hold_address() && self.is_used_as_pointer(site);
        let (ty, mut arms) = (if is_pointer { Type::Pointer } else { ty }, Arms::new());
        for &(when, address) in &access.targets {
            arms.push((
                when,
                self.read(access.event, memory, when, Slot { address, ty }, Some(site)),
            ));
        }
        if access.elsewhere != Term::FALSE || arms.is_empty() {
            arms.push((access.elsewhere, self.unknown(self.here(0), Hint::of(site, ty))));
        }
        let value = self.unrolling.terms.choice(&arms);
        self.bound_unknowns(value)
    }

    /// Clang loads an atomic pointer as an integer, and casts that at once.
    fn is_used_as_pointer(&self, site: Site) -> bool {
        let mut next = self.analysis.pointers.body(site.clone).insts.values()
            [site.value.0 as usize + 1..]
            .iter()
            .take(3);
        next.any(|inst| matches!(inst.op, Op::Cast { value, .. } if value == Operand::Value(site.value) && inst.ty == Type::Pointer))
    }

    pub(super) fn store(&mut self, access: &Access, when: Term, data: Data) {
        for &(there, address) in &access.targets {
            let when = self.unrolling.terms.and(when, there);
            self.write(access.event, address, when, data);
        }
    }

    /// Nothing is touched if the length is zero.
    pub(super) fn unless_empty(&mut self, length: Term, touch: impl FnOnce(&mut Self)) {
        let zero = self.unrolling.terms.constant(64, 0);
        let has_bytes = self.compare(CompareOp::Ne, length, zero);
        self.only_if(has_bytes, touch);
    }

    pub(super) fn fill(&mut self, to: Pointer, byte: Option<Term>, length: Term) {
        let byte =
            byte.and_then(|byte| self.unrolling.terms.as_constant(byte)).map(|byte| byte as u8);
        // The fill stays unconditional: one of an unknown length is most often of a whole new array.
        let may_be_empty =
            self.unrolling.terms.as_constant(length).is_none_or(|length| length == 0);
        if let Some(access) = self.access(to, true, may_be_empty) {
            self.store(&access, Term::TRUE, Data::Bytes { byte, length });
        }
    }

    pub(super) fn copy(&mut self, to: Pointer, from: Pointer, length: Term) {
        self.unless_empty(length, |this| {
            let Some((source, target)) =
                this.access(from, false, false).zip(this.access(to, true, false))
            else {
                return;
            };
            for &(when, from) in &source.targets {
                this.store(&target, when, Data::Copy { from, length });
            }
            if source.elsewhere != Term::FALSE {
                this.store(&target, source.elsewhere, Data::Bytes { byte: None, length });
            }
        });
    }

    fn stack_slot(&mut self, frame: &Frame<'a>, value: ValueId) -> Term {
        let site = Site { clone: frame.clone, value };
        let region = self.region(
            Region::Stack(self.at.place, value),
            Contents::Uninitialized,
            Some(Origin::Stack(site)),
        );
        let born = self.event(EventKind::Allocate(region));
        self.unrolling.allocations.extend(born.map(|event| (region, event)));
        self.at.slots.push((self.at.stack.len(), site, region));
        Address::start(region).term(&mut self.unrolling.terms)
    }

    /// A variable in a loop is a new object in each iteration.
    fn start_scope(&mut self, frame: &mut Frame<'a>, slot: Operand) {
        let Some(slot) =
            slot.value().filter(|&slot| matches!(frame.body.op(slot), Op::Alloca { .. }))
        else {
            return;
        };
        if !frame.loops.is_empty() && !frame.shape.hoisted.contains(&slot) {
            frame.values[slot] = Some(self.stack_slot(frame, slot));
        }
        let site = Site { clone: frame.clone, value: slot };
        self.at.slots.retain(|known| known.1 != site);
    }

    fn end_scope(&mut self, frame: &Frame<'a>, slot: Operand) {
        let address = self.operand(frame, slot, Type::Pointer);
        let is_main =
            frame.clone == self.analysis.pointers.to.abstract_threads[AbstractThreadId(0)].entry;
        // The process ends with `main`, and its threads with it.
        let is_last = is_main && !frame.body.may_call_after(self.at.site.value);
        // Optimised code may keep one address for all iterations.
        let is_reused = !frame.loops.is_empty()
            && slot.value().is_some_and(|slot| frame.shape.hoisted.contains(&slot));
        if let Some(address) = self.address(address)
            && !is_last
            && !is_reused
        {
            self.event(EventKind::ScopeEnd(address.region));
        }
    }
}
