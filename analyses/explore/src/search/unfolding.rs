//! The unfolding of a program, as far as it is known, and the configuration that one run is of it.
//!
//! An event is a turn together with the events that it causally follows. It is a *cutoff* if a smaller
//! history has led to the same state, and then nothing that would follow it is run.

use std::cell::Cell;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::fault::ThreadId;
use crate::hash_of;
use crate::machine::{Action, Machine, Need};
use crate::memory::start_of;
use crate::races::Clock;

#[derive(Default)]
pub struct Unfolding {
    /// Whether each event is a cutoff, by the hash of its canonical name.
    events: FxHashMap<u64, bool>,
    /// The size of the smallest history of each state.
    states: FxHashMap<u64, u32>,
}

impl Unfolding {
    pub fn cutoffs(&self) -> usize {
        self.events.values().filter(|&&is_cutoff| is_cutoff).count()
    }
}

pub struct Event {
    pub thread: ThreadId,
    pub action: Action,
    /// How many events of each thread its local configuration has.
    history: Clock,
    /// The last event of the run that it follows.
    latest_cause: Option<usize>,
    /// How open the gates among its spans were before it.
    openings: SmallVec<[(u64, u8); 2]>,
    name: u64,
    fingerprint: u64,
    is_cutoff: bool,
}

/// A way to leave the run before one of its events, so that a conflicting extension comes in its place.
pub struct Alternative {
    pub before: usize,
    /// The threads of the events that the extension needs, and then its own.
    pub guide: Vec<ThreadId>,
    /// The threads that could begin a run with that extension.
    pub initials: Vec<ThreadId>,
}

#[derive(Default)]
pub struct Configuration {
    pub events: Vec<Event>,
    by_thread: Vec<Vec<usize>>,
    /// The events on each object: all of them, and those that write.
    by_object: FxHashMap<(u64, bool), Vec<usize>>,
    cutoffs: Vec<usize>,
    /// How many events have been looked at, which counts against the budget of steps.
    pub effort: Cell<u64>,
}

/// What a thread is about to do, and how that stands to the run.
pub struct Extension {
    thread: ThreadId,
    action: Action,
    /// What it follows in any run: its thread's last event, and the one that it has waited for.
    causes: SmallVec<[usize; 2]>,
    /// The other events that it depends on, the latest first.
    rivals: Vec<usize>,
    is_enabled: bool,
    openings: SmallVec<[(u64, u8); 2]>,
}

impl Configuration {
    fn causes(&self, machine: &Machine<'_, '_>, thread: ThreadId) -> SmallVec<[usize; 2]> {
        self.by_thread
            .get(thread)
            .and_then(|own| own.last().copied())
            .into_iter()
            .chain(machine.cause(thread))
            .collect()
    }

    /// Whether `earlier` is `later`, or is in its history.
    fn leads_to(&self, earlier: usize, later: usize) -> bool {
        let (thread, history) = (self.events[earlier].thread, &self.events[earlier].history);
        self.events[later].history.of(thread) >= history.of(thread)
    }

    /// Whether the thread's next event would follow a cutoff.
    pub fn is_cut_off(&self, machine: &Machine<'_, '_>, thread: ThreadId) -> bool {
        self.cutoffs.iter().any(|&cutoff| {
            self.causes(machine, thread).contains(&cutoff)
                || machine
                    .pending(thread)
                    .is_some_and(|action| action.depends_on(&self.events[cutoff].action))
        })
    }

    pub fn extension(&self, machine: &Machine<'_, '_>, thread: ThreadId) -> Option<Extension> {
        let (action, causes) = (machine.pending(thread)?.clone(), self.causes(machine, thread));
        let mut rivals = Vec::new();
        for span in &action.spans {
            for &index in self
                .by_object
                .get(&(start_of(span.start), !span.writes))
                .into_iter()
                .flatten()
                .rev()
            {
                let spans = &self.events[index].action.spans;
                self.effort.set(self.effort.get() + 1);
                if !causes.iter().any(|&cause| self.leads_to(index, cause)) {
                    rivals.extend(spans.iter().any(|other| other.conflicts(span)).then_some(index));
                } else if spans
                    .iter()
                    .any(|other| other.writes && other.start <= span.start && span.end <= other.end)
                {
                    // All that is earlier on these bytes leads to this event.
                    break;
                }
            }
        }
        rivals.sort_unstable_by(|a, b| b.cmp(a));
        rivals.dedup();
        let openings =
            action.spans.iter().map(|span| (span.start, machine.opening(span.start))).collect();
        Some(Extension {
            thread,
            action,
            causes,
            rivals,
            is_enabled: machine.is_enabled(thread),
            openings,
        })
    }

