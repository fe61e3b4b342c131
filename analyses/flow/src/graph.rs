//! Joins the summaries of all clones into one graph, at calls, returns, spawns and channels.
//!
//! ```text
//! main:    job = malloc() --call--> push(job) --store--> [queue->tail]
//!                                                              | interference
//! worker:  job->serial <--return-- pop() <-------load----------+
//! ```
//!
//! A node is a root of a clone, or a channel. Accesses whose addresses have one points-to set share a
//! node on each side of the channels, so that the edges grow with their sum and not with their product.
//! The program's own allocators are left out: a call of one is an allocation or a free.

use canary_ir::{Id, LayoutId, Operand, SymbolId, Table, ValueId, id};
use canary_models::{Effect, Returns};
use canary_pointers::code::argument;
use canary_pointers::pointers::Touch;
use canary_pointers::points_to::{AbstractThreadId, CellId, CloneId, ObjectId, Site};
use canary_threads::Analysis;
use rayon::prelude::*;

use crate::channels::Channels;
use crate::summary::{Step, Summary};

id!(
    /// A root of a clone, a channel, or one side of the accesses with one points-to set.
    NodeId, "n"
);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Edge {
    Call,
    Return,
    /// From an argument to the result of the same call, or between the nodes of a channel.
    Direct,
    /// By that instruction of the same clone.
    Store(ValueId),
    Spawn(AbstractThreadId),
    /// Out of a channel that only one thread uses.
    Load,
    Interference(CellId),
}

/// What a node may point at.
#[derive(Default)]
pub enum Targets {
    Objects(Vec<ObjectId>),
    /// Its points-to set has overflowed, and its function takes it for this struct.
    Struct(LayoutId),
    #[default]
    Any,
}

#[derive(Default)]
pub struct Node {
    /// `None` for the nodes of channels.
    pub root: Option<Site>,
    pub targets: Targets,
    pub edges: Vec<(NodeId, Edge)>,
    /// The first instruction of the root's clone that goes through it.
    pub used_at: Option<ValueId>,
    pub freed_at: Vec<ValueId>,
}

pub struct Graph<'a> {
    pub analysis: &'a Analysis<'a>,
    pub nodes: Table<NodeId, Node>,
    pub channels: Channels,
    /// The abstract threads that may run each clone.
    pub threads_of: Table<CloneId, Vec<AbstractThreadId>>,
    summaries: Table<SymbolId, Summary>,
    first_nodes: Table<CloneId, usize>,
    first_cell: usize,
}

impl<'a> Graph<'a> {
    pub fn new(analysis: &'a Analysis<'a>) -> Self {
        let (code, to) = (&analysis.pointers.code, &analysis.pointers.to);
        let summarise = |symbol| match code.body(symbol) {
            Some(body) if to.wrapper(symbol).is_none() => Summary::new(body),
            _ => Summary::default(),
        };
        let symbols = Vec::from_iter(code.program.symbols.ids());
        let summaries: Table<SymbolId, Summary> =
            Vec::from_par_iter(symbols.into_par_iter().map(summarise)).into();
        let (mut first_nodes, mut first_cell) = (Table::default(), 0);
        for clone in to.clones.values() {
            first_nodes.push(first_cell);
            first_cell += summaries[clone.function].roots().len();
        }
        let mut threads_of: Table<CloneId, Vec<_>> = to.clones.ids().map(|_| Vec::new()).collect();
        for (thread, clones) in analysis.escape.code_of.iter() {
            clones.iter().for_each(|clone| threads_of[CloneId(clone)].push(thread));
        }
        let mut callers: Table<CloneId, Vec<_>> = to.clones.ids().map(|_| Vec::new()).collect();
        to.call_sites()
            .for_each(|site| to.callees(site).for_each(|callee| callers[callee].push(site)));
        let channels = Channels::new(analysis, &threads_of);
        let mut graph = Self {
            analysis,
            nodes: Table::default(),
            channels,
            threads_of,
            summaries,
            first_nodes,
            first_cell,
        };
        let clones = Vec::from_iter(to.clones.ids());
        let mut nodes = Vec::from_par_iter(
            clones.into_par_iter().flat_map_iter(|clone| graph.nodes_of(clone, &callers[clone])),
        );
        nodes.extend(graph.channel_nodes().map(|edges| Node { edges, ..Node::default() }));
        graph.nodes = nodes.into();
        graph
    }

