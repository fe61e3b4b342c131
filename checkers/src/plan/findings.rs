//! Makes findings of the witnesses that the runs of slices give.

use canary_explore::{Step as Deed, Verb};
use canary_ir::{Op, SymbolId};
use canary_pointers::code::argument;
use canary_pointers::points_to::{AbstractThreadId, Site};
use canary_slice::run::{Doubt, Event, Fault, Misuse, Part, Searched, Topic, Witness};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Checker;
use crate::frames::frames_of;
use crate::group::{Cause, Found};
use crate::narrate::wrappers::{name_of_lock, shown};
use crate::pattern::Field;
use crate::rules::{self, Rule};
use crate::run::narrate::{Account, Narrator};

/// A thread that races with one critical section on this many fields lacks one lock, and not several.
const FIELDS_OF_ONE_CAUSE: usize = 3;

const HANGS_ALWAYS: &str =
    "every schedule that was tried hangs, so the run may lack what ends the wait";
const INVERSION: &str = "a run takes the locks in both orders, but no order of threads that was tried has closed the cycle";

impl Checker<'_> {
    /// One for each witness.
    pub(super) fn findings(&self, searched: &Searched) -> Vec<Found> {
        let mut all = Vec::from_iter(searched.witnesses.iter().map(|witness| self.found(witness)));
        let sections =
            FxHashSet::from_iter(all.iter().filter_map(|found| Some((found.wider?, found.cause))));
        for found in &mut all {
            if let Some(section) = found.wider {
                let fields = sections.iter().filter(|each| each.0 == section).count();
                found.wider = (fields >= FIELDS_OF_ONE_CAUSE).then_some(section);
            }
        }
        for (found, witness) in all.iter_mut().zip(&searched.witnesses) {
            if let Some(entries) = missing_join(searched, witness) {
                (found.cause, found.wider) =
                    (Cause::of_missing_join(found.finding.rule, entries), None);
            }
        }
        for (index, witness) in searched.witnesses.iter().enumerate() {
            // An earlier one that follows from another has been given that one's cause.
            let is_settled =
                |at: usize| at < index || searched.witnesses[at].follows_from.is_empty();
            if let Some(first) = (0..all.len())
                .find(|&at| is_settled(at) && is_cause(&searched.witnesses[at], witness))
            {
                (all[index].cause, all[index].wider) = (all[first].cause, all[first].wider);
                all[index].is_consequence = true;
            }
        }
        all
    }

    fn found(&self, witness: &Witness) -> Found {
        let mut narrator = Narrator::new(&self.analysis.pointers.code);
        let threads = Vec::from_iter(witness.threads.iter().copied().map(Some));
        let mut steps = Vec::from_iter(witness.events.iter().map(|event| self.deed(event)));
        for (index, (event, deed)) in witness.events.iter().zip(&mut steps).enumerate() {
            self.show_outside_wrappers(event, deed, &mut narrator);
            if deed.stack.len() < event.stack.len() {
                narrator
                    .wrapped
                    .insert(index, event.stack.iter().map(|place| place.instruction()).collect());
            }
        }
        let (rule, describe) = rules::of_slice(witness.fault);
        let Witness { source, held, .. } = *witness;
        let account = Account { rule, describe, threads: &threads, steps: &steps, source, held };
        let in_words = |doubt| match doubt {
            Doubt::Stub(part) => self.doubt_about_stub(part),
            Doubt::UnknownCall(callee) => narrator.doubt_about(callee),

            Doubt::HangsAlways => HANGS_ALWAYS.to_owned(),
            Doubt::OpenCycle => INVERSION.to_owned(),
        };
        let doubts = witness.doubts().map(in_words).collect();
        let wider = held.map(|held| {
            let ends = [witness.source(), witness.sink()].map(|end| end.thread);
            let other = if ends[0] == witness.events[held].thread { ends[1] } else { ends[0] };
            Cause::of_section(rule, &steps[held].stack, witness.threads[other])
        });
        Found {
            cause: self.cause(rule, witness),
            wider,
            is_consequence: false,
            finding: narrator.finding(account, doubts),
        }
    }

    fn cause(&self, rule: &'static Rule, witness: &Witness) -> Cause {
        if !has_topic(witness.fault) {
            let [source, sink] = [witness.source(), witness.sink()]
                .map(|event| (self.thread_at(witness.threads[event.thread]), sites(event)));
            let starts_sink = |event: &&Event| {
                event.thread == witness.source().thread
                    && event.verb == Verb::Starts(witness.sink().thread)
            };
            let spawn = witness.events.iter().find(starts_sink).map(sites).unwrap_or_default();
            let (source, sink) = ((source.0, &source.1[..]), (sink.0, &sink.1[..]));
            return Cause::new(self.analysis, rule, source, sink, &spawn);
        }
        let field = |&Topic { place, pointer, within }: &Topic| {
            let body = self.analysis.pointers.code.function(place.function);
            Field::new(self.analysis, body.definition(pointer), within)
        };
        let fields = witness.topics.iter().map(field);
        Cause::of_topic(
            rule,
            [fields.clone().min(), fields.max()].map(|field| field.unwrap_or(Field::Unknown)),
        )
    }

    fn show_outside_wrappers(&self, event: &Event, deed: &mut Deed, narrator: &mut Narrator<'_>) {
        use Verb::*;
        let stack = sites(event);
        let is_on_lock =
            matches!(event.verb, Locks | Unlocks | Waits | Signals | Initialises | Destroys);
        if stack.len() != deed.stack.len() {
            return;
        }
        let (outside, pointer) = shown(self.analysis, stack.clone(), event.pointer);
        deed.stack.truncate(outside.len());
        deed.pointer = pointer;
        if is_on_lock {
            let name = name_of_lock(self.analysis, stack, event.pointer);
            narrator.names.extend(name.map(|name| (deed.stack.clone(), name)));
        }
    }

    /// The first abstract thread that starts at the function.
    fn thread_at(&self, entry: SymbolId) -> AbstractThreadId {
        let to = &self.analysis.pointers.to;
        to.abstract_threads
            .ids()
            .find(|&id| to.clones[to.abstract_threads[id].entry].function == entry)
            .unwrap_or(AbstractThreadId(0))
    }

    /// What happens inside the program's own allocator is shown at the call of that, unless there is only one.
    fn deed(&self, event: &Event) -> Deed {
        let pointers = &self.analysis.pointers;
        let stack = event.stack.iter().map(|place| place.instruction()).collect();
        let mut deed = Deed {
            thread: event.thread,
            verb: event.verb,
            stack,
            pointer: event.pointer,
            is_stuck: event.is_stuck,
        };
        let mut wrappers = event
            .stack
            .iter()
            .enumerate()
            .skip(1)
            .filter(|(_, place)| self.shared_wrappers().contains(&place.function))
            .filter_map(|(depth, place)| Some((depth, pointers.to.wrapper(place.function)?)));
        if let Some((depth, wrapper)) = wrappers.next() {
            deed.stack.truncate(depth);
            let (function, call) = deed.stack[depth - 1];
            deed.pointer = match (pointers.code.function(function).op(call), wrapper.argument()) {
                (Op::Call { arguments, .. }, Some(freed)) if event.verb != Verb::Allocates => {
                    argument(arguments, freed)
                }
                _ => canary_ir::Operand::Value(call),
            };
        }
        deed
    }

    /// The program's own allocators, but for those with just one call.
    fn shared_wrappers(&self) -> &FxHashSet<SymbolId> {
        let pointers = &self.analysis.pointers;
        self.shared_wrappers.get_or_init(|| {
            let mut counts = FxHashMap::<SymbolId, usize>::default();
            for (_, callee) in pointers.code.bodies().flat_map(|(_, body)| body.direct_calls()) {
                *counts.entry(callee).or_default() += 1;
            }
            let is_shared = |function: &SymbolId| {
                pointers.to.wrapper(*function).is_some() && counts.get(function) != Some(&1)
            };
            pointers.code.program.symbols.ids().filter(is_shared).collect()
        })
    }

    fn doubt_about_stub(&self, part: Part) -> String {
        let code = &self.analysis.pointers.code;
        let (what, value) = match part {
            Part::Call(_, value) => ("call", value),
            Part::Store(_, value) => ("counter", value),
            Part::Guess(_, value) => ("arithmetic", value),
            Part::Loop(function, id) => {
                let header =
                    code.function(function).blocks[code.shape(function).loops[id].header].values();
                ("loop", header.last().unwrap_or(canary_ir::ValueId(0)))
            }
        };
        let frame = frames_of(code.program, &[(part.function(), value)], false).swap_remove(0);
        let flaw =
            if let Part::Guess(..) = part { "can only be guessed" } else { "was too long to run" };
        format!(
            "it depends on the {what} at line {} in `{}`, which {flaw}",
            frame.line, frame.function
        )
    }
}

