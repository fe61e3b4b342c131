//! Calls, returns and unwinding, and the choice between running a callee and a stub for it.
//!
//! Every callee is run until it has cost more than its [`Reach`] allows. The rest of it is then a
//! stub, and so is that call from then on, unless the plan has opened it.
//!
//! A *set-up call* is one from the user's code into a dependency, while no other thread runs. It is run whole or is a stub whole,
//! whatever atomics it uses. With a stub inside it, a parser of options would go on with tables that make no sense, and exit.

use canary_ir::{BlockId, Operand, SymbolId, Terminator, Type, ValueId};
use canary_pointers::points_to::{CloneId, Site};
use canary_solve::sign_extend;
use smallvec::SmallVec;

use super::{Flow, Frame, Machine, STOPPED, Stop};
use crate::run::costly::Cost;
use crate::run::effects::Reach;
use crate::run::inputs::{Contrary, Input, Trust, Value, VariableId, truncated};
use crate::run::memory::{Audience, Content, Extent, START, Storage};
use crate::run::plan::{DEEP, Temper};
use crate::run::point::{Part, Point};

use crate::run::scheduler::Status;
use crate::run::stubs::{Answer, Stub};
use crate::run::trace::{CallId, Verb};

const DEEPEST_STACK: usize = 400;

/// The first two fields of a `va_list` of x86-64, which say that no argument is left in a register.
const NO_REGISTERS: u64 = 48 | 304 << 32;

pub type Arguments = SmallVec<[Value; 8]>;

/// What a call may cost before it becomes a stub.
#[derive(Clone, Copy)]
pub struct Allowance {
    part: Part,
    /// When the call began, and the cost of its thread then.
    time: u32,
    from: u32,
    until: u32,
    /// How many locks the thread held at the call.
    locks: usize,
    /// Whether the user's code has called a dependency while no other thread runs, or the call is a detour.
    pub is_set_up: bool,
}

impl<'a> Machine<'a> {
    /// The more a stub would lose, the longer the real code is run.
    pub(super) fn fuel(&self, reach: Reach) -> u32 {
        let usual: u32 = match reach {
            Reach::Numbers => 5_000,
            Reach::Pointers | Reach::MakesLocks => 40_000,
            Reach::Locks => 120_000,
            Reach::Threads => u32::MAX,
        };
        let builds_tables = reach > Reach::Numbers && self.runs_constructors();
        usual.saturating_mul(if builds_tables { DEEP } else { self.plan.depth })
    }

    /// The constructors of globals take few inputs, and all later code relies on what they set up.
    pub(super) fn runs_constructors(&self) -> bool {
        let has_main_begun = |main: &Frame<'_>| main.next > main.body.parameters;
        matches!(&self.me.frames[..], [main, next, ..] if self.me.id == 0 && next.is_callback && !has_main_begun(main))
    }

