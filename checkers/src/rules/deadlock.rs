use canary_models::Effect;
use canary_slice::run::Stall;
use canary_slice::unrolling::{Address, EventId, EventKind, Operation, ThreadId, Verb};
use rustc_hash::FxHashMap;

use super::Search;
use crate::candidate::Candidate;
use crate::locks::{Locks, may_be_same};
use crate::pattern::{EventPattern, Field, Need};
use crate::setting::Setting;
use crate::story::{Describe, Story};

rule! {
    /// A thread may wait for ever for a lock or a signal.
    ///
    /// Whoever holds the lock will not give it up: it waits for a lock that this thread holds, it joins
    /// this thread or waits for its signal, it has returned without unlocking, or it is this very thread.
    /// A second read lock hangs behind a waiting writer where the lock prefers writers, as Rust's does. A
    /// signal is lost if it comes between a waiter's test and its wait.
    /// A cycle is not reported where a third lock or an order by address keeps it from closing.
    ///
    /// ## Example
    ///
    /// ```c
    /// pthread_mutex_lock(&index);    // one thread
    /// pthread_mutex_lock(&store);
    ///
    /// pthread_mutex_lock(&store);    // another
    /// pthread_mutex_lock(&index);
    /// ```
    ///
    /// ## Remedy
    ///
    /// Take locks in one order everywhere. Give a lock up before joining or waiting, and on every
    /// way out of the function that took it. Change what a waiter tests only under its mutex.
    DEADLOCK {
        id: "deadlock",
        cwe: 833,
        severity: 5.9,
        precision: "high",
        is_default: false,
        search: Search::EventPattern { candidates, is_universal: true },
    }
}

/// The threads of a cycle, the waits at one instruction of a thread, and the steps of the search for cycles.
const LONGEST_CYCLE: usize = 6;
const MOST_EACH: usize = 4;
const MOST_STEPS: usize = 200_000;

#[derive(Clone, Copy)]
enum Want {
    Lock(Operation),
    Signal(Operation),
    EndOf(ThreadId),
}

/// An event at which a thread may have to wait.
struct Wait {
    event: EventId,
    thread: ThreadId,
    want: Want,
    /// That the thread is there, and wants that.
    need: Need,
    held: Vec<(Address, EventId, Need)>,
}

struct Cycles<'a> {
    locks: &'a Locks<'a>,
    waits: Vec<Wait>,
    /// For each wait, those of the threads that it may be waiting for.
    edges: Vec<Vec<Edge>>,
    steps: usize,
    found: Vec<Candidate>,
}

#[derive(Clone)]
struct Edge {
    to: usize,
    need: Need,
    /// Where the other thread has taken the lock.
    taken: Option<EventId>,
}

fn waits(locks: &Locks<'_>) -> Vec<Wait> {
    let Setting { unrolling, analysis, .. } = locks.setting;
    let wait = |event, want, need| Wait {
        event,
        thread: unrolling.events[event].thread,
        want,
        need: Need::All(need),
        held: locks.held(event).collect(),
    };
    let mut all = Vec::new();
    for &operation in &locks.operations {
        let (event, when) = (operation.event, Need::Holds(operation.when));
        match (operation.verb, &unrolling.events[event].kind) {
            (Verb::Lock { .. }, _) => {
                all.push(wait(event, Want::Lock(operation), vec![Need::Next(event), when]))
            }
            // The event of a semaphore reads its count.
            (Verb::Sleep, EventKind::Signal) => {
                all.push(wait(event, Want::Signal(operation), vec![Need::Happens(event), when]))
            }
            (Verb::Sleep, _) => {
                let mut sleep = wait(event, Want::Signal(operation), vec![Need::Next(event), when]);
                let is_given_up = |address| {
                    locks.operations.iter().any(|other| {
                        other.verb == Verb::Wait
                            && Some(other.event) == unrolling.previous(event)
                            && other.address == address
                    })
                };
                sleep.held.retain(|held| !is_given_up(held.0));
                all.push(sleep);
            }
            _ => {}
        }
    }
    for (id, event) in unrolling.events.iter() {
        let EventKind::Join(threads) = &event.kind else { continue };
        let never_gives_up = analysis
            .pointers
            .models(event.site)
            .any(|model| matches!(model.does, Some(Effect::Join { .. })) && model.fails.is_none());
        if never_gives_up {
            for &(when, thread) in threads.iter() {
                all.push(wait(id, Want::EndOf(thread), vec![Need::Next(id), Need::Holds(when)]));
            }
        }
    }
    let mut counts = FxHashMap::<_, usize>::default();
    all.retain(|wait| {
        let wanted = match wait.want {
            Want::Lock(operation) | Want::Signal(operation) => Ok(operation.address),
            Want::EndOf(thread) => Err(thread),
        };
        let count = counts
            .entry((
                wait.thread,
                unrolling.events[wait.event].site,
                wanted,
                Vec::from_iter(wait.held.iter().map(|held| held.0)),
            ))
            .or_default();
        *count += 1;
        *count <= MOST_EACH
    });
    all
}

