//! Who holds which lock and who waits for what, and so what comes of each event.
//!
//! The native runtime keeps the same books, in `runtime/c/books.c`. So both find the same [`Outcome`],
//! and that tells the runtime which schedule it is in. A thread that finds its lock taken waits, is woken
//! by the unlock, and then tries again.

use canary_models::Operation;

use super::{Address, Event};
use crate::fault::ThreadId;

/// A thread, as one epoch numbers it. A new thread gets the lowest number that is free.
pub type Number = usize;

/// What has to be asked of the program's state. Where that is symbolic, each answer is a path of its own.
pub trait Objects {
    /// This one decides nothing.
    fn may_be_same(&mut self, a: Address, b: Address) -> bool;
    fn are_same(&mut self, a: Address, b: Address) -> bool;
    fn is_handle_of(&mut self, handle: Address, thread: ThreadId) -> bool;
    /// Whether the count is above zero. It is then lowered.
    fn take_count(&mut self, semaphore: Address) -> bool;
    fn add_count(&mut self, semaphore: Address);
    fn is_full(&mut self, barrier: Address, arrived: u64) -> bool;
    /// Whether a timed wait has had a signal or has got to its deadline.
    fn is_time_up(&mut self) -> bool;
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Outcome {
    /// Whether the thread has to wait, or its try fails.
    pub waits: bool,
    /// In order: the threads that it wakes, or the one that it starts or waits to end.
    pub others: Vec<Number>,
}

#[derive(Clone, Copy)]
pub(super) enum Awaited {
    Object(Address),
    End(Number),
    Deadline,
}

#[derive(Clone, Default)]
pub(super) struct Party {
    pub id: ThreadId,
    /// Each with whether it is held for reading.
    pub held: Vec<(Address, bool)>,
    pub awaited: Option<Awaited>,
    /// Of two threads that wait, the one with the lower ticket has waited longer.
    ticket: usize,
}

#[derive(Clone)]
pub struct Waits {
    pub(super) parties: Vec<Option<Party>>,
    tickets: usize,
}

impl Default for Waits {
    /// Only the main thread is there.
    fn default() -> Self {
        Self { parties: vec![Some(Party::default())], tickets: 0 }
    }
}

impl Waits {
    fn party(&self, thread: Number) -> &Party {
        self.parties[thread].as_ref().expect("the thread has not ended")
    }

    fn party_mut(&mut self, thread: Number) -> &mut Party {
        self.parties[thread].as_mut().expect("the thread has not ended")
    }

    fn numbers(&self) -> Vec<Number> {
        (0..self.parties.len()).filter(|&thread| self.parties[thread].is_some()).collect()
    }

    pub fn id(&self, thread: Number) -> ThreadId {
        self.party(thread).id
    }

    pub fn threads(&self) -> usize {
        self.parties.iter().flatten().count()
    }

    pub fn locks_held(&self, thread: Number) -> usize {
        self.party(thread).held.len()
    }

    pub fn is_polling(&self, thread: Number) -> bool {
        matches!(self.party(thread).awaited, Some(Awaited::Deadline))
    }

    /// At the start of an epoch. `order` has the old numbers of all threads.
    pub fn renumber(&mut self, order: &[Number]) {
        self.parties = order.iter().map(|&old| self.parties[old].take()).collect();
        for party in self.parties.iter_mut().flatten() {
            if let Some(Awaited::End(other)) = &mut party.awaited {
                *other = order.iter().position(|old| old == other).expect("it has not ended");
            }
        }
    }

    pub fn spawn(&mut self, id: ThreadId) -> Outcome {
        let number = self.parties.iter().position(Option::is_none).unwrap_or(self.parties.len());
        self.parties.resize(self.parties.len().max(number + 1), None);
        self.parties[number] = Some(Party { id, ..Party::default() });
        Outcome { waits: false, others: vec![number] }
    }

    /// For any event but a spawn.
    pub fn apply(&mut self, thread: Number, event: &Event, objects: &mut impl Objects) -> Outcome {
        use Operation::*;
        let (object, operation) = (event.object, event.operation);
        let (waits, mut others) = match operation {
            Lock | ReadLock | TryLock | TryReadLock | Wake => {
                let is_shared = matches!(operation, ReadLock | TryReadLock);
                (!self.take(thread, object, is_shared, objects), Vec::new())
            }
            Unlock | Wait | TimedWait => {
                (operation == Wait, self.give_back(thread, object, objects))
            }
            Poll => (!objects.is_time_up(), Vec::new()),
            Signal => (false, self.sleepers(object, 1, objects)),
            Broadcast => (false, self.sleepers(object, usize::MAX, objects)),
            Acquire | TryAcquire => (!objects.take_count(object), Vec::new()),
            Release => {
                objects.add_count(object);
                (false, self.sleepers(object, 1, objects))
            }
            Barrier => {
                let arrived = self.sleepers(object, usize::MAX, objects);
                let is_full = objects.is_full(object, arrived.len() as u64 + 1);
                (!is_full, if is_full { arrived } else { Vec::new() })
            }
            Join => return self.join(thread, object, objects),
            End => (false, self.end(thread)),
            Spawn | Once | Atomic => (false, Vec::new()),
        };
        others.sort_unstable();
        others.iter().for_each(|&other| self.party_mut(other).awaited = None);
        match operation {
            TimedWait => self.wait(thread, Awaited::Deadline),
            Poll if !waits => self.party_mut(thread).awaited = None,
            Wait => self.wait(thread, Awaited::Object(event.condition.unwrap_or(object))),
            Lock | ReadLock | Wake | Acquire | Barrier if waits => {
                self.wait(thread, Awaited::Object(object))
            }
            _ => {}
        }
        Outcome { waits, others }
    }

