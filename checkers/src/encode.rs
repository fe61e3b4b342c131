//! Turns a query into a formula over the order of events.
//!
//! Each thread runs a prefix: an event happens exactly when its guard holds and it comes before
//! [`CUT`]. The formula starts from the candidates, and takes in only what they depend on: the
//! stores of each shared cell that a guard reads, the joins on the way, and the critical sections
//! around any of those. Memory is sequentially consistent.

use std::collections::{BTreeMap, BTreeSet};

use canary_flow::scene::{Doubt, EventId, EventKind, Meaning, ReadId, Scene, Store, ThreadId};
use canary_solve::{Moment, Node, Term, Terms};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::search::{Candidate, Query};

/// Where every thread's prefix ends.
pub const CUT: Moment = Moment(0);

/// Past this many events, loads are left free, and the schedule is only possible.
const MOST_EVENTS: usize = 600;
const MOST_PAIRED_STORES: usize = 16;

pub fn moment(event: EventId) -> Moment {
    Moment(event.0 * 2 + 1)
}

/// The moment of the store that the read gets its value from.
fn origin(read: ReadId) -> Moment {
    Moment(read.0 * 2 + 2)
}

/// Which schedules a formula admits. The first and the last give far smaller formulas.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Schedules {
    /// More than there are: every shared load is free. This refutes what joins and guards do.
    Outline,
    All,
    /// The one in which this event's thread runs as far as it, and then the only other thread runs.
    Serial(EventId),
}

impl Schedules {
    /// The serial schedule in which the query's sources come first, if its scene has one.
    pub fn serial(scene: &Scene, query: &Query) -> Option<Self> {
        let last = query.candidates.iter().map(|candidate| candidate.source.event).max()??;
        let thread = scene.events[last].thread;
        let is_apart = |candidate: &Candidate| {
            candidate.source.thread(scene) == thread
                && scene.events[candidate.sink].thread != thread
        };
        let is_free_to_start = scene.threads.len() == 2 && scene.threads[thread].spawn.is_none();
        (is_free_to_start && query.candidates.iter().all(is_apart)).then_some(Self::Serial(last))
    }
}

#[derive(Default)]
pub struct Encoding {
    pub assertions: Vec<Term>,
    /// For each candidate, that it is the fault.
    pub faults: Vec<Term>,
    pub events: BTreeSet<EventId>,
    /// For each read, the stores that it may get its value from, and the condition that it does.
    pub flows: BTreeMap<ReadId, Vec<(Term, EventId)>>,
    /// The variables that a schedule is better off without.
    pub doubts: Vec<(Term, Doubt)>,
    pub is_truncated: bool,
    /// About how many terms it has.
    pub size: usize,
}

/// The load-store order of one read. It is the same in every query.
#[derive(Clone)]
struct ReadOrder {
    constraint: Term,
    flows: Vec<(Term, EventId)>,
}

pub struct Encoder<'a> {
    scene: &'a Scene,
    terms: &'a mut Terms,
    joins: Vec<EventId>,
    boundaries: Vec<EventId>,
    /// Each lock, with its unlocks and the condition that each ends this section.
    sections: BTreeMap<EventId, Vec<(Term, EventId)>>,
    orders: FxHashMap<ReadId, ReadOrder>,
    schedules: Schedules,
    out: Encoding,
    seen: FxHashSet<Term>,
    unread: Vec<Term>,
}

