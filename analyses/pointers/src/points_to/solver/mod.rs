//! Propagates the sets along the constraints, which grow as calls are resolved.

pub mod dispatch;
mod offsets;
mod statics;

use std::collections::VecDeque;

use canary_ir::{Function, Language, LayoutId, Offset, Shape, SymbolId, Table, ValueId};
use rustc_hash::{FxHashMap, FxHashSet};

use self::dispatch::Dispatch;
use super::cloning::{Copies, Plan};
use super::kinds::{Kinds, Pointee};
use super::numbering::Numbering;
use super::{
    AbstractThread, Cell, CellId, CloneId, Object, ObjectId, Origin, PointsTo, Site, Views,
};
use crate::code::Code;

pub type Node = u32;

/// A loop that steps through an untyped object would give it fields without end.
const MOST_UNTYPED_CELLS: usize = 96;
/// The bytes of a copy that reach an untyped object other than through a view.
const MOST_UNTYPED_COPY: u32 = 8;

/// A set with more cells of data than this becomes [`CellId::ANYTHING`].
const MOST_CELLS: usize = 32;

/// Beside it, a set takes no more functions and vtables than this, in a program that has this body. The containers of a standard
/// library would else pass all of them to every set that has overflowed. They mix most where no struct types keep them apart.
fn most_code(body: &Function) -> usize {
    match (body.is_library, body.typed) {
        (false, _) => usize::MAX,
        (true, true) => 32,
        (true, false) => 16,
    }
}

/// A set that has overflowed and has more functions than this holds [`ANY_CODE`] in their place. Where a
/// few functions have leaked among data, all such sets end up with the same thousands, at a cost that grows with the square.
const MOST_FUNCTIONS: usize = 256;

/// So many successors of a node are found faster by a scan than by hashing.
const SEARCHED_SUCCESSORS: usize = 32;

/// Stands for each function that any set has given up. Only the solver sees it.
const ANY_CODE: CellId = CellId(1);

/// The node of every value that cannot be an address. It stays empty.
pub const NO_POINTER: Node = 0;
/// The node of the functions that [`ANY_CODE`] stands for.
const SPILLED: Node = 1;

/// What is done for each cell that reaches a node.
#[derive(Clone, Copy)]
pub enum Use<'p> {
    LoadInto(Node),
    StoreFrom(Node),
    Offset(&'p Offset, Node),
    /// The cell is a vtable, and a pointer to a member function selects any of its entries.
    AnyEntry(Node),
    CopyOut {
        transit: CellId,
        length: u32,
    },
    CopyIn {
        transit: CellId,
        length: u32,
    },
    Call(Site),
    Receiver(Dispatch),
    /// The cell is a vtable of that receiver.
    Method(Dispatch, CellId),
    Spawn(super::Spawn),
    Once(Site),
}

/// Every cell of an object in `start..start + length` flows to the same place from `to`.
#[derive(Clone, Copy)]
struct Mirror {
    start: u32,
    length: u32,
    to: CellId,
}

#[derive(Default)]
struct Links<'p> {
    /// The cells that have not yet been passed on.
    fresh: Vec<CellId>,
    successors: Vec<Node>,
    uses: Vec<Use<'p>>,
    /// Its set holds cells of one struct, and may be as large as it needs.
    is_typed: bool,
    /// The code that its set keeps once it has overflowed.
    keeps: Pointee,
    /// It is that field of every such struct, and one node does the work for all that are.
    field: Option<AnyField>,
}

/// The nodes of one field of all structs of a type: its cells, what they hold, and what they are given.
#[derive(Clone, Copy)]
struct AnyField {
    cells: Node,
    loaded: Node,
    stored: Node,
}

