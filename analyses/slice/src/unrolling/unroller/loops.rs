//! Unrolls a loop to a few iterations, such that the code after it stays reachable.
//!
//! A loop whose test is on constants, and which ends soon, is unrolled fully. Any other keeps its
//! first iterations, then an arbitrary one, and then the way out of its last one. Before each of
//! those two it may skip iterations, and then forgets what they would have written.

use canary_ir::{BinaryOp, BlockId, Language, Op, Operand, Type, ValueId};
use canary_solve::{Arith, Bounds, Term};
use smallvec::SmallVec;

use super::skipped::Skip;
use super::unknown::{Hint, Key};
use super::{Arrival, Frame, Unroller, Values};
use crate::unrolling::paths::PathId;
use crate::unrolling::{Detail, Doubt, Meaning, Place};
use canary_pointers::points_to::Site;
use canary_pointers::shape::{Loop, LoopId};

/// The most iterations and instructions of a loop that is unrolled fully.
const MOST_TRIPS: u64 = 10;
const MOST_UNROLLED_STEPS: usize = 6000;

/// The numbers that name the places of the last two iterations.
const ARBITRARY: u32 = u32::MAX - 1;
const LAST: u32 = u32::MAX;

pub struct ActiveLoop {
    pub id: LoopId,
    /// The arrivals at the header for the next iteration.
    pub again: Vec<Arrival>,
    /// How far apart the two constants were on which this iteration stayed in the loop.
    distance: Option<u64>,
    /// The condition on which this iteration may leave the loop.
    may_leave: Term,
    is_open: bool,
    /// Each way out, with the values that are used after the loop.
    exits: Vec<(PathId, SmallVec<[Option<Term>; 4]>)>,
}

impl<'a> Unroller<'a> {
    /// How many first iterations are kept, and whether an arbitrary one follows them.
    fn iterations(&self) -> (u32, bool) {
        match (self.detail, self.at.open_loops) {
            (Detail::Full, 0) => (2, true),
            (Detail::Full, 1) | (Detail::Brief, 0) => (1, true),
            _ => (1, false),
        }
    }

    pub(super) fn unroll_loop(&mut self, frame: &mut Frame<'a>, id: LoopId) {
        let (shape, (kept, has_arbitrary)) = (&frame.shape.loops[id], self.iterations());
        let (first_write, first_step) = (self.memory.next_write(), self.at.steps);
        let entering = std::mem::take(&mut frame.pending[shape.header]);
        frame.loops.push(ActiveLoop {
            id,
            again: entering,
            distance: None,
            may_leave: Term::TRUE,
            is_open: false,
            exits: Vec::new(),
        });
        let (mut count, mut previous, mut is_stateless) = (0, None, false);
        while self.iteration(frame, count, &shape.blocks, Term::TRUE) {
            count += 1;
            let has_phis = !top(frame).again[0].values.is_empty();
            is_stateless = !has_phis && !self.has_written_since(first_write);
            let distance = top(frame).distance;
            let cost = (self.at.steps - first_step) / count as usize;
            let ends_soon =
                distance.is_some_and(|distance| self.ends_soon(count, distance, previous, cost));
            if is_stateless || (count >= kept && !ends_soon) {
                break;
            }
            previous = distance;
        }
        if has_arbitrary && !is_stateless {
            let skips = self.skip_iterations(frame, ARBITRARY, first_write, true);
            let (is_exact, outer) = (
                self.unrolling.terms.not(skips),
                std::mem::replace(&mut self.at.is_arbitrary, true),
            );
            self.iteration(frame, ARBITRARY, &shape.blocks, is_exact);
            self.at.is_arbitrary = outer;
        }
        if !shape.leaving.is_empty() {
            if !is_stateless {
                self.skip_iterations(frame, LAST, first_write, !has_arbitrary);
            }
            self.iteration(frame, LAST, &shape.leaving, Term::TRUE);
        }
        shape.blocks.iter().for_each(|&block| frame.pending[block].clear());
        let exits = frame.loops.pop().map(|active| active.exits).unwrap_or_default();
        self.merge_live_out(frame, shape, &exits);
    }

    fn ends_soon(&self, done: u32, distance: u64, previous: Option<u64>, cost: usize) -> bool {
        let left =
            distance / previous.map_or(1, |previous| previous.saturating_sub(distance).max(1));
        let trips = u64::from(done).saturating_add(left.saturating_sub(1));
        u64::from(done) <= MOST_TRIPS
            && trips <= MOST_TRIPS
            && cost * trips as usize <= MOST_UNROLLED_STEPS
    }

