//! Lifts the symbols of a module.

use crate::debug::Members;
use crate::library::{Role, Roles};
use crate::llvm::{self, Module, Value, ValueKind};
use crate::unit::Unit;
use crate::{Origin, body};
use canary_ir::{Definition, Global, Language, Linkage, Operand, Program, Symbol, SymbolId};
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

/// The symbols that are to be defined. Any other is only declared.
pub struct Portion<'m> {
    /// `None` stands for all.
    pub functions: Option<FxHashSet<Value<'m>>>,
    /// The first piece has the variables.
    pub is_first: bool,
    pub is_last: bool,
}

impl<'m> Portion<'m> {
    pub const ALL: Self = Self { functions: None, is_first: true, is_last: true };

    fn has(&self, value: Value<'m>) -> bool {
        match value.kind() {
            ValueKind::LLVMFunctionValueKind => {
                self.functions.as_ref().is_none_or(|own| own.contains(&value))
            }
            _ => self.is_first,
        }
    }
}

pub fn lift<'m>(
    module: &'m Module,
    roles: &Roles,
    known: &'m BTreeSet<String>,
    origin: Origin,
    portion: &Portion<'m>,
) -> Piece {
    let mut unit = Unit::new(module, known);
    let all =
        module.functions().chain(module.globals()).chain(module.aliases()).chain(module.ifuncs());
    let (special, symbols): (Vec<_>, Vec<_>) = all.partition(|v| v.name().starts_with("llvm."));
    let plain = Role::default();
    let symbols: Vec<_> =
        symbols.into_iter().map(|v| (v, roles.get(&v.name()).unwrap_or(&plain))).collect();
    for &(value, role) in &symbols {
        unit.declare(value, role);
    }
    let common_symbols = unit.program.symbols.len();
    let is_rust = roles.values().any(|role| role.language == Language::Rust);
    for &(value, role) in
        symbols.iter().filter(|(value, role)| role.replacement.is_none() && portion.has(*value))
    {
        let symbol = unit.symbols[&value];
        let is_stub = value.kind() == ValueKind::LLVMFunctionValueKind
            && origin != Origin::StandIns
            && role.is_stubbed(value);
        if is_stub {
            let stub = body::stub(&mut unit, value, role);
            let symbol = &mut unit.program.symbols[symbol];
            (symbol.definition, symbol.linkage) =
                (Definition::Function(stub), symbol.linkage.min(Linkage::Borrowed));
        } else if !value.is_declaration() {
            unit.program.symbols[symbol].definition = unit.define(value, role, is_rust);
            if value.kind() == ValueKind::LLVMFunctionValueKind
                && !is_rust
                && !role.is_library
                && origin != Origin::StandIns
            {
                unit.add_signature(value, symbol);
            }
        }
    }
    // Of two structs with one name, the first that is met names the fields. So in any number of pieces, these come last.
    if portion.is_last && !is_rust {
        for variable in module.globals().filter_map(|global| global.global_variable()) {
            unit.field_names.learn_from_variable(module, variable);
        }
    }
    if let Some(list) = special.iter().find(|value| value.name() == "llvm.global_ctors") {
        unit.program.constructors = unit.constructors(*list);
    }
    if let Some(list) = special.iter().find(|value| value.name() == "llvm.global_dtors") {
        unit.program.destructors = unit.constructors(*list);
    }
    if let Some(list) = special.iter().find(|value| value.name() == "llvm.global.annotations") {
        unit.mark_capabilities(*list);
    }
    Piece { program: unit.program, common_symbols, members: unit.field_names.members }
}

impl<'m> Unit<'m> {
    /// The list holds `{priority, function, data}`, and the lowest priority runs first.
    fn constructors(&mut self, list: Value<'m>) -> Vec<SymbolId> {
        let entries = (0..).map_while(|index| list.initializer()?.element(index));
        let mut found: Vec<_> = entries
            .filter_map(|entry| {
                Some((entry.element(0)?.integer()?, *self.symbols.get(&entry.element(1)?)?))
            })
            .collect();
        found.sort_by_key(|&(priority, _)| priority);
        found.into_iter().map(|(_, function)| function).collect()
    }

    fn global(&mut self, value: Value<'m>, is_rust: bool) -> Global {
        let variable = value.global_variable();

        let mut global = Global {
            layout: if is_rust {
                self.opaque(value.value_type())
            } else {
                let declared = variable
                    .and_then(|variable| self.declared_layout(variable, value.value_type()));
                declared.unwrap_or_else(|| self.layout(value.value_type()))
            },
            constant: value.is_constant_global(),
            thread_local: value.is_thread_local(),
            is_initialised_lock: false,
            bytes: Vec::new(),
            pointers: Vec::new(),
            location: variable.and_then(|variable| self.declared_at(variable)),
        };
        if let Some(initializer) = value.initializer() {
            self.write_constant(&mut global, 0, initializer);
        }
        global
    }

    fn declare(&mut self, value: Value<'m>, role: &Role) {
        if let Some(replacement) = &role.replacement {
            let symbol = self.external(replacement);
            self.symbols.insert(value, symbol);
            return;
        }
        // A leading 1 tells LLVM not to decorate the name, as `asm("name")` asks.
        let name = value.name().trim_start_matches('\u{1}').to_owned();
        let (definition, variable) = match value.kind() {
            ValueKind::LLVMFunctionValueKind | ValueKind::LLVMGlobalIFuncValueKind => {
                (Definition::ExternalFunction, None)
            }
            ValueKind::LLVMGlobalVariableValueKind => {
                (Definition::ExternalGlobal, value.global_variable())
            }
            _ => (Definition::ExternalGlobal, None),
        };
        let source_name =
            variable.and_then(|node| self.variable_name(node)).or_else(|| role.source_name.clone());
        let source_name = source_name.filter(|source_name| *source_name != name);
        let is_pure = value.kind() == ValueKind::LLVMFunctionValueKind && value.writes_no_memory();
        let symbol = Symbol {
            name,
            source_name,
            linkage: linkage(value),
            is_pure,
            binds_locally: value.visibility() != llvm_sys::LLVMVisibility::LLVMDefaultVisibility,
            capability: None,
            definition,
        };
        self.symbols.insert(value, self.program.symbols.push(symbol));
    }

    fn define(&mut self, value: Value<'m>, role: &Role, is_rust: bool) -> Definition {
        match value.kind() {
            ValueKind::LLVMFunctionValueKind => Definition::Function(body::lift(self, value, role)),
            ValueKind::LLVMGlobalVariableValueKind => {
                Definition::Global(self.global(value, is_rust))
            }
            ValueKind::LLVMGlobalIFuncValueKind => self
                .resolved(value)
                .map_or(Definition::ExternalFunction, |body| Definition::Alias(body, 0)),
            _ => match self.scalar_constant(value.aliasee()) {
                Operand::Symbol(target, offset) => Definition::Alias(target, offset),
                _ => Definition::ExternalGlobal,
            },
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Piece {
    pub(crate) program: Program,
    pub(crate) common_symbols: usize,
    pub(crate) members: Members,
}

fn linkage(value: Value<'_>) -> Linkage {
    use llvm::Linkage::*;
    match value.linkage() {
        LLVMInternalLinkage | LLVMPrivateLinkage => Linkage::Internal,
        LLVMAvailableExternallyLinkage => Linkage::Borrowed,
        LLVMExternalLinkage => Linkage::Strong,
        _ => Linkage::Weak,
    }
}
