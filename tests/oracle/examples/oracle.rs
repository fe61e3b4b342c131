//! The oracle's command line. Exits with 0 if the product passes, 1 if not, and 2 on an error.

use std::error::Error;
use std::path::PathBuf;
use std::process::ExitCode;

use canary_oracle::Family;

const USAGE: &str = "usage: oracle CANARY_BINARY --count N --seed S [--family memory|locks] \
                     [--bury] [--flag FLAG] [--jobs N] [--keep DIR] [--explore SCHEDULES]";

fn main() -> ExitCode {
    match run() {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::from(2)
        }
    }
}

fn run() -> Result<bool, Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1);
    let canary = PathBuf::from(arguments.next().ok_or(USAGE)?);
    let (mut count, mut seed, mut keep, mut schedules) = (None, None, None, None);
    let mut setup = canary_oracle::Setup::default();
    while let Some(option) = arguments.next() {
        if option == "--bury" {
            setup.buries = true;
            continue;
        }
        let value = arguments.next().ok_or(USAGE)?;
        let bad_number = |_| format!("{option} takes a number, not `{value}`");
        match option.as_str() {
            "--count" => count = Some(value.parse::<u64>().map_err(bad_number)?),
            "--seed" => seed = Some(value.parse::<u64>().map_err(bad_number)?),
            "--family" => setup.family = value.parse()?,
            "--jobs" => setup.flags.push(format!("--jobs={value}")),
            "--flag" => setup.flags.push(value),
            "--keep" => keep = Some(PathBuf::from(value)),
            "--explore" => schedules = Some(value),
            _ => return Err(USAGE.into()),
        }
    }
    let (first, count) = seed.zip(count).ok_or(USAGE)?;
    let end = first.checked_add(count).ok_or("the seed is too large")?;
    if let Some(schedules) = schedules {
        if setup.family != Family::Memory {
            return Err("--explore works only with the memory family".into());
        }
        let agreement = canary_oracle::compare_executor(
            &canary,
            first..end,
            &[format!("--schedules={schedules}")],
        )?;
        println!("{agreement}");
        if let Some(folder) = keep {
            agreement.keep(&folder)?;
        }
        return Ok(agreement.passes());
    }
    let report = canary_oracle::compare(&canary, first..end, &setup)?;
    println!("{report}");
    if let Some(folder) = keep {
        report.keep(&folder)?;
    }
    Ok(report.passes())
}
