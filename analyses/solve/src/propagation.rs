//! Unit propagation over the Boolean terms of a formula, with a trail so that a guess can be taken back.

use smallvec::SmallVec;

use crate::{Formula, Node, Term};

pub struct Contradiction;

/// A term's place among those of the formula.
type Index = u32;

#[derive(Clone, Copy)]
enum Gate {
    Not(Index),
    And(Index, Index),
    Atom,
}

pub struct Propagation<'a> {
    formula: &'a Formula<'a>,
    gates: Vec<Gate>,
    parents: Vec<SmallVec<[Index; 2]>>,
    values: Vec<Option<bool>>,
    /// The terms that have a value, in the order in which they got it.
    trail: Vec<Index>,
}

fn index(formula: &Formula<'_>, term: Term) -> Index {
    formula.nodes.partition_point(|&other| other < term) as Index
}

impl<'a> Propagation<'a> {
    /// With all that the assertions force.
    pub fn new(formula: &'a Formula<'a>) -> Result<Self, Contradiction> {
        let mut parents = vec![SmallVec::new(); formula.nodes.len()];
        let gate = |(&term, own): (&Term, Index)| {
            let mut operand = |term| {
                let operand = index(formula, term);
                parents[operand as usize].push(own);
                operand
            };
            match *formula.terms.node(term) {
                Node::Not(inner) => Gate::Not(operand(inner)),
                Node::And(a, b) => Gate::And(operand(a), operand(b)),
                _ => Gate::Atom,
            }
        };
        let gates = formula.nodes.iter().zip(0..).map(gate).collect();
        let values = vec![None; formula.nodes.len()];
        let mut propagation = Self { formula, gates, parents, values, trail: Vec::new() };
        let constants = [false, true].map(|value| (Term::from(value), value));
        let constants =
            constants.into_iter().filter(|each| formula.nodes.binary_search(&each.0).is_ok());
        for (term, value) in constants.chain(formula.assertions.iter().map(|&term| (term, true))) {
            propagation.assume(term, value)?;
        }
        Ok(propagation)
    }

    /// The term is one of the formula's.
    pub fn value(&self, term: Term) -> Option<bool> {
        self.values[index(self.formula, term) as usize]
    }

    /// How many terms have a value.
    pub fn known(&self) -> usize {
        self.trail.len()
    }

    /// Goes back to when that many had one.
    pub fn forget(&mut self, kept: usize) {
        self.trail.drain(kept..).for_each(|index| self.values[index as usize] = None);
    }

    pub fn assume(&mut self, term: Term, value: bool) -> Result<(), Contradiction> {
        let mut next = self.trail.len();
        self.set(index(self.formula, term), value)?;
        while let Some(&changed) = self.trail.get(next) {
            self.visit(changed)?;
            for position in 0..self.parents[changed as usize].len() {
                self.visit(self.parents[changed as usize][position])?;
            }
            next += 1;
        }
        Ok(())
    }

    fn set(&mut self, index: Index, value: bool) -> Result<(), Contradiction> {
        match self.values[index as usize] {
            Some(known) if known == value => {}
            Some(_) => return Err(Contradiction),
            None => {
                self.values[index as usize] = Some(value);
                self.trail.push(index);
            }
        }
        Ok(())
    }

    fn visit(&mut self, own: Index) -> Result<(), Contradiction> {
        let get = |index: Index| self.values[index as usize];
        match self.gates[own as usize] {
            Gate::Not(inner) => match (get(own), get(inner)) {
                (Some(value), _) => self.set(inner, !value),
                (_, Some(value)) => self.set(own, !value),
                _ => Ok(()),
            },
            Gate::And(a, b) => match (get(own), get(a), get(b)) {
                (Some(true), ..) => self.set(a, true).and(self.set(b, true)),
                (_, Some(false), _) | (_, _, Some(false)) => self.set(own, false),
                (_, Some(true), Some(true)) => self.set(own, true),
                (Some(false), Some(true), _) => self.set(b, false),
                (Some(false), _, Some(true)) => self.set(a, false),
                _ => Ok(()),
            },
            Gate::Atom => Ok(()),
        }
    }
}
