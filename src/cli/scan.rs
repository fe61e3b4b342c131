//! The flags of `canary scan` and `canary merge`.

use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use clap::Args;
use serde::{Deserialize, Serialize};

use super::{Input, Output, size};

const MOST_SHARDS: usize = 10_000;

#[derive(Args)]
pub struct Scan {
    #[command(flatten)]
    pub flags: ScanFlags,
    #[command(flatten)]
    pub input: Input,
    #[command(flatten)]
    pub output: Output,
}

#[derive(Args)]
pub struct ScanFlags {
    /// The repository
    #[arg(value_name = "DIR", default_value = ".")]
    pub folder: PathBuf,
    /// The seconds that the check of one program may take
    #[arg(long, value_name = "SECONDS", default_value = "3600", value_parser = seconds)]
    pub time_limit: Duration,
    /// The memory that the check of one program may take
    #[arg(long, value_name = "SIZE", default_value = "8GiB", value_parser = size)]
    pub memory_limit: ByteSize,
    /// Check only the I-th of N parts, for `canary merge`. I counts from 1
    #[arg(long, value_name = "I/N", value_parser = shard, conflicts_with_all = ["slurm", "write_baseline"])]
    pub shard: Option<Shard>,
    /// Submit N shards to Slurm as a job array, and merge them [default: 4]
    #[arg(long, value_name = "N", num_args = 0..=1, require_equals = true, default_missing_value = "4", value_parser = shards)]
    pub slurm: Option<usize>,
}

#[derive(Args)]
pub struct Merge {
    /// The report of each shard, as JSON or SARIF
    #[arg(value_name = "REPORT", required = true)]
    pub reports: Vec<PathBuf>,
    /// The configuration [default: the nearest canary.toml]
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Do not count an input or a program that failed as an error
    #[arg(long)]
    pub keep_going: bool,
    #[command(flatten)]
    pub output: Output,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Shard {
    /// From 1.
    pub index: usize,
    pub count: usize,
}

impl Shard {
    pub fn is_valid(self) -> bool {
        (1..=self.count).contains(&self.index) && self.count <= MOST_SHARDS
    }
}

fn shards(text: &str) -> Result<usize, String> {
    let count = text.parse().ok().filter(|count| (1..=MOST_SHARDS).contains(count));
    count.ok_or(format!("give a number from 1 to {MOST_SHARDS}"))
}

fn shard(text: &str) -> Result<Shard, String> {
    let parse = |(index, count): (&str, &str)| {
        Some(Shard { index: index.parse().ok()?, count: count.parse().ok()? })
    };
    let shard = text.split_once('/').and_then(parse).filter(|shard| shard.is_valid());
    shard.ok_or(format!("give I/N as in 2/8, with I from 1 to N, and N at most {MOST_SHARDS}"))
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    text.parse()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .ok_or("give a number of seconds")
}
