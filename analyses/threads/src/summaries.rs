//! What each clone may do, with all that it calls. Computed bottom-up, a level at a time in
//! parallel. The clones of a recursive component share one summary.
//!
//! A function that reports a fatal error joins most of a large program into one component:
//!
//! ```c
//! void *xmalloc(size_t n) { void *p = malloc(n); if (!p) die("no memory"); return p; }
//! void die(const char *why) { on_death(why); exit(128); }   // a handler may clean up anything, and allocates
//! ```
//!
//! No caller sees what such a function does, since it never returns. So a call of one that is in a cycle is left out.

use canary_ir::{Op, Table, Terminator};
use canary_models::Effect;
use rayon::prelude::*;
use roaring::RoaringBitmap;

use crate::abstract_threads::AbstractThreads;
use crate::handles::Handles;
use crate::writes::{Wide, Writes};
use canary_pointers::escape::Escape;
use canary_pointers::order::bottom_up;
use canary_pointers::pointers::{Pointers, Touch};
use canary_pointers::points_to::{AbstractThreadId, CellId, CloneId, Site};
use canary_pointers::shape::LoopId;

/// A loop is unrolled about this many times.
const LOOP_WEIGHT: u32 = 2;

#[derive(Clone, Default)]
pub struct Summary {
    pub writes: Writes,
    /// Whether it may write through a pointer whose set has overflowed. `writes` leaves that out.
    pub writes_blindly: bool,
    /// The cells of the locks, semaphores and barriers that it may use.
    pub synchronises: RoaringBitmap,
    /// Those of the objects that threads are handed which it may free.
    pub frees: RoaringBitmap,
    pub spawns: AbstractThreads,
    pub joins: AbstractThreads,
    /// Whether it may wait for another thread to do something other than unlock.
    pub waits: bool,
    /// Whether it may touch an escaped object, or start, join or end a thread.
    pub shares: bool,
    /// About how many instructions unfolding all of it takes.
    pub weight: u32,
}

pub struct Summaries {
    /// The components of the call graph, callees first.
    pub components: Vec<Vec<CloneId>>,
    summaries: Vec<Summary>,
    component_of: Table<CloneId, u32>,
    /// The clones that never return, and that would be in a cycle.
    pub fatal: RoaringBitmap,
    pub handles: Handles,
    pub wide: Wide,
    /// The cells that the threads of each abstract thread may write.
    pub written_by: Table<AbstractThreadId, RoaringBitmap>,
    /// The objects that the threads of each abstract thread are started with.
    pub handed: Table<AbstractThreadId, RoaringBitmap>,
    all_handed: RoaringBitmap,
}

impl Summaries {
    pub fn new(pointers: &Pointers<'_>, escape: &Escape) -> Self {
        let to = &pointers.to;
        let objects = |abstract_thread| {
            pointers
                .handed(abstract_thread)
                .into_iter()
                .flatten()
                .map(|cell| to.object_of(cell).0)
                .collect()
        };
        let handed: Table<AbstractThreadId, RoaringBitmap> =
            to.abstract_threads.ids().map(objects).collect();
        let mut all = Self {
            components: Vec::new(),
            summaries: Vec::new(),
            component_of: to.clones.ids().map(|_| u32::MAX).collect(),
            fatal: RoaringBitmap::new(),
            handles: Handles::new(pointers),
            wide: Wide::new(pointers),
            written_by: Table::default(),
            all_handed: handed.values().iter().fold(RoaringBitmap::new(), |all, own| all | own),
            handed,
        };
        let levels;
        (levels, all.fatal) = levels_of(pointers);
        for level in levels {
            let level: Vec<Vec<_>> = level
                .into_iter()
                .map(|members| members.into_iter().map(CloneId).collect())
                .collect();
            let summaries: Vec<_> =
                level.par_iter().map(|members| all.summarise(pointers, escape, members)).collect();
            for (members, summary) in level.into_iter().zip(summaries) {
                members
                    .iter()
                    .for_each(|&member| all.component_of[member] = all.summaries.len() as u32);
                all.components.push(members);
                all.summaries.push(summary);
            }
        }
        let written_by = to
            .abstract_threads
            .values()
            .par_iter()
            .map(|abstract_thread| all.wide.cells(&all.of(abstract_thread.entry).writes));
        all.written_by = Vec::from_par_iter(written_by).into();
        all
    }

    pub fn of(&self, clone: CloneId) -> &Summary {
        &self.summaries[self.component_of[clone] as usize]
    }

    /// Those whose effects the caller can see.
    pub fn callees(&self, pointers: &Pointers<'_>, site: Site) -> impl Iterator<Item = CloneId> {
        pointers.callees(site).filter(|callee| !self.fatal.contains(callee.0))
    }

    /// The cells that the instruction may write, itself or in its callees.
    pub fn add_writes(&self, pointers: &Pointers<'_>, site: Site, writes: &mut Writes) {
        self.wide.add(pointers, site, writes);
        self.callees(pointers, site).for_each(|callee| writes.add_all(&self.of(callee).writes));
    }

    pub fn loop_writes(&self, pointers: &Pointers<'_>, clone: CloneId, id: LoopId) -> Writes {
        let (body, mut cells) = (pointers.body(clone), Writes::default());
        let values = pointers.shape(clone).loops[id]
            .blocks
            .iter()
            .flat_map(|&block| body.blocks[block].values());
        values.for_each(|value| self.add_writes(pointers, Site { clone, value }, &mut cells));
        cells
    }

