//! Source locations, and the names of functions, variables and fields.

use std::path::{Component, Path, PathBuf};

use canary_ir::{Location, LocationId, Shape, StringId};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::llvm::{Metadata, MetadataKind as Kind, Module};
use crate::unit::Unit;

/// Where LLVM keeps the operands of its debug nodes. See `DebugInfoMetadata.h`.
mod operand {
    pub const SCOPE_PARENT: usize = 1;
    pub const SCOPE_NAME: usize = 2;
    pub const TYPE_BASE: usize = 5;
    pub const TYPE_ELEMENTS: usize = 6;
    pub const VARIABLE_NAME: usize = 1;
    pub const VARIABLE_TYPE: usize = 3;
}

const DW_TAG_MEMBER: u16 = 0x0d;
const DW_TAG_POINTER: u16 = 0x0f;
const DW_TAG_TYPEDEF: u16 = 0x16;

/// A chain of scopes is never this long, unless damage has closed it into a cycle.
const DEEPEST_SCOPE: usize = 256;

/// Joins the folder and the name, and removes `.` and `..` without asking the file system.
fn full_path(folder: &str, name: &str) -> String {
    let mut path = PathBuf::new();
    for part in Path::new(folder).join(name).components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if path.file_name().is_some() => _ = path.pop(),
            _ => path.push(part),
        }
    }
    path.to_string_lossy().into_owned()
}

impl<'m> Unit<'m> {
    fn enclosing(&self, scope: Metadata<'m>) -> impl Iterator<Item = Metadata<'m>> + use<'m> {
        let module = self.module;
        let parent = move |&scope: &Metadata<'m>| module.child(scope, operand::SCOPE_PARENT);
        std::iter::successors(Some(scope), parent).take(DEEPEST_SCOPE)
    }

    /// The name of a variable, or that of a function with its namespaces and classes.
    pub fn source_name(&self, node: Metadata<'m>) -> Option<String> {
        if !matches!(node.kind(), Kind::LLVMDISubprogramMetadataKind) {
            return self.module.string(node, operand::VARIABLE_NAME);
        }
        let owners = self.enclosing(node).skip(1).take_while(|scope| {
            matches!(
                scope.kind(),
                Kind::LLVMDINamespaceMetadataKind | Kind::LLVMDICompositeTypeMetadataKind
            )
        });
        let mut parts = vec![self.module.string(node, operand::SCOPE_NAME)?];
        parts.extend(owners.filter_map(|owner| self.module.string(owner, operand::SCOPE_NAME)));
        parts.reverse();
        Some(parts.join("::"))
    }

    /// Whether the variable is a `void *`.
    pub fn is_untyped(&self, variable: Metadata<'m>) -> bool {
        let pointer = self
            .module
            .child(variable, operand::VARIABLE_TYPE)
            .filter(|ty| ty.extent().is_some_and(|e| e.0 == DW_TAG_POINTER));
        pointer.is_some_and(|pointer| self.module.child(pointer, operand::TYPE_BASE).is_none())
    }

    fn file_and_function(&mut self, scope: Metadata<'m>) -> Option<(StringId, StringId)> {
        if let Some(&known) = self.scopes.get(&scope) {
            return known;
        }
        let is_function =
            |node: &Metadata| matches!(node.kind(), Kind::LLVMDISubprogramMetadataKind);
        let function = match scope.kind() {
            Kind::LLVMDIGlobalVariableMetadataKind => None,
            _ => self.enclosing(scope).find(is_function).and_then(|node| self.source_name(node)),
        };
        let found = scope.file().map(|(folder, name)| {
            (self.string(full_path(&folder, &name)), self.string(function.unwrap_or_default()))
        });
        self.scopes.insert(scope, found);
        found
    }

    pub fn location(&mut self, node: Option<Metadata<'m>>) -> Option<LocationId> {
        let node = node?;
        if let Some(&known) = self.locations.get(&node) {
            return Some(known);
        }
        let (line, column, scope, inlined_at) = node.position()?;
        let (file, function) = self.file_and_function(scope)?;
        let inlined_at = self.location(inlined_at);
        let id = self.program.locations.push(Location { file, line, column, function, inlined_at });
        self.locations.insert(node, id);
        Some(id)
    }

    /// Where a function or a global variable is declared.
    pub fn declared_at(&mut self, node: Metadata<'m>) -> Option<LocationId> {
        let (file, function) = self.file_and_function(node)?;
        let location = Location { file, line: node.line(), column: 0, function, inlined_at: None };
        Some(self.program.locations.push(location))
    }

    /// Gives each struct the field names of the source type with its name and size.
    pub fn name_fields(&mut self) {
        for id in self.program.layouts.ids() {
            let mut layout = self.program.layouts[id].clone();
            let Shape::Struct { name: Some(name), union: false, fields } = &mut layout.shape else {
                continue;
            };
            let name = self.program.strings[*name].rsplit("::").next().unwrap_or_default();
            let Some(members) = self.field_names.members.get(&(name.to_owned(), layout.size))
            else {
                continue;
            };
            let members = members.clone();
            for field in fields {
                let member = members.iter().find(|(offset, _)| *offset == field.offset);
                field.name = member.map(|(_, name)| self.string(name.clone()));
            }
            self.program.layouts[id] = layout;
        }
    }
}

/// The members of the source's structs. LLVM's own types keep only the struct's name.
#[derive(Default)]
pub struct FieldNames<'m> {
    seen: FxHashSet<Metadata<'m>>,
    members: FxHashMap<(String, u64), Vec<(u64, String)>>,
}

impl<'m> FieldNames<'m> {
    /// Learns every struct that the variable's type leads to.
    pub fn learn_from_variable(&mut self, module: &'m Module, variable: Metadata<'m>) {
        if !self.seen.insert(variable) {
            return;
        }
        let mut pending = Vec::from_iter(module.child(variable, operand::VARIABLE_TYPE));
        while let Some(node) = pending.pop() {
            let Some((tag, ..)) = node.extent().filter(|_| self.seen.insert(node)) else {
                continue;
            };
            let base = module.child(node, operand::TYPE_BASE);
            // An unnamed struct takes the name of its typedef.
            let named = if tag == DW_TAG_TYPEDEF { base } else { Some(node) };
            if let Some((name, named)) = module.string(node, operand::SCOPE_NAME).zip(named) {
                self.learn_struct(module, &name, named);
            }
            pending.extend(base);
            pending.extend(elements(module, node));
        }
    }

    fn learn_struct(&mut self, module: &'m Module, name: &str, node: Metadata<'m>) {
        let members = elements(module, node).into_iter().filter_map(|member| {
            let (_, offset, _) = member.extent().filter(|e| e.0 == DW_TAG_MEMBER)?;
            Some((offset, module.string(member, operand::SCOPE_NAME)?))
        });
        let members: Vec<_> = members.collect();
        if let Some((.., size)) = node.extent().filter(|_| !members.is_empty()) {
            let plain = name.split('<').next().unwrap_or(name);
            self.members.entry((plain.to_owned(), size)).or_insert(members);
        }
    }
}

fn elements<'m>(module: &'m Module, node: Metadata<'m>) -> Vec<Metadata<'m>> {
    if !matches!(node.kind(), Kind::LLVMDICompositeTypeMetadataKind) {
        return Vec::new();
    }
    module.child(node, operand::TYPE_ELEMENTS).map(|list| module.children(list)).unwrap_or_default()
}
