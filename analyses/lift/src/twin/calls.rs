//! The hooks of calls. What a library function does is read from its model.

use canary_models::{Argument, Effect, Model, Models, Returns, hooks, string_conversions};
use canary_runtime::format::*;
use canary_runtime::{Hook, REPLACED_WAITS};
use rustc_hash::FxHashMap;

use super::operations::Step;
use super::{Body, Own, base_of, go_after, intrinsic, is_pointer};
use crate::debug::inlined_from;
use crate::library::Roles;
use crate::llvm::{Module, Opcode, Value, ValueKind};

/// A call that the runtime is told of before it and after it.
#[derive(Clone, Copy)]
struct Synchronises {
    kind: u32,
    object: Argument,
    /// What it returns if it has succeeded.
    success: Option<i64>,
}

#[derive(Clone, Copy, Default)]
pub struct Callee<'a> {
    /// What its calls are to an enforced run.
    pub step: Option<Step>,
    /// Only for a function that has no body with hooks of its own.
    model: Option<&'a Model>,
    synchronises: Option<Synchronises>,
    recycles: Option<Argument>,
    /// It is the standard library's, is compiled already, and has no model.
    is_opaque: bool,
}

/// The functions of a module, by their symbols, since inlining deletes some.
pub struct Callees<'a> {
    all: FxHashMap<String, Callee<'a>>,
    models: &'a Models,
}

fn synchronises(model: &Model) -> Option<Synchronises> {
    let tries = if model.fails.is_some() { IS_TRY } else { 0 };
    let (kind, object) = match model.does? {
        Effect::Lock { lock, shared } => {
            (OP_LOCK | tries | if shared { IS_SHARED } else { 0 }, lock)
        }
        Effect::Unlock { lock } => (OP_UNLOCK, lock),
        Effect::Wait { lock, condition } => (OP_WAIT | condition.map_or(IS_TRY, |_| 0), lock),
        Effect::Init { object, .. } | Effect::SetCount { object, .. } => (OP_INIT, object),
        Effect::Destroy { object } => (OP_DESTROY, object),
        Effect::Acquire { semaphore: object } | Effect::Arrive { barrier: object, .. } => {
            (OP_PASS | tries, object)
        }
        Effect::Release { semaphore } => (OP_POST, semaphore),
        _ => return None,
    };
    let success = if let Returns::Value(value) = model.returns { Some(value) } else { None };
    Some(Synchronises { kind, object, success })
}

impl<'a> Callees<'a> {
    pub fn new(module: &Module, roles: &Roles, models: &'a Models, own: &Own) -> Self {
        let callee = |function: Value<'_>| {
            let symbol = function.name();
            let role = &roles[&symbol];
            let name = role.replacement.as_ref().unwrap_or(&symbol);
            let is_declared = function.is_declaration();
            let is_modelled = is_declared || role.is_library || models.overrides(name);
            let model = if is_modelled { models.get(name) } else { None };
            let recycles = match model.and_then(|model| model.does) {
                Some(Effect::Free { pointer }) if models.overrides(name) => Some(pointer),
                // Another unit may have a function of the same name to itself.
                _ => own.deallocators.iter().find_map(|((name, line), &pointer)| {
                    let is_here = || function.subprogram().is_some_and(|at| at.line() == *line);
                    (*name == symbol && (is_declared || is_here())).then_some(pointer)
                }),
            };
            let called = if !own.modelled.contains(&symbol) { model } else { None };
            let is_replaced = REPLACED_WAITS.contains(&symbol.as_str());
            let synchronises = if is_replaced { None } else { called.and_then(synchronises) };
            let step = called.and_then(|model| Step::of(model, models.run(name)));
            let is_opaque = is_declared && role.is_library && model.is_none();
            let model = if is_declared { model } else { None };
            (symbol, Callee { step, model, synchronises, recycles, is_opaque })
        };
        Self { all: module.functions().map(callee).collect(), models }
    }

    pub fn get(&self, function: Value<'_>) -> Callee<'a> {
        self.all.get(&function.name()).copied().unwrap_or_default()
    }

    /// Whether its calls get hooks, so that it must not be inlined.
    pub fn needs_its_calls(&self, function: Value<'_>) -> bool {
        let callee = self.get(function);
        callee.synchronises.is_some() || callee.recycles.is_some()
    }
}