impl<'a> Encoder<'a> {
    /// `terms` are the scene's own, taken out of it so that they can grow.
    pub fn new(scene: &'a Scene, terms: &'a mut Terms) -> Self {
        let (mut joins, mut sections) = (Vec::new(), BTreeMap::<EventId, Vec<_>>::new());
        for (id, event) in scene.events.iter() {
            match &event.kind {
                EventKind::Join(_) => joins.push(id),
                EventKind::Lock { .. } if event.guard != Term::FALSE => {
                    _ = sections.insert(id, Vec::new())
                }
                EventKind::Unlock { locks, .. } => {
                    locks.iter().for_each(|&(when, lock)| {
                        _ = sections.get_mut(&lock).map(|ends| ends.push((when, id)))
                    });
                }
                _ => {}
            }
        }
        let is_boundary = |kind: &EventKind| {
            matches!(kind, EventKind::Lock { .. } | EventKind::Unlock { .. } | EventKind::Spawn(_))
        };
        let boundaries = scene
            .events
            .iter()
            .filter(|event| is_boundary(&event.1.kind))
            .map(|event| event.0)
            .collect();
        Self {
            scene,
            terms,
            joins,
            boundaries,
            sections,
            orders: FxHashMap::default(),
            schedules: Schedules::All,
            out: Encoding::default(),
            seen: FxHashSet::default(),
            unread: Vec::new(),
        }
    }

    pub fn encode(&mut self, query: &Query, schedules: Schedules) -> Encoding {
        self.seen.clear();
        if std::mem::replace(&mut self.schedules, schedules) != schedules {
            self.orders.clear();
        }
        for candidate in &query.candidates {
            let mut parts =
                vec![self.happens(candidate.sink), candidate.when, candidate.source.when];
            if let Some(source) = candidate.source.event {
                parts.extend([self.guard(source), self.before(source, candidate.sink)]);
            }
            self.out.faults.push(self.terms.all(parts));
        }
        let any = self.terms.any(self.out.faults.clone());
        self.assert(any);
        // Simplifying the disjunction may have dropped a candidate, which a model has to evaluate.
        self.unread.extend(&self.out.faults);
        let (mut joined, mut locked) = (FxHashSet::default(), Vec::new());
        while !self.unread.is_empty() {
            self.follow_variables();
            self.add_joins(&mut joined);
            if schedules != Schedules::Outline {
                self.add_sections(&mut locked);
            }
        }
        self.add_program_order();
        self.out.size = self.seen.len();
        std::mem::take(&mut self.out)
    }

    pub fn without_doubts(&mut self, encoding: &Encoding) -> Vec<Term> {
        encoding
            .assertions
            .iter()
            .copied()
            .chain(encoding.doubts.iter().map(|doubt| self.terms.not(doubt.0)))
            .collect()
    }

    fn assert(&mut self, term: Term) {
        if term != Term::TRUE {
            self.out.assertions.push(term);
            self.unread.push(term);
        }
    }

    /// Takes the event into the formula, with the spawns that lead to it.
    fn guard(&mut self, event: EventId) -> Term {
        if self.out.events.insert(event) {
            self.scene.threads[self.scene.events[event].thread]
                .spawn
                .into_iter()
                .for_each(|spawn| _ = self.guard(spawn));
        }
        self.scene.events[event].guard
    }

    /// In a serial schedule, the turn in which the event runs. The third never comes.
    fn turn(&self, event: EventId) -> Option<u8> {
        let Schedules::Serial(last) = self.schedules else { return None };
        Some(if self.scene.events[event].thread != self.scene.events[last].thread {
            2
        } else if event <= last {
            1
        } else {
            3
        })
    }

    fn happens(&mut self, event: EventId) -> Term {
        if self.turn(event) == Some(3) {
            return Term::FALSE;
        }
        let (guard, in_time) = (self.guard(event), self.terms.before(moment(event), CUT));
        self.terms.and(guard, in_time)
    }

    /// Of two events at one moment, the one with the higher number is the earlier. So one atom
    /// serves both orders.
    fn before(&mut self, first: EventId, second: EventId) -> Term {
        if self.scene.leads_to(first, second)
            || self.scene.leads_to(second, first)
            || first == second
        {
            return self.scene.leads_to(first, second).into();
        }
        if self.turn(first) != self.turn(second) {
            return (self.turn(first) < self.turn(second)).into();
        }
        let ascending = self.terms.before(moment(first.min(second)), moment(first.max(second)));
        if first < second { ascending } else { self.terms.not(ascending) }
    }

