//! The thread call graph, and what each pointer may point at.
//!
//! The analysis is by inclusion, and tells fields apart but not array elements. It runs twice. The
//! first run has no heap, and resolves just enough calls to recognise the program's own allocators.
//! The second gives each call of an allocator its own object, and each call of a small function,
//! or of one that spawns or joins, its own [`FunctionClone`].

mod cloning;
mod constraints;
mod flat;
mod kinds;
mod numbering;
mod solver;
mod views;
mod wrappers;

use std::borrow::Cow;
use std::sync::OnceLock;

use canary_ir::{LayoutId, Operand, SymbolId, Table, ValueId, id};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
pub use solver::dispatch::is_virtual;
pub use views::Views;
pub use wrappers::Wrapper;

use crate::code::Code;

id!(
    /// A function in a calling context.
    CloneId, "f"
);
id!(
    /// All the memory that one origin gives.
    #[derive(serde::Serialize, serde::Deserialize)]
    ObjectId, "o"
);
id!(
    /// A field of an object.
    CellId, "c"
);
id!(
    /// All the threads that one spawn starts at one entry. Number 0 is the main thread.
    AbstractThreadId, "T"
);

id!(
    /// A points-to set, which many values may share.
    SetId, "s"
);

/// An instruction of a clone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Site {
    pub clone: CloneId,
    pub value: ValueId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Origin {
    /// A global variable or a function.
    Symbol(SymbolId),
    Stack(Site),
    Heap(Site),
    /// What a thread's handle points at. It holds the thread's result.
    Handle(AbstractThreadId),
    /// The extra arguments of a variadic function.
    Variadic(CloneId),
    /// What a copy of memory is carrying.
    Transit(Site),
    /// An object of no known type, as the code that takes it for one struct sees it.
    View(ObjectId, LayoutId),
    /// What was allocated together with a struct, and lies after it.
    Tail(ObjectId),
    /// Holds [`CellId::ANYTHING`].
    Anything,
    /// Stands for the objects that are seen as this struct only through [`CellId::ANYTHING`].
    Unseen(LayoutId),
}

impl CellId {
    /// Stands for the data in a set that grew too large. Looked at as a struct, it is every object
    /// that is ever looked at as that struct. Functions stay in the set beside it.
    pub const ANYTHING: Self = Self(0);
}

pub struct Object {
    pub origin: Origin,
    /// On the heap, that of one element.
    pub layout: Option<LayoutId>,
    /// Whether it has a cell for each offset, as what C++ and Rust make has where no layout is known.
    /// Any other object without a layout has a view for each struct that it is taken for.
    pub is_flat: bool,
    pub cells: Vec<CellId>,
    pub views: Vec<ObjectId>,
}

/// The offset has every array index taken as zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Cell {
    pub object: ObjectId,
    pub offset: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Body(CloneId),
    /// A function that has a model, or of which nothing is known.
    Library(SymbolId),
}

pub struct FunctionClone {
    pub function: SymbolId,
    /// The call that it is a copy for. `None` in the clone that all other calls share.
    pub context: Option<Site>,
    /// The routine of a once-call is among its targets, and the entry of a spawn is not.
    pub calls: FxHashMap<ValueId, SmallVec<[Target; 1]>>,
    first_node: u32,
}

pub struct AbstractThread {
    /// `None` for the main thread.
    pub spawn: Option<Spawn>,
    pub entry: CloneId,
}

#[derive(Clone, Copy)]
pub struct Spawn {
    pub site: Site,
    pub handle: Operand,
    pub argument: Operand,
}

#[derive(Default)]
pub struct PointsTo {
    pub clones: Table<CloneId, FunctionClone>,
    pub objects: Table<ObjectId, Object>,
    pub cells: Table<CellId, Cell>,
    pub abstract_threads: Table<AbstractThreadId, AbstractThread>,
    /// What the main thread runs before its entry.
    pub constructors: Vec<CloneId>,
    /// Whether each cell has gone into a set that has overflowed, so that [`CellId::ANYTHING`] may be it.
    pub lost: Table<CellId, bool>,
    wrappers: Table<SymbolId, Option<Wrapper>>,
    origins: FxHashMap<Origin, ObjectId>,
    cell_ids: FxHashMap<Cell, CellId>,
    first_clones: FxHashMap<SymbolId, CloneId>,
    numbering: numbering::Numbering,
    /// Sorted. Each pointer, constant address and cell has a node, which indexes this.
    sets: Vec<Vec<CellId>>,
    /// For each node, the first that has its set.
    set_of: Vec<u32>,
    constants: FxHashMap<(SymbolId, i64), u32>,
    contents: Table<CellId, u32>,
    /// The node of all cells at which each struct is seen to start.
    structs: FxHashMap<LayoutId, u32>,
    /// Those of them that [`Self::narrowed`] keeps.
    clones_of: FxHashMap<LayoutId, OnceLock<Vec<CellId>>>,
}

