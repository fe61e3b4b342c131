//! The abstract threads of a program: what each may do, which joins it, and what may run beside it.
//!
//! An abstract thread stands for all threads that one spawn starts at one entry. [`Analysis`] gathers
//! all that is worked out once for the whole program. This crate knows no rule and does no I/O.

pub mod abstract_threads;
mod analysis;
mod bookkeeping;
pub mod dump;
pub mod handles;
pub mod parallel;
mod reentrant;
pub mod running;
pub mod summaries;
pub mod wrappers;
pub mod writes;

pub use analysis::Analysis;
