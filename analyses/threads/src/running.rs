//! May-happen-in-parallel: which abstract threads may be running at each instruction.
//!
//! A join is matched to its spawn by the slot that the handle passed through, and is presumed to
//! cover every thread of that abstract thread. An unrolling then checks the real handles where it can see them.

use std::sync::OnceLock;

use canary_ir::{BlockId, Table, Terminator};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::abstract_threads::AbstractThreads;
use crate::bookkeeping::Bookkeeping;
use crate::summaries::Summaries;
use canary_pointers::pointers::Pointers;
use canary_pointers::points_to::{AbstractThreadId, CloneId, Site};

/// What running some code does to the set of running abstract threads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Change {
    /// Those that it may start and leave running.
    pub starts: AbstractThreads,
    /// Those that it joins on every path.
    pub ends: AbstractThreads,
}

impl Change {
    pub fn apply(self, running: AbstractThreads) -> AbstractThreads {
        (running - self.ends) | self.starts
    }

    pub fn then(self, next: Self) -> Self {
        Self { starts: next.apply(self.starts), ends: self.ends | next.ends }
    }

    fn either(self, other: Self) -> Self {
        Self { starts: self.starts | other.starts, ends: self.ends & other.ends }
    }
}

/// The abstract threads that bookkeeping says are not running, on each edge that skips their join.
type Skips = FxHashMap<(BlockId, BlockId), AbstractThreads>;

pub struct RunningThreads {
    changes: Table<CloneId, Change>,
    /// The change from a clone's entry to each of its blocks, where it spawns or joins at all.
    at_blocks: FxHashMap<CloneId, Table<BlockId, Change>>,
    skips: FxHashMap<CloneId, Skips>,
    /// Each abstract thread with those that it may spawn, at any depth.
    families: Table<AbstractThreadId, AbstractThreads>,
}

struct Context<'a> {
    pointers: &'a Pointers<'a>,
    summaries: &'a Summaries,
    bookkeeping: Table<AbstractThreadId, OnceLock<Bookkeeping<'a>>>,
    all: AbstractThreads,
}

impl RunningThreads {
    pub fn new(pointers: &Pointers<'_>, summaries: &Summaries) -> Self {
        let to = &pointers.to;

        let context = Context {
            pointers,
            summaries,
            bookkeeping: to.abstract_threads.ids().map(|_| OnceLock::new()).collect(),
            all: to.abstract_threads.ids().map(AbstractThreads::of).collect(),
        };
        let mut running_threads = Self {
            changes: to.clones.ids().map(|_| Change::default()).collect(),
            at_blocks: FxHashMap::default(),
            skips: FxHashMap::default(),
            families: families(pointers, summaries),
        };
        let is_involved = |&&clone: &&CloneId| {
            !(summaries.of(clone).spawns | summaries.of(clone).joins).is_empty()
        };
        let involved: Vec<CloneId> =
            summaries.components.iter().flatten().filter(is_involved).copied().collect();
        let mut callers = FxHashMap::<CloneId, Vec<CloneId>>::default();
        for &caller in &involved {
            to.all_callees(caller)
                .into_iter()
                .for_each(|callee| callers.entry(callee).or_default().push(caller));
        }
        // `ends` grows from nothing, so that a recursive call is no excuse for skipping a join. Only
        // once it is known can `starts` grow.
        for with_starts in [false, true] {
            let mut is_stale: Table<CloneId, bool> = to.clones.ids().map(|_| true).collect();
            while involved.iter().any(|&clone| is_stale[clone]) {
                for &clone in &involved {
                    if std::mem::take(&mut is_stale[clone])
                        && running_threads.update(&context, clone, with_starts)
                    {
                        callers
                            .get(&clone)
                            .into_iter()
                            .flatten()
                            .for_each(|&caller| is_stale[caller] = true);
                    }
                }
            }
        }
        running_threads
    }

    pub fn of(&self, clone: CloneId) -> Change {
        self.changes[clone]
    }

    pub fn at_block(&self, clone: CloneId, block: BlockId) -> Change {
        self.at_blocks.get(&clone).map(|blocks| blocks[block]).unwrap_or_default()
    }

    /// The change from the entry of its clone to just before the instruction.
    pub fn before(&self, pointers: &Pointers<'_>, summaries: &Summaries, site: Site) -> Change {
        let Some(blocks) = self.at_blocks.get(&site.clone) else { return Change::default() };
        let body = pointers.body(site.clone);
        let block = body.block_of(site.value);
        let earlier = body.blocks[block].values().take_while(|&value| value < site.value);
        let changes =
            earlier.map(|value| self.at_call(pointers, summaries, Site { value, ..site }));
        changes.fold(blocks[block], Change::then)
    }

    pub fn skipped_on(&self, clone: CloneId, from: BlockId, to: BlockId) -> AbstractThreads {
        self.skips.get(&clone).and_then(|skips| skips.get(&(from, to))).copied().unwrap_or_default()
    }

    pub fn with_families(&self, abstract_threads: AbstractThreads) -> AbstractThreads {
        abstract_threads
            .iter()
            .filter_map(|abstract_thread| self.families.get(abstract_thread))
            .copied()
            .collect()
    }

