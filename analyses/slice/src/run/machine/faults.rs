//! The faults that a run meets, and which of them are evidence of a bug between threads.

use std::collections::BTreeMap;
use std::sync::Arc;

use canary_ir::{Operand, SymbolId, Type};
use canary_models::Taint;
use rustc_hash::FxHashMap;

use super::{Flow, Machine, STOPPED, Stop};
use crate::run::inputs::Value;
use crate::run::memory::{Address, ObjectId, START, Storage, UNSET};
use crate::run::outcome::{Fault, Loads, Witness};
use crate::run::plan::Part;
use crate::run::replay::Replay;
use crate::run::stubs::{Lean, Stub, Taken};
use crate::run::trace::{Note, ThreadId, Verb};

/// An address this near to null, or to an unset pointer, has come from that.
const NEAR: u64 = 1 << 24;
/// How many of its last notes each of the two threads shows in a witness.
const NOTES_EACH: usize = 4;

/// Where a bad pointer or tainted data came from.
#[derive(Clone, Copy)]
struct Origin {
    note: Note,
    /// The shared cell that a bad pointer was last loaded from.
    cell: Option<Address>,
    taint: Option<Taint>,
    /// Whether an input has chosen that cell, which may then lie past the end of its array.
    is_guessed: bool,
    /// Whether the null has replaced a pointer, and is not just what its cell starts with.
    clears: bool,
}

struct Met {
    fault: Fault,
    source: Note,
    sink: Note,
    object: Option<ObjectId>,
    /// False for a bad pointer that no other thread is yet known to clear or set.
    is_race: bool,
    /// Whether that has come from another thread.
    is_handed: bool,
    /// The cell that it was loaded from. It races once another thread sets that.
    cell: Option<Address>,
    /// The store that has done so.
    late_store: Option<Note>,
}

#[derive(Default)]
pub struct Faults {
    origins: Vec<Origin>,
    met: Vec<Met>,
    /// Whether a faulting thread's locks were opened, so that later faults are not real.
    is_epilogue: bool,
    /// The parts that every later fault leans on, each with its time and its thread.
    shortened: Vec<(Part, u32, ThreadId)>,
    /// The last store to each shared pointer, which another thread may have loaded just before.
    last_set: FxHashMap<Address, Note>,
    /// For each address that was given to a function without a body: the function, and the threads.
    given_away: FxHashMap<Address, (SymbolId, Vec<ThreadId>)>,
}

impl Faults {
    pub fn has_any(&self) -> bool {
        self.met.iter().any(|met| met.is_race || met.cell.is_some())
    }

    pub fn has_race(&self) -> bool {
        self.met.iter().any(|met| met.is_race)
    }

    fn add_origin(&mut self, origin: Origin) -> u32 {
        self.origins.push(origin);
        self.origins.len() as u32
    }

    fn origin(&self, value: Value) -> Option<Origin> {
        self.origins.get((value.origin as usize).checked_sub(1)?).copied()
    }

    pub fn has_cleared(&self, null: Value) -> bool {
        self.origin(null).is_some_and(|origin| origin.clears)
    }

    pub fn note_given_away(&mut self, at: Address, callee: SymbolId, thread: ThreadId) {
        let (_, threads) = self.given_away.entry(at).or_insert((callee, Vec::new()));
        if !threads.contains(&thread) {
            threads.push(thread);
        }
    }

    fn add(&mut self, met: Met) {
        self.met.extend((!self.is_epilogue).then_some(met));
    }
}

