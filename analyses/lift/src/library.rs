//! Sets the standard libraries of C++ and Rust apart from other code.
//!
//! Their small functions are inlined, since most of either library is wrappers, and a call of each
//! would hide what a program does from any analysis that looks a few calls deep. Those that have a
//! model or a stand-in are renamed to it. Those that are only declared get a stub.

use std::collections::BTreeSet;

use canary_ir::Language;
use canary_models::{Library, hooks};
use rustc_hash::FxHashMap;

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
    let declared =
        if is_rust { None } else { subprogram.and_then(|node| function_name(module, node)) };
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
