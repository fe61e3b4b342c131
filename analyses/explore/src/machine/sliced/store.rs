//! What is known of the memory that the slice reads.
//!
//! A write to a known address replaces what is there. One through an unknown pointer or index may be to any
//! place that the points-to analysis allows, so all that is known of those places is forgotten.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::rc::Rc;

use canary_ir::SymbolId;
use canary_models::Contents;
use canary_pointers::points_to::ObjectId;
use canary_pointers::shape::LoopId;

use super::Name;
use crate::machine::Value;
use crate::memory::{LARGEST_OBJECT, Memory, Storage, offset_of, start_of};
use crate::relevance::Places;

/// A scalar of up to eight bytes.
#[derive(Clone)]
pub struct Entry {
    pub size: u64,
    /// `None` once it has been forgotten.
    pub value: Option<Value>,
    pub places: Rc<Places>,
    pub name: Name,
}

/// What a fill has left, under any later entries.
#[derive(Clone, PartialEq)]
pub struct Fill {
    pub offsets: Range<u64>,
    pub byte: Option<u8>,
}

/// A loop, and the values that it starts from.
pub type LoopInputs = (SymbolId, LoopId, Vec<u64>);

#[derive(Clone, Default)]
pub struct Store {
    entries: BTreeMap<u64, Entry>,
    /// By the starts of their objects. The last is on top.
    fills: BTreeMap<u64, Vec<Fill>>,
    /// The places that may have been written where there is no entry.
    pub forgotten: Rc<Places>,
    /// The address and the size of each object that the program makes only once.
    pub singles: BTreeMap<ObjectId, (u64, u64)>,
    /// What loops have worked out, until something that they have read is written.
    results: Vec<Rc<(LoopInputs, Places, Vec<Value>)>>,
}

impl Store {
    /// Those that have a byte in the range.
    fn overlapping(&self, address: u64, size: u64) -> impl Iterator<Item = (u64, &Entry)> {
        let near = self.entries.range(address.saturating_sub(7)..address.saturating_add(size));
        near.map(|(&start, entry)| (start, entry))
            .filter(move |(start, entry)| start + entry.size > address)
    }

    /// By their offsets.
    pub fn entries_of(&self, object: u64) -> impl Iterator<Item = (u64, &Entry)> {
        self.overlapping(start_of(object), LARGEST_OBJECT)
            .map(|(address, entry)| (offset_of(address), entry))
    }

    pub fn fills_of(&self, object: u64) -> &[Fill] {
        self.fills.get(&start_of(object)).map_or(&[], Vec::as_slice)
    }

    /// The starts of the objects that have been written.
    pub fn objects(&self) -> BTreeSet<u64> {
        self.entries.keys().chain(self.fills.keys()).map(|&address| start_of(address)).collect()
    }

    /// The address is in an object. `places` are those of the instruction that reads.
    pub fn read(&self, memory: &Memory, address: u64, size: u64, places: &Places) -> Option<Value> {
        if let Some(entry) = self.entries.get(&address).filter(|entry| entry.size == size) {
            return entry.value;
        }
        let mut bytes = (address..address + size).rev().map(|at| self.byte(memory, at, places));
        bytes.try_fold(0, |number, byte| Some(number << 8 | u64::from(byte?))).map(Value::from)
    }

    fn byte(&self, memory: &Memory, address: u64, places: &Places) -> Option<u8> {
        if let Some((start, entry)) = self.overlapping(address, 1).next() {
            return entry
                .value
                .filter(|value| !value.is_symbolic())
                .map(|value| (value.bits >> (8 * (address - start))) as u8);
        }
        let (object, offset) = (memory.object(address)?, offset_of(address));
        if object.storage != Storage::Constant && self.forgotten.overlaps(places) {
            return None;
        }
        match self.fills_of(address).iter().rfind(|fill| fill.offsets.contains(&offset)) {
            Some(fill) => fill.byte,
            None if matches!(object.storage, Storage::Global | Storage::Constant) => {
                object.bytes.get(offset as usize).copied()
            }
            None => (object.grows == Some(Contents::Zero)).then_some(0),
        }
    }