    /// Two accesses under one lock are in the order of their critical sections. Saying so leaves
    /// the solver far fewer orders to choose.
    fn access_before(&mut self, first: EventId, second: EventId) -> Term {
        let [one, other] =
            [first, second].map(|event| self.scene.held.get(&event).map_or(&[][..], Vec::as_slice));
        if self.turn(first).is_some()
            || self.scene.events[first].thread == self.scene.events[second].thread
            || !one.iter().any(|lock| other.contains(lock))
        {
            return self.before(first, second);
        }
        let is_ordered = self.scene.leads_to(first, second) || self.scene.leads_to(second, first);
        let [first, second] =
            [first, second].map(|event| if is_ordered { event } else { self.stretch_start(event) });
        self.before(first, second)
    }

    /// The last event before this one that takes a lock, gives one up or spawns, if that is a lock.
    /// Otherwise the event after it.
    fn stretch_start(&self, event: EventId) -> EventId {
        let last =
            self.boundaries[..self.boundaries.partition_point(|&boundary| boundary < event)].last();
        last.map_or(event, |&last| {
            if self.sections.contains_key(&last) { last } else { EventId(last.0 + 1) }
        })
    }

    fn follow_variables(&mut self) {
        while let Some(root) = self.unread.pop() {
            let mut reached = Vec::new();
            self.terms.collect(root, &mut self.seen, &mut reached);
            reached.retain(|&term| matches!(self.terms.node(term), Node::Variable { .. }));
            for variable in reached {
                match self.scene.meanings.get(&variable) {
                    Some(&Meaning::Read(read)) => self.add_read(read),
                    Some(&Meaning::Bound(bound)) => self.assert(bound),
                    Some(&Meaning::Doubt(doubt)) => self.out.doubts.push((variable, doubt)),
                    None => {}
                }
            }
        }
    }

    fn add_read(&mut self, id: ReadId) {
        if self.out.flows.contains_key(&id) {
            return;
        }
        if self.schedules == Schedules::Outline || self.out.events.len() > MOST_EVENTS {
            self.out.is_truncated = true;
            return;
        }
        let order = self.orders.remove(&id).unwrap_or_else(|| self.load_store_order(id));
        for event in order.flows.iter().map(|flow| flow.1).chain([self.scene.reads[id].event]) {
            self.guard(event);
            if self.scene.held.get(&event).is_some_and(|locks| !locks.is_empty()) {
                self.guard(self.stretch_start(event));
            }
        }
        self.assert(order.constraint);
        self.out.flows.insert(id, order.flows.clone());
        self.orders.insert(id, order);
    }

    /// A read that happens gets the value of the latest store that happened, or the initial value.
    fn load_store_order(&mut self, id: ReadId) -> ReadOrder {
        let (scene, read) = (self.scene, &self.scene.reads[id]);
        let is_visible = |store: &&Store| {
            let is_hidden = read.floor.is_some_and(|floor| scene.leads_to(store.event, floor));
            self.turn(store.event) <= self.turn(read.event)
                && store.event != read.event
                && !scene.leads_to(read.event, store.event)
                && !is_hidden
        };
        let stores: Vec<Store> =
            scene.cells[read.cell].stores.iter().filter(is_visible).copied().collect();
        // That each store has happened by the time of the read.
        let has_happened = |store: &Store| {
            let parts = [
                scene.events[store.event].guard,
                store.when,
                self.access_before(store.event, read.event),
            ];
            self.terms.all(parts)
        };
        let earlier: Vec<Term> = stores.iter().map(has_happened).collect();
        let (mut flows, mut parts) = (Vec::new(), Vec::new());
        for (index, store) in stores.iter().enumerate() {
            let is_latest = self.is_latest(id, index, &stores, &earlier);
            let (flow, gives) =
                (self.terms.and(earlier[index], is_latest), self.gives(id, store.value));
            parts.push(self.terms.implies(flow, gives));
            flows.push((flow, store.event));
        }
        let gives_initial = if read.floor.is_some() {
            Term::FALSE
        } else {
            self.gives(id, scene.cells[read.cell].initial)
        };
        let (happens, terms) = (self.happens(read.event), &mut *self.terms);
        let any_earlier = terms.any(earlier);
        let none_earlier = terms.not(any_earlier);
        let is_initial = terms.and(none_earlier, gives_initial);
        parts.push(terms.any(flows.iter().map(|flow| flow.0).chain([is_initial])));
        let (premise, conclusion) = (terms.and(happens, read.when), terms.all(parts));
        ReadOrder { constraint: terms.implies(premise, conclusion), flows }
    }

