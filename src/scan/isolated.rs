//! Checks a program in a child process, which may crash or be stopped without harm to the scan.

use std::io::{self, Read};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, process, thread};

use canary_checkers::{Outcome, Share};
use canary_models::Models;

use crate::cache::Cache;
use crate::cli::CHECK_WORKER;
use crate::cli::ScanFlags;
use crate::engine::{self, Engine, Settings};
use crate::input::Linked;
use crate::input::worker::{receive, send};
use crate::progress::Progress;

const POLL: Duration = Duration::from_millis(10);

/// The child's side.
pub fn serve() -> io::Result<()> {
    let (settings, cache, threads, (linked, share)): (
        Settings,
        Option<PathBuf>,
        usize,
        (Linked, Share),
    ) = postcard::from_bytes(&receive(&mut io::stdin())?).map_err(io::Error::other)?;
    // The input ends only if the scan has been killed.
    thread::spawn(|| {
        let _ = io::stdin().read(&mut [0]);
        process::exit(crate::FAILURE.into());
    });
    let mut models = Models::built_in();
    settings.models.iter().try_for_each(|text| models.add(text)).map_err(io::Error::other)?;
    let engine =
        Engine { settings, models, cache: Cache::at(cache), progress: Progress::new(false) };
    let outcome = engine::pool(threads)
        .map_err(io::Error::other)?
        .install(|| engine.run_share(&linked, share));
    send(&mut io::stdout(), &postcard::to_stdvec(&outcome).map_err(io::Error::other)?)
}

/// A limit on address space would count the stacks, which are large and hardly used.
fn resident_bytes(child: &Child) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{}/status", child.id())).ok()?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(peak.trim().strip_suffix(" kB")?.parse::<u64>().ok()? * 1024)
}

/// The error ends a sentence that starts with the check.
pub fn check(
    engine: &Engine,
    work: (&Linked, Share),
    threads: usize,
    limits: &ScanFlags,
) -> Result<Outcome, String> {
    let start = || {
        let request = postcard::to_stdvec(&(&engine.settings, &engine.cache.folder, threads, work))
            .map_err(io::Error::other)?;
        let mut command = Command::new(env::current_exe()?);
        command
            .arg(CHECK_WORKER)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        io::Result::Ok((command.spawn()?, request))
    };
    let (mut child, request) = start().map_err(|error| format!("does not start: {error}"))?;
    let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
    let ((mut input, mut output), errors) = pipes.expect("all three are piped");
    let (began, waiter) = (Instant::now(), thread::current());
    thread::scope(|scope| {
        let errors = scope.spawn(|| io::read_to_string(errors).unwrap_or_default());
        let reply = scope.spawn(|| {
            let reply = send(&mut input, &request).and_then(|()| receive(&mut output));
            waiter.unpark();
            reply
        });
        let passed = loop {
            if began.elapsed() > limits.time_limit {
                break Some(format!(
                    "was stopped at its time limit of {} s",
                    limits.time_limit.as_secs_f64()
                ));
            } else if resident_bytes(&child) > Some(limits.memory_limit.0) {
                break Some(format!("was stopped at its memory limit of {}", limits.memory_limit));
            } else if reply.is_finished() {
                break None;
            }
            thread::park_timeout(POLL);
        };
        let _ = child.kill();
        let status =
            child.wait().map_or_else(|error| error.to_string(), |status| status.to_string());
        let reply = reply.join().ok().and_then(|reply| postcard::from_bytes(&reply.ok()?).ok());
        let said = errors.join().unwrap_or_default();
        let crashed = || {
            format!("crashed ({status}) {}", Vec::from_iter(said.trim().lines().take(2)).join(" "))
                .trim_end()
                .to_owned()
        };
        passed.map_or_else(|| reply.ok_or_else(crashed), Err)
    })
}
