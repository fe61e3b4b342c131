//! Marks the functions of Rust that the compiler has proved safe, which bitcode does not say.

use std::collections::HashMap;
use std::path::Path;

use canary_ir::{Definition, Language, LocationId, Program};

/// It goes by files, since an `unsafe impl` is in no function. One that cannot be read is not safe.
pub fn mark(unit: &mut Program) {
    let Program { symbols, locations, strings, .. } = unit;
    let mut files = HashMap::new();
    let mut is_safe = |at: LocationId| {
        let (file, path) = (locations[at].file, Path::new(&strings[locations[at].file]));
        let read = || {
            crate::files::read_named(path)
                .is_some_and(|bytes| !has_unsafe(&String::from_utf8_lossy(&bytes)))
        };
        locations[at].is_library || *files.entry(file).or_insert_with(read)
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
