//! From a program to the guarded, interference-aware value-flow graph of its threads.
//!
//! [`Analysis`] looks at the whole program once: the thread call graph, escape, summaries, and what
//! may happen in parallel. A [`scene::Scene`] is the graph of one bounded piece of a run. Where all
//! of a program does not fit one scene, the [`survey`] says which pieces are worth unfolding.
//!
//! This crate knows no rule, no library by name, and does no I/O. Its budgets count steps, and no
//! result depends on the order in which parallel work ends.

mod analysis;
pub mod anchors;
mod bookkeeping;
pub mod classes;
pub mod code;
pub mod dump;
pub mod escape;
pub mod handles;
pub mod lifetimes;
mod once;
mod order;
pub mod pointers;
pub mod points_to;
mod reentrant;
pub mod scene;
pub mod shape;
pub mod summaries;
pub mod survey;
pub mod trust;
mod writes;

pub use analysis::Analysis;
