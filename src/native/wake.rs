//! Tells which faults may have come in the wake of a race.
//!
//! A program that has lost a race goes wrong in many ways:
//!
//! ```text
//! task = tasks.back(); unlock(); tasks.pop_back();    the race: two workers take one task
//! task->run();                                        they now race on all that it touches
//! delete task;                                        and free it twice
//! ```
//!
//! But one run also provokes many faults that have nothing to do with each other. The traces tell the two
//! apart: a trace with no fault already pairs the two ends of a bug of its own.

use std::collections::HashSet;

use canary_predict::Target;
use canary_runtime::format::{FAULT_RACE, Fault, PART_OTHER};

use super::faults::{deeds_of, innermost};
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

    pub fn has(&self, process: &Process, fault: &Fault) -> bool {
        let ends = deeds_of(fault).iter().filter(|deed| deed.part != PART_OTHER);
        let sites = Vec::from_iter(ends.map(|deed| deed.site));
        sites.try_into().is_ok_and(|sites| self.0.contains(&pair(process, sites)))
    }

    /// The first of the process's earlier faults that is a race of its own, in one of this fault's threads.
    pub fn race_before(
        &self,
        process: &Process,
        fault: &Fault,
        earlier: &[&Fault],
    ) -> Option<usize> {
        let is_shared = |thread| deeds_of(fault).iter().any(|deed| deed.thread == thread);
        earlier.iter().position(|other| {
            other.kind == FAULT_RACE
                && deeds_of(other).iter().any(|deed| is_shared(deed.thread))
                && self.has(process, other)
        })
    }
}
