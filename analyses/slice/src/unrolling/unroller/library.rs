//! Applies the model of a library function, or makes do without one.

use canary_ir::{Shape, SymbolId, Type};
use canary_models::{Contents, Effect, Model, Returns, Run};
use canary_solve::{Bounds, Term};

use super::Slot;
use super::calls::Call;
use super::instructions::Pointer;
use super::memory::Data;
use super::taint::Touched;
use super::{Unroller, Values};
use crate::unrolling::{Address, Doubt, EventKind, Mark, Region};
use canary_pointers::code::PointerUse;
use canary_pointers::points_to::{Origin, Site};

/// How far into an object a pointer may be moved by a search in it.
const FARTHEST_INSIDE: i64 = 1 << 24;

impl<'a> Unroller<'a> {
    pub(super) fn call_library(
        &mut self,
        model: &Model,
        run: Option<&Run>,
        call: &Call<'a>,
    ) -> Values {
        let (uses, mut touched) =
            (self.analysis.pointers.code.pointers_used(model, call.given), Touched::default());
        let access = |this: &mut Self, used: &PointerUse| {
            let pointer = Pointer(call.given[used.position].0, call.values[used.position]);
            let Some(length) = used.length.and_then(|at| call.value(at)) else {
                return Some((*used, pointer.0, this.access(pointer, used.writes, used.nullable)?));
            };
            let (length, mut access) = (this.unrolling.terms.resize(length, 64, false), None);
            this.unless_empty(length, |this| {
                access = this.access(pointer, used.writes, used.nullable)
            });
            Some((*used, pointer.0, access?))
        };
        touched.read =
            uses.iter().filter(|used| !used.writes).filter_map(|used| access(self, used)).collect();
        let label =
            if self.extras.follows_taint { self.taint_reads(model, &touched) } else { None };
        for used in uses.iter().filter(|used| used.writes) {
            let Some((.., written)) = access(self, used) else { continue };
            for &(when, address) in &written.targets {
                touched.written.push((
                    written.event,
                    when,
                    address,
                    self.overwrite(written.event, address, when),
                ));
            }
        }
        let results = self.succeed_or_fail(model, run, call);
        if let Some(label) = label {
            self.taint_writes(label, &touched, &results, call);
        }
        results
    }

    fn succeed_or_fail(&mut self, model: &Model, run: Option<&Run>, call: &Call<'a>) -> Values {
        let Some(failure) = model.fails else { return self.succeed(model, run, call) };
        let fails = self.variable(self.here(1), 1);
        self.cases(vec![(fails, true), (Term::TRUE, false)], |this, fails| {
            if !fails {
                return this.succeed(model, run, call);
            }
            let failure = this.unrolling.terms.constant(64, failure.cast_unsigned());
            this.complete(Values::from_slice(&[failure]), call)
        })
    }

    /// Unknown data goes to the member that starts at the address, or else to all that follows it.
    /// Gives the length.
    fn overwrite(
        &mut self,
        event: crate::unrolling::EventId,
        address: Address,
        when: Term,
    ) -> Term {
        let (to, layouts) = (&self.analysis.pointers.to, &self.analysis.program().layouts);
        let within = self.unknowns.within(address.region).first();
        let member = within.and_then(|&(object, start)| {
            let offset = u64::try_from(address.offset + i64::from(start)).ok()?;
            let members = std::iter::successors(Some((to.objects[object].layout?, offset)), |&(layout, at)| layouts.descend(layout, at));
            let is_text = |layout| matches!(layouts[layout].shape, Shape::Array { element, count: 2.. } if !layouts[element].is_struct());
            let mut chosen = members.filter(|&(layout, at)| (at == 0 && offset > 0) || is_text(layout));
            chosen.next().map(|(layout, at)| layouts[layout].size.saturating_sub(at))
        });
        let length = self.unrolling.terms.constant(64, member.unwrap_or(u32::MAX.into()));
        self.write(event, address, when, Data::Bytes { byte: None, length });
        length
    }

    fn succeed(&mut self, model: &Model, run: Option<&Run>, call: &Call<'a>) -> Values {
        if self.extras.watches_sync {
            self.note_call(model, call);
        }
        let results = model.does.map(|effect| self.effect(effect, call)).unwrap_or_default();
        // A timeout may come at any time, so the solver's choice between two results is exact.
        let is_guess =
            run.is_some_and(Run::is_worked_out) && !matches!(model.returns, Returns::Either(_));
        self.guessing(is_guess, |this| this.results(model, run, call, &results))
    }

