//! Joins units into one program, keeping only what its roots can reach.
//!
//! One thread finds what is reached, and gives each symbol, layout, location and string its new number.
//! The bodies are most of a program, and are then copied in parallel.

use std::hash::Hash;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::renumber::Numbers;
use crate::{
    Definition, Function, Global, Id, Layout, LayoutId, Linkage, Location, LocationId, Op, Operand,
    Program, Shape, StringId, Symbol, SymbolId, Table,
};

/// Whether the unit gives other units a function of that name.
pub fn defines(unit: &Program, name: &str) -> bool {
    unit.find_function(name).is_some_and(|found| unit.symbols[found].linkage != Linkage::Internal)
}

/// The executable or the shared library that a unit is linked into.
#[derive(Clone, Copy, Default)]
pub struct Home<'a> {
    pub number: usize,
    /// The names that its linker was given with `--wrap`.
    pub wrapped: &'a [String],
}

/// Links `units` as a linker that collects garbage would. The strongest definition of a name wins,
/// and among equals the earliest. The roots are the constructors, the destructors and the first unit's `root`.
pub fn link(units: &[(&Program, Home<'_>)], root: SymbolId) -> (Program, SymbolId) {
    let (units, homes): (Vec<_>, Vec<_>) = units.iter().copied().unzip();
    let mut linker = Linker::new(&units, &homes);
    for (unit, program) in units.iter().enumerate() {
        for &constructor in &program.constructors {
            let (linked, _) = linker.symbol(unit, constructor);
            if !linker.out.constructors.contains(&linked) {
                linker.out.constructors.push(linked);
            }
        }
        for &destructor in &program.destructors {
            let (linked, _) = linker.symbol(unit, destructor);
            if !linker.out.destructors.contains(&linked) {
                linker.out.destructors.push(linked);
            }
        }
    }
    let (root, _) = linker.symbol(0, root);
    let mut bodies = Vec::new();
    while let Some((unit, original, linked)) = linker.pending.pop() {
        linker.out.symbols[linked].definition = match &units[unit].symbols[original].definition {
            Definition::Function(function) => {
                linker.reach_all_in(unit, function);
                bodies.push((linked, unit, function));
                continue;
            }
            Definition::Global(global) => Definition::Global(linker.global(unit, global)),
            Definition::ExternalFunction => Definition::ExternalFunction,
            Definition::ExternalGlobal | Definition::Alias(..) => Definition::ExternalGlobal,
        };
    }
    let copy = |(linked, unit, original): (SymbolId, usize, &Function)| {
        let mut body = original.clone();
        linker.moved[unit].renumber(&mut body);
        (linked, body)
    };
    for (linked, body) in Vec::from_par_iter(bodies.into_par_iter().map(copy)) {
        linker.out.symbols[linked].definition = Definition::Function(body);
    }
    (linker.out, root)
}

/// Aliases of aliases are legal, and a cycle of them across units is not.
const LONGEST_ALIAS_CHAIN: usize = 16;

/// Where the entries of one unit's tables went.
struct Moved {
    symbols: Vec<Option<(SymbolId, i64)>>,
    layouts: Vec<Option<LayoutId>>,
    locations: Vec<Option<LocationId>>,
    strings: Vec<Option<StringId>>,
}

/// The new number of an entry that has been reached.
fn new_number<I: Id, T: Copy>(moved: &[Option<T>], old: I) -> T {
    moved[old.index()].expect("the linker has reached all that a body names")
}

impl Numbers for Moved {
    fn symbol(&self, old: SymbolId) -> (SymbolId, i64) {
        new_number(&self.symbols, old)
    }

    fn layout(&self, old: LayoutId) -> LayoutId {
        new_number(&self.layouts, old)
    }

    fn location(&self, old: LocationId) -> LocationId {
        new_number(&self.locations, old)
    }

    fn string(&self, old: StringId) -> StringId {
        new_number(&self.strings, old)
    }
}

struct Linker<'a> {
    units: &'a [&'a Program],
    homes: &'a [Home<'a>],
    /// By its name, and by the number of its home too if it binds locally.
    winners: FxHashMap<(&'a str, Option<usize>), (usize, SymbolId)>,
    moved: Vec<Moved>,
    pending: Vec<(usize, SymbolId, SymbolId)>,
    layouts: FxHashMap<Layout, LayoutId>,
    strings: FxHashMap<String, StringId>,
    out: Program,
}

