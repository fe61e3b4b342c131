//! Which code leads towards the ends of the graph's paths that no run has yet got to among threads.
//!
//! ```c
//! void emit(struct out *out) { use(out->row); }           // a sink that has not run
//! void finish(struct out *out) { filter(); emit(out); }   // one call from it
//! if (options.rows) finish(out);                          // two calls: worth a flip, or opening its stub
//! ```
//!
//! This only orders what the search tries.

use std::collections::BinaryHeap;
use std::sync::Arc;

use canary_flow::{Instruction, Path};
use canary_ir::{BlockId, Function, SymbolId, Table, ValueId};
use canary_pointers::points_to::{AbstractThreadId, Site};
use dashmap::DashMap;
use rayon::prelude::*;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::share::Share;
use super::subject::Subject;

/// In the guide's measure. An end is worth twice as much once the other end of its path has run.
const WORTH_OF_AN_END: u32 = 4096;
/// Each call on the way divides the worth by this, and by this again if the callee has run already.
const DECAY: u32 = 3;
const LEAST_WORTH: u32 = 16;
/// What lies wholly in dependencies is worth so much less than the user's code.
pub const FOREIGN_DISCOUNT: u32 = 32;

/// The ends of the paths, and the calls that may lead to each function.
pub struct Goals {
    paths: Vec<Goal>,
    /// Among dependencies, the start of each of the user's functions that may take a lock.
    lockers: Vec<Instruction>,
    calls: Arc<Calls>,
}

/// The call graph of functions, whatever their clones. A spawn counts as a call.
#[derive(Default)]
struct Calls {
    /// In order.
    callees: Table<SymbolId, Vec<(ValueId, SymbolId)>>,
    callers: Table<SymbolId, Vec<SymbolId>>,
}

#[derive(Clone, Copy)]
struct Goal {
    ends: [Instruction; 2],
    /// By [`Subject::stretch`].
    stretches: [usize; 2],
    threads: [AbstractThreadId; 2],
}

/// What is worth getting to, at one time of the search.
#[derive(Default)]
pub struct Aims {
    calls: Arc<Calls>,
    ends: FxHashMap<SymbolId, Vec<(ValueId, u32)>>,
    /// What a call of each function is worth.
    callees: Table<SymbolId, u32>,
    /// The worth of each block, in the functions that runs have asked about.
    blocks: DashMap<SymbolId, Arc<Table<BlockId, u32>>, FxBuildHasher>,
}

impl Calls {
    fn new(subject: &Subject<'_>) -> Self {
        let (to, symbols) = (&subject.analysis.pointers.to, &subject.program.symbols);
        let calls = to.call_sites().flat_map(|site| to.callees(site).map(move |to| (site, to)));
        let spawns = to.abstract_threads.values().iter().filter_map(|abstract_thread| {
            Some((abstract_thread.spawn?.site, abstract_thread.entry))
        });
        let mut callees: Table<SymbolId, Vec<_>> = symbols.ids().map(|_| Vec::new()).collect();
        for (site, callee) in calls.chain(spawns) {
            callees[to.clones[site.clone].function].push((site.value, to.clones[callee].function));
        }
        callees.values_mut().par_iter_mut().for_each(|own| {
            own.sort_unstable();
            own.dedup();
        });
        let mut callers: Table<SymbolId, Vec<_>> = symbols.ids().map(|_| Vec::new()).collect();
        for (caller, own) in callees.iter() {
            for &(_, callee) in own {
                if callers[callee].last() != Some(&caller) {
                    callers[callee].push(caller);
                }
            }
        }
        Self { callees, callers }
    }
}

impl Goals {
    pub fn new(subject: &Subject<'_>, paths: &[Path]) -> Self {
        let to = &subject.analysis.pointers.to;
        let instruction = |site: Site| (to.clones[site.clone].function, site.value);
        let goal = |path: &Path| {
            let ends = [path.source, path.sink].map(instruction);
            Goal {
                ends,
                stretches: ends.map(|end| subject.stretch(end)),
                threads: [path.source_thread, path.sink_thread],
            }
        };
        let may_lock = |&&function: &&SymbolId| {
            subject
                .any_clone(function)
                .is_some_and(|clone| !subject.analysis.summaries.of(clone).synchronises.is_empty())
        };
        let lockers = subject.own_functions.iter().flatten().filter(may_lock);
        Self {
            lockers: lockers
                .map(|&function| (function, ValueId(subject.code.function(function).parameters)))
                .collect(),
            paths: paths.iter().filter(|path| !path.is_ordered).map(goal).collect(),
            calls: Arc::new(Calls::new(subject)),
        }
    }

    /// Paths are in the order of their sources, so a part has those of some functions.
    pub fn part(&self, share: Share) -> Self {
        let [start, end] =
            [share.index, share.index + 1].map(|index| index * self.paths.len() / share.count);
        Self {
            paths: self.paths[start..end].to_vec(),
            lockers: self.lockers.clone(),
            calls: self.calls.clone(),
        }
    }

