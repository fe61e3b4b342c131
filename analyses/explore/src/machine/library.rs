//! Calls of functions that have a model, or of which nothing is known.

use canary_ir::{CompareOp, Op, Operand, Order, Shape, SymbolId, Type};
use canary_models::{Argument, Contents, Effect, Model, Returns, Routine, Run};
use canary_pointers::code::{PointerUse, argument};

use super::access::Pointer;
use super::objects::whole;
use super::{Action, Flow, Machine, Span, Stop, Value};
use crate::fault::{Cut, FaultKind, Verb};
use crate::memory::{LARGEST_OBJECT, POISON, Storage, UNKNOWN, offset_of, start_of};

/// In bytes: the largest object that a function is taken to fill, if nothing says how much it writes.
const LARGEST_RESULT: u64 = 4096;

pub struct Call<'c> {
    pub symbol: SymbolId,
    pub model: &'c Model,
    pub run: &'c Run,
    pub operands: &'c [(Operand, Type)],
    pub values: &'c [Value],
    pub ty: Type,
}

impl Call<'_> {
    pub fn value(&self, position: Argument) -> Value {
        self.values.get(usize::from(position)).copied().unwrap_or_default()
    }

    pub fn pointer(&self, position: Argument) -> Pointer {
        Pointer { operand: argument(self.operands, position), value: self.value(position) }
    }

    pub fn bits(&self, position: Argument) -> u8 {
        self.operands.get(usize::from(position)).map_or(64, |given| given.1.bits())
    }
}

impl Machine<'_, '_> {
    pub(super) fn library_call(
        &mut self,
        symbol: SymbolId,
        operands: &[(Operand, Type)],
        values: &[Value],
        ty: Type,
    ) -> Flow<Value> {
        let (known, blank) = (self.image.code.model(symbol), Model::default());
        let (own_run, no_run) = (self.image.code.run(symbol), Run::default());
        let (model, run) = (known.unwrap_or(&blank), own_run.unwrap_or(&no_run));
        let call = Call { symbol, model, run, operands, values, ty };
        if known.is_none() && own_run.is_none() {
            self.me.results.clear();
            return self.making(Some(symbol), |this| this.unknown_call(symbol, &call));
        }
        let mut uses = self.image.code.pointers_used(model, operands);
        uses.retain(|used| !self.me.is_waking && !self.is_excused(used, &call));
        self.announce_call(&call, &uses)?;
        self.me.results.clear();
        self.register_handlers(&call);
        if let Some(service) = run.service
            && let Some(result) = self.serve(service, &call)?
        {
            return Ok(result);
        }
        if let Some(routine) = run.computes
            && let Some(result) = self.routine(routine, &call)?
        {
            return Ok(result);
        }
        let (of_result, of_bytes) = (self.maker_of_result(&call), self.maker_of_bytes(&call));
        let done = self.making(of_bytes, |this| {
            uses.iter().try_for_each(|used| this.use_pointer(&call, used))?;
            match model.does {
                Some(effect @ Effect::Allocate { .. }) => this.effect(effect, &call),
                _ => Ok(None),
            }
        })?;
        let done = match model.does.filter(|effect| !matches!(effect, Effect::Allocate { .. })) {
            Some(effect) => self.effect(effect, &call)?,
            None => done,
        };
        done.map_or_else(|| self.making(of_result, |this| this.stable_result(&call)), Ok)
    }

    /// The library passes a dangling pointer for what is empty.
    fn is_excused(&mut self, used: &PointerUse, call: &Call<'_>) -> bool {
        if used
            .length
            .is_some_and(|length| self.equals(call.value(length), 0.into(), call.bits(length)))
        {
            return true;
        }
        let pointer = call.values[used.position];
        let is_unreal = |address| self.state.memory.object(address).is_none();
        used.nullable
            && (pointer.bits == 0
                || (self.image.is_in_library(self.site()) && is_unreal(pointer.bits)))
            && self.decide(pointer, 2) == pointer.bits
    }

