//! One run of a slice, by a plan.
//!
//! A thread that has to wait, or that is held, runs its instruction again when it goes on. So an
//! instruction changes nothing before it is sure to complete. A fault stops only its own thread, and so
//! does `exit`: the other threads could all have run just before it.

mod access;
mod branches;
mod callers;
mod calls;
mod checkpoint;
mod conventions;
mod counters;
mod deadlocks;
mod detours;
mod ending;
mod exits;
mod faults;
mod guesses;
mod hazards;
mod instructions;
mod jumps;
mod library;
mod locks;
mod loops;
mod misuse;
mod objects;
mod polls;
mod races;
mod route;
mod services;
mod signals;
mod sockets;
mod streams;
mod sync;
mod text;
mod turns;
mod witness;

use std::sync::Arc;

use canary_ir::{BlockId, Function, Inst, Operand, SymbolId, ValueId};
use canary_pointers::points_to::{AbstractThreadId, CloneId};
use canary_pointers::shape::{LoopId, Shape};
use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;

use self::branches::Branches;
use self::callers::Callers;
use self::calls::Allowance;
pub use self::checkpoint::Checkpoint;
use self::conventions::Conventions;
use self::counters::Counters;
use self::detours::Detours;
use self::exits::Exit;
use self::faults::Faults;
use self::guesses::Guesses;
use self::hazards::Hazards;
use self::jumps::Landing;
use self::locks::Gate;
use self::loops::{Lap, Parser};
use self::route::Route;
use self::turns::LONGEST_TURN;
use super::inputs::{Input, Inputs, Value};
use super::memory::{Address, Memory, ObjectId};
use super::outcome::{Known, Outcome};
use super::plan::{Hold, Plan, Temper};
use super::point::Point;
use super::replay::Cue;
use super::scheduler::{Scheduler, Status};
use super::sharing::{Clock, Lockset, Sharing};
use super::stubs::Stubs;
use super::subject::{Edge, Subject};
use super::system::System;
use super::trace::{CallId, Note, Place, ThreadId, Trace, Verb};

/// What a run costs before its first step.
const SET_UP_WORK: u64 = 2000;
/// A checkpoint that saves fewer steps does not pay for its copying.
const LEAST_SAVING: u32 = 10_000;

/// Why a thread does not go on to its next instruction.
enum Stop {
    /// It goes on at once, wherever its frame now is.
    Moved,
    /// Its turn is over.
    Yields(Status),
}

type Flow<T = ()> = Result<T, Stop>;

const STOPPED: Stop = Stop::Yields(Status::Stopped);

#[derive(Clone, Copy)]
struct Frame<'a> {
    function: SymbolId,
    clone: Option<CloneId>,
    body: &'a Function,
    shape: &'a Shape,
    block: BlockId,
    next: u32,
    /// From [`Subject::first_instruction`].
    first: u32,
    /// Where its registers, its stack slots and its loops start, among those of the thread.
    registers: usize,
    slots: usize,
    laps: usize,
    call: CallId,
    labels: &'a [u32],
    /// The hash of the calls that lead to it.
    point: Point,
    /// The address of its extra arguments.
    extras: u64,
    /// Whether its caller's instruction is run again when it returns.
    is_callback: bool,
    allowance: Option<Allowance>,
    /// The cost of the thread at which this frame or one of its callers becomes a stub.
    deadline: u32,
    /// The loop that it is to leave before its end.
    shortens: Option<LoopId>,
    /// The thread's `choices` and `receipts` at the call.
    choices: u32,
    receipts: u32,
    /// The first choice that the function itself has made, by its number in the run.
    first_choice: Option<u32>,
}

