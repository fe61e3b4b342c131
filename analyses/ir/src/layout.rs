//! The shapes of memory: which fields and array elements lie at which offsets.

use serde::{Deserialize, Serialize};

use crate::{LayoutId, StringId, Table, Type};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Layout {
    pub size: u64,
    pub shape: Shape,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Shape {
    Scalar(Type),
    /// Memory whose fields the compiler does not tell, as is all of Rust's.
    Opaque,
    /// A count of zero is a flexible array member.
    Array {
        element: LayoutId,
        count: u64,
    },
    /// A union lists only its largest member, and may be viewed as anything.
    Struct {
        name: Option<StringId>,
        union: bool,
        fields: Vec<Field>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Field {
    pub offset: u64,
    pub layout: LayoutId,
    pub name: Option<StringId>,
}

/// A layout refers only to layouts that stand before it.
pub type Layouts = Table<LayoutId, Layout>;

impl Layout {
    pub fn is_struct(&self) -> bool {
        matches!(self.shape, Shape::Struct { .. })
    }

    /// The name of a struct.
    pub fn name(&self) -> Option<StringId> {
        match self.shape {
            Shape::Struct { name, .. } => name,
            _ => None,
        }
    }

    /// Whether both come from one declaration. They may still differ in padding and in how bit-fields are packed.
    fn is_declared_as(&self, other: &Self) -> bool {
        let first = |layout: &Self| layout.field_at(0)?.name;
        self.name().is_some()
            && first(self).is_some()
            && (self.name(), self.size, first(self)) == (other.name(), other.size, first(other))
    }

    /// The last field that starts at or before `offset`.
    pub fn field_at(&self, offset: u64) -> Option<&Field> {
        let Shape::Struct { fields, .. } = &self.shape else { return None };
        fields[..fields.partition_point(|field| field.offset <= offset)].last()
    }
}

impl Layouts {
    /// The member of `layout` that holds `offset`, and the offset within that member.
    pub fn descend(&self, layout: LayoutId, offset: u64) -> Option<(LayoutId, u64)> {
        match self[layout].shape {
            Shape::Scalar(_) | Shape::Opaque => None,
            Shape::Array { element, .. } => Some((element, offset % self[element].size.max(1))),
            Shape::Struct { .. } => {
                self[layout].field_at(offset).map(|field| (field.layout, offset - field.offset))
            }
        }
    }

    /// `offset` with every array index taken as zero. Inside a union, offsets stay as they are.
    pub fn fold(&self, mut layout: LayoutId, mut offset: u64) -> u64 {
        let mut folded = 0;
        while let Some((member, inner)) = self.descend(layout, offset) {
            match self[layout].shape {
                Shape::Struct { union: true, .. } => break,
                Shape::Struct { .. } => folded += offset - inner,
                _ => {}
            }
            (layout, offset) = (member, inner);
        }
        folded + offset
    }

    /// Whether the struct ends in an array that may run past its declared size.
    pub fn is_open_ended(&self, layout: LayoutId) -> bool {
        match &self[layout].shape {
            Shape::Scalar(_) | Shape::Opaque => false,
            Shape::Array { count, .. } => *count <= 1,
            Shape::Struct { fields, .. } => {
                fields.last().is_some_and(|field| self.is_open_ended(field.layout))
            }
        }
    }

    /// The layout itself, or the innermost element if it is an array.
    pub fn element(&self, layout: LayoutId) -> LayoutId {
        match self[layout].shape {
            Shape::Array { element, .. } => self.element(element),
            _ => layout,
        }
    }

    /// Whether a program may look at `offset` of an `object` as a `view`: such a struct lies there,
    /// or one of the two starts like the other, or the bytes there have no type of their own.
    pub fn admits(&self, mut object: LayoutId, mut offset: u64, view: LayoutId) -> bool {
        loop {
            if offset == 0 && self[object].is_struct() && self.starts_like(object, view) {
                return true;
            }
            match self[object].shape {
                Shape::Struct { union: true, .. } => return true,
                Shape::Array { element, .. } if !self[self.element(element)].is_struct() => {
                    return true;
                }
                _ => {}
            }
            let Some(inner) = self.descend(object, offset) else { return false };
            (object, offset) = inner;
        }
    }

    /// Whether the fields of the smaller struct open the larger one, as C's inheritance has it.
    fn starts_like(&self, one: LayoutId, other: LayoutId) -> bool {
        if one == other {
            return true;
        }
        match (&self[one].shape, &self[other].shape) {
            (Shape::Struct { union: true, .. }, _) | (_, Shape::Struct { union: true, .. }) => true,
            _ if self[one].is_declared_as(&self[other]) => true,
            (Shape::Struct { fields: left, .. }, Shape::Struct { fields: right, .. }) => {
                let alike = |(a, b): (&Field, &Field)| {
                    let same_name = a.name == b.name || a.name.is_none() || b.name.is_none();
                    same_name && a.offset == b.offset && self.starts_like(a.layout, b.layout)
                };
                left.iter().zip(right).all(alike)
                    || right.first().is_some_and(|base| self.starts_like(one, base.layout))
            }
            (Shape::Array { element: a, .. }, Shape::Array { element: b, .. }) => {
                self.starts_like(*a, *b)
            }
            _ => false,
        }
    }
}
