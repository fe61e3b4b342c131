//! Whether a wait or a count that an episode cannot decide may keep a source from a sink.
//!
//! An episode starts in unknown memory, so a flag that the source waits for may simply be set, and
//! a count may be about to reach zero. Real proofs of safety are invariants that no bounded formula
//! holds. So a pair may be protected if the source depends on a cell that the sink's thread writes
//! only after the sink, or in the sink's critical section. The head of a pool's loop and its way out
//! come before no such write, so a wait for the pool's jobs does not protect them.

mod owners;

use std::sync::Arc;

use canary_ir::{BlockId, Language, Op, Operand, Order, Terminator, ValueId};
use canary_models::Effect;
use dashmap::DashMap;
use roaring::RoaringBitmap;
use rustc_hash::{FxBuildHasher, FxHashSet};

use super::sections::{HEAVIEST_LOCKER, Sections};
use canary_pointers::pointers::Touch;
use canary_pointers::points_to::{CellId, InstanceId, Site};
use canary_threads::Analysis;

/// How many calls down a wait, a releasing store or the load behind a result is looked for.
const DEEPEST: u8 = 3;
const NEAR_FRAMES: usize = 6;

/// The cells that a releasing store through a bare pointer may be to.
const MOST_RELEASED: usize = 4;

/// Of more cells than this, it is quicker to ask first whether any is in a set.
const MOST_PROBED: u64 = 32;

type Cells = Arc<RoaringBitmap>;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Question {
    Semaphores,
    GuardsOf(Site, bool),
    Counts(InstanceId, BlockId),
    Updates(InstanceId, BlockId),
    ReleasesAfter(Site),
    WritesBefore(Site),
    LastSection(Site),
    Writes(InstanceId, u8),
    Awaits(InstanceId, u8, bool),
    ResultReads(InstanceId, u8),
}

/// The cells on which it depends that a source is reached, with its pointer.
#[derive(Clone, Default)]
pub struct Guards {
    pub(super) all: RoaringBitmap,
    /// Those that the pointer is loaded through.
    origin: RoaringBitmap,
}

impl Guards {
    pub fn without(self, cells: &RoaringBitmap) -> Self {
        Self { all: self.all - cells, origin: self.origin - cells }
    }
}

fn first_common(one: &RoaringBitmap, other: &RoaringBitmap) -> Option<CellId> {
    let (small, large) = if one.len() <= other.len() { (one, other) } else { (other, one) };
    if small.len() > MOST_PROBED && small.is_disjoint(large) {
        return None;
    }
    small.iter().find(|&cell| large.contains(cell)).map(CellId)
}

pub struct Protection<'a> {
    analysis: &'a Analysis<'a>,
    /// An answer depends only on its question, so it does not matter which thread finds it first.
    answers: DashMap<Question, Cells, FxBuildHasher>,
    pub(super) sections: Sections<'a>,
}

impl<'a> Protection<'a> {
    pub fn new(analysis: &'a Analysis<'a>) -> Self {
        Self { analysis, answers: DashMap::default(), sections: Sections::new(analysis) }
    }

    fn answer(&self, question: Question, work: impl FnOnce(&mut RoaringBitmap)) -> Cells {
        let known = self.answers.get(&question).map(|known| known.clone());
        known.unwrap_or_else(|| {
            let mut cells = RoaringBitmap::new();
            work(&mut cells);
            cells.remove(CellId::ANYTHING.0);
            self.answers.entry(question).insert(Arc::new(cells)).clone()
        })
    }

    pub fn guards(&self, stack: &[Site]) -> Guards {
        let (pointers, mut guards, mut pointer) =
            (&self.analysis.pointers, Guards::default(), Vec::new());
        stack
            .last()
            .into_iter()
            .for_each(|&site| pointers.touches(site, |operand, _| pointer.push(operand)));
        for (index, &site) in stack.iter().enumerate().rev() {
            guards.all |= &*self.guards_of(site, stack.len() - index <= NEAR_FRAMES);
            let mut seen = FxHashSet::default();
            pointer.iter().for_each(|&operand| {
                self.reads(site.instance, operand, DEEPEST, &mut seen, &mut guards.origin)
            });
            let given =
                index.checked_sub(1).map_or(&[][..], |caller| pointers.arguments(stack[caller]));
            let parameters =
                seen.iter().filter(|value| value.0 < pointers.body(site.instance).parameters);
            pointer = parameters.filter_map(|value| Some(given.get(value.0 as usize)?.0)).collect();
        }
        guards.all |= &guards.origin;
        guards
    }

