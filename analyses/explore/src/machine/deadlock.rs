//! Finds the threads that will wait for ever, once a run can go no further.

use super::{Machine, Need, Status};
use crate::fault::{Fault, FaultKind, Note, ThreadId, Verb};

impl Machine<'_, '_> {
    fn is_waiting(&self, thread: ThreadId) -> bool {
        matches!(self.state.threads[thread].status, Status::Running | Status::Asleep)
            && !self.is_enabled(thread)
    }

    /// The one thread that has to move for this one to go on.
    fn awaited(&self, thread: ThreadId) -> Option<ThreadId> {
        let own = &self.state.threads[thread];
        match own.pending.need {
            _ if own.status != Status::Running || self.is_enabled(thread) => None,
            Need::End(other) => Some(other),
            Need::Gate(gate, _) => self.state.gates.get(gate)?.holders().first().copied(),
            Need::Nothing => None,
        }
    }

    /// The threads that wait for each other, or one that waits for a thread that has finished.
    fn cycle_from(&self, first: ThreadId) -> Option<Vec<ThreadId>> {
        let mut chain = vec![first];
        while let Some(next) = self.awaited(chain[chain.len() - 1]) {
            if self.state.threads[next].status == Status::Finished {
                return chain.pop().map(|last| vec![last]);
            }
            if let Some(start) = chain.iter().position(|&each| each == next) {
                return Some(chain.split_off(start));
            }
            chain.push(next);
        }
        None
    }

    fn wait_of(&self, thread: ThreadId) -> Option<Note> {
        let own = &self.state.threads[thread];
        let note = own.pending.note.map(|note| Note { time: self.state.steps + 1, ..note })?;
        Some(if own.status == Status::Asleep {
            Note { verb: Verb::Waits, pointer: own.slept_on?, ..note }
        } else {
            note
        })
    }

    /// A wait for a signal counts only if the process does not end, and if it has started at `main`.
    pub fn find_deadlock(&mut self) {
        let waiting = Vec::from_iter(self.thread_ids().filter(|&thread| self.is_waiting(thread)));
        let is_over = |thread: ThreadId| {
            matches!(self.state.threads[thread].status, Status::Unborn | Status::Finished)
        };
        let hangs = self.image.context().is_none()
            && self.thread_ids().all(|thread| is_over(thread) || waiting.contains(&thread));
        let cycle = waiting.iter().find_map(|&thread| self.cycle_from(thread));
        let Some(stuck) = cycle.or(hangs.then_some(waiting)) else { return };
        let mut waits = Vec::from_iter(stuck.into_iter().filter_map(|thread| self.wait_of(thread)));
        waits.sort_by_key(|note| {
            (note.verb == Verb::Locks, note.verb == Verb::Waits, self.tables.stacks.top(note.stack))
        });
        let Some(sink) = waits.pop() else { return };
        let source = match self.state.threads[sink.thread].pending.need {
            Need::Gate(lock, _) if sink.verb == Verb::Locks => self.taken_by_any(lock),
            _ => None,
        };
        let (unknown_call, turns) = (self.state.made_up.unknown_call(), self.state.turn_count);
        self.state.faults.push(Fault {
            kind: FaultKind::Deadlock,
            source,
            sink,
            waits,
            unknown_call,
            turns,
        });
    }
}
