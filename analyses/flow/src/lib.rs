//! The value-flow graph of a whole program, and the paths in it from a source to a sink in another thread.
//!
//! This follows Algorithms 1 and 2 of the Canary paper (PLDI 2021), without their guards: a slice decides
//! those. Each function has a [`summary`] of its own SSA. The [`graph`] joins the summaries at calls, and
//! at the [`channels`] in which stores and loads meet. The [`search`] follows each allocation through
//! that, and gives each [`Source`] its best [`Path`].
//!
//! A path is a candidate and no evidence. This crate knows no rule and does no I/O.

mod channels;
pub mod dump;
mod graph;
mod search;
mod sources;
mod summary;

pub use sources::{Flows, Instruction, Path, Source, SourceKind, own_instruction};
