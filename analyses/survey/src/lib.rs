//! Proposes candidates for the rules on races and locks, in a program that is too large to unfold whole.
//!
//! Each class of threads is walked from its entry, in calling contexts, and each field or lock is named
//! by the path of loads that leads to it from an anchor. Two threads that may run in parallel, and
//! that act on one path, give a [`Lead`]. A lead is not yet evidence: its scene decides.

mod contexts;
mod counts;
mod deadlocks;
mod holdings;
mod leads;
mod parallel;
mod protection;
mod races;
mod script;
mod sections;

mod values;

use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;

use canary_ir::Table;
use contexts::Walk;
use holdings::Holdings;
pub use leads::{Lead, Leads, Protected};
pub use protection::Protection;
use rayon::prelude::*;

use canary_pointers::points_to::{ClassId, Site};
use canary_threads::Analysis;
use canary_threads::classes::Classes;

/// What a thread does to a field, a global or a lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Act {
    Read,
    Write,
    Init,
    Destroy,
    /// Uses a lock, a condition variable or their kin.
    Synchronise,
    /// Waits for a lock.
    Lock,
}

pub struct Survey<'a> {
    analysis: &'a Analysis<'a>,
    walks: Table<ClassId, Walk>,

    holdings: Table<ClassId, Holdings>,
    /// The classes that may be running when each is spawned, or that may be spawned while it runs.
    pub siblings: Table<ClassId, Classes>,
    /// The classes that descend from the same class as each, other than main's, and that are not
    /// started while it runs but by another thread of that class.
    cousins: Table<ClassId, Classes>,

    pub protection: Protection<'a>,
    /// The places with more pairs of accesses than were weighed.
    pub crowded_places: AtomicUsize,
}

impl<'a> Survey<'a> {
    pub fn new(analysis: &'a Analysis<'a>) -> Self {
        let classes: Vec<ClassId> = analysis.pointers.to.classes.ids().collect();
        let facts = analysis.pointers.to.instances.ids().map(|_| OnceLock::new()).collect();
        let walks: Vec<Walk> = classes
            .par_iter()
            .with_max_len(1)
            .map(|&class| Walk::new(analysis, class, &facts))
            .collect();
        let relate = |spawns: &mut dyn Iterator<Item = (Classes, Classes)>| {
            let mut siblings: Table<ClassId, Classes> =
                classes.iter().map(|_| Classes::NONE).collect();
            for (started, running) in spawns {
                started.iter().for_each(|class| siblings[class] |= running);
                running.iter().for_each(|class| siblings[class] |= started);
            }
            siblings
        };
        let (lifetimes, spawns) =
            (&analysis.lifetimes, || walks.iter().flat_map(|walk| &walk.spawns));
        let siblings = relate(
            &mut spawns().map(|&(started, running)| (lifetimes.with_families(started), running)),
        );
        let direct = relate(
            &mut spawns()
                .map(|&(started, running)| (started, running - lifetimes.descendants(running))),
        );
        let families =
            || classes[1..].iter().map(|&parent| lifetimes.descendants(Classes::of(parent)));
        let kin = |class| families().filter(|family| family.contains(class)).collect::<Classes>();
        let cousins = classes.iter().map(|&class| kin(class) - direct[class]).collect();

        let holdings =
            Vec::from_par_iter(walks.par_iter().map(|walk| Holdings::new(analysis, walk))).into();
        Self {
            analysis,
            walks: walks.into(),
            holdings,
            siblings,
            cousins,

            protection: Protection::new(analysis),
            crowded_places: AtomicUsize::new(0),
        }
    }

    pub fn has_sighting(&self, sites: &[Site]) -> bool {
        self.walks
            .values()
            .iter()
            .flat_map(|walk| walk.sightings.values().flatten())
            .any(|sighting| sites.contains(&sighting.site))
    }

    /// Whether a spawned thread runs the instruction, or the main thread does while another may run.
    pub fn may_be_parallel(&self, site: Site) -> bool {
        let block = self.analysis.pointers.body(site.instance).block_of(site.value);
        let earlier = self.analysis.pointers.body(site.instance).blocks[block]
            .values()
            .take_while(|&value| value < site.value);
        let changes: Vec<_> =
            std::iter::once(self.analysis.lifetimes.at_block(site.instance, block))
                .chain(earlier.map(|value| self.analysis.change_at(Site { value, ..site })))
                .collect();
        let is_parallel = |running| {
            !changes.iter().fold(running, |running, change| change.apply(running)).is_empty()
        };
        self.analysis.escape.code_of.values()[1..].iter().any(|code| code.contains(site.instance.0))
            || self.walks[ClassId(0)]
                .contexts
                .keys()
                .any(|context| context.instance == site.instance && is_parallel(context.running))
    }

    pub fn context_count(&self) -> usize {
        self.walks.values().iter().map(|walk| walk.contexts.len()).sum()
    }
}
