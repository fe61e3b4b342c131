//! Notes each call on a lock or its kin, and works out the locks that are held at each event.

use canary_models::{Effect, Model};
use canary_solve::Term;
use smallvec::SmallVec;

use super::Slot;
use super::Unroller;
use super::calls::Call;
use super::instructions::Pointer;
use super::memory::MemoryId;
use super::sync::{DEPTH, TAKER, WORD};
use crate::unrolling::{Address, Event, EventId, EventKind, Region};
use crate::unrolling::{Hold, Operation, ThreadId, Verb};
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

/// What a round gathers, to tell in the end which locks are held where.
#[derive(Default)]
pub struct LockLog {
    /// The locks that each thread takes, and whether it ever shares them.
    locks: FxHashMap<ThreadId, IndexMap<Term, bool, FxBuildHasher>>,
    /// The state of memory at each event.
    memories: Vec<MemoryId>,
}

impl LockLog {
    pub fn note_lock(&mut self, thread: ThreadId, address: Term, is_shared: bool) {
        *self.locks.entry(thread).or_default().entry(address).or_default() |= is_shared;
    }

    pub fn note_event(&mut self, memory: MemoryId) {
        self.memories.push(memory);
    }
}

impl<'a> Unroller<'a> {
    pub(super) fn note_call(&mut self, model: &Model, call: &Call<'a>) {
        let Some(effect) = model.does else { return };
        let (object, verb) = match effect {
            Effect::Init { object, .. } | Effect::SetCount { object, .. } => (object, Verb::Init),
            Effect::Destroy { object } => (object, Verb::Destroy),
            Effect::Lock { lock, .. } if model.fails.is_some() => (lock, Verb::Try),
            Effect::Lock { lock, shared } => (lock, Verb::Lock { shared }),
            Effect::Unlock { lock } => (lock, Verb::Unlock),
            Effect::Wait { lock, .. } => (lock, Verb::Wait),
            Effect::Notify { condition: object } | Effect::Release { semaphore: object } => {
                (object, Verb::Wake)
            }
            Effect::Acquire { semaphore: object } | Effect::Arrive { barrier: object, .. } => {
                (object, Verb::Pass)
            }
            Effect::Join { handle, .. } => (handle, Verb::Join),
            _ => return,
        };
        call.pointer(object).into_iter().for_each(|object| self.note(object, verb));
    }

    pub(super) fn note(&mut self, object: Pointer, verb: Verb) {
        if !self.extras.watches_sync {
            return;
        }
        let arms = SmallVec::new();
        let kind = EventKind::Access { pointer: object.0, arms, writes: false, nullable: true };
        if let Some(event) = self.event(kind) {
            self.note_at(event, object, verb, Term::TRUE);
        }
    }

    /// The event has read the count of the semaphore.
    pub(super) fn note_empty(&mut self, event: EventId, semaphore: Pointer, is_open: Term) {
        let mut models = self.analysis.pointers.models(self.at.site);
        if self.extras.watches_sync && models.all(|model| model.fails.is_none()) {
            let is_empty = self.unrolling.terms.not(is_open);
            self.note_at(event, semaphore, Verb::Sleep, is_empty);
        }
    }

    fn note_at(&mut self, event: EventId, Pointer(pointer, value): Pointer, verb: Verb, on: Term) {
        for (when, leaf) in self.live_arms(value) {
            let Some(address) = self.address(leaf) else { continue };
            let when = self.unrolling.terms.and(when, on);
            self.unrolling.operations.push(Operation { event, verb, pointer, address, when });
        }
    }

    pub(super) fn find_holds(&mut self) {
        let memories = std::mem::take(&mut self.lock_log.memories);
        for (event, memory) in (0..memories.len() as u32).map(EventId).zip(memories) {
            let Event { thread, path, .. } = self.unrolling.events[event];
            let is_unchanged = |&before: &EventId| {
                let before = &self.unrolling.events[before];
                (before.thread, before.path) == (thread, path)
                    && !matches!(before.kind, EventKind::Lock { .. } | EventKind::Unlock { .. })
            };
            let holds = match event.0.checked_sub(1).map(EventId).filter(is_unchanged) {
                Some(before) => self.unrolling.holds[before].clone(),
                None => {
                    let taken = self.lock_log.locks.get(&thread).into_iter().flatten();
                    let locks = Vec::from_iter(taken.map(|(&lock, &is_shared)| (lock, is_shared)));
                    locks.into_iter().filter_map(|lock| self.hold(event, memory, lock)).collect()
                }
            };
            self.unrolling.holds.push(holds);
        }
    }

    fn hold(
        &mut self,
        event: EventId,
        memory: MemoryId,
        (lock, is_shared): (Term, bool),
    ) -> Option<Hold> {
        let thread = self.unrolling.threads[self.unrolling.events[event].thread].place;
        let held = Address::start(self.unrolling.regions.intern(Region::Held(thread, lock)));
        let mut word =
            |offset| self.read_local(memory, Slot { address: held.plus(offset), ty: WORD }, None);
        let (depth, taker) = (word(DEPTH), word(TAKER));
        let (address, path) = (self.address(lock)?, self.unrolling.events[event].path);
        let crate::unrolling::Unrolling { terms, paths, .. } = &mut self.unrolling;
        let zero = terms.constant(32, 0);
        let is_free = terms.equal(depth, zero);
        let (is_held, known) = (terms.not(is_free), paths.decides(terms, path, is_free));
        let arms = terms.arms(taker);
        let taken_by = |(when, leaf)| {
            let taker = EventId(terms.as_constant(leaf)?.checked_sub(1)? as u32);
            Some((terms.and(when, is_held), taker)).filter(|arm| arm.0 != Term::FALSE)
        };
        let takers: SmallVec<_> = arms.into_iter().filter_map(taken_by).collect();
        (known != Some(true)).then_some(Hold {
            address,
            when: is_held,
            is_sure: known == Some(false),
            is_exclusive: !is_shared,
            takers,
        })
    }
}
