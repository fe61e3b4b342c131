//! The order in which the threads of a run have taken their turns, for another run to follow.
//!
//! Refinement changes how long things take, so a seed and a hold at some time no longer give the same
//! schedule. A replay names each turn by the instruction that ends it, which stays the same:
//!
//! ```text
//! main    until it has signalled the queue
//! worker  until it is held before `job->size`     however long the checksum before that now takes
//! main    until it waits, after `free(job)`
//! worker  until it stops
//! ```

use serde::{Deserialize, Serialize};

use super::point::Point;
use super::trace::ThreadId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Turn {
    pub thread: ThreadId,
    /// Whether it starts because a wait has timed out.
    pub has_timed_out: bool,
    /// `None` if the thread has finished.
    pub end: Option<Point>,
    pub ends_in_hold: bool,
    /// When it ends.
    pub time: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cue {
    Turn(Turn),
    /// The process is asked to end.
    Interrupt,
    /// It is sent the signal of the plan.
    Signal,
    /// The world outside connects.
    Clients,
}

#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Replay {
    pub cues: Vec<Cue>,
    /// That of the run's plan. It decides when loops are left, and so where turns end.
    pub patience: u32,
    /// In steps.
    pub length: u32,
}

impl Replay {
    /// Up to the turn that is under way at that time.
    pub fn until(cues: &[Cue], time: u32, patience: u32) -> Self {
        let last = cues.iter().position(|cue| matches!(cue, Cue::Turn(turn) if turn.time >= time));
        let cues = cues[..last.map_or(cues.len(), |last| last + 1)].to_vec();
        Self { cues, patience, length: time }
    }

    /// Without the turns that the thread has ended after that time.
    pub fn halting(&self, thread: ThreadId, time: u32) -> Self {
        let is_kept = |cue: &Cue| !matches!(cue, Cue::Turn(turn) if turn.thread == thread && turn.time >= time);
        Self { cues: self.cues.iter().copied().filter(is_kept).collect(), ..*self }
    }
}

/// The one of those threads whose turn comes first.
pub fn first_of(cues: &[Cue], threads: &[ThreadId]) -> Option<ThreadId> {
    cues.iter().find_map(|cue| match cue {
        Cue::Turn(turn) if threads.contains(&turn.thread) => Some(turn.thread),
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replay_ends_with_the_turn_of_the_fault_and_can_halt_a_thread() {
        let turn = |(thread, time)| {
            Cue::Turn(Turn { thread, has_timed_out: false, end: None, ends_in_hold: false, time })
        };
        let cues = [(1, 10), (0, 20), (1, 30), (2, 40), (0, 50)].map(turn);
        let replay = Replay::until(&cues, 35, 0);
        assert_eq!(replay.cues.len(), 4);
        assert_eq!(first_of(&replay.cues[2..], &[0, 1, 2]), Some(1));
        let halted = replay.halting(1, 25);
        assert_eq!([0, 2].map(|from| first_of(&halted.cues[from..], &[1, 2])), [Some(1), Some(2)]);
    }
}
