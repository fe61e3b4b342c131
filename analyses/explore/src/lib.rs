//! Runs a program's IR, over its inputs and its schedules.
//!
//! The machine works on numbers, and keeps a term beside each one that depends on an input. A run is
//! decided by its inputs and by the order of its *turns*, each of which is one action that another
//! thread can see and all that its thread does unseen until the next. [`explore`] searches those,
//! [`steer`] follows a static finding, and [`replay`] runs one [`Schedule`] again. A fault is given
//! out only with the schedule that has been replayed into it. [`cover`] finds a few schedules that
//! do for all inputs.
//!
//! This crate knows no rule, no library by name, and does no I/O. Its budgets count steps and runs.

mod context;
pub mod cover;
mod fault;
mod image;
mod liveness;
mod machine;
mod memory;
mod paths;
mod races;
mod relevance;
mod schedule;
mod search;
mod steer;

pub use context::Context;
pub use fault::{Cut, FaultKind, Misuse, Needed, Site, Step, Verb, Witness};
pub use image::{Image, Start};
pub use schedule::{Replay, Schedule, replay};
pub use search::{Exploration, Limits, Plan, Strategy, explore};
pub use steer::{Goal, Waypoint, steer};

/// A hash that sums of hashes can be made of. This is the last stage of SplitMix64.
fn mix(value: u64) -> u64 {
    let value = (value ^ value >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let value = (value ^ value >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    value ^ value >> 31
}

fn hash_of(words: impl IntoIterator<Item = u64>) -> u64 {
    words.into_iter().fold(1, |hash, word| mix(hash ^ word).wrapping_add(0x9e37_79b9_7f4a_7c15))
}
