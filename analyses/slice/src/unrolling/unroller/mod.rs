//! Unrolls threads, frames and blocks into events, in an order in which every edge leads forwards.

mod calls;
mod instructions;
mod interference;
mod joins;
mod library;
mod loops;
mod memory;
mod operations;
mod skipped;
mod sync;
mod taint;
mod unknown;

use std::collections::VecDeque;

use canary_ir::{BlockId, Function, Op, Operand, Table, Terminator, Type, ValueId};
use canary_solve::Term;
use smallvec::SmallVec;

pub use self::instructions::arith;
use self::interference::Interference;
use self::joins::Joins;
use self::loops::ActiveLoop;
use self::memory::{Memory, MemoryId};
use self::operations::LockLog;
use self::unknown::Unknowns;
use crate::unrolling::paths::PathId;
use crate::unrolling::{
    Address, Detail, Event, EventId, EventKind, Extras, Region, RegionId, Thread, ThreadId,
    Unrolling,
};
use crate::unrolling::{Place, PlaceId};
use canary_pointers::points_to::{AbstractThreadId, CloneId, Site};
use canary_pointers::shape::{LoopId, Shape};
use canary_threads::Analysis;

const MOST_ROUNDS: usize = 8;
/// Making this many terms, or looking at this many writes, counts as one instruction.
const TERMS_PER_STEP: usize = 8;

/// What a load asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Slot {
    address: Address,
    ty: Type,
}

#[derive(Clone, Copy, Default)]
struct State {
    path: PathId,
    memory: MemoryId,
}

type Values = SmallVec<[Term; 2]>;

/// One way of getting somewhere, with the values that it brings: those of phis, or of a result.
#[derive(Clone)]
struct Arrival {
    state: State,
    values: Values,
}

struct Frame<'a> {
    clone: CloneId,
    body: &'a Function,
    shape: &'a Shape,
    values: Table<ValueId, Option<Term>>,
    pending: Table<BlockId, Vec<Arrival>>,
    loops: Vec<ActiveLoop>,
    returns: Vec<Arrival>,
}

/// A thread that waits to be unrolled.
struct Start {
    thread: ThreadId,
    state: State,
    arguments: Values,
}

/// The thread being unrolled, and where it has got to.
struct Cursor {
    thread: ThreadId,
    place: PlaceId,
    site: Site,
    /// `None` where no run gets.
    state: Option<State>,
    stack: Vec<CloneId>,
    /// The stack slots whose life ends with their frame, with the depth of that frame.
    slots: Vec<(usize, Site, RegionId)>,
    /// How many loops of unknown length are being unrolled.
    open_loops: usize,
    /// Whether the iteration being unrolled stands for many.
    is_arbitrary: bool,
    /// Whether the variables that are made now are guesses.
    is_guessing: bool,
    exits: Vec<Arrival>,
    /// The throws that have not yet come to a landing pad.
    thrown: Vec<Arrival>,
    steps: usize,
}

struct Unroller<'a> {
    analysis: &'a Analysis<'a>,
    detail: Detail,
    budget: usize,
    extras: Extras,
    /// How many terms there were before this round.
    first_term: usize,
    unrolling: Unrolling,
    unknowns: Unknowns,
    interference: Interference,
    joins: Joins,
    lock_log: LockLog,
    memory: Memory,
    at: Cursor,
    waiting: VecDeque<Start>,
}

impl Cursor {
    fn new(thread: ThreadId, place: PlaceId, clone: CloneId, state: State) -> Self {
        Self {
            thread,
            place,
            site: Site { clone, value: ValueId(0) },
            state: Some(state),
            stack: Vec::new(),
            slots: Vec::new(),
            open_loops: 0,
            is_arbitrary: false,
            is_guessing: false,
            exits: Vec::new(),
            thrown: Vec::new(),
            steps: 0,
        }
    }
}

