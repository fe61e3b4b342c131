//! What makes two witnesses those of one fault.

use canary_flow::Instruction;

use super::fault::Fault;
use super::subject::Subject;
use super::trace::Event;

/// The instruction of the user's code at one end, outside any wrapper. For a call on a lock and for the end of an object
/// there is also the call that leads to it, since many programs take all their locks, or free all their buffers, in one function.
type End = [Option<Instruction>; 2];

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Identity {
    pub fault: Fault,
    is_race: bool,
    pub source: End,
    sink: End,
    /// Where a comment suppresses it. The same fault on another way is still to be reported.
    suppression: Option<Instruction>,
}

impl Identity {
    pub fn new(subject: &Subject<'_>, fault: Fault, is_race: bool, ends: [&Event; 2]) -> Self {
        let to = &subject.analysis.pointers.to;
        let is_on_lock = matches!(fault, Fault::Deadlock(_) | Fault::Misuse(_));
        let ends_object = matches!(fault, Fault::UseAfterFree | Fault::DoubleFree);
        let calls = ends.iter().flat_map(|end| &end.stack).map(|place| place.instruction());
        let suppression = calls.filter(|&call| subject.program.is_suppressed(call)).min();
        let mut ends = [(ends[0], is_on_lock || ends_object), (ends[1], is_on_lock)].map(
            |(event, has_caller)| {
                let calls = event.stack.iter().rev().map(|place| place.instruction());
                let shown = event.stack.len() - subject.analysis.lock_wrappers.hidden(calls);
                let outside = event.stack[..shown]
                    .iter()
                    .take_while(|place| to.wrapper(place.function).is_none());
                let own = outside.filter(|place| !subject.code.function(place.function).is_library);
                let mut own = Vec::from_iter(own.map(|place| place.instruction()));
                let last = own.pop().unwrap_or(event.stack[0].instruction());
                [Some(last), if has_caller { own.pop() } else { None }]
            },
        );
        // Either thread of a race or of a cycle may come last.
        if matches!(fault, Fault::DataRace | Fault::Deadlock(_)) {
            ends.sort_unstable();
        }
        Self { fault, is_race, source: ends[0], sink: ends[1], suppression }
    }
}
