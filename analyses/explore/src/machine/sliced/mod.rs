//! Runs only the slice that events depend on, and follows every path of it.
//!
//! A run of the whole program has one value for each input, and so shows what *can* happen. This one must
//! leave out nothing that can. So whatever it does not follow becomes a new variable: the result of a
//! library's function, what an unknown pointer points at, and all that a loop with no known bound writes.
//! It has the machine's frames, terms and threads, and a memory of its own that can forget.

mod calls;
mod choices;
mod facts;
mod generalise;
mod instructions;
mod loops;
mod store;

use std::rc::Rc;

use canary_ir::LocationId;
use canary_models::Operation;
use canary_solve::Term;
pub use choices::Name;
use choices::{Choices, Variables};
pub use generalise::Joined;
use loops::Progress;
use rustc_hash::FxHashMap;
use store::Store;

use super::{Address, Decision, Event, Machine, Number, Outcome, State, Status, Stop, Waits};
use crate::fault::{Cut, ThreadId};
use crate::relevance::Relevance;

/// What a copy of a state counts for against the budget of steps.
const COPY_STEPS: u64 = 1000;
/// The most paths of one thread between two events.
const MOST_PATHS: usize = 512;

/// A set of states of the program.
#[derive(Clone, Default)]
pub struct World<'p> {
    state: State<'p>,
    store: Store,
    pub waits: Waits,
    /// What held when the epoch began.
    assumed: Rc<[Decision]>,
    /// The ways that were taken since then, where there was a choice.
    decisions: Vec<Decision>,
    /// How many variables of each name the epoch has had.
    drawn: FxHashMap<Name, u32>,
}

impl World<'_> {
    pub fn assumed(&self) -> &[Decision] {
        &self.assumed
    }

    pub fn decisions(&self) -> &[Decision] {
        &self.decisions
    }
}

/// Where a thread has got to.
pub enum Halt {
    Event(Event),
    /// The start of a loop that has events, by the calls that lead to it.
    Loop(Vec<LocationId>),
    /// The process ends.
    Exit,
    /// Another path stands for this one.
    Covered,
    Cut(Cut),
}

pub struct Path<'p> {
    pub world: World<'p>,
    pub halt: Halt,
    /// Whether it has passed anything that may take long.
    pub is_slow: bool,
}

pub struct Sliced<'r, 'p> {
    pub machine: Machine<'r, 'p>,
    relevance: &'r Relevance<'p>,
    /// That of the running path. The machine has its `state`.
    world: World<'p>,
    choices: Choices,
    variables: Variables,
    progress: Progress,
    most_threads: usize,
    steps: u64,
}

impl<'r, 'p> Sliced<'r, 'p> {
    /// Gives the start of the program too, for any arguments. The machine has just started it, with fixed ones.
    pub fn new(
        machine: Machine<'r, 'p>,
        relevance: &'r Relevance<'p>,
        most_threads: usize,
    ) -> (Self, World<'p>) {
        let mut this = Self {
            machine,
            relevance,
            world: World::default(),
            choices: Choices::default(),
            variables: Variables::default(),
            progress: Progress::default(),
            most_threads,
            steps: 0,
        };
        let first = World { state: std::mem::take(&mut this.machine.state), ..World::default() };
        let world = this.each_way(&first, 0, Self::free_arguments).swap_remove(0).0;
        (this, world)
    }

    fn free_arguments(&mut self) {
        let Some(main) = self.machine.me.frames.first().copied() else { return };
        for (value, inst) in main.body.insts.iter().take(main.body.parameters as usize) {
            let least = (value.0 == 0).then_some(1);
            self.machine.me.registers[value.0 as usize] =
                self.fresh_from(inst.ty, Name::Result((main.function, value)), least);
        }
    }

    pub fn steps(&self) -> u64 {
        self.steps + self.choices.steps()
    }