    fn summary(&self, clone: CloneId) -> &Summary {
        &self.summaries[self.analysis.pointers.to.clones[clone].function]
    }

    /// `None` if the value goes nowhere.
    pub fn node_at(&self, root: Site) -> Option<NodeId> {
        Some(NodeId::new(
            self.first_nodes[root.clone] + self.summary(root.clone).position(root.value)?,
        ))
    }

    pub fn cell_node(&self, cell: CellId) -> NodeId {
        NodeId::new(self.first_cell + cell.index())
    }

    /// The node of the stores with the set at that index of the channels. That of the loads is the next.
    fn stores_node(&self, index: usize) -> NodeId {
        NodeId::new(self.first_cell + self.channels.readers.len() + 2 * index)
    }

    /// The edges of the nodes that follow the roots.
    fn channel_nodes(&self) -> impl Iterator<Item = Vec<(NodeId, Edge)>> {
        let cells = self.channels.readers.iter().map(|(cell, readers)| {
            let edge =
                if self.channels.interferes[cell] { Edge::Interference(cell) } else { Edge::Load };
            readers
                .iter()
                .map(|&index| (NodeId(self.stores_node(index as usize).0 + 1), edge))
                .collect()
        });
        let sets = self.channels.by_set.iter().flat_map(|(&set, accesses)| {
            let cells = self.analysis.pointers.to.set(set).iter();
            let loads = accesses.loads.iter().filter_map(|&load| self.node_at(load));
            [
                cells.map(|&cell| (self.cell_node(cell), Edge::Direct)).collect(),
                loads.map(|load| (load, Edge::Direct)).collect(),
            ]
        });
        cells.chain(sets)
    }

    fn nodes_of(&self, clone: CloneId, callers: &[Site]) -> Vec<Node> {
        let site = |value| Site { clone, value };
        let node = |(root, steps): &(ValueId, Vec<Step>)| {
            let mut node = Node {
                root: Some(site(*root)),
                targets: self.targets(site(*root)),
                ..Node::default()
            };
            for &step in steps {
                match step {
                    Step::Dereferenced(at) => _ = node.used_at.get_or_insert(at),
                    Step::Stored(at, address) => {
                        let set = self.analysis.pointers.to.set_id(clone, address);
                        let index = set.and_then(|set| self.channels.by_set.get_index_of(&set));
                        node.edges
                            .extend(index.map(|index| (self.stores_node(index), Edge::Store(at))));
                    }
                    Step::Passed(call, position) => self.pass(&mut node, site(call), position),
                    Step::Returned(leaf) => {
                        let result = |call: &Site| {
                            self.node_at(Site { value: ValueId(call.value.0 + leaf), ..*call })
                        };
                        node.edges
                            .extend(callers.iter().filter_map(result).map(|to| (to, Edge::Return)));
                    }
                }
            }
            node
        };
        self.summary(clone).roots().iter().map(node).collect()
    }

    fn targets(&self, root: Site) -> Targets {
        let (views, to) = (&self.analysis.pointers.views, &self.analysis.pointers.to);
        match to.of(root.clone, Operand::Value(root.value)) {
            [CellId::ANYTHING, ..] => views
                .of(to.clones[root.clone].function, root.value)
                .map_or(Targets::Any, Targets::Struct),
            cells => Targets::Objects(cells.iter().map(|&cell| to.object_of(cell)).collect()),
        }
    }

