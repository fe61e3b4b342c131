//! Tells which faults of a process have come in the wake of an earlier one.
//!
//! A program that has lost a race goes wrong in many ways:
//!
//! ```text
//! task = tasks.back(); unlock(); tasks.pop_back();    the race: two workers take one task
//! task->run();                                        they now race on all that it touches
//! delete task;                                        and free it twice
//! ```
//!
//! But one run also provokes many races that have nothing to do with each other. The traces tell the two
//! apart: a trace with no fault already pairs the two ends of a bug of its own.

use std::collections::HashSet;

use canary_predict::Target;
use canary_runtime::format::{FAULT_RACE, Fault, PART_OTHER};

use super::faults::{deeds_of, innermost, is_fatal};
use super::traces::Process;

/// The instructions that traces with no fault have paired, the lower first.
#[derive(Default)]
pub struct Foreseen(HashSet<[u64; 2]>);

fn pair(process: &Process, sites: [u32; 2]) -> [u64; 2] {
    let [one, other] = sites.map(|site| innermost(process, site));
    [one.min(other), one.max(other)]
}

impl Foreseen {
    pub fn add(&mut self, process: &Process, targets: &[Target]) {
        if process.faults.is_empty() {
            let ends = targets.iter().filter_map(|target| target.ends);
            self.0.extend(ends.map(|sites| pair(process, sites)));
        }
    }

    /// Which of the faults that the process has had before may have led to this one: the first of its own
    /// kind, if that leaves memory undefined, or else a race of one of its threads.
    pub fn cause_of(&self, process: &Process, fault: &Fault, earlier: &[&Fault]) -> Option<usize> {
        let ends = Vec::from_iter(deeds_of(fault).iter().filter(|deed| deed.part != PART_OTHER));
        let is_foreseen = matches!(ends[..], [one, other]
            if self.0.contains(&pair(process, [one.site, other.site])));
        let is_own_race = |other: &&Fault| {
            let mut threads = deeds_of(other).iter().map(|deed| deed.thread);
            other.kind == FAULT_RACE && threads.any(|id| ends.iter().any(|end| end.thread == id))
        };
        let alike =
            earlier.iter().position(|other| is_fatal(other.kind) && other.kind == fault.kind);
        match is_foreseen {
            true => alike,
            false => alike.or_else(|| earlier.iter().position(is_own_race)),
        }
    }
}
