//! The schedules of each epoch as a tree (3.2.1), which a run goes down one step at a time.
//!
//! Schedules that begin alike share their first nodes. At each node one thread has the turn, and what it does
//! next picks the edge. That is how the constraints are tested: the program itself works them out, from
//! inputs that it may only just have read.

use super::set::{End, MOST_THREADS, Set, Step};
use crate::machine::Number;

#[derive(Default)]
pub struct Node<'s> {
    /// Each leads to the node of that index.
    pub edges: Vec<(&'s Step, usize)>,
    /// Only a node with no edges has one.
    pub end: Option<&'s End>,
    pub epoch: usize,
}

impl Node<'_> {
    pub fn thread(&self) -> Option<Number> {
        match self.end {
            Some(&End::Exit { thread }) => thread,
            _ => self.edges.first().map(|edge| edge.0.thread),
        }
    }
}

/// The first nodes are the roots of the epochs, in their order.
pub fn nodes(set: &Set) -> Result<Vec<Node<'_>>, String> {
    let mut nodes =
        Vec::from_iter((0..set.epochs.len()).map(|epoch| Node { epoch, ..Node::default() }));
    for (epoch, own) in set.epochs.iter().enumerate() {
        for (index, schedule) in own.schedules.iter().enumerate() {
            let wrong = |why: &str| format!("schedule {index} of epoch {epoch} {why}");
            vet(set, &schedule.steps, &schedule.end).map_err(wrong)?;
            let mut at = epoch;
            for step in &schedule.steps {
                if nodes[at].end.is_some()
                    || nodes[at].thread().is_some_and(|thread| thread != step.thread)
                {
                    return Err(wrong(
                        "begins as another does, and then gives another thread the turn",
                    ));
                }
                let next = nodes[at]
                    .edges
                    .iter()
                    .find(|edge| edge.0 == step)
                    .map_or(nodes.len(), |edge| edge.1);
                if next == nodes.len() {
                    nodes[at].edges.push((step, next));
                    nodes.push(Node { epoch, ..Node::default() });
                }
                at = next;
            }
            if nodes[at].end.replace(&schedule.end).is_some() || !nodes[at].edges.is_empty() {
                return Err(wrong("is the start of another"));
            }
        }
    }
    if nodes.is_empty() { Err("it has no epoch".to_owned()) } else { Ok(nodes) }
}

fn vet(set: &Set, steps: &[Step], end: &End) -> Result<(), &'static str> {
    let mut threads =
        Vec::from_iter(steps.iter().flat_map(|step| step.others.iter().chain([&step.thread])));
    match end {
        End::Next { epoch, .. } if *epoch >= set.epochs.len() => {
            return Err("leads to an epoch that is not there");
        }
        End::Next { .. } if steps.is_empty() => return Err("has no step"),
        End::Next { threads, .. } if threads.len() > MOST_THREADS => {
            return Err("has too many threads");
        }
        End::Next { threads: next, .. } => threads.extend(next),
        End::Exit { thread } => threads.extend(thread),
        _ => {}
    }
    if threads.iter().any(|&&thread| thread >= MOST_THREADS) {
        return Err("has too many threads");
    }
    if steps.iter().any(|step| step.site >= set.sites.len()) {
        Err("names a site that is not there")
    } else {
        Ok(())
    }
}
