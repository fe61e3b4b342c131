//! What one step of one thread does, under sequential consistency.
//!
//! Where POSIX leaves a choice, this follows the defaults of glibc: locking a held mutex again
//! waits for ever, a lock stays locked when its owner exits, and a waiting writer stops no reader.

use std::collections::BTreeSet;

use super::happens_before::{AccessSet, Channel, HappensBefore, LOCKS};
use super::language::{
    Cond, ITEMS, LOCALS, LockName, MUTEXES, PARTS, Place, Pointer, Program, SEMAPHORES, Stmt,
    THREADS,
};
use super::lower::{Code, Step, lower};
use crate::language::Site;

const MAX_ITEMS: usize = ITEMS + 4;

/// Why a program is of no use as a test.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Discard {
    /// It goes through null, or misuses a lock or a thread handle.
    Undefined,
    /// `main` can return before a join, so that it is moot whether a thread waits for ever.
    Unjoined,
    /// A thread can be caught in a busy loop, which is a bug but not a wait.
    Spins,
    TooLarge,
}

/// Which bugs a machine looks for.
#[derive(Clone, Copy, PartialEq)]
pub enum Goal {
    /// A wait may wake spuriously, as POSIX allows.
    Races,
    /// Only a signal ends a wait, since a program may not count on anything else.
    Deadlocks,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
enum Status {
    #[default]
    Unborn,
    At(u8),
    /// At a `Step::Sleep` that has let go of its mutex.
    Asleep(u8),
    Finished,
    Joined,
}

/// A pointer is 0 for null, or else one more than the number of its item.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct State {
    input: bool,
    status: [Status; THREADS],
    locals: [[u8; LOCALS]; THREADS],
    flags: [u8; PARTS],
    slots: [u8; PARTS],
    item_states: [u8; MAX_ITEMS],
    owners: [Option<u8>; LOCKS],
    /// One bit for each thread.
    readers: [u8; PARTS],
    semaphores: [u8; SEMAPHORES],
    order: HappensBefore,
}

/// Why a step does not lead to the next one.
enum Halt {
    Blocked,
    Discard(Discard),
}

const UNDEFINED: Halt = Halt::Discard(Discard::Undefined);
const TOO_LARGE: Halt = Halt::Discard(Discard::TooLarge);

/// The thread that moves, and the step it is at.
#[derive(Clone, Copy, PartialEq)]
struct Turn {
    thread: usize,
    pc: usize,
}

/// A plain read or write, whose place goes through no local.
#[derive(Clone, Copy, PartialEq)]
struct Access {
    turn: Turn,
    place: Place,
    writes: bool,
}

pub struct Machine<'p> {
    program: &'p Program,
    code: Code<'p>,
    goal: Goal,
    /// The position of an access is its bit in an `AccessSet`.
    accesses: Vec<Access>,
    /// The races of the steps taken so far, each with the lesser site first.
    pub races: BTreeSet<(Site, Site)>,
}

fn require(holds: bool, otherwise: Halt) -> Result<(), Halt> {
    if holds { Ok(()) } else { Err(otherwise) }
}

impl State {
    fn item(&self, thread: usize, pointer: Pointer) -> Result<usize, Halt> {
        match pointer {
            Pointer::Item(item) => Ok(item),
            Pointer::Local(at) => {
                usize::from(self.locals[thread][at]).checked_sub(1).ok_or(UNDEFINED)
            }
        }
    }

    /// The same place, named without a local.
    fn resolve(&self, thread: usize, place: Place) -> Result<Place, Halt> {
        Ok(match place {
            Place::Value(pointer) => Place::Value(Pointer::Item(self.item(thread, pointer)?)),
            Place::State(pointer) => Place::State(Pointer::Item(self.item(thread, pointer)?)),
            _ => place,
        })
    }

    /// Where the value of a resolved place is kept. That of data is not kept.
    fn cell(&mut self, place: Place) -> Option<&mut u8> {
        match place {
            Place::Flag(at) => Some(&mut self.flags[at]),
            Place::Slot(at) => Some(&mut self.slots[at]),
            Place::State(Pointer::Item(at)) => Some(&mut self.item_states[at]),
            _ => None,
        }
    }

