//! What it takes to run into a fault again, in the executor or natively.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

/// A run into a fault, with all that it takes to start it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Saved {
    pub program: Entry,
    pub from: Vec<String>,
    pub arguments: Vec<String>,
    pub run: canary_explore::Schedule,
}

/// Tells a program from the others of its build, wherever that is checked out.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub function: String,
    /// Without its folders.
    pub file: Option<String>,
}

/// All that it takes to run into a fault again. `docs/run.md` describes it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Schedule {
    pub paths: Vec<String>,
    /// The user's command. Without one, the name of the program and its arguments.
    pub command: Vec<String>,
    pub program: Option<String>,
    pub arguments: Vec<String>,
    pub fault: u32,
    /// The function in which it has happened.
    pub function: String,
    /// Those of the finding's other faults of that kind. Which of them comes first is up to chance.
    #[serde(default)]
    pub other_functions: BTreeSet<String>,
    pub first: u32,
    pub holds: Vec<Hold>,
    /// Holds at the fault's own operations. They bring back a fault that came by chance.
    #[serde(default)]
    pub fault_holds: Vec<Hold>,
}

/// A point of the run's plan, by its place in the source.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hold {
    pub kind: u32,
    /// The function, the line and the column of each frame, the innermost first.
    pub frames: Vec<(String, u32, u32)>,
    pub target: u32,
    pub leads: bool,
    pub from: u32,
    pub most_holds: u32,
    pub patience_micros: u32,
    pub thread: u32,
    /// Whether a thread of the fault was last held for its target.
    pub is_involved: bool,
}
