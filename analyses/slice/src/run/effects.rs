//! How far the effects of a call or of a loop reach, which says whether a stub may stand for it.
//!
//! ```c
//! uint32_t crc(const char *p, size_t n);   // Numbers: a stub loses only data
//! struct frame *frame_new(void);           // Pointers: a stub loses the shape of the heap
//! void log_line(const char *text);         // Locks, if it takes a mutex
//! void pool_wait(struct pool *pool);       // Threads: it orders threads, and is always run
//! ```

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};

use canary_ir::{Block, Function, Id, Op, Operand, Order, SymbolId, Table, Terminator, Type};
use canary_models::{Effect, Routine, Run, Service};
use canary_pointers::points_to::{CloneId, Site, Target};
use canary_pointers::shape::LoopId;
use canary_threads::Analysis;
use dashmap::DashMap;
use roaring::RoaringBitmap;
use rustc_hash::FxBuildHasher;

use super::balance::Balance;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    #[default]
    Numbers,
    /// It allocates, frees or stores a pointer outside its frame.
    Pointers,
    /// It initialises or destroys a lock.
    MakesLocks,
    Locks,
    /// It starts, joins, waits for or signals a thread, or uses an atomic.
    Threads,
}

/// The cells that a stub may write.
pub type Written = Arc<RoaringBitmap>;

pub struct Effects<'a> {
    analysis: &'a Analysis<'a>,
    pub balance: Balance,
    reaches: Table<CloneId, Reach>,
    set_ups: Table<CloneId, bool>,
    signals: Table<CloneId, bool>,
    returns: Table<SymbolId, bool>,
    /// How many calls lie between each clone and a spawn.
    distances: Table<CloneId, Option<u8>>,
    loops: DashMap<(CloneId, LoopId), Reach, FxBuildHasher>,
    written: DashMap<(CloneId, Option<LoopId>), Written, FxBuildHasher>,
    written_blindly: DashMap<CloneId, Written, FxBuildHasher>,
    lost: OnceLock<RoaringBitmap>,
}

fn reach_of(effect: Effect) -> Reach {
    match effect {
        Effect::Copy { .. } | Effect::Fill { .. } | Effect::Exit {} | Effect::Throw {} => {
            Reach::Numbers
        }
        Effect::Allocate { .. }
        | Effect::Reallocate { .. }
        | Effect::Free { .. }
        | Effect::GetSpecific { .. } => Reach::Pointers,
        Effect::Init { .. } | Effect::SetKind { .. } | Effect::Destroy { .. } => Reach::MakesLocks,
        Effect::Lock { .. } | Effect::Unlock { .. } => Reach::Locks,
        _ => Reach::Threads,
    }
}

/// Whether the function gives way to other threads, as `usleep` does, or keeps them back.
fn orders_threads(run: &Run) -> bool {
    matches!(run.computes, Some(Routine::Yield | Routine::AtomicBegin | Routine::AtomicEnd))
        || run.service == Some(Service::CancelThread)
}

fn is_set_up(effect: Effect) -> bool {
    use Effect::*;
    matches!(
        effect,
        Spawn { .. }
            | SetCount { .. }
            | Acquire { .. }
            | Release { .. }
            | Once { .. }
            | CreateKey { .. }
    )
}

