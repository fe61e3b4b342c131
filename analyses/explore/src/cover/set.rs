//! A set of input-covering schedules, as its file has it. `docs/cover.md` describes that.

use std::collections::BTreeMap;

use canary_models::Operation;
use serde::{Deserialize, Serialize};

use crate::machine::{Number, Outcome};

/// The most threads that a set can have at once, with the main one.
pub const MOST_THREADS: usize = 64;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Set {
    /// Each is the calls that lead to an operation, the outermost first.
    pub sites: Vec<Vec<Call>>,
    /// The program starts in the first.
    pub epochs: Vec<Epoch>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Call {
    pub function: String,
    /// Without its folders.
    pub file: String,
    pub line: u32,
    pub column: u32,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Epoch {
    /// What each name in the constraints stands for.
    pub values: BTreeMap<String, String>,
    /// What holds whenever the epoch begins.
    pub assumes: String,
    pub schedules: Vec<Schedule>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Schedule {
    pub constraint: String,
    /// Each happens before the next.
    pub steps: Vec<Step>,
    pub end: End,
}

fn is_false(flag: &bool) -> bool {
    !flag
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Step {
    pub thread: Number,
    pub operation: Operation,
    pub site: usize,
    /// Whether the thread has only got there, and lets the others go first.
    #[serde(default, skip_serializing_if = "is_false")]
    pub postponed: bool,
    /// These two are the [`Outcome`].
    #[serde(default, skip_serializing_if = "is_false")]
    pub waits: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub others: Vec<Number>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum End {
    /// The next epoch, and its threads by the numbers that they have in this one.
    Next {
        epoch: usize,
        threads: Vec<Number>,
    },
    /// The process ends, in that thread unless all have ended.
    Exit {
        thread: Option<Number>,
    },
    Deadlock {},
    /// The search has not gone further.
    Unknown {},
}

/// An operation at a site.
pub type Label = (Operation, usize);

impl Step {
    pub fn label(&self) -> Label {
        (self.operation, self.site)
    }

    pub fn has(&self, outcome: &Outcome) -> bool {
        self.waits == outcome.waits && self.others == outcome.others
    }
}

impl Set {
    pub fn schedules(&self) -> impl Iterator<Item = &Schedule> {
        self.epochs.iter().flat_map(|epoch| &epoch.schedules)
    }

    pub fn deadlocks(&self) -> usize {
        self.schedules().filter(|schedule| schedule.end == End::Deadlock {}).count()
    }
}
