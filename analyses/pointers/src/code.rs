//! A program together with the models of its libraries and the shape of each function.

use std::sync::OnceLock;

use canary_ir::{
    Definition, Function, Inst, Language, Linkage, Operand, Program, Symbol, SymbolId, Table, Type,
};
use canary_models::{Argument, Effect, Library, Model, Models, Run, Service, string_conversions};

use crate::shape::Shape;

/// The model of a function that has no other, and is declared to write no memory.
const PURE: &str = "canary.pure";

pub struct Code<'p> {
    pub program: &'p Program,
    models: Table<SymbolId, Option<&'p Model>>,
    runs: Table<SymbolId, Option<&'p Run>>,
    /// Whether the program can send itself data or a signal.
    pub has_channels: bool,
    shapes: Table<SymbolId, OnceLock<Shape>>,
}

/// The argument at a model's position. A call through a wrong prototype may not have it.
pub fn argument(arguments: &[(Operand, Type)], position: Argument) -> Operand {
    arguments.get(usize::from(position)).map_or(Operand::Undefined, |argument| argument.0)
}

/// Drops the landing pads that no throw leads to. A thread also unwinds when it exits or is cancelled.
pub fn prune_unwinding(program: &mut Program, models: &Models) {
    let code = Code::new(program, models);
    let can_cancel = code.runs().any(|run| run.service == Some(Service::CancelThread));
    let throws = |symbol| {
        matches!(code.effect(symbol), Some(Effect::Throw {} | Effect::ExitThread { .. }))
            || (can_cancel && code.run(symbol).is_some_and(|run| run.cancels))
    };
    let throws: Table<SymbolId, bool> = program.symbols.ids().map(throws).collect();
    canary_ir::prune_unwinding(program, |program, call: &Inst, callee| {
        throws[callee] && !program.is_in_library(call.location)
    });
}

impl<'p> Code<'p> {
    /// A function that the program defines is read from its body, unless the user has modelled it.
    pub fn new(program: &'p Program, models: &'p Models) -> Self {
        let is_external =
            |symbol: &Symbol| matches!(symbol.definition, Definition::ExternalFunction);
        let model = |symbol: &Symbol| {
            let is_modelled = is_external(symbol)
                || symbol.linkage == Linkage::Borrowed
                || (symbol.is_code() && models.overrides(&symbol.name));
            match models.get(&symbol.name) {
                Some(model) if is_modelled => Some(model),
                _ if symbol.is_pure && is_external(symbol) => models.get(PURE),
                _ => None,
            }
        };
        let run = |symbol: &Symbol| {
            if !is_external(symbol) && model(symbol).is_none() {
                return None;
            }
            let is_pure = symbol.is_pure && models.get(&symbol.name).is_none();
            let own = models.run(&symbol.name).or_else(|| models.run(symbol.display_name()));
            if own.is_none() && is_pure { models.run(PURE) } else { own }
        };
        let runs: Table<_, _> = program.symbols.values().iter().map(run).collect();
        Self {
            program,
            models: program.symbols.values().iter().map(model).collect(),
            has_channels: runs.values().iter().flatten().any(|run| run.channel),
            runs,
            shapes: program.symbols.ids().map(|_| OnceLock::new()).collect(),
        }
    }

    #[inline]
    pub fn model(&self, symbol: SymbolId) -> Option<&'p Model> {
        self.models[symbol]
    }

    /// `None` for a function that is read from its body.
    pub fn run(&self, symbol: SymbolId) -> Option<&'p Run> {
        self.runs[symbol]
    }

    /// Those of all functions that the program names.
    pub fn runs(&self) -> impl Iterator<Item = &'p Run> {
        self.runs.values().iter().flatten().copied()
    }

    pub fn effect(&self, symbol: SymbolId) -> Option<Effect> {
        self.models[symbol]?.does
    }

    /// The body, unless a model stands for it.
    #[inline]
    pub fn body(&self, symbol: SymbolId) -> Option<&'p Function> {
        if self.models[symbol].is_some() { None } else { self.program.function(symbol) }
    }

    pub fn bodies(&self) -> impl Iterator<Item = (SymbolId, &'p Function)> {
        self.program.symbols.ids().filter_map(|symbol| Some((symbol, self.body(symbol)?)))
    }

    /// `symbol` has a body.
    #[inline]
    pub fn function(&self, symbol: SymbolId) -> &'p Function {
        self.program.function(symbol).expect("the symbol has a body")
    }

    /// Whether the function returns only once the threads that were started under it have ended.
    pub fn is_scope(&self, symbol: SymbolId) -> bool {
        self.function(symbol).is_library && Library::get().is_scope(self.program.name(symbol))
    }

    /// Whether the address is one that an object of C++ has as its vtable.
    ///
    /// A destructor starts by storing that of its class. In the most derived one this changes nothing, and it may go
    /// on to stop a thread that makes virtual calls. So such a store is no race, as it is none to ThreadSanitizer.
    pub fn is_vtable(&self, symbol: SymbolId, offset: u64) -> bool {
        let entry = self
            .program
            .global(symbol)
            .filter(|table| table.constant)
            .and_then(|table| table.pointer_at(offset));
        let is_method = |method: &Function| method.language == Language::Cpp;
        offset > 0
            && entry.is_some_and(|(method, _)| {
                self.program
                    .function(method)
                    .map_or(self.program.symbols[method].is_code(), is_method)
            })
    }

    #[inline]
    pub fn shape(&self, symbol: SymbolId) -> &Shape {
        self.shapes[symbol].get_or_init(|| Shape::new(self.function(symbol)))
    }

    /// The pointers that a call of a library function goes through, and whether each may be null.
    /// Those that its effect names are not among them.
    pub fn pointers_used(&self, model: &Model, arguments: &[(Operand, Type)]) -> Vec<PointerUse> {
        let listed = |position: &Argument, writes| PointerUse {
            position: usize::from(*position),
            writes,
            nullable: model.nullable.contains(position),
            length: model.unless_empty.filter(|pair| pair[0] == *position).map(|pair| pair[1]),
        };
        let reads = model.reads.iter().chain(&model.format).chain(&model.scans);
        let mut uses: Vec<_> = reads
            .map(|p| listed(p, false))
            .chain(model.writes.iter().map(|p| listed(p, true)))
            .collect();
        if let Some(format) = model.scans {
            let targets = usize::from(format) + 1..arguments.len();
            uses.extend(targets.map(|position| PointerUse {
                position,
                writes: true,
                nullable: false,
                length: None,
            }));
        }
        if let Some(format) = model.format
            && let Operand::Symbol(symbol, offset) = argument(arguments, format)
            && let Some(global) = self.program.global(symbol)
        {
            let strings = string_conversions(global.text_at(offset.cast_unsigned()));
            // glibc and musl print a null string as "(null)".
            let read = |index| PointerUse {
                position: usize::from(format) + 1 + index,
                writes: false,
                nullable: true,
                length: None,
            };
            uses.extend(strings.into_iter().map(read));
        }
        uses.retain(|used| {
            arguments.get(used.position).is_some_and(|argument| argument.1 == Type::Pointer)
        });
        uses
    }
}

#[derive(Clone, Copy)]
pub struct PointerUse {
    pub position: usize,
    pub writes: bool,
    pub nullable: bool,
    /// The argument that keeps it from being used, if that is zero.
    pub length: Option<Argument>,
}