    /// Unrolls one iteration, and says whether it may go round again.
    fn iteration(
        &mut self,
        frame: &mut Frame<'a>,
        number: u32,
        blocks: &[BlockId],
        may_leave: Term,
    ) -> bool {
        let (outer, active) = (self.at.place, top(frame));
        let id = active.id;
        (active.distance, active.may_leave, active.is_open) = (None, may_leave, true);
        let arrivals = std::mem::take(&mut active.again);
        frame.pending[frame.shape.loops[id].header] = arrivals;
        self.at.place = self.unrolling.places.intern(Place::Iteration(outer, id, number));
        self.at.open_loops += 1;
        self.blocks(frame, blocks.iter().copied(), Some(id));
        self.at.open_loops -= usize::from(top(frame).is_open);
        self.at.place = outer;
        !top(frame).again.is_empty()
    }

    /// Notes a branch that keeps the innermost loop going because of constants.
    pub(super) fn note_exit_test(
        &mut self,
        frame: &mut Frame<'a>,
        block: BlockId,
        condition: Operand,
        holds: Term,
    ) {
        let Some(shape) = frame.loops.last().map(|active| &frame.shape.loops[active.id]) else {
            return;
        };
        let leaves = |to| !shape.contains(to) && !frame.shape.is_doomed[to];
        let is_variant = |operand: Operand| {
            operand.value().is_some_and(|value| shape.contains(frame.body.block_of(value)))
        };
        if self.unrolling.terms.as_constant(holds).is_none()
            || !frame.body.blocks[block].terminator.successors().any(leaves)
        {
            return;
        }
        let distance = match frame.body.definition(condition) {
            Some(&Op::Compare { left, right, .. }) if !is_variant(left) && !is_variant(right) => {
                return;
            }
            Some(&Op::Compare { left, right, ty, .. }) => {
                let [left, right] = [left, right].map(|operand| self.operand(frame, operand, ty));
                let [from, to] = [left, right].map(|side| {
                    self.unrolling.regions.address(&self.unrolling.terms, side).map(|at| at.region)
                });
                // The end of a list is at no distance that can be told.
                if from == to {
                    self.unrolling
                        .terms
                        .bounds(left)
                        .low
                        .abs_diff(self.unrolling.terms.bounds(right).low)
                } else {
                    1
                }
            }
            _ => 1,
        };
        let active = top(frame);
        // A test of a result that is always the same says nothing about the end of the loop.
        active.distance = active.distance.max(Some(distance));
        if distance <= MOST_TRIPS && std::mem::take(&mut active.is_open) {
            self.at.open_loops -= 1;
        }
    }

    pub(super) fn leave_loops(&mut self, frame: &mut Frame<'a>, from: BlockId, to: BlockId) {
        let left = frame
            .loops
            .iter()
            .rev()
            .take_while(|active| !frame.shape.loops[active.id].contains(to))
            .count();
        let inner = frame.loops.len() - left;
        frame.loops[inner..].iter().for_each(|active| self.assume(active.may_leave));
        let Some(state) = self.at.state else { return };
        for active in &mut frame.loops[inner..] {
            let is_defined = |value| frame.shape.dominates(frame.body.block_of(value), from);
            let values = frame.shape.loops[active.id]
                .live_out
                .iter()
                .map(|&v| if is_defined(v) { frame.values[v] } else { None });
            active.exits.push((state.path, values.collect()));
        }
    }

    fn merge_live_out(
        &mut self,
        frame: &mut Frame<'a>,
        shape: &Loop,
        exits: &[(PathId, SmallVec<[Option<Term>; 4]>)],
    ) {
        if shape.live_out.is_empty() {
            return;
        }
        let paths: Vec<PathId> = exits.iter().map(|exit| exit.0).collect();
        let (_, conditions) = self.unrolling.paths.distinguish(&mut self.unrolling.terms, &paths);
        for (index, &value) in shape.live_out.iter().enumerate() {
            let arms: Vec<_> = conditions
                .iter()
                .zip(exits)
                .filter_map(|(&when, exit)| Some((when, exit.1[index]?)))
                .collect();
            frame.values[value] = (!arms.is_empty()).then(|| self.unrolling.terms.choice(&arms));
        }
    }

    /// Lets the loop skip any number of iterations, and gives the condition that it skips some.
    fn skip_iterations(
        &mut self,
        frame: &mut Frame<'a>,
        number: u32,
        first_write: usize,
        fills: bool,
    ) -> Term {
        let (outer, id) = (self.at.place, top(frame).id);
        let shape = &frame.shape.loops[id];
        let current = self.merge(std::mem::take(&mut top(frame).again));
        if self.at.state.is_none() {
            return Term::FALSE;
        }
        self.at.place = self.unrolling.places.intern(Place::Iteration(outer, id, number));
        let skips = self.variable(Key::Skips(self.at.place), 1);
        let (mut values, mut trips) = (Values::new(), None);
        for (phi, now) in frame.body.blocks[shape.header].values().zip(current) {
            self.at.site = Site { clone: frame.clone, value: phi };
            let (value, count) = self.advance(frame, shape, phi, now, skips);
            values.push(value);
            trips = trips.or(count);
        }
        let last = self.unrolling.places.intern(Place::Iteration(outer, id, LAST));
        let skips_later = self.variable(Key::Skips(last), 1);
        let skips_any = self.unrolling.terms.or(skips, skips_later);
        self.forget_writes(first_write, Skip { skips, trips, fills: fills.then_some(skips_any) });
        if fills && number == LAST {
            self.forget_unset(frame.clone, id, skips);
        }
        self.at.place = outer;
        top(frame).again.extend(self.at.state.map(|state| Arrival { state, values }));
        skips
    }

