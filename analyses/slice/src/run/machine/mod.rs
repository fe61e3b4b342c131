//! One run of a slice, by a plan.
//!
//! A thread that has to wait, or that is held, runs its instruction again when it goes on. So an
//! instruction changes nothing before it is sure to complete. A fault stops only its own thread, and so
//! does `exit`: the other threads could all have run just before it.

mod access;
mod branches;
mod calls;
mod counters;
mod ending;
mod faults;
mod instructions;
mod library;
mod loops;
mod objects;
mod polls;
mod services;
mod sync;
mod text;

use canary_ir::{BlockId, Function, Operand, SymbolId, ValueId};
use canary_pointers::points_to::{ClassId, InstanceId};
use canary_pointers::shape::{LoopId, Shape};
use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;

use self::branches::Branches;
use self::calls::Allowance;
use self::counters::Counters;
use self::faults::Faults;
use self::loops::Lap;
use self::sync::Gate;
use super::inputs::{Input, Inputs, Value};
use super::memory::{Address, Memory, ObjectId};
use super::outcome::Outcome;
use super::plan::{Plan, Point};
use super::scheduler::{Scheduler, Status};
use super::sharing::{Clock, Lockset, Sharing};
use super::stubs::Stubs;
use super::subject::{Edge, Subject};
use super::system::System;
use super::trace::{CallId, Note, Place, ThreadId, Trace, Verb};

/// After so many steps in a row, a thread lets the others go first.
const LONGEST_TURN: u32 = 10_000;
/// How often one run holds a thread at one point.
const MOST_HOLDS: u32 = 16;
const MOST_TIMED_HOLDS: u32 = 6;
/// The world outside connects after so many steps that get to no new code, or when all of the process waits.
const CLIENTS_AFTER: u32 = 4000;
/// What a run costs before its first step.
const SET_UP_WORK: u64 = 2000;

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
    clone: Option<InstanceId>,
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
}

#[derive(Default)]
struct Thread<'a> {
    id: ThreadId,
    /// The last is the one that runs.
    frames: Vec<Frame<'a>>,
    registers: Vec<Value>,
    /// What the last call has returned, and in the end what the thread has.
    results: Vec<Value>,
    slots: Vec<ObjectId>,
    laps: Vec<Lap>,
    thread_locals: FxHashMap<SymbolId, Address>,
    specifics: FxHashMap<u64, Value>,
    locks: Lockset,
    lockset: u32,
    clock: Clock,
    started: u32,
    /// Its steps, with more for each branch on an input, and without those of what became a stub.
    cost: u32,
    /// How many stores it has made, and how many threads it has started or joined.
    stores: u32,
    spawns_and_joins: u32,
    /// How often it has waited for another thread, or read what one had newly written.
    receipts: u32,
    /// When it last synchronised.
    synchronised: u32,
    /// Until then, none of its calls is a stub.
    is_exact_until: u32,
    /// Whether it is in a long loop that orders threads.
    watches_counters: bool,
    /// Until then, it gives up its turn only to wait.
    runs_alone_until: u32,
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
    /// The thread whose scope waits for it, and how many frames that had with the scope's.
    scope: Option<(ThreadId, usize)>,
}

pub struct Machine<'a> {
    subject: &'a Subject<'a>,
    plan: &'a Plan,
    /// The edges that earlier runs have taken.
    known: &'a FixedBitSet,
    inputs: Inputs,
    memory: Memory,
    stubs: Stubs,
    sharing: Sharing,
    scheduler: Scheduler,
    trace: Trace,
    branches: Branches,
    faults: Faults,
    counters: Counters,
    system: System,
    gates: FxHashMap<Address, Gate>,
    /// The address of each symbol that has been used, or else zero.
    symbols: Vec<u64>,
    /// What pure library functions have answered, by a hash of their arguments.
    answers: FxHashMap<Point, Value>,
    /// The entry and the handle of each thread.
    entries: Vec<(SymbolId, Address)>,
    threads: Vec<Thread<'a>>,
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
    out: Outcome,
}

impl<'a> Machine<'a> {
    pub fn run(subject: &'a Subject<'a>, plan: &'a Plan, known: &'a FixedBitSet) -> Outcome {
        let mut machine = Self {
            subject,
            plan,
            known,
            inputs: Inputs::default(),
            memory: Memory::default(),
            stubs: Stubs::default(),
            sharing: Sharing::default(),
            scheduler: Scheduler::new(plan.seed, plan.switches),
            trace: Trace::default(),
            branches: Branches::new(plan.seed),
            faults: Faults::default(),
            counters: Counters::default(),
            system: System::default(),
            gates: FxHashMap::default(),
            symbols: vec![0; subject.program.symbols.len()],
            answers: FxHashMap::default(),
            entries: Vec::new(),
            threads: Vec::new(),
            me: Thread::default(),
            base: 0,
            yields: None,
            now: 1,
            rested: 0,
            progress: 0,
            holds: FxHashMap::default(),
            out: Outcome {
                coverage: FixedBitSet::with_capacity(subject.edge_count),
                stretches: FixedBitSet::with_capacity(subject.instruction_count),
                ..Outcome::default()
            },
        };
        machine.start_main();
        machine.schedule();
        let witnesses = machine.witnesses();
        let work = SET_UP_WORK + machine.out.work + u64::from(machine.now - machine.rested);
        let candidates = machine.sharing.candidates.to_vec();
        Outcome { work, witnesses, candidates, ..machine.out }
    }

