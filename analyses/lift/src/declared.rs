//! The layout of a global as the source declares it.
//!
//! Clang gives a global the type of its initialiser. That is a struct without a name, and with other
//! fields, wherever the declared type has padding, a union or an array that is only partly set:
//!
//! ```c
//! struct operations { int flags; void (*use)(int *); } table[8] = {{.use = use}};
//! // <{ { i32, [4 x i8], ptr }, [7 x %struct.operations] }>
//! ```
//!
//! The code that reads such a table sees `struct operations`, so the debug information has to say what it is.

use canary_ir::{Field, Layout, LayoutId, Shape, Type};

use crate::debug::{elements, operand, tag};
use crate::llvm::{self, Metadata, TypeKind};
use crate::types::length;
use crate::unit::Unit;

/// Types are never nested this deep, unless damage has closed them into a cycle.
const DEEPEST_TYPE: u32 = 64;

/// Whether the type is or holds a struct without a name.
fn is_literal(ty: llvm::Type<'_>) -> bool {
    match ty.kind() {
        TypeKind::LLVMStructTypeKind => ty.struct_name().is_none_or(|name| name.is_empty()),
        _ => length(ty).is_some() && is_literal(ty.element()),
    }
}

impl<'m> Unit<'m> {
    /// `None` where LLVM's own type will do, or where nothing better is known.
    pub fn declared_layout(
        &mut self,
        variable: Metadata<'m>,
        ty: llvm::Type<'m>,
    ) -> Option<LayoutId> {
        if !is_literal(ty) {
            return None;
        }
        let declared = self.module.child(variable, operand::VARIABLE_TYPE)?;
        let layout = self.described(declared, None, 0)?;
        (self.program.layouts[layout].size == self.module.size_of(ty)).then_some(layout)
    }

    /// `alias` is the nearest typedef, whose name an unnamed struct takes.
    fn described(
        &mut self,
        node: Metadata<'m>,
        alias: Option<String>,
        depth: u32,
    ) -> Option<LayoutId> {
        if depth > DEEPEST_TYPE {
            return None;
        }
        if let Some(&known) = self.declared.get(&node) {
            return Some(known);
        }
        let (tag, _, size) = node.extent()?;
        let (name, base) = (
            self.module.string(node, operand::SCOPE_NAME),
            self.module.child(node, operand::TYPE_BASE),
        );
        let shape = match tag {
            tag::POINTER | tag::REFERENCE => Shape::Scalar(Type::Pointer),
            tag::ARRAY => {
                let element = self.described(base?, None, depth + 1)?;
                Shape::Array { element, count: size / self.program.layouts[element].size.max(1) }
            }
            tag::STRUCT | tag::CLASS | tag::UNION => Shape::Struct {
                name: name.or(alias).map(|name| self.string(name)),
                union: tag == tag::UNION,
                fields: self.members(node, depth)?,
            },
            // A typedef or a qualifier.
            _ if size == 0 => return self.described(base?, name.or(alias), depth + 1),
            _ => Shape::Scalar(if size <= 8 { Type::Int(8 * size as u8) } else { Type::Void }),
        };
        let layout = self.program.layouts.push(Layout { size, shape });
        self.declared.insert(node, layout);
        Some(layout)
    }

    /// Of the members that start at one byte, as those of a union do, the largest is kept.
    fn members(&mut self, node: Metadata<'m>, depth: u32) -> Option<Vec<Field>> {
        let mut fields = Vec::new();
        for member in elements(self.module, node) {
            if let Some((tag::MEMBER, offset, 1..) | (tag::INHERITANCE, offset, _)) =
                member.extent()
            {
                let layout = self.described(
                    self.module.child(member, operand::TYPE_BASE)?,
                    None,
                    depth + 1,
                )?;
                fields.push(Field { offset, layout, name: None });
            }
        }
        fields.sort_by_key(|field| {
            (field.offset, std::cmp::Reverse(self.program.layouts[field.layout].size))
        });
        fields.dedup_by_key(|field| field.offset);
        Some(fields)
    }
}
