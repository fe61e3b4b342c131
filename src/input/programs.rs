//! Finds where programs start, and links each one.

use std::path::Path;

use canary_ir::{Home, Linkage, Op, Operand, Program, Symbol, SymbolId};
use canary_models::{Effect, Library, Models};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::units::Executable;
use super::{Lifted, Loaded, flags};

/// A unit that has a `main`, and the function of it that a program starts at.
pub struct Start<'a> {
    unit: &'a Program,
    function: SymbolId,
    /// Indices of the other units of its program.
    others: Vec<usize>,
    /// What its linker was given, if that is known.
    executable: Option<&'a Executable<usize>>,
}

#[derive(Serialize, Deserialize)]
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
    fn all_in(
        unit: &'a Program,
        others: &[usize],
        executable: Option<&'a Executable<usize>>,
    ) -> Vec<Self> {
        let main = match unit.find_function("main") {
            Some(main) if canary_ir::defines(unit, "main") => main,
            _ => return Vec::new(),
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
            .map(|function| Self { unit, function, others: others.to_vec(), executable })
            .collect()
    }

    /// The source file that it is in.
    pub fn file(&self) -> Option<&'a Path> {
        let location = self.unit.function(self.function)?.location?;
        Some(Path::new(&self.unit.strings[self.unit.locations[location].file]))
    }
}

fn is_exported(symbol: &Symbol) -> bool {
    symbol.is_defined() && symbol.linkage >= Linkage::Weak
}

impl Loaded {
    /// The units that a linker would take: every object, and the members that something needs.
    fn linked(&self, executable: &Executable<usize>) -> Vec<usize> {
        let symbols = |unit: usize| self.units[unit].program.symbols.values().iter();
        let exports = |unit: usize| {
            symbols(unit).filter(|each| is_exported(each)).map(|each| each.name.as_str())
        };
        let offers = executable
            .archived
            .iter()
            .rev()
            .flat_map(|&unit| exports(unit).map(move |name| (name, unit)));
        let offers: FxHashMap<&str, usize> = offers.collect();
        let mut taken = executable.objects.clone();
        let mut defined: FxHashSet<&str> = taken.iter().flat_map(|&unit| exports(unit)).collect();
        let wrapped = executable.parts.iter().flat_map(|part| &part.options.wrapped);
        let wrappers = Vec::from_iter(wrapped.map(|name| format!("__wrap_{name}")));
        let (mut needed, mut next) =
            (Vec::from_iter(wrappers.iter().map(String::as_str).chain(["main"])), 0);
        loop {
            for name in needed {
                if let Some(&unit) = offers.get(name)
                    && !defined.contains(name)
                {
                    defined.extend(exports(unit));
                    taken.push(unit);
                }
            }
            let Some(&unit) = taken.get(next) else { return taken };
            let imports = symbols(unit).filter(|each| each.linkage != Linkage::Internal);
            (needed, next) =
                (imports.map(|each| each.name.trim_start_matches("__real_")).collect(), next + 1);
        }
    }

    /// The units that no executable was given.
    fn loose(&self) -> impl Iterator<Item = usize> {
        let given =
            self.executables.iter().flat_map(|each| each.objects.iter().chain(&each.archived));
        let given: FxHashSet<&usize> = given.collect();
        (0..self.units.len()).filter(move |unit| !given.contains(unit))
    }

    /// The units of each program, the one with `main` first. Where no link is known, a unit with
    /// `main` is linked with every unit that has none.
    pub fn programs(&self) -> Vec<Vec<usize>> {
        self.programs_with_links().into_iter().map(|program| program.0).collect()
    }

