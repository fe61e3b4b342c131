//! Checks one linked program, or recalls what that gave before.

use std::path::{Path, PathBuf};

use canary_checkers::rules::Rule;
use canary_checkers::{
    Budgets, Focus, Options, Outcome, Recipe, Runner, Running, Share, Tally, Trace,
};
use canary_models::Models;
use canary_pointers::code::Code;
use canary_threads::Analysis;
use rayon::{ThreadPool, ThreadPoolBuildError, ThreadPoolBuilder};
use serde::{Deserialize, Serialize};

use crate::cache::lines::{self, Lines};
use crate::cache::{ANALYSER, Cache, Key};
use crate::cli::Input;
use crate::input::{self, Failure, Linked};
use crate::progress::Progress;
use crate::{paths, results};

/// The analysis recurses as deep as a program's calls and merges go. Only what is used is resident.
const STACK_BYTES: usize = 1 << 30;

/// All that an outcome depends on, besides the program and the product.
#[derive(Clone, Serialize, Deserialize)]
pub struct Settings {
    rules: Vec<&'static Rule>,
    budgets: Budgets,
    running: Running,
    /// The text of the user's models.
    pub models: Vec<String>,
}

impl Settings {
    pub fn rules(&self) -> &[&'static Rule] {
        &self.rules
    }
}

pub struct Engine {
    pub settings: Settings,
    pub models: Models,
    pub cache: Cache,
    pub progress: Progress,
}

/// With zero threads, it has one for each core.
pub fn pool(threads: usize) -> Result<ThreadPool, ThreadPoolBuildError> {
    ThreadPoolBuilder::new().num_threads(threads).stack_size(STACK_BYTES).build()
}

impl Engine {
    pub fn new(input: &Input) -> Result<Self, Failure> {
        let (progress, (models, texts)) =
            (Progress::new(input.verbose), input::load_models(&input.models)?);
        let settings = Settings {
            rules: input.rules(),
            budgets: input.budgets,
            running: Running {
                confirms: input.confirm,
                arguments: input.arguments.clone(),
                ..input.running.clone()
            },
            models: texts,
        };
        Ok(Self { settings, models, cache: Cache::new(&input.caching), progress })
    }

    pub fn analyse<'p>(&'p self, linked: &'p Linked) -> Analysis<'p> {
        let _spinner = self.progress.bar("Analysing", 1);
        let analysis = Analysis::new(&linked.program, &self.models, linked.main);
        let to = &analysis.pointers.to;
        let largest = analysis.summaries.components.iter().map(Vec::len).max().unwrap_or(0);
        self.progress.detail(format!(
            "summarised {} clones, at most {largest} in one cycle, with {} objects and {} abstract threads",
            to.clones.len(),
            to.objects.len(),
            to.abstract_threads.len(),
        ));
        analysis
    }

