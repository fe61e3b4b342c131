//! The hooks of loads, stores, atomics, copies and fills.

use canary_runtime::Hook;
use canary_runtime::format::*;

use super::{Body, is_pointer};
use crate::assembly::MemoryOperands;
use crate::llvm::{Opcode, Ordering, TypeKind, UpdateOp, Value};

/// A kind has 16 bits for the size.
const LARGEST_ACCESS: u64 = 0xffff;

fn is_compared_with_null(pointer: Value<'_>) -> bool {
    let has_null = |test: Value<'_>| (0..2).any(|index| is_zero(test.operand(index)));
    pointer.users().any(|user| user.opcode() == Some(Opcode::LLVMICmp) && has_null(user))
}

fn is_zero(value: Value<'_>) -> bool {
    value.integer() == Some(0)
        || value.kind() == crate::llvm::ValueKind::LLVMConstantPointerNullValueKind
}

impl<'m> Body<'_, 'm> {
    pub(super) fn access(&self, instruction: Value<'m>) {
        let operand = |index| instruction.operand(index);
        // `moved` is what is loaded or stored. Of an update that computes, only its type is known.
        let (op, address, moved, is_stored) = match instruction.opcode() {
            Some(Opcode::LLVMLoad) => (OP_READ, operand(0), instruction, false),
            Some(Opcode::LLVMStore) => (OP_WRITE, operand(1), operand(0), true),
            Some(Opcode::LLVMAtomicCmpXchg) => (OP_UPDATE, operand(0), operand(2), true),
            Some(Opcode::LLVMAtomicRMW) => {
                let swaps = instruction.update_op() == UpdateOp::LLVMAtomicRMWBinOpXchg;
                (OP_UPDATE, operand(0), operand(1), swaps)
            }
            _ => return,
        };
        let size = self.module.size_of(moved.ty()).min(LARGEST_ACCESS) as u32;
        if size == 0 || !self.may_be_shared(address) {
            return;
        }
        let is_atomic = instruction.ordering() != Ordering::LLVMAtomicOrderingNotAtomic;
        // clang moves an atomic pointer as an integer.
        let is_word = size == 8 && moved.ty().kind() == TypeKind::LLVMIntegerTypeKind;
        let moves_pointer =
            is_pointer(moved) || (is_atomic && is_word && (is_stored || op == OP_READ));
        let is_polled = is_atomic || (op == OP_READ && instruction.is_volatile());
        let flags = [
            (is_polled, IS_POLLED),
            (is_atomic, IS_ATOMIC),
            (moves_pointer, IS_POINTER),
            (moves_pointer && op == OP_READ && is_compared_with_null(moved), IS_TESTED),
        ];
        let flags: u32 = flags.iter().filter(|flag| flag.0).map(|flag| flag.1).sum();
        let kind = op | flags | size << SIZE_SHIFT;
        if is_polled || (moves_pointer && is_stored) {
            let stored = if moves_pointer && is_stored { self.editor.to_word(moved) } else { None };
            self.hook(Hook::Move, address, kind, stored.or(Some(self.editor.number(UNKNOWN))));
        } else {
            self.hook(
                if moves_pointer { Hook::LoadPointer } else { Hook::Access },
                address,
                kind,
                None,
            );
        }
    }

    /// Each operand in memory is taken for an atomic, which assembly mostly has it for.
    pub(super) fn assembly(&self, call: Value<'m>) {
        let MemoryOperands { mut read, written } = MemoryOperands::of(call);
        // What it both reads and writes is given twice.
        read.retain(|&index| {
            written.iter().all(|&other| call.operand(other) != call.operand(index))
        });
        let reads = read.into_iter().map(|index| (index, OP_READ));
        for (index, op) in reads.chain(written.into_iter().map(|index| (index, OP_UPDATE))) {
            let address = call.operand(index);
            let size = call.argument_element(index).map_or(0, |ty| self.module.size_of(ty));
            if size > 0 && self.may_be_shared(address) {
                let size = size.min(LARGEST_ACCESS) as u32;
                let kind = op | IS_ATOMIC | IS_POLLED | IS_ASSEMBLY | size << SIZE_SHIFT;
                self.hook(Hook::Move, address, kind, Some(self.editor.number(UNKNOWN)));
            }
        }
    }

    pub(super) fn copy(&self, to: Value<'m>, from: Value<'m>, length: Value<'m>) {
        self.range(from, OP_READ, length);
        self.range(to, OP_WRITE, length);
    }

    /// A fill with zeros makes null pointers.
    pub(super) fn fill(&self, to: Value<'m>, byte: Option<Value<'m>>, length: Value<'m>) {
        self.range(
            to,
            if byte.is_none_or(is_zero) { OP_WRITE | IS_POINTER } else { OP_WRITE },
            length,
        );
    }

    fn range(&self, address: Value<'m>, kind: u32, length: Value<'m>) {
        if self.may_be_shared(address) {
            self.hook(Hook::Range, address, kind, self.editor.to_word(length));
        }
    }
}