    /// What is left of an entry that is partly overwritten is kept byte by byte.
    fn clear(&mut self, address: u64, size: u64) {
        for start in Vec::from_iter(self.overlapping(address, size).map(|each| each.0)) {
            let Some(old) = self.entries.remove(&start) else { continue };
            for at in (start..start + old.size).filter(|at| !(address..address + size).contains(at))
            {
                let number = old.value.filter(|value| !value.is_symbolic());
                let value = number.map(|value| (value.bits >> (8 * (at - start)) & 0xff).into());
                self.entries.insert(at, Entry { size: 1, value, ..old.clone() });
            }
        }
    }

    pub fn result_of(&self, inputs: &LoopInputs) -> Option<&[Value]> {
        self.results.iter().find(|result| result.0 == *inputs).map(|result| &result.2[..])
    }

    pub fn keep_result(&mut self, inputs: LoopInputs, read: &Places, values: Vec<Value>) {
        self.results.push(Rc::new((inputs, read.clone(), values)));
    }

    pub fn write(&mut self, address: u64, entry: Entry) {
        self.results.retain(|result| !result.1.overlaps(&entry.places));
        self.learn(address, entry);
    }

    /// For a value that has been there all along.
    pub fn learn(&mut self, address: u64, entry: Entry) {
        self.clear(address, entry.size);
        self.entries.insert(address, entry);
    }

    pub fn fill(&mut self, address: u64, size: u64, byte: Option<u8>) {
        self.results.clear();
        self.clear(address, size);
        let offsets = offset_of(address)..offset_of(address) + size;
        let fills = self.fills.entry(start_of(address)).or_default();
        fills.retain(|old| old.offsets.start < offsets.start || old.offsets.end > offsets.end);
        fills.push(Fill { offsets, byte });
    }

    pub fn forget(&mut self, places: &Places) {
        self.results.retain(|result| !result.1.overlaps(places));
        if !self.forgotten.includes(places) {
            Rc::make_mut(&mut self.forgotten).add(places);
        }
        self.entries
            .values_mut()
            .filter(|entry| entry.places.overlaps(places))
            .for_each(|entry| entry.value = None);
    }

    /// For a stack slot that is used again.
    pub fn drop_object(&mut self, object: u64) {
        self.clear(start_of(object), LARGEST_OBJECT);
        self.fills.remove(&start_of(object));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::memory::Object;

    /// A store, and the address of an object of zeros.
    fn zeros() -> (Store, Memory, u64) {
        let mut memory = Memory::default();
        let address = memory.add(Some(0), Object::open(Storage::Heap, Contents::Zero)).unwrap();
        (Store::default(), memory, address)
    }

    fn entry(size: u64, number: u64, cell: u32) -> Entry {
        let name = Name::Memory(SymbolId(0), canary_ir::Operand::Undefined, size);
        Entry { size, value: Some(number.into()), places: Rc::new(Places::of_cell(cell)), name }
    }

    #[test]
    fn a_narrow_write_keeps_the_rest_of_a_wide_one() {
        let (mut store, memory, address) = zeros();
        store.write(address, entry(4, 0x4433_2211, 1));
        store.write(address + 1, entry(1, 0xff, 1));
        assert_eq!(store.read(&memory, address, 8, &Places::of_cell(1)).unwrap().bits, 0x4433_ff11);
    }

    #[test]
    fn forgetting_a_place_leaves_the_others_and_a_later_write_is_known_again() {
        let (mut store, memory, address) = zeros();
        let read = |store: &Store, offset, cell| {
            store.read(&memory, address + offset, 4, &Places::of_cell(cell)).map(|value| value.bits)
        };
        store.write(address, entry(4, 5, 1));
        store.write(address + 4, entry(4, 6, 2));
        store.forget(&Places::of_cell(1));
        assert_eq!(
            [(0, 1), (8, 1), (4, 2), (12, 2)].map(|at| read(&store, at.0, at.1)),
            [None, None, Some(6), Some(0)]
        );
        store.write(address, entry(4, 7, 1));
        assert_eq!(read(&store, 0, 1), Some(7));
    }
}
