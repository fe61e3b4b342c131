//! Turns pairs of events into targets: the sites at which a run has to hold a thread.
//!
//! A pair of sites is one target, however often its events occur. Only its first few pairs of events
//! are checked, so the work grows with the length of the trace and not with its square.

use std::hash::BuildHasher;

use canary_runtime::format::*;
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::closure::{self, Reordering, Verdict};
use crate::order::Order;
use crate::trace::{Event, EventId, Trace};

/// How many pairs of events are checked for one pair of sites, and for a whole trace.
const CHECKS_PER_PAIR: usize = 3;
const MOST_CHECKS: usize = 2000;
/// Of the events that a reordering delays, only the last few are held.
const MOST_HOLDS: usize = 3;
/// How many other sites each site is swapped with.
const MOST_PARTNERS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    /// The trace can be reordered into the fault.
    Feasible,
    /// The same for a race, whose two threads must also be made to meet.
    Race,
    /// The static analysis has a schedule for it.
    Likely,
    /// Only what the threads have read keeps them from the fault.
    Ordered,
    /// The static analysis has not ruled it out.
    Possible,
    /// No fault is in sight, but two threads could have communicated the other way round.
    Swap,
    /// No other thread is in sight, but one may come this way if it is given the time.
    Delay,
    /// It is as `Ordered`, at a site that several such races hold a thread at already.
    Repeat,
}

/// A site, as another run can find it again.
#[derive(Clone, Copy, Debug)]
pub struct Spot {
    pub site: u32,
    pub key: u64,
    /// How often threads have come there, and about how often before the event that matters.
    pub visits: u32,
    pub before: u32,
    /// The thread of that event, or zero.
    pub thread: u32,
}

/// A fault that the trace can be reordered into. Each end is a thread and a site.
#[derive(Clone, Copy, Debug)]
pub struct Prediction {
    pub fault: u32,
    pub source: (usize, u32),
    pub sink: (usize, u32),
    /// Whether the fault is that the source comes too late.
    pub is_source_late: bool,
}

#[derive(Clone, Debug)]
pub struct Target {
    pub rank: Rank,
    /// Where threads are held.
    pub holds: Vec<Spot>,
    /// Where another thread waits for one of those, and then goes first.
    pub leader: Option<Spot>,
    /// That of the thread which is held.
    pub role: u64,
    /// Which thread went on after a spawn, in the run that it is from. The trace does not tell.
    pub first: u32,
    /// For how many microseconds the other thread sleeps on its way.
    pub patience: u64,
    /// The two sites that would fault. Those of a race are given even if the trace orders them.
    pub ends: Option<[u32; 2]>,
    pub prediction: Option<Prediction>,
}

impl Target {
    /// That at the fault. One hold can close a cycle of locks too, and the site with the fewest visits is the hardest to meet by chance.
    pub fn main_hold(&self) -> &Spot {
        let is_cycle = self.prediction.is_some_and(|each| each.fault == FAULT_DEADLOCK);
        let main = if is_cycle {
            self.holds.iter().min_by_key(|spot| spot.visits)
        } else {
            self.holds.last()
        };
        main.expect("some site is held")
    }

    /// The same for targets that hold the same threads in the same way.
    pub fn identity(&self) -> u64 {
        let keys = Vec::from_iter(self.holds.iter().map(|spot| spot.key));
        FxBuildHasher.hash_one((keys, self.leader.map(|spot| spot.key)))
    }
}

impl Trace {
    /// The visits of all sites with each key.
    pub fn visits(&self) -> FxHashMap<u64, u32> {
        let mut visits = FxHashMap::<u64, u32>::default();
        for site in &self.sites {
            let total = visits.entry(site.key).or_default();
            *total = total.saturating_add(site.visits);
        }
        visits
    }
}

/// Two events of different threads, of which `early` is to overtake `late`.
#[derive(Clone, Copy)]
pub struct Pair {
    pub fault: u32,
    pub early: EventId,
    pub late: EventId,
    /// A read, and the write that it has to read from in place of its own.
    pub redirected: Option<(EventId, Option<EventId>)>,
}

#[derive(Clone, Default)]
struct Sleeps {
    last: u64,
    total: u64,
    since_news: u64,
}

struct Known {
    checks: usize,
    target: Target,
}

