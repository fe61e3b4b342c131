//! The calls that synchronise, and of those the ones that start and end threads.

use canary_ir::{CompareOp, Operand, SymbolId, Type, ValueId};
use canary_models::{Argument, Effect, Library, Routine};
use canary_pointers::points_to::{CloneId, Site};

use super::library::Call;
use super::{Flow, Frame, Machine, STOPPED, Thread};
use crate::run::fault::Misuse;
use crate::run::hazards::order::Medium;
use crate::run::inputs::Value;
use crate::run::memory::{Address, Audience};
use crate::run::scheduler::Status;
use crate::run::trace::{ThreadId, Verb};

/// A thread that would start another stops.
const MOST_THREADS: usize = 1024;
const EPERM: i64 = 1;

impl<'a> Machine<'a> {
    /// Gives the result, unless that is the one in the model.
    pub(super) fn synchronise(&mut self, effect: Effect, call: &Call<'_>) -> Flow<Option<Value>> {
        match effect {
            Effect::Lock { lock, shared } => return self.lock(call, lock, shared),
            Effect::Unlock { lock } => {
                let at = self.reach_gate(call.pointer(lock), Verb::Unlocks)?;
                if self.refuses_unlock(at) {
                    return Ok(Some(call.number(EPERM)));
                }
                self.unlock(at, call.pointer(lock), Misuse::UnlocksUnheld)?;
            }
            Effect::Init { object, attributes, kind } => {
                self.initialise(call, object, attributes, kind)?
            }
            Effect::Destroy { object } => {
                _ = self.reach_gate(call.pointer(object), Verb::Destroys)?
            }
            Effect::SetKind { attributes, kind, plain } => {
                let at = self.reach(call.pointer(attributes), Verb::Reads)?;
                let kind = self.inputs.current(call.value(kind));
                self.gates.entry(at).or_default().kind =
                    if plain.map(u64::from) == Some(kind) { 0 } else { kind };
            }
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
                return self.exit_thread(result.map(|at| call.value(at)).unwrap_or_default());
            }
            Effect::Wait { lock, condition } => return self.wait(call, lock, condition),
            Effect::Notify { condition } => self.notify(call, condition)?,
            Effect::SetCount { object, count } => self.set_count(call, object, count)?,
            Effect::Acquire { semaphore } => return self.acquire(call, semaphore),
            Effect::Release { semaphore } => self.release(call, semaphore)?,
            Effect::Arrive { barrier, leader } => {
                return self.arrive(call, barrier, leader).map(Some);
            }
            Effect::Once { control, routine } => self.once(call, control, routine)?,
            Effect::CreateKey { key } => {
                // Any number that no other key has will do.
                let at = self.reach(call.pointer(key), Verb::Writes)?;
                self.write(at, 4, u64::from(self.now).into());
                if call.run.computes == Some(Routine::PthreadKeyCreate) {
                    self.key_destructors
                        .extend(self.code_in(call, 1).map(|code| (self.now.into(), code)));
                }
            }
            Effect::SetSpecific { key, value } => {
                _ = self.me.specifics.insert(self.inputs.pin(call.value(key)), call.value(value));
            }
            _ => {}
        }
        Ok(None)
    }

    pub(super) fn body_at(&mut self, pointer: Operand) -> Flow<SymbolId> {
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
            self.frame().clone.map(|clone| Site { clone, value: ValueId(self.frame().next) });
        let mut abstract_threads = to
            .abstract_threads
            .values()
            .iter()
            .filter(|abstract_thread| to.clones[abstract_thread.entry].function == entry);
        let abstract_thread = abstract_threads
            .clone()
            .find(|abstract_thread| abstract_thread.spawn.map(|spawn| spawn.site) == site)
            .or_else(|| abstract_threads.next());
        let mut child =
            Thread { scope: self.scope_of_child(), started: self.now, ..Thread::default() };
        child.clock.join(&self.me.clock, self.me.id, self.now);
        self.publish(call.value(argument), Audience::of(self.entries.len()));
        let clone = abstract_thread
            .map(|abstract_thread| abstract_thread.entry)
            .or(self.subject.any_clone(entry));
        let given = match call.value(argument) {
            null if null.known() == Some(0) => self.trace_null_store(call.pointer(argument), false),
            given => given,
        };
        let id = self.start_thread(entry, clone, &[given], child);
        if self.known.watched.is_any() {
            self.hazards.order.follow(id, self.me.id, self.now);
        }
        // glibc stores the handle before the thread starts, and programs rely on that.
        self.write(slot, 8, self.entries[id].1.into());
        self.me.spawns_and_joins += 1;
        self.unjoined += 1;
        self.note_arrival();
        self.note_started(entry);
        self.land_counters();
        self.record(Verb::Starts(id), Operand::Undefined);
        self.allow_switch();
        Ok(())
    }

    pub(super) fn start_thread(
        &mut self,
        entry: SymbolId,
        clone: Option<CloneId>,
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

    /// The child has only this thread, and POSIX then lets it do little but `exec`. So a run goes on
    /// in the child only where there is no other.
    pub(super) fn fork(&mut self, call: &Call<'_>) -> Value {
        let is_alone = (0..self.entries.len())
            .all(|id| id == self.me.id || self.scheduler.status(id) == Status::Finished);
        let result = self.result(call);
        if !is_alone {
            let is_parent = self.inputs.compare(CompareOp::Ne, result, 0.into(), 32);
            self.inputs.require(is_parent, true);
        }
        result
    }

    pub(super) fn begin_section(&mut self) {
        self.forbid_stubs();
        self.acquire_from(Medium::Sections);
        self.me.sections += 1;
    }

    pub(super) fn end_section(&mut self) {
        self.me.sections = self.me.sections.saturating_sub(1);
        self.release_to(Medium::Sections);
        self.allow_switch();
    }

    pub(super) fn thread_with(&self, handle: Address) -> Option<ThreadId> {
        self.entries.iter().position(|entry| entry.1 == handle)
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
        if let Some(failure) = call.model.fails
            && self.scheduler.status(id) != Status::Finished
        {
            self.yields = Some(Status::Resting(self.nap()));
            return Ok(Some(call.number(failure)));
        }
        self.wait_for(id, call.pointer(handle))?;
        let join = self.note(Verb::Joins(id), call.pointer(handle));
        if let Some(first) = self.threads[id].joined.replace(join) {
            self.misuse(Misuse::JoinedTwice, first, (join, self.entries[id].1));
        }
        self.unjoined = self.unjoined.saturating_sub(1);
        if let Some(into) = result.filter(|&into| call.value(into).known() != Some(0)) {
            let value = self.threads[id].results.first().copied().unwrap_or_default();
            self.publish(value, Audience::of(self.me.id));
            self.store(call.pointer(into), value, Type::Pointer, canary_ir::Order::Plain)?;
        }
        Ok(None)
    }

    fn wait_for(&mut self, thread: ThreadId, handle: Operand) -> Flow {
        self.watch_kept_locks();
        if self.scheduler.status(thread) != Status::Finished {
            return Err(self.block(self.entries[thread].1, Verb::Joins(thread), handle));
        }
        if self.known.watched.is_any() {
            self.hazards.order.follow(self.me.id, thread, self.now);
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
        let calls = frames.iter().filter_map(Frame::instruction);
        let is_scoped = || {
            calls
                .flat_map(|inst| program.functions_at(inst))
                .any(|name| Library::get().is_scoped_spawn(name))
        };
        let scope = open.map(|frame| (self.me.id, frame + 1)).or(self.me.scope)?;
        is_scoped().then_some(scope)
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
