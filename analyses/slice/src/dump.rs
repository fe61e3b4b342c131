//! The text and DOT forms of the thread call graph and of a scene, for `canary dump`.

use canary_ir::{Describer, Op, Operand};
use petgraph::dot::Dot;
use petgraph::graph::{DiGraph, NodeIndex};

use crate::Analysis;
use crate::classes::Classes;
use crate::points_to::{CellId, ClassId, ObjectId, Origin, Site};
use crate::scene::{Address, EventId, EventKind, Mark, Region, RegionId, Scene, Script};
use crate::survey::Survey;

/// A graph with a label on each node and each edge.
pub type Graph = DiGraph<String, String>;

pub fn dot(graph: &Graph) -> String {
    Dot::new(graph).to_string()
}

fn list(items: impl Iterator<Item = String>) -> String {
    Some(items.collect::<Vec<_>>().join(", "))
        .filter(|text| !text.is_empty())
        .unwrap_or_else(|| "none".to_owned())
}

fn classes(analysis: &Analysis<'_>, set: Classes) -> String {
    list(
        set.iter()
            .take_while(|&class| analysis.pointers.to.classes.get(class).is_some())
            .map(|class| format!("{class:?}")),
    )
}

fn site(analysis: &Analysis<'_>, site: Site) -> String {
    let location = analysis.pointers.body(site.instance).insts[site.value].location;
    let line = location.map(|at| format!(":{}", analysis.program().locations[at].line));
    analysis.pointers.name(site.instance).to_owned() + &line.unwrap_or_default()
}

fn slot(analysis: &Analysis<'_>, at: Site) -> String {
    let describer =
        Describer { program: analysis.program(), function: analysis.pointers.body(at.instance) };
    match (analysis.pointers.op(at), describer.value(Operand::Value(at.value))) {
        (Op::Alloca { .. }, Some(name)) => {
            format!("{} in {}", name.trim_start_matches('&'), analysis.pointers.name(at.instance))
        }
        _ => format!("object of {}", site(analysis, at)),
    }
}

fn object(analysis: &Analysis<'_>, object: ObjectId) -> Option<String> {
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
    let (to, survey, mut lines) = (&analysis.pointers.to, Survey::new(analysis, false), Vec::new());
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
        lines.push(format!(
            "  parallel with: {}",
            classes(analysis, survey.siblings.get(id).copied().unwrap_or_default())
        ));
    }
    lines.push("escaped objects:".to_owned());
    for escaped in analysis.escape.objects() {
        let role = analysis
            .anchors
            .role(escaped)
            .map(|role| format!(" (anchor: {role:?})").to_lowercase());
        lines.extend(
            object(analysis, escaped).map(|name| format!("  {name}{}", role.unwrap_or_default())),
        );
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
    let spawn = |(id, class): (ClassId, &crate::points_to::Class)| {
        Some((class.spawn?.site.instance.0, class.entry.0, format!("spawns {id:?}")))
    };
    graph.extend_with_edges(to.classes.iter().filter_map(spawn));
    graph
}

struct Printer<'a> {
    analysis: &'a Analysis<'a>,
    scene: &'a Scene,
}

