//! New variables, and decisions on them. Where both ways are possible, the work is done again for the other.

use canary_ir::{Operand, SymbolId, Type};
use canary_solve::{Bounds, Term, Terms};
use rustc_hash::FxHashMap;

use super::Sliced;
use super::facts::substitute;
use crate::fault::Site;
use crate::machine::{Decision, Value};
use crate::paths::Paths;

/// In parts of a term.
const LARGEST_PINNED: usize = 24;

/// What a variable stands for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Name {
    /// What the instruction gives, where that is not followed.
    Result(Site),
    /// What the instruction has given before the epoch.
    Register(Site),
    /// What lies at a pointer of the function when the epoch begins, and how many bytes that is.
    Memory(SymbolId, Operand, u64),
    /// Which of several ways the instruction takes.
    Way(Site),
}

/// What is worked out from numbers in a way that is not followed.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Function {
    Library(SymbolId),
    Instruction(Site),
}

/// All paths and epochs share their variables, so that the solver is asked the same again and again, and remembers.
#[derive(Default)]
pub struct Variables {
    drawn: FxHashMap<(Name, u32, u8), Term>,
    applied: FxHashMap<(Function, Vec<(u32, u64)>), Term>,
    names: FxHashMap<Term, Name>,
}

impl Variables {
    pub fn name_of(&self, variable: Term) -> Option<Name> {
        self.names.get(&variable).copied()
    }
}

#[derive(Default)]
pub struct Choices {
    paths: Paths,
    /// The answers of the running path, and how many of them it has used.
    script: Vec<bool>,
    used: usize,
    untried: Vec<Vec<bool>>,
}

impl Choices {
    pub fn steps(&self) -> u64 {
        self.paths.steps
    }

    pub fn variables_in(&mut self, terms: &Terms, term: Term) -> usize {
        self.paths.variables(terms, term).len()
    }

    pub fn begin(&mut self) {
        self.untried = vec![Vec::new()];
    }

    pub fn next_way(&mut self) -> bool {
        self.used = 0;
        self.untried.pop().map(|script| self.script = script).is_some()
    }

    /// How many choices the running path has made.
    pub fn made(&self) -> usize {
        self.used
    }

    fn choose(&mut self) -> bool {
        if self.used == self.script.len() {
            self.untried.push([&self.script[..], &[false]].concat());
            self.script.push(true);
        }
        self.used += 1;
        self.script[self.used - 1]
    }
}

impl Sliced<'_, '_> {
    pub(super) fn fresh(&mut self, ty: Type, name: Name) -> Value {
        self.fresh_from(ty, name, None)
    }

    /// A signed number that is at least `least`.
    pub(super) fn fresh_from(&mut self, ty: Type, name: Name, least: Option<i64>) -> Value {
        if ty == Type::Void {
            return Value::default();
        }
        let (bits, count) = (ty.bits(), self.world.drawn.entry(name).or_default());
        *count += 1;
        let (terms, full) = (&mut self.machine.tables.symbols.terms, Bounds::full(bits));
        let bounds = Bounds { low: least.unwrap_or(full.low).clamp(full.low, full.high), ..full };
        let term = *self
            .variables
            .drawn
            .entry((name, *count, bits))
            .or_insert_with(|| terms.bounded_variable(bits, bounds));
        self.variables.names.insert(term, name);
        Value { term: term.number(), ..Value::of(bounds.low.max(0), ty) }
    }

    pub(super) fn result_here(&mut self, ty: Type) -> Value {
        self.fresh(ty, Name::Result(self.machine.site()))
    }

    /// The same arguments give the same variable, so that threads which test one float agree.
    pub(super) fn apply(&mut self, function: Function, arguments: &[Value], ty: Type) -> Value {
        let key = arguments
            .iter()
            .map(|each| (each.term, if each.is_symbolic() { 0 } else { each.bits }))
            .collect();
        let terms = &mut self.machine.tables.symbols.terms;
        let term = *self
            .variables
            .applied
            .entry((function, key))
            .or_insert_with(|| terms.variable(ty.bits().max(1)));
        self.variables.names.insert(term, Name::Result(self.machine.site()));
        Value { bits: 0, term: term.number(), origin: 0 }
    }

    /// Whether the condition can have that value after those decisions. It can, if the solver does not know.
    pub(super) fn can_be(&mut self, known: &[Decision], condition: Term, value: bool) -> bool {
        let terms = &mut self.machine.tables.symbols.terms;
        let (term, is_positive) = terms.literal(condition);
        let wanted = u64::from(value == is_positive);
        let decided =
            known.iter().find(|decision| decision.term == term).map(|decision| decision.value);
        match terms.as_constant(term).or(decided) {
            Some(value) => value == wanted,
            None => !matches!(
                self.choices.paths.other_way(terms, known.to_vec(), term, &[wanted ^ 1]),
                Ok(None)
            ),
        }
    }

    /// The value as a number, if the decisions leave its one variable only one value. So it is with the
    /// number of threads, once they have been started.
    pub(super) fn pinned(&mut self, value: Value, known: &[Decision]) -> Value {
        let (term, terms) = (Term::from_number(value.term), &mut self.machine.tables.symbols.terms);
        let &[variable] = self.choices.paths.variables(terms, term) else { return value };
        let mut other =
            |tried: &[u64]| self.choices.paths.other_way(terms, known.to_vec(), variable, tried);
        let first = other(&[])
            .ok()
            .flatten()
            .and_then(|model| model.into_iter().find(|each| each.0 == variable));
        let Some((_, number)) = first.filter(|first| matches!(other(&[first.1]), Ok(None))) else {
            return value;
        };
        let places =
            FxHashMap::from_iter([(variable, terms.constant(terms.bits(variable), number))]);
        let constant = substitute(terms, term, &places, &mut { LARGEST_PINNED })
            .and_then(|term| terms.as_constant(term));
        constant.map_or(value, Value::from)
    }

    /// Whether the decisions so far allow both ways.
    pub(super) fn is_open(&mut self, condition: Value) -> bool {
        condition.is_symbolic() && {
            let (term, known) = (self.machine.term(condition, 1), self.world.known());
            self.can_be(&known, term, true) && self.can_be(&known, term, false)
        }
    }

    pub fn implies(&mut self, premise: Term, conclusion: Term) -> bool {
        !self.can_be(
            &[Decision { term: premise, value: 1, tries: 2, site: None }],
            conclusion,
            false,
        )
    }

    pub(super) fn holds(&mut self, condition: Value) -> bool {
        if !condition.is_symbolic() {
            return condition.bits != 0;
        }
        let (term, known) = (self.machine.term(condition, 1), self.world.known());
        if !self.can_be(&known, term, true) {
            return false;
        }
        !self.can_be(&known, term, false) || self.choose(term)
    }

    fn choose(&mut self, condition: Term) -> bool {
        let (holds, (term, is_positive)) =
            (self.choices.choose(), self.machine.terms().literal(condition));
        self.world.decisions.push(Decision {
            term,
            value: (holds == is_positive).into(),
            tries: 2,
            site: None,
        });
        holds
    }

    pub(super) fn either(&mut self) -> bool {
        let way = self.fresh(Type::Int(1), Name::Way(self.machine.site()));
        self.choose(Term::from_number(way.term))
    }

    pub(super) fn one_of<T: Copy>(&mut self, options: &[T]) -> Option<T> {
        let (last, others) = options.split_last()?;
        Some(*others.iter().find(|_| self.either()).unwrap_or(last))
    }
}

impl super::World<'_> {
    pub(super) fn known(&self) -> Vec<Decision> {
        [&self.assumed[..], &self.decisions].concat()
    }
}
