//! Branches, and the abstraction of code that has no events (3.4.2).
//!
//! ```c
//! while (*text && *text != wanted) text++;    // how often is not known
//! if (*text) { lock(&m); matches++; unlock(&m); }
//! ```
//!
//! The thesis has its user write an abstraction of such a loop. Here, the loop's variables and all that it may
//! write become unknown, and it is run once more from there. That stands for any later time round, so only the
//! ways out of it are followed. A function that has too many paths is passed in the same way.

use canary_ir::{BlockId, CompareOp, Op, Operand, Terminator, Type, ValueId};
use canary_pointers::shape::LoopId;
use rustc_hash::FxHashMap;

use super::{Halt, Name, Sliced};
use crate::machine::{Flow, Frame, Stop, Value};

/// A loop is abstracted after so many times round, and all code with no events after so many steps or choices.
const MOST_LAPS: u32 = 40;
const MOST_STEPS: u64 = 50_000;
const MOST_CHOICES: usize = 3;

#[derive(Clone, Copy, Default)]
struct Visit {
    laps: u32,
    /// How many choices the path had made when the loop began.
    choices: usize,
    is_abstract: bool,
}

/// What a thread has done since its last event.
#[derive(Default)]
pub struct Progress {
    pub stops_at_loops: bool,
    pub is_slow: bool,
    /// The choices that count for no abstraction.
    set_up_choices: usize,
    /// By the depth of each loop's frame.
    visits: FxHashMap<(usize, LoopId), Visit>,
}

impl Progress {
    /// A new frame at that depth is in none of the loops of the last.
    pub fn enter(&mut self, depth: usize) {
        self.visits.retain(|key, _| key.0 < depth);
    }
}

