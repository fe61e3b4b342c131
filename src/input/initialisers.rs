//! Marks the locks that their definitions initialise. In bitcode they are zeros, like any other global.

use std::collections::HashMap;
use std::path::Path;

use canary_ir::{Definition, Program, Shape};
use canary_models::Library;

/// How many lines a definition may take.
const LONGEST_DEFINITION: usize = 3;

pub fn mark(unit: &mut Program) {
    let Program { symbols, locations, strings, layouts, .. } = unit;
    let mut files = HashMap::new();
    for symbol in symbols.values_mut() {
        let name = symbol.display_name().rsplit("::").next().unwrap_or_default().to_owned();
        let Definition::Global(global) = &mut symbol.definition else { continue };
        let is_union = matches!(layouts[global.layout].shape, Shape::Struct { union: true, .. });
        if !is_union {
            continue;
        }
        let Some(at) = global.location.map(|at| locations[at]) else { continue };
        let path = Path::new(&strings[at.file]);
        let text = files.entry(at.file).or_insert_with(|| {
            crate::files::read_named(path).map(|bytes| crate::text::decode(&bytes))
        });
        let lines =
            text.iter().flat_map(|text| text.lines()).skip(at.line.saturating_sub(1) as usize);
        global.is_initialised_lock =
            is_initialised(&Vec::from_iter(lines.take(LONGEST_DEFINITION)).join(" "), &name);
    }
}

fn is_initialised(definition: &str, name: &str) -> bool {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let statements = definition
        .match_indices(name)
        .filter(|(start, _)| !definition[..*start].ends_with(is_word));
    let mut rests = statements
        .map(|(start, _)| &definition[start + name.len()..])
        .filter(|rest| !rest.starts_with(is_word));
    let value = rests.next().and_then(|rest| rest.trim_start().strip_prefix('='));
    let first = value.and_then(|value| value.trim_start().split(|c| !is_word(c)).next());
    first.is_some_and(|word| Library::get().initialisers.iter().any(|known| known == word))
}