    /// Only the paths that have an end in one of those threads.
    pub fn of_threads(&self, threads: &[AbstractThreadId]) -> Self {
        let is_theirs = |goal: &Goal| goal.threads.iter().any(|thread| threads.contains(thread));
        Self {
            paths: self.paths.iter().copied().filter(is_theirs).collect(),
            lockers: Vec::new(),
            calls: self.calls.clone(),
        }
    }

    /// Those of the two ends of each path.
    pub fn stretches(&self) -> impl Iterator<Item = [usize; 2]> {
        self.paths.iter().map(|goal| goal.stretches)
    }

    /// Whether some path ends in the user's code, where the compiler has not proved that safe.
    pub fn are_in_unsafe_code(&self, subject: &Subject<'_>) -> bool {
        let is_unsafe = |&(function, value): &Instruction| {
            let body = subject.code.function(function);
            !(subject.is_foreign(function)
                || body.is_safe
                || subject.program.is_in_library(body.insts[value].location))
        };
        self.paths.iter().flat_map(|goal| &goal.ends).any(is_unsafe)
    }

    /// `has_run` says of a stretch whether it has run among threads.
    pub fn aims(&self, subject: &Subject<'_>, has_run: impl Fn(usize) -> bool) -> Aims {
        let mut ends = FxHashMap::<SymbolId, Vec<(ValueId, u32)>>::default();
        let mut add = |(function, value): Instruction, worth| {
            ends.entry(function).or_default().push((value, worth))
        };
        for Goal { ends, stretches, .. } in &self.paths {
            let have_run = stretches.map(&has_run);
            let is_foreign = ends.iter().all(|end| subject.is_foreign(end.0));
            let worth = (WORTH_OF_AN_END << u32::from(have_run.contains(&true)))
                / if is_foreign { FOREIGN_DISCOUNT } else { 1 };
            (0..2).filter(|&end| !have_run[end]).for_each(|end| add(ends[end], worth));
        }
        for &start in self.lockers.iter().filter(|&&start| !has_run(subject.stretch(start))) {
            add(start, WORTH_OF_AN_END);
        }
        // The most that any instruction of each function is worth, and then what that makes of a call of it.
        let mut best: Table<SymbolId, u32> = subject.program.symbols.ids().map(|_| 0).collect();
        let mut callees = best.clone();
        for (&function, own) in &ends {
            best[function] = own.iter().map(|end| end.1).max().unwrap_or(0);
        }
        let mut pending =
            BinaryHeap::from_iter(ends.keys().map(|&function| (best[function], function)));
        while let Some((worth, function)) = pending.pop() {
            let of_call = worth
                / if has_run(subject.first_stretch(function)) { DECAY * DECAY } else { DECAY };
            if worth < best[function] || of_call < LEAST_WORTH {
                continue;
            }
            callees[function] = of_call;
            for &caller in &self.calls.callers[function] {
                if best[caller] < of_call {
                    best[caller] = of_call;
                    pending.push((of_call, caller));
                }
            }
        }
        Aims { calls: self.calls.clone(), ends, callees, blocks: DashMap::default() }
    }
}

impl Aims {
    fn calls_in(&self, function: SymbolId) -> &[(ValueId, SymbolId)] {
        self.calls.callees.get(function).map_or(&[], Vec::as_slice)
    }

    pub fn of_call(&self, (function, call): Instruction) -> u32 {
        let calls = self.calls_in(function);
        let own = calls[calls.partition_point(|each| each.0 < call)..]
            .iter()
            .take_while(|each| each.0 == call);
        let ends = self.ends.get(&function).into_iter().flatten().filter(|end| end.0 == call);
        own.map(|each| self.callees[each.1]).chain(ends.map(|end| end.1)).max().unwrap_or(0)
    }

    pub fn of_blocks(&self, function: SymbolId, body: &Function) -> Arc<Table<BlockId, u32>> {
        let work_out = || {
            let calls =
                self.calls_in(function).iter().map(|&(call, callee)| (call, self.callees[callee]));
            let mut instructions: Table<ValueId, u32> = body.insts.ids().map(|_| 0).collect();
            for (value, worth) in
                calls.chain(self.ends.get(&function).into_iter().flatten().copied())
            {
                instructions
                    .values_mut()
                    .get_mut(value.0 as usize)
                    .into_iter()
                    .for_each(|known| *known = worth.max(*known));
            }
            let sum = |block: &canary_ir::Block| {
                block.values().map(|value| instructions[value]).fold(0, u32::saturating_add)
            };
            Arc::new(body.blocks.values().iter().map(sum).collect())
        };
        self.blocks.entry(function).or_insert_with(work_out).clone()
    }
}
