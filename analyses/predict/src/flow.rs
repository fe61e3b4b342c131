//! Pointer flow: finds a free and a use that were of different objects, and would be of one if a load
//! saw another store. These are Eagle's potentially conflicting pairs (its sections 4.1 to 4.3).
//!
//! ```text
//! A: p = h; h = h->next;                       p->x++; free(p);
//! B:                      q = h; h = h->next;                    q->x++; free(q);
//! ```
//!
//! An event *gets* its address *from* the load that gave the pointer, and a store gets its value from
//! one. Back from an event, get-from and read-from alternate, and give its *pointer-flow sequence*.
//! Here both sequences pass `h`, so B's load may be made to read what A's has read. Then `q` is `p`.
//!
//! Eagle finds get-from in the instructions that have run. Here it is found by value: the thread's last
//! load of a pointer to at most a few pages before the address. That also follows a pointer through
//! integers and through libraries. It may name a load that was only compared, which wastes a try.

use std::collections::BTreeMap;

use canary_runtime::format::*;
use rustc_hash::FxHashMap;

use crate::order::Order;
use crate::targets::{Pair, Targets};
use crate::trace::EventId;

/// How far past a pointer an access through it may lie.
const FARTHEST_FIELD: u64 = 1 << 14;
/// How many loads of a sequence are followed.
const LONGEST_SEQUENCE: usize = 6;

struct Flow<'a> {
    order: &'a Order<'a>,
    address_from: Vec<Option<EventId>>,
    /// For stores.
    value_from: FxHashMap<EventId, EventId>,
}

impl<'a> Flow<'a> {
    fn new(order: &'a Order<'a>) -> Self {
        let mut flow = Self { order, address_from: Vec::new(), value_from: FxHashMap::default() };
        let mut loaded = vec![BTreeMap::<u64, EventId>::new(); order.by_thread.len()];
        for (id, event) in order.events.iter().enumerate() {
            let own = &mut loaded[event.thread];
            let reach = if event.op() == OP_FREE { 0 } else { FARTHEST_FIELD };
            let nearest =
                own.range(event.address.saturating_sub(reach)..=event.address).next_back();
            let has_address = event.touches() || event.op() == OP_FREE;
            flow.address_from.push(if has_address { nearest.map(|entry| *entry.1) } else { None });
            match event.pointer() {
                Some(pointer) if event.op() == OP_READ => {
                    // Of loads that see one store, the first is the one that could see an earlier store.
                    let is_repeat = |&old: &EventId| {
                        order.events[old].address == event.address
                            && order.reads_from[old] == order.reads_from[id]
                    };
                    if !own.get(&pointer).is_some_and(is_repeat) {
                        own.insert(pointer, id);
                    }
                }
                Some(pointer) => flow.value_from.extend(own.get(&pointer).map(|&load| (id, load))),
                None if event.op() == OP_FREE => _ = own.remove(&event.address),
                None => {}
            }
        }
        flow
    }

    /// The loads of the event's pointer-flow sequence, the latest first.
    fn loads(&self, event: EventId) -> impl Iterator<Item = EventId> {
        let earlier = |&load: &EventId| self.value_from.get(&self.order.reads_from[load]?).copied();
        std::iter::successors(self.address_from[event], earlier).take(LONGEST_SEQUENCE)
    }
}

/// The last use and the free that a load's pointer has flowed to.
#[derive(Clone, Copy, Default)]
struct Ends {
    used: Option<EventId>,
    freed: Option<EventId>,
}

pub fn find<'a>(order: &'a Order<'a>, targets: &mut Targets<'a>) {
    let (flow, mut ends) = (Flow::new(order), BTreeMap::<EventId, Ends>::new());
    for (id, event) in order.events.iter().enumerate() {
        for load in flow.loads(id) {
            let own = ends.entry(load).or_default();
            *(if event.op() == OP_FREE { &mut own.freed } else { &mut own.used }) = Some(id);
        }
    }
    // For each cell, each thread's last load of each kind: one that leads to a use, and to a free.
    let mut last = FxHashMap::<u64, Vec<(EventId, EventId)>>::default();
    let is_free = |end: EventId| order.events[end].op() == OP_FREE;
    let thread = |event: EventId| order.events[event].thread;
    for (&load, own) in &ends {
        let earlier = last.entry(order.events[load].cell()).or_default();
        for end in own.used.into_iter().chain(own.freed) {
            for &(other_load, other_end) in earlier.iter() {
                let differ = order.events[other_load].value != order.events[load].value;
                if !differ
                    || thread(other_end) == thread(end)
                    || !(is_free(end) || is_free(other_end))
                {
                    continue;
                }
                // As in the paper, the later load takes the store of the earlier one.
                let write = order.reads_from[other_load];
                let seen = order.reads_from[load].filter(|&seen| thread(seen) != thread(load));
                if seen.is_some_and(|seen| !order.is_observed(seen, load)) {
                    let (early, late) =
                        if is_free(other_end) { (other_end, end) } else { (end, other_end) };
                    let fault =
                        if is_free(late) { FAULT_DOUBLE_FREE } else { FAULT_USE_AFTER_FREE };
                    targets.add(Pair { fault, early, late, redirected: Some((load, write)) });
                }
            }
        }
        for end in own.used.into_iter().chain(own.freed) {
            earlier.retain(|old| thread(old.0) != thread(load) || is_free(old.1) != is_free(end));
            earlier.push((load, end));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::trace;

    /// Figure 1 of the paper, with `take` around each thread's accesses of `h`.
    fn memory_faults(take: [&str; 2], reorders_flow: bool) -> Vec<u32> {
        let [before, after] = take;
        let takes = |thread: u32, own: &str, next: &str| {
            let (before, after) =
                (before.replace('#', &thread.to_string()), after.replace('#', &thread.to_string()));
            format!(
                "{before}{thread} read h {own}; {thread} read h {own}; {thread} write h {next}; {after}"
            )
        };
        let works = |thread: u32, own: &str| {
            format!("{thread} lock l; {thread} write {own}; {thread} unlock l; {thread} free {own}")
        };
        let text = format!(
            "1 write h a; 1 spawn 2; 1 spawn 3; {}{}{}; {}",
            takes(2, "a", "b"),
            takes(3, "b", "c"),
            works(3, "b"),
            works(2, "a")
        );
        let targets = crate::predict(&trace(&text), reorders_flow).targets;
        let faults = targets.iter().filter_map(|target| Some(target.prediction?.fault));
        let mut faults = Vec::from_iter(faults.filter(|&fault| fault != FAULT_RACE));
        faults.sort_unstable();
        faults.dedup();
        faults
    }

    #[test]
    fn two_threads_that_took_different_jobs_could_have_taken_one() {
        assert_eq!(memory_faults(["", ""], true), [FAULT_USE_AFTER_FREE, FAULT_DOUBLE_FREE]);
        assert_eq!(memory_faults(["", ""], false), []);
    }

    #[test]
    fn they_could_not_under_a_lock() {
        assert_eq!(memory_faults(["# lock m; ", "# unlock m; "], true), []);
    }
}
