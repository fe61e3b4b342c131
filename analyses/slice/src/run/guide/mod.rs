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

mod rank;
pub mod ways;

use canary_ir::{BlockId, Function, Id, Table, Terminator, ValueId};
use canary_pointers::shape::{LoopId, Shape};
use fixedbitset::FixedBitSet;
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

pub use self::rank::Fork;
use self::ways::{Callees, Walker, Way};

/// What a block is worth getting to.
#[derive(Clone, Copy, Default)]
pub struct Worth {
    pub weight: u32,
    /// How many calls lie between it and a spawn.
    pub distance: Option<u8>,
    /// Whether it calls a function that never returns.
    pub is_last: bool,
}

/// What a run misses by returning some result to the callers that it has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Loss {
    Nothing,
    /// They fail in turn, or leave out most of their code.
    Work,
    Spawn,
}

/// A set of the function's results. It has a bit for each of [`Guide::results`], and one for all others.
type Results = u64;
const OTHER_RESULT: Results = 1 << 63;

/// The results that lose work or more, and those that lose a spawn.
#[derive(Clone, Copy, Default)]
pub struct Losses {
    work: Results,
    spawn: Results,
}

/// An edge of the function.
#[derive(Clone, Copy)]
struct Side {
    to: BlockId,
    way: Way,
    /// What the function can return after it, without going round a loop.
    results: Results,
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
    results: Results,
    distance: Option<u8>,
}

pub struct Guide {
    callees: Callees,
    sides: Table<BlockId, SmallVec<[Side; 2]>>,
    /// The constants that the function returns.
    results: IndexSet<u64, FxBuildHasher>,
    /// Those of the blocks, then that of going round each loop, and last that of failing.
    outlooks: Vec<Outlook>,
    /// The blocks at which each loop ends when all goes well.
    exits: Table<LoopId, FixedBitSet>,
    /// Those at which its own condition ends it, and no `break`.
    own_exits: Table<LoopId, FixedBitSet>,
}

impl Losses {
    /// The least that is lost by one of the results.
    fn of(self, results: Results) -> Loss {
        match results {
            0 => Loss::Nothing,
            _ if results & !self.spawn == 0 => Loss::Spawn,
            _ if results & !self.work == 0 => Loss::Work,
            _ => Loss::Nothing,
        }
    }
}

impl Outlook {
    /// Whether it ends at once, beside a way that has this much code.
    fn is_short(&self, heaviest: u32) -> bool {
        self.rounds.is_clear() && self.weight.saturating_mul(8) < heaviest.saturating_sub(80)
    }
}

impl Guide {
    pub fn new(body: &Function, shape: &Shape, callees: Callees) -> Self {
        let walker = Walker { body, shape, callees: &callees };
        let chosen = FxHashMap::from_iter(walker.choices_of_result());
        let sides_of = |(from, block): (BlockId, &canary_ir::Block)| {
            let targets =
                block.terminator.successors().filter(|&to| Some(to) != block.terminator.landing());
            let side = |to| Side { to, way: walker.follow_edge(from, to), results: 0 };
            let mut sides = SmallVec::<[_; 2]>::from_iter(targets.map(side));
            sides.sort_by_key(|side| side.to);
            sides.dedup_by_key(|side| side.to);
            sides
        };
        let (blocks, loops) = (body.blocks.len(), shape.loops.len());
        let none = Outlook {
            blocks: FixedBitSet::with_capacity(blocks),
            rounds: FixedBitSet::with_capacity(loops),
            weight: 0,
            returns: false,
            fails: false,
            results: 0,
            distance: None,
        };
        let mut guide = Self {
            sides: body.blocks.iter().map(sides_of).collect(),
            callees,
            results: IndexSet::default(),
            outlooks: vec![none; blocks + loops + 1],
            exits: Table::default(),
            own_exits: Table::default(),
        };
        guide.outlooks[blocks + loops].fails = true;
        for (id, own) in shape.loops.iter() {
            // Another lap can get to all that the loop holds, and to all that follows it.
            let later = &guide.callees.worths.values()[own.header.index()..];
            let round = &mut guide.outlooks[blocks + id.index()];
            round.rounds.insert(id.index());
            round.distance = later.iter().filter_map(|worth| worth.distance).min();
        }
        for id in body.blocks.ids().rev() {
            for index in 0..guide.sides[id].len() {
                let Side { to, way, .. } = guide.sides[id][index];
                guide.sides[id][index].results = match chosen.get(&(id, to)) {
                    Some(&result) => guide.add_result(result),
                    None => guide.outlook(way).results,
                };
            }
            guide.outlooks[id.index()] = guide.look_ahead(body, shape, id);
        }
        guide.exits =
            shape.loops.iter().map(|(id, own)| guide.best_exits(id, &own.blocks)).collect();
        guide.own_exits =
            shape.loops.iter().map(|(id, own)| guide.own_exits(id, &own.blocks)).collect();
        guide
    }

