//! One run of a program. Whoever drives it chooses which thread takes each turn.
//!
//! A thread stops before each [`Action`], and runs that instruction again when it is given its turn. So
//! no instruction changes anything before it has announced itself. A fault that a real process would
//! survive, as it does a use of freed memory, is noted and passed. Any other ends its thread alone, and
//! so does `exit`: the other threads could all have run just before it.

mod access;
mod action;
mod calls;
mod characters;
mod clocks;
mod contents;
mod deadlock;
mod events;
mod exits;
mod formats;
mod gates;
mod inputs;
mod instructions;
mod jumps;
mod library;
mod made_up;
mod objects;
mod order;
mod origins;
mod routines;
mod services;
pub mod sliced;
mod start;
mod strings;
mod sync;
mod threads;
mod time;
mod waits;

use std::collections::{BTreeMap, BTreeSet};

pub use action::{Action, Need, Span};
use canary_ir::{BlockId, Function, Operand, SymbolId, ValueId};
use canary_solve::Term;
use clocks::Clocks;
pub use events::{Address, Event};
use exits::{Exit, Handlers};
use gates::Gates;
use indexmap::IndexSet;
use inputs::Value;
pub use inputs::{Decision, Input, Inputs, Symbols};
use made_up::MadeUp;
use origins::Origins;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
pub use waits::{Number, Outcome, Waits};

use crate::fault::{Cut, Fault, FaultKind, Identity, Note, Site, StackId, Stacks, ThreadId, Verb};
use crate::hash_of;
use crate::image::{Image, Point};
use crate::memory::Memory;
use crate::races::{Clock, Shadow};

/// What a run is to look out for.
#[derive(Clone, Default)]
pub struct Setup {
    /// Plain accesses at these are actions. Those elsewhere are taken to race with nothing.
    pub points: BTreeSet<Point>,
    pub races: Races,
    /// Whether a wait may end without a signal, once in each thread.
    pub wakes_spuriously: bool,
    pub hashes_states: bool,
    /// Whether to note each action, and where each bad pointer has come from.
    pub narrates: bool,
    /// Whether the run is one that an input-covering schedule allows. Each [`Event`] then ends a turn, a signal wakes
    /// the thread that has slept longest, and a free races with an access that nothing orders before it.
    pub is_enforced: bool,
}

/// Which accesses are checked for races.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Races {
    #[default]
    None,
    AtPoints,
    All,
    /// Also gathers the [`Conflict`]s.
    AllAndConflicts,
}

/// Two accesses to one object that no spawn or join orders. Each has its site and its critical section.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Conflict {
    /// The instruction that has made the object, or else the global and no instruction.
    pub object: (SymbolId, Option<ValueId>),
    pub ends: [(Site, Option<Point>); 2],
}

/// What the runs of one search number alike, or gather together.
#[derive(Default)]
pub struct Tables {
    pub symbols: Symbols,
    pub stacks: Stacks,
    /// Each thread but the first, as its parent and how many that had started before it.
    pub lineage: IndexSet<(ThreadId, u32), FxBuildHasher>,
    pub cuts: BTreeSet<Cut>,
    /// The first place at which a thread did what a run cannot follow.
    pub unsupported: Option<StackId>,
    pub conflicts: FxHashSet<Conflict>,
    pub has_waited: bool,
}

impl Tables {
    /// The outermost first.
    pub fn unsupported_stack(&self) -> Vec<Site> {
        let mut stack =
            Vec::from_iter(self.unsupported.iter().flat_map(|&stack| self.stacks.sites(stack)));
        stack.reverse();
        stack
    }
}

/// Why a thread does not go on to its next instruction.
enum Stop {
    /// It goes on at once, wherever its frame now is.
    Moved,
    /// Its turn is over.
    Yields,
    Ends(Status),
    Cut(Cut),
}

type Flow<T = ()> = Result<T, Stop>;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Status {
    #[default]
    Unborn,
    Running,
    /// Until a signal, or until the last thread comes to its barrier.
    Asleep,
    Finished,
    /// It has ended the process, or has been given up.
    Stopped,
}

