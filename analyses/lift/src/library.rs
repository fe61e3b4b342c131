//! Sets the standard libraries of C++ and Rust apart from other code.
//!
//! Their small functions are inlined, since most of either library is wrappers, and a call of each
//! would hide what a program does from any analysis that looks a few calls deep. Those that have a
//! model or a stand-in are renamed to it. Those that are only declared get a stub.

use std::collections::BTreeSet;

use canary_ir::{Language, Op, Operand, Order, Type};
use canary_models::{Library, hooks};
use rustc_hash::FxHashMap;

use crate::body::Body;
use crate::debug::{file_path, function_name};
use crate::llvm::{Module, Value, ValueKind};
use crate::{Origin, names, speculation};

/// Nothing here merges or drops an access to memory that another thread could reach. Those that `sroa`
/// adds are taken back by [`speculation::undo`].
pub const TIDY: &str = "sroa,instsimplify,simplifycfg<no-speculate-blocks;switch-range-to-icmp>";

/// What the lifter is told about a symbol of the module.
#[derive(Clone, Default)]
pub struct Role {
    pub source_name: Option<String>,
    pub language: Language,
    pub is_library: bool,
    /// The model or the stand-in that takes its place.
    pub replacement: Option<String>,
}

impl Role {
    pub fn is_plain_c(&self) -> bool {
        self.language == Language::C && !self.is_library && self.replacement.is_none()
    }

    /// Whether the library's function gets a stub, and not its own body.
    pub fn is_stubbed(&self, function: Value<'_>) -> bool {
        let is_opaque =
            || self.source_name.as_ref().is_some_and(|name| Library::get().is_opaque(name));
        self.is_library
            && (function.is_declaration() || function.has_attribute("noreturn") || is_opaque())
    }
}

/// By the symbol's name, since inlining deletes functions.
pub type Roles = FxHashMap<String, Role>;

pub fn roles(module: &Module, known: &BTreeSet<String>, origin: Origin) -> Roles {
    let has_cpp = module.functions().any(|function| function.name().starts_with("_Z"));
    let has_debug = module.functions().any(|function| function.subprogram().is_some());
    let role = |value: Value<'_>| match origin {
        Origin::StandIns => Role {
            source_name: value.name().split('/').next().map(|name| {
                names::plain(&names::demangle(name).unwrap_or_else(|| name.to_owned()))
            }),
            language: Language::Cpp,
            is_library: true,
            replacement: None,
        },
        _ => role(module, value, known, has_cpp, has_debug),
    };
    module.functions().chain(module.globals()).map(|value| (value.name(), role(value))).collect()
}

fn role(
    module: &Module,
    value: Value<'_>,
    known: &BTreeSet<String>,
    has_cpp: bool,
    has_debug: bool,
) -> Role {
    let (symbol, is_function) = (value.name(), value.kind() == ValueKind::LLVMFunctionValueKind);
    let subprogram = is_function.then(|| value.subprogram()).flatten();
    let (file, is_rust) = (subprogram.and_then(file_path), names::is_rust(&symbol));
    let language = match &file {
        _ if is_rust => Language::Rust,
        Some(file) if file.ends_with(".rs") => Language::Rust,
        _ if symbol.starts_with("_Z") => Language::Cpp,
        Some(file) if has_cpp && !file.ends_with(".c") && !file.ends_with(".h") => Language::Cpp,
        _ => Language::C,
    };
    let declared = subprogram.filter(|_| !is_rust).and_then(|node| function_name(module, node));
    let full = declared.or_else(|| names::demangle(&symbol));
    let plain = full.as_deref().map(names::plain);
    let is_library = match &file {
        Some(file) => Library::get().has_file(file),
        // The compiler's own headers define their intrinsics with `nodebug`.
        None if has_debug && is_function && value.has_attribute("alwaysinline") => true,
        None => Library::get().has_name(plain.as_ref().unwrap_or(&symbol)),
    };
    let mut keys = Vec::from_iter(is_library.then_some(symbol.clone()));
    if let Some((full, plain)) = full.as_ref().zip(plain.as_ref()).filter(|n| n.1.contains("::")) {
        keys.extend(is_function.then(|| format!("{plain}/{}", value.parameter_count())));
        keys.extend(names::first_argument(full).map(|first| format!("{plain}<{first}>")));
        keys.push(plain.clone());
    }
    Role {
        source_name: if is_library || is_rust { plain } else { full },
        language,
        is_library,
        replacement: keys.into_iter().find(|key| known.contains(key)),
    }
}

/// A coroutine becomes a function that makes its frame, one that resumes it and one that destroys it.
pub fn split_coroutines(module: &Module) -> Result<(), String> {
    match module.functions().any(|function| function.name().starts_with("llvm.coro.")) {
        true => module.run_passes("coro-early,function(sroa),cgscc(coro-split),coro-cleanup"),
        false => Ok(()),
    }
}