    pub fn name_of(&self, variable: Term) -> Option<Name> {
        self.variables.name_of(variable)
    }

    /// Does the work in that thread, once for each way that its decisions can go.
    fn each_way<T>(
        &mut self,
        world: &World<'p>,
        thread: ThreadId,
        mut work: impl FnMut(&mut Self) -> T,
    ) -> Vec<(World<'p>, T)> {
        let mut results = Vec::new();
        self.choices.begin();
        while self.choices.next_way() {
            if results.len() == MOST_PATHS {
                self.machine.tables.cuts.insert(Cut::Paths);
                break;
            }
            (self.world, self.progress) = (world.clone(), Progress::default());
            self.machine.state = State { steps: 0, ..std::mem::take(&mut self.world.state) };
            self.machine.me = std::mem::take(&mut self.machine.state.threads[thread]);
            if !self.machine.me.frames.is_empty() {
                self.machine.focus();
            }
            let result = work(self);
            self.steps += COPY_STEPS + self.machine.state.steps;
            self.machine.state.threads[thread] = std::mem::take(&mut self.machine.me);
            let state = std::mem::take(&mut self.machine.state);
            results.push((World { state, ..std::mem::take(&mut self.world) }, result));
        }
        results
    }

    /// Runs the thread up to its next event, or up to a loop with events if it is to stop there.
    pub fn run(
        &mut self,
        world: &World<'p>,
        thread: Number,
        stops_at_loops: bool,
    ) -> Vec<Path<'p>> {
        let paths = self.each_way(world, world.waits.id(thread), |this| {
            this.progress.stops_at_loops = stops_at_loops;
            let mut halt = this.halt();
            if let Halt::Event(event) = &mut halt
                && this.world.waits.is_polling(thread)
            {
                event.operation = Operation::Poll;
            }
            (halt, this.progress.is_slow)
        });
        paths.into_iter().map(|(world, (halt, is_slow))| Path { world, halt, is_slow }).collect()
    }

    fn halt(&mut self) -> Halt {
        match self.machine.me.status {
            Status::Finished => return Halt::Event(Event::end()),
            Status::Stopped => return Halt::Exit,
            _ => {}
        }
        loop {
            match self.run_block() {
                Ok(Some(halt)) => return halt,
                Ok(None) | Err(Stop::Moved | Stop::Yields) if self.machine.is_out_of_steps() => {
                    return Halt::Cut(Cut::Endless);
                }
                Ok(None) | Err(Stop::Moved | Stop::Yields) => {}
                Err(Stop::Ends(Status::Finished)) => {
                    self.machine.me.status = Status::Finished;
                    return Halt::Event(Event::end());
                }
                Err(Stop::Ends(_)) => return Halt::Exit,
                Err(Stop::Cut(cut)) => return self.cut(cut),
            }
        }
    }

    fn cut(&mut self, cut: Cut) -> Halt {
        if cut == Cut::Unsupported && self.machine.tables.unsupported.is_none() {
            self.machine.tables.unsupported = Some(self.machine.stack_at(self.machine.site()));
        }
        Halt::Cut(cut)
    }

    /// Has the thread do the event that it has got to. A path that cannot be followed is a cut, and is left out.
    pub fn perform(
        &mut self,
        world: &World<'p>,
        thread: Number,
        event: &Event,
    ) -> Vec<(World<'p>, Outcome)> {
        let paths = self.each_way(world, world.waits.id(thread), |this| {
            let outcome = this.do_event(thread, event);
            if let Err(Stop::Cut(cut)) = outcome {
                this.cut(cut);
                this.machine.tables.cuts.insert(cut);
            }
            outcome.ok()
        });
        paths.into_iter().filter_map(|(world, outcome)| Some((world, outcome?))).collect()
    }

    fn places(&self, address: Address, length: u64) -> Rc<crate::relevance::Places> {
        self.relevance.footprints.of(address.function, address.operand, length)
    }
}