#[derive(Clone, Copy)]
struct Frame<'p> {
    function: SymbolId,
    body: &'p Function,
    block: BlockId,
    next: u32,
    /// Where its registers and its stack slots start, among those of the thread.
    registers: usize,
    slots: usize,
    /// The calls that lead to it, once that has been asked.
    callers: Option<StackId>,
    /// The address of its extra arguments.
    extras: u64,
    /// Whether its caller's instruction is run again when it returns.
    is_callback: bool,
}

#[derive(Clone, Default)]
struct Thread<'p> {
    id: ThreadId,
    entry: Option<SymbolId>,
    status: Status,
    pending: Action,
    /// The last is the one that runs.
    frames: Vec<Frame<'p>>,
    registers: Vec<Value>,
    /// What the last call has returned, and in the end what the thread has.
    results: Vec<Value>,
    slots: Vec<u64>,
    /// Stack slots that have ended without anything pointing at them.
    spare_slots: Vec<u64>,
    /// Its thread-local variables and its thread-specific values, by the address of their symbol or key.
    locals: BTreeMap<u64, Value>,
    /// Whether it is in the second half of a wait.
    is_waking: bool,
    slept_on: Option<Operand>,
    has_woken_spuriously: bool,
    has_stale_errno: bool,
    /// What each function that tells the time has last told it, or the thread that started it.
    times: BTreeMap<SymbolId, [Value; 2]>,
    /// The thread whose scope waits for it, and how many frames that had with the scope's.
    scope: Option<(ThreadId, usize)>,
    exit: Exit,
    /// How many atomic sections it is in.
    sections: u32,
    children: u32,
    inputs: u32,
    /// How many of its weak compare-exchanges could have failed for no reason. `None` once one has.
    weak_exchanges: Option<u32>,
    held: Vec<(u64, Note)>,
    last_turn: Option<usize>,
    /// The turn of another thread that has started it or woken it.
    cause: Option<usize>,
    clocks: Clocks,
    /// The sum of what it has added to the hash of the state.
    changes: u64,
    decided: FxHashSet<Term>,
}

/// All that a run has done. A copy goes on from the same place.
#[derive(Clone, Default)]
pub struct State<'p> {
    memory: Memory,
    threads: Vec<Thread<'p>>,
    gates: Gates,
    /// What an acquiring load of each atomic comes after.
    released: FxHashMap<u64, Clock>,
    shadow: Shadow,
    has_threads: bool,
    handlers: Handlers,
    made_up: MadeUp,
    /// What the functions that answer the same twice have answered, by their symbols and first arguments.
    answers: BTreeMap<(SymbolId, u64), Value>,
    environment: BTreeMap<Vec<u8>, Value>,
    /// The unusual inputs, if the run narrates.
    pub needs: Vec<Input>,
    /// The objects that stand for each object of the static analysis, in a run from a context.
    instances: Vec<(u32, u64)>,
    origins: Origins,
    decided: FxHashSet<Term>,
    pub symbolic_inputs: usize,
    pub steps: u64,
    /// Each thread that has had a turn, with how many it has had in a row.
    pub turns: Vec<(ThreadId, u32)>,
    pub turn_count: usize,
    /// The inputs that are not as usual, by their threads and their numbers in those.
    pub unusual: Vec<(ThreadId, u32, u64)>,
    pub decisions: Vec<Decision>,
    pub faults: Vec<Fault>,
    /// The points that race, and that the setup does not have.
    pub racing: BTreeSet<Point>,
    pub trace: Vec<Note>,
}

pub struct Machine<'r, 'p> {
    pub image: &'r Image<'p>,
    pub tables: &'r mut Tables,
    pub state: State<'p>,
    setup: &'r Setup,
    inputs: &'r Inputs,
    /// The functions that have one of the setup's points.
    watched: Vec<bool>,
    most_steps: u64,
    /// The work of hashing and of finding races, in steps. A replay does less of it.
    pub effort: u64,
    /// The thread whose turn it is, and where its registers start.
    me: Thread<'p>,
    base: usize,
    is_granted: bool,
    /// Whether an access by the running function may be an action or a race.
    is_watching: bool,
    /// How many times the thread has gone round a loop in this turn.
    laps: u32,
    /// The function that makes up the inputs which are made now, unless they are real ones.
    maker: Option<SymbolId>,
}

