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
use rustc_hash::{FxHashMap, FxHashSet};

use crate::targets::{Rank, Spot, Target};

const PASSES: usize = 4;
const FEWEST_PER_RUN: usize = 2;
const MOST_PER_RUN: usize = 48;
/// How many visits on each side of the recorded one a wide try holds at.
const WIDE_SLACK: u32 = 64;
/// In microseconds: how long the last pass waits for a sleeping thread in any case, and the longest
/// that any does.
const LATE_PATIENCE: u64 = 20_000;
pub const MOST_PATIENCE: u64 = 5_000_000;

#[derive(Default)]
pub struct Planner {
    /// The best rank of the targets that hold in each way.
    identities: FxHashMap<u64, Rank>,
    /// Indices of targets.
    open: Vec<usize>,
    untried: FxHashSet<usize>,
    queue: VecDeque<Batch>,
    pass: usize,
    /// How many targets each run of this pass has.
    size: usize,
    rounds: u64,
}

struct Batch {
    targets: Vec<usize>,
    manner: Manner,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Manner {
    /// At each site of a target, near the recorded visit.
    AsRecorded,
    /// At each site, at many visits.
    Wide,
    /// At many visits of the main site alone. The other holds lead up to the recorded order, and may rule out an easier one:
    ///
    /// ```text
    /// reader:  [held] lock(q); q->ends = 1; unlock(q); [held] broadcast(q);   during the first hold, the one that would free `q` falls asleep
    /// ```
    Alone,
}

fn batches(targets: &[usize], size: usize, manner: Manner) -> impl Iterator<Item = Batch> {
    targets.chunks(size).map(move |chunk| Batch { targets: chunk.to_vec(), manner })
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

/// A point that holds any thread at the last of a site's visits, and outlasts short sleeps.
pub fn at_last_visits(visits: u32) -> Point {
    Point {
        from: visits.saturating_sub(2 * WIDE_SLACK),
        most_holds: 4 * WIDE_SLACK,
        patience_micros: LATE_PATIENCE as u32,
        ..Point::default()
    }
}

impl Planner {
    /// Whether no earlier target of its rank or a better one holds in the same way, as far as this has been asked.
    pub fn is_new(&mut self, target: &Target) -> bool {
        let is_new = self.identities.get(&target.identity()).is_none_or(|&best| target.rank < best);
        self.identities.extend(is_new.then(|| (target.identity(), target.rank)));
        is_new
    }

    /// Takes in the targets from `first` on. If a pass has begun, a prediction joins the next run that
    /// holds the same kind of thread, or else gets the next run. The others come at the end.
    pub fn add(&mut self, targets: &[Target], first: usize) {
        self.open.extend(first..targets.len());
        self.open.sort_by_key(|&index| targets[index].rank);
        self.untried.extend(first..targets.len());
        if self.pass > 0 {
            for (index, target) in targets.iter().enumerate().skip(first) {
                let own = Batch { targets: vec![index], manner: Manner::AsRecorded };
                if target.rank == Rank::Feasible {
                    let is_alike = |batch: &Batch| {
                        batch.manner != Manner::Alone
                            && batch.targets.iter().all(|&each| targets[each].role == target.role)
                    };
                    let next = match self
                        .queue
                        .iter_mut()
                        .enumerate()
                        .find(|(_, batch)| is_alike(batch))
                    {
                        Some((at, batch)) => {
                            batch.targets.insert(0, index);
                            at + 1
                        }
                        None => {
                            self.queue.push_front(own);
                            1
                        }
                    };
                    if target.holds.len() > 1 {
                        self.add_alone(targets, index, next);
                    }
                } else if target.rank != Rank::Repeat {
                    match self.queue.back_mut().filter(|last| last.targets.len() < self.size) {
                        Some(last) => last.targets.push(index),
                        None => self.queue.push_back(own),
                    }
                }
            }
        }
    }

    /// Gives the target a try at its main hold alone, no earlier than at that place in the queue.
    fn add_alone(&mut self, targets: &[Target], index: usize, earliest: usize) {
        let fits = |batch: &&mut Batch| {
            batch.manner == Manner::Alone && targets[batch.targets[0]].role == targets[index].role
        };
        match self.queue.iter_mut().skip(earliest).find(fits) {
            Some(batch) => batch.targets.push(index),
            None => {
                self.queue.insert(earliest, Batch { targets: vec![index], manner: Manner::Alone })
            }
        }
    }

    pub fn untried(&self) -> usize {
        self.untried.len()
    }

    /// The target has led to its fault, and would only hide others from now on.
    pub fn retire(&mut self, target: usize) {
        self.open.retain(|&each| each != target);
        self.queue.iter_mut().for_each(|batch| batch.targets.retain(|&each| each != target));
        self.queue.retain(|batch| !batch.targets.is_empty());
    }

    /// A run has had a new fault, which may have used up the one chance of its other targets:
    ///
    /// ```text
    /// main:    [held] p = job->buffer;   [held] fill(p);      the first hold gives a race, and then `p` is null
    /// worker:  free(job->buffer); job->buffer = NULL;
    /// ```
    ///
    /// So those that were predicted come next, by themselves.
    pub fn retry(&mut self, targets: &[Target], others: impl Iterator<Item = usize>) {
        let is_due =
            |index: &usize| targets[*index].rank <= Rank::Race && self.open.contains(index);
        let due = Vec::from_iter(others.filter(is_due));
        if !due.is_empty() {
            self.queue.push_front(Batch { targets: due, manner: Manner::AsRecorded });
        }
    }

    /// A pass takes about two thirds of the runs that are left.
    fn begin_pass(&mut self, targets: &[Target], runs_left: usize) {
        let (runs, mut all) = ((runs_left * 2 / 3).max(1), self.open.clone());
        all.retain(|&index| targets[index].rank != Rank::Repeat || self.pass + 1 == PASSES);
        self.size = all
            .len()
            .div_ceil(runs)
            .clamp(if self.pass == 0 { FEWEST_PER_RUN } else { 1 }, MOST_PER_RUN);
        if self.pass == 0 {
            self.queue_by_role(targets, &mut all);
        } else {
            Rng::with_seed(self.rounds).shuffle(&mut all);
            all.sort_by_key(|&index| {
                (!self.untried.contains(&index), targets[index].rank >= Rank::Swap)
            });
        }
        self.queue.extend(batches(&all, self.size, Manner::AsRecorded));
        self.pass += 1;
    }

    /// Takes out the targets that the trace has a fault in sight for. No run of theirs holds two kinds
    /// of threads. What is predicted comes first, and again last, in case its visit was another.
    /// Races have runs of their own, since two threads can only meet if other holds do not keep one of them back.
    fn queue_by_role(&mut self, targets: &[Target], all: &mut Vec<usize>) {
        let mut take = |rank: Rank| {
            let mut taken =
                Vec::from_iter(all.extract_if(.., |index| targets[*index].rank == rank));
            taken.sort_by_key(|&index| targets[index].role);
            taken
        };
        let [predicted, races, others] = [Rank::Feasible, Rank::Race, Rank::Ordered].map(&mut take);
        let has_several_holds = |index: &usize| targets[*index].holds.len() > 1;
        let staged =
            Vec::from_iter(predicted.iter().chain(&races).copied().filter(has_several_holds));
        for (group, manner) in [
            (&predicted, Manner::AsRecorded),
            (&races, Manner::AsRecorded),
            (&staged, Manner::Alone),
            (&others, Manner::AsRecorded),
            (&predicted, Manner::Wide),
        ] {
            for role in group.chunk_by(|&one, &other| targets[one].role == targets[other].role) {
                self.queue.extend(batches(role, self.size, manner));
            }
        }
    }

    /// `None` once every pass is over.
    pub fn next(&mut self, targets: &[Target], runs_left: usize) -> Option<Round> {
        if self.queue.is_empty() && self.pass < PASSES {
            self.begin_pass(targets, runs_left);
        }
        let Batch { targets: tried, manner } = self.queue.pop_front()?;
        let mut round = Round { targets: tried, points: Vec::new(), sites: Vec::new(), first: 0 };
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
                let spots = match manner {
                    _ if leads => target.leader.as_slice(),
                    Manner::Alone => std::slice::from_ref(target.main_hold()),
                    _ => &target.holds,
                };
                for spot in spots {
                    let point = self.point(target, spot, manner != Manner::AsRecorded);
                    round.points.push(Point { target: number, leads: leads.into(), ..point });
                    round.sites.push(spot.site);
                }
            }
        }
        Some(round)
    }

