//! Calls a function of the library, with arguments that a real caller could pass.
//!
//! | A parameter that is | Gets |
//! | --- | --- |
//! | A number or a callback | An input |
//! | A buffer, a text, or a struct of the standard library | A new object of unknown contents |
//! | A struct that the library makes | What one of its makers gives, after its setters |
//! | Any other struct | Zeros, then what its initialiser writes. Unless threads share it, its numbers are then inputs and its buffers are set |
//!
//! Nothing is freed but the handle, since the callee may have taken it over.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use canary_ir::{BinaryOp, CompareOp, Declared, Member, Op, Operand, Record, RecordField, Type};

use crate::builder::Builder;
use crate::exports::{Export, Exports};

/// How deep the structs that a maker needs may need others.
const DEEPEST_NEED: usize = 3;
/// The room for a result or an output of unknown size.
const ROOM: u64 = 256;

/// How a caller comes by a struct.
pub struct Source<'a> {
    /// Empty if the caller allocates it.
    pub makers: Vec<&'a Export<'a>>,
    pub initialiser: Option<Call<'a>>,
    /// Those that only keep numbers in it.
    pub setters: Vec<Call<'a>>,
    record: Option<&'a Record>,
    /// Whether the caller sets its fields.
    pub is_open: bool,
}

/// A function, and the position at which it takes the handle.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub export: &'a Export<'a>,
    pub position: Option<usize>,
}

pub struct Arguments<'a> {
    pub exports: &'a Exports<'a>,
    /// `None` if a caller cannot come by one, or while that is being worked out.
    sources: RefCell<BTreeMap<&'a str, Option<Rc<Source<'a>>>>>,
}

impl<'a> Source<'a> {
    /// Whether the caller has allocated its memory, or has been given that in a smart pointer.
    pub fn is_callers(&self) -> bool {
        self.makers.iter().all(|maker| {
            maker.signature.member == Some(Member::Constructor) || maker.owned().is_some()
        })
    }

    /// Its makers, or else its initialiser.
    pub fn first_calls(&self) -> impl Iterator<Item = &'a Export<'a>> {
        self.makers.iter().copied().chain(self.initialiser.map(|call| call.export))
    }
}

impl<'a> Arguments<'a> {
    pub fn new(exports: &'a Exports<'a>) -> Self {
        Self { exports, sources: RefCell::default() }
    }

