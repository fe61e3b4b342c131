//! Lists the sources of a program, and gives each its best path to a sink in another thread.
//!
//! ```c
//! submit(job);  free(job);            // Free: the sink is any use of `job` in a worker
//! pool->current = NULL;               // Clear: the sink dereferences what a worker loads from there
//! start(pool);  pool->table = table;  // Set: the same, and the worker may get there first
//! ```
//!
//! A path is *ordered* if the sink's thread cannot be running at the source. That presumes that a join
//! ends all threads of its spawn. An ordered path is still reported if a slice gets to its fault.
//!
//! Tainted data moves by copies of bytes, which the graph does not follow. So a source of it has a path
//! to any sink for its kind in another thread.

use std::sync::Mutex;

use canary_ir::{Op, Operand, SymbolId, Table, Terminator, Type, ValueId};
use canary_pointers::pointers::Touch;
use canary_pointers::points_to::{
    AbstractThreadId, CellId, CloneId, ObjectId, Origin, SetId, Site,
};
use canary_threads::Analysis;
use canary_threads::abstract_threads::AbstractThreads;
use canary_threads::parallel::Parallel;
use indexmap::IndexMap;
use rayon::prelude::*;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::channels::{is_many, stored_through};
use crate::graph::{Graph, NodeId};
use crate::search::{Breadth, Mask, Positions, Search, Starts};

/// The states that all searches for objects may reach together. A search can cover the whole graph, so
/// without this their cost grows with the square of the program.
const MOST_STATES: usize = 40_000_000;
/// How many searches run between two looks at that budget, at any number of threads.
const WAVE: usize = 16;
/// In a graph with more nodes, the searches put wide objects aside.
const LARGE_GRAPH: usize = 50_000;

pub type Instruction = (SymbolId, ValueId);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum SourceKind {
    Free,
    /// A variable goes out of scope. The source is its stack slot.
    ScopeEnd,
    /// Null is stored.
    Clear,
    /// A pointer is stored, in a place that may have been null or unset until then.
    Set,
    Taint,
}

#[derive(Clone, Copy)]
pub struct Source {
    pub kind: SourceKind,
    /// The innermost of the program's own code, as far as the clone's context tells.
    pub at: Instruction,
    pub path: Option<Path>,
    /// Whether an object that the budget has left out may give it a path, or one that is not ordered.
    pub is_unfollowed: bool,
}

#[derive(Clone, Copy)]
pub struct Path {
    pub source: Site,
    pub source_thread: AbstractThreadId,
    pub sink: Site,
    pub sink_thread: AbstractThreadId,
    pub is_ordered: bool,
    pub(crate) via: Via,
}

#[derive(Clone, Copy)]
pub(crate) enum Via {
    /// The object, and the roots at which the source and the sink have it.
    Object(ObjectId, [NodeId; 2]),
    /// The cell, and the load from it.
    Cell(CellId, Site),
    Data,
}

pub struct Flows<'a> {
    pub(crate) graph: Graph<'a>,
    pub(crate) starts: Starts,
    /// In the order of their instructions.
    pub sources: Vec<Source>,
}

/// A thread that may be at the sink, while another is at the source.
#[derive(Clone, Copy)]
struct Rival {
    is_ordered: bool,
    sink_thread: AbstractThreadId,
    source_thread: AbstractThreadId,
}

/// A source in one clone.
struct Start {
    kind: SourceKind,
    /// Those that may run in parallel first.
    rivals: Vec<Rival>,
}

/// For some abstract threads, one sink in each and the way to it.
type Sinks = FxHashMap<AbstractThreadId, (Site, Via)>;

struct Finder<'a> {
    graph: &'a Graph<'a>,
    starts: &'a Starts,
    sites: IndexMap<Site, Start, FxBuildHasher>,
    spare: Mutex<Vec<Positions>>,
}

/// What the searches of some objects have given.
#[derive(Default)]
struct Followed {
    paths: Vec<Path>,
    /// Those that have been put aside.
    wide: Vec<ObjectId>,
    states: usize,
}

impl Rival {
    fn path(self, source: Site, (sink, via): (Site, Via)) -> Path {
        let Self { is_ordered, sink_thread, source_thread } = self;
        Path { source, source_thread, sink, sink_thread, is_ordered, via }
    }
}

impl<'a> Flows<'a> {
    pub fn new(analysis: &'a Analysis<'a>, follows_taint: bool) -> Self {
        Self::within(analysis, follows_taint, MOST_STATES)
    }

