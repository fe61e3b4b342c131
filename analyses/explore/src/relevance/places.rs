//! The memory that each instruction may touch and the functions that it may call, by the points-to analysis.

use std::cell::RefCell;
use std::rc::Rc;

use canary_ir::{Op, Operand, SymbolId, Table, Type};
use canary_models::{Argument, Effect};
use canary_pointers::code::argument;
use canary_pointers::pointers::Pointers;
use canary_pointers::points_to::{self, Cell, CellId, CloneId, ObjectId, Origin};
use roaring::RoaringBitmap;
use rustc_hash::FxHashMap;

use crate::fault::Site;

/// A length that is not known.
pub const REST: u64 = u64::MAX;
/// The bytes of a semaphore, a barrier or a once-call in which its count is kept.
pub const COUNT_BYTES: u64 = 4;

/// A set of cells of the points-to analysis.
#[derive(Clone, Default, PartialEq)]
pub struct Places(RoaringBitmap);

impl Places {
    #[cfg(test)]
    pub fn of_cell(cell: u32) -> Self {
        Self([cell].into())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        let covers = |a: &Self, b: &Self| a.0.contains(CellId::ANYTHING.0) && !b.is_empty();
        !self.0.is_disjoint(&other.0) || covers(self, other) || covers(other, self)
    }

    pub fn includes(&self, other: &Self) -> bool {
        other.0.is_subset(&self.0)
    }

    /// Gives whether it has grown.
    pub fn add(&mut self, other: &Self) -> bool {
        let grows = !self.includes(other);
        if grows {
            self.0 |= &other.0;
        }
        grows
    }
}

/// All clones of a function count as one.
pub struct Footprints<'p> {
    pub pointers: &'p Pointers<'p>,
    clones: Table<SymbolId, Vec<CloneId>>,
    known: RefCell<FxHashMap<(SymbolId, Operand, u64), Rc<Places>>>,
}

pub fn length_of(length: Operand) -> u64 {
    if let Operand::Int(bytes) = length { bytes } else { REST }
}

impl<'p> Footprints<'p> {
    pub fn new(pointers: &'p Pointers<'p>) -> Self {
        let mut clones: Table<SymbolId, Vec<_>> =
            pointers.code.program.symbols.ids().map(|_| Vec::new()).collect();
        pointers.to.clones.iter().for_each(|(clone, own)| clones[own.function].push(clone));
        Self { pointers, clones, known: RefCell::default() }
    }

    fn cells(&self, function: SymbolId, pointer: Operand) -> Vec<CellId> {
        let sets =
            self.clones[function].iter().flat_map(|&clone| self.pointers.to.of(clone, pointer));
        let mut cells = Vec::from_iter(sets.copied());
        cells.sort_unstable();
        cells.dedup();
        cells
    }

    /// What `length` bytes at a pointer of the function may be.
    pub fn of(&self, function: SymbolId, pointer: Operand, length: u64) -> Rc<Places> {
        let to = &self.pointers.to;
        let work_out = || {
            let mut places = RoaringBitmap::new();
            for cell in self.cells(function, pointer) {
                let Cell { object, offset } = to.cells[cell];
                let whole = match to.objects[object].origin {
                    Origin::View(whole, _) => whole,
                    _ => object,
                };
                let is_within = |other: &CellId| {
                    to.cells[*other]
                        .offset
                        .checked_sub(offset)
                        .is_some_and(|gap| u64::from(gap) < length)
                };
                places.insert(cell.0);
                places.extend(to.cells_over(whole).filter(is_within).map(|cell| cell.0));
            }
            Rc::new(Places(places))
        };
        self.known.borrow_mut().entry((function, pointer, length)).or_insert_with(work_out).clone()
    }

    /// The one object that the pointer can be the start of.
    pub fn only_object(&self, function: SymbolId, pointer: Operand) -> Option<(ObjectId, Origin)> {
        let to = &self.pointers.to;
        let start = |&cell: &CellId| {
            let is_tail = matches!(to.objects[to.cells[cell].object].origin, Origin::Tail(_));
            (to.cells[cell].offset == 0 && !is_tail).then(|| to.object_of(cell))
        };
        let mut objects =
            self.cells(function, pointer).iter().map(start).collect::<Option<Vec<_>>>()?;
        objects.dedup();
        let &[object] = &objects[..] else { return None };
        Some((object, to.objects[object].origin))
    }

