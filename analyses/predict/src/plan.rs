//! Deals targets out to runs.
//!
//! A hold that is futile costs little, so one run tries many targets. They can get in each other's
//! way, as when one holds the thread that another needs to go first. So the first pass over the
//! targets puts together those that hold the same kind of thread. Later passes mix them at random,
//! hold at other visits of each site, and outlast short sleeps. Targets may come in between, from the
//! traces of these very runs.

use std::collections::VecDeque;

use canary_runtime::format::{FIRST_CHILD, FIRST_EITHER, FIRST_PARENT, Point};
use fastrand::Rng;
use rustc_hash::FxHashSet;

use crate::targets::{Rank, Spot, Target};

const PASSES: usize = 4;
const FEWEST_PER_RUN: usize = 2;
const MOST_PER_RUN: usize = 48;
/// In microseconds: how long the last pass waits for a sleeping thread in any case, and the longest
/// that any does.
const LATE_PATIENCE: u64 = 20_000;
pub const MOST_PATIENCE: u64 = 5_000_000;

#[derive(Default)]
pub struct Planner {
    identities: FxHashSet<u64>,
    /// Indices of targets.
    open: Vec<usize>,
    untried: FxHashSet<usize>,
    queue: VecDeque<Vec<usize>>,
    pass: usize,
    /// How many targets each run of this pass has.
    size: usize,
    rounds: u64,
}

/// What one run tries. The points of `targets[n]` have the target `n + 1`.
pub struct Round {
    pub targets: Vec<usize>,
    pub points: Vec<Point>,
    /// The site of each point.
    pub sites: Vec<u32>,
    /// Which thread goes on after a spawn.
    pub first: u32,
}

impl Planner {
    /// Whether no earlier target holds in the same way, as far as this has been asked.
    pub fn is_new(&mut self, target: &Target) -> bool {
        self.identities.insert(target.identity())
    }

    /// Takes in the targets from `first` on. If a pass has begun, those with a fault in sight come next,
    /// and the others at its end.
    pub fn add(&mut self, targets: &[Target], first: usize) {
        self.open.extend(first..targets.len());
        self.open.sort_by_key(|&index| targets[index].rank);
        self.untried.extend(first..targets.len());
        if self.pass > 0 {
            let (urgent, rest): (Vec<_>, Vec<_>) =
                (first..targets.len()).partition(|&index| targets[index].rank < Rank::Ordered);
            urgent.chunks(self.size).rev().for_each(|chunk| self.queue.push_front(chunk.to_vec()));
            for index in rest {
                match self.queue.back_mut().filter(|last| last.len() < self.size) {
                    Some(last) => last.push(index),
                    None => self.queue.push_back(vec![index]),
                }
            }
        }
    }

    pub fn untried(&self) -> usize {
        self.untried.len()
    }

    /// The target has led to its fault, and would only hide others from now on.
    pub fn retire(&mut self, target: usize) {
        self.open.retain(|&each| each != target);
    }

    /// A pass takes about two thirds of the runs that are left.
    fn begin_pass(&mut self, targets: &[Target], runs_left: usize) {
        let runs = (runs_left * 2 / 3).max(1);
        let mut all = self.open.clone();
        if self.pass > 0 {
            Rng::with_seed(self.rounds).shuffle(&mut all);
            all.sort_by_key(|&index| {
                (!self.untried.contains(&index), targets[index].rank >= Rank::Swap)
            });
        }
        all.truncate(runs * MOST_PER_RUN);
        if self.pass == 0 {
            all.sort_by_key(|&index| {
                (targets[index].rank, targets[index].first, targets[index].role)
            });
        }
        self.size = all.len().div_ceil(runs).max(if self.pass == 0 { FEWEST_PER_RUN } else { 1 });
        // What is predicted gets a run without what is merely worth a try.
        let predicted = all
            .iter()
            .take_while(|&&index| self.pass == 0 && targets[index].rank == Rank::Feasible)
            .count();
        let (predicted, rest) = all.split_at(predicted);
        self.queue = predicted
            .chunks(self.size)
            .chain(rest.chunks(self.size))
            .map(<[usize]>::to_vec)
            .collect();
        self.pass += 1;
    }