    fn summarise(&self, pointers: &Pointers<'_>, escape: &Escape, members: &[CloneId]) -> Summary {
        let (mut summary, mut merged) = (Summary::default(), RoaringBitmap::new());
        for &clone in members {
            let (body, shape) = (pointers.body(clone), pointers.shape(clone));
            for (id, block) in body.blocks.iter() {
                let mut weight = block.end - block.start + 1;
                for site in block.values().map(|value| Site { clone, value }) {
                    self.add_own(pointers, escape, site, &mut summary);
                    if matches!(pointers.op(site), Op::Call { .. }) {
                        weight = weight.saturating_add(self.add_callees(
                            pointers,
                            site,
                            &mut merged,
                            &mut summary,
                        ));
                    }
                }
                let repeats = LOOP_WEIGHT.saturating_pow(shape.loops_around(id).count() as u32);
                summary.weight = summary.weight.saturating_add(weight.saturating_mul(repeats));
                if pointers.code.is_scope(pointers.to.clones[clone].function) {
                    summary.joins |= summary.spawns;
                }
                if let Terminator::Return(values) = &block.terminator {
                    summary.shares |= values
                        .iter()
                        .any(|&value| is_shared(pointers, escape, pointers.to.of(clone, value)));
                }
            }
        }
        if !merged.is_empty() {
            let inner = merged.iter().map(|component| &self.summaries[component as usize].writes);
            summary.writes = Writes::union(inner.chain([&summary.writes]));
        }
        summary
    }

    fn add_own(&self, pointers: &Pointers<'_>, escape: &Escape, site: Site, summary: &mut Summary) {
        self.wide.add(pointers, site, &mut summary.writes);
        pointers.touches(site, |pointer, touch| {
            let cells = pointers.to.of(site.clone, pointer);
            summary.shares = summary.shares || is_shared(pointers, escape, cells);
            match touch {
                Touch::Synchronise => summary.synchronises.extend(cells.iter().map(|cell| cell.0)),
                Touch::Free => summary.frees.extend(
                    pointers
                        .narrowed(site.clone, pointer)
                        .iter()
                        .map(|&cell| pointers.to.object_of(cell).0)
                        .filter(|&object| self.all_handed.contains(object)),
                ),
                Touch::Write(_) => {
                    summary.writes_blindly |= cells.first() == Some(&CellId::ANYTHING)
                }
                Touch::Read => {}
            }
        });
        for effect in pointers.effects(site) {
            match effect {
                Effect::Spawn { .. } => summary.spawns |= self.handles.started_at(site),
                Effect::Join { .. } => summary.joins |= self.handles.joined_at(site),
                Effect::Wait { .. }
                | Effect::Block {}
                | Effect::Acquire { .. }
                | Effect::Arrive { .. } => summary.waits = true,
                Effect::Throw {}
                    if pointers
                        .code
                        .program
                        .is_in_library(pointers.body(site.clone).insts[site.value].location) =>
                {
                    continue;
                }
                Effect::ExitThread { .. } | Effect::Throw {} | Effect::SetSpecific { .. } => {}
                _ => continue,
            }
            summary.shares = true;
        }
    }

    /// Adds all but what they write, and notes their components in `merged`. Gives the weight of the heaviest.
    fn add_callees(
        &self,
        pointers: &Pointers<'_>,
        site: Site,
        merged: &mut RoaringBitmap,
        summary: &mut Summary,
    ) -> u32 {
        let mut heaviest = 0;
        for callee in self.callees(pointers, site) {
            let Some(inner) = self.summaries.get(self.component_of[callee] as usize) else {
                heaviest = u32::MAX;
                continue;
            };
            heaviest = heaviest.max(inner.weight);
            if merged.insert(self.component_of[callee]) {
                summary.synchronises |= &inner.synchronises;
                summary.frees |= &inner.frees;
                summary.spawns |= inner.spawns;
                summary.joins |= inner.joins;
                summary.waits |= inner.waits;
                summary.writes_blindly |= inner.writes_blindly;
                summary.shares |= inner.shares;
            }
        }
        heaviest
    }
}

/// The components of the call graph by levels, and the fatal clones whose calls it leaves out.
fn levels_of(pointers: &Pointers<'_>) -> (Vec<Vec<Vec<u32>>>, RoaringBitmap) {
    let to = &pointers.to;
    let calls =
        |caller| to.all_callees(CloneId(caller)).into_iter().map(move |callee| (caller, callee.0));
    let edges =
        Vec::from_par_iter((0..to.clones.len() as u32).into_par_iter().flat_map_iter(calls));
    let levels = bottom_up(to.clones.len(), edges.iter().copied());
    let never_returns = |&clone: &u32| {
        let blocks = pointers.body(CloneId(clone)).blocks.values();
        !blocks
            .iter()
            .any(|block| matches!(block.terminator, Terminator::Return(_) | Terminator::Resume))
    };
    let in_cycles = levels.iter().flatten().filter(|members| members.len() > 1).flatten();
    let fatal: RoaringBitmap = in_cycles.copied().filter(never_returns).collect();
    if fatal.is_empty() {
        return (levels, fatal);
    }
    (bottom_up(to.clones.len(), edges.into_iter().filter(|edge| !fatal.contains(edge.1))), fatal)
}

fn is_shared(pointers: &Pointers<'_>, escape: &Escape, cells: &[CellId]) -> bool {
    cells
        .iter()
        .any(|&cell| cell == CellId::ANYTHING || escape.contains(pointers.to.object_of(cell)))
}