    /// `results` are those of the effect.
    fn results(
        &mut self,
        model: &Model,
        run: Option<&Run>,
        call: &Call<'a>,
        results: &[Term],
    ) -> Values {
        let returned = match model.returns {
            Returns::OwnHandle => {
                let handle = Region::Handle(self.unrolling.threads[self.at.thread].place);
                Some(
                    Address::start(self.region(handle, Contents::Zero, None))
                        .term(&mut self.unrolling.terms),
                )
            }
            Returns::Anything => results.first().copied().or_else(|| self.within_range(run?, call)),
            Returns::Value(value) => Some(self.unrolling.terms.constant(64, value.cast_unsigned())),
            Returns::Either(values) => {
                let is_first = self.variable(self.here(2), 1);
                let [first, second] =
                    values.map(|value| self.unrolling.terms.constant(64, value.cast_unsigned()));
                Some(self.unrolling.terms.select(is_first, first, second))
            }
            Returns::Argument(position) => call.value(position),
            Returns::Inside(position) => {
                call.pointer(position).map(|pointer| self.inside(pointer.1))
            }
        };
        let mut results = self.complete(returned.into_iter().collect(), call);
        if let (true, [one, other, ..], [result]) =
            (model.compares, &call.values[..], &mut results[..])
        {
            let terms = &mut self.unrolling.terms;
            if terms.bits(*one) == terms.bits(*other) {
                let (is_same, zero) =
                    (terms.equal(*one, *other), terms.constant(terms.bits(*result), 0));
                *result = terms.select(is_same, zero, *result);
            }
        }
        results
    }

    fn within_range(&mut self, run: &Run, call: &Call<'a>) -> Option<Term> {
        let &[Type::Int(bits @ 32..)] = &call.results[..] else { return None };
        let (full, [low, high]) = (Bounds::full(bits), run.range?);
        let bounds =
            Bounds { low: low.clamp(full.low, full.high), high: high.clamp(full.low, full.high) };
        Some(self.bounded_variable(self.here(2), bits, bounds))
    }

    fn inside(&mut self, pointer: Term) -> Term {
        let distance =
            self.bounded_variable(self.here(2), 64, Bounds { low: 0, high: FARTHEST_INSIDE });
        let (found, is_null) = (self.displace(pointer, distance), self.variable(self.here(2), 1));
        let null = self.unrolling.regions.marked(&mut self.unrolling.terms, Mark::Input);
        // `strtok` goes on in its last string when it is given null.
        let found = self.unrolling.terms.map(found, |terms, leaf| {
            if terms.bounds(leaf).high <= FARTHEST_INSIDE { null } else { leaf }
        });
        self.unrolling.terms.select(is_null, null, found)
    }

    /// The function may write through its pointers. If another thread can reach one of them, it
    /// may also synchronise, so what follows is in doubt.
    pub(super) fn call_unknown(&mut self, symbol: Option<SymbolId>, call: &Call<'a>) -> Values {
        let Some(event) = self.event(EventKind::Skipped) else { return Values::new() };
        let mut is_given_shared = false;
        for (when, leaf) in
            call.values.iter().flat_map(|&value| self.live_arms(value)).collect::<Vec<_>>()
        {
            let Some(address) = self.address(leaf).filter(|&address| self.is_writable(address))
            else {
                continue;
            };
            let within = self.unknowns.within(address.region);
            is_given_shared |=
                within.iter().any(|&(object, _)| self.analysis.escape.contains(object));
            self.overwrite(event, address, when);
        }
        if is_given_shared && let Some(symbol) = symbol {
            self.unrolling.cuts.unknown_callees.push(symbol);
            let passes = self.doubt(self.here(1), Doubt::UnknownCallee);
            self.assume(passes);
        }
        self.complete(Values::new(), call)
    }

    fn is_writable(&self, address: Address) -> bool {
        match self.unrolling.regions.get(address.region) {
            Region::Symbol(symbol) => {
                self.analysis.program().global(symbol).is_some_and(|global| !global.constant)
            }
            region => !matches!(region, Region::Handle(_)),
        }
    }

    /// The values that the effect returns. A call that lacks an argument has no effect.
    pub(super) fn effect(&mut self, effect: Effect, call: &Call<'a>) -> Values {
        self.try_effect(effect, call).into_iter().collect()
    }