/// Unrolls all threads, round after round, until nothing new flows between them.
pub fn unroll(analysis: &Analysis<'_>, detail: Detail, budget: usize, extras: Extras) -> Unrolling {
    let unrolling = Unrolling::default();
    let mut unroller = Unroller {
        analysis,
        detail,
        budget,
        extras,
        first_term: unrolling.terms.count(),
        unrolling,
        unknowns: Unknowns::default(),
        interference: Interference::default(),
        joins: Joins::default(),
        lock_log: LockLog::default(),
        memory: Memory::default(),
        at: Cursor::new(ThreadId(0), PlaceId(0), CloneId(0), State::default()),
        waiting: VecDeque::new(),
    };
    loop {
        unroller.run();
        unroller.unrolling.rounds += 1;
        unroller.unrolling.cuts.exhausted |= unroller.is_over_budget();
        if unroller.unrolling.cuts.exhausted {
            return unroller.unrolling;
        }
        let has_grown = unroller.find_interference();
        if !has_grown || unroller.is_over_budget() || unroller.unrolling.rounds == MOST_ROUNDS {
            unroller.unrolling.cuts.unsettled = has_grown;
            return unroller.finish();
        }
        unroller = unroller.for_next_round();
    }
}

impl<'a> Unroller<'a> {
    /// Terms, places and regions keep their numbers, so that the next round can use what this one has learnt.
    fn for_next_round(self) -> Self {
        let Unrolling { terms, places, regions, forgotten, rounds, .. } = self.unrolling;
        Self {
            first_term: terms.count(),
            unrolling: Unrolling {
                terms,
                places,
                regions,
                forgotten,
                rounds,
                ..Unrolling::default()
            },
            interference: self.interference.for_next_round(),
            joins: Joins::default(),
            lock_log: LockLog::default(),
            memory: self.memory.for_next_round(),
            ..self
        }
    }

    fn finish(mut self) -> Unrolling {
        self.connect();
        for region in self.unknowns.regions() {
            let within = self.unknowns.within(region);
            let is_trusted = self.analysis.trust.covers(within.iter().map(|each| each.0));
            self.unrolling.objects.extend(within.first().map(|&object| (region, object)));
            self.unrolling.trusted.extend(is_trusted.map(|is_trusted| (region, is_trusted)));
        }
        std::mem::take(&mut self.joins).connect(&mut self.unrolling);
        self.find_holds();
        self.unrolling
    }

    fn is_over_budget(&self) -> bool {
        let work = self.unrolling.terms.count() - self.first_term + self.memory.work();
        self.unrolling.steps + work / TERMS_PER_STEP > self.budget
    }

    fn run(&mut self) {
        let (abstract_thread, place) =
            (AbstractThreadId(0), self.unrolling.places.intern(Place::Root));
        let entry = self.analysis.pointers.to.abstract_threads[abstract_thread].entry;
        let thread = self.unrolling.threads.push(Thread {
            abstract_thread,
            entry,
            place,
            spawn: None,
            end: None,
        });
        self.thread(Start { thread, state: State::default(), arguments: Values::new() });
        while let Some(start) = self.waiting.pop_front() {
            self.thread(start);
        }
    }

    fn thread(&mut self, start: Start) {
        let Thread { entry, place, .. } = self.unrolling.threads[start.thread];
        self.at = Cursor::new(start.thread, place, entry, start.state);
        if start.thread.0 == 0 {
            for &constructor in &self.analysis.pointers.to.constructors {
                self.at.site = Site { clone: constructor, value: ValueId(0) };
                self.enter(constructor, &[]);
            }
        }
        let returned = self.frame(entry, &start.arguments);
        self.exit_thread(returned.first().copied());
        let exits = std::mem::take(&mut self.at.exits);
        let result = self.merge(exits);
        if let Some(end) = self.event(EventKind::End) {
            self.unrolling.threads[start.thread].end = Some(end);
            let handle = self.unrolling.regions.intern(Region::Handle(place));
            self.store_at(end, Address::start(handle), Term::TRUE, result[0]);
        }
    }

    fn exit_thread(&mut self, result: Option<Term>) {
        let result = result
            .filter(|&value| self.unrolling.terms.bits(value) == 64)
            .unwrap_or_else(|| self.unrolling.terms.constant(64, 0));
        self.at.exits.extend(
            self.at
                .state
                .take()
                .map(|state| Arrival { state, values: Values::from_slice(&[result]) }),
        );
    }

    /// `None` where no run gets.
    fn event(&mut self, kind: EventKind) -> Option<EventId> {
        self.event_when(Term::TRUE, kind)
    }

    fn event_when(&mut self, when: Term, kind: EventKind) -> Option<EventId> {
        let Cursor { thread, place, site, .. } = self.at;
        let State { path, memory } = self.at.state?;
        self.lock_log.note_event(memory);
        let guard = self.unrolling.terms.and(self.unrolling.paths.guard(path), when);
        Some(self.unrolling.events.push(Event { thread, place, site, guard, kind, path }))
    }

