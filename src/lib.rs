//! The `canary` and `cargo canary` commands: their arguments, inputs and reports. All the I/O is here.

mod cache;
mod capture;
mod children;
mod cli;
mod commands;
mod comments;
mod config;
mod covers;
mod engine;
mod error;
mod excluded;
mod files;
mod input;
mod native;
mod paths;
mod progress;
mod report;
mod results;
mod revision;
mod scan;
mod schedules;
mod text;
mod triage;
mod wording;

use std::process::ExitCode;

use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The exit code of any error.
const FAILURE: u8 = 2;

/// Both programs are this one. cargo passes the name of its subcommand first.
pub fn main() -> ExitCode {
    if let Some(code) =
        capture::run_tool().or_else(input::cargo::wrapper::run).or_else(native::run_as_tool)
    {
        return ExitCode::from(code);
    }
    let command = match std::env::args_os().nth(1).is_some_and(|first| first == "canary") {
        true => cli::Command::Cargo(Box::new(cli::Cargo::parse_from(std::env::args_os().skip(1)))),
        false => cli::Cli::parse().command,
    };
    // A panic has printed its message, and must not look like a finding or a clean run.
    let result =
        std::panic::catch_unwind(|| commands::run(command)).unwrap_or(Err(error::Error::Internal));
    ExitCode::from(result.unwrap_or_else(|error| {
        error::show(&error);
        FAILURE
    }))
}
