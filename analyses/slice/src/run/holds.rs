//! The holds that runs have offered, and which of them to try next.
//!
//! A hold that has led to no fault may yet do so in a run that goes another way afterwards. So the most
//! telling ones are tried again with other runs, once every hold has had its first try.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use canary_flow::Instruction;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::point::Point;
use super::sharing::{Candidate, Prospect};

const MOST_TRIES: usize = 4;

/// How often the hold was offered before, its prospect, and how many others were against its rival.
type Rank = Reverse<(usize, Prospect, usize)>;

/// The time and the rival of each offer for a point.
type Tries = SmallVec<[(u32, Instruction); 1]>;

/// What a hold adds to those that were offered before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Novelty {
    Nothing,
    OtherRun,
    OtherPoint,
}

#[derive(Default)]
pub struct Holds {
    /// The last two are the run that has offered it, and the index in `offered`.
    pending: BinaryHeap<(Rank, usize, usize)>,
    offered: Vec<Candidate>,
    tries: FxHashMap<(Prospect, Point), Tries>,
    rivals: FxHashMap<(Prospect, Instruction), usize>,
}

impl Holds {
    pub fn offer(&mut self, candidate: Candidate, run: usize) -> Novelty {
        let Candidate { prospect, hold, rival } = candidate;
        let tries = self.tries.entry((prospect, hold.point)).or_default();
        let most = if prospect <= Prospect::BadPointer { MOST_TRIES } else { 1 };
        let repeats = tries.len();
        if repeats >= most || tries.contains(&(hold.from, rival)) {
            return Novelty::Nothing;
        }
        tries.push((hold.from, rival));
        // Each instruction gets one hold before any gets a second.
        let earlier = self.rivals.entry((prospect, rival)).or_default();
        self.pending.push((Reverse((repeats, prospect, *earlier)), run, self.offered.len()));
        self.offered.push(candidate);
        *earlier += 1;
        if repeats == 0 { Novelty::OtherPoint } else { Novelty::OtherRun }
    }

    /// The best, and the run that has offered it.
    pub fn next(&mut self) -> Option<(Candidate, usize)> {
        self.pending.pop().map(|(_, run, index)| (self.offered[index], run))
    }

    pub fn is_empty(&self) -> bool {
        self.pending.is_empty()
    }

    pub fn has_had_any(&self) -> bool {
        !self.offered.is_empty()
    }

    /// The sources against which a telling hold has not had its first try.
    pub fn unfinished(&self) -> impl Iterator<Item = Instruction> {
        let is_missed = |rank: Rank| rank.0.0 == 0 && rank.0.1 <= Prospect::BadPointer;
        self.pending
            .iter()
            .filter(move |each| is_missed(each.0))
            .map(|each| self.offered[each.2].rival)
    }
}

#[cfg(test)]
mod tests {
    use canary_ir::{SymbolId, ValueId};

    use super::*;
    use crate::run::plan::Hold;

    #[test]
    fn a_second_try_of_a_telling_hold_comes_after_the_first_of_any_other() {
        let mut holds = Holds::default();
        let offers = [
            (Prospect::DeadObject, 1),
            (Prospect::DeadObject, 1),
            (Prospect::DeadObject, 2),
            (Prospect::Race, 1),
            (Prospect::Race, 2),
        ];
        let novelties =
            Vec::from_iter(offers.into_iter().zip(0..).map(|((prospect, from), run)| {
                let hold = Hold { point: Point::default(), from };
                holds.offer(Candidate { prospect, hold, rival: (SymbolId(0), ValueId(0)) }, run)
            }));
        use Novelty::*;
        assert_eq!(novelties, [OtherPoint, Nothing, OtherRun, OtherPoint, Nothing]);
        assert_eq!(holds.unfinished().count(), 1);
        assert_eq!(Vec::from_iter(std::iter::from_fn(|| Some(holds.next()?.1))), [0, 3, 2]);
    }
}
