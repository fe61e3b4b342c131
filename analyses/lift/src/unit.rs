//! The tables that all functions of a module share while it is lifted.

use std::collections::BTreeSet;

use canary_ir::{LayoutId, LocationId, Program, StringId, Symbol, SymbolId};
use rustc_hash::FxHashMap;

use crate::debug::{FieldNames, Scope};
use crate::llvm::{Metadata, Module, Type, Value};

pub struct Unit<'m> {
    pub module: &'m Module,
    /// The names of all models and stand-ins.
    pub known: &'m BTreeSet<String>,
    pub program: Program,
    pub symbols: FxHashMap<Value<'m>, SymbolId>,
    pub layouts: FxHashMap<Type<'m>, LayoutId>,
    pub declared: FxHashMap<Metadata<'m>, LayoutId>,
    pub locations: FxHashMap<Metadata<'m>, LocationId>,
    pub scopes: FxHashMap<Metadata<'m>, Option<Scope>>,
    pub library_files: FxHashMap<StringId, bool>,
    pub field_names: FieldNames<'m>,
    strings: FxHashMap<String, StringId>,
    externals: FxHashMap<String, SymbolId>,
}

impl<'m> Unit<'m> {
    pub fn new(module: &'m Module, known: &'m BTreeSet<String>) -> Self {
        Self {
            module,
            known,
            program: Program::default(),
            symbols: FxHashMap::default(),
            layouts: FxHashMap::default(),
            declared: FxHashMap::default(),
            locations: FxHashMap::default(),
            scopes: FxHashMap::default(),
            library_files: FxHashMap::default(),
            field_names: FieldNames::default(),
            strings: FxHashMap::default(),
            externals: FxHashMap::default(),
        }
    }

    pub fn string(&mut self, text: String) -> StringId {
        let strings = &mut self.program.strings;
        *self.strings.entry(text).or_insert_with_key(|text| strings.push(text.clone()))
    }

    pub fn external(&mut self, name: &str) -> SymbolId {
        *self
            .externals
            .entry(name.to_owned())
            .or_insert_with(|| self.program.symbols.push(Symbol::external(name)))
    }
}
