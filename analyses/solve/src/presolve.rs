//! The cheap filters: unit propagation over the guards, and a cycle among the forced orders.

use petgraph::algo::tarjan_scc;
use petgraph::graph::{DiGraph, NodeIndex};
use rustc_hash::FxHashMap;

use crate::{Formula, Moment, Node, Stage, Term};

/// Each pass carries what is known one way up and down the terms. Few formulas need more.
const MOST_PASSES: usize = 6;

struct Contradiction;

struct Propagation<'a> {
    formula: &'a Formula<'a>,
    values: FxHashMap<Term, bool>,
}

/// The stage that shows the formula to be false, given the `assumed` values of some of its terms.
pub fn refute(formula: &Formula<'_>, assumed: &[(Term, bool)]) -> Option<Stage> {
    let values = FxHashMap::from_iter([(Term::TRUE, true), (Term::FALSE, false)]);
    let mut propagation = Propagation { formula, values };
    match propagation.run(assumed) {
        Err(Contradiction) => Some(Stage::Guards),
        Ok(()) => propagation.has_cycle().then_some(Stage::Order),
    }
}

/// The terms whose value the assertions force, as far as propagation can tell.
pub fn forced(formula: &Formula<'_>) -> FxHashMap<Term, bool> {
    let mut propagation = Propagation { formula, values: FxHashMap::default() };
    let _ = propagation.run(&[]);
    propagation.values
}

impl Propagation<'_> {
    fn run(&mut self, assumed: &[(Term, bool)]) -> Result<(), Contradiction> {
        let asserted = self.formula.assertions.iter().map(|&term| (term, true));
        for (term, value) in asserted.chain(assumed.iter().copied()) {
            self.set(term, value)?;
        }
        for _ in 0..MOST_PASSES {
            let known = self.values.len();
            for &term in self.formula.nodes.iter().rev().chain(&self.formula.nodes) {
                self.visit(term)?;
            }
            if self.values.len() == known {
                break;
            }
        }
        Ok(())
    }

    fn get(&self, term: Term) -> Option<bool> {
        self.values.get(&term).copied()
    }

    fn set(&mut self, term: Term, value: bool) -> Result<(), Contradiction> {
        if *self.values.entry(term).or_insert(value) == value { Ok(()) } else { Err(Contradiction) }
    }

    fn visit(&mut self, term: Term) -> Result<(), Contradiction> {
        match *self.formula.terms.node(term) {
            Node::Not(inner) => match (self.get(term), self.get(inner)) {
                (Some(value), _) => self.set(inner, !value),
                (_, Some(value)) => self.set(term, !value),
                _ => Ok(()),
            },
            Node::And(a, b) => match (self.get(term), self.get(a), self.get(b)) {
                (Some(true), ..) => self.set(a, true).and(self.set(b, true)),
                (_, Some(false), _) | (_, _, Some(false)) => self.set(term, false),
                (_, Some(true), Some(true)) => self.set(term, true),
                (Some(false), Some(true), _) => self.set(b, false),
                (Some(false), _, Some(true)) => self.set(a, false),
                _ => Ok(()),
            },
            _ => Ok(()),
        }
    }

    /// A false `Before` allows equal moments, so a cycle is impossible only if a true one is on it.
    fn has_cycle(&self) -> bool {
        let mut graph = DiGraph::<(), bool>::new();
        let mut nodes: FxHashMap<Moment, NodeIndex> = FxHashMap::default();
        for &term in &self.formula.nodes {
            if let (&Node::Before(a, b), Some(strict)) =
                (self.formula.terms.node(term), self.get(term))
            {
                let [a, b] =
                    [a, b].map(|moment| *nodes.entry(moment).or_insert_with(|| graph.add_node(())));
                let (from, to) = if strict { (a, b) } else { (b, a) };
                graph.add_edge(from, to, strict);
            }
        }
        let mut component = vec![0; graph.node_count()];
        for (number, members) in tarjan_scc(&graph).into_iter().enumerate() {
            members.into_iter().for_each(|member| component[member.index()] = number);
        }
        let closes =
            |from: NodeIndex, to: NodeIndex| component[from.index()] == component[to.index()];
        graph.raw_edges().iter().any(|edge| edge.weight && closes(edge.source(), edge.target()))
    }
}
