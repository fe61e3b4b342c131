//! The critical sections that a function opens, as far as its own calls show.

use std::sync::OnceLock;

use canary_ir::Table;
use canary_models::Effect;
use dashmap::DashMap;
use rustc_hash::FxBuildHasher;

use canary_pointers::points_to::{ClassId, InstanceId, Site};
use canary_threads::Analysis;

/// A function that only takes or gives up a lock is no heavier.
pub const HEAVIEST_LOCKER: u32 = 80;

pub struct Sections<'a> {
    analysis: &'a Analysis<'a>,
    /// What [`Self::locks`] gives for each instruction.
    lockings: Table<InstanceId, OnceLock<Box<[i8]>>>,
    held: DashMap<Site, Option<Site>, FxBuildHasher>,
}

impl<'a> Sections<'a> {
    pub fn new(analysis: &'a Analysis<'a>) -> Self {
        let lockings = analysis.pointers.to.instances.ids().map(|_| OnceLock::new()).collect();
        Self { analysis, lockings, held: DashMap::default() }
    }

    /// Whether the instruction takes a lock, gives one up, or neither or both.
    pub fn locks(&self, site: Site) -> i32 {
        let all = || {
            self.analysis
                .pointers
                .sites(site.instance)
                .map(|site| self.locks_anew(site) as i8)
                .collect()
        };
        self.lockings[site.instance].get_or_init(all)[site.value.0 as usize].into()
    }

    /// A light callee is not recursive.
    fn locks_anew(&self, site: Site) -> i32 {
        let pointers = &self.analysis.pointers;
        let own = pointers.effects(site).map(|effect| match effect {
            Effect::Lock { .. } => 1,
            Effect::Unlock { .. } => -1,
            _ => 0,
        });
        let is_light =
            |&callee: &InstanceId| self.analysis.summaries.of(callee).weight <= HEAVIEST_LOCKER;
        let inner = pointers
            .callees(site)
            .filter(is_light)
            .flat_map(|callee| pointers.sites(callee))
            .map(|site| self.locks(site));
        own.chain(inner).sum::<i32>().signum()
    }

    /// The call of the same function that takes a lock which is still held at the instruction.
    pub fn held_lock(&self, site: Site) -> Option<Site> {
        let known = self.held.get(&site).map(|known| *known);
        known.unwrap_or_else(|| *self.held.entry(site).insert(self.find_held_lock(site)))
    }

    fn find_held_lock(&self, site: Site) -> Option<Site> {
        let (body, shape) = (
            self.analysis.pointers.body(site.instance),
            self.analysis.pointers.shape(site.instance),
        );
        let earlier = shape
            .dominators(body.block_of(site.value))
            .flat_map(|block| body.blocks[block].values().rev());
        let mut depth = 0;
        earlier.filter(|&value| value < site.value).map(|value| Site { value, ..site }).find(
            |&call| {
                depth += self.locks(call);
                depth > 0
            },
        )
    }

    /// The first frame of the stack that holds a lock which threads of that class take too.
    pub fn outermost_lock(&self, stack: &[Site], class: ClassId) -> Option<usize> {
        let Analysis { pointers, summaries, .. } = self.analysis;
        let theirs = &summaries.of(pointers.to.classes[class].entry).synchronises;
        let is_common = |lock: Site| {
            let mut is_common = pointers
                .callees(lock)
                .any(|callee| !summaries.of(callee).synchronises.is_disjoint(theirs));
            pointers.touches(lock, |pointer, _| {
                is_common |= pointers
                    .to
                    .of(lock.instance, pointer)
                    .iter()
                    .any(|cell| theirs.contains(cell.0))
            });
            is_common
        };
        stack.iter().position(|&site| self.held_lock(site).is_some_and(is_common))
    }
}
