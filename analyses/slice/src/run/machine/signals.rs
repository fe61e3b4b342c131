//! Signals: those that the program sends itself, and the few that come from outside.
//!
//! The world outside asks the process once to end, and in some plans also to reload or to report. A handler
//! of such a signal runs as a thread of its own.

use canary_ir::{BinaryOp, CompareOp, SymbolId, Type};
use canary_models::Service;

use super::library::Call;
use super::{Flow, Machine, Stop, Thread};
use crate::run::inputs::{Input, Trust, Value};
use crate::run::memory::Storage;
use crate::run::outcome::{Change, Flip};
use crate::run::replay::Cue;
use crate::run::trace::Verb;

const SIGINT: u64 = 2;
const SIGTERM: u64 = 15;
const EINTR: u32 = 4;
/// `SIGHUP`, `SIGUSR1`, `SIGUSR2` and `SIGALRM`, which ask a process to reload or to report.
const REQUESTS: [u64; 4] = [1, 10, 12, 14];
/// As a set, `SIGUSR1`, `SIGUSR2` and the real-time signals. A program that may send one of these keeps it to itself.
const PRIVATE: u64 = 1 << 9 | 1 << 11 | u64::MAX << 31;
/// In the guide's measure.
const WORTH_OF_A_HANDLER: u32 = 8000;

/// Where the `siginfo_t` of every signal lies, from the address of the system.
const SIGINFO: u32 = 1024;

