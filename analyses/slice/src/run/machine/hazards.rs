//! What the parts that watch for races, deadlocks and misuse have in common.

use canary_flow::Instruction;
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};

use super::Machine;
use super::faults::Met;
use crate::run::hazards::nesting::Nestings;
use crate::run::hazards::order::{HappensBefore, Medium};
use crate::run::hazards::proposals::{Hazard, Key, Proposal};
use crate::run::hazards::shadow::Shadow;
use crate::run::identity::Identity;
use crate::run::memory::{Address, ObjectId};
use crate::run::outcome::Gap;
use crate::run::plan::Hold;
use crate::run::point::Point;
use crate::run::sharing::Access;
use crate::run::trace::{Note, ThreadId};

/// How many of these faults one run gives.
const MOST_FAULTS: usize = 64;

#[derive(Clone, Default)]
pub struct Hazards {
    pub order: HappensBefore,
    pub shadow: Shadow,
    pub nestings: Nestings,
    /// A note of each access, by its point and by whether it writes. Only its thread and its time vary.
    pub notes: FxHashMap<(Point, bool), Note>,
    /// The pairs of accesses that have raced.
    pub races: FxHashSet<[Point; 2]>,
    /// For each unlock, the first in which another thread has taken the lock.
    pub gaps: FxHashMap<Point, Gap>,
    /// The objects that were reached by an index which a stub gave, each with that stub.
    pub selected: FxHashSet<(ObjectId, u32)>,

    /// The objects that a thread has found by a load that races, each with that load and its time.
    pub found_by_races: FxHashMap<(ThreadId, ObjectId), (Instruction, u32)>,
    /// For each stack slot with a lock in it, when its scope has last begun again.
    pub scopes: FxHashMap<ObjectId, u32>,
    /// Whether a thread has gone on where a real one would hang, so that no later fault is real.
    pub is_over: bool,
    /// Whether a wait may be ended in a way that a run does not follow, as by a cancellation.
    pub has_unseen_ends: bool,
    /// Whether a function of which nothing is known has been given a pointer to code or to a variable.
    pub has_given_away: bool,
    met: FxHashSet<Identity>,
    proposals: IndexMap<Key, Proposal, FxBuildHasher>,
}

impl Hazards {
    pub fn take_proposals(&mut self) -> Vec<Proposal> {
        std::mem::take(&mut self.proposals).into_values().collect()
    }
}

impl Machine<'_> {
    #[inline]
    pub(super) fn release_to(&mut self, medium: Medium) {
        if self.known.watched.is_any() && self.has_threads() {
            self.hazards.order.release(self.me.id, medium, self.now);
        }
    }

    #[inline]
    pub(super) fn acquire_from(&mut self, medium: Medium) {
        if self.known.watched.is_any() {
            self.hazards.order.acquire(self.me.id, medium);
        }
    }

    /// Keeps the fault, if the search still wants a witness of it.
    pub(super) fn meet(&mut self, met: Met) {
        let ends = [met.source, met.sink].map(|end| self.trace.event(&end));
        let identity = Identity::new(self.subject, met.fault, true, ends.each_ref());
        if !self.hazards.is_over
            && self.known.wants(&identity)
            && self.hazards.met.len() < MOST_FAULTS
            && self.hazards.met.insert(identity)
        {
            self.faults.add_hazard(met);
        }
    }

    /// Only the first of its kind at those points is kept.
    pub(super) fn propose(&mut self, hazard: Hazard, holds: SmallVec<[Hold; 2]>) {
        let (rival, doubts) = (self.place().instruction(), self.faults.shortened.len());
        let proposal = Proposal { hazard, holds, rival, doubts };
        self.hazards.proposals.entry(proposal.key()).or_insert(proposal);
    }

    /// The last use of the lock or its kin by each other thread, unless a spawn or a join orders that.
    pub(super) fn other_users(&self, gate: Address) -> Vec<Access> {
        let users = self.gates.get(&gate).into_iter().flat_map(|gate| &gate.users).copied();
        let is_rival = |user: &Access| {
            user.thread != self.me.id && !self.me.clock.follows(user.thread, user.time)
        };
        users.filter(is_rival).collect()
    }

    /// Where a thread that is to make the access later can wait, with no lock in its hands.
    pub(super) fn way_into(&self, access: &Access) -> Hold {
        self.sharing.section(access).unwrap_or(access.hold())
    }

    /// Proposes that the other users of the lock or its kin come to it only after this instruction.
    pub(super) fn propose_to_delay_users(&mut self, hazard: Hazard, gate: Address) {
        for user in self.other_users(gate) {
            self.propose(hazard, smallvec![self.way_into(&user)]);
        }
    }
}