    fn programs_with_links(&self) -> Vec<(Vec<usize>, Option<&Executable<usize>>)> {
        let has_main = |unit: &usize| self.units[*unit].has_main;
        let mut seen = FxHashSet::default();
        let known = self.executables.iter().map(|each| (self.linked(each), Some(each))).filter(
            |(units, each)| {
                let wrapped =
                    each.iter().flat_map(|each| &each.parts).flat_map(|part| &part.options.wrapped);
                seen.insert((units.clone(), Vec::from_iter(wrapped)))
            },
        );
        let guessed = self.loose().filter(|unit| has_main(unit) && self.units[*unit].may_start);
        let guessed = guessed.map(|main| {
            ((0..self.units.len()).filter(|unit| *unit == main || !has_main(unit)).collect(), None)
        });
        let ordered = |(units, executable): (Vec<usize>, _)| {
            let (main, mut seen) =
                (*units.iter().find(|unit| has_main(unit))?, FxHashSet::default());
            Some((
                [main].into_iter().chain(units).filter(|&unit| seen.insert(unit)).collect(),
                executable,
            ))
        };
        known.chain(guessed).filter_map(ordered).collect()
    }

    pub fn starts(&self) -> Vec<Start<'_>> {
        let starts = self.programs_with_links().into_iter().flat_map(|(units, executable)| {
            Start::all_in(&self.units[units[0]].program, &units[1..], executable)
        });
        starts.collect()
    }

    /// The `main` that is made up for a library wins over any other, and may call into the unit of one.
    pub fn start_of<'a>(&self, harness: &'a Program) -> Vec<Start<'a>> {
        Start::all_in(harness, &Vec::from_iter(0..self.units.len()), None)
    }

    /// The units of a recorded build that are in no program.
    pub fn unlinked(&self) -> Vec<&Path> {
        let loose: Vec<_> = self.loose().map(|unit| &self.units[unit]).collect();
        if loose.iter().any(|unit| unit.has_main) {
            return Vec::new();
        }
        loose.into_iter().map(|unit| unit.path.as_path()).collect()
    }

    /// What says that the program is meant to have threads: a flag of its build, or a call that starts one.
    pub fn sign_of_threads(&self, start: &Start<'_>, models: &Models) -> Option<String> {
        let parts = start.executable.into_iter().flat_map(|executable| &executable.parts);
        let is_own = |&(index, unit): &(usize, &Lifted)| {
            std::ptr::eq(&unit.program, start.unit) || start.others.contains(&index)
        };
        let of_unit = |(_, unit): (usize, &Lifted)| {
            let flag = unit.unit.source()?.flags.iter().find(|flag| flags::is_for_threads(flag));
            let spawns = |name: &&String| {
                matches!(models.get(name).and_then(|model| model.does), Some(Effect::Spawn { .. }))
            };
            flag.or_else(|| {
                unit.program.symbols.values().iter().map(|symbol| &symbol.name).find(spawns)
            })
            .cloned()
        };
        let of_link = parts.filter_map(|part| part.options.threads.clone()).next();
        of_link.or_else(|| self.units.iter().enumerate().filter(is_own).find_map(of_unit))
    }

    pub fn link(&self, start: &Start<'_>, models: &Models) -> Linked {
        let parts = start.executable.map_or(&[][..], |executable| &executable.parts);
        let home = |number: usize| Home {
            number,
            wrapped: parts.get(number).map_or(&[], |part| &part.options.wrapped),
        };
        let numbers = parts
            .iter()
            .enumerate()
            .rev()
            .flat_map(|(number, part)| part.units.iter().map(move |&unit| (unit, number)));
        let numbers: FxHashMap<usize, usize> = numbers.collect();
        let others = start.others.iter().map(|unit| {
            (&self.units[*unit].program, home(numbers.get(unit).copied().unwrap_or(0)))
        });
        let stand_ins = (&self.stand_ins, Home::default());
        let units =
            Vec::from_iter([(start.unit, home(0))].into_iter().chain(others).chain([stand_ins]));
        let (mut program, main) = canary_ir::link(&units, start.function);
        super::capabilities::apply(&mut program, models);
        canary_pointers::code::prune_unwinding(&mut program, models);
        Linked { program, main }
    }
}