    pub(super) fn call(
        &mut self,
        callee: Operand,
        given: &'a [(Operand, Type)],
        ty: Type,
    ) -> Flow<Value> {
        let symbol = match callee {
            Operand::Symbol(symbol, 0) => Some(symbol),
            _ => {
                self.aim_call(callee)?;
                self.function_at(callee)?
            }
        };
        let mut arguments = Arguments::new();
        for &(operand, ty) in given {
            arguments.push(self.get(operand, ty));
        }
        let Some(symbol) = symbol else { return Ok(self.call_unknown_target(callee, ty)) };
        if self.has_route() && !self.subject.effects.returns(symbol) {
            self.avoid_giving_up(self.clone_of(symbol))?;
        }
        if self.subject.code.body(symbol).is_none() {
            return self.call_library(symbol, given, &arguments, ty);
        }
        if self.me.frames.len() >= DEEPEST_STACK {
            return Err(STOPPED);
        }
        let (Frame { function, next, .. }, clone) = (*self.frame(), self.clone_of(symbol));
        let (part, reach) = (Part::Call(function, ValueId(next)), self.reach_of(clone));
        if self.is_held_at(self.point()) {
            self.hold_before_call()?;
        }
        let is_exact = self.plan.opened.contains(&part)
            || self.now < self.me.is_exact_until
            || self.continues_route(symbol)
            || (reach >= Reach::Locks && self.has_threads() && self.keeps_or_drops_lock(clone));
        let is_set_up = !is_exact
            && (self.is_detour(symbol, clone)
                || (self.enters_dependency(symbol) && self.runs_alone_in(clone)));
        let may_be_stub = is_set_up || (reach < Reach::Threads && !is_exact);
        let is_costly = may_be_stub && self.cost_of(part).is_some();
        let is_skipped = !self.plan.skipped.is_empty()
            && self.plan.skipped.contains(&self.point())
            && (may_be_stub || (!is_exact && self.runs_alone_in(clone)));
        if let Some(clone) = clone
            && (is_costly || is_skipped)
            && !self.is_any_bad(&arguments)
        {
            for &(operand, _) in given.iter().filter(|given| given.1 == Type::Pointer) {
                self.pass_pointer(operand)?;
            }
            self.offer_to_open();
            return self.finish_stub(part, clone, ty);
        }
        if self.plan.opened.contains(&part) {
            self.keep_detours();
            self.forbid_stubs();
        }
        if is_set_up {
            self.note_detour();
        }
        self.enter(symbol, clone, &arguments, false);
        if may_be_stub {
            let (time, from, locks) = (self.now, self.me.cost, self.me.locks.len());
            let fuel = self.fuel(if is_set_up { Reach::Pointers } else { reach });
            let (until, frame) = (from.saturating_add(fuel), self.frame_mut());
            (frame.allowance, frame.deadline) = (
                Some(Allowance { part, time, from, until, locks, is_set_up }),
                until.min(frame.deadline),
            );
        }
        Err(Stop::Moved)
    }

    fn keeps_or_drops_lock(&self, clone: Option<CloneId>) -> bool {
        clone.is_some_and(|clone| !self.subject.effects.balance.may_be_even(clone))
    }

    fn enters_dependency(&self, callee: SymbolId) -> bool {
        let (program, caller) = (self.subject.program, self.frame().body);
        program.is_of_dependency(self.subject.code.function(callee))
            && !caller.is_library
            && !program.is_of_dependency(caller)
    }

    /// The thread has exited or panicked. If a long set-up call has led to that, later runs make a stub of it.
    pub(super) fn blame_set_up(&mut self) {
        let set_up = |pair: &[Frame<'_>]| {
            Some((pair[0].point, pair[1].allowance.filter(|own| own.is_set_up)?))
        };
        if let Some((stack, Allowance { part, from, .. })) =
            self.me.frames.windows(2).find_map(set_up)
            && (self.has_route() || self.me.cost.saturating_sub(from) > self.fuel(Reach::Numbers))
        {
            self.out.costly.insert(part, stack, Cost::Long);
        }
    }

    /// The thread has crashed, or has failed an assertion. If the call that it is in has gone by what a stub
    /// made up, that is the likeliest cause, and later runs make a stub of the whole call:
    ///
    /// ```c
    /// void encode(struct block *b) { sort(b); assert(b->first < b->size); }   // `sort` is a stub, and both fields are guesses
    /// ```
    pub(super) fn blame_stubs(&mut self) {
        let Some(time) = self.me.last_lean else { return };
        let has_leant = |pair: &[Frame<'_>]| {
            let own = pair[1].allowance?;
            let is_meant = own.time <= time && self.subject.effects.returns(pair[1].function);
            is_meant.then_some((own.part, pair[0].point))
        };
        if let Some((part, stack)) = self.me.frames.windows(2).rev().find_map(has_leant) {
            self.out.costly.insert(part, stack, Cost::Long);
        }
    }

    /// What the callee uses may end during the hold, so the thread then runs it and makes no stub of it.
    fn hold_before_call(&mut self) -> Flow {
        self.hold(self.point(), None)?;
        if self.me.passes.is_some() {
            self.forbid_stubs();
            self.me.is_exact_until = self.now + self.plan.patience / 2;
        }
        Ok(())
    }

    /// Of a part of the running function.
    #[inline]
    pub(super) fn cost_of(&self, part: Part) -> Option<Cost> {
        let stack = self.frame().point;
        self.plan.costly.get(part, stack).or_else(|| self.out.costly.get(part, stack))
    }

    pub(super) fn clone_of(&self, callee: SymbolId) -> Option<CloneId> {
        let site = |clone| Site { clone, value: ValueId(self.frame().next) };
        match self.frame().clone {
            Some(caller) => self.subject.analysis.pointers.to.clone_for(site(caller), callee),
            None => self.subject.any_clone(callee),
        }
    }

