//! Finds where programs start, and links each one.

use canary_ir::{Op, Operand, Program, SymbolId};
use canary_models::{Library, Models};

use super::Loaded;

/// A unit that has a `main`, and the function of it that a program starts at.
#[derive(Clone, Copy)]
pub struct Start<'a> {
    unit: &'a Program,
    function: SymbolId,
}

pub struct Linked {
    pub program: Program,
    pub main: SymbolId,
}

/// The symbol that the function passes first to `callee`.
fn passed_to(unit: &Program, function: SymbolId, callee: &str) -> Option<SymbolId> {
    unit.function(function)?.insts.values().iter().find_map(|inst| match &inst.op {
        Op::Call { callee: Operand::Symbol(symbol, _), arguments }
            if unit.symbols[*symbol].name == callee =>
        {
            match arguments.first()?.0 {
                Operand::Symbol(passed, _) => Some(passed),
                // An empty table has no address.
                _ => Some(*symbol),
            }
        }
        _ => None,
    })
}

impl<'a> Start<'a> {
    /// Rust's `main` is called by its runtime. Each `#[test]` is a program of its own.
    pub fn all_in(unit: &'a Program) -> Vec<Self> {
        let Some(main) = unit.find_function("main").filter(|_| canary_ir::defines(unit, "main"))
        else {
            return Vec::new();
        };
        let main = passed_to(unit, main, &Library::get().runs_main).unwrap_or(main);
        let pointees = |table| {
            unit.global(table).into_iter().flat_map(|table| &table.pointers).map(|entry| entry.1)
        };
        let functions = match passed_to(unit, main, &Library::get().runs_tests) {
            Some(tests) => pointees(tests).flat_map(pointees).collect(),
            None => vec![main],
        };
        functions
            .into_iter()
            .filter(|&function| unit.function(function).is_some())
            .map(|function| Self { unit, function })
            .collect()
    }
}

impl Loaded {
    pub fn starts(&self) -> Vec<Start<'_>> {
        self.units
            .iter()
            .filter(|unit| unit.may_start)
            .flat_map(|unit| Start::all_in(&unit.program))
            .collect()
    }

    /// Links the start with every unit that has no `main` of its own. Its unit comes first, so the
    /// `main` that is made up for a library wins over any other, and may call into the unit of one.
    pub fn link(&self, start: Start<'_>, models: &Models) -> Linked {
        let is_made_up = !self.units.iter().any(|unit| std::ptr::eq(&unit.program, start.unit));
        let others =
            self.units.iter().filter(|unit| is_made_up || !unit.has_main).map(|unit| &unit.program);
        let units: Vec<&Program> =
            std::iter::once(start.unit).chain(others).chain([&self.stand_ins]).collect();
        let (mut program, main) = canary_ir::link(&units, start.function);
        canary_flow::code::prune_unwinding(&mut program, models);
        Linked { program, main }
    }
}
