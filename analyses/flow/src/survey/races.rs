//! Leads to data races: two threads reach one place, one writes it, and no lock is held by both.
//!
//! An episode starts in unknown memory, so it cannot see that an object has been handed from one
//! thread to the other. A pair is therefore open only where the program itself shows that the place is
//! shared at that time, and may be protected otherwise.

use canary_ir::{Op, Order};
use indexmap::IndexSet;
use rayon::prelude::*;
use rustc_hash::{FxBuildHasher, FxHashSet};

use super::contexts::Subject;
use super::holdings::{Held, Locks};
use super::leads::Side;
use super::values::Path;
use super::{Act, Lead, Protected, Survey};
use crate::anchors::Role;
use crate::once::is_initialiser;
use crate::points_to::{ClassId, Origin, Site};

/// The reads, and likewise the writes, of one place that are looked at in one class.
const MOST_ACCESSES: usize = 48;
/// The pairs of one place that are weighed, and those that become leads.
const MOST_WEIGHED: usize = 64;
const MOST_LEADS: usize = 4;
/// How many callers up a spawn still shows that an access prepares the thread's argument.
const NEAR_FRAMES: usize = 4;

struct Access {
    side: Side,
    writes: bool,
    held: Locks,
}

impl Survey<'_> {
    /// Each list is of one place.
    pub fn races(&self) -> Vec<Vec<Lead>> {
        let keys = self.walks.values().iter().flat_map(|walk| walk.sightings.keys());
        let written = keys.filter_map(|key| match *key {
            (Act::Write, Subject::Path(place)) => Some(place),
            _ => None,
        });
        let places = Vec::from_iter(IndexSet::<_, FxBuildHasher>::from_iter(written));
        places.into_par_iter().map(|place| self.races_at(place)).collect()
    }

    fn accesses(&self, place: Path) -> Vec<Access> {
        let mut all = Vec::new();
        for ((class, walk), act) in
            self.walks.iter().flat_map(|walk| [(walk, Act::Write), (walk, Act::Read)])
        {
            let (sightings, mut seen) =
                (walk.sightings.get(&(act, Subject::Path(place))), FxHashSet::default());
            let ways =
                sightings.into_iter().flatten().flat_map(|&sighting| self.ways(class, sighting));
            let is_new = |(side, held): &(Side, Locks)| {
                let Site { instance, value } = side.sighting.site;
                seen.insert((
                    self.analysis.pointers.to.instances[instance].function,
                    value,
                    side.sighting.running,
                    held.len(),
                ))
            };
            let access = |(side, held): (Side, Locks)| {
                let top = held.last().map_or(side.top, |held| held.depth);
                Access { side: Side { top, ..side }, writes: act == Act::Write, held }
            };
            all.extend(ways.filter(is_new).take(MOST_ACCESSES).map(access));
        }
        all
    }

    fn races_at(&self, place: Path) -> Vec<Lead> {
        let (accesses, about) = (self.accesses(place), (Act::Write, Subject::Path(place)));
        let is_atomic = |access: &Access| {
            self.analysis.pointers.op(access.side.sighting.site).order() != Order::Plain
        };
        let may_race = |&(one, other): &(&Access, &Access)| {
            (one.writes || other.writes)
                && !(is_atomic(one) && is_atomic(other))
                && self.are_parallel(one.side, other.side, about)
                && !one.held.iter().any(|held| self.excludes(held, other))
        };
        let pairs = accesses
            .iter()
            .enumerate()
            .flat_map(|(index, one)| accesses[index..].iter().map(move |other| (one, other)));
        let mut pairs = Vec::from_iter(
            pairs
                .filter(may_race)
                .map(|(a, b)| if a.held.len() <= b.held.len() { (a, b) } else { (b, a) }),
        );
        // Those with a lock at one end first.
        pairs.sort_by_key(|(loose, other)| {
            (other.held.is_empty(), !loose.held.is_empty(), !loose.writes)
        });
        let mut weighed = Vec::new();
        for &(loose, other) in pairs.iter().take(MOST_WEIGHED) {
            if !self.is_preparation(loose, other, place)
                && !self.is_preparation(other, loose, place)
            {
                weighed.push((
                    self.doubt_of_race(loose, other, place, &accesses),
                    [other.side, loose.side],
                ));
            }
        }
        weighed.sort_by_key(|pair| pair.0.is_some());
        let lead = |(protection, [source, sink]): (_, [Side; 2])| {
            Some(self.lead([source, sink], self.script(source, sink, about)?, about.1, protection))
        };
        weighed.into_iter().filter_map(lead).take(MOST_LEADS).collect()
    }

    fn excludes(&self, held: &Held, access: &Access) -> bool {
        access.held.iter().any(|theirs| {
            !(held.shared && theirs.shared)
                && held.name.may_be(theirs.name, &self.analysis.pointers.to)
        })
    }

    /// Whether the access sets up what a thread that is about to start will be handed.
    fn is_preparation(&self, access: &Access, other: &Access, place: Path) -> bool {
        let (pointers, class): (_, ClassId) = (&self.analysis.pointers, other.side.class);
        let starts_later = |call: &Site| {
            let mut later = pointers.sites(call.instance).skip(call.value.0 as usize + 1);
            later.any(|site| self.analysis.change_at(site).starts.contains(class))
        };
        self.is_plumbing(access.side)
            || (self.analysis.anchors.role(place.root) != Some(Role::Single)
                || self.analysis.anchors.is_handed_to(place.root, class))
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

    fn doubt_of_race(
        &self,
        loose: &Access,
        other: &Access,
        place: Path,
        all: &[Access],
    ) -> Option<Protected> {
        let pointers = &self.analysis.pointers;
        let (ours, theirs) = (self.sites(loose.side), self.sites(other.side));
        let is_global = place.owner().is_root()
            && matches!(pointers.to.objects[place.root].origin, Origin::Symbol(_));
        if self.is_indexed(loose.side.sighting.site)
            || self.is_indexed(other.side.sighting.site)
            || (other.held.is_empty() && !is_global)
        {
            return Some(Protected::ByOwnership);
        }
        for (stack, side, class) in
            [(&ours, loose.side, other.side.class), (&theirs, other.side, loose.side.class)]
        {
            if stack.iter().any(|&site| is_initialiser(pointers, site)) {
                return Some(Protected::ByOnce);
            }
            if let Some(doubt) = self.doubt(stack, side, class, Subject::Path(place.owner())) {
                return Some(doubt);
            }
            if self.protection.has_won_update(stack, class) {
                return Some(Protected::ByUpdate);
            }
        }
        let is_awaited = |access: &Access| {
            !access.held.is_empty() && self.protection.is_awaited(&self.sites(access.side))
        };
        if all.iter().any(is_awaited) {
            return None;
        }
        let own = self.protection.cells_at(loose.side.sighting.site);
        let released = |earlier: &[Site], later: &[Site]| {
            self.protection.released(earlier, &self.protection.guards(later).without(&own))
        };
        released(&ours, &theirs).or_else(|| released(&theirs, &ours)).map(Protected::By)
    }
}
