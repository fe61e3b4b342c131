//! How a function says that it has succeeded. C has two customs:
//!
//! ```c
//! int start(struct server *s) { if (!s) return -1; ...; return 0; }   // zero is success
//! int start(struct server *s) { if (!s) return 0; ...; return 1; }    // zero is failure
//! ```
//!
//! A function that returns no number but 0 and 1 may keep either. Its way out for success is then the one behind the most
//! tests, on which it undoes the least.

use std::cmp::Reverse;

use canary_ir::{BlockId, CompareOp, Function, Op, Operand, SymbolId, Terminator, Type};
use canary_models::Returns;
use canary_pointers::code::Code;
use rustc_hash::FxHashSet;

use crate::effects::Effects;

/// `None` if it returns no number.
pub fn is_zero_on_success(code: &Code<'_>, effects: &Effects, function: SymbolId) -> Option<bool> {
    let (body, shape) = (code.function(function), code.shape(function));
    let [Type::Int(bits)] = body.returns[..] else { return None };
    let ways = ways_out(body);
    let has = |is_meant: fn(Operand) -> bool| ways.iter().any(|way| is_meant(way.1));
    if bits == 1
        || has(|result| matches!(result, Operand::Int(2..)))
        || !has(|result| result == Operand::Int(0))
    {
        return Some(bits > 1 && !ways.iter().all(|way| is_truth(body, way.1)));
    }
    let undoes = |block: &BlockId| {
        let mut calls = body.blocks[*block].values().map(|value| body.op(value));
        calls.any(|op| matches!(*op, Op::Call { callee: Operand::Symbol(callee, _), .. } if effects.of(callee).undoes))
    };
    let merit = |way: &&(BlockId, Operand)| {
        let above =
            Vec::from_iter(shape.dominators(way.0).filter(|&block| block != way.0).chain([way.0]));
        let tests =
            above.iter().filter(|&&block| body.blocks[block].terminator.condition().is_some());
        let follows_success = matches!(shape.predecessors[way.0][..], [test] if side_of_success(code, body, test) == Some(way.0));
        (
            tests.count(),
            follows_success,
            Reverse(above.iter().filter(|block| undoes(block)).count()),
            way.0,
        )
    };
    Some(ways.iter().max_by_key(merit)?.1 == Operand::Int(0))
}

/// Whether it is 1, or the result of a comparison.
fn is_truth(body: &Function, result: Operand) -> bool {
    result == Operand::Int(1)
        || matches!(body.definition(result), Some(Op::Cast { from: Type::Int(1), .. }))
}

/// For a test of what a function such as `pthread_create` has returned, where it goes if all is well.
fn side_of_success(code: &Code<'_>, body: &Function, test: BlockId) -> Option<BlockId> {
    let Terminator::Branch { condition, then, otherwise } = body.blocks[test].terminator else {
        return None;
    };
    let &Op::Compare { op, left, right: Operand::Int(0), .. } = body.definition(condition)? else {
        return None;
    };
    let &Op::Call { callee: Operand::Symbol(callee, _), .. } = body.definition(left)? else {
        return None;
    };
    match (code.model(callee)?.returns, op) {
        (Returns::Value(0), CompareOp::Eq) => Some(then),
        (Returns::Value(0), CompareOp::Ne) => Some(otherwise),
        _ => None,
    }
}

/// Each result, with the block that chooses it.
fn ways_out(body: &Function) -> Vec<(BlockId, Operand)> {
    let mut pending =
        Vec::from_iter(body.blocks.iter().filter_map(|(id, block)| match &block.terminator {
            Terminator::Return(values) => Some((id, *values.first()?)),
            _ => None,
        }));
    let (mut ways, mut seen) = (Vec::new(), FxHashSet::default());
    while let Some((block, result)) = pending.pop() {
        match body.definition(result) {
            Some(Op::Phi(incoming)) if seen.insert(result) => pending.extend(incoming),
            Some(Op::Phi(_)) => {}
            _ if result == Operand::Undefined => {}
            _ => ways.push((block, result)),
        }
    }
    ways
}
