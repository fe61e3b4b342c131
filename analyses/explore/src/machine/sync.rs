//! Locks, condition variables, semaphores, barriers and once-calls.

use canary_ir::{Language, Operand, Order};
use canary_models::{Argument, Effect, Library};

use super::gates::Gate;
use super::library::Call;
use super::objects::whole;
use super::{Action, Flow, Machine, Need, Span, Status, Stop, Value};
use crate::fault::{Cut, FaultKind, Misuse, Note, ThreadId, Verb};
use crate::memory::{offset_of, symbol_at};

/// As many bytes as the smallest mutex of POSIX has. All are zero in a plain one.
const LOCK_BYTES: u64 = 24;

/// Linux's `PTHREAD_MUTEX_ERRORCHECK`, and the errors of such a mutex.
const CHECKED: u64 = 2;
const EDEADLK: i64 = 35;
const EPERM: i64 = 1;

impl Machine<'_, '_> {
    /// The ways in which a thread can pass the gate now.
    pub fn opening(&self, address: u64) -> u8 {
        self.state.gates.opening(address)
    }

    pub(super) fn change_gate<T>(
        &mut self,
        address: u64,
        change: impl FnOnce(&mut Gate) -> T,
    ) -> T {
        let (result, hash) = self.state.gates.change(address, change);
        self.add_to_hash(hash);
        result
    }

    pub(super) fn forget_gates(&mut self, object: u64) {
        let Span { start, end, .. } = whole(object);
        let hash = self.state.gates.forget(start..end);
        self.add_to_hash(hash);
    }

    pub(super) fn has(&self, lock: u64) -> bool {
        self.me.held.iter().any(|held| held.0 == lock)
    }

    fn is_checked(&self, lock: u64) -> bool {
        self.state.gates.get(lock).is_some_and(|gate| gate.is_checked)
    }

    /// Whether the thread holds the lock, and may take it again.
    fn may_take_again(&self, lock: u64) -> bool {
        let Some(gate) =
            self.state.gates.get(lock).filter(|gate| self.has(lock) && !gate.is_shared())
        else {
            return false;
        };
        let program = self.image.program;
        let starts_unusual =
            symbol_at(lock).and_then(|symbol| program.global(symbol)).is_some_and(|global| {
                self.frame().body.language != Language::Rust
                    && (0..LOCK_BYTES).any(|at| global.integer_at(offset_of(lock) + at, 1) != 0)
            });
        gate.is_recursive
            || starts_unusual
            || self.is_under(|name| Library::get().is_reentrant(name))
    }

    fn lock_need(&self, lock: u64, is_shared: bool) -> Need {
        match self.may_take_again(lock) {
            true => Need::Nothing,
            false => Need::Gate(lock, if is_shared { Need::SHARED } else { Need::EXCLUSIVE }),
        }
    }

    /// What a call that synchronises announces. With one thread, only a spawn or a wait is announced.
    pub(super) fn sync_action(
        &mut self,
        effect: Effect,
        call: &Call<'_>,
    ) -> Flow<Option<(Verb, Operand, Action)>> {
        let (verb, position) = match effect {
            Effect::Spawn { .. } | Effect::Join { .. } => return self.thread_action(effect, call),
            Effect::Lock { lock, .. } => (Verb::Locks, lock),
            Effect::Wait { lock, .. } if self.me.is_waking => (Verb::Locks, lock),
            Effect::Wait { lock, condition } => (Verb::Waits, condition.unwrap_or(lock)),
            Effect::Unlock { lock } => (Verb::Unlocks, lock),
            Effect::Notify { condition: object } | Effect::Release { semaphore: object } => {
                (Verb::Signals, object)
            }
            Effect::Init { object, .. } | Effect::SetCount { object, .. } => {
                (Verb::Initialises, object)
            }
            Effect::Destroy { object } => (Verb::Destroys, object),
            Effect::Acquire { semaphore: object } | Effect::Arrive { barrier: object, .. } => {
                (Verb::Waits, object)
            }
            Effect::Once { control, .. } => (Verb::Calls, control),
            _ => return Ok(None),
        };
        let gate = self.resolve(call.pointer(position), 1);
        let mut action = Action::on([Span::new(gate, 1, true)]);
        let is_real = self.state.memory.object(gate).is_some();
        match effect {
            _ if call.model.fails.is_some() => action.gives_way = true,
            _ if !is_real => {}
            Effect::Lock { shared, .. } => action.need = self.lock_need(gate, shared),
            Effect::Wait { condition, .. } if self.me.is_waking => {
                (action.need, action.gives_way) =
                    (Need::Gate(gate, Need::EXCLUSIVE), condition.is_none());
            }
            Effect::Wait { lock, .. } => {
                action.spans.push(Span::new(self.resolve(call.pointer(lock), 1), 1, true))
            }
            Effect::Acquire { .. }
                if self.state.gates.get(gate).is_some() || self.image.context().is_none() =>
            {
                action.need = Need::Gate(gate, Need::COUNT);
            }
            Effect::Arrive { .. } if self.me.is_waking => action.spans.clear(),
            Effect::Once { .. } if !self.has(gate) => {
                action.need = Need::Gate(gate, Need::EXCLUSIVE)
            }
            _ => {}
        }
        let is_seen = self.state.has_threads
            || self.setup.is_enforced
            || self.me.is_waking
            || !action.need.is_met(|gate| self.opening(gate));
        Ok(is_seen.then(|| (verb, call.pointer(position).operand, action)))
    }

