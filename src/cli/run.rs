//! The flags of `canary run`.

use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;

use clap::Args;

use super::{Input, Output, Paths};

#[derive(Args)]
#[command(mut_arg("compiler_arguments", |words| words.value_name("COMMAND").help(
    "The workload, as in `canary run -- make check` [default: each program by itself]"
)))]
pub struct Run {
    #[command(flatten)]
    pub paths: Paths,
    /// Make the fault of a saved schedule happen again, in place of a search
    #[arg(long, value_name = "FILE")]
    pub replay: Option<PathBuf>,
    /// Run once, in the schedules that `canary cover` has written, and exit as the program does
    #[arg(long, value_name = "FILE", conflicts_with_all = ["replay", "runs", "format", "output", "baseline", "write_baseline", "diff", "save_schedules"])]
    pub enforce: Option<PathBuf>,
    #[command(flatten)]
    pub flags: RunFlags,
    #[command(flatten)]
    pub input: Input,
    #[command(flatten)]
    pub output: Output,
}

#[derive(Args, Default)]
pub struct RunFlags {
    /// The most runs of a workload [default: as many as fit in 16 times the first, up to 64]
    #[arg(long, value_name = "N")]
    pub runs: Option<NonZeroUsize>,
    /// End the first run after this long [default: never for a command, and 30 for a program by itself]. With --enforce, how long a thread may keep the others waiting
    #[arg(long, value_name = "SECONDS")]
    pub timeout: Option<NonZeroU64>,
    /// The most events that one process records
    #[arg(long, value_name = "N", default_value = "4000000", value_parser = clap::value_parser!(u32).range(1..=1 << 30))]
    pub trace_limit: u32,
    /// With --replay, stop at the fault under gdb
    #[arg(long, requires = "replay")]
    pub gdb: bool,
    /// Pair only events that have met on one object, to measure what the reordering of pointer flow adds
    #[arg(long, hide_short_help = true)]
    pub no_flow_reordering: bool,
}
