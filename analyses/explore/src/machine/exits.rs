//! How a thread ends, and how the process does.
//!
//! `pthread_exit` first unwinds the stack, through the landing pads of C++ and the cleanup handlers of C, which
//! glibc reaches by long jumps. Then come the destructors of the thread's variables and those of its keys.

use std::collections::BTreeMap;

use canary_ir::{Operand, SymbolId, Type};
use canary_models::{Argument, Effect};

use super::access::Pointer;
use super::library::Call;
use super::objects::whole;
use super::{Flow, Machine, Status, Stop, Value};
use crate::fault::{ThreadId, Verb};
use crate::memory::{Storage, symbol_at};

/// A destructor may set its value again, and POSIX lets the thread end all the same.
const MOST_DESTRUCTOR_CALLS: u32 = 64;

#[derive(Clone, Default)]
pub struct Exit {
    /// What the thread ends with, once it has begun to.
    result: Option<Value>,
    /// Whether its stack is gone, and only destructors are left to run.
    pub is_unwound: bool,
    /// The jump buffers of its cleanup handlers, each with how many frames there were. The last runs first.
    cleanups: Vec<(u64, usize)>,
    destructors: Vec<(SymbolId, Value)>,
    destructor_calls: u32,
}

/// What the whole process has asked to have run when it ends, or when any thread does.
#[derive(Clone, Default)]
pub struct Handlers {
    /// By the keys of thread-specific values.
    of_keys: BTreeMap<u64, SymbolId>,
    /// Each with its argument. The last runs first.
    at_exit: Vec<(SymbolId, Value)>,
    /// The first thread that ends the process, which alone runs them.
    exiting: Option<ThreadId>,
}

impl Handlers {
    /// Starts with the destructors of globals.
    pub fn new(destructors: &[SymbolId]) -> Self {
        let at_exit = destructors.iter().map(|&each| (each, Value::default())).collect();
        Self { at_exit, ..Self::default() }
    }

    pub fn add_key(&mut self, key: u64, destructor: SymbolId) {
        self.of_keys.insert(key, destructor);
    }

    pub fn remove_key(&mut self, key: u64) {
        self.of_keys.remove(&key);
    }

    pub fn at_exit(&self) -> impl Iterator<Item = SymbolId> {
        self.at_exit.iter().map(|handler| handler.0)
    }
}

impl Exit {
    pub fn is_unwinding(&self) -> bool {
        self.result.is_some() && !self.is_unwound
    }

    /// For the hash of a state.
    pub fn words(&self) -> impl Iterator<Item = u64> {
        let values = self.result.iter().chain(self.destructors.iter().map(|each| &each.1));
        let buffers = self.cleanups.iter().map(|cleanup| cleanup.0);
        values.map(Value::identity).chain(buffers).chain([self.is_unwound.into()])
    }
}

impl Machine<'_, '_> {
    pub(super) fn push_cleanup(&mut self, buffer: u64) {
        self.me.exit.cleanups.push((buffer, self.me.frames.len()));
    }

    pub(super) fn pop_cleanup(&mut self) {
        self.me.exit.cleanups.pop();
    }

    /// Notes what the call asks to have run when the thread or the process ends.
    pub(super) fn register_handlers(&mut self, call: &Call<'_>) {
        let handler = |[function, argument]: [Argument; 2]| match self
            .state
            .memory
            .find(call.value(function).bits)?
            .storage
        {
            Storage::Code(symbol) => Some((symbol, call.value(argument))),
            _ => None,
        };
        let own = call.model.at_thread_exit.and_then(handler);
        let last = call.model.at_exit.then(|| handler([0, 1])).flatten();
        self.me.exit.destructors.extend(own);
        self.state.handlers.at_exit.extend(last);
    }

    /// Enters the next one, if any is left. The instruction that exits is run again after it.
    pub(super) fn run_exit_handler(&mut self) -> Flow {
        if *self.state.handlers.exiting.get_or_insert(self.me.id) != self.me.id {
            return Ok(());
        }
        while let Some((handler, argument)) =
            self.me.exit.destructors.pop().or_else(|| self.state.handlers.at_exit.pop())
        {
            if let Some(body) = self.image.code.body(handler) {
                self.add_to_hash(crate::hash_of([handler.0.into(), argument.identity()]));
                return self.enter(handler, body, &[argument], true).and(Err(Stop::Moved));
            }
        }
        Ok(())
    }

