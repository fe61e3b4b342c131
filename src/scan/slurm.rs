//! Runs the shards of a scan as a Slurm job array.
//!
//! Each task runs the user's own command line again, and a variable tells it to be a shard.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs, io};

use super::shards::Part;
use crate::cli::Shard;
use crate::error::{self, Error};
use crate::{children, files, paths};

/// What a task is told: the folder for its report, and how many shards there are.
const FOLDER: &str = "CANARY_SLURM_FOLDER";
const SHARDS: &str = "CANARY_SLURM_SHARDS";
const ATTEMPTS: usize = 3;

/// Arguments reach it as arguments, so no path or flag is ever read by a shell.
/// Without `--jobs`, a task keeps to the processors that it was given.
const SCRIPT: &str = r#"#!/bin/sh
export CANARY_SLURM_FOLDER="$2" CANARY_SLURM_SHARDS="$3" RAYON_NUM_THREADS="$SLURM_CPUS_ON_NODE"
cd "$1" && shift 3 && exec "$@"
"#;

struct Array<'a> {
    here: &'a Path,
    folder: &'a Path,
    shards: usize,
    jobs: Option<NonZeroUsize>,
}

fn report(folder: &Path, index: usize) -> PathBuf {
    folder.join(format!("{index}.json"))
}

/// The shard that this process is to check, and where its report goes, if it is a task of the array.
pub fn task() -> Option<(Shard, PathBuf)> {
    let number = |name| env::var(name).ok()?.parse().ok();
    let (folder, index, count) =
        (env::var_os(FOLDER)?, number("SLURM_ARRAY_TASK_ID")?, number(SHARDS)?);
    Some((Shard { index, count }, report(Path::new(&folder), index)))
        .filter(|task| task.0.is_valid())
}

/// The most shards that one array can have, by what `scontrol show config` says. Slurm counts from 0, and shards from 1.
fn most_shards(configuration: &str) -> Option<usize> {
    let value = |key: &str| {
        let text = configuration.split_once(key)?.1.trim_start_matches([' ', '=']);
        text.split(|c: char| !c.is_ascii_digit()).next()?.parse::<usize>().ok()
    };
    let by_index = value("MaxArraySize").map(|size| size.saturating_sub(1));
    by_index.into_iter().chain(value("max_array_tasks")).min().map(|most| most.max(1))
}

/// Waits for the array, and submits again each task that has left no report.
pub fn run(asked: usize, jobs: Option<NonZeroUsize>) -> Result<Vec<Part>, Error> {
    let said = Command::new("scontrol").args(["show", "config"]).stdin(Stdio::null()).output();
    let most = said.ok().and_then(|output| most_shards(&String::from_utf8_lossy(&output.stdout)));
    let count = asked.min(most.unwrap_or(asked));
    if count < asked {
        error::warn(&format!(
            "this cluster's arrays hold {count} shards, so the scan has that many, and not {asked}"
        ));
    }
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
        submit(&missing, &Array { here: &here, folder: folder.path(), shards: count, jobs })?;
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

fn submit(
    indices: &[usize],
    &Array { here, folder, shards, jobs }: &Array<'_>,
) -> Result<(), Error> {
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
        sbatch.args(jobs.map(|jobs| format!("--cpus-per-task={jobs}")));
        sbatch.arg("--chdir").arg(folder).arg(folder.join("task.sh")).args([here, folder]);
        sbatch.arg(shards.to_string()).arg(env::current_exe()?).args(env::args_os().skip(1));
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

#[cfg(test)]
mod tests {
    use super::most_shards;

    #[test]
    fn the_lower_of_the_two_limits_counts() {
        let size = "MaxArraySize            = 1001\nMaxJobCount = 9\n";
        assert_eq!(most_shards(size), Some(1000));
        assert_eq!(
            most_shards(&format!("{size}SchedulerParameters = defer,max_array_tasks=50,x=1")),
            Some(50)
        );
        assert_eq!(most_shards(""), None);
    }
}
