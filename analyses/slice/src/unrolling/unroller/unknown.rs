//! Values that the unrolling does not know, and what memory holds before anything is stored in it.

use canary_ir::{Operand, Type};
use canary_models::{Contents, Run};
use canary_solve::{Bounds, Term};
use smallvec::SmallVec;

use super::Slot;
use super::Unroller;
use crate::unrolling::{Address, Doubt, Mark, Meaning, PlaceId, Region, RegionId};
use canary_pointers::points_to::{CellId, ObjectId, Origin, Site};
use rustc_hash::FxHashMap;

/// The unknown targets that one pointer tells apart.
const MOST_UNKNOWNS: usize = 3;
/// A region that may be more abstract objects than this is taken to be none that a call writes.
const MOST_OBJECTS: usize = 8;

/// Names a variable, so that it is the same one in every round.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Key {
    /// The n-th unknown of an instruction.
    At(PlaceId, Site, u32),
    /// That iterations are skipped before this one.
    Skips(PlaceId),
    Initial(Slot),
    /// What an instruction left in a slot, or for `true`, what it read there.
    Slot(PlaceId, Site, Slot, bool),
    /// The n-th unknown that belongs to another variable.
    Part(Term, u32),
    /// That two unknown pointers are equal.
    Same(Term, Term),
}

/// The type of an unknown value, and the value whose points-to set describes it.
#[derive(Clone, Copy)]
pub struct Hint {
    pub ty: Type,
    pub like: Option<Site>,
}

impl Hint {
    pub fn of(site: Site, ty: Type) -> Self {
        Self { ty, like: Some(site) }
    }

    pub fn plain(ty: Type) -> Self {
        Self { ty, like: None }
    }
}

/// What is known of a region.
#[derive(Clone, Default)]
struct Facts {
    contents: Contents,
    /// The abstract objects that it may be in, with its offset in each.
    within: SmallVec<[(ObjectId, u32); 1]>,
}

/// The unknown values and regions. Each is the same in every round.
#[derive(Default)]
pub struct Unknowns {
    variables: FxHashMap<(Key, u8), Term>,
    /// Unknown pointers, by the variable that says whether each is null.
    pointers: FxHashMap<Term, Term>,
    facts: FxHashMap<RegionId, Facts>,
}

impl Unknowns {
    /// The abstract objects that the region may be in, with its offset in each.
    pub fn within(&self, region: RegionId) -> &[(ObjectId, u32)] {
        self.facts.get(&region).map_or(&[], |facts| &facts.within)
    }

    pub fn regions(&self) -> impl Iterator<Item = RegionId> {
        self.facts.keys().copied()
    }
}