impl PointsTo {
    /// The solver has one thread. What needs only the bodies is worked out beside it, for later stages too.
    pub fn new(code: &Code<'_>, main: SymbolId) -> (Self, Views) {
        let (kinds, (views, numbering)) = rayon::join(
            || kinds::Kinds::new(code),
            || (Views::new(code), numbering::Numbering::new(code)),
        );
        let solve = |plan| solver::solve(code, &views, (&kinds, &numbering), main, plan);
        let plan = cloning::Plan::new(code, wrappers::recognise(code, &views, &solve(None)));
        let (mut points_to, ()) = rayon::join(
            || solve(Some(&plan)),
            || code.bodies().for_each(|(function, _)| _ = code.shape(function)),
        );

        let wrapper = |symbol| plan.wrappers.get(&symbol).copied();
        points_to.wrappers = code.program.symbols.ids().map(wrapper).collect();
        points_to.clones_of =
            points_to.structs.keys().map(|&view| (view, OnceLock::new())).collect();
        (points_to, views)
    }

    /// The cells that `operand` may point at, in order.
    #[inline]
    pub fn of(&self, clone: CloneId, operand: Operand) -> &[CellId] {
        self.set_id(clone, operand).map_or(&[], |set| self.set(set))
    }

    #[inline]
    pub fn set(&self, id: SetId) -> &[CellId] {
        &self.sets[id.0 as usize]
    }

    #[inline]
    pub fn set_id(&self, clone: CloneId, operand: Operand) -> Option<SetId> {
        let node = match operand {
            Operand::Value(value) => Some(self.node_of(Site { clone, value })),
            Operand::Symbol(symbol, offset) => self.constants.get(&(symbol, offset)).copied(),
            Operand::Int(_) | Operand::Undefined => None,
        };
        node.map(|node| SetId(self.set_of[node as usize]))
    }

    #[inline]
    fn node_of(&self, site: Site) -> u32 {
        let FunctionClone { function, first_node, .. } = self.clones[site.clone];
        self.numbering
            .index(function, site.value)
            .map_or(solver::NO_POINTER, |index| first_node + index)
    }