#[derive(Clone, Default)]
struct Thread<'a> {
    id: ThreadId,
    /// The last is the one that runs.
    frames: Vec<Frame<'a>>,
    registers: Vec<Value>,
    /// What the last call has returned, and in the end what the thread has.
    results: Vec<Value>,
    slots: Vec<ObjectId>,
    laps: Vec<Lap>,
    landings: Vec<Landing>,
    /// The stub that the last call was, or else zero.
    last_stub: u32,
    /// When it has last passed a stub, or loaded what one may have written.
    last_lean: Option<u32>,
    thread_locals: FxHashMap<SymbolId, Address>,
    specifics: FxHashMap<u64, Value>,
    locks: Lockset,
    lockset: u32,
    /// The lock that it has last given up, and where.
    last_unlock: Option<(Address, Hold)>,
    /// Its last load that has raced, and the time of that.
    racing_load: Option<(canary_flow::Instruction, u32)>,
    /// The semaphores that it has last lowered.
    tokens: Lockset,
    /// Whether it has unlocked what it did not hold.
    has_strayed: bool,
    /// What spawns and joins put before it.
    clock: Clock,
    /// Where a future of its task has last had to wait.
    suspended: Option<Note>,
    /// Its last call that had to wait, and whether and where it has been joined.
    blocked: Option<Note>,
    joined: Option<Note>,
    started: u32,
    /// Its steps, with more for each branch on an input, and without those of what became a stub.
    cost: u32,
    /// How many stores it has made, and how many threads it has started or joined.
    stores: u32,
    spawns_and_joins: u32,
    /// How often it has waited for another thread, or read what one had newly written.
    receipts: u32,
    /// How many branches on inputs it has decided.
    choices: u32,
    /// The last call in which it has decided some, if a stub could stand for that, and its `choices` by then.
    parser: Option<(Point, u32)>,
    parser_loop: Option<Parser>,
    /// When it last synchronised.
    synchronised: u32,
    /// Until then, none of its calls is a stub.
    is_exact_until: u32,
    /// Whether it is in a long loop that orders threads.
    watches_counters: bool,
    /// Until then, it gives up its turn only to wait.
    runs_alone_until: u32,
    /// It keeps its turn until this access, since the plan extends its last critical section.
    extends_section: Option<Point>,
    /// The point that it has been held at, and now passes.
    passes: Option<Point>,
    /// In the second half of a wait, what the first half has seen.
    waiting: Option<u64>,
    /// When the poll that it is in gives up, and whether its last wait has.
    sleeps_until: Option<u32>,
    has_timed_out: bool,
    /// Whether it runs the handler of a signal, and whether `sigwait` has given it one.
    is_handler: bool,
    has_had_signal: bool,
    /// How many frames it had when it raised the signal whose handler it is in.
    raised_at: Option<usize>,
    /// How many atomic sections it is in.
    sections: u32,
    exit: Exit,
    /// The thread whose scope waits for it, and how many frames that had with the scope's.
    scope: Option<(ThreadId, usize)>,
}

#[derive(Clone)]
pub struct Machine<'a> {
    subject: &'a Subject<'a>,
    plan: Arc<Plan>,
    known: Arc<Known>,
    inputs: Inputs,
    memory: Memory,
    stubs: Stubs,
    sharing: Sharing,
    scheduler: Scheduler,
    trace: Trace,
    branches: Branches,
    callers: Callers,
    faults: Faults,
    guesses: Guesses,
    hazards: Hazards,
    conventions: Conventions,
    counters: Counters,
    route: Route,
    detours: Detours,
    system: System,
    gates: FxHashMap<Address, Gate>,
    /// The address of each symbol that has been used, or else zero.
    symbols: Vec<u64>,
    /// What pure library functions have answered, by a hash of their arguments.
    answers: FxHashMap<Point, Value>,
    /// The entry and the handle of each thread.
    entries: Vec<(SymbolId, Address)>,
    /// Each key of thread-specific values that has a destructor.
    key_destructors: Vec<(u64, SymbolId)>,
    threads: Vec<Thread<'a>>,
    /// How many have been started and not joined.
    unjoined: usize,
    /// The thread whose turn it is, and where its registers start.
    me: Thread<'a>,
    base: usize,
    /// Whether its turn ends after this instruction, and how.
    yields: Option<Status>,
    /// In steps, of which `rested` were only waited for.
    now: u32,
    rested: u32,
    /// When a thread last got to new code, or was held or released.
    progress: u32,
    /// How often a thread has been held at each point.
    holds: FxHashMap<Point, u32>,
    /// Those that the run has made, and the index of the one in the plan's replay that it follows.
    cues: Vec<Cue>,
    cue: Option<usize>,
    /// Whether those that sleep have been woken, once nothing else could go on.
    has_roused: bool,
    out: Outcome,
}

