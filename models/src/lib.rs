//! What library functions do: models in TOML, stand-ins in C, and what tells the standard libraries.
//!
//! Every library function that the product knows is in `tables/` or `stand-ins/`. The engine asks for a model by
//! the symbol of a function that has no body, and never looks at a name itself. This crate does no I/O.

mod formats;
mod library;
mod model;
mod operation;
mod run;

use std::collections::{BTreeMap, BTreeSet};

pub use formats::string_conversions;
pub use library::{Library, hooks};
pub use model::{Argument, Contents, Effect, Model, Returns, Taint};
pub use operation::Operation;
pub use run::{Routine, Run, Service};
use serde::Deserialize;

/// The bitcode of `stand-ins/`: simple bodies for functions of the standard libraries.
pub const STAND_INS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/stand-ins.bc"));

/// Where the stand-ins of `crates/` are said to be in the bitcode. `tables/library.toml` counts that as the standard library.
pub const CRATES_FOLDER: &str = "/canary/crates";

/// For where clang has none.
pub const OPENMP_HEADER: &str = include_str!("../headers/omp.h");

const BUILT_IN: [(&str, &str); 12] = [
    ("cpp.toml", include_str!("../tables/cpp.toml")),
    ("rust.toml", include_str!("../tables/rust.toml")),
    ("own.toml", include_str!("../tables/own.toml")),
    ("libc.toml", include_str!("../tables/libc.toml")),
    ("posix.toml", include_str!("../tables/posix.toml")),
    ("maths.toml", include_str!("../tables/maths.toml")),
    ("pthreads.toml", include_str!("../tables/pthreads.toml")),
    ("c11-threads.toml", include_str!("../tables/c11-threads.toml")),
    ("glib.toml", include_str!("../tables/glib.toml")),
    ("libuv.toml", include_str!("../tables/libuv.toml")),
    ("openssl.toml", include_str!("../tables/openssl.toml")),
    ("runs.toml", include_str!("../tables/runs.toml")),
];

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}", .0.to_string().trim_end())]
    Syntax(toml::de::Error),
    #[error("the alias `{alias}` is of `{name}`, which has no model")]
    DanglingAlias { alias: String, name: String },
    #[error("`main` cannot have a model, since the program starts in its body")]
    Main,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    #[serde(default)]
    functions: BTreeMap<String, Model>,
    /// Other symbols of a function in the same table.
    #[serde(default)]
    aliases: BTreeMap<String, String>,
    #[serde(default)]
    runs: BTreeMap<String, Run>,
}

#[derive(Debug, Default)]
pub struct Models {
    /// The functions whose model stands for them even where the program defines them.
    overriding: BTreeSet<String>,
    functions: BTreeMap<String, Model>,
    aliases: BTreeMap<String, String>,
    runs: BTreeMap<String, Run>,
}

impl Models {
    pub fn built_in() -> Self {
        let mut models = Self::default();
        for (name, text) in BUILT_IN {
            models
                .add(text)
                .unwrap_or_else(|error| panic!("the built-in {name} is broken: {error}"));
        }
        models.overriding.clear();
        models
    }

    /// Adds a user's table. Its models replace earlier ones of the same name, and the program's own bodies.
    pub fn add(&mut self, text: &str) -> Result<(), Error> {
        let table: Table = toml::from_str(text).map_err(Error::Syntax)?;
        let is_known =
            |name: &String| table.functions.contains_key(name) || self.functions.contains_key(name);
        if let Some((alias, name)) = table.aliases.iter().find(|alias| !is_known(alias.1)) {
            return Err(Error::DanglingAlias { alias: alias.clone(), name: name.clone() });
        }
        if table.functions.contains_key("main") || table.aliases.contains_key("main") {
            return Err(Error::Main);
        }
        self.overriding.extend(table.functions.keys().chain(table.aliases.keys()).cloned());
        table.aliases.keys().for_each(|alias| _ = self.functions.remove(alias));
        table.functions.keys().for_each(|name| _ = self.runs.remove(name));
        self.runs.extend(table.runs);
        self.functions.extend(table.functions);
        self.aliases.extend(table.aliases);
        Ok(())
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.functions.keys().chain(self.aliases.keys()).map(String::as_str)
    }

    pub fn overrides(&self, symbol: &str) -> bool {
        self.overriding.contains(symbol)
    }

    pub fn get(&self, symbol: &str) -> Option<&Model> {
        self.functions.get(symbol).or_else(|| self.functions.get(self.aliases.get(symbol)?))
    }

    pub fn run(&self, symbol: &str) -> Option<&Run> {
        self.runs.get(symbol).or_else(|| self.runs.get(self.aliases.get(symbol)?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_built_in_alias_leads_to_its_model_and_overrides_no_body() {
        let models = Models::built_in();
        assert!(
            models.get("fopen64").is_some_and(|model| model.does.is_some())
                && !models.overrides("fopen64")
        );
    }

    #[test]
    fn a_misspelt_key_is_named() {
        let error = Models::default().add("[functions]\nf = { raeds = [0] }").unwrap_err();
        assert!(error.to_string().contains("unknown field `raeds`"), "{error}");
    }
}
