//! The partial-SSA program that every analysis reads, its linker and its text form.
//!
//! Registers are in SSA form, and memory is reached only through loads and stores. Addresses are
//! byte offsets, and a [`Layout`] is a hint that no analysis needs in order to be right about a
//! single execution. This crate knows nothing of LLVM, of threads or of any library, and does no I/O.

mod describe;
mod function;
mod ids;
mod interface;
mod lanes;
mod layout;
mod link;
mod opaque;
mod pieces;
mod program;
mod renumber;
mod text;
mod unwinding;

pub use describe::Describer;
pub use function::{
    BinaryOp, Block, CastOp, CompareOp, Function, Inst, Language, Offset, Op, Operand, Order,
    Terminator, Type, UpdateOp,
};
pub use ids::{BlockId, Id, LayoutId, LocationId, StringId, SymbolId, Table, ValueId};
pub use interface::{Declared, Interface, Member, Record, RecordField, Signature};
pub use lanes::{Lanes, Packing, recut};
pub use layout::{Field, Layout, Layouts, Shape};
pub use link::{Home, defines, link};
pub use opaque::{Opaque, OpaqueOp};
pub use program::{Capability, Definition, Global, Linkage, Location, Program, Symbol};
pub use unwinding::prune_unwinding;
