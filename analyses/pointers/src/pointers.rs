//! What each instruction of each instance may touch, call or start.

use std::borrow::Cow;

use canary_ir::{Function, Op, Operand, Program, SymbolId, Table, Type, ValueId};
use canary_models::{Effect, Model, Models};
use rayon::prelude::*;
use rustc_hash::FxHashSet;

use crate::code::{Code, argument};
use crate::points_to::{
    CellId, ClassId, InstanceId, ObjectId, Origin, PointsTo, Site, Target, Views, Wrapper,
};
use crate::shape::Shape;

pub struct Pointers<'p> {
    pub code: Code<'p>,
    pub views: Views,
    pub to: PointsTo,
    runs_once: Table<InstanceId, bool>,
    tasks: Table<ClassId, InstanceId>,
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
            .classes
            .values()
            .iter()
            .map(|class| pointers.first_outside_library(class.entry))
            .collect();
        pointers.runs_once = crate::once::runs_once(&pointers);
        pointers
    }

    fn first_outside_library(&self, entry: InstanceId) -> InstanceId {
        let (mut pending, mut seen) = (vec![entry], FxHashSet::default());
        while let Some(instance) = pending.pop() {
            let (body, shape) = (self.body(instance), self.shape(instance));
            if !body.is_library {
                return instance;
            }
            let blocks = body.blocks.iter().filter(|block| !shape.is_unwinding[block.0]);
            let calls =
                blocks.flat_map(|block| block.1.values()).map(|value| Site { instance, value });
            let callees: Vec<_> = calls
                .flat_map(|site| self.callees(site))
                .filter(|&callee| seen.insert(callee))
                .collect();
            pending.extend(callees.into_iter().rev());
        }
        entry
    }

    /// What the class is there to run: its entry, or the closure that the library's entry calls.
    pub fn task(&self, class: ClassId) -> InstanceId {
        self.tasks[class]
    }

    /// What a thread of the class is handed, as one set of cells for each pointer: its argument, and
    /// if the library has packed a closure in that, what the closure holds.
    pub fn handed(&self, class: ClassId) -> Vec<Vec<CellId>> {
        let entry = self.to.classes[class].entry;
        if class.0 == 0 || self.body(entry).parameters == 0 {
            return Vec::new();
        }
        let argument = self.narrowed(entry, Operand::Value(ValueId(0)));
        let packs = argument.iter().filter(|_| self.body(entry).is_library);
        let held = packs
            .flat_map(|&pack| self.to.cells_of(self.to.object_of(pack)))
            .map(|cell| self.to.held_in(cell).into());
        std::iter::once(argument.to_vec()).chain(held).collect()
    }

    /// The objects that the pointers in this one may point into.
    pub fn held_by(&self, object: ObjectId) -> &[ObjectId] {
        &self.held[object]
    }

    pub fn runs_once(&self, instance: InstanceId) -> bool {
        self.runs_once[instance]
    }

    pub fn happens_once(&self, site: Site) -> bool {
        self.runs_once[site.instance] && !crate::once::is_in_loop(self, site)
    }

    #[inline]
    pub fn body(&self, instance: InstanceId) -> &'p Function {
        self.code.function(self.to.instances[instance].function)
    }

    pub fn shape(&self, instance: InstanceId) -> &Shape {
        self.code.shape(self.to.instances[instance].function)
    }

    pub fn name(&self, instance: InstanceId) -> &'p str {
        self.code.program.name(self.to.instances[instance].function)
    }

    #[inline]
    pub fn op(&self, site: Site) -> &'p Op {
        self.body(site.instance).op(site.value)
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

    pub fn sites(&self, instance: InstanceId) -> impl Iterator<Item = Site> + use<> {
        self.body(instance).insts.ids().map(move |value| Site { instance, value })
    }

    pub fn narrowed(&self, instance: InstanceId, operand: Operand) -> Cow<'_, [CellId]> {
        self.to.narrowed(&self.code, &self.views, instance, operand)
    }

    pub fn is_function(&self, cell: CellId) -> bool {
        let origin = self.to.objects[self.to.object_of(cell)].origin;
        matches!(origin, Origin::Symbol(symbol) if self.code.program.symbols[symbol].is_code())
    }

    #[inline]
    pub fn wrapper(&self, instance: InstanceId) -> Option<Wrapper> {
        self.to.wrapper(self.to.instances[instance].function)
    }

    /// Whether it is neither the standard library's nor a mere allocator.
    pub fn is_own_code(&self, instance: InstanceId) -> bool {
        self.wrapper(instance).is_none() && !self.body(instance).is_library
    }

    /// Whether it stands in for a function of a standard library, or is the stub of one.
    pub fn is_stand_in(&self, instance: InstanceId) -> bool {
        self.body(instance).is_stand_in()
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

    /// The instances that `site` may call, other than wrappers.
    pub fn callees(&self, site: Site) -> impl Iterator<Item = InstanceId> {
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