    /// The standard libraries keep to the rules, and a run from a context does not know what came before.
    pub(super) fn misuse(&mut self, misuse: Misuse, source: Option<Note>, sink: Note) {
        let is_library =
            self.frame().body.language == Language::Rust || self.frame().body.is_stand_in();
        if !(is_library && self.image.is_in_library(self.site()))
            && (source.is_some() || self.image.context().is_none())
        {
            self.fault(FaultKind::Misuse(misuse), source, sink);
        }
    }

    /// The address of the gate, which has to be in memory that lives.
    fn gate(&mut self, call: &Call<'_>, position: Argument, verb: Verb) -> Flow<(u64, Note)> {
        let at = call.pointer(position);
        let (address, note) = (self.check(at, 1, verb, Order::Plain)?, self.note(verb, at.operand));
        let life = self.state.gates.get(address).and_then(|gate| gate.life);
        match (life.map(|life| life.verb), verb) {
            (Some(Verb::Initialises), Verb::Initialises) => {
                self.misuse(Misuse::InitialisedTwice, life, note)
            }
            (None, Verb::Initialises)
                if symbol_at(address)
                    .and_then(|symbol| self.image.program.global(symbol))
                    .is_some_and(|global| global.is_initialised_lock) =>
            {
                self.misuse(Misuse::InitialisedByDefinition, None, note);
            }
            (Some(Verb::Destroys), verb) if verb != Verb::Initialises => {
                self.misuse(Misuse::UsedAfterDestroy, life, note)
            }
            _ => {}
        }
        Ok((address, note))
    }

    fn take(&mut self, lock: u64, note: Note, is_shared: bool) {
        let id = self.me.id;
        self.change_gate(lock, |gate| gate.take(id, is_shared));
        self.state.gates.acquire_lock(lock, &mut self.me.clocks);
        self.me.held.push((lock, note));
    }

    /// A plain mutex opens whoever unlocks it.
    fn give_back(&mut self, lock: u64, note: Note, misuse: Misuse) {
        let holder = self.state.gates.get(lock).and_then(|gate| gate.holders().last().copied());
        let holder = if self.has(lock) { Some(self.me.id) } else { holder };
        let held = match holder {
            Some(other) if other != self.me.id => &mut self.state.threads[other].held,
            _ => &mut self.me.held,
        };
        let taken = held.iter().rposition(|held| held.0 == lock).map(|index| held.remove(index).1);
        if holder != Some(self.me.id) {
            self.misuse(misuse, taken, note);
        }
        if let Some(holder) = holder {
            self.change_gate(lock, |gate| gate.give_back(holder));
        }
        self.release(lock);
    }

    pub(super) fn release(&mut self, address: u64) {
        self.state.gates.release(address, &mut self.me.clocks);
    }

    pub(super) fn acquire(&mut self, address: u64) {
        self.state.gates.acquire(address, &mut self.me.clocks);
    }