    /// Follows no more objects once their searches have reached that many states.
    pub fn within(analysis: &'a Analysis<'a>, follows_taint: bool, most_states: usize) -> Self {
        let (graph, parallel) = rayon::join(|| Graph::new(analysis), || Parallel::new(analysis));
        let starts = Starts::new(&graph);
        let clones = Vec::from_iter(analysis.pointers.to.clones.ids());
        let of_clone = |clone| {
            let sources = analysis
                .pointers
                .sites(clone)
                .filter_map(|site| Some((site, kind_at(analysis, site)?)));
            let wanted =
                sources.filter(move |source| follows_taint || source.1 != SourceKind::Taint);
            wanted.map(|(site, kind)| {
                (site, Start { kind, rivals: rivals(&graph, &parallel, site, kind) })
            })
        };
        let sites = Vec::from_par_iter(clones.into_par_iter().flat_map_iter(of_clone))
            .into_iter()
            .collect();
        let finder = Finder { graph: &graph, starts: &starts, sites, spare: Mutex::default() };
        let ((mut paths, is_complete), others) =
            rayon::join(|| finder.to_dead_objects(most_states), || finder.to_bad_values());
        paths.extend(others);
        let mut sources = std::collections::BTreeMap::new();
        let key = |site| (own_instruction(analysis, site), finder.sites[&site].kind);
        sources.extend(finder.sites.keys().map(|&site| (key(site), None)));
        for path in paths {
            let best: &mut Option<Path> = sources.entry(key(path.source)).or_default();
            if best.is_none_or(|best| best.is_ordered && !path.is_ordered) {
                *best = Some(path);
            }
        }
        let source = |((at, kind), path): ((Instruction, SourceKind), Option<Path>)| {
            let is_unfollowed = !is_complete
                && matches!(kind, SourceKind::Free | SourceKind::ScopeEnd)
                && path.is_none_or(|path| path.is_ordered);
            Source { kind, at, path, is_unfollowed }
        };
        let sources = sources.into_iter().map(source).collect();
        Self { graph, starts, sources }
    }
}

/// The instruction, or the call of the program's own code that it runs for.
pub fn own_instruction(analysis: &Analysis<'_>, mut site: Site) -> Instruction {
    let to = &analysis.pointers.to;
    while let Some(call) = to.clones[site.clone].context
        && analysis.pointers.body(site.clone).is_library
    {
        site = call;
    }
    (to.clones[site.clone].function, site.value)
}

fn kind_at(analysis: &Analysis<'_>, site: Site) -> Option<SourceKind> {
    let pointers = &analysis.pointers;
    // What a standard library does to its own variables and pointers is trusted.
    let is_own = pointers.is_own_code(site.clone);
    match *pointers.op(site) {
        Op::Call { .. } if pointers.wrapper(site.clone).is_none() => {
            let mut frees = false;
            pointers.touches(site, |_, touch| frees |= touch == Touch::Free);
            let taints = pointers.models(site).any(|model| model.source.is_some());
            frees.then_some(SourceKind::Free).or(taints.then_some(SourceKind::Taint))
        }
        Op::Alloca { .. } if is_own => Some(SourceKind::ScopeEnd),
        Op::Store { value: Operand::Int(0), ty: Type::Pointer, .. } if is_own => {
            Some(SourceKind::Clear)
        }
        Op::Store { ty: Type::Pointer, .. } if is_own => Some(SourceKind::Set),
        _ => None,
    }
}

/// The instructions at which a stack slot may end.
fn ends_of(analysis: &Analysis<'_>, slot: Site) -> Vec<Site> {
    let body = analysis.pointers.body(slot.clone);
    let marked = body.insts.ids().filter(
        |&at| matches!(*body.op(at), Op::ScopeEnd(own) if own == Operand::Value(slot.value)),
    );
    let mut ends = Vec::from_iter(marked);
    if ends.is_empty() {
        let returns = body
            .blocks
            .values()
            .iter()
            .filter(|block| matches!(block.terminator, Terminator::Return(_)));
        ends.extend(returns.map(|block| ValueId(block.end.saturating_sub(1))));
    }
    ends.into_iter().map(|value| Site { value, ..slot }).collect()
}

fn rivals(
    graph: &Graph<'_>,
    parallel: &Parallel<'_>,
    source: Site,
    kind: SourceKind,
) -> Vec<Rival> {
    let (analysis, threads) = (graph.analysis, &graph.threads_of[source.clone]);
    let places =
        if kind == SourceKind::ScopeEnd { ends_of(analysis, source) } else { vec![source] };
    let (beside, mut all) = (parallel.beside(&places), Vec::new());
    let mut left: AbstractThreads =
        analysis.pointers.to.abstract_threads.ids().map(AbstractThreads::of).collect();
    for is_ordered in [false, true] {
        for &source_thread in threads {
            if left.is_empty() {
                break;
            }
            let mut new = if is_ordered { left } else { left & beside(source_thread) };
            if new.contains(source_thread) && !is_many(analysis, source_thread) {
                new = new - AbstractThreads::of(source_thread);
            }
            all.extend(new.iter().map(|sink_thread| Rival {
                is_ordered,
                sink_thread,
                source_thread,
            }));
            left = left - new;
        }
    }
    all.sort_by_key(|rival| (rival.is_ordered, rival.sink_thread));
    all
}

