//! Which code leads towards the ends of the graph's paths that no run has yet got to among threads.
//!
//! ```c
//! void emit(struct out *out) { use(out->row); }           // a sink that has not run
//! void finish(struct out *out) { filter(); emit(out); }   // one call from it
//! if (options.rows) finish(out);                          // two calls: worth a flip, or opening its stub
//! ```
//!
//! This only orders what the search tries.

use std::borrow::Cow;
use std::collections::BinaryHeap;

use canary_flow::{Instruction, Path};
use canary_ir::{BlockId, SymbolId, Table, ValueId};
use canary_pointers::points_to::{ClassId, Site};
use rustc_hash::{FxHashMap, FxHashSet};

use super::subject::Subject;

/// In the guide's measure. An end is worth twice as much once the other end of its path has run.
const WORTH_OF_AN_END: u32 = 4096;
/// Each call on the way divides the worth by this, and by this again if the callee has run already.
const DECAY: u32 = 3;
const LEAST_WORTH: u32 = 16;
/// What lies wholly in dependencies is worth so much less than the user's code.
pub const FOREIGN_DISCOUNT: u32 = 32;

/// The ends of the paths, and the calls that may lead to each function.
pub struct Goals<'a> {
    paths: Vec<Goal>,
    /// Among dependencies, the start of each of the user's functions that may take a lock.
    lockers: Vec<Instruction>,
    callers: Cow<'a, Table<SymbolId, Vec<Instruction>>>,
}

#[derive(Clone, Copy)]
struct Goal {
    ends: [Instruction; 2],
    /// By [`Subject::stretch`].
    stretches: [usize; 2],
    threads: [ClassId; 2],
}

/// What is worth getting to, at one time of the search.
#[derive(Default)]
pub struct Aims {
    instructions: FxHashMap<Instruction, u32>,
    blocks: FxHashMap<SymbolId, Vec<(BlockId, u32)>>,
}

impl Goals<'_> {
    pub fn new(subject: &Subject<'_>, paths: &[Path]) -> Self {
        let to = &subject.analysis.pointers.to;
        let instruction = |site: Site| (to.instances[site.instance].function, site.value);
        let calls = to.call_sites().flat_map(|site| to.callees(site).map(move |to| (site, to)));
        let spawns =
            to.classes.values().iter().filter_map(|class| Some((class.spawn?.site, class.entry)));
        let edges = calls
            .chain(spawns)
            .map(|(site, callee)| (to.instances[callee].function, instruction(site)));
        let mut callers: Table<SymbolId, Vec<_>> =
            subject.program.symbols.ids().map(|_| Vec::new()).collect();
        for (callee, call) in FxHashSet::from_iter(edges) {
            callers[callee].push(call);
        }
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
            callers: Cow::Owned(callers),
        }
    }

    /// Only the paths that have an end in one of those threads.
    pub fn of_threads(&self, threads: &[ClassId]) -> Goals<'_> {
        let is_theirs = |goal: &Goal| goal.threads.iter().any(|thread| threads.contains(thread));
        Goals {
            paths: self.paths.iter().copied().filter(is_theirs).collect(),
            lockers: Vec::new(),
            callers: Cow::Borrowed(&self.callers),
        }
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
        let mut pending = BinaryHeap::new();
        for Goal { ends, stretches, .. } in &self.paths {
            let have_run = stretches.map(&has_run);
            let is_foreign = ends.iter().all(|end| subject.is_foreign(end.0));
            let worth = (WORTH_OF_AN_END << u32::from(have_run.contains(&true)))
                / if is_foreign { FOREIGN_DISCOUNT } else { 1 };
            pending.extend((0..2).filter(|&end| !have_run[end]).map(|end| (worth, ends[end])));
        }
        pending.extend(
            self.lockers
                .iter()
                .filter(|&&start| !has_run(subject.stretch(start)))
                .map(|&start| (WORTH_OF_AN_END, start)),
        );
        let mut aims = Aims::default();
        while let Some((worth, at @ (function, value))) = pending.pop() {
            if aims.instructions.contains_key(&at) {
                continue;
            }
            aims.instructions.insert(at, worth);
            let body = subject.code.function(function);
            let blocks = aims.blocks.entry(function).or_default();
            blocks.push((body.block_of(value), worth));
            // The first to come is the one that is worth most.
            if blocks.len() == 1 {
                let is_entered = has_run(subject.stretch((function, ValueId(body.parameters))));
                let worth = worth / if is_entered { DECAY * DECAY } else { DECAY };
                if worth >= LEAST_WORTH {
                    pending.extend(self.callers[function].iter().map(|&call| (worth, call)));
                }
            }
        }
        aims
    }
}

impl Aims {
    pub fn of_call(&self, call: Instruction) -> u32 {
        self.instructions.get(&call).copied().unwrap_or(0)
    }

    /// The worth of some of the function's blocks.
    pub fn within(&self, function: SymbolId, is_meant: impl Fn(BlockId) -> bool) -> u32 {
        let blocks = self.blocks.get(&function).into_iter().flatten();
        blocks.filter(|each| is_meant(each.0)).map(|each| each.1).fold(0, u32::saturating_add)
    }
}
