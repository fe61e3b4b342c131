//! Runs a subcommand, and gives its exit code.

mod check;
mod dump;
mod why;
mod workload;

use std::io::{self, Write};

use workload::Workload;

use crate::cli::{Check, Command, Dump, Input, Stage, Why};
use crate::error::Error;
use crate::input::Request;

/// The analysis recurses as deep as a program's calls and merges go. Only what is used is resident.
const STACK_BYTES: usize = 1 << 30;

pub fn run(command: Command) -> Result<u8, Error> {
    match command {
        Command::Check(Check { paths, input, output }) => {
            with_workload(&Request::Paths(&paths.paths), &input, |workload| {
                check::run(workload, &paths.paths, &output)
            })
        }
        Command::Why(Why { place, paths, input }) => {
            with_workload(&Request::Paths(&paths.paths), &input, |workload| {
                why::run(workload, &place)
            })
        }
        Command::Dump(Dump { stage: Stage::Ir | Stage::Smt, dot: true, .. }) => {
            Err(Error::NotAGraph)
        }
        Command::Dump(Dump { stage, paths, input, dot }) => {
            with_workload(&Request::Paths(&paths.paths), &input, |workload| {
                dump::run(workload, stage, dot)
            })
        }
        Command::Cargo(cargo) => {
            with_workload(&Request::Cargo(&cargo.selection), &cargo.input, |workload| {
                match (&cargo.why, cargo.dump) {
                    (Some(place), _) => why::run(workload, place),
                    (_, Some(stage)) => dump::run(workload, stage, false),
                    _ => check::run(workload, &[], &cargo.output),
                }
            })
        }
        Command::LiftWorker => Ok(crate::input::worker::serve().map_or(crate::FAILURE, |()| 0)),
    }
}

fn with_workload(
    request: &Request<'_>,
    input: &Input,
    work: impl FnOnce(&Workload<'_>) -> Result<u8, Error> + Send,
) -> Result<u8, Error> {
    let threads = input.jobs.map_or(0, usize::from);
    rayon::ThreadPoolBuilder::new()
        .num_threads(threads)
        .stack_size(STACK_BYTES)
        .build()?
        .install(|| work(&Workload::open(request, input)?))
}

/// A reader that has seen enough, as `head` does, is no error.
fn print(text: &str) -> Result<(), Error> {
    let mut out = io::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::Output { path: "standard output".to_owned(), cause })
        }
        _ => Ok(()),
    }
}
