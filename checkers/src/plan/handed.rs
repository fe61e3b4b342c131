//! Finds the user's functions that go to code of which nothing is known. That code may run them in a thread.
//!
//! ```c
//! g_thread_new("worker", work, job);   // `work` is an argument
//! pool_submit(&(struct task){work});   // or is in what an argument points at
//! ```

use std::collections::BTreeMap;

use canary_ir::{Op, SymbolId};
use canary_models::hooks;
use canary_pointers::points_to::{CellId, Origin, Target};
use canary_threads::Analysis;
use rustc_hash::FxHashSet;

/// A task, its vtable or its state, and the function.
const DEEPEST: usize = 3;
const MOST_OBJECTS: usize = 64;

/// By the name of each unknown function, one that it is given.
pub fn handed_over(analysis: &Analysis<'_>) -> BTreeMap<String, String> {
    let (pointers, to, program) = (&analysis.pointers, &analysis.pointers.to, analysis.program());
    let reached = FxHashSet::from_iter(to.clones.values().iter().map(|each| each.function));
    let mut all = BTreeMap::new();
    for site in to.call_sites() {
        let Op::Call { arguments, .. } = pointers.op(site) else { continue };
        for &target in to.targets(site) {
            let callee = to.function_of(target);
            let is_known = match target {
                Target::Library(_) => {
                    pointers.code.model(callee).is_some() || program.symbols[callee].is_pure
                }
                Target::Body(_) => {
                    arguments.len() <= hooks::FORK.1
                        || program.symbols[callee].name != hooks::FORK.0
                }
            };
            if is_known || all.contains_key(program.name(callee)) {
                continue;
            }
            let cells = arguments.iter().flat_map(|argument| to.of(site.clone, argument.0));
            if let Some(function) = function_in(analysis, cells.copied().collect(), &reached) {
                all.insert(program.name(callee).to_owned(), program.name(function).to_owned());
            }
        }
    }
    all
}

/// One that is further away than an argument counts only if the program does not call it itself.
fn function_in(
    analysis: &Analysis<'_>,
    mut cells: Vec<CellId>,
    reached: &FxHashSet<SymbolId>,
) -> Option<SymbolId> {
    let (code, to, mut seen) =
        (&analysis.pointers.code, &analysis.pointers.to, FxHashSet::default());
    for depth in 0..=DEEPEST {
        let objects = std::mem::take(&mut cells).into_iter().map(|cell| to.object_of(cell));
        for object in objects.filter(|&object| seen.insert(object)).take(MOST_OBJECTS) {
            match to.objects[object].origin {
                Origin::Symbol(symbol) if code.body(symbol).is_some() => {
                    // The library wraps a lambda in a function of its own.
                    let is_own = depth == 0 || !code.function(symbol).is_library;
                    let wraps =
                        || code.program.symbols[symbol].linkage == canary_ir::Linkage::Internal;
                    if (depth == 0 || !reached.contains(&symbol)) && (is_own || wraps()) {
                        return Some(symbol);
                    }
                }
                Origin::Anything | Origin::Unseen(_) => {}
                _ => cells.extend(to.cells_over(object).flat_map(|cell| to.held_in(cell))),
            }
        }
    }
    None
}
