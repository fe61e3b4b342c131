//! Lifts one unit of LLVM IR, as bitcode or as text, to [`canary_ir::Program`], or compiles it for
//! a [`twin`].
//!
//! This is the only crate that links LLVM, and all its `unsafe` code is under `llvm/`. An
//! instruction that it does not know gives an unknown value, never a panic. LLVM itself can crash
//! on damaged bitcode, so callers run [`lift`] in a process that they can afford to lose.

mod assembly;
mod atomics;
mod body;
mod capabilities;
mod constants;
mod debug;
mod declared;
mod ifuncs;
mod instructions;
mod interface;
mod intrinsics;
mod lanes;
mod library;
#[allow(unsafe_code)]
mod llvm;
mod locations;
mod names;
mod opaque;
pub mod pieces;
mod producer;
mod speculation;
mod stubs;
mod symbols;
pub mod twin;
mod types;
mod unit;

use std::collections::BTreeSet;

use canary_ir::Program;
pub use capabilities::capability_macros;
pub use debug::plain_path;
pub use names::function_name;
use serde::{Deserialize, Serialize};

/// The newest release of LLVM whose IR can be read.
pub const LLVM_MAJOR: u32 = 22;

/// What bitcode starts with, without a wrapper and in one.
const MAGIC: [&[u8]; 2] = [b"BC\xC0\xDE", b"\xDE\xC0\x17\x0B"];

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the file is empty")]
    Empty,
    #[error(
        "it was written by LLVM {0}, and canary reads LLVM {LLVM_MAJOR} and older; \
         build it with an older compiler"
    )]
    TooNew(u32),
    #[error("the bitcode is truncated or corrupt ({0})")]
    Corrupt(String),
    #[error("it is neither LLVM bitcode nor valid LLVM text: {0}")]
    Text(String),
    #[error("the IR is not well formed: {0}")]
    Invalid(String),
    #[error("it is built for a target with {0}-bit pointers, and canary needs 64-bit ones")]
    PointerWidth(u32),
    #[error("LLVM cannot compile it for this machine: {0}")]
    Compile(String),
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Origin {
    /// A compiler has just written it.
    Compiler,
    /// It was read from a file that anything may have happened to, so LLVM's verifier looks first.
    File,
    /// It is canary's own, and counts as the standard library.
    StandIns,
}

/// `known` has the names of all models and stand-ins.
pub fn lift(bytes: &[u8], origin: Origin, known: &BTreeSet<String>) -> Result<Program, Error> {
    lift_then(bytes, origin, known, |program| program)
}

/// Gives the program to `deliver` before it frees LLVM's module, which is slow for a large one.
pub fn lift_then<T>(
    bytes: &[u8],
    origin: Origin,
    known: &BTreeSet<String>,
    deliver: impl FnOnce(Program) -> T,
) -> Result<T, Error> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    if bytes.is_empty() {
        return Err(Error::Empty);
    }
    let module = llvm::Module::parse(bytes).map_err(|message| explain(bytes, &message))?;
    if origin == Origin::File {
        module.verify().map_err(|message| Error::Invalid(first_line(&message)))?;
    }
    if module.pointer_bits() != 64 {
        return Err(Error::PointerWidth(module.pointer_bits()));
    }
    library::split_coroutines(&module).map_err(Error::Invalid)?;
    let roles = library::roles(&module, known, origin);
    library::simplify(&module, &roles).map_err(Error::Invalid)?;
    Ok(deliver(symbols::lift(&module, &roles, known, origin, &symbols::Portion::ALL).join(None)))
}

fn first_line(message: &str) -> String {
    message.lines().next().unwrap_or_default().trim_start_matches([':', ' ']).to_owned()
}

fn explain(bytes: &[u8], message: &str) -> Error {
    if !MAGIC.iter().any(|magic| bytes.starts_with(magic) || magic.starts_with(bytes)) {
        return Error::Text(first_line(message));
    }
    match producer::llvm_major(bytes) {
        Some(major) if major > LLVM_MAJOR => Error::TooNew(major),
        _ => Error::Corrupt(first_line(message).trim_start_matches("error: ").to_owned()),
    }
}
