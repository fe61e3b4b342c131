//! The tables of `<ctype.h>` that glibc's macros read.

use canary_models::{Contents, Routine};
use canary_slice::characters::{FIRST, entry};

use super::library::Call;
use super::{Flow, Machine, Value};
use crate::memory::{Object, Storage, address_of};

impl Machine<'_, '_> {
    /// The address of a pointer into the table. Each thread has its own, so no address depends on the schedule.
    pub(super) fn character_table(&mut self, table: Routine, call: &Call<'_>) -> Flow<Value> {
        let key = address_of(call.symbol);
        if let Some(&known) = self.me.locals.get(&key) {
            return Ok(known);
        }
        let bytes =
            [0; 8].into_iter().chain((FIRST..256).flat_map(|each| entry(table, each))).collect();
        let address =
            self.add_object(Object { bytes, ..Object::new(Storage::Constant, 0, Contents::Zero) })?;
        let zero = address + 8 + u64::from(FIRST.unsigned_abs()) * entry(table, 0).len() as u64;
        self.write(address, 8, zero.into());
        self.me.locals.insert(key, address.into());
        Ok(address.into())
    }
}