impl<'p> Sliced<'_, 'p> {
    pub(super) fn terminator(&mut self, terminator: &'p Terminator) -> Flow<Option<Halt>> {
        let Frame { function, block, .. } = *self.machine.frame();
        let target = match *terminator {
            Terminator::Jump(target) | Terminator::Invoke { normal: target, .. } => target,
            Terminator::Branch { .. } | Terminator::Switch { .. }
                if !self.relevance.is_decided(function, block) =>
            {
                self.progress.is_slow |= self.relevance.is_slow_branch(function, block);
                self.relevance.shortest_way(function, terminator).expect("a branch has successors")
            }
            Terminator::Branch { condition, then, otherwise } => {
                let condition = self.operand(condition, Type::Int(1));
                if self.is_counted_set_up(condition) {
                    self.progress.set_up_choices += 1;
                } else {
                    let is_open = self.is_open(condition);
                    self.abstract_before_branch(is_open)?;
                }
                if self.holds(condition) { then } else { otherwise }
            }
            Terminator::Switch { value, ty, ref cases, default } => {
                let value = self.operand(value, ty);
                self.abstract_before_branch(value.is_symbolic())?;
                let is_taken = |case: &&(u64, BlockId)| {
                    let is_equal =
                        self.machine.compare(CompareOp::Eq, value, case.0.into(), ty.bits());
                    self.holds(is_equal)
                };
                cases.iter().find(is_taken).map_or(default, |case| case.1)
            }
            _ => return self.machine.terminator(terminator).map(|()| None),
        };
        self.go_to(target)
    }

    fn choices_made(&self) -> usize {
        self.choices.made() - self.progress.set_up_choices
    }

    /// Whether the branch is the test of a counter, in one of the first laps of a loop that sets up what events depend
    /// on. Before there are threads, such a loop mostly goes round once for each, and so its paths part in any case:
    ///
    /// ```c
    /// for (int i = 0; i < threads; i++) sem_init(&forks[i], 0, 1);
    /// ```
    fn is_counted_set_up(&mut self, condition: Value) -> bool {
        let (Frame { function, block, body, .. }, depth) =
            (*self.machine.frame(), self.machine.me.frames.len());
        let shape = self.machine.image.code.shape(function);
        let Some(id) = shape.innermost[block].filter(|&id| shape.loops[id].header == block) else {
            return false;
        };
        let is_counter = |this: &mut Self, operand| {
            matches!(body.definition(body.base_of(operand)), Some(Op::Phi(_) | Op::Cast { .. }))
                && !this.machine.get(operand).is_symbolic()
        };
        let Some(&Op::Compare { left, right, .. }) =
            body.blocks[block].terminator.condition().and_then(|operand| body.definition(operand))
        else {
            return false;
        };
        let facts = self.relevance.of_loop(function, id);
        !self.machine.state.has_threads
            && facts.writes_slice
            && !facts.effects.has_events
            && self.progress.set_up_choices < 2 * self.most_threads
            && self
                .progress
                .visits
                .get(&(depth, id))
                .is_some_and(|visit| !visit.is_abstract && visit.laps as usize <= self.most_threads)
            && (is_counter(self, left) || is_counter(self, right))
            && self.is_open(condition)
    }

    fn is_long(&self) -> bool {
        self.machine.state.steps > MOST_STEPS
    }

    fn abstract_before_branch(&mut self, is_unknown: bool) -> Flow {
        let (Frame { function, block, .. }, frames) =
            (*self.machine.frame(), &self.machine.me.frames);
        if self.is_long() || (is_unknown && self.choices_made() >= MOST_CHOICES) {
            let has_events =
                |frame: &Frame<'_>| self.relevance.of_function(frame.function).has_events;
            let outermost = frames.iter().rposition(has_events).map_or(0, |last| last + 1);
            if outermost < frames.len() {
                return self.abstract_frame(outermost);
            }
        }
        let depth = frames.len();
        let is_open = |&id: &LoopId| {
            !self.relevance.of_loop(function, id).effects.has_events
                && !self.progress.visits.get(&(depth, id)).is_some_and(|visit| visit.is_abstract)
        };
        match self.machine.image.code.shape(function).innermost[block].filter(is_open) {
            Some(id) if is_unknown => self.abstract_loop(id),
            _ => Ok(()),
        }
    }

    /// The function of that frame returns at once, having done anything that it can.
    fn abstract_frame(&mut self, index: usize) -> Flow {
        let Frame { function, body, is_callback, .. } = self.machine.me.frames[index];
        let effects = self.relevance.of_function(function);
        self.world.store.forget(&effects.writes);
        self.progress.is_slow |= effects.is_slow;
        self.machine.drop_frames(self.machine.me.frames.len() - index - 1)?;
        let left = self.machine.leave(&[]);
        if index > 0 && !is_callback {
            let call = ValueId(self.machine.frame().next - 1);
            let ty = body.returns.first().copied().unwrap_or(Type::Void);
            let result = self.fresh(ty, Name::Result((self.machine.frame().function, call)));
            self.machine.me.registers[self.machine.base + call.0 as usize] = result;
        }
        left
    }

    /// Goes back to the start of the loop, in any state that it can have there.
    fn abstract_loop(&mut self, id: LoopId) -> Flow {
        let Frame { function, body, .. } = *self.machine.frame();
        let header = self.machine.image.code.shape(function).loops[id].header;
        self.world.store.forget(&self.relevance.of_loop(function, id).effects.writes);
        let phis = Vec::from_iter(
            body.blocks[header].values().take_while(|&value| matches!(body.op(value), Op::Phi(_))),
        );
        for (phi, value) in phis.iter().zip(self.last_lap(id, &phis)) {
            self.machine.me.registers[self.machine.base + phi.0 as usize] = value;
        }
        let next = body.blocks[header].start + phis.len() as u32;
        let frame = self.machine.frame_mut();
        (frame.block, frame.next) = (header, next);
        self.progress.is_slow = true;
        self.progress.visits.entry((self.machine.me.frames.len(), id)).or_default().is_abstract =
            true;
        Err(Stop::Moved)
    }

    /// The loop's variables as it begins its last lap. A loop that only works out values gives the same for the same inputs, so
    /// threads that each add up the same errors agree on whether to go on.
    fn last_lap(&mut self, id: LoopId, phis: &[ValueId]) -> Vec<Value> {
        let (Frame { function, body, .. }, relevance) = (*self.machine.frame(), self.relevance);
        let key = relevance.of_loop(function, id).inputs.as_ref().map(|(operands, read)| {
            let needed = phis
                .iter()
                .filter(|&&phi| relevance.is_needed((function, phi)))
                .map(|&phi| Operand::Value(phi));
            let values = needed
                .chain(operands.iter().copied())
                .map(|operand| self.machine.get(operand).identity());
            ((function, id, values.collect()), read)
        });
        if let Some(known) = key.as_ref().and_then(|key| self.world.store.result_of(&key.0)) {
            return known.to_vec();
        }
        let values = Vec::from_iter(
            phis.iter().map(|&phi| self.fresh(body.insts[phi].ty, Name::Result((function, phi)))),
        );
        if let Some((key, read)) = key {
            self.world.store.keep_result(key, read, values.clone());
        }
        values
    }

    fn go_to(&mut self, target: BlockId) -> Flow<Option<Halt>> {
        let (Frame { function, body, block: from, .. }, depth) =
            (*self.machine.frame(), self.machine.me.frames.len());
        let shape = self.machine.image.code.shape(function);
        let is_covered = |id: LoopId| {
            let own = &shape.loops[id];
            own.contains(from)
                && self.progress.visits.get(&(depth, id)).is_some_and(|visit| visit.is_abstract)
                && (own.header == target
                    || !self.relevance.of_loop(function, id).ways_out.contains(target.0))
        };
        if shape.loops_around(target).any(is_covered) {
            return Ok(Some(Halt::Covered));
        }
        self.machine.laps = 0;
        self.machine.jump(target)?;
        self.free_undefined_phis(from);
        let Some(id) = shape.innermost[target].filter(|&id| shape.loops[id].header == target)
        else {
            return Ok(None);
        };
        let has_events = self.relevance.of_loop(function, id).effects.has_events;
        if has_events && self.progress.stops_at_loops {
            return Ok(Some(Halt::Loop(self.machine.own_calls(body.blocks[target].location))));
        }
        self.progress.is_slow |= !has_events;
        let (choices, is_long) = (self.choices_made(), self.is_long());
        let goes_round = shape.loops[id].contains(from);
        let visit = if goes_round { self.progress.visits.get_mut(&(depth, id)) } else { None };
        match visit {
            Some(visit) if visit.laps >= MOST_LAPS || visit.choices < choices || is_long => {
                self.abstract_loop(id)?
            }
            Some(visit) => visit.laps += 1,
            None => {
                _ = self.progress.visits.insert((depth, id), Visit { choices, ..Visit::default() })
            }
        }
        Ok(None)
    }

    /// The machine gives a variable that has not been set one fixed value.
    fn free_undefined_phis(&mut self, from: BlockId) {
        let Frame { function, body, block, next, .. } = *self.machine.frame();
        for phi in (body.blocks[block].start..next).map(ValueId) {
            if matches!(body.op(phi), Op::Phi(incoming) if incoming.contains(&(from, Operand::Undefined)))
            {
                let value = self.fresh(body.insts[phi].ty, Name::Result((function, phi)));
                self.machine.me.registers[self.machine.base + phi.0 as usize] = value;
            }
        }
    }
}
