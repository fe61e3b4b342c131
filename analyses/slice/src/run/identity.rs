//! What makes two witnesses those of one fault.

use canary_flow::Instruction;

use super::outcome::{Fault, Witness};
use super::subject::Subject;
use super::trace::Event;

/// The instruction of the user's code at one end. For a call on a lock there is also the call that leads
/// to it, since many programs take all their locks in one function.
type End = [Option<Instruction>; 2];

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Identity {
    pub fault: Fault,
    is_race: bool,
    pub source: End,
    sink: End,
}

impl Identity {
    pub fn new(subject: &Subject<'_>, fault: Fault, is_race: bool, ends: [&Event; 2]) -> Self {
        let to = &subject.analysis.pointers.to;
        let is_on_lock = matches!(fault, Fault::Deadlock(_) | Fault::Misuse(_));
        let mut ends = ends.map(|event| {
            let outside =
                event.stack.iter().take_while(|place| to.wrapper(place.function).is_none());
            let own = outside.filter(|place| !subject.code.function(place.function).is_library);
            let mut own = Vec::from_iter(own.map(|place| place.instruction()));
            let last = own.pop().unwrap_or(event.stack[0].instruction());
            [Some(last), if is_on_lock { own.pop() } else { None }]
        });
        // Either thread of a race or of a cycle may come last.
        if matches!(fault, Fault::DataRace | Fault::Deadlock(_)) {
            ends.sort_unstable();
        }
        Self { fault, is_race, source: ends[0], sink: ends[1] }
    }

    pub fn of(subject: &Subject<'_>, witness: &Witness) -> Self {
        Self::new(subject, witness.fault, witness.is_race, [witness.source(), witness.sink()])
    }
}
