//! The words for the steps of races, deadlocks and misuse.

use canary_slice::unrolling::{EventId, EventKind, Operation, Verb};

use super::wrappers::name_of_lock;
use super::{Narrator, quoted};
use crate::schedule::Part;

impl Narrator<'_> {
    pub(super) fn operation(&self, event: EventId) -> Option<&Operation> {
        self.setting.unrolling.operations.iter().find(|operation| operation.event == event)
    }

    /// The lock or its kin that the event is on, or else the memory.
    pub(super) fn subject(&self, event: EventId) -> Option<String> {
        let unrolling = self.setting.unrolling;
        let (address, pointer) = match (self.operation(event), &unrolling.events[event].kind) {
            (Some(operation), _) => (Some(operation.address), operation.pointer),
            (_, &EventKind::Lock { address, pointer, .. }) => {
                (unrolling.regions.address(&unrolling.terms, address), pointer)
            }
            (_, &EventKind::Unlock { pointer, .. }) => (None, pointer),
            _ => return self.place(event),
        };
        // A call into the library may name a guard, where another on the same object names that.
        let name = |(event, pointer)| {
            name_of_lock(self.setting.analysis, self.setting.stack(event), pointer)
        };
        let alike = unrolling.operations.iter().filter(|other| Some(other.address) == address);
        std::iter::once((event, pointer))
            .chain(alike.map(|other| (other.event, other.pointer)))
            .find_map(name)
            .or_else(|| self.pointer(event))
    }

    pub(super) fn action_in_pattern(&self, event: EventId, part: Part) -> Option<String> {
        let (pattern, kind) =
            (self.fault.pattern.as_ref()?, &self.setting.unrolling.events[event].kind);
        let (is_stuck, is_end) = (pattern.stuck.contains(&event), part <= Part::Source);
        let named = |verb: &str, otherwise| {
            Some(format!("{verb} {}", quoted(self.subject(event), otherwise)))
        };
        match (self.operation(event).map(|operation| operation.verb), kind) {
            (_, EventKind::Join(_)) if is_stuck => Some("waits for the thread to end".to_owned()),
            (_, EventKind::End) => Some("returns, and still holds the lock".to_owned()),
            (Some(Verb::Sleep), _) if is_stuck => named("waits for a signal of", "a condition"),
            (Some(_), _) if is_stuck => named("waits for", "a lock"),
            (_, EventKind::Lock { shared: false, .. }) => named("locks", "a lock"),
            (_, EventKind::Unlock { .. }) => named("unlocks", "a lock"),
            _ if !is_end => None,
            (Some(Verb::Init), _) => named("initialises", "it"),
            (Some(Verb::Destroy), _) => named("destroys", "it"),
            (Some(Verb::Lock { .. } | Verb::Try), _) => named("locks", "a lock"),
            (Some(Verb::Unlock), _) => named("unlocks", "a lock"),
            (Some(Verb::Wait), _) => named("waits for a condition with", "a lock"),
            (Some(Verb::Wake), _) => named("signals", "it"),
            (Some(Verb::Sleep | Verb::Pass), _) => named("waits on", "it"),
            (Some(Verb::Join), _) => named("joins", "the thread"),
            (None, EventKind::Access { writes, .. }) => {
                named(if *writes { "writes" } else { "reads" }, "shared memory")
            }
            _ => None,
        }
    }
}