    pub(super) fn exit_thread<T>(&mut self, result: Value) -> Flow<T> {
        self.me.exit.result = Some(result);
        self.go_on_exiting()
    }

    /// Goes to the innermost cleanup handler or landing pad, each of which comes back here.
    pub(super) fn go_on_exiting<T>(&mut self) -> Flow<T> {
        let (pad, frames) = (self.nearest_landing_pad(), self.me.frames.len());
        let is_inner =
            |cleanup: &&(u64, usize)| pad.is_none_or(|(above, _)| cleanup.1 + above >= frames);
        if let Some(&(buffer, _)) = self.me.exit.cleanups.last().filter(is_inner) {
            let jumped = self
                .long_jump(Pointer { operand: Operand::Undefined, value: buffer.into() }, 1.into());
            self.me.exit.cleanups.pop_if(|_| matches!(jumped, Err(Stop::Moved)));
            return jumped;
        }
        match pad {
            Some(pad) => self.go_to_pad(pad),
            None => self.end_thread(self.me.exit.result.unwrap_or_default()),
        }
    }

    /// Its first frame stays, as the caller of its destructors.
    pub(super) fn end_thread<T>(&mut self, result: Value) -> Flow<T> {
        self.end_slots(0)?;
        self.me.frames.truncate(1);
        self.focus();
        (self.me.exit.result, self.me.exit.is_unwound) = (Some(result), true);
        Err(Stop::Moved)
    }

    /// Calls the next destructor, or else finishes the thread.
    pub(super) fn wind_up(&mut self) -> Flow {
        if self.me.exit.destructor_calls < MOST_DESTRUCTOR_CALLS {
            if let Some(&(destructor, value)) = self.me.exit.destructors.last() {
                self.call_destructor(destructor, value)?;
                self.me.exit.destructors.pop();
                return Ok(());
            }
            let specific = |(&key, &destructor): (&u64, &SymbolId)| {
                Some((key, destructor, *self.me.locals.get(&key).filter(|value| value.bits != 0)?))
            };
            if let Some((key, destructor, value)) =
                self.state.handlers.of_keys.iter().find_map(specific)
            {
                self.call_destructor(destructor, value)?;
                self.me.locals.remove(&key);
                return Ok(());
            }
        }
        self.end_thread_locals()?;
        self.me.frames.clear();
        self.me.results = Vec::from_iter(self.me.exit.result);
        Err(Stop::Ends(Status::Finished))
    }

    fn call_destructor(&mut self, destructor: SymbolId, value: Value) -> Flow {
        if let Some(body) = self.image.code.body(destructor) {
            self.enter(destructor, body, &[value], true)?;
        } else if matches!(self.image.code.effect(destructor), Some(Effect::Free { .. })) {
            self.library_call(
                destructor,
                &[(Operand::Undefined, Type::Pointer)],
                &[value],
                Type::Void,
            )?;
        }
        self.me.exit.destructor_calls += 1;
        Ok(())
    }

    fn end_thread_locals(&mut self) -> Flow {
        let variable = |(&key, copy): (&u64, &Value)| {
            let symbol =
                symbol_at(key).filter(|&symbol| self.image.program.global(symbol).is_some())?;
            (copy.bits != key).then_some((Operand::Symbol(symbol, 0), copy.bits))
        };
        let variables = Vec::from_iter(self.me.locals.iter().filter_map(variable));
        if let Some(&(first, _)) = variables.first()
            && self.me.id != 0
        {
            let spans = Vec::from_iter(variables.iter().map(|variable| whole(variable.1)));
            self.announce_accesses(self.site(), Verb::LeavesScope, first, &spans)?;
            for (name, address) in variables {
                self.end_object(self.site(), address, Verb::LeavesScope, name);
            }
        }
        Ok(())
    }
}
