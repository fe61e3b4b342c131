//! Runs a subcommand, and gives its exit code.

mod build;
mod check;
mod cover;
mod doctor;
mod dump;
mod enforce;
mod explore;
mod manual;
mod run;
mod scan;
mod why;
mod workload;

use std::io::{self, Write};
use std::path::Path;

use workload::Workload;

use crate::cli::{
    Cargo, Check, Command, Cover, Dump, Explore, ExploreFlags, Input, Run, Scan, Stage, Why,
};
use crate::config;
use crate::engine::{self, Engine};
use crate::error::Error;
use crate::input::Request;

pub fn run(command: Command) -> Result<u8, Error> {
    match command {
        Command::Build { words } => build::run(&words),
        Command::Check(Check { paths, input, output }) => {
            configured(Request::Paths(&paths.paths), input, |request, input, engine| {
                check::run(request, input, engine, &output)
            })
        }
        Command::Run(Run { paths, enforce: Some(file), flags, input, .. }) => {
            enforce::run(paths.paths, &file, &flags, input)
        }
        Command::Cover(Cover { paths, flags, input }) => cover::run(&paths.paths, &flags, input),
        Command::Run(Run { paths, replay, flags, input, output, .. }) => {
            run::paths(paths.paths, replay.as_deref(), &flags, input, &output)
        }
        Command::Explore(Explore { paths, flags, input, output }) => {
            explore::run(Request::Paths(&paths.paths), &flags, input, &output)
        }
        Command::Why(Why { place, paths, input }) => {
            configured(Request::Paths(&paths.paths), input, |request, input, engine| {
                why::run(&Workload::open(request, input, engine)?, &place)
            })
        }
        Command::Dump(Dump { stage: Stage::Ir | Stage::Smt, dot: true, .. }) => {
            Err(Error::NotAGraph)
        }
        Command::Dump(Dump { stage, paths, input, dot }) => {
            configured(Request::Paths(&paths.paths), input, |request, input, engine| {
                dump::run(&Workload::open(request, input, engine)?, stage, dot)
            })
        }
        Command::Cargo(flags) => cargo(*flags),
        Command::Scan(Scan { flags, input, output }) => configured(
            Request::Paths(std::slice::from_ref(&flags.folder)),
            input,
            |_, input, engine| scan::run(&flags, input, engine, &output),
        ),
        Command::Merge(merge) => scan::merge(merge),
        Command::CheckWorker => Ok(crate::scan::isolated::serve().map_or(crate::FAILURE, |()| 0)),
        Command::Explain { rule } => manual::explain(rule.as_deref()).map(|()| 0),
        Command::Completions { shell } => manual::completions(shell).map(|()| 0),
        Command::Man { output } => manual::man(output.as_deref()).map(|()| 0),
        Command::Doctor => doctor::run(),
        Command::Reaper => {
            crate::children::reap();
            Ok(0)
        }
        Command::LiftWorker => Ok(crate::input::worker::serve().map_or(crate::FAILURE, |()| 0)),
    }
}

fn cargo(flags: Cargo) -> Result<u8, Error> {
    let Cargo { input, output, why, dump, replay, run, explore, run_flags, selection } = flags;
    let request = Request::Cargo(&selection);
    if run {
        return run::cargo(&selection, replay.as_deref(), &run_flags, input, &output);
    }
    if explore || replay.is_some() {
        let runs = run_flags.runs.map(usize::from);
        return explore::run(
            request,
            &ExploreFlags { replay, runs, ..ExploreFlags::default() },
            input,
            &output,
        );
    }
    configured(request, input, |request, input, engine| match (why, dump) {
        (Some(place), _) => why::run(&Workload::open(request, input, engine)?, &place),
        (_, Some(stage)) => dump::run(&Workload::open(request, input, engine)?, stage, false),
        _ => check::run(request, input, engine, &output),
    })
}

/// Reads the configuration, and does the work in a pool of threads.
fn configured(
    request: Request<'_>,
    mut input: Input,
    work: impl FnOnce(&Request<'_>, &Input, &Engine) -> Result<u8, Error> + Send,
) -> Result<u8, Error> {
    configure(&request, &mut input)?;
    in_pool(request, &input, work)
}

fn configure(request: &Request<'_>, input: &mut Input) -> Result<(), Error> {
    let project = match request {
        Request::Paths(paths) => {
            paths.first().map(AsRef::as_ref).filter(|path: &&Path| path.is_dir())
        }
        Request::Cargo(selection) => selection.manifest_path.as_deref().and_then(Path::parent),
    };
    Ok(config::apply(input, &Path::new(".").join(project.unwrap_or(Path::new(""))))?)
}

fn in_pool(
    request: Request<'_>,
    input: &Input,
    work: impl FnOnce(&Request<'_>, &Input, &Engine) -> Result<u8, Error> + Send,
) -> Result<u8, Error> {
    let engine = Engine::new(input)?;
    let code =
        engine::pool(input.jobs.map_or(0, usize::from))?.install(|| work(&request, input, &engine));
    engine.cache.trim(input.caching.cache_size.0);
    code
}

/// A reader that has seen enough, as `head` does, is no error.
fn print(text: &str) -> Result<(), Error> {
    let mut out = io::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::Output { path: "standard output".to_owned(), cause })
        }
        _ => Ok(()),
    }
}