impl Machine<'_> {
    pub(super) fn note_shortened(&mut self, part: Part) {
        self.faults.shortened.push((part, self.now, self.me.id));
    }

    /// The running instruction stores a pointer in a shared cell.
    pub(super) fn note_pointer_set(&mut self, at: Address, pointer: Operand) {
        let store = self.note(Verb::HasYetToSet, pointer);
        for met in
            self.faults.met.iter_mut().filter(|met| {
                !met.is_race && met.cell == Some(at) && met.sink.thread != store.thread
            })
        {
            (met.is_race, met.late_store) = (true, Some(store));
        }
        if self.has_threads() {
            self.faults.last_set.insert(at, store);
        }
    }

    /// A null that remembers this store.
    pub(super) fn trace_null_store(&mut self, pointer: Operand, clears: bool) -> Value {
        let origin = Origin {
            note: self.note(Verb::SetsNull, pointer),
            cell: None,
            taint: None,
            is_guessed: false,
            clears,
        };
        Value::default().with_origin(self.faults.add_origin(origin))
    }

    /// Makes a null or unset pointer remember the shared cell that it has been loaded from.
    pub(super) fn trace_bad_pointer(
        &mut self,
        cell: Address,
        value: Value,
        is_guessed: bool,
    ) -> Value {
        let mut birth = self.memory[cell.object].birth;
        if let Operand::Symbol(_, offset) = &mut birth.pointer {
            *offset = i64::from(cell.offset) - i64::from(START);
        }
        let note = self.faults.origin(value).map_or(birth, |origin| origin.note);
        value.with_origin(self.faults.add_origin(Origin {
            note,
            cell: Some(cell),
            taint: None,
            is_guessed,
            clears: self.faults.has_cleared(value),
        }))
    }

    /// The origin of data that this call gives.
    pub(super) fn trace_taint(&mut self, taint: Taint) -> u32 {
        let note = self.note(Verb::Calls, Operand::Undefined);
        self.faults.add_origin(Origin {
            note,
            cell: None,
            taint: Some(taint),
            is_guessed: false,
            clears: false,
        })
    }

    pub(super) fn taint_at(&self, at: Address) -> Option<(u32, Taint)> {
        let value = self.memory[at.object].piece(at.offset, at.offset + 1).value;
        Some((value.origin, self.faults.origin(value)?.taint?))
    }

    pub(super) fn meet_taint(&mut self, origin: u32, pointer: Operand) {
        let (source, sink) =
            (self.faults.origins[origin as usize - 1].note, self.note(Verb::Reads, pointer));
        if source.thread != sink.thread
            && !self.faults.met.iter().any(|met| met.sink.place == sink.place)
        {
            self.faults.add(Met {
                fault: Fault::TaintFlow,
                source,
                sink,
                object: None,
                is_race: true,
                is_handed: false,
                cell: None,
                late_store: None,
            });
        }
    }

    /// Whether a callee might fault on one of these, so that no stub should stand for it.
    pub(super) fn is_any_bad(&self, arguments: &[Value]) -> bool {
        let is_bad = |&value: &Value| match self.memory.address(self.inputs.current(value)) {
            Some(at) => {
                self.memory[at.object].is_published && self.memory[at.object].death.is_some()
            }
            None => value.bits == UNSET && value.origin != 0,
        };
        self.has_threads() && arguments.iter().any(is_bad)
    }

    /// A bad pointer races if another thread cleared it while this one was alive, or else if another thread
    /// goes on to set it. Any other that comes from another thread is only *handed over*.
    pub(super) fn bad_pointer(&mut self, pointer: Operand, value: Value, verb: Verb) -> Stop {
        let fault = match value.bits {
            bits if bits.wrapping_add(NEAR) < 2 * NEAR => Fault::NullDereference,
            bits if bits.abs_diff(UNSET) < NEAR => Fault::UninitializedPointer,
            _ => return STOPPED,
        };
        let Some(Origin { note: source, cell, is_guessed, clears, .. }) = self.faults.origin(value)
        else {
            return STOPPED;
        };
        let is_cleared = cell.is_some()
            && clears
            && source.thread != self.me.id
            && source.time > self.me.started;
        let is_set_by_now = |cell: &Address| {
            let now = self.memory[cell.object].piece(cell.offset, cell.offset + 8).value;
            self.memory.address(now.bits).is_some()
                && self.sharing.is_written_by_another(*cell, self.me.id)
        };
        let set = cell.filter(is_set_by_now);
        let is_race = is_cleared || set.is_some();
        let late_store =
            set.filter(|_| !is_cleared).and_then(|cell| self.faults.last_set.get(&cell)).copied();
        self.faults.add(Met {
            fault,
            source,
            sink: self.note(verb, pointer),
            object: cell.map(|cell| cell.object),
            is_race,
            is_handed: !is_guessed && source.thread != self.me.id,
            cell,
            late_store,
        });
        if !is_race && cell.is_some() && !self.me.locks.is_empty() {
            self.faults.is_epilogue = true;
            self.drop_locks();
        }
        STOPPED
    }

    pub(super) fn meet_dead(&mut self, at: Address, pointer: Operand, verb: Verb) -> Flow {
        let value = self.get(pointer, Type::Pointer);
        if self.inputs.is_under_test(value) {
            return Ok(());
        }
        let object = &self.memory[at.object];
        let Some(&source) = object.death.as_deref() else { return Ok(()) };
        let fault = match (object.storage, verb) {
            (Storage::Stack, _) => Fault::UseAfterScope,
            (_, Verb::Frees) => Fault::DoubleFree,
            _ => Fault::UseAfterFree,
        };
        if source.thread != self.me.id
            || self.sharing.is_used_by_another(at.object, self.me.id)
            || object.birth.thread != self.me.id
        {
            self.faults.add(Met {
                fault,
                source,
                sink: self.note(verb, pointer),
                object: Some(at.object),
                is_race: true,
                is_handed: false,
                cell: None,
                late_store: None,
            });
        }
        Err(STOPPED)
    }

    pub(super) fn witnesses(&self) -> Vec<Witness> {
        // A handler interrupts a thread, and the report has no way to show that.
        let is_handler = |note: Note| self.threads[note.thread].is_handler;
        self.faults
            .met
            .iter()
            .filter(|met| met.is_race || met.is_handed)
            .filter(|met| !is_handler(met.source) && !is_handler(met.sink))
            .map(|met| self.witness(met))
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
                // Even a thread's own cell may say that there is another thread to wait for.
                let is_changed = self.memory[lean.cell.object].audience.meets(stub.others)
                    && self.inputs.has_changed(variable);
                (is_contended || is_changed) && self.inputs.has_decided_a_branch(variable)
            }
        }
    }

    fn witness(&self, met: &Met) -> Witness {
        let Met { fault, source, sink, .. } = *met;
        let leans = self
            .stubs
            .leans
            .iter()
            .filter(|lean| lean.time <= sink.time && self.is_doubtful(lean, met));
        let leans = leans.filter(|lean| !self.plan.harmless.contains(&lean.load));
        let [mut doubtful_loads, mut changed_loads] = [Loads::new(), Loads::new()];
        let mut doubts = Vec::from_iter(
            self.faults.shortened.iter().copied().filter(|each| each.1 <= sink.time),
        );
        for lean in leans {
            let Stub { part, time, thread, .. } = self.stubs.get(lean.stub);
            doubts.push((part, time, thread));
            doubtful_loads.entry(part).or_default().insert(lean.load);
            if matches!(lean.taken, Taken::Input(variable) if self.inputs.has_changed(variable)) {
                changed_loads.entry(part).or_default().insert(lean.load);
            }
        }
        let mut bystanders = BTreeMap::new();
        for &(_, time, thread) in
            doubts.iter().filter(|each| ![source.thread, sink.thread].contains(&each.2))
        {
            let first = bystanders.entry(thread).or_insert(time);
            *first = time.min(*first);
        }
        let mut leans_on = Vec::from_iter(doubts.into_iter().map(|doubt| doubt.0));
        leans_on.sort_unstable();
        leans_on.dedup();
        // Such a function may synchronise if both threads give it one object, or may wait until the faulting one is free.
        let may_order = |(at, (_, threads)): &(&Address, &(SymbolId, Vec<ThreadId>))| {
            threads.contains(&source.thread)
                && source.thread != sink.thread
                && (threads.contains(&sink.thread) || Some(at.object) == met.object)
        };
        let unknown = self.faults.given_away.iter().filter(may_order).map(|given| given.1);
        let notes = self.steps_to(met);
        let end = met.late_store.map_or(sink.time, |store| store.time.max(sink.time));
        let slot = met
            .object
            .filter(|_| fault == Fault::UseAfterScope)
            .map(|slot| self.memory[slot].birth.place.instruction());
        Witness {
            fault,
            is_race: met.is_race,
            culprit: slot.or(met.late_store.map(|store| store.place.instruction())),
            threads: self.entries.iter().map(|entry| entry.0).collect(),
            source: notes
                .iter()
                .position(|note| (note.time, note.verb) == (source.time, source.verb))
                .unwrap_or(0),
            events: notes.iter().map(|note| self.trace.event(note)).collect(),
            leans_on,
            doubtful_loads,
            changed_loads,
            bystanders,
            replay: Arc::new(Replay::until(&self.cues, end, self.plan.patience)),
            unknown_call: unknown.map(|given| given.0).min(),
        }
    }

    /// The object's allocation, the spawns of the two threads, their last synchronisation, and the two ends.
    fn steps_to(&self, met: &Met) -> Vec<Note> {
        let Met { source, sink, object, .. } = *met;
        let earlier = || self.trace.notes().iter().rev().filter(|note| note.time < sink.time);
        let birth = object
            .map(|object| self.memory[object].birth)
            .filter(|birth| birth.verb == Verb::Allocates && birth.time != source.time);
        let mut notes = Vec::from_iter(birth.into_iter().chain([source]));
        let mut threads = Vec::from_iter(
            notes.iter().chain(&met.late_store).chain([&sink]).map(|note| note.thread),
        );
        for note in earlier() {
            if matches!(note.verb, Verb::Starts(child) if threads.contains(&child)) {
                threads.push(note.thread);
                notes.push(*note);
            }
        }
        let is_step = |note: &&Note| !matches!(note.verb, Verb::Starts(_));
        let before_source =
            earlier().filter(|note| note.thread == source.thread && note.time < source.time);
        let before_sink = earlier().filter(|note| note.thread == sink.thread);
        notes.extend(before_source.filter(is_step).take(NOTES_EACH));
        notes.extend(before_sink.filter(is_step).take(NOTES_EACH));
        notes.sort_by_key(|note| note.time);
        notes.dedup_by_key(|note| (note.time, note.verb));
        notes.extend(met.late_store);
        notes.push(sink);
        notes
    }
}