    /// From the block, once that is known of those after it.
    fn look_ahead(&mut self, body: &Function, shape: &Shape, id: BlockId) -> Outlook {
        let mut own = self.outlooks[id.index()].clone();
        own.blocks.insert(id.index());
        let Worth { distance, is_last, .. } = self.callees.worths[id];
        own.distance = distance;
        if !is_last {
            if let Terminator::Return(values) = &body.blocks[id].terminator {
                let walker = Walker { body, shape, callees: &self.callees };
                let result = values.first().and_then(|&value| walker.value_of(value, &[]));
                (own.returns, own.results) = (true, self.add_result(result));
            }
            for side in &self.sides[id] {
                let next = self.outlook(side.way);
                own.blocks.union_with(&next.blocks);
                own.rounds.union_with(&next.rounds);
                own.returns |= next.returns;
                own.fails |= next.fails;
                own.results |= side.results;
                own.distance = own.distance.into_iter().chain(next.distance).min();
            }
        }
        own.weight = self.weight(own.blocks.ones());
        own
    }

    fn add_result(&mut self, result: Option<u64>) -> Results {
        result.map_or(OTHER_RESULT, |result| 1 << self.results.insert_full(result).0.min(63))
    }

    fn outlook(&self, way: Way) -> &Outlook {
        &self.outlooks[match way {
            Way::To(block) => block.index(),
            Way::Round(id) => self.sides.len() + id.index(),
            Way::Fails => self.outlooks.len() - 1,
        }]
    }

    fn side(&self, from: BlockId, to: BlockId) -> Side {
        let known = self.sides[from].binary_search_by_key(&to, |side| side.to);
        known.map_or(Side { to, way: Way::Fails, results: 0 }, |index| self.sides[from][index])
    }

    /// Whether that side ends the process, and starts no thread before.
    pub fn only_exits(&self, from: BlockId, to: BlockId) -> bool {
        let ahead = self.beyond(from, to);
        !ahead.returns && !ahead.fails && ahead.rounds.is_clear() && ahead.distance.is_none()
    }

    fn beyond(&self, from: BlockId, to: BlockId) -> &Outlook {
        self.outlook(self.side(from, to).way)
    }

    fn weight(&self, blocks: impl Iterator<Item = usize>) -> u32 {
        let weights = blocks.map(|block| self.callees.worths[BlockId::new(block)].weight);
        weights.fold(0, u32::saturating_add)
    }

    /// Of the ways out of a loop, that of its header and those that have the most code after them.
    fn best_exits(&self, id: LoopId, blocks: &[BlockId]) -> FixedBitSet {
        let stays = |way| self.outlook(way).rounds.contains(id.index());
        let inside = blocks.iter().filter(|&&block| stays(Way::To(block)));
        let exits =
            inside.flat_map(|&block| &self.sides[block]).filter_map(|side| match side.way {
                Way::To(to) if !stays(side.way) => {
                    let ahead = self.outlook(side.way);
                    let goes_on = ahead.returns || !ahead.rounds.is_clear();
                    Some((to, (goes_on, ahead.weight - self.callees.worths[to].weight)))
                }
                _ => None,
            });
        let exits = Vec::from_iter(exits);
        let best = exits.iter().map(|exit| exit.1).max();
        let is_of_header = |to| {
            self.sides[blocks[0]].iter().any(|side| matches!(side.way, Way::To(own) if own == to))
        };
        let chosen =
            exits.iter().filter(|exit| Some(exit.1) == best || (exit.1.0 && is_of_header(exit.0)));
        chosen.map(|exit| exit.0.index()).collect()
    }

