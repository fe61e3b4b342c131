//! Chooses the thread that runs next.
//!
//! Each thread has a priority that the plan's seed decides, and the highest that can run does. A thread
//! that sleeps or polls rests, and runs when no other can. A held thread comes after all of those.

use fastrand::Rng;

use super::memory::Address;
use super::trace::ThreadId;

/// The most steps of other threads that a rest lasts for.
const LONGEST_REST: u32 = 8_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Ready,
    /// Until something happens at that address. With a time, it also gives up then.
    Blocked(Address, Option<u32>),
    /// Until that time.
    Resting(u32),
    /// Since that time, and before an access to that address.
    Held(u32, Option<Address>),
    Finished,
    /// It has ended the process, has faulted, or has done what a run cannot follow.
    Stopped,
}

#[derive(Clone)]
pub struct Scheduler {
    random: Rng,
    switches: u32,
    threads: Vec<(Status, u32)>,
    held: usize,
}

impl Scheduler {
    pub fn new(seed: u64, switches: u32) -> Self {
        Self { random: Rng::with_seed(seed), switches, threads: Vec::new(), held: 0 }
    }

    pub fn add(&mut self) -> ThreadId {
        self.threads.push((Status::Ready, self.random.u32(1..u32::MAX)));
        self.threads.len() - 1
    }

    pub fn status(&self, thread: ThreadId) -> Status {
        self.threads[thread].0
    }

    pub fn set(&mut self, thread: ThreadId, status: Status) {
        let is_held = |status| usize::from(matches!(status, Status::Held(..)));
        let old = std::mem::replace(&mut self.threads[thread].0, status);
        self.held = self.held + is_held(status) - is_held(old);
    }

    #[inline]
    pub fn has_held(&self) -> bool {
        self.held > 0
    }

    /// When a rest or a timed wait that starts now ends.
    pub fn deadline(&mut self, now: u32) -> u32 {
        now.saturating_add(self.random.u32(..LONGEST_REST))
    }

    /// Now and then gives the thread a new priority.
    pub fn shuffle(&mut self, thread: ThreadId) {
        if self.random.u32(..self.switches) == 0 {
            self.threads[thread].1 = self.random.u32(1..u32::MAX);
        }
    }

    pub fn one_in(&mut self, count: u32) -> bool {
        self.random.u32(..count) == 0
    }

    /// Lets the others go first.
    pub fn demote(&mut self, thread: ThreadId) {
        let lowest = self.threads.iter().map(|each| each.1).min().unwrap_or(0);
        self.threads[thread].1 = lowest - lowest / 16;
    }

    /// A thread that waits for another lends it its priority. Busy bystanders would otherwise use up the run.
    pub fn lend(&mut self, from: ThreadId, to: ThreadId) {
        self.threads[to].1 = self.threads[to].1.max(self.threads[from].1);
    }

    pub fn blocked_at(&self, address: Address) -> Vec<ThreadId> {
        let is_there = |&thread: &ThreadId| matches!(self.status(thread), Status::Blocked(at, _) if at == address);
        (0..self.threads.len()).filter(is_there).collect()
    }

    pub fn any_of(&mut self, threads: &[ThreadId]) -> Option<ThreadId> {
        match threads {
            [] | [_] => threads.first().copied(),
            _ => Some(threads[self.random.usize(..threads.len())]),
        }
    }

    /// Wakes the threads that are blocked at the address, and gives those.
    pub fn wake(&mut self, address: Address) -> Vec<ThreadId> {
        let woken = self.blocked_at(address);
        woken.iter().for_each(|&thread| self.set(thread, Status::Ready));
        woken
    }

    /// Makes the thread ready, unless it has to wait for another. Says whether a wait has timed out.
    pub fn resume(&mut self, thread: ThreadId, may_time_out: bool) -> Option<bool> {
        let has_timed_out = match self.threads.get(thread)?.0 {
            Status::Ready | Status::Resting(_) | Status::Held(..) => false,
            Status::Blocked(_, Some(_)) if may_time_out => true,
            _ => return None,
        };
        self.set(thread, Status::Ready);
        Some(has_timed_out)
    }

