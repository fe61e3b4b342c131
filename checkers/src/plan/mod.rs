//! Says what decides each rule on a program.
//!
//! Every static rule goes through the runs of [`slices`]. A program that fits one unrolling also goes to the
//! solver, which looks at all its schedules.

mod findings;
mod handed;
mod slices;

use std::collections::BTreeSet;
use std::sync::OnceLock;

use canary_ir::{Inst, Op, SymbolId, UpdateOp};
use canary_models::{Models, Service};
use canary_pointers::points_to::Site;
use canary_slice::run::{Effort, Recipe, Share};
use canary_slice::unrolling::{Detail, Extras, Unrolling};
use canary_solve::AnswerCache;
use canary_threads::{Analysis, dump};
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use crate::decide::{Decided, decide};
use crate::group::group;
use crate::native::Outline;
use crate::portion::Portion;
use crate::rules::Rule;
use crate::run::{Runner, Running, confirm};
use crate::search::queries;
use crate::setting::Setting;
use crate::{Confidence, Finding, Focus, Remark, Tally};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trace {
    Graph,
    Dot,
    Smt,
}

pub struct Options<'a> {
    pub rules: &'a [&'static Rule],
    pub budgets: Budgets,
    pub memory: Option<&'a dyn AnswerCache>,
    pub trace: Option<Trace>,
    /// Keeps to the candidates at one line, and says what becomes of each.
    pub focus: Option<&'a Focus>,
    pub models: &'a Models,
    pub running: &'a Running,
    /// The searches that this machine makes. With less than all, [`Outcome::join`] gives the whole.
    pub share: Share,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Budgets {
    /// The instructions that one round of an unrolling may unroll.
    pub whole_steps: usize,
    /// The steps of all runs of the slices of a small program. A larger one gets more.
    pub slice_steps: u64,
    /// Decides what those runs leave to chance.
    pub seed: u64,
    /// How often the program is searched, each time with another seed and for another part of its paths.
    pub rounds: usize,
    /// Older names for the effort on a large program. Their product scales `slice_steps`.
    pub episode_steps: usize,
    pub episodes: usize,
    /// Z3's resource units for a query.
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
            seed: 0,
            rounds: 1,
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
    /// For a program of that many instructions. A larger one needs more runs, and in a very large one each is longer too.
    fn effort(&self, instructions: usize) -> Effort {
        const DOUBLING_SIZE: f64 = 250_000.0;
        const MOST_GROWTH: f64 = 12.0;
        const MOST_ROUNDS: usize = 10_000;
        let effort = |budgets: &Self| budgets.episodes as f64 * budgets.episode_steps as f64;
        let size = instructions as f64 / DOUBLING_SIZE;
        let steps = |growth: f64| {
            (self.slice_steps as f64 * ((1.0 + growth) * effort(self) / effort(&Self::default())))
                as u64
        };
        Effort {
            steps: steps(size.max(size * size / 2.0).min(MOST_GROWTH)),
            steps_to_start: steps(0.0),
            seed: self.seed,
            rounds: self.rounds.clamp(1, MOST_ROUNDS),
        }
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
    /// Those that [`Tally::unreached_functions`] counts.
    #[serde(default)]
    pub unreached_functions: BTreeSet<String>,
    #[serde(default)]
    pub outline: Outline,
    /// What other shares of the program are to be joined with.
    #[serde(default)]
    pub portion: Option<Portion>,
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
    shared_wrappers: OnceLock<FxHashSet<SymbolId>>,
}

pub fn check(analysis: &Analysis<'_>, options: &Options<'_>, watcher: &dyn Watcher) -> Outcome {
    let checker = Checker { analysis, options, watcher, shared_wrappers: OnceLock::new() };
    let has_threads = analysis.pointers.to.abstract_threads.len() > 1;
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
    let (mut decided, open) = checker.whole(&rules);
    let Tally { summarised_calls, omitted_threads, incomplete_unrollings, unexamined, .. } =
        decided.outcome.tally;
    let is_whole = summarised_calls + omitted_threads + incomplete_unrollings + unexamined == 0;
    let solved =
        Vec::from_iter(rules.iter().copied().filter(|rule| is_whole && !open.contains(rule)));
    decided.outcome.tally += measure(analysis);
    if !rules.is_empty() && options.trace.is_none() && (has_threads || synchronises(analysis)) {
        let mut portion = checker.slices(&rules, &mut decided, &solved);
        let Decided { found, outcome: Outcome { tally, remarks, .. } } = decided;
        portion.common = (found, tally);
        let kept = (options.share != Share::ALL).then(|| portion.clone());
        decided = portion.conclude();
        (decided.outcome.portion, decided.outcome.remarks) = (kept, remarks);
    }
    decided.outcome.outline = Outline::of(analysis);
    checker.run(decided)
}

/// Searches nothing, and only runs the program by recipes that another version of it has given.
pub fn follow(
    analysis: &Analysis<'_>,
    options: &Options<'_>,
    watcher: &dyn Watcher,
    recipes: &[&Recipe],
) -> Outcome {
    let checker = Checker { analysis, options, watcher, shared_wrappers: OnceLock::new() };
    Outcome { findings: group(checker.follow(recipes)), ..Outcome::default() }
}

/// Whether the program uses any lock or one of its kin.
fn synchronises(analysis: &Analysis<'_>) -> bool {
    let to = &analysis.pointers.to;
    let mut roots = to.constructors.iter().chain([&to.abstract_threads.values()[0].entry]);
    roots.any(|&root| !analysis.summaries.of(root).synchronises.is_empty())
}

/// Each wait of a task takes some laps of the loop that polls it, and an unrolling has only the first two.
fn polls_futures(analysis: &Analysis<'_>) -> bool {
    analysis.pointers.code.runs().any(|run| run.service == Some(Service::Suspend))
}

fn extras(rules: &[&Rule]) -> Extras {
    Extras {
        follows_taint: rules.iter().any(|rule| rule.follows_taint()),
        watches_sync: rules.iter().any(|rule| rule.flow().is_none()),
    }
}

fn measure(analysis: &Analysis<'_>) -> Tally {
    let (pointers, to) = (&analysis.pointers, &analysis.pointers.to);
    let functions: FxHashSet<_> = to.clones.values().iter().map(|clone| clone.function).collect();
    let sites = to
        .clones
        .ids()
        .filter(|&clone| to.clones[clone].context.is_none())
        .flat_map(|clone| pointers.sites(clone));
    let is_unresolved =
        |&site: &Site| matches!(pointers.op(site), Op::Call { .. }) && to.targets(site).is_empty();
    Tally {
        functions: functions.len(),
        instructions: functions
            .iter()
            .map(|&function| pointers.code.function(function).insts.len())
            .sum(),
        spawns: to.abstract_threads.len() - 1,
        unresolved_calls: sites.filter(is_unresolved).count(),
        handed_over: handed::handed_over(analysis),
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
        let main = pointers.to.clones[pointers.to.abstract_threads.values()[0].entry].function;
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

    fn unroll_whole(&self, extras: Extras) -> Option<Unrolling> {
        self.watcher.begin("Unrolling", 1);
        let unroll = |detail| {
            let unrolling =
                Unrolling::new(self.analysis, detail, self.options.budgets.whole_steps, extras);
            (!unrolling.cuts.exhausted).then_some(unrolling)
        };
        let main = self.analysis.pointers.to.abstract_threads.values()[0].entry;
        match self.analysis.summaries.of(main).weight as usize > self.options.budgets.whole_steps
            && rayon::current_num_threads() > 1
        {
            // The first is unlikely to fit, so the second does not wait for it.
            true => {
                let (full, brief) = rayon::join(|| unroll(Detail::Full), || unroll(Detail::Brief));
                full.or(brief)
            }
            false => unroll(Detail::Full).or_else(|| unroll(Detail::Brief)),
        }
    }

    /// Also gives the rules that it has left undecided.
    fn whole(&self, rules: &[&'static Rule]) -> (Decided, Vec<&'static Rule>) {
        let (mut all, mut open) = (Decided::default(), Vec::new());
        let Some(mut unrolling) = (!rules.is_empty() && !polls_futures(self.analysis))
            .then(|| self.unroll_whole(extras(rules)))
            .flatten()
        else {
            return (all, rules.to_vec());
        };
        (all.outcome.tally.summarised_calls, all.outcome.tally.omitted_threads) =
            (unrolling.cuts.calls, unrolling.cuts.threads);
        self.watcher.begin("Solving", 1);
        all.absorb(self.record(&unrolling));
        // The rules of flows share their hard formulas. No other rule is to suffer for those, nor they for it.
        for some in rules.chunk_by(|one, other| one.flow().and(other.flow()).is_some()) {
            let decided = self.examine(&mut unrolling, some);
            if decided.outcome.tally.undecided_queries > 0 {
                open.extend(some);
            }
            all.absorb(decided);
        }
        if all.outcome.tally.candidates == 0 {
            let setting = Setting { analysis: self.analysis, unrolling: &unrolling };
            all.outcome.remarks.extend(self.options.focus.map(|focus| focus.on_unrolling(setting)));
        }
        (all, open)
    }

    /// What is to be said of the unrolling itself.
    fn record(&self, unrolling: &Unrolling) -> Decided {
        let mut all = Decided::default();
        let tally = &mut all.outcome.tally;
        (tally.unrollings, tally.steps) = (1, unrolling.steps);
        tally.incomplete_unrollings =
            usize::from(unrolling.cuts.exhausted || unrolling.cuts.unsettled);
        for &unknown in &unrolling.cuts.unknown_callees {
            *tally
                .unknown_functions
                .entry(self.analysis.program().name(unknown).to_owned())
                .or_default() += 1;
        }
        all.outcome.traces.extend(match self.options.trace {
            Some(Trace::Graph) => Some(canary_slice::dump::unrolling(self.analysis, unrolling)),
            Some(Trace::Dot) => {
                Some(dump::dot(&canary_slice::dump::unrolling_graph(self.analysis, unrolling)))
            }
            _ => None,
        });
        all
    }

    fn examine(&self, unrolling: &mut Unrolling, rules: &[&'static Rule]) -> Decided {
        let (setting, mut all) =
            (Setting { analysis: self.analysis, unrolling }, Decided::default());
        let of_rule =
            |&rule: &&'static Rule| queries(setting, rule, self.options.focus, &mut all.outcome);
        let mut queries = Vec::from_iter(rules.iter().flat_map(of_rule));
        // Reference counts make the hardest queries, and are the least often wrong.
        let is_counted = |event| {
            let updates =
                |inst: &Inst| matches!(inst.op, Op::Update { op: UpdateOp::Binary(_), .. });
            let counts = |site: Site| {
                self.analysis.pointers.body(site.clone).insts.values().iter().any(updates)
            };
            setting.stack(event).into_iter().any(counts)
        };
        queries.sort_by_cached_key(|(query, _)| {
            query.candidates[0].source.event.is_some_and(is_counted)
        });
        all.absorb(decide(self.analysis, unrolling, queries, self.options));
        all
    }
}