/// The ways in which the wanted lock is among those held, and keeps the operation waiting.
fn blockers<'a>(
    locks: &'a Locks<'_>,
    wanted: Operation,
    held: &'a [(Address, EventId, Need)],
) -> impl Iterator<Item = (EventId, Need)> {
    let blocks = move |held: &&(Address, EventId, Need)| {
        may_be_same(held.0, wanted.address)
            && !(wanted.verb == Verb::Lock { shared: true } && locks.is_shared(held.1))
    };
    held.iter().filter(blocks).map(move |(address, lock, need)| {
        (*lock, Need::All(vec![need.clone(), Need::same(*address, wanted.address)]))
    })
}

impl Cycles<'_> {
    fn edges_between(&self, from: &Wait, to: usize) -> Vec<Edge> {
        let (locks, other) = (self.locks, &self.waits[to]);
        let edge = |taken, need| Edge { to, need, taken };
        match from.want {
            _ if from.thread == other.thread => Vec::new(),
            Want::Lock(wanted) => blockers(locks, wanted, &other.held)
                .map(|(lock, need)| edge(Some(lock), need))
                .collect(),
            Want::EndOf(thread) => {
                Vec::from_iter((thread == other.thread).then(|| edge(None, Need::All(Vec::new()))))
            }
            Want::Signal(sleep) => {
                let (unrolling, setting) = (locks.setting.unrolling, locks.setting);
                let wakes = || {
                    locks.operations.iter().filter(|wake| {
                        wake.verb == Verb::Wake
                            && may_be_same(wake.address, sleep.address)
                            && unrolling.events[wake.event].thread != from.thread
                    })
                };
                let is_only_waker = wakes().all(|wake| {
                    setting.abstract_thread(wake.event) == setting.abstract_thread(other.event)
                }) && wakes().any(|wake| {
                    unrolling.events[wake.event].thread == other.thread && wake.event > other.event
                });
                let has_stopped = Vec::from_iter(
                    unrolling.previous(other.event).map(|last| Need::Before(last, from.event)),
                );
                Vec::from_iter(
                    (is_only_waker && matches!(other.want, Want::Lock(_)))
                        .then(|| edge(None, Need::All(has_stopped))),
                )
            }
        }
    }

    /// Goes on from a path that starts at a wait for a lock. A cycle is found from the first such wait in it.
    fn extend(&mut self, start: usize, path: &mut Vec<Edge>) {
        for edge in self.edges[path.last().map_or(start, |last| last.to)].clone() {
            self.steps += 1;
            let next = &self.waits[edge.to];
            let fits = |earlier: usize| {
                let earlier = &self.waits[earlier];
                let is_sleep = |wait: &Wait| matches!(wait.want, Want::Signal(_));
                self.locks.are_parallel(earlier.event, next.event)
                    || (earlier.thread != next.thread
                        && [earlier, next]
                            .iter()
                            .any(|wait| matches!(wait.want, Want::EndOf(_)) || is_sleep(wait)))
            };
            let is_open = (edge.to > start || !matches!(next.want, Want::Lock(_)))
                && path.len() + 1 < LONGEST_CYCLE
                && path.iter().map(|edge| edge.to).chain([start]).all(|earlier| {
                    fits(earlier) && !self.locks.are_excluded(self.waits[earlier].event, next.event)
                });
            let is_closed = edge.to == start;
            path.push(edge);
            if is_closed {
                self.close(path);
            } else if is_open && self.steps < MOST_STEPS {
                self.extend(start, path);
            }
            path.pop();
        }
    }

    /// The last edge leads to the sink, which waits for the lock that the source's thread holds.
    fn close(&mut self, cycle: &[Edge]) {
        let waits = Vec::from_iter(cycle.iter().map(|edge| &self.waits[edge.to]));
        let (source, sink) = (waits[0], waits[waits.len() - 1]);
        let Want::Lock(wanted) = sink.want else { return };
        let need = cycle
            .iter()
            .map(|edge| edge.need.clone())
            .chain(waits.iter().map(|wait| wait.need.clone()));
        let fields = waits.iter().filter_map(|wait| {
            if let Want::Lock(lock) = wait.want { Some(self.locks.field(&lock)) } else { None }
        });
        let topic =
            [fields.clone().min(), fields.max()].map(|field| field.unwrap_or(Field::Unknown));
        let describe: Describe = match source.want {
            Want::Lock(_) => cycle_of_locks,
            Want::EndOf(_) => join_with_lock,
            Want::Signal(_) => sleep_with_lock,
        };
        let pattern = EventPattern {
            topic,

            stuck: waits.iter().map(|wait| wait.event).collect(),
            shown: cycle.iter().filter_map(|edge| edge.taken).collect(),
            ..EventPattern::new(need.collect(), Field::Unknown, describe)
        };
        self.found.push(pattern.between(source.event, sink.event, wanted.address));
    }
}

