//! Deals the programs of a scan out to shards, and joins their results.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use canary_checkers::Confidence;
use canary_checkers::rules::Rule;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::cache::ANALYSER;
use crate::cli::Shard;
use crate::error::Error;
use crate::input::{Cause, Failure};
use crate::results::Results;
use crate::{paths, text};

/// What a shard's report carries for `canary merge`.
#[derive(Serialize, Deserialize)]
pub struct Part {
    /// The release that wrote it, which alone can read the rest.
    pub release: String,
    pub shard: Shard,
    /// A digest of the list of projects and of the settings.
    pub scan: String,
    pub rules: Vec<&'static Rule>,
    pub lowest: Confidence,
    pub root: String,
    /// By the index of the project.
    pub results: BTreeMap<usize, Results>,
}

impl Shard {
    pub const ALL: Self = Self { index: 1, count: 1 };

    /// Which of a project's programs are this shard's: those at the first number, in steps of the
    /// second. Only where there are more shards than projects do several compile one project.
    pub fn share(self, project: usize, projects: usize) -> Option<(usize, usize)> {
        let shard = self.index - 1;
        match self.count <= projects {
            true => (project % self.count == shard).then_some((0, 1)),
            false => (shard % projects == project)
                .then(|| (shard / projects, (self.count - project).div_ceil(projects))),
        }
    }
}

impl Part {
    pub fn read(path: &Path) -> Result<Self, Failure> {
        let parse = |text: String| {
            let mut report: Value =
                serde_json::from_str(&text).map_err(|error| error.to_string())?;
            let place =
                if report.get("runs").is_some() { "/runs/0/properties/shard" } else { "/shard" };
            let part = report
                .pointer_mut(place)
                .ok_or("it was not written by `canary scan --shard`")?
                .take();
            if part["release"] != ANALYSER {
                return Err("another release of canary wrote it; merge it with that one".to_owned());
            }
            let mut part: Self = serde_json::from_value(part).map_err(|error| error.to_string())?;
            let programs = part.results.values_mut().flat_map(|results| &mut results.programs);
            let is_whole =
                programs.flat_map(|each| each.findings()).all(|finding| finding.is_well_formed());
            if is_whole && part.shard.is_valid() {
                Ok(part)
            } else {
                Err("it is damaged".to_owned())
            }
        };
        text::read(path)
            .map_err(Cause::from)
            .and_then(|text| parse(text).map_err(Cause::Shard))
            .map_err(|cause| cause.at(path))
    }
}

/// There is at least one part. The results are those that one scan would have had.
pub fn join(mut parts: Vec<Part>) -> Result<Results, Error> {
    parts.sort_by_key(|part| part.shard.index);
    let (count, scan) = (parts[0].shard.count, parts[0].scan.clone());
    if parts.iter().any(|part| part.shard.count != count || part.scan != scan) {
        return Err(Error::Merge(
            "the reports are of different scans: their projects, flags or numbers of shards differ"
                .to_owned(),
        ));
    }
    if let Some(twice) = parts.windows(2).find(|pair| pair[0].shard.index == pair[1].shard.index) {
        return Err(Error::Merge(format!("shard {}/{count} is given twice", twice[0].shard.index)));
    }
    if parts.len() < count {
        let missing = (1..=count)
            .filter(|index| parts.binary_search_by_key(index, |part| part.shard.index).is_err());
        return Err(Error::Merge(format!(
            "these shards are missing: {}",
            crate::wording::some_of(missing.map(|index| format!("{index}/{count}")))
        )));
    }
    let (root, mut projects) = (paths::repository_root(), BTreeMap::<usize, Results>::new());
    for part in parts {
        for (project, mut results) in part.results {
            results.relocate(&PathBuf::from(&part.root), &root);
            projects.entry(project).or_default().absorb(results);
        }
    }
    let mut all = Results::default();
    for mut results in projects.into_values() {
        results.programs.sort_by_key(|program| program.index);
        all.absorb(results);
    }
    Ok(all)
}
