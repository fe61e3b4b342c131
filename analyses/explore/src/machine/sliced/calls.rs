//! The calls of the slice, and its events.

use canary_ir::{BinaryOp, CompareOp, Op, Operand, SymbolId, Type, ValueId};
use canary_models::{Argument, Contents, Effect, Model, Operation, Returns, Routine, Service};
use canary_pointers::code::argument;

use super::Sliced;
use super::choices::Function;
use crate::fault::{Cut, ThreadId};
use crate::machine::calls::Arguments;
use crate::machine::waits::Objects;
use crate::machine::{Address, Event, Flow, Number, Outcome, Stop, Value};
use crate::memory::{Object, Storage, handle_of};
use crate::relevance::{COUNT_BYTES, is_pure, redirects, waits_unseen};

const COUNT: Type = Type::Int(8 * COUNT_BYTES as u8);
/// In bytes: a semaphore, which is the smallest object of an event.
const SMALLEST_LOCK: u64 = 32;
const MOST_LOCKS_HELD: usize = 64;

impl<'p> Sliced<'_, 'p> {
    fn function_at(&mut self, pointer: Operand) -> Flow<SymbolId> {
        let value = self.machine.get(pointer);
        match self.machine.state.memory.find(value.bits).map(|object| object.storage) {
            Some(Storage::Code(symbol)) if !value.is_symbolic() => Ok(symbol),
            _ => {
                let functions =
                    self.relevance.footprints.functions(self.machine.frame().function, pointer);
                Ok(self.one_of(&functions).ok_or(Cut::Unsupported)?)
            }
        }
    }

    fn enter(&mut self, function: SymbolId, arguments: &[Value]) -> Flow {
        let body = self.machine.image.code.body(function).ok_or(Cut::Unsupported)?;
        self.machine.enter(function, body, arguments, false)?;
        self.progress.enter(self.machine.me.frames.len());
        Ok(())
    }

    pub(super) fn call(
        &mut self,
        callee: Operand,
        given: &'p [(Operand, Type)],
        ty: Type,
    ) -> Flow<Value> {
        let (code, site) = (self.machine.image.code, self.machine.site());
        if self.relevance.footprints.callees(site).is_empty()
            && self.machine.get(callee).is_symbolic()
        {
            self.machine.me.results.clear();
            return Ok(self.result_here(ty));
        }
        let symbol = self.function_at(callee)?;
        let arguments: Arguments =
            given.iter().map(|&(operand, ty)| self.operand(operand, ty)).collect();
        if code.body(symbol).is_some() {
            return self.enter(symbol, &arguments).and(Err(Stop::Moved));
        }
        self.progress.is_slow |= self.relevance.is_slow_call(site);
        let exits = code.run(symbol).is_some_and(|run| run.service == Some(Service::Exit));
        let is_event = code.model(symbol).is_some_and(|model| Operation::of(model, None).is_some());
        if waits_unseen(code, symbol) || (is_event && !matches!(callee, Operand::Symbol(..))) {
            return Err(Cut::Unsupported.into());
        }
        if exits || redirects(code, symbol) {
            // The machine takes a value that is not known for null.
            let numbers: Arguments = arguments
                .iter()
                .map(|each| if each.is_symbolic() { 0.into() } else { *each })
                .collect();
            return self.machine.library_call(symbol, given, &numbers, ty);
        }
        self.machine.me.results.clear();
        self.library_call(symbol, given, &arguments, ty)
    }

    fn library_call(
        &mut self,
        symbol: SymbolId,
        given: &[(Operand, Type)],
        values: &[Value],
        ty: Type,
    ) -> Flow<Value> {
        let (code, site, blank) = (self.machine.image.code, self.machine.site(), Model::default());
        let (model, at) =
            (code.model(symbol).unwrap_or(&blank), |position: Argument| argument(given, position));
        match code.run(symbol).and_then(|run| run.computes) {
            _ if is_pure(code, symbol, given) => {
                return Ok(self.apply(Function::Library(symbol), values, ty));
            }
            Some(Routine::OwnHandle) => return Ok(handle_of(self.machine.me.id).into()),
            Some(Routine::Spurious) => return Ok(0.into()),
            _ => {}
        }
        match model.does {
            Some(Effect::Allocate { contents, into }) => {
                // Memory is taken not to run out, but a file may well not be there.
                let opens = !model.reads.is_empty()
                    && code.run(symbol).is_none_or(|run| run.computes.is_none());
                if opens && into.is_none() && self.either() {
                    return Ok(0.into());
                }
                let object = self.allocate(symbol, given, contents)?;
                let Some(into) = into else { return Ok(object) };
                let into = self.machine.address(at(into));
                self.store(into, 8, Some(object));
            }
            Some(Effect::Reallocate { .. }) => {
                return self.allocate(symbol, given, Contents::Unknown);
            }
            Some(Effect::Copy { to, from, length }) => self.copy(at(to), at(from), at(length)),
            Some(Effect::Fill { to, byte, length }) => {
                self.fill(at(to), byte.map_or(Operand::Int(0), at), at(length))
            }
            Some(Effect::SetCount { object, count }) => {
                self.find_object(at(object), SMALLEST_LOCK);
                let (object, count) =
                    (self.machine.address(at(object)), self.operand(at(count), COUNT));
                self.store(object, COUNT_BYTES, Some(count));
            }
            // The thread has been let through.
            Some(Effect::Arrive { .. }) => {
                self.machine.me.is_waking = false;
                return Ok(0.into());
            }
            _ => self.world.store.forget(&self.relevance.footprints.written(site)),
        }
        Ok(self.result(symbol, given, ty))
    }

    fn allocate(
        &mut self,
        symbol: SymbolId,
        given: &[(Operand, Type)],
        contents: Contents,
    ) -> Flow<Value> {
        let address = self.machine.add_object(Object::open(Storage::Heap, contents))?;
        let (function, run) = (self.machine.frame().function, self.machine.image.code.run(symbol));
        let factor = |&position: &Argument| {
            let operand = argument(given, position);
            let is_known =
                operand.value().is_none_or(|value| self.relevance.is_needed((function, value)));
            Some(self.machine.get(operand))
                .filter(|value| is_known && !value.is_symbolic())
                .map(|value| value.bits)
        };
        let size = run
            .iter()
            .flat_map(|run| &run.size)
            .map(factor)
            .reduce(|a, b| a?.checked_mul(b?))
            .flatten();
        // To the points-to analysis, the call of a wrapper is what makes the object.
        for frame in self.machine.me.frames.clone().into_iter().rev() {
            self.note_object((frame.function, ValueId(frame.next)), address, size);
            if self.relevance.footprints.pointers.to.wrapper(frame.function).is_none() {
                break;
            }
        }
        Ok(address.into())
    }

    /// Any result that the model allows. The upper end of a range is only what the executor tries.
    fn result(&mut self, symbol: SymbolId, given: &[(Operand, Type)], ty: Type) -> Value {
        let code = self.machine.image.code;
        match code.model(symbol).map(|model| model.returns) {
            _ if !self.relevance.is_needed(self.machine.site()) => Value::default(),
            Some(Returns::Value(value)) => Value::of(value, ty),
            Some(Returns::Argument(position)) => self.operand(argument(given, position), ty),
            Some(Returns::Either([usual, other])) => {
                Value::of(if self.either() { usual } else { other }, ty)
            }
            _ => {
                let least = code.run(symbol).and_then(|run| run.range).map(|range| range[0].min(0));
                self.fresh_from(ty, super::Name::Result(self.machine.site()), least)
            }
        }
    }

    pub(super) fn do_event(&mut self, thread: Number, event: &Event) -> Flow<Outcome> {
        use Operation::*;
        let mut event = event.clone();
        match event.operation {
            Spawn => return self.spawn(),
            // The end of the other thread has woken this one.
            Join if self.machine.me.is_waking => event.object.value = 0.into(),
            End | Join | Atomic => {}
            _ => {
                for address in event.condition.iter_mut().chain([&mut event.object]) {
                    self.find_object(address.operand, SMALLEST_LOCK);
                    address.value = self.machine.get(address.operand);
                }
            }
        }
        let mut waits = std::mem::take(&mut self.world.waits);
        let outcome = waits.apply(thread, &event, self);
        self.world.waits = waits;
        match event.operation {
            End | Poll => {}
            _ if self.world.waits.locks_held(thread) > MOST_LOCKS_HELD => {
                return Err(Cut::Unsupported.into());
            }
            Wait | TimedWait => self.machine.me.is_waking = true,
            Join | Barrier if outcome.waits => self.machine.me.is_waking = true,
            Lock | ReadLock | Wake | Acquire if outcome.waits => {}
            _ => self.finish_event(&event, outcome.waits)?,
        }
        Ok(outcome)
    }

    /// The callee and the arguments of the call that the thread is at.
    fn call_here(&self) -> Option<(SymbolId, &'p [(Operand, Type)])> {
        match self.machine.frame().body.op(self.machine.site().1) {
            Op::Call { callee: Operand::Symbol(symbol, _), arguments } => {
                Some((*symbol, arguments))
            }
            _ => None,
        }
    }

    fn go_on(&mut self, result: Value) {
        let next = self.machine.frame().next;
        self.machine.me.registers[self.machine.base + next as usize] = result;
        (self.machine.frame_mut().next, self.machine.me.is_waking) = (next + 1, false);
    }

    fn finish_event(&mut self, event: &Event, has_failed: bool) -> Flow {
        let site = self.machine.site();
        let inst = &self.machine.frame().body.insts[site.1];
        let Some((symbol, given)) = self.call_here() else {
            let result = if self.relevance.is_bare(site) {
                0.into()
            } else {
                self.instruction(inst, site.1)?
            };
            self.go_on(result);
            return Ok(());
        };
        let model = self.machine.image.code.model(symbol).expect("the call is an event");
        let mut result = if has_failed { model.fails } else { None };
        match model.does {
            Some(Effect::Arrive { leader, .. }) => result = Some(leader),
            Some(Effect::Join { .. }) => {
                self.world.store.forget(&self.relevance.footprints.written(site))
            }
            Some(Effect::Once { routine, .. }) if self.count_is(CompareOp::Eq, event.object, 0) => {
                self.store(event.object, COUNT_BYTES, Some(1.into()));
                let routine = self.function_at(argument(given, routine))?;
                return match self.relevance.of_function(routine).has_events {
                    true => Err(Cut::Unsupported.into()),
                    false => self.enter(routine, &[]),
                };
            }
            _ => {}
        }
        let result = result
            .map_or_else(|| self.result(symbol, given, inst.ty), |value| Value::of(value, inst.ty));
        self.go_on(result);
        Ok(())
    }

    fn spawn(&mut self) -> Flow<Outcome> {
        let (symbol, given) = self.call_here().ok_or(Cut::Unsupported)?;
        let Some(Effect::Spawn { handle, entry, argument: passed }) =
            self.machine.image.code.effect(symbol)
        else {
            return Err(Cut::Unsupported.into());
        };
        let (entry, child) =
            (self.function_at(argument(given, entry))?, self.machine.next_child()?);
        let (handle, passed) = (
            self.machine.address(argument(given, handle)),
            self.operand(argument(given, passed), Type::Pointer),
        );
        self.store(handle, 8, Some(handle_of(child).into()));
        self.machine.spawn(entry, &[passed])?;
        let result =
            self.result(symbol, given, self.machine.frame().body.insts[self.machine.site().1].ty);
        self.go_on(result);
        Ok(self.world.waits.spawn(child))
    }

    fn count_is(&mut self, op: CompareOp, object: Address, number: u64) -> bool {
        let count = self.load(object, COUNT);
        let condition = self.machine.compare(op, count, number.into(), COUNT.bits());
        self.holds(condition)
    }

    fn change_count(&mut self, op: BinaryOp, object: Address) {
        let count = self.load(object, COUNT);
        let count = self.machine.binary(op, count, 1.into(), COUNT.bits());
        self.store(object, COUNT_BYTES, Some(count));
    }
}

