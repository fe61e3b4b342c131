//! The abstract threads of a program: what each may do, which joins it, and what may run beside it.
//!
//! An abstract thread stands for all threads that one spawn starts at one entry. [`Analysis`] gathers
//! all that is worked out once for the whole program. This crate knows no rule and does no I/O.

mod analysis;
mod bookkeeping;
pub mod classes;
pub mod dump;
pub mod handles;
pub mod lifetimes;
pub mod parallel;
mod reentrant;
pub mod summaries;
pub mod wrappers;
pub mod writes;

pub use analysis::Analysis;
