//! The second try at a formula that has outrun its budget: in cubes, or else whole.
//!
//! Z3 spends most of a query on reading it and on what all its cubes share, so a cube costs nearly as much as the whole.
//! Cubes pay only where look-ahead has ruled out most of them.

use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;

use crate::look_ahead::{Cube, cubes};
use crate::{Budget, Decision, Formula, Stage, Verdict, z3_solver};

/// At most one in so many of the cubes may be left.
const SHARE_LEFT: usize = 4;

/// What is left shares the budget of all cubes, and no one part gets more than half.
pub fn try_again(formula: &Formula<'_>, script: &str, budget: Budget) -> Decision {
    let (cubes, most) = (cubes(formula, budget.splits), 1usize << budget.splits);
    let share = |parts: usize| {
        (budget.each_cube as usize * most / parts.max(2)).try_into().unwrap_or(u32::MAX)
    };
    if cubes.len() * SHARE_LEFT <= most {
        Decision {
            verdict: conquer(formula, script, &cubes, share(cubes.len())),
            stage: Stage::Cubes,
        }
    } else {
        Decision {
            verdict: z3_solver::check(formula, script, share(1), None),
            stage: Stage::Solver,
        }
    }
}

/// Solves the cubes in parallel. The lowest satisfiable cube wins, and only higher ones are cancelled, so the
/// model is the same at any number of threads.
fn conquer(formula: &Formula<'_>, script: &str, cubes: &[Cube], limit: u32) -> Verdict {
    let lowest = AtomicUsize::new(usize::MAX);
    let solve = |(number, cube): (usize, &Cube)| {
        let is_beaten = || lowest.load(Ordering::Relaxed) < number;
        if is_beaten() {
            return Verdict::Unknown;
        }
        let verdict =
            z3_solver::check(formula, &with_cube(formula, script, cube), limit, Some(&is_beaten));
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

fn with_cube(formula: &Formula<'_>, script: &str, cube: &Cube) -> String {
    let literals =
        cube.iter().map(|&(atom, value)| format!("(assert (= {} {value}))\n", formula.name(atom)));
    script.to_owned() + &literals.collect::<String>()
}
