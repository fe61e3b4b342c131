//! May-happen-in-parallel: which classes of threads may be running at each instruction.
//!
//! A join is matched to its spawn by the slot that the handle passed through, and is presumed to
//! cover every thread of that class. A scene then checks the real handles where it can see them.

use std::sync::OnceLock;

use canary_ir::{BlockId, Table, Terminator};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::bookkeeping::Bookkeeping;
use crate::classes::Classes;
use crate::summaries::Summaries;
use canary_pointers::pointers::Pointers;
use canary_pointers::points_to::{ClassId, InstanceId, Site};

/// What running some code does to the set of running classes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Change {
    /// Those that it may start and leave running.
    pub starts: Classes,
    /// Those that it joins on every path.
    pub ends: Classes,
}

impl Change {
    pub fn apply(self, running: Classes) -> Classes {
        (running - self.ends) | self.starts
    }

    pub fn then(self, next: Self) -> Self {
        Self { starts: next.apply(self.starts), ends: self.ends | next.ends }
    }

    fn either(self, other: Self) -> Self {
        Self { starts: self.starts | other.starts, ends: self.ends & other.ends }
    }
}

/// The classes that bookkeeping says are not running, on each edge that skips their join.
type Skips = FxHashMap<(BlockId, BlockId), Classes>;

pub struct Lifetimes {
    changes: Table<InstanceId, Change>,
    /// The change from an instance's entry to each of its blocks, where it spawns or joins at all.
    at_blocks: FxHashMap<InstanceId, Table<BlockId, Change>>,
    skips: FxHashMap<InstanceId, Skips>,
    /// Each class with those that it may spawn, at any depth.
    families: Table<ClassId, Classes>,
}

struct Context<'a> {
    pointers: &'a Pointers<'a>,
    summaries: &'a Summaries,
    bookkeeping: Table<ClassId, OnceLock<Bookkeeping<'a>>>,
    all: Classes,
}

impl Lifetimes {
    pub fn new(pointers: &Pointers<'_>, summaries: &Summaries) -> Self {
        let to = &pointers.to;

        let context = Context {
            pointers,
            summaries,
            bookkeeping: to.classes.ids().map(|_| OnceLock::new()).collect(),
            all: to.classes.ids().map(Classes::of).collect(),
        };
        let mut lifetimes = Self {
            changes: to.instances.ids().map(|_| Change::default()).collect(),
            at_blocks: FxHashMap::default(),
            skips: FxHashMap::default(),
            families: families(pointers, summaries),
        };
        let is_involved = |&&instance: &&InstanceId| {
            !(summaries.of(instance).spawns | summaries.of(instance).joins).is_empty()
        };
        let involved: Vec<InstanceId> =
            summaries.components.iter().flatten().filter(is_involved).copied().collect();
        let mut callers = FxHashMap::<InstanceId, Vec<InstanceId>>::default();
        for &caller in &involved {
            to.all_callees(caller)
                .into_iter()
                .for_each(|callee| callers.entry(callee).or_default().push(caller));
        }
        // `ends` grows from nothing, so that a recursive call is no excuse for skipping a join. Only
        // once it is known can `starts` grow.
        for with_starts in [false, true] {
            let mut is_stale: Table<InstanceId, bool> = to.instances.ids().map(|_| true).collect();
            while involved.iter().any(|&instance| is_stale[instance]) {
                for &instance in &involved {
                    if std::mem::take(&mut is_stale[instance])
                        && lifetimes.update(&context, instance, with_starts)
                    {
                        callers
                            .get(&instance)
                            .into_iter()
                            .flatten()
                            .for_each(|&caller| is_stale[caller] = true);
                    }
                }
            }
        }
        lifetimes
    }

    pub fn of(&self, instance: InstanceId) -> Change {
        self.changes[instance]
    }

    pub fn at_block(&self, instance: InstanceId, block: BlockId) -> Change {
        self.at_blocks.get(&instance).map(|blocks| blocks[block]).unwrap_or_default()
    }

    /// The change from the entry of its instance to just before the instruction.
    pub fn before(&self, pointers: &Pointers<'_>, summaries: &Summaries, site: Site) -> Change {
        let Some(blocks) = self.at_blocks.get(&site.instance) else { return Change::default() };
        let body = pointers.body(site.instance);
        let block = body.block_of(site.value);
        let earlier = body.blocks[block].values().take_while(|&value| value < site.value);
        let changes =
            earlier.map(|value| self.at_call(pointers, summaries, Site { value, ..site }));
        changes.fold(blocks[block], Change::then)
    }