    /// Another run visits a site a little more or less often, so the holds span some visits.
    fn point(&self, target: &Target, spot: &Spot, is_wide: bool) -> Point {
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
            from: before.saturating_sub(if is_wide { WIDE_SLACK } else { slack }),
            most_holds: 2 * if is_wide { WIDE_SLACK } else { slack } + 2,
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
        Target {
            rank,
            holds,
            leader: None,
            role: 0,
            first: 0,
            patience: 0,
            ends: None,
            prediction: None,
        }
    }

    #[test]
    fn the_first_pass_tries_each_target_with_the_likeliest_first() {
        let ranks = [Rank::Swap, Rank::Ordered, Rank::Feasible];
        let targets = Vec::from_iter((0..30).map(|key| target(key, ranks[key as usize % 3])));
        let mut planner = Planner::default();
        planner.add(&targets, 0);
        let rounds = Vec::from_iter((0..8).map(|_| planner.next(&targets, 9).unwrap()));
        let tried = Vec::from_iter(rounds.iter().flat_map(|round| round.targets.clone()));
        let mut ranks = Vec::from_iter(tried.iter().map(|&index| targets[index].rank));
        ranks.dedup();
        assert_eq!(ranks, [Rank::Feasible, Rank::Ordered, Rank::Feasible, Rank::Swap]);
        assert_eq!(rustc_hash::FxHashSet::from_iter(tried), (0..30).collect());
        let Point { from, most_holds, .. } = rounds[0].points[0];
        assert!((from..from + most_holds).contains(&99) && from > 50);
    }

