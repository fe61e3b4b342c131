//! Chains of calls from `main` to the spawns of a thread that no run has started.
//!
//! ```c
//! int main(int argc, char **argv) {
//!     read_configuration();                            // beside the route
//!     const struct command *command = find(argv[1]);   // beside it too, and one of 140
//!     return command->run(argc, argv);                 // on it, if `grep` is among the targets
//! }
//! int grep(int argc, char **argv) { parse_options(argc, argv); start_workers(); /* ... */ }
//! ```
//!
//! Flips cannot guess their way through that much set-up. A run that has a *route* unrolls only its calls, and
//! what goes by inputs beside them is a stub (`machine::route`).

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use canary_ir::{SymbolId, Table};
use canary_pointers::points_to::{AbstractThreadId, CloneId, Site};
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::point::Part;
use super::subject::Subject;

/// What a call adds to the length of a route. One through a pointer is the less sure the more targets it has.
const CALL: u32 = 2;

/// How far a run has got on its route.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Progress {
    #[default]
    None,
    /// The index of a call of the route, and how many blocks were left before it.
    At(usize, Reverse<u32>),
    Arrived,
}

/// The abstract threads that run one function.
pub struct Task {
    pub function: SymbolId,
    pub threads: Vec<AbstractThreadId>,
}

/// Those of the user's own code.
pub fn tasks(subject: &Subject<'_>) -> Vec<Task> {
    let pointers = &subject.analysis.pointers;
    let mut all = IndexMap::<SymbolId, Vec<AbstractThreadId>, FxBuildHasher>::default();
    for thread in pointers.to.abstract_threads.ids().skip(1) {
        all.entry(pointers.to.clones[pointers.task(thread)].function).or_default().push(thread);
    }
    all.retain(|&function, _| {
        !subject.code.function(function).is_library && !subject.is_foreign(function)
    });
    all.into_iter().map(|(function, threads)| Task { function, threads }).collect()
}

/// One that avoids the last of the calls that it can do without. That call is barred from then on.
pub fn other_route(
    subject: &Subject<'_>,
    task: &Task,
    failed: &[Part],
    barred: &mut Vec<Part>,
) -> Option<Vec<Part>> {
    let without =
        |&call: &Part| Some((call, route(subject, task, &[&barred[..], &[call]].concat())?));
    let (call, route) = failed.iter().rev().find_map(without)?;
    barred.push(call);
    Some(route)
}

/// The shortest route to a spawn of the task that has none of the `barred` calls. It goes from `main` down, and ends with the spawn.
pub fn route(subject: &Subject<'_>, task: &Task, barred: &[Part]) -> Option<Vec<Part>> {
    let (analysis, to) = (subject.analysis, &subject.analysis.pointers.to);
    let part = |site: Site| Part::Call(to.clones[site.clone].function, site.value);
    let is_open = |site: &Site| !barred.contains(&part(*site));
    let spawns =
        task.threads.iter().filter_map(|&thread| Some(to.abstract_threads[thread].spawn?.site));
    let spawns = FxHashMap::from_iter(spawns.filter(is_open).map(|site| (site.clone, site)));
    // For each clone that has been got to, the call that led there.
    let mut ways: Table<CloneId, Option<Option<Site>>> = to.clones.ids().map(|_| None).collect();
    let mut pending =
        BinaryHeap::from([Reverse((0, to.abstract_threads[AbstractThreadId(0)].entry, None))]);
    while let Some(Reverse((length, clone, call))) = pending.pop() {
        if ways[clone].is_some() {
            continue;
        }
        ways[clone] = Some(call);
        if let Some(&spawn) = spawns.get(&clone) {
            let calls = std::iter::successors(Some(spawn), |site| ways[site.clone].flatten());
            let mut route = Vec::from_iter(calls.map(part));
            route.reverse();
            return Some(route);
        }
        let calls = to.clones[clone].calls.keys().map(|&value| Site { clone, value });
        for site in calls.filter(is_open) {
            let step = CALL + to.targets(site).len().max(1).ilog2();
            let callees = analysis.summaries.callees(&analysis.pointers, site);
            let leads = |&callee: &CloneId| {
                ways[callee].is_none() && subject.effects.may_lead_to_spawn(callee)
            };
            pending.extend(
                callees.filter(leads).map(|callee| Reverse((length + step, callee, Some(site)))),
            );
        }
    }
    None
}