    fn try_effect(&mut self, effect: Effect, call: &Call<'a>) -> Option<Term> {
        match effect {
            Effect::Allocate { contents, into: None } => {
                return Some(self.allocate(contents)?.term(&mut self.unrolling.terms));
            }
            Effect::Allocate { contents, into: Some(into) } => {
                let new = self.allocate(contents)?.term(&mut self.unrolling.terms);
                self.store_through(call.pointer(into)?, new, false);
            }
            Effect::Reallocate { pointer } => return self.reallocate(call.pointer(pointer)?),
            Effect::Free { pointer } => self.free(call.pointer(pointer)?),
            Effect::Copy { to, from, length } => {
                let length = self.unrolling.terms.resize(call.value(length)?, 64, false);
                self.copy(call.pointer(to)?, call.pointer(from)?, length);
            }
            Effect::Fill { to, byte, length } => {
                let length = self.unrolling.terms.resize(call.value(length)?, 64, false);
                self.fill(
                    call.pointer(to)?,
                    byte.map_or(Some(Term::FALSE), |byte| call.value(byte)),
                    length,
                );
            }
            Effect::Throw {} if !self.is_in_library() => self.throw(),
            Effect::Exit {} | Effect::Block {} | Effect::Throw {} => self.at.state = None,
            Effect::CreateKey { key } => {
                // Any number that no other key has will do.
                let number = self
                    .unrolling
                    .regions
                    .intern(Region::Heap(self.at.place, self.at.site.value))
                    .0;
                let number = self.unrolling.terms.constant(32, number.into());
                self.store_through(call.pointer(key)?, number, false);
            }
            Effect::GetSpecific { key } => {
                let slot = Slot { address: self.specific(call.value(key)?), ty: Type::Pointer };
                return Some(self.read_local(self.at.state?.memory, slot, Some(self.at.site)));
            }
            Effect::SetSpecific { key, value } => {
                let (address, event) =
                    (self.specific(call.value(key)?), self.event(EventKind::Skipped)?);
                self.store_at(event, address, Term::TRUE, call.pointer(value)?.1);
            }
            _ => return self.synchronise(effect, call),
        }
        None
    }

    fn is_in_library(&self) -> bool {
        let site = self.at.site;
        self.analysis
            .program()
            .is_in_library(self.analysis.pointers.body(site.clone).insts[site.value].location)
    }

    /// A key that another thread made is read anew at each use, so all such keys are one.
    fn specific(&mut self, key: Term) -> Address {
        let key = if self.unrolling.terms.as_constant(key).is_some() { key } else { Term::FALSE };
        Address::start(self.region(
            Region::Specific(self.unrolling.threads[self.at.thread].place, key),
            Contents::Zero,
            None,
        ))
    }

    pub(super) fn store_through(&mut self, pointer: Pointer, value: Term, nullable: bool) {
        if let Some(access) = self.access(pointer, true, nullable) {
            self.store(&access, Term::TRUE, Data::Scalar(value));
        }
    }

    /// The call of the outermost allocator, which is what the points-to analysis names the object by.
    fn allocation_site(&self) -> Site {
        let in_wrapper = |site: &Site| self.analysis.pointers.wrapper(site.clone).is_some();
        std::iter::once(self.at.site)
            .chain(self.unrolling.places.calls(self.at.place))
            .find(|site| !in_wrapper(site))
            .unwrap_or(self.at.site)
    }

    fn allocate(&mut self, contents: Contents) -> Option<Address> {
        let region = self.region(
            Region::Heap(self.at.place, self.at.site.value),
            contents,
            Some(Origin::Heap(self.allocation_site())),
        );
        let event = self.event(EventKind::Allocate(region))?;
        self.unrolling.allocations.insert(region, event);
        Some(Address::start(region))
    }

    fn free(&mut self, Pointer(pointer, value): Pointer) {
        self.event(EventKind::Free { pointer, arms: self.live_arms(value) });
    }

    /// The object is taken to move, since nothing may rely on its staying.
    fn reallocate(&mut self, old: Pointer) -> Option<Term> {
        let new = self.allocate(Contents::Unknown)?;
        let (event, length) =
            (self.birth(new.region)?, self.unrolling.terms.constant(64, u32::MAX.into()));
        for (when, leaf) in self.live_arms(old.1) {
            if let Some(from) = self.address(leaf) {
                self.write(event, new, when, Data::Copy { from, length });
            }
        }
        self.free(old);
        Some(new.term(&mut self.unrolling.terms))
    }
}