    pub fn source(&self, name: &'a str) -> Option<Rc<Source<'a>>> {
        if let Some(known) = self.sources.borrow().get(name) {
            return known.clone();
        }
        self.sources.borrow_mut().insert(name, None);
        let source = self.find_source(name).map(Rc::new);
        self.sources.borrow_mut().insert(name, source.clone());
        source
    }

    /// Whether there is something to pass for each parameter, other than the handle.
    pub fn can_call(&self, Call { export, position }: Call<'a>) -> bool {
        let mut others = export.needs().filter(|need| Some(need.0) != position);
        others.all(|(_, name)| {
            self.exports.is_of_standard_library(name)
                || (!self.is_threaded(name) && self.source(name).is_some())
        })
    }

    /// Such a struct has a life cycle of its own, and is not made for the sake of one call.
    pub fn is_threaded(&self, name: &str) -> bool {
        let is_started = |each: &Export<'_>| each.does.spawns && each.makes() == Some(name);
        self.exports.shared.iter().any(|shared| self.exports.is_a(shared, name))
            || self.exports.functions.iter().any(is_started)
    }

    /// Whether the defaults of what the function needs name code that spawns, as options with a default scheduler do.
    pub fn needs_lead_to_spawn(&self, export: &'a Export<'a>) -> bool {
        let mut sources = export.needs().filter_map(|need| self.source(need.1));
        sources.any(|source| {
            source
                .makers
                .iter()
                .any(|maker| maker.does.leads_to_spawn && maker.needs().next().is_none())
        })
    }

    fn find_source(&self, name: &'a str) -> Option<Source<'a>> {
        let exports = self.exports;
        let makers =
            exports.functions.iter().filter(|each| each.makes() == Some(name) && !each.is_abstract);
        let makers = Vec::from_iter(makers.filter(|each| each.needs().all(|need| need.1 != name)));
        let can_make = |export: &&'a Export<'a>| self.can_call(Call { export, position: None });
        let usable = Vec::from_iter(makers.iter().copied().filter(can_make));
        let public = Vec::from_iter(usable.iter().copied().filter(|each| each.is_public));
        let usable = if public.is_empty() { exports.outermost(&usable) } else { public };
        let record = exports.records.get(name).copied();
        let takers = exports.functions.iter().filter_map(|export| {
            let mut positions = export.needs().filter(|need| need.1 == name);
            let (Some((position, ..)), None) = (positions.next(), positions.next()) else {
                return None;
            };
            let is_written = matches!(
                export.signature.parameters[position],
                Declared::Struct { is_const: false, .. }
            );
            is_written.then_some(Call { export, position: Some(position) })
        });
        let takers = Vec::from_iter(takers);
        let is_constructed =
            |maker: &&Export<'_>| maker.signature.member == Some(Member::Constructor);
        let is_open = !self.is_threaded(name)
            && usable.iter().all(is_constructed)
            && record.is_some_and(|record| record.is_plain);
        if !usable.is_empty() {
            let setters = takers.into_iter().filter(|&call| is_setter(call)).collect();
            return Some(Source { makers: usable, initialiser: None, setters, record, is_open });
        }
        // What the library hands out is not the caller's to allocate, and nor is a class with no constructor.
        if exports.functions.iter().any(|each| each.gives(name)) || !record?.is_plain {
            return None;
        }
        let initialisers = takers.into_iter().filter(|&call| is_initialiser(call));
        let initialiser = initialisers.rev().max_by_key(|&call| {
            let done = call.export.use_of(call.position.unwrap_or(0));
            (done.begins_lock, self.can_call(call), done.written)
        });
        initialiser.is_none_or(|call| self.can_call(call)).then_some(Source {
            makers: Vec::new(),
            initialiser,
            setters: Vec::new(),
            record,
            is_open,
        })
    }

    /// Gives a pointer to a new one.
    pub fn make(&self, out: &mut Builder, source: &Source<'a>, depth: usize) -> Operand {
        let size = source.record.map_or(ROOM, |record| record.size);
        let made = if source.makers.is_empty() {
            out.zeroed(size)
        } else {
            let slot = out.slot();
            out.one_of(&source.makers, |out, maker| {
                self.call_maker(out, maker, (slot, size), depth)
            });
            let made = out.load(slot, Type::Pointer);
            let is_made = out.compare_to_zero(CompareOp::Ne, (made, Type::Pointer));
            out.require(is_made);
            made
        };
        source
            .initialiser
            .into_iter()
            .for_each(|call| self.call_to_succeed(out, call, made, depth));
        source.setters.iter().for_each(|&call| _ = self.call(out, call, made, depth));
        if source.is_open
            && let Some(record) = source.record
        {
            record.fields.iter().for_each(|field| set_field(out, made, field));
        }
        made
    }

    /// Leaves what it has made in the slot.
    fn call_maker(
        &self,
        out: &mut Builder,
        export: &'a Export<'a>,
        (slot, size): (Operand, u64),
        depth: usize,
    ) {
        let output =
            export.structs().find(|each| Some(each.1) == export.makes()).map(|each| each.0);
        let call = Call { export, position: output };
        if export.signature.member == Some(Member::Constructor) {
            let made = out.zeroed(size);
            self.call(out, call, made, depth);
            out.store(slot, (made, Type::Pointer));
        } else if export.owned().is_some() {
            let owner = out.zeroed(ROOM);
            self.call(out, Call { export, position: Some(0) }, owner, depth);
            let made = out.load(owner, Type::Pointer);
            out.store(slot, (made, Type::Pointer));
        } else if output.is_some() {
            self.call_to_succeed(out, call, slot, depth);
        } else {
            let made = self.call(out, call, slot, depth);
            out.store(slot, (made, Type::Pointer));
        }
    }

    /// The program gives up if the call fails.
    pub fn call_to_succeed(
        &self,
        out: &mut Builder,
        call: Call<'a>,
        handle: Operand,
        depth: usize,
    ) {
        let result = self.call(out, call, handle, depth);
        if let Some(is_zero) = call.export.is_zero_on_success {
            let op = if is_zero { CompareOp::Eq } else { CompareOp::Ne };
            let has_succeeded = out.compare_to_zero(op, (result, call.export.body.returns[0]));
            out.require(has_succeeded);
        }
    }

    /// Gives the result.
    pub fn call(
        &self,
        out: &mut Builder,
        Call { export, position }: Call<'a>,
        handle: Operand,
        depth: usize,
    ) -> Operand {
        let mut arguments = Vec::new();
        for (index, inst) in
            export.body.insts.values()[..export.body.parameters as usize].iter().enumerate()
        {
            let is_needed = export.needs().any(|need| need.0 == index);
            let value = match &export.signature.parameters[index] {
                _ if position == Some(index) => handle,
                Declared::Slot(_) if !is_needed => out.slot(),
                declared => self.value(out, declared, inst.ty, depth + 1),
            };
            let is_by_address =
                is_needed && matches!(export.signature.parameters[index], Declared::Slot(_));
            let slot = is_by_address
                .then(|| out.slot())
                .inspect(|&slot| out.store(slot, (value, Type::Pointer)));
            arguments.push((slot.unwrap_or(value), inst.ty));
        }
        let this = export.structs().next().map(|this| arguments[this.0].0);
        let callee = match export.slot.zip(this) {
            Some((slot, this)) => {
                let table = out.load(this, Type::Pointer);
                let entry = out.offset(table, slot);
                out.load(entry, Type::Pointer)
            }
            None => out.declare(export.name),
        };
        out.emit(
            Op::Call { callee, arguments },
            export.body.returns.first().copied().unwrap_or(Type::Void),
        )
    }

    fn value(&self, out: &mut Builder, declared: &'a Declared, ty: Type, depth: usize) -> Operand {
        let name = declared.struct_name().filter(|name| !self.exports.is_of_standard_library(name));
        match (declared, name.and_then(|name| self.source(name))) {
            (_, Some(source)) if depth <= DEEPEST_NEED => self.make(out, &source, depth),
            (_, Some(_)) => Operand::Int(0),
            (Declared::Result | Declared::Owner(_), _) => out.zeroed(ROOM),
            (Declared::Integer, _) => out.emit(Op::Unknown, ty),
            (Declared::Callback, _) => out.call("canary.anything", Vec::new(), ty),
            (Declared::Other, _) => out.mostly_zero(ty),
            _ => out.object(),
        }
    }
}

fn is_setter(call: Call<'_>) -> bool {
    let (export, does) = (call.export, call.export.does);
    let done = export.use_of(call.position.unwrap_or(0));
    let takes_numbers =
        export.signature.parameters.contains(&Declared::Integer) && call.takes_only_numbers();
    export.is_public
        && takes_numbers
        && done.written > 0
        && done.frees.is_none()
        && !(does.leads_to_spawn || does.joins || does.waits || does.locks)
}

/// It sets up a lock, or writes more than one word before it has read any.
fn is_initialiser(Call { export, position }: Call<'_>) -> bool {
    let done = export.use_of(position.unwrap_or(0));
    done.begins_lock
        || (done.reads_first == Some(false)
            && done.written > 8
            && !export.does.joins
            && !export.does.leads_to_spawn)
}

/// A number keeps its default unless the search changes it, and a pointer that is set stays.
fn set_field(out: &mut Builder, object: Operand, field: &RecordField) {
    let ty = match field.declared {
        Declared::Integer => Type::Int(8 * field.size as u8),
        Declared::Buffer | Declared::Callback => Type::Pointer,
        _ => return,
    };
    let address = out.offset(object, field.offset);
    let old = out.load(address, ty);
    let new = if field.declared == Declared::Integer {
        let right = out.mostly_zero(ty);
        out.emit(Op::Binary { op: BinaryOp::Add, left: old, right }, ty)
    } else {
        let then =
            if field.declared == Declared::Buffer { out.object() } else { out.mostly_zero(ty) };
        let condition = out.compare_to_zero(CompareOp::Eq, (old, ty));
        out.emit(Op::Select { condition, then, otherwise: old }, ty)
    };
    out.store(address, (new, ty));
}
