//! The hooks at the start and the end of each variable whose address escapes.

use canary_runtime::Hook;
use canary_runtime::format::OP_ALLOCATE;
use llvm_sys::LLVMTailCallKind;

use super::{Body, intrinsic, is_pointer};
use crate::llvm::{Editor, MetadataKind, Module, Opcode, TypeKind, Value};

/// The runtime poisons memory in steps of this many bytes.
const GRANULE: u32 = 8;

/// Whether anything is done with the address but to load and store through it.
pub fn escapes(address: Value<'_>) -> bool {
    address.users().any(|user| match user.opcode() {
        Some(Opcode::LLVMLoad | Opcode::LLVMICmp) => false,
        Some(Opcode::LLVMStore) => user.operand(0) == address,
        Some(Opcode::LLVMGetElementPtr) => escapes(user),
        _ => !intrinsic(user).is_some_and(|name| {
            ["lifetime.", "mem", "va_"].iter().any(|start| name.starts_with(start))
        }),
    })
}

/// Adds a gap after each variable that may hold an array. A pointer past its end may be passed on, and
/// must not be taken for one to the next variable.
pub fn pad<'m>(module: &'m Module, editor: &Editor<'m>, function: Value<'m>) {
    for variable in Vec::from_iter(function.entry_block().instructions()) {
        let is_single = variable.opcode() == Some(Opcode::LLVMAlloca)
            && variable.operand(0).integer() == Some(1);
        let ty = (is_single && is_pointer(variable)).then(|| variable.allocated_type());
        if let Some(ty) = ty.filter(|ty| {
            matches!(ty.kind(), TypeKind::LLVMArrayTypeKind | TypeKind::LLVMStructTypeKind)
        }) && ty.has_fixed_size()
            && escapes(variable)
        {
            editor.resize(variable, module.size_of(ty) + 1);
        }
    }
}

fn markers<'m>(variable: Value<'m>, name: &str) -> Vec<Value<'m>> {
    variable
        .users()
        .filter(|&user| intrinsic(user).is_some_and(|own| own.starts_with(name)))
        .collect()
}

/// Whether the marker starts a variable of the function's outermost block.
fn is_outermost(marker: Value<'_>) -> bool {
    marker.debug_location().and_then(|at| at.position()).is_some_and(|(_, _, scope, inlined)| {
        inlined.is_none() && matches!(scope.kind(), MetadataKind::LLVMDISubprogramMetadataKind)
    })
}

impl<'m> Body<'_, 'm> {
    pub(super) fn scopes(&self) {
        let is_variable = |each: &&Value<'m>| each.opcode() == Some(Opcode::LLVMAlloca);
        let Some(&first) = self.instructions.iter().find(|each| !is_variable(each)) else { return };
        // Nothing may come between such a call and its return.
        let must_jump = |call: Value<'m>| {
            call.opcode() == Some(Opcode::LLVMCall)
                && call.tail_call_kind() == LLVMTailCallKind::LLVMTailCallKindMustTail
        };
        let returns = self.instructions.iter().copied().filter(|each| {
            each.opcode() == Some(Opcode::LLVMRet)
                && !each.previous_instruction().is_some_and(must_jump)
        });
        let returns = Vec::from_iter(returns);
        let entry = Vec::from_iter(self.function.entry_block().instructions());
        for &variable in self.instructions.iter().filter(|each| self.escaping.contains(each)) {
            let is_fixed = entry.contains(&variable) && variable.operand(0).integer().is_some();
            self.variable(variable, if is_fixed { &returns } else { &[] });
        }
        // A parameter that is passed in memory lies where variables of earlier calls have ended.
        for index in 0..self.function.parameter_count() {
            if let Some(ty) = self.function.parameter_type(index, "byval") {
                self.editor.go_before(first, first);
                let size = self.editor.number(self.module.size_of(ty));
                self.hook(Hook::ScopeStart, self.function.parameter(index), 0, Some(size));
            }
        }
    }

    /// Without markers, it lasts from where it is made until `returns`.
    fn variable(&self, variable: Value<'m>, returns: &[Value<'m>]) {
        self.editor.align_at_least(variable, GRANULE);
        let (starts, mut ends) =
            (markers(variable, "lifetime.start"), markers(variable, "lifetime.end"));
        if starts.is_empty() {
            ends = returns.to_vec();
        }
        // The process ends with `main`, so no thread outlives its variables.
        if self.function.name() == "main" && starts.iter().all(|&start| is_outermost(start)) {
            ends.clear();
        }
        let size = || {
            let count = self.editor.to_word(variable.operand(0))?;
            Some(self.editor.times(count, self.module.size_of(variable.allocated_type())))
        };
        for start in if starts.is_empty() { vec![variable] } else { starts } {
            let next = start.next_instruction().expect("a block ends in a terminator");
            self.editor.go_before(next, start);
            self.hook(Hook::ScopeStart, variable, OP_ALLOCATE, size());
        }
        for end in ends {
            self.editor.go_before(end, end);
            self.hook(Hook::ScopeEnd, variable, 0, size());
        }
    }
}
