//! Values, the inputs that they may depend on, and the decisions that a run makes on those.

use canary_ir::{BinaryOp, CompareOp, Operand, SymbolId, Type};
use canary_models::Contents;
use canary_slice::unrolling::arith;
use canary_solve::{Bounds, Relation, Term, Terms, sign_extend};
use rustc_hash::FxHashMap;

use super::{Flow, Machine};
use crate::fault::{Cut, Note, Site, ThreadId, Verb};
use crate::hash_of;
use crate::memory::{Object, Storage};

/// Past these, a run goes on with numbers alone.
const MOST_INPUTS: usize = 2000;
const MOST_TERMS: usize = 4_000_000;

/// In bytes.
const BEFORE_VTABLE: u64 = 32;

/// How many values of a symbolic index or length are tried.
pub const SOME_VALUES: u8 = 8;

#[derive(Clone, Copy, Default)]
pub struct Value {
    /// What it is in this run, extended with zeros.
    pub bits: u64,
    /// The number of its term, or zero if it depends on no input.
    pub term: u32,
    /// Where a null or uninitialised pointer has come from, counted from one.
    pub origin: u32,
}

/// What the inputs of a run are. Those that are not given have their usual values.
pub enum Inputs {
    /// By their variables. The run keeps terms, and notes its decisions.
    Symbolic(FxHashMap<Term, u64>),
    /// By their threads, and their numbers in those.
    Fixed(FxHashMap<(ThreadId, u32), u64>),
}

/// An input that is not as usual, and the instruction that has taken it in.
#[derive(Clone, Copy, Debug)]
pub struct Input {
    pub note: Note,
    pub value: Option<i64>,
}

/// The run has depended on the value of a term.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Decision {
    pub term: Term,
    pub value: u64,
    /// How many of its values are worth a run.
    pub tries: u8,
    /// `None` before the first function has begun.
    pub site: Option<Site>,
}

pub struct Symbols {
    pub terms: Terms,
    variables: FxHashMap<(ThreadId, u32, u8, [i64; 2]), Term>,
}

impl Default for Symbols {
    fn default() -> Self {
        Self { terms: Terms::exact(), variables: FxHashMap::default() }
    }
}

impl From<u64> for Value {
    #[inline]
    fn from(bits: u64) -> Self {
        Self { bits, term: 0, origin: 0 }
    }
}

impl Value {
    pub fn of(number: i64, ty: Type) -> Self {
        truncated(number.cast_unsigned(), ty.bits().max(1)).into()
    }

    #[inline]
    pub fn is_symbolic(self) -> bool {
        self.term != 0
    }

    /// The same in all runs that have it, whatever their inputs are.
    pub fn identity(&self) -> u64 {
        if self.is_symbolic() { hash_of([self.term.into()]) } else { self.bits }
    }
}

#[inline]
pub fn truncated(number: u64, bits: u8) -> u64 {
    number & (u64::MAX >> (64 - bits))
}

impl Machine<'_, '_> {
    pub(super) fn terms(&mut self) -> &mut Terms {
        &mut self.tables.symbols.terms
    }

    /// A call through a wrong prototype may have given the value another width.
    #[cold]
    pub(super) fn term(&mut self, value: Value, bits: u8) -> Term {
        match value.is_symbolic() {
            true => self.terms().resize(Term::from_number(value.term), bits, false),
            false => self.terms().constant(bits, value.bits),
        }
    }

    #[cold]
    pub(super) fn with_term(&mut self, bits: u64, term: Term) -> Value {
        if self.terms().as_constant(term).is_some() {
            return bits.into();
        }
        if self.terms().count() > MOST_TERMS {
            self.tables.cuts.insert(Cut::Inputs);
            self.lean_on(term);
            return bits.into();
        }
        Value { bits, term: term.number(), origin: 0 }
    }

    #[inline(always)]
    pub(super) fn binary(&mut self, op: BinaryOp, a: Value, b: Value, bits: u8) -> Value {
        let number = truncated(arith(op).apply(a.bits, b.bits, bits), bits);
        if a.term | b.term == 0 {
            return number.into();
        }
        let (a, b) = (self.term(a, bits), self.term(b, bits));
        let term = self.terms().arith(arith(op), a, b);
        self.with_term(number, term)
    }

