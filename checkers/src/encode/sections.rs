//! Critical sections of one lock do not overlap.

use canary_slice::unrolling::{EventId, EventKind};
use canary_solve::Term;

use super::Encoder;

impl Encoder<'_> {
    /// Keeps apart the sections that hold some event of the formula, and are of one lock.
    pub(super) fn add_sections(&mut self, done: &mut Vec<EventId>) {
        let is_needed = |(&lock, ends): (&EventId, &Vec<(Term, EventId)>)| {
            let is_sure = ends.iter().any(|&(when, end)| {
                when == Term::TRUE
                    && self.unrolling.events[end].guard == self.unrolling.events[lock].guard
            });
            let last = match ends.last() {
                Some(end) if is_sure => end.1,
                _ => self.last_of(lock)?,
            };
            let is_inside = |&&event: &&EventId| {
                event > lock && !matches!(self.unrolling.events[event].kind, EventKind::End)
            };
            let holds_any = self
                .out
                .events
                .range(lock..=last)
                .filter(is_inside)
                .any(|&event| self.may_hold(lock, ends, event));
            (holds_any || self.must_pass(lock, done)).then_some(lock)
        };
        let needed: Vec<EventId> = self
            .sections
            .iter()
            .filter(|section| !done.contains(section.0))
            .filter_map(is_needed)
            .collect();
        // What has been added may make more sections matter, so the caller must look again.
        self.unread.extend(needed.first().map(|_| Term::TRUE));
        for lock in needed {
            for &other in done.iter() {
                self.exclude(lock, other);
            }
            done.push(lock);
        }
    }

    /// A section that holds nothing of the formula still keeps its thread waiting while another
    /// thread is in one that does.
    fn must_pass(&self, lock: EventId, sections: &[EventId]) -> bool {
        let region = |lock: EventId| match self.unrolling.events[lock].kind {
            EventKind::Lock { address, .. } => {
                self.unrolling.regions.address(self.terms, address).map(|at| (at.region, at.offset))
            }
            _ => None,
        };
        let contends = |&other: &EventId| {
            self.unrolling.events[other].thread != self.unrolling.events[lock].thread
                && region(other) == region(lock)
        };
        self.last_of(lock).is_some() && sections.iter().any(contends)
    }

    /// False if an unlock is sure to come between the lock and the event.
    fn may_hold(&self, lock: EventId, ends: &[(Term, EventId)], event: EventId) -> bool {
        event > lock
            && !ends.iter().any(|&(when, end)| {
                end < event && when == Term::TRUE && self.unrolling.is_on_way(end, event)
            })
    }

    fn exclude(&mut self, one: EventId, other: EventId) {
        let [first, second] = [one, other].map(|lock| &self.unrolling.events[lock]);
        let (
            &EventKind::Lock { address: a, shared: a_shared, .. },
            &EventKind::Lock { address: b, shared: b_shared, .. },
        ) = (&first.kind, &second.kind)
        else {
            return;
        };
        let [x, y] = [a, b]
            .map(|address| self.unrolling.regions.address(self.terms, address).map(|at| at.region));
        let is_same = if x == y { self.terms.equal(a, b) } else { Term::FALSE };
        if first.thread == second.thread || (a_shared && b_shared) || is_same == Term::FALSE {
            return;
        }
        let premise = [self.happens(one), self.happens(other), is_same];
        let orders = [(one, other), (other, one)]
            .map(|(earlier, later)| self.is_over_before(earlier, later));
        let (premise, conclusion) = (self.terms.all(premise), self.terms.any(orders));
        let constraint = self.terms.implies(premise, conclusion);
        self.assert(constraint);
    }

    /// A section lasts until its unlock. A thread may stop inside one.
    fn is_over_before(&mut self, lock: EventId, later: EventId) -> Term {
        let mut is_over = Term::FALSE;
        for (when, unlock) in self.sections[&lock].clone() {
            let parts = [self.guard(unlock), when, self.before(unlock, later)];
            let ends = self.terms.all(parts);
            is_over = self.terms.or(is_over, ends);
        }
        is_over
    }
}
