//! Checks whether a trace can be reordered into a fault: Eagle's Algorithm 3.
//!
//! The new trace is a prefix of each thread. It has the events that the fault depends on, and whatever
//! ends a critical section that is in the way. The order that the fault needs is then closed under
//! two rules, and a cycle refutes it:
//!
//! - No write comes between a read and the write that it reads from. That is the write which it has
//!   seen, unless the reordering gives it another.
//! - Two critical sections of one lock do not overlap.
//!
//! ```text
//! worker: lock; read(job); unlock;
//! main:                              lock; unlock; free(job);
//! ```
//!
//! To put the free before the read, main's section has to come before the worker's. So the worker
//! must wait before its `lock`, and that is where a run will hold it.
//!
//! It departs from the paper in three ways. A trace has no branches, so every read keeps its write.
//! All that comes before the first event that moves stays as it was, and only a bounded window is
//! reordered. And the closed order is not made into a sequence, since a run is the witness.

use rustc_hash::FxHashMap;

use crate::order::Order;
use crate::trace::EventId;

/// The most events that are reordered.
const WIDEST_WINDOW: usize = 512;

/// The order that a fault needs.
pub struct Reordering {
    /// Events of two threads, in their new order. Each may read anything. The thread of the second
    /// goes no further, and that of the first only to leave its critical sections.
    pub ends: [EventId; 2],
    /// A read, and the write that it is to read from. With `None` it comes before every write.
    pub redirected: Option<(EventId, Option<EventId>)>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    /// With the events that have to wait for one that was later in the trace.
    Feasible(Vec<EventId>),
    Infeasible,
    /// The window is too wide.
    Undecided,
}

pub fn check(order: &Order<'_>, reordering: &Reordering) -> Verdict {
    let mut window = Window::new(order, reordering);
    match window.gather().and_then(|()| Graph::new(&window).close()) {
        Ok(delayed) => Verdict::Feasible(delayed),
        Err(verdict) => verdict,
    }
}

/// The events of the new trace, from the first that moves.
struct Window<'a> {
    order: &'a Order<'a>,
    reordering: &'a Reordering,
    start: EventId,
    events: Vec<EventId>,
    /// For each thread that has some, the index after its last event.
    ends: FxHashMap<usize, usize>,
    /// The acquires of the window, and those that are open at its start.
    acquires: Vec<EventId>,
}

impl<'a> Window<'a> {
    fn new(order: &'a Order<'a>, reordering: &'a Reordering) -> Self {
        let redirected = reordering.redirected.into_iter().flat_map(|(read, write)| {
            // The write that it has seen moves too, and so does the one that it is to see.
            [Some(read), order.reads_from[read], write].into_iter().flatten()
        });
        let moved = reordering.ends.into_iter().chain(redirected);
        let start = moved.map(|event| *order.held_at(event).first().unwrap_or(&event)).min();
        let start = start.expect("there are two ends");
        let next = order
            .by_thread
            .iter()
            .filter_map(|own| own.get(own.partition_point(|&each| each < start)));
        let acquires = next.flat_map(|&next| order.held_at(next)).copied().collect();
        Self { order, reordering, start, events: Vec::new(), ends: FxHashMap::default(), acquires }
    }

    /// What the read has to read from. `None` for an event that is free to read anything.
    fn source(&self, read: EventId) -> Option<Option<EventId>> {
        match self.reordering.redirected {
            Some((redirected, write)) if redirected == read => Some(write),
            _ if self.reordering.ends.contains(&read) || !self.order.events[read].reads() => None,
            _ => Some(self.order.reads_from[read]),
        }
    }

    fn predecessors(&self, event: EventId) -> impl Iterator<Item = EventId> {
        let awaited = self.order.awaits.get(&event).into_iter().flatten().copied();
        awaited.chain(self.source(event).flatten())
    }

    fn has(&self, event: EventId) -> bool {
        let end = self.ends.get(&self.order.events[event].thread);
        event < self.start || end.is_some_and(|&end| self.order.index[event] < end)
    }

    fn is_past_the_end(&self, event: EventId) -> bool {
        let last = self.reordering.ends[1];
        self.order.events[last].thread == self.order.events[event].thread && event > last
    }