    /// That no store which has happened is later than this one. Comparing each pair is quicker to
    /// solve. With many stores, one more moment keeps the formula linear: all that are not before
    /// it must agree with the read, and one is not.
    fn is_latest(
        &mut self,
        read: ReadId,
        index: usize,
        stores: &[Store],
        earlier: &[Term],
    ) -> Term {
        if stores.len() > MOST_PAIRED_STORES && self.turn(stores[index].event).is_none() {
            let is_overwritten = self.terms.before(moment(stores[index].event), origin(read));
            return self.terms.not(is_overwritten);
        }
        let mut is_latest = Term::TRUE;
        for (other, store) in stores.iter().enumerate().filter(|other| other.0 != index) {
            let is_older = if store.event == stores[index].event {
                (other < index).into()
            } else {
                self.access_before(store.event, stores[index].event)
            };
            let does_not_hide = self.terms.implies(earlier[other], is_older);
            is_latest = self.terms.and(is_latest, does_not_hide);
        }
        is_latest
    }

    /// That the read's value is `value`, with the same mark if it has one.
    fn gives(&mut self, id: ReadId, value: Term) -> Term {
        let read = &self.scene.reads[id];
        let of_leaf = |terms: &mut Terms, leaf: Term| match (
            read.pointers.iter().find(|arm| arm.1 == leaf),
            read.other,
        ) {
            (Some(&(chosen, _)), _) => chosen,
            (None, Some((chosen, variable))) => {
                let is_equal = terms.equal(variable, leaf);
                terms.and(chosen, is_equal)
            }
            (None, None) => Term::FALSE,
        };
        if read.pointers.is_empty() {
            of_leaf(self.terms, value)
        } else {
            self.terms.map(value, of_leaf)
        }
    }

    /// The last event of the thread that the formula has.
    fn last_of(&self, event: EventId) -> Option<EventId> {
        let thread = self.scene.events[event].thread;
        self.out
            .events
            .range(event..)
            .take_while(|&&later| self.scene.events[later].thread == thread)
            .last()
            .copied()
    }

    fn add_joins(&mut self, done: &mut FxHashSet<EventId>) {
        for join in self.joins.clone() {
            let EventKind::Join(threads) = &self.scene.events[join].kind else { continue };
            if self.last_of(join).is_none() || !done.insert(join) {
                continue;
            }
            for &(when, thread) in threads {
                let waits = self.waits_for(join, thread);
                let premise = [
                    self.happens(join),
                    when,
                    self.scene.threads[thread].spawn.map_or(Term::TRUE, |spawn| self.guard(spawn)),
                ];
                let premise = self.terms.all(premise);
                let constraint = self.terms.implies(premise, waits);
                self.assert(constraint);
            }
        }
    }

    fn waits_for(&mut self, join: EventId, thread: ThreadId) -> Term {
        let Some(end) = self.scene.threads[thread].end else { return Term::FALSE };
        let (ends, is_earlier) = (self.guard(end), self.before(end, join));
        self.terms.and(ends, is_earlier)
    }

