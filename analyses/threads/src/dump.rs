//! Names for sites, objects and cells, and the thread call graph, for `canary dump`.

use canary_ir::{Describer, Op, Operand};
use petgraph::dot::Dot;
use petgraph::graph::DiGraph;

use crate::Analysis;
use crate::classes::Classes;
use crate::parallel::Parallel;
use canary_pointers::points_to::{CellId, ClassId, ObjectId, Origin, Site};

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

pub fn classes(analysis: &Analysis<'_>, set: Classes) -> String {
    list(
        set.iter()
            .take_while(|&class| analysis.pointers.to.classes.get(class).is_some())
            .map(|class| format!("{class:?}")),
    )
}

pub fn site(analysis: &Analysis<'_>, site: Site) -> String {
    let location = analysis.pointers.body(site.instance).insts[site.value].location;
    let line = location.map(|at| format!(":{}", analysis.program().locations[at].line));
    analysis.pointers.name(site.instance).to_owned() + &line.unwrap_or_default()
}

pub fn slot(analysis: &Analysis<'_>, at: Site) -> String {
    let describer =
        Describer { program: analysis.program(), function: analysis.pointers.body(at.instance) };
    match (analysis.pointers.op(at), describer.value(Operand::Value(at.value))) {
        (Op::Alloca { .. }, Some(name)) => {
            format!("{} in {}", name.trim_start_matches('&'), analysis.pointers.name(at.instance))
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

/// The classes of threads, what may run in parallel, what escapes, and the summaries.
pub fn threads(analysis: &Analysis<'_>) -> String {
    let (to, parallel, mut lines) = (&analysis.pointers.to, Parallel::new(analysis), Vec::new());
    for (id, class) in to.classes.iter() {
        let spawn = class
            .spawn
            .map(|spawn| format!(", spawned at {}", site(analysis, spawn.site)))
            .unwrap_or_default();
        lines.push(format!("{id:?} runs {}{spawn}", analysis.pointers.name(class.entry)));
        lines.push(format!(
            "  spawns: {}",
            classes(analysis, analysis.summaries.of(class.entry).spawns)
        ));
        lines.push(format!(
            "  leaves running: {}",
            classes(analysis, analysis.lifetimes.of(class.entry).starts)
        ));
        lines.push(format!("  parallel with: {}", classes(analysis, parallel.siblings(id))));
    }
    lines.push("escaped objects:".to_owned());
    for escaped in analysis.escape.objects() {
        lines.extend(object(analysis, escaped).map(|name| format!("  {name}")));
    }
    lines.push("summaries, callees first:".to_owned());
    for &instance in analysis.summaries.components.iter().flatten() {
        let (summary, change) = (analysis.summaries.of(instance), analysis.lifetimes.of(instance));
        let context =
            to.instances[instance].context.map(|call| format!(" from {}", site(analysis, call)));
        lines.push(format!(
            "  {}{}: writes {} cells, frees {} objects; leaves running {}; joins {}",
            analysis.pointers.name(instance),
            context.unwrap_or_default(),
            analysis.summaries.wide.cells(&summary.writes).len(),
            summary.frees.len(),
            classes(analysis, change.starts),
            classes(analysis, change.ends & analysis.lifetimes.with_families(summary.joins)),
        ));
    }
    lines.join("\n") + "\n"
}

/// The thread call graph.
pub fn call_graph(analysis: &Analysis<'_>) -> Graph {
    let (to, mut graph) = (&analysis.pointers.to, Graph::new());
    to.instances
        .ids()
        .for_each(|instance| _ = graph.add_node(analysis.pointers.name(instance).to_owned()));
    for caller in to.instances.ids() {
        graph.extend_with_edges(
            to.all_callees(caller).into_iter().map(|callee| (caller.0, callee.0, String::new())),
        );
    }
    let spawn = |(id, class): (ClassId, &canary_pointers::points_to::Class)| {
        Some((class.spawn?.site.instance.0, class.entry.0, format!("spawns {id:?}")))
    };
    graph.extend_with_edges(to.classes.iter().filter_map(spawn));
    graph
}
