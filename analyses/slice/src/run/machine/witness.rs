//! Makes a witness of each fault that a run has met: the steps to show, and the stubs that it leans on.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use canary_ir::SymbolId;
use canary_pointers::points_to::{Origin, Site};
use fixedbitset::FixedBitSet;
use rustc_hash::FxHashSet;

use super::Machine;
use super::faults::Met;
use super::guesses::Guess;
use crate::run::fault::Fault;
use crate::run::memory::{Address, START, Storage};
use crate::run::outcome::{Choice, Loads, Topic, Witness};
use crate::run::point::{Part, Point};
use crate::run::replay::Replay;
use crate::run::stubs::{Answer, Lean, Stub, Taken};
use crate::run::trace::{Event, Note, ThreadId, Verb};

/// How many of its last notes each of the two threads shows in a witness.
const NOTES_EACH: usize = 4;

/// A part that a fault leans on, with its time and its thread.
type Reliance = (Part, u32, ThreadId);

impl Met {
    fn threads(&self) -> impl Iterator<Item = ThreadId> {
        [&self.source, &self.sink].into_iter().chain(&self.stuck).map(|note| note.thread)
    }

    fn involves(&self, thread: ThreadId) -> bool {
        self.threads().any(|own| own == thread)
    }
}

impl Machine<'_> {
    pub(super) fn witnesses(&self) -> Vec<Witness> {
        // A handler interrupts a thread, and the report has no way to show that.
        let is_shown = |met: &&Met| {
            (met.is_race || met.is_handed) && !met.threads().any(|id| self.threads[id].is_handler)
        };
        let all = self.faults.met.iter().chain(&self.faults.hazards);
        let edges = LazyCell::new(|| Arc::new(self.out.coverage.clone()));
        let choices = LazyCell::new(|| Arc::<[Choice]>::from(&self.branches.taken[..]));
        all.filter(is_shown)
            .map(|met| self.witness(met, Arc::clone(&edges), Arc::clone(&choices)))
            .collect()
    }

    /// Whether the stub could have kept the run from the fault, by what it would have done to the cell.
    fn is_doubtful(&self, lean: &Lean, met: &Met) -> bool {
        let stub = self.stubs.get(lean.stub);
        let is_shared = self.memory[lean.cell.object].is_published;
        let is_contended = is_shared
            && (lean.crosses_threads || self.sharing.is_written_by_another(lean.cell, stub.thread));
        match lean.taken {
            Taken::Pointer(target) => is_contended || Some(target.object) == met.object,
            Taken::Input(variable) => {
                // Even a thread's own cell may say that there is another thread to wait for, or a lock to take.
                let may_tell = self.memory[lean.cell.object].audience.meets(stub.others)
                    || (self.has_route()
                        && self.threads.get(1).is_some_and(|first| first.started < lean.time))
                    || (met.fault.is_hazard() && met.source.thread == met.sink.thread);
                let is_changed = may_tell && self.inputs.has_changed(variable);
                // Nothing was in an object before the stub that has made it, not even its count of references.
                let object = lean.cell.object;
                let is_invented = self.memory[object].storage == Storage::Foreign
                    && (Some(object) == met.object
                        || self.sharing.is_used_by_another(object, stub.thread));
                // A detour may have left out the very code that sets up what the threads go by, or parted a count from its copy.
                let is_stale = lean.old.is_some_and(|(old, then)| self.inputs.current(old) != then);
                let is_unsettled =
                    self.has_route() && (is_stale || self.sharing.is_read_by_a_worker(lean.cell));
                (is_contended || is_changed || is_invented || is_unsettled)
                    && self.inputs.has_decided_a_branch(variable)
            }
        }
    }

    /// Whether the stub may have used a lock that orders the ends of a race, or one that the fault is about.
    fn hides_locks(&self, stub: &Stub, met: &Met) -> bool {
        let Some(clone) = stub.locker else { return false };
        let analysis = self.subject.analysis;
        let may_use = |(Note { place, pointer, .. }, _): &(Note, Address)| {
            let cells = place.clone.map_or(&[][..], |at| analysis.pointers.to.of(at, *pointer));
            let used = &analysis.summaries.of(clone).synchronises;
            cells.is_empty() || cells.iter().any(|cell| used.contains(cell.0))
        };
        let start = met.shown.iter().fold(met.source.time, |start, note| start.min(note.time));
        let may_keep_lock = || {
            met.involves(stub.thread)
                && matches!(stub.part, Part::Call(..))
                && self.subject.effects.balance.may_only_gain(clone)
        };
        let is_relevant = match met.fault {
            Fault::DataRace => stub.time > start || may_keep_lock(),
            _ if met.source.thread == met.sink.thread => met.topics.iter().any(may_use),
            _ => stub.time > start && met.topics.iter().any(may_use),
        };
        // A thread that unlocks what it does not hold may have taken that in any of its stubs.
        is_relevant || (self.threads[stub.thread].has_strayed && met.involves(stub.thread))
    }

    /// Those that lie in no load.
    fn other_doubts(&self, met: &Met) -> Vec<Reliance> {
        let mut doubts = self.faults.shortened.clone();
        if met.fault.is_hazard() {
            let stubs = self.stubs.all().iter().filter(|stub| self.hides_locks(stub, met));
            doubts.extend(stubs.map(|stub| (stub.part, stub.time, stub.thread)));
        }
        if met.fault == Fault::DataRace {
            let is_raced = |object| met.topics.iter().any(|topic| topic.1.object == object);
            let choosers = self.hazards.selected.iter().filter(|each| is_raced(each.0));
            let stubs = choosers.map(|each| self.stubs.get(each.1));
            doubts.extend(stubs.map(|stub| (stub.part, stub.time, stub.thread)));
            let guesses = self
                .guesses
                .places
                .iter()
                .filter(|each| is_raced(each.0))
                .map(|each| self.guesses.all[each.1]);
            doubts.extend(guesses.map(|guess| (guess.part, guess.time, guess.thread)));
        }
        if met.fault.is_hang() {
            // A thread may wait for just the work that a jump or an early end of a loop has left out.
            let hurried = self
                .out
                .shortened
                .iter()
                .chain(&self.detours.skipped_set_ups)
                .copied()
                .chain(self.counters.jumped());
            doubts.extend(hurried.map(|part| (part, 0, met.sink.thread)));
        }
        doubts.retain(|doubt| doubt.1 <= met.end);
        doubts
    }

    fn witness(&self, met: &Met, edges: Arc<FixedBitSet>, choices: Arc<[Choice]>) -> Witness {
        let Met { fault, source, sink, .. } = *met;
        let is_leant_on = |lean: &&Lean| {
            lean.time <= met.end
                && self.is_doubtful(lean, met)
                && !self.plan.harmless.contains(&lean.load)
        };
        let [mut doubtful_loads, mut changed_loads] = [Loads::new(), Loads::new()];
        let mut doubts = self.other_doubts(met);
        for lean in self.stubs.leans.iter().filter(is_leant_on) {
            let Stub { part, time, thread, .. } = self.stubs.get(lean.stub);
            doubts.push((part, time, thread));
            doubtful_loads.entry(part).or_default().insert(lean.load);
            if matches!(lean.taken, Taken::Input(variable) if self.inputs.has_changed(variable)) {
                changed_loads.entry(part).or_default().insert(lean.load);
            }
        }
        let answers = self.stubs.results.iter().filter(|each| self.may_have_heard(each.stub)).map(
            |&Answer { stub, variable, point }| {
                let Stub { part, time, thread, .. } = self.stubs.get(stub);
                Guess { variable, point, part, time, thread }
            },
        );
        for Guess { variable, point, part, time, thread } in
            answers.chain(self.guesses.all.iter().copied())
        {
            if time <= met.end
                && self.inputs.has_decided_a_branch(variable)
                && !self.plan.harmless.contains(&point)
            {
                doubts.push((part, time, thread));
                doubtful_loads.entry(part).or_default().insert(point);
            }
        }
        let mut bystanders = BTreeMap::new();
        for &(_, time, thread) in doubts.iter().filter(|doubt| !met.involves(doubt.2)) {
            let first = bystanders.entry(thread).or_insert(time);
            *first = time.min(*first);
        }
        let mut leans_on = Vec::from_iter(doubts.into_iter().map(|doubt| doubt.0));
        leans_on.sort_unstable();
        leans_on.dedup();
        let notes = self.steps_to(met);
        let index_of = |wanted: Note| notes.iter().position(|note| note.is(&wanted));
        let event = |note: &Note| Event {
            is_stuck: met.stuck.iter().any(|stuck| stuck.is(note)),
            ..self.trace.event(note)
        };
        let end = met.late_store.map_or(met.end, |store| store.time.max(sink.time));
        let slot = match (fault, met.object) {
            (Fault::UseAfterScope, Some(slot)) => Some(self.memory[slot].birth.place.instruction()),
            _ => None,
        };
        let gaps = self.hazards.gaps.iter().filter(|(_, gap)| gap.time < met.end);
        Witness {
            fault,
            is_race: met.is_race,
            culprit: slot.or(met.late_store.map(|store| store.place.instruction())),
            threads: self.entries.iter().map(|entry| entry.0).collect(),
            source: index_of(source).unwrap_or(0),
            events: notes.iter().map(event).collect(),
            leans_on,
            drifted: self.inputs.drifted(),
            doubtful_loads,
            changed_loads,
            bystanders,
            replay: Arc::new(Replay::until(&self.cues, end, self.plan.patience)),
            edges,
            unknown_call: self.unknown_call(met),
            choices,
            hangs_always: false,
            plan: None,
            gaps: gaps.map(|(&unlock, &gap)| (unlock, gap)).collect(),
            follows_from: self.racing_loads_before(met),
            reversal: met.reversal,
            deciding_loads: (fault.is_hang() && !self.hazards.has_given_away)
                .then(|| self.deciding_loads()),
            topics: met.topics.iter().map(|&(note, at)| self.topic(note, at)).collect(),
            held: met.held.and_then(index_of),
        }
    }

    /// A race on a pointer may give two threads one object, and then they race on all of its fields.
    fn racing_loads_before(&self, met: &Met) -> Vec<canary_flow::Instruction> {
        if met.fault != Fault::DataRace {
            return Vec::new();
        }
        let objects = met.topics.iter().map(|topic| topic.1.object);
        let keys = objects
            .flat_map(|object| [met.source.thread, met.sink.thread].map(|thread| (thread, object)));
        let loads = keys.filter_map(|key| self.hazards.found_by_races.get(&key));
        loads.filter(|load| load.1 < met.sink.time).map(|load| load.0).collect()
    }

    fn deciding_loads(&self) -> FxHashSet<Point> {
        let has_decided = |lean: &&Lean| matches!(lean.taken, Taken::Input(variable) if self.inputs.has_decided_a_branch(variable));
        self.stubs.leans.iter().filter(has_decided).map(|lean| lean.load).collect()
    }

    /// Such a function may synchronise if both threads give it one object, or may wait until the faulting
    /// one is free. It may also use a lock that it is given.
    fn unknown_call(&self, met: &Met) -> Option<SymbolId> {
        let (source, sink) = (met.source.thread, met.sink.thread);
        let may_matter = |(at, (_, threads)): &(&Address, &(SymbolId, Vec<ThreadId>))| {
            let may_order = threads.contains(&source)
                && source != sink
                && (threads.contains(&sink) || Some(at.object) == met.object);
            let has_lock = met.fault != Fault::DataRace
                && met.topics.iter().any(|topic| topic.1.object == at.object);
            may_order || has_lock
        };
        self.faults.given_away.iter().filter(may_matter).map(|given| given.1.0).min()
    }

    fn topic(&self, Note { place, pointer, .. }: Note, at: Address) -> Topic {
        let (to, object) = (&self.subject.analysis.pointers.to, &self.memory[at.object]);
        let maker = || {
            let stack = self.trace.event(&object.birth).stack;
            let inner = stack.iter().skip(1).position(|at| to.wrapper(at.function).is_some());
            let made = match object.storage {
                Storage::Heap => stack[inner.unwrap_or(stack.len() - 1)],
                _ => object.birth.place,
            };
            Some(Site { clone: made.clone?, value: made.value })
        };
        let origin = match object.storage {
            Storage::Global(symbol) => Some(Origin::Symbol(symbol)),
            Storage::Heap => maker().map(Origin::Heap),
            Storage::Stack => maker().map(Origin::Stack),
            _ => None,
        };
        let offset = i64::from(at.offset) - i64::from(START);
        let within = origin.and_then(|origin| Some((to.object(origin)?, offset)));
        Topic { place, pointer, within }
    }

    /// The object's allocation, the spawns of the threads, the last synchronisation of the two ends, and those.
    fn steps_to(&self, met: &Met) -> Vec<Note> {
        let Met { source, sink, object, .. } = *met;
        let earlier = || self.trace.notes().iter().rev().filter(|note| note.time < met.end);
        let birth = object
            .map(|object| self.memory[object].birth)
            .filter(|birth| birth.verb == Verb::Allocates && birth.time != source.time);
        let mut notes = Vec::from_iter(birth.into_iter().chain([source]));
        notes.extend(met.stuck.iter().chain(&met.shown).chain(&met.held));
        let mut threads = Vec::from_iter(
            notes.iter().chain(&met.late_store).chain([&sink]).map(|note| note.thread),
        );
        for note in earlier() {
            if matches!(note.verb, Verb::Starts(child) if threads.contains(&child)) {
                threads.push(note.thread);
                notes.push(*note);
            }
        }
        for end in [source, sink] {
            let is_before = |note: &&Note| note.thread == end.thread && note.time < end.time;
            let is_step = |note: &&Note| !matches!(note.verb, Verb::Starts(_));
            // A critical section that is over says nothing of a race, unless it may be the one that has ended too early.
            let lacks_lock = met.held.is_some_and(|held| held.thread != end.thread);
            let matters = |&(age, note): &(usize, &Note)| match note.verb {
                Verb::Unlocks if lacks_lock && age == 0 => true,
                Verb::Locks | Verb::Unlocks => met.fault != Fault::DataRace,
                _ => true,
            };
            let last = earlier().filter(is_before).filter(is_step).take(NOTES_EACH);
            notes.extend(last.enumerate().filter(matters).map(|(_, note)| note));
        }
        notes.retain(|note| !note.is(&sink));
        notes.sort_by_key(|note| note.time);
        notes.dedup_by(|one, other| one.is(other));
        notes.extend(met.late_store);
        notes.push(sink);
        notes
    }
}
