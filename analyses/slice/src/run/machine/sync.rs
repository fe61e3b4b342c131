//! Spawns, joins, locks, waits, semaphores, barriers and once-calls.

use canary_ir::{Operand, SymbolId, Type, ValueId};
use canary_models::{Argument, Effect, Library};
use canary_pointers::points_to::{InstanceId, Site};
use smallvec::SmallVec;

use super::library::Call;
use super::{Flow, Machine, STOPPED, Stop, Thread};
use crate::run::inputs::Value;
use crate::run::memory::{Address, Audience};
use crate::run::plan::Hold;
use crate::run::plan::Point;
use crate::run::scheduler::Status;
use crate::run::sharing::Held;
use crate::run::trace::{ThreadId, Verb};

/// A thread that would start another stops.
const MOST_THREADS: usize = 1024;

/// What a thread has in `waiting` during a wait on a condition variable.
const ASLEEP: u64 = 0;
const SIGNALLED: u64 = 1;

/// What a run knows of a lock, a semaphore or one of their kin. Its bytes are left as they are.
#[derive(Default)]
pub struct Gate {
    /// A thread stands here once for each time that it has taken the lock.
    holders: SmallVec<[ThreadId; 1]>,
    is_shared: bool,
    /// Whether it was initialised as anything but a plain mutex.
    may_be_recursive: bool,
    /// That of a semaphore, the size of a barrier, or whether a once-call has run.
    count: u64,
    /// How many threads have ever come to the barrier.
    arrivals: u64,
}

impl<'a> Machine<'a> {
    /// Gives the result, unless that is the one in the model.
    pub(super) fn synchronise(&mut self, effect: Effect, call: &Call<'_>) -> Flow<Option<Value>> {
        match effect {
            Effect::Lock { lock, shared } => return self.lock(call, lock, shared),
            Effect::Unlock { lock } => {
                let at = self.reach(call.pointer(lock), Verb::Unlocks)?;
                self.unlock(at, call.pointer(lock))?;
            }
            Effect::Init { object, attributes, kind } => {
                let at = self.reach(call.pointer(object), Verb::Initialises)?;
                let is_given = |position: Argument| call.value(position).known() != Some(0);
                self.gates.entry(at).or_default().may_be_recursive =
                    attributes.or(kind).is_some_and(is_given);
            }
            Effect::Destroy { object } => _ = self.reach(call.pointer(object), Verb::Destroys)?,
            Effect::SetKind { .. } => {}
            Effect::GetSpecific { key } => {
                let key = self.inputs.pin(call.value(key));
                return Ok(Some(self.me.specifics.get(&key).copied().unwrap_or_default()));
            }
            _ => {
                self.forbid_stubs();
                return self.order_threads(effect, call);
            }
        }
        Ok(None)
    }

    fn order_threads(&mut self, effect: Effect, call: &Call<'_>) -> Flow<Option<Value>> {
        match effect {
            Effect::Spawn { handle, entry, argument } => {
                self.spawn(call, handle, entry, argument)?
            }
            Effect::Join { handle, result } => return self.join(call, handle, result),
            Effect::ExitThread { result } => {
                self.drop_frames(0);
                self.me.results = vec![result.map(|at| call.value(at)).unwrap_or_default()];
                return Err(Stop::Yields(Status::Finished));
            }
            Effect::Wait { lock, condition } => return self.wait(call, lock, condition),
            Effect::Notify { condition } => {
                let at = self.signal(call.pointer(condition))?;
                let woken = match call.run.wakes_one {
                    true => Vec::from_iter(self.wake_one(at)),
                    false => self.scheduler.wake(at),
                };
                for thread in woken {
                    self.threads[thread].waiting = self.threads[thread].waiting.map(|_| SIGNALLED);
                }
            }
            Effect::SetCount { object, count } => {
                let at = self.reach(call.pointer(object), Verb::Initialises)?;
                self.gates.insert(
                    at,
                    Gate { count: self.inputs.pin(call.value(count)), ..Gate::default() },
                );
            }
            Effect::Acquire { semaphore } => return self.acquire(call, semaphore),
            Effect::Release { semaphore } => {
                let at = self.signal(call.pointer(semaphore))?;
                self.gates.entry(at).or_default().count += 1;
                self.scheduler.wake(at);
            }
            Effect::Arrive { barrier, leader } => {
                return self.arrive(call, barrier, leader).map(Some);
            }
            Effect::Once { control, routine } => self.once(call, control, routine)?,
            Effect::CreateKey { key } => {
                // Any number that no other key has will do.
                let at = self.reach(call.pointer(key), Verb::Writes)?;
                self.write(at, 4, u64::from(self.now).into());
            }
            Effect::SetSpecific { key, value } => {
                _ = self.me.specifics.insert(self.inputs.pin(call.value(key)), call.value(value));
            }
            _ => {}
        }
        Ok(None)
    }