    fn lock_index(&self, thread: usize, lock: LockName) -> Result<usize, Halt> {
        match lock {
            LockName::Mutex(at) => Ok(at),
            LockName::Member(pointer) => {
                let item = self.item(thread, pointer)?;
                // The mutex of an item from `Stmt::Allocate` is never initialised.
                require(item < ITEMS, UNDEFINED)?;
                Ok(MUTEXES + item)
            }
            LockName::ReadWrite(at) => Ok(MUTEXES + ITEMS + at),
        }
    }

    fn is_reading(&self, thread: usize, at: usize) -> bool {
        self.readers[at] & (1 << thread) != 0
    }

    /// Waits until nobody owns the lock, and returns its index.
    fn enter(&mut self, thread: usize, lock: LockName) -> Result<usize, Halt> {
        let index = self.lock_index(thread, lock)?;
        if let LockName::ReadWrite(at) = lock {
            // Taking one twice may fail, wait or succeed, depending on the library.
            let is_writing = self.owners[index] == Some(thread as u8);
            require(!is_writing && !self.is_reading(thread, at), UNDEFINED)?;
        }
        require(self.owners[index].is_none(), Halt::Blocked)?;
        self.order.acquire(thread, Channel::Lock(index));
        Ok(index)
    }

    fn lock(&mut self, thread: usize, lock: LockName) -> Result<(), Halt> {
        let index = self.enter(thread, lock)?;
        if let LockName::ReadWrite(at) = lock {
            require(self.readers[at] == 0, Halt::Blocked)?;
            self.order.acquire(thread, Channel::Readers(at));
        }
        self.owners[index] = Some(thread as u8);
        Ok(())
    }

    fn try_lock(&mut self, thread: usize, mutex: LockName) -> Result<bool, Halt> {
        match self.lock(thread, mutex) {
            Err(Halt::Blocked) => Ok(false),
            other => other.map(|()| true),
        }
    }

    fn unlock(&mut self, thread: usize, lock: LockName) -> Result<(), Halt> {
        if let LockName::ReadWrite(at) = lock
            && self.is_reading(thread, at)
        {
            self.readers[at] &= !(1 << thread);
            self.order.release(thread, Channel::Readers(at));
            return Ok(());
        }
        let index = self.lock_index(thread, lock)?;
        require(self.owners[index].take() == Some(thread as u8), UNDEFINED)?;
        self.order.release(thread, Channel::Lock(index));
        Ok(())
    }

    fn wake(&mut self, thread: usize) {
        if let Status::Asleep(pc) = self.status[thread] {
            self.status[thread] = Status::At(pc + 1);
        }
    }
}

