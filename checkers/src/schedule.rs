//! Picks, from the solver's model, the events that tell how the fault comes about.

use std::collections::BTreeMap;

use canary_slice::unrolling::{EventId, EventKind, ReadId, ThreadId, Unrolling};
use canary_solve::Model;

use crate::candidate::Candidate;
use crate::candidate::Subject;
use crate::encode::{CUT, Encoding, moment};

/// A longer schedule loses its steps of least weight.
const MOST_STEPS: usize = 24;

/// Why an event is in a schedule, from the weightiest reason.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Sink,
    Source,
    /// It makes the object, or starts or joins a thread.
    Setup,
    /// It stores what another thread loads.
    Stores,
    /// It loads what that event of another thread stored.
    Loads(EventId),
    Locking,
}

struct Witness<'a> {
    unrolling: &'a Unrolling,
    encoding: &'a Encoding,
    model: &'a Model,
    parts: BTreeMap<EventId, Part>,
    /// How far each thread has to run.
    needed: BTreeMap<ThreadId, EventId>,
}

pub fn schedule(
    unrolling: &Unrolling,
    encoding: &Encoding,
    model: &Model,
    fault: &Candidate,
) -> Vec<(EventId, Part)> {
    let mut witness =
        Witness { unrolling, encoding, model, parts: BTreeMap::new(), needed: BTreeMap::new() };
    witness.add(fault.sink, Part::Sink);
    fault.source.event.into_iter().for_each(|source| witness.add(source, Part::Source));
    if let Some(pattern) = &fault.pattern {
        pattern
            .stuck
            .iter()
            .chain(&pattern.shown)
            .for_each(|&event| witness.add(event, Part::Setup));
    }
    while witness.add_causes() {}
    let mut parts = Vec::from_iter(witness.parts.clone());
    if let Subject::Object(region) = fault.source.subject {
        parts.extend(unrolling.allocations.get(&region).map(|&made| (made, Part::Setup)));
    }
    // A lock or a load that is the sink's own instruction would only repeat it.
    let is_apart = |event: EventId| {
        (unrolling.events[event].place, unrolling.events[event].site)
            != (unrolling.events[fault.sink].place, unrolling.events[fault.sink].site)
    };
    parts.retain(|&(event, part)| {
        part == Part::Sink || (part == Part::Source && fault.pattern.is_some()) || is_apart(event)
    });
    parts.sort_by_key(|&(event, part)| (part, std::cmp::Reverse(witness.time(event))));
    parts.truncate(MOST_STEPS);
    parts.sort_by_key(|&(event, part)| {
        (
            part == Part::Sink,
            witness.time(event),
            !encoding.events.contains(&event),
            std::cmp::Reverse(unrolling.events[event].thread),
            event,
        )
    });
    parts
}

impl Witness<'_> {
    /// An event that the formula does not have is as early as it can be.
    fn time(&self, event: EventId) -> Option<i64> {
        let thread = self.unrolling.events[event].thread;
        let earlier = self
            .encoding
            .events
            .range(..=event)
            .rev()
            .take_while(|&&e| self.unrolling.events[e].thread == thread);
        earlier
            .copied()
            .chain(self.unrolling.threads[thread].spawn)
            .find_map(|event| self.model.time(moment(event)))
    }

    fn happens(&self, event: EventId) -> bool {
        self.model.holds(self.unrolling.events[event].guard)
            && self.time(event) < self.model.time(CUT)
    }

    fn add(&mut self, event: EventId, part: Part) {
        let known = self.parts.entry(event).or_insert(part);
        *known = part.min(*known);
        self.need(event);
    }

    fn need(&mut self, event: EventId) {
        let thread = self.unrolling.events[event].thread;
        let last = self.needed.entry(thread).or_insert(event);
        *last = event.max(*last);
        self.unrolling.threads[thread]
            .spawn
            .into_iter()
            .for_each(|spawn| self.add(spawn, Part::Setup));
    }

    fn is_needed(&self, event: EventId) -> bool {
        self.needed.get(&self.unrolling.events[event].thread).is_some_and(|&last| event <= last)
            && self.happens(event)
    }

    /// Whether that added anything.
    fn add_causes(&mut self) -> bool {
        let before = (self.parts.len(), self.needed.clone());
        for (&read, flows) in &self.encoding.flows {
            self.add_flow(
                read,
                flows.iter().find(|flow| self.model.holds(flow.0)).map(|flow| flow.1),
            );
        }
        for &event in &self.encoding.events {
            match &self.unrolling.events[event].kind {
                EventKind::Lock { .. } | EventKind::Unlock { .. } if self.is_needed(event) => {
                    self.add(event, Part::Locking)
                }
                EventKind::Join(threads) if self.is_needed(event) => {
                    let joined = threads
                        .iter()
                        .filter(|arm| self.model.holds(arm.0) && self.needed.contains_key(&arm.1));
                    for end in joined
                        .filter_map(|arm| self.unrolling.threads[arm.1].end)
                        .collect::<Vec<_>>()
                    {
                        self.add(event, Part::Setup);
                        self.need(end);
                    }
                }
                _ => {}
            }
        }
        before != (self.parts.len(), self.needed.clone())
    }

    fn add_flow(&mut self, read: ReadId, store: Option<EventId>) {
        let load = self.unrolling.reads[read].event;
        let is_news = |&store: &EventId| {
            self.unrolling.events[store].thread != self.unrolling.events[load].thread
        };
        if let Some(store) = store.filter(|store| {
            is_news(store)
                && self.is_needed(load)
                && self.model.holds(self.unrolling.reads[read].when)
        }) {
            self.add(store, Part::Stores);
            self.add(load, Part::Loads(store));
        }
    }
}