    fn include(&mut self, event: EventId) -> Result<(), Verdict> {
        let mut pending = vec![event];
        while let Some(last) = pending.pop() {
            if self.is_past_the_end(last) {
                return Err(Verdict::Infeasible);
            }
            let (order, thread) = (self.order, self.order.events[last].thread);
            let own = order.by_thread[thread][..=order.index[last]].iter().rev().copied();
            let new =
                Vec::from_iter(own.take_while(|&each| !self.has(each)).take(WIDEST_WINDOW + 1));
            if self.events.len() + new.len() > WIDEST_WINDOW {
                return Err(Verdict::Undecided);
            }
            if !new.is_empty() {
                self.ends.insert(thread, order.index[last] + 1);
            }
            for event in new {
                pending.extend(self.predecessors(event));
                self.events.push(event);
                if order.events[event].op() == canary_runtime::format::OP_LOCK {
                    self.acquires.push(event);
                }
            }
        }
        Ok(())
    }

    fn are_rivals(&self, one: EventId, other: EventId) -> bool {
        self.order.events[one].thread != self.order.events[other].thread
            && self.order.exclude(one, other)
    }

    fn gather(&mut self) -> Result<(), Verdict> {
        self.reordering.ends.into_iter().try_for_each(|end| self.include(end))?;
        loop {
            let is_in_the_way = |&&acquire: &&EventId| {
                self.acquires.iter().any(|&other| self.are_rivals(acquire, other))
            };
            let open = self.acquires.iter().filter(|acquire| {
                let release = self.order.releases.get(acquire);
                release.is_some_and(|&release| !self.has(release) && !self.is_past_the_end(release))
            });
            match open.clone().find(is_in_the_way) {
                Some(acquire) => self.include(self.order.releases[acquire])?,
                None => break,
            }
        }
        self.events.sort_unstable();
        Ok(())
    }
}

/// A partial order on the window, which has the order of each thread from the start.
struct Graph<'a> {
    window: &'a Window<'a>,
    /// The events of each thread that has some.
    lanes: Vec<Vec<EventId>>,
    places: FxHashMap<EventId, (usize, usize)>,
    /// For each event and each lane, the place of the first event there that it comes before or is.
    reach: Vec<Vec<Vec<usize>>>,
    delayed: Vec<EventId>,
}

impl<'a> Graph<'a> {
    fn new(window: &'a Window<'a>) -> Self {
        let (mut lanes, mut places) = (Vec::<Vec<EventId>>::new(), FxHashMap::default());
        let mut lane_of = FxHashMap::default();
        for &event in &window.events {
            let lane = *lane_of.entry(window.order.events[event].thread).or_insert(lanes.len());
            lanes.resize(lanes.len().max(lane + 1), Vec::new());
            places.insert(event, (lane, lanes[lane].len()));
            lanes[lane].push(event);
        }
        let row = |lane: usize, place: usize| {
            Vec::from_iter(
                (0..lanes.len()).map(|each| if each == lane { place } else { usize::MAX }),
            )
        };
        let rows = |(lane, events): (usize, &Vec<_>)| {
            (0..events.len()).map(|place| row(lane, place)).collect()
        };
        let reach = lanes.iter().enumerate().map(rows).collect();
        Self { window, lanes, places, reach, delayed: Vec::new() }
    }

    /// What is before the window comes before all that is in it.
    fn precedes(&self, one: EventId, other: EventId) -> bool {
        match (self.places.get(&one), self.places.get(&other)) {
            (Some(&(lane, place)), Some(&(to, at))) => self.reach[lane][place][to] <= at,
            _ => one < other,
        }
    }

    /// Gives whether the edge is new.
    fn insert(&mut self, one: EventId, other: EventId) -> Result<bool, Verdict> {
        if self.precedes(one, other) {
            return Ok(false);
        }
        if self.precedes(other, one) {
            return Err(Verdict::Infeasible);
        }
        let ((from, at), (lane, place)) = (self.places[&one], self.places[&other]);
        let gained = self.reach[lane][place].clone();
        for rows in &mut self.reach {
            let before = rows.partition_point(|row| row[from] <= at);
            for row in rows[..before].iter_mut().rev() {
                if row[lane] <= place {
                    break;
                }
                row.iter_mut().zip(&gained).for_each(|(own, &new)| *own = new.min(*own));
            }
        }
        if one > other {
            self.delayed.push(other);
        }
        Ok(true)
    }