    fn reach_of(&self, clone: Option<CloneId>) -> Reach {
        clone.map_or(Reach::Threads, |clone| self.subject.effects.of_clone(clone))
    }

    /// `None` if the pointer is an input.
    pub(super) fn function_at(&mut self, pointer: Operand) -> Flow<Option<SymbolId>> {
        let value = self.get(pointer, Type::Pointer);
        let address = self.memory.address(self.inputs.current(value));
        match address.map(|address| self.memory[address.object].storage) {
            Some(Storage::Code(symbol)) => {
                self.inputs.pin(value);
                Ok(Some(symbol))
            }
            Some(_) => Ok(None),
            None => self.resolve(pointer, value, Verb::Calls).map(|_| None),
        }
    }

    /// The stub that made up the pointer has to be opened, if the call may order threads.
    fn call_unknown_target(&mut self, pointer: Operand, ty: Type) -> Value {
        let value = self.get(pointer, Type::Pointer);
        let site =
            self.frame().clone.map(|clone| Site { clone, value: ValueId(self.frame().next) });
        let stub = self.inputs.stub_of(value);
        if let Some(site) = site
            && stub > 0
            && self.subject.effects.at(site) == Reach::Threads
        {
            let part = self.stubs.get(stub).part;
            if self.subject.effects.least_at(site) == Reach::Threads {
                self.note_shortened(part);
            }
            self.offer_to_open_maker(part);
        }
        self.me.results.clear();
        self.me.last_stub = stub;
        self.unknown(ty, Input { stub, ..Input::default() })
    }

    pub(super) fn enter(
        &mut self,
        function: SymbolId,
        clone: Option<CloneId>,
        arguments: &[Value],
        is_callback: bool,
    ) {
        let (body, shape) =
            (self.subject.code.function(function), self.subject.code.shape(function));
        let mut frame = Frame {
            function,
            clone,
            body,
            shape,
            block: BlockId(0),
            next: body.parameters,
            first: self.subject.first_instruction(function),
            registers: 0,
            slots: self.me.slots.len(),
            laps: 0,
            call: CallId::default(),
            point: Point::default().then(self.subject.label_of(function)),
            labels: self.subject.labels(function),
            extras: 0,
            is_callback,
            allowance: None,
            deadline: u32::MAX,
            shortens: None,
            choices: self.me.choices,
            receipts: self.me.receipts,
            first_choice: None,
        };
        if let Some(&caller) = self.me.frames.last() {
            frame.registers = caller.registers + caller.body.insts.len();
            frame.laps = caller.laps + caller.shape.loops.len();
            (frame.point, frame.deadline) =
                (self.point().then(self.subject.label_of(function)), caller.deadline);
            // The constructors run before `main` has begun.
            if !caller.body.insts.is_empty() && (!is_callback || self.now > 1) {
                frame.call = self.trace.call(caller.call, self.place());
            }
        }
        let me = &mut self.me;
        me.registers
            .resize(me.registers.len().max(frame.registers + body.insts.len()), Value::default());
        me.laps.resize(me.laps.len().max(frame.laps + shape.loops.len()), Default::default());
        for (index, parameter) in body.insts.values()[..body.parameters as usize].iter().enumerate()
        {
            let mut value = arguments.get(index).copied().unwrap_or_default();
            value.bits = truncated(value.bits, parameter.ty.bits());
            me.registers[frame.registers + index] = value;
        }
        me.frames.push(frame);
        self.focus();
        self.note_leg();
        self.cover(self.subject.entry_edge(function));
        if body.variadic {
            let area = self.new_slot();
            for (&value, index) in arguments.iter().skip(body.parameters as usize).zip(0..) {
                let word = Extent::of(Content::Scalar(0), value, self.now).at(START + 8 * index, 8);
                self.memory[area.object].write(word);
            }
            self.frame_mut().extras = area.bits();
        }
    }

    pub(super) fn start_variadic(&mut self, list: Operand) -> Flow {
        let list = self.reach(list, Verb::Writes)?;
        self.write(list, 8, NO_REGISTERS.into());
        self.write(list.plus(8), 8, self.frame().extras.into());
        Ok(())
    }

