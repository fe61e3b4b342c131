//! An ifunc is a function whose body the dynamic linker chooses, by calling a resolver.
//!
//! ```c
//! __attribute__((target_clones("avx2", "default"))) long sum(const int *numbers);
//! ```
//!
//! The bodies do the same on different processors, so the ifunc is lifted as an alias of one of them.

use canary_ir::SymbolId;

use crate::body::reverse_postorder;
use crate::llvm::{Opcode, Value, ValueKind};
use crate::unit::Unit;

impl<'m> Unit<'m> {
    /// The last function whose address the resolver takes.
    pub fn resolved(&self, ifunc: Value<'m>) -> Option<SymbolId> {
        let resolver = Some(ifunc.resolver())
            .filter(|it| it.kind() == ValueKind::LLVMFunctionValueKind && !it.is_declaration())?;
        let instructions = reverse_postorder(resolver.entry_block())
            .into_iter()
            .flat_map(|block| block.instructions());
        let operands = instructions
            .filter(|instruction| instruction.opcode() != Some(Opcode::LLVMCall))
            .flat_map(|instruction| {
                (0..instruction.operand_count()).map(move |index| instruction.operand(index))
            });
        let chosen =
            operands.filter(|operand| operand.kind() == ValueKind::LLVMFunctionValueKind).last()?;
        self.symbols.get(&chosen).copied()
    }
}