    /// Lets the thread run next.
    pub fn promote(&mut self, thread: ThreadId) {
        self.threads.iter_mut().for_each(|each| each.1 = each.1.min(u32::MAX - 1));
        self.set(thread, Status::Ready);
        self.threads[thread].1 = u32::MAX;
    }

    /// Lets a thread that is held before such an access run next. Says whether there is one.
    pub fn release_at(&mut self, is_meant: impl Fn(Address) -> bool) -> bool {
        let is_due =
            |each: &(Status, u32)| matches!(each.0, Status::Held(_, Some(at)) if is_meant(at));
        let due = self.threads.iter().position(is_due);
        due.into_iter().for_each(|thread| self.promote(thread));
        due.is_some()
    }

    /// Releases the thread that has been held longest. Says whether there is one.
    pub fn release_oldest(&mut self) -> bool {
        let since = |thread| {
            if let Status::Held(since, _) = self.status(thread) {
                Some((since, thread))
            } else {
                None
            }
        };
        let oldest = (0..self.threads.len()).filter_map(since).min();
        oldest.map(|oldest| self.set(oldest.1, Status::Ready)).is_some()
    }

    /// The thread that runs next, which is then ready, and whether it has waited until a timeout.
    /// `None` if all have ended, are blocked or are held.
    pub fn next(&mut self, now: u32) -> Option<(ThreadId, bool)> {
        let claim = |(thread, &(status, priority)): (ThreadId, &(Status, u32))| match status {
            Status::Ready => Some((true, priority, thread)),
            Status::Resting(until) | Status::Blocked(_, Some(until)) if until <= now => {
                Some((true, priority, thread))
            }
            Status::Resting(until) | Status::Blocked(_, Some(until)) => {
                Some((false, u32::MAX - until, thread))
            }
            _ => None,
        };
        let (.., thread) = self.threads.iter().enumerate().filter_map(claim).max()?;
        let has_timed_out = matches!(self.status(thread), Status::Blocked(..));
        self.set(thread, Status::Ready);
        Some((thread, has_timed_out))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::run::memory::ObjectId;

    #[test]
    fn a_ready_thread_comes_before_a_resting_one_and_that_before_a_held_one() {
        for seed in 0..20 {
            let mut scheduler = Scheduler::new(seed, 1);
            let [held, resting, ready] = [0; 3].map(|_| scheduler.add());
            scheduler.set(held, Status::Held(0, None));
            scheduler.set(resting, Status::Resting(100));
            for expected in [ready, resting] {
                assert_eq!(scheduler.next(0), Some((expected, false)));
                scheduler.set(expected, Status::Finished);
            }
            assert_eq!(scheduler.next(0), None);
            assert!(scheduler.release_oldest());
            assert_eq!(scheduler.next(0), Some((held, false)));
        }
    }

    #[test]
    fn the_thread_that_another_waits_for_runs_in_its_place() {
        let mut scheduler = Scheduler::new(1, 1);
        let [waiter, holder, _] = [0; 3].map(|_| scheduler.add());
        scheduler.demote(holder);
        scheduler.promote(waiter);
        scheduler.set(waiter, Status::Blocked(Address::start(ObjectId(4)), None));
        scheduler.lend(waiter, holder);
        assert_eq!(scheduler.next(0), Some((holder, false)));
    }

    #[test]
    fn a_held_thread_runs_as_soon_as_its_object_is_touched() {
        let (mut scheduler, at) = (Scheduler::new(3, 1), Address::start(ObjectId(4)));
        let [held, _] = [0; 2].map(|_| scheduler.add());
        scheduler.set(held, Status::Held(0, Some(at)));
        assert!(
            !scheduler.release_at(|other| other != at) && scheduler.release_at(|other| other == at)
        );
        assert_eq!(scheduler.next(0), Some((held, false)));
    }
}
