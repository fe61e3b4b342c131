//! Shows and names a lock as the caller of a wrapper has it.
//!
//! ```c
//! void take(struct mutex *m) { pthread_mutex_lock(&m->inner); }
//! take(&cache->lock);    // "locks `cache->lock`", at this line
//! ```

use canary_ir::{Describer, Op, Operand};
use canary_pointers::points_to::Site;
use canary_threads::Analysis;

use crate::frames::{receiver, sites};

/// The stack without up to that many wrappers, and the pointer as its last frame has it.
fn unwrapped(
    analysis: &Analysis<'_>,
    mut stack: Vec<Site>,
    mut pointer: Operand,
    most: usize,
) -> (Vec<Site>, Operand) {
    let pointers = &analysis.pointers;
    for _ in 0..most {
        let [.., call, inner] = stack[..] else { break };
        let (function, body) =
            (pointers.to.clones[inner.clone].function, pointers.body(inner.clone));
        let Some(usual) = analysis.lock_wrappers.passed_by((function, inner.value)) else { break };
        // A wait is on a condition and on a lock.
        let position = match body.definition(body.base_of(pointer)) {
            Some(&Op::Param(position)) => position,
            _ => usual,
        };
        pointer = pointers
            .arguments(call)
            .get(position as usize)
            .map_or(Operand::Undefined, |given| given.0);
        stack.pop();
    }
    (stack, pointer)
}

/// The stack at which a step is shown, and its pointer there.
pub fn shown(analysis: &Analysis<'_>, stack: Vec<Site>, pointer: Operand) -> (Vec<Site>, Operand) {
    let hidden = analysis.lock_wrappers.hidden(sites(analysis, &stack).into_iter().rev());
    unwrapped(analysis, stack, pointer, hidden)
}

/// `None` if only the standard library has a name for it.
pub fn name_of_lock(analysis: &Analysis<'_>, stack: Vec<Site>, pointer: Operand) -> Option<String> {
    if let Some(name) = receiver(analysis.program(), &sites(analysis, &stack)) {
        return Some(name);
    }
    let describer = |stack: &[Site]| {
        let function = analysis.pointers.body(stack.last()?.clone);
        (!function.is_library).then(|| Describer { program: analysis.program(), function })
    };
    let (mut stack, mut pointer) = (stack, pointer);
    loop {
        let (outer, given) = unwrapped(analysis, stack.clone(), pointer, 1);
        // `void acquire() { lock(&mutex); }` says which member it is, and its caller only passes `this`.
        let is_this =
            describer(&outer).and_then(|own| own.value(given)).is_some_and(|name| name == "this");
        let is_member = describer(&stack).is_some_and(|own| own.is_later_member(pointer));
        if outer.len() == stack.len() || (is_this && is_member) {
            return describer(&stack)?.object(pointer);
        }
        (stack, pointer) = (outer, given);
    }
}
