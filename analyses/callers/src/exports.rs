//! The functions that a library exports, each with its declared types and what it does.

use std::collections::BTreeMap;
use std::rc::Rc;

use canary_ir::{
    Declared, Function, Linkage, Member, Op, Operand, Program, Record, Signature, SymbolId, Type,
};
use canary_pointers::code::Code;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::builder::Builder;
use crate::effects::{Does, Effects};
use crate::lock_effect::{LockEffect, LockEffects};
use crate::parameters::{Parameters, Use, Uses};
use crate::results::is_zero_on_success;

/// In the Itanium ABI of C++: how the name of a vtable starts, and where an object points into it.
const VTABLE: (&str, u64) = ("_ZTV", 16);
const PURE_VIRTUAL: &str = "__cxa_pure_virtual";

pub struct Export<'a> {
    pub symbol: SymbolId,
    /// The linker's name for it, and the source's.
    pub name: &'a str,
    pub shown: &'a str,
    pub body: &'a Function,
    pub signature: &'a Signature,
    pub does: Does,
    pub uses: Rc<Uses>,
    pub lock_effect: Option<LockEffect>,
    /// Whether it is the constructor of a class with a pure virtual method.
    pub is_abstract: bool,
    /// Whether only clients can be the reason why it is exported. Without hidden functions, a library also
    /// exports each that another of its files calls, and those that it calls back.
    pub is_public: bool,
    /// For a virtual method, the offset of its entry in the vtable.
    pub slot: Option<u64>,
    /// `None` if it returns no number.
    pub is_zero_on_success: Option<bool>,
}

pub struct Exports<'a> {
    pub(crate) functions: Vec<Export<'a>>,
    pub(crate) records: BTreeMap<&'a str, &'a Record>,
    pub(crate) effects: Effects,
    /// The structs that threads share, whose fields are therefore not the caller's to set.
    pub(crate) shared: FxHashSet<&'a str>,
}

fn signatures<'a>(units: &[&'a Program]) -> impl Iterator<Item = (&'a Program, &'a Signature)> {
    units.iter().flat_map(|&unit| unit.interface.signatures.iter().map(move |each| (unit, each)))
}

/// A unit whose `main` names every exported function, so that linking keeps them all.
pub fn probe(units: &[&Program]) -> Program {
    let mut builder = Builder::new();
    builder.define(("main", "caller"), 0, |main| {
        for (unit, signature) in signatures(units) {
            let function = main.declare(&unit.symbols[signature.function].name);
            main.call("canary.use", vec![(function, Type::Pointer)], Type::Void);
        }
    });
    builder.unit
}

/// A constructor sets the vtables of its bases first, and its own last.
fn sets_abstract_vtable(program: &Program, constructor: &Function) -> bool {
    let vtable = constructor.insts.values().iter().rev().find_map(|inst| match inst.op {
        Op::Store { value: Operand::Symbol(table, _), .. }
            if program.symbols[table].name.starts_with(VTABLE.0) =>
        {
            program.global(table)
        }
        _ => None,
    });
    vtable.is_some_and(|table| {
        table.pointers.iter().any(|entry| program.symbols[entry.1].name == PURE_VIRTUAL)
    })
}

impl Export<'_> {
    /// The structs that it takes, each with its position.
    pub fn structs(&self) -> impl Iterator<Item = (usize, &str)> {
        let parameters = self.signature.parameters.iter().enumerate();
        parameters.filter_map(|(index, declared)| Some((index, declared.struct_name()?)))
    }

    pub fn use_of(&self, position: usize) -> Use {
        self.uses.parameters.get(position).copied().unwrap_or_default()
    }

    /// The struct that it gives a new one of: as its result, through a pointer to a pointer, or as a constructor.
    pub fn makes(&self) -> Option<&str> {
        let Signature { parameters, result, member, .. } = self.signature;
        if *member == Some(Member::Constructor) {
            return self.structs().next().map(|this| this.1);
        }
        let is_output = |&(index, _): &(usize, &str)| {
            matches!(parameters[index], Declared::Slot(_))
                && self.use_of(index).reads_first == Some(false)
        };
        let returned = if matches!(result, Declared::Struct { .. }) && self.uses.result.is_none() {
            result.struct_name()
        } else {
            None
        };
        returned.or(self.owned()).or_else(|| self.structs().find(is_output).map(|output| output.1))
    }

    /// The struct that it returns in a smart pointer.
    pub fn owned(&self) -> Option<&str> {
        if let Some(Declared::Owner(name)) = self.signature.parameters.first() {
            Some(name)
        } else {
            None
        }
    }

    /// Whether it gives a struct of that name which it was not given. That may be a new one, or one that the library keeps.
    pub fn gives(&self, name: &str) -> bool {
        let is_returned = matches!(&self.signature.result, Declared::Struct { name: own, is_const: false } if own == name);
        (is_returned || self.makes() == Some(name)) && self.needs().all(|need| need.1 != name)
    }

    /// The structs that it must be given.
    pub fn needs(&self) -> impl Iterator<Item = (usize, &str)> {
        let is_made = |index| match self.signature.parameters[index] {
            Declared::Slot(_) => self.use_of(index).reads_first != Some(true),
            _ => index == 0 && self.signature.member == Some(Member::Constructor),
        };
        self.structs().filter(move |each| !is_made(each.0))
    }

    /// Whether its only argument is the one at that position.
    pub fn takes_only(&self, position: usize) -> bool {
        let parameters = self.signature.parameters.iter().enumerate();
        parameters.filter(|each| !each.1.is_result()).all(|each| each.0 == position)
    }
}