    pub(super) fn leave(&mut self, values: &[Operand]) -> Flow {
        if self.me.id == 0 && self.me.frames.len() == 1 {
            self.run_exit_handler()?;
            return Err(self.end_process());
        }
        let Frame { body, is_callback, function, .. } = *self.frame();
        if body.is_library && self.has_threads() && self.subject.code.is_scope(function) {
            self.close_scope()?;
        }
        let types = body.returns.iter().copied().chain(std::iter::repeat(Type::Pointer));
        let mut results = Arguments::new();
        for (&value, ty) in values.iter().zip(types) {
            results.push(self.get(value, ty));
        }
        let callee = *self.frame();
        if self.me.frames.len() == 1 {
            return self.end_thread(results.first().copied().unwrap_or_default());
        }
        self.drop_frames(self.me.frames.len() - 1);
        if callee.choices < self.me.choices && self.is_private(&callee) {
            self.me.parser = Some((self.point(), self.me.choices));
        }
        self.me.results.clear();
        self.me.results.extend_from_slice(&results);

        if !is_callback {
            self.return_with(results.first().copied().unwrap_or_default());
        }
        Err(self.yields.map_or(Stop::Moved, Stop::Yields))
    }

    /// Whether a stub could stand for the call that has ended, and no other thread had a say in its result.
    fn is_private(&self, callee: &Frame<'_>) -> bool {
        let shares_nothing = callee.allowance.is_some()
            && callee.receipts == self.me.receipts
            && self.reach_of(callee.clone) < Reach::Locks;
        shares_nothing || self.runs_alone_in(callee.clone)
    }

    /// Whether no other thread can run during a call of the clone. Its locks and its atomics then order nothing.
    fn runs_alone_in(&self, clone: Option<CloneId>) -> bool {
        self.unjoined == 0 && clone.is_some_and(|clone| !self.subject.effects.sets_up(clone))
    }

    fn return_with(&mut self, result: Value) {
        let call = self.frame().next;
        self.me.registers[self.base + call as usize] = result;
        self.frame_mut().next += 1;
    }

    /// Ends all but the first `kept` frames, and their stack slots.
    pub(super) fn drop_frames(&mut self, kept: usize) {
        if let Some(first) = self.me.frames.get(kept) {
            self.end_slots(first.slots);
        }
        self.me.frames.truncate(kept);
        if kept > 0 {
            self.focus();
        }
    }

    /// Goes to the nearest landing pad. With none, the process ends.
    pub(super) fn unwind(&mut self) -> Flow {
        self.go_to_pad(self.nearest_landing_pad().ok_or(STOPPED)?)
    }

    /// With the index of its frame.
    pub(super) fn nearest_landing_pad(&self) -> Option<(usize, BlockId)> {
        let landing =
            |(depth, frame): (usize, &Frame<'_>)| match frame.body.blocks[frame.block].terminator {
                Terminator::Invoke { call, landing, .. } if call == ValueId(frame.next) => {
                    Some((depth, landing))
                }
                _ => None,
            };
        self.me.frames.iter().enumerate().rev().find_map(landing)
    }

    pub(super) fn go_to_pad<T>(&mut self, (depth, landing): (usize, BlockId)) -> Flow<T> {
        self.drop_frames(depth + 1);
        self.jump(landing).and(Err(Stop::Moved))
    }

    /// Makes a stub of the outermost call that has run out of its allowance, outside its critical sections.
    #[inline(never)]
    pub(super) fn abandon_call(&mut self) -> Flow {
        let is_over =
            |own: &Allowance| self.me.cost > own.until && own.locks == self.me.locks.len();
        let is_any_over = self.me.frames.iter().flat_map(|frame| &frame.allowance).any(is_over);
        let spent = |(depth, frame): (usize, &Frame<'_>)| {
            let is_spent = |own: &Allowance| {
                (is_over(own) || (own.is_set_up && is_any_over)) && self.may_abandon(*own)
            };
            Some((depth, frame.allowance.filter(|own| frame.clone.is_some() && is_spent(own))?))
        };
        match self.me.frames.iter().enumerate().find_map(spent) {
            Some((depth, allowance)) => {
                self.out.costly.insert(allowance.part, self.me.frames[depth - 1].point, Cost::Long);
                self.abandon(depth, allowance)
            }
            None => Ok(()),
        }
    }

