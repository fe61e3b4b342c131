//! Finds, in one run, the points at which holding a thread would reverse two of its accesses.
//!
//! ```text
//! worker:  unlock(m)   job->serial
//! main:                              lock(m) ... free(job)
//! ```
//!
//! No spawn or join puts the read before the free, so the read is a candidate: another run holds the
//! worker just before it. If both accesses are under one lock, the thread is held before it takes
//! that. Waits and flags are not looked at, since the run with the hold will obey them.

use canary_ir::{SymbolId, ValueId};
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use super::memory::{Address, ObjectId};
use super::plan::Hold;
use super::point::Point;
use super::trace::ThreadId;

/// How many of a thread's last uses of an object are kept.
const USES_EACH: usize = 3;

/// For each thread, the time up to which it is ordered before the owner of the clock.
#[derive(Clone, Default)]
pub struct Clock(Vec<u32>);

/// How many of a thread's locks are kept with an access or a nesting.
const MOST_LOCKS: usize = 16;

/// The locks that a thread holds, the oldest first.
pub type Lockset = SmallVec<[Held; 2]>;

/// The oldest and the newest few. A thread may hold thousands, as where each free page of a pool is kept locked.
pub fn telling_locks(locks: &[Held]) -> impl Iterator<Item = &Held> {
    let (oldest, rest) = locks.split_at(locks.len().min(MOST_LOCKS / 2));
    oldest.iter().chain(&rest[rest.len().saturating_sub(MOST_LOCKS / 2)..])
}

#[derive(Clone, Copy)]
pub struct Held {
    pub lock: Address,
    pub taken_at: Hold,
    pub is_shared: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Access {
    pub thread: ThreadId,
    pub time: u32,
    pub point: Point,
    /// From [`Sharing::intern`].
    pub lockset: u32,
    /// Whether it stores null, or sets a pointer that was null or unset.
    pub is_pivotal: bool,
}

/// What reversing two accesses may lead to, the most telling first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Prospect {
    DeadObject,
    BadPointer,
    /// The two are on one cell with no lock in common.
    Race,
    /// The hold is before a stub, whose real code may use an object that has then ended.
    BehindStub,
    OtherOrder,
    /// The hold is inside a critical section, which another thread may try to enter and give up on.
    InSection,
}

#[derive(Clone, Copy)]
pub struct Candidate {
    pub prospect: Prospect,
    pub hold: Hold,
    /// The instruction of the source, or else of the later access.
    pub rival: (SymbolId, ValueId),
}

#[derive(Clone, Default)]
struct Cell {
    write: Option<Access>,
    /// The instruction of that write, if it is pivotal.
    pivot: Option<(SymbolId, ValueId)>,
    /// The first and the last of each thread, since the write.
    reads: SmallVec<[[Access; 2]; 1]>,
    /// The first thread to write it, and whether another has too.
    writers: Option<(ThreadId, bool)>,
    /// Whether any thread but the main one has read it.
    has_workers: bool,
}

#[derive(Clone, Default)]
pub struct Sharing {
    locksets: Vec<Lockset>,
    cells: FxHashMap<Address, Cell>,
    uses: FxHashMap<ObjectId, SmallVec<[Access; 2]>>,
    /// For each thread, its first stub since it last took or gave up a lock.
    stubs: Vec<Option<Access>>,
    pub candidates: Candidates,
}

/// Keeps the first time at which each point has been a candidate against each rival.
#[derive(Clone, Default)]
pub struct Candidates(IndexMap<(Prospect, Point, (SymbolId, ValueId)), Candidate, FxBuildHasher>);

impl Candidates {
    fn insert(&mut self, candidate: Candidate) {
        self.0
            .entry((candidate.prospect, candidate.hold.point, candidate.rival))
            .or_insert(candidate);
    }

    pub fn to_vec(&self) -> Vec<Candidate> {
        self.0.values().copied().collect()
    }
}

impl Access {
    pub fn hold(&self) -> Hold {
        Hold { point: self.point, from: self.time }
    }
}

impl Clock {
    #[inline]
    pub fn follows(&self, thread: ThreadId, time: u32) -> bool {
        self.0.get(thread).is_some_and(|&known| known >= time)
    }

