//! The control flow of one function: dominators, loops and control dependence.

use canary_ir::{BlockId, Function, Id, Op, Operand, Table, Terminator, ValueId, id};
use petgraph::algo::dominators::simple_fast;
use petgraph::graph::{DiGraph, NodeIndex};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

id!(
    #[derive(serde::Serialize, serde::Deserialize)]
    LoopId,
    "loop"
);

pub struct Loop {
    pub header: BlockId,
    pub parent: Option<LoopId>,
    /// In order, those of inner loops included.
    pub blocks: Vec<BlockId>,
    /// The values that it defines and that are used after it.
    pub live_out: Vec<ValueId>,
    /// The blocks from which it can be left without going round again, in order.
    pub leaving: Vec<BlockId>,
}

impl Loop {
    pub fn contains(&self, block: BlockId) -> bool {
        self.blocks.binary_search(&block).is_ok()
    }
}

pub struct Shape {
    pub predecessors: Table<BlockId, SmallVec<[BlockId; 2]>>,
    /// An outer loop stands before its inner ones.
    pub loops: Table<LoopId, Loop>,
    pub innermost: Table<BlockId, Option<LoopId>>,
    /// The edges that decide whether each block runs. A branch that only guards a crash decides nothing.
    pub controllers: Table<BlockId, SmallVec<[(BlockId, BlockId); 2]>>,
    /// Whether each block leads only to a crash or an exit of the process.
    pub is_doomed: Table<BlockId, bool>,
    /// Whether each block runs only after a throw.
    pub is_unwinding: Table<BlockId, bool>,
    /// The stack slots whose scope is in a loop, and whose address is worked out once, before it.
    pub hoisted: Vec<ValueId>,
    dominator: Table<BlockId, BlockId>,
}

impl Shape {
    pub fn new(function: &Function) -> Self {
        let mut predecessors: Table<BlockId, SmallVec<_>> =
            function.blocks.ids().map(|_| SmallVec::new()).collect();
        for (from, to) in edges(function) {
            if predecessors[to].last() != Some(&from) {
                predecessors[to].push(from);
            }
        }
        let dominators =
            simple_fast(&graph(function.blocks.len(), edges(function)), NodeIndex::new(0));
        let dominator = |block| {
            dominators.immediate_dominator(node(block)).map_or(block, |n| BlockId::new(n.index()))
        };
        let is_doomed = doomed(function);
        let mut shape = Self {
            predecessors,
            loops: Table::default(),
            innermost: function.blocks.ids().map(|_| None).collect(),
            controllers: controllers(function, &is_doomed),
            is_doomed,
            is_unwinding: unwinding(function),
            hoisted: Vec::new(),
            dominator: function.blocks.ids().map(dominator).collect(),
        };
        shape.find_loops(function);
        shape.find_live_out(function);
        shape.find_hoisted(function);
        shape
    }

    pub fn dominates(&self, upper: BlockId, mut lower: BlockId) -> bool {
        while lower > upper {
            lower = self.dominator[lower];
        }
        lower == upper
    }

    /// The block, and then those that dominate it, up to the entry.
    pub fn dominators(&self, block: BlockId) -> impl Iterator<Item = BlockId> {
        std::iter::successors(Some(block), |&block| (block.0 > 0).then(|| self.dominator[block]))
    }

    /// From the innermost outwards.
    pub fn loops_around(&self, block: BlockId) -> impl Iterator<Item = LoopId> {
        std::iter::successors(self.innermost[block], |&inner| self.loops[inner].parent)
    }

    /// A loop is a header and the later blocks that lead back to it. Where `goto` enters a loop in
    /// the middle, the header is its earliest block, and inner loops are clipped to their parent.
    fn find_loops(&mut self, function: &Function) {
        let mut member_of: Table<BlockId, _> = function.blocks.ids().map(|_| None).collect();
        for header in function.blocks.ids() {
            let parent = self.innermost[header];
            let (mut pending, mut blocks) = (self.predecessors[header].to_vec(), Vec::new());
            while let Some(block) = pending.pop() {
                if block >= header
                    && self.innermost[block] == parent
                    && member_of[block].replace(header) != Some(header)
                {
                    blocks.push(block);
                    if block != header {
                        pending.extend(self.predecessors[block].iter());
                    }
                }
            }
            if blocks.contains(&header) {
                blocks.sort_unstable();
                let id = self.loops.next_id();
                blocks.iter().for_each(|&block| self.innermost[block] = Some(id));
                let leaving = self.leaving(function, &blocks);
                self.loops.push(Loop { header, parent, blocks, live_out: Vec::new(), leaving });
            }
        }
    }

    fn leaving(&self, function: &Function, blocks: &[BlockId]) -> Vec<BlockId> {
        let position = |block: &BlockId| blocks.binary_search(block).ok();
        let is_exit = |to: BlockId| position(&to).is_none() && !self.is_doomed[to];
        let mut pending: Vec<_> = blocks
            .iter()
            .copied()
            .filter(|&b| function.blocks[b].terminator.successors().any(is_exit))
            .collect();
        let mut leaves = vec![false; blocks.len()];
        while let Some(block) = pending.pop() {
            if let Some(index) = position(&block).filter(|&index| !leaves[index]) {
                leaves[index] = true;
                if index > 0 {
                    pending.extend(self.predecessors[block].iter());
                }
            }
        }
        blocks.iter().zip(leaves).filter_map(|(&block, leaves)| leaves.then_some(block)).collect()
    }

