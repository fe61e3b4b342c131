//! Which way a run should take at a branch on an input, to get to the code that concerns threads.
//!
//! Most branches on inputs are error checks, and a run that tosses a coin at each gets nowhere:
//!
//! ```c
//! if (read_header(file) < 0) return -1;   // avoided: it only fails
//! if (options.threads > 1) start_pool();  // taken: it is nearer to a spawn
//! while (read_block(file)) submit();      // gone round a few times, and then left
//! ```
//!
//! These are guesses from the look of the control flow. They only say what is tried first, and the
//! search goes on to try the other ways.

use canary_ir::{
    BinaryOp, BlockId, CompareOp, Function, Id, Op, Operand, Table, Terminator, Type, ValueId,
};
use canary_pointers::shape::{LoopId, Shape};
use canary_solve::sign_extend;
use fixedbitset::FixedBitSet;
use smallvec::SmallVec;

use super::inputs::Trust;

/// How many blocks an edge is followed through, to see where its constants lead.
const LONGEST_WAY: usize = 8;
/// A loop is left by any way once it has gone round this many times too often.
const GRACE_LAPS: u32 = 3;

/// What a block is worth getting to.
#[derive(Clone, Copy, Default)]
pub struct Worth {
    pub weight: u32,
    /// How many calls lie between it and a spawn.
    pub distance: Option<u8>,
    /// Whether it calls a function that never returns.
    pub is_last: bool,
}

/// Where an edge really leads. Clang sends each `return` and `break` through the blocks that end the
/// scopes, with a constant that says where to go on.
#[derive(Clone, Copy)]
enum Way {
    To(BlockId),
    Round(LoopId),
    /// It returns a negative number or a null pointer.
    Fails,
}

/// What lies ahead, without going round a loop.
#[derive(Clone)]
struct Outlook {
    blocks: FixedBitSet,
    /// The loops that it can go round.
    rounds: FixedBitSet,
    weight: u32,
    returns: bool,
    fails: bool,
    distance: Option<u8>,
}

pub struct Guide {
    weights: Table<BlockId, u32>,
    ways: Table<BlockId, SmallVec<[(BlockId, Way); 2]>>,
    /// Those of the blocks, then that of going round each loop, and last that of failing.
    outlooks: Vec<Outlook>,
    /// The blocks at which each loop ends when all goes well.
    exits: Table<LoopId, FixedBitSet>,
}

/// A branch that a run has come to.
pub struct Fork {
    pub block: BlockId,
    /// Where the inputs lead as they are now.
    pub current: BlockId,
    pub trust: Trust,
    /// Whether it is the world outside that gives those inputs, and no stub.
    pub is_outside: bool,
    /// The innermost loop, and how many more times it should go round. That may be negative.
    pub around: Option<(LoopId, i64)>,
}