    fn wait(&mut self, thread: Number, awaited: Awaited) {
        self.tickets += 1;
        let ticket = self.tickets;
        let party = self.party_mut(thread);
        (party.awaited, party.ticket) = (Some(awaited), ticket);
    }

    /// Up to `most` threads that wait on the object, from the one that has waited longest.
    fn sleepers(&self, object: Address, most: usize, objects: &mut impl Objects) -> Vec<Number> {
        let mut threads = self.numbers();
        threads.sort_by_key(|&thread| self.party(thread).ticket);
        let waits_on_it = |&thread: &Number| matches!(self.party(thread).awaited, Some(Awaited::Object(own)) if objects.are_same(own, object));
        threads.into_iter().filter(waits_on_it).take(most).collect()
    }

    /// Whether the holder of a lock may take it again is left to the lock.
    fn take(
        &mut self,
        thread: Number,
        lock: Address,
        is_shared: bool,
        objects: &mut impl Objects,
    ) -> bool {
        let others = self.numbers().into_iter().filter(|&other| other != thread);
        let mut held = others.flat_map(|other| &self.party(other).held);
        let is_free =
            !held.any(|&(other, reads)| !(reads && is_shared) && objects.are_same(other, lock));
        if is_free {
            self.party_mut(thread).held.push((lock, is_shared));
        }
        is_free
    }

    /// Gives the threads that wait for the lock. A thread is taken to unlock what it holds, if that can be.
    fn give_back(
        &mut self,
        thread: Number,
        mut lock: Address,
        objects: &mut impl Objects,
    ) -> Vec<Number> {
        let held = &mut self.party_mut(thread).held;
        let mut possible = Vec::from_iter(
            (0..held.len()).rev().filter(|&at| objects.may_be_same(held[at].0, lock)),
        );
        if let Some(oldest) = possible.pop() {
            let index = possible.into_iter().find(|&at| objects.are_same(held[at].0, lock));
            lock = held.remove(index.unwrap_or(oldest)).0;
        } else {
            for party in self.parties.iter_mut().flatten() {
                party.held.retain(|held| !objects.are_same(held.0, lock));
            }
        }
        self.sleepers(lock, usize::MAX, objects)
    }

    fn join(&mut self, thread: Number, handle: Address, objects: &mut impl Objects) -> Outcome {
        let mut others = self.numbers().into_iter().filter(|&other| other != thread);
        let joined = others.find(|&other| objects.is_handle_of(handle, self.id(other)));
        if let Some(other) = joined {
            self.wait(thread, Awaited::End(other));
        }
        Outcome { waits: joined.is_some(), others: Vec::from_iter(joined) }
    }

    fn end(&mut self, thread: Number) -> Vec<Number> {
        self.parties[thread] = None;
        let joins_it = |&other: &Number| matches!(self.party(other).awaited, Some(Awaited::End(own)) if own == thread);
        self.numbers().into_iter().filter(joins_it).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Addresses are numbers, semaphores are closed, and a barrier takes two threads.
    struct Numbers;

    impl Objects for Numbers {
        fn may_be_same(&mut self, a: Address, b: Address) -> bool {
            a.value.bits == b.value.bits
        }
        fn are_same(&mut self, a: Address, b: Address) -> bool {
            self.may_be_same(a, b)
        }
        fn is_handle_of(&mut self, handle: Address, thread: ThreadId) -> bool {
            handle.value.bits == thread as u64
        }
        fn take_count(&mut self, _: Address) -> bool {
            false
        }
        fn add_count(&mut self, _: Address) {}
        fn is_full(&mut self, _: Address, arrived: u64) -> bool {
            arrived >= 2
        }
        fn is_time_up(&mut self) -> bool {
            true
        }
    }

    /// What comes of the last of the steps, among three threads.
    fn outcome(steps: &[(Number, Operation, u64)]) -> (bool, Vec<Number>) {
        let mut waits = Waits::default();
        (1..3).for_each(|id| _ = waits.spawn(id));
        let apply = |&(thread, operation, object): &(Number, Operation, u64)| {
            let mut event = Event { operation, ..Event::end() };
            event.object.value = object.into();
            waits.apply(thread, &event, &mut Numbers)
        };
        let last = Vec::from_iter(steps.iter().map(apply)).pop().unwrap();
        (last.waits, last.others)
    }

    #[test]
    fn readers_share_a_lock_and_a_writer_waits_for_it() {
        use Operation::*;
        assert_eq!(outcome(&[(0, ReadLock, 8), (1, ReadLock, 8)]), (false, vec![]));
        assert_eq!(outcome(&[(0, ReadLock, 8), (1, Lock, 8)]), (true, vec![]));
        assert_eq!(
            outcome(&[(0, Lock, 8), (1, Lock, 8), (2, TryLock, 8), (0, Unlock, 8)]),
            (false, vec![1])
        );
    }

    #[test]
    fn a_post_wakes_the_thread_that_has_waited_longest() {
        use Operation::*;
        assert_eq!(outcome(&[(2, Acquire, 8), (1, Acquire, 8), (0, Release, 8)]), (false, vec![2]));
        assert_eq!(outcome(&[(2, Acquire, 8), (0, Release, 9)]), (false, vec![]));
    }

    #[test]
    fn a_barrier_and_the_end_of_a_thread_wake_those_that_wait() {
        use Operation::*;
        assert_eq!(outcome(&[(1, Barrier, 8), (2, Barrier, 8)]), (false, vec![1]));
        assert_eq!(outcome(&[(0, Join, 2), (2, End, 0)]), (false, vec![0]));
        assert_eq!(outcome(&[(2, End, 0), (0, Join, 2)]), (false, vec![]));
    }
}