impl<'r, 'p> Machine<'r, 'p> {
    /// Goes on from `state`, or else starts the program.
    pub fn new(
        image: &'r Image<'p>,
        setup: &'r Setup,
        inputs: &'r Inputs,
        tables: &'r mut Tables,
        state: Option<State<'p>>,
        most_steps: u64,
    ) -> Self {
        let functions: FxHashSet<_> = setup.points.iter().map(|point| point.function).collect();
        let watched =
            image.namesakes.values().iter().map(|each| functions.contains(each)).collect();
        let is_new = state.is_none();
        let mut machine = Self {
            image,
            tables,
            state: state.unwrap_or_default(),
            setup,
            inputs,
            watched,
            most_steps,
            effort: 0,
            me: Thread::default(),
            base: 0,
            is_granted: false,
            is_watching: false,
            laps: 0,
            maker: None,
        };
        if is_new {
            let started = machine.start();
            machine.suspend(started.err().unwrap_or(Stop::Yields));
        }
        machine
    }

    pub fn thread_ids(&self) -> std::ops::Range<ThreadId> {
        0..self.state.threads.len()
    }

    pub fn entry_of(&self, thread: ThreadId) -> Option<SymbolId> {
        self.state.threads[thread].entry
    }

    pub fn is_out_of_steps(&self) -> bool {
        self.is_past(self.most_steps)
    }

    pub fn is_past(&self, step: u64) -> bool {
        self.state.steps + self.effort >= step
    }

    /// What the thread does next, unless it has ended or only another thread can wake it.
    pub fn pending(&self, thread: ThreadId) -> Option<&Action> {
        let own = self.state.threads.get(thread)?;
        let is_ready = match own.pending.need {
            Need::End(other) => self.state.threads[other].status == Status::Finished,
            _ => true,
        };
        (own.status == Status::Running && is_ready).then_some(&own.pending)
    }

    pub fn is_enabled(&self, thread: ThreadId) -> bool {
        self.pending(thread).is_some_and(|action| action.need.is_met(|gate| self.opening(gate)))
    }

    /// The turn of another thread that the pending action has waited for.
    pub fn cause(&self, thread: ThreadId) -> Option<usize> {
        match self.state.threads[thread].pending.need {
            Need::End(other) => self.state.threads[other].last_turn,
            _ => self.state.threads[thread].cause,
        }
    }

    pub fn functions_of(&self, thread: ThreadId) -> impl Iterator<Item = SymbolId> {
        self.state.threads[thread].frames.iter().map(|frame| frame.function)
    }

    /// Gives an enabled thread its turn.
    pub fn advance(&mut self, thread: ThreadId) {
        match self.state.turns.last_mut() {
            Some((last, count)) if *last == thread => *count += 1,
            _ => self.state.turns.push((thread, 1)),
        }
        self.me = std::mem::take(&mut self.state.threads[thread]);
        (self.me.last_turn, self.me.cause) = (Some(self.state.turn_count), None);
        self.state.turn_count += 1;
        (self.is_granted, self.laps) = (self.me.pending.point.is_some(), 0);
        self.focus();
        let stop = self.interpret();
        self.suspend(stop);
    }

    fn suspend(&mut self, stop: Stop) {
        match stop {
            Stop::Moved | Stop::Yields => {}
            Stop::Ends(status) => self.me.status = status,
            Stop::Cut(cut) => {
                self.tables.cuts.insert(cut);
                if cut == Cut::Unsupported
                    && self.tables.unsupported.is_none()
                    && !self.me.frames.is_empty()
                {
                    self.tables.unsupported = Some(self.stack_at(self.site()));
                }
                self.me.status = Status::Stopped;
            }
        }
        if self.me.sections > 0 && self.me.status == Status::Stopped {
            self.end_section();
        }
        let id = self.me.id;
        self.state.threads[id] = std::mem::take(&mut self.me);
    }

