//! Cuts a formula into cubes by look-ahead, as cube-and-conquer does (Heule, Kullmann, Wieringa and Biere, 2011).
//!
//! The candidates are the choices that a schedule is made of: which of two events comes first, and which store a load reads.
//! Each is tried both ways, and what unit propagation then fixes is counted. The split is on the one whose two counts have the
//! largest product, so that both halves get easier. Each half then looks ahead again. A way that ends in a contradiction needs no cube.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use crate::presolve::has_cycle;
use crate::propagation::Propagation;
use crate::{Formula, Node, Term};

/// Those that the formula mentions most are looked at.
const MOST_CANDIDATES: usize = 256;

/// Some atoms, each with a value.
pub type Cube = Vec<(Term, bool)>;

struct LookAhead<'a> {
    formula: &'a Formula<'a>,
    known: Propagation<'a>,
    candidates: Vec<Term>,
    cubes: Vec<Cube>,
}

/// At most `2^splits`. Every model of the formula is in one of them.
pub fn cubes(formula: &Formula<'_>, splits: u8) -> Vec<Cube> {
    let Ok(known) = Propagation::new(formula) else { return Vec::new() };
    let candidates = candidates(formula, &known);
    let mut search = LookAhead { formula, known, candidates, cubes: Vec::new() };
    search.split(Cube::new(), splits);
    search.cubes
}

fn candidates(formula: &Formula<'_>, known: &Propagation<'_>) -> Vec<Term> {
    let (terms, mut mentions) = (formula.terms, FxHashMap::<Term, u32>::default());
    for &term in &formula.nodes {
        terms.node(term).for_each_operand(|operand| {
            *mentions.entry(terms.literal(operand).0).or_default() += 1
        });
    }
    let is_open = |&term: &Term| {
        matches!(terms.node(term), Node::Before(..) | Node::Variable { bits: 1, .. })
            && known.value(term).is_none()
    };
    let mut atoms = Vec::from_iter(formula.nodes.iter().copied().filter(is_open));
    atoms.sort_by_key(|atom| Reverse(mentions.get(atom).copied()));
    atoms.truncate(MOST_CANDIDATES);
    atoms
}

impl LookAhead<'_> {
    /// How many terms the value fixes. `None` if it cannot be.
    fn fixed_by(&mut self, atom: Term, value: bool) -> Option<usize> {
        let before = self.known.known();
        let fixed = self.known.assume(atom, value).ok().map(|()| self.known.known() - before);
        self.known.forget(before);
        fixed
    }

    /// What is known is what the cube forces.
    fn split(&mut self, mut cube: Cube, splits: u8) {
        let mut best = None;
        for index in 0..if splits > 0 { self.candidates.len() } else { 0 } {
            let atom = self.candidates[index];
            if self.known.value(atom).is_some() {
                continue;
            }
            match [true, false].map(|value| self.fixed_by(atom, value)) {
                [Some(yes), Some(no)] => best = best.max(Some((yes * no, Reverse(index)))),
                [yes, _] if self.known.assume(atom, yes.is_some()).is_ok() => {
                    cube.push((atom, yes.is_some()))
                }
                _ => return,
            }
        }
        if has_cycle(self.formula, &self.known) {
            return;
        }
        let Some((_, Reverse(index))) = best else { return self.cubes.push(cube) };
        let (atom, before) = (self.candidates[index], self.known.known());
        for value in [true, false] {
            if self.known.assume(atom, value).is_ok() {
                self.split([&cube[..], &[(atom, value)]].concat(), splits - 1);
            }
            self.known.forget(before);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Terms;

    #[test]
    fn the_split_is_on_what_fixes_most_and_a_way_that_fails_has_no_cube() {
        let mut terms = Terms::default();
        let [idle, mode, bad, a, b, c, d] = [0; 7].map(|_| terms.variable(1));
        let [other, not_a] = [mode, a].map(|term| terms.not(term));
        let rules = [(mode, a), (mode, b), (other, c), (other, d), (bad, a), (bad, not_a)];
        let mut assertions =
            Vec::from(rules.map(|(premise, conclusion)| terms.implies(premise, conclusion)));
        assertions.push(terms.any([idle, a, b, c]));
        let cubes = cubes(&Formula::new(&terms, &assertions), 1);
        assert_eq!(cubes, [true, false].map(|value| vec![(bad, false), (mode, value)]));
    }
}
