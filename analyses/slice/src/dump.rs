//! The text and DOT forms of an unrolled slice, for `canary dump`.

use canary_threads::dump::{Graph, list, site, slot};
use petgraph::graph::NodeIndex;

use crate::scene::{Address, EventId, EventKind, Mark, Region, RegionId, Scene};
use canary_threads::Analysis;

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
pub fn scene(analysis: &Analysis<'_>, scene: &Scene) -> String {
    let (printer, mut lines) =
        (Printer { analysis, scene }, vec![format!("scene, after {} rounds", scene.rounds)]);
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