impl<'a> Frame<'a> {
    /// `None` at the terminator of the last block.
    fn instruction(&self) -> Option<&'a Inst> {
        self.body.insts.get(ValueId(self.next))
    }
}

impl<'a> Machine<'a> {
    pub fn run(subject: &'a Subject<'a>, plan: &Plan, known: &Arc<Known>) -> Outcome {
        let mut machine = Self::new(subject, plan, known);
        plan.replay.iter().for_each(|replay| machine.follow(&replay.cues));
        if !machine.faults.has_answer(known) {
            machine.schedule(u32::MAX);
        }
        machine.finish()
    }

    /// For a plan without a replay. Keeps its state shortly before that time, unless it starts near there.
    pub fn run_and_save(mut self, time: u32) -> (Outcome, Option<Checkpoint<'a>>) {
        let pause = time.saturating_sub(LONGEST_TURN);
        let is_worth_it = pause > self.now + LEAST_SAVING.max(self.now / 4);
        let is_over = is_worth_it && self.schedule(pause);
        let checkpoint = (is_worth_it && !is_over).then(|| Checkpoint::of(&self));
        if !is_over {
            self.schedule(u32::MAX);
        }
        (self.finish(), checkpoint)
    }

    pub fn new(subject: &'a Subject<'a>, plan: &Plan, known: &Arc<Known>) -> Self {
        let mut machine = Self {
            subject,
            plan: Arc::new(plan.clone()),
            known: known.clone(),
            inputs: Inputs::keeping_ties(plan.keeps_ties),
            memory: Memory::default(),
            stubs: Stubs::default(),
            sharing: Sharing::default(),
            scheduler: Scheduler::new(plan.seed, plan.switches),
            trace: Trace::default(),
            branches: Branches::new(plan.seed),
            callers: Callers::default(),
            faults: Faults::default(),
            guesses: Guesses::default(),
            hazards: Hazards::default(),
            conventions: Conventions::default(),
            counters: Counters::default(),
            route: Route::default(),
            detours: Detours::default(),
            system: System::default(),
            gates: FxHashMap::default(),
            symbols: vec![0; subject.program.symbols.len()],
            answers: FxHashMap::default(),
            entries: Vec::new(),
            key_destructors: Vec::new(),
            threads: Vec::new(),
            unjoined: 0,
            me: Thread::default(),
            base: 0,
            yields: None,
            now: 1,
            rested: 0,
            progress: 0,
            holds: FxHashMap::default(),
            cues: Vec::new(),
            cue: None,
            has_roused: false,
            out: Outcome {
                coverage: FixedBitSet::with_capacity(2 * subject.edge_count),
                stretches: FixedBitSet::with_capacity(2 * subject.instruction_count),
                ..Outcome::default()
            },
        };
        machine.system.starts_empty = plan.temper == Temper::Trusting;
        machine.start_main();
        machine
    }

    fn work(&self) -> u64 {
        SET_UP_WORK + self.out.work + u64::from(self.now - self.rested)
    }

    fn finish(mut self) -> Outcome {
        self.find_deadlocks();
        self.blame_hang();
        if self.threads.iter().skip(1).any(|thread| !thread.is_handler) {
            self.out.flips.append(&mut self.system.requests);
        }
        let witnesses = self.witnesses();
        let candidates = self.sharing.candidates.to_vec();
        let proposals = self.hazards.take_proposals();
        Outcome {
            work: self.work(),
            outgrown: self.inputs.into_outgrown(),
            witnesses,
            candidates,
            proposals,
            ..self.out
        }
    }

