//! Follows objects from their allocations through the graph.
//!
//! An edge is taken only to a root that can be the object: its points-to set has the object, or has
//! overflowed and is used as a struct that the object admits. That keeps apart the users of one list:
//!
//! ```c
//! list_add(jobs, job);  list_add(names, name);
//! struct job *next = list_first(jobs);   // `job` gets here, and `name` does not
//! ```
//!
//! Calls are matched with returns in the two phases of Horwitz, Reps and Binkley: a value that has entered
//! a callee leaves it only through memory. Up to 128 objects go together, one to a bit, since most
//! that get into a container reach the same roots.
//!
//! In a large program a few objects in a hundred get into a set that has overflowed, and from there to much of the graph.
//! One of those makes its whole search slow. So a search can put such *wide* objects aside, to go with others of their kind.

use std::collections::VecDeque;

use canary_ir::{LayoutId, Table};
use canary_pointers::points_to::{CellId, ObjectId, Origin, Site};
use rustc_hash::FxHashMap;

use crate::graph::{Edge, Graph, NodeId, Targets};

/// An object that is passed along more edges is wide.
const MOST_NARROW_EDGES: u32 = 2000;
const MANY_EDGES: usize = 16;

/// A set of the objects of one search.
pub type Mask = u128;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct State {
    pub node: NodeId,
    /// Whether the value has passed a spawn or an interference edge.
    pub has_crossed: bool,
    is_in_callee: bool,
}

pub struct Reached {
    pub state: State,
    pub objects: Mask,
    /// Those that the node can be, and those that have yet to be passed on from it.
    possible: Mask,
    fresh: Mask,
    /// The index of the state that first led here, and the edge from that.
    from: Option<(usize, Edge)>,
}

/// Where each object starts out in the graph.
pub struct Starts {
    pub allocations: Table<ObjectId, Vec<NodeId>>,
    /// The cells that hold it by the points-to analysis, which also follows copies of memory and joins.
    pub holders: Table<ObjectId, Vec<CellId>>,
}

/// How a pointer gets to another thread.
#[derive(Clone, Copy)]
pub enum HandOff {
    Spawn(canary_pointers::points_to::AbstractThreadId),
    Channel { store: Option<Site>, cell: CellId, load: Site },
}

pub struct Search<'a> {
    graph: &'a Graph<'a>,
    objects: &'a [ObjectId],
    admitted: FxHashMap<LayoutId, Mask>,
    /// The nearest to the allocations first.
    pub reached: Vec<Reached>,
    /// By [`State::slot`]: one more than the index in `reached`, or else zero.
    positions: &'a mut Positions,
    breadth: Breadth,
    /// How many edges each object has been passed along.
    counts: [u32; Mask::BITS as usize],
    /// Those that have been put aside. What has been reached is incomplete for them.
    pub wide: Mask,
}

/// Which objects a search is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Breadth {
    Any,
    /// It puts the wide ones aside.
    Narrow,
    /// It goes on from a node with many edges only when all else is done, and so with many objects at once.
    Wide,
}

/// Is all zero between searches, and large enough to be worth keeping.
#[derive(Default)]
pub struct Positions(Vec<u32>);

impl Drop for Search<'_> {
    fn drop(&mut self) {
        self.reached.iter().for_each(|each| self.positions.0[each.state.slot()] = 0);
    }
}

impl State {
    const PER_NODE: usize = 4;

    fn slot(self) -> usize {
        let flags = 2 * usize::from(self.has_crossed) + usize::from(self.is_in_callee);
        self.node.0 as usize * Self::PER_NODE + flags
    }

    fn at(node: NodeId) -> Self {
        Self { node, has_crossed: false, is_in_callee: false }
    }

    fn follow(self, node: NodeId, edge: Edge) -> Option<Self> {
        Some(match edge {
            Edge::Return if self.is_in_callee => return None,
            Edge::Return | Edge::Direct => Self { node, ..self },
            Edge::Call => Self { node, is_in_callee: true, ..self },
            Edge::Store(_) | Edge::Load => Self { node, is_in_callee: false, ..self },
            Edge::Spawn(_) | Edge::Interference(_) => {
                Self { node, has_crossed: true, is_in_callee: false }
            }
        })
    }
}