impl<'p> Machine<'p> {
    pub fn new(program: &'p Program, goal: Goal) -> Result<Machine<'p>, Discard> {
        let code = lower(program);
        if code.items > MAX_ITEMS || code.steps.len() > usize::from(u8::MAX) {
            return Err(Discard::TooLarge);
        }
        Ok(Machine { program, code, goal, accesses: Vec::new(), races: BTreeSet::new() })
    }

    pub fn start(&self, input: bool) -> State {
        let mut state = State { input, semaphores: self.program.semaphores, ..State::default() };
        self.start_thread(&mut state, 0);
        state
    }

    /// The states after one more step. There are none once every thread has ended or waits.
    pub fn successors(&mut self, state: &State) -> Result<Vec<State>, Discard> {
        let mut next = Vec::new();
        // An access to data changes no thread's path, and happens-before does not depend on how
        // long it is put off. So it goes first, which saves most of the states.
        let first = (0..THREADS).find(|&thread| self.is_at_data(state, thread));
        for thread in first.map_or(0..THREADS, |thread| thread..thread + 1) {
            match state.status[thread] {
                Status::At(pc) => match self.step(*state, Turn { thread, pc: pc.into() }) {
                    Ok(states) => next.extend(states),
                    Err(Halt::Blocked) => {}
                    Err(Halt::Discard(why)) => return Err(why),
                },
                Status::Asleep(_) if self.goal == Goal::Races => {
                    let mut woken = *state;
                    woken.wake(thread);
                    next.push(woken);
                }
                _ => {}
            }
        }
        Ok(next)
    }

    /// Where the threads wait, in a state that has no successor.
    pub fn waits(&self, state: &State) -> Result<Vec<Site>, Discard> {
        let is_unjoined = |status: &Status| !matches!(status, Status::Unborn | Status::Joined);
        if state.status[0] == Status::Finished && state.status[1..].iter().any(is_unjoined) {
            return Err(Discard::Unjoined);
        }
        let site = |status: &Status| match *status {
            Status::At(pc) | Status::Asleep(pc) => Some(self.code.steps[usize::from(pc)].1),
            _ => None,
        };
        Ok(state.status.iter().filter_map(site).collect())
    }

    fn is_at_data(&self, state: &State, thread: usize) -> bool {
        let Status::At(pc) = state.status[thread] else { return false };
        match self.code.steps[usize::from(pc)].0 {
            Step::Simple(Stmt::Read(place) | Stmt::Write(place, _) | Stmt::Increment(place)) => {
                place.is_data()
            }
            _ => false,
        }
    }

    fn start_thread(&self, state: &mut State, thread: usize) {
        let argument = self.program.threads[thread].argument;
        state.locals[thread][0] = argument.map_or(0, |item| item as u8 + 1);
        self.go_to(state, thread, self.code.entries[thread]);
    }

    /// Jumps and ends are taken at once: pausing before one allows no other thread anything new.
    fn go_to(&self, state: &mut State, thread: usize, pc: usize) {
        match self.code.steps[pc].0 {
            Step::Jump(target) => self.go_to(state, thread, target),
            Step::End => state.status[thread] = Status::Finished,
            _ => state.status[thread] = Status::At(pc as u8),
        }
    }

    fn step(&mut self, mut state: State, turn: Turn) -> Result<Vec<State>, Halt> {
        let Turn { thread, pc } = turn;
        let mut next = pc + 1;
        match self.code.steps[pc].0 {
            Step::Simple(&Stmt::Signal(condvar)) => {
                self.go_to(&mut state, thread, next);
                return Ok(self.signal(state, condvar));
            }
            Step::Sleep(_, mutex) => {
                state.unlock(thread, mutex)?;
                state.status[thread] = Status::Asleep(pc as u8);
                return Ok(vec![state]);
            }
            Step::Relock(mutex) => state.lock(thread, mutex)?,
            Step::Allocate { local, item } => state.locals[thread][local] = item as u8 + 1,
            Step::JumpUnless(cond, target) => {
                if !self.test(&mut state, turn, cond)? {
                    next = target;
                }
            }
            Step::Simple(stmt) => self.execute(&mut state, turn, stmt)?,
            Step::Jump(_) | Step::End => unreachable!("`go_to` takes these"),
        }
        self.go_to(&mut state, thread, next);
        Ok(vec![state])
    }

    fn sleepers(&self, state: &State, condvar: usize) -> Vec<usize> {
        let sleeps = |&thread: &usize| match state.status[thread] {
            Status::Asleep(pc) => {
                matches!(self.code.steps[usize::from(pc)].0, Step::Sleep(on, _) if on == condvar)
            }
            _ => false,
        };
        (0..THREADS).filter(sleeps).collect()
    }

    /// A signal wakes any one of the sleepers, and is lost if there is none.
    fn signal(&self, state: State, condvar: usize) -> Vec<State> {
        let sleepers = self.sleepers(&state, condvar);
        let mut outcomes = vec![state; sleepers.len().max(1)];
        for (outcome, sleeper) in outcomes.iter_mut().zip(sleepers) {
            outcome.wake(sleeper);
        }
        outcomes
    }

    fn test(&mut self, state: &mut State, turn: Turn, cond: Cond) -> Result<bool, Halt> {
        Ok(match cond {
            Cond::Input => state.input,
            Cond::Is(place, value) => self.load(state, turn, place)? == value,
            Cond::IsNot(place, value) => self.load(state, turn, place)? != value,
            Cond::NonNull(local) => state.locals[turn.thread][local] != 0,
            Cond::Acquired(mutex) => state.try_lock(turn.thread, mutex)?,
            Cond::Busy(mutex) => !state.try_lock(turn.thread, mutex)?,
        })
    }

    fn execute(&mut self, state: &mut State, turn: Turn, stmt: &Stmt) -> Result<(), Halt> {
        let thread = turn.thread;
        match *stmt {
            Stmt::Read(place) => _ = self.load(state, turn, place)?,
            Stmt::Write(place, value) => self.store(state, turn, place, value)?,
            Stmt::Increment(place) => {
                let value = self.load(state, turn, place)?;
                self.store(state, turn, place, value)?;
            }
            Stmt::Put(slot, local) => {
                let pointer = state.locals[thread][local];
                self.store(state, turn, Place::Slot(slot), pointer)?;
            }
            Stmt::Take(local, slot) => {
                state.locals[thread][local] = self.load(state, turn, Place::Slot(slot))?;
            }
            Stmt::Lock(lock) => state.lock(thread, lock)?,
            Stmt::ReadLock(at) => {
                state.enter(thread, LockName::ReadWrite(at))?;
                state.readers[at] |= 1 << thread;
            }
            Stmt::Unlock(lock) => state.unlock(thread, lock)?,
            Stmt::Broadcast(condvar) => {
                self.sleepers(state, condvar).into_iter().for_each(|sleeper| state.wake(sleeper));
            }
            Stmt::SemPost(at) => {
                state.semaphores[at] = state.semaphores[at].checked_add(1).ok_or(TOO_LARGE)?;
                state.order.release(thread, Channel::Semaphore(at));
            }
            Stmt::SemWait(at) => {
                state.semaphores[at] = state.semaphores[at].checked_sub(1).ok_or(Halt::Blocked)?;
                state.order.acquire(thread, Channel::Semaphore(at));
            }
            Stmt::Spawn(child) => {
                require(state.status[child] == Status::Unborn, UNDEFINED)?;
                state.order.order(thread, child);
                self.start_thread(state, child);
            }
            Stmt::Join(child) => {
                require(
                    !matches!(state.status[child], Status::Unborn | Status::Joined),
                    UNDEFINED,
                )?;
                require(state.status[child] == Status::Finished, Halt::Blocked)?;
                state.status[child] = Status::Joined;
                state.order.order(child, thread);
            }
            _ => unreachable!("`lower` and `step` deal with {stmt:?}"),
        }
        Ok(())
    }

    fn load(&mut self, state: &mut State, turn: Turn, place: Place) -> Result<u8, Halt> {
        let place = state.resolve(turn.thread, place)?;
        match place {
            Place::Flag(at) if self.program.atomic_flags[at] => {
                state.order.acquire(turn.thread, Channel::Flag(at));
            }
            _ => self.record(state, Access { turn, place, writes: false })?,
        }
        Ok(state.cell(place).map_or(0, |cell| *cell))
    }

    fn store(
        &mut self,
        state: &mut State,
        turn: Turn,
        place: Place,
        value: u8,
    ) -> Result<(), Halt> {
        let place = state.resolve(turn.thread, place)?;
        match place {
            Place::Flag(at) if self.program.atomic_flags[at] => {
                state.order.overwrite(turn.thread, Channel::Flag(at));
            }
            _ => self.record(state, Access { turn, place, writes: true })?,
        }
        if let Some(cell) = state.cell(place) {
            *cell = value;
        }
        Ok(())
    }

    /// Notes the access, and its races with earlier ones.
    fn record(&mut self, state: &mut State, access: Access) -> Result<(), Halt> {
        if self.goal != Goal::Races {
            return Ok(());
        }
        let id = self.accesses.iter().position(|known| *known == access).unwrap_or_else(|| {
            self.accesses.push(access);
            self.accesses.len() - 1
        });
        require(id < AccessSet::BITS as usize, TOO_LARGE)?;
        let unordered = state.order.access(access.turn.thread, id);
        for (id, other) in self.accesses.iter().enumerate() {
            let conflicts = other.place == access.place && (other.writes || access.writes);
            if conflicts && unordered & (1 << id) != 0 {
                let [one, two] = [other, &access].map(|it| self.code.steps[it.turn.pc].1);
                self.races.insert((one.min(two), one.max(two)));
            }
        }
        Ok(())
    }
}