    /// Takes in all that `thread`, whose clock is `other`, has done up to `time`.
    pub fn join(&mut self, other: &Self, thread: ThreadId, time: u32) {
        self.merge(other);
        self.0.resize(self.0.len().max(thread + 1), 0);
        self.0[thread] = time.max(self.0[thread]);
    }

    pub fn merge(&mut self, other: &Self) {
        self.0.resize(self.0.len().max(other.0.len()), 0);
        self.0.iter_mut().zip(&other.0).for_each(|(own, &theirs)| *own = theirs.max(*own));
    }
}

/// Whether two threads cannot hold these at once.
pub fn excludes(own: &Held, other: &Held) -> bool {
    own.lock == other.lock && !(own.is_shared && other.is_shared)
}

impl Sharing {
    /// The empty set is zero.
    pub fn intern(&mut self, lockset: &Lockset) -> u32 {
        if lockset.is_empty() {
            return 0;
        }
        self.locksets.push(telling_locks(lockset).copied().collect());
        self.locksets.len() as u32
    }

    pub fn locks(&self, access: &Access) -> &[Held] {
        access.lockset.checked_sub(1).map_or(&[], |index| &self.locksets[index as usize])
    }

    /// Where the thread has taken the outermost lock around the access.
    pub fn section(&self, access: &Access) -> Option<Hold> {
        self.locks(access).first().map(|held| held.taken_at)
    }

    /// Where the earlier has taken a lock that keeps the two apart.
    pub fn common_lock(&self, earlier: &Access, later: &Access) -> Option<Hold> {
        let is_common = |own: &&Held| self.locks(later).iter().any(|other| excludes(own, other));
        self.locks(earlier).iter().find(is_common).map(|held| held.taken_at)
    }

    pub fn use_object(&mut self, object: ObjectId, access: Access) {
        let uses = self.uses.entry(object).or_default();
        let is_own = |old: &Access| old.thread == access.thread;
        let same = uses.iter().position(|old| is_own(old) && old.point == access.point);
        let is_full = || uses.iter().filter(|old| is_own(old)).count() >= USES_EACH;
        // The first use stays, since it is the one that follows the hand-off.
        let oldest = || uses.iter().enumerate().filter(|old| is_own(old.1)).nth(1).map(|old| old.0);
        let replaced = if same.is_none() && is_full() { oldest() } else { same };
        if let Some(index) = replaced {
            uses.remove(index);
        }
        uses.push(access);
    }

    /// `since` is when the thread last synchronised.
    pub fn pass_stub(&mut self, stub: Access, since: u32) {
        self.stubs.resize(self.stubs.len().max(stub.thread + 1), None);
        let known = &mut self.stubs[stub.thread];
        *known = known.filter(|known| known.time >= since).or(Some(stub));
    }

    pub fn is_used_by_another(&self, object: ObjectId, thread: ThreadId) -> bool {
        self.uses.get(&object).is_some_and(|uses| uses.iter().any(|each| each.thread != thread))
    }

    /// The object is freed, or goes out of scope.
    pub fn end_object(
        &mut self,
        object: ObjectId,
        end: Access,
        clock: &Clock,
        rival: (SymbolId, ValueId),
    ) {
        let is_rival =
            |stub: &&Access| stub.thread != end.thread && !clock.follows(stub.thread, stub.time);
        let stubs = self.stubs.iter().flatten().filter(is_rival);
        for stub in stubs {
            self.candidates.insert(Candidate {
                prospect: Prospect::BehindStub,
                hold: stub.hold(),
                rival,
            });
        }
        for used in self.uses.get(&object).cloned().unwrap_or_default().into_iter().rev() {
            if used.thread != end.thread && !clock.follows(used.thread, used.time) {
                // The other thread may need any of these locks on its way to the free.
                let outermost = self.section(&used);
                let own = self.common_lock(&used, &end).is_none().then_some(used.hold());
                if own.is_none() {
                    self.candidates.insert(Candidate {
                        prospect: Prospect::InSection,
                        hold: used.hold(),
                        rival,
                    });
                }
                for hold in own.into_iter().chain(outermost) {
                    self.candidates.insert(Candidate {
                        prospect: Prospect::DeadObject,
                        hold,
                        rival,
                    });
                }
            }
        }
    }

