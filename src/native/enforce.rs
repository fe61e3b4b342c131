//! Runs a workload once, with its program kept to a set of input-covering schedules.

use std::collections::BTreeSet;
use std::num::NonZeroU64;
use std::process::ExitStatus;
use std::{fs, io};

use canary_checkers::cover::{Call, End, Node, Set, nodes};
use canary_lift::twin::operations::number_of;
use canary_models::Operation;
use canary_runtime::format::*;
use canary_runtime::order::{self, Departure, Edge, Order};
use canary_runtime::{DEPARTURES_FILE, ORDER_FILE};

use super::Job;
use crate::capture::Preload;
use crate::covers::File;
use crate::error::Error;
use crate::wording::some_of;

/// In seconds: how long a thread may keep the others waiting for their turns. Only where the set is complete
/// can a thread that runs be trusted to get to its next step.
const PATIENCE: u32 = 10;
const PATIENCE_WITH_COMPUTATION: u32 = 300;

pub enum Enforced {
    Ended(ExitStatus),
    NotStarted,
    /// With the reason.
    Departed(String),
}

fn context_of(site: &[Call]) -> u64 {
    order::context(site.iter().map(|call| order::place(call.line, call.column)))
}

/// The program reads and writes canary's own streams.
pub fn enforce(
    preload: &Preload,
    job: &Job,
    file: &File,
    patience: Option<NonZeroU64>,
) -> Result<Enforced, Error> {
    let nodes = nodes(&file.set).map_err(|why| Error::Run(io::Error::other(why)))?;
    let given = patience.map(|seconds| u32::try_from(seconds.get()).unwrap_or(u32::MAX));
    let header = Order {
        patience_if_blocked: given.unwrap_or(PATIENCE),
        patience_if_running: given.unwrap_or(if file.complete {
            PATIENCE_WITH_COMPUTATION
        } else {
            PATIENCE
        }),
        ..Order::default()
    };
    fs::write(preload.folder().join(ORDER_FILE), encode(&file.set, &nodes, header))
        .map_err(Error::Run)?;
    let status = job.start(&mut job.command(preload))?.wait().map_err(Error::Run)?;
    Ok(match fs::read(preload.folder().join(DEPARTURES_FILE)) {
        Err(_) => Enforced::NotStarted,
        Ok(bytes) => match bytes.get(..size_of::<Departure>()) {
            Some(first) => {
                Enforced::Departed(explain(file, &nodes, bytemuck::pod_read_unaligned(first)))
            }
            None => Enforced::Ended(status),
        },
    })
}

fn encode(set: &Set, tree: &[Node<'_>], header: Order) -> Vec<u8> {
    let of_site = Vec::from_iter(set.sites.iter().map(|site| context_of(site)));
    let (mut nodes, mut edges, mut renumberings) = (Vec::new(), Vec::new(), Vec::<u8>::new());
    let mut contexts = BTreeSet::new();
    for node in tree {
        let (kind, target, first, count) = match (node.end, node.thread()) {
            (Some(End::Next { epoch, threads }), _) => {
                renumberings.extend(threads.iter().map(|&thread| thread as u8));
                (NODE_NEXT_EPOCH, *epoch, renumberings.len() - threads.len(), threads.len())
            }
            (_, Some(thread)) => (NODE_TURN, thread, edges.len(), node.edges.len()),
            (Some(End::Exit { .. }), None) => (NODE_END, 0, 0, 0),
            _ => (NODE_DEAD_END, 0, 0, 0),
        };
        nodes.push(order::Node {
            kind,
            target: target as u32,
            first: first as u32,
            count: count as u32,
        });
        for &(step, next) in &node.edges {
            contexts.extend(
                matches!(step.operation, Operation::Atomic | Operation::Once)
                    .then_some(of_site[step.site]),
            );
            edges.push(Edge {
                context: of_site[step.site],
                others: step.others.iter().fold(0, |bits, other| bits | 1 << other),
                operation: number_of(step.operation) as u16,
                waits: step.waits.into(),
                is_postponed: step.postponed.into(),
                next: next as u32,
            });
        }
    }
    let contexts = Vec::from_iter(contexts);
    let header = Order {
        nodes: nodes.len() as u32,
        edges: edges.len() as u32,
        contexts: contexts.len() as u32,
        ..header
    };
    [
        bytemuck::bytes_of(&header),
        bytemuck::cast_slice(&nodes),
        bytemuck::cast_slice(&edges),
        bytemuck::cast_slice(&contexts),
        &renumberings,
    ]
    .concat()
}

fn describe(operation: Operation, site: Option<&Vec<Call>>) -> String {
    let name = serde_json::json!(operation).as_str().unwrap_or_default().to_owned();
    match site.map(|site| site.last()) {
        Some(Some(call)) => format!("`{name}` at {}:{}", call.file, call.line),
        Some(None) => format!("`{name}`"),
        None => format!("`{name}` at an unknown place"),
    }
}

fn explain(file: &File, nodes: &[Node<'_>], departure: Departure) -> String {
    let (sites, Some(node)) = (&file.set.sites, nodes.get(departure.node as usize)) else {
        return "it has lost its place".to_owned();
    };
    let labels = BTreeSet::from_iter(node.edges.iter().map(|edge| edge.0.label()));
    let expected = match some_of(
        labels.into_iter().map(|(operation, site)| describe(operation, sites.get(site))),
    ) {
        steps if steps.is_empty() => "the end of the process".to_owned(),
        steps => steps,
    };
    let operation = Operation::ALL.into_iter().find(|&each| number_of(each) == departure.operation);
    let own = operation
        .map(|own| describe(own, sites.iter().find(|site| context_of(site) == departure.context)))
        .unwrap_or_default();
    let cause = match operation {
        Some(Operation::Spawn) => format!("they allow up to {} threads at once, which `canary cover --threads` raises", file.threads),
        _ if !file.complete => "the set is not complete".to_owned(),
        _ => "the program may have a data race, or have been built in another way than it was for `canary cover`".to_owned(),
    };
    let epoch = node.epoch;
    match (departure.reason, node.end) {
        (LEFT_BY_STEP, _) => format!(
            "in epoch {epoch}, a thread has come to {own}, and no schedule goes on like that; they have {expected}; {cause}"
        ),
        (LEFT_AT_DEAD_END, Some(End::Deadlock {})) => {
            format!("with this input, the schedule of epoch {epoch} ends in a deadlock")
        }
        (LEFT_WAITING, _) => format!(
            "in epoch {epoch}, a thread has kept the others waiting for {} s, and has not come to {expected}; it may be waiting for one of them in a way that no schedule orders, or else --timeout allows longer",
            departure.seconds
        ),
        (LEFT_STUCK, _) => {
            format!("in epoch {epoch}, a thread is stuck in {own}; it may hold that lock already")
        }
        (LEFT_WITHOUT_THREAD, _) => format!("the system has refused the thread of {own}"),
        _ => format!("no schedule of epoch {epoch} goes on from here; {cause}"),
    }
}