impl<'a> Effects<'a> {
    pub fn new(analysis: &'a Analysis<'a>) -> Self {
        let clones = &analysis.pointers.to.clones;
        let symbols = &analysis.program().symbols;
        let mut effects = Self {
            analysis,
            balance: Balance::new(analysis),
            reaches: clones.ids().map(|_| Reach::Numbers).collect(),
            set_ups: clones.ids().map(|_| false).collect(),
            signals: clones.ids().map(|_| false).collect(),
            returns: symbols
                .ids()
                .map(|symbol| analysis.pointers.code.effect(symbol) != Some(Effect::Exit {}))
                .collect(),
            distances: distances(analysis),
            loops: DashMap::default(),
            written: DashMap::default(),
            written_blindly: DashMap::default(),
            lost: OnceLock::new(),
        };
        for clone in analysis.summaries.fatal.iter().map(CloneId) {
            effects.returns[clones[clone].function] = false;
        }
        for members in &analysis.summaries.components {
            let sites = || members.iter().flat_map(|&member| analysis.pointers.sites(member));
            let reach = sites().map(|site| effects.at(site)).max().unwrap_or_default();
            let sets_up = |site| {
                analysis.pointers.effects(site).any(is_set_up)
                    || analysis
                        .summaries
                        .callees(&analysis.pointers, site)
                        .any(|callee| effects.set_ups[callee])
            };
            let sets_up = reach == Reach::Threads && sites().any(sets_up);
            let signals = reach == Reach::Threads && sites().any(|site| effects.signals_at(site));
            for &member in members {
                effects.signals[member] = signals;
                effects.set_ups[member] = sets_up;
                effects.reaches[member] = reach;
                effects.returns[clones[member].function] =
                    effects.has_way_out(analysis.pointers.body(member));
            }
        }
        effects
    }

    fn has_way_out(&self, body: &Function) -> bool {
        let mut is_reached = vec![false; body.blocks.len()];
        is_reached[0] = true;
        body.blocks.iter().any(|(id, block)| {
            let goes_on = is_reached[id.index()] && !self.ends_process(body, block);
            block.terminator.successors().for_each(|next| is_reached[next.index()] |= goes_on);
            goes_on && matches!(block.terminator, Terminator::Return(_))
        })
    }

    /// False for `exit`, and for a function that calls such a one on every path or loops for ever.
    pub fn returns(&self, function: SymbolId) -> bool {
        self.returns[function]
    }

    pub fn ends_process(&self, body: &Function, block: &Block) -> bool {
        let never_returns = |value| matches!(*body.op(value), Op::Call { callee: Operand::Symbol(callee, _), .. } if !self.returns[callee]);
        block.terminator.landing().is_none() && block.values().any(never_returns)
    }

    pub fn of_clone(&self, clone: CloneId) -> Reach {
        self.reaches[clone]
    }

    /// Of the instruction, with all that it calls.
    pub fn at(&self, site: Site) -> Reach {
        let pointers = &self.analysis.pointers;
        let body = pointers.body(site.clone);
        let is_local =
            |address| matches!(body.definition(body.base_of(address)), Some(Op::Alloca { .. }));
        let of_target = |&target: &Target| match target {
            Target::Body(callee) if pointers.wrapper(callee).is_some() => Reach::Pointers,
            Target::Body(callee) if self.analysis.summaries.fatal.contains(callee.0) => {
                Reach::Numbers
            }
            Target::Body(callee) => self.reaches[callee],
            Target::Library(symbol) if pointers.code.run(symbol).is_some_and(orders_threads) => {
                Reach::Threads
            }
            Target::Library(symbol) => {
                pointers.code.effect(symbol).map_or(Reach::Numbers, reach_of)
            }
        };
        match *pointers.op(site) {
            Op::Call { .. } => {
                pointers.to.targets(site).iter().map(of_target).max().unwrap_or_default()
            }
            ref op if op.order() != Order::Plain => Reach::Threads,
            Op::Store { address, ty: Type::Pointer, .. } if !is_local(address) => Reach::Pointers,
            _ => Reach::Numbers,
        }
    }

    /// Of the target of the call that does least.
    pub fn least_at(&self, call: Site) -> Reach {
        self.analysis
            .pointers
            .to
            .callees(call)
            .map(|callee| self.reaches[callee])
            .min()
            .unwrap_or_default()
    }

    pub fn of_loop(&self, clone: CloneId, id: LoopId) -> Reach {
        let pointers = &self.analysis.pointers;
        *self.loops.entry((clone, id)).or_insert_with(|| {
            let (body, blocks) = (pointers.body(clone), &pointers.shape(clone).loops[id].blocks);
            let values = blocks.iter().flat_map(|&block| body.blocks[block].values());
            values.map(|value| self.at(Site { clone, value })).max().unwrap_or_default()
        })
    }

