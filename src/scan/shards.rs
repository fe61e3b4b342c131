//! Joins the results of shards. A shard has a share of the projects, of the programs of one, or of the searches of one program.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use canary_checkers::rules::Rule;
use canary_checkers::{Confidence, Share};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::cache::ANALYSER;
use crate::cli::Shard;
use crate::error::Error;
use crate::input::{Cause, Failure};
use crate::results::{Checked, Results};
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

    pub fn share(self) -> Share {
        Share { index: self.index - 1, count: self.count }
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
        results.programs = join_programs(results.programs);
        all.absorb(results);
    }
    Ok(all)
}

/// One for each program, in order. The shares of a program are in the order of their shards.
fn join_programs(shares: Vec<Checked>) -> Vec<Checked> {
    let mut programs = BTreeMap::<usize, Vec<Checked>>::new();
    shares.into_iter().for_each(|share| programs.entry(share.index).or_default().push(share));
    let join = |mut shares: Vec<Checked>| {
        let first = shares.remove(0);
        let others: Result<Vec<_>, _> = shares.into_iter().map(|share| share.outcome).collect();
        Checked { outcome: first.outcome.and_then(|outcome| Ok(outcome.join(others?))), ..first }
    };
    programs.into_values().map(join).collect()
}
