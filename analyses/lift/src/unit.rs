//! Lifts the symbols of a module, and holds the tables that all its functions share.

use canary_ir::{
    Definition, Global, LayoutId, Linkage, LocationId, Operand, Program, StringId, Symbol, SymbolId,
};
use rustc_hash::FxHashMap;

use crate::body;
use crate::debug::FieldNames;
use crate::llvm::{self, Metadata, Module, Type, Value, ValueKind};

pub struct Unit<'m> {
    pub module: &'m Module,
    pub program: Program,
    pub symbols: FxHashMap<Value<'m>, SymbolId>,
    pub layouts: FxHashMap<Type<'m>, LayoutId>,
    pub locations: FxHashMap<Metadata<'m>, LocationId>,
    /// The file and the function of each scope.
    pub scopes: FxHashMap<Metadata<'m>, Option<(StringId, StringId)>>,
    pub field_names: FieldNames<'m>,
    strings: FxHashMap<String, StringId>,
}

pub fn lift(module: &Module) -> Program {
    let mut unit = Unit {
        module,
        program: Program::default(),
        symbols: FxHashMap::default(),
        layouts: FxHashMap::default(),
        locations: FxHashMap::default(),
        scopes: FxHashMap::default(),
        field_names: FieldNames::default(),
        strings: FxHashMap::default(),
    };
    let all = module.functions().chain(module.globals()).chain(module.aliases());
    let (special, symbols): (Vec<_>, Vec<_>) = all.partition(|v| v.name().starts_with("llvm."));
    for &value in &symbols {
        unit.declare(value);
    }
    for &value in symbols.iter().filter(|value| !value.is_declaration()) {
        let symbol = unit.symbols[&value];
        unit.program.symbols[symbol].definition = unit.define(value);
    }
    if let Some(list) = special.iter().find(|value| value.name() == "llvm.global_ctors") {
        unit.program.constructors = unit.constructors(*list);
    }
    unit.name_fields();
    unit.program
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

impl<'m> Unit<'m> {
    pub fn string(&mut self, text: String) -> StringId {
        let strings = &mut self.program.strings;
        *self.strings.entry(text).or_insert_with_key(|text| strings.push(text.clone()))
    }

    fn declare(&mut self, value: Value<'m>) {
        // A leading 1 tells LLVM not to decorate the name, as `asm("name")` asks.
        let name = value.name().trim_start_matches('\u{1}').to_owned();
        let (definition, declaration) = match value.kind() {
            ValueKind::LLVMFunctionValueKind => (Definition::ExternalFunction, value.subprogram()),
            ValueKind::LLVMGlobalVariableValueKind => {
                (Definition::ExternalGlobal, value.global_variable())
            }
            _ => (Definition::ExternalGlobal, None),
        };
        let source_name = declaration.and_then(|node| self.source_name(node));
        let source_name = source_name.filter(|source_name| *source_name != name);
        let symbol = Symbol { name, source_name, linkage: linkage(value), definition };
        self.symbols.insert(value, self.program.symbols.push(symbol));
    }

    fn define(&mut self, value: Value<'m>) -> Definition {
        match value.kind() {
            ValueKind::LLVMFunctionValueKind => Definition::Function(body::lift(self, value)),
            ValueKind::LLVMGlobalVariableValueKind => Definition::Global(self.global(value)),
            _ => match self.scalar_constant(value.aliasee()) {
                Operand::Symbol(target, offset) => Definition::Alias(target, offset),
                _ => Definition::ExternalGlobal,
            },
        }
    }

    fn global(&mut self, value: Value<'m>) -> Global {
        let variable = value.global_variable();
        if let Some(variable) = variable {
            self.field_names.learn_from_variable(self.module, variable);
        }
        let mut global = Global {
            layout: self.layout(value.value_type()),
            constant: value.is_constant_global(),
            thread_local: value.is_thread_local(),
            bytes: Vec::new(),
            pointers: Vec::new(),
            location: variable.and_then(|variable| self.declared_at(variable)),
        };
        if let Some(initializer) = value.initializer() {
            self.write_constant(&mut global, 0, initializer);
        }
        global
    }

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
}