impl Printer<'_> {
    fn region(&self, region: RegionId) -> String {
        match (self.scene.regions.get(region), self.scene.allocations.get(&region)) {
            (Region::Symbol(symbol) | Region::ThreadLocal(_, symbol), _) => {
                self.analysis.program().name(symbol).to_owned()
            }
            (Region::Anchor(anchor), _) => {
                format!("{region:?}({})", object(self.analysis, anchor).unwrap_or_default())
            }
            (_, Some(event)) => format!("@{event:?}"),
            _ => format!("{region:?}"),
        }
    }

    fn address(&self, Address { region, index, offset }: Address) -> String {
        let offset = if offset == 0 { String::new() } else { format!("{offset:+}") };
        self.region(region) + &offset + if index.is_some() { "+?" } else { "" }
    }

    fn value(&self, leaves: impl Iterator<Item = canary_solve::Term>) -> String {
        let Scene { terms, regions, .. } = self.scene;
        let leaf = |leaf| match (
            regions.address(terms, leaf),
            regions.mark(terms, leaf),
            terms.as_constant(leaf),
        ) {
            (Some(address), ..) => self.address(address),
            (_, Some(Mark::Undefined(_)), _) => "undefined".to_owned(),
            (_, Some(_), _) => "null".to_owned(),
            (.., Some(number)) => number.to_string(),
            _ => "?".to_owned(),
        };
        leaves.map(leaf).collect::<Vec<_>>().join(" | ")
    }

    fn term(&self, term: canary_solve::Term) -> String {
        self.value(self.scene.terms.arms(term).into_iter().map(|arm| arm.1))
    }

    fn event(&self, id: EventId) -> String {
        let event = &self.scene.events[id];
        let what = match &event.kind {
            EventKind::Access { arms, writes, .. } => {
                format!(
                    "{} {}",
                    if *writes { "write" } else { "read" },
                    self.value(arms.iter().map(|arm| arm.1))
                )
            }
            EventKind::Free { arms, .. } => {
                format!("free {}", self.value(arms.iter().map(|arm| arm.1)))
            }
            EventKind::Allocate(_) => format!("allocate {}", slot(self.analysis, event.site)),
            EventKind::ScopeEnd(region) => format!("end {}", self.region(*region)),
            EventKind::Consume { taint, .. } => format!("refuse {} data", taint.name()),
            EventKind::Spawn(thread) => format!("spawn {thread:?}"),
            EventKind::Join(threads) => {
                format!("join {}", list(threads.iter().map(|arm| format!("{:?}", arm.1))))
            }
            EventKind::Lock { address, .. } => format!("lock {}", self.term(*address)),
            EventKind::Unlock { locks, .. } => {
                format!("unlock {}", list(locks.iter().map(|arm| format!("{:?}", arm.1))))
            }
            other => format!("{other:?}").to_lowercase(),
        };
        let guard = if event.guard == canary_solve::Term::TRUE { "" } else { " [guarded]" };
        format!("{id:?} {what} at {}{guard}", site(self.analysis, event.site))
    }

    fn cell(&self, cell: &crate::scene::SharedCell) -> String {
        format!("{}, at first {}", self.address(cell.address), self.term(cell.initial))
    }
}

/// The events of each thread, and the interference edges through each shared cell.
pub fn scene(analysis: &Analysis<'_>, script: &Script, scene: &Scene) -> String {
    let (printer, mut lines) =
        (Printer { analysis, scene }, vec![format!("scene, after {} rounds", scene.rounds)]);
    if let Script::Episode { first, second, .. } = script {
        let strand = |sites: &[Site]| {
            sites.iter().map(|&at| site(analysis, at)).collect::<Vec<_>>().join(" > ")
        };
        lines.push(format!(
            "episode of {}, against {}",
            strand(&first.sites),
            strand(&second.sites)
        ));
    }
    for (id, thread) in scene.threads.iter() {
        lines.push(format!("thread {id:?} from {}", analysis.pointers.name(thread.entry)));
        lines.extend(
            scene
                .events
                .iter()
                .filter(|event| event.1.thread == id)
                .map(|event| format!("  {}", printer.event(event.0))),
        );
    }
    for (id, cell) in scene.cells.iter() {
        lines.push(format!("shared cell {}", printer.cell(cell)));
        lines.extend(
            cell.stores
                .iter()
                .map(|store| format!("  {:?} stores {}", store.event, printer.term(store.value))),
        );
        let reads = scene.reads.values().iter().filter(|read| read.cell == id);
        lines.push(format!("  loaded by {}", list(reads.map(|read| format!("{:?}", read.event)))));
    }
    lines.join("\n") + "\n"
}

pub fn scene_graph(analysis: &Analysis<'_>, scene: &Scene) -> Graph {
    let (printer, mut graph) = (Printer { analysis, scene }, Graph::new());
    let node = |event: EventId| NodeIndex::new(event.0 as usize);
    for (id, event) in scene.events.iter() {
        graph.add_node(format!("{:?}: {}", event.thread, printer.event(id)));
        let previous =
            id.0.checked_sub(1)
                .map(EventId)
                .filter(|&previous| scene.events[previous].thread == event.thread);
        if let Some(from) = previous.or(scene.threads[event.thread].spawn) {
            graph.add_edge(
                node(from),
                node(id),
                if previous.is_some() { "" } else { "spawn" }.to_owned(),
            );
        }
    }
    for (id, event) in scene.events.iter() {
        let EventKind::Join(threads) = &event.kind else { continue };
        graph.extend_with_edges(
            threads
                .iter()
                .filter_map(|arm| Some((scene.threads[arm.1].end?.0, id.0, "join".to_owned()))),
        );
    }
    let cells: Vec<_> =
        scene.cells.values().iter().map(|cell| graph.add_node(printer.cell(cell))).collect();
    for (cell, &hub) in scene.cells.values().iter().zip(&cells) {
        graph.extend_with_edges(
            cell.stores.iter().map(|store| {
                (node(store.event), hub, format!("store {}", printer.term(store.value)))
            }),
        );
    }
    graph.extend_with_edges(
        scene
            .reads
            .values()
            .iter()
            .map(|read| (cells[read.cell.0 as usize], node(read.event), "load".to_owned())),
    );
    graph
}
