//! Object instances, their addresses, and the marks of null and undefined pointers.

use canary_ir::{Id, SymbolId, ValueId, id};
use canary_models::Taint;
use canary_solve::{Arith, Term, Terms};
use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use super::PlaceId;

id!(RegionId, "@");

/// What makes a region the instance that it is. It is the same in every round.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Region {
    Symbol(SymbolId),
    /// A thread's own copy of a global.
    ThreadLocal(PlaceId, SymbolId),
    Stack(PlaceId, ValueId),
    Heap(PlaceId, ValueId),
    /// What an unknown pointer points at. The variable says whether that pointer is null.
    Unknown(Term),
    /// What the handle of the thread at this place points at. It holds the thread's result.
    Handle(PlaceId),
    /// The count of the semaphore or barrier at an address, or whether its once-call has run.
    State(Term),
    /// Whether a thread holds the lock at an address.
    Held(PlaceId, Term),
    /// A thread's value for a key.
    Specific(PlaceId, Term),
    /// Where each byte of a region came from.
    Shadow(RegionId),
}

/// `region + index + offset`, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    pub region: RegionId,
    pub index: Option<Term>,
    pub offset: i64,
}

/// Why a pointer is not one to follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mark {
    /// An unknown pointer may be null. That is no evidence of a bug.
    Input,
    /// The instruction at this place stored the null at this address.
    Stored(PlaceId, ValueId, Address),
    /// The address was null from the start.
    Zeroed(Address),
    /// Nothing was stored at the address.
    Undefined(Address),
    /// It is no pointer, but the label of the data that this call gave.
    Tainted(PlaceId, ValueId, Taint),
}

/// Regions lie 4 GiB apart, far above any count or size, so that an address tells its region.
const FIRST_ADDRESS: u64 = 0x5a00_0000 << 32;
/// The value of an undefined pointer. It is in no region, and is not null.
pub const WILD: u64 = FIRST_ADDRESS - (1 << 40);

#[derive(Default)]
pub struct Regions {
    regions: IndexSet<Region, FxBuildHasher>,
    marks: IndexSet<Mark, FxBuildHasher>,
}

impl Address {
    pub fn start(region: RegionId) -> Self {
        Self { region, index: None, offset: 0 }
    }

    pub fn plus(self, bytes: i64) -> Self {
        Self { offset: self.offset.wrapping_add(bytes), ..self }
    }

    /// The distance from the start of the region.
    pub fn distance(self, terms: &mut Terms) -> Term {
        let offset = terms.constant(64, self.offset.cast_unsigned());
        self.index.map_or(offset, |index| terms.arith(Arith::Add, index, offset))
    }

    pub fn term(self, terms: &mut Terms) -> Term {
        let distance = self.distance(terms);
        terms.add(distance, (FIRST_ADDRESS + (u64::from(self.region.0) << 32)).cast_signed())
    }
}

impl Mark {
    /// Where the pointer was first.
    pub fn address(self) -> Option<Address> {
        match self {
            Self::Input | Self::Tainted(..) => None,
            Self::Stored(.., address) | Self::Zeroed(address) | Self::Undefined(address) => {
                Some(address)
            }
        }
    }
}

impl Regions {
    pub(super) fn intern(&mut self, region: Region) -> RegionId {
        RegionId::new(self.regions.insert_full(region).0)
    }

    pub fn get(&self, id: RegionId) -> Region {
        self.regions[id.index()]
    }

    /// Where a leaf of a pointer points.
    pub fn address(&self, terms: &Terms, leaf: Term) -> Option<Address> {
        let (index, constant) = terms.split_sum(leaf);
        let number = constant.checked_add(1 << 31)?.checked_sub(FIRST_ADDRESS)? >> 32;
        let offset = constant.wrapping_sub(FIRST_ADDRESS + (number << 32)).cast_signed();
        (number < self.regions.len() as u64).then_some(Address {
            region: RegionId(number as u32),
            index,
            offset,
        })
    }

    pub(super) fn marked(&mut self, terms: &mut Terms, mark: Mark) -> Term {
        let value = terms.constant(64, if matches!(mark, Mark::Undefined(_)) { WILD } else { 0 });
        terms.marked(value, self.marks.insert_full(mark).0 as u32)
    }

    pub fn labelled(&self, label: u32) -> Mark {
        self.marks[label as usize]
    }

    /// Each mark, with its label.
    pub fn marks(&self) -> impl Iterator<Item = (u32, Mark)> {
        (0..).zip(self.marks.iter().copied())
    }

    pub fn mark(&self, terms: &Terms, leaf: Term) -> Option<Mark> {
        terms.mark(leaf).map(|label| self.marks[label as usize])
    }
}
