//! Saved schedules. `docs/explore.md` describes the file.

use std::fs;
use std::path::Path;

use canary_checkers::rules::Rule;
use canary_checkers::{Finding, Saved};
use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::input::{Cause, Failure};
use crate::triage::Sources;
use crate::{files, paths, text};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct File {
    version: u32,
    pub rule: &'static Rule,
    /// For people.
    #[serde(default)]
    message: String,
    #[serde(flatten)]
    pub saved: Saved,
}

pub fn open(path: &Path) -> Result<File, Failure> {
    let text = text::read(path).map_err(|error| Cause::from(error).at(path))?;
    files::parse_versioned(&text, VERSION).map_err(|why| Cause::Schedule(why).at(path))
}

/// Writes a file for each finding that has been run. Others in the folder stay.
pub fn save(folder: &Path, findings: &[Finding], sources: &Sources) -> Result<(), Error> {
    let fail = |path: &Path, cause| Error::Schedule { path: paths::for_display(path), cause };
    fs::create_dir_all(folder).map_err(|cause| fail(folder, cause))?;
    let mut names = Vec::new();
    for (finding, saved) in
        findings.iter().filter_map(|finding| Some((finding, finding.saved.as_deref()?)))
    {
        let file = File {
            version: VERSION,
            rule: finding.rule,
            message: finding.message.clone(),
            saved: saved.clone(),
        };
        let stem =
            format!("{}-{}", finding.rule.id, &files::digest(sources.fingerprint(finding))[..8]);
        let twins = names.iter().filter(|name| **name == stem).count();
        let path = folder.join(if twins == 0 {
            format!("{stem}.json")
        } else {
            format!("{stem}-{twins}.json")
        });
        let text = serde_json::to_string(&file).expect("a schedule has no map") + "\n";
        files::replace(&path, text.as_bytes()).map_err(|cause| fail(&path, cause))?;
        eprintln!("saved {}", crate::wording::printable(&paths::for_display(&path)));
        names.push(stem);
    }
    Ok(())
}
