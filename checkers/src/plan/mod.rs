//! Says what decides each rule on a program.
//!
//! The rules of value flow always go through the graph and runs of [`slices`]. A program that fits one scene
//! also goes to the solver, which looks at all its schedules. In any other, the rules on races and locks go by [`episodes`].

mod episodes;
mod slices;

use std::collections::BTreeSet;

use canary_ir::Op;
use canary_models::Models;
use canary_pointers::points_to::Site;
use canary_slice::scene::{Extras, Scene, Script};
use canary_solve::Memory;
use canary_survey::Protection;
use canary_threads::{Analysis, dump};
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use crate::decide::{Decided, decide};
use crate::group::group;
use crate::rules::Rule;
use crate::run::{Runner, Running, confirm};
use crate::search::{Candidate, Setting, queries};
use crate::{Confidence, Finding, Focus, Remark, Tally};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trace {
    Graph,
    Dot,
    Smt,
}

pub struct Options<'a> {
    pub rules: &'a [&'static Rule],
    /// Whether to unfold the leads that cannot be more than possible.
    pub wants_possible: bool,
    pub budgets: Budgets,
    pub memory: Option<&'a dyn Memory>,
    pub trace: Option<Trace>,
    /// Keeps to the candidates at one line, and says what becomes of each.
    pub focus: Option<&'a Focus>,
    pub models: &'a Models,
    pub running: &'a Running,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Budgets {
    /// The instructions that one round of a scene may unfold.
    pub whole_steps: usize,
    /// The steps of all runs of the slices of a small program. A larger one gets more.
    pub slice_steps: u64,
    pub episode_steps: usize,
    /// For one program.
    pub episodes: usize,
    /// Z3's resource units for a query. Each of its cubes gets half.
    pub solver: u32,
    /// A query that outruns those is split on this many atoms.
    pub splits: u8,
    /// The runs of the executor's search of one program, and the instructions of them all.
    pub runs: usize,
    pub run_steps: u64,
    /// The instructions of the runs that are steered along one finding.
    pub confirm_steps: u64,
}

impl Default for Budgets {
    fn default() -> Self {
        Self {
            whole_steps: 40_000,
            slice_steps: 50_000_000,
            episode_steps: 24_000,
            episodes: 400,
            solver: 2_000_000,
            splits: 3,
            runs: 50_000,
            run_steps: 400_000_000,
            confirm_steps: 2_000_000_000,
        }
    }
}

impl Budgets {
    /// For a program of that many instructions. The budgets of episodes scale it too, so that a
    /// configuration which makes the check of a large program longer or shorter does so for all rules.
    fn steps_for_slices(&self, instructions: usize) -> u64 {
        const DOUBLING_SIZE: f64 = 250_000.0;
        let effort = |budgets: &Self| budgets.episodes as f64 * budgets.episode_steps as f64;
        let scale =
            (1.0 + instructions as f64 / DOUBLING_SIZE) * effort(self) / effort(&Self::default());
        (self.slice_steps as f64 * scale) as u64
    }
}

/// Is told how far the check has got, from any thread.
pub trait Watcher: Sync {
    fn begin(&self, stage: &'static str, steps: usize);
    fn advance(&self);
}

#[derive(Default, Serialize, Deserialize)]
pub struct Outcome {
    pub findings: Vec<Finding>,
    pub tally: Tally,
    /// The functions that hold the source of a path which was cut.
    pub cut_functions: BTreeSet<String>,
    /// What [`Options::trace`] asked for, in order.
    #[serde(skip)]
    pub traces: Vec<String>,
    #[serde(skip)]
    pub remarks: Vec<Remark>,
}

struct Checker<'a> {
    analysis: &'a Analysis<'a>,
    options: &'a Options<'a>,
    watcher: &'a dyn Watcher,
}

