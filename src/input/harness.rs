//! The programs that call a library: as the user has said, or else through the life cycles of its handles.

use canary_callers::{Assumption, Exports};
use canary_ir::{Definition, Language, Linkage, Program, Symbol};
use canary_models::Models;
use canary_pointers::code::Code;

use super::Loaded;
use crate::error::Error;
use crate::wording::some_of;

pub struct Harness {
    /// It has the `main`.
    pub unit: Program,
    /// What canary has taken for granted, where the user has not named the functions.
    pub assumption: Option<String>,
}

fn units(loaded: &Loaded) -> Vec<&Program> {
    loaded.units.iter().map(|unit| &unit.program).collect()
}

/// An instance of a generic function of Rust is internal to the crate that calls it. The last one is made visible, since
/// those of the made-up callers all have the same types.
pub fn export_instances(loaded: &mut Loaded, names: &[&str]) {
    for &name in names {
        let symbols = loaded.units.iter_mut().flat_map(|unit| unit.program.symbols.values_mut());
        let is_rust = |symbol: &Symbol| matches!(&symbol.definition, Definition::Function(body) if body.language == Language::Rust);
        let named = symbols
            .filter(|symbol| is_rust(symbol) && without_arguments(symbol.display_name()) == name);
        if let Some(symbol) = named.max_by_key(|symbol| symbol.linkage) {
            (symbol.linkage, symbol.source_name) =
                (symbol.linkage.max(Linkage::Weak), Some(name.to_owned()));
        }
    }
}

fn without_arguments(name: &str) -> &str {
    name.split_once("::<").map_or(name, |parts| parts.0)
}

pub fn named(loaded: &Loaded, entries: &[String], concurrent: &[&str]) -> Result<Harness, Error> {
    let unit = canary_callers::named::build(&units(loaded), entries, concurrent)
        .map_err(Error::NoSuchFunction)?;
    Ok(Harness { unit, assumption: None })
}

pub fn life_cycles(loaded: &Loaded, models: &Models) -> Vec<Harness> {
    let units = units(loaded);
    let probe = canary_callers::probe(&units);
    let Some(start) = loaded.start_of(&probe).pop() else { return Vec::new() };
    let linked = loaded.link(&start, models);
    let code = Code::new(&linked.program, models);
    let callers = canary_callers::callers(&Exports::new(&units, &code, linked.main));
    let harness = |caller: canary_callers::Caller| Harness {
        assumption: Some(describe(&caller.assumption)),
        unit: caller.unit,
    };
    callers.into_iter().map(harness).collect()
}

pub fn describe(assumed: &Assumption) -> String {
    let uses = if assumed.is_concurrent { "used from two threads at once by" } else { "used by" };
    let steps = [
        ("made by", &assumed.makers),
        ("set up by", &assumed.setters),
        ("started by", &assumed.starters),
        (uses, &assumed.users),
        ("stopped by", &assumed.stoppers),
        ("destroyed by", &assumed.destroyers),
    ];
    let tell = |(verb, names): (&str, &Vec<String>)| {
        let mut names = Vec::from_iter(names.iter().map(|name| format!("`{name}`")));
        names.dedup();
        format!("{verb} {}", some_of(names.into_iter()))
    };
    let steps = Vec::from_iter(steps.into_iter().filter(|step| !step.1.is_empty()).map(tell));
    let handle = assumed
        .handle
        .as_ref()
        .map_or("the library's state".to_owned(), |name| format!("a `{name}`"));
    format!("with no `main`, it is assumed that {handle} is {}", steps.join("; then "))
}
