//! Finds the data races of a run, and proposes holds for those that a lock may have hidden.
//!
//! ```text
//! worker:  lock(m)  count++  unlock(m)
//! main:                                 lock(m) unlock(m)  count = 0
//! ```
//!
//! Here `m` orders the two writes, but by chance, since `main` does not hold it at its own. A later run holds
//! the worker before its lock and `main` before its write, and then nothing orders them.
//!
//! A read that races comes after the write that it finds (Mathur, Kini and Viswanathan, 2018). So a plain
//! flag is one race, and the data behind it is none.

use canary_ir::{Operand, Order, Type};
use smallvec::{SmallVec, smallvec};

use super::Machine;
use super::faults::Met;
use crate::run::fault::Fault;
use crate::run::hazards::proposals::Hazard;
use crate::run::hazards::shadow::{Mode, Record};
use crate::run::inputs::Value;
use crate::run::memory::{Address, START, Storage};
use crate::run::outcome::Gap;
use crate::run::scheduler::Status;
use crate::run::sharing::Access;
use crate::run::trace::{Note, Verb};

/// Which way an access goes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Use {
    Read,
    Write,
    Update,
}

impl Machine<'_> {
    /// The running instruction has gone through the pointer, to that many bytes.
    #[inline(always)]
    pub(super) fn watch(
        &mut self,
        pointer: Operand,
        bytes: (Address, u32),
        how: Use,
        order: Order,
    ) {
        if self.known.watched.is_any() && self.is_shared(bytes.0) {
            self.watch_shared(pointer, bytes, how, order);
        }
    }

    /// A stand-in only says what its function does, so each of its accesses is taken to synchronise.
    #[inline(never)]
    fn watch_shared(&mut self, pointer: Operand, bytes: (Address, u32), how: Use, order: Order) {
        let (me, at, is_stand_in) = (self.me.id, bytes.0, self.frame().body.is_stand_in());
        let order = if is_stand_in { Order::Both } else { order };
        if how != Use::Write {
            self.hazards.order.load(me, at, order);
        }
        // What another library has made or defined, such as `stdout`, is that library's to guard.
        if self.known.watched.races
            && !is_stand_in
            && self.memory[at.object].storage != Storage::Foreign
            && !self.is_made_up(pointer)
        {
            let mode = Mode { writes: how != Use::Read, is_atomic: order != Order::Plain };
            self.note_guessed_place(pointer, at.object);
            self.find_races(pointer, bytes, mode);
        }
        if how != Use::Read {
            self.hazards.order.store(me, at, order, self.now);
        }
    }

    /// Whether the value is the vtable that the object at the address already has.
    pub(super) fn keeps_vtable(&self, at: Address, value: Value) -> bool {
        let Some(table) = self.memory.address(value.bits) else { return false };
        let Storage::Constant(symbol) = self.memory[table.object].storage else { return false };
        self.subject.code.is_vtable(symbol, table.offset.wrapping_sub(START).into())
            && self.memory[at.object].piece(at.offset, at.offset + 8).value.bits == value.bits
    }

    /// Whether a stub has chosen where it leads, as an encoder's position in a ring that others fill.
    fn is_made_up(&mut self, pointer: Operand) -> bool {
        let value = self.get(pointer, Type::Pointer);
        self.inputs.is_made_up(value)
    }

    /// The value has been loaded through the pointer. If a stub has chosen the index, as in
    /// `contexts[settings->count]`, it may have given two threads one object where its real code gives them two.
    #[inline]
    pub(super) fn watch_selection(&mut self, pointer: Operand, value: Value) {
        // Whatever a critical section reads after a racing load may be in disorder too.
        let is_in_section = |time| self.me.locks.iter().any(|held| held.taken_at.from < time);
        if let Some(load) =
            self.me.racing_load.filter(|load| load.1 == self.now || is_in_section(load.1))
            && let Some(target) = value.known().and_then(|bits| self.memory.address(bits))
        {
            self.hazards.found_by_races.entry((self.me.id, target.object)).or_insert(load);
        }
        let address = self.get(pointer, Type::Pointer);
        if address.is_symbolic()
            && let Some(target) = value.known().and_then(|bits| self.memory.address(bits))
            && let stub @ 1.. = self.inputs.stub_of(address)
        {
            self.hazards.selected.insert((target.object, stub));
        }
    }

    pub(super) fn watch_fence(&mut self, order: Order) {
        if self.known.watched.is_any() {
            self.hazards.order.fence(self.me.id, order, self.now);
        }
    }

    fn find_races(&mut self, pointer: Operand, bytes: (Address, u32), mode: Mode) {
        let access = self.access(false);
        let note = self.note(if mode.writes { Verb::Writes } else { Verb::Reads }, pointer);
        self.hazards.notes.entry((access.point, mode.writes)).or_insert(note);
        self.me.extends_section.take_if(|end| *end == access.point);
        let mut rivals = SmallVec::<[(Record, Address); 2]>::new();
        self.hazards.shadow.add(bytes, access, mode, |old, at| {
            if !self.me.clock.follows(old.access.thread, old.access.time) {
                rivals.push((old, at));
            }
        });
        for (old, at) in rivals {
            let Access { thread, time, .. } = old.access;
            if self.scheduler.status(thread) == Status::Finished {
                self.out.after_ends.insert((note.place.instruction(), self.entries[thread].0));
            }
            if self.hazards.order.follows(access.thread, thread, time) {
                self.propose_race(old.access, access);
                continue;
            }
            self.meet_race(old, (access, note), at);
            self.note_gap(access, at);
            if !mode.writes {
                self.me.racing_load = Some((self.place().instruction(), self.now));
            }
            if old.mode.writes && !mode.writes {
                self.hazards.order.follow(access.thread, thread, time);
            }
        }
    }

    fn meet_race(&mut self, old: Record, (new, sink): (Access, Note), at: Address) {
        if !self.hazards.races.insert([old.access.point, new.point]) {
            return;
        }
        let Access { thread, time, point, .. } = old.access;
        let source = Note { thread, time, ..self.hazards.notes[&(point, old.mode.writes)] };
        let taken = |access: Access| {
            let innermost = self.sharing.locks(&access).last()?;
            self.trace.note_at(access.thread, innermost.taken_at.from)
        };
        let held = taken(old.access).or_else(|| taken(new));
        let guard = |access: Access, note: Note| {
            (self.sharing.locks(&access).len(), note.verb == Verb::Writes)
        };
        let reversal = (guard(old.access, source) < guard(new, sink)).then(|| old.access.hold());
        self.meet(Met {
            held,
            reversal,
            // All that race with one write are then one topic, however each spells the cell.
            topics: vec![(if sink.verb == Verb::Writes { sink } else { source }, at)],
            ..Met::new(Fault::DataRace, source, sink)
        });
    }

    /// The access has raced. If another thread has had the lock that this one last gave up, much else may go wrong:
    ///
    /// ```c
    /// lock(m); task = top(stack); unlock(m);   // another worker gets in here, and takes the same task
    /// pop(stack); run(task);
    /// ```
    ///
    /// The gap lasts until the last such access to that cell.
    fn note_gap(&mut self, access: Access, cell: Address) {
        let Some((lock, unlock)) = self.me.last_unlock else { return };
        if !self.other_users(lock).iter().any(|user| user.time > unlock.from) {
            return;
        }
        let first_race = self.place().instruction();
        let first =
            Gap { access: access.point, cell, start: unlock.from, first_race, time: self.now };
        let gap = self.hazards.gaps.entry(unlock.point).or_insert(first);
        if (gap.cell, gap.start) == (cell, unlock.from) {
            gap.access = access.point;
        }
    }

    fn propose_race(&mut self, old: Access, new: Access) {
        if self.sharing.common_lock(&old, &new).is_some() {
            return;
        }
        match (self.sharing.section(&old), self.sharing.section(&new)) {
            (Some(section), _) => {
                self.propose(Hazard::OtherLock, smallvec![section, new.hold().since(section)]);
                self.propose(Hazard::OtherLock, smallvec![new.hold()]);
            }
            (None, Some(_)) => self.propose(Hazard::OtherLock, smallvec![old.hold()]),
            (None, None) => self.propose(Hazard::NoLock, smallvec![old.hold()]),
        }
    }
}