pub struct Targets<'a> {
    order: &'a Order<'a>,
    visits: FxHashMap<u64, u32>,
    /// The events of each key.
    occurrences: FxHashMap<u64, Vec<EventId>>,
    /// For each event, how long its thread has slept before it.
    slept: Vec<u64>,
    /// The same, but for the sleeps in which it has only polled: those before the last one that is
    /// followed by news from another thread.
    idled: Vec<u64>,
    /// By the fault, or zero for a swap, and the keys of the late and the early event.
    found: IndexMap<(u32, u64, u64), Known, FxBuildHasher>,
    partners: FxHashMap<u64, usize>,
    checks: usize,
}

impl<'a> Targets<'a> {
    pub fn new(order: &'a Order<'a>) -> Self {
        let (mut occurrences, mut slept) = (FxHashMap::<u64, Vec<EventId>>::default(), Vec::new());
        let (mut idled, mut sleeps) = (Vec::new(), vec![Sleeps::default(); order.by_thread.len()]);
        for (id, event) in order.events.iter().enumerate() {
            occurrences.entry(order.trace.sites[event.site as usize].key).or_default().push(id);
            let own = &mut sleeps[event.thread];
            if event.op() == OP_SLEEP {
                own.last = event.value;
                own.total = own.total.saturating_add(event.value);
                own.since_news = own.since_news.saturating_add(event.value);
            } else if order.reads_from[id].is_some_and(|write| {
                order.events[write].thread != event.thread && !order.is_observed(write, id)
            }) {
                own.since_news = own.last;
            }
            slept.push(own.total);
            idled.push(own.since_news);
        }
        let (visits, found, partners) =
            (order.trace.visits(), IndexMap::default(), FxHashMap::default());
        Self { order, visits, occurrences, slept, idled, found, partners, checks: 0 }
    }

    fn key(&self, event: EventId) -> u64 {
        self.order.trace.sites[self.order.events[event].site as usize].key
    }

    fn spot(&self, event: EventId) -> Spot {
        let key = self.key(event);
        let (all, visits) = (&self.occurrences[&key], self.visits[&key]);
        let share = (all.partition_point(|&each| each < event) + 1) as u64;
        let before = (u64::from(visits) * share / all.len() as u64).saturating_sub(1) as u32;
        let Event { site, thread, .. } = self.order.events[event];
        Spot { site, key, visits, before, thread: thread as u32 }
    }

    /// How long the thread of `early` sleeps after the last that `late` knows of it.
    fn patience(&self, early: EventId, late: EventId) -> u64 {
        let thread = self.order.events[early].thread;
        let known = self.order.known_before(late, thread).checked_sub(1);
        let before = known.map_or(0, |last| self.slept[self.order.by_thread[thread][last]]);
        self.slept[early].saturating_sub(before).min(self.idled[early])
    }

    fn target(&self, rank: Rank, held: &[EventId], leader: Option<EventId>) -> Target {
        let thread = self.order.events[*held.last().expect("some event is held")].thread;
        Target {
            rank,
            holds: held.iter().map(|&event| self.spot(event)).collect(),
            leader: leader.map(|event| self.spot(event)),
            role: self.order.trace.role(thread),
            first: FIRST_EITHER,
            patience: 0,
            ends: None,
            prediction: None,
        }
    }

    fn prediction(&self, pair: &Pair) -> Prediction {
        let end = |event: EventId| (self.order.events[event].thread, self.order.events[event].site);
        let is_source_late =
            matches!(pair.fault, FAULT_NULL | FAULT_UNINITIALIZED) && pair.redirected.is_none();
        let (source, sink) =
            if is_source_late { (pair.late, pair.early) } else { (pair.early, pair.late) };
        Prediction { fault: pair.fault, source: end(source), sink: end(sink), is_source_late }
    }

