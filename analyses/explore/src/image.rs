//! What all runs of one program share, and what none of them changes.

use std::sync::OnceLock;

use canary_ir::{Linkage, Program, SymbolId, Table};
use canary_models::{Library, Routine};
use canary_pointers::code::Code;
use rustc_hash::FxHashMap;

use crate::Context;
use crate::fault::{Site, StackId, Stacks};
use crate::liveness::Liveness;
use crate::memory::address_of;

/// A place in the user's source at which threads may be switched. It outlasts a change to the lifter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Point {
    /// The first function of that name.
    pub function: SymbolId,
    pub line: u32,
    pub column: u32,
}

/// Where runs begin.
pub enum Start<'p> {
    Main(SymbolId),
    /// In the middle of the program, with a thread in each of some functions.
    Context(Context<'p>),
}

pub struct Image<'p> {
    pub(crate) code: &'p Code<'p>,
    pub(crate) program: &'p Program,
    pub(crate) start: Start<'p>,
    /// The arguments of `main` after its name. Without any, they are inputs.
    pub(crate) arguments: &'p [String],

    /// `None` for what each thread has its own of.
    pub(crate) addresses: Table<SymbolId, Option<u64>>,
    pub(crate) namesakes: Table<SymbolId, SymbolId>,
    /// Whether the program has any atomic section.
    pub(crate) has_sections: bool,
    /// The functions whose bodies are not the real ones.
    pub(crate) substitutes: Table<SymbolId, bool>,
    by_name: FxHashMap<&'p str, SymbolId>,
    liveness: Table<SymbolId, OnceLock<Liveness>>,
}

impl<'p> Image<'p> {
    pub fn new(code: &'p Code<'p>, start: Start<'p>, arguments: &'p [String]) -> Self {
        let (program, mut by_name) = (code.program, FxHashMap::default());
        let ids = || program.symbols.ids();
        let namesake = |symbol| match program.function(symbol) {
            Some(_) => *by_name.entry(program.name(symbol)).or_insert(symbol),
            None => symbol,
        };
        let namesakes = ids().map(namesake).collect();
        let address = |symbol| {
            let own = &program.symbols[symbol];
            let is_absent = own.linkage == Linkage::Weak
                && !own.is_defined()
                && own.is_code()
                && code.model(symbol).is_none();
            let is_thread_local = program.global(symbol).is_some_and(|global| global.thread_local);
            (!is_thread_local).then(|| if is_absent { 0 } else { address_of(symbol) })
        };
        let is_substitute = |symbol| {
            let is_opaque = || Library::get().is_opaque(program.name(symbol));
            program.function(symbol).is_some_and(|body| body.is_stand_in() || is_opaque())
        };
        Self {
            substitutes: ids().map(is_substitute).collect(),
            has_sections: code.runs().any(|run| run.computes == Some(Routine::AtomicBegin)),
            code,
            program,
            start,
            arguments,

            addresses: ids().map(address).collect(),
            namesakes,
            by_name,
            liveness: ids().map(|_| OnceLock::new()).collect(),
        }
    }

    pub(crate) fn context(&self) -> Option<&Context<'p>> {
        if let Start::Context(context) = &self.start { Some(context) } else { None }
    }

    pub(crate) fn function_named(&self, name: &str) -> Option<SymbolId> {
        self.by_name.get(name).copied()
    }

    pub(crate) fn point(&self, (function, value): Site) -> Point {
        let location = self.code.function(function).insts[value].location;
        let own = location.and_then(|at| self.program.inlining_chain(at).find(|at| !at.is_library));
        let (line, column) = own.map_or((0, 0), |at| (at.line, at.column));
        Point { function: self.namesakes[function], line, column }
    }

    pub(crate) fn liveness(&self, function: SymbolId) -> &Liveness {
        self.liveness[function].get_or_init(|| Liveness::new(self.code.function(function)))
    }

    pub(crate) fn is_in_library(&self, (function, value): Site) -> bool {
        let body = self.code.function(function);
        body.is_library || self.program.is_in_library(body.insts[value].location)
    }

    /// The last instruction of the stack that is not in a function of the standard library.
    pub(crate) fn user_site(&self, stacks: &Stacks, stack: StackId) -> Site {
        let own = stacks.sites(stack).find(|site| !self.code.function(site.0).is_library);
        own.unwrap_or_else(|| stacks.top(stack))
    }
}
