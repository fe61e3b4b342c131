//! The numbers that a function can return, where all of them are constants.
//!
//! ```c
//! int flush(void) { if (is_dirty()) write_all(); return 0; }   // its stub cannot fail
//! int parse(void) { return is_valid() ? flush() : -2; }        // its stub gives -2 to 0
//! ```
//!
//! Only the least and the most are kept, so a stub of `parse` may also give -1.

use canary_ir::{Function, Op, Operand, SymbolId, Terminator, Type};
use canary_pointers::code::Code;
use canary_solve::sign_extend;
use rustc_hash::FxHashSet;

/// The least and the most, as signed numbers. `None` if the function may return any other value, or never returns.
pub fn range_of_result(code: &Code<'_>, function: SymbolId) -> Option<[i64; 2]> {
    let &[Type::Int(bits)] = &code.body(function)?.returns[..] else { return None };
    let mut pending = Vec::from_iter(returned(code.body(function)?).map(|value| (function, value)));
    let (mut seen, mut numbers) = (FxHashSet::default(), Vec::new());
    while let Some((function, operand)) = pending.pop() {
        if let Operand::Int(number) = operand {
            numbers.push(sign_extend(number, bits));
        } else if seen.insert((function, operand)) {
            match *code.function(function).definition(operand)? {
                Op::Phi(ref incoming) => {
                    pending.extend(incoming.iter().map(|edge| (function, edge.1)))
                }
                Op::Select { then, otherwise, .. } => {
                    pending.extend([(function, then), (function, otherwise)])
                }
                Op::Call { callee: Operand::Symbol(callee, 0), .. } => {
                    pending.extend(returned(code.body(callee)?).map(|value| (callee, value)))
                }
                _ => return None,
            }
        }
    }
    Some([*numbers.iter().min()?, *numbers.iter().max()?])
}

/// The first register of each `return`.
pub fn returned(body: &Function) -> impl Iterator<Item = Operand> {
    body.blocks.values().iter().filter_map(|block| match &block.terminator {
        Terminator::Return(values) => values.first().copied(),
        _ => None,
    })
}
