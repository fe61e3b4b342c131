//! What a run with a route leaves out.
//!
//! Any call that is not on the route is a *detour*, unless it may order the threads that are running. A detour is run
//! for as long as it has nothing to guess, so allocations, locks and constant tables are real. At its first
//! guess, or where it would give up, the rest of it becomes a stub:
//!
//! ```c
//! void add_pattern(struct options *o, const char *text) {
//!     struct pattern *p = calloc(1, sizeof *p);      // run
//!     p->next = o->patterns;  o->patterns = p;       // run
//!     if (text[0] == '^') compile_anchored(p);       // a guess: from here on it is a stub
//! }
//! ```
//!
//! The search opens the detours that hide the end of a path, and refinement those that a fault leans on.

use canary_flow::Instruction;
use canary_ir::{Operand, SymbolId, Type};
use canary_pointers::points_to::{CellId, CloneId};
use canary_threads::abstract_threads::AbstractThreads;
use roaring::RoaringBitmap;

use super::branches::SURVIVAL_GAIN;
use super::calls::Allowance;
use super::{Flow, Frame, Machine, STOPPED};
use crate::run::inputs::{Trust, Value};
use crate::run::outcome::{Change, Flip};
use crate::run::point::{Part, Point};

/// How many of the last are blamed where a run leaves its route.
const BLAMED: usize = 4;

#[derive(Clone, Default)]
pub struct Detours {
    /// The abstract threads that may stand for those which the run has started.
    started: AbstractThreads,
    /// The cells of the locks that other threads than the main one have taken.
    workers_locks: RoaringBitmap,
    /// Those that have been run on what inputs or stubs have made up, and may have failed for that.
    suspects: Vec<(Instruction, Point)>,
    /// The stubs of calls that could have started threads, or set counts.
    pub skipped_set_ups: Vec<Part>,
}

impl Machine<'_> {
    #[inline]
    pub(super) fn has_route(&self) -> bool {
        !self.plan.route.is_empty()
    }

    /// The depth of the frame that the detour under way has begun with, and its allowance.
    fn detour(&self) -> Option<(usize, Allowance)> {
        let of_frame = |(depth, frame): (usize, &Frame<'_>)| {
            Some((depth, frame.allowance.filter(|own| own.is_set_up)?))
        };
        self.me.frames.iter().enumerate().find_map(of_frame)
    }

    pub(super) fn is_detour(&self, callee: SymbolId, clone: Option<CloneId>) -> bool {
        let (subject, true, Some(clone)) = (self.subject, self.has_route(), clone) else {
            return false;
        };
        let may_order = || {
            let joins = subject.analysis.summaries.of(clone).joins;
            subject.effects.signals(clone) || !(joins & self.detours.started).is_empty()
        };
        !self.frame().body.is_library
            && !subject.code.function(callee).is_library
            && subject.analysis.pointers.to.wrapper(callee).is_none()
            && subject.effects.returns(callee)
            && (self.unjoined == 0 || !may_order())
            && self.detour().is_none()
    }

    /// None of the calls under way may become a stub now.
    pub(super) fn keep_detours(&mut self) {
        if self.has_route() {
            for frame in &mut self.me.frames {
                (frame.allowance, frame.deadline) = (None, u32::MAX);
            }
        }
    }

    pub(super) fn note_started(&mut self, entry: SymbolId) {
        if self.has_route() {
            let to = &self.subject.analysis.pointers.to;
            let own = to
                .abstract_threads
                .iter()
                .filter(|(_, abstract_thread)| to.clones[abstract_thread.entry].function == entry);
            self.detours.started |= own.map(|(id, _)| AbstractThreads::of(id)).collect();
            self.keep_detours();
        }
    }

    /// The running instruction is about to call one.
    pub(super) fn note_detour(&mut self) {
        if self.is_on_the_way() && !self.stubs.all().is_empty() {
            self.detours.suspects.push((self.place().instruction(), self.point()));
        }
    }

    /// A branch is about to go by the value. If that takes a guess, the detour that it is in becomes a stub.
    #[inline(never)]
    pub(super) fn end_detour_at_guess(&mut self, value: Value) -> Flow {
        let Some((depth, allowance)) = self.detour() else { return Ok(()) };
        let to = &self.subject.analysis.pointers.to;
        if self.me.frames[depth..].iter().any(|frame| to.wrapper(frame.function).is_some()) {
            return Ok(());
        }
        match self.inputs.trust(value) {
            Some(Trust::Guess | Trust::Leaning) if self.may_abandon(allowance) => {
                self.abandon(depth, allowance)
            }
            _ => Ok(()),
        }
    }

    /// A function that never returns is about to be called. After so much has been left out, a fatal
    /// error in a detour or in a thread most likely comes from what stubs have made up.
    pub(super) fn avoid_giving_up(&mut self, callee: Option<CloneId>) -> Flow {
        let is_fatal = |clone: CloneId| self.subject.analysis.summaries.fatal.contains(clone.0);
        match self.detour() {
            Some((depth, allowance)) if self.may_abandon(allowance) => {
                self.abandon(depth, allowance)
            }
            _ if self.me.id != 0 && callee.is_some_and(is_fatal) => Err(STOPPED),
            _ => Ok(()),
        }
    }

    pub(super) fn note_skipped_set_up(&mut self, part: Part, callee: CloneId) {
        if self.has_route() && self.subject.effects.sets_up(callee) {
            self.detours.skipped_set_ups.push(part);
        }
    }

    pub(super) fn note_workers_lock(&mut self, pointer: Operand) {
        if self.has_route() && self.me.id != 0 {
            let to = &self.subject.analysis.pointers.to;
            let cells = self
                .frame()
                .clone
                .map(|clone| to.of(clone, pointer))
                .filter(|cells| !cells.is_empty());
            self.detours
                .workers_locks
                .extend(cells.unwrap_or(&[CellId::ANYTHING]).iter().map(|cell| cell.0));
        }
    }

    /// Whether the result of a guarded stub may come from another thread. In a large program nearly every call may take
    /// some lock, so a detour of the main thread counts only if a worker has taken that one too.
    pub(super) fn may_have_heard(&self, stub: u32) -> bool {
        let (stub, taken) = (self.stubs.get(stub), &self.detours.workers_locks);
        let is_shared = |clone| {
            let own = &self.subject.analysis.summaries.of(clone).synchronises;
            taken.contains(CellId::ANYTHING.0) || !own.is_disjoint(taken)
        };
        !self.has_route()
            || stub.thread != 0
            || stub.is_under_lock
            || stub.locker.is_some_and(is_shared)
    }

    /// Offers to make stubs of the last detours with such a result, from their starts.
    pub(super) fn blame_detours(&mut self, is_meant: impl Fn(Type) -> bool) {
        let code = self.subject.code;
        let suspects = self
            .detours
            .suspects
            .iter()
            .rev()
            .filter(|((function, call), _)| is_meant(code.function(*function).insts[*call].ty));
        for (&(call, point), distance) in suspects.take(BLAMED).zip(1..) {
            let (change, edge) = (Change::Skip(point), self.subject.stub_edge(call));
            self.out.flips.push(Flip { change, edge, gain: SURVIVAL_GAIN, distance, since: 0 });
        }
    }
}
