//! What threads do to locks and their kin, and which locks they hold, for the rules about those.

use canary_ir::Operand;
use canary_models::{Effect, Model};
use canary_solve::Term;
use smallvec::SmallVec;

use super::calls::Call;
use super::instructions::Pointer;
use super::memory::{MemoryId, Slot};
use super::sync::{DEPTH, TAKER, WORD};
use super::unfold::Unfolder;
use super::{Address, Event, EventId, EventKind, Region};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Init,
    Destroy,
    /// Waits for the lock for as long as it takes.
    Lock {
        shared: bool,
    },
    /// Tries the lock, or waits for it for a time.
    Try,
    Unlock,
    /// Gives the lock up to wait for a condition.
    Wait,
    /// Sleeps until the condition variable is signalled, or the empty semaphore is posted.
    Sleep,
    Wake,
    /// The object is the thread's handle.
    Join,
    /// Any other use of a semaphore or a barrier.
    Pass,
}

/// A call on one object, at an event just before its effect.
#[derive(Clone, Copy)]
pub struct Operation {
    pub event: EventId,
    pub verb: Verb,
    pub pointer: Operand,
    pub address: Address,
    /// That it is on this object.
    pub when: Term,
}

#[derive(Clone)]
pub struct Hold {
    pub address: Address,
    pub is_sure: bool,
    /// Whether the thread never takes it as a reader.
    pub is_exclusive: bool,
    /// That the thread holds it.
    pub when: Term,
    /// That it has since each `Lock`. Of very many, some are left out.
    pub takers: SmallVec<[(Term, EventId); 1]>,
}

impl<'a> Unfolder<'a> {
    pub fn note_call(&mut self, model: &Model, call: &Call<'a>) {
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

    pub fn note(&mut self, object: Pointer, verb: Verb) {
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
    pub fn note_empty(&mut self, event: EventId, semaphore: Pointer, is_open: Term) {
        let mut models = self.analysis.pointers.models(self.at.site);
        if self.extras.watches_sync && models.all(|model| model.fails.is_none()) {
            let is_empty = self.scene.terms.not(is_open);
            self.note_at(event, semaphore, Verb::Sleep, is_empty);
        }
    }

    fn note_at(&mut self, event: EventId, Pointer(pointer, value): Pointer, verb: Verb, on: Term) {
        for (when, leaf) in self.live_arms(value) {
            let Some(address) = self.address(leaf) else { continue };
            let when = self.scene.terms.and(when, on);
            self.scene.operations.push(Operation { event, verb, pointer, address, when });
        }
    }

    pub fn find_holds(&mut self) {
        let memories = std::mem::take(&mut self.carried.memories);
        for (event, memory) in (0..memories.len() as u32).map(EventId).zip(memories) {
            let Event { thread, path, .. } = self.scene.events[event];
            let is_unchanged = |&before: &EventId| {
                let before = &self.scene.events[before];
                (before.thread, before.path) == (thread, path)
                    && !matches!(before.kind, EventKind::Lock { .. } | EventKind::Unlock { .. })
            };
            let holds = match event.0.checked_sub(1).map(EventId).filter(is_unchanged) {
                Some(before) => self.scene.holds[before].clone(),
                None => {
                    let taken = self.carried.locks.get(&thread).into_iter().flatten();
                    let locks = Vec::from_iter(taken.map(|(&lock, &is_shared)| (lock, is_shared)));
                    locks.into_iter().filter_map(|lock| self.hold(event, memory, lock)).collect()
                }
            };
            self.scene.holds.push(holds);
        }
    }

    fn hold(
        &mut self,
        event: EventId,
        memory: MemoryId,
        (lock, is_shared): (Term, bool),
    ) -> Option<Hold> {
        let thread = self.scene.threads[self.scene.events[event].thread].place;
        let held = Address::start(self.scene.regions.intern(Region::Held(thread, lock)));
        let mut word =
            |offset| self.read_local(memory, Slot { address: held.plus(offset), ty: WORD }, None);
        let (depth, taker) = (word(DEPTH), word(TAKER));
        let (address, path) = (self.address(lock)?, self.scene.events[event].path);
        let super::Scene { terms, paths, .. } = &mut self.scene;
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