    #[inline(always)]
    pub(super) fn compare(&mut self, op: CompareOp, a: Value, b: Value, bits: u8) -> Value {
        let (relation, a, b, is_negated) = match op {
            CompareOp::Eq => (Relation::Equal, a, b, false),
            CompareOp::Ne => (Relation::Equal, a, b, true),
            CompareOp::ULt => (Relation::UnsignedLess, a, b, false),
            CompareOp::ULe => (Relation::UnsignedLess, b, a, true),
            CompareOp::SLt => (Relation::SignedLess, a, b, false),
            CompareOp::SLe => (Relation::SignedLess, b, a, true),
        };
        let holds = u64::from(relation.holds(a.bits, b.bits, bits) != is_negated);
        if a.term | b.term == 0 {
            return holds.into();
        }
        let (a, b) = (self.term(a, bits), self.term(b, bits));
        let term = self.terms().compare(relation, a, b);
        let term = if is_negated { self.terms().not(term) } else { term };
        self.with_term(holds, term)
    }

    #[inline(always)]
    pub(super) fn resize(&mut self, value: Value, from: u8, to: u8, signed: bool) -> Value {
        let wide = if signed { sign_extend(value.bits, from).cast_unsigned() } else { value.bits };
        if !value.is_symbolic() {
            return Value { bits: truncated(wide, to), ..value };
        }
        let term = self.term(value, from);
        let term = self.terms().resize(term, to, signed);
        self.with_term(truncated(wide, to), term)
    }

    pub(super) fn select(
        &mut self,
        condition: Value,
        then: Value,
        otherwise: Value,
        bits: u8,
    ) -> Value {
        let chosen = if condition.bits != 0 { then } else { otherwise };
        if !condition.is_symbolic() {
            return chosen;
        }
        let [condition, then, otherwise] = [(condition, 1), (then, bits), (otherwise, bits)]
            .map(|(value, bits)| self.term(value, bits));
        let term = self.terms().select(condition, then, otherwise);
        self.with_term(chosen.bits, term)
    }

    /// What the value is, which the rest of the run depends on.
    #[inline]
    pub(super) fn decide(&mut self, value: Value, tries: u8) -> u64 {
        if value.is_symbolic() {
            self.record_decision(value, tries);
        }
        value.bits
    }

    #[inline]
    pub(super) fn holds(&mut self, condition: Value) -> bool {
        self.decide(condition, 2) != 0
    }

    pub(super) fn equals(&mut self, a: Value, b: Value, bits: u8) -> bool {
        let condition = self.compare(CompareOp::Eq, a, b, bits);
        self.holds(condition)
    }

    fn record_decision(&mut self, value: Value, tries: u8) {
        let (term, is_positive) = self.terms().literal(Term::from_number(value.term));
        let value = value.bits ^ u64::from(!is_positive);
        self.lean_on(term);
        // What a thread has decided is part of its state, whichever thread was first.
        if self.me.decided.insert(term) {
            self.add_to_hash(hash_of([term.number().into(), value]));
        }
        if self.state.decided.insert(term) {
            let has_begun = self.me.frames.last().is_some_and(|frame| !frame.body.insts.is_empty());
            let site = has_begun.then(|| self.site());
            self.state.decisions.push(Decision { term, value, tries, site });
        }
    }

    pub(super) fn input(&mut self, bits: u8, range: Option<[i64; 2]>, usual: i64) -> Value {
        let number = self.me.inputs;
        self.me.inputs = number.wrapping_add(1);
        self.numbered_input(number, bits, range, usual)
    }