pub fn check(analysis: &Analysis<'_>, options: &Options<'_>, watcher: &dyn Watcher) -> Outcome {
    let checker = Checker { analysis, options, watcher };
    let has_threads = analysis.pointers.to.classes.len() > 1;
    let can_fail = |rule: &&Rule| {
        rule.is_universal()
            || (rule.is_static()
                && has_threads
                && (!analysis.trust.is_total || rule.follows_taint()))
    };
    let rules = Vec::from_iter(options.rules.iter().copied().filter(can_fail));
    if let Some(remark) =
        options.focus.and_then(|focus| focus.on_program(analysis, rules.is_empty()))
    {
        return Outcome { remarks: vec![remark], ..Outcome::default() };
    }
    let (mut decided, mut open) = checker.whole(&rules);
    // Episodes give smaller formulas, and so may decide what the whole program could not.
    open.retain(|_| has_threads);
    let flows = Vec::from_iter(rules.iter().copied().filter(|rule| rule.flow().is_some()));
    let Tally { summarised_calls, omitted_threads, incomplete_scenes, unexamined, .. } =
        decided.outcome.tally;
    let is_solved = !open.iter().any(|rule| rule.flow().is_some())
        && summarised_calls + omitted_threads + incomplete_scenes + unexamined == 0;
    let others = Vec::from_iter(open.into_iter().filter(|rule| rule.flow().is_none()));
    if !flows.is_empty() && options.trace.is_none() {
        decided.absorb(checker.slices(&flows, &decided, is_solved));
    }
    if !others.is_empty() {
        decided.absorb(checker.episodes(&others));
    }
    decided.outcome.tally += measure(analysis);
    checker.run(decided)
}

fn extras(rules: &[&Rule]) -> Extras {
    Extras {
        follows_taint: rules.iter().any(|rule| rule.follows_taint()),
        watches_sync: rules.iter().any(|rule| rule.flow().is_none()),
    }
}

fn measure(analysis: &Analysis<'_>) -> Tally {
    let (pointers, to) = (&analysis.pointers, &analysis.pointers.to);
    let functions: FxHashSet<_> =
        to.instances.values().iter().map(|instance| instance.function).collect();
    let sites = to
        .instances
        .ids()
        .filter(|&instance| to.instances[instance].context.is_none())
        .flat_map(|instance| pointers.sites(instance));
    let is_unresolved =
        |&site: &Site| matches!(pointers.op(site), Op::Call { .. }) && to.targets(site).is_empty();
    Tally {
        functions: functions.len(),
        instructions: functions
            .iter()
            .map(|&function| pointers.code.function(function).insts.len())
            .sum(),
        spawns: to.classes.len() - 1,
        unresolved_calls: sites.filter(is_unresolved).count(),
        ..Tally::default()
    }
}

