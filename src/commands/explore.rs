//! `canary explore`.

use std::path::Path;

use canary_checkers::rules::ALL;
use canary_checkers::{Entry, Replayed, functions_named};

use super::check::{open, publish, vet_output};
use super::workload::Workload;
use crate::cli::{ExploreFlags, Format, Input, Output};
use crate::engine::Engine;
use crate::error::Error;
use crate::input::{Base, Request};
use crate::results::{Checked, Results};
use crate::schedules;
use crate::wording::printable;
use crate::{paths, report};

pub fn run(
    request: Request<'_>,
    flags: &ExploreFlags,
    mut input: Input,
    output: &Output,
) -> Result<u8, Error> {
    let replayed = flags.replay.as_deref().map(schedules::open).transpose()?;
    input.running.is_search = true;
    input.running.strategy = flags.schedules.into();
    (input.running.from, input.running.targets) = (flags.from.clone(), flags.targets.clone());
    if let Some(file) = &replayed {
        (input.running.from, input.arguments) =
            (file.saved.from.clone(), file.saved.arguments.clone());
        if input.rules.is_empty() {
            input.rules.push(file.rule.id.to_owned());
        }
    }
    super::configure(&request, &mut input)?;
    fill_in(&mut input, flags);
    vet_output(&input, output, flags.replay.iter())?;
    super::in_pool(request, &input, |request, input, engine| {
        match flags.replay.as_deref().zip(replayed) {
            Some((path, file)) => replay(request, input, engine, output, path, &file),
            None => search(request, input, engine, output),
        }
    })
}

fn fill_in(input: &mut Input, flags: &ExploreFlags) {
    input.budgets.runs = flags.runs.unwrap_or(input.budgets.runs);
    input.budgets.run_steps = flags.run_steps.unwrap_or(input.budgets.run_steps);
    let runnable = ALL
        .iter()
        .filter(|rule| rule.can_be_run() && (input.rules.is_empty() || input.names(rule)));
    let rules = Vec::from_iter(runnable.map(|rule| rule.id.to_owned()));
    if !rules.is_empty() {
        input.rules = rules;
    }
}

/// Which programs have all the functions that threads are to start in.
fn with_functions(workload: &Workload<'_>, input: &Input) -> Result<Vec<bool>, Error> {
    let (from, targets) = (&input.running.from, &input.running.targets);
    let has = |program: &canary_ir::Program, name: &String| {
        let is_start = |symbol| !from.contains(name) || program.function(symbol).is_some();
        functions_named(program, name).into_iter().any(is_start)
    };
    let names = Vec::from_iter(from.iter().chain(targets));
    if names.is_empty() {
        return Ok(vec![true; workload.starts().len()]);
    }
    let found = workload
        .each_program(|linked| Vec::from_iter(names.iter().map(|name| has(&linked.program, name))));
    if let Some(index) = (0..names.len()).find(|&index| found.iter().all(|each| !each[index])) {
        return Err(Error::NotReached(names[index].clone()));
    }
    let wanted = Vec::from_iter(found.iter().map(|each| each[..from.len()].iter().all(|&has| has)));
    if wanted.contains(&true) {
        Ok(wanted)
    } else {
        Err(Error::NotReached(from.join("` together with `")))
    }
}

fn search(
    request: &Request<'_>,
    input: &Input,
    engine: &Engine,
    output: &Output,
) -> Result<u8, Error> {
    if let Some(rule) = input.rules().into_iter().find(|rule| !rule.can_be_run()) {
        return Err(Error::NotRun { command: "explore", rule: rule.id });
    }
    let (triage, workload) = open(request, input, engine, output)?;
    let explore = |workload: Workload<'_>| {
        let wanted = with_functions(&workload, input)?;
        Ok(workload.results(
            &triage,
            |index| wanted[index].then_some(canary_checkers::Share::ALL),
            |linked, _| Ok(engine.run(linked, None, None)),
        ))
    };
    let recheck = |base: &Base<'_>| explore(Workload::load(request, input, engine, Some(base))?);
    publish(&explore(workload)?, &triage, Some(&recheck), None, output, input.keep_going)
}

fn replay(
    request: &Request<'_>,
    input: &Input,
    engine: &Engine,
    output: &Output,
    path: &Path,
    file: &schedules::File,
) -> Result<u8, Error> {
    let (triage, workload) = open(request, input, engine, output)?;
    let (wanted, Entry { function, file: source }) =
        (with_functions(&workload, input)?, &file.saved.program);
    let replays = workload.each_program(|linked| {
        let is_meant =
            wanted.len() == 1 || Entry::of(&linked.program, linked.main) == file.saved.program;
        is_meant.then(|| engine.with_runner(linked, |runner| runner.replay(&file.saved.run)))
    });
    let misfit = |why: String| Error::Misfit { path: paths::for_display(path), why };
    let replayed = replays
        .into_iter()
        .flatten()
        .min_by_key(|each| (each.outcome.findings.is_empty(), each.misfit.is_some()));
    let replayed = replayed.ok_or_else(|| {
        misfit(format!(
            "no program starts at `{function}` in {}",
            source.as_deref().unwrap_or("any file")
        ))
    })?;
    if output.output.is_some() || output.format.is_none_or(|format| format == Format::Human) {
        super::print(&printable(&listing(&replayed)))?;
    }
    match replayed.misfit {
        _ if !replayed.outcome.findings.is_empty() => {}
        Some(_) if replayed.is_out_of_steps => {
            return Err(misfit(
                "the run takes more steps than the budget `confirm-steps`".to_owned(),
            ));
        }
        Some(turn) => {
            return Err(misfit(format!(
                "the thread of turn {turn} cannot run there; the code or its flags may have changed"
            )));
        }
        None => {}
    }
    let checked = Checked::alone(replayed.outcome);
    publish(
        &Results::new(&workload.loaded, vec![checked]),
        &triage,
        None,
        None,
        output,
        input.keep_going,
    )
}

fn listing(replayed: &Replayed) -> String {
    let widest = replayed.threads.iter().map(|name| name.chars().count()).max().unwrap_or(0);
    let lines = replayed.steps.iter().zip(1..).map(|(step, number)| {
        format!(
            "{number:>5}. {:widest$}  {} ({})\n",
            replayed.threads[step.thread],
            step.action,
            report::place(step.frame())
        )
    });
    format!("Replaying:\n{}\n", String::from_iter(lines))
}
