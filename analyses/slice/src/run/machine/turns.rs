//! Gives the threads their turns, by the plan's replay or else by its seed and its holds.

use super::{Flow, Machine, Stop};
use crate::run::memory::Address;
use crate::run::point::Point;
use crate::run::replay::{Cue, Turn, first_of};
use crate::run::scheduler::Status;
use crate::run::trace::ThreadId;

/// After so many steps in a row, a thread lets the others go first.
pub const LONGEST_TURN: u32 = 10_000;
/// How often one run holds a thread at one point.
const MOST_HOLDS: u32 = 16;
const MOST_TIMED_HOLDS: u32 = 6;
/// The world outside connects after so many steps that get to no new code, or when all of the process waits.
const CLIENTS_AFTER: u32 = 4000;
/// A thread that synchronises this often on its way to the end of a replayed turn has gone another way.
const MOST_DETOURS: u32 = 64;

impl Machine<'_> {
    /// Follows the replay as far as the threads allow. Each still obeys every lock and wait.
    pub(super) fn follow(&mut self, cues: &[Cue]) {
        for (index, &cue) in cues.iter().enumerate() {
            self.cue = Some(index);
            match cue {
                Cue::Turn(turn) => self.repeat_turn(turn),
                Cue::Interrupt => self.interrupt(),
                Cue::Signal => self.send_signal(),
                Cue::Clients => _ = self.admit_clients(),
            }
        }
        self.cue = None;
    }

    /// Those of the replay that are left, the current one first.
    #[inline]
    fn cues_ahead(&self) -> &[Cue] {
        match (self.cue, &self.plan.replay) {
            (Some(index), Some(replay)) => &replay.cues[index..],
            _ => &[],
        }
    }

    fn repeat_turn(&mut self, turn: Turn) {
        let (mut detours, mut may_time_out) = (0, turn.has_timed_out);
        while detours < MOST_DETOURS && self.now < self.plan.most_steps() {
            let Some(has_timed_out) = self.scheduler.resume(turn.thread, may_time_out) else {
                return;
            };
            may_time_out = false;
            let Some(taken) = self.take_turn(turn.thread, has_timed_out) else { continue };
            let polls = matches!(self.scheduler.status(turn.thread), Status::Resting(_));
            if taken.end == turn.end || polls {
                return;
            }
            detours += 1;
        }
    }

    /// Wakes one of the threads that are blocked at the address, and gives it.
    pub(super) fn wake_one(&mut self, address: Address) -> Option<ThreadId> {
        let blocked = self.scheduler.blocked_at(address);
        let woken =
            first_of(self.cues_ahead(), &blocked).or_else(|| self.scheduler.any_of(&blocked))?;
        self.scheduler.set(woken, Status::Ready);
        Some(woken)
    }

    /// Says whether the run is over. If not, it has paused between two turns, once that time had come.
    pub(super) fn schedule(&mut self, pause: u32) -> bool {
        while self.now < self.plan.most_steps() {
            if self.now >= pause {
                return false;
            }
            let idle = self.now - self.progress;
            let is_running = !self.system.is_interrupted;
            let is_signal_due = self.system.planned_handler.is_some() && !self.system.is_signalled;
            if is_signal_due && self.has_threads() {
                self.send_signal();
            } else if self.system.awaits_clients && idle >= CLIENTS_AFTER {
                self.admit_clients();
            } else if is_running && idle >= self.plan.interrupts_after && self.has_threads() {
                // Each thread has had its turn since the last new code. A wait that is left would have lasted.
                if idle >= 2 * LONGEST_TURN {
                    self.find_deadlocks();
                }
                self.interrupt();
            } else if idle > self.plan.patience * 2 / 3 && self.scheduler.release_oldest() {
                self.progress = self.now;
            } else if idle > self.plan.patience {
                break;
            }
            let next = self.scheduler.next(self.now);
            if next.is_none() && !self.has_roused {
                self.find_deadlocks();
            }
            match next {
                Some((thread, has_timed_out)) => _ = self.take_turn(thread, has_timed_out),
                None if self.admit_clients() => {}
                None if !self.system.is_interrupted
                    && (!self.scheduler.has_held()
                        || self.plan.interrupts_after < self.plan.patience / 2) =>
                {
                    self.interrupt()
                }
                None if self.scheduler.release_oldest() => self.progress = self.now,
                None if !std::mem::replace(&mut self.has_roused, true) => self.rouse_sleepers(),
                None => return true,
            }
        }
        self.out.is_cut = true;
        true
    }

    /// `None` if the turn has only lasted too long, and so has no end that another run could find.
    fn take_turn(&mut self, thread: ThreadId, has_timed_out: bool) -> Option<Turn> {
        self.me = std::mem::take(&mut self.threads[thread]);
        self.me.has_timed_out = has_timed_out;
        self.focus();
        let end = self.now + LONGEST_TURN;
        let yielded = loop {
            match self.run_block() {
                Err(Stop::Yields(status)) => break Some(status),
                _ if self.now < end.max(self.me.runs_alone_until) => {}
                _ => {
                    self.scheduler.demote(thread);
                    break None;
                }
            }
        };
        if self.runs_constructors() && !self.has_threads() {
            self.progress = self.now;
        }
        let turn = yielded.map(|status| self.ended_turn(status));
        self.cues.extend(turn.map(Cue::Turn));
        let status = yielded.unwrap_or(Status::Ready);
        match status {
            Status::Finished => {
                self.scheduler.wake(self.entries[thread].1);
                self.abandon_robust_locks();
            }
            Status::Stopped => self.blame_stop(),
            Status::Blocked(at, None) => {
                self.awaited(at).into_iter().for_each(|other| self.scheduler.lend(thread, other));
            }
            _ => {}
        }
        (self.yields, self.me.extends_section) = (None, None);
        self.scheduler.set(thread, status);
        self.threads[thread] = std::mem::take(&mut self.me);
        turn
    }

    fn ended_turn(&self, status: Status) -> Turn {
        let ends_in_hold = matches!(status, Status::Held(..));
        let end = match self.me.frames.last() {
            Some(_) if ends_in_hold => self.me.passes,
            Some(_) => Some(self.point()),
            None => None,
        };
        Turn {
            thread: self.me.id,
            has_timed_out: self.me.has_timed_out,
            end,
            ends_in_hold,
            time: self.now,
        }
    }

    #[inline]
    pub(super) fn is_held_at(&self, point: Point) -> bool {
        match self.cues_ahead().first() {
            Some(Cue::Turn(turn)) => turn.ends_in_hold && turn.end == Some(point),
            _ => self.plan.holds_at(point, self.now),
        }
    }

    /// Waits here, if the plan says so.
    #[inline]
    pub(super) fn hold(&mut self, point: Point, before: Option<Address>) -> Flow {
        if !self.is_held_at(point)
            || self.me.passes == Some(point)
            || self.me.extends_section.is_some()
            || self.me.sections > 0
        {
            return Ok(());
        }
        let is_replayed = self.cue.is_some();
        let count = self.holds.entry(point).or_default();
        let most = if self.plan.is_timed() { MOST_TIMED_HOLDS } else { MOST_HOLDS };
        if *count >= most && !is_replayed {
            return Ok(());
        }
        (self.me.passes, *count, self.progress) = (Some(point), *count + 1, self.now);
        Err(Stop::Yields(Status::Held(self.now, before)))
    }

    /// Another thread may have the next turn.
    pub(super) fn allow_switch(&mut self) {
        let runs_alone = self.me.extends_section.is_some()
            || self.me.sections > 0
            || self.now < self.me.runs_alone_until;
        if self.has_threads() && !self.me.is_handler && !runs_alone {
            self.scheduler.shuffle(self.me.id);
            self.yields.get_or_insert(Status::Ready);
        }
    }

    /// When a sleep that starts now ends.
    pub(super) fn nap(&mut self) -> u32 {
        const SHORTEST_NAP: u32 = 100;
        (self.now, self.rested) = (self.now + SHORTEST_NAP, self.rested + SHORTEST_NAP);
        self.scheduler.deadline(self.now)
    }
}
