//! Orders the sides of a branch, by what lies beyond each and by how far the inputs are trusted as they are.

use canary_ir::{BlockId, Id};
use canary_pointers::shape::LoopId;
use smallvec::SmallVec;

use super::{Guide, Loss, Losses, Outlook};
use crate::run::inputs::Trust;

/// A loop is left by any way once it has gone round this many times too often.
const GRACE_LAPS: u32 = 3;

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
    pub losses: Losses,
    /// The least loss that is avoided even by changing a value that is trusted.
    pub worst: Loss,
}

impl Guide {
    /// The successors of the branch, the most promising first.
    pub fn rank(&self, fork: &Fork) -> SmallVec<[BlockId; 2]> {
        let outlooks = || self.successors(fork.block).map(|to| self.beyond(fork.block, to));
        let heaviest = outlooks().map(|ahead| ahead.weight).max().unwrap_or(0);
        let merit = |&to: &BlockId| {
            let ahead = self.beyond(fork.block, to);
            let (weight, goes_round) = (ahead.weight, !ahead.rounds.is_clear());
            let loss = self.loss_by_edge(fork.block, to, fork.losses);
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
                // Nor is a value changed for a `break`, which is mostly for an error, while the loop may yet end by itself.
                Some((id, laps_left))
                    if laps_left > -i64::from(GRACE_LAPS)
                        && fork.trust == Trust::Usual
                        && !fork.is_outside
                        && to != fork.current
                        && self.breaks_out(fork.block, to, id) =>
                {
                    (false, 0)
                }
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
                    loss < fork.worst,
                    keeps(Trust::Steady),
                    keeps(Trust::Usual),
                    loss == Loss::Nothing,
                    is_alive,
                    !ahead.is_short(heaviest),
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
    pub(super) fn loop_merit(&self, ahead: &Outlook, id: LoopId, laps_left: i64) -> (bool, u8) {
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

#[cfg(test)]
mod tests {
    use canary_ir::{Block, Function, Operand, Terminator};
    use canary_pointers::shape::Shape;

    use super::*;
    use crate::run::guide::Worth;
    use crate::run::guide::ways::Callees;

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
        let shape = Shape::new(&body);
        let guide =
            Guide::new(&body, &shape, Callees::new(&body, |block| worths[block.index()], |_| None));
        let fork = Fork {
            block: BlockId(0),
            current: OTHERWISE,
            trust,
            is_outside: true,
            around: None,
            losses: Losses::default(),
            worst: Loss::Spawn,
        };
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
