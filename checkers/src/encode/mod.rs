//! Turns a query into a formula over the order of events.
//!
//! Each thread runs a prefix: an event happens exactly when its guard holds and it comes before
//! [`CUT`]. The formula starts from the candidates, and takes in only what they depend on: the
//! stores of each shared cell that a guard reads, the joins on the way, and the critical sections
//! around any of those. Memory is sequentially consistent.

mod needs;
mod reads;
mod sections;

use std::collections::{BTreeMap, BTreeSet};

use canary_slice::unrolling::{Doubt, EventId, EventKind, Meaning, ReadId, ThreadId, Unrolling};
use canary_solve::{Moment, Node, Term, Terms};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::candidate::Candidate;
use crate::search::Query;

/// Where every thread's prefix ends.
pub const CUT: Moment = Moment(0);

pub fn moment(event: EventId) -> Moment {
    Moment(event.0 * 2 + 1)
}

/// Which schedules a formula admits. The first and the last give far smaller formulas.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Schedules {
    /// More than there are: every shared load is free. This refutes what joins and guards do.
    Outline,
    All,
    /// The one in which this event's thread runs as far as it, and then that other thread runs.
    Serial(EventId, ThreadId),
}

impl Schedules {
    /// The serial schedule in which the query's sources come first, if its unrolling has one.
    pub fn serial(unrolling: &Unrolling, query: &Query) -> Option<Self> {
        let sources = query.candidates.iter().map(|candidate| candidate.source.event);
        let last = match &query.candidates[0].pattern {
            None => sources.max()??,
            // The thread stops right at the source, or before it if it is stuck there.
            Some(pattern) => match sources.min()?? {
                source if pattern.stuck.contains(&source) => unrolling.previous(source)?,
                source => pattern.stuck.is_empty().then_some(source)?,
            },
        };
        let thread = unrolling.events[last].thread;
        let other = unrolling.events[query.candidates[0].sink].thread;
        let is_apart = |candidate: &Candidate| {
            candidate.source.thread(unrolling) == thread
                && unrolling.events[candidate.sink].thread != thread
        };
        let is_free_to_start = unrolling.threads[thread].spawn.is_none()
            && unrolling.threads[other]
                .spawn
                .is_none_or(|spawn| unrolling.events[spawn].thread == thread);
        (is_free_to_start && query.candidates.iter().all(is_apart))
            .then_some(Self::Serial(last, other))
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
    unrolling: &'a Unrolling,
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
    /// `terms` are the unrolling's own, taken out of it so that they can grow.
    pub fn new(unrolling: &'a Unrolling, terms: &'a mut Terms) -> Self {
        let (mut joins, mut sections) = (Vec::new(), BTreeMap::<EventId, Vec<_>>::new());
        for (id, event) in unrolling.events.iter() {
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
        let boundaries = unrolling
            .events
            .iter()
            .filter(|event| is_boundary(&event.1.kind))
            .map(|event| event.0)
            .collect();
        Self {
            unrolling,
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
            if let Some(pattern) = &candidate.pattern {
                let fault = self.need(&pattern.need);
                self.out.faults.push(fault);
                continue;
            }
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
            self.unrolling.threads[self.unrolling.events[event].thread]
                .spawn
                .into_iter()
                .for_each(|spawn| _ = self.guard(spawn));
        }
        self.unrolling.events[event].guard
    }

    /// In a serial schedule, the turn in which the event runs. The third never comes.
    fn turn(&self, event: EventId) -> Option<u8> {
        let Schedules::Serial(last, other) = self.schedules else { return None };
        Some(match self.unrolling.events[event].thread {
            thread if thread == other => 2,
            thread if thread == self.unrolling.events[last].thread && event <= last => 1,
            _ => 3,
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
        if self.unrolling.leads_to(first, second)
            || self.unrolling.leads_to(second, first)
            || first == second
        {
            return self.unrolling.leads_to(first, second).into();
        }
        if self.turn(first) != self.turn(second) {
            return (self.turn(first) < self.turn(second)).into();
        }
        let ascending = self.terms.before(moment(first.min(second)), moment(first.max(second)));
        if first < second { ascending } else { self.terms.not(ascending) }
    }

    fn follow_variables(&mut self) {
        while let Some(root) = self.unread.pop() {
            let mut reached = Vec::new();
            self.terms.collect(root, &mut self.seen, &mut reached);
            reached.retain(|&term| matches!(self.terms.node(term), Node::Variable { .. }));
            for variable in reached {
                match self.unrolling.meanings.get(&variable) {
                    Some(&Meaning::Read(read)) => self.add_read(read),
                    Some(&Meaning::Bound(bound)) => self.assert(bound),
                    Some(&Meaning::Doubt(doubt)) => self.out.doubts.push((variable, doubt)),
                    None if !self.terms.is_abstracted(variable) => {}
                    Some(Meaning::Guess) | None => self.out.doubts.push((Term::TRUE, Doubt::Guess)),
                }
            }
        }
    }

    /// The last event of the thread that the formula has.
    fn last_of(&self, event: EventId) -> Option<EventId> {
        let thread = self.unrolling.events[event].thread;
        self.out
            .events
            .range(event..)
            .take_while(|&&later| self.unrolling.events[later].thread == thread)
            .last()
            .copied()
    }

    fn add_joins(&mut self, done: &mut FxHashSet<EventId>) {
        for join in self.joins.clone() {
            let EventKind::Join(threads) = &self.unrolling.events[join].kind else { continue };
            if self.last_of(join).is_none() || !done.insert(join) {
                continue;
            }
            for &(when, thread) in threads {
                let waits = self.waits_for(join, thread);
                let premise = [
                    self.happens(join),
                    when,
                    self.unrolling.threads[thread]
                        .spawn
                        .map_or(Term::TRUE, |spawn| self.guard(spawn)),
                ];
                let premise = self.terms.all(premise);
                let constraint = self.terms.implies(premise, waits);
                self.assert(constraint);
            }
        }
    }

    fn waits_for(&mut self, join: EventId, thread: ThreadId) -> Term {
        let Some(end) = self.unrolling.threads[thread].end else { return Term::FALSE };
        let (ends, is_earlier) = (self.guard(end), self.before(end, join));
        self.terms.and(ends, is_earlier)
    }

    fn add_program_order(&mut self) {
        if let Schedules::Serial(last, _) = self.schedules {
            let mut turns = FxHashSet::default();
            for event in self.out.events.clone() {
                match self
                    .turn(event)
                    .filter(|&turn| turns.insert((turn, self.unrolling.events[event].thread)))
                {
                    Some(2) => {
                        self.out.assertions.push(self.terms.before(moment(last), moment(event)))
                    }
                    Some(3) => self.out.assertions.push(self.terms.before(CUT, moment(event))),
                    _ => {}
                }
            }
        }
        let mut previous: Option<EventId> = None;
        for &event in &self.out.events {
            let thread = self.unrolling.events[event].thread;
            let earlier = previous
                .filter(|&p| self.unrolling.events[p].thread == thread)
                .or(self.unrolling.threads[thread].spawn);
            self.out
                .assertions
                .extend(earlier.map(|earlier| self.terms.before(moment(earlier), moment(event))));
            previous = Some(event);
        }
    }
}