impl Guide {
    pub fn new(body: &Function, shape: &Shape, worth: impl Fn(BlockId) -> Worth) -> Self {
        let worths: Table<BlockId, Worth> = body.blocks.ids().map(worth).collect();
        let ways_from = |(from, block): (BlockId, &canary_ir::Block)| {
            let targets =
                block.terminator.successors().filter(|&to| Some(to) != block.terminator.landing());
            let mut ways = SmallVec::<[_; 2]>::from_iter(
                targets.map(|to| (to, follow(body, shape, &worths, from, to))),
            );
            ways.sort_by_key(|way: &(BlockId, Way)| way.0);
            ways.dedup_by_key(|way| way.0);
            ways
        };
        let (blocks, loops) = (body.blocks.len(), shape.loops.len());
        let none = Outlook {
            blocks: FixedBitSet::with_capacity(blocks),
            rounds: FixedBitSet::with_capacity(loops),
            weight: 0,
            returns: false,
            fails: false,
            distance: None,
        };
        let mut guide = Self {
            weights: worths.values().iter().map(|worth| worth.weight).collect(),
            ways: body.blocks.iter().map(ways_from).collect(),
            outlooks: vec![none; blocks + loops + 1],
            exits: Table::default(),
        };
        (0..loops).for_each(|id| guide.outlooks[blocks + id].rounds.insert(id));
        guide.outlooks[blocks + loops].fails = true;
        for (id, own) in shape.loops.iter() {
            // Another lap can get to all that the loop holds, and to all that follows it.
            let later = &worths.values()[own.header.index()..];
            guide.outlooks[blocks + id.index()].distance =
                later.iter().filter_map(|worth| worth.distance).min();
        }
        for (id, block) in body.blocks.iter().rev() {
            let mut own = guide.outlooks[id.index()].clone();
            own.blocks.insert(id.index());
            let Worth { distance, is_last, .. } = worths[id];
            own.returns = !is_last && matches!(block.terminator, Terminator::Return(_));
            own.distance = distance;
            for next in guide.ways[id].iter().filter(|_| !is_last).map(|way| guide.outlook(way.1)) {
                own.blocks.union_with(&next.blocks);
                own.rounds.union_with(&next.rounds);
                (own.returns, own.fails) = (own.returns || next.returns, own.fails || next.fails);
                own.distance = own.distance.into_iter().chain(next.distance).min();
            }
            own.weight = guide.weight(own.blocks.ones());
            guide.outlooks[id.index()] = own;
        }
        guide.exits =
            shape.loops.iter().map(|(id, own)| guide.best_exits(id, &own.blocks)).collect();
        guide
    }

    fn outlook(&self, way: Way) -> &Outlook {
        &self.outlooks[match way {
            Way::To(block) => block.index(),
            Way::Round(id) => self.weights.len() + id.index(),
            Way::Fails => self.outlooks.len() - 1,
        }]
    }

    fn beyond(&self, from: BlockId, to: BlockId) -> &Outlook {
        let way = self.ways[from].iter().find(|way| way.0 == to);
        self.outlook(way.map_or(Way::Fails, |way| way.1))
    }

    fn weight(&self, blocks: impl Iterator<Item = usize>) -> u32 {
        blocks.fold(0, |sum, block| sum.saturating_add(self.weights[BlockId::new(block)]))
    }

    /// Of the ways out of a loop, that of its header and those that have the most code after them.
    fn best_exits(&self, id: LoopId, blocks: &[BlockId]) -> FixedBitSet {
        let stays = |way| self.outlook(way).rounds.contains(id.index());
        let inside = blocks.iter().filter(|&&block| stays(Way::To(block)));
        let exits = inside.flat_map(|&block| &self.ways[block]).filter_map(|way| match way.1 {
            Way::To(to) if !stays(way.1) => {
                let ahead = self.outlook(way.1);
                let goes_on = ahead.returns || !ahead.rounds.is_clear();
                Some((to, (goes_on, ahead.weight - self.weights[to])))
            }
            _ => None,
        });
        let exits = Vec::from_iter(exits);
        let best = exits.iter().map(|exit| exit.1).max();
        let is_of_header =
            |to| self.ways[blocks[0]].iter().any(|way| matches!(way.1, Way::To(own) if own == to));
        let chosen =
            exits.iter().filter(|exit| Some(exit.1) == best || (exit.1.0 && is_of_header(exit.0)));
        chosen.map(|exit| exit.0.index()).collect()
    }

    pub fn successors(&self, block: BlockId) -> impl Iterator<Item = BlockId> {
        self.ways[block].iter().map(|way| way.0)
    }

    /// The worth of the code that `wanted` leads to, and that `taken` does not.
    pub fn gain(&self, block: BlockId, wanted: BlockId, taken: BlockId) -> u32 {
        self.weight(self.beyond(block, wanted).blocks.difference(&self.beyond(block, taken).blocks))
    }

    /// Whether the edge cannot go round the loop again.
    pub fn leaves(&self, block: BlockId, to: BlockId, id: LoopId) -> bool {
        !self.beyond(block, to).rounds.contains(id.index())
    }

