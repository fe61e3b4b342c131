//! How a process ends: by a signal that asks it to, and through its exit handlers.
//!
//! A process is presumed to end at once when `main` returns or a thread calls `exit`, unless one of its
//! handlers waits for other threads. Then they all run, and the variables of `main` are gone by then.

use canary_ir::{SymbolId, Type};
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
/// `SIGHUP`, `SIGUSR1`, `SIGUSR2` and `SIGALRM`, which ask a process to reload or to report.
const REQUESTS: [u64; 4] = [1, 10, 12, 14];
/// In the guide's measure.
const WORTH_OF_A_HANDLER: u32 = 8000;

impl Machine<'_> {
    /// Gives a signal that another thread has sent to this one, or else the one that asks the process to end.
    pub(super) fn wait_for_signal(&mut self, service: Service, call: &Call<'_>) -> Flow<Value> {
        let is_stored = service == Service::Sigwait;
        let into = is_stored.then(|| self.reach(call.pointer(1), Verb::Writes)).transpose()?;
        let signal =
            if let Some(index) = self.system.signals.iter().position(|sent| sent.0 == self.me.id) {
                self.me.receipts += 1;
                self.system.signals.remove(index).1
            } else if self.system.is_interrupted
                && !std::mem::replace(&mut self.me.has_had_signal, true)
            {
                let input =
                    Input { first: SIGTERM, range: Some([1, 31]), trust: Trust::Usual, stub: 0 };
                self.inputs.fresh(32, input)
            } else {
                return Err(self.wait_for_system(None));
            };
        let Some(into) = into else { return self.fill_results(call).map(|()| signal) };
        self.write(into, 4, signal);
        Ok(0.into())
    }

    /// Signal zero only asks whether the thread is there.
    pub(super) fn signal_thread(&mut self, call: &Call<'_>) -> Option<Value> {
        let handle = self.address_in(call, 0)?;
        let thread = self.thread_with(handle)?;
        if self.number_in(call, 1) == 0 {
            return None;
        }
        self.system.signals.push((thread, call.value(1)));
        self.wake_system();
        Some(0.into())
    }

    /// No signal that stands for a crash is ever sent to a handler.
    pub(super) fn set_handler(&mut self, service: Service, call: &Call<'_>) -> Flow<Option<Value>> {
        let (signal, mut handler) = (self.inputs.current(call.value(0)), call.value(1));
        if let Some(action) =
            self.memory.address(handler.bits).filter(|_| service == Service::Sigaction)
        {
            handler = self.read(action, Type::Pointer, call.pointer(1));
        }
        let storage = self.memory.address(handler.bits).map(|at| self.memory[at.object].storage);
        let Some(Storage::Code(function)) = storage else { return Ok(None) };
        let handler = self.subject.code.body(function).map(|_| (signal, function));
        if matches!(signal, SIGINT | SIGTERM) {
            self.system.handler = handler;
        } else if self.plan.signal == Some(signal) {
            self.system.planned_handler = handler;
        } else if REQUESTS.contains(&signal) && handler.is_some() {
            let (change, edge) = (Change::Signal(signal), self.subject.signal_edge(signal));
            self.system.requests.push(Flip { change, edge, gain: WORTH_OF_A_HANDLER, distance: 0 });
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
        let id = self.start_thread(handler, clone, &[signal.into()], thread);
        self.scheduler.promote(id);
        self.progress = self.now;
    }

    pub(super) fn register_exit_handler(&mut self, call: &Call<'_>) {
        let storage = self.address_in(call, 0).map(|at| self.memory[at.object].storage);
        if let Some(Storage::Code(handler)) = storage {
            self.add_exit_handler(handler, call.value(1));
        }
    }

    pub(super) fn add_exit_handler(&mut self, handler: SymbolId, argument: Value) {
        let Some(clone) = self.subject.any_clone(handler) else { return };
        let summary = self.subject.analysis.summaries.of(clone);
        self.system.lingers |= summary.waits || !summary.joins.is_empty();
        self.system.exit_handlers.push((handler, argument));
    }

    /// Enters the next one, if any is to run. The instruction that exits is run again after it.
    pub(super) fn run_exit_handler(&mut self) -> Flow {
        let runs = self.system.lingers && self.has_threads() && self.me.id == 0;
        let Some((handler, argument)) = self.system.exit_handlers.pop_if(|_| runs) else {
            return Ok(());
        };
        if self.frame().next == self.frame().body.blocks[self.frame().block].end {
            self.end_slots(0);
        }
        self.forbid_stubs();
        self.enter(handler, self.subject.any_clone(handler), &[argument], true);
        Err(Stop::Moved)
    }
}
