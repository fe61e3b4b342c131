//! Pairs the sightings of two threads, and chooses the episode that will decide each pair.

use std::borrow::Cow;
use std::cell::OnceCell;

use canary_ir::Op;
use rayon::prelude::*;
use roaring::RoaringBitmap;
use rustc_hash::{FxHashMap, FxHashSet};

use super::contexts::{ContextId, Sighting};
use super::holdings::{Locks, WayId};
use super::protection::Guards;
use super::values::Path;

use super::{Act, Survey};
use canary_pointers::once::is_initialiser;
use canary_pointers::points_to::{CellId, ClassId, Site};
use canary_slice::scene::Script;
use canary_threads::Analysis;
use canary_threads::anchors::Role;

/// The contexts in which one source is tried, and the sinks that are looked at and tried for it.
const MOST_SOURCE_CONTEXTS: usize = 2;
const MOST_SINKS_WEIGHED: usize = 200;
const MOST_SINKS: usize = 2;

pub struct Lead {
    /// The calls from the thread's entry down to the source, and likewise to the sink.
    pub source: Vec<Site>,
    pub sink: Vec<Site>,
    pub source_class: ClassId,
    pub sink_class: ClassId,
    pub script: Script,
    /// What no scene can decide, and may keep the two apart.
    pub protection: Option<Protected>,
    /// Lower for plainer evidence: 0 is the object that the thread was handed.
    pub rank: u8,
    /// Whether the source's own frames made the object. Most such are error paths that cannot be taken.
    pub is_fresh: bool,
}

#[derive(Clone, Copy)]
pub enum Protected {
    /// The source depends on this cell, which the sink's thread writes after the sink.
    By(CellId),
    /// The sink comes after a wait for this cell, which the source's thread writes after the source.
    ByWaitFor(CellId),
    /// One end is reached only by winning an atomic update, in which the other thread takes part.
    ByUpdate,
    /// The source is in an initialiser that runs once, and may have run long before.
    ByOnce,
    /// The sink's thread posts a semaphore after the sink, and the source may come after a wait for it.
    BySemaphore,
    /// A call that is too large to unfold may have joined the thread.
    ByEarlierJoin,
    /// The object is freed when this count runs out, and the sink's thread holds references too.
    ByCount(CellId),
    /// The source is in a walk over a tree of such objects, and the thread has only one of them.
    ByBeingAnother,
    /// No lock shows that the place is shared, and the threads may take turns to own its object.
    ByOwnership,
}

#[derive(Default)]
pub struct Leads {
    pub found: Vec<Lead>,
    /// The sources of those that may be protected, unless they were asked for.
    pub set_aside: Vec<Site>,
}

#[derive(Clone, Copy)]
struct Pairing {
    /// The act of the sources, and what they do it to.
    about: (Act, Path),
    sink: Act,

    with_protected: bool,
}

/// What is so of a source, whichever class has the sink.
struct SourceFacts {
    stack: Vec<Site>,
    is_once: bool,
    guards: OnceCell<Guards>,
}

#[derive(Clone, Copy)]
pub(crate) struct Side {
    pub class: ClassId,
    pub sighting: Sighting,
    /// `None` is the shortest.
    pub way: Option<WayId>,
    /// The depth of a frame that its episode has to hold.
    pub top: usize,
}

impl Side {
    pub fn new(class: ClassId, sighting: Sighting) -> Self {
        Self { class, sighting, way: None, top: usize::MAX }
    }
}