fn intern<I: Id, T: Clone + Eq + Hash>(
    seen: &mut FxHashMap<T, I>,
    table: &mut Table<I, T>,
    item: T,
) -> I {
    *seen.entry(item).or_insert_with_key(|item| table.push(item.clone()))
}

impl<'a> Linker<'a> {
    fn new(units: &'a [&'a Program], homes: &'a [Home<'a>]) -> Self {
        let mut winners = FxHashMap::<_, (usize, SymbolId)>::default();
        for (unit, program) in units.iter().enumerate() {
            for (id, symbol) in
                program.symbols.iter().filter(|each| each.1.linkage != Linkage::Internal)
            {
                let is_local = symbol.binds_locally
                    && symbol.is_defined()
                    && symbol.linkage != Linkage::Borrowed;
                for scope in [None].into_iter().chain(is_local.then_some(Some(homes[unit].number)))
                {
                    // What another home hides is seen only where there is nothing else.
                    let rank = |unit: usize, symbol: &Symbol| {
                        let is_seen =
                            !symbol.binds_locally || homes[unit].number == homes[0].number;
                        (
                            symbol.is_defined(),
                            symbol.linkage > Linkage::Borrowed && is_seen,
                            symbol.linkage,
                        )
                    };
                    let winner = winners.entry((symbol.name.as_str(), scope)).or_insert((unit, id));
                    if rank(unit, symbol) > rank(winner.0, &units[winner.0].symbols[winner.1]) {
                        *winner = (unit, id);
                    }
                }
            }
        }
        let moved = units.iter().map(|unit| Moved {
            symbols: vec![None; unit.symbols.len()],
            layouts: vec![None; unit.layouts.len()],
            locations: vec![None; unit.locations.len()],
            strings: vec![None; unit.strings.len()],
        });
        Self {
            units,
            homes,
            winners,
            moved: moved.collect(),
            pending: Vec::new(),
            layouts: FxHashMap::default(),
            strings: FxHashMap::default(),
            out: Program::default(),
        }
    }

    /// With `--wrap=f`, a unit that does not define `f` gets `__wrap_f` for it, and `f` for `__real_f`.
    fn winner(&self, unit: usize, symbol: &Symbol) -> (usize, SymbolId) {
        let Home { number, wrapped } = self.homes[unit];
        let find = |name: &str| {
            self.winners
                .get(&(name, Some(number)))
                .or_else(|| self.winners.get(&(name, None)))
                .copied()
        };
        let is_wrapped = |name: &str| {
            let is_undefined = !symbol.is_defined() || symbol.linkage == Linkage::Borrowed;
            is_undefined && wrapped.iter().any(|each| each == name)
        };
        let other = match symbol.name.strip_prefix("__real_") {
            Some(real) if is_wrapped(real) => find(real),
            _ if is_wrapped(&symbol.name) => find(&format!("__wrap_{}", symbol.name)),
            _ => None,
        };
        other.or_else(|| find(&symbol.name)).expect("each name that is not internal has one")
    }

    fn resolve(&self, mut unit: usize, mut id: SymbolId) -> (usize, SymbolId, i64) {
        let mut offset = 0i64;
        for _ in 0..LONGEST_ALIAS_CHAIN {
            let symbol = &self.units[unit].symbols[id];
            if symbol.linkage != Linkage::Internal {
                (unit, id) = self.winner(unit, symbol);
            }
            let Definition::Alias(target, bytes) = self.units[unit].symbols[id].definition else {
                break;
            };
            (id, offset) = (target, offset.wrapping_add(bytes));
        }
        (unit, id, offset)
    }

    fn symbol(&mut self, unit: usize, id: SymbolId) -> (SymbolId, i64) {
        if let Some(moved) = self.moved[unit].symbols[id.index()] {
            return moved;
        }
        let (home, original, offset) = self.resolve(unit, id);
        let (linked, _) = *self.moved[home].symbols[original.index()].get_or_insert_with(|| {
            let symbol = &self.units[home].symbols[original];
            let linked = self.out.symbols.push(Symbol {
                name: symbol.name.clone(),
                source_name: symbol.source_name.clone(),
                linkage: symbol.linkage,
                is_pure: symbol.is_pure,
                binds_locally: symbol.binds_locally,
                capability: symbol.capability,
                definition: Definition::ExternalGlobal,
            });
            self.pending.push((home, original, linked));
            (linked, 0)
        });
        self.moved[unit].symbols[id.index()] = Some((linked, offset));
        (linked, offset)
    }

    fn string(&mut self, unit: usize, id: StringId) -> StringId {
        *self.moved[unit].strings[id.index()].get_or_insert_with(|| {
            intern(&mut self.strings, &mut self.out.strings, self.units[unit].strings[id].clone())
        })
    }

    fn layout(&mut self, unit: usize, id: LayoutId) -> LayoutId {
        if let Some(moved) = self.moved[unit].layouts[id.index()] {
            return moved;
        }
        let mut layout = self.units[unit].layouts[id].clone();
        match &mut layout.shape {
            Shape::Scalar(_) | Shape::Opaque => {}
            Shape::Array { element, .. } => *element = self.layout(unit, *element),
            Shape::Struct { name, fields, .. } => {
                *name = name.map(|name| self.string(unit, name));
                for field in fields {
                    field.layout = self.layout(unit, field.layout);
                    field.name = field.name.map(|name| self.string(unit, name));
                }
            }
        }
        let linked = intern(&mut self.layouts, &mut self.out.layouts, layout);
        self.moved[unit].layouts[id.index()] = Some(linked);
        linked
    }

    fn location(&mut self, unit: usize, id: Option<LocationId>) -> Option<LocationId> {
        let id = id?;
        if self.moved[unit].locations[id.index()].is_none() {
            let original = self.units[unit].locations[id];
            let location = Location {
                file: self.string(unit, original.file),
                function: self.string(unit, original.function),
                inlined_at: self.location(unit, original.inlined_at),
                receiver: original.receiver.map(|text| self.string(unit, text)),
                ..original
            };
            self.moved[unit].locations[id.index()] = Some(self.out.locations.push(location));
        }
        self.moved[unit].locations[id.index()]
    }

    fn reach(&mut self, unit: usize, operand: Operand) {
        if let Operand::Symbol(symbol, _) = operand {
            self.symbol(unit, symbol);
        }
    }

    /// Numbers all that [`Numbers::renumber`] looks up.
    fn reach_all_in(&mut self, unit: usize, function: &Function) {
        self.location(unit, function.location);
        for inst in function.insts.values() {
            self.location(unit, inst.location);
            inst.op.for_each_operand(|operand| self.reach(unit, operand));
            match &inst.op {
                Op::Alloca { layout, .. } => _ = self.layout(unit, *layout),
                Op::Offset(offset) => _ = self.layout(unit, offset.view),
                Op::Opaque(opaque) => {
                    opaque.operands.iter().for_each(|&each| self.reach(unit, each))
                }
                _ => {}
            }
        }
        for block in function.blocks.values() {
            self.location(unit, block.location);
            block.terminator.operands().iter().for_each(|&each| self.reach(unit, each));
        }
        function.names.iter().for_each(|&(_, name)| _ = self.string(unit, name));
    }

    fn global(&mut self, unit: usize, original: &Global) -> Global {
        let mut global = original.clone();
        global.layout = self.layout(unit, global.layout);
        global.location = self.location(unit, global.location);
        for (_, symbol, offset) in &mut global.pointers {
            let (linked, extra) = self.symbol(unit, *symbol);
            (*symbol, *offset) = (linked, offset.wrapping_add(extra));
        }
        global
    }
}