pub struct Solver<'a, 'p> {
    pub code: &'a Code<'p>,
    pub views: &'a Views,
    kinds: &'a Kinds,
    /// `None` in the first run, which has no heap and no copies.
    pub plan: Option<&'a Plan>,
    pub out: PointsTo,
    pub shared: FxHashMap<SymbolId, CloneId>,
    pub unread: Vec<CloneId>,
    /// The targets of the calls that have more than one.
    pub called: FxHashSet<(Site, SymbolId)>,
    pub copied: Copies,
    pub allocations: FxHashMap<(SymbolId, ValueId), Vec<Site>>,
    /// Holds all thread-specific values.
    pub specific: Node,
    /// Holds what threads exit with.
    pub exit_values: Node,
    /// Holds each address in a vtable that the code names.
    pub vtables: Node,
    pub methods: FxHashMap<i64, FxHashSet<SymbolId>>,
    links: Vec<Links<'p>>,
    /// Those of each node after its first [`SEARCHED_SUCCESSORS`].
    later_successors: FxHashMap<Node, FxHashSet<Node>>,
    queue: VecDeque<Node>,
    mirrors: Table<ObjectId, Vec<Mirror>>,
    copies: Table<ObjectId, Vec<Use<'p>>>,
    unmirrored: Vec<(CellId, Mirror)>,
    admitted: FxHashMap<(CellId, LayoutId), bool>,
    kind_of: Table<CellId, Pointee>,
    most_code: usize,
    /// Where the arrays in flat objects start, and their strides.
    pub arrays: FxHashMap<ObjectId, Vec<(u32, u32)>>,
    fields: FxHashMap<(LayoutId, i64), AnyField>,
    statics: statics::Statics,
}

pub fn solve(
    code: &Code<'_>,
    views: &Views,
    (kinds, numbering): (&Kinds, &Numbering),
    main: SymbolId,
    plan: Option<&Plan>,
) -> PointsTo {
    // Room that is not used costs nothing, and a table that grows is copied.
    let nodes = plan.map_or(0, |_| 2 * code.program.instruction_count());
    let mut solver = Solver {
        code,
        views,
        kinds,
        plan,
        out: PointsTo {
            numbering: numbering.clone(),
            sets: Vec::with_capacity(nodes),
            ..PointsTo::default()
        },
        shared: FxHashMap::default(),
        unread: Vec::new(),
        copied: Copies::default(),
        allocations: FxHashMap::default(),
        specific: 2,
        exit_values: 3,
        vtables: 4,
        methods: self::dispatch::methods(code),
        links: Vec::with_capacity(nodes),
        later_successors: FxHashMap::default(),
        called: FxHashSet::default(),
        queue: VecDeque::new(),
        mirrors: Table::default(),
        copies: Table::default(),
        unmirrored: Vec::new(),
        admitted: FxHashMap::default(),
        kind_of: Table::default(),
        most_code: code.bodies().map(|(_, body)| most_code(body)).min().unwrap_or(usize::MAX),
        arrays: FxHashMap::default(),
        fields: FxHashMap::default(),
        statics: statics::Statics::default(),
    };
    solver.nodes(5);
    solver.links[SPILLED as usize].is_typed = true;
    let anything = solver.object(Origin::Anything, None);
    solver.insert(solver.out.contents[anything], &[anything]);
    solver.cell(solver.out.cells[anything].object, 8);
    solver.kind_of[ANY_CODE] = Pointee::Function;
    let entry = solver.clone_at(main, None);
    solver.out.abstract_threads.push(AbstractThread { spawn: None, entry });
    for &constructor in
        code.program.constructors.iter().filter(|&&symbol| code.body(symbol).is_some())
    {
        let clone = solver.clone_at(constructor, None);
        solver.out.constructors.push(clone);
    }
    for &destructor in
        code.program.destructors.iter().filter(|&&symbol| code.body(symbol).is_some())
    {
        solver.clone_at(destructor, None);
    }
    solver.run();
    let widened = solver
        .links
        .iter()
        .zip(0..)
        .map(|(links, node)| links.field.map_or(node, |field| field.cells));
    let widened = Vec::from_iter(widened);
    let mut out = solver.out;
    for set in out.sets.iter_mut().filter(|set| has_spilled(set)) {
        set.truncate(1);
    }
    let first_equal = first_equal(&out.sets);
    out.set_of = widened.into_iter().map(|node| first_equal[node as usize]).collect();
    out
}

/// For each node, the first that has the same set. What later stages work out for a set, they then work out once.
fn first_equal(sets: &[Vec<CellId>]) -> Vec<Node> {
    let mut firsts = FxHashMap::<&[CellId], Node>::default();
    sets.iter().zip(0..).map(|(set, node)| *firsts.entry(set).or_insert(node)).collect()
}

fn has_spilled(set: &[CellId]) -> bool {
    set.get(1) == Some(&ANY_CODE)
}