    fn wake(&mut self, thread: ThreadId) {
        let sleeper = &mut self.state.threads[thread];
        (sleeper.status, sleeper.cause) = (Status::Running, self.me.last_turn);
    }

    /// The call is run again, for its second half.
    fn fall_asleep(&mut self, gate: Option<(u64, Note)>) -> Stop {
        if let Some((gate, note)) = gate {
            let id = self.me.id;
            self.change_gate(gate, |gate| gate.sleepers.push(id));
            (self.me.status, self.me.slept_on) = (Status::Asleep, Some(note.pointer));
        }
        self.me.is_waking = true;
        Stop::Moved
    }

    /// Gives the result, unless that is the one in the model.
    pub(super) fn synchronise(&mut self, effect: Effect, call: &Call<'_>) -> Flow<Option<Value>> {
        let failure = call.model.fails.map(|value| Value::of(value, call.ty));
        match effect {
            Effect::Lock { lock, shared } => {
                let (lock, note) = self.gate(call, lock, Verb::Locks)?;
                if !self.lock_need(lock, shared).is_met(|gate| self.opening(gate)) {
                    return Ok(failure);
                }
                if self.has(lock) && self.is_checked(lock) {
                    return Ok(failure.or(Some(Value::of(EDEADLK, call.ty))));
                }
                self.take(lock, note, shared);
            }
            Effect::Unlock { lock } => {
                let (lock, note) = self.gate(call, lock, Verb::Unlocks)?;
                if !self.has(lock) && self.is_checked(lock) && self.is_used(self.site().1) {
                    return Ok(Some(Value::of(EPERM, call.ty)));
                }
                self.give_back(lock, note, Misuse::UnlocksUnheld);
            }
            Effect::Wait { lock, condition } => self.wait(call, lock, condition)?,
            Effect::Notify { condition } => self.notify(call, condition)?,
            Effect::Acquire { semaphore } => {
                let (semaphore, _) = self.gate(call, semaphore, Verb::Waits)?;
                if failure.is_some() && self.opening(semaphore) & Need::COUNT == 0 {
                    self.set_errno(call.run.errno);
                    return Ok(failure);
                }
                self.change_gate(semaphore, |gate| gate.count = gate.count.saturating_sub(1));
                self.acquire(semaphore);
            }
            Effect::Release { semaphore } => {
                let (semaphore, _) = self.gate(call, semaphore, Verb::Signals)?;
                self.change_gate(semaphore, |gate| gate.count = gate.count.saturating_add(1));
                self.release(semaphore);
            }
            Effect::Arrive { barrier, leader } => {
                return self.arrive(call, barrier, leader).map(Some);
            }
            Effect::Once { control, routine } => self.once(call, control, routine)?,
            Effect::Init { .. }
            | Effect::SetCount { .. }
            | Effect::SetKind { .. }
            | Effect::Destroy { .. } => {
                self.manage(effect, call)?;
            }
            _ => return self.thread_effect(effect, call),
        }
        Ok(None)
    }

    fn manage(&mut self, effect: Effect, call: &Call<'_>) -> Flow {
        let is_checked = matches!(effect, Effect::Init { attributes: Some(at), .. } if self.is_checked(call.value(at).bits));
        let (object, count, is_recursive) = match effect {
            Effect::Init { object, attributes, kind } => {
                let attributes =
                    attributes.and_then(|at| self.state.gates.get(call.value(at).bits));
                let is_recursive = attributes.is_some_and(|gate| gate.is_recursive);
                (
                    object,
                    0,
                    is_recursive
                        || kind.is_some_and(|kind| self.decide(call.value(kind), 2) & 1 == 1),
                )
            }
            Effect::SetCount { object, count } => (object, self.length(call.value(count)), false),
            Effect::SetKind { attributes, kind, plain } => {
                let kind = self.decide(call.value(kind), 2);
                self.change_gate(call.value(attributes).bits, |gate| {
                    (gate.is_recursive, gate.is_checked) =
                        (kind != 0 && plain.map(u64::from) != Some(kind), kind == CHECKED)
                });
                return Ok(());
            }
            Effect::Destroy { object } => {
                let (address, note) = self.gate(call, object, Verb::Destroys)?;
                if let Some(taken) = self.taken_by_any(address) {
                    self.misuse(Misuse::DestroyedHeld, Some(taken), note);
                }
                self.change_gate(address, |gate| gate.life = Some(note));
                return Ok(());
            }
            _ => return Ok(()),
        };
        let (address, note) = self.gate(call, object, Verb::Initialises)?;
        self.change_gate(address, |gate| {
            (gate.count, gate.is_recursive, gate.life) = (count, is_recursive, Some(note));
            gate.is_checked = is_checked;
        });
        Ok(())
    }

