//! `canary scan` and `canary merge`.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::slice;

use canary_checkers::Share;
use rayon::prelude::*;

use super::check::{publish, vet_output};
use super::workload::Workload;
use crate::cache::{ANALYSER, Key};
use crate::cli::{Format, Input, Merge, Output, ScanFlags, Shard};
use crate::engine::Engine;
use crate::error::{self, Error};
use crate::input::{Base, Cause, Request};
use crate::results::Results;
use crate::scan::projects::{self, Project, ProjectKind};
use crate::scan::shards::{self, Part};
use crate::scan::{isolated, slurm};
use crate::triage::{Recheck, Triage};
use crate::{config, files, paths};

#[derive(Clone, Copy)]
struct Scanner<'a> {
    flags: &'a ScanFlags,
    input: &'a Input,
    engine: &'a Engine,
    triage: &'a Triage<'a>,
    /// The revision whose code is read in place of today's.
    base: Option<&'a Base<'a>>,
}

pub fn run(
    flags: &ScanFlags,
    input: &Input,
    engine: &Engine,
    output: &Output,
) -> Result<u8, Error> {
    if flags.shard.is_some() && matches!(output.format, Some(Format::Human | Format::Html)) {
        return Err(Error::Merge(
            "the report of a shard has to be json or sarif, for `canary merge` to read".to_owned(),
        ));
    }
    std::fs::read_dir(&flags.folder).map_err(|error| Cause::from(error).at(&flags.folder))?;
    let mut triage = Triage::prepare(input, output)?;
    triage.policy.is_partial = flags.shard.is_some();
    let projects = projects::find(&flags.folder, &input.excluded);
    if projects.is_empty() {
        return Err(Error::NoProject(paths::for_display(&flags.folder)));
    }
    let loose = projects.iter().flat_map(|project| {
        if let ProjectKind::Loose(files) = &project.kind { &files[..] } else { &[] }
    });
    vet_output(input, output, projects.iter().map(|project| &project.path).chain(loose))?;
    let scanner = Scanner { flags, input, engine, triage: &triage, base: None };
    let parts = match (flags.shard, flags.slurm.map(|count| slurm::task().ok_or(count))) {
        (_, Some(Ok((shard, path)))) => {
            let text = serde_json::json!({ "shard": scanner.part(&projects, shard) }).to_string();
            let written = files::replace(&path, text.as_bytes());
            return written
                .map(|()| 0)
                .map_err(|cause| Error::Output { path: paths::for_display(&path), cause });
        }
        (_, Some(Err(count))) => slurm::run(count, input.jobs)?,
        (Some(shard), _) => {
            let part = scanner.part(&projects, shard);
            let (carried, mut results) = (serde_json::json!(part), Results::default());
            part.results.into_values().for_each(|each| results.absorb(each));
            return publish(&results, &triage, None, Some(carried), output, input.keep_going);
        }
        _ => vec![scanner.part(&projects, Shard::ALL)],
    };
    let results = shards::join(parts)?;
    if flags.slurm.is_some() {
        results.all_errors().for_each(error::show);
    }
    let recheck = |base: &Base<'_>| {
        shards::join(vec![Scanner { base: Some(base), ..scanner }.part(&projects, Shard::ALL)])
    };
    // What takes a cluster is not done again here.
    let recheck = flags.slurm.is_none().then_some(&recheck as Recheck<'_>);
    publish_whole(&results, &triage, recheck, output, input.keep_going)
}

pub fn merge(flags: Merge) -> Result<u8, Error> {
    let mut input = Input { config: flags.config, ..Input::default() };
    config::apply(&mut input, Path::new("."))?;
    vet_output(&input, &flags.output, flags.reports.iter())?;
    let mut triage = Triage::prepare(&input, &flags.output)?;
    let parts = flags.reports.iter().map(|path| Part::read(path)).collect::<Result<Vec<_>, _>>()?;
    (triage.policy.rules, triage.policy.lowest) = (parts[0].rules.clone(), parts[0].lowest);
    let results = shards::join(parts)?;
    if !results.own_files.is_empty()
        && !results.own_files.iter().any(|file| {
            paths::relative(Path::new(file), &paths::repository_root()).is_some()
                && Path::new(file).is_file()
        })
    {
        error::warn(
            &"the sources are not here, so fingerprints and suppressions are off; merge in a checkout",
        );
    }
    results.all_errors().for_each(error::show);
    publish_whole(&results, &triage, None, &flags.output, flags.keep_going)
}