    /// What a phi of the header may be after the skipped iterations, and their number if it counts them.
    fn advance(
        &mut self,
        frame: &Frame<'a>,
        shape: &Loop,
        phi: ValueId,
        now: Term,
        skips: Term,
    ) -> (Term, Option<Term>) {
        let ty = frame.body.insts[phi].ty;
        let Op::Phi(incoming) = frame.body.op(phi) else { return (now, None) };
        let carried: Vec<Operand> =
            incoming.iter().filter(|edge| shape.contains(edge.0)).map(|edge| edge.1).collect();
        if let Some(step) = step_of(frame, phi, &carried)
            && ty.bits() >= 32
        {
            let high = (1 << if ty.bits() == 64 { 40 } else { 29 }) / step.saturating_abs();
            let count = self.bounded_variable(self.here(1), ty.bits(), Bounds { low: 0, high });
            let terms = &mut self.unrolling.terms;
            let (zero, step) =
                (terms.constant(ty.bits(), 0), terms.constant(ty.bits(), step.cast_unsigned()));
            let (is_none, moved) = (terms.equal(count, zero), terms.arith(Arith::Mul, count, step));
            self.unrolling
                .meanings
                .insert(count, Meaning::Bound(terms.arith(Arith::Xor, is_none, skips)));
            let value = if ty == Type::Pointer {
                self.displace(now, moved)
            } else {
                self.unrolling.terms.arith(Arith::Add, now, moved)
            };
            return (value, Some(count));
        }
        if is_flag(frame, shape, &carried) {
            return (now, None);
        }
        let unknown = self.unknown(self.here(1), Hint::of(self.at.site, ty));
        self.unrolling.forgotten.insert(unknown);
        // The other phis and the memory may not fit with just any value.
        let is_lost = self.doubt(self.here(2), Doubt::ForgottenCounter);
        let changes = self.unrolling.terms.and(skips, is_lost);
        (self.unrolling.terms.select(changes, unknown, now), None)
    }
}

fn top<'f>(frame: &'f mut Frame<'_>) -> &'f mut ActiveLoop {
    frame.loops.last_mut().expect("a loop is being unrolled")
}

/// The constant that every iteration adds to the phi.
fn step_of(frame: &Frame<'_>, phi: ValueId, carried: &[Operand]) -> Option<i64> {
    let (this, bits) = (Operand::Value(phi), frame.body.insts[phi].ty.bits());
    let step = match *frame.body.definition(*carried.first()?)? {
        Op::Binary { op: BinaryOp::Add, left, right: Operand::Int(by) } if left == this => {
            canary_solve::sign_extend(by, bits)
        }
        Op::Binary { op: BinaryOp::Sub, left, right: Operand::Int(by) } if left == this => {
            canary_solve::sign_extend(by, bits).wrapping_neg()
        }
        Op::Offset(ref offset) if offset.base == this && offset.indices.is_empty() => offset.bytes,
        _ => return None,
    };
    Some(step).filter(|&step| step != 0 && carried.iter().all(|&other| other == carried[0]))
}

/// Whether the loop only ever sets the phi to values from outside, which the kept iterations show.
fn is_flag(frame: &Frame<'_>, shape: &Loop, carried: &[Operand]) -> bool {
    let is_outside = |operand: Operand| {
        operand.value().is_none_or(|value| !shape.contains(frame.body.block_of(value)))
    };
    let (mut pending, mut seen) = (carried.to_vec(), Vec::new());
    while let Some(operand) = pending.pop() {
        let Some(value) = operand
            .value()
            .filter(|&v| shape.contains(frame.body.block_of(v)) && !seen.contains(&v))
        else {
            continue;
        };
        seen.push(value);
        match frame.body.op(value) {
            Op::Phi(incoming) => pending.extend(incoming.iter().map(|edge| edge.1)),
            Op::Select { then, otherwise, .. } => pending.extend([then, otherwise]),
            // Simplifying Rust moves the load of a variable to the end of the iteration before.
            &Op::Load { address, .. }
                if frame.body.language == Language::Rust
                    && is_outside(frame.body.base_of(address)) => {}
            _ => return false,
        }
    }
    true
}
