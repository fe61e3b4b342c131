//! Runs a workload once, under a plan.
//!
//! Each run has a process group of its own, so that it can be ended whole, and so that nothing which
//! it leaves running gets in the way of the next.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, IsTerminal, Seek};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use canary_runtime::format::{Plan, Point};
use canary_runtime::{FOLDER_VARIABLE, PLAN_FILE};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::stall::Watch;
use super::traces::{self, Process};
use crate::capture::Preload;
use crate::children::{self, Bound};
use crate::error::Error;

/// How long an interrupted command has to end by itself.
const GRACE: Duration = Duration::from_secs(2);

/// The user's command, or one twin by itself.
#[derive(Clone, Default)]
pub struct Job {
    pub words: Vec<OsString>,
    /// What the twin is of. `None` for a command.
    pub program: Option<String>,
    pub folder: Option<PathBuf>,
    pub environment: Vec<(&'static str, OsString)>,
}

impl Job {
    pub(super) fn command(&self, preload: &Preload) -> Command {
        let mut command = Command::new(&self.words[0]);
        command
            .args(&self.words[1..])
            .env(FOLDER_VARIABLE, preload.folder())
            .envs(self.environment.clone());
        if let Some(folder) = &self.folder {
            command.current_dir(folder);
        }
        preload.load_into(&mut command);
        command
    }

    pub(super) fn start(&self, command: &mut Command) -> Result<Bound, Error> {
        let name =
            self.program.clone().unwrap_or_else(|| self.words[0].to_string_lossy().into_owned());
        children::spawn(command).map_err(|cause| Error::NoCommand { name, cause })
    }

    pub fn name(&self) -> String {
        self.program.as_ref().map_or("the command".to_owned(), |name| format!("`{name}`"))
    }
}

pub struct Launch<'a> {
    pub plan: Plan,
    pub points: &'a [Point],
    pub timeout: Option<Duration>,
    /// When the budget of all runs is spent.
    pub cut_off: Option<Instant>,
    /// How long it may take once it has had a fault. A program that has gone wrong often polls for ever.
    pub timeout_after_fault: Option<Duration>,
    /// Whether its output is shown.
    pub is_shown: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Exited(ExitStatus),
    TimedOut,
    /// It had no timeout, and has got nowhere for a long time.
    Stalled,
    CutOff,
    Interrupted,
}

impl Ending {
    /// Whether the run might have gone on for ever.
    pub fn is_endless(self) -> bool {
        matches!(self, Self::TimedOut | Self::Stalled)
    }
}

pub struct Run {
    pub ending: Ending,
    pub duration: Duration,
    pub processes: Vec<Process>,
}

pub struct Launcher<'a> {
    preload: &'a Preload,
    is_interrupted: Arc<AtomicBool>,
}

/// A file is read from its start by each run. A pipe can be read only once, and a terminal not from
/// another process group.
fn input(is_shown: bool) -> io::Result<Stdio> {
    let mut own = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    Ok(match own.metadata()?.is_file() {
        true => own.rewind().map(|()| own)?.into(),
        false if is_shown && !own.is_terminal() => own.into(),
        false => Stdio::null(),
    })
}

impl<'a> Launcher<'a> {
    /// From now on, Ctrl-C ends the run and not canary. A second one ends canary too.
    pub fn new(preload: &'a Preload) -> Result<Self, Error> {
        let is_interrupted = Arc::new(AtomicBool::new(false));
        for signal in [SIGINT, SIGTERM, SIGHUP] {
            signal_hook::flag::register_conditional_default(signal, is_interrupted.clone())
                .and_then(|_| signal_hook::flag::register(signal, is_interrupted.clone()))
                .map_err(Error::Run)?;
        }
        Ok(Self { preload, is_interrupted })
    }

    pub fn is_interrupted(&self) -> bool {
        self.is_interrupted.load(Ordering::Relaxed)
    }

