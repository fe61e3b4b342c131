//! Whether a stack may have its object to itself: by a count, an atomic update, or a join.

use canary_ir::{Language, Op};
use canary_models::Effect;
use roaring::RoaringBitmap;
use rustc_hash::FxHashSet;

use super::{DEEPEST, Protection, Question};
use crate::counts::{UNKNOWN_CELL, add_lowered, add_updated};
use crate::sections::HEAVIEST_LOCKER;
use canary_pointers::points_to::{CellId, ClassId, InstanceId, ObjectId, Site};
use canary_threads::Analysis;

impl Protection<'_> {
    /// Whether the instruction is on one side of a test of what a call that starts the class returned.
    pub fn follows_test_of_spawn(&self, site: Site, class: ClassId) -> bool {
        let (body, shape) = (
            self.analysis.pointers.body(site.instance),
            self.analysis.pointers.shape(site.instance),
        );
        let mut tested = FxHashSet::default();
        for &(branch, _) in &shape.controllers[body.block_of(site.value)] {
            if let Some(on) = body.blocks[branch].terminator.condition() {
                self.reads(site.instance, on, 0, &mut tested, &mut RoaringBitmap::new());
            }
        }
        tested
            .into_iter()
            .any(|value| self.analysis.change_at(Site { value, ..site }).starts.contains(class))
    }

    /// A count in the object that decides whether the stack frees it, and that the class takes part in.
    pub fn shared_count(&self, stack: &[Site], object: ObjectId, class: ClassId) -> Option<CellId> {
        let (pointers, mut cells) = (&self.analysis.pointers, RoaringBitmap::new());
        for site in stack.iter().rev().take(DEEPEST.into()) {
            let block = pointers.body(site.instance).block_of(site.value);
            cells |= &*self.answer(Question::Counts(site.instance, block), |cells| {
                let deciding = self.controls(site.instance, block, &mut RoaringBitmap::new());
                let is_light = |&at: &Site| {
                    pointers.callees(at).all(|callee| {
                        self.analysis.summaries.of(callee).weight <= 4 * HEAVIEST_LOCKER
                    })
                };
                deciding
                    .into_iter()
                    .map(|value| Site { value, ..*site })
                    .filter(is_light)
                    .for_each(|at| add_lowered(pointers, at, DEEPEST, cells));
            });
        }
        let theirs = &self.analysis.summaries.written_by[class];
        (cells & theirs).iter().map(CellId).find(|&cell| {
            self.analysis.anchors.of(pointers, &[cell]).is_some_and(|at| at.0 == object)
        })
    }

    /// Whether the stack is reached only by winning an atomic update that the class takes part in,
    /// as the last owner of an `Arc` or a `shared_ptr` does. C has no such types to go by.
    pub fn has_won_update(&self, stack: &[Site], class: ClassId) -> bool {
        let pointers = &self.analysis.pointers;
        let theirs = &self.analysis.summaries.written_by[class];
        let last_own = stack.iter().rposition(|site| !pointers.body(site.instance).is_library);
        stack
            .iter()
            .enumerate()
            .filter(|(_, site)| pointers.body(site.instance).language != Language::C)
            .any(|(depth, site)| {
                let block = pointers.body(site.instance).block_of(site.value);
                let cells = self.answer(Question::Updates(site.instance, block), |cells| {
                    let deciding = self.controls(site.instance, block, &mut RoaringBitmap::new());
                    deciding.into_iter().for_each(|value| {
                        add_updated(pointers, Site { value, ..*site }, DEEPEST, cells)
                    });
                });
                // An episode does not know an enum's variant, and may take any pointer in one for an `Arc`.
                let is_arc = Some(depth) >= last_own
                    && pointers.body(site.instance).language == Language::Rust
                    && !cells.is_empty();
                is_arc || cells.contains(UNKNOWN_CELL) || !cells.is_disjoint(theirs)
            })
    }

    fn calls_earlier(&self, stack: &[Site], is_meant: impl Fn(InstanceId) -> bool) -> bool {
        let pointers = &self.analysis.pointers;
        let earlier = |call: &Site| {
            pointers
                .sites(call.instance)
                .take(call.value.0 as usize)
                .any(|site| pointers.callees(site).any(&is_meant))
        };
        stack.iter().any(earlier)
    }

    /// Whether the sink's thread posts a semaphore when it is done, which a call may have waited for
    /// before the source, or before the spawn of its thread. That is a join in all but name.
    pub fn handed_back(&self, source: &[Site], class: ClassId, sink: &[Site]) -> bool {
        let Analysis { pointers, summaries, .. } = self.analysis;
        let acquires = |site: Site| {
            pointers.effects(site).any(|effect| matches!(effect, Effect::Acquire { .. }))
        };
        let semaphores = self.answer(Question::Semaphores, |cells| {
            let calls = pointers.to.call_sites();
            calls.filter(|&site| acquires(site)).for_each(|site| *cells |= self.cells_at(site));
        });
        let posted = sink
            .iter()
            .filter(|_| !semaphores.is_empty())
            .fold(RoaringBitmap::new(), |all, &site| {
                all | (&*self.releases_after(site) & &*semaphores)
            });
        let spawn = pointers.to.classes[class].spawn.map(|spawn| spawn.site);
        let spawns =
            std::iter::successors(spawn, |site| pointers.to.instances[site.instance].context);
        let awaited = |site: Site| {
            let mut waiters = pointers
                .callees(site)
                .map(|callee| summaries.of(callee))
                .filter(|summary| summary.waits);
            (acquires(site) && !self.cells_at(site).is_disjoint(&posted))
                || waiters.any(|summary| !summary.synchronises.is_disjoint(&posted))
        };
        !posted.is_empty()
            && source
                .iter()
                .copied()
                .chain(spawns)
                .flat_map(|site| self.calls_before(site))
                .any(awaited)
    }

    /// Those of its function that may have run before it, in an earlier iteration too.
    fn calls_before(&self, site: Site) -> Vec<Site> {
        let (body, shape) = (
            self.analysis.pointers.body(site.instance),
            self.analysis.pointers.shape(site.instance),
        );
        let home = body.block_of(site.value);
        let own = body.blocks[home].values().take_while(|&value| value < site.value);
        let values = shape
            .blocks_before(home)
            .into_iter()
            .flat_map(|block| body.blocks[block].values())
            .chain(own);
        values
            .filter(|&value| matches!(body.op(value), Op::Call { .. }))
            .map(|value| Site { value, ..site })
            .collect()
    }

    /// Whether a heavy call before the stack's own may have joined the class.
    pub fn may_have_joined(&self, stack: &[Site], class: ClassId) -> bool {
        self.calls_earlier(stack, |callee| {
            let summary = self.analysis.summaries.of(callee);
            summary.joins.contains(class) && summary.weight > 4 * HEAVIEST_LOCKER
        })
    }

    /// Whether a call before the stack's own both starts and joins the class, as a scope of threads
    /// does. In C++ and Rust, the way to such a join leads through containers and closures.
    pub fn has_left_scope(&self, stack: &[Site], class: ClassId) -> bool {
        self.calls_earlier(stack, |callee| {
            let summary = self.analysis.summaries.of(callee);
            self.analysis.pointers.body(callee).language != Language::C
                && (summary.joins & summary.spawns).contains(class)
        })
    }
}
