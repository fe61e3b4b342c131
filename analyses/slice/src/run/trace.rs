//! What the threads of a run have done, and the stack at which they did it.

use canary_ir::{Operand, SymbolId, ValueId};
use canary_pointers::points_to::CloneId;

/// The main thread is 0. The others are numbered as they are started.
pub type ThreadId = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Verb {
    Reads,
    Writes,
    Calls,
    Allocates,
    Frees,
    LeavesScope,
    SetsNull,
    /// It is still to store the pointer that another thread goes through.
    HasYetToSet,
    /// The pointer is that of a global, which is null from the start.
    StartsNull,
    Starts(ThreadId),
    Joins(ThreadId),
    Locks,
    Unlocks,
    /// It waits for a signal, a count or a barrier.
    Waits,
    Signals,
    Initialises,
    Destroys,
    Fails,
    /// It starts, or comes back from a pause or a wait.
    GoesOn,
}

/// An instruction, and the clone that it runs in if the call graph has one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    pub function: SymbolId,
    pub value: ValueId,
    pub clone: Option<CloneId>,
}

/// One call that the run has made. Zero is the entry of a thread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CallId(u32);

#[derive(Clone, Copy, Debug)]
pub struct Note {
    pub thread: ThreadId,
    pub verb: Verb,
    pub call: CallId,
    pub place: Place,
    /// What it goes through, as the function at `place` has it.
    pub pointer: Operand,
    /// In steps.
    pub time: u32,
}

/// A note, with its stack written out.
#[derive(Clone, Debug)]
pub struct Event {
    pub thread: ThreadId,
    pub verb: Verb,
    /// The outermost first. There is at least one.
    pub stack: Vec<Place>,
    pub pointer: Operand,
    /// Whether the thread waits here for ever.
    pub is_stuck: bool,
}

#[derive(Clone, Default)]
pub struct Trace {
    calls: Vec<(CallId, Place)>,
    /// What synchronises, in order.
    notes: Vec<Note>,
}

impl Place {
    pub fn instruction(self) -> (SymbolId, ValueId) {
        (self.function, self.value)
    }
}

impl Note {
    /// Whether both are of one step of the run.
    pub fn is(&self, other: &Self) -> bool {
        (self.time, self.verb) == (other.time, other.verb)
    }

    #[cfg(test)]
    pub const EXAMPLE: Self = Self {
        thread: 0,
        verb: Verb::Allocates,
        call: CallId(0),
        place: Place { function: SymbolId(0), value: ValueId(0), clone: None },
        pointer: Operand::Undefined,
        time: 0,
    };
}

impl Trace {
    pub fn call(&mut self, caller: CallId, place: Place) -> CallId {
        self.calls.push((caller, place));
        CallId(self.calls.len() as u32)
    }

    pub fn add(&mut self, note: Note) {
        self.notes.push(note);
    }

    pub fn notes(&self) -> &[Note] {
        &self.notes
    }

    pub fn note_at(&self, thread: ThreadId, time: u32) -> Option<Note> {
        let note = self.notes.get(self.notes.partition_point(|note| note.time < time))?;
        ((note.thread, note.time) == (thread, time)).then_some(*note)
    }

    pub fn event(&self, note: &Note) -> Event {
        let caller =
            |&(call, _): &(CallId, Place)| Some(self.calls[call.0.checked_sub(1)? as usize]);
        let calls = std::iter::successors(Some((note.call, note.place)), caller);
        let mut stack = Vec::from_iter(calls.map(|call| call.1));
        stack.reverse();
        Event {
            thread: note.thread,
            verb: note.verb,
            stack,
            pointer: note.pointer,
            is_stuck: false,
        }
    }
}