/// Adds the sorted `cells` to the sorted `set`, and appends those that are new to `fresh`.
fn merge(set: &mut Vec<CellId>, cells: impl Iterator<Item = CellId>, fresh: &mut Vec<CellId>) {
    let (before, mut rest) = (fresh.len(), &set[..]);
    for cell in cells {
        // Sets that meet are often nearly the same.
        let skipped = match rest {
            [first, ..] if *first >= cell => 0,
            [_, second, ..] if *second >= cell => 1,
            _ => rest.partition_point(|&known| known < cell),
        };
        rest = &rest[skipped..];
        if rest.first() != Some(&cell) {
            fresh.push(cell);
        }
    }
    let mut kept = set.len();
    set.extend(&fresh[before..]);
    for (remaining, &cell) in fresh[before..].iter().enumerate().rev() {
        let start = set[..kept].partition_point(|&known| known < cell);
        set.copy_within(start..kept, start + remaining + 1);
        set[start + remaining] = cell;
        kept = start;
    }
}

impl<'p> Solver<'_, 'p> {
    fn run(&mut self) {
        loop {
            if let Some(clone) = self.unread.pop() {
                self.read(clone);
            } else if let Some((cell, mirror)) = self.unmirrored.pop() {
                self.reflect(cell, mirror);
            } else if let Some(node) = self.queue.pop_front() {
                self.propagate(node);
            } else {
                return;
            }
        }
    }

    fn propagate(&mut self, node: Node) {
        let mut fresh = std::mem::take(&mut self.links[node as usize].fresh);
        fresh.sort_unstable();
        // Applying a use can add uses and edges, or move them all to another node.
        for index in 0.. {
            let Some(&what) = self.links[node as usize].uses.get(index) else { break };
            self.apply(what, &fresh);
        }
        for index in 0..self.links[node as usize].successors.len() {
            self.insert(self.links[node as usize].successors[index], &fresh);
        }
    }

    /// The first of `count` new nodes.
    pub fn nodes(&mut self, count: usize) -> Node {
        let first = self.links.len();
        self.links.resize_with(first + count, Links::default);
        self.out.sets.resize_with(first + count, Vec::new);
        first as Node
    }

    /// The first of the nodes for the values and the results of a clone.
    pub fn nodes_for(&mut self, function: SymbolId) -> Node {
        let first = self
            .nodes(self.out.numbering.count(function) + self.code.function(function).returns.len());
        for (&kind, value) in self.kinds.of(function).iter().zip(0..) {
            if let Some(index) = self.out.numbering.index(function, ValueId(value)) {
                self.links[(first + index) as usize].keeps = kind;
            }
        }
        first
    }

    pub fn insert(&mut self, node: Node, cells: &[CellId]) {
        if node == NO_POINTER || cells.is_empty() {
            return;
        }

        if has_spilled(&self.out.sets[node as usize]) {
            return self.spill(cells);
        }
        self.add_cells(node, cells);
        let (links, set) = (&mut self.links[node as usize], &mut self.out.sets[node as usize]);
        let is_open = set.first() == Some(&CellId::ANYTHING) && !links.is_typed;
        if is_open
            && (has_spilled(set) || (set.len() > MOST_FUNCTIONS && self.most_code > MOST_FUNCTIONS))
        {
            let functions = std::mem::replace(set, vec![CellId::ANYTHING, ANY_CODE]);
            links.fresh.clone_from(set);
            self.spill(&functions);
        }
    }

    fn spill(&mut self, cells: &[CellId]) {
        let is_function =
            |cell: &CellId| *cell != ANY_CODE && self.kind_of[*cell] == Pointee::Function;
        let functions = Vec::from_iter(cells.iter().copied().filter(is_function));
        self.add_cells(SPILLED, &functions);
    }

    fn add_cells(&mut self, node: Node, cells: &[CellId]) {
        let Self { links, out: PointsTo { sets, lost, .. }, kind_of, most_code, .. } = self;
        let (Links { fresh, is_typed, keeps, .. }, set) =
            (&mut links[node as usize], &mut sets[node as usize]);
        let is_open = |set: &[CellId]| set.first() == Some(&CellId::ANYTHING) && !*is_typed;
        let is_full = |set: &[CellId]| {
            let mut data = set.iter().filter(|&&cell| kind_of[cell] == Pointee::Data);
            set.len() > MOST_CELLS && !*is_typed && data.nth(MOST_CELLS).is_some()
        };
        let is_kept = |cell: &CellId| Pointee::Data < kind_of[*cell] && kind_of[*cell] <= *keeps;
        let (was_idle, was_open) = (fresh.is_empty(), is_open(set));
        let overflows = was_open || is_open(cells) || is_full(cells);
        if overflows {
            cells.iter().for_each(|&cell| lost[cell] = true);
        }
        if was_open && (*keeps == Pointee::Data || set.len() > *most_code) {
            return;
        }
        match overflows {
            true => merge(set, cells.iter().copied().filter(is_kept), fresh),
            false => merge(set, cells.iter().copied(), fresh),
        }
        if !was_open && (overflows || is_full(set)) {
            set.iter().for_each(|&cell| lost[cell] = true);
            for cells in [&mut *set, &mut *fresh] {
                cells.retain(is_kept);
                cells.insert(0, CellId::ANYTHING);
            }
        }
        if was_idle && !fresh.is_empty() {
            self.queue.push_back(node);
        }
    }

    pub fn edge(&mut self, from: Node, to: Node) {
        let from = self.links[from as usize].field.map_or(from, |field| field.cells);
        if from != to && from != NO_POINTER && to != NO_POINTER && self.add_successor(from, to) {
            let cells = std::mem::take(&mut self.out.sets[from as usize]);
            self.insert(to, &cells);
            self.out.sets[from as usize] = cells;
        }
    }

    /// Says whether it is new. A table of all edges would not fit the processor's caches, and most nodes have few.
    fn add_successor(&mut self, from: Node, to: Node) -> bool {
        let successors = &mut self.links[from as usize].successors;
        let first = &successors[..successors.len().min(SEARCHED_SUCCESSORS)];
        let is_new = !first.contains(&to)
            && (first.len() < SEARCHED_SUCCESSORS
                || self.later_successors.entry(from).or_default().insert(to));

        successors.extend(is_new.then_some(to));
        is_new
    }

    pub fn add_use(&mut self, node: Option<Node>, what: Use<'p>) {
        let Some(node) = node.filter(|&node| node != NO_POINTER) else { return };
        match (self.links[node as usize].field, what) {
            (Some(field), Use::LoadInto(to)) => self.edge(field.loaded, to),
            (Some(field), Use::StoreFrom(from)) => self.edge(from, field.stored),
            (Some(field), _) => self.add_use(Some(field.cells), what),
            (None, _) => {
                self.links[node as usize].uses.push(what);
                self.apply(what, &self.out.sets[node as usize].clone());
            }
        }
    }

    fn apply(&mut self, what: Use<'p>, cells: &[CellId]) {
        if let Use::Offset(offset, to) = what {
            return self.offset_all(cells, offset, to);
        }
        for &cell in cells {
            match what {
                Use::Call(_) | Use::Spawn(_) | Use::Once(_) if cell == ANY_CODE => {
                    self.add_use(Some(SPILLED), what)
                }
                _ if cell == ANY_CODE => {}
                Use::LoadInto(_) | Use::CopyOut { .. } if self.symbol_at(cell).is_some() => {}
                Use::LoadInto(to) => self.edge(self.out.contents[cell], to),
                Use::StoreFrom(from) if self.is_writable(cell) => {
                    self.edge(from, self.out.contents[cell])
                }
                Use::CopyOut { .. } => self.carry(cell, what),
                Use::CopyIn { .. } if self.is_writable(cell) => self.carry(cell, what),
                Use::Call(site) => self.call_through(site, cell),
                Use::Receiver(dispatch) => self.receive(dispatch, cell),
                Use::Method(dispatch, receiver) => self.call_method(dispatch, receiver, cell),
                Use::AnyEntry(to) => self.select_any_entry(cell, to),
                Use::Spawn(spawn) => self.spawn(spawn, cell),
                Use::Once(site) => self.once(site, cell),
                Use::StoreFrom(_) | Use::CopyIn { .. } | Use::Offset(..) => {}
            }
        }
    }

    fn is_writable(&self, cell: CellId) -> bool {
        match self.out.objects[self.out.object_of(cell)].origin {
            Origin::Symbol(symbol) => {
                self.code.program.global(symbol).is_some_and(|global| !global.constant)
            }
            Origin::Handle(_) | Origin::Anything => false,
            _ => true,
        }
    }

    /// The first cell of the object that `origin` gives.
    pub fn object(&mut self, origin: Origin, layout: Option<LayoutId>) -> CellId {
        let is_flat =
            layout.is_some_and(|layout| self.code.program.layouts[layout].shape == Shape::Opaque);
        self.object_with(origin, if is_flat { None } else { layout }, is_flat)
    }

    pub fn object_with(
        &mut self,
        origin: Origin,
        layout: Option<LayoutId>,
        is_flat: bool,
    ) -> CellId {
        let object = *self.out.origins.entry(origin).or_insert_with(|| {
            self.mirrors.push(Vec::new());
            self.copies.push(Vec::new());
            self.out.objects.push(Object {
                origin,
                layout,
                is_flat,
                cells: Vec::new(),
                views: Vec::new(),
            })
        });
        self.cell(object, 0).expect("an object has a first cell")
    }

    pub fn cell(&mut self, object: ObjectId, offset: i64) -> Option<CellId> {
        // Most offsets are folded already.
        let folded = u32::try_from(offset).ok().map(|offset| Cell { object, offset });
        if let Some(&known) = folded.and_then(|cell| self.out.cell_ids.get(&cell)) {
            return Some(known);
        }
        let cell = Cell { object, offset: self.out.fold(self.code, object, offset)? };
        if let Some(&known) = self.out.cell_ids.get(&cell) {
            return Some(known);
        }
        let Object { layout, origin, cells, is_flat, .. } = &self.out.objects[object];
        if layout.is_none()
            && (*is_flat || !matches!(origin, Origin::Symbol(_)))
            && cells.len() >= MOST_UNTYPED_CELLS
        {
            return None;
        }
        let (id, contents) = (self.out.cells.push(cell), self.nodes(1));
        self.out.contents.push(contents);
        self.out.lost.push(false);
        self.kind_of.push(match self.symbol_at(id) {
            Some(_) => Pointee::Function,
            None if self.is_vtable(object) => Pointee::Vtable,
            None => Pointee::Data,
        });
        self.out.cell_ids.insert(cell, id);
        self.out.objects[object].cells.push(id);
        self.unmirrored.extend(self.mirrors[object].iter().map(|&mirror| (id, mirror)));
        self.join_arrays(id);
        Some(id)
    }

    /// A copy from or to an untyped object is of those of its views that have the copy's size.
    fn carry(&mut self, cell: CellId, copy: Use<'p>) {
        let object = self.out.cells[cell].object;
        let is_raw = self.out.objects[object].layout.is_none() && !self.out.objects[object].is_flat;
        if is_raw {
            self.copies[object].push(copy);
            self.out.objects[object]
                .views
                .clone()
                .into_iter()
                .for_each(|view| self.copy_view(view, copy));
        }
        match copy {
            Use::CopyOut { transit, length } => self.mirror(cell, length, transit),
            Use::CopyIn { transit, length } if is_raw => {
                self.mirror(transit, length.min(MOST_UNTYPED_COPY), cell);
            }
            Use::CopyIn { transit, length } => self.mirror(transit, length, cell),
            _ => {}
        }
    }

    fn copy_view(&mut self, view: ObjectId, copy: Use<'p>) {
        let Object { layout, ref cells, .. } = self.out.objects[view];
        if let Use::CopyOut { length, .. } | Use::CopyIn { length, .. } = copy
            && layout
                .is_some_and(|layout| self.code.program.layouts[layout].size == u64::from(length))
        {
            self.carry(cells[0], copy);
        }
    }

    fn mirror(&mut self, from: CellId, length: u32, to: CellId) {
        let Cell { object, offset: start } = self.out.cells[from];
        let mirror = Mirror { start, length, to };
        self.mirrors[object].push(mirror);
        self.unmirrored.extend(self.out.objects[object].cells.iter().map(|&cell| (cell, mirror)));
    }

    fn reflect(&mut self, from: CellId, Mirror { start, length, to }: Mirror) {
        let Some(distance) = self.out.cells[from].offset.checked_sub(start).filter(|&d| d < length)
        else {
            return;
        };
        let Cell { object, offset } = self.out.cells[to];
        if let Some(to) = self.cell(object, i64::from(offset) + i64::from(distance)) {
            self.edge(self.out.contents[from], self.out.contents[to]);
        }
    }

    /// A table of functions is kept beside [`CellId::ANYTHING`], as they are.
    pub fn is_vtable(&self, object: ObjectId) -> bool {
        let (program, Object { origin: Origin::Symbol(symbol), layout: None, .. }) =
            (self.code.program, &self.out.objects[object])
        else {
            return false;
        };
        let is_method = |entry: &(u64, SymbolId, i64)| {
            program.function(entry.1).is_some_and(|function| function.language != Language::C)
        };
        program
            .global(*symbol)
            .is_some_and(|table| table.constant && table.pointers.iter().any(is_method))
    }

    pub fn symbol_at(&self, cell: CellId) -> Option<SymbolId> {
        match self.out.objects[self.out.object_of(cell)].origin {
            Origin::Symbol(symbol) if self.code.program.symbols[symbol].is_code() => Some(symbol),
            _ => None,
        }
    }
}
