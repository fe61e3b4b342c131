//! Saved schedules. `docs/explore.md` describes the file of the executor, and `docs/run.md` that of a
//! native run.

use std::fs;
use std::path::Path;

use canary_checkers::native::{Schedule, rule_of};
use canary_checkers::rules::Rule;
use canary_checkers::{Finding, Saved};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::input::{Cause, Failure};
use crate::triage::Sources;
use crate::{files, paths, text};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct File<T = Saved> {
    version: u32,
    pub rule: &'static Rule,
    /// For people.
    #[serde(default)]
    message: String,
    #[serde(flatten)]
    pub saved: T,
}

#[derive(Serialize, Deserialize)]
pub struct Native {
    pub native: Schedule,
}

impl Native {
    fn of(finding: &Finding, schedule: &Schedule) -> Self {
        let others = finding.others.iter().filter_map(|other| other.provoked.as_deref());
        let others = others
            .filter(|other| other.fault == schedule.fault && other.function != schedule.function);
        let other_functions = others.map(|other| other.function.clone()).collect();
        Self { native: Schedule { other_functions, ..schedule.clone() } }
    }
}

fn open_as<T: DeserializeOwned>(path: &Path, is_native: bool) -> Result<File<T>, Failure> {
    let text = text::read(path).map_err(|error| Cause::from(error).at(path))?;
    files::parse_versioned(&text, VERSION).map_err(|why| {
        let why = match is_native {
            true if serde_json::from_str::<File>(&text).is_ok() => {
                "the executor has saved it, and `canary explore --replay` runs it".to_owned()
            }
            false if serde_json::from_str::<File<Native>>(&text).is_ok() => {
                "a native run has saved it, and `canary run --replay` runs it".to_owned()
            }
            _ => why,
        };
        Cause::Schedule(why).at(path)
    })
}

pub fn open(path: &Path) -> Result<File, Failure> {
    open_as(path, false)
}

pub fn open_native(path: &Path) -> Result<File<Native>, Failure> {
    let file = open_as::<Native>(path, true)?;
    match rule_of(file.saved.native.fault) == Some(file.rule) {
        true => Ok(file),
        false => {
            Err(Cause::Schedule(format!("its `fault` is none of the rule {}", file.rule.id))
                .at(path))
        }
    }
}

fn text_of(finding: &Finding, saved: impl Serialize) -> String {
    let file =
        File { version: VERSION, rule: finding.rule, message: finding.message.clone(), saved };
    serde_json::to_string(&file).expect("a schedule has no map") + "\n"
}

/// Writes a file for each finding that has been run. Others in the folder stay.
pub fn save(folder: &Path, findings: &[Finding], sources: &Sources) -> Result<(), Error> {
    let fail = |path: &Path, cause| Error::Schedule { path: paths::for_display(path), cause };
    fs::create_dir_all(folder).map_err(|cause| fail(folder, cause))?;
    let mut names = Vec::new();
    for finding in findings {
        let text = match (&finding.provoked, &finding.saved) {
            (Some(schedule), _) => text_of(finding, Native::of(finding, schedule)),
            (_, Some(saved)) => text_of(finding, saved),
            _ => continue,
        };
        let stem =
            format!("{}-{}", finding.rule.id, &files::digest(sources.fingerprint(finding))[..8]);
        let twins = names.iter().filter(|name| **name == stem).count();
        let path = folder.join(if twins == 0 {
            format!("{stem}.json")
        } else {
            format!("{stem}-{twins}.json")
        });
        files::replace(&path, text.as_bytes()).map_err(|cause| fail(&path, cause))?;
        crate::error::say(format_args!(
            "saved {}",
            crate::wording::printable(&paths::for_display(&path))
        ));
        names.push(stem);
    }
    Ok(())
}
