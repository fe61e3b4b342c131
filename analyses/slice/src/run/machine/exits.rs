//! How a thread ends: by returning, by `pthread_exit`, or by being cancelled.
//!
//! The last two first unwind its stack, through the landing pads of C++ and the cleanup handlers of C. Then
//! come the destructors of its thread-local variables, those of its keys, and the end of those variables.
//! A cancelled thread ends at its next cancellation point, which is also allowed where it could end sooner.

use canary_ir::{Operand, SymbolId, Type};
use canary_models::{Argument, Effect, Service};

use super::jumps::Landing;
use super::library::Call;
use super::{Flow, Machine, Stop};
use crate::run::inputs::Value;
use crate::run::scheduler::Status;
use crate::run::trace::{Note, Verb};

/// `PTHREAD_CANCELED`.
const CANCELLED: u64 = u64::MAX;
/// A destructor may set its value again, and POSIX lets the thread end all the same.
const MOST_DESTRUCTOR_CALLS: u32 = 64;

#[derive(Clone, Default)]
pub struct Exit {
    /// What the thread ends with, once it has begun to.
    result: Option<Value>,
    /// Whether its stack is gone, and only destructors are left to run.
    pub is_unwound: bool,
    /// Where its cleanup handlers start. The last runs first, and so does the last destructor.
    cleanups: Vec<Landing>,
    destructors: Vec<(SymbolId, Value)>,
    destructor_calls: u32,
    is_cancelled: bool,
    ignores_cancel: bool,
}

impl Exit {
    pub fn has_begun(&self) -> bool {
        self.result.is_some()
    }
}

impl Machine<'_> {
    pub(super) fn push_cleanup(&mut self, call: &Call<'_>) -> Flow {
        let landing = self.landing_in(call)?;
        self.me.exit.cleanups.push(landing);
        Ok(())
    }

    pub(super) fn pop_cleanup(&mut self) {
        self.me.exit.cleanups.pop();
    }

    pub(super) fn add_destructor(&mut self, call: &Call<'_>, [function, argument]: [Argument; 2]) {
        let destructor = self.code_in(call, function).map(|code| (code, call.value(argument)));
        self.me.exit.destructors.extend(destructor);
    }

    pub(super) fn exit_thread<T>(&mut self, result: Value) -> Flow<T> {
        self.me.exit.result = Some(result);
        self.go_on_exiting()
    }

    /// Goes to the innermost cleanup handler or landing pad, each of which comes back here.
    pub(super) fn go_on_exiting<T>(&mut self) -> Flow<T> {
        let pad = self.nearest_landing_pad();
        let is_inner = |cleanup: &mut Landing| pad.is_none_or(|(depth, _)| cleanup.depth > depth);
        if let Some(cleanup) = self.me.exit.cleanups.pop_if(is_inner) {
            return self.land(cleanup, 1);
        }
        match pad {
            Some(pad) => self.go_to_pad(pad),
            None => self.end_thread(self.me.exit.result.unwrap_or_default()),
        }
    }

    /// Its first frame stays, as the caller of its destructors.
    pub(super) fn end_thread<T>(&mut self, result: Value) -> Flow<T> {
        self.drop_frames(1);
        self.end_slots(0);
        (self.me.exit.result, self.me.exit.is_unwound) = (Some(result), true);
        Err(Stop::Moved)
    }

    /// Calls the next destructor, or else finishes the thread.
    #[inline(never)]
    pub(super) fn wind_up(&mut self) -> Flow {
        if self.me.exit.destructor_calls < MOST_DESTRUCTOR_CALLS {
            if let Some(&(destructor, value)) = self.me.exit.destructors.last() {
                self.call_destructor(destructor, value)?;
                self.me.exit.destructors.pop();
                return Ok(());
            }
            let specific = |&(key, destructor): &(u64, SymbolId)| {
                let value = *self.me.specifics.get(&key)?;
                (self.inputs.current(value) != 0).then_some((key, destructor, value))
            };
            if let Some((key, destructor, value)) = self.key_destructors.iter().find_map(specific) {
                self.call_destructor(destructor, value)?;
                self.me.specifics.remove(&key);
                return Ok(());
            }
        }
        self.watch_kept_locks();
        self.end_thread_locals();
        self.drop_frames(0);
        self.me.results = Vec::from_iter(self.me.exit.result);
        Err(Stop::Yields(Status::Finished))
    }

    fn call_destructor(&mut self, destructor: SymbolId, value: Value) -> Flow {
        if self.subject.code.body(destructor).is_some() {
            self.enter(destructor, self.subject.any_clone(destructor), &[value], true);
        } else {
            let given = (Operand::Int(self.inputs.pin(value)), Type::Pointer);
            self.call_library(destructor, &[given], &[value], Type::Void)?;
        }
        self.me.exit.destructor_calls += 1;
        Ok(())
    }

    fn end_thread_locals(&mut self) {
        let mut variables = Vec::from_iter(self.me.thread_locals.drain());
        variables.sort_by_key(|variable| variable.0);
        for (symbol, at) in variables {
            if self.me.id != 0 && self.memory[at.object].is_published {
                let end: Note = self.note(Verb::LeavesScope, Operand::Symbol(symbol, 0));
                self.end_object(at.object, end);
            }
        }
    }

    /// The calls that cancel a thread, or say when this one may be. Each then has the result of its model.
    pub(super) fn use_cancellation(
        &mut self,
        service: Service,
        call: &Call<'_>,
    ) -> Flow<Option<Value>> {
        let first = self.number_in(call, 0);
        match service {
            Service::CancelThread => self.cancel(first),
            // A thread that may end anywhere also ends where a run lets it wait for ever.
            Service::CancelType => self.hazards.has_unseen_ends |= first != 0,
            _ => {
                let old =
                    self.address_in(call, 1).map(|_| self.reach(call.pointer(1), Verb::Writes));
                if let Some(old) = old.transpose()? {
                    self.write(old, 4, u64::from(self.me.exit.ignores_cancel).into());
                }
                self.me.exit.ignores_cancel = first != 0;
                return Ok(Some(0.into()));
            }
        }
        Ok(None)
    }

    fn cancel(&mut self, handle: u64) {
        self.forbid_stubs();
        match self.memory.address(handle).and_then(|handle| self.thread_with(handle)) {
            None => self.hazards.has_unseen_ends = true,
            Some(thread) if thread == self.me.id => self.me.exit.is_cancelled = true,
            Some(thread) => {
                self.threads[thread].exit.is_cancelled = true;
                if matches!(self.scheduler.status(thread), Status::Blocked(..)) {
                    self.scheduler.set(thread, Status::Ready);
                }
                self.allow_switch();
            }
        }
    }

    /// At a cancellation point. A wait on a condition ends with its lock held.
    pub(super) fn test_cancel(&mut self, call: &Call<'_>) -> Flow {
        let Exit { is_cancelled, ignores_cancel, .. } = self.me.exit;
        if !is_cancelled || ignores_cancel || self.me.exit.has_begun() {
            return Ok(());
        }
        if let Some(Effect::Wait { lock, condition }) = call.model.does
            && self.me.waiting.is_some()
        {
            self.wait(call, lock, condition)?;
        }
        self.exit_thread(CANCELLED.into())
    }
}
