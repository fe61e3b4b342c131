//! The results that a run cannot work out, although the program's own data decides them.
//!
//! ```c
//! if (fnmatch("*.c", "main.c", 0) != 0) free(job);   // a guess: no real run gets to the free
//! if (fnmatch("*.c", argv[1], 0) != 0) free(job);    // an input: some argument does
//! ```
//!
//! A fault leans on each guess that has decided a branch, until refinement shows that it comes either way.
//! What such a call writes is marked, so that each value read from there is a guess too.
//!
//! A check that would end the process before its first thread is presumed to pass, and is no doubt:
//!
//! ```c
//! if (inet_pton(AF_INET, "127.0.0.1", &address) != 1) exit(1);
//! ```

use canary_ir::{BlockId, Operand, Terminator, Type};
use canary_models::Routine;
use rustc_hash::FxHashSet;

use super::Machine;
use super::library::Call;
use crate::run::inputs::{Contrary, Input, Value, VariableId};
use crate::run::memory::ObjectId;
use crate::run::point::{Part, Point};
use crate::run::trace::ThreadId;

#[derive(Clone, Copy)]
pub struct Guess {
    pub variable: VariableId,
    pub point: Point,
    pub part: Part,
    pub time: u32,
    pub thread: ThreadId,
}

#[derive(Clone, Default)]
pub struct Guesses {
    /// In the order of their variables.
    pub all: Vec<Guess>,
    /// The objects in which a guess has chosen the place of an access, each with its index in `all`.
    pub places: FxHashSet<(ObjectId, usize)>,
    /// Whether the running call has read something that came from outside.
    pub has_met_input: bool,
    /// Whether it has read what the program itself has written, and a run has not followed.
    pub has_lost_track: bool,
}

impl Machine<'_> {
    /// For the running instruction.
    pub(super) fn guess(&mut self, ty: Type) -> Value {
        let variable = self.inputs.next_variable();
        let value = self.inputs.fresh(ty.bits(), Input::default());
        self.mark_guesses(variable, value);
        value
    }

    /// The variables of the value from `first` on are guesses.
    pub(super) fn mark_guesses(&mut self, first: VariableId, value: Value) {
        let (point, place) = (self.point(), self.place());
        let part = Part::Guess(place.function, place.value);
        let mut variables = self.inputs.variables_of(value);
        variables.sort_unstable();
        for variable in variables.into_iter().filter(|&variable| variable >= first) {
            self.guesses.all.push(Guess {
                variable,
                point,
                part,
                time: self.now,
                thread: self.me.id,
            });
            if self.plan.contrary.contains(&point) {
                self.inputs.make_contrary(variable, Contrary::Always);
            }
        }
    }

    /// The real result may keep two threads apart, as the slot of a pool does.
    pub(super) fn note_guessed_place(&mut self, pointer: Operand, object: ObjectId) {
        let address = self.get(pointer, Type::Pointer);
        if address.is_symbolic() {
            for variable in self.inputs.variables_of(address) {
                let index =
                    self.guesses.all.binary_search_by_key(&variable, |guess| guess.variable);
                self.guesses.places.extend(index.ok().map(|index| (object, index)));
            }
        }
    }

    /// The side that goes on, if the branch is such a check of guesses.
    pub(super) fn way_past_check(&self, terminator: &Terminator, value: Value) -> Option<BlockId> {
        let &Terminator::Branch { then, otherwise, .. } = terminator else { return None };
        if self.has_threads() || self.guesses.all.is_empty() || self.depends_on_input(value) {
            return None;
        }
        let guide = self.subject.guide(self.frame().function);
        match [then, otherwise].map(|to| guide.only_exits(self.frame().block, to)) {
            [true, false] => Some(otherwise),
            [false, true] => Some(then),
            _ => None,
        }
    }

    /// The program goes through a pointer whose place in its object is a guess, so what it finds there may be wrong.
    pub(super) fn note_guessed_pointer(&mut self, pointer: Value) {
        if !self.depends_on_input(pointer) {
            let place = self.place();
            self.note_shortened(Part::Guess(place.function, place.value));
        }
    }

    pub(super) fn depends_on_input(&self, value: Value) -> bool {
        let is_input = |variable: &VariableId| {
            self.guesses.all.binary_search_by_key(variable, |guess| guess.variable).is_err()
        };
        value.is_symbolic() && self.inputs.variables_of(value).iter().any(is_input)
    }

    /// Of a call that has not been worked out.
    pub(super) fn is_guess(&mut self, call: &Call<'_>) -> bool {
        match call.run.computes {
            Some(Routine::MakeUp) => true,
            Some(routine) if routine.is_determined() => {
                for &position in &call.model.reads {
                    self.text(call, position);
                }
                !self.guesses.has_met_input
                    && !call.values.iter().any(|&value| self.depends_on_input(value))
            }
            _ => self.guesses.has_lost_track,
        }
    }
}
