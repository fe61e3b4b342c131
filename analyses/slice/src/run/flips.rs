//! The flips that runs have offered, and which of them to try next.
//!
//! A flip's promise grows with the worth of what lies behind its edge. Some flips are sure to take that
//! edge, and others only blame an earlier choice for it. How often blame is right differs from program
//! to program, so each sort of flip is also weighed by how often it has got to new code so far.

use std::collections::BinaryHeap;

use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;

use super::outcome::{Change, Flip};
use super::subject::Edge;

const MOST_FLIPS_FOR_AN_EDGE: u32 = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sort {
    Direct,
    Blame,
    Preset,
    Skip,
    Open,
}

const SORTS: [Sort; 5] = [Sort::Direct, Sort::Blame, Sort::Preset, Sort::Skip, Sort::Open];

#[derive(Default)]
struct Queue {
    /// By promise, and then by how far the offering run got. The last is the index in `Flips::offered`.
    pending: BinaryHeap<(i32, usize, usize)>,
    tried: u32,
    fruitful: u32,
}

#[derive(Default)]
pub struct Flips {
    queues: [Queue; SORTS.len()],
    /// Each with the run that has offered it.
    offered: Vec<(Flip, usize)>,
    /// The index of each in `offered`, and how many edges its run has taken.
    changes: FxHashMap<Change, (usize, usize)>,
    tries: FxHashMap<Edge, u32>,
}

/// Promise is counted in half powers of two.
fn scaled(number: u32) -> i32 {
    (u128::from(number) + 1).pow(2).ilog2() as i32
}

impl Flip {
    pub fn sort(&self) -> Sort {
        match self.change {
            Change::Choose(_) if self.distance == 0 => Sort::Direct,
            Change::Convention(..) => Sort::Direct,
            Change::Choose(_) => Sort::Blame,
            Change::Preset(..) => Sort::Preset,
            Change::Skip(_) => Sort::Skip,
            Change::Open(_) | Change::Signal(_) => Sort::Open,
        }
    }
}

impl Flips {
    /// `edges` is how many the offering run has taken. Says whether that run is needed for the flip.
    ///
    /// A flip moves to a run that has got much further, so that the changes which have helped add up.
    pub fn offer(&mut self, flip: Flip, run: usize, edges: usize) -> bool {
        let fresh = self.offered.len();
        let (index, most) = self.changes.entry(flip.change).or_insert((fresh, edges));
        if *index == fresh {
            let tries = self.tries.get(&flip.edge).copied().unwrap_or(0);
            let promise = scaled(flip.gain) - 3 * flip.distance as i32 - 2 * tries as i32;
            self.queues[flip.sort() as usize].pending.push((promise, edges, fresh));
            self.offered.push((flip, run));
            return true;
        }
        let is_further = edges > *most + *most / 8;
        if is_further {
            let (known, its_run) = &mut self.offered[*index];
            (*most, known.since, *its_run) = (edges, flip.since, run);
        }
        is_further
    }

    pub fn is_empty(&self) -> bool {
        self.queues.iter().all(|queue| queue.pending.is_empty())
    }

    /// The best whose edge no run has taken, and the run that has offered it.
    pub fn next(&mut self, coverage: &FixedBitSet) -> Option<(Flip, usize)> {
        loop {
            let merit = |queue: &Queue| {
                let odds = scaled(queue.fruitful) - scaled(queue.tried + 1);
                queue.pending.peek().map(|best| best.0 + 2 * odds)
            };
            let queue = self.queues.iter_mut().max_by_key(|queue| merit(queue))?;
            let (flip, run) = self.offered[queue.pending.pop()?.2];
            let tries = self.tries.entry(flip.edge).or_default();
            if *tries < MOST_FLIPS_FOR_AN_EDGE && !coverage.contains(flip.edge as usize) {
                *tries += 1;
                return Some((flip, run));
            }
        }
    }

    pub fn note_result(&mut self, sort: Sort, is_fruitful: bool) {
        let queue = &mut self.queues[sort as usize];
        (queue.tried, queue.fruitful) = (queue.tried + 1, queue.fruitful + u32::from(is_fruitful));
    }
}

#[cfg(test)]
mod tests {

    use super::*;
    use crate::run::outcome::Choice;
    use crate::run::point::Point;

    fn flips() -> Flips {
        let mut flips = Flips::default();
        for (edge, gain, distance) in [(0, 100, 0), (1, 5000, 1)] {
            let choice = Choice { point: Point::default().then(edge), occurrence: None, to: 0 };
            let flip = Flip { change: Change::Choose(choice), edge, gain, distance, since: 0 };
            assert!(flips.offer(flip, 0, 0) && !flips.offer(flip, 1, 0));
        }
        flips
    }

    fn next_edge(flips: &mut Flips, coverage: &[usize]) -> Option<Edge> {
        flips.next(&coverage.iter().copied().collect()).map(|next| next.0.edge)
    }

    #[test]
    fn more_gain_comes_first_unless_its_edge_has_since_been_taken() {
        assert_eq!(next_edge(&mut flips(), &[]), Some(1));
        assert_eq!(next_edge(&mut flips(), &[1]), Some(0));
        assert_eq!(next_edge(&mut flips(), &[0, 1]), None);
    }

    #[test]
    fn a_flip_moves_to_a_run_that_has_got_much_further() {
        let flip = Flip { change: Change::Signal(1), edge: 0, gain: 1, distance: 0, since: 0 };
        let mut flips = Flips::default();
        let are_needed =
            [(0, 80), (1, 100), (2, 105)].map(|(run, edges)| flips.offer(flip, run, edges));
        assert_eq!(are_needed, [true, true, false]);
        assert_eq!(flips.next(&FixedBitSet::new()).map(|next| next.1), Some(1));
    }

    #[test]
    fn a_sort_that_has_led_nowhere_falls_behind() {
        let mut flips = flips();
        (0..20).for_each(|_| flips.note_result(Sort::Blame, false));
        assert_eq!(next_edge(&mut flips, &[]), Some(0));
    }
}
