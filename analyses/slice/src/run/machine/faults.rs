//! The faults that a run meets, and which of them are evidence of a bug between threads.

use canary_ir::{Operand, SymbolId, Type};
use canary_models::Taint;
use rustc_hash::FxHashMap;

use super::{Flow, Machine, STOPPED, Stop};
use crate::run::fault::Fault;
use crate::run::inputs::Value;
use crate::run::memory::{Address, NEAR, ObjectId, START, Storage, UNSET};
use crate::run::outcome::Known;
use crate::run::plan::Hold;
use crate::run::point::Part;
use crate::run::trace::{Note, ThreadId, Verb};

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
    /// Whether the null has so far been only in memory that no other thread can get to.
    is_private: bool,
}

impl Origin {
    fn new(note: Note) -> Self {
        Self { note, cell: None, taint: None, is_guessed: false, clears: false, is_private: false }
    }
}

#[derive(Clone)]
pub struct Met {
    pub fault: Fault,
    pub source: Note,
    pub sink: Note,
    /// When the last thing happens that it needs.
    pub end: u32,
    pub object: Option<ObjectId>,
    /// False for a bad pointer that no other thread is yet known to clear or set.
    pub is_race: bool,
    /// Whether that has come from another thread.
    pub is_handed: bool,
    /// The cell that it was loaded from. It races once another thread sets that.
    pub cell: Option<Address>,
    /// The store that has done so.
    pub late_store: Option<Note>,
    /// What a race, a deadlock or a misuse is about, each with an instruction that goes there.
    pub topics: Vec<(Note, Address)>,
    /// The waits that never end, and where the locks of those were taken.
    pub stuck: Vec<Note>,
    pub shown: Vec<Note>,
    /// Where one end of a race has taken a lock.
    pub held: Option<Note>,
    /// For [`Witness::reversal`](crate::run::Witness).
    pub reversal: Option<Hold>,
}

impl Met {
    pub fn new(fault: Fault, source: Note, sink: Note) -> Self {
        Self {
            fault,
            source,
            sink,
            end: sink.time,
            object: None,
            is_race: true,
            is_handed: false,
            cell: None,
            late_store: None,
            topics: Vec::new(),
            stuck: Vec::new(),
            shown: Vec::new(),
            held: None,
            reversal: None,
        }
    }
}

#[derive(Clone, Default)]
pub struct Faults {
    origins: Vec<Origin>,
    pub met: Vec<Met>,
    /// The races, deadlocks and misuses. They stop no thread.
    pub hazards: Vec<Met>,
    /// Whether a faulting thread's locks were opened, so that later faults are not real.
    is_epilogue: bool,
    /// The parts that every later fault leans on, each with its time and its thread.
    pub shortened: Vec<(Part, u32, ThreadId)>,

    /// The last store to each shared pointer, which another thread may have loaded just before.
    last_set: FxHashMap<Address, Note>,
    /// For each address that was given to a function without a body: the function, and the threads.
    pub given_away: FxHashMap<Address, (SymbolId, Vec<ThreadId>)>,
}

impl Faults {
    pub fn has_any(&self) -> bool {
        self.met.iter().any(|met| met.is_race || met.cell.is_some())
    }

    /// Whether a replay has met what it was made for.
    pub fn has_answer(&self, known: &Known) -> bool {
        match known.only {
            Some(_) => !self.hazards.is_empty(),
            None => self.met.iter().any(|met| met.is_race),
        }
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

    pub fn add_hazard(&mut self, met: Met) {
        self.hazards.extend((!self.is_epilogue).then_some(met));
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
        let origin = Origin { clears, ..Origin::new(self.note(Verb::SetsNull, pointer)) };
        Value::default().with_origin(self.faults.add_origin(origin))
    }

    /// The same before the object is shared, as in a constructor. The solver names that store too,
    /// and one bug must not get a second source at the object's allocation.
    #[inline(never)]
    pub(super) fn trace_private_null_store(&mut self, pointer: Operand) -> Value {
        let origin = Origin { is_private: true, ..Origin::new(self.note(Verb::SetsNull, pointer)) };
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
            cell: Some(cell),
            is_guessed,
            clears: self.faults.has_cleared(value),
            ..Origin::new(note)
        }))
    }

    /// The origin of data that this call gives.
    pub(super) fn trace_taint(&mut self, taint: Taint) -> u32 {
        let note = self.note(Verb::Calls, Operand::Undefined);
        self.faults.add_origin(Origin { taint: Some(taint), ..Origin::new(note) })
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
            self.faults.add(Met::new(Fault::TaintFlow, source, sink));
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
        let Some(Origin { note: source, cell, is_guessed, clears, is_private: false, .. }) =
            self.faults.origin(value)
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
        let late_store = match set {
            Some(cell) if !is_cleared => self.faults.last_set.get(&cell).copied(),
            _ => None,
        };
        self.faults.add(Met {
            object: cell.map(|cell| cell.object),
            is_race,
            is_handed: !is_guessed && source.thread != self.me.id,
            cell,
            late_store,
            ..Met::new(fault, source, self.note(verb, pointer))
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
        let Some(source) = object.death_at(at.offset) else { return Ok(()) };
        let fault = match (object.storage, verb) {
            (Storage::Stack | Storage::Global(_), _) => Fault::UseAfterScope,
            (_, Verb::Frees) => Fault::DoubleFree,
            _ => Fault::UseAfterFree,
        };
        if source.thread != self.me.id
            || self.sharing.is_used_by_another(at.object, self.me.id)
            || object.birth.thread != self.me.id
        {
            self.faults.add(Met {
                object: Some(at.object),
                ..Met::new(fault, source, self.note(verb, pointer))
            });
        }
        Err(STOPPED)
    }
}