    /// One of the guards that the thread may write after the stack's last instruction. There is none
    /// if it has already put the object where the source finds it, and left that critical section.
    pub fn released(&self, stack: &[Site], guards: &Guards) -> Option<CellId> {
        let among = |wanted: &RoaringBitmap| {
            let locked = || {
                stack.iter().skip_while(|&&site| self.sections.held_lock(site).is_none()).skip(1)
            };
            let mut after = stack.iter().map(|&site| self.releases_after(site));
            after.find_map(|cells| first_common(&cells, wanted)).or_else(|| {
                locked().find_map(|&site| first_common(&self.writes_before(site), wanted))
            })
        };
        let has_handed_over =
            || stack.iter().any(|&site| !self.last_section(site).is_disjoint(&guards.origin));
        among(&guards.all)
            .and_then(|any| among(&guards.origin).or_else(|| (!has_handed_over()).then_some(any)))
    }

    /// A cell that the thread of the `later` stack has waited on, and that the other writes after its
    /// own stack's last instruction. The two are then in order, and an episode would let them overlap.
    pub fn awaited(&self, earlier: &[Site], later: &[Site]) -> Option<CellId> {
        later
            .iter()
            .map(|&site| self.guards_of(site, false))
            .filter(|waits| !waits.is_empty())
            .find_map(|waits| {
                earlier.iter().find_map(|&site| first_common(&self.releases_after(site), &waits))
            })
    }

    /// One of the guards that is written before the stack's last instruction, by those frames.
    pub fn written_before(&self, frames: &[Site], guards: &Guards) -> Option<CellId> {
        frames.iter().find_map(|&site| first_common(&self.writes_before(site), &guards.all))
    }

    /// The cells that the instruction goes through.
    pub fn cells_at(&self, site: Site) -> RoaringBitmap {
        let (pointers, mut cells) = (&self.analysis.pointers, RoaringBitmap::new());
        pointers.touches(site, |pointer, _| {
            cells.extend(pointers.to.of(site.instance, pointer).iter().map(|cell| cell.0))
        });
        cells
    }

    /// Whether the stack's last instruction loads what decides if its thread waits for a condition.
    pub fn is_awaited(&self, stack: &[Site]) -> bool {
        let Analysis { pointers, summaries, .. } = self.analysis;
        let waits = |site: Site| {
            pointers.effects(site).any(|effect| matches!(effect, Effect::Wait { .. }))
                || pointers.callees(site).any(|callee| {
                    summaries.of(callee).waits && summaries.of(callee).weight <= HEAVIEST_LOCKER
                })
        };
        let decides = |load: &Site| {
            let (body, shape) = (pointers.body(load.instance), pointers.shape(load.instance));
            let (mut tested, mut cells) = (FxHashSet::default(), RoaringBitmap::new());
            for wait in pointers.sites(load.instance).filter(|&site| waits(site)) {
                let Some(around) = shape.innermost[body.block_of(wait.value)] else { continue };
                // The test of a loop that is left from inside controls nothing.
                let leaves = |block: &&canary_ir::Block| {
                    block.terminator.successors().any(|to| !shape.loops[around].contains(to))
                };
                let tests = shape.loops[around]
                    .blocks
                    .iter()
                    .map(|&block| &body.blocks[block])
                    .filter(leaves);
                for on in tests.filter_map(|block| block.terminator.condition()) {
                    self.reads(load.instance, on, 0, &mut tested, &mut cells);
                }
            }
            tested.contains(&load.value)
        };
        let is_predicate = |load: &Site| {
            summaries.of(load.instance).weight <= HEAVIEST_LOCKER
                && summaries.of(load.instance).writes.is_empty()
        };
        stack
            .iter()
            .rev()
            .take(1 + usize::from(stack.last().is_some_and(is_predicate)))
            .any(decides)
    }

