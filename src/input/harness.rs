//! Makes up a `main` for a library: it calls the entries in turn, and then starts one thread for
//! each function that callers may run at the same time.
//!
//! A library's functions work on one handle. That is the pointer which the last such entry returned,
//! or else an object of unknown contents, and it is passed as each function's first pointer. All
//! other arguments are unknown.

use canary_ir::{
    Block, Definition, Function, Inst, Layout, Linkage, Op, Operand, Program, Shape, Symbol,
    SymbolId, Terminator, Type,
};

use super::Loaded;
use crate::error::Error;

struct Harness<'a> {
    loaded: &'a Loaded,
    unit: Program,
}

pub fn build(loaded: &Loaded, entries: &[String], concurrent: &[&str]) -> Result<Program, Error> {
    let (mut harness, mut main) =
        (Harness { loaded, unit: Program::default() }, Function::default());
    let (object, spawn) = (harness.declare("canary.object"), harness.declare("canary.spawn"));
    let mut handle =
        emit(&mut main, Op::Call { callee: object, arguments: Vec::new() }, Type::Pointer);
    for entry in entries {
        handle = harness.call(&mut main, entry, handle)?.unwrap_or(handle);
    }
    let layout = harness.unit.layouts.push(Layout { size: 8, shape: Shape::Scalar(Type::Pointer) });
    for (name, number) in concurrent.iter().zip(0..) {
        let mut thread = Function { parameters: 1, ..Function::default() };
        let shared = emit(&mut thread, Op::Param(0), Type::Pointer);
        harness.call(&mut thread, name, shared)?;
        let entry =
            harness.define(format!("canary.thread.{number}"), Some((*name).to_owned()), thread);
        let slot = emit(&mut main, Op::Alloca { layout, sized: true }, Type::Pointer);
        let arguments = [slot, Operand::Symbol(entry, 0), handle]
            .map(|argument| (argument, Type::Pointer))
            .to_vec();
        emit(&mut main, Op::Call { callee: spawn, arguments }, Type::Void);
    }
    harness.define("main".to_owned(), Some("caller".to_owned()), main);
    Ok(harness.unit)
}

fn emit(function: &mut Function, op: Op, ty: Type) -> Operand {
    Operand::Value(function.insts.push(Inst { op, ty, location: None }))
}

impl Harness<'_> {
    fn declare(&mut self, name: &str) -> Operand {
        Operand::Symbol(self.unit.symbols.push(Symbol::external(name)), 0)
    }

    fn define(
        &mut self,
        name: String,
        source_name: Option<String>,
        mut function: Function,
    ) -> SymbolId {
        let end = function.insts.next_id().0;
        function.blocks.push(Block {
            start: 0,
            end,
            terminator: Terminator::Return(Vec::new()),
            location: None,
        });
        self.unit.symbols.push(Symbol {
            source_name,
            definition: Definition::Function(function),
            ..Symbol::external(&name)
        })
    }

    /// Gives the result, if that is a pointer.
    fn call(
        &mut self,
        caller: &mut Function,
        name: &str,
        handle: Operand,
    ) -> Result<Option<Operand>, Error> {
        let is_meant = |symbol: &&Symbol| {
            symbol.linkage != Linkage::Internal
                && name != "main"
                && (symbol.name == name || symbol.display_name() == name)
        };
        let symbols = self.loaded.units.iter().flat_map(|unit| unit.program.symbols.values());
        let found = symbols.filter(is_meant).find_map(|symbol| match &symbol.definition {
            Definition::Function(function) => Some((symbol.name.as_str(), function)),
            _ => None,
        });
        let (name, callee) = found.ok_or_else(|| Error::NoSuchFunction(name.to_owned()))?;
        let mut handle = Some(handle);
        let argument = |parameter: &Inst| {
            let shared = handle.take_if(|_| parameter.ty == Type::Pointer);
            (shared.unwrap_or_else(|| emit(caller, Op::Unknown, parameter.ty)), parameter.ty)
        };
        let arguments =
            callee.insts.values()[..callee.parameters as usize].iter().map(argument).collect();
        let ty = if callee.returns == [Type::Pointer] { Type::Pointer } else { Type::Void };
        let result = emit(caller, Op::Call { callee: self.declare(name), arguments }, ty);
        Ok((ty == Type::Pointer).then_some(result))
    }
}
