//! Takes a branch, and notes for the search how a later run could go the other way.

use canary_flow::Instruction;
use canary_ir::{BlockId, CompareOp, Operand, Terminator, Type};
use fastrand::Rng;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::{Flow, Frame, Machine};
use crate::run::aims::FOREIGN_DISCOUNT;
use crate::run::guide::ways::successor;
use crate::run::guide::{Fork, Loss};
use crate::run::inputs::{Trust, Value, VariableId};
use crate::run::outcome::{Change, Choice, Flip};
use crate::run::plan::Temper;
use crate::run::point::{Part, Point};
use crate::run::scheduler::Status;
use crate::run::subject::Edge;
use crate::run::trace::ThreadId;

/// What a choice adds to the cost of a call. Code that is full of them is better off as a stub.
const CHOICE_COST: u32 = 400;
/// What it adds to the work of the run.
const CHOICE_WORK: u64 = 30;
/// A choice that a plan makes for every time at a point holds for this many.
const MOST_FORCED: u32 = 8;
/// How many of a thread's last choices are blamed for an edge that it could not take.
const BLAMED_CHOICES: usize = 3;
/// Less than this is not worth blaming a choice for.
const LEAST_GAIN: u32 = 20;
/// The gain of not having stopped.
pub const SURVIVAL_GAIN: u32 = 2000;

/// An opened stub is this much likelier to get to its aim than a flip is.
const OPENING_ODDS: u32 = 32;

#[derive(Clone)]
pub struct Branches {
    random: Rng,
    occurrences: FxHashMap<Point, u32>,
    /// The thread that has made each choice in the outcome's `alternatives`, and when.
    threads: Vec<(ThreadId, u32)>,
    /// The way that each of those has gone.
    pub taken: Vec<Choice>,
    offered_calls: FxHashSet<Instruction>,
}

impl Branches {
    pub fn new(seed: u64) -> Self {
        Self {
            random: Rng::with_seed(!seed),
            occurrences: FxHashMap::default(),
            threads: Vec::new(),
            taken: Vec::new(),
            offered_calls: FxHashSet::default(),
        }
    }

    /// How often the run has come to the point before.
    pub fn count(&mut self, point: Point) -> u32 {
        let count = self.occurrences.entry(point).or_default();
        std::mem::replace(count, *count + 1)
    }

    pub fn times_at(&self, point: Point) -> u32 {
        self.occurrences.get(&point).copied().unwrap_or(0)
    }

    pub fn choices_made(&self) -> u32 {
        self.threads.len() as u32
    }
}

/// For [`Choice::to`].
fn way_to(terminator: &Terminator, to: BlockId) -> u32 {
    terminator.successors().position(|each| each == to).unwrap_or(0) as u32
}

