//! Names for sites, objects and cells, and the thread call graph, for `canary dump`.

use canary_ir::{Describer, Op, Operand};
use petgraph::dot::Dot;
use petgraph::graph::DiGraph;

use crate::Analysis;
use crate::abstract_threads::AbstractThreads;
use crate::parallel::Parallel;
use canary_pointers::points_to::{AbstractThreadId, CellId, ObjectId, Origin, Site};

/// A graph with a label on each node and each edge.
pub type Graph = DiGraph<String, String>;

pub fn dot(graph: &Graph) -> String {
    Dot::new(graph).to_string()
}

pub fn list(items: impl Iterator<Item = String>) -> String {
    Some(items.collect::<Vec<_>>().join(", "))
        .filter(|text| !text.is_empty())
        .unwrap_or_else(|| "none".to_owned())
}

pub fn abstract_threads(analysis: &Analysis<'_>, set: AbstractThreads) -> String {
    list(
        set.iter()
            .take_while(|&abstract_thread| {
                analysis.pointers.to.abstract_threads.get(abstract_thread).is_some()
            })
            .map(|abstract_thread| format!("{abstract_thread:?}")),
    )
}

pub fn site(analysis: &Analysis<'_>, site: Site) -> String {
    let location = analysis.pointers.body(site.clone).insts[site.value].location;
    let line = location.map(|at| format!(":{}", analysis.program().locations[at].line));
    analysis.pointers.name(site.clone).to_owned() + &line.unwrap_or_default()
}

pub fn slot(analysis: &Analysis<'_>, at: Site) -> String {
    let describer =
        Describer { program: analysis.program(), function: analysis.pointers.body(at.clone) };
    match (analysis.pointers.op(at), describer.value(Operand::Value(at.value))) {
        (Op::Alloca { .. }, Some(name)) => {
            format!("{} in {}", name.trim_start_matches('&'), analysis.pointers.name(at.clone))
        }
        _ => format!("object of {}", site(analysis, at)),
    }
}

pub fn object(analysis: &Analysis<'_>, object: ObjectId) -> Option<String> {
    match analysis.pointers.to.objects[object].origin {
        Origin::Symbol(symbol) => {
            analysis.program().global(symbol).map(|_| analysis.program().name(symbol).to_owned())
        }
        Origin::Stack(at) | Origin::Heap(at) => Some(slot(analysis, at)),
        _ => None,
    }
}

/// The field, or else the offset, and the object that it is in.
pub fn cell(analysis: &Analysis<'_>, cell: CellId) -> String {
    let (program, to) = (analysis.program(), &analysis.pointers.to);
    let start = to.objects[to.cells[cell].object]
        .layout
        .map(|layout| (layout, u64::from(to.cells[cell].offset)));
    let members =
        std::iter::successors(start, |&(layout, offset)| program.layouts.descend(layout, offset));
    let names: Vec<&str> = members
        .filter_map(|(layout, at)| {
            Some(program.strings[program.layouts[layout].field_at(at)?.name?].as_str())
        })
        .collect();
    let whole = object(analysis, to.object_of(cell)).unwrap_or_else(|| "some object".to_owned());
    if names.is_empty() { whole } else { format!("`{}` of {whole}", names.join(".")) }
}

/// The abstract threads, what may run in parallel, what escapes, and the summaries.
pub fn threads(analysis: &Analysis<'_>) -> String {
    let (to, parallel, mut lines) = (&analysis.pointers.to, Parallel::new(analysis), Vec::new());
    for (id, abstract_thread) in to.abstract_threads.iter() {
        let spawn = abstract_thread
            .spawn
            .map(|spawn| format!(", spawned at {}", site(analysis, spawn.site)))
            .unwrap_or_default();
        lines.push(format!("{id:?} runs {}{spawn}", analysis.pointers.name(abstract_thread.entry)));
        lines.push(format!(
            "  spawns: {}",
            abstract_threads(analysis, analysis.summaries.of(abstract_thread.entry).spawns)
        ));
        lines.push(format!(
            "  leaves running: {}",
            abstract_threads(analysis, analysis.running_threads.of(abstract_thread.entry).starts)
        ));
        lines.push(format!(
            "  parallel with: {}",
            abstract_threads(analysis, parallel.siblings(id))
        ));
    }
    lines.push("escaped objects:".to_owned());
    for escaped in analysis.escape.objects() {
        lines.extend(object(analysis, escaped).map(|name| format!("  {name}")));
    }
    lines.push("summaries, callees first:".to_owned());
    for &clone in analysis.summaries.components.iter().flatten() {
        let (summary, change) = (analysis.summaries.of(clone), analysis.running_threads.of(clone));
        let context =
            to.clones[clone].context.map(|call| format!(" from {}", site(analysis, call)));
        lines.push(format!(
            "  {}{}: writes {} cells, frees {} objects; leaves running {}; joins {}",
            analysis.pointers.name(clone),
            context.unwrap_or_default(),
            analysis.summaries.wide.cells(&summary.writes).len(),
            summary.frees.len(),
            abstract_threads(analysis, change.starts),
            abstract_threads(
                analysis,
                change.ends & analysis.running_threads.with_families(summary.joins)
            ),
        ));
    }
    lines.join("\n") + "\n"
}

/// The thread call graph.
pub fn call_graph(analysis: &Analysis<'_>) -> Graph {
    let (to, mut graph) = (&analysis.pointers.to, Graph::new());
    to.clones.ids().for_each(|clone| _ = graph.add_node(analysis.pointers.name(clone).to_owned()));
    for caller in to.clones.ids() {
        graph.extend_with_edges(
            to.all_callees(caller).into_iter().map(|callee| (caller.0, callee.0, String::new())),
        );
    }
    let spawn =
        |(id, abstract_thread): (AbstractThreadId, &canary_pointers::points_to::AbstractThread)| {
            Some((
                abstract_thread.spawn?.site.clone.0,
                abstract_thread.entry.0,
                format!("spawns {id:?}"),
            ))
        };
    graph.extend_with_edges(to.abstract_threads.iter().filter_map(spawn));
    graph
}
