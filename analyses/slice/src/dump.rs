//! The text and DOT forms of an unrolled slice, for `canary dump`.

use canary_threads::dump::{Graph, list, site, slot};
use petgraph::graph::NodeIndex;

use crate::unrolling::{Address, EventId, EventKind, Mark, Region, RegionId, Unrolling};
use canary_threads::Analysis;

struct Printer<'a> {
    analysis: &'a Analysis<'a>,
    unrolling: &'a Unrolling,
}

impl Printer<'_> {
    fn region(&self, region: RegionId) -> String {
        match (self.unrolling.regions.get(region), self.unrolling.allocations.get(&region)) {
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
        let Unrolling { terms, regions, .. } = self.unrolling;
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
        self.value(self.unrolling.terms.arms(term).into_iter().map(|arm| arm.1))
    }

    fn event(&self, id: EventId) -> String {
        let event = &self.unrolling.events[id];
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

    fn cell(&self, cell: &crate::unrolling::SharedCell) -> String {
        format!("{}, at first {}", self.address(cell.address), self.term(cell.initial))
    }
}

/// The events of each thread, and the interference edges through each shared cell.
pub fn unrolling(analysis: &Analysis<'_>, unrolling: &Unrolling) -> String {
    let (printer, mut lines) =
        (Printer { analysis, unrolling }, vec![format!("unrolled in {} rounds", unrolling.rounds)]);
    for (id, thread) in unrolling.threads.iter() {
        lines.push(format!("thread {id:?} from {}", analysis.pointers.name(thread.entry)));
        lines.extend(
            unrolling
                .events
                .iter()
                .filter(|event| event.1.thread == id)
                .map(|event| format!("  {}", printer.event(event.0))),
        );
    }
    for (id, cell) in unrolling.cells.iter() {
        lines.push(format!("shared cell {}", printer.cell(cell)));
        lines.extend(
            cell.stores
                .iter()
                .map(|store| format!("  {:?} stores {}", store.event, printer.term(store.value))),
        );
        let reads = unrolling.reads.values().iter().filter(|read| read.cell == id);
        lines.push(format!("  loaded by {}", list(reads.map(|read| format!("{:?}", read.event)))));
    }
    lines.join("\n") + "\n"
}

pub fn unrolling_graph(analysis: &Analysis<'_>, unrolling: &Unrolling) -> Graph {
    let (printer, mut graph) = (Printer { analysis, unrolling }, Graph::new());
    let node = |event: EventId| NodeIndex::new(event.0 as usize);
    for (id, event) in unrolling.events.iter() {
        graph.add_node(format!("{:?}: {}", event.thread, printer.event(id)));
        let previous =
            id.0.checked_sub(1)
                .map(EventId)
                .filter(|&previous| unrolling.events[previous].thread == event.thread);
        if let Some(from) = previous.or(unrolling.threads[event.thread].spawn) {
            graph.add_edge(
                node(from),
                node(id),
                if previous.is_some() { "" } else { "spawn" }.to_owned(),
            );
        }
    }
    for (id, event) in unrolling.events.iter() {
        let EventKind::Join(threads) = &event.kind else { continue };
        graph.extend_with_edges(
            threads
                .iter()
                .filter_map(|arm| Some((unrolling.threads[arm.1].end?.0, id.0, "join".to_owned()))),
        );
    }
    let cells: Vec<_> =
        unrolling.cells.values().iter().map(|cell| graph.add_node(printer.cell(cell))).collect();
    for (cell, &hub) in unrolling.cells.values().iter().zip(&cells) {
        graph.extend_with_edges(
            cell.stores.iter().map(|store| {
                (node(store.event), hub, format!("store {}", printer.term(store.value)))
            }),
        );
    }
    graph.extend_with_edges(
        unrolling
            .reads
            .values()
            .iter()
            .map(|read| (cells[read.cell.0 as usize], node(read.event), "load".to_owned())),
    );
    graph
}
