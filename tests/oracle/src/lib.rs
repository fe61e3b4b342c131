//! Generates small threaded programs, learns their bugs by running every interleaving, and holds
//! `canary` to that truth.
//!
//! There are two families of programs. `locks` holds the one with data races and deadlocks, and
//! `generate` and the modules that it uses make the one with memory bugs.
//!
//! Invariants:
//! - No code is shared with the analysis. The product is seen only through its command line.
//! - A seed alone decides a case, and nothing the product says feeds back into one.
//! - The truth is exact under sequential consistency: a program too large to finish is dropped.
//! - Every memory fault takes two threads, since those are all that the product claims to find.
//! - Only `compare`, `score`, `executor` and the binary touch files and processes.

mod compare;
mod executor;
mod family;
mod generate;
mod interpret;
mod language;
mod locks;
mod lower;
mod mutate;
mod print;
mod protocols;
mod score;

pub use compare::{Setup, compare};
pub use executor::{Agreement, compare_executor};
pub use family::Family;
pub use generate::Case;
pub use language::Rule;
pub use score::{Disagreement, Finding, Report, Tally};