impl Survey<'_> {
    /// The leads in which one thread does `source` to a lock, and another then does `sink`.
    pub fn leads(&self, (source, sink): (Act, Act), with_protected: bool) -> Leads {
        let groups = self
            .walks
            .iter()
            .flat_map(|(class, walk)| walk.sightings.iter().map(move |group| (class, group)));
        let groups: Vec<_> = groups.filter(|(_, (key, _))| key.0 == source).collect();
        let pair = |&(class, (&about, sources)): &(ClassId, (&(Act, Path), &Vec<Sighting>))| {
            self.pair_all((class, sources), Pairing { about, sink, with_protected })
        };
        let mut all = Leads::default();
        for leads in groups.par_iter().flat_map_iter(pair).collect::<Vec<_>>() {
            all.found.extend(leads.found);
            all.set_aside.extend(leads.set_aside);
        }
        all
    }

    /// Gives the leads into each class.
    fn pair_all(&self, (class, sources): (ClassId, &[Sighting]), pairing: Pairing) -> Vec<Leads> {
        let others = self.walks.iter().filter_map(|(other, walk)| {
            Some((other, walk.sightings.get(&(pairing.sink, pairing.about.1))?))
        });
        let mut others: Vec<_> = others
            .map(|sinks| (sinks, FxHashMap::<Site, usize>::default(), Leads::default()))
            .collect();
        if others.is_empty() {
            return Vec::new();
        }
        for &sighting in sources {
            let (source, facts) = (Side::new(class, sighting), OnceCell::new());
            for ((other, sinks), tried, leads) in &mut others {
                let tried = tried.entry(sighting.site).or_default();
                if *tried < MOST_SOURCE_CONTEXTS {
                    *tried +=
                        usize::from(self.pair(source, &facts, (*other, sinks), pairing, leads));
                }
            }
        }
        others.into_iter().map(|other| other.2).collect()
    }

    pub(crate) fn frames(&self, side: Side) -> Vec<(ContextId, Site)> {
        let walk = &self.walks[side.class];
        match side.way {
            Some(way) => self.holdings[side.class].stack(walk, way, side.sighting),
            None => walk.stack(side.sighting),
        }
    }

    pub(crate) fn sites(&self, side: Side) -> Vec<Site> {
        self.frames(side).into_iter().map(|frame| frame.1).collect()
    }

    /// Each way to the sighting, with the locks that are held there.
    pub(crate) fn ways(
        &self,
        class: ClassId,
        sighting: Sighting,
    ) -> impl Iterator<Item = (Side, Locks)> {
        let holdings = &self.holdings[class];
        holdings.ways_to(sighting.context).iter().map(move |&way| {
            (
                Side { way: Some(way), ..Side::new(class, sighting) },
                holdings.held(self.analysis, way, sighting.site),
            )
        })
    }

    pub(crate) fn lead(
        &self,
        [source, sink]: [Side; 2],
        script: Script,
        subject: Path,
        protection: Option<Protected>,
    ) -> Lead {
        Lead {
            script,
            source: self.sites(source),
            sink: self.sites(sink),
            source_class: source.class,
            sink_class: sink.class,
            protection,

            rank: self.rank(subject),
            is_fresh: source.sighting.is_fresh,
        }
    }

    /// Whether it is in the standard library's code around a thread's task.
    pub(crate) fn is_plumbing(&self, side: Side) -> bool {
        let is_library = |site: Site| self.analysis.pointers.body(site.instance).is_library;
        is_library(side.sighting.site) && self.sites(side).into_iter().all(is_library)
    }

    /// Adds the nearest sinks that nothing may protect, or else the nearest one of all. Says whether
    /// there is any.
    fn pair(
        &self,
        source: Side,
        facts: &OnceCell<SourceFacts>,
        (class, sinks): (ClassId, &[Sighting]),
        Pairing { about, with_protected, .. }: Pairing,
        leads: &mut Leads,
    ) -> bool {
        let parallel = sinks
            .iter()
            .map(|&sighting| Side::new(class, sighting))
            .filter(|&sink| self.are_parallel(source, sink, about.1));
        let mut parallel =
            parallel.filter(|&sink| !self.is_plumbing(sink)).take(MOST_SINKS_WEIGHED).peekable();
        let Some(&nearest) = parallel.peek() else { return false };
        let SourceFacts { stack, is_once, guards } = facts.get_or_init(|| {
            let stack = self.sites(source);
            let is_once = stack.iter().any(|&site| is_initialiser(&self.analysis.pointers, site));
            SourceFacts { stack, is_once, guards: OnceCell::new() }
        });
        let doubt = is_once
            .then_some(Protected::ByOnce)
            .or_else(|| self.doubt(stack, source, class, about.1.owner()))
            .or_else(|| {
                self.protection.has_won_update(stack, class).then_some(Protected::ByUpdate)
            });
        if doubt.is_some() && !with_protected {
            leads.set_aside.push(source.sighting.site);
            return true;
        }
        let unrelated = self.unrelated_waits(stack, [source.class, class], about.1);
        let mut frames = FxHashSet::default();
        let guards = guards.get_or_init(|| self.protection.guards(stack));
        let guards = if unrelated.is_empty() {
            Cow::Borrowed(guards)
        } else {
            Cow::Owned(guards.clone().without(&unrelated))
        };
        let protection = |sink: Side| {
            let sites = self.sites(sink);
            let guards = &*guards;
            let awaited = || {
                self.protection
                    .awaited(stack, &sites)
                    .filter(|_| sink.sighting.running.contains(source.class))
            };
            doubt
                .or_else(|| self.protection.released(&sites, guards).map(Protected::By))
                .or_else(|| {
                    let mut ways = (about.0 == Act::Destroy)
                        .then(|| self.ways(class, sink.sighting))
                        .into_iter()
                        .flatten();
                    ways.find_map(|(side, held)| {
                        self.protection
                            .written_before(&self.sites(side)[held.last()?.depth..], guards)
                    })
                    .map(Protected::By)
                })
                .or_else(|| awaited().map(Protected::ByWaitFor))
                .or_else(|| {
                    self.protection
                        .handed_back(stack, source.class, &sites)
                        .then_some(Protected::BySemaphore)
                })
                .or_else(|| {
                    self.protection
                        .has_left_scope(&sites, source.class)
                        .then_some(Protected::ByEarlierJoin)
                })
                .or_else(|| {
                    self.protection
                        .has_won_update(&sites, source.class)
                        .then_some(Protected::ByUpdate)
                })
        };
        let is_open = |sink: &Side| {
            !frames.contains(&sink.sighting.context)
                && protection(*sink).is_none()
                && frames.insert(sink.sighting.context)
        };
        let mut chosen: Vec<Side> = parallel.filter(is_open).take(MOST_SINKS).collect();
        if chosen.is_empty() && !with_protected {
            leads.set_aside.push(source.sighting.site);
            return true;
        }
        chosen.extend(chosen.is_empty().then_some(nearest));
        let known = leads.found.len();
        leads.found.extend(chosen.into_iter().filter_map(|sink| {
            let script = self.script(source, sink, about.1)?;
            Some(self.lead([source, sink], script, about.1, protection(sink)))
        }));
        leads.found.len() > known
    }

    /// A pool's wait for work protects what is handed over with the work. It does not protect the
    /// parts of an object that outlives its jobs, where a third thread may hand out a job as well.
    fn unrelated_waits(&self, stack: &[Site], ends: [ClassId; 2], path: Path) -> RoaringBitmap {
        let Analysis { pointers, anchors, summaries, .. } = self.analysis;
        let runs_job = |site: &Site| {
            pointers.is_own_code(site.instance)
                && matches!(pointers.op(*site), Op::Call { callee, .. } if callee.value().is_some())
        };
        let is_lasting = !path.is_root() && anchors.role(path.root) == Some(Role::Single);
        let Some(dispatch) = stack.iter().position(runs_job).filter(|_| is_lasting) else {
            return RoaringBitmap::new();
        };
        let task = |class| pointers.to.instances[pointers.task(class)].function;
        let others =
            pointers.to.classes.iter().filter(|class| !ends.map(task).contains(&task(class.0)));
        let written =
            others.fold(RoaringBitmap::new(), |all, class| all | &summaries.written_by[class.0]);
        (self.protection.guards(stack).all - self.protection.guards(&stack[dispatch + 1..]).all)
            & written
    }

    /// Freeing what a thread was handed says that the thread is this code's to join. For any other
    /// object, a join that may have come earlier is a doubt.
    pub(crate) fn doubt(
        &self,
        stack: &[Site],
        source: Side,
        class: ClassId,
        path: Path,
    ) -> Option<Protected> {
        if self.protection.has_left_scope(stack, class) {
            return Some(Protected::ByEarlierJoin);
        }
        let Analysis { anchors, summaries, pointers, .. } = self.analysis;
        let is_recursive = |site: &Site| summaries.is_recursive(pointers, site.instance);
        if stack.iter().rev().take(2).any(is_recursive) && anchors.has_several_origins(path.root) {
            return Some(Protected::ByBeingAnother);
        }
        if path.is_root()
            && let Some(count) = self.protection.shared_count(stack, path.root, class)
        {
            return Some(Protected::ByCount(count));
        }
        let is_remote =
            !anchors.is_handed_to(path.root, class) && source.sighting.running.contains(class);
        (is_remote && self.protection.may_have_joined(stack, class))
            .then_some(Protected::ByEarlierJoin)
    }

    fn rank(&self, path: Path) -> u8 {
        match path.is_root() {
            true => u8::from(self.analysis.anchors.role(path.root) > Some(Role::Argument)),
            false => 2,
        }
    }
}
