//! Groups the faults that follow from one race.
//!
//! Such a fault is one that no run without a fault has pointed to. It has come after the race, or
//! after one of its threads was held at a line of the race. Those that are races are listed under the first.
//! All uses of memory that has ended are one more finding, and so are those of each other rule.

use canary_runtime::format::*;

use super::{Fault, rule_of};
use crate::Finding;
use crate::group::Found;

fn was_held_at(fault: &Fault, race: &Finding) -> bool {
    let holds = fault.schedule.iter().flat_map(|schedule| &schedule.holds);
    let mut frames = holds.filter(|hold| hold.is_involved).flat_map(|hold| &hold.frames);
    let ends = [race.source().frame(), race.sink().frame()];
    frames.any(|&(_, line, column)| ends.iter().any(|end| (end.line, end.column) == (line, column)))
}

pub fn under_their_races(all: Vec<(&Fault, Found)>) -> Vec<Found> {
    let is_root = |(fault, _): &&(&Fault, Found)| {
        fault.kind == FAULT_RACE && fault.is_foreseen && fault.schedule.is_some()
    };
    let root_of = |(fault, _): &(&Fault, Found)| {
        if fault.is_foreseen {
            return None;
        }
        let mut roots = all.iter().filter(is_root);
        let (_, root) = roots.find(|(race, found)| {
            fault.race == race.family || was_held_at(fault, &found.finding)
        })?;
        let kind = match fault.kind {
            FAULT_DOUBLE_FREE | FAULT_USE_AFTER_SCOPE => FAULT_USE_AFTER_FREE,
            other => other,
        };
        Some(root.wider?.for_rule(rule_of(kind)?))
    };
    let roots = Vec::from_iter(all.iter().map(root_of));
    let regrouped = |((_, found), root): ((_, Found), Option<_>)| Found {
        wider: root.or(found.wider),
        is_consequence: root.is_some(),
        ..found
    };
    all.into_iter().zip(roots).map(regrouped).collect()
}
