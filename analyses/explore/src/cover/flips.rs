//! Chooses the decisions of earlier runs that are to be taken another way.
//!
//! Each branch on an input is flipped a few times at each node of the tree, and those that have been flipped
//! least come first. A number that a run has fixed, such as the count of a barrier, gets other values for as long
//! as they lead to new schedules.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::rc::Rc;

use canary_solve::Term;
use rustc_hash::FxHashMap;

use crate::fault::Site;
use crate::hash_of;
use crate::machine::Decision;

const FLIPS_AT_A_NODE: u32 = 3;
/// The same, from a run that has followed a new schedule.
const FLIPS_AFTER_NEWS: u32 = 24;

/// The inputs of a run that are not as usual.
pub type Values = Rc<FxHashMap<Term, u64>>;

/// A branch, and the way that it has gone. All numbers from two up count as one.
type Way = (Option<Site>, u64);

pub struct Flip<'a> {
    pub values: &'a Values,
    /// Those of the run, up to the one that is to change.
    pub decisions: &'a [Decision],
    pub tried: &'a [u64],
}

#[derive(Default)]
pub struct Flips {
    runs: Vec<(Values, Vec<Decision>)>,
    /// Each by how often its way had been queued before, its run, its index in that, and the hash of its path.
    queue: BinaryHeap<Reverse<(u32, usize, usize, u64)>>,
    ways: FxHashMap<Way, u32>,
    at_nodes: FxHashMap<(usize, Way), u32>,
    /// The values that each decision has had, by the hash of its path.
    tried: FxHashMap<u64, Vec<u64>>,
}

impl Flips {
    /// Each decision comes with its node. Gives whether the run has followed a new schedule or has gone a new way.
    pub fn add(
        &mut self,
        values: Values,
        decisions: Vec<(Decision, usize)>,
        has_new_schedule: bool,
    ) -> bool {
        let (mut earlier, known) = (0, self.ways.len());
        for (index, &(decision, node)) in decisions.iter().enumerate() {
            let (way, path) = (
                (decision.site, decision.value.min(2)),
                hash_of([earlier, decision.term.number().into()]),
            );
            earlier = hash_of([path, decision.value]);
            let (count, count_here) =
                (self.ways.entry(way).or_default(), self.at_nodes.entry((node, way)).or_default());
            let tried = self.tried.entry(path).or_default();
            if decision.tries < 2 || tried.contains(&decision.value) {
                continue;
            }
            tried.push(decision.value);
            let is_worth_it = match tried.len() {
                1 => {
                    *count_here < if has_new_schedule { FLIPS_AFTER_NEWS } else { FLIPS_AT_A_NODE }
                }
                values => {
                    decision.tries > 2 && (has_new_schedule || values < FLIPS_AT_A_NODE as usize)
                }
            };
            if is_worth_it {
                self.queue.push(Reverse((
                    if tried.len() > 1 && has_new_schedule { 0 } else { *count },
                    self.runs.len(),
                    index,
                    path,
                )));
                (*count, *count_here) = (*count + 1, *count_here + 1);
            }
        }
        self.runs.push((values, decisions.into_iter().map(|each| each.0).collect()));
        has_new_schedule || self.ways.len() > known
    }

    pub fn next(&mut self) -> Option<Flip<'_>> {
        let Reverse((_, run, index, path)) = self.queue.pop()?;
        let (values, decisions) = &self.runs[run];
        Some(Flip { values, decisions: &decisions[..=index], tried: &self.tried[&path] })
    }
}