    fn start_main(&mut self) {
        let to = &self.subject.analysis.pointers.to;
        let main = to.classes[ClassId(0)].entry;
        self.start_thread(to.instances[main].function, Some(main), &[], Thread::default());
        self.me = std::mem::take(&mut self.threads[0]);
        self.focus();
        for index in 0..self.frame().body.parameters as usize {
            self.me.registers[index] = match self.frame().body.insts.values()[index].ty.bits() {
                32 => self
                    .inputs
                    .fresh(32, Input { first: 2, range: Some([1, 64]), ..Input::default() }),
                _ => self.arguments().into(),
            };
        }
        self.subject
            .program
            .destructors
            .iter()
            .for_each(|&each| self.add_exit_handler(each, Value::default()));
        for &constructor in to.constructors.iter().rev() {
            self.enter(to.instances[constructor].function, Some(constructor), &[], true);
        }
        self.threads[0] = std::mem::take(&mut self.me);
    }

    /// The name of the program is known, so that what it does by default is tried first.
    fn arguments(&mut self) -> Address {
        let [words, name] = [0; 2].map(|_| self.foreign_object(0));
        self.write_text(name, b"program");
        self.write(words, 8, name.into());
        words
    }

    fn schedule(&mut self) {
        let mut has_roused = false;
        while self.now < self.plan.most_steps() {
            let idle = self.now - self.progress;
            let is_running = !self.system.is_interrupted;
            if self.system.awaits_clients && idle >= CLIENTS_AFTER {
                self.admit_clients();
            } else if is_running && idle >= self.plan.interrupts_after && self.has_threads() {
                self.interrupt();
            } else if idle > self.plan.patience * 2 / 3 && self.scheduler.release_oldest() {
                self.progress = self.now;
            } else if idle > self.plan.patience {
                break;
            }
            match self.scheduler.next(self.now) {
                Some((thread, has_timed_out)) => {
                    self.threads[thread].has_timed_out = has_timed_out;
                    self.take_turn(thread);
                }
                None if self.admit_clients() => {}
                None if !self.system.is_interrupted
                    && (!self.scheduler.has_held()
                        || self.plan.interrupts_after < self.plan.patience / 2) =>
                {
                    self.interrupt()
                }
                None if self.scheduler.release_oldest() => self.progress = self.now,
                None if !std::mem::replace(&mut has_roused, true) => self.rouse_sleepers(),
                None => return,
            }
        }
        self.out.is_cut = true;
    }

    fn take_turn(&mut self, thread: ThreadId) {
        self.me = std::mem::take(&mut self.threads[thread]);
        self.focus();
        let end = self.now + LONGEST_TURN;
        let status = loop {
            match self.run_block() {
                Err(Stop::Yields(status)) => break status,
                _ if self.now < end.max(self.me.runs_alone_until) => {}
                _ => {
                    self.scheduler.demote(thread);
                    break Status::Ready;
                }
            }
        };
        match status {
            Status::Finished => _ = self.scheduler.wake(self.entries[thread].1, false),
            Status::Stopped => self.blame_stop(),
            _ => {}
        }
        self.yields = None;
        self.scheduler.set(thread, status);
        self.threads[thread] = std::mem::take(&mut self.me);
    }

    #[inline]
    fn has_threads(&self) -> bool {
        self.entries.len() > 1
    }

    /// Waits here, if the plan says so.
    #[inline]
    fn hold(&mut self, point: Point, before: Option<Address>) -> Flow {
        if !self.plan.holds_at(point, self.now) || self.me.passes == Some(point) {
            return Ok(());
        }
        let count = self.holds.entry(point).or_default();
        if *count >= if self.plan.is_timed() { MOST_TIMED_HOLDS } else { MOST_HOLDS } {
            return Ok(());
        }
        (self.me.passes, *count, self.progress) = (Some(point), *count + 1, self.now);
        Err(Stop::Yields(Status::Held(self.now, before)))
    }

    /// Another thread may have the next turn.
    fn allow_switch(&mut self) {
        if self.has_threads() && !self.me.is_handler && self.now >= self.me.runs_alone_until {
            self.scheduler.shuffle(self.me.id);
            self.yields.get_or_insert(Status::Ready);
        }
    }

    /// When a sleep that starts now ends.
    fn nap(&mut self) -> u32 {
        const SHORTEST_NAP: u32 = 100;
        (self.now, self.rested) = (self.now + SHORTEST_NAP, self.rested + SHORTEST_NAP);
        self.scheduler.deadline(self.now)
    }

    /// Says whether the edge is new to this run.
    #[inline]
    fn cover(&mut self, edge: Edge) -> bool {
        let is_new = !self.out.coverage.put(edge as usize);
        if is_new {
            self.progress = self.now;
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
        self.frame().point.then(self.frame().next)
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