    fn announce_call(&mut self, call: &Call<'_>, uses: &[PointerUse]) -> Flow {
        let synchronises = match call.model.does {
            Some(effect) => self.sync_action(effect, call)?,
            None if call.run.computes == Some(Routine::SemGetvalue) && self.state.has_threads => {
                let at = call.pointer(0);
                Some((
                    Verb::Reads,
                    at.operand,
                    Action::on([Span::new(self.resolve(at, 1), 1, false)]),
                ))
            }
            None => None,
        };
        let (site, gives_way) =
            (self.site(), call.run.computes == Some(Routine::Yield) && self.state.has_threads);
        if synchronises.is_none() && !gives_way && !self.is_point(site) {
            return Ok(());
        }
        // How much of a string or a buffer is touched is not known yet.
        let mut touched =
            Vec::from_iter(uses.iter().map(|used| (used.position as Argument, used.writes)));
        let mut verb = Verb::Calls;
        match call.model.does {
            Some(Effect::Copy { to, from, .. }) => touched.extend([(to, true), (from, false)]),
            Some(
                Effect::Fill { to, .. }
                | Effect::Allocate { into: Some(to), .. }
                | Effect::CreateKey { key: to },
            ) => touched.push((to, true)),
            Some(Effect::Free { .. } | Effect::Reallocate { .. }) => verb = Verb::Frees,
            _ => {}
        }
        let (is_whole, mut pointer) =
            (synchronises.is_none(), touched.first().map(|first| first.0));
        let mut spans = Vec::new();
        for (position, writes) in touched {
            let address = self.resolve(call.pointer(position), 1);
            let rest = (start_of(address) + LARGEST_OBJECT).saturating_sub(address);
            spans.push(Span::new(address, if is_whole || writes { rest } else { 1 }, writes));
        }
        if let Some(Effect::Free { pointer: freed } | Effect::Reallocate { pointer: freed }) =
            call.model.does
        {
            spans.push(whole(self.decide(call.value(freed), 2)));
            pointer = Some(freed);
        }
        let pointer = pointer.map_or(Operand::Undefined, |position| call.pointer(position).operand);
        match synchronises {
            Some((verb, pointer, mut action)) => {
                action.spans.extend(spans);
                self.announce(site, verb, pointer, action)
            }
            None if gives_way => self.announce(
                site,
                Verb::GoesOn,
                pointer,
                Action { gives_way, ..Action::on(spans) },
            ),
            None => self.announce_accesses(site, verb, pointer, &spans),
        }
    }

    fn use_pointer(&mut self, call: &Call<'_>, used: &PointerUse) -> Flow {
        let at = call.pointer(used.position as Argument);
        if used.writes {
            let size = self.size(call).unwrap_or_else(|| self.extent(at).max(1));
            self.fill_checked(at, None, size)?;
            if call.run.terminates && size > 0 {
                self.write(at.value.bits + size - 1, 1, 0.into());
            }
            return Ok(());
        }
        let address = self.resolve(at, 0);
        let is_freed = matches!(call.model.does, Some(Effect::Free { .. }));
        match self.state.memory.find(address) {
            Some(object) if is_freed && object.death.is_some() => Ok(()),
            // The length may be zero.
            Some(object) if offset_of(address) == object.size() => {
                self.check(at, 0, Verb::Reads, Order::Plain).map(drop)
            }
            _ => self.check(at, 1, Verb::Reads, Order::Plain).map(drop),
        }
    }

    fn size(&mut self, call: &Call<'_>) -> Option<u64> {
        let factors = call.run.size.iter().map(|&position| self.length(call.value(position)));
        factors.reduce(u64::saturating_mul)
    }