    /// The object that the instruction makes, if it makes just one in the whole run.
    pub fn made_once(&self, (function, value): Site) -> Option<ObjectId> {
        let &[clone] = &self.clones[function][..] else { return None };
        let site = points_to::Site { clone, value };
        let origins = [Origin::Heap(site), Origin::Stack(site)];
        let object = origins.into_iter().find_map(|origin| self.pointers.to.object(origin))?;
        self.pointers.happens_once(site).then_some(object)
    }

    /// The functions that an operand of the function may be.
    pub fn functions(&self, function: SymbolId, pointer: Operand) -> Vec<SymbolId> {
        if let Operand::Symbol(symbol, _) = pointer {
            return vec![symbol];
        }
        let to = &self.pointers.to;
        let symbol = |cell| match to.objects[to.object_of(cell)].origin {
            Origin::Symbol(symbol) if self.pointers.is_function(cell) => Some(symbol),
            _ => None,
        };
        self.cells(function, pointer).into_iter().filter_map(symbol).collect()
    }

    /// What the instruction may call. The routine of a once-call counts.
    pub fn callees(&self, (function, value): Site) -> Vec<SymbolId> {
        let code = &self.pointers.code;
        let Op::Call { callee, ref arguments } = *code.function(function).op(value) else {
            return Vec::new();
        };
        let mut callees = self.functions(function, callee);
        if let Some(Effect::Once { routine, .. }) =
            callees.first().and_then(|&callee| code.effect(callee))
        {
            callees.extend(self.functions(function, argument(arguments, routine)));
        }
        callees
    }

    /// What the instruction may write, itself or in a function that has no body.
    pub fn written(&self, site: Site) -> Places {
        let (code, mut places) = (&self.pointers.code, Places::default());
        let mut add = |pointer, length| _ = places.add(&self.of(site.0, pointer, length));
        let inst = &code.function(site.0).insts[site.1];
        match inst.op {
            Op::Store { address, ty, .. } => add(address, ty.bytes()),
            Op::Update { address, .. } | Op::CompareExchange { address, .. } => {
                add(address, inst.ty.bytes())
            }
            Op::Copy { to, length, .. } | Op::Fill { to, length, .. } => add(to, length_of(length)),
            Op::VariadicStart(list) => add(list, REST),
            Op::Call { ref arguments, .. } => {
                for callee in
                    self.callees(site).into_iter().filter(|&callee| code.body(callee).is_none())
                {
                    self.library_writes(callee, arguments, &mut add);
                }
            }
            _ => {}
        }
        places
    }

    /// A function of which nothing is known may write all that it is given.
    fn library_writes(
        &self,
        callee: SymbolId,
        arguments: &[(Operand, Type)],
        add: &mut impl FnMut(Operand, u64),
    ) {
        let (code, given) =
            (&self.pointers.code, |position: Argument| argument(arguments, position));
        let Some(model) = code.model(callee) else {
            return arguments
                .iter()
                .filter(|each| each.1 == Type::Pointer)
                .for_each(|each| add(each.0, REST));
        };
        for used in code.pointers_used(model, arguments).into_iter().filter(|used| used.writes) {
            add(arguments[used.position].0, if model.scans.is_some() { 8 } else { REST });
        }
        match model.does {
            Some(Effect::Copy { to, length, .. } | Effect::Fill { to, length, .. }) => {
                add(given(to), length_of(given(length)))
            }
            Some(
                Effect::Allocate { into: Some(slot), .. }
                | Effect::Spawn { handle: slot, .. }
                | Effect::Join { result: Some(slot), .. },
            ) => add(given(slot), 8),
            Some(
                Effect::CreateKey { key: object }
                | Effect::SetCount { object, .. }
                | Effect::Acquire { semaphore: object }
                | Effect::Release { semaphore: object }
                | Effect::Once { control: object, .. },
            ) => add(given(object), COUNT_BYTES),
            _ => {}
        }
    }
}
