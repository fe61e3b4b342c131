//! Generates small threaded programs, learns their bugs by running every interleaving, and holds
//! `canary` to that truth.
//!
//! Invariants:
//! - No code is shared with the analysis. The product is seen only through its command line.
//! - A seed alone decides a case, and nothing the product says feeds back into one.
//! - The truth is exact under sequential consistency: a program too large to finish is dropped.
//! - Every fault of a case takes two threads, since those are all that the product claims to find.
//! - Only `compare`, `executor` and the binary touch files and processes.

mod compare;
mod executor;
mod generate;
mod interpret;
mod language;
mod lower;
mod mutate;
mod print;
mod protocols;

pub use compare::{Disagreement, Report, Setup, compare};
pub use executor::{Agreement, compare_executor};
pub use generate::Case;
pub use language::Rule;