impl Starts {
    pub fn new(graph: &Graph<'_>) -> Self {
        let to = &graph.analysis.pointers.to;
        let mut starts = Self {
            allocations: to.objects.ids().map(|_| Vec::new()).collect(),
            holders: to.objects.ids().map(|_| Vec::new()).collect(),
        };
        for (id, node) in graph
            .nodes
            .iter()
            .filter(|node| !node.1.edges.is_empty() || !node.1.freed_at.is_empty())
        {
            let made = node
                .root
                .and_then(|at| to.object(Origin::Heap(at)).or(to.object(Origin::Stack(at))));
            made.into_iter().for_each(|object| starts.allocations[object].push(id));
        }
        for cell in to.cells.ids().filter(|&cell| !graph.channels.readers[cell].is_empty()) {
            to.held_in(cell).iter().for_each(|&held| starts.holders[to.object_of(held)].push(cell));
        }
        starts
    }
}

impl<'a> Search<'a> {
    /// The objects are in order, and are at most as many as a [`Mask`] has bits.
    pub fn new(
        graph: &'a Graph<'a>,
        starts: &Starts,
        objects: &'a [ObjectId],
        breadth: Breadth,
        positions: &'a mut Positions,
    ) -> Self {
        positions.0.resize(graph.nodes.len() * State::PER_NODE, 0);
        let mut search = Self {
            graph,
            objects,
            admitted: FxHashMap::default(),
            reached: Vec::new(),
            positions,
            breadth,
            counts: [0; Mask::BITS as usize],
            wide: 0,
        };
        let each = || objects.iter().enumerate().map(|(bit, &object)| (object, 1 << bit));
        search.spread(each().flat_map(|(object, mask)| {
            starts.allocations[object].iter().map(move |&node| (node, mask))
        }));
        search.spread(each().flat_map(|(object, mask)| {
            starts.holders[object].iter().map(move |&cell| (graph.cell_node(cell), mask))
        }));
        search
    }

    fn spread(&mut self, seeds: impl Iterator<Item = (NodeId, Mask)>) {
        let (graph, breadth) = (self.graph, self.breadth);
        let (mut pending, mut last) = (VecDeque::new(), VecDeque::new());
        seeds.for_each(|(node, objects)| pending.extend(self.add(State::at(node), objects, None)));
        loop {
            let next = pending.pop_front().map(|index| (index, breadth == Breadth::Wide));
            let Some((index, may_wait)) = next.or_else(|| Some((last.pop_front()?, false))) else {
                return;
            };
            let reached: &mut Reached = &mut self.reached[index];
            let (state, edges) = (reached.state, &graph.nodes[reached.state.node].edges);
            if may_wait && edges.len() > MANY_EDGES {
                last.push_back(index);
                continue;
            }
            let fresh = std::mem::take(&mut reached.fresh);
            let fresh = if breadth == Breadth::Narrow {
                self.without_wide(fresh, edges.len() as u32)
            } else {
                fresh
            };
            for &(node, edge) in edges.iter().take_while(|_| fresh != 0) {
                let next = state.follow(node, edge);
                pending.extend(next.and_then(|next| self.add(next, fresh, Some((index, edge)))));
            }
        }
    }

    /// Counts that many more edges for each of the objects.
    fn without_wide(&mut self, objects: Mask, edges: u32) -> Mask {
        let mut rest = objects & !self.wide;
        while rest != 0 {
            let bit = rest.trailing_zeros() as usize;
            self.counts[bit] += edges;
            self.wide |= Mask::from(self.counts[bit] > MOST_NARROW_EDGES) << bit;
            rest &= rest - 1;
        }
        objects & !self.wide
    }

