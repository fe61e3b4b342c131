//! Leads to data races: two threads reach one place, one writes it, and no lock is held by both.
//!
//! An episode starts in unknown memory, so it cannot see that an object has been handed from one
//! thread to the other. A pair is therefore open only where the program itself shows that the place is
//! shared at that time, and may be protected otherwise.

use std::cell::LazyCell;
use std::sync::atomic::Ordering;

use canary_ir::{Op, Operand, Order, SymbolId, Table, ValueId};
use indexmap::IndexSet;
use rayon::prelude::*;
use roaring::RoaringBitmap;
use rustc_hash::{FxBuildHasher, FxHashSet};

use super::contexts::Sighting;
use super::holdings::{Held, Locks};
use super::leads::Side;
use super::values::Path;
use super::{Act, Lead, Protected, Survey};
use canary_pointers::once::is_initialiser;
use canary_pointers::points_to::{ClassId, Origin, Site};
use canary_threads::Analysis;
use canary_threads::anchors::Role;

/// The reads, and likewise the writes, of one place that are looked at in one class.
const MOST_ACCESSES: usize = 48;
/// The pairs of one place that are weighed, and those that become leads.
const MOST_WEIGHED: usize = 64;
const MOST_LEADS: usize = 4;
/// How many callers up a spawn, a lock or the end of a lock still says something of an access.
const NEAR_FRAMES: usize = 4;

/// What [`Survey::unguarded`] gives for the writes of each class, and for its reads.
type Unguarded = Table<ClassId, [RoaringBitmap; 2]>;

struct Access {
    side: Side,
    writes: bool,
    held: Locks,
}

impl Access {
    /// Whether it holds a lock that is in the same object as the place.
    fn has_lock_beside(&self, place: Path) -> bool {
        self.held
            .iter()
            .any(|held| held.name.path.is_some_and(|lock| lock.owner() == place.owner()))
    }
}

