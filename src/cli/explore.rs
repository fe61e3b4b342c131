//! The flags of `canary explore`.

use std::path::PathBuf;

use canary_checkers::Strategy;
use clap::{Args, ValueEnum};

use super::{Input, Output, Paths};

#[derive(Args)]
pub struct Explore {
    #[command(flatten)]
    pub paths: Paths,
    #[command(flatten)]
    pub flags: ExploreFlags,
    #[command(flatten)]
    pub input: Input,
    #[command(flatten)]
    pub output: Output,
}

#[derive(Args, Default)]
pub struct ExploreFlags {
    /// Start a thread in this function, from an unknown state. It may be repeated
    #[arg(long, value_name = "FUNCTION")]
    pub from: Vec<String>,
    /// Which schedules to try
    #[arg(long, value_enum, default_value = "reduced")]
    pub schedules: Schedules,
    /// A function whose arguments matter to directed scheduling, as an assertion's do
    #[arg(long = "target", value_name = "FUNCTION")]
    pub targets: Vec<String>,
    /// The most runs of one program [default: 50000]
    #[arg(long, value_name = "N")]
    pub runs: Option<usize>,
    /// The most instructions for all the runs of one program [default: 400000000]
    #[arg(long, value_name = "N")]
    pub run_steps: Option<u64>,
    /// Run a saved schedule again, step by step, in place of a search
    #[arg(long, value_name = "FILE", conflicts_with_all = ["from", "schedules", "targets", "arguments"])]
    pub replay: Option<PathBuf>,
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub enum Schedules {
    /// One for each partial order, and directed ones if those are too many
    #[default]
    Reduced,
    /// Directed: switch at any of the points that matter to a fault
    One,
    /// Directed: switch at the points of one shared object at a time
    Common,
    /// Directed: switch at one point at a time
    Singletons,
    /// Every interleaving, to compare the others with
    Every,
}

impl From<Schedules> for Strategy {
    fn from(schedules: Schedules) -> Self {
        match schedules {
            Schedules::Reduced => Self::Reduced,
            Schedules::One => Self::One,
            Schedules::Common => Self::Common,
            Schedules::Singletons => Self::Singletons,
            Schedules::Every => Self::Every,
        }
    }
}
