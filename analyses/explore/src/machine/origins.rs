//! Where each null or uninitialised pointer of a run has come from, for the report.

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::fault::Note;

/// Origins are numbered from one, so that a value can have none.
#[derive(Clone, Default)]
pub struct Origins {
    /// Each without its time, and the last time at which it has happened.
    notes: IndexMap<Note, u64, FxBuildHasher>,
    /// The stores of null, by their addresses.
    nulls: FxHashMap<u64, u32>,
}

impl Origins {
    pub fn add(&mut self, note: Note) -> u32 {
        self.notes.insert_full(Note { time: 0, ..note }, note.time).0 as u32 + 1
    }

    pub fn add_null(&mut self, address: u64, store: Note) {
        let origin = self.add(store);
        self.nulls.insert(address, origin);
    }

    pub fn of_null(&self, address: u64) -> Option<u32> {
        self.nulls.get(&address).copied()
    }

    pub fn get(&self, origin: u32) -> Option<Note> {
        let (&note, &time) = self.notes.get_index((origin as usize).checked_sub(1)?)?;
        Some(Note { time, ..note })
    }
}