    #[test]
    fn races_are_tried_apart_from_what_is_ordered() {
        let ranks = [Rank::Ordered, Rank::Race, Rank::Ordered];
        let targets =
            Vec::from_iter(ranks.into_iter().zip(0..).map(|(rank, key)| target(key, rank)));
        let mut planner = Planner::default();
        planner.add(&targets, 0);
        assert_eq!(
            [0; 2].map(|_| planner.next(&targets, 1).unwrap().targets),
            [vec![1], vec![0, 2]]
        );
    }

    #[test]
    fn a_prediction_from_a_later_run_is_tried_next() {
        let (mut targets, mut planner) =
            (Vec::from_iter((0..8).map(|key| target(key, Rank::Swap))), Planner::default());
        planner.add(&targets, 0);
        planner.next(&targets, 100);
        targets.extend([target(8, Rank::Swap), target(9, Rank::Feasible)]);
        planner.add(&targets, 8);
        assert_eq!(
            (planner.next(&targets, 99).unwrap().targets, planner.untried()),
            (vec![9, 2, 3], 5)
        );
    }

    #[test]
    fn a_likelier_target_with_the_same_holds_is_new() {
        let mut planner = Planner::default();
        let ranks = [Rank::Ordered, Rank::Swap, Rank::Feasible, Rank::Feasible];
        assert_eq!(ranks.map(|rank| planner.is_new(&target(1, rank))), [true, false, true, false]);
    }

    #[test]
    fn the_predictions_that_a_fault_may_have_hidden_are_tried_again_at_once() {
        let targets = [target(1, Rank::Feasible), target(2, Rank::Feasible), target(3, Rank::Swap)];
        let mut planner = Planner::default();
        planner.add(&targets, 0);
        assert_eq!(planner.next(&targets, 1).unwrap().targets, [0, 1]);
        planner.retry(&targets, [1, 2].into_iter());
        assert_eq!(planner.next(&targets, 1).unwrap().targets, [1]);
    }

    #[test]
    fn a_prediction_with_several_holds_is_also_tried_at_its_last_alone() {
        let mut staged = target(1, Rank::Feasible);
        staged.holds.extend(target(2, Rank::Feasible).holds);
        let (targets, mut planner) = ([staged], Planner::default());
        planner.add(&targets, 0);
        let keys = |round: Round| Vec::from_iter(round.points.iter().map(|point| point.key));
        assert_eq!([0; 2].map(|_| keys(planner.next(&targets, 9).unwrap())), [vec![1, 2], vec![2]]);
    }

    #[test]
    fn the_passes_end() {
        let targets = [target(1, Rank::Feasible)];
        let mut planner = Planner::default();
        planner.add(&targets, 0);
        assert_eq!(std::iter::from_fn(|| planner.next(&targets, 100)).count(), PASSES + 1);
    }
}