    fn signal(&mut self, pointer: Operand) -> Flow<Address> {
        let at = self.reach(pointer, Verb::Signals)?;
        self.record(Verb::Signals, pointer);
        self.allow_switch();
        Ok(at)
    }

    /// The thread that holds the lock at the address, or whose handle that is.
    pub(super) fn awaited(&self, at: Address) -> Option<ThreadId> {
        let holder = self.gates.get(&at).and_then(|gate| gate.holders.first().copied());
        holder.or_else(|| self.thread_with(at))
    }

    pub(super) fn thread_with(&self, handle: Address) -> Option<ThreadId> {
        self.entries.iter().position(|entry| entry.1 == handle)
    }

    pub(super) fn count_at(&self, semaphore: Address) -> u64 {
        self.gates.get(&semaphore).map_or(0, |gate| gate.count)
    }

    /// Takes the lock if it is open to this thread. Locking any but a recursive one twice never returns,
    /// so every lock is taken to be recursive.
    fn try_take(&mut self, at: Address, pointer: Operand, is_shared: bool, point: Point) -> bool {
        let (id, gate) = (self.me.id, self.gates.entry(at).or_default());
        let is_open =
            gate.holders.iter().all(|&holder| holder == id) || (is_shared && gate.is_shared);
        if is_open {
            gate.is_shared = is_shared && (gate.is_shared || gate.holders.is_empty());
            gate.holders.push(id);
            self.me.locks.push(Held {
                lock: at,
                taken_at: Hold { point, from: self.now },
                is_shared,
            });
            self.me.lockset = self.sharing.intern(&self.me.locks);
            self.record(Verb::Locks, pointer);
        }
        is_open
    }

    fn lock(&mut self, call: &Call<'_>, lock: Argument, is_shared: bool) -> Flow<Option<Value>> {
        let at = self.reach(call.pointer(lock), Verb::Locks)?;
        self.hold(self.point(), None)?;
        let is_own = |gate: &Gate| {
            gate.holders.contains(&self.me.id) && !gate.may_be_recursive && !is_shared
        };
        let is_refused = call.model.fails.is_some() && self.gates.get(&at).is_some_and(is_own);
        if !is_refused && self.try_take(at, call.pointer(lock), is_shared, self.point()) {
            return Ok(None);
        }
        let failure = call.model.fails.ok_or(Stop::Yields(Status::Blocked(at, None)))?;
        self.yields = Some(Status::Resting(self.nap()));
        Ok(Some(call.number(failure)))
    }

    /// A thread that opens a lock which nobody holds is in a state that a stub has made up, and stops.
    fn unlock(&mut self, at: Address, pointer: Operand) -> Flow {
        let holders = &mut self.gates.entry(at).or_default().holders;
        let own = holders.iter().position(|&holder| holder == self.me.id);
        let Some(index) = own.or(holders.len().checked_sub(1)) else {
            // A channel's `notify` counts as an unlock, whether or not its stand-in has locked.
            let location = self.frame().body.insts[self.place().value].location;
            return if self.subject.program.is_in_library(location) {
                Ok(())
            } else {
                Err(STOPPED)
            };
        };
        let holder = holders.remove(index);
        let thread = if holder == self.me.id { &mut self.me } else { &mut self.threads[holder] };
        thread
            .locks
            .iter()
            .rposition(|held| held.lock == at)
            .map(|index| thread.locks.remove(index));
        thread.lockset = self.sharing.intern(&thread.locks);
        self.scheduler.wake(at);
        self.record(Verb::Unlocks, pointer);
        self.allow_switch();
        Ok(())
    }

    pub(super) fn drop_locks(&mut self) {
        for Held { lock: at, .. } in self.me.locks.clone() {
            _ = self.unlock(at, Operand::Undefined);
        }
    }