    /// Keeps apart the sections that hold some event of the formula, and are of one lock.
    fn add_sections(&mut self, done: &mut Vec<EventId>) {
        let is_needed = |(&lock, ends): (&EventId, &Vec<(Term, EventId)>)| {
            let is_sure = ends.iter().any(|&(when, end)| {
                when == Term::TRUE && self.scene.events[end].guard == self.scene.events[lock].guard
            });
            let last =
                ends.last().filter(|_| is_sure).map(|end| end.1).or_else(|| self.last_of(lock))?;
            let is_inside = |&&event: &&EventId| {
                event > lock && !matches!(self.scene.events[event].kind, EventKind::End)
            };
            let holds_any = self
                .out
                .events
                .range(lock..=last)
                .filter(is_inside)
                .any(|&event| self.may_hold(lock, ends, event));
            (holds_any || self.must_pass(lock, done)).then_some(lock)
        };
        let needed: Vec<EventId> = self
            .sections
            .iter()
            .filter(|section| !done.contains(section.0))
            .filter_map(is_needed)
            .collect();
        // What has been added may make more sections matter, so the caller must look again.
        self.unread.extend(needed.first().map(|_| Term::TRUE));
        for lock in needed {
            for &other in done.iter() {
                self.exclude(lock, other);
            }
            done.push(lock);
        }
    }

    /// A section that holds nothing of the formula still keeps its thread waiting while another
    /// thread is in one that does.
    fn must_pass(&self, lock: EventId, sections: &[EventId]) -> bool {
        let region = |lock: EventId| match self.scene.events[lock].kind {
            EventKind::Lock { address, .. } => {
                self.scene.regions.address(self.terms, address).map(|at| (at.region, at.offset))
            }
            _ => None,
        };
        let contends = |&other: &EventId| {
            self.scene.events[other].thread != self.scene.events[lock].thread
                && region(other) == region(lock)
        };
        self.last_of(lock).is_some() && sections.iter().any(contends)
    }

    /// False if an unlock is sure to come between the lock and the event.
    fn may_hold(&self, lock: EventId, ends: &[(Term, EventId)], event: EventId) -> bool {
        event > lock
            && !ends.iter().any(|&(when, end)| {
                end < event && when == Term::TRUE && self.scene.is_on_way(end, event)
            })
    }

    fn exclude(&mut self, one: EventId, other: EventId) {
        let [first, second] = [one, other].map(|lock| &self.scene.events[lock]);
        let (
            &EventKind::Lock { address: a, shared: a_shared, .. },
            &EventKind::Lock { address: b, shared: b_shared, .. },
        ) = (&first.kind, &second.kind)
        else {
            return;
        };
        let [x, y] = [a, b]
            .map(|address| self.scene.regions.address(self.terms, address).map(|at| at.region));
        let is_same = if x == y { self.terms.equal(a, b) } else { Term::FALSE };
        if first.thread == second.thread || (a_shared && b_shared) || is_same == Term::FALSE {
            return;
        }
        let premise = [self.happens(one), self.happens(other), is_same];
        let orders = [(one, other), (other, one)]
            .map(|(earlier, later)| self.is_over_before(earlier, later));
        let (premise, conclusion) = (self.terms.all(premise), self.terms.any(orders));
        let constraint = self.terms.implies(premise, conclusion);
        self.assert(constraint);
    }

    /// A section lasts until its unlock. A thread may stop inside one.
    fn is_over_before(&mut self, lock: EventId, later: EventId) -> Term {
        let mut is_over = Term::FALSE;
        for (when, unlock) in self.sections[&lock].clone() {
            let parts = [self.guard(unlock), when, self.before(unlock, later)];
            let ends = self.terms.all(parts);
            is_over = self.terms.or(is_over, ends);
        }
        is_over
    }

    fn add_program_order(&mut self) {
        if let Schedules::Serial(last) = self.schedules {
            let [second, third] = [2, 3].map(|turn| {
                self.out.events.iter().copied().find(|&event| self.turn(event) == Some(turn))
            });
            self.out
                .assertions
                .extend(second.map(|second| self.terms.before(moment(last), moment(second))));
            self.out.assertions.extend(third.map(|third| self.terms.before(CUT, moment(third))));
        }
        let mut previous: Option<EventId> = None;
        for &event in &self.out.events {
            let thread = self.scene.events[event].thread;
            let earlier = previous
                .filter(|&p| self.scene.events[p].thread == thread)
                .or(self.scene.threads[thread].spawn);
            self.out
                .assertions
                .extend(earlier.map(|earlier| self.terms.before(moment(earlier), moment(event))));
            previous = Some(event);
        }
    }
}
