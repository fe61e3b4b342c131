//! The order in which a call graph is summarised.

use petgraph::algo::kosaraju_scc;
use petgraph::graph::DiGraph;

/// The strongly connected components, in levels. A component calls only itself and those of
/// earlier levels, so the components of one level can be worked on in parallel.
pub fn bottom_up(nodes: usize, edges: impl IntoIterator<Item = (u32, u32)>) -> Vec<Vec<Vec<u32>>> {
    let mut graph = DiGraph::<(), ()>::new();
    (0..nodes).for_each(|_| _ = graph.add_node(()));
    graph.extend_with_edges(edges);
    let (mut level_of, mut levels) = (vec![None; nodes], Vec::<Vec<Vec<u32>>>::new());
    for component in kosaraju_scc(&graph) {
        let callees = component.iter().flat_map(|&member| graph.neighbors(member));
        let level = callees
            .filter_map(|callee| level_of[callee.index()])
            .max()
            .map_or(0, |below: usize| below + 1);
        component.iter().for_each(|member| level_of[member.index()] = Some(level));
        if level == levels.len() {
            levels.push(Vec::new());
        }
        levels[level].push(component.iter().rev().map(|member| member.index() as u32).collect());
    }
    levels
}
