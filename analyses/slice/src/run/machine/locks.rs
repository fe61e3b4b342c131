//! Locks, condition variables, semaphores, barriers and once-calls.

use canary_ir::{Operand, Type};
use canary_models::{Argument, Returns, hooks};
use smallvec::SmallVec;

use super::library::Call;
use super::{Flow, Machine, STOPPED, Stop};
use crate::run::fault::Misuse;
use crate::run::hazards::order::Medium;
use crate::run::inputs::Value;
use crate::run::memory::{Address, Content, Storage};
use crate::run::plan::Hold;
use crate::run::point::Point;
use crate::run::scheduler::Status;
use crate::run::sharing::{Access, Held};
use crate::run::trace::{Note, ThreadId, Verb};

/// What a thread has in `waiting` during a wait on a condition variable.
const ASLEEP: u64 = 0;
const SIGNALLED: u64 = 1;

/// glibc's `PTHREAD_MUTEX_ERRORCHECK`, and its `PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP`.
const CHECKED: u64 = 2;
const PREFERS_WRITERS: u64 = 2;
const EDEADLK: i64 = 35;
const EOWNERDEAD: i64 = 130;
/// Where a static initialiser puts the kind of a `pthread_rwlock_t`.
const RWLOCK_FLAGS: u32 = 48;

/// What a run knows of a lock, a semaphore or one of their kin. Its bytes are left as they are.
#[derive(Clone, Default)]
pub struct Gate {
    /// The calls that have taken the lock, and that no unlock has undone.
    pub holders: SmallVec<[Note; 1]>,
    pub is_shared: bool,
    /// The threads that wait to have it alone.
    pub writers: SmallVec<[ThreadId; 1]>,
    /// Whether a reader waits behind those.
    pub prefers_writers: bool,
    /// As its attributes have it. Zero is a plain mutex.
    pub kind: u64,
    /// Whether it opens when its holder ends, and whether that has happened since it was last taken.
    is_robust: bool,
    is_abandoned: bool,
    /// When a call has last initialised it as a lock, or else zero.
    pub initialised: u32,
    /// That of a semaphore, the size of a barrier, or whether a once-call has run.
    count: u64,
    /// How many threads have ever come to the barrier.
    arrivals: u64,
    /// The rest is kept only for races, deadlocks and misuse. This is the last call of each thread.
    pub users: SmallVec<[Access; 2]>,
    /// The last call that has initialised or destroyed it, and the last that has signalled it.
    pub life: Option<Note>,
    pub signal: Option<Note>,
}

impl Gate {
    pub fn taken_by(&self, thread: ThreadId) -> Option<Note> {
        self.holders.iter().find(|taken| taken.thread == thread).copied()
    }

    /// Locking any but a recursive one twice never returns, so every lock is taken to be recursive.
    fn is_open(&self, thread: ThreadId, is_shared: bool) -> bool {
        let is_read = self.is_shared && !self.holders.is_empty();
        match is_shared && is_read {
            true => !self.prefers_writers || self.writers.is_empty(),
            false => self.holders.iter().all(|taken| taken.thread == thread),
        }
    }
}

