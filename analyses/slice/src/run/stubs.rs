//! The calls and loops that a run has left out, and what it has since taken from their effects.
//!
//! A stub writes nothing when it is passed. A later load asks whether any stub since the last store
//! may write its cell, and if so gives an input in place of the old value. That load *leans* on the
//! stub. Leaning on settings or on data is harmless, but on the state that threads share it is not:
//!
//! ```c
//! parse_options(argv);        // stub: `threads` is now any number, the same wherever it is read
//! prepare(job);               // stub, which would have raised `job->references`
//! submit(job);
//! if (--job->references == 0) free(job);   // leans on `prepare`, and the worker writes it too
//! ```
//!
//! A fault after a load of the second kind is no evidence. Refinement runs that stub, and tries again.

use canary_pointers::points_to::{CellId, CloneId, SetId};
use rustc_hash::FxHashMap;

use super::effects::Written;
use super::inputs::{Value, VariableId};
use super::memory::{Address, Audience};
use super::point::{Part, Point};
use super::trace::ThreadId;

#[derive(Clone, Copy)]
pub struct Stub {
    pub part: Part,
    pub thread: ThreadId,
    pub time: u32,
    /// The other threads that were running.
    pub others: Audience,
    /// The clone that it is of or in, if it may use a lock.
    pub locker: Option<CloneId>,
    /// Whether it runs among threads, and is under a lock or may take one.
    pub is_guarded: bool,
    pub is_under_lock: bool,
}

/// What a load has made of a cell that a stub may have written.
#[derive(Clone, Copy)]
pub enum Taken {
    Input(VariableId),
    /// The pointer that was there before, to that address.
    Pointer(Address),
}

#[derive(Clone, Copy)]
pub struct Lean {
    pub stub: u32,
    pub cell: Address,
    pub load: Point,
    pub taken: Taken,
    /// What the cell held before, and what that came to then. An input may change later.
    pub old: Option<(Value, u64)>,
    pub time: u32,
    /// Whether the stub is another thread's, and no spawn or join orders it before the load.
    pub crosses_threads: bool,
}

/// A result of a guarded stub, which its real code may have read from what threads share.
///
/// ```c
/// lock(m); entry = find(table, key); unlock(m);   // as a stub it can miss what another thread has added
/// ```
#[derive(Clone, Copy)]
pub struct Answer {
    pub stub: u32,
    pub variable: VariableId,
    pub point: Point,
}

#[derive(Clone, Default)]
pub struct Stubs {
    /// Stubs are numbered from one.
    all: Vec<Stub>,
    /// The last stub of each part in each thread, the oldest first.
    latest: Vec<(u32, Written)>,
    /// For a points-to set and the audience of an object: how many stubs were looked at, and the last that writes it.
    answers: FxHashMap<(SetId, Audience), (u32, u32)>,
    pub leans: Vec<Lean>,
    pub results: Vec<Answer>,
}

impl Stubs {
    /// Gives its number.
    pub fn add(&mut self, stub: Stub, written: Written) -> u32 {
        self.all.push(stub);
        let number = self.all.len() as u32;
        let is_same = |(old, cells): &(u32, Written)| {
            let old = self.get(*old);
            (old.part, old.thread) == (stub.part, stub.thread) && Written::ptr_eq(cells, &written)
        };
        self.latest.iter().rposition(is_same).map(|index| self.latest.remove(index));
        self.latest.push((number, written));
        number
    }

    pub fn all(&self) -> &[Stub] {
        &self.all
    }

    pub fn get(&self, number: u32) -> Stub {
        self.all[number as usize - 1]
    }

    #[inline]
    pub fn has_any_since(&self, time: u32) -> bool {
        self.all.last().is_some_and(|last| last.time > time)
    }

    /// The last stub after `time` that may write one of the cells. Only a thread in the object's
    /// `audience` can.
    pub fn writer(
        &mut self,
        (set, cells): (SetId, &[CellId]),
        audience: Audience,
        time: u32,
    ) -> Option<u32> {
        let (seen, known) = self.answers.get(&(set, audience)).copied().unwrap_or_default();
        let mut last = known;
        if seen < self.all.len() as u32 {
            last = self.search(cells, audience, seen).unwrap_or(known);
            self.answers.insert((set, audience), (self.all.len() as u32, last));
        }
        Some(last).filter(|&last| last > 0 && self.get(last).time > time)
    }

    /// The last stub after the first `seen` that may write one of the cells.
    pub fn search(&self, cells: &[CellId], audience: Audience, seen: u32) -> Option<u32> {
        let mut unseen = self.latest.iter().rev().take_while(|stub| stub.0 > seen);
        let writes = |(number, written): &&(u32, Written)| {
            audience.has(Audience::of(self.get(*number).thread))
                && cells.iter().any(|cell| written.contains(cell.0))
        };
        unseen.find(writes).map(|stub| stub.0)
    }
}

#[cfg(test)]
mod tests {
    use canary_ir::{SymbolId, ValueId};
    use roaring::RoaringBitmap;

    use super::*;

    #[test]
    fn a_load_is_affected_by_the_last_later_stub_that_can_reach_its_cell() {
        let mut stubs = Stubs::default();
        let mut add = |thread, time, cell| {
            let part = Part::Call(SymbolId(0), ValueId(time));
            let stub = Stub {
                part,
                thread,
                time,
                others: Audience::ALL,
                locker: None,
                is_guarded: false,
                is_under_lock: false,
            };
            stubs.add(stub, RoaringBitmap::from([cell]).into())
        };
        let [own, others, _] = [add(0, 10, 7), add(1, 20, 7), add(0, 30, 8)];
        let cells = (SetId(0), &[CellId(7)][..]);
        assert_eq!(stubs.writer(cells, Audience::ALL, 5), Some(others));
        assert_eq!(stubs.writer(cells, Audience::of(0), 5), Some(own));
        assert_eq!(stubs.writer(cells, Audience::ALL, 25), None);
    }
}
