//! Undoes the loads that `sroa` has speculated, which would race where the program does not.
//!
//! To keep `local` in a register, `sroa` turns `*(ready ? &shared : &local)` into a load of `shared` on
//! every path, and a choice between the values. Here that load gets a choice of address again:
//!
//! ```text
//! value = load(ready ? &shared : &zero)   // `zero` is a new constant, and that value is never used
//! ```

use std::iter::successors;

use crate::llvm::{Editor, Module, Opcode, Value};

/// What `sroa` puts in the name of such a load.
const MARK: &str = ".sroa.speculate.load";

pub fn undo<'m>(module: &'m Module, functions: impl Iterator<Item = Value<'m>>) {
    let editor = Editor::new(module);
    for function in functions {
        for block in successors(Some(function.entry_block()), |block| block.next_block()) {
            let is_speculated = |each: &Value<'_>| {
                each.opcode() == Some(Opcode::LLVMLoad) && each.name().contains(MARK)
            };
            for load in Vec::from_iter(block.instructions().filter(is_speculated)) {
                if let Some((condition, is_needed_if)) = need(load, block.terminator()) {
                    editor.load_only_if(load, condition, is_needed_if);
                }
            }
        }
    }
}

/// A condition, and what it is where the value of the load is used.
fn need<'m>(load: Value<'m>, terminator: Value<'m>) -> Option<(Value<'m>, bool)> {
    let [user] = Vec::from_iter(load.users())[..] else { return None };
    let (condition, sides) = match (user.opcode()?, terminator.opcode()?) {
        (Opcode::LLVMSelect, _) => (user.operand(0), [1, 2].map(|side| user.operand(side) == load)),
        (Opcode::LLVMPHI, Opcode::LLVMBr) if terminator.successor_count() == 2 => {
            let has_user =
                |side| terminator.successor(side).instructions().any(|each| each == user);
            (terminator.condition(), [0, 1].map(has_user))
        }
        _ => return None,
    };
    let mut later = successors(Some(load), |each| each.next_instruction());
    let is_known = condition.ty().kind() == crate::llvm::TypeKind::LLVMIntegerTypeKind
        && !later.any(|each| each == condition);
    (is_known && sides[0] != sides[1]).then_some((condition, sides[0]))
}