    /// Unless spawns and joins rule it out, the pair becomes a target.
    pub fn add(&mut self, pair: Pair) {
        let (order, Pair { fault, early, late, redirected }) = (self.order, pair);
        if order.is_forced(late, early) {
            return;
        }
        let identity = (fault, self.key(late), self.key(early));
        let known = self.found.get(&identity);
        let is_ordered = order.is_observed(late, early);
        // A later occurrence of the end of an object is likelier to be one that nobody waits for.
        let is_end = matches!(order.events[early].op(), OP_FREE | OP_SCOPE_END | OP_DESTROY);
        let checks = known.map_or(0, |known| known.checks);
        let may_check = !is_ordered && checks < CHECKS_PER_PAIR && self.checks < MOST_CHECKS;
        if known.is_some_and(|known| known.target.rank < Rank::Ordered || !(may_check || is_end)) {
            return;
        }
        self.checks += usize::from(may_check);
        let verdict = match may_check {
            true => closure::check(order, &Reordering { ends: [early, late], redirected }),
            false if is_ordered || checks > 0 => Verdict::Infeasible,
            false => Verdict::Undecided,
        };
        let mut held = match &verdict {
            Verdict::Feasible(delayed) => {
                delayed[delayed.len().saturating_sub(MOST_HOLDS)..].to_vec()
            }
            _ => Vec::from_iter(order.held_at(late).first().copied()),
        };
        held.retain(|&event| event != late);
        held.push(late);
        let rank = match verdict {
            Verdict::Infeasible => Rank::Ordered,
            _ if fault == FAULT_RACE => Rank::Race,
            _ => Rank::Feasible,
        };
        // The runtime sees the end of an object under a held thread without being told where.
        let has_leader = fault == FAULT_RACE || (fault == FAULT_NULL && redirected.is_some());
        let mut target = self.target(rank, &held, has_leader.then_some(early));
        if rank != Rank::Ordered {
            target.patience = self.patience(early, late);
        }
        let is_in_sight = rank != Rank::Ordered || fault == FAULT_RACE;
        target.ends = is_in_sight.then(|| [early, late].map(|event| order.events[event].site));
        target.prediction = matches!(verdict, Verdict::Feasible(_)).then(|| self.prediction(&pair));
        self.found.insert(identity, Known { checks: checks + usize::from(may_check), target });
    }

    /// `early` is to come right before `late`, for whatever may follow from that.
    pub fn add_swap(&mut self, early: EventId, late: EventId) {
        let identity = (0, self.key(late), self.key(early));
        if self.found.contains_key(&identity) {
            return;
        }
        let partners = self.partners.entry(identity.1).or_default();
        *partners += 1;
        if *partners <= MOST_PARTNERS {
            let target = self.target(Rank::Swap, &[late], Some(early));
            self.found.insert(identity, Known { checks: 0, target });
        }
    }

    /// Unless a swap holds it there already.
    pub fn add_delay(&mut self, event: EventId) {
        let key = self.key(event);
        if !self.partners.contains_key(&key) && !self.found.contains_key(&(0, key, 0)) {
            let target = self.target(Rank::Delay, &[event], None);
            self.found.insert((0, key, 0), Known { checks: 0, target });
        }
    }

    /// Each acquire is of a lock that the thread of the next holds.
    pub fn add_cycle(&mut self, acquires: &[EventId]) {
        let thread = |event: EventId| self.order.events[event].thread;
        let (first, last) = (acquires[0], acquires[acquires.len() - 1]);
        let is_ordered = |&one: &EventId| {
            acquires.iter().any(|&other| {
                one != other && (thread(one) == thread(other) || self.order.is_observed(one, other))
            })
        };
        let rank = if acquires.iter().any(is_ordered) { Rank::Ordered } else { Rank::Feasible };
        let identity = (FAULT_DEADLOCK, self.key(last), self.key(first));
        if self.found.get(&identity).is_none_or(|known| rank < known.target.rank) {
            let pair = Pair { fault: FAULT_DEADLOCK, early: first, late: last, redirected: None };
            let target = Target {
                patience: self.patience(first, last).max(self.patience(last, first)),
                prediction: (rank == Rank::Feasible).then(|| self.prediction(&pair)),
                ..self.target(rank, acquires, None)
            };
            self.found.insert(identity, Known { checks: 0, target });
        }
    }

    pub fn finish(self) -> Vec<Target> {
        // A hand-over of many fields gives a pair for each, and those would fill whole runs with the same
        // holds. So all but the first few are left for the last pass.
        let (mut targets, mut partners) = (Vec::new(), FxHashMap::<u64, usize>::default());
        for ((fault, ..), Known { mut target, .. }) in self.found {
            if fault == FAULT_RACE && target.rank == Rank::Ordered {
                let count = partners.entry(target.holds[0].key).or_default();
                *count += 1;
                if *count > MOST_PARTNERS {
                    target.rank = Rank::Repeat;
                }
            }
            targets.push(target);
        }
        targets.sort_by_key(|target| target.rank);
        targets
    }
}