impl Finder<'_> {
    /// The paths from frees and from the ends of scopes, and whether all objects were followed.
    fn to_dead_objects(&self, most_states: usize) -> (Vec<Path>, bool) {
        let (analysis, to) = (self.graph.analysis, &self.graph.analysis.pointers.to);
        let can_end = |&object: &ObjectId| match to.objects[object].origin {
            _ if analysis.trust.covers([object].into_iter()) == Some(true) => false,
            Origin::Stack(slot) => {
                self.sites.contains_key(&slot) && !self.starts.allocations[object].is_empty()
            }
            origin => matches!(origin, Origin::Heap(_)),
        };
        let objects = Vec::from_iter(to.objects.ids().filter(can_end));
        let breadth =
            if self.graph.nodes.len() > LARGE_GRAPH { Breadth::Narrow } else { Breadth::Any };
        let mut all = Followed::default();
        for wave in objects.chunks(WAVE * Mask::BITS as usize) {
            if all.states >= most_states {
                return (all.paths, false);
            }
            self.follow_all(wave, breadth, &mut all);
        }
        for wave in std::mem::take(&mut all.wide).chunks(WAVE * Mask::BITS as usize) {
            if all.states >= most_states {
                return (all.paths, false);
            }
            self.follow_all(wave, Breadth::Wide, &mut all);
        }
        (all.paths, true)
    }

    fn follow_all(&self, objects: &[ObjectId], breadth: Breadth, all: &mut Followed) {
        let spare = || self.spare.lock().expect("no thread panics with the lock");
        let follow = |some| {
            let mut positions = spare().pop().unwrap_or_default();
            let followed = self
                .follow(Search::new(self.graph, self.starts, some, breadth, &mut positions), some);
            spare().push(positions);
            followed
        };
        for followed in
            Vec::from_par_iter(objects.par_chunks(Mask::BITS as usize).with_max_len(1).map(follow))
        {
            all.paths.extend(followed.paths);
            all.wide.extend(followed.wide);
            all.states += followed.states;
        }
    }

    fn follow(&self, search: Search<'_>, objects: &[ObjectId]) -> Followed {
        let (graph, to) = (self.graph, &self.graph.analysis.pointers.to);
        // For each thread: the objects that it uses, and for each the first root at which it does.
        // Those that have crossed threads on the way are apart from those that have not.
        let mut users =
            FxHashMap::<(AbstractThreadId, bool), (Mask, Vec<(Mask, NodeId, Site)>)>::default();
        let (mut ends, mut on_heap) = (Vec::new(), Mask::MAX);
        for (bit, &object) in objects.iter().enumerate() {
            if let Origin::Stack(slot) = to.objects[object].origin {
                on_heap &= !(1 << bit);
                ends.push((slot, self.starts.allocations[object][0], false, 1 << bit));
            }
        }
        for reached in &search.reached {
            let (state, node) = (reached.state, &graph.nodes[reached.state.node]);
            let Some((root, value)) = node.root.zip(node.used_at) else { continue };
            for &thread in &graph.threads_of[root.clone] {
                let (known, firsts) = users.entry((thread, state.has_crossed)).or_default();
                if reached.objects & !*known != 0 {
                    firsts.push((reached.objects & !*known, state.node, Site { value, ..root }));
                    *known |= reached.objects;
                }
            }
            let freed = node.freed_at.iter().map(|&value| Site { value, ..root });
            ends.extend(
                freed.map(|site| (site, state.node, state.has_crossed, reached.objects & on_heap)),
            );
        }
        let path = |(source, root, has_crossed, ended): (Site, NodeId, bool, Mask)| {
            let (rivals, ended) = (&self.sites.get(&source)?.rivals, ended & !search.wide);
            // One end at least has to have got the object from another thread.
            let sides = if has_crossed { &[true, false][..] } else { &[true] };
            rivals.iter().flat_map(|rival| sides.iter().map(move |&side| (rival, side))).find_map(
                |(rival, side)| {
                    let (_, firsts) = users.get(&(rival.sink_thread, side))?;
                    let &(used, node, sink) = firsts.iter().find(|first| first.0 & ended != 0)?;
                    let object = objects[(used & ended).trailing_zeros() as usize];
                    Some(rival.path(source, (sink, Via::Object(object, [root, node]))))
                },
            )
        };
        let wide = objects.iter().enumerate().filter(|(bit, _)| search.wide >> bit & 1 == 1);
        Followed {
            paths: ends.into_iter().filter_map(path).collect(),
            wide: wide.map(|each| *each.1).collect(),
            states: search.reached.len(),
        }
    }

    /// The paths from stores of pointers, and from sources of tainted data.
    fn to_bad_values(&self) -> Vec<Path> {
        let (pointers, dereferences) = (&self.graph.analysis.pointers, self.graph.dereferences());
        let mut by_set = FxHashMap::<SetId, Sinks>::default();
        let mut by_taint = FxHashMap::default();
        let (mut by_cell, mut readers) = (FxHashMap::default(), FxHashMap::default());
        let path = |(&source, start): (&Site, &Start)| {
            let sinks = match start.kind {
                SourceKind::Clear | SourceKind::Set => {
                    let set =
                        pointers.to.set_id(source.clone, stored_through(pointers.op(source))?)?;
                    by_set.entry(set).or_insert_with(|| {
                        let mut sinks = Sinks::default();
                        for &cell in pointers.to.set(set) {
                            let of_cell = by_cell.entry(cell).or_insert_with(|| {
                                self.sinks_of_cell(cell, &dereferences, &mut readers)
                            });
                            for (&thread, &sink) in &*of_cell {
                                sinks.entry(thread).or_insert(sink);
                            }
                        }
                        sinks
                    })
                }
                SourceKind::Taint => {
                    let taint = pointers.models(source).find_map(|model| model.source)?;
                    by_taint.entry(taint).or_insert_with(|| self.sinks_of_data(taint))
                }
                SourceKind::Free | SourceKind::ScopeEnd => return None,
            };
            let rival = start.rivals.iter().find(|rival| sinks.contains_key(&rival.sink_thread))?;
            let path = rival.path(source, sinks[&rival.sink_thread]);
            // Tainted data does its harm after its source, so no order makes it safe.
            let is_ordered = start.kind != SourceKind::Taint
                && (path.is_ordered || self.is_before_publication(source));
            Some(Path { is_ordered, ..path })
        };
        self.sites.iter().filter_map(path).collect()
    }

    /// `readers` keeps, for each set of loads, one load and its dereference in each thread.
    fn sinks_of_cell(
        &self,
        cell: CellId,
        dereferences: &Table<NodeId, Option<Site>>,
        readers: &mut FxHashMap<u32, FxHashMap<AbstractThreadId, (Site, Site)>>,
    ) -> Sinks {
        let (graph, mut sinks) = (self.graph, Sinks::default());
        if graph.channels.interferes[cell] {
            for &index in &graph.channels.readers[cell] {
                let loads = readers.entry(index).or_insert_with(|| {
                    let loads = graph.channels.by_set[index as usize].loads.iter().rev();
                    let used =
                        loads.filter_map(|&load| Some((load, dereferences[graph.node_at(load)?]?)));
                    used.flat_map(|ends| {
                        self.threads_at(ends.0.clone).map(move |thread| (thread, ends))
                    })
                    .collect()
                });
                for (&thread, &(load, sink)) in &*loads {
                    sinks.entry(thread).or_insert((sink, Via::Cell(cell, load)));
                }
            }
        }
        sinks
    }

    fn sinks_of_data(&self, taint: canary_models::Taint) -> Sinks {
        let pointers = &self.graph.analysis.pointers;
        let calls = pointers
            .to
            .call_sites()
            .filter(|&call| pointers.models(call).any(|model| model.has_sink(taint)));
        calls
            .flat_map(|call| {
                self.threads_at(call.clone).map(move |thread| (thread, (call, Via::Data)))
            })
            .collect()
    }

    fn threads_at(&self, clone: CloneId) -> impl Iterator<Item = AbstractThreadId> {
        self.graph.threads_of[clone].iter().copied()
    }

    /// Whether the store is to an object that its function has made, and has not yet stored or passed on.
    fn is_before_publication(&self, store: Site) -> bool {
        let (pointers, to) = (&self.graph.analysis.pointers, &self.graph.analysis.pointers.to);
        let (body, shape) = (pointers.body(store.clone), pointers.shape(store.clone));
        let Some(made) =
            stored_through(pointers.op(store)).and_then(|address| body.base_of(address).value())
        else {
            return false;
        };
        let root = Site { value: made, ..store };
        let is_new = to.object(Origin::Heap(root)).or(to.object(Origin::Stack(root))).is_some();
        // Blocks stand in reverse postorder, so only a loop can put a later instruction first.
        let is_in_one_lap =
            shape.innermost[body.block_of(made)] == shape.innermost[body.block_of(store.value)];
        is_new && is_in_one_lap && !self.graph.is_passed_on_before(root, store.value)
    }
}