/// Whether the other comes only after the race: that of a critical section which ends too early, or of a pointer.
fn is_cause(race: &Witness, other: &Witness) -> bool {
    let is_blamed = |end: &Event| {
        end.stack.last().is_some_and(|place| other.follows_from.contains(&place.instruction()))
    };
    race.fault == Fault::DataRace
        && race.is_evidence()
        && [race.source(), race.sink()].into_iter().any(is_blamed)
}

/// The entries of a thread that tears down and of one that it has left running, if a race is one more sign of
/// that. The write of a flag that asks the thread to end is none, since no join could come before it.
fn missing_join(searched: &Searched, race: &Witness) -> Option<[SymbolId; 2]> {
    let entries =
        |witness: &Witness, ends: [&Event; 2]| ends.map(|end| witness.threads[end.thread]);
    let tears_down = |pair: [SymbolId; 2]| {
        let is_early = |fault| {
            matches!(
                fault,
                Fault::UseAfterFree
                    | Fault::UseAfterScope
                    | Fault::Misuse(Misuse::UsedAfterDestroy)
            )
        };
        let mut early =
            searched.witnesses.iter().filter(|each| is_early(each.fault) && each.is_evidence());
        pair[0] != pair[1] && early.any(|each| entries(each, [each.source(), each.sink()]) == pair)
    };
    if race.fault != Fault::DataRace {
        return None;
    }
    [[race.source(), race.sink()], [race.sink(), race.source()]].into_iter().find_map(|ends| {
        let (pair, access) = (entries(race, ends), ends[0].stack.last()?.instruction());
        (searched.may_follow_end(access, pair[1]) && tears_down(pair)).then_some(pair)
    })
}

/// Whether the fault is grouped by its memory or its locks. One early teardown destroys many locks, as it
/// frees many objects, and so those faults are grouped by the function that tears down.
fn has_topic(fault: Fault) -> bool {
    fault.is_hazard() && fault != Fault::Misuse(Misuse::UsedAfterDestroy)
}

fn sites(event: &Event) -> Vec<Site> {
    event
        .stack
        .iter()
        .filter_map(|place| Some(Site { clone: place.clone?, value: place.value }))
        .collect()
}
