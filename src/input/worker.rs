//! Lifts units in child processes, since LLVM can crash or loop for ever on damaged bitcode.
//!
//! A child is this program, run with a hidden subcommand. It lifts one unit after another, which
//! saves loading LLVM for each. Each message is a length and then that many bytes. A request
//! is two: what the lifter has to know, and the unit.

use std::collections::BTreeSet;
use std::io::{self, Read, Write};
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use canary_ir::Program;
use canary_lift::Origin;
use canary_lift::pieces::{self, Cut, Piece};
use rayon::prelude::*;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Cause;
use crate::children;
use crate::cli::LIFT_WORKER;

type Reply<T> = Result<T, String>;

/// The seconds of processor time that a file gets, and the bytes for which it gets one more.
const LEAST_SECONDS: u64 = 10;
const BYTES_PER_SECOND: u64 = 20_000;

pub fn send(to: &mut impl Write, bytes: &[u8]) -> io::Result<()> {
    to.write_all(&(bytes.len() as u64).to_le_bytes())?;
    to.write_all(bytes)?;
    to.flush()
}

pub fn receive(from: &mut impl Read) -> io::Result<Vec<u8>> {
    let (mut length, mut bytes) = ([0; 8], Vec::new());
    from.read_exact(&mut length)?;
    let length = u64::from_le_bytes(length);
    let is_whole = from.take(length).read_to_end(&mut bytes)? as u64 == length;
    if is_whole { Ok(bytes) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}

fn reply<T: Serialize>(to: &mut impl Write, reply: Reply<T>) -> io::Result<()> {
    send(to, &postcard::to_stdvec(&reply).map_err(io::Error::other)?)
}

/// The system kills this process once it has used that much. A child lifts only one file, and that last.
fn limit_time(bytes: usize) -> io::Result<()> {
    let used = rustix::time::clock_gettime(rustix::time::ClockId::ProcessCPUTime).tv_sec;
    let seconds = used.unsigned_abs() + LEAST_SECONDS + bytes as u64 / BYTES_PER_SECOND;
    let limit = Some(seconds.min(getrlimit(Resource::Cpu).current.unwrap_or(u64::MAX)));
    Ok(setrlimit(Resource::Cpu, Rlimit { current: limit, maximum: limit })?)
}

/// The child's side. It ends when its input does.
pub fn serve() -> io::Result<()> {
    let (mut input, mut output) = (io::stdin().lock(), io::stdout().lock());
    while let Ok(request) = receive(&mut input) {
        let (origin, known, cut) = postcard::from_bytes(&request).map_err(io::Error::other)?;
        let bytes = receive(&mut input)?;
        if origin == Origin::File {
            limit_time(bytes.len())?;
        }
        let sent = match cut {
            Some(cut) => pieces::lift_then(&bytes, origin, &known, cut, |piece| {
                reply(&mut output, Ok(piece))
            }),
            None => {
                canary_lift::lift_then(&bytes, origin, &known, |unit| reply(&mut output, Ok(unit)))
            }
        };
        sent.unwrap_or_else(|error| reply::<()>(&mut output, Err(error.to_string())))?;
    }
    Ok(())
}

struct Worker(children::Bound);

impl Worker {
    fn start() -> io::Result<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        command.arg(LIFT_WORKER).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        children::spawn(&mut command).map(Self)
    }

    fn ask<T: DeserializeOwned>(
        &mut self,
        request: &impl Serialize,
        bytes: &[u8],
    ) -> Option<Reply<T>> {
        send(self.0.stdin.as_mut()?, &postcard::to_stdvec(request).ok()?).ok()?;
        send(self.0.stdin.as_mut()?, bytes).ok()?;
        postcard::from_bytes(&receive(self.0.stdout.as_mut()?).ok()?).ok()
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[derive(Default)]
pub struct Workers {
    /// There are never more children than threads that ask.
    idle: Mutex<Vec<Worker>>,
    /// The names of all models and stand-ins.
    pub known: BTreeSet<String>,
    /// How many units have been lifted in pieces.
    pub split: AtomicUsize,
}

impl Workers {
    pub fn lift(&self, bytes: &[u8], origin: Origin) -> Result<Program, Cause> {
        self.in_pieces(bytes, origin).map_or_else(|| self.ask(bytes, origin, None), Ok)
    }

    /// `None` if the unit is small, cannot be split, or is damaged. Lifting it whole then names the damage.
    fn in_pieces(&self, bytes: &[u8], origin: Origin) -> Option<Program> {
        let count = pieces::count(bytes, rayon::current_num_threads());
        if count == 1 || origin == Origin::StandIns {
            return None;
        }
        let piece = |index| self.ask(bytes, origin, Some(Cut { index, count })).ok()?;
        let pieces: Option<Vec<Piece>> =
            (0..count).into_par_iter().with_max_len(1).map(piece).collect();
        let mut pieces = pieces?.into_iter();
        self.split.fetch_add(1, Ordering::Relaxed);
        Some(pieces.next()?.join(pieces))
    }

    fn ask<T: DeserializeOwned>(
        &self,
        bytes: &[u8],
        origin: Origin,
        cut: Option<Cut>,
    ) -> Result<T, Cause> {
        let idle = || self.idle.lock().expect("no thread panics with the lock");
        let reused = idle().pop();
        let started = reused.map_or_else(Worker::start, Ok);
        let mut worker = started
            .map_err(|error| Cause::Lift(format!("no process to read it starts: {error}")))?;
        let crashed = || {
            Err("the bitcode is corrupt, or nested too deeply: LLVM crashed while reading it, or did not finish"
                .to_owned())
        };
        let reply = worker.ask(&(origin, &self.known, cut), bytes).unwrap_or_else(crashed);
        // A damaged file may have damaged the child's memory without ending it.
        if origin != Origin::File && reply.is_ok() {
            idle().push(worker);
        }
        reply.map_err(Cause::Lift)
    }
}
