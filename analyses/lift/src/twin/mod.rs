//! Compiles a unit for a twin: the same code, with a call of the runtime before each operation that
//! another thread may have a part in.
//!
//! Small functions are inlined first and variables are promoted to registers, so that most of what
//! C++ and Rust do through their standard libraries needs no hook. No pass that runs merges
//! accesses to memory that another thread could reach, or drops any but a load whose value is unused.
//! So this keeps both of its loads:
//!
//! ```c
//! if (shared->queue) shared->queue->length++;
//! ```
//!
//! Constants get no hooks, and nor do variables whose address never leaves their function. Calls of
//! libraries get the hooks that their models ask for. Inline assembly gets those of its operands in memory.

mod accesses;
mod calls;
pub mod operations;
mod scopes;
mod steps;

use std::collections::{BTreeMap, BTreeSet};
use std::iter::successors;

use canary_models::{Argument, Models};
use canary_runtime::Hook;
use rustc_hash::FxHashSet;
use serde::Serialize;

use crate::llvm::{Editor, Module, Opcode, TypeKind, Value, ValueKind};
use crate::{Error, Origin, library, speculation};
use calls::Callees;

const PASSES: &str = "default<O0>,function(TIDY),cgscc(inline,function(TIDY)),elim-avail-extern,\
                      globaldce";

/// What a unit cannot tell of the functions that the program's other units define.
#[derive(Default, Serialize)]
pub struct Own {
    /// By their symbols and their lines, with the argument that each frees.
    pub deallocators: BTreeMap<(String, u32), Argument>,
    /// Those that have a built-in model too, as libuv's have. Their bodies get the hooks, and not their calls.
    pub modelled: BTreeSet<String>,
    /// For an enforced run, the line and the column of each call that leads to a step. The twin then has only the hooks of [`steps`].
    pub ordered: Option<BTreeSet<(u32, u32)>>,
}

/// Gives a relocatable object.
pub fn compile(bytes: &[u8], models: &Models, own: &Own) -> Result<Vec<u8>, Error> {
    // The hooks of accesses take most of a twin's time, however it is compiled.
    instrument(bytes, models, own)?.compile(own.ordered.is_some()).map_err(Error::Compile)
}

fn instrument(bytes: &[u8], models: &Models, own: &Own) -> Result<Module, Error> {
    let module = Module::parse(bytes).map_err(|message| crate::explain(bytes, &message))?;
    let known = BTreeSet::from_iter(models.names().map(str::to_owned));
    let callees =
        Callees::new(&module, &library::roles(&module, &known, Origin::Compiler), models, own);
    if let Some(calls) = &own.ordered {
        module.run_passes("function(break-crit-edges)").map_err(Error::Invalid)?;
        steps::add_hooks(&module, &callees, calls);
        split_sections(&module, &Editor::new(&module));
        return Ok(module);
    }
    for function in module.functions().filter(|function| !function.is_declaration()) {
        module.keep_null_accesses(function);
        if callees.needs_its_calls(function) {
            module.allow_passes(function, false);
        }
    }
    module.run_passes(&PASSES.replace("TIDY", library::TIDY)).map_err(Error::Invalid)?;
    speculation::undo(&module, module.defined_functions());
    module.run_passes("function(break-crit-edges)").map_err(Error::Invalid)?;
    // The resolver of an ifunc runs before the runtime has started.
    let resolvers = FxHashSet::from_iter(module.ifuncs().map(|ifunc| ifunc.resolver()));
    let editor = Editor::new(&module);
    for function in Vec::from_iter(module.functions().filter(|each| !each.is_declaration())) {
        if !resolvers.contains(&function) && !function.has_attribute("naked") {
            editor.set_attribute(function, "frame-pointer", "all");
            editor.set_attribute(function, "disable-tail-calls", "true");
            scopes::pad(&module, &editor, function);
            Body::new(&module, &editor, &callees, function).instrument();
        }
    }
    split_sections(&module, &editor);
    drop(editor);
    Ok(module)
}

/// A build may count on its linker to drop what is unused, since that names symbols which are nowhere.
/// So each function gets a section of its own, and so does each variable that may name one. Jump
/// tables would all share a section, and keep their functions.
fn split_sections<'m>(module: &'m Module, editor: &Editor<'m>) {
    for (function, number) in module.functions().filter(|each| !each.is_declaration()).zip(0..) {
        editor.set_section(function, &format!(".text.{number}"));
        editor.set_attribute(function, "no-jump-tables", "true");
    }
    let may_name_symbols = |global: &Value<'_>| {
        let is_data = |value: Value<'_>| {
            value.is_null() || value.kind() == ValueKind::LLVMConstantDataArrayValueKind
        };
        !global.is_thread_local()
            && !global.name().starts_with("llvm.")
            && global.initializer().is_some_and(|value| !is_data(value))
    };
    for (global, number) in module.globals().filter(may_name_symbols).zip(0..) {
        let group = if global.is_constant_global() { ".data.rel.ro" } else { ".data" };
        editor.set_section(global, &format!("{group}.{number}"));
    }
}

/// One function, while it gets its hooks.
struct Body<'a, 'm> {
    module: &'m Module,
    editor: &'a Editor<'m>,
    callees: &'a Callees<'a>,
    function: Value<'m>,
    /// As they were before any hook.
    instructions: Vec<Value<'m>>,
    /// The variables whose address leaves the function.
    escaping: FxHashSet<Value<'m>>,
}