    fn keep_reads(&mut self, writes: &FxHashMap<u64, Vec<EventId>>) -> Result<bool, Verdict> {
        let (window, mut has_changed) = (self.window, false);
        for &read in &window.events {
            let Some(source) = window.source(read) else { continue };
            let rivals = writes.get(&window.order.events[read].cell()).into_iter().flatten();
            for &rival in rivals.filter(|&&rival| Some(rival) != source && rival != read) {
                has_changed |= match source {
                    Some(write) if self.precedes(rival, read) => self.insert(rival, write)?,
                    Some(write) if !self.precedes(write, rival) => false,
                    _ => self.insert(read, rival)?,
                };
            }
        }
        Ok(has_changed)
    }

    fn keep_sections_apart(&mut self) -> Result<bool, Verdict> {
        let (window, mut has_changed) = (self.window, false);
        let release =
            |acquire| window.order.releases.get(&acquire).copied().filter(|&each| window.has(each));
        for &one in &window.acquires {
            for &other in window.acquires.iter().filter(|&&other| window.are_rivals(one, other)) {
                // A section that is never left comes last.
                if release(other).is_none_or(|end| self.precedes(one, end)) {
                    has_changed |= self.insert(release(one).ok_or(Verdict::Infeasible)?, other)?;
                }
            }
        }
        Ok(has_changed)
    }

    fn close(mut self) -> Result<Vec<EventId>, Verdict> {
        let (window, mut writes) = (self.window, FxHashMap::<u64, Vec<EventId>>::default());
        for &event in &window.events {
            for earlier in window.predecessors(event) {
                self.insert(earlier, event)?;
            }
            if window.order.events[event].writes() {
                writes.entry(window.order.events[event].cell()).or_default().push(event);
            }
        }
        let [first, second] = window.reordering.ends;
        self.insert(first, second)?;
        while self.keep_reads(&writes)? | self.keep_sections_apart()? {}
        let delayed = |event: &&EventId| self.delayed.contains(event);
        Ok(self.lanes.iter().flatten().filter(delayed).copied().collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::trace;

    fn verdict(text: &str, ends: [EventId; 2]) -> Verdict {
        check(&Order::new(&trace(text)), &Reordering { ends, redirected: None })
    }

    #[test]
    fn a_use_in_a_critical_section_waits_before_the_lock() {
        let text = "2 lock m; 2 read job; 2 unlock m; 1 lock m; 1 unlock m; 1 free job";
        assert_eq!(verdict(text, [5, 1]), Verdict::Feasible(vec![0, 1]));
    }

    #[test]
    fn a_flag_that_is_set_in_the_section_of_the_use_refutes_it() {
        let text = |flag: &str| {
            format!(
                "2 lock m; 2 write done; 2 read job; 2 unlock m; 1 lock m; 1 read {flag}; 1 unlock m; 1 free job"
            )
        };
        assert_eq!(verdict(&text("done"), [7, 2]), Verdict::Infeasible);
        assert_eq!(verdict(&text("other"), [7, 2]), Verdict::Feasible(vec![0, 2]));
    }

    #[test]
    fn a_null_cannot_come_between_a_test_and_a_use_in_one_section() {
        let order_of = |text: &str, test: usize, used: usize, cleared: usize| {
            let trace = trace(text);
            assert!(trace.events[test].reads());
            let reordering =
                Reordering { ends: [cleared, used], redirected: Some((used, Some(cleared))) };
            check(&Order::new(&trace), &reordering)
        };
        let whole =
            "2 lock m; 2 read p a; 2 read p a; 2 unlock m; 1 lock m; 1 write p null; 1 unlock m";
        let split =
            "2 lock m; 2 read p a; 2 unlock m; 2 read p a; 1 lock m; 1 write p null; 1 unlock m";
        assert_eq!(order_of(whole, 1, 2, 5), Verdict::Infeasible);
        assert_eq!(order_of(split, 1, 3, 5), Verdict::Feasible(vec![3]));
    }

    #[test]
    fn a_window_that_is_too_wide_is_undecided() {
        let text = format!("2 read job; {}1 free job", "1 write x; ".repeat(WIDEST_WINDOW));
        assert_eq!(verdict(&text, [WIDEST_WINDOW + 1, 0]), Verdict::Undecided);
    }
}
