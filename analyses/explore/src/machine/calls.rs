//! Calls, returns and unwinding.

use canary_ir::{
    BlockId, Function, Inst, Language, Operand, Order, SymbolId, Terminator, Type, ValueId,
};
use canary_models::Library;
use smallvec::SmallVec;

use super::access::Pointer;
use super::{Action, Flow, Frame, Machine, Status, Stop, Value};
use crate::fault::{Cut, Verb};
use crate::memory::Storage;

const DEEPEST_STACK: usize = 10_000;

/// The first two fields of a `va_list` of x86-64, which say that no argument is left in a register.
const NO_REGISTERS: u64 = 48 | 304 << 32;

pub type Arguments = SmallVec<[Value; 8]>;

impl<'p> Machine<'_, 'p> {
    pub(super) fn call(
        &mut self,
        callee: Operand,
        given: &'p [(Operand, Type)],
        ty: Type,
    ) -> Flow<Value> {
        let symbol = match callee {
            Operand::Symbol(symbol, 0) => symbol,
            _ if self.is_foreign(callee) => return self.foreign_call(callee, ty),
            _ => self.function_at(callee)?,
        };
        let arguments: Arguments =
            given.iter().map(|&(operand, ty)| self.get_as(operand, ty)).collect();
        let Some(body) = self.image.code.body(symbol) else {
            return self.library_call(symbol, given, &arguments, ty);
        };
        // A static finding may name the call of a wrapper.
        if self.is_point(self.site()) {
            self.announce(self.site(), Verb::Calls, Operand::Undefined, Action::default())?;
        }
        let name = || self.image.program.name(symbol);
        if self.image.substitutes[symbol]
            && Library::get().is_approximate(name())
            && !self.is_trusted_call()
        {
            self.state.made_up.lean_on_call(symbol);
        }
        self.enter(symbol, body, &arguments, false)?;
        Err(Stop::Moved)
    }

    /// In a run from a context, such a function may well be the program's own.
    fn is_foreign(&mut self, callee: Operand) -> bool {
        let address = self.get(callee).bits;
        self.image.context().is_none()
            && self.frame().body.language == Language::Cpp
            && self
                .state
                .memory
                .object(address)
                .is_some_and(|object| object.storage == Storage::Foreign)
    }

    pub(super) fn function_at(&mut self, pointer: Operand) -> Flow<SymbolId> {
        let value = self.get(pointer);
        let address = self.decide(value, 1);
        match self.state.memory.find(address).map(|object| object.storage) {
            Some(Storage::Code(symbol)) => Ok(symbol),
            _ => Err(self.bad_pointer(Pointer { operand: pointer, value }, Verb::Calls)),
        }
    }

    pub(super) fn enter(
        &mut self,
        function: SymbolId,
        body: &'p Function,
        arguments: &[Value],
        is_callback: bool,
    ) -> Flow {
        if self.me.frames.len() >= DEEPEST_STACK {
            return Err(Stop::Cut(Cut::Memory));
        }
        let registers =
            self.me.frames.last().map_or(0, |caller| caller.registers + caller.body.insts.len());
        if self.me.registers.len() < registers + body.insts.len() {
            self.me.registers.resize(registers + body.insts.len(), Value::default());
        }
        for index in 0..body.parameters as usize {
            let (value, bits) = (
                arguments.get(index).copied().unwrap_or_default(),
                body.insts.values()[index].ty.bits(),
            );
            self.me.registers[registers + index] =
                Value { bits: super::inputs::truncated(value.bits, bits.max(1)), ..value };
        }
        let (slots, next) = (self.me.slots.len(), body.parameters);
        let frame = Frame {
            function,
            body,
            block: BlockId(0),
            next,
            registers,
            slots,
            callers: None,
            extras: 0,
            is_callback,
        };
        self.me.frames.push(frame);
        self.focus();
        if body.variadic && !body.insts.is_empty() {
            let extras = arguments.get(body.parameters as usize..).unwrap_or_default();
            let area = self.new_slot(Some(8 * extras.len() as u64))?;
            extras
                .iter()
                .zip(0..)
                .for_each(|(&value, index)| self.write(area + 8 * index, 8, value));
            self.frame_mut().extras = area;
        }
        Ok(())
    }

    pub(super) fn start_variadic(&mut self, list: Operand) -> Flow {
        if !cfg!(target_arch = "x86_64") {
            return Err(Stop::Cut(Cut::Unsupported));
        }
        let list = self.pointer(list);
        let address = self.check(list, 24, Verb::Writes, Order::Plain)?;
        self.write(address, 8, NO_REGISTERS.into());
        self.write(address + 8, 8, self.frame().extras.into());
        Ok(())
    }

    pub(super) fn leave(&mut self, values: &[Operand]) -> Flow {
        // The process ends with `main`, whose variables last until then.
        if self.me.id == 0 && self.me.frames.len() == 1 {
            self.run_exit_handler()?;
            return Err(Stop::Ends(Status::Stopped));
        }
        let Frame { body, is_callback, function, .. } = *self.frame();
        if body.is_library && self.state.has_threads && self.image.code.is_scope(function) {
            self.close_scope()?;
        }

        let types = body.returns.iter().copied().chain(std::iter::repeat(Type::Pointer));
        let results: Arguments =
            values.iter().zip(types).map(|(&value, ty)| self.get_as(value, ty)).collect();
        if self.me.frames.len() == 1 {
            return self.end_thread(results.first().copied().unwrap_or_default());
        }
        self.drop_frames(1)?;
        self.me.results.clear();
        self.me.results.extend_from_slice(&results);

        if !is_callback {
            let call = self.frame().next;
            self.me.registers[self.base + call as usize] =
                results.first().copied().unwrap_or_default();
            self.frame_mut().next += 1;
        }
        Err(Stop::Moved)
    }

    /// Ends the last frames, and their stack slots.
    pub(super) fn drop_frames(&mut self, count: usize) -> Flow {
        let kept = self.me.frames.len() - count;
        if let Some(first) = self.me.frames.get(kept) {
            self.end_slots(first.slots)?;
        }
        self.me.frames.truncate(kept);
        if kept > 0 {
            self.focus();
        }
        Ok(())
    }

    /// Goes to the nearest landing pad. With none, the process ends.
    pub(super) fn unwind(&mut self) -> Flow {
        self.go_to_pad(self.nearest_landing_pad().ok_or(Stop::Ends(Status::Stopped))?)
    }

    /// With how many frames lie above its own.
    pub(super) fn nearest_landing_pad(&self) -> Option<(usize, BlockId)> {
        let landing = |frame: &Frame<'_>| match frame.body.blocks[frame.block].terminator {
            Terminator::Invoke { call, landing, .. } if call == ValueId(frame.next) => {
                Some(landing)
            }
            _ => None,
        };
        let frames = self.me.frames.iter().rev().enumerate();
        frames.filter_map(|(above, frame)| Some((above, landing(frame)?))).next()
    }

    pub(super) fn go_to_pad<T>(&mut self, (above, landing): (usize, BlockId)) -> Flow<T> {
        self.drop_frames(above)?;
        self.jump(landing).and(Err(Stop::Moved))
    }

    /// Whether the thread is in a call of such a function, inlined or not.
    pub(super) fn is_under(&self, is_meant: impl Fn(&str) -> bool) -> bool {
        self.open_calls().flat_map(|inst| self.image.program.functions_at(inst)).any(is_meant)
    }

    /// The instruction that each frame is at, the innermost first.
    fn open_calls(&self) -> impl Iterator<Item = &Inst> {
        self.me.frames.iter().rev().filter_map(|frame| frame.body.insts.get(ValueId(frame.next)))
    }

    /// Whether trusted code makes the call for itself. That which has started the thread, and into
    /// which the user's code may be inlined, does not count.
    fn is_trusted_call(&self) -> bool {
        let program = self.image.program;
        self.open_calls()
            .filter_map(|inst| inst.location)
            .flat_map(|location| program.inlining_chain(location))
            .take_while(|location| location.is_library)
            .map(|location| program.strings[location.function].as_str())
            .any(|name| Library::get().is_trusted(name) && !Library::get().is_scope(name))
    }

    /// The running function, as what makes up a value. What the standard library makes up for its own ends, or
    /// to print, misleads no run.
    pub(super) fn maker_here(&self) -> Option<SymbolId> {
        let Frame { function, body, .. } = *self.frame();
        let name = self.image.program.name(function);
        let is_harmless =
            body.is_library && (Library::get().is_harmless(name) || self.is_trusted_call());
        (!is_harmless).then_some(function)
    }
}