    /// What is written in a critical section that ends just before the instruction, in its block.
    fn last_section(&self, site: Site) -> Cells {
        self.answer(Question::LastSection(site), |cells| {
            let body = self.analysis.pointers.body(site.instance);
            let earlier = body.blocks[body.block_of(site.value)]
                .values()
                .rev()
                .filter(|&value| value < site.value);
            let mut earlier = earlier
                .map(|value| Site { value, ..site })
                .skip_while(|&call| self.sections.locks(call) == 0);
            if earlier.next().is_some_and(|call| self.sections.locks(call) < 0) {
                earlier
                    .take_while(|&call| self.sections.locks(call) == 0)
                    .for_each(|call| self.add_writes(call, DEEPEST, cells));
            }
        })
    }

    /// Adds the cells whose contents `operand` is worked out from.
    fn reads(
        &self,
        instance: InstanceId,
        operand: Operand,
        depth: u8,
        seen: &mut FxHashSet<ValueId>,
        cells: &mut RoaringBitmap,
    ) {
        let Some(value) = operand.value().filter(|&value| seen.insert(value)) else { return };
        let (pointers, site) = (&self.analysis.pointers, Site { instance, value });
        pointers.touches(site, |pointer, _| {
            cells.extend(pointers.to.of(instance, pointer).iter().map(|cell| cell.0))
        });
        match pointers.op(site) {
            Op::Call { .. } => {
                for callee in pointers.callees(site).filter(|_| depth > 0) {
                    *cells |= &*self.result_reads(callee, depth - 1);
                }
            }
            Op::Offset(offset) => self.reads(instance, offset.base, depth, seen, cells),
            op => {
                op.for_each_operand(|operand| self.reads(instance, operand, depth, seen, cells));
                // A flag is worked out from the branches that set it.
                let Op::Phi(incoming) = op else { return };
                let (body, shape) = (pointers.body(instance), pointers.shape(instance));
                for &(from, _) in incoming.iter().filter(|edge| matches!(edge.1, Operand::Int(_))) {
                    for branch in shape.controllers[from].iter().map(|edge| edge.0).chain([from]) {
                        body.blocks[branch]
                            .terminator
                            .condition()
                            .into_iter()
                            .for_each(|on| self.reads(instance, on, depth, seen, cells));
                    }
                }
            }
        }
    }

    fn result_reads(&self, instance: InstanceId, depth: u8) -> Cells {
        self.answer(Question::ResultReads(instance, depth), |cells| {
            let mut seen = FxHashSet::default();
            for block in self.analysis.pointers.body(instance).blocks.values() {
                if let Terminator::Return(results) = &block.terminator {
                    results
                        .iter()
                        .for_each(|&result| self.reads(instance, result, depth, &mut seen, cells));
                }
            }
        })
    }

    /// Adds what the branches read that decide whether the block runs, and gives the values that they use.
    fn controls(
        &self,
        instance: InstanceId,
        block: BlockId,
        cells: &mut RoaringBitmap,
    ) -> FxHashSet<ValueId> {
        let (body, shape) =
            (self.analysis.pointers.body(instance), self.analysis.pointers.shape(instance));
        let (mut pending, mut branches, mut seen) =
            (vec![block], FxHashSet::default(), FxHashSet::default());
        while let Some(block) = pending.pop() {
            for &(branch, _) in
                shape.controllers[block].iter().filter(|edge| branches.insert(edge.0))
            {
                body.blocks[branch]
                    .terminator
                    .condition()
                    .into_iter()
                    .for_each(|on| self.reads(instance, on, DEEPEST, &mut seen, cells));
                pending.push(branch);
            }
        }
        seen
    }

    /// Far from the source, only a real wait counts, and not each branch and loop on the way.
    fn guards_of(&self, site: Site, is_near: bool) -> Cells {
        self.answer(Question::GuardsOf(site, is_near), |cells| {
            let (body, shape) = (
                self.analysis.pointers.body(site.instance),
                self.analysis.pointers.shape(site.instance),
            );
            let home = body.block_of(site.value);
            if is_near {
                self.controls(site.instance, home, cells);
            }
            for block in
                shape.blocks_before(home).into_iter().filter(|&block| block != home).chain([home])
            {
                let end = if block == home { site.value.0 } else { u32::MAX };
                self.waits_in(site.instance, block, end, DEEPEST, is_near, cells);
            }
        })
    }

