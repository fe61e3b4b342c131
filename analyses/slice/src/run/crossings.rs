//! Combines the plans of two runs that have each got to one end of a path.
//!
//! ```c
//! if (length > capacity) { free(table); table = grown; }   // one run has chosen a long line
//! if (verbose) report(table);                              // another has chosen `verbose`
//! ```
//!
//! A flip is only offered for code that no run has got to. So once both lines have run, nothing else would
//! bring them into one run, and only there can a hold put them in the wrong order.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

/// Two ancestors of the search, by their indices.
type Parents = [usize; 2];

/// A path whose ends no one run has got to.
struct Apart {
    stretches: [usize; 2],
    /// The first ancestor that has got to each.
    ancestors: [Option<usize>; 2],
}

#[derive(Default)]
pub struct Crossings {
    apart: Vec<Apart>,
    tried: FxHashSet<Parents>,
}

impl Crossings {
    /// Takes the stretches of the two ends of each path.
    pub fn new(paths: impl Iterator<Item = [usize; 2]>) -> Self {
        let mut paths = Vec::from_iter(paths);
        paths.sort_unstable();
        paths.dedup();
        let apart = |stretches| Apart { stretches, ancestors: [None; 2] };
        Self { apart: paths.into_iter().map(apart).collect(), ..Self::default() }
    }

    /// `has_run` says of a stretch whether the run has got to it among threads. `ancestor` is its index, if it is kept.
    pub fn note_run(&mut self, has_run: impl Fn(usize) -> bool, ancestor: Option<usize>) {
        self.apart.retain_mut(|path| {
            let have_run = path.stretches.map(&has_run);
            for end in (0..2).filter(|&end| have_run[end]) {
                path.ancestors[end] = path.ancestors[end].or(ancestor);
            }
            have_run.contains(&false)
        });
    }

    /// The two that may bring the ends of most paths together.
    pub fn next(&mut self) -> Option<Parents> {
        let mut paths = BTreeMap::<Parents, usize>::new();
        for path in &self.apart {
            if let [Some(one), Some(other)] = path.ancestors {
                *paths.entry([one.min(other), one.max(other)]).or_default() += 1;
            }
        }
        let untried = paths.into_iter().filter(|each| !self.tried.contains(&each.0));
        let (best, _) = untried.min_by_key(|each| Reverse(each.1))?;
        self.tried.insert(best);
        Some(best)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each run is the stretches that it has got to.
    fn parents(runs: &[&[usize]]) -> Vec<Parents> {
        let mut crossings = Crossings::new([[1, 2], [1, 3], [1, 4]].into_iter());
        for (index, run) in runs.iter().enumerate() {
            crossings.note_run(|stretch| run.contains(&stretch), Some(index));
        }
        std::iter::from_fn(|| crossings.next()).collect()
    }

    #[test]
    fn those_that_join_most_paths_come_first_and_each_pair_comes_once() {
        assert_eq!(parents(&[&[2], &[3, 4], &[1]]), [[1, 2], [0, 2]]);
    }

    #[test]
    fn a_path_needs_none_once_a_run_has_had_both_its_ends() {
        assert_eq!(parents(&[&[2], &[3], &[1], &[1, 3]]), [[0, 2]]);
    }
}
