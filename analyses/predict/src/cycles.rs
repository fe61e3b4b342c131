//! Finds cycles of two or three locks, each taken by another thread while it holds the one before.
//!
//! A cycle is left out if two of its threads hold a common lock there, or if spawns and joins keep
//! them apart. What one worker of a pool has done counts as of two threads, since another might have
//! taken one of its tasks. Deadlocks with a wait or a join in them are met by swapping critical sections.

use canary_runtime::format::*;
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::order::Order;
use crate::targets::Targets;
use crate::trace::EventId;

/// How many ways on from one lock are followed.
const MOST_EDGES: usize = 32;

/// One lock is taken while another is held.
#[derive(Clone, Copy)]
struct Edge {
    held: EventId,
    taken: EventId,
}

/// The first and the last time that each thread has taken each lock under each other, at each site.
fn edges(order: &Order<'_>) -> Vec<Edge> {
    let mut found = IndexMap::<_, [Edge; 2], FxBuildHasher>::default();
    for (taken, event) in order.events.iter().enumerate() {
        if event.op() == OP_LOCK && !event.has(IS_TRY) {
            for &held in order.held_at(taken) {
                let (edge, from) = (Edge { held, taken }, order.events[held].address);
                if from != event.address {
                    found
                        .entry((from, event.address, event.thread, event.site))
                        .or_insert([edge; 2])[1] = edge;
                }
            }
        }
    }
    let mut edges = Vec::from_iter(found.into_values().flatten());
    edges.dedup_by_key(|edge| (edge.held, edge.taken));
    edges
}

pub fn find<'a>(order: &'a Order<'a>, targets: &mut Targets<'a>) {
    let (edges, mut from) = (edges(order), FxHashMap::<u64, Vec<Edge>>::default());
    for &edge in &edges {
        from.entry(order.events[edge.held].address).or_default().push(edge);
    }
    let roles = Vec::from_iter((0..order.by_thread.len()).map(|thread| order.trace.role(thread)));
    let is_in_pool = |thread: usize| {
        roles[thread] != 0 && roles.iter().filter(|&&role| role == roles[thread]).count() > 1
    };
    let may_meet = |one: Edge, other: Edge| {
        let (one, other) = (one.taken, other.taken);
        let are_apart = match order.events[one].thread == order.events[other].thread {
            true => !is_in_pool(order.events[one].thread),
            false => order.is_forced(one, other) || order.is_forced(other, one),
        };
        !are_apart && !order.share_a_lock(one, other)
    };
    let blocks = |waiter: Edge, holder: Edge| order.exclude(waiter.taken, holder.held);
    let onward = |edge: Edge| {
        let all = from.get(&order.events[edge.taken].address).into_iter().flatten().copied();
        all.take(MOST_EDGES * MOST_EDGES)
            .filter(move |&next| blocks(edge, next) && may_meet(edge, next))
            .take(MOST_EDGES)
    };
    for &first in &edges {
        for second in onward(first).filter(|second| second.taken > first.taken) {
            if blocks(second, first) {
                targets.add_cycle(&[first.taken, second.taken]);
                continue;
            }
            let closes = |third: &Edge| {
                third.taken > first.taken && blocks(*third, first) && may_meet(*third, first)
            };
            if let Some(third) = onward(second).find(closes) {
                targets.add_cycle(&[first.taken, second.taken, third.taken]);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::predicted;

    fn nested(thread: u32, locks: &str) -> String {
        let steps = |op: &str| {
            Vec::from_iter(locks.chars().map(|lock| format!("{thread} {op} {lock}"))).join("; ")
        };
        format!("{}; {}", steps("lock"), steps("unlock"))
    }

    #[test]
    fn opposite_orders_are_a_cycle_unless_a_gate_is_held() {
        assert_eq!(predicted(&[nested(1, "ab"), nested(2, "ba")].join("; ")), [FAULT_DEADLOCK]);
        assert_eq!(predicted(&[nested(1, "gab"), nested(2, "gba")].join("; ")), []);
    }

    #[test]
    fn a_cycle_of_three_needs_three_threads() {
        let ring = |last| [nested(1, "ab"), nested(2, "bc"), nested(last, "ca")].join("; ");
        assert_eq!(predicted(&ring(3)), [FAULT_DEADLOCK]);
        assert_eq!(predicted(&ring(1)), []);
    }
}
