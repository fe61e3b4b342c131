//! Finds the events of two threads that have met on one object, and the order that makes them a fault.
//!
//! | In the trace | Reordered, it is |
//! | --- | --- |
//! | A thread's last use, and then a free, the end of a scope or a destruction | A use after that |
//! | The load of a pointer, and then a store of null | A null dereference |
//! | The first store of a pointer, and then its load | A null or an uninitialised pointer |
//! | Two accesses, one a write, under no common lock | A data race |
//! | Two atomic accesses, or two critical sections of one lock | A swap, with no fault in sight |
//! | Any other critical section | A delay, for other threads to take other paths in |
//!
//! Only neighbours are paired: an access with the last write, and a write with each thread's last read.

use std::collections::BTreeMap;

use canary_runtime::format::*;
use smallvec::SmallVec;

use crate::order::{Order, take_object};
use crate::targets::{Pair, Targets};
use crate::trace::{Event, EventId};

/// How many of a thread's last uses of an object are paired with its end. If the very last is kept
/// from coming later by a lock, one before it may not be.
const LAST_USES: usize = 2;

/// What has happened to one cell.
#[derive(Default)]
struct History {
    write: Option<EventId>,
    /// The last event of each thread, and its last read since the write.
    touches: SmallVec<[EventId; 2]>,
    reads: SmallVec<[EventId; 2]>,
}

struct Finder<'a, 'b> {
    order: &'a Order<'a>,
    targets: &'b mut Targets<'a>,
}

pub fn find<'a>(order: &'a Order<'a>, targets: &mut Targets<'a>) {
    let (mut finder, mut cells) = (Finder { order, targets }, BTreeMap::<u64, History>::new());
    let mut last_acquires = rustc_hash::FxHashMap::default();
    for (id, event) in order.events.iter().enumerate() {
        if event.ends_object() {
            let fault =
                if event.op() == OP_FREE { FAULT_USE_AFTER_FREE } else { FAULT_USE_AFTER_SCOPE };
            finder.end(
                fault,
                id,
                take_object(&mut cells, event).into_iter().flat_map(|cell| cell.touches),
            );
        } else if event.op() == OP_DESTROY {
            let acquire = last_acquires.remove(&event.address);
            finder.end(
                FAULT_USE_AFTER_DESTROY,
                id,
                acquire.into_iter().flat_map(|each: Acquires| each.0),
            );
        } else if event.touches() {
            finder.access(id, event, cells.entry(event.cell()).or_default());
        }
        if event.op() == OP_LOCK {
            finder.acquire(id, last_acquires.entry(event.address).or_default());
        }
    }
    for (id, event) in order.events.iter().enumerate() {
        if event.op() == OP_LOCK && order.held_at(id).is_empty() {
            finder.targets.add_delay(id);
        }
    }
}

/// The last acquire of one lock by each thread.
#[derive(Default)]
struct Acquires(SmallVec<[EventId; 2]>);

impl Finder<'_, '_> {
    fn thread(&self, event: EventId) -> usize {
        self.order.events[event].thread
    }

    fn replace_own(&self, events: &mut SmallVec<[EventId; 2]>, new: EventId) {
        events.retain(|old| self.thread(*old) != self.thread(new));
        events.push(new);
    }

    fn end(&mut self, fault: u32, end: EventId, uses: impl Iterator<Item = EventId>) {
        let mut uses = Vec::from_iter(uses.filter(|&each| self.thread(each) != self.thread(end)));
        uses.sort_unstable_by_key(|&each| (self.thread(each), std::cmp::Reverse(each)));
        let order = self.order;
        for own in uses.chunk_by(|&a, &b| order.events[a].thread == order.events[b].thread) {
            for &late in own.iter().take(LAST_USES) {
                self.targets.add(Pair { fault, early: end, late, redirected: None });
            }
        }
    }