impl Machine<'_> {
    /// Gives a signal of the set that has been sent to this thread or to the process, or else one from outside.
    pub(super) fn wait_for_signal(&mut self, service: Service, call: &Call<'_>) -> Flow<Value> {
        let is_stored = service == Service::Sigwait;
        let into = is_stored.then(|| self.reach(call.pointer(1), Verb::Writes)).transpose()?;
        let set = self.reach(call.pointer(0), Verb::Reads)?;
        let set = self.read(set, Type::Int(64), call.pointer(0)).known().unwrap_or(u64::MAX);
        let is_awaited = |&(thread, signal): &(Option<usize>, u64)| {
            thread.is_none_or(|thread| thread == self.me.id) && set >> ((signal - 1) % 64) & 1 == 1
        };
        let outer = self.outer_signals(set);
        let signal = if let Some(index) = self.system.signals.iter().position(is_awaited) {
            self.me.receipts += 1;
            self.system.signals.remove(index).1.into()
        } else if self.system.is_interrupted
            && outer != 0
            && !std::mem::replace(&mut self.me.has_had_signal, true)
        {
            self.any_signal_of(outer)
        } else {
            return Err(self.wait_for_system(None));
        };
        let Some(into) = into else { return self.fill_results(call).map(|()| signal) };
        self.write(into, 4, signal);
        Ok(0.into())
    }

    /// Those of the set that the world outside may send.
    fn outer_signals(&self, set: u64) -> u64 {
        set & !(PRIVATE & self.subject.sent_signals())
    }

    /// `sigsuspend` runs the handler of a signal that the process has sent itself, or outlasts that of one from outside.
    pub(super) fn wait_for_handler(&mut self, call: &Call<'_>) -> Flow<Value> {
        if self.has_run_handler() {
            return Ok(self.fail_with(call, EINTR));
        }
        let is_due = |&(thread, signal): &(Option<usize>, u64)| {
            thread.is_none_or(|thread| thread == self.me.id)
                && self.system.handlers.contains_key(&signal)
        };
        if let Some(index) = self.system.signals.iter().position(is_due) {
            let (_, signal) = self.system.signals.remove(index);
            self.me.receipts += 1;
            return Err(self.enter_handler(self.system.handlers[&signal], signal));
        }
        let is_handled = self.system.is_interrupted && self.system.handler.is_some();
        match is_handled && !std::mem::replace(&mut self.me.has_had_signal, true) {
            true => Ok(self.fail_with(call, EINTR)),
            false => Err(self.wait_for_system(None)),
        }
    }

    /// In the running thread, whose instruction is run again afterwards.
    fn enter_handler(&mut self, handler: SymbolId, signal: u64) -> Stop {
        self.forbid_stubs();
        self.me.raised_at = Some(self.me.frames.len());
        self.enter(handler, self.subject.any_clone(handler), &[signal.into()], true);
        Stop::Moved
    }

    /// Whether the running instruction has come back from [`Self::enter_handler`].
    fn has_run_handler(&mut self) -> bool {
        let depth = self.me.frames.len();
        self.me.raised_at.take_if(|at| *at == depth).is_some()
    }

    fn any_signal_of(&mut self, set: u64) -> Value {
        let first = if set >> (SIGTERM - 1) & 1 == 1 {
            SIGTERM
        } else {
            u64::from(set.trailing_zeros()) + 1
        };
        let signal = self
            .inputs
            .fresh(32, Input { first, range: Some([1, 31]), trust: Trust::Usual, stub: 0 });
        let bits =
            self.inputs.binary(BinaryOp::LShr, u64::from((set as u32) << 1).into(), signal, 32);
        let bit = self.inputs.binary(BinaryOp::And, bits, 1.into(), 32);
        let is_member = self.inputs.compare(CompareOp::Ne, bit, 0.into(), 32);
        self.inputs.require(is_member, true);
        signal
    }

    /// `pthread_kill`, `raise` and `kill`. Signal zero only asks whether the other is there.
    pub(super) fn send_own_signal(
        &mut self,
        service: Service,
        call: &Call<'_>,
    ) -> Flow<Option<Value>> {
        let signal = self.number_in(call, service.sent_signal().unwrap_or_default());
        let thread = match service {
            Service::SignalSelf => Some(self.me.id),
            Service::SignalThread => {
                self.address_in(call, 0).and_then(|handle| self.thread_with(handle))
            }
            _ => None,
        };
        if signal == 0 || self.has_run_handler() {
            return Ok(None);
        }
        match self.system.handlers.get(&signal) {
            Some(&handler) if thread == Some(self.me.id) => {
                Err(self.enter_handler(handler, signal))
            }
            handler => {
                // The handler could end a wait, and a run does not interrupt another thread with it.
                self.hazards.has_unseen_ends |= handler.is_some();
                self.system.signals.push((thread, signal));
                self.wake_system();
                Ok(None)
            }
        }
    }

    /// No signal that stands for a crash is ever sent to a handler.
    pub(super) fn set_handler(&mut self, service: Service, call: &Call<'_>) -> Flow<Option<Value>> {
        let (signal, mut handler) = (self.inputs.current(call.value(0)), call.value(1));
        if let Some(action) = self.memory.address(handler.bits)
            && service == Service::Sigaction
        {
            handler = self.read(action, Type::Pointer, call.pointer(1));
        }
        let storage = self.memory.address(handler.bits).map(|at| self.memory[at.object].storage);
        let Some(Storage::Code(function)) = storage else { return Ok(None) };
        let handler = self.subject.code.body(function).map(|_| (signal, function));
        self.system.handlers.extend(handler);
        if matches!(signal, SIGINT | SIGTERM) {
            self.system.handler = handler;
        } else if self.plan.signal == Some(signal) {
            self.system.planned_handler = handler;
        } else if REQUESTS.contains(&signal)
            && handler.is_some()
            && self.outer_signals(1 << (signal - 1)) != 0
        {
            let (change, edge) = (Change::Signal(signal), self.subject.signal_edge(signal));
            self.system.requests.push(Flip {
                change,
                edge,
                gain: WORTH_OF_A_HANDLER,
                distance: 0,
                since: 0,
            });
        }
        Ok(None)
    }

    /// Asks the process to end, once.
    pub(super) fn interrupt(&mut self) {
        self.system.is_interrupted = true;
        self.cues.push(Cue::Interrupt);
        self.scheduler.wake(self.system_address());
        if self.has_threads() {
            self.run_handler(self.system.handler);
        }
    }

    pub(super) fn send_signal(&mut self) {
        self.cues.push(Cue::Signal);
        self.system.is_signalled = true;
        self.run_handler(self.system.planned_handler);
    }

    /// It runs at once, as a thread of its own.
    fn run_handler(&mut self, handler: Option<(u64, SymbolId)>) {
        let Some((signal, handler)) = handler else { return };
        let (thread, clone) =
            (Thread { is_handler: true, ..Thread::default() }, self.subject.any_clone(handler));
        // With `SA_SIGINFO`, it is also given a `siginfo_t` and a context.
        let about = self.system_address().plus(SIGINFO).into();
        let id = self.start_thread(handler, clone, &[signal.into(), about, about], thread);
        self.scheduler.promote(id);
        self.progress = self.now;
    }
}
