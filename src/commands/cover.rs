//! `canary cover`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use canary_checkers::rules::ALL;
use canary_checkers::{Covered, Entry, is_system_file};
use canary_ir::Language;

use super::check::{open, publish, vet_output};
use super::run::{refuse_entries, texts};
use super::workload::Workload;
use crate::cli::{CoverFlags, Input, Output};
use crate::covers::{File, Source, VERSION};
use crate::engine::Engine;
use crate::error::Error;
use crate::input::{Linked, Request, Start, description};
use crate::results::{Checked, Results};
use crate::wording::{count, some_of};
use crate::{files, paths};

pub fn run(paths: &[PathBuf], flags: &CoverFlags, mut input: Input) -> Result<u8, Error> {
    refuse_entries(&input, "cover")?;
    let (request, has_rules) = (Request::Paths(paths), !input.rules.is_empty());
    super::configure(&request, &mut input)?;
    // The entries and the rules of the configuration are for `check`.
    (input.entries, input.concurrent, input.is_native) = (Vec::new(), Vec::new(), true);
    if let Some(rule) = ALL.iter().find(|rule| {
        has_rules && !rule.can_be_run() && input.rules.iter().any(|name| name == rule.id)
    }) {
        return Err(Error::NotRun { command: "cover", rule: rule.id });
    }
    let is_chosen = |rule: &&&canary_checkers::rules::Rule| {
        if has_rules { input.names(rule) } else { rule.is_default || rule.id == "deadlock" }
    };
    let chosen = ALL.iter().filter(is_chosen).filter(|rule| rule.can_be_run()).map(|rule| rule.id);
    input.rules = chosen.chain(["data-race"]).map(str::to_owned).collect();
    input.budgets.runs = flags.runs.unwrap_or(input.budgets.runs);
    input.budgets.run_steps = flags.run_steps.unwrap_or(input.budgets.run_steps);
    super::in_pool(request, &input, |_, input, engine| cover(paths, flags, input, engine))
}

fn cover(
    given: &[PathBuf],
    flags: &CoverFlags,
    input: &Input,
    engine: &Engine,
) -> Result<u8, Error> {
    let output = Output {
        format: flags.format,
        save_schedules: flags.save_schedules.clone(),
        exit_zero: flags.exit_zero,
        ..Output::default()
    };
    let (triage, workload) = open(&Request::Paths(given), input, engine, &output)?;
    let described = given.iter().filter_map(|path| description(path).ok());
    let read = Vec::from_iter(
        described
            .chain(given.iter().cloned())
            .chain(workload.loaded.source_files().map(PathBuf::from)),
    );
    vet_output(
        input,
        &Output { output: Some(flags.output.clone()), ..Output::default() },
        read.iter(),
    )?;
    // Schedules of a part of the program would be of no use.
    if workload.has_failed() {
        return Ok(crate::FAILURE);
    }
    let linked = link_one(&workload, flags.program.as_deref())?;
    let covered = engine.with_runner(&linked, |runner| runner.cover(flags.threads.into()));
    let (notes, warnings) = (notes(&covered, flags), warnings(&covered));
    let Covered { set, outcome, gaps, remaining, .. } = covered;
    let file = File {
        version: VERSION,
        program: Entry::of(&linked.program, linked.main),
        paths: texts(given),
        compiler_arguments: texts(&input.compiler_arguments),
        sources: sources(&linked),
        threads: flags.threads,
        complete: gaps.is_empty(),
        gaps,
        faults: remaining,
        set,
    };
    files::replace(&flags.output, file.text().as_bytes())
        .map_err(|cause| Error::Schedule { path: paths::for_display(&flags.output), cause })?;
    let mut results =
        Results { notes, ..Results::new(&workload.loaded, vec![Checked::alone(outcome)]) };
    results.warnings.extend(warnings);
    publish(&results, &triage, None, None, &output, input.keep_going)
}

fn link_one(workload: &Workload<'_>, wanted: Option<&Path>) -> Result<Linked, Error> {
    let starts = workload.starts();
    let is_wanted = |start: &&Start<'_>| {
        wanted.is_none_or(|end| {
            start.file().is_some_and(|file| file.ends_with(end) || file == paths::absolute(end))
        })
    };
    let [start] = Vec::from_iter(starts.iter().filter(is_wanted))[..] else {
        return Err(Error::WhichProgram(some_of(
            starts.iter().filter_map(Start::file).map(paths::for_display),
        )));
    };
    let linked = workload.link(start);
    let has_rust =
        linked.program.functions().any(|(_, function)| function.language == Language::Rust);
    if has_rust { Err(Error::CoverOfRust) } else { Ok(linked) }
}

/// The user's files that have code of the program.
fn sources(Linked { program, .. }: &Linked) -> BTreeSet<Source> {
    let locations = program
        .functions()
        .filter_map(|(_, function)| function.location)
        .map(|at| &program.locations[at]);
    let files = BTreeSet::from_iter(
        locations.filter(|at| !at.is_library).map(|at| program.strings[at.file].as_str()),
    );
    files.into_iter().filter(|file| !is_system_file(file)).filter_map(Source::of).collect()
}

fn notes(covered: &Covered, flags: &CoverFlags) -> Vec<String> {
    let Covered { set, followed, unreached_deadlocks, .. } = covered;
    let (schedules, runs) = (set.schedules().count(), count(covered.outcome.tally.runs, "run"));
    let whole = match (covered.gaps.is_empty(), covered.passes_bound) {
        (true, false) => ", and the set is complete".to_owned(),
        (true, true) => format!(
            ", and the set is complete for inputs that start up to {} at once",
            count(flags.threads.into(), "thread")
        ),
        (false, _) => String::new(),
    };
    let mut notes = vec![
        format!(
            "{} has {} in {}{whole}",
            paths::for_display(&flags.output),
            count(schedules, "schedule"),
            count(set.epochs.len(), "epoch")
        ),
        format!(
            "{runs} from the start of the program followed and checked {followed} of the {schedules}"
        ),
    ];
    if covered.is_check_cut {
        notes[1] += "; --runs and --run-steps allow more";
    }
    if let Some(place) = &covered.unchecked {
        notes[1] += &format!("; the executor cannot go past {place}");
    }
    if *unreached_deadlocks > 0 {
        notes.push(format!(
            "{} that no run has got to, and that may be impossible, would end in a deadlock; an enforced run stops there with an error",
            count(*unreached_deadlocks, "schedule")
        ));
    }
    notes.extend(
        covered
            .replaced
            .iter()
            .map(|fault| format!("replaced by a schedule that does not have this fault: {fault}")),
    );
    notes
}

fn warnings(covered: &Covered) -> Vec<String> {
    let gaps = (!covered.gaps.is_empty())
        .then(|| format!("the set is not complete: {}", covered.gaps.join("; ")));
    let faults = covered
        .remaining
        .iter()
        .map(|fault| format!("no schedule was found that does not have this fault: {fault}"));
    gaps.into_iter().chain(faults).collect()
}
