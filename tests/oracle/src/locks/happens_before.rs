//! Tracks which accesses of a run happen before each thread's next step.
//!
//! Vector clocks grow without bound in a loop, so equal states would not compare equal. Instead,
//! each thread and each lock, semaphore and atomic flag has the set of past accesses that do *not*
//! happen before it. An access enters every set but its own thread's, and synchronising intersects
//! two sets. A new access races with those in its thread's set that conflict with it.
//!
//! Asking only whether two accesses are ever next at once would find the same programs racy, but
//! would lack pairs. Here, the accesses to `data` race too, since a plain flag orders nothing:
//!
//! ```c
//! data = 1; flag = 1;          // one thread
//! if (flag) sum += data;       // another
//! ```

use super::language::{ITEMS, MUTEXES, PARTS, SEMAPHORES, THREADS};

/// The mutexes, then those in the items, and then the read-write locks.
pub const LOCKS: usize = MUTEXES + ITEMS + PARTS;

/// One bit for each access. When a loop repeats an access, the bit stands for the latest one,
/// which races with whatever an earlier one would.
pub type AccessSet = u64;

/// What one thread releases and another acquires.
#[derive(Clone, Copy)]
pub enum Channel {
    Lock(usize),
    /// The read sections of a lock, which are ordered before writers but not before other readers.
    Readers(usize),
    Semaphore(usize),
    Flag(usize),
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct HappensBefore {
    threads: [AccessSet; THREADS],
    channels: [AccessSet; LOCKS + PARTS + SEMAPHORES + PARTS],
}

impl HappensBefore {
    /// Records an access, and returns the earlier ones that do not happen before it.
    pub fn access(&mut self, thread: usize, id: usize) -> AccessSet {
        let unordered = self.threads[thread];
        for set in self.threads.iter_mut().chain(&mut self.channels) {
            *set |= 1 << id;
        }
        self.threads[thread] = unordered;
        unordered
    }

    pub fn acquire(&mut self, thread: usize, channel: Channel) {
        self.threads[thread] &= self.channels[index(channel)];
    }

    pub fn release(&mut self, thread: usize, channel: Channel) {
        self.channels[index(channel)] &= self.threads[thread];
    }

    /// An atomic store. A load that reads it is not ordered after the stores that it overwrote.
    pub fn overwrite(&mut self, thread: usize, channel: Channel) {
        self.channels[index(channel)] = self.threads[thread];
    }

    /// A spawn or a join.
    pub fn order(&mut self, earlier: usize, later: usize) {
        self.threads[later] &= self.threads[earlier];
    }
}

fn index(channel: Channel) -> usize {
    match channel {
        Channel::Lock(at) => at,
        Channel::Readers(at) => LOCKS + at,
        Channel::Semaphore(at) => LOCKS + PARTS + at,
        Channel::Flag(at) => LOCKS + PARTS + SEMAPHORES + at,
    }
}
