//! Cube-and-conquer, for a formula that outruns its budget.

use std::cmp::Reverse;
use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::{Budget, Formula, Node, Term, Verdict, presolve, z3_solver};

/// Splits on the orders and the Boolean choices that the formula mentions most, and solves the
/// cubes in parallel. The lowest satisfiable cube wins, and only higher ones are cancelled, so the
/// model is the same at any number of threads.
pub fn conquer(formula: &Formula<'_>, script: &str, budget: Budget) -> Verdict {
    let atoms = split_atoms(formula, budget.splits.into());
    let lowest = AtomicUsize::new(usize::MAX);
    let solve = |number: usize| {
        let cube: Vec<_> =
            atoms.iter().enumerate().map(|(bit, &atom)| (atom, number >> bit & 1 == 0)).collect();
        let is_beaten = || lowest.load(Ordering::Relaxed) < number;
        if is_beaten() {
            return Verdict::Unknown;
        }
        if presolve::refute(formula, &cube).is_some() {
            return Verdict::Unsatisfiable;
        }
        let literals = cube
            .iter()
            .map(|&(atom, value)| format!("(assert (= {} {value}))\n", formula.name(atom)));
        let script = script.to_owned() + &literals.collect::<String>();
        let verdict = z3_solver::check(formula, &script, budget.each_cube, Some(&is_beaten));
        if matches!(verdict, Verdict::Satisfiable(_)) {
            lowest.fetch_min(number, Ordering::Relaxed);
        }
        verdict
    };
    let verdicts: Vec<Verdict> = (0..1usize << atoms.len()).into_par_iter().map(solve).collect();
    let is_refuted = verdicts.iter().all(|verdict| matches!(verdict, Verdict::Unsatisfiable));
    let first = verdicts.into_iter().find(|verdict| matches!(verdict, Verdict::Satisfiable(_)));
    first.unwrap_or(if is_refuted { Verdict::Unsatisfiable } else { Verdict::Unknown })
}

fn split_atoms(formula: &Formula<'_>, count: usize) -> Vec<Term> {
    let (terms, forced) = (formula.terms, presolve::forced(formula));
    let mut mentions: FxHashMap<Term, u32> = FxHashMap::default();
    for &term in &formula.nodes {
        terms.node(term).for_each_operand(|operand| {
            *mentions.entry(terms.literal(operand).0).or_default() += 1
        });
    }
    let is_open = |term: &Term| {
        matches!(terms.node(*term), Node::Before(..) | Node::Variable { bits: 1, .. })
            && !forced.contains_key(term)
    };
    let mut atoms: Vec<Term> = formula.nodes.iter().copied().filter(is_open).collect();
    atoms.sort_by_key(|atom| Reverse(mentions.get(atom).copied()));
    atoms.truncate(count);
    atoms
}