/// The count of a semaphore or a barrier is kept in its own bytes.
impl Objects for Sliced<'_, '_> {
    fn may_be_same(&mut self, a: Address, b: Address) -> bool {
        let is_equal = self.machine.compare(CompareOp::Eq, a.value, b.value, 64);
        if !is_equal.is_symbolic() {
            return is_equal.bits != 0;
        }
        let (a, b) = (self.places(a, 1), self.places(b, 1));
        a.overlaps(&b) || a.is_empty() || b.is_empty()
    }

    fn are_same(&mut self, a: Address, b: Address) -> bool {
        let is_equal = self.machine.compare(CompareOp::Eq, a.value, b.value, 64);
        self.may_be_same(a, b) && self.holds(is_equal)
    }

    fn is_handle_of(&mut self, handle: Address, thread: ThreadId) -> bool {
        // Nobody has the handle of the main thread, unless that has handed it out.
        if handle.value.is_symbolic() {
            thread != 0 && self.either()
        } else {
            handle.value.bits == handle_of(thread)
        }
    }

    fn take_count(&mut self, semaphore: Address) -> bool {
        let is_open = !self.count_is(CompareOp::SLe, semaphore, 0);
        if is_open {
            self.change_count(BinaryOp::Sub, semaphore);
        }
        is_open
    }

    fn add_count(&mut self, semaphore: Address) {
        self.change_count(BinaryOp::Add, semaphore);
    }

    fn is_full(&mut self, barrier: Address, arrived: u64) -> bool {
        self.count_is(CompareOp::SLe, barrier, arrived)
    }

    fn is_time_up(&mut self) -> bool {
        self.either()
    }
}
