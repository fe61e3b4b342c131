//! LLVM's types, as layouts of memory and as lists of registers.

use canary_ir::{Field, Layout, LayoutId, Shape, Type};

use crate::llvm::{self, TypeKind};
use crate::unit::Unit;

/// An aggregate with more leaves is not kept in registers: its value is unknown.
const MOST_LEAVES: usize = 16;

/// A scalar within an aggregate, and its offset.
pub type Leaf = (u64, Type);

/// The number of elements of an array or a vector.
pub fn length(ty: llvm::Type<'_>) -> Option<u64> {
    match ty.kind() {
        TypeKind::LLVMArrayTypeKind => Some(ty.array_length()),
        TypeKind::LLVMVectorTypeKind => Some(ty.vector_length().into()),
        _ => None,
    }
}

impl<'m> Unit<'m> {
    /// The type of the one register that holds `ty`, if one does.
    pub fn scalar(&self, ty: llvm::Type<'m>) -> Option<Type> {
        use TypeKind::*;
        match ty.kind() {
            LLVMPointerTypeKind => Some(Type::Pointer),
            LLVMIntegerTypeKind if ty.integer_bits() <= 64 => {
                Some(Type::Int(ty.integer_bits() as u8))
            }
            LLVMHalfTypeKind | LLVMBFloatTypeKind => Some(Type::Int(16)),
            LLVMFloatTypeKind => Some(Type::Int(32)),
            LLVMDoubleTypeKind => Some(Type::Int(64)),
            _ => None,
        }
    }

    /// The registers that hold `ty`. There are none for `void` and for large aggregates.
    pub fn leaves(&self, ty: llvm::Type<'m>) -> Vec<Leaf> {
        let mut leaves = Vec::new();
        if self.collect_leaves(ty, 0, &mut leaves).is_none() {
            leaves.clear();
        }
        leaves
    }

    /// Whether it is a vector of bits or bytes, which as a register for each would only swell the code.
    pub fn is_packed(&self, ty: llvm::Type<'m>) -> bool {
        ty.kind() == TypeKind::LLVMVectorTypeKind
            && match self.scalar(ty.element()) {
                Some(Type::Int(1)) => true,
                Some(Type::Int(8)) => self.module.size_of(ty).is_multiple_of(8),
                _ => false,
            }
    }

    fn collect_leaves(
        &self,
        ty: llvm::Type<'m>,
        offset: u64,
        leaves: &mut Vec<Leaf>,
    ) -> Option<()> {
        if let Some(scalar) = self.scalar(ty) {
            leaves.push((offset, scalar));
        } else if ty.kind() == TypeKind::LLVMStructTypeKind {
            for index in 0..ty.field_count() {
                let at = offset + self.module.field_offset(ty, index);
                self.collect_leaves(ty.field(index), at, leaves)?;
            }
        } else if let Some(count) = length(ty)
            && !self.is_packed(ty)
        {
            let stride = self.module.size_of(ty.element());
            for index in 0..count.min(MOST_LEAVES as u64 + 1) {
                self.collect_leaves(ty.element(), offset + index * stride, leaves)?;
            }
        } else {
            // Wide integers, floats and packed vectors are words.
            let words = self.module.size_of(ty).div_ceil(8).min(MOST_LEAVES as u64 + 1);
            leaves.extend((0..words).map(|word| (offset + word * 8, Type::Int(64))));
        }
        (leaves.len() <= MOST_LEAVES).then_some(())
    }

    /// Which leaves of the aggregate `ty` the member at `path` has.
    pub fn leaf_range(&self, mut ty: llvm::Type<'m>, path: &[u32]) -> std::ops::Range<usize> {
        let mut start = 0;
        for &index in path {
            if ty.kind() == TypeKind::LLVMStructTypeKind {
                start += (0..index).map(|field| self.leaves(ty.field(field)).len()).sum::<usize>();
                ty = ty.field(index);
            } else {
                ty = ty.element();
                start += index as usize * self.leaves(ty).len();
            }
        }
        start..start + self.leaves(ty).len()
    }

    pub fn layout(&mut self, ty: llvm::Type<'m>) -> LayoutId {
        if let Some(&known) = self.layouts.get(&ty) {
            return known;
        }
        let shape = if ty.kind() == TypeKind::LLVMStructTypeKind {
            self.struct_shape(ty)
        } else if let Some(count) = length(ty) {
            Shape::Array { element: self.layout(ty.element()), count }
        } else {
            Shape::Scalar(self.scalar(ty).unwrap_or(Type::Void))
        };
        let layout = self.program.layouts.push(Layout { size: self.module.size_of(ty), shape });
        self.layouts.insert(ty, layout);
        layout
    }

    /// rustc gives a variable the type of its bytes, which says nothing of its fields.
    pub fn opaque(&mut self, ty: llvm::Type<'m>) -> LayoutId {
        self.program.layouts.push(Layout { size: self.module.size_of(ty), shape: Shape::Opaque })
    }

    fn struct_shape(&mut self, ty: llvm::Type<'m>) -> Shape {
        let full_name = ty.struct_name().unwrap_or_default();
        let fields = (0..ty.field_count()).map(|index| Field {
            offset: self.module.field_offset(ty, index),
            layout: self.layout(ty.field(index)),
            name: None,
        });
        let fields = fields.collect();
        // Clang writes `struct.name`, and adds `.1` or `.base` to tell types of one name apart.
        let name = full_name.split('.').nth(1).map(|name| self.string(name.to_owned()));
        Shape::Struct { name, union: full_name.starts_with("union."), fields }
    }
}
