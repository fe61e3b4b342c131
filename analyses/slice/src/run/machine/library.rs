//! Calls of functions that have a model, or of which nothing is known.

use canary_ir::{BlockId, CompareOp, Op, Operand, Order, Shape, SymbolId, Terminator, Type};
use canary_models::{Argument, Effect, Model, Returns, Routine, Run, Service};
use canary_pointers::code::argument;
use smallvec::SmallVec;

use super::calls::Arguments;
use super::races::Use;
use super::{Flow, Machine, STOPPED, Stop};
use crate::run::inputs::{Input, Trust, Value, truncated};
use crate::run::memory::{Address, Content, Extent, GUESSED, START, Storage, UNKNOWN_CALLEE};
use crate::run::plan::Temper;
use crate::run::scheduler::Status;
use crate::run::trace::Verb;

/// What a library call adds to the work of the run.
const CALL_WORK: u64 = 20;
/// How much a call writes through a pointer to something of no known size. More could reach the next field.
const SMALLEST_RESULT: u32 = 4;

pub struct Call<'c> {
    pub symbol: SymbolId,
    pub model: &'c Model,
    pub run: &'c Run,
    pub operands: &'c [(Operand, Type)],
    pub values: &'c [Value],
    pub ty: Type,
}

/// The pointers that a call goes through, and where they lead.
#[derive(Default)]
struct Used {
    read: SmallVec<[(Operand, Address); 2]>,
    written: SmallVec<[(Operand, Address); 2]>,
}

impl Call<'_> {
    pub fn value(&self, position: Argument) -> Value {
        self.values.get(usize::from(position)).copied().unwrap_or_default()
    }

    pub fn pointer(&self, position: Argument) -> Operand {
        argument(self.operands, position)
    }

    pub fn number(&self, number: i64) -> Value {
        truncated(number.cast_unsigned(), self.ty.bits()).into()
    }
}