    pub fn skipped_on(&self, instance: InstanceId, from: BlockId, to: BlockId) -> Classes {
        self.skips
            .get(&instance)
            .and_then(|skips| skips.get(&(from, to)))
            .copied()
            .unwrap_or_default()
    }

    pub fn with_families(&self, classes: Classes) -> Classes {
        classes.iter().filter_map(|class| self.families.get(class)).copied().collect()
    }

    pub fn descendants(&self, classes: Classes) -> Classes {
        classes
            .iter()
            .map(|class| self.with_families(Classes::of(class)) - Classes::of(class))
            .collect()
    }

    /// Which of several targets a call takes is the owner's bookkeeping too.
    pub fn at_call(&self, pointers: &Pointers<'_>, summaries: &Summaries, site: Site) -> Change {
        if !pointers.is_call(site) || !self.at_blocks.contains_key(&site.instance) {
            return Change::default();
        }
        // A thread is taken to join the descendants that it may join.
        let joined = summaries.handles.joined_at(site).iter().map(|class| {
            let inner = self.with_families(summaries.of(pointers.to.classes[class].entry).joins);
            (self.families[class] & inner) | Classes::of(class)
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

    /// Whether the instance's change is new.
    fn update(&mut self, context: &Context<'_>, instance: InstanceId, with_starts: bool) -> bool {
        let Context { pointers, summaries, .. } = *context;
        let body = pointers.body(instance);
        self.at_blocks.entry(instance).or_default();
        let of_block = |block: &canary_ir::Block| {
            let calls = block
                .values()
                .map(|value| self.at_call(pointers, summaries, Site { instance, value }));
            calls.fold(Change::default(), Change::then)
        };
        let own: Table<BlockId, Change> = body.blocks.values().iter().map(of_block).collect();
        // They depend only on what the calls end.
        if !with_starts {
            self.skips.insert(instance, context.skips(instance, &own));
        }
        let unreached = Change { starts: Classes::NONE, ends: context.all };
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
                        starts: Classes::NONE,
                        ends: self.skipped_on(instance, id, to),
                    }));
                    changed |= std::mem::replace(&mut entries[to], merged) != merged && to <= id;
                }
            }
        }
        self.at_blocks.insert(instance, entries);
        if pointers.code.is_scope(pointers.to.instances[instance].function) {
            exit = Change {
                starts: Classes::NONE,
                ends: self.with_families(summaries.of(instance).spawns),
            };
        }
        let known = self.changes[instance];
        let merged = match with_starts {
            true => Change { starts: known.starts | exit.starts, ..known },
            false => Change {
                ends: known.ends | (exit.ends & self.with_families(summaries.of(instance).joins)),
                ..known
            },
        };
        std::mem::replace(&mut self.changes[instance], merged) != merged
    }
}

impl Context<'_> {
    /// `own` is the change of each block of the instance.
    fn skips(&self, instance: InstanceId, own: &Table<BlockId, Change>) -> Skips {
        let (body, shape) = (self.pointers.body(instance), self.pointers.shape(instance));
        let mut skips = Skips::default();
        for (joining, change) in own.iter() {
            for class in change.ends.iter() {
                let bookkeeping = self.bookkeeping[class]
                    .get_or_init(|| Bookkeeping::new(self.pointers, self.summaries, class));
                let (mut pending, mut seen) =
                    (shape.controllers[joining].to_vec(), FxHashSet::default());
                while let Some((branch, taken)) = pending.pop() {
                    if seen.insert(branch) && bookkeeping.decides(instance, branch, joining) {
                        for other in
                            body.blocks[branch].terminator.successors().filter(|&to| to != taken)
                        {
                            *skips.entry((branch, other)).or_default() |= Classes::of(class);
                        }
                        pending.extend(&shape.controllers[branch]);
                    }
                }
            }
        }
        skips
    }
}

fn families(pointers: &Pointers<'_>, summaries: &Summaries) -> Table<ClassId, Classes> {
    let children = |class: ClassId| summaries.of(pointers.to.classes[class].entry).spawns;
    let family = |class| {
        let grow = |&known: &Classes| {
            Some(known | known.iter().map(children).collect()).filter(|&all| all != known)
        };
        std::iter::successors(Some(Classes::of(class)), grow).last().unwrap_or_default()
    };
    pointers.to.classes.ids().map(family).collect()
}