impl Machine<'_> {
    pub(super) fn initialise(
        &mut self,
        call: &Call<'_>,
        object: Argument,
        attributes: Option<Argument>,
        kind: Option<Argument>,
    ) -> Flow {
        let at = self.reach_gate(call.pointer(object), Verb::Initialises)?;
        let given = attributes.and_then(|position| self.address_in(call, position));
        let is_robust = given.and_then(|at| self.gates.get(&at)).is_some_and(|gate| gate.is_robust);
        let (kind, prefers_writers) = match (kind, given.and_then(|at| self.gates.get(&at))) {
            (Some(kind), _) => (self.inputs.current(call.value(kind)) & 1, false),
            (None, Some(attributes)) => (attributes.kind, attributes.prefers_writers),
            (None, None) => (0, false),
        };
        let gate = self.gates.entry(at).or_default();
        (gate.kind, gate.prefers_writers, gate.is_robust) = (kind, prefers_writers, is_robust);
        gate.initialised = self.now;
        Ok(())
    }

    pub(super) fn set_robust(&mut self, call: &Call<'_>) -> Flow {
        let at = self.reach(call.pointer(0), Verb::Reads)?;
        self.gates.entry(at).or_default().is_robust = self.number_in(call, 1) != 0;
        Ok(())
    }

    /// The thread has ended.
    pub(super) fn abandon_robust_locks(&mut self) {
        for Held { lock, .. } in self.me.locks.clone() {
            if let Some(gate) = self.gates.get_mut(&lock).filter(|gate| gate.is_robust) {
                (gate.holders, gate.is_abandoned) = (SmallVec::new(), true);
                self.release_to(Medium::Object(lock));
                self.scheduler.wake(lock);
            }
        }
    }

    /// What a call that has taken the lock returns, unless that is the one in its model.
    fn result_of_lock(&mut self, at: Address, call: &Call<'_>) -> Option<Value> {
        std::mem::take(&mut self.gates.get_mut(&at)?.is_abandoned).then(|| call.number(EOWNERDEAD))
    }

    /// A mutex that checks for errors stays as it is, if this thread does not hold it.
    pub(super) fn refuses_unlock(&self, at: Address) -> bool {
        self.gates
            .get(&at)
            .is_some_and(|gate| gate.kind == CHECKED && gate.taken_by(self.me.id).is_none())
    }

    pub(super) fn set_read_lock_kind(&mut self, call: &Call<'_>) -> Flow {
        let at = self.reach(call.pointer(0), Verb::Reads)?;
        self.gates.entry(at).or_default().prefers_writers =
            self.inputs.current(call.value(1)) == PREFERS_WRITERS;
        Ok(())
    }

    fn is_defined_to_prefer_writers(&mut self, lock: Address) -> bool {
        let (object, flags) = (&self.memory[lock.object], lock.plus(RWLOCK_FLAGS));
        let is_initial = object.piece(flags.offset, flags.offset + 1).content == Content::Initial;
        match object.storage {
            Storage::Global(symbol) if is_initial => {
                let offset = flags.offset.wrapping_sub(crate::run::memory::START);
                self.initial_value(symbol, offset.into(), Type::Int(32)).bits == PREFERS_WRITERS
            }
            _ => false,
        }
    }

    /// The thread that holds the lock at the address, or whose handle that is.
    pub(super) fn awaited(&self, at: Address) -> Option<ThreadId> {
        let holder = self.gates.get(&at).and_then(|gate| gate.holders.first());
        holder.map(|taken| taken.thread).or_else(|| self.thread_with(at))
    }

    pub(super) fn count_at(&self, semaphore: Address) -> u64 {
        self.gates.get(&semaphore).map_or(0, |gate| gate.count)
    }

    /// Takes the lock if it is open to this thread.
    fn try_take(&mut self, at: Address, pointer: Operand, is_shared: bool, point: Point) -> bool {
        let (taken, gate) = (self.note(Verb::Locks, pointer), self.gates.entry(at).or_default());
        if !gate.is_open(taken.thread, is_shared) {
            return false;
        }
        gate.is_shared = is_shared && (gate.is_shared || gate.holders.is_empty());
        gate.holders.push(taken);
        gate.writers.retain(|writer| *writer != taken.thread);
        self.me.locks.push(Held { lock: at, taken_at: Hold { point, from: self.now }, is_shared });
        self.me.lockset = self.sharing.intern(&self.me.locks);
        self.acquire_from(Medium::Object(at));
        if !is_shared {
            self.acquire_from(Medium::Readers(at));
        }
        self.record(Verb::Locks, pointer);
        true
    }

    /// Takes the lock, or sleeps until it may be open.
    fn take(&mut self, at: Address, pointer: Operand, is_shared: bool, point: Point) -> Flow {
        self.watch_nesting(self.note(Verb::Locks, pointer), at, point);
        self.note_workers_lock(pointer);
        if self.try_take(at, pointer, is_shared, point) {
            return Ok(());
        }
        let writers = &mut self.gates.entry(at).or_default().writers;
        if !is_shared && !writers.contains(&self.me.id) {
            writers.push(self.me.id);
        }
        Err(self.block(at, Verb::Locks, pointer))
    }

    pub(super) fn lock(
        &mut self,
        call: &Call<'_>,
        lock: Argument,
        is_shared: bool,
    ) -> Flow<Option<Value>> {
        let pointer = call.pointer(lock);
        let at = self.reach_gate(pointer, Verb::Locks)?;
        self.hold(self.point(), None)?;
        let by_definition =
            |own: &mut Self| (is_shared && own.is_defined_to_prefer_writers(at)).then_some(true);
        if let Some(prefers_writers) = call.run.prefers_writers.or_else(|| by_definition(self)) {
            self.gates.entry(at).or_default().prefers_writers = prefers_writers;
        }
        let own = self
            .gates
            .get(&at)
            .filter(|gate| !(is_shared && gate.is_shared) && gate.taken_by(self.me.id).is_some());
        let own_kind = own.map(|gate| gate.kind);
        let Some(failure) = call.model.fails else {
            if own_kind == Some(CHECKED) {
                return Ok(Some(call.number(EDEADLK)));
            }
            // A stand-in's own lock is recursive, unless it takes that for its caller.
            let is_callers = !self.frame().body.is_stand_in()
                || self.subject.program.symbols[call.symbol].name == hooks::LOCK;
            self.watch_relock(at, pointer, is_shared, is_callers);
            self.take(at, pointer, is_shared, self.point())?;
            return Ok(self.result_of_lock(at, call));
        };
        let is_refused =
            own_kind == Some(CHECKED) || (own_kind.is_some() && self.is_plain_lock(at));
        if !is_refused && self.try_take(at, pointer, is_shared, self.point()) {
            return Ok(self.result_of_lock(at, call));
        }
        self.yields = Some(Status::Resting(self.nap()));
        Ok(Some(call.number(failure)))
    }

    /// A thread that opens a lock which nobody holds is most often in a state that a stub has made up, and stops.
    pub(super) fn unlock(&mut self, at: Address, pointer: Operand, misuse: Misuse) -> Flow {
        let (call, gate) = (self.note(Verb::Unlocks, pointer), self.gates.entry(at).or_default());
        let own = gate.holders.iter().position(|taken| taken.thread == call.thread);
        let (index, is_shared) = (own.or(gate.holders.len().checked_sub(1)), gate.is_shared);
        let taken = index.map(|index| gate.holders.remove(index));
        if own.is_none() {
            self.me.has_strayed |= !self.is_in_library();
            let verb = if misuse == Misuse::WaitsUnlocked { Verb::Waits } else { call.verb };
            let sink = Note { verb, ..call };
            self.misuse(misuse, taken.unwrap_or(sink), (sink, at));
        }
        self.release_to(if is_shared { Medium::Readers(at) } else { Medium::Object(at) });
        let Some(Note { thread: holder, .. }) = taken else {
            // A channel's `notify` counts as an unlock, whether or not its stand-in has locked.
            return if self.is_in_library() { Ok(()) } else { Err(STOPPED) };
        };
        let thread = if holder == self.me.id { &mut self.me } else { &mut self.threads[holder] };
        let held = thread.locks.iter().rposition(|held| held.lock == at);
        held.map(|index| thread.locks.remove(index));
        thread.lockset = self.sharing.intern(&thread.locks);
        self.scheduler.wake(at);
        self.record(Verb::Unlocks, pointer);
        self.me.last_unlock = Some((at, Hold { point: self.point(), from: self.now }));
        self.me.extends_section = self.plan.extended.get(&self.point()).copied();
        self.allow_switch();
        Ok(())
    }

    pub(super) fn drop_locks(&mut self) {
        for Held { lock: at, .. } in self.me.locks.clone() {
            _ = self.unlock(at, Operand::Undefined, Misuse::UnlocksUnheld);
        }
    }

    /// The call is run twice: to give the lock up and sleep, and to take it again.
    pub(super) fn wait(
        &mut self,
        call: &Call<'_>,
        lock: Argument,
        condition: Option<Argument>,
    ) -> Flow<Option<Value>> {
        let at = self.reach_gate(call.pointer(lock), Verb::Locks)?;
        let Some(woken) = self.me.waiting else {
            // A wait with a timeout has the condition variable as the first pointer that it reads.
            let variable = condition.or(call.model.reads.first().copied()).unwrap_or(lock);
            let sleeps_on = self.reach_gate(call.pointer(variable), Verb::Waits)?;
            self.unlock(at, call.pointer(lock), Misuse::WaitsUnlocked)?;
            self.record(Verb::Waits, call.pointer(variable));
            self.me.waiting = Some(ASLEEP);
            let is_spurious = self.plan.wakes_spuriously && self.scheduler.one_in(3);
            if condition.is_none() || is_spurious {
                return Err(Stop::Yields(Status::Blocked(sleeps_on, Some(self.nap()))));
            }
            self.watch_kept_locks();
            let stop = self.block(sleeps_on, Verb::Waits, call.pointer(variable));
            if self.subject.program.symbols[call.symbol].name == hooks::PARK {
                self.gates.entry(sleeps_on).or_default().signal = None;
                let shown = self.me.suspended.take().map(|note| Note { time: self.now, ..note });
                self.me.blocked = shown.or(self.me.blocked);
            }
            return Err(stop);
        };
        let point = self.point().then(0);
        self.hold(point, None)?;
        self.take(at, call.pointer(lock), false, point)?;
        self.me.waiting = None;
        let Returns::Either([signalled, timeout]) = call.model.returns else { return Ok(None) };
        Ok(Some(call.number(if woken == SIGNALLED { signalled } else { timeout })))
    }

    fn signal(&mut self, pointer: Operand) -> Flow<Address> {
        let at = self.reach_gate(pointer, Verb::Signals)?;
        self.record(Verb::Signals, pointer);
        self.allow_switch();
        Ok(at)
    }

    /// A wait may end without a signal, so a signal orders nothing.
    pub(super) fn notify(&mut self, call: &Call<'_>, condition: Argument) -> Flow {
        let at = self.signal(call.pointer(condition))?;
        let woken = match call.run.wakes_one {
            true => Vec::from_iter(self.wake_one(at)),
            false => self.scheduler.wake(at),
        };
        self.watch_signal((call.pointer(condition), at), &woken);
        for thread in woken {
            self.threads[thread].waiting = self.threads[thread].waiting.map(|_| SIGNALLED);
        }
        Ok(())
    }

    /// Once nothing else can happen, each wait ends without a signal.
    pub(super) fn rouse_sleepers(&mut self) {
        for thread in 0..self.threads.len() {
            if self.threads[thread].waiting.is_some()
                && matches!(self.scheduler.status(thread), Status::Blocked(..))
            {
                self.scheduler.set(thread, Status::Ready);
            }
        }
    }

    pub(super) fn set_count(&mut self, call: &Call<'_>, object: Argument, count: Argument) -> Flow {
        let at = self.reach_gate(call.pointer(object), Verb::Initialises)?;
        let (count, gate) = (self.inputs.pin(call.value(count)), self.gates.entry(at).or_default());
        (gate.count, gate.arrivals) = (count, 0);
        Ok(())
    }

    pub(super) fn acquire(&mut self, call: &Call<'_>, semaphore: Argument) -> Flow<Option<Value>> {
        let pointer = call.pointer(semaphore);
        let at = self.reach_gate(pointer, Verb::Waits)?;
        if call.model.fails.is_none() {
            self.watch_nesting(self.note(Verb::Waits, pointer), at, self.point());
            self.watch_kept_locks();
        }
        let count = &mut self.gates.entry(at).or_default().count;
        if *count > 0 {
            *count -= 1;
            self.take_token(at);
            self.acquire_from(Medium::Object(at));
            self.record(Verb::Waits, pointer);
            self.allow_switch();
            return Ok(None);
        }
        let failure = call.model.fails.ok_or_else(|| self.block(at, Verb::Waits, pointer))?;
        self.write(self.entries[self.me.id].1, 4, u64::from(call.run.errno.unwrap_or(0)).into());
        self.yields = Some(Status::Resting(self.nap()));
        Ok(Some(call.number(failure)))
    }

    pub(super) fn release(&mut self, call: &Call<'_>, semaphore: Argument) -> Flow {
        let at = self.signal(call.pointer(semaphore))?;
        self.gates.entry(at).or_default().count += 1;
        self.return_token(at);
        self.release_to(Medium::Object(at));
        self.scheduler.wake(at);
        Ok(())
    }

    pub(super) fn arrive(
        &mut self,
        call: &Call<'_>,
        barrier: Argument,
        leader: i64,
    ) -> Flow<Value> {
        let pointer = call.pointer(barrier);
        let at = match self.me.waiting {
            Some(_) => self.resolve(pointer, call.value(barrier), Verb::Waits)?,
            None => self.reach_gate(pointer, Verb::Waits)?,
        };
        let gate = self.gates.entry(at).or_default();
        let (size, is_arriving) = (gate.count.max(1), self.me.waiting.is_none());
        gate.arrivals += u64::from(is_arriving);
        let (arrivals, full) =
            (gate.arrivals, *self.me.waiting.get_or_insert(gate.arrivals.next_multiple_of(size)));
        if is_arriving {
            self.watch_kept_locks();
            self.release_to(Medium::Barrier(at, full));
        }
        if arrivals < full {
            return Err(self.block(at, Verb::Waits, pointer));
        }
        self.me.waiting = None;
        self.acquire_from(Medium::Barrier(at, full));
        self.scheduler.wake(at);
        self.record(Verb::Waits, pointer);
        self.allow_switch();
        Ok(call.number(if is_arriving { leader } else { 0 }))
    }

    /// The control is a lock while the routine runs, and has a count of one afterwards.
    pub(super) fn once(&mut self, call: &Call<'_>, control: Argument, routine: Argument) -> Flow {
        let (pointer, at) =
            (call.pointer(control), self.reach(call.pointer(control), Verb::Calls)?);
        if self.me.locks.iter().any(|held| held.lock == at) {
            self.gates.entry(at).or_default().count = 1;
            return self.unlock(at, pointer, Misuse::UnlocksUnheld);
        }
        if self.count_at(at) > 0 {
            self.acquire_from(Medium::Object(at));
            return Ok(());
        }
        let routine = self.body_at(call.pointer(routine))?;
        self.take(at, pointer, false, self.point())?;
        self.enter(routine, self.clone_of(routine), &[], true);
        Err(Stop::Moved)
    }
}