    pub(super) fn taken_by_any(&self, lock: u64) -> Option<Note> {
        let mut held = self.state.threads.iter().chain([&self.me]).flat_map(|thread| &thread.held);
        held.find(|held| held.0 == lock).map(|held| held.1)
    }

    /// A wait with a timeout may end at any time, and so needs no signal.
    fn wait(&mut self, call: &Call<'_>, lock: Argument, condition: Option<Argument>) -> Flow {
        if std::mem::take(&mut self.me.is_waking) {
            let (lock, note) = self.gate(call, lock, Verb::Locks)?;
            self.take(lock, note, false);
            return Ok(());
        }
        let mut condition = condition.map(|at| self.gate(call, at, Verb::Waits)).transpose()?;
        let (lock, note) = self.gate(call, lock, Verb::Waits)?;
        self.give_back(lock, note, Misuse::WaitsUnlocked);
        self.tables.has_waited |= condition.is_some();
        if condition.is_some()
            && self.setup.wakes_spuriously
            && !self.me.has_woken_spuriously
            && self.chance()
        {
            (self.me.has_woken_spuriously, condition) = (true, None);
        }
        Err(self.fall_asleep(condition))
    }

    /// A signal wakes any one sleeper, and usually the one that has slept longest.
    fn notify(&mut self, call: &Call<'_>, condition: Argument) -> Flow {
        let (condition, _) = self.gate(call, condition, Verb::Signals)?;
        let count = self.state.gates.get(condition).map_or(0, |gate| gate.sleepers.len());
        let woken = match count {
            0 => return Ok(()),
            _ if call.run.wakes_one => {
                let chosen =
                    (1..count).take_while(|_| !self.setup.is_enforced && self.chance()).count();
                chosen..chosen + 1
            }
            _ => 0..count,
        };
        let woken = self.change_gate(condition, |gate| Vec::from_iter(gate.sleepers.drain(woken)));
        woken.into_iter().for_each(|thread| self.wake(thread));
        Ok(())
    }

    fn arrive(&mut self, call: &Call<'_>, barrier: Argument, leader: i64) -> Flow<Value> {
        if std::mem::take(&mut self.me.is_waking) {
            return Ok(0.into());
        }
        let (barrier, note) = self.gate(call, barrier, Verb::Waits)?;
        self.release(barrier);
        let is_last = |gate: &mut Gate| gate.sleepers.len() as u64 + 1 >= gate.count;
        if !self.change_gate(barrier, is_last) {
            return Err(self.fall_asleep(Some((barrier, note))));
        }
        let (sleepers, clock) = self.change_gate(barrier, Gate::open_barrier);
        for thread in sleepers {
            self.wake(thread);
            self.state.threads[thread].clocks.acquire(&clock);
        }
        self.me.clocks.acquire(&clock);
        Ok(Value::of(leader, call.ty))
    }

    /// The control is a lock while the routine runs, and has a count of one afterwards.
    fn once(&mut self, call: &Call<'_>, control: Argument, routine: Argument) -> Flow {
        let (control, note) = self.gate(call, control, Verb::Calls)?;
        if self.has(control) {
            self.change_gate(control, |gate| gate.count = 1);
            self.give_back(control, note, Misuse::UnlocksUnheld);
            return Ok(());
        }
        if self.opening(control) & Need::COUNT != 0 {
            self.acquire(control);
            return Ok(());
        }
        let routine = self.function_at(call.pointer(routine).operand)?;
        let body = self.image.code.body(routine).ok_or(Cut::Unsupported)?;
        self.take(control, note, false);
        self.enter(routine, body, &[], true).and(Err(Stop::Moved))
    }
}
