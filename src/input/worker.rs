//! Lifts units in child processes, since LLVM can crash on damaged bitcode.
//!
//! A child is this program, run with a hidden subcommand. It lifts one unit after another, which
//! saves loading LLVM for each. Each message is a length and then that many bytes. A request
//! is two: what the lifter has to know, and the unit.

use std::collections::BTreeSet;
use std::io::{self, Read, Write};
use std::process::{Command, Stdio};
use std::sync::Mutex;

use canary_ir::Program;
use canary_lift::Origin;

use super::Cause;
use crate::children;

pub const SUBCOMMAND: &str = "lift-worker";

type Reply = Result<Program, String>;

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

/// The child's side. It ends when its input does.
pub fn serve() -> io::Result<()> {
    let (mut input, mut output) = (io::stdin().lock(), io::stdout().lock());
    while let Ok(request) = receive(&mut input) {
        let (origin, known) = postcard::from_bytes(&request).map_err(io::Error::other)?;
        let mut reply = |reply: Reply| {
            send(&mut output, &postcard::to_stdvec(&reply).map_err(io::Error::other)?)
        };
        canary_lift::lift_then(&receive(&mut input)?, origin, &known, |program| reply(Ok(program)))
            .unwrap_or_else(|error| reply(Err(error.to_string())))?;
    }
    Ok(())
}

struct Worker(children::Bound);

impl Worker {
    fn start() -> io::Result<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        command.arg(SUBCOMMAND).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        children::spawn(&mut command).map(Self)
    }

    fn ask(&mut self, bytes: &[u8], origin: Origin, known: &BTreeSet<String>) -> Option<Reply> {
        send(self.0.stdin.as_mut()?, &postcard::to_stdvec(&(origin, known)).ok()?).ok()?;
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
}

impl Workers {
    pub fn lift(&self, bytes: &[u8], origin: Origin) -> Result<Program, Cause> {
        let idle = || self.idle.lock().expect("no thread panics with the lock");
        let reused = idle().pop();
        let started = reused.map_or_else(Worker::start, Ok);
        let mut worker = started
            .map_err(|error| Cause::Lift(format!("no process to read it starts: {error}")))?;
        let crashed = || {
            Err("the bitcode is corrupt, or nested too deeply: LLVM crashed while reading it"
                .to_owned())
        };
        let reply = worker.ask(bytes, origin, &self.known).unwrap_or_else(crashed);
        // A damaged file may have damaged the child's memory without ending it.
        if origin != Origin::File && reply.is_ok() {
            idle().push(worker);
        }
        reply.map_err(Cause::Lift)
    }
}