    fn acquire(&mut self, id: EventId, earlier: &mut Acquires) {
        let last = earlier.0.iter().rev().find(|&&other| self.thread(other) != self.thread(id));
        if let Some(&other) = last.filter(|&&other| !self.order.is_observed(other, id)) {
            self.targets.add_swap(id, other);
            self.targets.add_swap(other, id);
        }
        self.replace_own(&mut earlier.0, id);
    }

    fn access(&mut self, id: EventId, event: &Event, history: &mut History) {
        self.replace_own(&mut history.touches, id);
        if !event.reads() && !event.writes() {
            return;
        }
        let reads = if event.writes() { &history.reads[..] } else { &[] };
        for &other in history.write.iter().chain(reads) {
            if self.thread(other) != event.thread {
                self.pointers(other, id);
                self.conflict(other, id);
            }
        }
        if event.writes() {
            history.write = Some(id);
            history.reads.clear();
        } else {
            self.replace_own(&mut history.reads, id);
        }
    }

    /// A load whose pointer is tested takes another branch when that is null, and so is only swapped.
    fn pointers(&mut self, earlier: EventId, later: EventId) {
        let (first, second) = (&self.order.events[earlier], &self.order.events[later]);
        let is_used = |load: &Event| load.op() == OP_READ && load.pointer().is_some();
        let pair = |fault, redirected| Pair { fault, early: later, late: earlier, redirected };
        if is_used(first) && !first.has(IS_TESTED) && second.has(IS_POINTER) && second.value == 0 {
            self.targets.add(pair(FAULT_NULL, Some((earlier, Some(later)))));
        } else if is_used(second) && first.was == WAS_NULL && !second.has(IS_TESTED) {
            self.targets.add(pair(FAULT_NULL, None));
        } else if is_used(second) && first.was == WAS_UNINITIALIZED {
            self.targets.add(pair(FAULT_UNINITIALIZED, None));
        }
    }

    fn conflict(&mut self, earlier: EventId, later: EventId) {
        let order = self.order;
        if order.share_a_lock(earlier, later) {
            return;
        }
        let is_ordered = order.is_observed(earlier, later);
        let ends = [earlier, later].map(|each| &order.events[each]);
        let are_atomic = ends.iter().all(|end| end.has(IS_ATOMIC))
            || ends.iter().any(|end| end.has(IS_ASSEMBLY));
        // Every hand-over has accesses that only its reads order. Those are worth a try only where
        // one of the two is under a lock, as if the other had lost its own.
        let is_half_locked = order.held_at(earlier).is_empty() != order.held_at(later).is_empty();
        if !are_atomic && (!is_ordered || is_half_locked) {
            self.targets.add(Pair {
                fault: FAULT_RACE,
                early: later,
                late: earlier,
                redirected: None,
            });
        }
        if !is_ordered {
            self.targets.add_swap(earlier, later);
            if are_atomic {
                self.targets.add_swap(later, earlier);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::predicted;

    #[test]
    fn a_free_is_predicted_unless_a_join_comes_first() {
        assert_eq!(predicted("1 spawn 2; 2 read job; 1 free job"), [FAULT_USE_AFTER_FREE]);
        assert_eq!(predicted("1 spawn 2; 2 read job; 1 join 2; 1 free job"), []);
    }

    #[test]
    fn a_pointer_that_is_set_after_the_spawn_may_be_loaded_first() {
        let (set, load) = ("1 lock m; 1 first p a; 1 unlock m", "2 lock m; 2 read p a; 2 unlock m");
        assert_eq!(predicted(&format!("1 spawn 2; {set}; {load}")), [FAULT_UNINITIALIZED]);
        assert_eq!(predicted(&format!("{set}; 1 spawn 2; {load}")), []);
    }

    #[test]
    fn accesses_race_unless_they_share_a_lock() {
        let text = |lock: &str| {
            format!("1 lock m; 1 write x; 1 unlock m; 2 lock {lock}; 2 read x; 2 unlock {lock}")
        };
        assert_eq!(predicted(&text("n")), [FAULT_RACE]);
        assert_eq!(predicted(&text("m")), []);
    }
}
