//! Lifts units in child processes, since LLVM can crash on damaged bitcode.
//!
//! A child is this program, run with a hidden subcommand. It lifts one unit after another, which
//! saves loading LLVM for each. Requests and replies are a length and then that many bytes.

use std::io::{self, Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;

use canary_ir::Program;
use canary_lift::Origin;

use super::Cause;

pub const SUBCOMMAND: &str = "lift-worker";

type Reply = Result<Program, String>;

fn send(to: &mut impl Write, parts: &[&[u8]]) -> io::Result<()> {
    to.write_all(&parts.iter().map(|part| part.len() as u64).sum::<u64>().to_le_bytes())?;
    parts.iter().try_for_each(|part| to.write_all(part))?;
    to.flush()
}

fn receive(from: &mut impl Read) -> io::Result<Vec<u8>> {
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
        let Some((&is_fresh, bytes)) = request.split_first() else { break };
        let origin = if is_fresh == 1 { Origin::Compiler } else { Origin::File };
        let reply: Reply = canary_lift::lift(bytes, origin).map_err(|error| error.to_string());
        send(&mut output, &[&postcard::to_stdvec(&reply).map_err(io::Error::other)?])?;
    }
    Ok(())
}

struct Worker(Child);

impl Worker {
    fn start() -> io::Result<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        command.arg(SUBCOMMAND).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        command.spawn().map(Self)
    }

    fn ask(&mut self, bytes: &[u8], origin: Origin) -> Option<Reply> {
        send(self.0.stdin.as_mut()?, &[&[u8::from(origin == Origin::Compiler)], bytes]).ok()?;
        postcard::from_bytes(&receive(self.0.stdout.as_mut()?).ok()?).ok()
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// The children that are idle. There are never more than the threads that ask.
#[derive(Default)]
pub struct Workers(Mutex<Vec<Worker>>);

impl Workers {
    pub fn lift(&self, bytes: &[u8], origin: Origin) -> Result<Program, Cause> {
        let idle = || self.0.lock().expect("no thread panics with the lock");
        let reused = idle().pop();
        let started = reused.map_or_else(Worker::start, Ok);
        let mut worker = started
            .map_err(|error| Cause::Lift(format!("no process to read it starts: {error}")))?;
        let crashed = || Err("the bitcode is corrupt: LLVM crashed while reading it".to_owned());
        let reply = worker.ask(bytes, origin).unwrap_or_else(crashed);
        // A damaged file may have damaged the child's memory without ending it.
        if origin == Origin::Compiler && reply.is_ok() {
            idle().push(worker);
        }
        reply.map_err(Cause::Lift)
    }
}
