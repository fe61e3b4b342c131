//! The joins of one round. The thread that a join waits for may not have been unrolled yet, so the two are matched at the end.

use canary_solve::Term;

use crate::unrolling::{EventId, EventKind, PlaceId, Unrolling};

#[derive(Default)]
pub struct Joins {
    /// Each with the places of the threads that it may wait for, and on what condition it does.
    of_handles: Vec<(EventId, Vec<(Term, PlaceId)>)>,
    /// Those at the ends of scopes, each with the place under which its threads were started.
    of_scopes: Vec<(EventId, PlaceId)>,
}

impl Joins {
    pub fn add(&mut self, join: EventId, threads: Vec<(Term, PlaceId)>) {
        self.of_handles.push((join, threads));
    }

    pub fn add_scope(&mut self, join: EventId, scope: PlaceId) {
        self.of_scopes.push((join, scope));
    }

    /// Gives each join's event its threads.
    pub fn connect(mut self, unrolling: &mut Unrolling) {
        let Unrolling { threads, places, events, .. } = unrolling;
        for (join, scope) in self.of_scopes {
            let all = threads.values().iter().map(|thread| thread.place);
            let under = all.filter(|&place| places.is_under(place, scope));
            self.of_handles.push((join, under.map(|place| (Term::TRUE, place)).collect()));
        }
        let thread_at = |(when, place)| {
            Some((when, threads.iter().find(|(_, thread)| thread.place == place)?.0))
        };
        for (join, awaited) in self.of_handles {
            events[join].kind =
                EventKind::Join(awaited.into_iter().filter_map(thread_at).collect());
        }
    }
}
