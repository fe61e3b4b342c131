//! A conjunction to decide, and the stages that it goes through.

use rustc_hash::FxHashSet;

use crate::{AnswerCache, Model, Term, Terms, cubes, presolve, smtlib, z3_solver};

#[derive(Debug)]
pub enum Verdict {
    Satisfiable(Model),
    Unsatisfiable,
    /// The budget ran out.
    Unknown,
}

/// Which stage gave the verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// The guards contradict each other.
    Guards,
    /// The orders that the formula forces form a cycle.
    Order,
    Solver,
    /// Z3 ran out of its budget, and the formula was split into cubes.
    Cubes,
}

#[derive(Debug)]
pub struct Decision {
    pub verdict: Verdict,
    pub stage: Stage,
}

/// In Z3's resource units.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    pub whole: u32,
    pub each_cube: u32,
    /// How often look-ahead splits the formula, which gives at most `2^splits` cubes.
    pub splits: u8,
    /// A formula with more terms is not given to Z3, which does not count the work of reading it.
    pub terms: usize,
}

pub struct Formula<'a> {
    pub(crate) terms: &'a Terms,
    pub(crate) assertions: &'a [Term],
    /// Every term of the assertions, each after its operands.
    pub(crate) nodes: Vec<Term>,
    pub(crate) cache: Option<&'a dyn AnswerCache>,
}

impl<'a> Formula<'a> {
    pub fn new(terms: &'a Terms, assertions: &'a [Term]) -> Self {
        Self::observing(terms, assertions, &[])
    }

    /// A model will also have values for the `observed` terms.
    pub fn observing(terms: &'a Terms, assertions: &'a [Term], observed: &[Term]) -> Self {
        let (mut seen, mut nodes) = (FxHashSet::default(), Vec::new());
        for &term in assertions.iter().chain(observed) {
            terms.collect(term, &mut seen, &mut nodes);
        }
        nodes.sort_unstable();
        Self { terms, assertions, nodes, cache: None }
    }

    pub fn with_cache(self, cache: Option<&'a dyn AnswerCache>) -> Self {
        Self { cache, ..self }
    }

    pub fn size(&self) -> usize {
        self.nodes.len()
    }

    /// The script that Z3 is given, in SMT-LIB.
    pub fn script(&self) -> String {
        smtlib::script(self, true, &[])
    }

    /// Tries to refute the formula with each comparison of numbers taken as an unknown truth value.
    pub fn refute_roughly(&self, budget: Budget) -> Option<Decision> {
        let by_solver = || {
            let is_tried = !self.assertions.is_empty() && self.size() <= budget.terms;
            (is_tried
                && z3_solver::refutes(self, &smtlib::script(self, false, &[]), budget.each_cube))
            .then_some(Stage::Solver)
        };
        presolve::refute(self)
            .or_else(by_solver)
            .map(|stage| Decision { verdict: Verdict::Unsatisfiable, stage })
    }

    pub fn solve(&self, budget: Budget) -> Decision {
        if let Some(stage) = presolve::refute(self) {
            return Decision { verdict: Verdict::Unsatisfiable, stage };
        }
        if self.size() > budget.terms {
            return Decision { verdict: Verdict::Unknown, stage: Stage::Solver };
        }
        let script = self.script();
        match z3_solver::check(self, &script, budget.whole, None) {
            Verdict::Unknown if budget.splits > 0 => cubes::try_again(self, &script, budget),
            verdict => Decision { verdict, stage: Stage::Solver },
        }
    }
}
