//! Leads to deadlocks: locks that are taken in both orders, taken twice, held over a join, or kept.
//! Those that are initialised twice are found in the same way.

use canary_models::Effect;
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::contexts::Sighting;
use super::holdings::{Held, Locks};
use super::leads::Side;
use super::values::Path;
use super::{Act, Lead, Protected, Survey};
use canary_pointers::code::argument;
use canary_pointers::points_to::{ClassId, Site};
use canary_slice::scene::{Script, SecondStarts, Strand};
use canary_threads::classes::Classes;

/// The places at which one class is looked at, of those that take one lock under another.
const MOST_NESTINGS: usize = 3;

/// A thread waits for a lock, and holds `outer` among `all`.
struct Nesting {
    side: Side,
    outer: Held,
    all: Locks,
}

impl Survey<'_> {
    /// Each list is of one cause.
    pub fn deadlocks(&self) -> Vec<Vec<Lead>> {
        let (nestings, mut causes) = (self.nestings(), Vec::new());
        for (&(outer, inner), ours) in &nestings {
            if outer == inner {
                causes.push(ours.iter().filter_map(|each| self.relock(each, inner)).collect());
            } else if let Some(theirs) = nestings.get(&(inner, outer)).filter(|_| outer < inner) {
                let pairs =
                    ours.iter().flat_map(|one| theirs.iter().map(move |other| (one, other)));
                causes
                    .push(pairs.filter_map(|pair| self.inversion(pair, [outer, inner])).collect());
            }
        }
        for (class, walk) in self.walks.iter() {
            causes.extend(walk.joins.iter().map(|&join| self.joins_holding(class, join)));
            causes.extend(self.kept_locks(class).into_iter().map(|lead| vec![lead]));
        }
        causes
    }

    fn lockings(&self, class: ClassId, lock: Path) -> impl Iterator<Item = Side> {
        let sightings = self.walks[class].sightings.get(&(Act::Lock, lock));
        sightings.into_iter().flatten().map(move |&sighting| Side::new(class, sighting))
    }

    fn nestings(&self) -> IndexMap<(Path, Path), Vec<Nesting>, FxBuildHasher> {
        let mut nestings = IndexMap::<_, Vec<Nesting>, _>::default();
        for (class, walk) in self.walks.iter() {
            for (key, sightings) in &walk.sightings {
                let &(Act::Lock, inner) = key else { continue };
                for (side, all) in sightings.iter().flat_map(|&sighting| self.ways(class, sighting))
                {
                    for (path, &outer) in
                        all.iter().filter_map(|held| Some((held.name.path?, held)))
                    {
                        let known = nestings.entry((path, inner)).or_default();
                        if known.iter().filter(|other| other.side.class == class).count()
                            < MOST_NESTINGS
                        {
                            known.push(Nesting {
                                side: Side { top: outer.depth, ..side },
                                outer,
                                all: all.clone(),
                            });
                        }
                    }
                }
            }
        }
        nestings
    }

    fn strand(&self, side: Side, is_sink: bool) -> Strand {
        let mut above = self.sites(side);
        let sites = above.split_off(side.top.min(above.len() - 1));
        Strand { class: side.class, above, sites, is_sink }
    }

    fn relock(&self, &Nesting { side, outer, .. }: &Nesting, lock: Path) -> Option<Lead> {
        let (pointers, site) = (&self.analysis.pointers, side.sighting.site);
        let waits = |effect| match effect {
            Effect::Lock { lock, shared } => {
                let lock = argument(pointers.arguments(site), lock);
                !((shared && outer.shared) || self.analysis.is_reentrant(&self.sites(side), lock))
            }
            _ => false,
        };
        (!outer.name.is_element && pointers.effects(site).any(waits))
            .then(|| self.lead_alone(side, lock))
    }

    /// Nothing starts the main thread, so the episode has no second one.
    fn lead_alone(&self, side: Side, lock: Path) -> Lead {
        let first = self.strand(side, true);
        let second = Strand { class: ClassId(0), ..first.clone() };
        let script =
            Script::Episode { first, second, second_starts: SecondStarts::Within, is_lean: false };
        self.lead([side; 2], script, lock, None)
    }

    /// Leads to the calls that initialise a lock which its definition already has.
    pub fn second_inits(&self) -> impl Iterator<Item = Lead> {
        let inits = self
            .walks
            .iter()
            .flat_map(|(class, walk)| walk.second_inits.iter().map(move |init| (class, init)));
        inits.map(|(class, &(sighting, lock))| {
            // A wrapper of the call is given the lock.
            let side = Side::new(class, sighting);
            self.lead_alone(Side { top: self.sites(side).len().saturating_sub(2), ..side }, lock)
        })
    }

    fn inversion(&self, (one, other): (&Nesting, &Nesting), locks: [Path; 2]) -> Option<Lead> {
        let is_gate = |held: &Held| {
            let excludes = |theirs: &Held| {
                *theirs != other.outer && theirs.excludes(held, &self.analysis.pointers.to)
            };
            *held != one.outer && other.all.iter().any(excludes)
        };

        if one.all.iter().any(is_gate)
            || !locks.into_iter().all(|lock| self.are_parallel(one.side, other.side, lock))
        {
            return None;
        }
        Some(self.lead(
            [one.side, other.side],
            self.script(one.side, other.side, locks[1])?,
            locks[1],
            None,
        ))
    }

    fn joins_holding(&self, class: ClassId, join: Sighting) -> Vec<Lead> {
        let joined = self.analysis.summaries.handles.joined_at(join.site) & join.running;
        let mut leads = Vec::new();
        for (side, all) in self.ways(class, join) {
            for (lock, held) in all.iter().filter_map(|held| Some((held.name.path?, held))) {
                let source = Side { top: held.depth, ..side };
                let guards = self.protection.guards(&self.sites(source));
                for sink in
                    joined.iter().flat_map(|other| self.lockings(other, lock).take(MOST_NESTINGS))
                {
                    let protection =
                        self.protection.released(&self.sites(sink), &guards).map(Protected::By);
                    leads.extend(
                        self.script(source, sink, lock)
                            .map(|script| self.lead([source, sink], script, lock, protection)),
                    );
                }
            }
        }
        leads
    }

    /// The second thread is any that takes the lock, from just before it does.
    fn kept_locks(&self, class: ClassId) -> Vec<Lead> {
        let lead = |(context, way, held): (_, _, Held)| {
            let (lock, visited) = (held.name.path?, self.walks[class].context(context).0);
            let site = Site { instance: visited.instance, value: held.call };
            let sighting = Sighting {
                context,
                site,
                running: visited.running,
                ended: Classes::NONE,
                is_fresh: false,
                is_element: false,
            };
            let source = Side { class, sighting, way: Some(way), top: held.depth };
            let mut lockings = self.walks.ids().flat_map(|other| self.lockings(other, lock));
            let sink = lockings.find(|&sink| self.are_parallel(source, sink, lock))?;
            let second = self.strand(Side { top: self.origin(sink, lock)?, ..sink }, true);

            let script = Script::Episode {
                first: self.strand(source, false),
                second,
                second_starts: SecondStarts::Before,
                is_lean: false,
            };
            Some(self.lead([source, sink], script, lock, None))
        };
        self.holdings[class].kept(&self.analysis.pointers.to).into_iter().filter_map(lead).collect()
    }
}
