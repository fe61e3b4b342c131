//! The second try at a formula that has outrun its budget: in cubes, or else whole.
//!
//! Z3 spends most of a query on reading it and on what all its cubes share, so a cube costs nearly as much as the whole.
//! The cubes of look-ahead pay only where it has ruled out most of them. Otherwise there are just two, which two
//! workers solve in the time of one. A query asks whether any of its candidates can fault, and each cube has half of those.

use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;

use crate::look_ahead::{Cube, cubes};
use crate::{Budget, Decision, Formula, Node, Stage, Term, Verdict, smtlib, z3_solver};

/// At most one in so many of the cubes may be left.
const SHARE_LEFT: usize = 4;

/// What is left shares the budget of all cubes, and no one part gets more than half.
pub fn try_again(formula: &Formula<'_>, script: &str, budget: Budget) -> Decision {
    let (cubes, most) = (cubes(formula, budget.splits), 1usize << budget.splits);
    let share = |parts: usize| {
        (budget.each_cube as usize * most / parts.max(2)).try_into().unwrap_or(u32::MAX)
    };
    let cubes = if cubes.len() * SHARE_LEFT <= most { Some(cubes) } else { halves(formula) };
    match cubes {
        Some(cubes) => {
            Decision { verdict: conquer(formula, &cubes, share(cubes.len())), stage: Stage::Cubes }
        }
        None => Decision {
            verdict: z3_solver::check(formula, script, share(1), None),
            stage: Stage::Solver,
        },
    }
}

/// Solves the cubes in parallel. The lowest satisfiable cube wins, and only higher ones are cancelled, so the
/// model is the same at any number of threads.
fn conquer(formula: &Formula<'_>, cubes: &[Cube], limit: u32) -> Verdict {
    let lowest = AtomicUsize::new(usize::MAX);
    let solve = |(number, cube): (usize, &Cube)| {
        let is_beaten = || lowest.load(Ordering::Relaxed) < number;
        if is_beaten() {
            return Verdict::Unknown;
        }
        let verdict = z3_solver::check(
            formula,
            &smtlib::script(formula, true, cube),
            limit,
            Some(&is_beaten),
        );
        if matches!(verdict, Verdict::Satisfiable(_)) {
            lowest.fetch_min(number, Ordering::Relaxed);
        }
        verdict
    };
    let verdicts = Vec::from_par_iter(cubes.par_iter().with_max_len(1).enumerate().map(solve));
    let is_refuted = verdicts.iter().all(|verdict| matches!(verdict, Verdict::Unsatisfiable));
    let first = verdicts.into_iter().find(|verdict| matches!(verdict, Verdict::Satisfiable(_)));
    first.unwrap_or(if is_refuted { Verdict::Unsatisfiable } else { Verdict::Unknown })
}

/// The first assertion of a query is `a || b || c || d`, which is kept as `!(((!a && !b) && !c) && !d)`.
/// The middle link of that chain says that none of the first half holds.
fn halves(formula: &Formula<'_>) -> Option<Vec<Cube>> {
    let (chain, false) = formula.terms.literal(*formula.assertions.first()?) else { return None };
    let is_link = |&term: &Term| matches!(formula.terms.node(term), Node::And(..));
    let earlier = |&link: &Term| match *formula.terms.node(link) {
        Node::And(one, other) => [one, other].into_iter().filter(is_link).max(),
        _ => None,
    };
    let links = Vec::from_iter(std::iter::successors(Some(chain), earlier));
    let middle = *links.get(links.len().div_ceil(2))?;
    Some([false, true].map(|value| vec![(middle, value)]).into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Terms;

    #[test]
    fn each_half_of_a_disjunction_is_a_cube() {
        let mut terms = Terms::default();
        let parts = [0; 6].map(|_| terms.variable(1));
        let [all, first] = [&parts[..], &parts[..3]].map(|some| terms.any(some.iter().copied()));
        let none = terms.not(first);
        let expected = [false, true].map(|value| vec![(none, value)]);
        assert_eq!(halves(&Formula::new(&terms, &[all])), Some(expected.into()));
        assert_eq!(halves(&Formula::new(&terms, &[none])), None);
    }
}
