//! The hooks of an enforced run: one around each step, and one around each call that leads to a step.
//!
//! The second kind keeps a hash of the call stack, by which the runtime tells where a step is. They are added
//! before any optimisation, which may then inline and copy the code as it likes (3.4.1.4 of the thesis).

use std::collections::BTreeSet;
use std::iter::successors;

use canary_models::Library;
use canary_runtime::format::*;
use canary_runtime::{Hook, order};

use super::calls::{Callees, argument};
use super::{go_after, intrinsic, is_pointer};
use crate::debug::file_path;
use crate::llvm::{Editor, Metadata, Module, Opcode, Ordering, Value, ValueKind};

fn is_atomic(instruction: Value<'_>) -> bool {
    match instruction.opcode() {
        Some(Opcode::LLVMLoad | Opcode::LLVMStore) => {
            instruction.ordering() != Ordering::LLVMAtomicOrderingNotAtomic
        }
        opcode => matches!(opcode, Some(Opcode::LLVMAtomicCmpXchg | Opcode::LLVMAtomicRMW)),
    }
}

fn is_call(instruction: Value<'_>) -> bool {
    matches!(instruction.opcode(), Some(Opcode::LLVMCall | Opcode::LLVMInvoke))
        && intrinsic(instruction).is_none()
}

/// The lines and columns of the instruction and of the calls that it is inlined at, the outermost first. Those in
/// the standard library are left out.
fn own_places(instruction: Value<'_>) -> Vec<(u32, u32)> {
    let first = instruction.debug_location().and_then(Metadata::position);
    let chain = Vec::from_iter(successors(first, |&(.., inlined_at)| inlined_at?.position()));
    let is_own = |scope| !file_path(scope).is_some_and(|file| Library::get().has_file(&file));
    chain
        .into_iter()
        .rev()
        .filter(|each| is_own(each.2))
        .map(|(line, column, ..)| (line, column))
        .collect()
}

pub(super) fn add_hooks(module: &Module, callees: &Callees<'_>, calls: &BTreeSet<(u32, u32)>) {
    let editor = Editor::new(module);
    for function in Vec::from_iter(module.defined_functions()) {
        let blocks = successors(Some(function.entry_block()), |block| block.next_block());
        let instructions = Vec::from_iter(blocks.flat_map(|block| block.instructions()));
        let mut entered = None;
        for &instruction in instructions.iter().filter(|&&each| is_call(each) || is_atomic(each)) {
            let places = own_places(instruction);
            if !places.is_empty() && places.iter().all(|place| calls.contains(place)) {
                let outer = *entered.get_or_insert_with(|| {
                    editor.go_before(
                        function.entry_block().instructions().next().expect("it has a terminator"),
                        instruction,
                    );
                    editor.call_hook(Hook::OwnContext.symbol(), editor.null(), 0, editor.number(0))
                });
                keep_context(&editor, instruction, outer, &places);
            }
            around_step(&editor, callees, instruction);
        }
    }
}

/// `outer` is the context that the function was called in.
fn keep_context<'m>(
    editor: &Editor<'m>,
    instruction: Value<'m>,
    outer: Value<'m>,
    places: &[(u32, u32)],
) {
    let set =
        |context, place| editor.call_hook(Hook::Context.symbol(), editor.null(), place, context);
    editor.go_before(instruction, instruction);
    places.iter().fold(outer, |context, &(line, column)| set(context, order::place(line, column)));
    go_after(editor, instruction);
    set(outer, 0);
}

fn around_step<'m>(editor: &Editor<'m>, callees: &Callees<'_>, instruction: Value<'m>) {
    editor.go_before(instruction, instruction);
    let (number, object, count) = if is_atomic(instruction) {
        (STEP_ATOMIC, editor.null(), None)
    } else {
        let callee = Some(instruction.callee())
            .filter(|callee| callee.kind() == ValueKind::LLVMFunctionValueKind);
        let Some(step) = callee.and_then(|callee| callees.get(callee).step) else { return };
        let Some(object) = argument(instruction, step.object).filter(|&object| is_pointer(object))
        else {
            return;
        };
        (
            step.number,
            object,
            step.count.and_then(|count| editor.to_word(argument(instruction, count)?)),
        )
    };
    editor.call_hook(Hook::Step.symbol(), object, number, count.unwrap_or(editor.number(0)));
    go_after(editor, instruction);
    editor.call_hook(Hook::Stepped.symbol(), editor.null(), 0, editor.number(0));
}