    /// Gives the index of the state, if it now has objects to pass on and had none.
    fn add(&mut self, state: State, objects: Mask, from: Option<(usize, Edge)>) -> Option<usize> {
        let index = match self.positions.0[state.slot()].checked_sub(1) {
            Some(index) => index as usize,
            None => {
                let possible =
                    if from.is_some() { self.possible_at(state.node) } else { Mask::MAX };
                if possible & objects == 0 {
                    return None;
                }
                self.reached.push(Reached { state, objects: 0, possible, fresh: 0, from });
                self.positions.0[state.slot()] = self.reached.len() as u32;
                self.reached.len() - 1
            }
        };
        let reached = &mut self.reached[index];
        let (new, was_idle) = (objects & reached.possible & !reached.objects, reached.fresh == 0);
        reached.objects |= new;
        reached.fresh |= new;
        (new != 0 && was_idle).then_some(index)
    }

    /// The objects that the node can be.
    fn possible_at(&mut self, node: NodeId) -> Mask {
        let (pointers, to) = (&self.graph.analysis.pointers, &self.graph.analysis.pointers.to);
        let view = match self.graph.nodes[node].targets {
            Targets::Any => return Mask::MAX,
            Targets::Struct(view) => view,
            Targets::Objects(ref known) => {
                let bits =
                    known.iter().filter_map(|object| self.objects.binary_search(object).ok());
                return bits.fold(0, |mask, bit| mask | 1 << bit);
            }
        };
        let admits = |&object: &ObjectId| {
            to.objects[object].layout.is_none_or(|layout| {
                let mut offsets =
                    to.objects[object].cells.iter().map(|&cell| to.cells[cell].offset);
                offsets
                    .any(|offset| pointers.code.program.layouts.admits(layout, offset.into(), view))
            })
        };
        let objects = self.objects;
        *self.admitted.entry(view).or_insert_with(|| {
            objects.iter().rev().fold(0, |mask, object| mask << 1 | Mask::from(admits(object)))
        })
    }

    /// The hand-offs on the shortest way to the node, in a search of one object.
    pub fn hand_offs(&self, node: NodeId) -> Vec<HandOff> {
        let ways = self.reached.iter().map(|each| each.state).enumerate();
        let ways = ways.filter(|(_, state)| state.node == node);
        let last = ways.min_by_key(|(index, state)| (!state.has_crossed, *index)).map(|way| way.0);
        let mut indices =
            Vec::from_iter(std::iter::successors(last, |&index| Some(self.reached[index].from?.0)));
        indices.reverse();
        let root = |index: usize| self.graph.nodes[self.reached[index].state.node].root;
        let (mut all, mut store) = (Vec::new(), None);
        for (position, &index) in indices.iter().enumerate() {
            match self.reached[index].from {
                Some((from, Edge::Store(value))) => {
                    store = root(from).map(|root| Site { value, ..root })
                }
                Some((_, Edge::Spawn(thread))) => all.push(HandOff::Spawn(thread)),
                Some((_, Edge::Interference(cell))) => {
                    let load = indices.get(position + 1).and_then(|&next| root(next));
                    all.extend(load.map(|load| HandOff::Channel { store, cell, load }));
                }
                _ => {}
            }
        }
        all
    }
}

#[cfg(test)]
mod tests {
    use canary_ir::ValueId;

    use super::*;

    fn after(edges: &[Edge]) -> Option<State> {
        edges.iter().try_fold(State::at(NodeId(0)), |state, &edge| state.follow(NodeId(0), edge))
    }

    #[test]
    fn a_value_that_was_passed_in_is_returned_only_after_going_through_memory() {
        assert_eq!(after(&[Edge::Return, Edge::Call, Edge::Return]), None);
        assert!(after(&[Edge::Call, Edge::Store(ValueId(0)), Edge::Load, Edge::Return]).is_some());
    }

    #[test]
    fn only_a_hand_off_crosses_threads() {
        let has_crossed = |edge| after(&[edge, Edge::Call]).map(|state| state.has_crossed);
        assert_eq!(
            [Edge::Load, Edge::Interference(CellId(1))].map(has_crossed),
            [Some(false), Some(true)]
        );
    }
}
