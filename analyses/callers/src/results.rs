//! How a function says that it has succeeded. C has two customs, and its first way out tells which it keeps:
//!
//! ```c
//! int start(struct server *s) { if (!s) return -1; ...; return 0; }   // zero is success
//! int start(struct server *s) { if (!s) return 0; ...; return 1; }    // zero is failure
//! ```

use canary_ir::{BlockId, Function, Op, Operand, Terminator, Type};
use rustc_hash::FxHashSet;

/// `None` if it returns no number.
pub fn is_zero_on_success(body: &Function) -> Option<bool> {
    match body.returns[..] {
        [Type::Int(1)] => Some(false),
        [Type::Int(_)] => {
            let results = Vec::from_iter(ways_out(body).into_iter().map(|way| way.1));
            let is_truth = results.iter().all(|result| !matches!(result, Operand::Int(2..)));
            let fails_with_zero = results.first() == Some(&Operand::Int(0))
                && results.iter().any(|&result| result != Operand::Int(0));
            Some(!(is_truth && fails_with_zero))
        }
        _ => None,
    }
}

/// Each result with the block that chooses it, in the order of those.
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
    ways.sort();
    ways
}