    /// The call is run twice: to give the lock up and sleep, and to take it again.
    fn wait(
        &mut self,
        call: &Call<'_>,
        lock: Argument,
        condition: Option<Argument>,
    ) -> Flow<Option<Value>> {
        let at = self.reach(call.pointer(lock), Verb::Locks)?;
        let Some(woken) = self.me.waiting else {
            // A wait with a timeout has the condition variable as the first pointer that it reads.
            let variable = condition.or(call.model.reads.first().copied()).unwrap_or(lock);
            let sleeps_on = self.reach(call.pointer(variable), Verb::Waits)?;
            self.unlock(at, call.pointer(lock))?;
            self.record(Verb::Waits, call.pointer(variable));
            self.me.waiting = Some(ASLEEP);
            let is_spurious = self.plan.wakes_spuriously && self.scheduler.one_in(3);
            let deadline = (condition.is_none() || is_spurious).then(|| self.nap());
            return Err(Stop::Yields(Status::Blocked(sleeps_on, deadline)));
        };
        let point = self.point().then(0);
        self.hold(point, None)?;
        if !self.try_take(at, call.pointer(lock), false, point) {
            return Err(Stop::Yields(Status::Blocked(at, None)));
        }
        self.me.waiting = None;
        Ok(call
            .run
            .or
            .map(|timeout| call.number(if woken == SIGNALLED { call.run.usual } else { timeout })))
    }

    /// A wait may end without a signal. Once nothing else can happen, each does.
    pub(super) fn rouse_sleepers(&mut self) {
        for thread in 0..self.threads.len() {
            if self.threads[thread].waiting.is_some()
                && matches!(self.scheduler.status(thread), Status::Blocked(..))
            {
                self.scheduler.set(thread, Status::Ready);
            }
        }
    }

    fn acquire(&mut self, call: &Call<'_>, semaphore: Argument) -> Flow<Option<Value>> {
        let at = self.reach(call.pointer(semaphore), Verb::Waits)?;
        let count = &mut self.gates.entry(at).or_default().count;
        if *count > 0 {
            *count -= 1;
            self.record(Verb::Waits, call.pointer(semaphore));
            self.allow_switch();
            return Ok(None);
        }
        let failure = call.model.fails.ok_or(Stop::Yields(Status::Blocked(at, None)))?;
        self.write(self.entries[self.me.id].1, 4, u64::from(call.run.errno.unwrap_or(0)).into());
        self.yields = Some(Status::Resting(self.nap()));
        Ok(Some(call.number(failure)))
    }

    fn arrive(&mut self, call: &Call<'_>, barrier: Argument, leader: i64) -> Flow<Value> {
        let pointer = call.pointer(barrier);
        let at = match self.me.waiting {
            Some(_) => self.resolve(pointer, call.value(barrier), Verb::Waits)?,
            None => self.reach(pointer, Verb::Waits)?,
        };
        let gate = self.gates.entry(at).or_default();
        let (size, is_arriving) = (gate.count.max(1), self.me.waiting.is_none());
        gate.arrivals += u64::from(is_arriving);
        let (arrivals, full) =
            (gate.arrivals, *self.me.waiting.get_or_insert(gate.arrivals.next_multiple_of(size)));
        if arrivals < full {
            return Err(Stop::Yields(Status::Blocked(at, None)));
        }
        self.me.waiting = None;
        self.scheduler.wake(at);
        self.record(Verb::Waits, pointer);
        self.allow_switch();
        Ok(call.number(if is_arriving { leader } else { 0 }))
    }

    /// The control is a lock while the routine runs, and has a count of one afterwards.
    fn once(&mut self, call: &Call<'_>, control: Argument, routine: Argument) -> Flow {
        let (pointer, at) =
            (call.pointer(control), self.reach(call.pointer(control), Verb::Calls)?);
        if self.me.locks.iter().any(|held| held.lock == at) {
            self.gates.entry(at).or_default().count = 1;
            return self.unlock(at, pointer);
        }
        if self.count_at(at) > 0 {
            return Ok(());
        }
        let routine = self.body_at(call.pointer(routine))?;
        if !self.try_take(at, pointer, false, self.point()) {
            return Err(Stop::Yields(Status::Blocked(at, None)));
        }
        self.enter(routine, self.clone_of(routine), &[], true);
        Err(Stop::Moved)
    }

    fn body_at(&mut self, pointer: Operand) -> Flow<SymbolId> {
        self.function_at(pointer)?
            .filter(|&function| self.subject.code.body(function).is_some())
            .ok_or(STOPPED)
    }