    /// Adds what a call does with the argument at that position.
    fn pass(&self, node: &mut Node, call: Site, position: u32) {
        let (pointers, to) = (&self.analysis.pointers, &self.analysis.pointers.to);
        let arguments = pointers.arguments(call);
        let given = arguments[position as usize].0;
        pointers.touches(call, |pointer, touch| {
            if pointer == given {
                node.used_at.get_or_insert(call.value);
                node.freed_at.extend((touch == Touch::Free).then_some(call.value));
            }
        });
        // What goes through `...` is taken to be used by the callee, as the strings of a logger are.
        if pointers.callees(call).any(|callee| position >= pointers.body(callee).parameters) {
            node.used_at.get_or_insert(call.value);
        }
        let parameter = |clone, position| {
            let is_named = position < pointers.body(clone).parameters;
            if is_named { self.node_at(Site { clone, value: ValueId(position) }) } else { None }
        };
        node.edges.extend(
            pointers
                .callees(call)
                .filter_map(|callee| Some((parameter(callee, position)?, Edge::Call))),
        );
        if self.may_return(call, position) {
            node.edges.extend(self.node_at(call).map(|result| (result, Edge::Direct)));
        }
        let is_handed = |effect| matches!(effect, Effect::Spawn { argument: at, .. } if argument(arguments, at) == given);
        if pointers.effects(call).any(is_handed) {
            let started = to.abstract_threads.iter().filter(|(_, abstract_thread)| {
                abstract_thread.spawn.is_some_and(|spawn| spawn.site == call)
            });
            node.edges.extend(started.filter_map(|(id, abstract_thread)| {
                Some((parameter(abstract_thread.entry, 0)?, Edge::Spawn(id)))
            }));
        }
    }

    /// Whether the call may give that argument back. A search that has entered a callee does not leave
    /// it by a return, which could be to another caller, and takes this edge instead.
    fn may_return(&self, call: Site, position: u32) -> bool {
        let pointers = &self.analysis.pointers;
        let result = pointers.to.of(call.clone, Operand::Value(call.value));
        let returns = |callee| {
            let summary = self.summary(callee);
            let steps = summary.position(ValueId(position)).map(|index| &summary.roots()[index].1);
            steps.is_some_and(|steps| steps.contains(&Step::Returned(0)))
        };
        let is_it = |model: &canary_models::Model| matches!(model.returns, Returns::Argument(at) | Returns::Inside(at) if u32::from(at) == position);
        // Where the points-to set is known, it says which objects come back.
        result.first().is_some_and(|&first| first != CellId::ANYTHING)
            || pointers.callees(call).any(returns)
            || pointers.models(call).any(is_it)
    }

    /// Whether an instruction that stands before `end` stores the root, or gives it to a function with a body or to a thread.
    pub fn is_passed_on_before(&self, root: Site, end: ValueId) -> bool {
        let (pointers, summary) = (&self.analysis.pointers, self.summary(root.clone));
        let passes_on = |step: &Step| match *step {
            Step::Stored(at, _) => at < end,
            Step::Passed(value, _) => {
                let call = Site { value, ..root };
                let spawns =
                    pointers.effects(call).any(|effect| matches!(effect, Effect::Spawn { .. }));
                value < end && (spawns || pointers.callees(call).next().is_some())
            }
            Step::Dereferenced(_) | Step::Returned(_) => false,
        };
        summary
            .position(root.value)
            .is_some_and(|index| summary.roots()[index].1.iter().any(passes_on))
    }

    /// For each node, a dereference that its value reaches without going through memory.
    pub fn dereferences(&self) -> Table<NodeId, Option<Site>> {
        let mut earlier: Table<NodeId, Vec<NodeId>> =
            self.nodes.ids().map(|_| Vec::new()).collect();
        for (from, node) in self.nodes.iter() {
            let calls =
                node.edges.iter().filter(|edge| matches!(edge.1, Edge::Call | Edge::Return));
            calls.for_each(|&(to, _)| earlier[to].push(from));
        }
        // To free a null pointer is no fault.
        let own = |node: &Node| {
            Some(Site {
                value: node.used_at.filter(|at| !node.freed_at.contains(at))?,
                ..node.root?
            })
        };
        let mut found: Table<NodeId, Option<Site>> = self.nodes.values().iter().map(own).collect();
        let mut pending = Vec::from_iter(found.ids().filter(|&id| found[id].is_some()));
        while let Some(to) = pending.pop() {
            for &from in &earlier[to] {
                if found[from].is_none() {
                    found[from] = found[to];
                    pending.push(from);
                }
            }
        }
        found
    }
}
