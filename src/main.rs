//! The `canary` command: its arguments, its inputs and its reports. All the I/O is in this crate.

mod cli;
mod commands;
mod error;
mod input;
mod paths;
mod progress;
mod report;
mod text;

use std::process::ExitCode;

use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The exit code of any error.
const FAILURE: u8 = 2;

fn main() -> ExitCode {
    let command = cli::Cli::parse().command;
    // A panic has printed its message, and must not look like a finding or a clean run.
    let result =
        std::panic::catch_unwind(|| commands::run(command)).unwrap_or(Err(error::Error::Internal));
    ExitCode::from(result.unwrap_or_else(|error| {
        error::show(&error);
        FAILURE
    }))
}