/// The lock is held by the thread itself, or by one that has ended.
fn kept_locks(locks: &Locks<'_>, waits: &[Wait]) -> Vec<Candidate> {
    let (Setting { unrolling, analysis, .. }, mut all) = (locks.setting, Vec::new());
    // The process ends with `main`.
    let outlived = unrolling.threads.iter().filter(|(id, _)| id.0 > 0);
    let ends = Vec::from_iter(
        outlived
            .filter_map(|(_, thread)| thread.end)
            .map(|end| (end, Vec::from_iter(locks.held(end)))),
    );
    for wait in waits {
        let Want::Lock(wanted) = wait.want else { continue };
        let mut add = |lock, need: Vec<Need>, shown: Option<EventId>, describe| {
            let pattern = EventPattern {
                stuck: vec![wait.event],
                shown: Vec::from_iter(shown),
                ..EventPattern::new(
                    [need, vec![wait.need.clone()]].concat(),
                    locks.field(&wanted),
                    describe,
                )
            };
            all.push(pattern.between(lock, wait.event, wanted.address));
        };
        for (lock, need) in blockers(locks, wanted, &wait.held) {
            if !analysis.is_reentrant(&locks.setting.stack(wait.event), wanted.pointer) {
                add(lock, vec![need], None, locked_again as Describe);
            }
        }
        for (end, held) in ends.iter().filter(|end| unrolling.events[end.0].thread != wait.thread) {
            for (lock, need) in blockers(locks, wanted, held) {
                add(lock, vec![need, Need::Happens(*end)], Some(*end), left_locked);
            }
        }
    }
    all
}

fn candidates(locks: &Locks<'_>) -> Vec<Candidate> {
    let waits = waits(locks);
    let found = kept_locks(locks, &waits);
    let mut cycles = Cycles { locks, waits, edges: Vec::new(), steps: 0, found };
    let count = cycles.waits.len();
    cycles.edges = cycles
        .waits
        .iter()
        .map(|from| (0..count).flat_map(|to| cycles.edges_between(from, to)).collect())
        .collect();
    for start in 0..count {
        if matches!(cycles.waits[start].want, Want::Lock(_)) {
            cycles.extend(start, &mut Vec::new());
        }
    }
    locks.cuts.set(usize::from(cycles.steps >= MOST_STEPS));
    cycles.found
}

