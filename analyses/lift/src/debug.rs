//! Source locations, and the names of functions, variables and fields.

use std::path::{Component, Path, PathBuf};

use canary_ir::{Program, Shape, StringId};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use crate::llvm::{Metadata, MetadataKind as Kind, Module, Value};
use crate::names;

/// Where LLVM keeps the operands of its debug nodes. See `DebugInfoMetadata.h`.
pub mod operand {
    pub const SCOPE_PARENT: usize = 1;
    pub const SCOPE_NAME: usize = 2;
    pub const SUBPROGRAM_SYMBOL: usize = 3;
    pub const SUBPROGRAM_TYPE: usize = 4;
    pub const SUBPROGRAM_DECLARATION: usize = 6;
    pub const SUBROUTINE_TYPES: usize = 5;
    pub const TYPE_BASE: usize = 5;
    pub const TYPE_ELEMENTS: usize = 6;
    pub const TYPE_ARGUMENTS: usize = 8;
    pub const ARGUMENT_TYPE: usize = 1;
    pub const VARIABLE_SCOPE: usize = 0;
    pub const VARIABLE_NAME: usize = 1;
    pub const VARIABLE_TYPE: usize = 3;
}

/// DWARF's `DW_TAG_*`.
pub mod tag {
    pub const ARRAY: u16 = 0x01;
    pub const CLASS: u16 = 0x02;
    pub const ENUM: u16 = 0x04;
    pub const MEMBER: u16 = 0x0d;
    pub const POINTER: u16 = 0x0f;
    pub const REFERENCE: u16 = 0x10;
    pub const STRUCT: u16 = 0x13;
    pub const TYPEDEF: u16 = 0x16;
    pub const UNION: u16 = 0x17;
    pub const INHERITANCE: u16 = 0x1c;
    pub const BASE: u16 = 0x24;
    pub const CONST: u16 = 0x26;
    pub const VOLATILE: u16 = 0x35;
    pub const RESTRICT: u16 = 0x37;
    pub const RVALUE_REFERENCE: u16 = 0x42;
}

/// A chain of scopes is never this long, unless damage has closed it into a cycle.
const DEEPEST_SCOPE: usize = 256;

/// Joins the node's folder and file name.
pub fn file_path(node: Metadata<'_>) -> Option<String> {
    let (folder, name) = node.file()?;
    Some(plain_path(&Path::new(&folder).join(name)))
}

/// Removes `.` and `..` without asking the file system.
pub fn plain_path(file: &Path) -> String {
    let mut path = PathBuf::new();
    for part in file.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if path.file_name().is_some() => _ = path.pop(),
            _ => path.push(part),
        }
    }
    path.to_string_lossy().into_owned()
}

pub fn enclosing<'m>(
    module: &'m Module,
    scope: Metadata<'m>,
) -> impl Iterator<Item = Metadata<'m>> {
    let parent = move |&scope: &Metadata<'m>| module.child(scope, operand::SCOPE_PARENT);
    std::iter::successors(Some(scope), parent).take(DEEPEST_SCOPE)
}

pub fn is_function(node: &Metadata<'_>) -> bool {
    matches!(node.kind(), Kind::LLVMDISubprogramMetadataKind)
}

/// The name of a function or a type with its namespaces and classes. A lambda is named after what holds it.
pub fn function_name(module: &Module, node: Metadata<'_>) -> Option<String> {
    let mut parts = vec![module.string(node, operand::SCOPE_NAME)?];
    for owner in enclosing(module, node).skip(1) {
        match (owner.kind(), module.string(owner, operand::SCOPE_NAME)) {
            (Kind::LLVMDICompositeTypeMetadataKind, None)
                if parts.last()?.starts_with("operator()") =>
            {
                *parts.last_mut()? = "{lambda}".to_owned();
            }
            (
                Kind::LLVMDINamespaceMetadataKind
                | Kind::LLVMDICompositeTypeMetadataKind
                | Kind::LLVMDISubprogramMetadataKind,
                name,
            ) => parts.extend(name),
            (
                Kind::LLVMDILexicalBlockMetadataKind | Kind::LLVMDILexicalBlockFileMetadataKind,
                _,
            ) => {}
            _ => break,
        }
    }
    parts.reverse();
    Some(parts.join("::"))
}