impl Machine<'_> {
    pub(super) fn call_library(
        &mut self,
        symbol: SymbolId,
        operands: &[(Operand, Type)],
        values: &[Value],
        ty: Type,
    ) -> Flow<Value> {
        let (known, run) = (self.subject.code.model(symbol), self.subject.code.run(symbol));
        let (no_model, no_run) = (Model::default(), Run::default());
        let call = Call {
            symbol,
            model: known.unwrap_or(&no_model),
            run: run.unwrap_or(&no_run),
            operands,
            values,
            ty,
        };
        self.out.work += CALL_WORK;
        self.me.results.clear();
        self.me.last_stub = 0;
        (self.guesses.has_met_input, self.guesses.has_lost_track) = (false, false);
        self.hazards.has_unseen_ends |= call.run.ends_any_wait;
        if call.run.cancels {
            self.test_cancel(&call)?;
        }
        if let Some(positions) = call.model.at_thread_exit {
            self.add_destructor(&call, positions);
        }
        if call.model.at_exit {
            self.register_exit_handler(&call);
        }
        if let Some(service) = call.run.service
            && let Some(result) = self.serve(service, &call)?
        {
            return Ok(result);
        }
        if known.is_none() && call.run.computes.is_none() {
            self.give_away(&call);
            return Ok(self.result(&call));
        }
        let used = self.reach_arguments(&call)?;
        if call.model.does.is_none() {
            used.read
                .iter()
                .for_each(|&(pointer, at)| self.watch(pointer, (at, 1), Use::Read, Order::Plain));
        }
        if let Some(format) = call.model.listed_format
            && self.has_threads()
        {
            self.read_listed_strings(&call, format)?;
        }
        // What is worked out reaches a sink all the same.
        let mut origin =
            if self.subject.follows_taint { self.follow_taint(&call, &used.read) } else { 0 };
        if let Some(routine) = call.run.computes
            && let Some(result) = self.routine(routine, &call)?
        {
            if call.model.does.is_none() {
                used.written.iter().for_each(|&(pointer, at)| {
                    self.watch(pointer, (at, 1), Use::Write, Order::Plain)
                });
            }
            return Ok(result);
        }
        let done = call.model.does.map(|effect| self.effect(effect, &call)).transpose()?.flatten();
        let first = self.inputs.next_variable();
        let result = done.unwrap_or_else(|| self.result(&call));
        if self.is_guess(&call) {
            self.mark_guesses(first, result);
            origin = if origin == 0 { GUESSED } else { origin };
        }
        self.write_unknown(&call, &used.written, origin);
        let is_new = done.is_some() || call.model.returns == Returns::Anything;
        if origin != 0 && used.written.is_empty() && (is_new || origin != GUESSED) {
            self.taint_result(result, ty, origin);
        }
        Ok(result)
    }

    pub(super) fn taint_result(&mut self, result: Value, ty: Type, origin: u32) {
        let target = self.memory.address(self.inputs.current(result));
        if let Some(at) = target
            && ty == Type::Pointer
        {
            let data = Extent::of(Content::Unknown, Value::default().with_origin(origin), self.now);
            self.memory[at.object].write(data.at(at.offset, u32::MAX));
        }
    }

    fn reach_arguments(&mut self, call: &Call<'_>) -> Flow<Used> {
        let mut all = Used::default();
        for used in self.subject.code.pointers_used(call.model, call.operands) {
            let (pointer, value) = (call.operands[used.position].0, call.values[used.position]);
            // The library passes a dangling pointer for what is empty.
            let is_absent = self.memory.address(self.inputs.current(value)).is_none();
            let is_excused = (used.nullable
                && is_absent
                && (value.bits == 0 || self.is_in_library()))
                || used.length.is_some_and(|length| self.inputs.current(call.value(length)) == 0);
            let is_freed = matches!(call.model.does, Some(Effect::Free { pointer }) if usize::from(pointer) == used.position);
            match (is_excused || is_freed || self.me.waiting.is_some(), used.writes) {
                (true, _) => {}
                (_, true) => all.written.push((pointer, self.reach(pointer, Verb::Writes)?)),
                (_, false) => all.read.push((pointer, self.reach(pointer, Verb::Reads)?)),
            }
        }
        Ok(all)
    }

    /// Fills all that the model says the call writes with inputs.
    pub(super) fn fill_results(&mut self, call: &Call<'_>) -> Flow {
        self.reach_arguments(call).map(|used| self.write_unknown(call, &used.written, 0))
    }

    fn write_unknown(&mut self, call: &Call<'_>, written: &[(Operand, Address)], origin: u32) {
        let data = Extent::of(Content::Unknown, Value::default().with_origin(origin), self.now);
        for &(pointer, at) in written {
            let size = self.size(call).map_or_else(
                || self.size_at(pointer, at),
                |size| size.clamp(1, u32::MAX.into()) as u32,
            );
            self.watch(pointer, (at, 1), Use::Write, Order::Plain);
            self.me.stores += 1;
            self.memory[at.object].write(data.at(at.offset, size));
        }
    }

    pub(super) fn is_in_library(&self) -> bool {
        let body = self.frame().body;
        body.is_library
            || self.subject.program.is_in_library(body.insts[self.place().value].location)
    }

    /// Checks what the call reads, and gives the origin of what it produces.
    fn follow_taint(&mut self, call: &Call<'_>, read: &[(Operand, Address)]) -> u32 {
        let mut carried = 0;
        for &(pointer, at) in read {
            let Some((origin, taint)) = self.taint_at(at) else { continue };
            let position = call.operands.iter().position(|given| given.0 == pointer).unwrap_or(0);
            if call.model.is_sink(position, taint) {
                self.meet_taint(origin, pointer);
            }
            if call.model.sanitizes {
                self.memory[at.object].write(
                    Extent::of(Content::Unknown, Value::default(), self.now).at(at.offset, 1),
                );
            }
            carried = if call.model.carries { origin } else { 0 };
        }
        call.model.source.map_or(carried, |taint| self.trace_taint(taint))
    }

    /// What the arguments say that the call allocates or writes, as the inputs now are.
    fn size(&self, call: &Call<'_>) -> Option<u64> {
        call.run
            .size
            .iter()
            .map(|&position| self.inputs.current(call.value(position)))
            .reduce(u64::saturating_mul)
    }

    fn known_size(&self, call: &Call<'_>) -> Option<u64> {
        let is_stand_in = self.frame().body.is_stand_in();
        let is_input = call.run.size.iter().any(|&position| call.value(position).is_symbolic());
        if is_stand_in || is_input { None } else { self.size(call) }
    }

    /// How many bytes the caller means by a pointer: a member of a struct, or all of a variable.
    fn size_at(&self, pointer: Operand, at: Address) -> u32 {
        let (program, body) = (self.subject.program, self.frame().body);
        let layouts = &program.layouts;
        let within = match (pointer, body.definition(pointer)) {
            (_, Some(Op::Alloca { .. })) => return u32::MAX,
            (_, Some(Op::Offset(member)))
                if member.indices.is_empty()
                    && !matches!(layouts[member.view].shape, Shape::Scalar(_)) =>
            {
                Some((member.view, member.bytes.cast_unsigned() % layouts[member.view].size.max(1)))
            }
            (Operand::Symbol(symbol, _), _) => program
                .global(symbol)
                .map(|global| (global.layout, at.offset.wrapping_sub(START).into())),
            _ => None,
        };
        let mut members =
            std::iter::successors(within, |&(layout, offset)| layouts.descend(layout, offset));
        let member = members
            .find(|member| !layouts[member.0].is_struct())
            .filter(|member| layouts[member.0].shape != Shape::Opaque);
        member.map_or(SMALLEST_RESULT, |(layout, offset)| {
            layouts[layout].size.saturating_sub(offset).clamp(1, u32::MAX.into()) as u32
        })
    }

    /// A function of which nothing is known may fill in what it is given, and may synchronise on it.
    fn give_away(&mut self, call: &Call<'_>) {
        for (&(pointer, _), &value) in
            call.operands.iter().zip(call.values).filter(|given| given.0.1 == Type::Pointer)
        {
            let Some(at) = self.memory.address(self.inputs.current(value)) else { continue };
            let (object, end) = (
                &self.memory[at.object],
                at.offset.saturating_add(self.size_at(pointer, at).max(8)),
            );
            self.hazards.has_given_away |= !matches!(object.storage, Storage::Constant(_));
            if matches!(object.storage, Storage::Code(_) | Storage::Constant(_)) {
                continue;
            }
            let is_open = |piece: &Extent| {
                !object.is_published
                    || piece.content == Content::Unset
                    || (piece.value.bits == 0 && !self.has_threads())
            };
            let loosen = |piece: Extent| {
                if is_open(&piece) { Extent { stub: UNKNOWN_CALLEE, ..piece } } else { piece }
            };
            let (pieces, is_shared) = (
                Vec::from_iter(object.pieces(at.offset, end).map(loosen)),
                object.is_published && object.storage != Storage::Foreign,
            );
            self.memory[at.object].replace(&pieces);
            if is_shared && self.has_threads() {
                self.faults.note_given_away(at, call.symbol, self.me.id);
            }
        }
    }

    /// Gives the result, unless that is the one in the model.
    fn effect(&mut self, effect: Effect, call: &Call<'_>) -> Flow<Option<Value>> {
        match effect {
            Effect::Allocate { contents, into } => {
                let slot =
                    into.map(|into| self.reach(call.pointer(into), Verb::Writes)).transpose()?;
                let new = self.allocate(contents, self.known_size(call));
                match slot {
                    Some(slot) => self.write(slot, 8, new.into()),
                    None => return Ok(Some(new.into())),
                }
            }
            Effect::Reallocate { pointer } => {
                return Ok(Some(
                    self.reallocate(call.pointer(pointer), self.known_size(call))?.into(),
                ));
            }
            Effect::Free { pointer } => _ = self.free(call.pointer(pointer))?,
            Effect::Copy { to, from, length } => {
                self.copy(call.pointer(to), call.pointer(from), call.value(length))?;
                if call.model.returns == Returns::Inside(to) {
                    return Ok(Some(self.inputs.binary(
                        canary_ir::BinaryOp::Add,
                        call.value(to),
                        call.value(length),
                        64,
                    )));
                }
            }
            Effect::Fill { to, byte, length } => {
                self.fill(
                    call.pointer(to),
                    Some(byte.map_or(0.into(), |byte| call.value(byte))),
                    call.value(length),
                )?;
            }
            Effect::Exit {} => return Err(self.end_process()),
            Effect::Block {} => self.look_again()?,
            Effect::Throw {}
                if self
                    .subject
                    .program
                    .is_in_library(self.frame().body.insts[self.place().value].location) =>
            {
                return Err(STOPPED);
            }
            Effect::Throw {} => self.unwind()?,
            _ => return self.synchronise(effect, call),
        }
        Ok(None)
    }

    /// The standard library has to sleep. Its loop then looks again at what it waits for. A stand-in
    /// has no such loop, and starts afresh as if it had been called later.
    fn look_again(&mut self) -> Flow {
        let (rest, frame) = (Status::Resting(self.nap()), self.frame_mut());
        if !matches!(frame.body.blocks[frame.block].terminator, Terminator::Unreachable) {
            self.yields = Some(rest);
            return Ok(());
        }
        if !frame.body.is_library {
            return Err(STOPPED);
        }
        (frame.block, frame.next) = (BlockId(0), frame.body.parameters);
        Err(Stop::Yields(rest))
    }

    /// `None` where the model has to do.
    fn routine(&mut self, routine: Routine, call: &Call<'_>) -> Flow<Option<Value>> {
        let handle = self.entries[self.me.id].1;
        Ok(match routine {
            Routine::ErrnoLocation | Routine::OwnHandle => Some(handle.into()),
            Routine::Equal => {
                let is_equal = self.inputs.compare(CompareOp::Eq, call.value(0), call.value(1), 64);
                Some(self.inputs.resize(is_equal, 1, call.ty.bits(), false))
            }
            Routine::Yield => {
                self.yields = Some(Status::Resting(self.nap()));
                Some(0.into())
            }
            Routine::Setjmp => Some(self.set_jump(call)?),
            Routine::Longjmp => self.long_jump(call)?,
            Routine::PushCleanup => self.push_cleanup(call).map(|()| None)?,
            Routine::NextCleanup => self.go_on_exiting()?,
            Routine::PopCleanup
            | Routine::AtomicBegin
            | Routine::AtomicEnd
            | Routine::PthreadKeyDelete => {
                match routine {
                    Routine::PopCleanup => self.pop_cleanup(),
                    Routine::AtomicBegin => self.begin_section(),
                    Routine::AtomicEnd => self.end_section(),
                    _ => self.key_destructors.retain(|key| Some(key.0) != call.value(0).known()),
                }
                None
            }
            Routine::Fork => Some(self.fork(call)),
            Routine::Assume => {
                let holds = self.inputs.compare(CompareOp::Ne, call.value(0), 0.into(), 32);
                Some(self.inputs.require(holds, true).then(Value::default).ok_or(STOPPED)?)
            }
            Routine::ObjectSize => {
                let at = self.memory.address(call.value(0).bits);
                at.and_then(|at| self.memory[at.object].size).map(|size| u64::from(size).into())
            }
            Routine::SemGetvalue => {
                let [semaphore, into] = [
                    self.reach(call.pointer(0), Verb::Reads)?,
                    self.reach(call.pointer(1), Verb::Writes)?,
                ];
                self.write(into, 4, self.count_at(semaphore).into());
                Some(0.into())
            }
            Routine::Sprintf
            | Routine::Snprintf
            | Routine::Vsprintf
            | Routine::Vsnprintf
            | Routine::Asprintf
            | Routine::Vasprintf => self.print(routine, call),
            Routine::Sscanf => self.scan(call),
            _ => {
                // A length that a copy has pinned is as good as known.
                let values = call.values.iter().map(|&value| self.inputs.without_pinned(value));
                self.text_routine(routine, &Call { values: &Arguments::from_iter(values), ..*call })
            }
        })
    }

    pub(super) fn result(&mut self, call: &Call<'_>) -> Value {
        match (call.model.returns, call.ty) {
            (_, Type::Void) => Value::default(),
            (Returns::Value(value), _) => call.number(value),
            (Returns::Either([usual, other]), _) => {
                let is_other =
                    self.inputs.fresh(1, Input { trust: Trust::Usual, ..Input::default() });
                self.inputs.select(is_other, call.number(other), call.number(usual), call.ty.bits())
            }
            (Returns::Argument(position), _) => call.value(position),
            (Returns::OwnHandle, _) => self.entries[self.me.id].1.into(),
            (Returns::Inside(position), _) if call.value(position).known() == Some(0) => {
                self.unknown(call.ty, Input::default())
            }
            (Returns::Inside(position), _) => self.answer(call, |machine| {
                let is_found = machine.inputs.fresh(1, Input::default());
                machine.inputs.select(is_found, call.value(position), 0.into(), 64)
            }),
            (Returns::Anything, Type::Pointer) => {
                self.answer(call, |machine| machine.any_pointer(call))
            }
            (Returns::Anything, Type::Int(bits)) => {
                self.answer(call, |machine| machine.any_number(call, bits))
            }
        }
    }

    /// A function whose arguments fix its result answers the same twice.
    pub(super) fn answer(
        &mut self,
        call: &Call<'_>,
        make: impl FnOnce(&mut Self) -> Value,
    ) -> Value {
        let is_pure = call.run.computes.is_some_and(only_reads)
            || call.run.stable
            || call.run.service == Some(Service::Environment);
        let version = |&value: &Value| {
            let bits = self.inputs.current(value);
            let written = self
                .memory
                .address(bits)
                .map(|at| self.memory[at.object].piece(at.offset, at.offset + 1).time);
            [bits as u32, (bits >> 32) as u32, written.unwrap_or(0)]
        };
        if !is_pure {
            return make(self);
        }
        let key = call
            .values
            .iter()
            .flat_map(version)
            .fold(crate::run::point::Point::default().then(call.symbol.0), |key, word| {
                key.then(word)
            });
        self.answers.get(&key).copied().unwrap_or_else(|| {
            let value = make(self);
            self.answers.insert(key, value);
            value
        })
    }

    /// Null is how a call says that it has failed, unless it only searches.
    fn any_pointer(&mut self, call: &Call<'_>) -> Value {
        let trust = match self.subject.code.model(call.symbol) {
            _ if call.run.computes.is_some() => Trust::Guess,
            Some(_) => Trust::Usual,
            None if self.plan.temper == Temper::Trusting => Trust::Usual,
            None => Trust::Guess,
        };
        let first = self.foreign_object(0).bits();
        self.inputs.fresh(64, Input { first, trust, ..Input::default() })
    }

    fn any_number(&mut self, call: &Call<'_>, bits: u8) -> Value {
        let Run { range, or, at_most, usual, computes, ref size, .. } = *call.run;
        let mut range = range.or(or.map(|other| [usual.min(other), usual.max(other)]));
        let is_known = self.subject.code.model(call.symbol).is_some()
            && computes.is_none_or(|routine| routine == Routine::Fork);
        let is_trusted = usual != 0 || is_known || self.plan.temper == Temper::Trusting;
        let (mut first, mut trust) =
            (usual, if is_trusted { Trust::Usual } else { Trust::Leaning });
        if let Some(&[_, usual]) = call
            .run
            .usual_for
            .iter()
            .find(|each| Some(each[0].cast_unsigned()) == call.value(0).known())
        {
            return call.number(usual);
        }
        match computes {
            Some(
                Routine::Strcmp
                | Routine::Strncmp
                | Routine::Strcasecmp
                | Routine::Strncasecmp
                | Routine::Memcmp,
            ) => first = 1,
            Some(Routine::Atoi | Routine::Strtol | Routine::Sscanf) => {
                (first, trust) = (2, Trust::Guess)
            }
            Some(routine) if only_reads(routine) => {}
            _ => self.forget_errno(),
        }
        if let Some(most) =
            at_most.zip(range.as_mut()).map(|(most, range)| (call.value(most), range))
        {
            let (most, range) =
                (self.inputs.current(most.0).min(most.1[1].cast_unsigned()).cast_signed(), most.1);
            (range[1], first, trust) = (most, usual.min(most), Trust::Usual);
            if !size.is_empty() && usual == 0 {
                // A stream gives all that is asked for a few times, and then ends.
                let has_ended = self.branches.count(self.point()) >= self.plan.laps;
                (first, trust) = if has_ended { (0, Trust::Firm) } else { (most, Trust::Usual) };
            }
        }
        if matches!(
            computes,
            Some(
                Routine::Strlen
                    | Routine::Strnlen
                    | Routine::Strspn
                    | Routine::Strcspn
                    | Routine::Snprintf
                    | Routine::Vsnprintf
                    | Routine::Sprintf
                    | Routine::Vsprintf
            )
        ) {
            (first, range) = (1, Some([0, 1 << 20]));
        }
        let variable = self.inputs.next_variable();
        if !is_known
            && computes.is_none()
            && let Some(result) = self.convention_of(call.symbol)
        {
            (first, trust) = (result.cast_signed(), Trust::Usual);
        }
        let number =
            self.inputs.fresh(bits, Input { first: first.cast_unsigned(), range, trust, stub: 0 });
        self.note_birth(variable, call.ty);
        number
    }
}

/// Whether the routine only looks at its arguments.
fn only_reads(routine: Routine) -> bool {
    use Routine::*;
    matches!(
        routine,
        Strlen
            | Strnlen
            | Strcmp
            | Strncmp
            | Memcmp
            | Strcasecmp
            | Strncasecmp
            | Strchr
            | Strrchr
            | Strstr
            | Memchr
            | Strspn
            | Strcspn
            | Strpbrk
            | Atoi
            | Tolower
            | Toupper
            | Abs
            | Ffs
            | IsClass
    )
}