    /// Adds the cells that the block waits on, before the instruction `end`. A callee that also
    /// spawns is one that hands out work, and what it waits for is room for more.
    fn waits_in(
        &self,
        instance: InstanceId,
        block: BlockId,
        end: u32,
        depth: u8,
        with_polls: bool,
        cells: &mut RoaringBitmap,
    ) {
        let (pointers, summaries) = (&self.analysis.pointers, &self.analysis.summaries);
        let body = pointers.body(instance);
        for site in body.blocks[block]
            .values()
            .take_while(|value| value.0 < end)
            .map(|value| Site { instance, value })
        {
            for effect in pointers.effects(site) {
                match effect {
                    Effect::Wait { .. } | Effect::Block {} => {
                        _ = self.controls(instance, block, cells)
                    }
                    Effect::Acquire { .. } | Effect::Arrive { .. } => self.reads(
                        instance,
                        Operand::Value(site.value),
                        0,
                        &mut FxHashSet::default(),
                        cells,
                    ),
                    _ => {}
                }
            }
            for callee in
                pointers.callees(site).filter(|&callee| depth > 0 && !self.hands_out_work(callee))
            {
                *cells |= &*self.awaits(callee, depth - 1, with_polls);
                if summaries.of(callee).waits && summaries.of(callee).weight <= HEAVIEST_LOCKER {
                    self.controls(instance, block, cells);
                }
            }
        }
        if with_polls {
            self.polls_in(instance, block, cells);
        }
    }

    /// In a large program nearly any callee may spawn, as by way of its logger. One that may also
    /// join is tearing down.
    fn hands_out_work(&self, callee: InstanceId) -> bool {
        let (summary, change) =
            (self.analysis.summaries.of(callee), self.analysis.lifetimes.of(callee));
        let is_cpp = self.analysis.pointers.body(callee).language == Language::Cpp;
        let tears_down = is_cpp && !(change.ends | summary.joins).is_empty();
        !summary.spawns.is_empty() && !tears_down
    }

    /// Adds the cells that the block loads anew each time it decides whether to leave its loop.
    fn polls_in(&self, instance: InstanceId, block: BlockId, cells: &mut RoaringBitmap) {
        let (body, shape) =
            (self.analysis.pointers.body(instance), self.analysis.pointers.shape(instance));
        let Some(around) = shape.innermost[block].map(|id| &shape.loops[id]) else { return };
        let terminator = &body.blocks[block].terminator;
        let leaves = terminator.successors().any(|to| !around.contains(to) && !shape.is_doomed[to]);
        let Some(on) = terminator.condition().filter(|_| leaves) else { return };
        let (mut values, mut tested) = (FxHashSet::default(), RoaringBitmap::new());
        self.reads(instance, on, DEEPEST, &mut values, &mut tested);
        let loads = |op: &Op| {
            matches!(
                op,
                Op::Load { .. } | Op::Call { .. } | Op::Update { .. } | Op::CompareExchange { .. }
            )
        };
        // A loop that only moves on along a list or an array waits for nothing.
        let moves = |value: ValueId| {
            let mut sources = FxHashSet::default();
            self.reads(instance, Operand::Value(value), 0, &mut sources, &mut RoaringBitmap::new());
            matches!(body.op(value), Op::Load { order: Order::Plain, .. })
                && sources.iter().any(|&phi| {
                    matches!(body.op(phi), Op::Phi(_)) && body.block_of(phi) == around.header
                })
        };
        let is_reloaded = values.iter().any(|&value| {
            around.contains(body.block_of(value)) && loads(body.op(value)) && !moves(value)
        });
        let mut inside = around.blocks.iter().flat_map(|&block| body.blocks[block].values());
        if is_reloaded
            && inside
                .all(|value| self.analysis.change_at(Site { instance, value }).starts.is_empty())
        {
            *cells |= tested;
        }
    }