    pub fn run(&self, job: &Job, launch: &Launch<'_>) -> Result<Run, Error> {
        let folder = self.preload.folder();
        let plan = Plan { points: launch.points.len() as u32, ..launch.plan };
        let bytes = [bytemuck::bytes_of(&plan), bytemuck::cast_slice(launch.points)].concat();
        fs::write(folder.join(PLAN_FILE), bytes).map_err(Error::Run)?;

        let mut command = job.command(self.preload);
        // Standard output is the report's.
        let output = || if launch.is_shown { io::stderr().into() } else { Stdio::null() };
        command
            .stdin(input(launch.is_shown).map_err(Error::Run)?)
            .stdout(output())
            .stderr(output());
        let start = Instant::now();
        let mut child = job.start(command.process_group(0))?;
        let ending = self.wait(&mut child, launch, start).map_err(Error::Run)?;
        let duration = start.elapsed();

        let mut processes = Vec::new();
        for path in traces::files(folder) {
            processes.extend(traces::read(&path, plan.most_events).ok());
            fs::remove_file(path).map_err(Error::Run)?;
        }
        Ok(Run { ending, duration, processes })
    }

    /// The child is reaped only after its group is ended, so that the number is still its own.
    fn wait(&self, child: &mut Child, launch: &Launch<'_>, start: Instant) -> io::Result<Ending> {
        let group = Pid::from_child(child);
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        let (mut deadline, mut cut_short) = (launch.timeout.map(|timeout| start + timeout), None);
        let mut watch = Watch::new();
        let mut may_stop = launch.plan.stop_at > 0;
        let debugged = loop {
            if waitid(WaitId::Pid(group), options)?.is_some() {
                break Ok(());
            }
            if self.is_interrupted() && cut_short.is_none() {
                let _ = kill_process_group(group, Signal::INT);
                (deadline, cut_short) = (Some(Instant::now() + GRACE), Some(Ending::Interrupted));
            }
            if deadline.is_some_and(|deadline| Instant::now() > deadline) {
                cut_short = cut_short.or(Some(Ending::TimedOut));
                break Ok(());
            }
            if deadline.is_none() && watch.has_stalled(group, self.preload.folder()) {
                cut_short = Some(Ending::Stalled);
                break Ok(());
            }
            let has_fault =
                || traces::files(self.preload.folder()).iter().any(|path| traces::has_fault(path));
            if launch.cut_off.is_some_and(|end| Instant::now() > end)
                || (launch.timeout_after_fault.is_some_and(|most| start.elapsed() > most)
                    && has_fault())
            {
                cut_short = cut_short.or(Some(Ending::CutOff));
                break Ok(());
            }
            let stopped = || {
                traces::files(self.preload.folder())
                    .iter()
                    .find_map(|path| traces::stopped_process(path))
            };
            if let Some(process) = may_stop.then(stopped).flatten() {
                may_stop = false;
                let debugged = self.debug(process);
                deadline = Some(Instant::now());
                if debugged.is_err() {
                    break debugged;
                }
            }
            std::thread::sleep(
                (start.elapsed() / 64).clamp(Duration::from_micros(100), Duration::from_millis(20)),
            );
        };
        let _ = kill_process_group(group, Signal::KILL);
        let status = child.wait()?;
        debugged.map(|()| cut_short.unwrap_or(Ending::Exited(status)))
    }

    /// The runtime raises `SIGTRAP` in the faulting thread once gdb has attached. Ctrl-C is gdb's meanwhile.
    fn debug(&self, process: u32) -> io::Result<()> {
        let mut gdb = Command::new("gdb");
        gdb.args(["-quiet", "-pid", &process.to_string(), "-ex", "continue", "-ex", "backtrace"]);
        let mut gdb = gdb
            .stdout(io::stderr())
            .spawn()
            .map_err(|cause| io::Error::other(format!("gdb does not start: {cause}")))?;
        while gdb.try_wait()?.is_none() {
            self.is_interrupted.store(false, Ordering::Relaxed);
            std::thread::sleep(Duration::from_millis(10));
        }
        Ok(())
    }
}