    /// Runs on only where the condition holds.
    fn assume(&mut self, condition: Term) {
        let Unrolling { paths, terms, .. } = &mut self.unrolling;
        self.at.state = self.at.state.and_then(|state| {
            Some(State { path: paths.assume(terms, state.path, condition)?, ..state })
        });
    }

    /// Goes on where the condition holds, and gives the state in which it does not.
    fn branch(&mut self, condition: Term) -> Option<State> {
        let state = self.at.state?;
        let sides = self.unrolling.paths.branch(&mut self.unrolling.terms, state.path, condition);
        let [then, otherwise] = sides.map(|path| path.map(|path| State { path, ..state }));
        self.at.state = then;
        otherwise
    }

    /// Goes on from all the arrivals, and gives their values. With none, no run gets here.
    fn merge(&mut self, mut arrivals: Vec<Arrival>) -> Values {
        if arrivals.len() <= 1 {
            self.at.state = arrivals.first().map(|only| only.state);
            return arrivals.pop().map(|only| only.values).unwrap_or_default();
        }
        let paths: SmallVec<[PathId; 4]> =
            arrivals.iter().map(|arrival| arrival.state.path).collect();
        let (path, conditions) = self.unrolling.paths.merge(&mut self.unrolling.terms, &paths);
        let memories =
            conditions.iter().zip(&arrivals).map(|(&when, arrival)| (when, arrival.state.memory));
        self.at.state = Some(State { path, memory: self.memory.merge(memories.collect()) });
        let value = |index| {
            let arms = conditions
                .iter()
                .zip(&arrivals)
                .map(|(&when, arrival)| (when, arrival.values[index]));
            self.unrolling.terms.choice(&arms.collect::<SmallVec<[_; 4]>>())
        };
        (0..arrivals[0].values.len()).map(value).collect()
    }

    /// Unrolls a call from the current instruction.
    fn enter(&mut self, callee: CloneId, arguments: &[Term]) -> Values {
        let (place, site) = (self.at.place, self.at.site);
        self.at.place = self.unrolling.places.intern(Place::Called(place, site, callee));
        let results = self.frame(callee, arguments);
        (self.at.place, self.at.site) = (place, site);
        results
    }

    fn frame(&mut self, clone: CloneId, arguments: &[Term]) -> Values {
        let Some(state) = self.at.state else { return Values::new() };
        let (body, shape) =
            (self.analysis.pointers.body(clone), self.analysis.pointers.shape(clone));
        let mut frame = Frame {
            clone,
            body,
            shape,
            values: vec![None; body.insts.len()].into(),
            pending: vec![Vec::new(); body.blocks.len()].into(),
            loops: Vec::new(),
            returns: Vec::new(),
        };
        for (value, &argument) in (0..body.parameters).map(ValueId).zip(arguments) {
            frame.values[value] =
                Some(self.unrolling.terms.resize(argument, body.insts[value].ty.bits(), false));
        }
        self.at.stack.push(clone);
        frame.pending[BlockId(0)].push(Arrival { state, values: Values::new() });
        let earlier = self.at.thrown.len();
        self.blocks(&mut frame, body.blocks.ids(), None);
        if self.catch(earlier) {
            self.leave(clone);
            self.throw();
        }
        let results = self.merge(frame.returns);
        self.leave(clone);
        self.at.slots.retain(|slot| slot.0 < self.at.stack.len());
        self.at.stack.pop();
        results
    }

    fn leave(&mut self, clone: CloneId) {
        let pointers = &self.analysis.pointers;
        if pointers.code.is_scope(pointers.to.clones[clone].function) {
            self.join_scope();
        }
        self.end_slots(self.at.stack.len());
    }

    fn throw(&mut self) {
        self.at
            .thrown
            .extend(self.at.state.take().map(|state| Arrival { state, values: Values::new() }));
    }

    /// Goes on from the throws after the `earlier` ones, and says whether there are any.
    fn catch(&mut self, earlier: usize) -> bool {
        let thrown = self.at.thrown.split_off(earlier);
        self.merge(thrown);
        self.at.state.is_some()
    }

    /// Ends the life of the stack slots of the frames from `depth` inwards. Those of `main` last
    /// as long as the process.
    fn end_slots(&mut self, depth: usize) {
        let (here, is_main) =
            (self.at.site, self.unrolling.threads[self.at.thread].abstract_thread.0 == 0);
        for index in 0..self.at.slots.len() {
            let (frame, site, region) = self.at.slots[index];
            if frame >= depth
                && !(is_main
                    && site.clone
                        == self.analysis.pointers.to.abstract_threads[AbstractThreadId(0)].entry)
            {
                self.at.site = site;
                self.event(EventKind::ScopeEnd(region));
            }
        }
        self.at.site = here;
    }

