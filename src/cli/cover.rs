//! The flags of `canary cover`.

use std::path::PathBuf;

use canary_checkers::cover::MOST_THREADS;
use clap::Args;

use super::{Format, Input, Paths};

#[derive(Args)]
#[command(
    mut_arg("rules", |rules| rules.help("The rules to check the schedules for, with commas between them. Races are always looked for [default: the five on pointers, and deadlock]")),
    mut_arg("arguments", |words| words.help("An argument for `main` in the runs that check the schedules, which cover all arguments in any case")),
    mut_arg("entries", |flag| flag.hide(true)),
    mut_arg("concurrent", |flag| flag.hide(true)),
    mut_arg("confirm", |flag| flag.hide(true)),
)]
pub struct Cover {
    #[command(flatten)]
    pub paths: Paths,
    #[command(flatten)]
    pub flags: CoverFlags,
    #[command(flatten)]
    pub input: Input,
}

#[derive(Args)]
pub struct CoverFlags {
    /// The file to write the schedules to, for `canary run --enforce`
    #[arg(long, short, value_name = "FILE")]
    pub output: PathBuf,
    /// The most threads at once, besides the main one. An input that starts more has no schedule
    #[arg(long, value_name = "N", default_value = "8", value_parser = clap::value_parser!(u8).range(1..MOST_THREADS as i64))]
    pub threads: u8,
    /// In a build of several programs, the end of the path of the source that has the `main` of one
    #[arg(long, value_name = "FILE")]
    pub program: Option<PathBuf>,
    /// The most runs that check the schedules [default: 50000]
    #[arg(long, value_name = "N")]
    pub runs: Option<usize>,
    /// The most steps for checking the schedules. Finding them gets 16 times as many [default: 400000000]
    #[arg(long, value_name = "N")]
    pub run_steps: Option<u64>,
    /// The form of the report [default: human]
    #[arg(long, value_enum)]
    pub format: Option<Format>,
    /// Write the run of each finding to a file in this folder, for `canary explore --replay`
    #[arg(long, value_name = "DIR")]
    pub save_schedules: Option<PathBuf>,
    /// Exit with 0 even if there are findings
    #[arg(long)]
    pub exit_zero: bool,
}
