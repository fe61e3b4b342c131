//! Names a lock as the caller of a wrapper has it.
//!
//! ```c
//! void take(struct mutex *m) { pthread_mutex_lock(&m->inner); }
//! take(&cache->lock);    // "locks `cache->lock`", and here if `take` is in another file
//! ```

use canary_ir::{Describer, Language, Op, Operand};
use canary_models::Effect;
use canary_pointers::points_to::Site;
use canary_threads::Analysis;

use crate::frames::{frames, receiver, sites};

/// In instructions.
const LARGEST_WRAPPER: usize = 32;

/// The stack without the functions that only pass a lock on, and the lock as its last frame has it.
pub fn outside_wrappers(
    analysis: &Analysis<'_>,
    mut stack: Vec<Site>,
    mut pointer: Operand,
) -> (Vec<Site>, Operand) {
    let Analysis { pointers, summaries, .. } = analysis;
    let synchronises = |&site: &Site| {
        pointers.effects(site).next().is_some_and(|effect| !matches!(effect, Effect::Exit {}))
            || pointers.callees(site).any(|callee| !summaries.of(callee).synchronises.is_empty())
    };
    while let [.., call, inner] = stack[..] {
        let (body, given) = (pointers.body(inner.instance), pointers.arguments(call));
        let passed = match body.definition(body.base_of(pointer)) {
            _ if body.insts.len() > LARGEST_WRAPPER
                || pointers.sites(inner.instance).filter(synchronises).count() > 1 =>
            {
                None
            }
            _ if pointers.is_stand_in(inner.instance) => None,
            Some(&Op::Param(position)) => given.get(position as usize),
            // The constructor of a guard stores its argument first.
            Some(Op::Load { .. }) if body.language == Language::Cpp => given.get(1),
            _ => None,
        };
        let Some(passed) = passed else { break };
        pointer = passed.0;
        stack.pop();
    }
    (stack, pointer)
}

/// The stack at which a step on a lock is shown.
pub fn shown_stack(analysis: &Analysis<'_>, stack: Vec<Site>, pointer: Operand) -> Vec<Site> {
    let file = |stack: &[Site]| frames(analysis, stack, false).swap_remove(0).file;
    let (outer, _) = outside_wrappers(analysis, stack.clone(), pointer);
    if file(&outer) == file(&stack) { stack } else { outer }
}

/// `None` if only the standard library has a name for it.
pub fn name_of_lock(analysis: &Analysis<'_>, stack: Vec<Site>, pointer: Operand) -> Option<String> {
    if let Some(name) = receiver(analysis.program(), &sites(analysis, &stack)) {
        return Some(name);
    }
    let (stack, pointer) = outside_wrappers(analysis, stack, pointer);
    let function = analysis.pointers.body(stack.last()?.instance);
    if function.is_library {
        return None;
    }
    Describer { program: analysis.program(), function }.object(pointer)
}