    /// How many bytes the caller means by a pointer: a member, or else a small object, or else a word.
    fn extent(&self, at: Pointer) -> u64 {
        let Some(object) = self.state.memory.find(at.value.bits) else { return 0 };
        let (layouts, offset) = (&self.image.program.layouts, offset_of(at.value.bits));
        let rest = if object.grows.is_some() {
            LARGEST_RESULT
        } else {
            object.size().saturating_sub(offset)
        };
        let inside = match (at.operand, self.frame().body.definition(at.operand)) {
            (_, Some(Op::Offset(member))) if layouts[member.view].is_struct() => {
                Some((member.view, member.bytes.cast_unsigned() % layouts[member.view].size.max(1)))
            }
            (Operand::Symbol(symbol, 1..), _) => {
                self.image.program.global(symbol).map(|global| (global.layout, offset))
            }
            _ => None,
        };
        let mut member = inside.and_then(|(layout, offset)| layouts.descend(layout, offset));
        while let Some((layout, offset @ 1..)) =
            member.filter(|at| matches!(layouts[at.0].shape, Shape::Struct { .. }))
        {
            member = layouts.descend(layout, offset);
        }
        match member {
            Some((layout, offset)) => layouts[layout].size.saturating_sub(offset).min(rest),
            None if offset == 0 && object.storage != Storage::Heap => rest.min(LARGEST_RESULT),
            None => rest.min(8),
        }
    }

    /// A function that code outside the program has given, as in the vtable of one of its objects.
    pub(super) fn foreign_call(&mut self, callee: Operand, ty: Type) -> Flow<Value> {
        let address = self.get(callee).bits;
        let maker = self.state.memory.object(address).and_then(|object| object.maker);
        self.me.results.clear();
        if self.is_used(self.site().1) {
            self.making(maker.or_else(|| self.maker_here()), |this| this.unknown(ty))
        } else {
            Ok(Value::default())
        }
    }

    /// It fills in what is not yet initialised, and leaves the rest.
    fn unknown_call(&mut self, symbol: SymbolId, call: &Call<'_>) -> Flow<Value> {
        for position in
            (0..call.operands.len().min(255)).filter(|&at| call.operands[at].1 == Type::Pointer)
        {
            let at = call.pointer(position as Argument);
            let Some(object) =
                self.state.memory.find(at.value.bits).filter(|object| object.death.is_none())
            else {
                continue;
            };
            match object.storage {
                Storage::Code(_) if at.value.bits != 0 => {
                    self.tables.cuts.insert(Cut::Unsupported);
                    self.state.made_up.lean_on_call(symbol);
                }
                Storage::Stack | Storage::Heap | Storage::Global => {
                    if self.is_shared(at.value.bits) {
                        self.state.made_up.lean_on_call(symbol);
                    }
                    let (start, size) =
                        (offset_of(at.value.bits) as usize, self.extent(at) as usize);
                    let bytes = object.bytes.get(start..start + size).unwrap_or_default();
                    let blank = Vec::from_iter(
                        (0..).zip(bytes).filter(|byte| *byte.1 == POISON as u8).map(|byte| byte.0),
                    );
                    // What it leaves as it is, it may really have changed.
                    if blank.len() < size {
                        self.state.made_up.lean_on_call(symbol);
                    }
                    self.state.memory.get_mut(at.value.bits).maker = Some(symbol);
                    blank.into_iter().for_each(|index| {
                        self.write_bytes(at.value.bits + index, &[0], &[UNKNOWN])
                    });
                }
                _ => {}
            }
        }
        self.result(call)
    }

