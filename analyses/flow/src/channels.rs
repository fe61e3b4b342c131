//! Where stores and loads meet, and which of those places carry a pointer to another thread.
//!
//! A *channel* is a cell: one field of all the objects of one allocation. A pointer whose points-to set
//! has overflowed reaches that field of every such struct. A channel *interferes* if one thread may
//! store to it and another may load from it.
//!
//! ```c
//! queue->tail = job;      // in `main`
//! job = queue->tail;      // in `worker`: `tail` interferes
//! self->scratch = job;    // in `worker`, whose `self` no other thread reaches: `scratch` does not
//! ```
//!
//! Locks and the order of the two accesses are not looked at.

use canary_ir::{Op, Operand, Table};
use canary_pointers::points_to::{AbstractThreadId, CellId, CloneId, Origin, SetId, Site};
use canary_threads::Analysis;
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

/// The accesses that go through pointers with one points-to set.
#[derive(Default)]
pub struct Accesses {
    pub loads: Vec<Site>,
    stored_by: Threads,
    loaded_by: Threads,
}

/// How many abstract threads do something.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Threads {
    #[default]
    None,
    /// One, of which only one thread is started.
    One(AbstractThreadId),
    Several,
}

pub struct Channels {
    pub by_set: IndexMap<SetId, Accesses, FxBuildHasher>,
    /// For each cell, the indices in `by_set` of the loads that may read it.
    pub readers: Table<CellId, Vec<u32>>,
    pub interferes: Table<CellId, bool>,
}

impl Threads {
    fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::None, only) | (only, Self::None) => only,
            _ if self == other => self,
            _ => Self::Several,
        }
    }

    fn may_differ(self, other: Self) -> bool {
        self != Self::None && other != Self::None && self.and(other) == Self::Several
    }
}

/// The address, if the instruction stores what may be a pointer.
pub fn stored_through(op: &Op) -> Option<Operand> {
    match *op {
        Op::Store { address, ty, .. } if ty.can_hold_address() => Some(address),
        Op::Update { address, op: canary_ir::UpdateOp::Exchange, .. }
        | Op::CompareExchange { address, .. } => Some(address),
        _ => None,
    }
}

pub fn loaded_through(op: &Op) -> Option<Operand> {
    match *op {
        Op::Load { address, .. }
        | Op::Update { address, .. }
        | Op::CompareExchange { address, .. } => Some(address),
        _ => None,
    }
}

/// Whether the abstract thread may stand for more than one thread.
pub fn is_many(analysis: &Analysis<'_>, thread: AbstractThreadId) -> bool {
    let spawn = analysis.pointers.to.abstract_threads[thread].spawn;
    spawn.is_some_and(|spawn| !analysis.pointers.happens_once(spawn.site))
}

impl Channels {
    pub fn new(
        analysis: &Analysis<'_>,
        threads_of: &Table<CloneId, Vec<AbstractThreadId>>,
    ) -> Self {
        let (pointers, to) = (&analysis.pointers, &analysis.pointers.to);
        let mut by_set = IndexMap::<SetId, Accesses, _>::default();
        for clone in to.clones.ids().filter(|&clone| pointers.wrapper(clone).is_none()) {
            let count = |&thread: &AbstractThreadId| {
                if is_many(analysis, thread) { Threads::Several } else { Threads::One(thread) }
            };
            let threads = threads_of[clone].iter().map(count).fold(Threads::None, Threads::and);
            for (value, inst) in pointers.body(clone).insts.iter() {
                let set = |address: Option<Operand>| to.set_id(clone, address?);
                if let Some(set) = set(stored_through(&inst.op)) {
                    let accesses = by_set.entry(set).or_default();
                    accesses.stored_by = accesses.stored_by.and(threads);
                }
                if let Some(set) = set(loaded_through(&inst.op))
                    && inst.ty.can_hold_address()
                {
                    let accesses = by_set.entry(set).or_default();
                    accesses.loaded_by = accesses.loaded_by.and(threads);
                    accesses.loads.push(Site { clone, value });
                }
            }
        }
        let mut readers: Table<CellId, Vec<u32>> = to.cells.ids().map(|_| Vec::new()).collect();
        let mut users: Table<CellId, [Threads; 2]> =
            to.cells.ids().map(|_| Default::default()).collect();
        let mut is_shared: Table<CellId, bool> =
            to.cells.ids().map(|cell| analysis.escape.contains(to.object_of(cell))).collect();
        for ((&set, accesses), index) in by_set.iter().zip(0..) {
            // The escape analysis does not see through a set that has overflowed.
            let is_lost = |&cell: &CellId| {
                matches!(
                    to.objects[to.object_of(cell)].origin,
                    Origin::Anything | Origin::Unseen(_)
                )
            };
            let has_overflowed = to.set(set).iter().any(is_lost);
            for &cell in to.set(set) {
                let [stored_by, loaded_by] = users[cell];
                users[cell] =
                    [stored_by.and(accesses.stored_by), loaded_by.and(accesses.loaded_by)];
                is_shared[cell] |= has_overflowed;
                readers[cell].extend((!accesses.loads.is_empty()).then_some(index));
            }
        }
        // A cell that no store names is written by a copy or by a join, in any thread.
        let interferes = |(cell, &[stored_by, loaded_by]): (CellId, &[Threads; 2])| {
            is_shared[cell] && (stored_by == Threads::None || stored_by.may_differ(loaded_by))
        };
        Self { by_set, readers, interferes: users.iter().map(interferes).collect() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn accesses_may_be_in_different_threads_unless_one_thread_makes_them_all() {
        let [main, worker] = [0, 1].map(|id| Threads::One(AbstractThreadId(id)));
        assert!(main.may_differ(worker) && main.and(worker).may_differ(main));
        assert!(Threads::Several.may_differ(Threads::Several));
        assert!(!main.may_differ(main.and(main)) && !Threads::Several.may_differ(Threads::None));
    }
}
