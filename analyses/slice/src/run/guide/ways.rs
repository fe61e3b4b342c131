//! Where an edge of a function really leads, and which constant the function then returns.
//!
//! Clang sends each `return` and `break` through the blocks that end the scopes, with a constant that
//! says where to go on. So the edges are followed for as long as constants decide the branches. The same
//! walk says what a caller does with a result:
//!
//! ```c
//! if (parse(text) != OK) return 1;   // given `BAD_INPUT`, the walk from the call ends in `return 1`
//! serve();
//! ```
//!
//! All of this is for the guide, and so only orders what is tried.

use canary_ir::{
    BlockId, CastOp, Function, Op, Operand, SymbolId, Table, Terminator, Type, ValueId,
};
use canary_pointers::shape::{LoopId, Shape};
use canary_solve::sign_extend;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::Worth;
use crate::run::inputs::{holds, resized, truncated};
use crate::run::results::returned;
use crate::unrolling::arith;

/// How many blocks an edge is followed through.
const LONGEST_WAY: usize = 8;

#[derive(Clone, Copy)]
pub enum Way {
    To(BlockId),
    Round(LoopId),
    /// It returns a negative number or a null pointer.
    Fails,
}

/// Where a walk has ended.
#[derive(Clone, Copy)]
pub struct End {
    pub way: Way,
    /// What the function returns, if the walk has got as far as that.
    pub result: Option<u64>,
}

type Known = SmallVec<[(ValueId, u64); 4]>;

/// What is known of the functions that one function calls.
pub struct Callees {
    pub worths: Table<BlockId, Worth>,
    /// The calls of those that always return one constant, as one that reports an error does.
    fixed: FxHashMap<ValueId, u64>,
}

#[derive(Clone, Copy)]
pub struct Walker<'a> {
    pub body: &'a Function,
    pub shape: &'a Shape,
    pub callees: &'a Callees,
}

/// The constant that every `return` of the function gives.
pub fn only_result(body: &Function) -> Option<u64> {
    let mut results = returned(body);
    match results.next()? {
        first @ Operand::Int(number) if results.all(|other| other == first) => Some(number),
        _ => None,
    }
}

impl Callees {
    pub fn new(
        body: &Function,
        worth: impl Fn(BlockId) -> Worth,
        result_of: impl Fn(SymbolId) -> Option<u64>,
    ) -> Self {
        let fixed =
            body.direct_calls().filter_map(|(call, callee)| Some((call, result_of(callee)?)));
        Self { worths: body.blocks.ids().map(worth).collect(), fixed: fixed.collect() }
    }
}

impl Walker<'_> {
    /// The edges at which the function's result is chosen, each with that result if it is a constant.
    pub fn choices_of_result(&self) -> Vec<((BlockId, BlockId), Option<u64>)> {
        let mut pending = Vec::from_iter(returned(self.body).filter_map(Operand::value));
        let mut seen = FxHashSet::default();
        let mut edges = Vec::new();
        while let Some(phi) = pending.pop() {
            let Op::Phi(incoming) = self.body.op(phi) else { continue };
            if !seen.insert(phi) {
                continue;
            }
            for &(from, operand) in incoming.iter().filter(|edge| edge.1 != Operand::Undefined) {
                match self.body.definition(operand) {
                    Some(Op::Phi(_)) => pending.extend(operand.value()),
                    _ => edges.push(((from, self.body.block_of(phi)), self.value_of(operand, &[]))),
                }
            }
        }
        edges
    }

    pub fn follow_edge(&self, from: BlockId, to: BlockId) -> Way {
        self.follow(from, to, Known::new(), Way::To(to)).way
    }

    /// Where the function goes once the call has returned that constant.
    pub fn follow_result(&self, call: ValueId, result: u64) -> End {
        let block = self.body.block_of(call);
        let mut known = Known::from_slice(&[(call, result)]);
        self.fold(block, block, call.0 + 1, &mut known);
        let mut way = Way::To(block);
        match self.leave(block, &known, &mut way) {
            Ok(next) => self.follow(block, next, known, way),
            Err(end) => end,
        }
    }

    fn follow(&self, mut from: BlockId, mut to: BlockId, mut known: Known, mut way: Way) -> End {
        for _ in 0..LONGEST_WAY {
            let innermost = self.shape.innermost[to];
            if to <= from {
                if matches!(way, Way::To(last) if last == to) {
                    way = innermost.map_or(Way::Fails, Way::Round);
                }
                break;
            }
            self.fold(from, to, self.body.blocks[to].start, &mut known);
            let is_header = innermost.is_some_and(|id| self.shape.loops[id].header == to);
            let Worth { is_last, distance, .. } = self.callees.worths[to];
            if is_header || known.is_empty() || is_last || distance.is_some() {
                break;
            }
            match self.leave(to, &known, &mut way) {
                Ok(next) => (from, to) = (to, next),
                Err(end) => return end,
            }
        }
        End { way, result: None }
    }

    /// The next block, if the constants decide it. `way` keeps the last branch that they have decided.
    fn leave(&self, block: BlockId, known: &Known, way: &mut Way) -> Result<BlockId, End> {
        match self.body.blocks[block].terminator {
            Terminator::Jump(next) | Terminator::Invoke { normal: next, .. } => Ok(next),
            Terminator::Return(ref values) => {
                let result = values.first().and_then(|&value| self.value_of(value, known));
                let fails = match (result, self.body.returns.first()) {
                    (Some(result), Some(Type::Pointer)) => result == 0,
                    (Some(result), Some(&Type::Int(bits @ 32..))) => sign_extend(result, bits) < 0,
                    _ => false,
                };
                Err(End { way: if fails { Way::Fails } else { *way }, result })
            }
            ref terminator => {
                let chosen = terminator.condition().and_then(|on| self.value_of(on, known));
                let next = successor(terminator, chosen.ok_or(End { way: *way, result: None })?);
                *way = Way::To(next);
                Ok(next)
            }
        }
    }

    /// Adds the constants of a block that is entered from `from`, starting at its instruction `first`.
    fn fold(&self, from: BlockId, block: BlockId, first: u32, known: &mut Known) {
        for value in (first..self.body.blocks[block].end).map(ValueId) {
            if let Some(constant) = self.constant_of(value, from, known) {
                known.push((value, constant));
            }
        }
    }

    pub fn value_of(&self, operand: Operand, known: &[(ValueId, u64)]) -> Option<u64> {
        match operand {
            Operand::Int(number) => Some(number),
            Operand::Value(value) => {
                let own = known.iter().find(|each| each.0 == value).map(|each| each.1);
                own.or_else(|| self.callees.fixed.get(&value).copied())
            }
            _ => None,
        }
    }

    fn constant_of(&self, value: ValueId, from: BlockId, known: &Known) -> Option<u64> {
        let get = |operand| self.value_of(operand, known);
        let bits = self.body.insts[value].ty.bits();
        match *self.body.op(value) {
            Op::Phi(ref incoming) => get(incoming.iter().find(|edge| edge.0 == from)?.1),
            Op::Compare { op, left, right, ty } => {
                Some(holds(op, get(left)?, get(right)?, ty.bits()).into())
            }
            Op::Binary { op, left, right } => {
                Some(truncated(arith(op).apply(get(left)?, get(right)?, bits), bits))
            }
            Op::Cast { op, value, from } => {
                Some(resized(get(value)?, from.bits(), bits, op == CastOp::Signed))
            }
            _ => None,
        }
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