    /// Adds the event of a turn that has been taken.
    pub fn push(
        &mut self,
        extension: Extension,
        fingerprint: Option<u64>,
        unfolding: &mut Unfolding,
    ) {
        let Extension { thread, action, causes, rivals, openings, .. } = extension;
        let (index, mut history) = (self.events.len(), Clock::default());
        causes.iter().chain(&rivals).for_each(|&cause| history.join(&self.events[cause].history));
        let maximal = || {
            history
                .iter()
                .map(|(thread, count)| &self.events[self.by_thread[thread][count as usize - 1]])
        };
        let name = hash_of(
            maximal().map(|event| event.name).chain([thread as u64, fingerprint.unwrap_or(0)]),
        );
        let others =
            maximal().filter(|event| event.thread != thread).map(|event| event.fingerprint);
        let state = others.fold(fingerprint.unwrap_or(0), u64::wrapping_add);
        history.tick(thread);
        let size = history.iter().map(|entry| entry.1).sum();
        let is_cutoff = fingerprint.is_some()
            && *unfolding.events.entry(name).or_insert_with(|| {
                let smallest = unfolding.states.entry(state).or_insert(size);
                *smallest = size.min(*smallest);
                *smallest < size
            });
        self.cutoffs.extend(is_cutoff.then_some(index));
        self.by_thread.resize_with(self.by_thread.len().max(thread + 1), Vec::new);
        self.by_thread[thread].push(index);
        for span in &action.spans {
            for only_writes in
                [false, true].into_iter().filter(|&only_writes| span.writes || !only_writes)
            {
                self.by_object.entry((start_of(span.start), only_writes)).or_default().push(index);
            }
        }
        let (latest_cause, fingerprint) =
            (causes.iter().chain(&rivals).copied().max(), fingerprint.unwrap_or(0));
        self.events.push(Event {
            thread,
            action,
            history,
            latest_cause,
            openings,
            name,
            fingerprint,
            is_cutoff,
        });
    }

    /// The conflicting extensions that come of putting the action before one of its rivals. Those that
    /// a run with one of these would find are left to that run.
    pub fn alternatives(&self, extension: &Extension) -> Vec<Alternative> {
        let mut found = Vec::<Alternative>::new();
        if extension.causes.iter().any(|&cause| self.events[cause].is_cutoff) {
            return found;
        }
        let first_cutoff =
            extension.rivals.iter().copied().rfind(|&rival| self.events[rival].is_cutoff);
        for (position, &rival) in extension.rivals.iter().enumerate() {
            if first_cutoff.is_some_and(|cutoff| cutoff < rival)
                || found.iter().any(|later| self.leads_to(rival, later.before))
            {
                continue;
            }
            let kept = extension.rivals[..position]
                .iter()
                .filter(|&&later| !self.leads_to(rival, later) && !self.events[later].is_cutoff);
            self.effort.set(self.effort.get() + (self.events.len() - rival + position) as u64);
            let needed = Vec::from_iter(extension.causes.iter().chain(kept).copied());
            let is_needed = |index: usize| needed.iter().any(|&later| self.leads_to(index, later));
            if self.is_open_before(extension, position, is_needed) {
                let guide = (rival + 1..self.events.len())
                    .filter(|&index| is_needed(index))
                    .map(|index| self.events[index].thread);
                let guide = Vec::from_iter(guide.chain([extension.thread]));
                let mut initials = self.initials(rival);
                initials.push(guide[0]);
                found.push(Alternative { before: rival, guide, initials });
            }
        }
        found
    }

    /// Whether the action could be taken if the rival at `position`, and those after it that are not needed, were not.
    fn is_open_before(
        &self,
        extension: &Extension,
        position: usize,
        is_needed: impl Fn(usize) -> bool,
    ) -> bool {
        let Need::Gate(gate, way) = extension.action.need else { return true };
        let mut dropped =
            extension.rivals[..=position].iter().rev().filter(|&&rival| !is_needed(rival));
        let opening =
            dropped.find_map(|&rival| self.events[rival].openings.iter().find(|own| own.0 == gate));
        opening.map_or(extension.is_enabled, |opening| opening.1 & way != 0)
    }

    /// The threads whose first event after this one follows nothing from it on.
    fn initials(&self, index: usize) -> Vec<ThreadId> {
        let firsts = self
            .by_thread
            .iter()
            .filter_map(|own| own.get(own.partition_point(|&each| each <= index)));
        let firsts = firsts.map(|&first| &self.events[first]);
        firsts
            .filter(|event| event.latest_cause < Some(index) && !event.is_cutoff)
            .map(|event| event.thread)
            .collect()
    }
}

impl Extension {
    /// The start of the main thread.
    pub fn first() -> Self {
        let (causes, openings) = Default::default();
        Self {
            thread: 0,
            action: Action::default(),
            causes,
            rivals: Vec::new(),
            is_enabled: true,
            openings,
        }
    }

    pub fn action(&self) -> &Action {
        &self.action
    }
}
