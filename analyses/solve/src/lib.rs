//! Terms over Booleans, bit-vectors and a strict order of moments, and the means to decide them:
//! a pre-solver, Z3, and cube-and-conquer.
//!
//! This crate knows nothing of programs and does no I/O. Its budgets count Z3's resource units, in
//! a fresh context each time, so a verdict does not depend on the machine or on the thread count.

mod arithmetic;
mod choice;
mod cubes;
mod formula;
mod look_ahead;
mod model;
mod presolve;
mod propagation;
mod smtlib;
mod terms;
mod z3_solver;

pub use arithmetic::{Arith, Bounds, Relation, sign_extend};
pub use choice::Arms;
pub use formula::{Budget, Decision, Formula, Stage, Verdict};
pub use model::Model;
pub use terms::{Moment, Node, Term, Terms};
pub use z3_solver::{Answer, AnswerCache, version as z3_version};