    fn start_main(&mut self) {
        let to = &self.subject.analysis.pointers.to;
        let main = to.abstract_threads[AbstractThreadId(0)].entry;
        self.start_thread(to.clones[main].function, Some(main), &[], Thread::default());
        self.me = std::mem::take(&mut self.threads[0]);
        self.focus();
        for index in 0..self.frame().body.parameters as usize {
            self.me.registers[index] = match self.frame().body.insts.values()[index].ty.bits() {
                32 => self.argument_count(),
                _ => self.arguments().into(),
            };
        }
        self.subject.program.destructors.iter().for_each(|&each| self.add_exit_handler(each, None));
        for &constructor in to.constructors.iter().rev() {
            self.enter(to.clones[constructor].function, Some(constructor), &[], true);
        }
        self.threads[0] = std::mem::take(&mut self.me);
    }

    /// A copy of the arguments pins their number, so a run with a route can be given another from the start.
    fn argument_count(&mut self) -> Value {
        let variable = self.inputs.next_variable();
        let count =
            self.inputs.fresh(32, Input { first: 2, range: Some([1, 64]), ..Input::default() });
        if self.has_route() {
            let birth = Point::default();
            self.inputs.note_birth(variable, birth, self.plan.presets.get(&birth).copied());
        }
        count
    }

    /// The name of the program is known, so that what it does by default is tried first.
    fn arguments(&mut self) -> Address {
        let [words, name] = [0; 2].map(|_| self.foreign_object(0));
        self.write_text(name, b"program");
        self.write(words, 8, name.into());
        words
    }

    #[inline]
    fn has_threads(&self) -> bool {
        self.entries.len() > 1
    }

    /// The number under which the edge counts now.
    #[inline]
    fn counted(&self, edge: Edge) -> Edge {
        if self.unjoined > 0 { edge + self.subject.edge_count as Edge } else { edge }
    }

    #[inline]
    fn enter_stretch(&mut self, start: u32) {
        let start = start as usize;
        let stretch = if self.unjoined > 0 { self.subject.among_threads(start) } else { start };
        if !self.out.stretches.put(stretch) {
            self.progress = self.now;
        }
    }

    /// Says whether the edge is new to this run.
    #[inline]
    fn cover(&mut self, edge: Edge) -> bool {
        let is_new = !self.out.coverage.put(self.counted(edge) as usize);
        if is_new {
            (self.progress, self.out.edges) = (self.now, self.out.edges + 1);
        }
        is_new
    }

    #[inline]
    fn frame(&self) -> &Frame<'a> {
        &self.me.frames[self.me.frames.len() - 1]
    }

    #[inline]
    fn frame_mut(&mut self) -> &mut Frame<'a> {
        let last = self.me.frames.len() - 1;
        &mut self.me.frames[last]
    }

    /// After the running frame has changed.
    #[inline]
    fn focus(&mut self) {
        self.base = self.frame().registers;
    }

    #[inline]
    fn point(&self) -> Point {
        let frame = self.frame();
        frame.point.then(frame.labels[frame.next as usize])
    }

    #[inline]
    fn place(&self) -> Place {
        let Frame { function, clone, body, next, .. } = *self.frame();
        Place {
            function,
            value: ValueId(next.min((body.insts.len() as u32).saturating_sub(1))),
            clone,
        }
    }

    #[inline]
    fn note(&self, verb: Verb, pointer: Operand) -> Note {
        Note {
            thread: self.me.id,
            verb,
            call: self.frame().call,
            place: self.place(),
            pointer,
            time: self.now,
        }
    }

    fn record(&mut self, verb: Verb, pointer: Operand) {
        if self.has_threads() {
            self.trace.add(self.note(verb, pointer));
            self.me.synchronised = self.now;
            self.me.receipts += u32::from(matches!(verb, Verb::Waits | Verb::Joins(_)));
        }
    }
}
