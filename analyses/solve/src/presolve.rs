//! The cheap filters: unit propagation over the guards, and a cycle among the forced orders.

use petgraph::algo::tarjan_scc;
use petgraph::graph::{DiGraph, NodeIndex};
use rustc_hash::FxHashMap;

use crate::propagation::Propagation;
use crate::{Formula, Moment, Node, Stage};

/// The stage that shows the formula to be false.
pub fn refute(formula: &Formula<'_>) -> Option<Stage> {
    match Propagation::new(formula) {
        Err(_) => Some(Stage::Guards),
        Ok(forced) => has_cycle(formula, &forced).then_some(Stage::Order),
    }
}

/// A false `Before` allows equal moments, so a cycle is impossible only if a true one is on it.
pub fn has_cycle(formula: &Formula<'_>, known: &Propagation<'_>) -> bool {
    let mut graph = DiGraph::<(), bool>::new();
    let mut nodes: FxHashMap<Moment, NodeIndex> = FxHashMap::default();
    for &term in &formula.nodes {
        if let (&Node::Before(a, b), Some(strict)) = (formula.terms.node(term), known.value(term)) {
            let [a, b] =
                [a, b].map(|moment| *nodes.entry(moment).or_insert_with(|| graph.add_node(())));
            let (from, to) = if strict { (a, b) } else { (b, a) };
            graph.add_edge(from, to, strict);
        }
    }
    let mut component = vec![0; graph.node_count()];
    for (number, members) in tarjan_scc(&graph).into_iter().enumerate() {
        members.into_iter().for_each(|member| component[member.index()] = number);
    }
    let closes = |from: NodeIndex, to: NodeIndex| component[from.index()] == component[to.index()];
    graph.raw_edges().iter().any(|edge| edge.weight && closes(edge.source(), edge.target()))
}
