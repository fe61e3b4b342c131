//! What a native run needs to know of the static analysis, besides its findings.

use std::collections::BTreeSet;

use canary_ir::{Function, Location, Program};
use canary_models::Argument;
use canary_pointers::points_to::Wrapper;
use canary_threads::Analysis;
use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize)]
pub struct Outline {
    /// The program's own: the symbol and the line of each, and the argument that it frees.
    pub deallocators: Vec<(String, u32, Argument)>,
    pub tasks: BTreeSet<Task>,
    /// The call in each wrapper of a lock, as its function and its line, and whether a report shows the caller.
    pub lock_wrappers: BTreeSet<(String, u32, bool)>,
}

/// A function that some thread runs.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Task {
    pub name: String,
    /// Without its folders, so that it holds in any checkout.
    pub file: String,
    pub lines: [u32; 2],
}

fn task(program: &Program, name: &str, body: &Function) -> Option<Task> {
    if body.is_library {
        return None;
    }
    let start = &program.locations[body.location?];
    let is_own = |at: &&Location| at.file == start.file && at.inlined_at.is_none();
    let places =
        body.insts.values().iter().filter_map(|inst| program.inlining_chain(inst.location?).last());
    let last = places.filter(is_own).map(|at| at.line).fold(start.line, u32::max);
    let file = program.strings[start.file].rsplit('/').next()?.to_owned();
    Some(Task { name: name.to_owned(), file, lines: [start.line, last] })
}

impl Outline {
    pub fn change_lines(&mut self, new: impl Fn(u32) -> u32) {
        self.deallocators.iter_mut().for_each(|(_, line, _)| *line = new(*line));
        let tasks = std::mem::take(&mut self.tasks).into_iter();
        self.tasks = tasks.map(|task| Task { lines: task.lines.map(&new), ..task }).collect();
        let wrappers = std::mem::take(&mut self.lock_wrappers).into_iter();
        self.lock_wrappers =
            wrappers.map(|(name, line, is_shared)| (name, new(line), is_shared)).collect();
    }

    pub(crate) fn of(analysis: &Analysis<'_>) -> Self {
        let (program, pointers) = (analysis.program(), &analysis.pointers);
        let deallocators = program.functions().filter(|(_, body)| !body.is_library).filter_map(
            |(symbol, body)| {
                let Wrapper::Free(pointer) = pointers.to.wrapper(symbol)? else { return None };
                let line = program.locations[body.location?].line;
                Some((program.symbols[symbol].name.clone(), line, pointer))
            },
        );
        let tasks = pointers.to.abstract_threads.ids().skip(1).filter_map(|abstract_thread| {
            let function = pointers.to.clones[pointers.task(abstract_thread)].function;
            task(program, program.name(function), program.function(function)?)
        });
        let lock_wrappers =
            analysis.lock_wrappers.all().filter_map(|((function, call), is_shared)| {
                let at = &program.locations[program.function(function)?.insts[call].location?];
                let at =
                    std::iter::successors(Some(at), |at| Some(&program.locations[at.inlined_at?]))
                        .last()?;
                Some((program.strings[at.function].clone(), at.line, is_shared))
            });
        Self {
            deallocators: deallocators.collect(),
            tasks: tasks.collect(),
            lock_wrappers: lock_wrappers.collect(),
        }
    }
}
