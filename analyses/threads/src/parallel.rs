//! May-happen-in-parallel: which abstract threads may be running while another is at an instruction.
//!
//! [`crate::lifetimes`] says what each call does to the set of running threads. This pass carries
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

use canary_ir::Table;
use canary_pointers::points_to::{ClassId, InstanceId, Site};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::Analysis;
use crate::classes::Classes;

pub struct Parallel<'a> {
    analysis: &'a Analysis<'a>,
    /// For each abstract thread, its descendants that may be running when it enters each clone.
    at_entry: Table<ClassId, FxHashMap<InstanceId, Classes>>,
    siblings: Table<ClassId, Classes>,
    ancestors: Table<ClassId, Classes>,
}

impl<'a> Parallel<'a> {
    pub fn new(analysis: &'a Analysis<'a>) -> Self {
        let classes = &analysis.pointers.to.classes;
        let threads = Vec::from_iter(classes.ids());
        let at_entry = Vec::from_par_iter(threads.par_iter().map(|&id| at_entry(analysis, id)));
        let siblings = classes.ids().map(|_| Classes::NONE).collect();
        let mut ancestors: Table<ClassId, _> = classes.ids().map(|_| Classes::NONE).collect();
        for parent in classes.ids().map(Classes::of) {
            analysis
                .lifetimes
                .descendants(parent)
                .iter()
                .for_each(|each| ancestors[each] |= parent);
        }
        let mut parallel = Self { analysis, at_entry: at_entry.into(), siblings, ancestors };
        for (child, class) in classes.iter() {
            let Some(spawn) = class.spawn else { continue };
            let running: Classes =
                threads.iter().map(|&parent| parallel.running_at(parent, spawn.site)).collect();
            // Each thread of a pool starts children of its own.
            let is_repeated = |parent| {
                parallel.ancestors[child].contains(parent)
                    && parallel.siblings[parent].contains(parent)
            };
            let running = if threads.iter().copied().any(is_repeated) {
                running | Classes::of(child)
            } else {
                running
            };
            let started = analysis.lifetimes.with_families(Classes::of(child));
            started.iter().for_each(|each| parallel.siblings[each] |= running);
            running.iter().for_each(|each| parallel.siblings[each] |= started);
        }
        parallel
    }

    /// The threads that may be running when this one is spawned, or that may be spawned while it runs.
    pub fn siblings(&self, thread: ClassId) -> Classes {
        self.siblings[thread]
    }

    /// The descendants of `thread` that may be running when it is at `site`.
    pub fn running_at(&self, thread: ClassId, site: Site) -> Classes {
        let Some(&entry) = self.at_entry[thread].get(&site.instance) else { return Classes::NONE };
        let body = self.analysis.pointers.body(site.instance);
        let block = body.block_of(site.value);
        let earlier = body.blocks[block].values().take_while(|&value| value < site.value);
        let at_block = self.analysis.lifetimes.at_block(site.instance, block).apply(entry);
        earlier.fold(at_block, |running, value| {
            self.analysis.change_at(Site { value, ..site }).apply(running)
        })
    }

    /// The threads that may be alive while one of `thread` is at any of the places.
    pub fn beside(&self, thread: ClassId, places: &[Site]) -> Classes {
        let running = places.iter().map(|&site| self.running_at(thread, site));
        running.chain([self.siblings[thread], self.ancestors[thread]]).collect()
    }
}

fn at_entry(analysis: &Analysis<'_>, thread: ClassId) -> FxHashMap<InstanceId, Classes> {
    let (pointers, to) = (&analysis.pointers, &analysis.pointers.to);
    let (mut known, mut pending) = (FxHashMap::default(), Vec::new());
    let mut running = Classes::NONE;
    let constructors = to.constructors.iter().filter(|_| thread.0 == 0);
    for &root in constructors.chain([&to.classes[thread].entry]) {
        known.insert(root, running);
        pending.push(root);
        running = analysis.lifetimes.of(root).apply(running);
    }
    while let Some(instance) = pending.pop() {
        let entry = known[&instance];
        for (id, block) in pointers.body(instance).blocks.iter() {
            let mut running = analysis.lifetimes.at_block(instance, id).apply(entry);
            let sites = block.values().map(|value| Site { instance, value });
            for site in sites.filter(|&site| pointers.is_call(site)) {
                for callee in to.callees(site) {
                    let before = known.get(&callee).copied();
                    let after = before.unwrap_or_default() | running;
                    if before != Some(after) {
                        known.insert(callee, after);
                        pending.push(callee);
                    }
                }
                running = analysis.change_at(site).apply(running);
            }
        }
    }
    known
}
