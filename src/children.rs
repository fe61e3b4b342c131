//! Starts child processes that end with canary, even if canary is killed.
//!
//! A killed process can clean nothing up. So one more child, the reaper, is told of the others through
//! a pipe. When that pipe closes, it ends those that are left, with all that they have started.

use std::collections::{BTreeSet, HashMap};
use std::io::{self, BufRead, Write};
use std::ops::{Deref, DerefMut};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdin, Command, ExitStatus, Output, Stdio};
use std::sync::LazyLock;
use std::time::Duration;
use std::{env, fs, thread};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

pub const SUBCOMMAND: &str = "reaper";

/// The time that a build gets to delete what it has half written.
const GRACE: Duration = Duration::from_millis(500);

/// It is in a group of its own, so Ctrl-C does not end it. Without it, children only end by themselves.
static REAPER: LazyLock<Option<ChildStdin>> = LazyLock::new(|| {
    let mut command = Command::new(env::current_exe().ok()?);
    command.arg(SUBCOMMAND).current_dir("/").process_group(0);
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok()?.stdin
});

/// While it lives, the reaper answers for a process or for a job of Slurm.
pub struct Charge(String);

impl Charge {
    fn new(line: String) -> Self {
        tell('+', &line);
        Self(line)
    }

    pub fn of_job(job: &str) -> Self {
        Self::new(format!("job {job}"))
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        tell('-', &self.0);
    }
}

/// A short write to a pipe is never mixed with another.
fn tell(sign: char, line: &str) {
    if let Some(mut pipe) = REAPER.as_ref() {
        let _ = pipe.write_all(format!("{sign}{line}\n").as_bytes());
    }
}

pub struct Bound {
    child: Child,
    _charge: Charge,
}

impl Deref for Bound {
    type Target = Child;

    fn deref(&self) -> &Child {
        &self.child
    }
}

impl DerefMut for Bound {
    fn deref_mut(&mut self) -> &mut Child {
        &mut self.child
    }
}

pub fn spawn(command: &mut Command) -> io::Result<Bound> {
    LazyLock::force(&REAPER);
    let child = command.spawn()?;
    Ok(Bound { _charge: Charge::new(format!("process {}", child.id())), child })
}

pub fn status(command: &mut Command) -> io::Result<ExitStatus> {
    spawn(command)?.wait()
}

/// The child reads nothing. Its errors go where `errors` says.
pub fn output(command: &mut Command, errors: Stdio) -> io::Result<Output> {
    let Bound { child, _charge } =
        spawn(command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(errors))?;
    child.wait_with_output()
}

/// The reaper's side.
pub fn reap() {
    let mut open = BTreeSet::new();
    for line in io::stdin().lock().lines().map_while(Result::ok) {
        match line.split_at_checked(1) {
            Some(("+", charge)) => open.insert(charge.to_owned()),
            Some((_, charge)) => open.remove(charge),
            None => false,
        };
    }
    let named = |kind| open.iter().filter_map(move |charge| charge.strip_prefix(kind));
    let roots = Vec::from_iter(named("process ").filter_map(|number| number.parse().ok()));
    let all = with_descendants(roots.clone());
    let send = |signal| {
        let ids =
            |numbers: &[i32]| Vec::from_iter(numbers.iter().copied().filter_map(Pid::from_raw));
        // A child that leads a group may have orphans in it.
        ids(&roots).into_iter().for_each(|leader| _ = kill_process_group(leader, signal));
        ids(&all).into_iter().for_each(|process| _ = kill_process(process, signal));
    };
    send(Signal::TERM);
    for job in named("job ") {
        let _ = Command::new("scancel").arg(job).status();
    }
    if !all.is_empty() {
        thread::sleep(GRACE);
        send(Signal::KILL);
    }
}

/// The numbers after the name and the state in a `/proc/PID/stat`. The first is the parent.
fn fields(stat: &str) -> Vec<u64> {
    let after_name = stat.rsplit(") ").next().unwrap_or_default();
    after_name.split(' ').skip(1).map(|field| field.parse().unwrap_or(0)).collect()
}

/// Each process of the machine, with its [`fields`].
pub fn processes() -> impl Iterator<Item = (i32, Vec<u64>)> {
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(|entry| {
        let number = entry.file_name().to_str()?.parse().ok()?;
        let stat = fs::read_to_string(entry.path().join("stat")).ok()?;
        Some((number, fields(&stat)))
    })
}

fn with_descendants(mut all: Vec<i32>) -> Vec<i32> {
    let mut children = HashMap::<u64, Vec<i32>>::new();
    for (process, fields) in (!all.is_empty()).then(processes).into_iter().flatten() {
        children.entry(fields.first().copied().unwrap_or(0)).or_default().push(process);
    }
    let mut next = 0;
    while let Some(&parent) = all.get(next) {
        all.extend(children.remove(&u64::from(parent.unsigned_abs())).unwrap_or_default());
        next += 1;
    }
    all
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_fields_follow_a_name_with_spaces_and_brackets() {
        let fields = super::fields("7 (a) b) S 1 7 7 0 -1 0 0 0 0 0 11 12 13 14 20 0 3 0");
        assert_eq!((fields[1], &fields[10..14], fields[16]), (7, &[11, 12, 13, 14][..], 3));
    }
}
