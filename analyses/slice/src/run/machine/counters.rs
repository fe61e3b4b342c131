//! Gets a run past a long stretch of work by letting its counters jump ahead.
//!
//! ```c
//! while (next_row(query)) {
//!     sorter->bytes += add_row(sorter);             // 120, 240, 360, 480, and then any larger number
//!     if (sorter->bytes > LIMIT) flush_in_thread(sorter);
//! }
//! ```
//!
//! While a run gets to no new code, a cell that has only risen becomes an input that may be larger. This
//! presumes that what a thread has kept raising, it can raise further. The presumption covers that
//! thread alone: if another reads a counter that has jumped, every later fault leans on the jump.

use canary_ir::Type;
use canary_solve::sign_extend;
use rustc_hash::FxHashMap;

use super::Machine;
use crate::run::inputs::{Input, Trust, Value, VariableId};
use crate::run::memory::Address;
use crate::run::plan::Part;
use crate::run::trace::ThreadId;

/// How often a cell has to rise.
const RISES: u8 = 3;
const LONGEST_JUMP: i64 = 1 << 30;

#[derive(Default)]
pub struct Counters {
    /// The last value of each cell, and how often it has risen. `None` once it has fallen.
    seen: FxHashMap<Address, Option<(i64, u8)>>,
    /// The thread and the store that each input comes from.
    inputs: FxHashMap<VariableId, (ThreadId, Part)>,
}

impl Machine<'_> {
    /// What is stored in place of the value.
    #[inline(never)]
    pub(super) fn let_jump(&mut self, at: Address, value: Value, ty: Type) -> Value {
        let (Type::Int(bits @ 32..), None) = (ty, self.inputs.trust(value)) else { return value };
        let first = self.inputs.current(value);
        let number = sign_extend(first, bits);
        let seen = self.counters.seen.entry(at).or_insert(Some((number, 0)));
        let Some((last, rises)) =
            seen.filter(|seen| (seen.0.max(0)..LONGEST_JUMP).contains(&number))
        else {
            *seen = None;
            return value;
        };
        let rises = rises + u8::from(number > last);
        *seen = Some((number, rises % RISES));
        let part = Part::Store(self.frame().function, self.place().value);
        if rises < RISES
            || self.plan.opened.contains(&part)
            || self.sharing.is_written_by_another(at, self.me.id)
        {
            return value;
        }
        self.counters.inputs.insert(self.inputs.next_variable(), (self.me.id, part));
        self.inputs.fresh(
            bits,
            Input { first, range: Some([number, LONGEST_JUMP]), trust: Trust::Steady, stub: 0 },
        )
    }

    /// The value has been loaded from shared memory.
    pub(super) fn check_counters(&mut self, value: Value) {
        for variable in self.inputs.variables_of(value) {
            match self.counters.inputs.get(&variable) {
                Some(&(thread, _)) if thread == self.me.id => {}
                Some(&(_, part)) if self.inputs.has_changed(variable) => {
                    self.faults.note_shortened(part, self.now)
                }
                Some(_) => self.inputs.pin_variable(variable),
                None => {}
            }
        }
    }
}
