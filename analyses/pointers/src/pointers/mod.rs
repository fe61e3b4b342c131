//! What each instruction of each clone may touch, call or start.

mod once;

pub use once::is_in_loop;

use std::borrow::Cow;

use canary_ir::{Function, Op, Operand, Program, SymbolId, Table, Type, ValueId};
use canary_models::{Effect, Model, Models};
use rayon::prelude::*;
use rustc_hash::FxHashSet;

use crate::code::{Code, argument};
use crate::points_to::{
    AbstractThreadId, CellId, CloneId, ObjectId, Origin, PointsTo, Site, Target, Views, Wrapper,
};
use crate::shape::Shape;

pub struct Pointers<'p> {
    pub code: Code<'p>,
    pub views: Views,
    pub to: PointsTo,
    runs_once: Table<CloneId, bool>,
    tasks: Table<AbstractThreadId, CloneId>,
    held: Table<ObjectId, Vec<ObjectId>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Touch {
    Read,
    /// Of that many bytes. `u64::MAX` is a length that is not constant.
    Write(u64),
    /// It is a lock, a semaphore, a barrier or the control of a once-call.
    Synchronise,
    Free,
}

impl<'p> Pointers<'p> {
    pub fn new(program: &'p Program, models: &'p Models, main: SymbolId) -> Self {
        let code = Code::new(program, models);
        let (to, views) = PointsTo::new(&code, main);
        let held_by = |object| {
            let cells = to.cells_of(object);
            let mut held = Vec::from_iter(
                cells.flat_map(|cell| to.held_in(cell)).map(|&cell| to.object_of(cell)),
            );
            held.sort_unstable();
            held.dedup();
            held
        };
        let held = Vec::from_par_iter(
            (0..to.objects.len() as u32).into_par_iter().map(ObjectId).map(held_by),
        )
        .into();
        let mut pointers =
            Self { code, views, to, held, runs_once: Table::default(), tasks: Table::default() };
        pointers.tasks = pointers
            .to
            .abstract_threads
            .values()
            .iter()
            .map(|abstract_thread| pointers.first_outside_library(abstract_thread.entry))
            .collect();
        pointers.runs_once = once::runs_once(&pointers);
        pointers
    }

    fn first_outside_library(&self, entry: CloneId) -> CloneId {
        let (mut pending, mut seen) = (vec![entry], FxHashSet::default());
        while let Some(clone) = pending.pop() {
            let (body, shape) = (self.body(clone), self.shape(clone));
            if !body.is_library {
                return clone;
            }
            let blocks = body.blocks.iter().filter(|block| !shape.is_unwinding[block.0]);
            let calls =
                blocks.flat_map(|block| block.1.values()).map(|value| Site { clone, value });
            let callees: Vec<_> = calls
                .flat_map(|site| self.callees(site))
                .filter(|&callee| seen.insert(callee))
                .collect();
            pending.extend(callees.into_iter().rev());
        }
        entry
    }

    /// What the abstract thread is there to run: its entry, or the closure that the library's entry calls.
    pub fn task(&self, abstract_thread: AbstractThreadId) -> CloneId {
        self.tasks[abstract_thread]
    }

    /// What a thread of the abstract thread is handed, as one set of cells for each pointer: its argument, and
    /// if the library has packed a closure in that, what the closure holds.
    pub fn handed(&self, abstract_thread: AbstractThreadId) -> Vec<Vec<CellId>> {
        let entry = self.to.abstract_threads[abstract_thread].entry;
        if abstract_thread.0 == 0 || self.body(entry).parameters == 0 {
            return Vec::new();
        }
        let argument = self.narrowed(entry, Operand::Value(ValueId(0)));
        let packs = if self.body(entry).is_library { &argument[..] } else { &[] };
        let held = packs
            .iter()
            .flat_map(|&pack| self.to.cells_of(self.to.object_of(pack)))
            .map(|cell| self.to.held_in(cell).into());
        std::iter::once(argument.to_vec()).chain(held).collect()
    }

    /// The objects that the pointers in this one may point into.
    pub fn held_by(&self, object: ObjectId) -> &[ObjectId] {
        &self.held[object]
    }

    pub fn runs_once(&self, clone: CloneId) -> bool {
        self.runs_once[clone]
    }

    pub fn happens_once(&self, site: Site) -> bool {
        self.runs_once[site.clone] && !once::is_in_loop(self, site)
    }

