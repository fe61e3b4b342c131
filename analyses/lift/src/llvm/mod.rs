//! The border with LLVM's C API.
//!
//! Every handle borrows the [`Module`] that owns what it points at, and none is null. LLVM does not
//! check that a handle is of the kind that a function expects, so each method says which kind it
//! needs, and callers match on the opcode or the kind first.

mod edit;
mod metadata;
mod module;
mod value;

pub use edit::Editor;
pub use llvm_sys::debuginfo::LLVMMetadataKind as MetadataKind;
pub use llvm_sys::{
    LLVMAtomicOrdering as Ordering, LLVMAtomicRMWBinOp as UpdateOp, LLVMIntPredicate as Predicate,
    LLVMLinkage as Linkage, LLVMOpcode as Opcode, LLVMTypeKind as TypeKind,
    LLVMValueKind as ValueKind,
};
pub use metadata::{Metadata, Variable};
pub use module::Module;
pub use value::{Block, Type, Value};

/// Declares a handle: a non-null pointer into a module.
macro_rules! handle {
    ($name:ident, $raw:ty) => {
        #[derive(Clone, Copy, PartialEq, Eq, Hash)]
        pub struct $name<'m>(pub(super) $raw, std::marker::PhantomData<&'m super::Module>);

        impl<'m> super::FromRaw<$raw> for Option<$name<'m>> {
            fn from_raw(raw: $raw) -> Self {
                (!raw.is_null()).then_some($name(raw, std::marker::PhantomData))
            }
        }

        impl<'m> super::FromRaw<$raw> for $name<'m> {
            fn from_raw(raw: $raw) -> Self {
                Option::from_raw(raw).expect(concat!("LLVM gives a ", stringify!($name)))
            }
        }
    };
}

/// Declares methods that pass the handle, and any plain arguments, to one C function each.
macro_rules! getters {
    ($($(#[$doc:meta])* $name:ident($($arg:ident: $ty:ty),*) -> $out:ty = $ffi:ident;)*) => {$(
        $(#[$doc])*
        pub fn $name(self $(, $arg: $ty)*) -> $out {
            // SAFETY: the handle is live, since it borrows its module, and the function only reads.
            super::FromRaw::from_raw(unsafe { $ffi(self.0 $(, $arg)*) })
        }
    )*};
}

use {getters, handle};

/// Converts what a C function returns.
trait FromRaw<Raw> {
    fn from_raw(raw: Raw) -> Self;
}

impl<T> FromRaw<T> for T {
    fn from_raw(raw: T) -> T {
        raw
    }
}

impl FromRaw<llvm_sys::prelude::LLVMBool> for bool {
    fn from_raw(raw: llvm_sys::prelude::LLVMBool) -> bool {
        raw != 0
    }
}

/// Copies bytes that LLVM owns.
///
/// # Safety
///
/// `start` is null, or points at `length` bytes.
unsafe fn copy_bytes(start: *const std::ffi::c_char, length: usize) -> Vec<u8> {
    if start.is_null() {
        return Vec::new();
    }
    // SAFETY: the caller vouches for the length.
    unsafe { std::slice::from_raw_parts(start.cast::<u8>(), length) }.to_vec()
}

fn text(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap_or_else(|e| String::from_utf8_lossy(e.as_bytes()).into_owned())
}