    fn find_hoisted(&mut self, function: &Function) {
        let loop_of = |value| self.innermost[function.block_of(value)];
        let starts = function.insts.iter().filter_map(|(value, inst)| match inst.op {
            Op::ScopeStart(slot) => Some((slot, loop_of(value)?)),
            _ => None,
        });
        let starts: FxHashMap<Operand, LoopId> = starts.collect();
        if !starts.is_empty() {
            for (value, inst) in function.insts.iter() {
                if let Op::Offset(offset) = &inst.op
                    && starts
                        .get(&offset.base)
                        .is_some_and(|&id| function.block_of(value) < self.loops[id].header)
                {
                    self.hoisted.extend(offset.base.value());
                }
            }
        }
    }

    fn find_live_out(&mut self, function: &Function) {
        if self.loops.is_empty() {
            return;
        }
        let mut used = |operand: Operand, at: BlockId| {
            let Some(value) = operand.value() else { return };
            let mut around = self.innermost[function.block_of(value)];
            while let Some(id) = around.filter(|&id| !self.loops[id].contains(at)) {
                self.loops[id].live_out.push(value);
                around = self.loops[id].parent;
            }
        };
        for (id, block) in function.blocks.iter() {
            for value in block.values() {
                match function.op(value) {
                    Op::Phi(incoming) => {
                        incoming.iter().for_each(|&(from, operand)| used(operand, from))
                    }
                    op => op.for_each_operand(|operand| used(operand, id)),
                }
            }
            block.terminator.operands().iter().for_each(|&operand| used(operand, id));
        }
        for each in self.loops.values_mut() {
            each.live_out.sort_unstable();
            each.live_out.dedup();
        }
    }
}

fn node(block: BlockId) -> NodeIndex {
    NodeIndex::new(block.index())
}

fn edges(function: &Function) -> impl Iterator<Item = (BlockId, BlockId)> {
    function
        .blocks
        .iter()
        .flat_map(|(from, block)| block.terminator.successors().map(move |to| (from, to)))
}

fn graph(nodes: usize, edges: impl Iterator<Item = (BlockId, BlockId)>) -> DiGraph<(), ()> {
    let mut graph = DiGraph::with_capacity(nodes, nodes * 2);
    (0..nodes).for_each(|_| _ = graph.add_node(()));
    graph.extend_with_edges(edges.map(|(from, to)| (node(from), node(to))));
    graph
}

fn doomed(function: &Function) -> Table<BlockId, bool> {
    let mut is_doomed: Table<BlockId, bool> = function.blocks.ids().map(|_| false).collect();
    for (id, block) in function.blocks.iter().rev() {
        let returns = matches!(block.terminator, Terminator::Return(_));
        is_doomed[id] = !returns && block.terminator.successors().all(|next| is_doomed[next]);
    }
    is_doomed
}

fn unwinding(function: &Function) -> Table<BlockId, bool> {
    let mut is_unwinding: Table<BlockId, bool> = function.blocks.ids().map(|id| id.0 > 0).collect();
    for (from, to) in edges(function) {
        is_unwinding[to] &=
            is_unwinding[from] || function.blocks[from].terminator.landing() == Some(to);
    }
    is_unwinding
}

fn controllers(
    function: &Function,
    is_doomed: &Table<BlockId, bool>,
) -> Table<BlockId, SmallVec<[(BlockId, BlockId); 2]>> {
    // Every way of ending leads to one exit: a return, a crash that is not merely guarded against,
    // and the latch of a loop that never ends.
    let exit = function.blocks.next_id();
    let is_live = |&(from, to): &(BlockId, BlockId)| {
        (is_doomed[from] || !is_doomed[to])
            && function.blocks[from].terminator.landing() != Some(to)
    };
    let mut returns: Table<BlockId, bool> = function.blocks.ids().map(|_| false).collect();
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for (id, block) in function.blocks.iter().rev() {
            let ends = matches!(block.terminator, Terminator::Return(_));
            if !returns[id] && (ends || block.terminator.successors().any(|next| returns[next])) {
                (returns[id], changed) = (true, true);
            }
        }
    }
    let ends = function.blocks.iter().filter(|&(id, block)| {
        block.terminator.successors().next().is_none()
            || block.terminator.successors().any(|to| to <= id && !returns[id])
    });
    let reversed = edges(function)
        .filter(is_live)
        .map(|(from, to)| (to, from))
        .chain(ends.map(|(id, _)| (exit, id)));
    let post = simple_fast(&graph(exit.index() + 1, reversed), node(exit));
    let mut controllers: Table<BlockId, SmallVec<_>> =
        function.blocks.ids().map(|_| SmallVec::new()).collect();
    for (from, to) in edges(function) {
        let (stop, mut runner) = (post.immediate_dominator(node(from)), Some(node(to)));
        while let Some(at) = runner.filter(|&at| Some(at) != stop && at != node(exit)) {
            let list = &mut controllers[BlockId::new(at.index())];
            if function.blocks[from].terminator.condition().is_some()
                && list.last().is_none_or(|last: &(_, _)| last.0 != from)
            {
                list.push((from, to));
            }
            runner = post.immediate_dominator(at);
        }
    }
    controllers
}