    fn spawn(
        &mut self,
        call: &Call<'_>,
        handle: Argument,
        entry: Argument,
        argument: Argument,
    ) -> Flow {
        let (entry, slot) =
            (self.body_at(call.pointer(entry))?, self.reach(call.pointer(handle), Verb::Writes)?);
        if self.entries.len() >= MOST_THREADS {
            return Err(STOPPED);
        }
        let to = &self.subject.analysis.pointers.to;
        let site =
            self.frame().clone.map(|instance| Site { instance, value: ValueId(self.frame().next) });
        let mut classes =
            to.classes.values().iter().filter(|class| to.instances[class.entry].function == entry);
        let class = classes
            .clone()
            .find(|class| class.spawn.map(|spawn| spawn.site) == site)
            .or_else(|| classes.next());
        let mut child =
            Thread { scope: self.scope_of_child(), started: self.now, ..Thread::default() };
        child.clock.join(&self.me.clock, self.me.id, self.now);
        self.publish(call.value(argument), Audience::of(self.entries.len()));
        let clone = class.map(|class| class.entry).or(self.subject.any_clone(entry));
        let given = match call.value(argument) {
            null if null.known() == Some(0) => self.trace_null_store(call.pointer(argument), false),
            given => given,
        };
        let id = self.start_thread(entry, clone, &[given], child);
        // glibc stores the handle before the thread starts, and programs rely on that.
        self.write(slot, 8, self.entries[id].1.into());
        self.me.spawns_and_joins += 1;
        self.unjoined += 1;
        self.land_counters();
        self.record(Verb::Starts(id), Operand::Undefined);
        self.allow_switch();
        Ok(())
    }

    pub(super) fn start_thread(
        &mut self,
        entry: SymbolId,
        clone: Option<InstanceId>,
        arguments: &[Value],
        thread: Thread<'a>,
    ) -> ThreadId {
        let id = self.scheduler.add();
        let parent = std::mem::replace(&mut self.me, Thread { id, ..thread });
        self.enter(entry, clone, arguments, false);
        let handle = self.foreign_object(0);
        self.entries.push((entry, handle));
        self.threads.push(std::mem::replace(&mut self.me, parent));
        if !self.me.frames.is_empty() {
            self.focus();
        }
        id
    }

    /// A handle that is no thread's has been made up, and what follows its join cannot be trusted.
    fn join(
        &mut self,
        call: &Call<'_>,
        handle: Argument,
        result: Option<Argument>,
    ) -> Flow<Option<Value>> {
        let bits = self.inputs.pin(call.value(handle));
        let id = self.memory.address(bits).and_then(|at| self.thread_with(at)).ok_or(STOPPED)?;
        if let Some(failure) =
            call.model.fails.filter(|_| self.scheduler.status(id) != Status::Finished)
        {
            self.yields = Some(Status::Resting(self.nap()));
            return Ok(Some(call.number(failure)));
        }
        self.wait_for(id, call.pointer(handle))?;
        self.unjoined = self.unjoined.saturating_sub(1);
        if let Some(into) = result.filter(|&into| call.value(into).known() != Some(0)) {
            let value = self.threads[id].results.first().copied().unwrap_or_default();
            self.publish(value, Audience::of(self.me.id));
            self.store(call.pointer(into), value, Type::Pointer, canary_ir::Order::Plain)?;
        }
        Ok(None)
    }

    fn wait_for(&mut self, thread: ThreadId, handle: Operand) -> Flow {
        if self.scheduler.status(thread) != Status::Finished {
            return Err(Stop::Yields(Status::Blocked(self.entries[thread].1, None)));
        }
        self.me.clock.join(&self.threads[thread].clock, thread, self.now);
        (self.me.spawns_and_joins, self.progress) = (self.me.spawns_and_joins + 1, self.now);
        self.record(Verb::Joins(thread), handle);
        Ok(())
    }

    /// A scoped thread is of the innermost scope that its parent has open, or else of its parent's.
    fn scope_of_child(&self) -> Option<(ThreadId, usize)> {
        let (frames, program) = (&self.me.frames, self.subject.program);
        let open = frames.iter().rposition(|frame| self.subject.code.is_scope(frame.function));
        let calls = frames.iter().filter_map(|frame| frame.body.insts.get(ValueId(frame.next)));
        let is_scoped = || {
            calls
                .flat_map(|inst| program.functions_at(inst))
                .any(|name| Library::get().is_scoped_spawn(name))
        };
        open.map(|frame| (self.me.id, frame + 1)).or(self.me.scope).filter(|_| is_scoped())
    }

    /// Waits for each thread of the scope that the running function is.
    pub(super) fn close_scope(&mut self) -> Flow {
        let scope = Some((self.me.id, self.me.frames.len()));
        while let Some(thread) = self.threads.iter().position(|thread| thread.scope == scope) {
            self.wait_for(thread, Operand::Undefined)?;
            self.threads[thread].scope = None;
        }
        Ok(())
    }
}