impl Checker<'_> {
    /// Adds what the executor finds and confirms.
    fn run(&self, Decided { mut found, mut outcome }: Decided) -> Outcome {
        let (&Options { models, budgets, running, .. }, pointers) =
            (self.options, &self.analysis.pointers);
        let is_wanted = self.options.focus.is_none() && self.options.trace.is_none();
        let searches = is_wanted && self.options.rules.iter().any(|rule| !rule.is_static());
        // A search that runs anyway also speaks for the rules that the static side is quiet on.
        let is_quiet = |rule: &&Rule| {
            !found.iter().any(|each| {
                each.finding.rule == *rule && each.finding.confidence >= Confidence::Likely
            })
        };
        let rules = Vec::from_iter(self.options.rules.iter().copied().filter(is_quiet));
        let main = pointers.to.instances[pointers.to.classes.values()[0].entry].function;
        let runner = Runner { code: &pointers.code, models, main, rules: &rules, budgets, running };
        if searches {
            self.watcher.begin("Exploring", 1);
            let (more, tally) = runner.search();
            let crosses = |finding: &Finding| finding.source().thread != finding.sink().thread;
            found.extend(
                more.into_iter()
                    .filter(|each| each.finding.rule.flow().is_none() || crosses(&each.finding)),
            );
            outcome.tally += tally;
        }
        outcome.findings = group(found);
        if running.confirms && is_wanted {
            self.watcher.begin("Confirming", 1);
            outcome.tally += confirm(&runner, &mut outcome.findings);
        }
        outcome
    }

    fn unfold_whole(&self, extras: Extras) -> Option<(Scene, Script)> {
        const FULL: Script = Script::Whole { brief: false };
        self.watcher.begin("Unfolding", 1);
        let unfold = |script| {
            Some((
                Scene::new(
                    self.analysis,
                    &script,
                    self.options.budgets.whole_steps,
                    extras,
                    |scene| !scene.cuts.exhausted,
                ),
                script,
            ))
            .filter(|(scene, _)| !scene.cuts.exhausted)
        };
        let main = self.analysis.pointers.to.classes.values()[0].entry;
        match self.analysis.summaries.of(main).weight as usize > self.options.budgets.whole_steps
            && rayon::current_num_threads() > 1
        {
            // The first is unlikely to fit, so the second does not wait for it.
            true => {
                let (full, lean) = rayon::join(|| unfold(FULL), || unfold(FULL.lean()));
                full.or(lean)
            }
            false => unfold(FULL).or_else(|| unfold(FULL.lean())),
        }
    }

    /// Also gives the rules that it has left undecided.
    fn whole(&self, rules: &[&'static Rule]) -> (Decided, Vec<&'static Rule>) {
        let (mut all, mut open) = (Decided::default(), Vec::new());
        let Some((mut scene, script)) =
            (!rules.is_empty()).then(|| self.unfold_whole(extras(rules))).flatten()
        else {
            return (all, rules.to_vec());
        };
        (all.outcome.tally.summarised_calls, all.outcome.tally.omitted_threads) =
            (scene.cuts.calls, scene.cuts.threads);
        self.watcher.begin("Solving", 1);
        all.absorb(self.record(&scene, &script));
        // The rules of flows share their hard formulas. No other rule is to suffer for those, nor they for it.
        for some in rules.chunk_by(|one, other| one.flow().and(other.flow()).is_some()) {
            let decided = self.examine(&mut scene, &script, some, |_, _| Some(false));
            open.extend(some.iter().filter(|_| decided.outcome.tally.undecided_queries > 0));
            all.absorb(decided);
        }
        if all.outcome.tally.candidates == 0 {
            let setting = Setting { analysis: self.analysis, script: &script, scene: &scene };
            all.outcome.remarks.extend(self.options.focus.map(|focus| focus.on_scene(setting)));
        }
        (all, open)
    }

    /// What is to be said of the scene itself.
    fn record(&self, scene: &Scene, script: &Script) -> Decided {
        let mut all = Decided::default();
        let tally = &mut all.outcome.tally;
        (tally.scenes, tally.steps) = (1, scene.steps);
        tally.incomplete_scenes = usize::from(scene.cuts.exhausted || scene.cuts.unsettled);
        for &unknown in &scene.cuts.unknown_callees {
            *tally
                .unknown_functions
                .entry(self.analysis.program().name(unknown).to_owned())
                .or_default() += 1;
        }
        all.outcome.traces.extend(match self.options.trace {
            Some(Trace::Graph) => Some(canary_slice::dump::scene(self.analysis, script, scene)),
            Some(Trace::Dot) => {
                Some(dump::dot(&canary_slice::dump::scene_graph(self.analysis, scene)))
            }
            _ => None,
        });
        all
    }

    /// `admit` turns a candidate down, or says whether it may be protected.
    fn examine(
        &self,
        scene: &mut Scene,
        script: &Script,
        rules: &[&'static Rule],
        admit: impl Fn(Setting<'_>, &Candidate) -> Option<bool>,
    ) -> Decided {
        let (setting, mut all) =
            (Setting { analysis: self.analysis, script, scene }, Decided::default());
        let focus = self.options.focus;
        let mut queries: Vec<_> = rules
            .iter()
            .flat_map(|rule| {
                queries(
                    setting,
                    rule,
                    |candidate| admit(setting, candidate),
                    focus,
                    &mut all.outcome,
                )
            })
            .collect();
        // Reference counts make the hardest queries, and are the least often wrong.
        let protection = Protection::new(self.analysis);
        queries.sort_by_cached_key(|(query, _)| {
            let Candidate { source, sink, .. } = query.candidates[0];
            source.event.is_some_and(|event| {
                protection.has_won_update(&setting.stack(event), setting.class(sink))
            })
        });
        all.absorb(decide(self.analysis, script, scene, queries, self.options));
        all
    }
}
