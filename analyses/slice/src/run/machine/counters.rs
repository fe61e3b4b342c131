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
//! thread alone. A counter that rises as it receives things from another, such as that of finished jobs,
//! does not jump. If another reads a counter that has jumped, every later fault leans on the jump.

use canary_ir::{BinaryOp, Op, Type, UpdateOp};
use canary_solve::sign_extend;
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::Machine;
use crate::run::inputs::{Input, Trust, Value, VariableId};
use crate::run::memory::{Address, Content};
use crate::run::point::Part;
use crate::run::trace::ThreadId;

/// How often a cell has to rise.
const RISES: u8 = 3;
const LONGEST_JUMP: i64 = 1 << 30;

#[derive(Clone, Default)]
pub struct Counters {
    /// `None` once the cell has fallen.
    seen: FxHashMap<Address, Option<Rising>>,
    /// The thread and the store that each input comes from.
    inputs: FxHashMap<VariableId, (ThreadId, Part)>,
    /// The cells that a thread has raised in a long loop. `None` once one has fallen.
    raised: IndexMap<Address, Option<Raised>, FxBuildHasher>,
}

#[derive(Clone, Copy)]
struct Rising {
    last: i64,
    /// How many times in a row it has risen while the thread had this many receipts.
    rises: u8,
    receipts: u32,
}

#[derive(Clone, Copy)]
struct Raised {
    thread: ThreadId,
    bits: u8,
    store: Part,
    /// Of the last rise.
    time: u32,
    /// Those of the thread at the last rise, and whether it had as many at the one before.
    receipts: u32,
    is_unaided: bool,
}

impl Counters {
    /// The stores whose counters may have jumped, in no order.
    pub fn jumped(&self) -> impl Iterator<Item = Part> {
        self.inputs.values().map(|input| input.1)
    }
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
        let fresh = Rising { last: number, rises: 0, receipts: self.me.receipts };
        let seen = self.counters.seen.entry(at).or_insert(Some(fresh));
        let Some(old) = seen.filter(|old| (old.last.max(0)..LONGEST_JUMP).contains(&number)) else {
            *seen = None;
            return value;
        };
        let rises = if old.receipts == fresh.receipts {
            old.rises + u8::from(number > old.last)
        } else {
            0
        };
        *seen = Some(Rising { rises: rises % RISES, ..fresh });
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
        let number = sign_extend(piece.value.known()?, bits);
        (is_whole && (0..LONGEST_JUMP).contains(&number)).then_some(number)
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
            ref update => matches!(update, Op::Update { op: UpdateOp::Binary(BinaryOp::Add), .. }),
        };
        match sign_extend(new, bits).cmp(&old) {
            std::cmp::Ordering::Less => _ = self.counters.raised.insert(at, None),
            std::cmp::Ordering::Greater if adds => {
                let (thread, receipts, store) =
                    (self.me.id, self.me.receipts, Part::Store(place.function, place.value));
                let first = Raised { thread, bits, store, time: 0, receipts, is_unaided: true };
                if let Some(old) = self.counters.raised.entry(at).or_insert(Some(first)) {
                    (old.is_unaided, old.receipts) = (old.receipts == receipts, receipts);
                    old.time = self.now;
                }
            }
            _ => {}
        }
    }

    /// Makes inputs of the counters that this thread alone has raised since then. Says whether there is any.
    pub(super) fn jump_counters(&mut self, since: u32) -> bool {
        let raised = Vec::from_iter(
            self.counters.raised.iter().filter_map(|(&at, &counter)| Some((at, counter?))),
        );
        let mut has_any = false;
        for (at, Raised { thread, bits, store: part, time, is_unaided, .. }) in raised {
            let is_own = self.may_jump()
                && is_unaided
                && time >= since
                && thread == self.me.id
                && !self.sharing.is_written_by_another(at, thread);
            if let Some(number) = self.number_at(at, bits)
                && is_own
                && !self.plan.opened.contains(&part)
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

    /// The pointer leads into an object that another thread uses. If a jump has chosen the element, the
    /// run may have passed over the slots of a ring that are still taken.
    pub(super) fn check_index(&mut self, pointer: Value) {
        for variable in self.inputs.variables_of(pointer) {
            if let Some(&(_, part)) = self.counters.inputs.get(&variable)
                && self.inputs.has_changed(variable)
            {
                self.note_shortened(part);
            }
        }
    }

    /// The value has been loaded from shared memory.
    pub(super) fn check_counters(&mut self, value: Value) {
        for variable in self.inputs.variables_of(value) {
            match self.counters.inputs.get(&variable) {
                Some(&(thread, _)) if thread == self.me.id => {}
                Some(&(_, part)) if self.inputs.has_changed(variable) => self.note_shortened(part),
                Some(_) => self.inputs.pin_variable(variable),
                None => {}
            }
        }
    }
}