    /// What the thread has changed, and where it is. The sum over all threads is the hash of the state.
    pub fn fingerprint(&self, thread: ThreadId) -> u64 {
        let own = &self.state.threads[thread];
        let flags = [own.is_waking, own.has_woken_spuriously, own.has_stale_errno].map(u64::from);
        let mut words = vec![thread as u64, own.status as u64, own.pending.point.is_some().into()];
        words.extend(flags.into_iter().chain(own.locals.values().map(Value::identity)));
        words.push(own.sections.into());
        words.extend(own.exit.words());
        if own.status == Status::Finished {
            words.extend(own.results.iter().map(Value::identity));
        }
        if own.status != Status::Stopped {
            for frame in own.frames.iter() {
                let live =
                    self.image.liveness(frame.function).at(frame.body, frame.block, frame.next);
                words.extend([frame.function.0, frame.block.0, frame.next].map(u64::from));
                words.extend(
                    live.iter()
                        .map(|value| own.registers[frame.registers + value as usize].identity()),
                );
            }
        }
        own.changes.wrapping_add(hash_of(words))
    }

    pub fn identity(&self, fault: &Fault) -> Identity {
        // Only a replay follows a bad pointer back.
        let is_traced =
            !matches!(fault.kind, FaultKind::NullDereference | FaultKind::UninitializedPointer);
        let site = |note: Note| self.image.user_site(&self.tables.stacks, note.stack);
        let source = if is_traced { fault.source.map(site) } else { None };
        (fault.kind, source, site(fault.sink))
    }

    fn is_hashing(&self) -> bool {
        self.setup.hashes_states && self.state.has_threads
    }

    fn add_to_hash(&mut self, hash: u64) {
        self.me.changes = self.me.changes.wrapping_add(hash);
    }

    #[inline]
    fn frame(&self) -> &Frame<'p> {
        &self.me.frames[self.me.frames.len() - 1]
    }

    #[inline]
    fn frame_mut(&mut self) -> &mut Frame<'p> {
        let last = self.me.frames.len() - 1;
        &mut self.me.frames[last]
    }

    /// After the running frame has changed.
    fn focus(&mut self) {
        let Frame { registers, function, .. } = *self.frame();
        let is_checked = matches!(self.setup.races, Races::All | Races::AllAndConflicts);
        self.is_watching =
            self.state.has_threads && (is_checked || self.watched[function.0 as usize]);
        self.base = registers;
    }

    fn site(&self) -> Site {
        let frame = self.frame();
        (frame.function, ValueId(frame.next.min(frame.body.insts.len() as u32 - 1)))
    }

    fn stack_at(&mut self, site: Site) -> StackId {
        let frames = &mut self.me.frames;
        let known = frames.iter().rposition(|frame| frame.callers.is_some()).unwrap_or(0);
        for index in known + 1..frames.len() {
            let caller = frames[index - 1];
            // The constructors run before `main` has begun.
            let call =
                Some(ValueId(caller.next)).filter(|&call| caller.body.insts.get(call).is_some());
            frames[index].callers =
                call.map(|call| self.tables.stacks.push(caller.callers, (caller.function, call)));
        }
        self.tables.stacks.push(self.frame().callers, site)
    }

    fn note_at(&mut self, site: Site, verb: Verb, pointer: Operand) -> Note {
        Note {
            thread: self.me.id,
            verb,
            stack: self.stack_at(site),
            pointer,
            time: self.state.steps,
        }
    }

    fn note(&mut self, verb: Verb, pointer: Operand) -> Note {
        self.note_at(self.site(), verb, pointer)
    }

    /// A run that meets one fault again and again has it once.
    fn fault(&mut self, kind: FaultKind, source: Option<Note>, sink: Note) {
        let stack = |note: Option<Note>| note.map(|note| note.stack);
        let is_same = |old: &Fault| {
            old.kind == kind && old.sink.stack == sink.stack && stack(old.source) == stack(source)
        };
        if !self.state.faults.iter().any(is_same) {
            let unknown_call = self.state.made_up.unknown_call();
            self.state.faults.push(Fault {
                kind,
                source,
                sink,
                waits: Vec::new(),
                unknown_call,
                turns: self.state.turn_count,
            });
        }
    }
}
