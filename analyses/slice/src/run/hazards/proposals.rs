//! The holds that runs have proposed for races, deadlocks and misuse, and which to try next.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use canary_flow::Instruction;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::run::plan::{Hold, Plan};
use crate::run::point::Point;

/// A proposal waits for one more turn of the others for each so many steps of its run.
const WORK_OF_A_TURN: u64 = 200_000;

/// What another order may lead to, the most telling first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Hazard {
    LockCycle,
    /// A thread waits or ends with a lock that another has used.
    KeptLock,
    /// Nothing orders a wait before the signal that has ended it.
    LostWakeUp,
    /// A lock or one of its kin is destroyed after another thread has used it.
    Destroyed,
    /// Two accesses conflict, with no lock in common. One at least is under a lock.
    OtherLock,
    /// Neither is, as where an object is handed over.
    NoLock,
    /// A signal could have come before the lock of its waiter.
    EarlySignal,
}

#[derive(Clone)]
pub struct Proposal {
    pub hazard: Hazard,
    pub holds: SmallVec<[Hold; 2]>,
    /// The instruction that has shown the hazard.
    pub rival: Instruction,
    /// How many stubs any fault after it is sure to lean on.
    pub doubts: usize,
}

/// Proposals with one key differ only in their times.
pub type Key = (Hazard, Point, Instruction);

/// How many proposals of its hazard had its rival before it, and that hazard.
type Rank = Reverse<(usize, Hazard)>;

#[derive(Default)]
pub struct Proposals {
    /// The last is the index in `offered`.
    pending: BinaryHeap<(Rank, Reverse<usize>)>,
    /// Each with the plan of its run, and whether it is the first with its key.
    offered: Vec<(Proposal, Arc<Plan>, bool)>,
    /// The time and the doubts of each.
    tries: FxHashMap<Key, SmallVec<[(u32, usize); 2]>>,
    rivals: FxHashMap<(Hazard, Instruction), usize>,
}

impl Hazard {
    /// A proposal that has led to no fault may yet do so in a run that goes another way.
    fn most_tries(self) -> usize {
        if self <= Self::OtherLock { 4 } else { 1 }
    }

    /// Such a proposal waits for this many turns of the others.
    fn delay(self) -> usize {
        match self {
            Self::LockCycle | Self::KeptLock | Self::LostWakeUp | Self::Destroyed => 0,
            Self::OtherLock => 2,
            Self::NoLock | Self::EarlySignal => 4,
        }
    }
}

impl Proposal {
    pub fn key(&self) -> Key {
        let points = self.holds.iter().fold(Point::default(), |all, hold| all.and(hold.point));
        (self.hazard, points, self.rival)
    }
}

impl Proposals {
    /// `work` is what the run of the plan has cost, and so about what each try will.
    pub fn offer(&mut self, proposals: Vec<Proposal>, plan: &Plan, work: u64) {
        let mut shared = None;
        for proposal in proposals {
            let (hazard, time) = (proposal.hazard, proposal.holds[0].from);
            let tries = self.tries.entry(proposal.key()).or_default();
            let is_surer = tries.iter().all(|earlier| proposal.doubts < earlier.1);
            let is_repeat = tries.iter().any(|earlier| earlier.0 == time);
            if !is_surer && (is_repeat || tries.len() >= hazard.most_tries()) {
                continue;
            }
            tries.push((time, proposal.doubts));
            let earlier = self.rivals.entry((hazard, proposal.rival)).or_default();
            let turns = *earlier + hazard.delay() + (work / WORK_OF_A_TURN) as usize;
            let rank = Reverse((turns, hazard));
            *earlier += 1;
            self.pending.push((rank, Reverse(self.offered.len())));
            let plan = shared.get_or_insert_with(|| Arc::new(plan.clone()));
            self.offered.push((proposal, plan.clone(), tries.len() == 1));
        }
    }

    /// The plan of the run that has made the best proposal, with its holds, and the time of the first of those.
    pub fn next(&mut self) -> Option<(Plan, u32)> {
        let (proposal, plan, _) = &self.offered[self.pending.pop()?.1.0];
        let mut plan = Plan::clone(plan);
        plan.holds.retain(|old| proposal.holds.iter().all(|new| new.point != old.point));
        plan.holds.extend_from_slice(&proposal.holds);
        plan.holds_briefly |= matches!(proposal.hazard, Hazard::OtherLock | Hazard::NoLock);
        Some((plan, proposal.holds.iter().map(|hold| hold.from).min().unwrap_or(0)))
    }

    /// The rival of each hazard that has not had its first try.
    pub fn untried(&self) -> impl Iterator<Item = Instruction> {
        let pending = self.pending.iter().map(|each| &self.offered[each.1.0]);
        pending.filter(|each| each.2).map(|each| each.0.rival)
    }
}

#[cfg(test)]
mod tests {
    use canary_ir::{SymbolId, ValueId};
    use smallvec::smallvec;

    use super::*;

    #[test]
    fn a_cycle_comes_before_a_race_and_a_repeat_is_left_out() {
        let proposal = |(hazard, from)| Proposal {
            hazard,
            holds: smallvec![Hold { point: Point::default(), from }],
            rival: (SymbolId(0), ValueId(0)),
            doubts: 0,
        };
        use Hazard::*;
        let offers = [(NoLock, 1), (NoLock, 2), (LockCycle, 3), (LockCycle, 3), (LockCycle, 4)];
        let mut proposals = Proposals::default();
        proposals.offer(offers.map(proposal).into(), &Plan::default(), 0);
        assert_eq!(proposals.untried().count(), 2);
        let times = std::iter::from_fn(|| Some(proposals.next()?.1));
        assert_eq!(Vec::from_iter(times), [3, 4, 1]);
    }
}