    /// `None` once every pass is over.
    pub fn next(&mut self, targets: &[Target], runs_left: usize) -> Option<Round> {
        if self.queue.is_empty() && self.pass < PASSES {
            self.begin_pass(targets, runs_left);
        }
        let mut round = Round {
            targets: self.queue.pop_front()?,
            points: Vec::new(),
            sites: Vec::new(),
            first: 0,
        };
        // A target may lie on a path that is taken only if one thread is ahead of another.
        let own = targets[round.targets[0]].first;
        round.first = if self.pass == 1 {
            own
        } else {
            [FIRST_CHILD, FIRST_EITHER, FIRST_PARENT][(self.pass + 1) % 3]
        };
        self.rounds += 1;
        round.targets.iter().for_each(|target| _ = self.untried.remove(target));
        // Where a site is wanted both ways, the runtime takes the first of its points.
        for leads in [false, true] {
            for (&index, number) in round.targets.iter().zip(1..) {
                let target = &targets[index];
                for spot in if leads { target.leader.as_slice() } else { &target.holds } {
                    let point = self.point(target, spot);
                    round.points.push(Point { target: number, leads: leads.into(), ..point });
                    round.sites.push(spot.site);
                }
            }
        }
        Some(round)
    }

    /// Another run visits a site a little more or less often, so the holds span some visits.
    fn point(&self, target: &Target, spot: &Spot) -> Point {
        let before = match self.pass {
            1 | 3 => spot.before,
            2 => spot.visits.saturating_sub(1),
            _ => Rng::with_seed(self.rounds ^ spot.key).u32(0..=spot.visits),
        };
        let slack = if target.rank >= Rank::Swap { 2 } else { 3 + (before / 12).min(16) };
        let least = if self.pass == PASSES && target.rank < Rank::Swap { LATE_PATIENCE } else { 0 };
        Point {
            key: spot.key,
            thread: spot.thread,
            from: before.saturating_sub(slack),
            most_holds: 2 * slack + 2,
            patience_micros: (target.patience + target.patience / 4).clamp(least, MOST_PATIENCE)
                as u32,
            ..Point::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn target(key: u64, rank: Rank) -> Target {
        let holds = vec![Spot { site: 1, key, visits: 100, before: 99, thread: 2 }];
        Target { rank, holds, leader: None, role: 0, first: 0, patience: 0, prediction: None }
    }

    #[test]
    fn the_first_pass_tries_each_target_once_with_the_likeliest_first() {
        let ranks = [Rank::Swap, Rank::Ordered, Rank::Feasible];
        let targets = Vec::from_iter((0..30).map(|key| target(key, ranks[key as usize % 3])));
        let mut planner = Planner::default();
        planner.add(&targets, 0);
        let rounds = Vec::from_iter((0..6).map(|_| planner.next(&targets, 9).unwrap()));
        let tried = Vec::from_iter(rounds.iter().flat_map(|round| round.targets.clone()));
        assert!(tried.is_sorted_by_key(|&index| targets[index].rank));
        assert_eq!(rustc_hash::FxHashSet::from_iter(tried), (0..30).collect());
        let Point { from, most_holds, .. } = rounds[0].points[0];
        assert!((from..from + most_holds).contains(&99) && from > 50);
    }

    #[test]
    fn a_prediction_from_a_later_run_is_tried_next() {
        let (mut targets, mut planner) =
            (Vec::from_iter((0..8).map(|key| target(key, Rank::Swap))), Planner::default());
        planner.add(&targets, 0);
        planner.next(&targets, 100);
        targets.extend([target(8, Rank::Swap), target(9, Rank::Feasible)]);
        planner.add(&targets, 8);
        assert_eq!((planner.next(&targets, 99).unwrap().targets, planner.untried()), (vec![9], 7));
    }

    #[test]
    fn the_passes_end() {
        let targets = [target(1, Rank::Feasible)];
        let mut planner = Planner::default();
        planner.add(&targets, 0);
        assert_eq!(std::iter::from_fn(|| planner.next(&targets, 100)).count(), PASSES);
    }
}