impl Machine<'_> {
    #[inline(always)]
    pub(super) fn branch(
        &mut self,
        terminator: &Terminator,
        on: Operand,
        ty: Type,
    ) -> Flow<BlockId> {
        let (value, Frame { function, block, shortens, .. }) = (self.get(on, ty), *self.frame());
        let to = if value.is_symbolic() {
            if self.has_route() {
                self.end_detour_at_guess(value)?;
            }
            self.skip_parser(value)?;
            self.branch_on_input(terminator, value, ty)
        } else {
            let mut to = successor(terminator, value.bits);
            if let Some(id) = shortens {
                to = self.shorten(id, terminator).unwrap_or(to);
            }
            if self.cover(self.subject.edge(function, block, terminator, to)) {
                self.note_other_ways(terminator, value, to, None);
            }
            to
        };
        if self.is_on_route() {
            self.keep_to_route(to)?;
        }
        Ok(to)
    }

    #[inline(never)]
    fn branch_on_input(&mut self, terminator: &Terminator, value: Value, ty: Type) -> BlockId {
        let Frame { function, block, .. } = *self.frame();
        let current = successor(terminator, self.inputs.current(value));
        let is_open = |machine: &mut Self| match *terminator {
            Terminator::Branch { then, .. } => machine.inputs.allows(value, current != then),
            _ => true,
        };
        self.out.work += CHOICE_WORK;
        if let Some(to) = self.way_past_check(terminator, value)
            && self.steer(terminator, value, ty, to)
        {
            self.cover(self.subject.edge(function, block, terminator, to));
            return to;
        }
        let (to, made) = match self.inputs.trust(value) {
            Some(trust) if is_open(self) => self.choose(terminator, value, ty, current, trust),
            _ => (current, None),
        };
        if made.is_none() && ty.bits() == 1 {
            // Another variable in the condition may yet change, and must not undo this.
            self.inputs.require(value, self.inputs.current(value) != 0);
        }
        if self.cover(self.subject.edge(function, block, terminator, to)) {
            self.note_other_ways(terminator, value, to, made);
        }
        self.inputs.note_branch(value, self.branches.choices_made().saturating_sub(1));
        to
    }

    /// Gives the way, and the choice that would repeat it.
    fn choose(
        &mut self,
        terminator: &Terminator,
        value: Value,
        ty: Type,
        current: BlockId,
        trust: Trust,
    ) -> (BlockId, Option<Choice>) {
        let (Frame { function, block, .. }, point) = (*self.frame(), self.point());
        let occurrence = self.branches.count(point);
        let around = self.loop_around(block, value);
        let is_outside = self.inputs.stub_of(value) == 0;
        let is_bold = self.plan.temper == Temper::Bold && !is_outside;
        let worst = if is_bold { Loss::Work } else { Loss::Spawn };
        let fork = Fork { block, current, trust, is_outside, around, losses: self.losses(), worst };
        let mut ranked = self.subject.guide(function).rank(&fork);
        if self.is_on_route() {
            ranked.sort_by_key(|&to| self.lead_of(to));
        }
        let always =
            || if occurrence < MOST_FORCED { self.plan.choices.get(&(point, None)) } else { None };
        let planned = self.plan.choices.get(&(point, Some(occurrence))).or_else(always);
        let planned = planned.and_then(|&way| terminator.successors().nth(way as usize));
        // A run that gets nowhere may be in a loop whose end is decided elsewhere.
        let is_stuck =
            occurrence > self.plan.laps + 2 && self.now - self.progress > self.plan.patience / 16;
        let tested = self.inputs.contrary(value);
        // A test goes against what the witness has done, and a flip may have chosen that.
        if let Some(at) = ranked.iter().position(|&to| tested.is_some() && Some(to) == planned) {
            ranked[..=at].rotate_right(1);
        }
        let is_contrary = match tested.or(self.plan.defies_guide.then_some(occurrence == 0)) {
            Some(is_first) if self.plan.is_contrary_at_first => is_first,
            Some(_) => self.branches.random.bool(),
            None => false,
        };
        if is_contrary || (is_stuck && self.branches.random.u8(..4) == 0) {
            ranked.rotate_left(1);
        }
        let first = if is_contrary { None } else { planned };
        let mut ways = first.into_iter().chain(ranked.iter().copied());
        let to = ways.find(|&to| self.steer(terminator, value, ty, to)).unwrap_or(current);
        if let Some((id, _)) = around {
            self.note_loop_exit(id, to, value);
        }
        if occurrence == 0 {
            self.offer_convention(terminator, value, to);
        }
        let choice = Choice { point, occurrence: Some(occurrence), to: way_to(terminator, to) };
        let other = ranked.into_iter().find(|&other| other != to).unwrap_or(to);
        self.out.alternatives.push(Choice { to: way_to(terminator, other), ..choice });
        let number = self.branches.choices_made();
        self.frame_mut().first_choice.get_or_insert(number);
        self.branches.threads.push((self.me.id, self.now));
        self.branches.taken.push(choice);
        self.me.choices += 1;
        self.me.cost += CHOICE_COST;
        (to, Some(choice))
    }

    /// Makes the inputs lead to that block, if a way is found.
    fn steer(&mut self, terminator: &Terminator, value: Value, ty: Type, to: BlockId) -> bool {
        let Terminator::Switch { cases, .. } = terminator else {
            return self.inputs.require(value, successor(terminator, 1) == to);
        };
        let beyond = cases.iter().map(|case| case.0).max().map(|most| most.wrapping_add(1));
        let own = cases.iter().filter(|case| case.1 == to).map(|case| case.0);
        let labels = [self.inputs.current(value), 0].into_iter().chain(own).chain(beyond);
        labels.filter(|&label| successor(terminator, label) == to).take(4).any(|label| {
            let is_equal = self.inputs.compare(CompareOp::Eq, value, label.into(), ty.bits());
            self.inputs.require(is_equal, true)
        })
    }

    /// For each way that no run has taken, offers the choice here or else the earlier ones that may have closed it.
    #[inline(never)]
    fn note_other_ways(
        &mut self,
        terminator: &Terminator,
        value: Value,
        taken: BlockId,
        made: Option<Choice>,
    ) {
        if self.branches.threads.is_empty() && !value.is_symbolic() {
            return;
        }
        let (Frame { function, body, block, .. }, mut aims) = (*self.frame(), None);
        for to in terminator.successors().filter(|&to| to != taken) {
            let edge = self.counted(self.subject.edge(function, block, terminator, to));
            let regains_route = self.is_on_route() && self.lead_of(to) < self.lead_of(taken);
            if self.known.coverage.contains(edge as usize)
                || self.out.coverage.contains(edge as usize)
                || (self.is_on_the_way() && !regains_route)
            {
                continue;
            }
            let (guide, losses) = (self.subject.guide(function), self.losses());
            let loss = |to| guide.loss_by_edge(block, to, losses);
            let rescue = if regains_route || loss(to) < loss(taken) { SURVIVAL_GAIN } else { 0 };
            let aims = aims.get_or_insert_with(|| self.known.aims.of_blocks(function, body));
            let aim = guide
                .only_beyond(block, to, taken)
                .map(|index| aims.values()[index])
                .fold(0, u32::saturating_add);
            let code = guide.gain(block, to, taken)
                / if self.subject.is_foreign(function) { FOREIGN_DISCOUNT } else { 1 };
            let gain = code.saturating_add(rescue).saturating_add(aim);
            match made {
                Some(made) => {
                    let choice = Choice {
                        to: way_to(terminator, to),
                        occurrence: made.occurrence.filter(|&count| count > 0),
                        ..made
                    };
                    let change = Change::Choose(choice);
                    self.out.flips.push(Flip { change, edge, gain, distance: 0, since: self.now });
                }
                None if gain < LEAST_GAIN => {}
                None if value.is_symbolic() => {
                    let earlier = Vec::from_iter(self.inputs.earlier_branches(value));
                    self.blame(earlier, edge, gain);
                    let preset = self.preset_for(terminator, value, to);
                    let flip = |change| Flip { change, edge, gain, distance: 0, since: 0 };
                    self.out.flips.extend(preset.map(flip));
                }
                None => {
                    self.blame(self.last_choices(), edge, gain);
                    self.blame_parser(edge, gain);
                }
            }
        }
    }

    /// For a branch that earlier ones on the same input have closed.
    pub(super) fn preset_for(
        &mut self,
        terminator: &Terminator,
        value: Value,
        to: BlockId,
    ) -> Option<Change> {
        let (condition, wanted) = match *terminator {
            Terminator::Switch { ref cases, ty, .. } => {
                let label = cases.iter().find(|case| case.1 == to)?.0;
                (self.inputs.compare(CompareOp::Eq, value, label.into(), ty.bits()), true)
            }
            _ => (value, successor(terminator, 1) == to),
        };
        self.inputs.preset_for(condition, wanted).map(|(point, value)| Change::Preset(point, value))
    }

    /// The running instruction has made the variable. A pointer has no preset, since
    /// its address would mean another object in another run.
    pub(super) fn note_birth(&mut self, variable: VariableId, ty: Type) {
        if matches!(ty, Type::Int(_)) {
            let point = self.point();
            let is_free = !self.plan.unchanged.contains(&point);
            let preset = if is_free { self.plan.presets.get(&point).copied() } else { None };
            self.inputs.note_birth(variable, point, preset);
        }
    }

    fn last_choices(&self) -> SmallVec<[u32; BLAMED_CHOICES]> {
        let recent = (0..self.branches.choices_made()).rev().take(64);
        let own = recent.filter(|&index| self.branches.threads[index as usize].0 == self.me.id);
        own.take(BLAMED_CHOICES).collect()
    }

    fn blame(&mut self, choices: impl IntoIterator<Item = u32>, edge: Edge, gain: u32) {
        let made = |index: usize| {
            Some((*self.out.alternatives.get(index)?, self.branches.threads[index].1))
        };
        let blamed = choices.into_iter().filter_map(|index| made(index as usize));
        let flip = |((choice, since), distance)| Flip {
            change: Change::Choose(choice),
            edge,
            gain,
            distance,
            since,
        };
        self.out.flips.extend(blamed.zip(1..).map(flip));
    }

    /// A call that has chosen its inputs may have rejected them, in more ways than flips can mend:
    ///
    /// ```c
    /// if (parse_request(text, &request) != OK) return;   // as a stub it can succeed
    /// ```
    fn blame_parser(&mut self, edge: Edge, gain: u32) {
        if let Some((call, choices)) = self.me.parser
            && choices == self.me.choices
        {
            self.out.flips.push(Flip {
                change: Change::Skip(call),
                edge,
                gain,
                distance: 2,
                since: 0,
            });
        }
    }

    /// Offers to run the call in place of its stub, if that hides an end of a path.
    pub(super) fn offer_to_open(&mut self) {
        let call = self.place().instruction();
        let gain = self.known.aims.of_call(call) * OPENING_ODDS;
        if gain > 0 && self.branches.offered_calls.insert(call) {
            let change = Change::Open(Part::Call(call.0, call.1));
            let edge = self.subject.stub_edge(call);
            self.out.flips.push(Flip { change, edge, gain, distance: 0, since: 0 });
        }
    }

    /// Offers to run the call whose stub has made up a pointer to a function. Every later fault leans on that.
    pub(super) fn offer_to_open_maker(&mut self, maker: Part) {
        if let Part::Call(function, call) = maker
            && self.branches.offered_calls.insert((function, call))
        {
            let edge = self.subject.stub_edge((function, call));
            let gain = SURVIVAL_GAIN * OPENING_ODDS;
            self.out.flips.push(Flip {
                change: Change::Open(maker),
                edge,
                gain,
                distance: 0,
                since: 0,
            });
        }
    }

    /// The run is over. If `main` still waits for another thread, its choices may not fit that one's.
    pub(super) fn blame_hang(&mut self) {
        if matches!(self.scheduler.status(0), Status::Blocked(at, _) if at != self.system_address())
        {
            self.me = std::mem::take(&mut self.threads[0]);
            self.blame_stop();
            self.threads[0] = std::mem::take(&mut self.me);
        }
    }

    /// The thread has exited or crashed, which one of its last choices may have led to.
    pub(super) fn blame_stop(&mut self) {
        if !self.me.frames.is_empty() && !self.faults.has_any() {
            self.blame_set_up();
            self.blame_stubs();
            let edge = self.subject.stop_edge(self.frame().function, self.frame().block);
            self.blame(self.last_choices(), edge, SURVIVAL_GAIN);
            self.blame_parser(edge, SURVIVAL_GAIN);
            // Each call under way may have had a way out at its start, as for a file that is missing.
            let firsts = self.me.frames.iter().rev().filter_map(|frame| frame.first_choice);
            self.blame(Vec::from_iter(firsts), edge, SURVIVAL_GAIN);
        }
    }
}