    /// The ways out of a loop's header, and of a branch that goes round it at once, as in `do` and `while`.
    fn own_exits(&self, id: LoopId, blocks: &[BlockId]) -> FixedBitSet {
        let goes_round = |block: BlockId| self.sides[block].iter().any(|side| side.to == blocks[0]);
        let tests = blocks.iter().filter(|&&block| block == blocks[0] || goes_round(block));
        let exit = |side: &Side| match side.way {
            Way::To(to) if !self.outlook(side.way).rounds.contains(id.index()) => Some(to.index()),
            _ => None,
        };
        tests.flat_map(|&block| &self.sides[block]).filter_map(exit).collect()
    }

    /// Whether the edge leaves a loop that has a condition of its own, and not by that.
    fn breaks_out(&self, from: BlockId, to: BlockId, id: LoopId) -> bool {
        let is_own = matches!(self.side(from, to).way, Way::To(to) if self.own_exits[id].contains(to.index()));
        self.leaves(from, to, id) && !is_own && !self.own_exits[id].is_clear()
    }

    fn successors(&self, block: BlockId) -> impl Iterator<Item = BlockId> {
        self.sides[block].iter().map(|side| side.to)
    }

    /// `loss` says what the callers make of one result.
    pub fn losses(&self, mut loss: impl FnMut(u64) -> Loss) -> Losses {
        let mut losses = Losses::default();
        for (index, &result) in self.results.iter().take(63).enumerate() {
            let loss = loss(result);
            losses.work |= u64::from(loss >= Loss::Work) << index;
            losses.spawn |= u64::from(loss == Loss::Spawn) << index;
        }
        losses
    }

    /// What the callers lose if the branch goes that way.
    pub fn loss_by_edge(&self, from: BlockId, to: BlockId, losses: Losses) -> Loss {
        let side = self.side(from, to);
        if self.outlook(side.way).rounds.is_clear() {
            losses.of(side.results)
        } else {
            Loss::Nothing
        }
    }

    /// What is lost if the call gives that result, and the constant that this function is then sure to return.
    pub fn loss_by_result(
        &self,
        (body, shape): (&Function, &Shape),
        call: ValueId,
        result: u64,
        losses: Losses,
    ) -> (Loss, Option<u64>) {
        let block = body.block_of(call);
        let end = Walker { body, shape, callees: &self.callees }.follow_result(call, result);
        let ahead = self.outlook(end.way);
        let others = || self.successors(block).map(|to| self.beyond(block, to));
        let is_wasted = match shape.innermost[block] {
            Some(id) => !self.loop_merit(ahead, id, 1).0,
            None => ahead.is_short(others().map(|other| other.weight).max().unwrap_or(0)),
        };
        let ends_process = !ahead.returns && !ahead.fails && ahead.rounds.is_clear();
        let own = if ahead.distance.is_none() && others().any(|other| other.distance.is_some()) {
            if is_wasted || ends_process { Loss::Spawn } else { Loss::Work }
        } else if is_wasted || (ends_process && others().any(|other| other.returns)) {
            Loss::Work
        } else {
            Loss::Nothing
        };
        let outer = if ahead.rounds.is_clear() { losses.of(ahead.results) } else { Loss::Nothing };
        (own.max(outer), end.result)
    }

    /// The worth of the code that `wanted` leads to, and that `taken` does not.
    pub fn gain(&self, block: BlockId, wanted: BlockId, taken: BlockId) -> u32 {
        self.weight(self.only_beyond(block, wanted, taken))
    }

    /// The indices of the blocks that `wanted` leads to, and that `taken` does not.
    pub fn only_beyond(
        &self,
        from: BlockId,
        wanted: BlockId,
        taken: BlockId,
    ) -> impl Iterator<Item = usize> {
        self.beyond(from, wanted).blocks.difference(&self.beyond(from, taken).blocks)
    }

    /// Whether the edge cannot go round the loop again.
    pub fn leaves(&self, block: BlockId, to: BlockId, id: LoopId) -> bool {
        !self.beyond(block, to).rounds.contains(id.index())
    }

    /// Whether one side of the branch is how the loop ends when all goes well.
    pub fn ends_loop(&self, block: BlockId, id: LoopId) -> bool {
        self.sides[block]
            .iter()
            .any(|side| matches!(side.way, Way::To(to) if self.exits[id].contains(to.index())))
    }
}