    /// A stub could not give up a lock, nor end a once-call, which holds one.
    pub(super) fn may_abandon(&self, allowance: Allowance) -> bool {
        allowance.locks == self.me.locks.len()
    }

    /// Makes a stub of the rest of the call whose frame is at that depth.
    pub(super) fn abandon(&mut self, depth: usize, allowance: Allowance) -> Flow {
        let Frame { clone: Some(clone), slots, .. } = self.me.frames[depth] else { return Ok(()) };
        // The rest of the call would have taken back any pointer to its variables, so they do not end.
        self.me.slots.truncate(slots);
        self.drop_frames(depth);
        self.me.cost = allowance.from + 50;
        let ty = self.frame().body.insts[ValueId(self.frame().next)].ty;
        if self.has_route() {
            self.offer_to_open();
        }
        let result = self.finish_stub(allowance.part, clone, ty)?;
        self.return_with(result);
        Err(Stop::Moved)
    }

    /// None of the calls under way may become a stub: they order threads after all, or one has been opened.
    /// A set-up call still may, since no other thread runs.
    pub(super) fn forbid_stubs(&mut self) {
        if self.frame().deadline < u32::MAX {
            let mut deadline = u32::MAX;
            for frame in &mut self.me.frames {
                frame.allowance.take_if(|own| !own.is_set_up);
                deadline = frame.allowance.map_or(deadline, |own| own.until.min(deadline));
                frame.deadline = deadline;
            }
        }
    }

    fn finish_stub(&mut self, part: Part, callee: CloneId, ty: Type) -> Flow<Value> {
        let function = self.subject.analysis.pointers.to.clones[callee].function;
        if !self.subject.effects.returns(function) {
            return Err(STOPPED);
        }
        if self.me.id != 0 && self.me.locks.is_empty() {
            self.sharing.pass_stub(self.access(false), self.me.synchronised);
        }
        let stub = self.pass_stub(part, callee);
        self.note_skipped_set_up(part, callee);
        self.me.results.clear();
        self.me.last_stub = stub;
        let trust = if self.plan.temper == Temper::Plain { Trust::Guess } else { Trust::Leaning };
        let variable = self.inputs.next_variable();
        let range = self.subject.range_of_result(function);
        let mut first = u64::from(self.plan.temper == Temper::Bold);
        if let (Some([least, most]), Type::Int(bits)) = (range, ty) {
            first = sign_extend(first, bits).clamp(least, most).cast_unsigned();
        }
        let result = self.unknown(ty, Input { first, range, stub, trust });
        self.note_birth(variable, ty);
        self.note_answer(stub, variable);
        Ok(result)
    }

    /// The stub has given the variable as a result, unless it has none.
    pub(super) fn note_answer(&mut self, stub: u32, variable: VariableId) {
        if self.stubs.get(stub).is_guarded && variable < self.inputs.next_variable() {
            let point = self.point();
            self.stubs.results.push(Answer { stub, variable, point });
            if self.plan.contrary.contains(&point) {
                self.inputs.make_contrary(variable, Contrary::Always);
            }
        }
    }

    /// The clone is the callee, or else the one that holds the loop. Gives the stub's number.
    pub(super) fn pass_stub(&mut self, part: Part, clone: CloneId) -> u32 {
        let effects = &self.subject.effects;
        let (written, reach) = match part {
            Part::Loop(_, id) => (effects.written(clone, Some(id)), effects.of_loop(clone, id)),
            _ if self.has_route() && self.unjoined == 0 => {
                (effects.written_at_most(clone), effects.of_clone(clone))
            }
            _ => (effects.written(clone, None), effects.of_clone(clone)),
        };
        self.now += 2;
        self.me.stores += 1;
        self.me.last_lean = Some(self.now);
        let is_other =
            |&id: &usize| id != self.me.id && self.scheduler.status(id) != Status::Finished;
        let others = (0..self.entries.len()).filter(is_other).map(Audience::of);
        let others = others.fold(Audience::NONE, Audience::with);
        let locker = (reach >= Reach::MakesLocks).then_some(clone);
        let is_under_lock = !self.me.locks.is_empty();
        let is_guarded = others != Audience::NONE && (reach >= Reach::Locks || is_under_lock);
        let (thread, time) = (self.me.id, self.now - 1);
        let stub = Stub { part, thread, time, others, locker, is_guarded, is_under_lock };
        self.stubs.add(stub, written)
    }
}
