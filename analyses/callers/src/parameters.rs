//! What a function does with each pointer that it is given, by itself and in what it calls directly.
//!
//! ```c
//! void pool_free(struct pool *p) { free(p->jobs); free(p); }   // frees `p` after 0 loads
//! int pool_size(struct pool *p) { lock(&p->state->lock); ... }  // locks after 1 load
//! ```

use std::rc::Rc;

use canary_ir::{Function, Op, Operand, SymbolId, Terminator, Type, ValueId};
use canary_models::Effect;
use canary_pointers::code::Code;
use rustc_hash::FxHashMap;

/// How many loads lie between a parameter and a pointer that comes from it.
pub type Loads = u8;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Use {
    pub frees: Option<Loads>,
    pub locks: Option<Loads>,
    /// Whether the object itself holds a lock or a thread's handle, or is given to a thread.
    pub is_shared: bool,
    /// Whether it is the argument of a new thread.
    pub is_handed: bool,
    /// Whether it writes the object, or anything that the object leads to.
    pub changes: bool,
    /// Whether it initialises a lock in the object, and whether it destroys one.
    pub begins_lock: bool,
    pub ends_lock: bool,
    /// Whether the first thing that it does to the object is to read it. `None` if it does nothing.
    pub reads_first: Option<bool>,
    /// How many bytes of the object it writes.
    pub written: u64,
}

#[derive(Clone, Default)]
pub struct Uses {
    pub parameters: Vec<Use>,
    /// Of all globals together.
    pub globals: Use,
    /// Where its result comes from, unless that is new or unknown.
    pub result: Option<Origin>,
}

#[derive(Clone, Copy)]
pub struct Origin {
    /// `None` is a global.
    parameter: Option<usize>,
    loads: Loads,
    /// Whether it points at a later field. A function that may free what it is given does not free such a one.
    is_field: bool,
}

/// A call within a cycle of calls is taken to do nothing.
pub struct Parameters<'a> {
    code: &'a Code<'a>,
    known: FxHashMap<SymbolId, Rc<Uses>>,
}

/// One pass over a function.
struct Walk<'a> {
    body: &'a Function,
    origins: FxHashMap<ValueId, Origin>,
    /// What was stored at a base and an offset, as a guard keeps its lock.
    stored: FxHashMap<(Operand, i64), Origin>,
    uses: Uses,
}

impl Origin {
    fn of(parameter: Option<usize>) -> Self {
        Self { parameter, loads: 0, is_field: false }
    }
}

impl Use {
    fn reading() -> Self {
        Self { reads_first: Some(true), ..Self::default() }
    }

    fn writing(written: u64) -> Self {
        Self { reads_first: Some(false), written, changes: true, ..Self::default() }
    }

    /// `inner` is done to a pointer that lies so many loads away.
    fn add(&mut self, inner: Self, loads: Loads) {
        let least = |own: Option<Loads>, inner: Option<Loads>| {
            own.into_iter().chain(inner.map(|inner| inner.saturating_add(loads))).min()
        };
        (self.frees, self.locks) = (least(self.frees, inner.frees), least(self.locks, inner.locks));
        self.changes |= inner.changes;
        if loads == 0 {
            self.is_shared |= inner.is_shared;
            self.is_handed |= inner.is_handed;
            self.begins_lock |= inner.begins_lock;
            self.ends_lock |= inner.ends_lock;
            self.reads_first = self.reads_first.or(inner.reads_first);
            self.written = self.written.saturating_add(inner.written);
        }
    }
}

impl<'a> Parameters<'a> {
    pub fn new(code: &'a Code<'a>) -> Self {
        Self { code, known: FxHashMap::default() }
    }

    pub fn of(&mut self, function: SymbolId) -> Rc<Uses> {
        if let Some(known) = self.known.get(&function) {
            return known.clone();
        }
        self.known.insert(function, Rc::default());
        let uses = Rc::new(match self.code.body(function) {
            Some(body) => self.walk(body),
            None => self.code.effect(function).map(of_effect).unwrap_or_default(),
        });
        self.known.insert(function, uses.clone());
        uses
    }