    fn numbered_input(
        &mut self,
        number: u32,
        bits: u8,
        range: Option<[i64; 2]>,
        usual: i64,
    ) -> Value {
        let (thread, usual) = (self.me.id, truncated(usual.cast_unsigned(), bits));
        let is_free = matches!(self.inputs, Inputs::Symbolic(_)) || self.maker.is_some();
        let term = (is_free && self.state.symbolic_inputs < MOST_INPUTS)
            .then(|| self.variable(number, bits, range));
        if is_free && term.is_none() {
            self.tables.cuts.insert(Cut::Inputs);
            self.state.made_up.lean_on_call(self.maker);
        }
        if let Some((variable, maker)) = term.zip(self.maker) {
            self.state.made_up.add(variable, maker);
        }
        let given = match self.inputs {
            Inputs::Fixed(given) => given.get(&(thread, number)),
            Inputs::Symbolic(given) => term.and_then(|term| given.get(&term)),
        };
        let value = truncated(*given.unwrap_or(&usual), bits);
        if value != usual {
            self.state.unusual.push((thread, number, value));
            let number = if bits < 32 { value.cast_signed() } else { sign_extend(value, bits) };
            self.note_need((bits > 1).then_some(number));
        }
        Value { bits: value, term: term.map_or(0, Term::number), origin: 0 }
    }

    fn variable(&mut self, number: u32, bits: u8, range: Option<[i64; 2]>) -> Term {
        let (Symbols { terms, variables }, full) = (&mut self.tables.symbols, Bounds::full(bits));
        let [low, high] =
            range.unwrap_or([full.low, full.high]).map(|end| end.clamp(full.low, full.high));
        self.state.symbolic_inputs += 1;
        let make = || terms.bounded_variable(bits, Bounds { low, high: high.max(low) });
        *variables.entry((self.me.id, number, bits, [low, high])).or_insert_with(make)
    }

    fn note_need(&mut self, value: Option<i64>) {
        if self.setup.narrates
            && self.me.frames.last().is_some_and(|frame| !frame.body.insts.is_empty())
        {
            let note = self.note(Verb::Reads, Operand::Undefined);
            self.state.needs.push(Input { note, value });
        }
    }

    /// It happens at most once in a thread. These inputs are numbered from the top, apart from the others.
    pub(super) fn fails_spuriously(&mut self) -> bool {
        if self.setup.is_enforced {
            return false;
        }
        let Some(count) = self.me.weak_exchanges else { return false };
        let (choice, changes) =
            (self.numbered_input(u32::MAX - count, 1, None, 0), self.me.changes);
        let fails = self.holds(choice);
        (self.me.changes, self.me.weak_exchanges) = (changes, (!fails).then(|| count + 1));
        fails
    }

    /// Something that may happen, and usually does not.
    pub(super) fn chance(&mut self) -> bool {
        let (choice, changes) = (self.making(None, |this| this.input(1, None, 0)), self.me.changes);
        let happens = self.holds(choice);
        // Nothing keeps the input, so the decision on it is no part of the state.
        self.me.changes = changes;
        happens
    }

    /// An unknown pointer is null, or points at an object of its own.
    pub(super) fn unknown(&mut self, ty: Type) -> Flow<Value> {
        match ty {
            Type::Void => Ok(Value::default()),
            Type::Int(bits) => Ok(self.input(bits, None, 0)),
            Type::Pointer => {
                let object = self.add_object(Object {
                    maker: self.maker,
                    ..Object::open(Storage::Foreign, Contents::Unknown)
                })?;
                // A variable of a library, such as `std::cout`, may point at a vtable, which has entries before its start.
                let is_variable =
                    self.maker.is_some_and(|maker| !self.image.program.symbols[maker].is_code());
                Ok(self.or_null(object + if is_variable { BEFORE_VTABLE } else { 0 }))
            }
        }
    }

    pub(super) fn or_null(&mut self, address: u64) -> Value {
        // What the standard library gives, or defines as a global, is there. Only its absence is made up.
        let code = self.image.code;
        let is_there = |maker: &SymbolId| {
            code.body(*maker)
                .map_or(!code.program.symbols[*maker].is_code(), |body| body.is_library)
        };
        let of_absence = self.maker.filter(is_there);
        let maker = if of_absence.is_none() { self.maker } else { None };
        let is_null = self.making(maker, |this| this.input(1, None, 0));
        if is_null.bits != 0 {
            self.state.made_up.lean_on_call(of_absence);
        }
        self.select(is_null, 0.into(), address.into(), 64)
    }
}
