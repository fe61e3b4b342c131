//! What the source of C or C++ declares about the functions that a unit exports.
//!
//! The IR knows only that a parameter is a pointer. To call a library, one has to know what it points at.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::SymbolId;

/// Linking drops this.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Interface {
    pub signatures: Vec<Signature>,
    /// The structs that those name, and that the unit defines.
    pub records: BTreeMap<String, Record>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Signature {
    pub function: SymbolId,
    /// One for each parameter in the IR, where a small struct by value may be two.
    pub parameters: Vec<Declared>,
    pub result: Declared,
    pub member: Option<Member>,
}

/// What a function is to its class.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Member {
    Constructor,
    Destructor,
    Method,
}

/// A type of the source, as far as it says what to pass.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Declared {
    /// An integer, a `bool` or an enum.
    Integer,
    /// A pointer to numbers or to text.
    Buffer,
    /// `void *`, or a pointer to a pointer that leads to no struct.
    Untyped,
    Callback,
    /// A pointer to the struct of that name, or a typedef of `void *`.
    Struct {
        name: String,
        is_const: bool,
    },
    /// A pointer to such a pointer.
    Slot(String),
    /// The room for a result that is not passed in registers.
    Result,
    /// The same for a smart pointer to the struct of that name, whose address is its first word.
    Owner(String),
    /// A float, nothing, or a part of a struct that is passed by value.
    Other,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Record {
    pub size: u64,
    /// The class that it starts with and derives from.
    pub base: Option<String>,
    /// Whether it is of the standard library.
    pub is_library: bool,
    /// Whether it is a `struct`, whose fields a caller can name, and no `class`.
    pub is_plain: bool,
    /// With those of the structs inside it. Unions, arrays and bit-fields are left out.
    pub fields: Vec<RecordField>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RecordField {
    pub offset: u64,
    pub size: u64,
    pub declared: Declared,
}

impl Declared {
    pub fn is_result(&self) -> bool {
        matches!(self, Self::Result | Self::Owner(_))
    }

    /// The struct that it leads to.
    pub fn struct_name(&self) -> Option<&str> {
        match self {
            Self::Struct { name, .. } | Self::Slot(name) => Some(name),
            _ => None,
        }
    }
}