    /// Like [`Self::of`], without the cells that cannot be the struct that the function takes the
    /// pointer for. Unions and untyped containers put such cells in a set.
    pub fn narrowed(
        &self,
        code: &Code<'_>,
        views: &Views,
        clone: CloneId,
        operand: Operand,
    ) -> Cow<'_, [CellId]> {
        let cells = self.of(clone, operand);
        let Some(view) =
            operand.value().and_then(|value| views.of(self.clones[clone].function, value))
        else {
            return cells.into();
        };
        let has_overflowed = cells.first() == Some(&CellId::ANYTHING);
        let all = if has_overflowed { self.structs.get(&view) } else { None };
        let fits = |&cell: &CellId| {
            let Cell { object, offset } = self.cells[cell];
            match self.objects[object] {
                Object { origin: Origin::Unseen(_), .. } => false,
                // A variable may start like a larger struct, but it cannot be one.
                Object { origin: Origin::Stack(_), layout: Some(layout), .. }
                    if all.is_some()
                        && code.program.layouts[layout].size < code.program.layouts[view].size =>
                {
                    false
                }
                Object { layout: Some(layout), .. } => {
                    code.program.layouts.admits(layout, offset.into(), view)
                }
                Object { origin, is_flat, .. } => {
                    is_flat || matches!(origin, Origin::Heap(_) | Origin::Tail(_))
                }
            }
        };
        let fitting = |node: u32| self.sets[node as usize].iter().copied().filter(fits).collect();
        match all.zip(self.clones_of.get(&view)) {
            Some((&node, known)) => Cow::Borrowed(known.get_or_init(|| fitting(node))),
            None if cells.iter().all(fits) => cells.into(),
            None => cells.iter().copied().filter(fits).collect(),
        }
    }

    /// The cells that a pointer stored in `cell` may point at.
    pub fn held_in(&self, cell: CellId) -> &[CellId] {
        &self.sets[self.contents[cell] as usize]
    }

    #[inline]
    pub fn targets(&self, site: Site) -> &[Target] {
        self.clones[site.clone].calls.get(&site.value).map_or(&[], SmallVec::as_slice)
    }

    /// Every call that has a target, in no order.
    pub fn call_sites(&self) -> impl Iterator<Item = Site> {
        self.clones
            .iter()
            .flat_map(|(clone, known)| known.calls.keys().map(move |&value| Site { clone, value }))
    }

    #[inline]
    pub fn callees(&self, site: Site) -> impl Iterator<Item = CloneId> {
        self.targets(site).iter().filter_map(|target| match *target {
            Target::Body(callee) => Some(callee),
            Target::Library(_) => None,
        })
    }

    /// In order, each once.
    pub fn all_callees(&self, clone: CloneId) -> Vec<CloneId> {
        let calls = self.clones[clone].calls.keys();
        let mut callees: Vec<_> =
            calls.flat_map(|&value| self.callees(Site { clone, value })).collect();
        callees.sort_unstable();
        callees.dedup();
        callees
    }

    /// The clone of `function` that `site` calls, or else any that there is.
    #[inline]
    pub fn clone_for(&self, site: Site, function: SymbolId) -> Option<CloneId> {
        let called = self.callees(site).find(|&callee| self.clones[callee].function == function);
        called.or_else(|| self.first_clones.get(&function).copied())
    }

    pub fn function_of(&self, target: Target) -> SymbolId {
        match target {
            Target::Body(clone) => self.clones[clone].function,
            Target::Library(symbol) => symbol,
        }
    }

    #[inline]
    pub fn wrapper(&self, function: SymbolId) -> Option<Wrapper> {
        *self.wrappers.get(function)?
    }

    pub fn object(&self, origin: Origin) -> Option<ObjectId> {
        self.origins.get(&origin).copied()
    }

    /// The object that the cell is in, and never a view of it.
    #[inline]
    pub fn object_of(&self, cell: CellId) -> ObjectId {
        match self.objects[self.cells[cell].object].origin {
            Origin::View(whole, _) | Origin::Tail(whole) => whole,
            _ => self.cells[cell].object,
        }
    }

    /// The cells of the object and of its views.
    pub fn cells_of(&self, object: ObjectId) -> impl Iterator<Item = CellId> {
        self.with_views(object).flat_map(|part| &self.objects[part].cells).copied()
    }

    /// The cells that are counted from the object's start, which those of its tail are not.
    pub fn cells_over(&self, object: ObjectId) -> impl Iterator<Item = CellId> {
        let parts = if self.objects[object].layout.is_some() { 1 } else { usize::MAX };
        self.with_views(object).take(parts).flat_map(|part| &self.objects[part].cells).copied()
    }

    fn with_views(&self, object: ObjectId) -> impl Iterator<Item = ObjectId> {
        std::iter::once(object).chain(self.objects[object].views.iter().copied())
    }

    /// The cells that may hold the byte at a real offset of the object.
    pub fn cells_at(
        &self,
        code: &Code<'_>,
        object: ObjectId,
        offset: i64,
    ) -> impl Iterator<Item = CellId> {
        let is_raw = self.objects[object].layout.is_none();
        let in_part = move |object| {
            self.cell_ids.get(&Cell { object, offset: self.fold(code, object, offset)? })
        };
        let is_within_word = self.objects[object].is_flat && offset % 8 != 0;
        let word = match u32::try_from(offset & !7) {
            Ok(offset) if is_within_word => self.cell_ids.get(&Cell { object, offset }),
            _ => None,
        };
        let elements =
            if is_raw && offset != 0 { self.objects[object].cells.first() } else { None };
        self.with_views(object)
            .take(if is_raw { usize::MAX } else { 1 })
            .filter_map(in_part)
            .chain(word)
            .chain(elements)
            .copied()
    }

    fn fold(&self, code: &Code<'_>, object: ObjectId, offset: i64) -> Option<u32> {
        let (layouts, offset) = (&code.program.layouts, u64::try_from(offset).ok()?);
        let folded = match (self.objects[object].origin, self.objects[object].layout) {
            (Origin::Variadic(_) | Origin::Handle(_), _) => 0,

            (_, None) => offset,
            (_, Some(layout)) if layouts.is_open_ended(layout) => layouts.fold(layout, offset),
            (_, Some(layout)) => layouts.fold(layout, offset % layouts[layout].size.max(1)),
        };
        folded.try_into().ok()
    }
}