/// The plain names of the functions of Rust that the instruction is inlined from, the innermost first.
pub fn inlined_from<'m>(
    module: &'m Module,
    instruction: Value<'m>,
) -> impl Iterator<Item = String> {
    let first = instruction.debug_location().and_then(Metadata::position);
    let chain = std::iter::successors(first, |&(.., inlined_at)| inlined_at?.position());
    chain.filter_map(|(_, _, scope, _)| {
        let symbol = module
            .string(enclosing(module, scope).find(is_function)?, operand::SUBPROGRAM_SYMBOL)?;
        names::is_rust(&symbol).then(|| names::function_name(&symbol))
    })
}

/// What a scope gives to each location in it.
#[derive(Clone, Copy)]
pub struct Scope {
    pub file: StringId,
    pub function: StringId,
    pub is_library: bool,
}

/// The offsets and the names of the members of the source's structs, by the name and the size of each.
/// LLVM's own types keep only the struct's name.
#[derive(Default, Serialize, Deserialize)]
pub struct Members(FxHashMap<(String, u64), Vec<(u64, String)>>);

#[derive(Default)]
pub struct FieldNames<'m> {
    seen: FxHashSet<Metadata<'m>>,
    pub members: Members,
}

impl Members {
    pub fn absorb(&mut self, other: Self) {
        other.0.into_iter().for_each(|(key, members)| _ = self.0.entry(key).or_insert(members));
    }

    /// Gives each struct the field names of the source type with its name and size.
    pub fn name_fields(&self, Program { layouts, strings, .. }: &mut Program) {
        let mut ids = FxHashMap::default();
        for layout in layouts.values_mut() {
            let Shape::Struct { name: Some(name), union: false, fields } = &mut layout.shape else {
                continue;
            };
            let name = strings[*name].rsplit("::").next().unwrap_or_default();
            let Some(members) = self.0.get(&(name.to_owned(), layout.size)) else { continue };
            for field in fields {
                let member = members.iter().find(|(offset, _)| *offset == field.offset);
                field.name = member.map(|(_, name)| {
                    *ids.entry(name).or_insert_with(|| strings.push(name.clone()))
                });
            }
        }
    }
}

impl<'m> FieldNames<'m> {
    /// Learns every struct that the variable's type leads to.
    pub fn learn_from_variable(&mut self, module: &'m Module, variable: Metadata<'m>) {
        if !self.seen.insert(variable) {
            return;
        }
        let mut pending = Vec::from_iter(module.child(variable, operand::VARIABLE_TYPE));
        while let Some(node) = pending.pop() {
            let Some((tag, ..)) = node.extent() else { continue };
            if !self.seen.insert(node) {
                continue;
            }
            let base = module.child(node, operand::TYPE_BASE);
            // An unnamed struct takes the name of its typedef.
            let named = if tag == tag::TYPEDEF { base } else { Some(node) };
            if let Some((name, named)) = module.string(node, operand::SCOPE_NAME).zip(named) {
                self.learn_struct(module, &name, named);
            }
            pending.extend(base);
            pending.extend(elements(module, node));
        }
    }

    fn learn_struct(&mut self, module: &'m Module, name: &str, node: Metadata<'m>) {
        let members = elements(module, node).into_iter().filter_map(|member| {
            let (_, offset, _) = member.extent().filter(|e| e.0 == tag::MEMBER)?;
            // Reserved names are those of the standard library's own members.
            let name = module.string(member, operand::SCOPE_NAME)?;
            (!name.starts_with("_M_") && !name.starts_with("__")).then_some((offset, name))
        });
        let members: Vec<_> = members.collect();
        if let Some((.., size)) = node.extent()
            && !members.is_empty()
        {
            let plain = name.split('<').next().unwrap_or(name);
            self.members.0.entry((plain.to_owned(), size)).or_insert(members);
        }
    }
}

pub fn elements<'m>(module: &'m Module, node: Metadata<'m>) -> Vec<Metadata<'m>> {
    if !matches!(node.kind(), Kind::LLVMDICompositeTypeMetadataKind) {
        return Vec::new();
    }
    module.child(node, operand::TYPE_ELEMENTS).map(|list| module.children(list)).unwrap_or_default()
}