impl<'a> Exports<'a> {
    /// `code` is that of the [`probe`] with its `main`, linked with the units.
    pub fn new(units: &[&'a Program], code: &'a Code<'a>, main: SymbolId) -> Self {
        let (linked, effects) = (code.program, Effects::new(code, main));
        let named = linked.symbols.iter().filter(|each| each.1.linkage != Linkage::Internal);
        let named = FxHashMap::from_iter(named.map(|(id, symbol)| (symbol.name.as_str(), id)));
        let imported = units
            .iter()
            .flat_map(|unit| unit.symbols.values())
            .filter(|symbol| !symbol.is_defined());
        let imported = FxHashSet::from_iter(imported.map(|symbol| symbol.name.as_str()));
        let is_hidden = |(unit, signature): (&Program, &Signature)| {
            unit.symbols[signature.function].binds_locally
        };
        // A static library may be built with all its functions hidden, which says nothing of any.
        let hides_some = signatures(units).any(is_hidden) && !signatures(units).all(is_hidden);
        let vtables = linked.symbols.iter().filter(|each| each.1.name.starts_with(VTABLE.0));
        let entries =
            vtables.filter_map(|each| linked.global(each.0)).flat_map(|table| &table.pointers);
        let slots = FxHashMap::from_iter(
            entries.filter_map(|entry| Some((entry.1, entry.0.checked_sub(VTABLE.1)?))),
        );
        let (mut parameters, mut seen) = (Parameters::new(code), FxHashSet::default());
        let mut lock_effects = LockEffects::default();
        let export = |(unit, signature): (&'a Program, &'a Signature)| {
            let own = &unit.symbols[signature.function];
            let symbol =
                named.get(own.name.as_str()).copied().filter(|&symbol| seen.insert(symbol))?;
            let body = code.body(symbol).filter(|body| {
                !body.variadic && body.parameters as usize == signature.parameters.len()
            })?;
            let is_for_library = imported.contains(own.name.as_str())
                || (effects.of(symbol).is_callback && !slots.contains_key(&symbol));
            Some(Export {
                symbol,
                name: &own.name,
                shown: own.display_name(),
                body,
                signature,
                does: effects.of(symbol),
                uses: parameters.of(symbol),
                lock_effect: lock_effects.of(code, symbol),
                is_abstract: signature.member == Some(Member::Constructor)
                    && sets_abstract_vtable(linked, body),
                is_public: own.linkage == Linkage::Strong && (hides_some || !is_for_library),
                slot: slots.get(&symbol).copied(),
                is_zero_on_success: is_zero_on_success(code, &effects, symbol),
            })
        };
        let is_seen = |&each: &(&Program, &Signature)| {
            !(hides_some && is_hidden(each)) && each.0.symbols[each.1.function].name != "main"
        };
        let functions = Vec::from_iter(signatures(units).filter(is_seen).filter_map(export));
        let shared = functions.iter().flat_map(|export| {
            let parameters = export.signature.parameters.iter().enumerate();
            let is_shared = |&(index, declared): &(usize, &Declared)| {
                matches!(declared, Declared::Struct { .. }) && export.use_of(index).is_shared
            };
            parameters.filter(is_shared).filter_map(|each| each.1.struct_name())
        });
        let records = units.iter().flat_map(|unit| &unit.interface.records);
        Self {
            shared: shared.collect(),
            records: records.map(|(name, record)| (name.as_str(), record)).collect(),
            functions,
            effects,
        }
    }

    /// Whether the struct is the other one, or derives from it.
    pub(crate) fn is_a(&self, name: &str, base: &str) -> bool {
        let bases =
            std::iter::successors(Some(name), |name| self.records.get(name)?.base.as_deref());
        bases.take(self.records.len() + 1).any(|each| each == base)
    }

    pub(crate) fn is_of_standard_library(&self, name: &str) -> bool {
        self.records.get(name).is_some_and(|record| record.is_library)
    }

    /// Those that no other of them calls.
    pub(crate) fn outermost<'e>(&self, functions: &[&'e Export<'a>]) -> Vec<&'e Export<'a>> {
        let all = || functions.iter().map(|each| each.symbol);
        functions
            .iter()
            .copied()
            .filter(|each| !self.effects.is_under(each.symbol, all()))
            .collect()
    }
}
