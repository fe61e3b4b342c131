//! The load-store order: which store each shared load gets its value from.

use canary_slice::unrolling::{EventId, ReadId, Store};
use canary_solve::{Moment, Term, Terms};

use super::{Encoder, ReadOrder, Schedules, moment};

/// Past this many events, loads are left free, and the schedule is only possible.
const MOST_EVENTS: usize = 600;
const MOST_PAIRED_STORES: usize = 16;

/// The moment of the store that the read gets its value from.
fn origin(read: ReadId) -> Moment {
    Moment(read.0 * 2 + 2)
}

impl Encoder<'_> {
    pub(super) fn add_read(&mut self, id: ReadId) {
        if self.out.flows.contains_key(&id) {
            return;
        }
        if self.schedules == Schedules::Outline || self.out.events.len() > MOST_EVENTS {
            self.out.is_truncated = true;
            return;
        }
        let order = self.orders.remove(&id).unwrap_or_else(|| self.load_store_order(id));
        for event in order.flows.iter().map(|flow| flow.1).chain([self.unrolling.reads[id].event]) {
            self.guard(event);
            if self.unrolling.exclusive_locks(event).next().is_some() {
                self.guard(self.stretch_start(event));
            }
        }
        self.assert(order.constraint);
        self.out.flows.insert(id, order.flows.clone());
        self.orders.insert(id, order);
    }

    /// A read that happens gets the value of the latest store that happened, or the initial value.
    fn load_store_order(&mut self, id: ReadId) -> ReadOrder {
        let (unrolling, read) = (self.unrolling, &self.unrolling.reads[id]);
        let is_visible = |store: &&Store| {
            let is_hidden = read.floor.is_some_and(|floor| unrolling.leads_to(store.event, floor));
            self.turn(store.event) <= self.turn(read.event)
                && store.event != read.event
                && !unrolling.leads_to(read.event, store.event)
                && !is_hidden
        };
        let stores: Vec<Store> =
            unrolling.cells[read.cell].stores.iter().filter(is_visible).copied().collect();
        // That each store has happened by the time of the read.
        let has_happened = |store: &Store| {
            let parts = [
                unrolling.events[store.event].guard,
                store.when,
                self.access_before(store.event, read.event),
            ];
            self.terms.all(parts)
        };
        let earlier: Vec<Term> = stores.iter().map(has_happened).collect();
        let (mut flows, mut parts) = (Vec::new(), Vec::new());
        for (index, store) in stores.iter().enumerate() {
            let is_latest = self.is_latest(id, index, &stores, &earlier);
            let (flow, gives) =
                (self.terms.and(earlier[index], is_latest), self.gives(id, store.value));
            parts.push(self.terms.implies(flow, gives));
            flows.push((flow, store.event));
        }
        let gives_initial = if read.floor.is_some() {
            Term::FALSE
        } else {
            self.gives(id, unrolling.cells[read.cell].initial)
        };
        let (happens, terms) = (self.happens(read.event), &mut *self.terms);
        let any_earlier = terms.any(earlier);
        let none_earlier = terms.not(any_earlier);
        let is_initial = terms.and(none_earlier, gives_initial);
        parts.push(terms.any(flows.iter().map(|flow| flow.0).chain([is_initial])));
        let (premise, conclusion) = (terms.and(happens, read.when), terms.all(parts));
        ReadOrder { constraint: terms.implies(premise, conclusion), flows }
    }

    /// That no store which has happened is later than this one. Comparing each pair is quicker to
    /// solve. With many stores, one more moment keeps the formula linear: all that are not before
    /// it must agree with the read, and one is not.
    fn is_latest(
        &mut self,
        read: ReadId,
        index: usize,
        stores: &[Store],
        earlier: &[Term],
    ) -> Term {
        if stores.len() > MOST_PAIRED_STORES && self.turn(stores[index].event).is_none() {
            let is_overwritten = self.terms.before(moment(stores[index].event), origin(read));
            return self.terms.not(is_overwritten);
        }
        let mut is_latest = Term::TRUE;
        for (other, store) in stores.iter().enumerate().filter(|other| other.0 != index) {
            let is_older = if store.event == stores[index].event {
                (other < index).into()
            } else {
                self.access_before(store.event, stores[index].event)
            };
            let does_not_hide = self.terms.implies(earlier[other], is_older);
            is_latest = self.terms.and(is_latest, does_not_hide);
        }
        is_latest
    }

    /// That the read's value is `value`, with the same mark if it has one.
    fn gives(&mut self, id: ReadId, value: Term) -> Term {
        let read = &self.unrolling.reads[id];
        let of_leaf = |terms: &mut Terms, leaf: Term| match (
            read.pointers.iter().find(|arm| arm.1 == leaf),
            read.other,
        ) {
            (Some(&(chosen, _)), _) => chosen,
            (None, Some((chosen, variable))) => {
                let is_equal = terms.equal(variable, leaf);
                terms.and(chosen, is_equal)
            }
            (None, None) => Term::FALSE,
        };
        if read.pointers.is_empty() {
            of_leaf(self.terms, value)
        } else {
            self.terms.map(value, of_leaf)
        }
    }

    /// Two accesses under one lock are in the order of their critical sections. Saying so leaves
    /// the solver far fewer orders to choose.
    fn access_before(&mut self, first: EventId, second: EventId) -> Term {
        let is_common = |lock| self.unrolling.exclusive_locks(second).any(|other| other == lock);
        if self.turn(first).is_some()
            || self.unrolling.events[first].thread == self.unrolling.events[second].thread
            || !self.unrolling.exclusive_locks(first).any(is_common)
        {
            return self.before(first, second);
        }
        let is_ordered =
            self.unrolling.leads_to(first, second) || self.unrolling.leads_to(second, first);
        let [first, second] =
            [first, second].map(|event| if is_ordered { event } else { self.stretch_start(event) });
        self.before(first, second)
    }

    /// The last event before this one that takes a lock, gives one up or spawns, if that is a lock.
    /// Otherwise the event after it.
    fn stretch_start(&self, event: EventId) -> EventId {
        let last =
            self.boundaries[..self.boundaries.partition_point(|&boundary| boundary < event)].last();
        last.map_or(event, |&last| {
            if self.sections.contains_key(&last) { last } else { EventId(last.0 + 1) }
        })
    }
}