/// Promotes stack slots, and inlines the library's functions. No other function is inlined.
pub fn simplify(module: &Module, roles: &Roles) -> Result<(), String> {
    let mut has_library = false;
    for function in module.defined_functions() {
        let role = &roles[&function.name()];
        let is_named = |name: &String| {
            Library::get().is_scope(name)
                || *name == Library::get().makes_bounded
                || name.starts_with(hooks::LOOSE_CALL)
        };
        let is_kept = role.replacement.is_some()
            || role.source_name.as_ref().is_some_and(is_named)
            || role.is_stubbed(function);
        if role.language == Language::Cpp {
            module.keep_null_accesses(function);
        }
        module.allow_passes(function, role.is_library && !is_kept);
        has_library |= role.is_library;
    }
    // Rust's loops and matches test an `Option` that they have just made.
    let threads = roles.values().any(|role| role.language == Language::Rust);
    let after = if threads { format!("{TIDY},jump-threading,{TIDY}") } else { TIDY.to_owned() };
    match has_library {
        true => module.run_passes(&format!("function({TIDY}),cgscc(inline,function({after}))"))?,
        false => module.run_passes("function(sroa)")?,
    }
    speculation::undo(module, module.defined_functions());
    Ok(())
}

impl<'m> Body<'_, 'm> {
    pub fn call_hook(&mut self, name: &str, pointers: &[Operand], ty: Type) -> Operand {
        let callee = Operand::Symbol(self.unit.external(name), 0);
        let arguments = pointers.iter().map(|&pointer| (pointer, Type::Pointer)).collect();
        self.emit(Op::Call { callee, arguments }, ty)
    }

    /// The call that stands for an atomic update, where the library takes or gives up a lock by it.
    pub fn replaced_update(&mut self, address: Operand, ty: Type) -> Option<Operand> {
        let program = &self.unit.program;
        let name = program
            .inlining_chain(self.location?)
            .take_while(|at| at.is_library)
            .map(|at| format!("{}{}", program.strings[at.function], hooks::UPDATE))
            .find(|name| self.unit.known.contains(name))?;
        Some(self.call_hook(&name, &[address], ty))
    }

    /// Whether the comparison is the test of a channel's capacity for zero.
    pub fn tests_capacity(&self, left: Operand, right: Operand) -> bool {
        let (program, is_parameter) =
            (&self.unit.program, matches!(self.function.definition(left), Some(Op::Param(_))));
        let is_in_maker =
            |at| program.strings[program.locations[at].function] == Library::get().makes_bounded;
        is_parameter
            && right == Operand::Int(0)
            && self.function.is_library
            && self.location.is_some_and(is_in_maker)
    }

    /// A landing pad's selector is always 1, and so is the number of a type that catches.
    pub fn catches(&mut self, type_information: Operand) -> Operand {
        self.call_hook(hooks::CATCHES, &[type_information], Type::Int(32))
    }

    /// Whether two words differ, as the library asks it of the values of an atomic.
    pub fn compared_words(&mut self, call: Value<'m>) -> Option<Operand> {
        let is_it = self.unit.program.is_in_library(self.location)
            && call.argument_count() == 3
            && call.callee().name() == Library::get().compares_bytes;
        let bytes = is_it.then(|| call.operand(2).integer())??;
        let ty = Type::Int(Some(bytes).filter(|bytes| [1, 2, 4, 8].contains(bytes))? as u8 * 8);
        let [left, right] = [0, 1].map(|index| {
            let address = self.operand(call.operand(index));
            self.emit(Op::Load { address, order: Order::Plain }, ty)
        });
        let op = canary_ir::CompareOp::Ne;
        let condition = self.emit(Op::Compare { op, left, right, ty }, Type::Int(1));
        let is_equality = |user: Value<'m>| {
            use crate::llvm::{Opcode, Predicate};
            user.opcode() == Some(Opcode::LLVMICmp)
                && matches!(user.predicate(), Predicate::LLVMIntEQ | Predicate::LLVMIntNE)
        };
        let any = if call.users().all(is_equality) {
            Operand::Int(0)
        } else {
            self.emit(Op::Unknown, Type::Int(32))
        };
        let odd = Op::Binary { op: canary_ir::BinaryOp::Or, left: any, right: Operand::Int(1) };
        let then = self.emit(odd, Type::Int(32));
        Some(self.emit(Op::Select { condition, then, otherwise: Operand::Int(0) }, Type::Int(32)))
    }

    /// The body of a function that is only declared. It uses its pointers, overwrites what its
    /// signature lets it, and does not synchronise. Gives what it returns.
    pub fn stub(&mut self, source: Value<'m>, name: &str) -> Vec<Operand> {
        let symbol = source.name();
        let only_ends =
            name.contains("::~") || name.ends_with("::drop") || name.ends_with("::drop_slow");
        for index in 0..source.parameter_count() {
            let pointer = self.operand(source.parameter(index));
            if self.unit.scalar(source.parameter(index).ty()) != Some(Type::Pointer) {
                continue;
            }
            // LLVM does not say which references of C++ are constant, but their mangling does.
            let is_constant = match self.function.language {
                Language::Rust => source.parameter_attribute(index, "readonly").is_some(),
                _ if index == 0 => symbol.starts_with("_ZNK"),
                _ => symbol.contains("RK") || symbol.starts_with("_ZNK"),
            };
            let result =
                source.parameter_type(index, "sret").map(|ty| self.unit.module.size_of(ty));
            let written = source
                .parameter_attribute(index, "dereferenceable")
                .filter(|_| !is_constant && !only_ends);
            match result.or(written) {
                Some(bytes) => {
                    let (byte, length) = (Operand::Undefined, Operand::Int(bytes));
                    self.emit(Op::Fill { to: pointer, byte, length }, Type::Void)
                }
                None => self.call_hook(hooks::USE, &[pointer], Type::Void),
            };
        }
        self.function.returns.clone().into_iter().map(|ty| self.emit(Op::Unknown, ty)).collect()
    }
}
