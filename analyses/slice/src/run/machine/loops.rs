//! Keeps loops short.
//!
//! A loop that does not order threads becomes a stub once it has cost too much: what it writes and
//! what it counts are then inputs, and the run leaves it. A loop that reads one input after another,
//! as that over a program's options does, is a stub from its first branch on one. A long counted loop that does
//! order threads is only left early. That is presumed to be harmless if its last iteration has received
//! nothing from another thread, as when it only submits work. Otherwise it may be how the thread waits, and
//! refinement has to run it in full before a fault counts.

use canary_ir::{BinaryOp, BlockId, Id, Op, Operand, Terminator};
use canary_pointers::shape::LoopId;

use super::{Flow, Frame, Machine, Stop};
use crate::run::costly::Cost;
use crate::run::effects::Reach;
use crate::run::inputs::{Input, Trust, Value, VariableId};
use crate::run::memory::UNSET;
use crate::run::point::Part;
use crate::run::scheduler::Status;
use crate::run::trace::CallId;

/// An iteration with more choices is taken to parse its input.
const MOST_CHOICES_IN_A_LAP: u32 = 12;
/// So is one with this many, if it goes on by an input that it has just read.
const CHOICES_OF_A_PARSER: u32 = 3;
/// A loop that orders threads runs for this many laps at least.
const FEWEST_LAPS: u32 = 3;
/// After so many steps, its counters are watched.
const LONG_LOOP: u32 = 5_000;
/// How often the iterations of a loop are skipped, if that does not end it.
const MOST_SKIPS: u8 = 4;

/// A loop that other runs have seen to parse, and that has not yet met an input in this one.
#[derive(Clone, Copy)]
pub struct Parser {
    /// Of its frame.
    depth: usize,
    call: CallId,
    id: LoopId,
    /// How many the thread held at its start.
    locks: usize,
}

/// How far one activation of a loop has got.
#[derive(Clone, Copy, Default)]
pub struct Lap {
    count: u32,
    skips: u8,
    /// Whether an input that was made in the same iteration has decided that it goes on.
    reads_inputs: bool,
    /// How many iterations in a row have got to no new code.
    stale: u32,
    /// Whether the last has received nothing from another thread.
    is_quiet: bool,
    /// The cost of the thread as the loop was entered.
    first_cost: u32,
    /// When it was entered, or has last started or joined a thread.
    first_time: u32,
    /// The thread and the run as this iteration began.
    time: u32,
    spawns_and_joins: u32,
    cost: u32,
    stores: u32,
    choices: u32,
    receipts: u32,
    variable: Option<VariableId>,
}

