//! Names each event and each object by its thread, its call path and its iterations.

use canary_ir::{Id, id};
use canary_pointers::points_to::{AbstractThreadId, CloneId, Site};
use canary_pointers::shape::LoopId;
use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

id!(PlaceId, "p");

/// A thread, a call path within it, and an iteration of each loop on the way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    /// The main thread.
    Root,
    Spawned(PlaceId, Site, AbstractThreadId),
    Called(PlaceId, Site, CloneId),
    Iteration(PlaceId, LoopId, u32),
}

#[derive(Default)]
pub struct Places(IndexSet<Place, FxBuildHasher>);

impl Places {
    pub(super) fn intern(&mut self, place: Place) -> PlaceId {
        PlaceId::new(self.0.insert_full(place).0)
    }

    pub fn get(&self, id: PlaceId) -> Place {
        self.0[id.index()]
    }

    pub(super) fn is_under(&self, id: PlaceId, outer: PlaceId) -> bool {
        let parent = |&id: &PlaceId| match self.get(id) {
            Place::Called(parent, ..)
            | Place::Iteration(parent, ..)
            | Place::Spawned(parent, ..) => Some(parent),
            Place::Root => None,
        };
        std::iter::successors(Some(id), parent).any(|place| place == outer)
    }

    /// The place of each loop that the place is in, the innermost first.
    pub fn iterations(&self, id: PlaceId) -> impl Iterator<Item = PlaceId> {
        self.within_thread(id).filter_map(|id| match self.get(id) {
            Place::Iteration(parent, ..) => Some(parent),
            _ => None,
        })
    }

    fn within_thread(&self, id: PlaceId) -> impl Iterator<Item = PlaceId> {
        std::iter::successors(Some(id), |&id| match self.get(id) {
            Place::Called(parent, ..) | Place::Iteration(parent, ..) => Some(parent),
            Place::Root | Place::Spawned(..) => None,
        })
    }

    /// The calls that lead to the place within its thread, the innermost first.
    pub fn calls(&self, id: PlaceId) -> impl Iterator<Item = Site> {
        self.within_thread(id).filter_map(|id| match self.get(id) {
            Place::Called(_, site, _) => Some(site),
            _ => None,
        })
    }
}
