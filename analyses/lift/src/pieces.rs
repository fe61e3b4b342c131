//! Lifts a large unit of C in pieces, which different processes can work on at once.
//!
//! LLVM reads a function's body from bitcode only when it is asked for, so a piece pays for its own
//! functions and for the unit's types. C++ and Rust cannot be split: their libraries are inlined first.

use std::collections::BTreeSet;

use canary_ir::Program;
use serde::{Deserialize, Serialize};

use crate::library::{self, Role};
use crate::llvm::Module;
pub use crate::symbols::Piece;
use crate::symbols::{self, Portion};
use crate::{Error, MAGIC, Origin, first_line, names, speculation};

/// In bytes of bitcode. A smaller piece saves less time than its process takes to start.
const SMALLEST_PIECE: usize = 1_000_000;
const MOST_PIECES: usize = 8;

/// One of `count` pieces.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Cut {
    pub index: usize,
    pub count: usize,
}

/// How many pieces are worth trying with that many workers. The program is the same for any number.
pub fn count(bytes: &[u8], workers: usize) -> usize {
    let count = (bytes.len() / SMALLEST_PIECE).min(workers).min(MOST_PIECES);
    // The names of the symbols stand in plain text at the end. A mangled one is a sign of C++ or Rust.
    let has_mangled_names = || {
        let mut end = bytes[bytes.len() - SMALLEST_PIECE / 10..].windows(4);
        end.any(|name| name.starts_with(b"_ZN") || name == b"_RNv")
    };
    if count > 1 && bytes.starts_with(MAGIC[0]) && !has_mangled_names() { count } else { 1 }
}

/// `deliver` is given `None` if the unit has to be lifted whole.
pub fn lift_then<T>(
    bytes: &[u8],
    origin: Origin,
    known: &BTreeSet<String>,
    cut: Cut,
    deliver: impl FnOnce(Option<Piece>) -> T,
) -> Result<T, Error> {
    let Some(module) = Module::open(bytes).filter(is_plain) else { return Ok(deliver(None)) };
    let defined = Vec::from_iter(module.defined_functions());
    let [start, end] = [cut.index, cut.index + 1].map(|index| index * defined.len() / cut.count);
    let own = &defined[start..end];
    module.read_bodies(own);
    if origin == Origin::File && module.verify().is_err() {
        return Ok(deliver(None));
    }
    let mut roles = library::roles(&module, known, origin);
    // The role of a function shows only with its body, and so in its own piece.
    defined[..start]
        .iter()
        .chain(&defined[end..])
        .for_each(|other| _ = roles.remove(&other.name()));
    if !roles.values().all(Role::is_plain_c) {
        return Ok(deliver(None));
    }
    for &function in own {
        module.allow_passes(function, false);
    }
    module.run_passes_on(own, "sroa").map_err(|message| Error::Invalid(first_line(&message)))?;
    speculation::undo(&module, own.iter().copied());
    let portion = Portion {
        functions: Some(own.iter().copied().collect()),
        is_first: cut.index == 0,
        is_last: cut.index + 1 == cut.count,
    };
    Ok(deliver(Some(symbols::lift(&module, &roles, known, origin, &portion))))
}

/// Whether each function can be lifted without the body of another.
fn is_plain(module: &Module) -> bool {
    let needs_others = |name: &str| {
        name.starts_with("_Z") || name.starts_with("llvm.coro.") || names::is_rust(name)
    };
    module.pointer_bits() == 64
        && module.ifuncs().next().is_none()
        && !module.functions().any(|function| needs_others(&function.name()))
}

impl Piece {
    /// The rest are in order.
    pub fn join(mut self, rest: impl IntoIterator<Item = Self>) -> Program {
        for piece in rest {
            self.program.add_piece(piece.program, piece.common_symbols);
            self.members.absorb(piece.members);
        }
        self.members.name_fields(&mut self.program);
        self.program
    }
}