    fn walk(&mut self, body: &'a Function) -> Uses {
        let uses =
            Uses { parameters: vec![Use::default(); body.parameters as usize], ..Uses::default() };
        let mut walk =
            Walk { body, origins: FxHashMap::default(), stored: FxHashMap::default(), uses };
        for (value, inst) in body.insts.iter() {
            let origin = match inst.op {
                Op::Call { callee: Operand::Symbol(callee, _), ref arguments } => {
                    walk.call(&self.of(callee), arguments)
                }
                ref op => walk.step(op),
            };
            walk.origins.extend(origin.map(|origin| (value, origin)));
        }
        walk.uses.result = body.blocks.values().iter().find_map(|block| match &block.terminator {
            Terminator::Return(values) => walk.origin(*values.first()?),
            _ => None,
        });
        walk.uses
    }
}

fn of_effect(effect: Effect) -> Uses {
    let shared = Use { is_shared: true, ..Use::default() };
    let (position, done) = match effect {
        Effect::Free { pointer } => (pointer, Use { frees: Some(0), ..Use::default() }),
        Effect::Lock { lock, .. } => {
            (lock, Use { locks: Some(0), reads_first: Some(true), ..shared })
        }
        Effect::Init { object, .. } => {
            (object, Use { begins_lock: true, reads_first: Some(false), ..shared })
        }
        Effect::Join { result: Some(result), .. } => (result, Use::writing(8)),
        Effect::Destroy { object } => (object, Use { ends_lock: true, ..shared }),
        Effect::Spawn { argument, .. } => (argument, Use { is_handed: true, ..shared }),
        _ => return Uses::default(),
    };
    let mut parameters = vec![Use::default(); position.into()];
    parameters.push(done);
    Uses { parameters, ..Uses::default() }
}

impl Walk<'_> {
    fn origin(&self, operand: Operand) -> Option<Origin> {
        match operand {
            Operand::Value(value) => self.origins.get(&value).copied(),
            Operand::Symbol(..) => Some(Origin::of(None)),
            _ => None,
        }
    }

    fn note(&mut self, pointer: Operand, done: Use) {
        if let Some(Origin { parameter, loads, is_field }) = self.origin(pointer) {
            let done =
                if is_field && done.frees == Some(0) { Use { frees: None, ..done } } else { done };
            parameter
                .map_or(&mut self.uses.globals, |index| &mut self.uses.parameters[index])
                .add(done, loads);
        }
    }

    fn cell(&self, address: Operand) -> (Operand, i64) {
        match self.body.definition(address) {
            Some(Op::Offset(offset)) => (offset.base, offset.bytes),
            _ => (address, 0),
        }
    }

    /// Gives where the instruction's value comes from.
    fn step(&mut self, op: &Op) -> Option<Origin> {
        let bytes = |length| if let Operand::Int(bytes) = length { bytes } else { 1 };
        match *op {
            Op::Param(index) => return Some(Origin::of(Some(index as usize))),
            Op::Offset(ref offset) => {
                let base = self.origin(offset.base)?;
                return Some(Origin {
                    is_field: offset.bytes > 0 || (base.is_field && offset.bytes == 0),
                    ..base
                });
            }
            Op::Cast { value, .. } => return self.origin(value),
            Op::Select { then, otherwise, .. } => {
                return self.origin(then).or(self.origin(otherwise));
            }
            Op::Phi(ref incoming) => return incoming.iter().find_map(|edge| self.origin(edge.1)),
            Op::Load { address, .. } | Op::Update { address, .. } => {
                self.note(address, Use::reading());
                let further = |origin: Origin| Origin {
                    loads: origin.loads.saturating_add(1),
                    is_field: false,
                    ..origin
                };
                return self
                    .stored
                    .get(&self.cell(address))
                    .copied()
                    .or(self.origin(address).map(further));
            }
            Op::Store { address, value, ty, .. } => {
                self.note(address, Use::writing(ty.bytes()));
                self.stored.extend(self.origin(value).map(|origin| (self.cell(address), origin)));
            }
            Op::Copy { to, from, length, .. } => {
                self.note(from, Use::reading());
                self.note(to, Use::writing(bytes(length)));
            }
            Op::Fill { to, length, .. } => self.note(to, Use::writing(bytes(length))),
            _ => {}
        }
        None
    }

    fn call(&mut self, callee: &Uses, arguments: &[(Operand, Type)]) -> Option<Origin> {
        for (argument, &done) in arguments.iter().zip(&callee.parameters) {
            self.note(argument.0, done);
        }
        self.uses.globals.add(callee.globals, 0);
        let result = callee.result?;
        let Some(index) = result.parameter else { return Some(result) };
        let given = self.origin(arguments.get(index)?.0)?;
        Some(Origin {
            loads: given.loads.saturating_add(result.loads),
            is_field: result.is_field,
            ..given
        })
    }
}
