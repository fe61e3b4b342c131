//! The rules, the one search that serves them all, and the encoding of a candidate as a formula.
//!
//! A finding is one object instance that flows to a source and to a sink in different threads, and
//! a schedule that the solver accepts. This crate does no I/O, and gives the same [`Outcome`] at
//! any number of threads.

mod advice;
mod candidate;
mod decide;
mod encode;
mod finding;
mod frames;
mod funnel;
mod group;
mod locks;
mod narrate;
pub mod native;
mod pattern;
mod plan;
mod portion;
pub mod rules;
mod run;
mod saved;
mod schedule;
mod search;
mod setting;
mod story;
mod tally;
mod tasks;
mod why;

pub use canary_explore::{Strategy, cover};
pub use canary_slice::run::{Recipe, Share};
pub use canary_solve::{Answer, AnswerCache, z3_version};
pub use finding::{Confidence, Finding, Frame, Pair, Step};
pub use frames::is_system_file;
pub use plan::{Budgets, Options, Outcome, Trace, Watcher, check, follow};
pub use run::{Covered, Replayed, Runner, Running, functions_named};
pub use saved::{Entry, Saved};
pub use tally::Tally;
pub use why::{Focus, Remark};
