//! Runs every interleaving of a program, under sequential consistency.
//!
//! Returning from `main` is not modelled: it only cuts runs short, and `main` may pause before it.

use std::collections::BTreeSet;

use rustc_hash::FxHashSet;

use crate::language::{
    COUNTERS, FLAGS, GLOBALS, MUTEXES, Program, Rule, SEMAPHORES, Site, THREADS,
};
use crate::lower::{Code, Place, SCRATCH, Step, Test, lower};

const MAX_STATES: usize = 6000;
const MAX_OBJECTS: usize = 10;

/// Why a program is of no use as a test.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Discard {
    /// It has a fault that takes only one thread.
    Sequential,
    /// It misuses a mutex or a thread handle, so that C gives it no meaning.
    Undefined,
    TooLarge,
}

/// Where a bad pointer came from, which decides whether going through it takes two threads.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Origin {
    /// A null written in this thread's own text.
    Thread(u8),
    /// The initial contents of a place, as read by this step.
    Initial(u8),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Value {
    Null(Origin),
    Garbage(Origin),
    Object(u8),
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
enum Cell {
    #[default]
    Zeroed,
    Uninitialized,
    /// The value, and the thread that stored it.
    Stored(Value, u8),
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Object {
    allocated: bool,
    /// One bit for each thread.
    freed_by: u8,
    next: Cell,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
enum Status {
    #[default]
    Unborn,
    At(u8),
    /// Stopped by a fault, so that joining it never returns.
    Crashed,
    Finished,
    Joined,
}

type Locals = [Value; SCRATCH + 1];

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct State {
    status: [Status; THREADS],
    locals: [Locals; THREADS],
    globals: [Cell; GLOBALS],
    objects: [Object; MAX_OBJECTS],
    flags: [bool; FLAGS],
    owners: [Option<u8>; MUTEXES],
    semaphores: [u8; SEMAPHORES],
    counters: [i8; COUNTERS],
}

/// Why a step does not lead to the next one.
enum Halt {
    Blocked,
    Crashed,
    Discard(Discard),
}

/// The thread that moves, and the step it is at.
#[derive(Clone, Copy)]
struct Turn {
    thread: usize,
    pc: usize,
}

struct Search<'a> {
    code: &'a Code,
    seen: FxHashSet<State>,
    pending: Vec<State>,
    faults: BTreeSet<(Rule, Site)>,
    /// Steps that read initial contents which then fault.
    early_loads: FxHashSet<u8>,
    /// Steps that, in some run, read what another thread stored.
    shared_loads: FxHashSet<u8>,
}

/// Every fault that some interleaving reaches.
pub fn explore(program: &Program) -> Result<BTreeSet<(Rule, Site)>, Discard> {
    let code = lower(program);
    if code.objects > MAX_OBJECTS || code.steps.len() > usize::from(u8::MAX) {
        return Err(Discard::TooLarge);
    }
    let mut search = Search {
        code: &code,
        seen: FxHashSet::default(),
        pending: vec![State::new(program)],
        faults: BTreeSet::new(),
        early_loads: FxHashSet::default(),
        shared_loads: FxHashSet::default(),
    };
    while let Some(state) = search.pending.pop() {
        for (thread, status) in state.status.into_iter().enumerate() {
            if let Status::At(pc) = status {
                search.advance(state, Turn { thread, pc: pc.into() })?;
            }
        }
        if search.seen.len() > MAX_STATES {
            return Err(Discard::TooLarge);
        }
    }
    // Reading too early is a race only if, on another schedule, another thread gets there first.
    if !search.early_loads.is_subset(&search.shared_loads) {
        return Err(Discard::Sequential);
    }
    Ok(search.faults)
}

fn null(thread: usize) -> Value {
    Value::Null(Origin::Thread(thread as u8))
}

fn require(holds: bool, otherwise: Halt) -> Result<(), Halt> {
    if holds { Ok(()) } else { Err(otherwise) }
}

impl State {
    fn new(program: &Program) -> State {
        let mut status = [Status::Unborn; THREADS];
        status[0] = Status::At(0);
        State {
            status,
            locals: std::array::from_fn(|thread| [null(thread); SCRATCH + 1]),
            globals: Default::default(),
            objects: Default::default(),
            flags: Default::default(),
            owners: Default::default(),
            semaphores: program.semaphores,
            counters: program.counters,
        }
    }

    fn operand(&self, thread: usize, local: Option<usize>) -> Value {
        local.map_or(null(thread), |local| self.locals[thread][local])
    }

    /// Forgets the locals, so that runs which differ only in those become one.
    fn stop(&mut self, thread: usize, status: Status) {
        self.status[thread] = status;
        self.locals[thread] = [null(thread); SCRATCH + 1];
    }

    /// Whether the test holds, or `None` if it looks at garbage and so may go either way.
    fn test(&mut self, thread: usize, test: Test) -> Option<bool> {
        match test {
            Test::Set(local, wanted) => match self.locals[thread][local] {
                Value::Null(_) => Some(!wanted),
                Value::Object(_) => Some(wanted),
                Value::Garbage(_) => None,
            },
            Test::Flag(flag, wanted) => Some(self.flags[flag] == wanted),
            Test::LastReference(counter) => {
                self.counters[counter] = self.counters[counter].saturating_sub(1);
                Some(self.counters[counter] == 0)
            }
        }
    }

    fn synchronize(&mut self, code: &Code, thread: usize, step: Step) -> Result<(), Halt> {
        const UNDEFINED: Halt = Halt::Discard(Discard::Undefined);
        let me = Some(thread as u8);
        match step {
            Step::SetFlag(flag, value) => self.flags[flag] = value,
            Step::Retain(at) => self.counters[at] = self.counters[at].saturating_add(1),
            Step::Lock(mutex) => {
                require(self.owners[mutex] != me, UNDEFINED)?;
                require(self.owners[mutex].is_none(), Halt::Blocked)?;
                self.owners[mutex] = me;
            }
            Step::Unlock(mutex) => require(self.owners[mutex].take() == me, UNDEFINED)?,
            Step::SemPost(at) => {
                require(self.semaphores[at] < u8::MAX, Halt::Discard(Discard::TooLarge))?;
                self.semaphores[at] += 1;
            }
            Step::SemWait(at) => {
                require(self.semaphores[at] > 0, Halt::Blocked)?;
                self.semaphores[at] -= 1;
            }
            Step::Spawn(child, argument) => {
                require(self.status[child] == Status::Unborn, UNDEFINED)?;
                self.status[child] = Status::At(code.entries[child] as u8);
                self.locals[child][0] = self.operand(thread, argument);
            }
            Step::Join(child) => match self.status[child] {
                Status::Unborn | Status::Joined => return Err(UNDEFINED),
                Status::At(_) | Status::Crashed => return Err(Halt::Blocked),
                Status::Finished => self.status[child] = Status::Joined,
            },
            _ => unreachable!("`Search::execute` runs the steps that use pointers or jump"),
        }
        Ok(())
    }
}

impl Search<'_> {
    fn advance(&mut self, mut state: State, turn: Turn) -> Result<(), Discard> {
        let Turn { thread, pc } = turn;
        match self.code.steps[pc].0 {
            Step::End => self.go_to(state, thread, pc),
            Step::Jump(target) => self.go_to(state, thread, target),
            Step::JumpUnless(test, target) => {
                let holds = state.test(thread, test);
                if holds != Some(false) {
                    self.go_to(state, thread, pc + 1);
                }
                if holds != Some(true) {
                    self.go_to(state, thread, target);
                }
            }
            step => match self.execute(&mut state, turn, step) {
                Ok(()) => self.go_to(state, thread, pc + 1),
                Err(Halt::Blocked) => {}
                Err(Halt::Crashed) => {
                    state.stop(thread, Status::Crashed);
                    self.visit(state);
                }
                Err(Halt::Discard(why)) => return Err(why),
            },
        }
        Ok(())
    }

    /// Jumps and ends are taken at once: pausing before one allows no other thread anything new.
    fn go_to(&mut self, mut state: State, thread: usize, pc: usize) {
        match self.code.steps[pc].0 {
            Step::Jump(target) => return self.go_to(state, thread, target),
            Step::End => state.stop(thread, Status::Finished),
            _ => state.status[thread] = Status::At(pc as u8),
        }
        self.visit(state);
    }

    fn visit(&mut self, state: State) {
        if self.seen.insert(state) {
            self.pending.push(state);
        }
    }

    fn execute(&mut self, state: &mut State, turn: Turn, step: Step) -> Result<(), Halt> {
        let thread = turn.thread;
        match step {
            Step::Allocate { to, object, zeroed } => {
                let fresh = &mut state.objects[object];
                // Only an unbounded loop comes back to the same allocation.
                require(!fresh.allocated, Halt::Discard(Discard::TooLarge))?;
                fresh.allocated = true;
                fresh.next = if zeroed { Cell::Zeroed } else { Cell::Uninitialized };
                state.locals[thread][to] = Value::Object(object as u8);
            }
            Step::Free(local) => {
                if !matches!(state.locals[thread][local], Value::Null(_)) {
                    self.follow(state, turn, local)?.freed_by |= 1 << thread;
                }
            }
            Step::Touch(local) => _ = self.follow(state, turn, local)?,
            Step::Load(to, place) => {
                let cell = *self.cell(state, turn, place)?;
                state.locals[thread][to] = self.read(cell, turn);
            }
            Step::Store(place, value) => {
                let stored = Cell::Stored(state.operand(thread, value), thread as u8);
                *self.cell(state, turn, place)? = stored;
            }
            Step::Exchange(to, global, value) => {
                let stored = Cell::Stored(state.operand(thread, value), thread as u8);
                let old = std::mem::replace(&mut state.globals[global], stored);
                state.locals[thread][to] = self.read(old, turn);
            }
            _ => state.synchronize(self.code, thread, step)?,
        }
        Ok(())
    }

    fn cell<'s>(
        &mut self,
        state: &'s mut State,
        turn: Turn,
        place: Place,
    ) -> Result<&'s mut Cell, Halt> {
        match place {
            Place::Global(global) => Ok(&mut state.globals[global]),
            Place::Next(base) => Ok(&mut self.follow(state, turn, base)?.next),
        }
    }

    fn read(&mut self, cell: Cell, turn: Turn) -> Value {
        let pc = turn.pc as u8;
        match cell {
            Cell::Zeroed => Value::Null(Origin::Initial(pc)),
            Cell::Uninitialized => Value::Garbage(Origin::Initial(pc)),
            Cell::Stored(value, writer) => {
                if usize::from(writer) != turn.thread {
                    self.shared_loads.insert(pc);
                }
                value
            }
        }
    }

    /// Goes through a local, and records the fault if that is one.
    fn follow<'s>(
        &mut self,
        state: &'s mut State,
        turn: Turn,
        local: usize,
    ) -> Result<&'s mut Object, Halt> {
        const SEQUENTIAL: Halt = Halt::Discard(Discard::Sequential);
        let site = self.code.steps[turn.pc].1;
        let (rule, origin) = match state.locals[turn.thread][local] {
            Value::Null(origin) => (Rule::NullDereference, origin),
            Value::Garbage(origin) => (Rule::UninitializedPointer, origin),
            Value::Object(id) => {
                let object = &mut state.objects[usize::from(id)];
                require(object.freed_by & (1 << turn.thread) == 0, SEQUENTIAL)?;
                if object.freed_by != 0 {
                    self.faults.insert((Rule::UseAfterFree, site));
                }
                return Ok(object);
            }
        };
        match origin {
            Origin::Thread(author) => require(usize::from(author) != turn.thread, SEQUENTIAL)?,
            Origin::Initial(load) => _ = self.early_loads.insert(load),
        }
        self.faults.insert((rule, site));
        Err(Halt::Crashed)
    }
}

#[cfg(test)]
mod tests;
