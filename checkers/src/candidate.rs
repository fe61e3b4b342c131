//! A source and a sink that may make a fault.

use std::sync::Arc;

use canary_slice::unrolling::{Address, EventId, RegionId, ThreadId, Unrolling};
use canary_solve::Term;

use crate::pattern::EventPattern;

/// A source and a sink that one value flows to. It is the seed of a formula, and not yet evidence.
#[derive(Clone)]
pub struct Candidate {
    pub source: Source,
    pub sink: EventId,
    /// That the sink's pointer is the source's.
    pub when: Term,
    /// If it is there, it says all that the fault needs.
    pub pattern: Option<Arc<EventPattern>>,
}

/// What flows from a source to a sink.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Subject {
    Object(RegionId),
    /// A null or undefined pointer, by its mark.
    Pointer(u32),
    /// Untrusted or secret data, by its mark.
    Data(u32),
}

#[derive(Clone, Copy)]
pub(crate) struct Source {
    pub subject: Subject,
    /// `None` for what is there from the start of the program.
    pub event: Option<EventId>,
    pub when: Term,
}

impl Source {
    pub(crate) fn thread(&self, unrolling: &Unrolling) -> ThreadId {
        self.event.map_or(ThreadId(0), |event| unrolling.events[event].thread)
    }
}

impl EventPattern {
    pub fn between(self, source: EventId, sink: EventId, at: Address) -> Candidate {
        let source =
            Source { subject: Subject::Object(at.region), event: Some(source), when: Term::TRUE };
        Candidate { source, sink, when: Term::TRUE, pattern: Some(Arc::new(self)) }
    }
}
