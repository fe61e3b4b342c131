//! A whole program, or one unit of it before linking.

use serde::{Deserialize, Serialize};

use crate::ValueId;
use crate::{
    Function, Inst, Interface, LayoutId, Layouts, LocationId, Op, Operand, StringId, SymbolId,
    Table,
};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Program {
    pub symbols: Table<SymbolId, Symbol>,
    pub layouts: Layouts,
    pub locations: Table<LocationId, Location>,
    pub strings: Table<StringId, String>,
    /// What runs before `main`, in order.
    pub constructors: Vec<SymbolId>,
    /// What runs when the process exits, the last first.
    pub destructors: Vec<SymbolId>,
    pub interface: Interface,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Symbol {
    /// The linker's name for it.
    pub name: String,
    /// The source's name for it, where that differs.
    pub source_name: Option<String>,
    pub linkage: Linkage,
    /// Whether it is declared as a function that writes no memory.
    pub is_pure: bool,
    /// Whether it is hidden or protected, so that its own executable or shared library is sure to use this one.
    pub binds_locally: bool,
    /// What clang's thread-safety attributes say that it does to the lock which is its first argument.
    pub capability: Option<Capability>,
    pub definition: Definition,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Capability {
    /// With `success`, it only tries, and returns that if it has the lock.
    Acquire {
        is_shared: bool,
        success: Option<bool>,
    },
    Release,
    /// It has such an attribute, on another lock than that.
    Other,
}

/// Ordered by which definition a linker prefers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Linkage {
    Internal,
    /// A copy, for inlining, of a body that some library defines.
    Borrowed,
    Weak,
    Strong,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Definition {
    ExternalFunction,
    ExternalGlobal,
    Function(Function),
    Global(Global),
    /// Linking replaces every use of an alias.
    Alias(SymbolId, i64),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Global {
    pub layout: LayoutId,
    pub constant: bool,
    pub thread_local: bool,
    /// Whether its definition initialises it as a lock or a condition variable.
    pub is_initialised_lock: bool,
    /// The initial bytes. Those past the end are zero.
    pub bytes: Vec<u8>,
    /// The addresses among the initial bytes, by ascending offset.
    pub pointers: Vec<(u64, SymbolId, i64)>,
    pub location: Option<LocationId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Location {
    pub file: StringId,
    /// From 1. Zero marks code that the compiler made up.
    pub line: u32,
    /// In bytes, from 1. Zero is unknown.
    pub column: u32,
    /// The source function, which inlining makes differ from the one that holds the instruction.
    pub function: StringId,
    /// The call that was inlined. It stands before this location in the table.
    pub inlined_at: Option<LocationId>,
    /// Whether the file is one of the standard library of C++ or Rust.
    pub is_library: bool,
    /// Whether it is of a dependency of the Cargo workspace.
    pub is_dependency: bool,
    /// Whether a comment suppresses findings at its line. A fault on that way is then kept apart from the same fault on another.
    pub is_suppressed: bool,
    /// Where Rust calls a method, what it calls that on, as the source has it: `self.log`.
    pub receiver: Option<StringId>,
}

impl Symbol {
    /// A function that some other unit defines, or that has a model.
    pub fn external(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            source_name: None,
            linkage: Linkage::Strong,
            is_pure: false,
            binds_locally: false,
            capability: None,
            definition: Definition::ExternalFunction,
        }
    }

    pub fn display_name(&self) -> &str {
        self.source_name.as_deref().unwrap_or(&self.name)
    }

    pub fn is_defined(&self) -> bool {
        !matches!(self.definition, Definition::ExternalFunction | Definition::ExternalGlobal)
    }

    pub fn is_code(&self) -> bool {
        matches!(self.definition, Definition::ExternalFunction | Definition::Function(_))
    }
}

impl Global {
    pub fn pointer_at(&self, offset: u64) -> Option<(SymbolId, i64)> {
        let index = self.pointers.binary_search_by_key(&offset, |pointer| pointer.0).ok()?;
        Some((self.pointers[index].1, self.pointers[index].2))
    }

    /// The little-endian integer of `size` bytes, at most 8, that starts out at `offset`.
    pub fn integer_at(&self, offset: u64, size: u64) -> u64 {
        (0..size).rev().fold(0, |value, byte| {
            let at = usize::try_from(offset.saturating_add(byte)).unwrap_or(usize::MAX);
            value << 8 | u64::from(self.bytes.get(at).copied().unwrap_or(0))
        })
    }

    /// The C string that starts out at `offset`.
    pub fn text_at(&self, offset: u64) -> &[u8] {
        let rest = usize::try_from(offset).ok().and_then(|at| self.bytes.get(at..));
        rest.unwrap_or_default().split(|&byte| byte == 0).next().unwrap_or_default()
    }
}

impl Program {
    pub fn is_of_dependency(&self, function: &Function) -> bool {
        function.location.is_some_and(|at| self.locations[at].is_dependency)
    }

    #[inline]
    pub fn function(&self, symbol: SymbolId) -> Option<&Function> {
        match &self.symbols[symbol].definition {
            Definition::Function(function) => Some(function),
            _ => None,
        }
    }

    pub fn global(&self, symbol: SymbolId) -> Option<&Global> {
        match &self.symbols[symbol].definition {
            Definition::Global(global) => Some(global),
            _ => None,
        }
    }

    pub fn functions(&self) -> impl Iterator<Item = (SymbolId, &Function)> {
        self.symbols.ids().filter_map(|symbol| Some((symbol, self.function(symbol)?)))
    }

    /// The function with that linker name, preferring one that other units can see.
    pub fn find_function(&self, name: &str) -> Option<SymbolId> {
        let named = self.functions().filter(|&(symbol, _)| self.symbols[symbol].name == name);
        named
            .map(|(symbol, _)| symbol)
            .min_by_key(|&s| self.symbols[s].linkage == Linkage::Internal)
    }

    pub fn name(&self, symbol: SymbolId) -> &str {
        self.symbols[symbol].display_name()
    }

    pub fn instruction_count(&self) -> usize {
        self.functions().map(|(_, function)| function.insts.len() + function.blocks.len()).sum()
    }

    /// Whether a comment suppresses findings at the instruction, or at a call that it was inlined at.
    pub fn is_suppressed(&self, (function, value): (SymbolId, ValueId)) -> bool {
        let location = self.function(function).and_then(|body| body.insts[value].location);
        location.is_some_and(|at| self.inlining_chain(at).any(|at| at.is_suppressed))
    }

    pub fn is_in_library(&self, location: Option<LocationId>) -> bool {
        location.is_some_and(|location| self.locations[location].is_library)
    }

    /// The source functions that the instruction is in, and the one that it calls.
    pub fn functions_at(&self, inst: &Inst) -> impl Iterator<Item = &str> {
        let inlined = inst.location.into_iter().flat_map(|at| self.inlining_chain(at));
        let callee = match inst.op {
            Op::Call { callee: Operand::Symbol(callee, _), .. } => Some(self.name(callee)),
            _ => None,
        };
        inlined.map(|at| self.strings[at.function].as_str()).chain(callee)
    }

    /// The location, and then each call that it was inlined into.
    pub fn inlining_chain(&self, location: LocationId) -> impl Iterator<Item = &Location> {
        let parent = |location: &&Location| location.inlined_at.map(|at| &self.locations[at]);
        std::iter::successors(Some(&self.locations[location]), parent)
    }
}