impl<'a, 'm> Body<'a, 'm> {
    fn new(
        module: &'m Module,
        editor: &'a Editor<'m>,
        callees: &'a Callees<'a>,
        function: Value<'m>,
    ) -> Self {
        let blocks = successors(Some(function.entry_block()), |block| block.next_block());
        let instructions = Vec::from_iter(blocks.flat_map(|block| block.instructions()));
        let variables =
            instructions.iter().filter(|each| each.opcode() == Some(Opcode::LLVMAlloca));
        let escaping = variables.copied().filter(|&each| scopes::escapes(each)).collect();
        Self { module, editor, callees, function, instructions, escaping }
    }

    fn instrument(&self) {
        self.scopes();
        for &instruction in &self.instructions {
            self.editor.go_before(instruction, instruction);
            match instruction.opcode() {
                Some(Opcode::LLVMCall | Opcode::LLVMInvoke) => self.call(instruction),
                Some(Opcode::LLVMAtomicCmpXchg | Opcode::LLVMAtomicRMW)
                    if self.lock_update(instruction) => {}
                _ => self.access(instruction),
            }
        }
    }

    /// Whether another thread may write or free what the value points at, or it may be a bad pointer.
    fn may_be_shared(&self, address: Value<'m>) -> bool {
        if !is_pointer(address) {
            return false;
        }
        let base = base_of(address);
        match base.kind() {
            ValueKind::LLVMGlobalVariableValueKind => !base.is_constant_global(),
            ValueKind::LLVMInstructionValueKind if base.opcode() == Some(Opcode::LLVMAlloca) => {
                self.escaping.contains(&base)
            }
            ValueKind::LLVMInstructionValueKind | ValueKind::LLVMArgumentValueKind => true,
            ValueKind::LLVMGlobalAliasValueKind => true,
            _ => false,
        }
    }

    /// `word` is zero by default.
    fn hook(&self, hook: Hook, address: Value<'m>, kind: u32, word: Option<Value<'m>>) {
        let word = word.unwrap_or_else(|| self.editor.number(0));
        self.editor.call_hook(hook.symbol(), address, kind, word);
    }
}

/// No edge is critical, so only an invoke leads to the block that it goes on in.
fn go_after<'m>(editor: &Editor<'m>, call: Value<'m>) {
    let next = match call.opcode() {
        Some(Opcode::LLVMInvoke) => {
            call.successor(0).instructions().find(|each| each.opcode() != Some(Opcode::LLVMPHI))
        }
        _ => call.next_instruction(),
    };
    editor.go_before(next.expect("a block ends in a terminator"), call);
}

fn is_pointer(value: Value<'_>) -> bool {
    value.ty().kind() == TypeKind::LLVMPointerTypeKind && value.ty().address_space() == 0
}

fn base_of(mut address: Value<'_>) -> Value<'_> {
    while address.opcode() == Some(Opcode::LLVMGetElementPtr) {
        address = address.operand(0);
    }
    address
}

/// The name of the intrinsic that the instruction calls, after `llvm.`.
fn intrinsic(instruction: Value<'_>) -> Option<String> {
    let is_call = instruction.opcode() == Some(Opcode::LLVMCall);
    is_call.then(|| instruction.callee().name())?.strip_prefix("llvm.").map(str::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The hooks that `f` calls, in their order.
    fn hooks_of(text: &str) -> Vec<String> {
        let module = instrument(text.as_bytes(), &Models::built_in(), &Own::default()).unwrap();
        module.verify().unwrap();
        let function = module.functions().find(|each| each.name() == "f").unwrap();
        let blocks = successors(Some(function.entry_block()), |block| block.next_block());
        let calls = blocks.flat_map(|block| block.instructions());
        let calls = calls.filter(|each| each.opcode() == Some(Opcode::LLVMCall));
        calls
            .filter_map(|call| Some(call.callee().name().strip_prefix("canary_")?.to_owned()))
            .collect()
    }

    #[test]
    fn both_loads_of_one_pointer_stay() {
        let text = "@g = global ptr null
            define void @f() {
              %a = load ptr, ptr @g
              %set = icmp ne ptr %a, null
              br i1 %set, label %use, label %end
            use:
              %b = load ptr, ptr @g
              store i32 1, ptr %b
              br label %end
            end:
              ret void
            }";
        assert_eq!(hooks_of(text), ["load_pointer", "load_pointer", "access"]);
    }

    #[test]
    fn a_variable_has_hooks_only_if_its_address_escapes() {
        let text = |line: &str| {
            format!(
                "declare void @other(ptr)
                define void @f(i64 %i) {{
                  %array = alloca [8 x i32]
                  %at = getelementptr i32, ptr %array, i64 %i
                  store i32 1, ptr %at
                  {line}
                  ret void
                }}"
            )
        };
        assert!(hooks_of(&text("")).is_empty());
        assert_eq!(
            hooks_of(&text("call void @other(ptr %at)")),
            ["scope_start", "access", "scope_end"]
        );
    }

    #[test]
    fn a_library_function_has_the_hooks_of_its_model() {
        let text = "declare i32 @pthread_mutex_trylock(ptr)
            declare i64 @strlen(ptr)
            define i64 @f(ptr %p) {
              %failed = call i32 @pthread_mutex_trylock(ptr %p)
              %length = call i64 @strlen(ptr %p)
              ret i64 %length
            }";
        assert_eq!(hooks_of(text), ["before", "after", "access"]);
    }
}