    fn effect(&mut self, effect: Effect, call: &Call<'_>) -> Flow<Option<Value>> {
        match effect {
            Effect::Allocate { contents, into } => {
                let size = self.size(call);
                // Fresh pages are zeros, unless they map a file.
                let contents = if size.is_some() && contents == Contents::Unknown {
                    Contents::Zero
                } else {
                    contents
                };
                let address = Value::from(self.allocate(size, contents)?);
                match into {
                    Some(into) => self.put(call.pointer(into), 8, address)?,
                    None => return Ok(Some(address)),
                }
            }
            Effect::Reallocate { pointer } => {
                let size = self.size(call);
                return Ok(Some(self.reallocate(call.pointer(pointer), size)?.into()));
            }
            Effect::Free { pointer } => self.free(call.pointer(pointer))?,
            Effect::Copy { to, from, length } => {
                let length = self.length(call.value(length));
                self.copy_checked(call.pointer(to), call.pointer(from), length)?;
                if call.model.returns == Returns::Inside(to) {
                    return Ok(Some(call.value(to).bits.wrapping_add(length).into()));
                }
            }
            Effect::Fill { to, byte, length } => {
                let (byte, length) =
                    (byte.map(|byte| call.value(byte)), self.length(call.value(length)));
                self.fill_checked(call.pointer(to), byte.or(Some(0.into())), length)?;
            }
            Effect::Exit {} | Effect::Block {} => return self.give_up(),
            Effect::Throw {}
                if self
                    .image
                    .program
                    .is_in_library(self.frame().body.insts[self.site().1].location) =>
            {
                return self.give_up();
            }
            Effect::Throw {} => self.unwind()?,
            _ => return self.synchronise(effect, call),
        }
        Ok(None)
    }

    pub(super) fn put(&mut self, at: Pointer, size: u64, value: Value) -> Flow {
        let address = self.check(at, size, Verb::Writes, Order::Plain)?;
        self.write(address, size, value);
        Ok(())
    }

    pub(super) fn fail_assertion(&mut self) {
        let sink = self.note(Verb::Fails, Operand::Undefined);
        self.fault(FaultKind::AssertionFailure, None, sink);
    }

    /// An answer that is kept takes the number of an input all the same, so that saved schedules keep theirs.
    fn stable_result(&mut self, call: &Call<'_>) -> Flow<Value> {
        let result = self.result(call)?;
        if !call.run.stable || !self.is_used(self.site().1) {
            return Ok(result);
        }
        let key = (call.symbol, self.decide(call.value(0), 1));
        Ok(*self.state.answers.entry(key).or_insert(result))
    }

    pub(super) fn result(&mut self, call: &Call<'_>) -> Flow<Value> {
        let (Run { range, at_most, usual, or, .. }, ty) = (call.run, call.ty);
        self.me.has_stale_errno |= ty != Type::Void
            && matches!(call.model.returns, Returns::Anything | Returns::Either(_));
        match (call.model.returns, ty) {
            (_, Type::Void) => Ok(Value::default()),
            (Returns::Value(value), _) => Ok(Value::of(value, ty)),
            (Returns::Argument(position), _) => Ok(call.value(position)),
            _ if !self.is_used(self.site().1) => Ok(Value::default()),
            (Returns::Either([usual, other]), _) => {
                Ok(Value::of(if self.chance() { other } else { usual }, ty))
            }
            (Returns::Inside(position), _) if call.value(position).bits == 0 => Ok(0.into()),
            (Returns::Inside(position), _) => {
                // Most such functions find nothing in the end, which is what ends a loop around them.
                let is_found = self.input(1, None, 0);
                Ok(self.select(is_found, call.value(position), 0.into(), 64))
            }
            (Returns::Anything | Returns::OwnHandle, Type::Pointer) => self.unknown(ty),
            (Returns::Anything | Returns::OwnHandle, Type::Int(bits)) => {
                if let Some(other) = *or {
                    return Ok(Value::of(if self.chance() { other } else { *usual }, ty));
                }
                let known = call
                    .run
                    .usual_for
                    .iter()
                    .find(|each| each[0].cast_unsigned() == call.value(0).bits);
                let result = self.input(bits, *range, *usual);
                if let Some(&[_, usual]) = known {
                    return Ok(Value::of(usual, ty));
                }
                let Some(most) = *at_most else { return Ok(result) };
                let most = self.resize(call.value(most), call.bits(most), bits, false);
                let is_more = self.compare(CompareOp::SLt, most, result, bits);
                Ok(self.select(is_more, most, result, bits))
            }
        }
    }
}

impl From<Cut> for Stop {
    fn from(cut: Cut) -> Self {
        Self::Cut(cut)
    }
}
