//! How a process ends. Its exit handlers and the destructors of its globals run while the other threads go on.
//!
//! The variables of `main` are gone by then. That counts only if a handler waits for other threads: most
//! programs leave some running, and end a moment later.

use canary_ir::SymbolId;
use canary_models::Argument;

use super::library::Call;
use super::{Flow, Machine, STOPPED, Stop};
use crate::run::inputs::Value;
use crate::run::memory::Storage;
use crate::run::system::Ending;

impl Machine<'_> {
    /// The function that the argument points at.
    pub(super) fn code_in(&self, call: &Call<'_>, position: Argument) -> Option<SymbolId> {
        match self.memory[self.address_in(call, position)?.object].storage {
            Storage::Code(function) => Some(function),
            _ => None,
        }
    }

    pub(super) fn register_exit_handler(&mut self, call: &Call<'_>) {
        if let Some(handler) = self.code_in(call, 0) {
            self.add_exit_handler(handler, call.values.get(1).copied());
        }
    }

    /// One with an argument is the destructor of that global.
    pub(super) fn add_exit_handler(&mut self, handler: SymbolId, argument: Option<Value>) {
        let Some(clone) = self.subject.any_clone(handler) else { return };
        let summary = self.subject.analysis.summaries.of(clone);
        self.system.lingers |= summary.waits || !summary.joins.is_empty();
        self.system.exit_handlers.push((handler, argument));
    }

    /// A program that gives up has mostly not stopped its threads, and loses nothing by a crash in a destructor.
    pub(super) fn exit_with(&mut self, status: Value) -> Flow {
        if self.inputs.current(status) != 0 && !self.system.lingers {
            self.system.exit_handlers.retain(|handler| handler.1.is_none());
        }
        self.run_exit_handler()
    }

    pub(super) fn end_process(&mut self) -> Stop {
        self.system
            .endings
            .push(Ending { thread: self.me.id, is_asked_for: self.system.is_interrupted });
        STOPPED
    }

    /// Enters the next one, if any is to run. The instruction that exits is run again after it.
    pub(super) fn run_exit_handler(&mut self) -> Flow {
        let runs =
            self.has_threads() && *self.system.exiting.get_or_insert(self.me.id) == self.me.id;
        let Some((handler, argument)) = self.system.exit_handlers.pop_if(|_| runs) else {
            return Ok(());
        };
        if self.system.lingers
            && self.frame().next == self.frame().body.blocks[self.frame().block].end
        {
            self.end_slots(0);
        }
        self.forbid_stubs();
        self.enter(handler, self.subject.any_clone(handler), &[argument.unwrap_or_default()], true);
        Err(Stop::Moved)
    }
}