impl Unroller<'_> {
    pub(super) fn here(&self, number: u32) -> Key {
        Key::At(self.at.place, self.at.site, number)
    }

    pub(super) fn variable(&mut self, key: Key, bits: u8) -> Term {
        self.bounded_variable(key, bits, Bounds::full(bits))
    }

    pub(super) fn bounded_variable(&mut self, key: Key, bits: u8, bounds: Bounds) -> Term {
        let entry = self.unknowns.variables.entry((key, bits));
        let variable =
            *entry.or_insert_with(|| self.unrolling.terms.bounded_variable(bits, bounds));
        if self.at.is_guessing {
            self.unrolling.meanings.entry(variable).or_insert(Meaning::Guess);
        }
        variable
    }

    /// The variables that `make` makes are guesses, if `is_guess`.
    pub(super) fn guessing<T>(&mut self, is_guess: bool, make: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.at.is_guessing, is_guess);
        let made = make(self);
        self.at.is_guessing = outer;
        made
    }

    /// Whether the instruction calls a function whose results a run works out.
    pub(super) fn is_guessed_at(&self, site: Site) -> bool {
        let pointers = &self.analysis.pointers;
        let is_worked_out = |&target| {
            pointers.code.run(pointers.to.function_of(target)).is_some_and(Run::is_worked_out)
        };
        pointers.to.targets(site).iter().any(is_worked_out)
    }

    /// Whether such a function has made the region, or has returned the pointer to it.
    fn is_guessed(&self, region: RegionId) -> bool {
        match self.unrolling.regions.get(region) {
            Region::Unknown(name) => {
                matches!(self.unrolling.meanings.get(&name), Some(Meaning::Guess))
            }
            Region::Heap(..) => self
                .birth(region)
                .is_some_and(|born| self.is_guessed_at(self.unrolling.events[born].site)),
            _ => false,
        }
    }

    /// The rest of the thread is in doubt.
    pub(super) fn leave_to_runs(&mut self) {
        let passes = self.doubt(self.here(u32::MAX - 2), Doubt::OnlyRuns);
        self.assume(passes);
    }

    pub(super) fn doubt(&mut self, key: Key, doubt: Doubt) -> Term {
        let variable = self.variable(key, 1);
        self.unrolling.meanings.insert(variable, Meaning::Doubt(doubt));
        variable
    }

    pub(super) fn region(
        &mut self,
        region: Region,
        contents: Contents,
        origin: Option<Origin>,
    ) -> RegionId {
        let id = self.unrolling.regions.intern(region);
        self.unknowns.facts.entry(id).or_insert_with(|| {
            let object = origin.and_then(|origin| self.analysis.pointers.to.object(origin));
            Facts { contents, within: object.map(|object| (object, 0)).into_iter().collect() }
        });
        id
    }

    pub(super) fn symbol_address(&mut self, symbol: canary_ir::SymbolId, offset: i64) -> Term {
        let is_local =
            self.analysis.program().global(symbol).is_some_and(|global| global.thread_local);
        let region = if is_local {
            Region::ThreadLocal(self.unrolling.threads[self.at.thread].place, symbol)
        } else {
            Region::Symbol(symbol)
        };
        let region = self.region(region, Contents::Unknown, Some(Origin::Symbol(symbol)));
        Address::start(region).plus(offset).term(&mut self.unrolling.terms)
    }

    /// Any number, or a pointer that is null or points at an object of its own.
    pub(super) fn unknown(&mut self, key: Key, hint: Hint) -> Term {
        if hint.ty != Type::Pointer {
            return self.variable(key, hint.ty.bits().max(1));
        }
        let is_null = self.variable(key, 1);
        if let Some(&known) = self.unknowns.pointers.get(&is_null) {
            return known;
        }
        let cells = hint
            .like
            .map(|like| self.analysis.pointers.narrowed(like.clone, Operand::Value(like.value)));
        let cells = cells.unwrap_or_default();
        let is_callback =
            !cells.is_empty() && cells.iter().all(|&cell| self.analysis.pointers.is_function(cell));
        let target = self.unknown_target(is_null, &cells);
        let null = self.unrolling.regions.marked(&mut self.unrolling.terms, Mark::Input);
        // A callback is taken to be set, as the object that is stored beside it is.
        let pointer =
            if is_callback { target } else { self.unrolling.terms.select(is_null, null, target) };
        self.unknowns.pointers.insert(is_null, pointer);
        pointer
    }

    /// Each load through a pointer with several unknown targets would multiply them. The oldest are
    /// kept, since those are what other threads can have too, and one stands for the rest.
    pub(super) fn bound_unknowns(&mut self, value: Term) -> Term {
        let is_unknown =
            |region: &RegionId| matches!(self.unrolling.regions.get(*region), Region::Unknown(_));
        let region = |arm: &(Term, Term)| {
            self.address(arm.1).map(|address| address.region).filter(is_unknown)
        };
        let arms = self.unrolling.terms.arms(value);
        if arms.len() <= MOST_UNKNOWNS {
            return value;
        }
        let mut regions: SmallVec<[RegionId; 8]> = arms.iter().filter_map(region).collect();
        if regions.len() <= MOST_UNKNOWNS {
            return value;
        }
        regions.sort_unstable();
        let first_dropped = regions[MOST_UNKNOWNS - 1];
        let dropped: SmallVec<[bool; 8]> = arms
            .iter()
            .map(|arm| region(arm).is_some_and(|region| region >= first_dropped))
            .collect();
        let (name, site) = (self.variable(self.here(u32::MAX - 1), 1), self.at.site);
        let other = self.unknown_target(
            name,
            &self.analysis.pointers.narrowed(site.clone, Operand::Value(site.value)),
        );
        let arms: SmallVec<[_; 8]> = arms
            .iter()
            .zip(dropped)
            .map(|(arm, dropped)| (arm.0, if dropped { other } else { arm.1 }))
            .collect();
        self.unrolling.terms.choice(&arms)
    }

    /// Whether the value is one of a few pointers, some of which the unrolling knows the target of.
    pub(super) fn is_worth_keeping(&self, value: Term) -> bool {
        let is_known = |address: Address| {
            !matches!(self.unrolling.regions.get(address.region), Region::Unknown(_))
        };
        let arms = self.unrolling.terms.arms(value);
        arms.len() <= MOST_UNKNOWNS
            && arms.iter().any(|arm| self.address(arm.1).is_some_and(is_known))
    }

    fn unknown_target(&mut self, name: Term, cells: &[CellId]) -> Term {
        let to = &self.analysis.pointers.to;
        let symbol = |&cell: &CellId| match to.objects[to.object_of(cell)].origin {
            Origin::Symbol(symbol) => Some((symbol, to.cells[cell].offset)),
            _ => None,
        };
        let symbols: Vec<_> = cells.iter().filter_map(symbol).collect();
        if let [(only, offset)] = symbols[..]
            && cells.len() == 1
        {
            return self.symbol_address(only, offset.into());
        }
        let place = |&cell: &CellId| (to.object_of(cell), to.cells[cell].offset);
        let cells: SmallVec<[CellId; 4]> =
            cells.iter().copied().filter(|cell| symbol(cell).is_none()).collect();
        let within = if cells.len() <= MOST_OBJECTS {
            cells.iter().map(place).collect()
        } else {
            Default::default()
        };
        let region = self.unrolling.regions.intern(Region::Unknown(name));
        self.unknowns.facts.entry(region).or_insert(Facts { contents: Contents::Unknown, within });
        Address::start(region).term(&mut self.unrolling.terms)
    }

    /// The abstract cells that the address may be in.
    pub(super) fn cells_at(&self, address: Address) -> SmallVec<[CellId; 2]> {
        let pointers = &self.analysis.pointers;
        let within = self.unknowns.within(address.region);
        let cells = |&(object, start): &(ObjectId, u32)| {
            pointers.to.cells_at(&pointers.code, object, address.offset + i64::from(start))
        };
        within.iter().flat_map(cells).collect()
    }

    pub(super) fn initial(&mut self, slot: Slot, like: Option<Site>) -> Term {
        let contents = match self.unrolling.regions.get(slot.address.region) {
            Region::Symbol(symbol) | Region::ThreadLocal(_, symbol) => {
                match self.initial_global(symbol, slot) {
                    Some(value) => return value,
                    None => Contents::Unknown,
                }
            }
            _ => self
                .unknowns
                .facts
                .get(&slot.address.region)
                .map_or(Contents::Unknown, |facts| facts.contents),
        };
        let Self { unrolling, .. } = self;
        match (contents, slot.ty) {
            (Contents::Zero, Type::Pointer) => {
                unrolling.regions.marked(&mut unrolling.terms, Mark::Zeroed(slot.address))
            }
            (Contents::Zero, ty) => unrolling.terms.constant(ty.bits(), 0),
            (Contents::Uninitialized, Type::Pointer) => {
                unrolling.regions.marked(&mut unrolling.terms, Mark::Undefined(slot.address))
            }
            (_, ty) => self.guessing(self.is_guessed(slot.address.region), |this| {
                this.unknown(Key::Initial(slot), Hint { ty, like })
            }),
        }
    }

    fn initial_global(&mut self, symbol: canary_ir::SymbolId, slot: Slot) -> Option<Term> {
        let global = self.analysis.program().global(symbol)?;
        let is_blank = global.bytes.is_empty() && global.pointers.is_empty();
        if slot.address.index.is_some() && !is_blank {
            return None;
        }
        let offset = u64::try_from(slot.address.offset).ok()?;
        Some(match (global.pointer_at(offset), global.integer_at(offset, slot.ty.bytes())) {
            (Some((target, bytes)), _) if slot.ty.can_hold_address() => {
                self.symbol_address(target, bytes)
            }
            (_, 0) if slot.ty == Type::Pointer => {
                self.unrolling.regions.marked(&mut self.unrolling.terms, Mark::Zeroed(slot.address))
            }
            (_, number) => self.unrolling.terms.constant(slot.ty.bits(), number),
        })
    }
}