    /// Whether it may wait for another thread, or let one go on, other than by a lock, a spawn or a join.
    pub fn signals(&self, clone: CloneId) -> bool {
        self.signals[clone]
    }

    fn signals_at(&self, site: Site) -> bool {
        use Effect::*;
        let Analysis { pointers, summaries, .. } = self.analysis;
        let is_signal = |effect| {
            matches!(
                effect,
                Wait { .. }
                    | Notify { .. }
                    | Block {}
                    | SetCount { .. }
                    | Acquire { .. }
                    | Release { .. }
                    | Arrive { .. }
            )
        };
        match pointers.op(site) {
            Op::Call { .. } => {
                let gives_way = |&target: &Target| {
                    pointers.code.run(pointers.to.function_of(target)).is_some_and(orders_threads)
                };
                pointers.effects(site).any(is_signal)
                    || pointers.to.targets(site).iter().any(gives_way)
                    || summaries.callees(pointers, site).any(|callee| self.signals[callee])
            }
            op => op.order() != Order::Plain,
        }
    }

    /// Whether it may start a thread, or change a count, a once-call or a key, for which no stub can stand.
    pub fn sets_up(&self, clone: CloneId) -> bool {
        self.set_ups[clone]
    }

    pub fn may_lead_to_spawn(&self, clone: CloneId) -> bool {
        self.distances[clone].is_some()
    }

    /// How many calls lie between the instruction and a spawn.
    pub fn distance_to_spawn(&self, site: Site) -> Option<u8> {
        let pointers = &self.analysis.pointers;
        if pointers.effects(site).any(|effect| matches!(effect, Effect::Spawn { .. })) {
            return Some(0);
        }
        let nearest = pointers.to.callees(site).filter_map(|callee| self.distances[callee]).min();
        nearest.map(|distance| distance.saturating_add(1))
    }

    /// Also what the clone may write through pointers whose sets have overflowed, as a parser does through a table of options.
    pub fn written_at_most(&self, clone: CloneId) -> Written {
        let written = self.written(clone, None);
        if !self.analysis.summaries.of(clone).writes_blindly {
            return written;
        }
        let lost = || {
            self.analysis
                .pointers
                .to
                .lost
                .iter()
                .filter(|each| *each.1)
                .map(|each| each.0.0)
                .collect()
        };
        self.written_blindly
            .entry(clone)
            .or_insert_with(|| (&*written | self.lost.get_or_init(lost)).into())
            .clone()
    }

    /// What the clone may write, or else one of its loops.
    pub fn written(&self, clone: CloneId, within: Option<LoopId>) -> Written {
        let Analysis { pointers, summaries, .. } = self.analysis;
        let cells = || match within {
            Some(id) => summaries.wide.cells(&summaries.loop_writes(pointers, clone, id)),
            None => summaries.wide.cells(&summaries.of(clone).writes),
        };
        self.written.entry((clone, within)).or_insert_with(|| cells().into()).clone()
    }
}

fn distances(analysis: &Analysis<'_>) -> Table<CloneId, Option<u8>> {
    let to = &analysis.pointers.to;
    let mut callers: Table<CloneId, Vec<CloneId>> = to.clones.ids().map(|_| Vec::new()).collect();
    for caller in to.clones.ids() {
        to.all_callees(caller).into_iter().for_each(|callee| callers[callee].push(caller));
    }
    let mut distances: Table<CloneId, Option<u8>> = to.clones.ids().map(|_| None).collect();
    let spawns =
        to.abstract_threads.values().iter().filter_map(|abstract_thread| abstract_thread.spawn);
    let mut pending = VecDeque::from_iter(spawns.map(|spawn| (spawn.site.clone, 0u8)));
    while let Some((clone, distance)) = pending.pop_front() {
        if distances[clone].is_none() {
            distances[clone] = Some(distance);
            pending
                .extend(callers[clone].iter().map(|&caller| (caller, distance.saturating_add(1))));
        }
    }
    distances
}
