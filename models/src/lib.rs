//! What library functions do, as TOML, and its loader.
//!
//! Every name that the product knows is in `tables/`. The engine asks for a model by the symbol of
//! a function that has no body, and never looks at a name itself. This crate does no I/O.

mod model;

use std::collections::BTreeMap;

pub use model::{Argument, Contents, Effect, Model, Returns};
use serde::Deserialize;

const BUILT_IN: [(&str, &str); 3] = [
    ("libc.toml", include_str!("../tables/libc.toml")),
    ("pthreads.toml", include_str!("../tables/pthreads.toml")),
    ("c11-threads.toml", include_str!("../tables/c11-threads.toml")),
];

#[derive(Debug, thiserror::Error)]
#[error("{}", .0.to_string().trim_end())]
pub struct Error(toml::de::Error);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    #[serde(default)]
    functions: BTreeMap<String, Model>,
    /// Other symbols of a function in the same table.
    #[serde(default)]
    aliases: BTreeMap<String, String>,
}

#[derive(Debug, Default)]
pub struct Models {
    functions: BTreeMap<String, Model>,
    aliases: BTreeMap<String, String>,
}

impl Models {
    pub fn built_in() -> Self {
        let mut models = Self::default();
        for (name, text) in BUILT_IN {
            models
                .add(text)
                .unwrap_or_else(|error| panic!("the built-in {name} is broken: {error}"));
        }
        models
    }

    /// Adds a table. Its models replace earlier ones of the same name.
    pub fn add(&mut self, text: &str) -> Result<(), Error> {
        let table: Table = toml::from_str(text).map_err(Error)?;
        self.functions.extend(table.functions);
        self.aliases.extend(table.aliases);
        Ok(())
    }

    pub fn get(&self, symbol: &str) -> Option<&Model> {
        self.functions.get(symbol).or_else(|| self.functions.get(self.aliases.get(symbol)?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_alias_has_a_model() {
        let models = Models::built_in();
        let dangling: Vec<_> =
            models.aliases.keys().filter(|name| models.get(name).is_none()).collect();
        assert_eq!(dangling, Vec::<&String>::new());
    }

    #[test]
    fn a_misspelt_key_is_named() {
        let error = Models::default().add("[functions]\nf = { raeds = [0] }").unwrap_err();
        assert!(error.to_string().contains("unknown field `raeds`"), "{error}");
    }
}
