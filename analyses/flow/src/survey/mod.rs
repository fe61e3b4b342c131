//! Finds the pieces of a large program that are worth unfolding.
//!
//! Each class of threads is walked from its entry, in calling contexts, and each pointer is named
//! by the path of loads that leads to it from an anchor. Two threads that may run in parallel, and
//! that act on one path, give a [`Lead`]. A lead is not yet evidence: its scene decides.

mod contexts;
mod leads;
mod protection;
mod values;

use canary_ir::Table;
use contexts::Walk;
pub use leads::{Lead, teardown};
pub use protection::Protection;
use rayon::prelude::*;

use crate::Analysis;
use crate::classes::Classes;
use crate::points_to::ClassId;

/// What a thread does with a pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Act {
    Use,
    Free,
    EndScope,
    /// Stores null in its place.
    Clear,
    /// Stores it for the first time, after another thread has started.
    SetLate,
}

pub struct Survey<'a> {
    analysis: &'a Analysis<'a>,
    walks: Table<ClassId, Walk>,
    /// The classes that may be running when each is spawned, or that may be spawned while it runs.
    pub siblings: Table<ClassId, Classes>,
    pub protection: Protection<'a>,
}

impl<'a> Survey<'a> {
    pub fn new(analysis: &'a Analysis<'a>) -> Self {
        let classes: Vec<ClassId> =
            analysis.pointers.to.classes.ids().take(Classes::CAPACITY).collect();
        let walks: Vec<Walk> =
            classes.par_iter().map(|&class| Walk::new(analysis, class)).collect();
        let mut siblings: Table<ClassId, Classes> = classes.iter().map(|_| Classes::NONE).collect();
        for &(started, running) in walks.iter().flat_map(|walk| &walk.spawns) {
            let started = analysis.lifetimes.with_families(started);
            started.iter().for_each(|class| siblings[class] |= running);
            running.iter().for_each(|class| siblings[class] |= started);
        }
        Self { analysis, walks: walks.into(), siblings, protection: Protection::new(analysis) }
    }

    pub fn context_count(&self) -> usize {
        self.walks.values().iter().map(|walk| walk.contexts.len()).sum()
    }

    /// The calls that were walked without what was known of their arguments, for lack of contexts.
    pub fn merged_calls(&self) -> usize {
        self.walks.values().iter().map(|walk| walk.merged_calls).sum()
    }
}