    /// Whether one side of the branch is how the loop ends when all goes well.
    pub fn ends_loop(&self, block: BlockId, id: LoopId) -> bool {
        self.ways[block]
            .iter()
            .any(|way| matches!(way.1, Way::To(to) if self.exits[id].contains(to.index())))
    }

    /// The successors of the branch, the most promising first.
    pub fn rank(&self, fork: &Fork) -> SmallVec<[BlockId; 2]> {
        let outlooks = || self.successors(fork.block).map(|to| self.beyond(fork.block, to));
        let heaviest = outlooks().map(|ahead| ahead.weight).max().unwrap_or(0);
        let merit = |&to: &BlockId| {
            let ahead = self.beyond(fork.block, to);
            let (weight, goes_round) = (ahead.weight, !ahead.rounds.is_clear());
            let is_short = !goes_round && weight.saturating_mul(8) < heaviest.saturating_sub(80);
            let is_alive = ahead.returns
                || goes_round
                || (!ahead.fails
                    && weight == heaviest
                    && weight > 100
                    && fork.trust < Trust::Steady);
            let keeps = |trust| to == fork.current && fork.trust == trust;
            let (suits_loop, ends_loop) = match fork.around {
                // A call is not made to fail for the sake of another lap.
                Some((_, 1..)) if fork.trust == Trust::Usual && fork.is_outside => (true, 0),
                Some((id, laps_left)) if fork.trust < Trust::Steady => {
                    self.loop_merit(ahead, id, laps_left)
                }
                _ => (true, 0),
            };
            let stays = fork.around.is_some_and(|(id, _)| ahead.rounds.contains(id.index()));
            let nearness = std::cmp::Reverse(ahead.distance.unwrap_or(u8::MAX));
            (
                (keeps(Trust::Firm), is_alive || ahead.fails, suits_loop, ends_loop, nearness),
                (
                    keeps(Trust::Steady),
                    keeps(Trust::Usual),
                    is_alive,
                    !is_short,
                    keeps(Trust::Leaning),
                ),
                (stays, weight, to == fork.current),
            )
        };
        let mut ranked = SmallVec::from_iter(self.successors(fork.block));
        ranked.sort_by_cached_key(|to| std::cmp::Reverse(merit(to)));
        ranked
    }

    /// Whether the way suits the loop at all, and how well it ends one that has had its laps.
    fn loop_merit(&self, ahead: &Outlook, id: LoopId, laps_left: i64) -> (bool, u8) {
        let stays = ahead.rounds.contains(id.index());
        let can_end = !ahead.blocks.is_disjoint(&self.exits[id]);
        match laps_left {
            1.. => (stays || can_end, 0),
            _ if laps_left > -i64::from(GRACE_LAPS) => {
                (stays || can_end, u8::from(can_end) + u8::from(!stays))
            }
            _ => (true, u8::from(!stays)),
        }
    }
}

fn follow(
    body: &Function,
    shape: &Shape,
    worths: &Table<BlockId, Worth>,
    mut from: BlockId,
    mut to: BlockId,
) -> Way {
    let (mut way, mut known) = (Way::To(to), SmallVec::<[(ValueId, u64); 4]>::new());
    for step in 0..LONGEST_WAY {
        if to <= from {
            let round = shape.innermost[to].map_or(Way::Fails, Way::Round);
            return if step == 0 || matches!(way, Way::To(last) if last == to) {
                round
            } else {
                way
            };
        }
        let block = &body.blocks[to];
        let is_header = shape.innermost[to].is_some_and(|id| shape.loops[id].header == to);
        for value in block.values() {
            let constant = constant_of(body.op(value), from, &known);
            known.extend(constant.map(|constant| (value, constant)));
        }
        let next = match block.terminator {
            _ if is_header
                || known.is_empty()
                || worths[to].is_last
                || worths[to].distance.is_some() =>
            {
                break;
            }
            Terminator::Jump(next) | Terminator::Invoke { normal: next, .. } => next,
            Terminator::Return(ref values) => {
                let result = values.first().and_then(|&value| value_of(value, &known));
                return match (result, body.returns.first()) {
                    (Some(0), Some(Type::Pointer)) => Way::Fails,
                    (Some(result), Some(&Type::Int(bits @ 32..)))
                        if sign_extend(result, bits) < 0 =>
                    {
                        Way::Fails
                    }
                    _ => way,
                };
            }
            ref terminator => {
                let Some(chosen) = terminator.condition().and_then(|on| value_of(on, &known))
                else {
                    break;
                };
                let next = successor(terminator, chosen);
                way = Way::To(next);
                next
            }
        };
        (from, to) = (to, next);
    }
    way
}

