//! The orders that hold in every schedule, which settle most candidates without a solver.

use super::{Event, EventId, EventKind, ThreadId, Unrolling};
use canary_solve::Term;

impl Unrolling {
    /// The spawn that leads from `ancestor` to `thread`, if the one descends from the other.
    pub fn spawn_towards(&self, ancestor: ThreadId, mut thread: ThreadId) -> Option<EventId> {
        loop {
            let spawn = self.threads[thread].spawn?;
            thread = self.events[spawn].thread;
            if thread == ancestor {
                return Some(spawn);
            }
        }
    }

    /// The event before this one in its thread, or else the spawn of that thread.
    pub fn previous(&self, event: EventId) -> Option<EventId> {
        let thread = self.events[event].thread;
        let before = event.0.checked_sub(1).map(EventId);
        before.filter(|&before| self.events[before].thread == thread).or(self.threads[thread].spawn)
    }

    pub fn joins(&self) -> Vec<EventId> {
        self.events
            .iter()
            .filter(|event| matches!(event.1.kind, EventKind::Join(_)))
            .map(|event| event.0)
            .collect()
    }

    /// Whether `first` comes before `second` in program order, or before the spawn of its thread.
    pub fn leads_to(&self, first: EventId, second: EventId) -> bool {
        let (from, to) = (self.events[first].thread, self.events[second].thread);
        if from == to {
            first < second
        } else {
            self.spawn_towards(from, to).is_some_and(|spawn| first <= spawn)
        }
    }

    /// Whether a run that gets to `later` has passed `earlier`, which is before it in program order.
    pub fn is_on_way(&self, earlier: EventId, later: EventId) -> bool {
        let Event { path, guard, .. } = self.events[earlier];
        guard == self.paths.guard(path) && self.paths.implies(self.events[later].path, path)
    }

    /// Whether `first` comes before `second` whenever both happen. `joins` are the unrolling's joins.
    pub fn happens_before(&self, joins: &[EventId], first: EventId, second: EventId) -> bool {
        let thread = self.events[first].thread;
        let waits = |&join: &EventId| match &self.events[join].kind {
            EventKind::Join(threads) => threads.contains(&(Term::TRUE, thread)),
            _ => false,
        };
        let orders = |&join: &EventId| {
            // Only a join by the parent is followed further, which cannot go round in a circle.
            let joiner = self.events[join].thread;
            let is_parent =
                self.threads[thread].spawn.is_some_and(|spawn| self.events[spawn].thread == joiner);
            let always = || {
                self.threads[joiner].end.is_some_and(|end| {
                    self.is_on_way(join, end) && self.is_joined_before(joins, end, second)
                })
            };
            (self.leads_to(join, second) && self.is_on_way(join, second)) || (is_parent && always())
        };
        self.leads_to(first, second) || joins.iter().filter(|join| waits(join)).any(orders)
    }

    fn is_joined_before(&self, joins: &[EventId], end: EventId, second: EventId) -> bool {
        self.events[end].thread != self.events[second].thread
            && self.happens_before(joins, end, second)
    }
}
