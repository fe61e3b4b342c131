//! Marks the functions of Rust that the compiler has proved safe, which bitcode does not say.

use std::collections::HashMap;
use std::path::Path;

use canary_ir::{Definition, Language, LocationId, Program};
use canary_models::Library;

/// It goes by files, since an `unsafe impl` is in no function. One that cannot be read is not safe.
pub fn mark(unit: &mut Program) {
    let Program { symbols, locations, strings, .. } = unit;
    let mut files = HashMap::new();
    let mut is_safe = |at: LocationId| {
        let (at, path) = (&locations[at], Path::new(&strings[locations[at].file]));
        let read = || {
            let source = String::from_utf8_lossy(&crate::files::read_named(path)?).into_owned();
            (!has_unsafe(&source)).then(|| Vec::from_iter(source.lines().map(str::to_owned)))
        };
        at.is_library
            || files.entry(at.file).or_insert_with(read).as_ref().is_some_and(|lines| {
                let line = (at.line as usize).checked_sub(1).and_then(|index| lines.get(index));
                let rest = line.and_then(|line| line.get((at.column as usize).checked_sub(1)?..));
                !rest.is_some_and(is_foreign_macro)
            })
    };
    for symbol in symbols.values_mut() {
        if let Definition::Function(function) = &mut symbol.definition
            && function.language == Language::Rust
        {
            let own = function.insts.values().iter().filter_map(|inst| inst.location);
            function.is_safe =
                function.location.is_some() && own.chain(function.location).all(&mut is_safe);
        }
    }
}

/// Only a comment that has a line to itself is sure to be one.
fn has_unsafe(source: &str) -> bool {
    let code = source.lines().filter(|line| !line.trim_start().starts_with("//"));
    code.flat_map(|line| line.split(|c: char| !c.is_alphanumeric() && c != '_'))
        .any(|word| word == "unsafe")
}

/// rustc places all that another crate's macro writes at its call, where no `unsafe` is to be seen.
fn is_foreign_macro(code: &str) -> bool {
    let after = code.trim_start_matches(|c: char| c.is_alphanumeric() || c == '_' || c == ':');
    let name = code[..code.len() - after.len()].rsplit(':').next().unwrap_or_default();
    let is_call = !name.is_empty() && after.starts_with('!') && !after.starts_with("!=");
    is_call && !Library::get().macros.iter().any(|own| own == name)
        || code.starts_with("#[") && !code.starts_with("#[test]")
}
