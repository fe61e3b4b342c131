//! What the search gives to the reports. Nothing here refers back to the program.

use serde::Serialize;

use crate::rules::Rule;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Confidence {
    /// The schedule hinges on a budget, an unknown callee, a forgotten value or undecided protection.
    Possible,
    /// The solver accepts the schedule, and nothing undecided could protect the object.
    Likely,
    /// The schedule was run into the fault.
    Confirmed,
}

impl Confidence {
    pub const ALL: [Self; 3] = [Self::Possible, Self::Likely, Self::Confirmed];

    pub fn name(self) -> &'static str {
        match self {
            Self::Possible => "possible",
            Self::Likely => "likely",
            Self::Confirmed => "confirmed",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Frame {
    /// `None` without debug information.
    pub file: Option<String>,
    pub line: u32,
    /// In bytes, from 1. Zero is unknown.
    pub column: u32,
    pub function: String,
}

#[derive(Clone, Debug)]
pub struct Step {
    /// An index into the finding's threads.
    pub thread: usize,
    /// What the thread does, as in "frees `queue`".
    pub action: String,
    /// The innermost frame first. There is at least one.
    pub stack: Vec<Frame>,
}

/// Another source and sink with the same root cause.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pair {
    pub source: Frame,
    pub sink: Frame,
}

#[derive(Clone, Debug)]
pub struct Finding {
    pub rule: &'static Rule,
    pub confidence: Confidence,
    pub message: String,
    pub hint: String,
    /// Why it is only possible.
    pub doubts: Vec<&'static str>,
    pub threads: Vec<String>,
    /// The schedule. The last step is the fault.
    pub steps: Vec<Step>,
    /// The step that frees the object, or at which the bad pointer arises.
    pub source: usize,
    pub others: Vec<Pair>,
}

impl Step {
    pub fn frame(&self) -> &Frame {
        &self.stack[0]
    }
}

impl Finding {
    pub fn source(&self) -> &Step {
        &self.steps[self.source]
    }

    pub fn sink(&self) -> &Step {
        &self.steps[self.steps.len() - 1]
    }

    pub fn pair(&self) -> Pair {
        Pair { source: self.source().frame().clone(), sink: self.sink().frame().clone() }
    }
}