    fn options(&self) -> Options<'_> {
        let Settings { rules, budgets, running, .. } = &self.settings;
        let memory = self.cache.is_on().then_some(&self.cache as _);
        Options {
            rules,
            budgets: *budgets,
            memory,
            trace: None,
            focus: None,
            models: &self.models,
            running,
            share: Share::ALL,
        }
    }

    /// Whether the executor has no part. It needs all findings of a program, and so its searches are not dealt out.
    pub fn is_static(&self) -> bool {
        let Settings { rules, running, .. } = &self.settings;
        !running.confirms && !running.is_search && rules.iter().all(|rule| rule.is_static())
    }

    /// What runs by those of the recipes that suit the program meet.
    pub fn follow(&self, linked: &Linked, recipes: &[Recipe]) -> Outcome {
        let suited = Vec::from_iter(recipes.iter().filter(|recipe| recipe.suits(&linked.program)));
        if suited.is_empty() {
            return Outcome::default();
        }
        canary_checkers::follow(
            &self.analyse(linked),
            &self.options(),
            &self.progress.stages(),
            &suited,
        )
    }

    pub fn run(&self, program: &Linked, trace: Option<Trace>, focus: Option<&Focus>) -> Outcome {
        self.run_with(program, Options { trace, focus, ..self.options() })
    }

    pub fn run_share(&self, program: &Linked, share: Share) -> Outcome {
        self.run_with(program, Options { share, ..self.options() })
    }

    fn run_with(&self, program: &Linked, options: Options<'_>) -> Outcome {
        let outcome = match options.running.is_search {
            true => self.with_runner(program, |runner| runner.explore()),
            false => {
                canary_checkers::check(&self.analyse(program), &options, &self.progress.stages())
            }
        };
        let Tally {
            sources, paths, refuted_paths, likely_paths, possible_paths, cut_paths, ..
        } = outcome.tally;
        self.progress.detail(format!(
            "funnel: {sources} sources, {paths} with a path: {refuted_paths} refuted, {likely_paths} likely, {possible_paths} possible, {cut_paths} cut"
        ));
        self.progress.detail(format!("{:?}", outcome.tally));
        for symbol in &outcome.unreached_functions {
            self.progress.detail(format!("no run has reached `{symbol}`"));
        }
        outcome
    }

    pub fn with_runner<T>(&self, linked: &Linked, work: impl FnOnce(&Runner<'_>) -> T) -> T {
        let _spinner = self.progress.bar("Running", 1);
        let (Settings { rules, budgets, running, .. }, models) = (&self.settings, &self.models);
        work(&Runner {
            code: &Code::new(&linked.program, models),
            models,
            main: linked.main,
            rules,
            budgets: *budgets,
            running,
        })
    }

    /// The outcome of that program from the cache, or else what `check` gives.
    /// The executor saves lines in its schedules, and so only a static outcome outlives a move of code.
    pub fn recall_or<E>(
        &self,
        linked: &mut Linked,
        share: Share,
        check: impl FnOnce(&Linked) -> Result<Outcome, E>,
    ) -> Result<Outcome, E> {
        let lines = self.is_static().then(|| {
            lines::drop_from_assertions(&mut linked.program, &self.models);
            Lines::take_from(&mut linked.program)
        });
        let mut outcome = self.recall_exactly(linked, share, || check(linked));
        if let Some(lines) = lines {
            lines.restore_program(&mut linked.program);
            outcome.iter_mut().for_each(|outcome| lines.restore(outcome));
        }
        outcome
    }

    fn recall_exactly<E>(
        &self,
        linked: &Linked,
        share: Share,
        check: impl FnOnce() -> Result<Outcome, E>,
    ) -> Result<Outcome, E> {
        if !self.cache.is_on() {
            return check();
        }
        let root = paths::repository_root();
        let key = self.key(linked, share, &root);
        if let Some((old, mut outcome)) = self.cache.get::<(String, Outcome)>(&key) {
            outcome
                .all_findings()
                .for_each(|finding| results::relocate(finding, &PathBuf::from(&old), &root));
            self.progress.detail("the verdicts are from the cache");
            return Ok(outcome);
        }
        check().inspect(|outcome| self.cache.put(&key, &(root.to_string_lossy(), outcome)))
    }

    /// Linking has dropped what no thread reaches, so a change to that keeps the key.
    fn key(&self, Linked { program, main }: &Linked, share: Share, root: &Path) -> Key {
        let canary_ir::Program {
            symbols,
            layouts,
            locations,
            strings,
            constructors,
            destructors,
            interface: _,
        } = program;
        let strings = strings
            .values()
            .iter()
            .map(|text| Path::new(text).strip_prefix(root).map_err(|_| text));
        let code = (
            Key::of_each(symbols.values()),
            layouts,
            Key::of_each(locations.values()),
            strings.collect::<Vec<_>>(),
            constructors,
            destructors,
            main,
        );
        Key::of(&("verdicts", ANALYSER, canary_checkers::z3_version(), &self.settings, share, code))
    }
}
