//! The life of a lock or one of its kin, and the calls that break the rules of POSIX.
//!
//! No call writes the bytes of a lock in a run. So if the program has written them since the last call,
//! as a constructor or `memset` does, they hold a new lock.

use canary_ir::{Language, Operand};
use canary_models::Library;
use smallvec::smallvec;

use super::faults::Met;
use super::{Flow, Machine};
use crate::run::fault::{Fault, Misuse};
use crate::run::hazards::proposals::Hazard;
use crate::run::memory::{Address, Content, START, Storage};
use crate::run::trace::{Note, Verb};

/// As many bytes as the smallest mutex of POSIX has. All are zero in a plain one.
const LOCK_BYTES: u32 = 24;

impl Machine<'_> {
    /// Goes through the pointer, to a lock or one of its kin.
    pub(super) fn reach_gate(&mut self, pointer: Operand, verb: Verb) -> Flow<Address> {
        let at = self.reach(pointer, verb)?;
        if self.known.watched.is_any() {
            self.watch_gate(at, self.note(verb, pointer));
        }
        Ok(at)
    }

    fn watch_gate(&mut self, at: Address, call: Note) {
        let (life, access) = (self.life_of(at), self.access(false));
        match (life, call.verb) {
            (Some(first @ Note { verb: Verb::Initialises, .. }), Verb::Initialises) => {
                self.misuse(Misuse::InitialisedTwice, first, (call, at));
            }
            (None, Verb::Initialises) if self.is_initialised_by_definition(at) => {
                self.misuse(Misuse::InitialisedByDefinition, call, (call, at));
            }
            (Some(end @ Note { verb: Verb::Destroys, .. }), verb) if verb != Verb::Initialises => {
                self.misuse(Misuse::UsedAfterDestroy, end, (call, at));
            }
            (_, Verb::Destroys) => self.watch_destroy(at, call),
            _ => {}
        }
        if self.memory[at.object].storage == Storage::Stack {
            self.hazards.scopes.entry(at.object).or_default();
        }
        let gate = self.gates.entry(at).or_default();
        gate.users.retain(|user| user.thread != access.thread);
        gate.users.push(access);
        if matches!(call.verb, Verb::Initialises | Verb::Destroys) {
            (gate.life, gate.signal) = (Some(call), None);
        }
    }

    fn watch_destroy(&mut self, at: Address, call: Note) {
        if let Some(taken) = self.gates.get(&at).and_then(|gate| gate.taken_by(call.thread)) {
            self.misuse(Misuse::DestroyedHeld, taken, (call, at));
        }
        if self.known.watched.misuse {
            self.propose_to_delay_users(Hazard::Destroyed, at);
            for user in self.other_users(at) {
                self.propose(Hazard::Destroyed, smallvec![user.hold()]);
            }
        }
    }

    /// The call that has last initialised or destroyed it.
    fn life_of(&self, at: Address) -> Option<Note> {
        self.gates.get(&at)?.life.filter(|life| life.time >= self.last_renewal(at))
    }

    /// When the program has last written its bytes, or its scope has begun again.
    fn last_renewal(&self, at: Address) -> u32 {
        let written = self.memory[at.object].piece(at.offset, at.offset + 1).time;
        written.max(self.hazards.scopes.get(&at.object).copied().unwrap_or(0))
    }

    fn is_initialised_by_definition(&self, at: Address) -> bool {
        let Storage::Global(symbol) = self.memory[at.object].storage else { return false };
        self.subject.program.global(symbol).is_some_and(|global| global.is_initialised_lock)
    }

    /// Rust's types rule all misuse out, and a stand-in only says what its function does.
    fn is_librarys_own(&self) -> bool {
        let body = self.frame().body;
        body.is_stand_in() || (body.language == Language::Rust && self.is_in_library())
    }

    /// Whether its holder is sure to hang if it locks it again.
    pub(super) fn is_plain_lock(&self, at: Address) -> bool {
        let (program, object) = (self.subject.program, &self.memory[at.object]);
        let calls = self.me.frames.iter().filter_map(|frame| frame.instruction());
        if calls
            .flat_map(|call| program.functions_at(call))
            .any(|name| Library::get().is_reentrant(name))
        {
            return false;
        }
        if let Some(gate) =
            self.gates.get(&at).filter(|gate| gate.initialised >= self.last_renewal(at).max(1))
        {
            return gate.kind == 0;
        }
        let is_zero = |offset: u32| {
            let piece = object.piece(offset, offset + 1);
            match (piece.content, object.storage) {
                (Content::Initial, Storage::Global(symbol)) => {
                    program.global(symbol).is_some_and(|global| {
                        global.integer_at(offset.wrapping_sub(START).into(), 1) == 0
                    })
                }
                (Content::Scalar(_) | Content::Repeated, _) => piece.value.known() == Some(0),
                _ => false,
            }
        };
        self.frame().body.language == Language::Rust
            || (at.offset..at.plus(LOCK_BYTES).offset).all(is_zero)
    }

    pub(super) fn misuse(&mut self, misuse: Misuse, source: Note, (sink, at): (Note, Address)) {
        let is_judged =
            !self.is_librarys_own() || matches!(sink.verb, Verb::Joins(_) | Verb::Waits);
        if self.known.watched.misuse && is_judged {
            self.meet(Met {
                topics: vec![(sink, at)],
                ..Met::new(Fault::Misuse(misuse), source, sink)
            });
        }
    }
}
