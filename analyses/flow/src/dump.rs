//! The paths as text and as a graph, for `canary dump flow` and `canary why`.

use canary_pointers::points_to::AbstractThreadId;
use canary_threads::Analysis;
use canary_threads::dump::{Graph, cell, object, site};
use rayon::prelude::*;

use crate::search::{Breadth, HandOff, Positions, Search};
use crate::sources::{Flows, Path, SourceKind, Via};

fn thread(analysis: &Analysis<'_>, thread: AbstractThreadId) -> String {
    format!("{thread:?} ({})", analysis.pointers.name(analysis.pointers.task(thread)))
}

fn hand_off(analysis: &Analysis<'_>, hand_off: HandOff) -> String {
    match hand_off {
        HandOff::Spawn(started) => format!("handed to {} at its spawn", thread(analysis, started)),
        HandOff::Channel { store, cell: channel, load } => format!(
            "handed over in {}: {}, loaded at {}",
            cell(analysis, channel),
            store.map_or("copied there".to_owned(), |store| format!(
                "stored at {}",
                site(analysis, store)
            )),
            site(analysis, load),
        ),
    }
}

/// The allocation, the hand-offs, the source and the sink, one to a line.
pub fn steps(flows: &Flows<'_>, kind: SourceKind, path: &Path) -> Vec<String> {
    let (analysis, mut lines) = (flows.graph.analysis, Vec::new());
    match path.via {
        Via::Object(made, ends) => {
            let (objects, mut positions) = ([made], Positions::default());
            let search =
                Search::new(&flows.graph, &flows.starts, &objects, Breadth::Any, &mut positions);
            lines.extend(object(analysis, made));
            for step in ends.into_iter().flat_map(|end| search.hand_offs(end)) {
                let line = hand_off(analysis, step);
                lines.extend((!lines.contains(&line)).then_some(line));
            }
        }
        Via::Cell(channel, load) => {
            lines.push(format!("{}, loaded at {}", cell(analysis, channel), site(analysis, load)))
        }
        Via::Data => {}
    }
    let what = match kind {
        SourceKind::Free => "freed",
        SourceKind::ScopeEnd => "goes out of scope, declared",
        SourceKind::Clear => "set to null",
        SourceKind::Set => "set",
        SourceKind::Taint => "data is read",
    };
    lines.push(format!(
        "{what} at {} in {}",
        site(analysis, path.source),
        thread(analysis, path.source_thread)
    ));
    lines.push(format!(
        "used at {} in {}",
        site(analysis, path.sink),
        thread(analysis, path.sink_thread)
    ));
    lines
}

fn all_steps(flows: &Flows<'_>) -> Vec<(bool, Vec<String>)> {
    let described = flows.sources.par_iter().filter_map(|source| {
        source.path.map(|path| (path.is_ordered, steps(flows, source.kind, &path)))
    });
    described.collect()
}

pub fn text(flows: &Flows<'_>) -> String {
    let paths = all_steps(flows);
    let mut out = format!("sources: {}, with a path: {}\n", flows.sources.len(), paths.len());
    let unfollowed = flows.sources.iter().filter(|source| source.is_unfollowed).count();
    if unfollowed > 0 {
        out += &format!(
            "the budget ran out, so {unfollowed} sources may lack a path that they have\n"
        );
    }
    for (is_ordered, steps) in paths {
        let order = if is_ordered { "ordered path" } else { "path" };
        out += &format!("{order}:\n  {}\n", steps.join("\n  "));
    }
    out
}

/// A step that several paths have is one node.
pub fn graph(flows: &Flows<'_>) -> Graph {
    let (mut graph, mut nodes) = (Graph::new(), rustc_hash::FxHashMap::default());
    for (_, steps) in all_steps(flows) {
        let node = |step: String| {
            *nodes.entry(step).or_insert_with_key(|step| graph.add_node(step.clone()))
        };
        for pair in Vec::from_iter(steps.into_iter().map(node)).windows(2) {
            graph.update_edge(pair[0], pair[1], String::new());
        }
    }
    graph
}
