//! Makes findings of the faults of native runs, and joins them with the static findings.

mod consequences;
mod merge;
mod names;
mod narrate;
mod outline;

use std::collections::BTreeMap;

use canary_ir::Program;
pub use merge::merge;
pub use outline::{Outline, Task};

use crate::group::group;
use crate::rules::Rule;
pub use crate::saved::{Hold, Schedule};
use crate::{Finding, Frame};

/// A fault that a run has had, or that its trace can be reordered into. The numbers are those of
/// [`canary_runtime::format`].
pub struct Fault {
    pub kind: u32,
    /// The last is the sink.
    pub deeds: Vec<Deed>,
    /// How each thread of a deed was started, and each thread above it. The main thread is not among them.
    pub spawns: BTreeMap<usize, Spawn>,
    /// Faults share it if one has only ever come in the wake of the other.
    pub family: Option<usize>,
    /// Whether the trace of a run with no fault has paired its two ends.
    pub is_foreseen: bool,
    /// The family of a race that has come before it, in one of its threads.
    pub race: Option<usize>,
    /// `None` if it is only predicted.
    pub schedule: Option<Schedule>,
}

pub struct Deed {
    pub part: u32,
    pub thread: usize,
    pub kind: u32,
    /// How many locks the thread holds.
    pub locks: u32,
    /// The innermost frame first, with those of the standard library.
    pub stack: Vec<Frame>,
}

pub struct Spawn {
    pub parent: usize,
    pub stack: Vec<Frame>,
    pub entry: Option<Frame>,
}

/// The rule of a fault, if the number is that of one.
pub fn rule_of(fault: u32) -> Option<&'static Rule> {
    narrate::words_for(fault).map(|words| words.0)
}

/// `units` give the names of functions and variables.
pub fn findings(
    faults: &[Fault],
    units: &[&Program],
    outlines: &[&Outline],
    rules: &[&Rule],
) -> Vec<Finding> {
    let is_wanted = |fault: &&Fault| rule_of(fault.kind).is_some_and(|rule| rules.contains(&rule));
    let faults = Vec::from_iter(faults.iter().filter(is_wanted));
    let frames = faults.iter().flat_map(|fault| {
        let spawns = fault.spawns.values().flat_map(|spawn| spawn.stack.iter().chain(&spawn.entry));
        fault.deeds.iter().flat_map(|deed| &deed.stack).chain(spawns)
    });
    let names = names::Names::new(units, outlines, frames);
    let told = |fault| Some((fault, narrate::finding(fault, &names)?));
    group(consequences::under_their_races(faults.into_iter().filter_map(told).collect()))
}
