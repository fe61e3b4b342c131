//! Runs a subcommand, and gives its exit code.

mod check;
mod dump;
mod why;
mod workload;

use std::io::{self, Write};

use crate::cli::{Command, Input};
use crate::error::Error;

/// The analysis recurses as deep as a program's calls and merges go. Only what is used is resident.
const STACK_BYTES: usize = 1 << 30;

pub fn run(command: Command) -> Result<u8, Error> {
    match command {
        Command::Check(check) => in_pool(&check.input, || check::run(&check)),
        Command::Why(why) => in_pool(&why.input, || why::run(&why)),
        Command::Dump(dump) => in_pool(&dump.input, || dump::run(&dump)),
        Command::LiftWorker => Ok(crate::input::worker::serve().map_or(crate::FAILURE, |()| 0)),
    }
}

fn in_pool(input: &Input, work: impl FnOnce() -> Result<u8, Error> + Send) -> Result<u8, Error> {
    let threads = input.jobs.map_or(0, usize::from);
    rayon::ThreadPoolBuilder::new()
        .num_threads(threads)
        .stack_size(STACK_BYTES)
        .build()?
        .install(work)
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