    fn awaits(&self, instance: InstanceId, depth: u8, with_polls: bool) -> Cells {
        self.answer(Question::Awaits(instance, depth, with_polls), |cells| {
            let summary = self.analysis.summaries.of(instance);
            if summary.waits || (summary.shares && summary.weight <= 4 * HEAVIEST_LOCKER) {
                self.analysis.pointers.body(instance).blocks.ids().for_each(|block| {
                    self.waits_in(instance, block, u32::MAX, depth, with_polls, cells)
                });
            }
        })
    }

    fn add_writes(&self, site: Site, depth: u8, cells: &mut RoaringBitmap) {
        let pointers = &self.analysis.pointers;
        let signals = pointers
            .effects(site)
            .any(|effect| matches!(effect, Effect::Release { .. } | Effect::Arrive { .. }));
        pointers.touches(site, |pointer, touch| {
            // A write into some buffer is no release, whatever its points-to set may hold.
            let is_field = match pointers.body(site.instance).definition(pointer) {
                Some(Op::Offset(offset)) => pointers.code.program.layouts[offset.view].is_struct(),
                _ => false,
            };
            let is_precise = is_field
                || pointers.to.of(site.instance, pointer).len() <= MOST_RELEASED
                || matches!(pointers.op(site), Op::Update { .. } | Op::CompareExchange { .. });
            if signals || (matches!(touch, Touch::Write(..=8)) && is_precise) {
                cells.extend(pointers.to.of(site.instance, pointer).iter().map(|cell| cell.0));
            }
        });
        for callee in pointers.callees(site).filter(|_| depth > 0) {
            let own = |cells: &mut RoaringBitmap| {
                pointers.sites(callee).for_each(|site| self.add_writes(site, depth - 1, cells))
            };
            *cells |= &*self.answer(Question::Writes(callee, depth), own);
        }
    }

    /// Under a caller's lock, these are in the instruction's critical section.
    fn writes_before(&self, site: Site) -> Cells {
        self.answer(Question::WritesBefore(site), |cells| {
            let (body, shape) = (
                self.analysis.pointers.body(site.instance),
                self.analysis.pointers.shape(site.instance),
            );
            let earlier = shape
                .dominators(body.block_of(site.value))
                .flat_map(|block| body.blocks[block].values());
            earlier
                .filter(|&value| value < site.value)
                .for_each(|value| self.add_writes(Site { value, ..site }, 0, cells));
        })
    }

    /// Going round a loop starts on other work, so only the ways out of that loop are followed.
    fn releases_after(&self, site: Site) -> Cells {
        self.answer(Question::ReleasesAfter(site), |cells| {
            let (instance, pointers) = (site.instance, &self.analysis.pointers);
            let (body, shape) = (pointers.body(instance), pointers.shape(instance));
            let home = body.block_of(site.value);
            let at = |value| Site { instance, value };
            let own = if matches!(pointers.op(site), Op::Call { .. }) { 0 } else { DEEPEST };
            self.add_writes(site, own, cells);
            body.blocks[home]
                .values()
                .filter(|&value| value > site.value)
                .for_each(|value| self.add_writes(at(value), DEEPEST, cells));
            let (mut pending, mut seen) = (vec![home], FxHashSet::from_iter([home]));
            while let Some(block) = pending.pop() {
                for next in body.blocks[block].terminator.successors() {
                    let again = shape
                        .loops_around(home)
                        .map(|id| &shape.loops[id])
                        .find(|around| around.header == next);
                    let exits = again.into_iter().flat_map(|around| {
                        around
                            .leaving
                            .iter()
                            .flat_map(|&b| body.blocks[b].terminator.successors())
                            .filter(|&to| !around.contains(to))
                    });
                    for next in exits
                        .chain(again.is_none().then_some(next))
                        .filter(|&next| seen.insert(next))
                    {
                        body.blocks[next]
                            .values()
                            .for_each(|value| self.add_writes(at(value), DEEPEST, cells));
                        pending.push(next);
                    }
                }
            }
            if let Some(lock) = self.sections.held_lock(site) {
                let section =
                    body.insts.ids().filter(|&value| lock.value < value && value < site.value);
                section.for_each(|value| self.add_writes(at(value), DEEPEST, cells));
            }
        })
    }
}
