//! The values that satisfy a formula.

use rustc_hash::FxHashMap;

use crate::{Formula, Moment, Node, Term, Terms, sign_extend};

#[derive(Debug, Default)]
pub struct Model {
    values: FxHashMap<Term, u64>,
    times: FxHashMap<Moment, i64>,
}

impl Model {
    /// Works out every term of the formula from its variables and moments.
    pub(crate) fn complete(
        formula: &Formula<'_>,
        values: FxHashMap<Term, u64>,
        times: FxHashMap<Moment, i64>,
    ) -> Self {
        let mut model = Self { values, times };
        for &term in &formula.nodes {
            let value =
                model.evaluate(formula.terms, term) & (u64::MAX >> (64 - formula.terms.bits(term)));
            model.values.insert(term, value);
        }
        model
    }

    fn evaluate(&self, terms: &Terms, term: Term) -> u64 {
        let of = |operand| self.value(operand).unwrap_or(0);
        match *terms.node(term) {
            Node::Constant { value, .. } => value,
            Node::Variable { .. } => of(term),
            Node::Not(a) => of(a) ^ 1,
            Node::And(a, b) => of(a) & of(b),
            Node::Before(a, b) => (self.time(a) < self.time(b)).into(),
            Node::Compare(relation, a, b) => relation.holds(of(a), of(b), terms.bits(a)).into(),
            Node::Arith(op, a, b) => op.apply(of(a), of(b), terms.bits(a)),
            Node::Resize { value, signed: true, .. } => {
                sign_extend(of(value), terms.bits(value)).cast_unsigned()
            }
            Node::Resize { value, .. } | Node::Marked(value, _) => of(value),
            Node::Choice(ref arms) => {
                of(arms.iter().find(|arm| of(arm.0) == 1).unwrap_or(&arms[arms.len() - 1]).1)
            }
        }
    }

    /// `None` for a term that is not in the formula.
    pub fn value(&self, term: Term) -> Option<u64> {
        self.values.get(&term).copied()
    }

    /// False for a term that is not in the formula.
    pub fn holds(&self, term: Term) -> bool {
        term == Term::TRUE || self.value(term) == Some(1)
    }

    pub fn time(&self, moment: Moment) -> Option<i64> {
        self.times.get(&moment).copied()
    }
}
