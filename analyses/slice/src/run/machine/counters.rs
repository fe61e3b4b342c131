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

use canary_ir::{BinaryOp, Op, Type};
use canary_solve::sign_extend;
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::Machine;
use crate::run::inputs::{Input, Trust, Value, VariableId};
use crate::run::memory::{Address, Content};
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
    /// The cells that a thread has raised in a long loop, each with its width and its store. `None` once one has fallen.
    raised: IndexMap<Address, Option<(ThreadId, u8, Part)>, FxBuildHasher>,
}

impl Machine<'_> {
    /// What is stored in place of the value.
    #[inline(never)]
    pub(super) fn let_jump(&mut self, at: Address, value: Value, ty: Type) -> Value {
        let (Type::Int(bits @ 32..), None) = (ty, self.inputs.trust(value)) else { return value };
        // What rises in an object that each lap makes anew, such as the length of a string, goes no higher.
        if self.memory[at.object].birth.time > self.progress {
            return value;
        }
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
            || !self.may_jump()
            || self.plan.opened.contains(&part)
            || self.sharing.is_written_by_another(at, self.me.id)
        {
            return value;
        }
        self.jumping(first, bits, part)
    }

    fn may_jump(&self) -> bool {
        self.entries.len() < self.plan.jumps_below
    }

    fn jumping(&mut self, first: u64, bits: u8, part: Part) -> Value {
        self.out.vain_jumps = Some(self.entries.len());
        self.counters.inputs.insert(self.inputs.next_variable(), (self.me.id, part));
        let range = Some([sign_extend(first, bits), LONGEST_JUMP]);
        self.inputs.fresh(bits, Input { first, range, trust: Trust::Steady, stub: 0 })
    }

    fn number_at(&self, at: Address, bits: u8) -> Option<i64> {
        let piece = self.memory[at.object].piece(at.offset, at.offset + u32::from(bits / 8));
        let is_whole =
            piece.content == Content::Scalar(0) && piece.end - piece.start == u32::from(bits / 8);
        let number = sign_extend(piece.value.known().filter(|_| is_whole)?, bits);
        (0..LONGEST_JUMP).contains(&number).then_some(number)
    }

    /// The running instruction is about to store the value.
    #[inline(never)]
    pub(super) fn watch_counter(&mut self, at: Address, value: Value, ty: Type) {
        let (Type::Int(bits @ 32..), true) = (ty, self.memory[at.object].is_published) else {
            return;
        };
        let Some((old, new)) = self.number_at(at, bits).zip(value.known()) else { return };
        let (place, body) = (self.place(), self.frame().body);
        let adds = match *body.op(place.value) {
            Op::Store { value, .. } => {
                matches!(body.definition(value), Some(Op::Binary { op: BinaryOp::Add, .. }))
            }
            ref update => matches!(update, Op::Update { op: Some(BinaryOp::Add), .. }),
        };
        match sign_extend(new, bits).cmp(&old) {
            std::cmp::Ordering::Less => _ = self.counters.raised.insert(at, None),
            std::cmp::Ordering::Greater if adds => {
                let counter = (self.me.id, bits, Part::Store(place.function, place.value));
                self.counters.raised.entry(at).or_insert(Some(counter));
            }
            _ => {}
        }
    }

    /// Makes inputs of the counters that this thread alone has raised. Says whether there is any.
    pub(super) fn jump_counters(&mut self) -> bool {
        let raised = Vec::from_iter(
            self.counters.raised.iter().filter_map(|(&at, &counter)| Some((at, counter?))),
        );
        let mut has_any = false;
        for (at, (thread, bits, part)) in raised {
            let is_own = self.may_jump()
                && thread == self.me.id
                && !self.sharing.is_written_by_another(at, thread);
            if let Some(number) =
                self.number_at(at, bits).filter(|_| is_own && !self.plan.opened.contains(&part))
            {
                let value = self.jumping(number.cast_unsigned(), bits, part);
                self.write(at, (bits / 8).into(), value);
                has_any = true;
            }
        }
        has_any
    }

    /// Ends this thread's jumps, so that what it computes from those counters is known again.
    pub(super) fn land_counters(&mut self) {
        self.out.vain_jumps = None;
        let own = self.counters.inputs.iter().filter(|input| input.1.0 == self.me.id);
        own.for_each(|(&variable, _)| self.inputs.pin_variable(variable));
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
