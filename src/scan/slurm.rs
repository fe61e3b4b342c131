//! Runs the shards of a scan as a Slurm job array.
//!
//! Each task runs the user's own command line again, and a variable tells it to be a shard.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs, io};

use super::shards::Part;
use crate::cli::Shard;
use crate::error::{self, Error};
use crate::{children, files, paths};

/// The folder for the tasks' reports.
const VARIABLE: &str = "CANARY_SLURM_FOLDER";
const ATTEMPTS: usize = 3;

/// Arguments reach it as arguments, so no path or flag is ever read by a shell.
const SCRIPT: &str =
    "#!/bin/sh\ncd \"$1\" && export CANARY_SLURM_FOLDER=\"$2\" && shift 2 && exec \"$@\"\n";

fn report(folder: &Path, index: usize) -> PathBuf {
    folder.join(format!("{index}.json"))
}

/// The shard that this process is to check, and where its report goes, if it is a task of the array.
pub fn task(count: usize) -> Option<(Shard, PathBuf)> {
    let (folder, index) =
        (env::var_os(VARIABLE)?, env::var("SLURM_ARRAY_TASK_ID").ok()?.parse().ok()?);
    Some((Shard { index, count }, report(Path::new(&folder), index)))
        .filter(|task| task.0.is_valid())
}

/// Waits for the array, and submits again each task that has left no report.
pub fn run(count: usize) -> Result<Vec<Part>, Error> {
    let here = paths::absolute(Path::new("."));
    let prepare = || {
        files::make_private_folder(&here.join(".canary"))?;
        let folder = tempfile::TempDir::with_prefix_in("slurm-", here.join(".canary"))?;
        fs::write(folder.path().join("task.sh"), SCRIPT).map(|()| folder)
    };
    let folder = prepare().map_err(|error| {
        Error::Slurm(format!("the folder for the tasks cannot be made: {error}"))
    })?;
    let (mut parts, mut missing) = (Vec::new(), Vec::from_iter(1..=count));
    for attempt in 1..=ATTEMPTS {
        submit(&missing, &here, folder.path())?;
        missing.retain(|&index| {
            Part::read(&report(folder.path(), index)).map(|part| parts.push(part)).is_err()
        });
        match missing.len() {
            0 => return Ok(parts),
            _ if attempt < ATTEMPTS => error::warn(&format!(
                "tasks {} left no report, and are submitted again",
                list(&missing)
            )),
            _ => {}
        }
    }
    let logs = paths::for_display(&folder.keep());
    Err(Error::Slurm(format!(
        "tasks {} left no report in {ATTEMPTS} attempts; their logs are in {logs}",
        list(&missing)
    )))
}

/// As in `1-3,7`.
fn list(indices: &[usize]) -> String {
    let runs = indices.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    Vec::from_iter(runs).join(",")
}

fn submit(indices: &[usize], here: &Path, folder: &Path) -> Result<(), Error> {
    let run = || {
        let mut sbatch = Command::new("sbatch");
        sbatch.args([
            "--wait",
            "--parsable",
            "--job-name=canary",
            "--output=%a.log",
            "--array",
            &list(indices),
        ]);
        sbatch.arg("--chdir").arg(folder).arg(folder.join("task.sh")).args([here, folder]);
        sbatch.arg(env::current_exe()?).args(env::args_os().skip(1));
        let mut child = children::spawn(sbatch.stdin(Stdio::null()).stdout(Stdio::piped()))?;
        let mut job = String::new();
        io::BufRead::read_line(
            &mut io::BufReader::new(child.stdout.as_mut().expect("it is piped")),
            &mut job,
        )?;
        // The name of a cluster may follow the number.
        let _charge = job
            .trim()
            .split(';')
            .next()
            .filter(|number| !number.is_empty())
            .map(children::Charge::of_job);
        if !job.trim().is_empty() {
            crate::error::say(format_args!(
                "canary: Slurm job {} has tasks {}",
                job.trim(),
                list(indices)
            ));
        }
        child.wait().map(|_| !job.trim().is_empty())
    };
    match run() {
        Ok(true) => Ok(()),
        Ok(false) => {
            Err(Error::Slurm("sbatch has refused the job, for the reason above".to_owned()))
        }
        Err(error) => Err(Error::Slurm(format!("sbatch does not start: {error}"))),
    }
}
