//! Finds the functions that only pass a lock or one of its kin on to the library.
//!
//! ```c
//! void take(struct mutex *m) {
//!     if (pthread_mutex_lock(&m->inner)) die("cannot lock");
//!     m->owner = pthread_self();
//! }
//! ```
//!
//! A mistake with such a lock is the caller's, so reports show it there. A function is a *wrapper* if some way
//! through it makes that call on a parameter and does nothing else to other threads. It may keep books in the
//! same object, and other ways may handle errors. One that first reads the object, as `while (!job->done) wait(job)`
//! does, makes a decision of its own, and is none.

use canary_ir::{BlockId, Function, Language, Op, Operand, SymbolId, Terminator, ValueId};
use canary_models::Effect;
use canary_pointers::code::argument;
use canary_pointers::pointers::Pointers;
use canary_pointers::points_to::{CloneId, Site};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::summaries::Summaries;

type Instruction = (SymbolId, ValueId);

#[derive(Default)]
pub struct LockWrappers {
    /// The call in each wrapper, and the position of the parameter that it passes on.
    calls: FxHashMap<Instruction, u32>,
    /// The wrappers that several places call, or another file does. Any other is just a part of its caller.
    shared: FxHashSet<SymbolId>,
}

/// The lock or its kin that a library function is given.
fn lock_of(pointers: &Pointers<'_>, site: Site) -> Option<Operand> {
    use Effect::*;
    let position = pointers.effects(site).find_map(|effect| match effect {
        Lock { lock, .. } | Unlock { lock } | Guard { lock, .. } | Wait { lock, .. } => Some(lock),
        Init { object, .. } | Destroy { object } | SetCount { object, .. } => Some(object),
        Acquire { semaphore } | Release { semaphore } => Some(semaphore),
        Notify { condition } => Some(condition),
        Arrive { barrier, .. } => Some(barrier),
        _ => None,
    })?;
    Some(argument(pointers.arguments(site), position))
}

/// The position of the parameter that the pointer comes from. A guard of C++ keeps its lock in a field.
fn parameter(body: &Function, pointer: Operand) -> Option<u32> {
    match *body.definition(body.base_of(pointer))? {
        Op::Param(position) => Some(position),
        Op::Load { address, .. } if body.language == Language::Cpp => {
            let is_field = matches!(body.definition(body.base_of(address)), Some(Op::Param(0)));
            is_field.then_some(u32::from(body.parameters > 1))
        }
        _ => None,
    }
}

/// Whether some way from the function's entry, through the call, to its return does nothing else.
fn does_no_more(pointers: &Pointers<'_>, summaries: &Summaries, call: Site, lock: Operand) -> bool {
    let body = pointers.body(call.clone);
    let origin = |address| body.definition(body.base_of(address));
    let is_other_work = |value: ValueId, is_before: bool| match *body.op(value) {
        Op::Load { address, .. } => {
            let is_lock = body.base_of(lock) == Operand::Value(value);
            is_before && !is_lock && matches!(origin(address), Some(Op::Param(_)))
        }
        Op::Store { address, .. } | Op::Update { address, .. } => {
            !matches!(origin(address), Some(Op::Param(_) | Op::Alloca { .. }))
        }
        Op::Call { .. } => {
            let site = Site { value, ..call };
            let acts = |callee| !summaries.of(callee).synchronises.is_empty();
            pointers.effects(site).next().is_some() || pointers.callees(site).any(acts)
        }
        _ => false,
    };
    let (mut pending, mut seen) = (vec![(BlockId(0), true)], FxHashSet::default());
    while let Some((id, is_before)) = pending.pop() {
        let block = &body.blocks[id];
        let has_call = block.values().any(|value| value == call.value);
        let is_before_at = |value| is_before && !(has_call && value > call.value);
        if !seen.insert((id, is_before))
            || block
                .values()
                .any(|value| value != call.value && is_other_work(value, is_before_at(value)))
        {
            continue;
        }
        let is_before = is_before && !has_call;
        if matches!(block.terminator, Terminator::Return(_)) && !is_before {
            return true;
        }
        pending.extend(block.terminator.successors().map(|next| (next, is_before)));
    }
    false
}

impl LockWrappers {
    pub fn new(pointers: &Pointers<'_>, summaries: &Summaries) -> Self {
        let function = |clone: CloneId| pointers.to.clones[clone].function;
        let mut seen = FxHashSet::default();
        let clones = pointers.to.clones.ids().filter(|&each| seen.insert(function(each)));
        let (mut callers, mut pending) = (FxHashMap::<_, Vec<Site>>::default(), Vec::new());
        for site in
            clones.flat_map(|each| pointers.sites(each)).filter(|&each| pointers.is_call(each))
        {
            pointers
                .callees(site)
                .for_each(|to| callers.entry(function(to)).or_default().push(site));
            pending.extend(lock_of(pointers, site).map(|lock| (site, lock)));
        }
        let mut all = Self::default();
        let file = |clone| {
            pointers.body(clone).location.map(|at| pointers.code.program.locations[at].file)
        };
        while let Some((call, lock)) = pending.pop() {
            let wrapper = function(call.clone);
            let Some(position) = parameter(pointers.body(call.clone), lock) else { continue };
            if pointers.is_stand_in(call.clone)
                || !does_no_more(pointers, summaries, call, lock)
                || all.calls.insert((wrapper, call.value), position).is_some()
            {
                continue;
            }
            let calls = callers.get(&wrapper).map_or(&[][..], Vec::as_slice);
            let is_elsewhere = |outer: &Site| file(outer.clone) != file(call.clone);
            if calls.iter().any(|outer| *outer != calls[0] || is_elsewhere(outer)) {
                all.shared.insert(wrapper);
            }
            let passed =
                |&outer: &Site| Some((outer, pointers.arguments(outer).get(position as usize)?.0));
            pending.extend(calls.iter().filter_map(passed));
        }
        all
    }

    /// The position of the parameter that the instruction passes on, if it is the call in a wrapper.
    pub fn passed_by(&self, call: Instruction) -> Option<u32> {
        self.calls.get(&call).copied()
    }

    /// How many frames of a stack, which is given from the innermost, are not shown.
    pub fn hidden(&self, stack: impl ExactSizeIterator<Item = Instruction>) -> usize {
        let most = stack.len().saturating_sub(1);
        let inside = stack.take(most).take_while(|call| self.calls.contains_key(call));
        let shared = inside.zip(1..).filter(|(call, _)| self.shared.contains(&call.0));
        shared.last().map_or(0, |(_, count)| count)
    }

    /// The call in each wrapper, and whether a report shows its caller in its place.
    pub fn all(&self) -> impl Iterator<Item = (Instruction, bool)> {
        self.calls.keys().map(|&call| (call, self.shared.contains(&call.0)))
    }
}