impl Survey<'_> {
    /// Each list is of one place.
    pub fn races(&self) -> Vec<Vec<Lead>> {
        let keys = self.walks.values().iter().flat_map(|walk| walk.sightings.keys());
        let written = keys.filter_map(|key| match *key {
            (Act::Write, place) => Some(place),
            _ => None,
        });
        let places = Vec::from_iter(IndexSet::<_, FxBuildHasher>::from_iter(written));
        let classes = Vec::from_iter(self.walks.ids());
        let unguarded = Vec::from_par_iter(
            classes
                .into_par_iter()
                .map(|class| [Act::Write, Act::Read].map(|act| self.unguarded(class, act))),
        )
        .into();
        places.into_par_iter().map(|place| self.races_at(place, &unguarded)).collect()
    }

    fn accesses(&self, place: Path) -> Vec<Access> {
        let mut all = Vec::new();
        for ((class, walk), act) in
            self.walks.iter().flat_map(|walk| [(walk, Act::Write), (walk, Act::Read)])
        {
            let (sightings, mut seen) = (walk.sightings.get(&(act, place)), FxHashSet::default());
            let ways =
                sightings.into_iter().flatten().flat_map(|&sighting| self.ways(class, sighting));
            let is_new = |(side, held): &(Side, Locks)| {
                seen.insert((self.code(*side), side.sighting.running, held.len()))
            };
            let access = |(side, held): (Side, Locks)| {
                // A lock that is taken nearby is shown.
                let is_near = |depth: &usize| depth + NEAR_FRAMES >= self.frames(side).len();
                let top = held.last().map(|held| held.depth).filter(is_near).unwrap_or(side.top);
                Access { side: Side { top, ..side }, writes: act == Act::Write, held }
            };
            // What runs once is over before any thread goes past it.
            let can_race = |(side, _): &(Side, Locks)| {
                !self.sites(*side).iter().any(|&site| is_initialiser(&self.analysis.pointers, site))
            };
            all.extend(ways.filter(is_new).filter(can_race).take(MOST_ACCESSES).map(access));
        }
        all
    }

    fn races_at(&self, place: Path, unguarded: &Unguarded) -> Vec<Lead> {
        let accesses = self.accesses(place);
        let is_atomic = |access: &Access| {
            self.analysis.pointers.op(access.side.sighting.site).order() != Order::Plain
        };
        let may_race = |&(one, other): &(&Access, &Access)| {
            (one.writes || other.writes)
                && !(is_atomic(one) && is_atomic(other))
                && (self.are_parallel(one.side, other.side, place)
                    || self.is_common_to_siblings(one, other, place)
                    || self.is_common_to_siblings(other, one, place))
                && !one.held.iter().any(|ours| {
                    other
                        .held
                        .iter()
                        .any(|theirs| ours.excludes(theirs, &self.analysis.pointers.to))
                })
        };
        let pairs = accesses
            .iter()
            .enumerate()
            .flat_map(|(index, one)| accesses[index..].iter().map(move |other| (one, other)));
        let claim = |access: &Access| (access.has_lock_beside(place), access.held.len());
        let mut pairs = Vec::from_iter(
            pairs.filter(may_race).map(|(a, b)| if claim(a) <= claim(b) { (a, b) } else { (b, a) }),
        );
        pairs.sort_by_key(|(loose, other)| {
            (!other.has_lock_beside(place), other.held.is_empty(), !loose.writes)
        });
        let mut seen = FxHashSet::default();
        pairs.retain(|(loose, other)| {
            seen.insert([loose, other].map(|access| {
                (
                    self.code(access.side),
                    self.analysis.pointers.to.instances
                        [self.analysis.pointers.task(access.side.class)]
                    .function,
                    access.held.len(),
                )
            }))
        });
        // What a condition wait tests is shared at all times.
        let is_tested = |access: &Access| {
            !access.held.is_empty() && self.protection.is_awaited(&self.sites(access.side))
        };
        let (is_awaited, mut weighed) =
            (LazyCell::new(|| accesses.iter().any(is_tested)), Vec::new());
        for &(loose, other) in pairs.iter().take(MOST_WEIGHED) {
            if !self.is_preparation(loose, other, place)
                && !self.is_preparation(other, loose, place)
            {
                let doubt = self.doubt_of_race(loose, other, place);
                let turns = || {
                    (!*is_awaited && !self.breaks_discipline(loose, other, &accesses))
                        .then(|| {
                            self.turns(loose, other, unguarded)
                                .or_else(|| self.turns(other, loose, unguarded))
                        })
                        .flatten()
                };
                weighed.push((doubt.or_else(turns), [other.side, loose.side]));
            }
        }
        if (pairs.len() > MOST_WEIGHED || accesses.len() >= MOST_ACCESSES)
            && weighed.iter().all(|pair| pair.0.is_some())
        {
            self.crowded_places.fetch_add(1, Ordering::Relaxed);
        }
        weighed.sort_by_key(|pair| pair.0.is_some());
        let lead = |(protection, [source, sink]): (_, [Side; 2])| {
            Some(self.lead([source, sink], self.script(source, sink, place)?, place, protection))
        };
        weighed.into_iter().filter_map(lead).take(MOST_LEADS).collect()
    }

    fn code(&self, side: Side) -> (SymbolId, ValueId) {
        let Site { instance, value } = side.sighting.site;
        (self.analysis.pointers.to.instances[instance].function, value)
    }

    /// Whether a pointer on the way to the place may change, as the head of a queue does.
    fn is_moving(&self, place: Path) -> bool {
        let pointers = std::iter::successors(Some(place.owner()), |path| Some(path.owner()))
            .take_while(|path| !path.is_root());
        pointers
            .flat_map(|path| self.walks.values().iter().map(move |walk| (walk, path)))
            .any(|(walk, path)| walk.sightings.contains_key(&(Act::Write, path)))
    }

    /// Whether the access runs once, by a global flag that its critical section tests and then sets.
    fn is_latched(&self, access: &Access) -> bool {
        let (Some(held), stack) = (access.held.last(), self.sites(access.side)) else {
            return false;
        };
        let (call, pointers) = (stack[held.depth], &self.analysis.pointers);
        let (body, shape) = (pointers.body(call.instance), pointers.shape(call.instance));
        let is_flag = |operand: Operand| {
            let Some(&Op::Load { address: flag @ Operand::Symbol(..), .. }) =
                body.definition(operand)
            else {
                return false;
            };
            pointers.sites(call.instance).any(|site| {
                site.value > call.value
                    && matches!(*pointers.op(site), Op::Store { address, .. } if address == flag)
            })
        };
        let tests = shape.controllers[body.block_of(call.value)]
            .iter()
            .filter_map(|edge| body.definition(body.blocks[edge.0].terminator.condition()?));
        shape.loops_around(body.block_of(held.call)).next().is_none()
            && tests
                .into_iter()
                .any(|test| matches!(*test, Op::Compare { left, .. } if is_flag(left)))
    }

    fn is_array(&self, place: Path) -> bool {
        self.walks.values().iter().any(|walk| walk.arrays.contains(&place.root))
    }

    /// Threads of one entry have each their own task. An object that the task leads to is still
    /// common to them if it has a lock of its own.
    fn is_common_to_siblings(&self, loose: &Access, other: &Access, place: Path) -> bool {
        loose.writes
            && !place.owner().is_root()
            && self.siblings[loose.side.class].contains(other.side.class)
            && other.has_lock_beside(place)
    }

    /// The cells to which the class does that only without a lock. Nothing is handed over by way of those.
    fn unguarded(&self, class: ClassId, act: Act) -> RoaringBitmap {
        let (mut loose, mut guarded) = (RoaringBitmap::new(), RoaringBitmap::new());
        let updates = |sighting: &&Sighting| {
            matches!(
                self.analysis.pointers.op(sighting.site),
                Op::Update { .. } | Op::CompareExchange { .. }
            )
        };
        for (key, sightings) in &self.walks[class].sightings {
            let sightings = sightings
                .iter()
                .filter(|sighting| key.0 == act || (key.0 == Act::Write && updates(sighting)));
            for (side, held) in sightings.flat_map(|&sighting| self.ways(class, sighting)) {
                let is_plain = held.is_empty()
                    && self.analysis.pointers.op(side.sighting.site).order() == Order::Plain;
                *(if is_plain { &mut loose } else { &mut guarded }) |=
                    self.protection.cells_at(side.sighting.site);
            }
        }
        // A thread that never waits is simple enough to go by what it is seen to do.
        let (to, summaries) = (&self.analysis.pointers.to, &self.analysis.summaries);
        let summary = summaries.of(to.classes[class].entry);
        if !summary.waits {
            loose.insert_range(0..to.cells.len() as u32);
        }
        loose - guarded - &summary.synchronises
    }

    /// Whether the access sets up what a thread that is about to start will be handed.
    fn is_preparation(&self, access: &Access, other: &Access, place: Path) -> bool {
        let (pointers, class): (_, ClassId) = (&self.analysis.pointers, other.side.class);
        let starts_later = |call: &Site| {
            let mut later = pointers.sites(call.instance).skip(call.value.0 as usize + 1);
            later.any(|site| self.analysis.change_at(site).starts.contains(class))
        };
        // What lies before the part of an object that a thread is handed is not that thread's own.
        let handed = pointers
            .handed(class)
            .into_iter()
            .filter_map(|cells| self.analysis.anchors.of(pointers, &cells));
        let is_outside = handed.into_iter().any(|(anchor, start)| {
            anchor == place.root && place.first_step() < start.cast_signed()
        });
        self.is_plumbing(access.side)
            || !is_outside
                && (self.analysis.anchors.role(place.root) != Some(Role::Single)
                    || self.is_array(place))
                && self.sites(access.side).iter().rev().take(NEAR_FRAMES).any(starts_later)
    }

    /// Whether the access is to an element of an array of numbers or pointers, by a variable.
    fn is_indexed(&self, site: Site) -> bool {
        let (pointers, mut is_indexed) = (&self.analysis.pointers, false);
        pointers.touches(site, |pointer, _| {
            is_indexed |= matches!(pointers.body(site.instance).definition(pointer), Some(Op::Offset(offset)) if !offset.indices.is_empty());
        });
        is_indexed
    }

    /// Whether each thread may have its own instance of the place, or its own element.
    fn may_be_apart(&self, loose: &Access, other: &Access, place: Path) -> bool {
        let anchors = &self.analysis.anchors;
        let is_handed = |access: &Access| {
            anchors.role(place.root) <= Some(Role::Argument)
                && anchors.is_handed_to(place.root, access.side.class)
        };
        let is_any_element = self.is_array(place)
            && (loose.side.class == other.side.class || !(is_handed(loose) || is_handed(other)));
        let is_unsure = self.is_moving(place)
            || loose.side.sighting.is_element
            || other.side.sighting.is_element;
        is_any_element
            || (is_unsure && !other.has_lock_beside(place))
            || [loose, other].iter().any(|access| self.is_indexed(access.side.sighting.site))
    }

    fn doubt_of_race(&self, loose: &Access, other: &Access, place: Path) -> Option<Protected> {
        let Analysis { pointers, summaries, .. } = self.analysis;
        let (ours, theirs) = (self.sites(loose.side), self.sites(other.side));
        let is_global = place.owner().is_root()
            && matches!(pointers.to.objects[place.root].origin, Origin::Symbol(_));
        let waits =
            |access: &Access| summaries.of(pointers.to.classes[access.side.class].entry).waits;
        if self.may_be_apart(loose, other, place)
            || (other.held.is_empty() && !is_global && (waits(loose) || waits(other)))
        {
            return Some(Protected::ByOwnership);
        }
        if [(loose, other), (other, loose)]
            .iter()
            .any(|(reader, writer)| !reader.writes && self.is_latched(writer))
        {
            return Some(Protected::ByOnce);
        }
        if self.protection.handed_back(&ours, loose.side.class, &theirs)
            || self.protection.handed_back(&theirs, other.side.class, &ours)
        {
            return Some(Protected::BySemaphore);
        }
        for (stack, side, class) in
            [(&ours, loose.side, other.side.class), (&theirs, other.side, loose.side.class)]
        {
            if let Some(doubt) = self.doubt(stack, side, class, place.owner()) {
                return Some(doubt);
            }
            if self.protection.has_won_update(stack, class) {
                return Some(Protected::ByUpdate);
            }
        }
        None
    }

    /// Whether most accesses hold a lock that the other does, also in the loose one's own thread. What makes
    /// or ends that lock has the object to itself.
    fn breaks_discipline(&self, loose: &Access, other: &Access, all: &[Access]) -> bool {
        let (pointers, walk) = (&self.analysis.pointers, &self.walks[loose.side.class]);
        let is_kept_to = |held: &Held| {
            let (guarded, unguarded): (Vec<_>, Vec<_>) = all.iter().partition(|access| {
                access.held.iter().any(|each| each.name.may_be(held.name, &pointers.to))
            });
            let count = |some: &[&Access]| {
                FxHashSet::from_iter(some.iter().map(|access| self.code(access.side))).len()
            };
            guarded.iter().any(|access| access.side.class == loose.side.class)
                && count(&guarded) >= count(&unguarded)
        };
        let is_sole_owner = |lock: Path| {
            let frames = self.frames(loose.side);
            let ends = [Act::Init, Act::Destroy].map(|act| walk.sightings.get(&(act, lock)));
            let mut near = ends
                .into_iter()
                .flatten()
                .flatten()
                .flat_map(|&end| walk.stack(end).into_iter().rev().take(NEAR_FRAMES));
            near.any(|(_, call)| frames.iter().any(|frame| frame.1.instance == call.instance))
        };
        other
            .held
            .iter()
            .any(|held| is_kept_to(held) && held.name.path.is_some_and(|lock| !is_sole_owner(lock)))
    }

    /// Whether the later access may wait for what the earlier one's thread writes after it, or with it.
    fn turns(&self, earlier: &Access, later: &Access, unguarded: &Unguarded) -> Option<Protected> {
        let (stack, own) =
            (self.sites(earlier.side), self.protection.cells_at(earlier.side.sighting.site));
        let guards = self
            .protection
            .guards(&self.sites(later.side))
            .without(&own)
            .without(&unguarded[earlier.side.class][0])
            .without(&unguarded[later.side.class][1]);
        let in_section =
            || self.protection.written_before(&stack[earlier.held.last()?.depth..], &guards);
        self.protection.released(&stack, &guards).or_else(in_section).map(Protected::By)
    }
}