fn publish_whole(
    results: &Results,
    triage: &Triage<'_>,
    recheck: Option<Recheck<'_>>,
    output: &Output,
    keep_going: bool,
) -> Result<u8, Error> {
    let code = publish(results, triage, recheck, None, output, keep_going)?;
    if results.programs.is_empty() { Err(Error::NoCode) } else { Ok(code) }
}

impl Scanner<'_> {
    fn part(&self, projects: &[Project], shard: Shard) -> Part {
        let (root, mut results) = (paths::repository_root(), BTreeMap::new());
        let own: Vec<_> = (0..projects.len())
            .filter_map(|index| Some((index, shard.share().of(index, projects.len())?)))
            .collect();
        // Only so many projects are in memory at once.
        for some in own.chunks(rayon::current_num_threads()) {
            results.par_extend(
                some.par_iter()
                    .map(|&(index, share)| (index, self.project(&projects[index], share))),
            );
        }
        let names =
            Vec::from_iter(projects.iter().map(|project| paths::for_display(&project.path)));
        let (policy, input) = (&self.triage.policy, self.input);
        // Each shard may have a checkout of its own.
        let portable =
            |word: &OsString| word.to_string_lossy().replace(&*root.to_string_lossy(), "");
        Part {
            release: ANALYSER.to_owned(),
            scan: Key::of(&(
                names,
                &self.engine.settings,
                policy.lowest,
                &input.entries,
                &input.concurrent,
                &input.excluded.patterns,
                Vec::from_iter(input.compiler_arguments.iter().map(portable)),
            ))
            .text()
            .to_owned(),
            rules: policy.rules.clone(),
            lowest: policy.lowest,
            root: root.to_string_lossy().into_owned(),
            shard,
            results,
        }
    }

    fn project(&self, project: &Project, share: Share) -> Results {
        let name = paths::for_display(&project.path);
        let checked = catch_unwind(AssertUnwindSafe(|| self.programs(project, share)));
        let mut results = checked.unwrap_or(Err(Error::Internal)).unwrap_or_else(|error| {
            let text = if let Error::Input(failure) = error {
                failure.to_string()
            } else {
                format!("{name}: {error}")
            };
            if self.base.is_none() {
                error::show(&text);
            }
            Results { errors: vec![text], ..Results::default() }
        });
        if let ProjectKind::Loose(_) = project.kind {
            results.warnings.push(format!("no build names the sources in {name}, so they were checked together and without flags"));
        }
        // The shard with the first program speaks for the project.
        if !share.is_first() {
            (results.units, results.errors, results.warnings) = Default::default();
        }
        results
    }

    fn programs(&self, project: &Project, share: Share) -> Result<Results, Error> {
        let request = match &project.kind {
            ProjectKind::Build => Request::Paths(slice::from_ref(&project.path)),
            ProjectKind::Cargo(selection) => Request::Cargo(selection),
            ProjectKind::Loose(files) => Request::Paths(files),
        };
        let workload = Workload::load(&request, self.input, self.engine, self.base)?;
        let programs = workload.starts().len();
        let threads = (rayon::current_num_threads() / programs.div_ceil(share.count).max(1)).max(1);
        let check =
            |linked: &_, share| isolated::check(self.engine, (linked, share), threads, self.flags);
        let share_of = |index| match share.of(index, programs)? {
            own if self.engine.is_static() => Some(own),
            own => own.is_first().then_some(Share::ALL),
        };
        let mut results = workload.results(self.triage, share_of, check);
        if programs == 0 && results.errors.is_empty() {
            results
                .warnings
                .push(format!("{} has no program to check", paths::for_display(&project.path)));
        }
        Ok(results)
    }
}
