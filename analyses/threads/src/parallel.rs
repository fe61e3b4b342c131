//! May-happen-in-parallel: which abstract threads may be running while another is at an instruction.
//!
//! [`crate::running`] says what each call does to the set of running threads. This pass carries
//! that set down each thread's call graph, and relates the threads that are alive together:
//!
//! ```c
//! pthread_create(&a, 0, reader, 0);
//! pthread_create(&b, 0, writer, 0);   // `reader` is running, so the two are siblings
//! pthread_join(a, 0);
//! free(buffer);                       // `writer` may be running here, and `reader` is not
//! ```
//!
//! It merges all calls of one clone, and knows nothing of locks or waits. A join is presumed to end
//! every thread of its abstract thread. So the answer orders candidates, and a slice may overrule it.

use std::collections::VecDeque;

use canary_ir::{Id, Table};
use canary_pointers::points_to::{AbstractThreadId, CloneId, Site};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::Analysis;
use crate::abstract_threads::AbstractThreads;
use crate::running::Change;

type Calls = Vec<(CloneId, Change)>;

pub struct Parallel<'a> {
    analysis: &'a Analysis<'a>,
    /// For each abstract thread, its descendants that may be running when it enters each clone.
    at_entry: Table<AbstractThreadId, FxHashMap<CloneId, AbstractThreads>>,
    siblings: Table<AbstractThreadId, AbstractThreads>,
    ancestors: Table<AbstractThreadId, AbstractThreads>,
}

impl<'a> Parallel<'a> {
    pub fn new(analysis: &'a Analysis<'a>) -> Self {
        let abstract_threads = &analysis.pointers.to.abstract_threads;
        let threads = Vec::from_iter(abstract_threads.ids());
        let clones = (0..analysis.pointers.to.clones.len()).into_par_iter().map(CloneId::new);
        let calls = Vec::from_par_iter(clones.map(|clone| calls_of(analysis, clone)));
        let at_entry =
            Vec::from_par_iter(threads.par_iter().map(|&id| at_entry(analysis, &calls, id)));
        let siblings = abstract_threads.ids().map(|_| AbstractThreads::NONE).collect();
        let mut ancestors: Table<AbstractThreadId, _> =
            abstract_threads.ids().map(|_| AbstractThreads::NONE).collect();
        for parent in abstract_threads.ids().map(AbstractThreads::of) {
            analysis
                .running_threads
                .descendants(parent)
                .iter()
                .for_each(|each| ancestors[each] |= parent);
        }
        let mut parallel = Self { analysis, at_entry: at_entry.into(), siblings, ancestors };
        for (child, abstract_thread) in abstract_threads.iter() {
            let Some(spawn) = abstract_thread.spawn else { continue };
            let running: AbstractThreads =
                threads.iter().map(|&parent| parallel.running_at(parent, spawn.site)).collect();
            // Each thread of a pool starts children of its own.
            let is_repeated = |parent| {
                parallel.ancestors[child].contains(parent)
                    && parallel.siblings[parent].contains(parent)
            };
            let running = if threads.iter().copied().any(is_repeated) {
                running | AbstractThreads::of(child)
            } else {
                running
            };
            let started = analysis.running_threads.with_families(AbstractThreads::of(child));
            started.iter().for_each(|each| parallel.siblings[each] |= running);
            running.iter().for_each(|each| parallel.siblings[each] |= started);
        }
        parallel
    }

    /// The threads that may be running when this one is spawned, or that may be spawned while it runs.
    pub fn siblings(&self, thread: AbstractThreadId) -> AbstractThreads {
        self.siblings[thread]
    }

    /// The descendants of `thread` that may be running when it is at `site`.
    pub fn running_at(&self, thread: AbstractThreadId, site: Site) -> AbstractThreads {
        self.running_after(thread, site.clone, self.change_before(site))
    }

    fn change_before(&self, site: Site) -> Change {
        let Analysis { pointers, summaries, running_threads, .. } = self.analysis;
        running_threads.before(pointers, summaries, site)
    }

    fn running_after(
        &self,
        thread: AbstractThreadId,
        clone: CloneId,
        change: Change,
    ) -> AbstractThreads {
        if !self.analysis.escape.code_of[thread].contains(clone.0) {
            return AbstractThreads::NONE;
        }
        change.apply(self.at_entry[thread].get(&clone).copied().unwrap_or_default())
    }

    /// Gives the threads that may be alive while some thread is at any of the places.
    pub fn beside(
        &self,
        places: &[Site],
    ) -> impl Fn(AbstractThreadId) -> AbstractThreads + use<'_, 'a> {
        let changes =
            Vec::from_iter(places.iter().map(|&site| (site.clone, self.change_before(site))));
        move |thread| {
            let running =
                changes.iter().map(|&(clone, change)| self.running_after(thread, clone, change));
            running.chain([self.siblings[thread], self.ancestors[thread]]).collect()
        }
    }
}

/// The callees of the clone, each with what may have been started or joined on the way to a call of it.
fn calls_of(analysis: &Analysis<'_>, clone: CloneId) -> Calls {
    let (pointers, mut calls) = (&analysis.pointers, Calls::new());
    for (id, block) in pointers.body(clone).blocks.iter() {
        let mut change = analysis.running_threads.at_block(clone, id);
        let sites = block.values().map(|value| Site { clone, value });
        for site in sites.filter(|&site| pointers.is_call(site)) {
            calls.extend(pointers.to.callees(site).map(|callee| (callee, change)));
            change = change.then(analysis.change_at(site));
        }
    }
    calls.sort_by_key(|call| call.0);
    calls.dedup();
    calls
}

/// Leaves out the clones at which none is running.
fn at_entry(
    analysis: &Analysis<'_>,
    calls: &[Calls],
    thread: AbstractThreadId,
) -> FxHashMap<CloneId, AbstractThreads> {
    let (to, mut known) = (&analysis.pointers.to, FxHashMap::default());
    let mut running = AbstractThreads::NONE;
    let constructors = if thread.0 == 0 { &to.constructors[..] } else { &[] };
    for &root in constructors.iter().chain([&to.abstract_threads[thread].entry]) {
        known.insert(root, running);
        running = analysis.running_threads.of(root).apply(running);
    }
    let mut pending = VecDeque::from_iter(analysis.escape.code_of[thread].iter().map(CloneId));
    let mut is_pending = vec![true; calls.len()];
    while let Some(clone) = pending.pop_front() {
        is_pending[clone.index()] = false;
        let entry = known.get(&clone).copied().unwrap_or_default();
        for &(callee, change) in &calls[clone.index()] {
            let running = change.apply(entry);
            if running.is_empty() {
                continue;
            }
            let known = known.entry(callee).or_default();
            let is_new = !(running - *known).is_empty();
            *known |= running;
            if is_new && !std::mem::replace(&mut is_pending[callee.index()], true) {
                pending.push_back(callee);
            }
        }
    }
    known
}
