//! Unfolds threads, frames and blocks into events, in an order in which every edge leads forwards.

use std::collections::VecDeque;

use canary_ir::{BlockId, Function, Id, Op, Operand, Table, Terminator, Type, ValueId, id};
use canary_solve::Term;
use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

use super::interference::Carried;
use super::loops::ActiveLoop;
use super::memory::{Memory, MemoryId};
use super::paths::PathId;
use super::{
    Address, Detail, Event, EventId, EventKind, Extras, Region, RegionId, Scene, Thread, ThreadId,
};
use canary_pointers::points_to::{ClassId, InstanceId, Site};
use canary_pointers::shape::{LoopId, Shape};
use canary_threads::Analysis;

id!(PlaceId, "p");

/// Making this many terms, or looking at this many writes, counts as one instruction.
const TERMS_PER_STEP: usize = 8;

/// A thread, a call path within it, and an iteration of each loop on the way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    /// The main thread.
    Root,
    Spawned(PlaceId, Site, ClassId),
    Called(PlaceId, Site, InstanceId),
    Iteration(PlaceId, LoopId, u32),
}

#[derive(Default)]
pub struct Places(IndexSet<Place, FxBuildHasher>);

impl Places {
    pub(super) fn intern(&mut self, place: Place) -> PlaceId {
        PlaceId::new(self.0.insert_full(place).0)
    }

    pub fn get(&self, id: PlaceId) -> Place {
        self.0[id.index()]
    }

    pub(super) fn is_under(&self, id: PlaceId, outer: PlaceId) -> bool {
        let parent = |&id: &PlaceId| match self.get(id) {
            Place::Called(parent, ..)
            | Place::Iteration(parent, ..)
            | Place::Spawned(parent, ..) => Some(parent),
            Place::Root => None,
        };
        std::iter::successors(Some(id), parent).any(|place| place == outer)
    }

    /// The place of each loop that the place is in, the innermost first.
    pub fn iterations(&self, id: PlaceId) -> impl Iterator<Item = PlaceId> {
        self.within_thread(id).filter_map(|id| match self.get(id) {
            Place::Iteration(parent, ..) => Some(parent),
            _ => None,
        })
    }

    fn within_thread(&self, id: PlaceId) -> impl Iterator<Item = PlaceId> {
        std::iter::successors(Some(id), |&id| match self.get(id) {
            Place::Called(parent, ..) | Place::Iteration(parent, ..) => Some(parent),
            Place::Root | Place::Spawned(..) => None,
        })
    }

    /// The calls that lead to the place within its thread, the innermost first.
    pub fn calls(&self, id: PlaceId) -> impl Iterator<Item = Site> {
        self.within_thread(id).filter_map(|id| match self.get(id) {
            Place::Called(_, site, _) => Some(site),
            _ => None,
        })
    }
}

#[derive(Clone, Copy, Default)]
pub struct State {
    pub path: PathId,
    pub memory: MemoryId,
}

pub type Values = SmallVec<[Term; 2]>;

/// One way of getting somewhere, with the values that it brings: those of phis, or of a result.
#[derive(Clone)]
pub struct Arrival {
    pub state: State,
    pub values: Values,
}

pub struct Frame<'a> {
    pub instance: InstanceId,
    pub body: &'a Function,
    pub shape: &'a Shape,
    pub values: Table<ValueId, Option<Term>>,
    pub pending: Table<BlockId, Vec<Arrival>>,
    pub loops: Vec<ActiveLoop>,
    returns: Vec<Arrival>,
}

/// A thread that waits to be unfolded.
pub struct Start {
    pub thread: ThreadId,
    pub state: State,
    pub arguments: Values,
}

/// The thread being unfolded, and where it has got to.
pub struct Cursor {
    pub thread: ThreadId,
    pub place: PlaceId,
    pub site: Site,
    /// `None` where no run gets.
    pub state: Option<State>,
    pub stack: Vec<InstanceId>,
    /// The stack slots whose life ends with their frame, with the depth of that frame.
    pub slots: Vec<(usize, Site, RegionId)>,
    /// How many loops of unknown length are being unfolded.
    pub open_loops: usize,
    /// Whether the iteration being unfolded stands for many.
    pub is_arbitrary: bool,
    /// Whether the variables that are made now are guesses.
    pub is_guessing: bool,
    pub exits: Vec<Arrival>,
    /// The throws that have not yet come to a landing pad.
    pub thrown: Vec<Arrival>,
    pub steps: usize,
}