    pub fn descendants(&self, abstract_threads: AbstractThreads) -> AbstractThreads {
        abstract_threads
            .iter()
            .map(|abstract_thread| {
                self.with_families(AbstractThreads::of(abstract_thread))
                    - AbstractThreads::of(abstract_thread)
            })
            .collect()
    }

    /// Which of several targets a call takes is the owner's bookkeeping too.
    pub fn at_call(&self, pointers: &Pointers<'_>, summaries: &Summaries, site: Site) -> Change {
        if !pointers.is_call(site) || !self.at_blocks.contains_key(&site.clone) {
            return Change::default();
        }
        // A thread is taken to join the descendants that it may join.
        let joined = summaries.handles.joined_at(site).iter().map(|abstract_thread| {
            let inner = self.with_families(
                summaries.of(pointers.to.abstract_threads[abstract_thread].entry).joins,
            );
            (self.families[abstract_thread] & inner) | AbstractThreads::of(abstract_thread)
        });
        let own = Change {
            starts: self.with_families(summaries.handles.started_at(site)),
            ends: joined.collect(),
        };
        pointers.callees(site).fold(own, |all, callee| Change {
            starts: all.starts | self.changes[callee].starts,
            ends: all.ends | self.changes[callee].ends,
        })
    }

    /// Whether the clone's change is new.
    fn update(&mut self, context: &Context<'_>, clone: CloneId, with_starts: bool) -> bool {
        let Context { pointers, summaries, .. } = *context;
        let body = pointers.body(clone);
        self.at_blocks.entry(clone).or_default();
        let of_block = |block: &canary_ir::Block| {
            let calls = block
                .values()
                .map(|value| self.at_call(pointers, summaries, Site { clone, value }));
            calls.fold(Change::default(), Change::then)
        };
        let own: Table<BlockId, Change> = body.blocks.values().iter().map(of_block).collect();
        // They depend only on what the calls end.
        if !with_starts {
            self.skips.insert(clone, context.skips(clone, &own));
        }
        let unreached = Change { starts: AbstractThreads::NONE, ends: context.all };
        let mut entries: Table<BlockId, Change> = body.blocks.ids().map(|_| unreached).collect();
        entries[BlockId(0)] = Change::default();
        let (mut exit, mut changed) = (unreached, true);
        while std::mem::take(&mut changed) {
            for (id, block) in body.blocks.iter() {
                let out = entries[id].then(own[id]);
                if matches!(block.terminator, Terminator::Return(_)) {
                    exit = exit.either(out);
                }
                for to in block.terminator.successors() {
                    let merged = entries[to].either(out.then(Change {
                        starts: AbstractThreads::NONE,
                        ends: self.skipped_on(clone, id, to),
                    }));
                    changed |= std::mem::replace(&mut entries[to], merged) != merged && to <= id;
                }
            }
        }
        self.at_blocks.insert(clone, entries);
        if pointers.code.is_scope(pointers.to.clones[clone].function) {
            exit = Change {
                starts: AbstractThreads::NONE,
                ends: self.with_families(summaries.of(clone).spawns),
            };
        }
        let known = self.changes[clone];
        let merged = match with_starts {
            true => Change { starts: known.starts | exit.starts, ..known },
            false => Change {
                ends: known.ends | (exit.ends & self.with_families(summaries.of(clone).joins)),
                ..known
            },
        };
        std::mem::replace(&mut self.changes[clone], merged) != merged
    }
}

impl Context<'_> {
    /// `own` is the change of each block of the clone.
    fn skips(&self, clone: CloneId, own: &Table<BlockId, Change>) -> Skips {
        let (body, shape) = (self.pointers.body(clone), self.pointers.shape(clone));
        let mut skips = Skips::default();
        for (joining, change) in own.iter() {
            for abstract_thread in change.ends.iter() {
                let bookkeeping = self.bookkeeping[abstract_thread].get_or_init(|| {
                    Bookkeeping::new(self.pointers, self.summaries, abstract_thread)
                });
                let (mut pending, mut seen) =
                    (shape.controllers[joining].to_vec(), FxHashSet::default());
                while let Some((branch, taken)) = pending.pop() {
                    if seen.insert(branch) && bookkeeping.decides(clone, branch, joining) {
                        for other in
                            body.blocks[branch].terminator.successors().filter(|&to| to != taken)
                        {
                            *skips.entry((branch, other)).or_default() |=
                                AbstractThreads::of(abstract_thread);
                        }
                        pending.extend(&shape.controllers[branch]);
                    }
                }
            }
        }
        skips
    }
}

fn families(
    pointers: &Pointers<'_>,
    summaries: &Summaries,
) -> Table<AbstractThreadId, AbstractThreads> {
    let children = |abstract_thread: AbstractThreadId| {
        summaries.of(pointers.to.abstract_threads[abstract_thread].entry).spawns
    };
    let family = |abstract_thread| {
        let grow = |&known: &AbstractThreads| {
            Some(known | known.iter().map(children).collect()).filter(|&all| all != known)
        };
        std::iter::successors(Some(AbstractThreads::of(abstract_thread)), grow)
            .last()
            .unwrap_or_default()
    };
    pointers.to.abstract_threads.ids().map(family).collect()
}
