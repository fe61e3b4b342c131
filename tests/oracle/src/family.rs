//! The choice between the two kinds of generated program.

use std::str::FromStr;

use crate::{Case, locks};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Family {
    /// Uses after free, and null or uninitialised pointers.
    #[default]
    Memory,
    /// Data races and deadlocks.
    Locks,
}

impl Family {
    /// Odd seeds have a bug and even ones have none.
    pub fn generate(self, seed: u64) -> Case {
        match self {
            Family::Memory => Case::generate(seed),
            Family::Locks => locks::generate(seed),
        }
    }
}

impl FromStr for Family {
    type Err = String;

    fn from_str(name: &str) -> Result<Family, String> {
        match name {
            "memory" => Ok(Family::Memory),
            "locks" => Ok(Family::Locks),
            _ => Err(format!("the family is `memory` or `locks`, not `{name}`")),
        }
    }
}