pub struct Unfolder<'a> {
    pub analysis: &'a Analysis<'a>,
    pub detail: Detail,
    pub budget: usize,
    pub extras: Extras,
    /// How many terms there were before this round.
    pub first_term: usize,
    pub scene: Scene,
    pub carried: Carried,
    pub memory: Memory,
    pub at: Cursor,
    pub waiting: VecDeque<Start>,
}

impl Cursor {
    pub fn new(thread: ThreadId, place: PlaceId, instance: InstanceId, state: State) -> Self {
        Self {
            thread,
            place,
            site: Site { instance, value: ValueId(0) },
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

impl<'a> Unfolder<'a> {
    pub fn is_over_budget(&self) -> bool {
        let work = self.scene.terms.count() - self.first_term + self.memory.work();
        self.scene.steps + work / TERMS_PER_STEP > self.budget
    }

    pub fn run(&mut self) {
        let (class, place) = (ClassId(0), self.scene.places.intern(Place::Root));
        let entry = self.analysis.pointers.to.classes[class].entry;
        let thread =
            self.scene.threads.push(Thread { class, entry, place, spawn: None, end: None });
        self.thread(Start { thread, state: State::default(), arguments: Values::new() });
        while let Some(start) = self.waiting.pop_front() {
            self.thread(start);
        }
    }

    fn thread(&mut self, start: Start) {
        let Thread { entry, place, .. } = self.scene.threads[start.thread];
        self.at = Cursor::new(start.thread, place, entry, start.state);
        if start.thread.0 == 0 {
            for &constructor in &self.analysis.pointers.to.constructors {
                self.at.site = Site { instance: constructor, value: ValueId(0) };
                self.enter(constructor, &[]);
            }
        }
        let returned = self.frame(entry, &start.arguments);
        self.exit_thread(returned.first().copied());
        let exits = std::mem::take(&mut self.at.exits);
        let result = self.merge(exits);
        if let Some(end) = self.event(EventKind::End) {
            self.scene.threads[start.thread].end = Some(end);
            let handle = self.scene.regions.intern(Region::Handle(place));
            self.store_at(end, Address::start(handle), Term::TRUE, result[0]);
        }
    }

    pub fn exit_thread(&mut self, result: Option<Term>) {
        let result = result
            .filter(|&value| self.scene.terms.bits(value) == 64)
            .unwrap_or_else(|| self.scene.terms.constant(64, 0));
        self.at.exits.extend(
            self.at
                .state
                .take()
                .map(|state| Arrival { state, values: Values::from_slice(&[result]) }),
        );
    }

    /// `None` where no run gets.
    pub fn event(&mut self, kind: EventKind) -> Option<EventId> {
        self.event_when(Term::TRUE, kind)
    }

    pub fn event_when(&mut self, when: Term, kind: EventKind) -> Option<EventId> {
        let Cursor { thread, place, site, .. } = self.at;
        let State { path, memory } = self.at.state?;
        self.carried.memories.push(memory);
        let guard = self.scene.terms.and(self.scene.paths.guard(path), when);
        Some(self.scene.events.push(Event { thread, place, site, guard, kind, path }))
    }

    /// Runs on only where the condition holds.
    pub fn assume(&mut self, condition: Term) {
        let Scene { paths, terms, .. } = &mut self.scene;
        self.at.state = self.at.state.and_then(|state| {
            Some(State { path: paths.assume(terms, state.path, condition)?, ..state })
        });
    }

    /// Goes on where the condition holds, and gives the state in which it does not.
    pub fn branch(&mut self, condition: Term) -> Option<State> {
        let state = self.at.state?;
        let sides = self.scene.paths.branch(&mut self.scene.terms, state.path, condition);
        let [then, otherwise] = sides.map(|path| path.map(|path| State { path, ..state }));
        self.at.state = then;
        otherwise
    }

    /// Goes on from all the arrivals, and gives their values. With none, no run gets here.
    pub fn merge(&mut self, mut arrivals: Vec<Arrival>) -> Values {
        if arrivals.len() <= 1 {
            self.at.state = arrivals.first().map(|only| only.state);
            return arrivals.pop().map(|only| only.values).unwrap_or_default();
        }
        let paths: SmallVec<[PathId; 4]> =
            arrivals.iter().map(|arrival| arrival.state.path).collect();
        let (path, conditions) = self.scene.paths.merge(&mut self.scene.terms, &paths);
        let memories =
            conditions.iter().zip(&arrivals).map(|(&when, arrival)| (when, arrival.state.memory));
        self.at.state = Some(State { path, memory: self.memory.merge(memories.collect()) });
        let value = |index| {
            let arms = conditions
                .iter()
                .zip(&arrivals)
                .map(|(&when, arrival)| (when, arrival.values[index]));
            self.scene.terms.choice(&arms.collect::<SmallVec<[_; 4]>>())
        };
        (0..arrivals[0].values.len()).map(value).collect()
    }

    /// Unfolds a call from the current instruction.
    pub fn enter(&mut self, callee: InstanceId, arguments: &[Term]) -> Values {
        let (place, site) = (self.at.place, self.at.site);
        self.at.place = self.scene.places.intern(Place::Called(place, site, callee));
        let results = self.frame(callee, arguments);
        (self.at.place, self.at.site) = (place, site);
        results
    }

    fn frame(&mut self, instance: InstanceId, arguments: &[Term]) -> Values {
        let Some(state) = self.at.state else { return Values::new() };
        let (body, shape) =
            (self.analysis.pointers.body(instance), self.analysis.pointers.shape(instance));
        let mut frame = Frame {
            instance,
            body,
            shape,
            values: vec![None; body.insts.len()].into(),
            pending: vec![Vec::new(); body.blocks.len()].into(),
            loops: Vec::new(),
            returns: Vec::new(),
        };
        for (value, &argument) in (0..body.parameters).map(ValueId).zip(arguments) {
            frame.values[value] =
                Some(self.scene.terms.resize(argument, body.insts[value].ty.bits(), false));
        }
        self.at.stack.push(instance);
        frame.pending[BlockId(0)].push(Arrival { state, values: Values::new() });
        let earlier = self.at.thrown.len();
        self.blocks(&mut frame, body.blocks.ids(), None);
        if self.catch(earlier) {
            self.leave(instance);
            self.throw();
        }
        let results = self.merge(frame.returns);
        self.leave(instance);
        self.at.slots.retain(|slot| slot.0 < self.at.stack.len());
        self.at.stack.pop();
        results
    }

    fn leave(&mut self, instance: InstanceId) {
        let pointers = &self.analysis.pointers;
        if pointers.code.is_scope(pointers.to.instances[instance].function) {
            self.join_scope();
        }
        self.end_slots(self.at.stack.len());
    }

    pub fn throw(&mut self) {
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
    pub fn end_slots(&mut self, depth: usize) {
        let (here, is_main) = (self.at.site, self.scene.threads[self.at.thread].class.0 == 0);
        for index in 0..self.at.slots.len() {
            let (frame, site, region) = self.at.slots[index];
            if frame >= depth
                && !(is_main
                    && site.instance == self.analysis.pointers.to.classes[ClassId(0)].entry)
            {
                self.at.site = site;
                self.event(EventKind::ScopeEnd(region));
            }
        }
        self.at.site = here;
    }

    /// Unfolds those of `blocks` that are directly in the loop, and each inner loop as a whole.
    pub fn blocks(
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
                Some(inner) => self.unfold_loop(frame, inner),
                None => self.block(frame, block),
            }
        }
    }

    fn block(&mut self, frame: &mut Frame<'a>, id: BlockId) {
        let block = &frame.body.blocks[id];
        let phis = self.merge(std::mem::take(&mut frame.pending[id]));
        let steps = (block.end - block.start + 1) as usize;
        (self.at.steps, self.scene.steps) = (self.at.steps + steps, self.scene.steps + steps);
        if self.is_over_budget() {
            self.scene.cuts.exhausted = true;
            return;
        }
        for (value, &merged) in block.values().zip(&phis) {
            self.at.site = Site { instance: frame.instance, value };
            frame.values[value] = Some(self.bound_unknowns(merged));
        }
        for value in block.values().skip(phis.len()) {
            if self.at.state.is_none() {
                return;
            }
            self.at.site = Site { instance: frame.instance, value };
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
                    let label = self.scene.terms.constant(ty.bits(), label);
                    let matches = self.scene.terms.equal(value, label);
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
            self.at.site = Site { instance: frame.instance, value };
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
