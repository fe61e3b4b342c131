//! What an unrolling says of locks, without what it is unsure of.

use std::cell::Cell;

use canary_ir::Op;
use canary_models::Effect;
use canary_slice::unrolling::{Address, EventId, EventKind, Hold, Operation, Region, Verb};

use crate::pattern::{Field, Need};
use crate::setting::Setting;

pub struct Locks<'a> {
    pub setting: Setting<'a>,
    /// Those of the program, and not of what the standard library does for itself.
    pub operations: Vec<Operation>,
    joins: Vec<EventId>,
    /// The unlocks that no lock of the unrolling is sure to match.
    pub loose_unlocks: Vec<Operation>,
    /// The calls that were not unrolled.
    skipped: Vec<EventId>,
    /// The searches among these that have run out of steps.
    pub cuts: Cell<usize>,
}

impl<'a> Locks<'a> {
    pub fn new(setting: Setting<'a>) -> Self {
        let Setting { unrolling, analysis, .. } = setting;
        let pointers = &analysis.pointers;
        let is_own = |operation: &Operation| {
            let site = unrolling.events[operation.event].site;
            !pointers.is_stand_in(site.clone)
                || pointers
                    .effects(site)
                    .any(|effect| matches!(effect, Effect::Wait { .. } | Effect::Join { .. }))
        };
        let operations = Vec::from_iter(unrolling.operations.iter().copied().filter(is_own));
        let is_loose = |operation: &Operation| {
            matches!(operation.verb, Verb::Unlock | Verb::Wait)
                && !unrolling.holds[operation.event]
                    .iter()
                    .any(|hold| hold.is_sure && hold.address == operation.address)
        };
        let calls = unrolling.events.iter().filter(|(_, event)| {
            matches!(event.kind, EventKind::Skipped)
                && matches!(pointers.op(event.site), Op::Call { .. })
        });
        Self {
            setting,
            loose_unlocks: operations.iter().copied().filter(is_loose).collect(),
            operations,
            joins: unrolling.joins(),
            cuts: Cell::new(0),
            skipped: calls.map(|event| event.0).collect(),
        }
    }

    pub fn is_before(&self, first: EventId, second: EventId) -> bool {
        self.setting.unrolling.happens_before(&self.joins, first, second)
    }

    /// Whether the events are of two threads, and no spawn or join puts them in order.
    pub fn are_parallel(&self, one: EventId, other: EventId) -> bool {
        let events = &self.setting.unrolling.events;
        events[one].thread != events[other].thread
            && !self.is_before(one, other)
            && !self.is_before(other, one)
    }

    pub fn field(&self, operation: &Operation) -> Field {
        Field::of(self.setting, operation.event, operation.pointer, operation.address)
    }

    pub fn is_shared(&self, lock: EventId) -> bool {
        matches!(self.setting.unrolling.events[lock].kind, EventKind::Lock { shared: true, .. })
    }

    /// Whether one lock is sure to be held at both events, and keeps them apart.
    pub fn are_excluded(&self, one: EventId, other: EventId) -> bool {
        let sure = |event| self.setting.unrolling.holds[event].iter().filter(|hold| hold.is_sure);
        let is_exclusive = |hold: &Hold| hold.takers.iter().all(|taker| !self.is_shared(taker.1));
        sure(one).any(|ours| {
            sure(other).any(|theirs| {
                ours.address == theirs.address && (is_exclusive(ours) || is_exclusive(theirs))
            })
        })
    }

    pub fn is_unknown(&self, address: Address) -> bool {
        matches!(self.setting.unrolling.regions.get(address.region), Region::Unknown(_))
    }

    /// Whether the unrolling may have two names for one place.
    pub fn are_confusable(&self, one: Address, other: Address) -> bool {
        one != other
            && (self.is_unknown(one)
                || self.is_unknown(other)
                || (one.region == other.region && one.index != other.index))
    }

    /// The calls between two events of one thread that were not unrolled.
    pub fn skipped_between(
        &self,
        first: EventId,
        second: EventId,
    ) -> impl Iterator<Item = EventId> {
        let from = self.skipped.partition_point(|&call| call <= first);
        self.skipped[from..].iter().copied().take_while(move |&call| call < second)
    }

    /// Whether the call, which was not unrolled, may lock or unlock.
    pub fn synchronises(&self, call: EventId) -> bool {
        let Setting { unrolling, analysis, .. } = self.setting;
        analysis
            .pointers
            .callees(unrolling.events[call].site)
            .any(|callee| !analysis.summaries.of(callee).synchronises.is_empty())
    }

    /// Each lock that the thread may hold at the event: where it is, its `Lock`, and that it is held.
    pub fn held(&self, event: EventId) -> impl Iterator<Item = (Address, EventId, Need)> {
        let Setting { unrolling, analysis, .. } = self.setting;
        let takers = unrolling.holds[event]
            .iter()
            .flat_map(|hold| hold.takers.iter().map(|&(when, lock)| (hold.address, lock, when)));
        let is_reliable = move |&(address, lock, _): &(Address, EventId, _)| {
            let may_give_up = |unlock: &Operation| {
                lock < unlock.event
                    && unlock.event < event
                    && self.are_confusable(unlock.address, address)
            };
            let site = unrolling.events[lock].site;
            let is_own = analysis.pointers.effects(site).any(|effect| match effect {
                Effect::Lock { .. } => !analysis.pointers.is_stand_in(site.clone),
                effect => matches!(effect, Effect::Wait { .. }),
            });
            is_own
                && !self.loose_unlocks.iter().any(may_give_up)
                && !self.skipped_between(lock, event).any(|call| self.synchronises(call))
        };
        takers.filter(is_reliable).map(|(address, lock, when)| (address, lock, Need::Holds(when)))
    }
}

/// Whether two addresses may be one, for all that their constants say.
pub fn may_be_same(one: Address, other: Address) -> bool {
    one.region == other.region && (one.index != other.index || one.offset == other.offset)
}
