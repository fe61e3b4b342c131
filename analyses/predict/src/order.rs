//! The relations between the events of a trace: read-from, critical sections, and two orders.
//!
//! The *forced* order has only spawns and joins, and so holds in every run. The *observed* order has
//! read-from too, and holds in each run in which every read sees the write that it saw in this one.
//! Neither has the order of critical sections, which another run is free to swap:
//!
//! ```text
//! worker: use(job); lock; done = 1; unlock;
//! main:                                      lock; read(done); unlock; free(job);
//! ```
//!
//! Here the use is observed before the free because of `done`. Without that read it would not be.

use std::collections::BTreeMap;

use canary_runtime::format::*;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::trace::{Event, EventId, Trace};

/// The room for the vector clocks of one order, in entries. The rest of a longer trace is left out.
const MOST_CLOCK_ENTRIES: usize = 1 << 26;

/// Vector clocks. Events share a row until their thread learns something new.
struct Clocks {
    width: usize,
    /// For each thread, how many of its events are known.
    rows: Vec<u32>,
    row_of: Vec<usize>,
    /// The row that each thread is at.
    current: Vec<usize>,
}

impl Clocks {
    fn new(width: usize) -> Self {
        Self { width, rows: vec![0; width], row_of: Vec::new(), current: vec![0; width] }
    }

    /// `thread` comes to know `event`, which is number `index` of the thread `other`.
    fn learn(&mut self, thread: usize, event: EventId, other: usize, index: usize) {
        let (own, theirs, new) = (self.current[thread], self.row_of[event], self.rows.len());
        if other == thread || self.rows[own + other] as usize > index {
            return;
        }
        for each in 0..self.width {
            self.rows.push(self.rows[own + each].max(self.rows[theirs + each]));
        }
        self.rows[new + other] = index as u32 + 1;
        self.current[thread] = new;
    }

    fn known(&self, event: EventId, thread: usize) -> usize {
        self.rows[self.row_of[event] + thread] as usize
    }
}

pub struct Order<'a> {
    pub trace: &'a Trace,
    pub events: &'a [Event],
    pub by_thread: Vec<Vec<EventId>>,
    /// Each event's place in its thread.
    pub index: Vec<usize>,
    /// The write that a read has seen, unless that is not in the trace.
    pub reads_from: Vec<Option<EventId>>,
    /// The spawn before the first event of a thread, and the last event of the thread that a join awaits.
    pub awaits: FxHashMap<EventId, SmallVec<[EventId; 1]>>,
    pub releases: FxHashMap<EventId, EventId>,
    /// The acquires that are open just before each event, the outermost first.
    locksets: Vec<SmallVec<[EventId; 2]>>,
    lockset_of: Vec<usize>,
    forced: Clocks,
    observed: Clocks,
}

/// What is needed only while the trace is read.
#[derive(Default)]
struct Reading {
    last_writes: BTreeMap<u64, EventId>,
    spawns: FxHashMap<usize, EventId>,
    locksets: FxHashMap<usize, usize>,
}

/// Takes out what a map has for the object that the event ends.
pub fn take_object<T>(map: &mut BTreeMap<u64, T>, end: &Event) -> Vec<T> {
    let cells = end.cell()..end.address.saturating_add(end.value);
    let cells = Vec::from_iter(map.range(cells).map(|entry| *entry.0));
    cells.iter().filter_map(|cell| map.remove(cell)).collect()
}

impl<'a> Order<'a> {
    pub fn new(trace: &'a Trace) -> Self {
        let width = trace.spawns.len();
        let mut order = Self {
            trace,
            events: &trace.events,
            by_thread: vec![Vec::new(); width],
            index: Vec::new(),
            reads_from: Vec::new(),
            awaits: FxHashMap::default(),
            releases: FxHashMap::default(),
            locksets: vec![SmallVec::new()],
            lockset_of: Vec::new(),
            forced: Clocks::new(width),
            observed: Clocks::new(width),
        };
        let mut reading = Reading::default();
        for (id, event) in trace.events.iter().enumerate() {
            if order.observed.rows.len() > MOST_CLOCK_ENTRIES {
                order.events = &trace.events[..id];
                break;
            }
            order.add_edges(id, event, &mut reading);
            order.add_locks(id, event, &mut reading);
        }
        order
    }