    /// Says whether it is the first read by its thread of what another has written.
    pub fn access_cell(
        &mut self,
        at: Address,
        access: Access,
        writes: bool,
        clock: &Clock,
        rival: (SymbolId, ValueId),
    ) -> bool {
        let cell = self.cells.entry(at).or_default();
        let is_rival =
            |old: &Access| old.thread != access.thread && !clock.follows(old.thread, old.time);
        let mut earlier = SmallVec::<[Access; 2]>::from_iter(cell.write.filter(is_rival));
        let pivot = cell.pivot;
        if writes {
            cell.pivot = access.is_pivotal.then_some(rival);
            for [first, last] in cell.reads.drain(..) {
                // The last read of a pointer may only pass it on, where the first has gone through it.
                let first = (access.is_pivotal && first.point != last.point).then_some(first);
                earlier.extend([last].into_iter().chain(first).filter(is_rival));
            }
            cell.write = Some(access);
            let (first, is_shared) = cell.writers.get_or_insert((access.thread, false));
            *is_shared |= *first != access.thread;
        } else {
            cell.has_workers |= access.thread != 0;
            match cell.reads.iter_mut().find(|old| old[0].thread == access.thread) {
                // A later read by this thread has the same rival as the first had.
                Some(own) => (own[1], earlier) = (access, SmallVec::new()),
                None => cell.reads.push([access; 2]),
            }
        }
        let is_receipt = !writes && !earlier.is_empty();
        for old in earlier {
            let lock = self.common_lock(&old, &access);
            let prospect = match lock {
                _ if old.is_pivotal || access.is_pivotal => Prospect::BadPointer,
                Some(_) => Prospect::OtherOrder,
                None => Prospect::Race,
            };
            let rival = if old.is_pivotal { pivot.unwrap_or(rival) } else { rival };
            self.candidates.insert(Candidate { prospect, hold: lock.unwrap_or(old.hold()), rival });
        }
        is_receipt
    }

    pub fn is_read_by_a_worker(&self, at: Address) -> bool {
        self.cells.get(&at).is_some_and(|cell| cell.has_workers)
    }

    /// Whether any other thread has written the cell since the first spawn.
    pub fn is_written_by_another(&self, at: Address, thread: ThreadId) -> bool {
        let writers = self.cells.get(&at).and_then(|cell| cell.writers);
        writers.is_some_and(|(first, is_shared)| is_shared || first != thread)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const OBJECT: ObjectId = ObjectId(1);
    const RIVAL: (SymbolId, ValueId) = (SymbolId(0), ValueId(0));

    fn access(thread: ThreadId, time: u32, lockset: u32) -> Access {
        Access { thread, time, point: Point::default().then(time), lockset, is_pivotal: false }
    }

    fn holds(sharing: &Sharing) -> Vec<Point> {
        sharing.candidates.to_vec().iter().map(|candidate| candidate.hold.point).collect()
    }

    #[test]
    fn a_use_before_a_free_is_a_candidate_unless_a_join_lies_between() {
        let (mut sharing, mut joined) = (Sharing::default(), Clock::default());
        joined.join(&Clock::default(), 1, 15);
        sharing.use_object(OBJECT, access(1, 10, 0));
        sharing.end_object(OBJECT, access(0, 20, 0), &joined, RIVAL);
        assert_eq!(holds(&sharing), []);
        sharing.end_object(OBJECT, access(0, 20, 0), &Clock::default(), RIVAL);
        assert_eq!(holds(&sharing), [Point::default().then(10)]);
    }

    #[test]
    fn a_thread_is_held_before_the_lock_that_both_accesses_are_under() {
        let (mut sharing, taken) = (Sharing::default(), Point::default().then(5));
        let locked = sharing.intern(&Lockset::from_slice(&[Held {
            lock: Address::start(ObjectId(9)),
            taken_at: Hold { point: taken, from: 5 },
            is_shared: false,
        }]));
        for (access, writes) in [(access(1, 10, locked), false), (access(0, 20, locked), true)] {
            sharing.access_cell(Address::start(OBJECT), access, writes, &Clock::default(), RIVAL);
        }
        assert_eq!(holds(&sharing), [taken]);
    }
}
