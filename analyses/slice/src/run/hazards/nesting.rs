//! Which locks the threads of a run have asked for while they held others, and the cycles among those.
//!
//! This is Goodlock (Havelund, 2000). A cycle is no hazard if a spawn or a join orders two of its steps, or
//! if two of them are under one more lock.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use crate::run::memory::Address;
use crate::run::plan::Hold;
use crate::run::point::Point;
use crate::run::sharing::{Clock, Lockset, excludes};
use crate::run::trace::{Note, ThreadId};

const MOST_NESTINGS: usize = 4096;
const LONGEST_CYCLE: usize = 6;
/// Of the search for the cycles that one nesting closes.
const MOST_STEPS: usize = 256;

#[derive(Clone)]
pub struct Nesting {
    /// The call that asks.
    pub call: Note,
    pub held: Lockset,
    pub wanted: Address,
    pub at: Hold,
}

#[derive(Clone, Default)]
pub struct Nestings {
    all: Vec<Nesting>,
    by_held: FxHashMap<Address, SmallVec<[usize; 2]>>,
    seen: FxHashSet<(ThreadId, Point, Address, Address)>,
}

impl Nesting {
    fn may_meet(&self, other: &Self) -> bool {
        !self.held.iter().any(|own| other.held.iter().any(|theirs| excludes(own, theirs)))
    }
}

impl Nestings {
    /// Gives the earlier nestings of each cycle that this one closes. `clock` is that of its thread.
    pub fn add(&mut self, new: &Nesting, clock: &Clock) -> Vec<Vec<Nesting>> {
        let Some(innermost) = new.held.last() else { return Vec::new() };
        let key = (new.call.thread, new.at.point, innermost.lock, new.wanted);
        if self.all.len() >= MOST_NESTINGS || !self.seen.insert(key) {
            return Vec::new();
        }
        let cycles = self.cycles(new, clock);
        for held in &new.held {
            self.by_held.entry(held.lock).or_default().push(self.all.len());
        }
        self.all.push(new.clone());
        cycles
    }

    /// The shortest come first. Two steps of one worker count, since another schedule may give one to a second worker.
    fn cycles(&self, new: &Nesting, clock: &Clock) -> Vec<Vec<Nesting>> {
        let (mut chains, mut cycles) = (vec![vec![new]], Vec::new());
        for index in 0..MOST_STEPS {
            let Some(chain) = chains.get(index).cloned() else { break };
            let holders = self.by_held.get(&chain[chain.len() - 1].wanted).into_iter().flatten();
            for next in holders.map(|&index| &self.all[index]).take(MOST_STEPS) {
                let fits = |other: &&Nesting| {
                    other.may_meet(next)
                        && (other.call.thread != next.call.thread || next.call.thread != 0)
                };
                if clock.follows(next.call.thread, next.at.from) || !chain.iter().all(fits) {
                    continue;
                }
                let longer = [&chain[..], &[next]].concat();
                if new.held.iter().any(|held| held.lock == next.wanted) {
                    cycles.push(longer[1..].iter().copied().cloned().collect());
                } else if longer.len() < LONGEST_CYCLE && chains.len() < MOST_STEPS {
                    chains.push(longer);
                }
            }
        }
        cycles
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::run::memory::ObjectId;
    use crate::run::sharing::Held;

    /// Each nesting is a thread and its locks, of which it asks for the last. Gives the lengths of the last one's cycles.
    fn cycles(nestings: &[(ThreadId, &[u32])], clock: &Clock) -> Vec<usize> {
        let (mut all, mut cycles) = (Nestings::default(), Vec::new());
        for (&(thread, locks), from) in nestings.iter().zip(1..) {
            let at = Hold { point: Point::default().then(from), from };
            let held = |&lock| Held {
                lock: Address::start(ObjectId(lock)),
                taken_at: at,
                is_shared: false,
            };
            let mut held = Lockset::from_iter(locks.iter().map(held));
            let wanted = held.pop().unwrap().lock;
            cycles = all
                .add(&Nesting { call: Note { thread, ..Note::EXAMPLE }, held, wanted, at }, clock);
        }
        cycles.iter().map(|earlier| earlier.len() + 1).collect()
    }

    #[test]
    fn a_ring_of_three_is_a_cycle_and_one_order_is_none() {
        let ring = |last| cycles(&[(1, &[1, 2]), (2, &[2, 3]), (0, last)], &Clock::default());
        assert_eq!([ring(&[3, 1]), ring(&[1, 3])], [vec![3], vec![]]);
    }

    #[test]
    fn a_gate_lock_or_a_join_breaks_a_cycle() {
        let (free, mut joined) = (Clock::default(), Clock::default());
        joined.join(&free, 1, 1);
        assert_eq!(cycles(&[(1, &[9, 1, 2]), (0, &[2, 1])], &free), [2]);
        assert_eq!(cycles(&[(1, &[9, 1, 2]), (0, &[9, 2, 1])], &free), []);
        assert_eq!(cycles(&[(1, &[9, 1, 2]), (0, &[2, 1])], &joined), []);
    }
}