fn value_of(operand: Operand, known: &[(ValueId, u64)]) -> Option<u64> {
    match operand {
        Operand::Int(number) => Some(number),
        Operand::Value(value) => known.iter().find(|each| each.0 == value).map(|each| each.1),
        _ => None,
    }
}

fn constant_of(op: &Op, from: BlockId, known: &[(ValueId, u64)]) -> Option<u64> {
    match *op {
        Op::Phi(ref incoming) => value_of(incoming.iter().find(|edge| edge.0 == from)?.1, known),
        Op::Compare { op: op @ (CompareOp::Eq | CompareOp::Ne), left, right, .. } => Some(
            ((value_of(left, known)? == value_of(right, known)?) == (op == CompareOp::Eq)).into(),
        ),
        Op::Binary { op: BinaryOp::Xor, left, right } => {
            Some(value_of(left, known)? ^ value_of(right, known)?)
        }
        _ => None,
    }
}

/// Where a branch or a switch goes for that value.
#[inline]
pub fn successor(terminator: &Terminator, value: u64) -> BlockId {
    match *terminator {
        Terminator::Branch { then, .. } if value != 0 => then,
        Terminator::Branch { otherwise, .. } => otherwise,
        Terminator::Switch { ref cases, default, .. } => {
            cases.iter().find(|case| case.0 == value).map_or(default, |case| case.1)
        }
        _ => unreachable!("only a branch and a switch have a condition"),
    }
}

#[cfg(test)]
mod tests {
    use canary_ir::Block;

    use super::*;

    const THEN: BlockId = BlockId(1);
    const OTHERWISE: BlockId = BlockId(2);

    /// The side that is tried first at `if (input) { then } else { otherwise }`, where the input is now false.
    fn first(then: Worth, otherwise: Worth, trust: Trust) -> BlockId {
        let branch =
            Terminator::Branch { condition: Operand::Undefined, then: THEN, otherwise: OTHERWISE };
        let block = |terminator| Block { start: 0, end: 0, terminator, location: None };
        let ends = [branch, Terminator::Return(Vec::new()), Terminator::Return(Vec::new())];
        let body =
            Function { blocks: ends.into_iter().map(block).collect(), ..Function::default() };
        let worths = [Worth::default(), then, otherwise];
        let guide = Guide::new(&body, &Shape::new(&body), |block| worths[block.index()]);
        let fork =
            Fork { block: BlockId(0), current: OTHERWISE, trust, is_outside: true, around: None };
        guide.rank(&fork)[0]
    }

    fn code(weight: u32) -> Worth {
        Worth { weight, ..Worth::default() }
    }

    #[test]
    fn a_guess_goes_towards_more_code_and_a_usual_value_is_kept() {
        let sides = [Trust::Guess, Trust::Usual].map(|trust| first(code(50), code(5), trust));
        assert_eq!(sides, [THEN, OTHERWISE]);
    }

    #[test]
    fn only_a_firm_value_is_kept_from_a_spawn() {
        let spawn = Worth { distance: Some(0), ..code(1) };
        let sides = [Trust::Steady, Trust::Firm].map(|trust| first(spawn, code(50), trust));
        assert_eq!(sides, [THEN, OTHERWISE]);
    }

    #[test]
    fn a_side_that_ends_the_process_is_avoided() {
        let exit = Worth { is_last: true, ..code(50) };
        assert_eq!(first(code(1), exit, Trust::Usual), THEN);
    }
}