    #[inline]
    pub fn body(&self, clone: CloneId) -> &'p Function {
        self.code.function(self.to.clones[clone].function)
    }

    pub fn shape(&self, clone: CloneId) -> &Shape {
        self.code.shape(self.to.clones[clone].function)
    }

    pub fn name(&self, clone: CloneId) -> &'p str {
        self.code.program.name(self.to.clones[clone].function)
    }

    #[inline]
    pub fn op(&self, site: Site) -> &'p Op {
        self.body(site.clone).op(site.value)
    }

    #[inline]
    pub fn is_call(&self, site: Site) -> bool {
        matches!(self.op(site), Op::Call { .. })
    }

    pub fn arguments(&self, site: Site) -> &'p [(Operand, Type)] {
        match self.op(site) {
            Op::Call { arguments, .. } => arguments,
            _ => &[],
        }
    }

    pub fn sites(&self, clone: CloneId) -> impl Iterator<Item = Site> + use<> {
        self.body(clone).insts.ids().map(move |value| Site { clone, value })
    }

    pub fn narrowed(&self, clone: CloneId, operand: Operand) -> Cow<'_, [CellId]> {
        self.to.narrowed(&self.code, &self.views, clone, operand)
    }

    pub fn is_function(&self, cell: CellId) -> bool {
        let origin = self.to.objects[self.to.object_of(cell)].origin;
        matches!(origin, Origin::Symbol(symbol) if self.code.program.symbols[symbol].is_code())
    }

    #[inline]
    pub fn wrapper(&self, clone: CloneId) -> Option<Wrapper> {
        self.to.wrapper(self.to.clones[clone].function)
    }

    /// Whether it is neither the standard library's nor a mere allocator.
    pub fn is_own_code(&self, clone: CloneId) -> bool {
        self.wrapper(clone).is_none() && !self.body(clone).is_library
    }

    /// Whether it stands in for a function of a standard library, or is the stub of one.
    pub fn is_stand_in(&self, clone: CloneId) -> bool {
        self.body(clone).is_stand_in()
    }

    /// The models of the library functions that `site` may call.
    pub fn models(&self, site: Site) -> impl Iterator<Item = &'p Model> {
        let targets =
            if matches!(self.op(site), Op::Call { .. }) { self.to.targets(site) } else { &[] };
        targets.iter().filter_map(|&target| self.code.model(self.to.function_of(target)))
    }

    /// The effects of the library functions and the wrappers that `site` may call.
    pub fn effects(&self, site: Site) -> impl Iterator<Item = Effect> {
        let targets =
            if matches!(self.op(site), Op::Call { .. }) { self.to.targets(site) } else { &[] };
        targets.iter().filter_map(|&target| match target {
            Target::Body(callee) => self.wrapper(callee).map(Wrapper::effect),
            Target::Library(symbol) => self.code.effect(symbol),
        })
    }

    /// The clones that `site` may call, other than wrappers.
    pub fn callees(&self, site: Site) -> impl Iterator<Item = CloneId> {
        self.to.callees(site).filter(|&callee| self.wrapper(callee).is_none())
    }

    /// Visits the pointers that the instruction goes through, itself or in a library or a wrapper.
    pub fn touches(&self, site: Site, mut visit: impl FnMut(Operand, Touch)) {
        match *self.op(site) {
            Op::Load { address, .. } => visit(address, Touch::Read),
            Op::Store { address, ty, .. } => visit(address, Touch::Write(ty.bytes())),
            Op::Update { address, .. } | Op::CompareExchange { address, .. } => {
                visit(address, Touch::Read);
                visit(address, Touch::Write(1));
            }
            Op::Copy { to, from, length, .. } => {
                visit(from, Touch::Read);
                visit(to, written(length));
            }
            Op::Fill { to, length, .. } => visit(to, written(length)),
            Op::Call { ref arguments, .. } => {
                self.effects(site).for_each(|effect| effect_touches(effect, arguments, &mut visit));
                for &target in self.to.targets(site) {
                    if let Target::Library(symbol) = target {
                        self.library_touches(symbol, arguments, &mut visit);
                    }
                }
            }
            _ => {}
        }
    }

    fn library_touches(
        &self,
        symbol: SymbolId,
        arguments: &[(Operand, Type)],
        visit: &mut impl FnMut(Operand, Touch),
    ) {
        for used in self
            .code
            .model(symbol)
            .map(|model| self.code.pointers_used(model, arguments))
            .unwrap_or_default()
        {
            visit(
                arguments[used.position].0,
                if used.writes { Touch::Write(1) } else { Touch::Read },
            );
        }
    }

    /// The cells that a write of `length` bytes at one of `cells` may change.
    pub fn written(&self, cells: &[CellId], length: u64, mut visit: impl FnMut(CellId)) {
        for &cell in cells.iter().filter(|&&cell| cell != CellId::ANYTHING) {
            visit(cell);
            let start = self.to.cells[cell];
            // What is not of constant length stays within the array that it starts in.
            if length > 8 && (length < u64::MAX || start.offset == 0) {
                let within = |&other: &CellId| {
                    self.to.cells[other]
                        .offset
                        .checked_sub(start.offset)
                        .is_some_and(|gap| u64::from(gap) < length)
                };
                self.to.cells_over(start.object).filter(within).for_each(&mut visit);
            }
        }
    }
}

fn written(length: Operand) -> Touch {
    Touch::Write(if let Operand::Int(bytes) = length { bytes } else { u64::MAX })
}

fn effect_touches(
    effect: Effect,
    arguments: &[(Operand, Type)],
    visit: &mut impl FnMut(Operand, Touch),
) {
    let given = |position| argument(arguments, position);
    match effect {
        Effect::Free { pointer } | Effect::Reallocate { pointer } => {
            visit(given(pointer), Touch::Free)
        }
        Effect::Copy { to, from, length } => {
            visit(given(from), Touch::Read);
            visit(given(to), written(given(length)));
        }
        Effect::Fill { to, length, .. } => visit(given(to), written(given(length))),
        Effect::Allocate { into: Some(slot), .. }
        | Effect::Spawn { handle: slot, .. }
        | Effect::Join { result: Some(slot), .. }
        | Effect::CreateKey { key: slot } => visit(given(slot), Touch::Write(8)),
        Effect::Lock { lock: object, .. }
        | Effect::Unlock { lock: object }
        | Effect::Wait { lock: object, .. }
        | Effect::Init { object, .. }
        | Effect::Destroy { object }
        | Effect::SetCount { object, .. }
        | Effect::Acquire { semaphore: object }
        | Effect::Release { semaphore: object }
        | Effect::Arrive { barrier: object, .. }
        | Effect::Once { control: object, .. } => visit(given(object), Touch::Synchronise),
        _ => {}
    }
}
