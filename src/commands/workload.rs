//! Loads the input, and analyses each of its programs.

use canary_checkers::{Confidence, Focus, Options, Outcome, Trace};
use canary_flow::Analysis;
use canary_ir::Program;
use canary_models::Models;
use rayon::prelude::*;

use crate::cli::Input;
use crate::error::{self, Error};
use crate::input::{self, Linked, Loaded, Request, Start};

use crate::progress::Progress;
use crate::text::{count, some_of};

pub struct Workload<'a> {
    pub input: &'a Input,
    models: Models,
    progress: Progress,
    pub loaded: Loaded,
    /// One for each program, if the user has said how a library is called.
    harnesses: Vec<Program>,
}

impl<'a> Workload<'a> {
    /// Shows what failed to load. That is an error only if nothing is left to check.
    pub fn open(request: &Request<'_>, input: &'a Input) -> Result<Self, Error> {
        let progress = Progress::new(input.verbose);
        let models = input::load_models(&input.models)?;
        let mut loaded = input::load(request, input, &models, &progress)?;
        progress.detail(format!("lifted {}", count(loaded.units.len(), "unit")));
        loaded.failures.iter().for_each(error::show);
        if loaded.units.iter().all(|unit| unit.program.functions().next().is_none()) {
            return Err(Error::NoCode);
        }
        let harnesses = harnesses(input, &loaded)?;
        if harnesses.is_empty() && loaded.starts().is_empty() {
            return Err(Error::NoMain);
        }
        let unlinked = loaded.unlinked().into_iter().filter(|path| !input.excluded.has(path));
        let unlinked = some_of(unlinked.map(crate::paths::for_display));
        if harnesses.is_empty() && !unlinked.is_empty() {
            loaded.warnings.push(format!(
                "in no executable, and so not checked: {unlinked}; --entry checks a library"
            ));
        }
        Ok(Self { input, models, progress, loaded, harnesses })
    }

    /// Whether a unit that failed to load makes the run fail.
    pub fn has_failed(&self) -> bool {
        !self.loaded.failures.is_empty() && !self.input.keep_going
    }

    /// The results are in the order of the programs.
    pub fn each_program<T: Send>(&self, work: impl Fn(&Linked) -> T + Sync) -> Vec<T> {
        let mut starts = match &self.harnesses[..] {
            [] => self.loaded.starts(),
            harnesses => harnesses.iter().flat_map(|each| self.loaded.start_of(each)).collect(),
        };
        starts.retain(|start| !start.file().is_some_and(|file| self.input.excluded.has(file)));
        let run = |start: &Start<'_>| {
            let linked = self.loaded.link(start, &self.models);
            let size = count(linked.program.instruction_count(), "instruction");
            self.progress
                .detail(format!("linked {size} from `{}`", linked.program.name(linked.main)));
            work(&linked)
        };
        starts.par_iter().with_max_len(1).map(run).collect()
    }

    pub fn analyse<'p>(&'p self, linked: &'p Linked) -> Analysis<'p> {
        let _spinner = self.progress.bar("Analysing", 1);
        let analysis = Analysis::new(&linked.program, &self.models, linked.main);
        let to = &analysis.pointers.to;
        let largest = analysis.summaries.components.iter().map(Vec::len).max().unwrap_or(0);
        self.progress.detail(format!(
            "summarised {} instances, at most {largest} in one cycle, with {} objects and {} classes of threads",
            to.instances.len(),
            to.objects.len(),
            to.classes.len(),
        ));
        analysis
    }

    pub fn check(&self, program: &Linked, trace: Option<Trace>) -> Outcome {
        self.run(program, trace, None)
    }

    pub fn explain(&self, program: &Linked, focus: &Focus) -> Outcome {
        self.run(program, None, Some(focus))
    }

    fn run(&self, program: &Linked, trace: Option<Trace>, focus: Option<&Focus>) -> Outcome {
        let (input, rules) = (self.input, self.input.rules());
        let wants_possible = input.lowest_confidence() == Confidence::Possible || focus.is_some();
        let options =
            Options { rules: &rules, wants_possible, budgets: input.budgets, trace, focus };
        let outcome =
            canary_checkers::check(&self.analyse(program), &options, &self.progress.stages());
        self.progress.detail(format!("{:?}", outcome.tally));
        outcome
    }
}

fn harnesses(input: &Input, loaded: &Loaded) -> Result<Vec<Program>, Error> {
    let mut groups: Vec<Vec<&str>> =
        input.concurrent.iter().map(|list| list.split(',').map(str::trim).collect()).collect();
    if groups.is_empty() && !input.entries.is_empty() && input.entries != ["main"] {
        groups.push(Vec::new());
    }
    groups.iter().map(|group| input::harness::build(loaded, &input.entries, group)).collect()
}
