//! Finds the threads of a run that wait for ever, and proposes holds that may make some do so.
//!
//! Threads that wait for each other's locks or ends are deadlocked, whatever else goes on. A wait for a
//! signal or a count could be ended by any thread, so it counts only in a *hang*, where none can go on.

use canary_ir::Operand;
use smallvec::{SmallVec, smallvec};

use super::faults::Met;
use super::{Machine, Stop};
use crate::run::fault::{Fault, Stall};
use crate::run::hazards::nesting::Nesting;
use crate::run::hazards::proposals::Hazard;
use crate::run::memory::Address;
use crate::run::plan::Hold;
use crate::run::point::Point;
use crate::run::scheduler::Status;
use crate::run::sharing::{Held, telling_locks};
use crate::run::system::Ending;
use crate::run::trace::{Note, ThreadId, Verb};

/// How many of the semaphores that a thread has lowered, and not raised again, count as held.
const MOST_TOKENS: usize = 2;

/// A thread that is blocked, and what it is blocked at.
type Wait = (Note, Address);

impl Machine<'_> {
    /// The thread sleeps until another has done something at the address.
    pub(super) fn block(&mut self, at: Address, verb: Verb, pointer: Operand) -> Stop {
        self.me.blocked = Some(self.note(verb, pointer));
        Stop::Yields(Status::Blocked(at, None))
    }

    /// The thread asks for a lock or a count, and will not give up.
    pub(super) fn watch_nesting(&mut self, call: Note, wanted: Address, point: Point) {
        if !self.known.watched.deadlocks || !self.has_threads() {
            return;
        }
        let others = self
            .me
            .tokens
            .iter()
            .chain(telling_locks(&self.me.locks))
            .filter(|held| held.lock != wanted);
        let at = Hold { point, from: self.now };
        let mut new = Nesting { call, held: others.copied().collect(), wanted, at };
        new.held.sort_by_key(|held| held.taken_at.from);
        for earlier in self.hazards.nestings.add(&new, &self.me.clock) {
            self.propose(Hazard::LockCycle, earlier.iter().map(|each| each.at).collect());
            // The others may need the first one's lock on their way, so it also waits before that.
            let first = earlier[0].held[0].taken_at;
            let rest = earlier[1..].iter().chain([&new]).map(|each| each.at.since(first));
            self.propose(Hazard::LockCycle, [first].into_iter().chain(rest).collect());
            let later = earlier[1..].iter().map(|each| each.at);
            self.propose(Hazard::LockCycle, later.chain([at]).collect());
            if let [other] = &earlier[..] {
                self.meet_inversion(other, &new);
            }
        }
    }

    fn meet_inversion(&mut self, first: &Nesting, second: &Nesting) {
        let taken = |own: &Nesting, other: &Nesting| {
            let held = own.held.iter().find(|held| held.lock == other.wanted && !held.is_shared)?;
            self.trace.note_at(own.call.thread, held.taken_at.from)
        };
        if let (Some(one), Some(other)) = (taken(first, second), taken(second, first))
            && one.thread != other.thread
        {
            self.meet(Met {
                topics: vec![(first.call, first.wanted), (second.call, second.wanted)],
                shown: vec![one, other],
                ..Met::new(Fault::Deadlock(Stall::Inversion), first.call, second.call)
            });
        }
    }

    /// A semaphore may serve as a lock.
    pub(super) fn take_token(&mut self, semaphore: Address) {
        self.return_token(semaphore);
        let taken_at = Hold { point: self.point(), from: self.now };
        self.me.tokens.push(Held { lock: semaphore, taken_at, is_shared: true });
        self.me.tokens.drain(..self.me.tokens.len().saturating_sub(MOST_TOKENS));
    }

    pub(super) fn return_token(&mut self, semaphore: Address) {
        self.me.tokens.retain(|held| held.lock != semaphore);
    }

    /// The thread is about to wait for another, or to end.
    pub(super) fn watch_kept_locks(&mut self) {
        if self.known.watched.deadlocks {
            for held in self.me.locks.clone() {
                self.propose_to_delay_users(Hazard::KeptLock, held.lock);
            }
        }
    }

    /// The thread asks for a lock that it holds. The run lets it go on, as if the lock were recursive.
    pub(super) fn watch_relock(
        &mut self,
        at: Address,
        pointer: Operand,
        is_shared: bool,
        is_callers: bool,
    ) {
        if !self.known.watched.deadlocks {
            return;
        }
        let Some(gate) = self.gates.get(&at) else { return };
        let Some(taken) = gate.taken_by(self.me.id) else { return };
        if is_shared && gate.is_shared {
            self.propose_writer_between(at);
        } else if is_callers && self.is_plain_lock(at) {
            let sink = self.note(Verb::Locks, pointer);
            let met = Met::new(Fault::Deadlock(Stall::LockedAgain), taken, sink);
            self.meet(Met { stuck: vec![sink], topics: vec![(sink, at)], ..met });
            self.hazards.is_over = true;
        }
    }

    /// A second read lock waits behind a writer that waits for the first, if the lock prefers writers.
    fn propose_writer_between(&mut self, lock: Address) {
        if self.gates[&lock].prefers_writers {
            let second = Hold { point: self.point(), from: self.now };
            self.propose(Hazard::LockCycle, smallvec![second]);
            for user in self.other_users(lock) {
                let first = self.way_into(&user);
                self.propose(Hazard::LockCycle, smallvec![first, second.since(first)]);
            }
        }
    }

    /// The thread has signalled the condition, and has woken those.
    ///
    /// ```c
    /// lock(m); while (!stops) wait(c, m); unlock(m);   // held between the test and the wait
    /// stops = 1; signal(c);                            // without `m`, so it fits in there
    /// ```
    pub(super) fn watch_signal(
        &mut self,
        (pointer, condition): (Operand, Address),
        woken: &[ThreadId],
    ) {
        if !self.known.watched.deadlocks {
            return;
        }
        self.gates.entry(condition).or_default().signal = Some(self.note(Verb::Signals, pointer));
        for wait in self.other_users(condition).iter().filter(|user| woken.contains(&user.thread)) {
            match self.hazards.order.follows(self.me.id, wait.thread, wait.time) {
                true => self.propose(Hazard::EarlySignal, smallvec![self.way_into(wait)]),
                false => self.propose(Hazard::LostWakeUp, smallvec![wait.hold()]),
            }
        }
    }

    /// `None` unless only another thread of the process can end its wait.
    fn wait_of(&self, thread: ThreadId) -> Option<Wait> {
        match self.scheduler.status(thread) {
            Status::Blocked(at, None) if at != self.system_address() => {
                Some((self.threads[thread].blocked?, at))
            }
            _ => None,
        }
    }

    /// The threads that each have to go on before the wait can end.
    fn blockers(&self, (note, at): Wait) -> SmallVec<[ThreadId; 2]> {
        match (note.verb, self.gates.get(&at)) {
            (Verb::Joins(thread), _) => smallvec![thread],
            (Verb::Locks, Some(gate)) if gate.is_shared && !gate.writers.contains(&note.thread) => {
                gate.writers.iter().copied().collect()
            }
            (Verb::Locks, Some(gate)) => gate.holders.iter().map(|taken| taken.thread).collect(),
            _ => SmallVec::new(),
        }
    }

    /// Goes on from the last wait of the chain, until it comes back to the first.
    fn close_cycle(&self, chain: &mut Vec<Wait>, seen: &mut Vec<ThreadId>) -> bool {
        for next in self.blockers(chain[chain.len() - 1]) {
            if next == chain[0].0.thread {
                return true;
            }
            if seen.contains(&next) {
                continue;
            }
            let Some(wait) = self.wait_of(next) else { continue };
            seen.push(next);
            chain.push(wait);
            if self.close_cycle(chain, seen) {
                return true;
            }
            chain.pop();
        }
        false
    }

    /// Between turns. Those that have begun to wait last come first, and so are the sinks.
    pub(super) fn find_deadlocks(&mut self) {
        if !self.known.watched.deadlocks {
            return;
        }
        let mut waits = Vec::from_iter((0..self.threads.len()).filter_map(|id| self.wait_of(id)));
        waits.sort_by_key(|(note, _)| {
            std::cmp::Reverse((note.verb == Verb::Locks, note.verb == Verb::Waits, note.time))
        });
        let mut explained = Vec::new();
        for &wait in &waits {
            let mut cycle = vec![wait];
            if let Some(met) = self.left_locked(wait) {
                explained.push(wait.0.thread);
                self.meet(met);
            } else if !explained.contains(&wait.0.thread)
                && self.close_cycle(&mut cycle, &mut Vec::new())
            {
                explained.extend(cycle.iter().map(|wait| wait.0.thread));
                self.meet(self.stall(&cycle));
            }
        }
        if explained.is_empty() && self.hangs() && !waits.is_empty() {
            self.meet(self.hang(&waits));
        }
    }

    fn left_locked(&self, (sink, at): Wait) -> Option<Met> {
        if sink.verb != Verb::Locks {
            return None;
        }
        let mut holders = self.gates.get(&at)?.holders.iter();
        let &taken = holders.find(|each| self.scheduler.status(each.thread) == Status::Finished)?;
        if self.may_end_process_after(taken) {
            return None;
        }
        let met = Met::new(Fault::Deadlock(Stall::LeftLocked), taken, sink);
        Some(Met { stuck: vec![sink], topics: vec![(sink, at)], ..met })
    }

    /// A thread that gives up under a lock may have the process ended, and then nothing waits for ever:
    ///
    /// ```c
    /// lock(m); if (is_damaged) { kill(getpid(), SIGUSR1); pthread_exit(0); }   // `main` then calls `_exit`
    /// ```
    ///
    /// A held thread may be on its way to that. An end that has nothing to do with the holder does not count:
    /// a run leaves the loop of a server far sooner than a real one does.
    fn may_end_process_after(&self, taken: Note) -> bool {
        let follows = |ending: &Ending| {
            ending.is_asked_for
                || self.hazards.order.follows(ending.thread, taken.thread, taken.time)
        };
        self.scheduler.has_held() || self.system.endings.iter().any(follows)
    }

    /// A handler that is yet to run could end a wait too.
    fn hangs(&self) -> bool {
        let awaits_signal = self.system.handler.is_some() && !self.system.is_interrupted;

        let is_still = |thread| {
            self.scheduler.status(thread) == Status::Finished || self.wait_of(thread).is_some()
        };
        !self.hazards.has_unseen_ends && !awaits_signal && (0..self.threads.len()).all(is_still)
    }

    /// Of all the waits, those that explain the first: the holder of its lock, and so on.
    fn hang(&self, waits: &[Wait]) -> Met {
        let mut chain = vec![waits[0]];
        while let Some(next) = self.blockers(chain[chain.len() - 1]).first()
            && let Some(wait) = self.wait_of(*next)
        {
            chain.push(wait);
        }
        let stuck = waits.iter().map(|wait| wait.0).collect();
        Met { stuck, end: self.now, ..self.stall(&chain) }
    }

    /// Each wait is for the thread of the next. The first is the sink.
    fn stall(&self, chain: &[Wait]) -> Met {
        let ((sink, at), (source, _)) = (chain[0], chain[1 % chain.len()]);
        let is_reader = || {
            self.gates
                .get(&at)
                .is_some_and(|gate| !gate.writers.contains(&sink.thread) && gate.is_shared)
        };
        let last_signal = || self.gates.get(&at).and_then(|gate| gate.signal);
        let (stall, source) = match (sink.verb, source.verb) {
            (Verb::Locks, _) if is_reader() => (Stall::BehindWriter, source),
            (Verb::Locks, _) if chain.len() == 1 => (Stall::LockedAgain, source),
            (Verb::Locks, Verb::Locks) => (Stall::LockCycle, source),
            (Verb::Locks, Verb::Joins(_)) => (Stall::JoinWithLock, source),
            (Verb::Locks, _) => (Stall::WaitWithLock, source),
            _ => last_signal().map_or((Stall::Hang, source), |signal| (Stall::LostWakeUp, signal)),
        };
        let on_locks = || chain.iter().filter(|wait| wait.0.verb == Verb::Locks);
        let holders = on_locks().flat_map(|wait| &self.gates[&wait.1].holders);
        Met {
            stuck: chain.iter().map(|wait| wait.0).collect(),
            shown: holders.copied().collect(),
            topics: if sink.verb == Verb::Locks {
                on_locks().copied().collect()
            } else {
                vec![chain[0]]
            },
            end: chain.iter().map(|wait| wait.0.time).fold(0, u32::max),
            ..Met::new(Fault::Deadlock(stall), source, sink)
        }
    }
}
