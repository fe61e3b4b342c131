//! Learns the races and deadlocks of a program by visiting every state that it can reach.
//!
//! A program is kept only if `main` joins every thread, and every run can come to rest. Then a
//! thread that waits for ever still waits once no thread can move, and `main` has not returned.
//! So the states without a successor show all such waits.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::language::Program;
use super::machine::{Discard, Goal, Machine, State};
use crate::language::Site;

const MAX_STATES: usize = 20_000;

#[derive(Debug)]
pub struct Bugs {
    /// Pairs of conflicting accesses that happens-before does not order in some run.
    pub races: BTreeSet<(Site, Site)>,
    /// The statements at which some thread can wait for ever.
    pub waits: BTreeSet<Site>,
}

impl Bugs {
    pub fn is_empty(&self) -> bool {
        self.races.is_empty() && self.waits.is_empty()
    }
}

pub fn explore(program: &Program) -> Result<Bugs, Discard> {
    Ok(Bugs { waits: endless_waits(program)?, races: races(program)? })
}

fn endless_waits(program: &Program) -> Result<BTreeSet<Site>, Discard> {
    let mut machine = Machine::new(program, Goal::Deadlocks)?;
    let graph = Graph::build(&mut machine)?;
    if !graph.can_always_come_to_rest() {
        return Err(Discard::Spins);
    }
    let mut waits = BTreeSet::new();
    for &id in &graph.at_rest {
        waits.extend(machine.waits(&graph.states[id])?);
    }
    Ok(waits)
}

fn races(program: &Program) -> Result<BTreeSet<(Site, Site)>, Discard> {
    let mut machine = Machine::new(program, Goal::Races)?;
    Graph::build(&mut machine)?;
    Ok(machine.races)
}

/// The reachable states, numbered in the order of their discovery.
#[derive(Default)]
struct Graph {
    states: Vec<State>,
    ids: FxHashMap<State, usize>,
    predecessors: Vec<Vec<usize>>,
    /// The states without a successor.
    at_rest: Vec<usize>,
}

impl Graph {
    fn build(machine: &mut Machine) -> Result<Graph, Discard> {
        let mut graph = Graph::default();
        graph.add(machine.start(false));
        graph.add(machine.start(true));
        let mut id = 0;
        while let Some(state) = graph.states.get(id) {
            let successors = machine.successors(state)?;
            if successors.is_empty() {
                graph.at_rest.push(id);
            }
            for successor in successors {
                let next = graph.add(successor);
                graph.predecessors[next].push(id);
            }
            if graph.states.len() > MAX_STATES {
                return Err(Discard::TooLarge);
            }
            id += 1;
        }
        Ok(graph)
    }

    fn add(&mut self, state: State) -> usize {
        *self.ids.entry(state).or_insert_with(|| {
            self.states.push(state);
            self.predecessors.push(Vec::new());
            self.states.len() - 1
        })
    }

    fn can_always_come_to_rest(&self) -> bool {
        let mut can_rest = vec![false; self.states.len()];
        let mut pending = self.at_rest.clone();
        while let Some(id) = pending.pop() {
            if !can_rest[id] {
                can_rest[id] = true;
                pending.extend(&self.predecessors[id]);
            }
        }
        !can_rest.contains(&false)
    }
}

#[cfg(test)]
mod tests;