impl Machine<'_> {
    #[inline]
    fn lap(&mut self, id: LoopId) -> &mut Lap {
        let first = self.frame().laps;
        &mut self.me.laps[first + id.index()]
    }

    #[inline]
    fn begin_lap(&mut self, id: LoopId, lap: Lap) {
        *self.lap(id) = Lap {
            time: self.now,
            cost: self.me.cost,
            stores: self.me.stores,
            receipts: self.me.receipts,
            spawns_and_joins: self.me.spawns_and_joins,
            choices: self.branches.choices_made(),
            variable: Some(self.inputs.next_variable()),
            ..lap
        };
    }

    fn cost_of_loop(&self, id: LoopId) -> Option<Cost> {
        self.cost_of(Part::Loop(self.frame().function, id))
    }

    pub(super) fn enter_loop(&mut self, id: LoopId) {
        self.begin_lap(
            id,
            Lap { first_cost: self.me.cost, first_time: self.now, ..Lap::default() },
        );
        if self.cost_of_loop(id) == Some(Cost::Parses)
            && self.may_skip(id)
            && self.parser_under_way().is_none()
        {
            let (depth, call, locks) =
                (self.me.frames.len(), self.frame().call, self.me.locks.len());
            self.me.parser_loop = Some(Parser { depth, call, id, locks });
        }
    }

    fn parser_under_way(&self) -> Option<Parser> {
        self.me.parser_loop.filter(|parser| {
            self.me.frames.get(parser.depth - 1).is_some_and(|frame| {
                frame.call == parser.call && frame.shape.loops[parser.id].contains(frame.block)
            })
        })
    }

    /// A branch is about to go by the value. If that is an input, a parser around it starts again as a stub.
    #[inline(never)]
    pub(super) fn skip_parser(&mut self, value: Value) -> Flow {
        let Some(Parser { depth, id, locks, .. }) = self.parser_under_way() else { return Ok(()) };
        if locks != self.me.locks.len() || self.inputs.trust(value).is_none() {
            return Ok(());
        }
        self.me.parser_loop = None;
        if let Some(callee) = self.me.frames.get(depth) {
            self.me.slots.truncate(callee.slots);
        }
        self.drop_frames(depth);
        self.skip_iterations(id, Cost::Parses);
        let frame = self.frame_mut();
        let (body, header) = (frame.body, frame.shape.loops[id].header);
        let phis =
            body.blocks[header].values().take_while(|&value| matches!(body.op(value), Op::Phi(_)));
        (frame.block, frame.next) = (header, body.blocks[header].start + phis.count() as u32);
        let lap = *self.lap(id);
        self.begin_lap(id, lap);
        Err(Stop::Moved)
    }

    pub(super) fn go_round(&mut self, id: LoopId, has_changed: bool) -> Flow {
        let last = *self.lap(id);
        self.begin_lap(id, Lap { count: last.count + 1, ..last });
        let choices = self.branches.choices_made() - last.choices;
        if self.has_threads() && !has_changed && last.stores == self.me.stores && choices == 0 {
            // Only another thread can end this loop, so its cost must not make a stub of it.
            self.me.cost = last.cost.min(self.me.cost);
            self.lap(id).cost = self.me.cost;
            return Err(Stop::Yields(Status::Resting(self.nap())));
        }
        let spent = self.me.cost.saturating_sub(last.first_cost);
        let is_spent = || {
            spent > self.fuel(Reach::Numbers)
                && self.reach_of_loop(id).is_some_and(|reach| spent > self.fuel(reach))
        };
        // A lap that has synchronised with other threads may have handed something over.
        let is_busy = choices > MOST_CHOICES_IN_A_LAP && self.me.synchronised < last.time;
        if last.reads_inputs || is_busy {
            self.skip_iterations(id, Cost::Parses);
        } else if last.skips > 0
            || (last.count == 0 && self.cost_of_loop(id).is_some())
            || is_spent()
        {
            self.skip_iterations(id, Cost::Long);
        }
        if last.spawns_and_joins != self.me.spawns_and_joins {
            self.lap(id).first_time = self.now;
        } else if self.now - last.first_time > LONG_LOOP
            && self.reach_of_loop(id) == Some(Reach::Threads)
        {
            self.hurry(id, last);
        }
        Ok(())
    }

    /// A loop that orders threads and gets to no new code has its counters jump, and is left if that does not help.
    fn hurry(&mut self, id: LoopId, last: Lap) {
        self.me.watches_counters = true;
        let is_stale = last.count + 1 >= FEWEST_LAPS
            && self.progress < last.time
            && self.now - last.first_time > self.plan.patience / 5;
        let stale = if is_stale { last.stale + 1 } else { 0 };
        self.lap(id).stale = stale;
        if self.plan.opened.contains(&Part::Loop(self.frame().function, id)) || stale == 0 {
            return;
        }
        let (has_jumped, is_quiet) =
            (stale == 1 && self.jump_counters(last.first_time), last.receipts == self.me.receipts);
        if !is_quiet {
            // With the others kept back, a lap receives something only if the loop is there to do so.
            self.me.runs_alone_until = self.now + 2 * (self.now - last.time).min(LONG_LOOP * 4);
        }
        if !has_jumped && (is_quiet || stale > FEWEST_LAPS) {
            self.lap(id).is_quiet = is_quiet;
            self.frame_mut().shortens = Some(id);
        }
    }

    fn reach_of_loop(&self, id: LoopId) -> Option<Reach> {
        Some(self.subject.effects.of_loop(self.frame().clone?, id))
    }

    fn may_skip(&self, id: LoopId) -> bool {
        !self.plan.opened.contains(&Part::Loop(self.frame().function, id))
            && self.reach_of_loop(id).is_some_and(|reach| reach < Reach::Threads)
    }

    /// Makes a stub of the rest of the loop, and has later runs do so too.
    fn skip_iterations(&mut self, id: LoopId, cost: Cost) {
        let Frame { function, clone, body, shape, .. } = *self.frame();
        let (part, Some(clone)) = (Part::Loop(function, id), clone) else { return };
        if self.lap(id).skips >= MOST_SKIPS || !self.may_skip(id) {
            return;
        }
        let stub = self.pass_stub(part, clone);
        self.out.costly.insert(part, self.frame().point, cost);
        let header = body.blocks[shape.loops[id].header].values();
        for value in header.take_while(|&value| matches!(body.op(value), Op::Phi(_))) {
            let (register, variable) = (self.base + value.index(), self.inputs.next_variable());
            let first = self.inputs.current(self.me.registers[register]);
            let input = Input { first, trust: Trust::Usual, stub, range: None };
            self.me.registers[register] = match first {
                UNSET => self.unknown(body.insts[value].ty, Input { stub, ..Input::default() }),
                _ => self.inputs.fresh(body.insts[value].ty.bits(), input),
            };
            // What a loop that goes by inputs finds is up to those.
            if cost == Cost::Long {
                self.note_answer(stub, variable);
            }
        }
        self.me.cost = self.me.cost.min(self.lap(id).first_cost + 50);
        self.lap(id).skips += 1;
    }

    /// The innermost loop around a branch on that value, and how many more laps it is to have.
    pub(super) fn loop_around(&mut self, block: BlockId, value: Value) -> Option<(LoopId, i64)> {
        let id = self.frame().shape.innermost[block]?;
        let (guide, newest) =
            (self.subject.guide(self.frame().function), self.inputs.newest_variable(value));
        let (laps, lap) = (self.plan.laps, self.lap(id));
        lap.reads_inputs |= newest >= lap.variable && guide.ends_loop(block, id);
        let lap = *lap;
        // A lap that parses often fails, and then never gets round.
        let part = Part::Loop(self.frame().function, id);
        if lap.reads_inputs
            && self.branches.choices_made() - lap.choices == CHOICES_OF_A_PARSER
            && self.may_skip(id)
        {
            self.out.costly.insert(part, self.frame().point, Cost::Parses);
        }
        Some((
            id,
            if lap.skips > 0 {
                1 - i64::from(lap.skips) * 2
            } else {
                i64::from(laps) - i64::from(lap.count)
            },
        ))
    }

    /// A loop that is a stub is presumed to end, and so to have left the value that ends it.
    pub(super) fn note_loop_exit(&mut self, id: LoopId, to: BlockId, value: Value) {
        let (Frame { function, block, .. }, stub) = (*self.frame(), self.inputs.stub_of(value));
        let is_own = stub > 0 && self.stubs.get(stub).part == Part::Loop(function, id);
        if is_own && self.subject.guide(function).leaves(block, to, id) {
            self.inputs.settle(value, stub);
        }
    }

    /// The way out, if this branch compares the loop's counter with its bound.
    pub(super) fn shorten(&mut self, id: LoopId, terminator: &Terminator) -> Option<BlockId> {
        let Frame { function, body, shape, block, .. } = *self.frame();
        let (own, guide) = (&shape.loops[id], self.subject.guide(function));
        let &Op::Compare { left, right, .. } = body.definition(terminator.condition()?)? else {
            return None;
        };
        let counts = |phi: Operand| {
            let steps = |next| matches!(body.definition(next), Some(&Op::Binary { op: BinaryOp::Add | BinaryOp::Sub, left, right: Operand::Int(_) }) if left == phi);
            matches!(body.definition(phi), Some(Op::Phi(incoming)) if incoming.iter().any(|edge| steps(edge.1)))
                && phi.value().is_some_and(|phi| body.block_of(phi) == own.header)
        };
        let is_bound =
            |bound: Operand| bound.value().is_none_or(|bound| !own.contains(body.block_of(bound)));
        let is_counted = shape.innermost[block] == Some(id)
            && ((counts(left) && is_bound(right)) || (counts(right) && is_bound(left)));
        let exit = terminator.successors().find(|&to| is_counted && guide.leaves(block, to, id))?;
        self.frame_mut().shortens = None;
        if !self.lap(id).is_quiet {
            self.note_shortened(Part::Loop(function, id));
        }
        self.out.shortened.push(Part::Loop(function, id));
        Some(exit)
    }
}