/// A run shows who holds the lock, and its other steps show why that thread does not go on.
pub(super) fn stuck(story: &Story<'_>) -> (String, String) {
    let Story { place, source_thread, sink_thread, .. } = story;
    match story.held {
        Some(_) if source_thread == sink_thread => locked_again(story),
        Some(_) => (
            format!("{sink_thread} may wait for ever for {place}, which {source_thread} holds"),
            "take locks in one order, and unlock before a wait or a join and on every way out"
                .to_owned(),
        ),
        None => hang(story),
    }
}

pub(super) fn words_for(stall: Stall) -> Describe {
    match stall {
        Stall::LockCycle | Stall::Inversion => cycle_of_locks,
        Stall::JoinWithLock => join_with_lock,
        Stall::WaitWithLock => sleep_with_lock,
        Stall::LockedAgain => locked_again,
        Stall::LeftLocked => left_locked,
        Stall::BehindWriter => behind_writer,
        Stall::LostWakeUp => lost_wake_up,
        Stall::Hang => hang,
    }
}

fn hang(story: &Story<'_>) -> (String, String) {
    let Story { place, sink_thread, .. } = story;
    (
        format!("{sink_thread} may wait for ever on {place}, since no other thread can go on"),
        "test the condition under the lock before each wait, and signal every change of it"
            .to_owned(),
    )
}

fn lost_wake_up(story: &Story<'_>) -> (String, String) {
    let Story { place, source_thread, sink_thread, .. } = story;
    (
        format!(
            "{sink_thread} may wait for ever on {place}, having missed the last signal of {source_thread}"
        ),
        "test the condition under the mutex before each wait, and change it only under that mutex"
            .to_owned(),
    )
}

fn behind_writer(story: &Story<'_>) -> (String, String) {
    let Story { place, source_thread, sink_thread, .. } = story;
    (
        format!(
            "{sink_thread} may wait for ever to read {place}, behind {source_thread}, which waits to write it"
        ),
        format!(
            "{place} lets no reader pass a waiting writer, so give up one read lock before taking the next"
        ),
    )
}

fn cycle_of_locks(story: &Story<'_>) -> (String, String) {
    let Story { place, object, source_thread, sink_thread, .. } = story;
    (
        format!("{sink_thread} may wait for ever for {place}, which {source_thread} holds while it waits for {object}"),
        "take the locks in one order in every thread, as by their addresses, or take one more lock around both".to_owned(),
    )
}

fn join_with_lock(story: &Story<'_>) -> (String, String) {
    let Story { place, source_thread, sink_thread, .. } = story;
    (
        format!(
            "{sink_thread} may wait for ever for {place}, which {source_thread} holds while it joins"
        ),
        format!("unlock {place} before the join"),
    )
}

fn sleep_with_lock(story: &Story<'_>) -> (String, String) {
    let Story { place, source_thread, sink_thread, .. } = story;
    (
        format!(
            "{sink_thread} may wait for ever for {place}, which {source_thread} holds while it waits for a signal"
        ),
        format!(
            "unlock {place} before the wait, since a wait gives up only the lock that it is given"
        ),
    )
}

fn locked_again(story: &Story<'_>) -> (String, String) {
    let Story { place, sink_thread, .. } = story;
    (
        format!("{sink_thread} may wait for ever for {place}, which it holds itself"),
        format!(
            "unlock {place} on every path before it is locked again, or call code that expects it to be held"
        ),
    )
}

fn left_locked(story: &Story<'_>) -> (String, String) {
    let Story { place, source_thread, sink_thread, .. } = story;
    (
        format!(
            "{sink_thread} may wait for ever for {place}, which {source_thread} has left locked"
        ),
        format!("unlock {place} on every way out, those for errors too"),
    )
}