    /// Unrolls those of `blocks` that are directly in the loop, and each inner loop as a whole.
    fn blocks(
        &mut self,
        frame: &mut Frame<'a>,
        blocks: impl Iterator<Item = BlockId>,
        within: Option<LoopId>,
    ) {
        for block in blocks {
            if frame.pending[block].is_empty() {
                continue;
            }
            let outermost =
                frame.shape.loops_around(block).take_while(|&id| Some(id) != within).last();
            match outermost {
                Some(inner) => self.unroll_loop(frame, inner),
                None => self.block(frame, block),
            }
        }
    }

    fn block(&mut self, frame: &mut Frame<'a>, id: BlockId) {
        let block = &frame.body.blocks[id];
        let phis = self.merge(std::mem::take(&mut frame.pending[id]));
        let steps = (block.end - block.start + 1) as usize;
        (self.at.steps, self.unrolling.steps) =
            (self.at.steps + steps, self.unrolling.steps + steps);
        if self.is_over_budget() {
            self.unrolling.cuts.exhausted = true;
            return;
        }
        for (value, &merged) in block.values().zip(&phis) {
            self.at.site = Site { clone: frame.clone, value };
            frame.values[value] = Some(self.bound_unknowns(merged));
        }
        for value in block.values().skip(phis.len()) {
            if self.at.state.is_none() {
                return;
            }
            self.at.site = Site { clone: frame.clone, value };
            let earlier = self.at.thrown.len();
            self.instruction(frame, value);
            if let Terminator::Invoke { call, landing, .. } = block.terminator
                && call == value
            {
                let returned = self.at.state;
                if self.catch(earlier) {
                    self.follow(frame, id, landing);
                }
                self.at.state = returned;
            }
        }
        self.terminator(frame, id);
    }

    fn terminator(&mut self, frame: &mut Frame<'a>, id: BlockId) {
        match frame.body.blocks[id].terminator {
            Terminator::Jump(to) | Terminator::Invoke { normal: to, .. } => {
                self.follow(frame, id, to)
            }
            Terminator::Branch { condition, then, otherwise } => {
                let holds = self.operand(frame, condition, Type::Int(1));
                self.note_exit_test(frame, id, condition, holds);
                let other = self.branch(holds);
                self.follow(frame, id, then);
                self.at.state = other;
                self.follow(frame, id, otherwise);
            }
            Terminator::Switch { value, ty, ref cases, default } => {
                let value = self.operand(frame, value, ty);
                for &(label, to) in cases {
                    let label = self.unrolling.terms.constant(ty.bits(), label);
                    let matches = self.unrolling.terms.equal(value, label);
                    let other = self.branch(matches);
                    self.follow(frame, id, to);
                    self.at.state = other;
                }
                self.follow(frame, id, default);
            }
            Terminator::Return(ref operands) => {
                let values = operands
                    .iter()
                    .zip(&frame.body.returns)
                    .map(|(&operand, &ty)| self.operand(frame, operand, ty))
                    .collect();
                frame.returns.extend(self.at.state.map(|state| Arrival { state, values }));
            }
            Terminator::Resume => self.throw(),
            Terminator::Unreachable => {}
        }
    }

    fn follow(&mut self, frame: &mut Frame<'a>, from: BlockId, to: BlockId) {
        self.leave_loops(frame, from, to);
        let Some(state) = self.at.state else { return };
        let mut values = Values::new();
        for value in frame.body.blocks[to].values() {
            let Op::Phi(incoming) = frame.body.op(value) else { break };
            let operand = incoming
                .iter()
                .find(|edge| edge.0 == from)
                .map_or(Operand::Undefined, |edge| edge.1);
            self.at.site = Site { clone: frame.clone, value };
            values.push(self.operand(frame, operand, frame.body.insts[value].ty));
        }
        match frame.loops.iter_mut().find(|active| frame.shape.loops[active.id].header == to) {
            Some(active) => active.again.push(Arrival { state, values }),
            None if to > from => frame.pending[to].push(Arrival { state, values }),
            // `goto` has made a cycle that is no loop of ours.
            None => {}
        }
    }
}
