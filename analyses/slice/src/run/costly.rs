//! The calls and the loops that runs have found too costly, and that later runs make stubs of at once.
//!
//! Cost depends on the caller. `copy_name` is cheap for a constant and endless for a line of input, and
//! a stub in the first case would lose a name that the program goes on to look up. So a part is costly
//! under one call stack, and under all only once it has been too long under several.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::point::{Part, Point};

const STACKS_FOR_ALL: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cost {
    /// A loop that is a stub after its first lap, or a call that is one from its start.
    Long,
    /// A loop that reads one input after another, and is a stub from its first branch on one.
    Parses,
}

#[derive(Clone, Default, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Costly(FxHashMap<Part, Known>);

#[derive(Clone, Default, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Known {
    stacks: SmallVec<[(Point, Cost); 2]>,
    long: usize,
}

impl Costly {
    #[inline]
    pub fn get(&self, part: Part, stack: Point) -> Option<Cost> {
        let known = self.0.get(&part)?;
        let own = known.stacks.iter().find(|each| each.0 == stack).map(|each| each.1);
        own.or((known.long >= STACKS_FOR_ALL).then_some(Cost::Long))
    }

    pub fn insert(&mut self, part: Part, stack: Point, cost: Cost) {
        if self.get(part, stack).is_none() {
            let known = self.0.entry(part).or_default();
            known.stacks.push((stack, cost));
            known.long += usize::from(cost == Cost::Long);
        }
    }

    /// In no order.
    pub fn iter(&self) -> impl Iterator<Item = (Part, Point, Cost)> {
        self.0.iter().flat_map(|(&part, known)| {
            known.stacks.iter().map(move |&(stack, cost)| (part, stack, cost))
        })
    }
}

#[cfg(test)]
mod tests {
    use canary_ir::{SymbolId, ValueId};

    use super::*;

    #[test]
    fn a_part_is_costly_under_any_stack_only_once_it_has_been_long_under_several() {
        let (part, stack) =
            (Part::Call(SymbolId(0), ValueId(0)), |number| Point::default().then(number));
        for (cost, elsewhere) in [(Cost::Parses, None), (Cost::Long, Some(Cost::Long))] {
            let mut costly = Costly::default();
            costly.insert(part, stack(0), cost);
            assert_eq!([0, 9].map(|number| costly.get(part, stack(number))), [Some(cost), None]);
            (1..4).for_each(|number| costly.insert(part, stack(number), cost));
            assert_eq!(costly.get(part, stack(9)), elsewhere);
        }
    }
}
