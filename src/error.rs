//! The errors that end a run.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitStatus;

use crate::input::Failure;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Input(#[from] Failure),
    #[error("there is no code to check")]
    NoCode,
    #[error(
        "no unit defines `main`, and no exported function starts a thread or takes the lock of a handle, so there is no program to check; add the file that has it, or give --entry or --concurrent"
    )]
    NoMain,
    #[error("nothing was checked, since `exclude` covers every `main`: {0}")]
    AllExcluded(String),
    #[error("no unit exports a function named `{0}`")]
    NoSuchFunction(String),
    #[error("{0}: the line has no code that a program reaches, or its file was built without -g")]
    NoSuchLine(String),
    #[error("only `threads` and `graph` can be printed with --dot")]
    NotAGraph,
    #[error("{path}: the report cannot be written: {cause}")]
    Output { path: String, cause: io::Error },
    #[error("{0}: the report would overwrite an input")]
    OutputIsInput(String),
    #[error("{path}: the baseline cannot be written: {cause}")]
    Baseline { path: String, cause: io::Error },
    #[error("{path}: the schedule cannot be saved: {cause}")]
    Schedule { path: String, cause: io::Error },
    #[error("{path}: the schedule does not fit: {why}")]
    Misfit { path: String, why: String },
    #[error("`canary cover` takes one program; choose one of {0} with --program")]
    WhichProgram(String),
    #[error("`canary cover` takes programs in C and C++, and this one has Rust")]
    CoverOfRust,
    #[error("{path}: the schedules do not fit the code: {why}; run `canary cover` again")]
    StaleCover { path: String, why: String },
    #[error("{path}: the run cannot keep to the schedules: {why}")]
    Departed { path: String, why: String },
    #[error("the command has not started `{0}`, and so nothing was enforced")]
    NotStarted(String),
    #[error("no program reaches a function named `{0}`")]
    NotReached(String),
    #[error("`canary {command}` does not look for {rule}; `canary check` does")]
    NotRun { command: &'static str, rule: &'static str },
    #[error("`canary {0}` runs whole programs, and so takes neither --entry nor --concurrent")]
    NotWhole(&'static str),
    #[error(
        "a command can be run only after `canary build`, which tells the programs that it starts; without one, `canary run` runs each program itself"
    )]
    CommandWithoutRecord,
    #[error("there is no executable to run")]
    NothingToRun,
    #[error("the run cannot be set up: {0}")]
    Run(io::Error),
    #[error("the command does not start: {name}: {cause}")]
    NoCommand { name: String, cause: io::Error },
    #[error("--diff {0}")]
    Diff(String),
    #[error("{path}: the build cannot be recorded: {cause}")]
    Record { path: String, cause: io::Error },
    #[error("the build does not start: {name}: {cause}")]
    NoBuild { name: String, cause: io::Error },
    #[error("the build failed, with {0}; what it did compile is recorded")]
    BuildFailed(ExitStatus),
    #[error(
        "the build compiled nothing that canary could see. If it was up to date, clean it and record it \
         again. A compiler is not seen if it is linked statically, or runs in a container, on another \
         machine or under a server that was already running: give `canary check` a \
         compile_commands.json then. For a Cargo package, run `cargo canary`"
    )]
    NothingCompiled,
    #[error(
        "{0} has no recorded build, compile_commands.json, Cargo.toml or source with a `main`; run `canary build -- COMMAND` first"
    )]
    NoProject(String),
    #[error("{0}")]
    Merge(String),
    #[error("--slurm: {0}")]
    Slurm(String),
    #[error("the worker threads do not start: {0}")]
    Threads(#[from] rayon::ThreadPoolBuildError),
    #[error("this is a bug in canary; please report it with the message above")]
    Internal,
}

/// Writes a line to standard error. If that is closed, the work goes on.
pub fn say(line: impl Display) {
    let _ = writeln!(io::stderr(), "{line}");
}

pub fn show(error: &impl Display) {
    say(format_args!("error: {}", crate::wording::printable(&error.to_string())));
}

pub fn warn(text: &impl Display) {
    say(format_args!("warning: {}", crate::wording::printable(&text.to_string())));
}
