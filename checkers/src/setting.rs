//! Tells where in the program the events of an unrolling are.

use canary_ir::LocationId;
use canary_pointers::points_to::{AbstractThreadId, Site};
use canary_slice::unrolling::{EventId, Unrolling};
use canary_threads::Analysis;

/// An unrolling, with what is needed to tell where in the program its events are.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub analysis: &'a Analysis<'a>,
    pub unrolling: &'a Unrolling,
}

impl Setting<'_> {
    /// The calls from the thread's entry down to the event.
    pub fn whole_stack(&self, event: EventId) -> Vec<Site> {
        let event = &self.unrolling.events[event];
        let mut stack: Vec<Site> =
            std::iter::once(event.site).chain(self.unrolling.places.calls(event.place)).collect();
        stack.reverse();
        stack
    }

    /// The same, short of any allocator or deallocator.
    pub fn stack(&self, event: EventId) -> Vec<Site> {
        let mut stack = self.whole_stack(event);
        let outside =
            stack.iter().position(|site| self.analysis.pointers.wrapper(site.clone).is_some());
        stack.truncate(outside.unwrap_or(stack.len()).max(1));
        stack
    }

    /// The last of [`Self::stack`].
    pub fn site(&self, event: EventId) -> Site {
        self.stack(event).pop().unwrap_or(self.unrolling.events[event].site)
    }

    /// Where the user's own code is at the event.
    pub fn own_location(&self, event: EventId) -> Option<LocationId> {
        let locations = &self.analysis.program().locations;
        let chain = |site: Site| {
            let innermost = self.analysis.pointers.body(site.clone).insts[site.value].location;
            std::iter::successors(innermost, |&at| locations[at].inlined_at)
        };
        self.stack(event).into_iter().rev().flat_map(chain).find(|&at| !locations[at].is_library)
    }

    pub fn abstract_thread(&self, event: EventId) -> AbstractThreadId {
        self.unrolling.threads[self.unrolling.events[event].thread].abstract_thread
    }
}