    fn add_edges(&mut self, id: EventId, event: &Event, reading: &mut Reading) {
        let thread = event.thread;
        let joined =
            if event.op() == OP_JOIN { self.by_thread.get(event.value as usize) } else { None };
        let joined = joined.and_then(|events| events.last().copied());
        let awaited = SmallVec::from_iter(reading.spawns.remove(&thread).into_iter().chain(joined));
        let write =
            event.reads().then(|| reading.last_writes.get(&event.cell()).copied()).flatten();
        for &other in &awaited {
            self.forced.learn(thread, other, self.events[other].thread, self.index[other]);
        }
        for &other in awaited.iter().chain(&write) {
            self.observed.learn(thread, other, self.events[other].thread, self.index[other]);
        }
        for clocks in [&mut self.forced, &mut self.observed] {
            clocks.row_of.push(clocks.current[thread]);
        }
        self.index.push(self.by_thread[thread].len());
        self.by_thread[thread].push(id);
        self.reads_from.push(write);
        if !awaited.is_empty() {
            self.awaits.insert(id, awaited);
        }
        if event.writes() {
            reading.last_writes.insert(event.cell(), id);
        } else if event.ends_object() {
            take_object(&mut reading.last_writes, event);
        } else if event.op() == OP_SPAWN {
            reading.spawns.insert(event.value as usize, id);
        }
    }

    fn add_locks(&mut self, id: EventId, event: &Event, reading: &mut Reading) {
        let current = reading.locksets.entry(event.thread).or_default();
        self.lockset_of.push(*current);
        if !matches!(event.op(), OP_LOCK | OP_UNLOCK) {
            return;
        }
        let mut held = self.locksets[*current].clone();
        if event.op() == OP_LOCK {
            held.push(id);
        } else if let Some(at) =
            held.iter().rposition(|&each| self.events[each].address == event.address)
        {
            self.releases.insert(held.remove(at), id);
        }
        *current = if held.is_empty() { 0 } else { self.locksets.len() };
        self.locksets.extend((*current > 0).then_some(held));
    }

    pub fn held_at(&self, event: EventId) -> &[EventId] {
        &self.locksets[self.lockset_of[event]]
    }

    /// Whether the critical sections of two acquires cannot overlap.
    pub fn exclude(&self, one: EventId, other: EventId) -> bool {
        let (one, other) = (&self.events[one], &self.events[other]);
        one.address == other.address && !(one.has(IS_SHARED) && other.has(IS_SHARED))
    }

    pub fn share_a_lock(&self, one: EventId, other: EventId) -> bool {
        let others = self.held_at(other);
        self.held_at(one).iter().any(|&own| others.iter().any(|&other| self.exclude(own, other)))
    }

    /// The two are of different threads.
    pub fn is_forced(&self, earlier: EventId, later: EventId) -> bool {
        self.forced.known(later, self.events[earlier].thread) > self.index[earlier]
    }

    /// The same for the observed order, without what `later` itself has read.
    pub fn is_observed(&self, earlier: EventId, later: EventId) -> bool {
        self.is_forced(earlier, later)
            || self.known_before(later, self.events[earlier].thread) > self.index[earlier]
    }

    /// How many events of the thread are observed before the event.
    pub fn known_before(&self, event: EventId, thread: usize) -> usize {
        let own = &self.by_thread[self.events[event].thread];
        match self.index[event].checked_sub(1) {
            Some(previous) => self.observed.known(own[previous], thread),
            None => self.forced.known(event, thread),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::trace;

    #[test]
    fn a_read_orders_threads_and_a_lock_alone_does_not() {
        let with = |read: &str| {
            let trace = trace(&format!(
                "2 read job; 2 lock m; 2 write done; 2 unlock m; 1 lock m; 1 {read}; 1 unlock m; 1 free job"
            ));
            let order = Order::new(&trace);
            (order.is_observed(0, 7), order.is_forced(0, 7), order.share_a_lock(2, 5))
        };
        assert_eq!(with("read done"), (true, false, true));
        assert_eq!(with("read other"), (false, false, true));
    }

    #[test]
    fn spawns_and_joins_force_an_order_through_a_third_thread() {
        let trace = trace(
            "1 write x; 1 spawn 2; 2 spawn 3; 3 read x; 2 join 3; 1 read y; 1 join 2; 1 free x",
        );
        let order = Order::new(&trace);
        assert!(order.is_forced(0, 3) && order.is_forced(3, 7) && !order.is_forced(3, 5));
    }
}
