//! Lifts source locations, with the chains of their inlining.

use crate::debug::{Scope, enclosing, file_path, function_name, is_function, operand, tag};
use crate::llvm::{Metadata, MetadataKind as Kind};
use crate::names;
use crate::unit::Unit;
use canary_ir::{Location, LocationId};
use canary_models::Library;

impl<'m> Unit<'m> {
    pub fn variable_name(&self, variable: Metadata<'m>) -> Option<String> {
        self.module.string(variable, operand::VARIABLE_NAME)
    }

    fn is_library_file(&mut self, path: &str) -> bool {
        let file = self.string(path.to_owned());
        *self.library_files.entry(file).or_insert_with(|| Library::get().has_file(path))
    }

    pub fn is_library_variable(&mut self, variable: Metadata<'m>) -> bool {
        let scope = self.module.child(variable, operand::VARIABLE_SCOPE);
        scope.and_then(|scope| self.scope(scope)).is_some_and(|scope| scope.is_library)
    }

    /// Whether the variable is a `void *`.
    pub fn is_untyped(&self, variable: Metadata<'m>) -> bool {
        let pointer = self
            .module
            .child(variable, operand::VARIABLE_TYPE)
            .filter(|ty| ty.extent().is_some_and(|e| e.0 == tag::POINTER));
        pointer.is_some_and(|pointer| self.module.child(pointer, operand::TYPE_BASE).is_none())
    }

    fn scope(&mut self, node: Metadata<'m>) -> Option<Scope> {
        if let Some(&known) = self.scopes.get(&node) {
            return known;
        }
        let subprogram = match node.kind() {
            Kind::LLVMDIGlobalVariableMetadataKind => None,
            _ => enclosing(self.module, node).find(is_function),
        };
        let found = file_path(node).map(|path| {
            let is_library = self.is_library_file(&path);
            let function = match subprogram {
                Some(outer) if outer != node => self.scope(outer).map(|scope| scope.function),
                _ => subprogram
                    .and_then(|own| self.shown_name(own, is_library))
                    .map(|name| self.string(name)),
            };
            let function = function.unwrap_or_else(|| self.string(String::new()));
            Scope { file: self.string(path), function, is_library }
        });
        self.scopes.insert(node, found);
        found
    }

    /// Rust's debug information has `{impl#3}` where the symbol has the type.
    fn shown_name(&self, subprogram: Metadata<'m>, is_library: bool) -> Option<String> {
        match self.module.string(subprogram, operand::SUBPROGRAM_SYMBOL) {
            Some(symbol) if names::is_rust(&symbol) => {
                Some(names::plain(&names::demangle(&symbol)?))
            }
            _ if is_library => Some(names::plain(&function_name(self.module, subprogram)?)),
            _ => function_name(self.module, subprogram),
        }
    }

    pub fn location(&mut self, node: Option<Metadata<'m>>) -> Option<LocationId> {
        let node = node?;
        if let Some(&known) = self.locations.get(&node) {
            return Some(known);
        }
        let (line, column, scope, inlined_at) = node.position()?;
        let Scope { file, function, is_library } = self.scope(scope)?;
        let inlined_at = self.location(inlined_at);
        let id = self.program.locations.push(Location {
            is_dependency: false,
            is_suppressed: false,
            receiver: None,
            file,
            line,
            column,
            function,
            inlined_at,
            is_library,
        });
        self.locations.insert(node, id);
        Some(id)
    }

    /// Where a function or a global variable is declared.
    pub fn declared_at(&mut self, node: Metadata<'m>) -> Option<LocationId> {
        let Scope { file, function, is_library } = self.scope(node)?;
        let location = Location {
            file,
            line: node.line(),
            column: 0,
            function,
            inlined_at: None,
            is_library,
            is_dependency: false,
            is_suppressed: false,
            receiver: None,
        };
        Some(self.program.locations.push(location))
    }
}
