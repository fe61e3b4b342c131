//! Keeps the main thread on the route of its plan, until the spawn at the end of that.
//!
//! - A branch on an input in a function of the route takes a side from which the next call can be got to.
//! - If that call goes through a pointer that is an input, the pointer is to the next function.
//! - A run that can no longer get to the spawn ends.
//!
//! The calls beside the route are [detours](super::detours).

use std::cmp::Reverse;
use std::collections::VecDeque;

use canary_ir::{BlockId, CompareOp, Function, Operand, SymbolId, Table, Type, ValueId};
use canary_pointers::shape::Shape;

use super::{Flow, Frame, Machine, STOPPED};
use crate::run::point::Part;
use crate::run::routes::Progress;

/// How a block leads to the call of the route in its function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lead {
    Straight,
    /// Only by going round a loop.
    Round,
    Never,
}

#[derive(Clone, Default)]
pub struct Route {
    /// One for each of the main thread's outermost frames that is on the route. It is empty once the spawn has happened.
    legs: Vec<Leg>,
}

/// The way through one function, to its call of the route.
#[derive(Clone)]
struct Leg {
    goal: BlockId,
    leads: Table<BlockId, Lead>,
    /// In blocks.
    distances: Table<BlockId, u32>,
}

impl Leg {
    fn new(body: &Function, shape: &Shape, call: ValueId) -> Self {
        let goal = body.block_of(call);
        let mut leads: Table<BlockId, Lead> = body.blocks.ids().map(|_| Lead::Never).collect();
        let mut distances: Table<BlockId, u32> = body.blocks.ids().map(|_| u32::MAX).collect();
        let mut pending = VecDeque::from([(goal, Lead::Straight, 0)]);
        while let Some((block, lead, distance)) = pending.pop_front() {
            if lead < leads[block] {
                (leads[block], distances[block]) = (lead, distance.min(distances[block]));
                // Blocks stand in reverse postorder, so an edge from a later one goes round a loop.
                let by_edge = |&from: &BlockId| {
                    (from, if from < block { lead } else { Lead::Round }, distance + 1)
                };
                pending.extend(shape.predecessors[block].iter().map(by_edge));
            }
        }
        Self { goal, leads, distances }
    }
}

impl Machine<'_> {
    /// Whether the main thread is running, and has yet to get to the end of its route.
    #[inline]
    pub(super) fn is_on_the_way(&self) -> bool {
        !self.route.legs.is_empty() && self.me.id == 0
    }

    /// Whether the running function is one of the route.
    #[inline]
    pub(super) fn is_on_route(&self) -> bool {
        self.is_on_the_way() && self.me.frames.len() <= self.route.legs.len()
    }

    fn is_at_call_of_route(&self, depth: usize) -> bool {
        let Frame { function, next, .. } = self.me.frames[depth];
        depth < self.route.legs.len()
            && self.plan.route[depth] == Part::Call(function, ValueId(next))
    }

    /// The function that the running instruction has to call, if it is a call of the route.
    fn next_of_route(&self) -> Option<SymbolId> {
        let depth = self.me.frames.len() - 1;
        let is_due = self.is_on_route() && self.is_at_call_of_route(depth);
        if is_due { Some(self.plan.route.get(depth + 1)?.function()) } else { None }
    }

    /// A function has been entered. It is the next of the route if the last call of that has led to it.
    pub(super) fn note_leg(&mut self) {
        let (depth, Frame { function, body, shape, .. }) =
            (self.me.frames.len() - 1, *self.frame());
        let Some(&Part::Call(next, call)) = self.plan.route.get(depth) else { return };
        if self.me.id != 0 || (depth > 0 && self.route.legs.is_empty()) {
            return;
        }
        self.route.legs.truncate(depth);
        if next == function && (depth == 0 || self.is_at_call_of_route(depth - 1)) {
            self.route.legs.push(Leg::new(body, shape, call));
            self.note_progress(BlockId(0));
        }
    }

    fn note_progress(&mut self, block: BlockId) {
        let depth = self.me.frames.len() - 1;
        let progress = Progress::At(depth, Reverse(self.route.legs[depth].distances[block]));
        self.out.progress = self.out.progress.max(progress);
    }

    /// The running instruction has started a thread.
    pub(super) fn note_arrival(&mut self) {
        let depth = self.me.frames.len() - 1;
        if self.me.id == 0 && depth + 1 == self.plan.route.len() && self.is_at_call_of_route(depth)
        {
            self.route.legs.clear();
            self.out.progress = Progress::Arrived;
        }
    }

    /// Makes a pointer that is an input lead to the next function of the route. If a detour has
    /// looked up another function, the run ends.
    pub(super) fn aim_call(&mut self, pointer: Operand) -> Flow {
        if let Some(next) = self.next_of_route() {
            let (value, address) = (self.get(pointer, Type::Pointer), self.symbol_address(next));
            let is_next = self.inputs.compare(CompareOp::Eq, value, address.into(), 64);
            if !self.inputs.require(is_next, true) {
                self.blame_detours(|ty| ty == Type::Pointer);
                return Err(STOPPED);
            }
        }
        Ok(())
    }

    pub(super) fn continues_route(&self, callee: SymbolId) -> bool {
        self.next_of_route() == Some(callee)
    }

    /// For the side of a branch in a function of the route. Less is better.
    pub(super) fn lead_of(&self, to: BlockId) -> Lead {
        let (depth, Frame { shape, block, .. }) = (self.me.frames.len() - 1, *self.frame());
        let Leg { goal, leads, .. } = &self.route.legs[depth];
        // A loop that comes before the call gets its laps.
        let holds_call = |id| shape.loops[id].contains(*goal);
        match leads[to] {
            Lead::Never => Lead::Never,
            _ if !shape.innermost[block].is_some_and(holds_call) => Lead::Straight,
            _ if to <= block => Lead::Round,
            lead => lead,
        }
    }

    /// Ends the run if the branch has left the route. Another may do without one of the last detours.
    pub(super) fn keep_to_route(&mut self, to: BlockId) -> Flow {
        if self.lead_of(to) != Lead::Never {
            self.note_progress(to);
            return Ok(());
        }
        self.blame_detours(|_| true);
        Err(STOPPED)
    }
}