pub fn argument(call: Value<'_>, position: Argument) -> Option<Value<'_>> {
    (u32::from(position) < call.argument_count()).then(|| call.operand(position.into()))
}

/// Which of the arguments after the format it prints as strings, if it is a constant.
fn printed_strings(format: Value<'_>) -> Vec<usize> {
    let global = base_of(format);
    let is_constant =
        global.kind() == ValueKind::LLVMGlobalVariableValueKind && global.is_constant_global();
    let text = is_constant.then(|| global.initializer()).flatten();
    let text = text.filter(|text| text.kind() == ValueKind::LLVMConstantDataArrayValueKind);
    text.map(|text| string_conversions(&text.raw_data())).unwrap_or_default()
}

impl<'m> Body<'_, 'm> {
    pub(super) fn call(&self, call: Value<'m>) {
        let (function, operand) = (call.callee(), |index| call.operand(index));
        if let Some(name) = intrinsic(call) {
            if name.starts_with("memcpy") || name.starts_with("memmove") {
                self.copy(operand(0), operand(1), operand(2));
            } else if name.starts_with("memset") {
                self.fill(operand(0), Some(operand(1)), operand(2));
            }
            return;
        }
        if function.kind() == ValueKind::LLVMInlineAsmValueKind {
            return self.assembly(call);
        }
        if function.kind() != ValueKind::LLVMFunctionValueKind {
            if self.may_be_shared(function) {
                self.hook(Hook::Jump, function, 0, None);
            }
            return;
        }
        let callee = self.callees.get(function);
        let pointer = |position| argument(call, position).filter(|&each| is_pointer(each));
        if let Some(object) = callee.recycles.and_then(pointer) {
            self.hook(Hook::Recycle, object, 0, None);
            go_after(self.editor, call);
            self.hook(Hook::Recycled, object, 0, None);
            self.editor.go_before(call, call);
        }
        // Rust's lock is an atomic update, and then a blocking call if that has failed. The call takes the lock too.
        let blocks = callee.model.is_some_and(|model| model.does == Some(Effect::Block {}));
        let how = if blocks { self.enclosing_lock(call) } else { callee.synchronises };
        if let Some((how, object)) = how.and_then(|how| Some((how, pointer(how.object)?))) {
            self.around(call, how, object);
        } else if let Some(model) = callee.model {
            self.modelled(call, model);
        } else if callee.is_opaque {
            let references = (0..function.parameter_count().min(call.argument_count()))
                .filter(|&index| function.parameter_attribute(index, "dereferenceable").is_some());
            references.for_each(|index| self.uses(operand(index)));
        }
    }

    /// Rust takes and gives up a lock by an atomic update, which its debug information tells from others.
    fn enclosing_lock(&self, instruction: Value<'m>) -> Option<Synchronises> {
        let model_of = |name: String| self.callees.models.get(&(name + hooks::UPDATE));
        inlined_from(self.module, instruction).find_map(model_of).and_then(synchronises)
    }

    /// Gives whether the update is that of a lock.
    pub(super) fn lock_update(&self, update: Value<'m>) -> bool {
        let Some(Synchronises { kind, .. }) = self.enclosing_lock(update) else { return false };
        let is_exchange = update.opcode() == Some(Opcode::LLVMAtomicCmpXchg);
        self.hook(Hook::Before, update.operand(0), kind, None);
        go_after(self.editor, update);
        let has_succeeded = if is_exchange { self.editor.has_exchanged(update) } else { None };
        self.hook(
            Hook::After,
            update.operand(0),
            kind,
            has_succeeded.or(Some(self.editor.number(1))),
        );
        true
    }

    fn uses(&self, pointer: Value<'m>) {
        if self.may_be_shared(pointer) {
            self.hook(Hook::Access, pointer, OP_USE | 1 << SIZE_SHIFT, None);
        }
    }

    fn uses_unless_empty(&self, pointer: Value<'m>, length: Value<'m>) {
        if let Some(pointer) =
            is_pointer(pointer).then(|| self.editor.unless_zero(pointer, length)).flatten()
        {
            self.uses(pointer);
        }
    }

    fn modelled(&self, call: Value<'m>, model: &Model) {
        let at = |position| argument(call, position);
        match model.does {
            Some(Effect::Copy { to, from, length }) => {
                if let (Some(to), Some(from), Some(length)) = (at(to), at(from), at(length)) {
                    self.copy(to, from, length);
                }
            }
            Some(Effect::Fill { to, byte, length }) => {
                if let (Some(to), Some(length)) = (at(to), at(length)) {
                    self.fill(to, byte.and_then(at), length);
                }
            }
            // The runtime sees these itself.
            Some(Effect::Free { .. } | Effect::Reallocate { .. } | Effect::Wait { .. }) => {}
            _ => {
                let used = model.reads.iter().chain(&model.writes).chain(&model.format);
                let sized = model.unless_empty.map(|[pointer, _]| pointer);
                let always = used.filter(|&&position| Some(position) != sized);
                always.filter_map(|&position| at(position)).for_each(|pointer| self.uses(pointer));
                if let Some([Some(pointer), Some(length)]) =
                    model.unless_empty.map(|pair| pair.map(at))
                {
                    self.uses_unless_empty(pointer, length);
                }
            }
        }
        if let Some((position, format)) =
            model.format.and_then(|format| Some((format, at(format)?)))
        {
            let printed =
                printed_strings(format).into_iter().map(|index| usize::from(position) + 1 + index);
            printed
                .filter_map(|index| at(index.try_into().ok()?))
                .for_each(|string| self.uses(string));
        }
    }

    fn around(&self, call: Value<'m>, mut how: Synchronises, object: Value<'m>) {
        if !call.callee().is_declaration() {
            how.kind |= HAS_HOOKS;
        }
        self.hook(Hook::Before, object, how.kind, None);
        go_after(self.editor, call);
        let has_succeeded = how.success.and_then(|success| self.editor.equals(call, success));
        self.hook(Hook::After, object, how.kind, has_succeeded.or(Some(self.editor.number(1))));
    }
}
