//! What a run knows of its locks, condition variables, semaphores, barriers and once-calls. Their bytes are left as they are.

use std::collections::BTreeMap;
use std::ops::Range;

use super::action::Need;
use super::clocks::Clocks;
use crate::fault::{Note, ThreadId, Verb};
use crate::hash_of;
use crate::races::Clock;

/// One such object.
#[derive(Clone, Default)]
pub struct Gate {
    /// A thread stands here once for each time that it has taken the lock.
    holders: Vec<ThreadId>,
    is_shared: bool,
    pub is_recursive: bool,
    /// Whether locking it again, or unlocking it without holding it, is an error that the caller is told.
    pub is_checked: bool,
    pub count: u64,
    /// The one that has slept longest is first.
    pub sleepers: Vec<ThreadId>,
    /// The last time that it was initialised, destroyed or joined.
    pub life: Option<Note>,
    clock: Clock,
    /// What its readers have released, which only a writer comes after.
    readers_clock: Clock,
}

#[derive(Clone, Default)]
pub struct Gates(BTreeMap<u64, Gate>);

impl Gate {
    pub fn holders(&self) -> &[ThreadId] {
        &self.holders
    }

    pub fn is_shared(&self) -> bool {
        self.is_shared
    }

    pub fn take(&mut self, thread: ThreadId, is_shared: bool) {
        self.holders.push(thread);
        self.is_shared = is_shared;
    }

    pub fn give_back(&mut self, holder: ThreadId) {
        if let Some(index) = self.holders.iter().position(|&each| each == holder) {
            self.holders.remove(index);
        }
    }

    /// Empties a barrier. Gives those that have waited, and what all arrivals have released.
    pub fn open_barrier(&mut self) -> (Vec<ThreadId>, Clock) {
        (std::mem::take(&mut self.sleepers), std::mem::take(&mut self.clock))
    }

    /// Zero for one that is as new.
    fn hash(&self, address: u64) -> u64 {
        let life = self.life.map_or(0, |note| 1 + u64::from(note.verb == Verb::Initialises));
        let is_shared = self.is_shared && !self.holders.is_empty();
        let state = [
            self.count,
            life,
            self.holders.len() as u64,
            is_shared.into(),
            self.is_recursive.into(),
        ];
        let threads = self.holders.iter().chain(&self.sleepers).map(|&thread| thread as u64);
        match state == [0; 5] && self.sleepers.is_empty() {
            true => 0,
            false => hash_of(state.into_iter().chain([address]).chain(threads)),
        }
    }
}

impl Gates {
    pub fn get(&self, address: u64) -> Option<&Gate> {
        self.0.get(&address)
    }

    /// The ways in which a thread can pass the gate now.
    pub fn opening(&self, address: u64) -> u8 {
        let Some(gate) = self.get(address) else { return Need::EXCLUSIVE | Need::SHARED };
        let ways = [
            (gate.holders.is_empty(), Need::EXCLUSIVE),
            (gate.holders.is_empty() || gate.is_shared, Need::SHARED),
            (gate.count > 0, Need::COUNT),
        ];
        ways.into_iter().filter(|way| way.0).map(|way| way.1).sum()
    }

    /// Also gives what the change adds to the hash of the state.
    pub fn change<T>(&mut self, address: u64, change: impl FnOnce(&mut Gate) -> T) -> (T, u64) {
        let gate = self.0.entry(address).or_default();
        let before = gate.hash(address);
        let result = change(gate);
        (result, gate.hash(address).wrapping_sub(before))
    }

    /// Gives what that adds to the hash of the state.
    pub fn forget(&mut self, addresses: Range<u64>) -> u64 {
        let mut change = 0u64;
        while let Some((&address, gate)) = self.0.range(addresses.clone()).next() {
            change = change.wrapping_sub(gate.hash(address));
            self.0.remove(&address);
        }
        change
    }

    pub fn release(&mut self, address: u64, clocks: &mut Clocks) {
        let gate = self.0.entry(address).or_default();
        clocks.release(if gate.is_shared { &mut gate.readers_clock } else { &mut gate.clock });
    }

    pub fn acquire(&mut self, address: u64, clocks: &mut Clocks) {
        clocks.acquire(&self.0.entry(address).or_default().clock);
    }

    /// For a thread that has just taken the lock. A writer comes after the readers too.
    pub fn acquire_lock(&self, address: u64, clocks: &mut Clocks) {
        if let Some(gate) = self.get(address) {
            clocks.acquire(&gate.clock);
            if !gate.is_shared {
                clocks.acquire(&gate.readers_clock);
            }
        }
    }
}
