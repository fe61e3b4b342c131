//! Chooses the scenes of a program: one for all of it if that fits, and otherwise one for each lead.

use std::sync::atomic::{AtomicUsize, Ordering};

use canary_flow::points_to::Site;
use canary_flow::scene::{Scene, Script};
use canary_flow::survey::{Lead, Protected, Protection, Survey, Wanted};
use canary_flow::{Analysis, dump};
use canary_ir::Op;
use canary_solve::Memory;
use indexmap::IndexMap;
use rayon::prelude::*;
use rustc_hash::{FxBuildHasher, FxHashSet};
use serde::{Deserialize, Serialize};

use crate::decide::{Decided, decide};
use crate::group::{Cause, group};
use crate::rules::{Rule, Subject};
use crate::search::{Candidate, Setting, queries};
use crate::{Confidence, Finding, Focus, Remark, Tally, why};

/// The episodes for one cause.
const MOST_EPISODES_EACH: usize = 6;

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
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Budgets {
    /// The instructions that one round of a scene may unfold.
    pub whole_steps: usize,
    pub episode_steps: usize,
    /// For one program.
    pub episodes: usize,
    /// Z3's resource units for a query. Each of its cubes gets half.
    pub solver: u32,
    /// A query that outruns those is split on this many atoms.
    pub splits: u8,
}

impl Default for Budgets {
    fn default() -> Self {
        Self {
            whole_steps: 40_000,
            episode_steps: 24_000,
            episodes: 400,
            solver: 2_000_000,
            splits: 3,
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
    if let Some(remark) = options.focus.and_then(|focus| focus.on_program(analysis)) {
        return Outcome { remarks: vec![remark], ..Outcome::default() };
    }
    let can_fail =
        !analysis.trust.is_total || options.rules.iter().any(|rule| rule.follows_taint());
    let mut decided = if analysis.pointers.to.classes.len() > 1 && can_fail {
        checker.whole()
    } else {
        Some(Decided::default())
    };
    // Episodes give smaller formulas, and so may decide what the whole program could not.
    if decided.as_ref().is_none_or(|whole| whole.outcome.tally.undecided_queries > 0) {
        decided.get_or_insert_default().absorb(checker.episodes());
    }
    let mut decided = decided.unwrap_or_default();
    decided.outcome.tally += measure(analysis);
    Outcome { findings: group(decided.found), ..decided.outcome }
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

/// Whether the candidate is a pointer that is still unset, where one of the stores would set it.
fn is_set_late(setting: Setting<'_>, candidate: &Candidate, stores: &FxHashSet<Site>) -> bool {
    let (scene, Subject::Pointer(label)) = (setting.scene, candidate.source.subject) else {
        return false;
    };
    scene.stores_over(label).any(|store| stores.contains(&scene.events[store.event].site))
}

impl Checker<'_> {
    fn whole(&self) -> Option<Decided> {
        const FULL: Script = Script::Whole { brief: false };
        self.watcher.begin("Unfolding", 1);
        let unfold = |script| {
            Some((
                Scene::new(
                    self.analysis,
                    &script,
                    self.options.budgets.whole_steps,
                    self.options.rules.iter().any(|rule| rule.follows_taint()),
                    |scene| !scene.cuts.exhausted,
                ),
                script,
            ))
            .filter(|(scene, _)| !scene.cuts.exhausted)
        };
        let main = self.analysis.pointers.to.classes.values()[0].entry;
        let (scene, script) = match self.analysis.summaries.of(main).weight as usize
            > self.options.budgets.whole_steps
            && rayon::current_num_threads() > 1
        {
            // The first is unlikely to fit, so the second does not wait for it.
            true => {
                let (full, lean) = rayon::join(|| unfold(FULL), || unfold(FULL.lean()));
                full.or(lean)?
            }
            false => unfold(FULL).or_else(|| unfold(FULL.lean()))?,
        };
        let (calls, threads) = (scene.cuts.calls, scene.cuts.threads);
        self.watcher.begin("Solving", 1);
        let mut decided = self.examine(scene, &script, self.options.rules, |_, _| Some(false));
        decided.outcome.tally +=
            Tally { summarised_calls: calls, omitted_threads: threads, ..Tally::default() };
        Some(decided)
    }

    /// `admit` turns a candidate down, or says whether it may be protected.
    fn examine(
        &self,
        scene: Scene,
        script: &Script,
        rules: &[&'static Rule],
        admit: impl Fn(Setting<'_>, &Candidate) -> Option<bool>,
    ) -> Decided {
        let (setting, mut all) =
            (Setting { analysis: self.analysis, script, scene: &scene }, Decided::default());
        let tally = &mut all.outcome.tally;
        (tally.scenes, tally.steps) = (1, scene.steps);
        tally.incomplete_scenes = usize::from(scene.cuts.exhausted || scene.cuts.unsettled);
        for &unknown in &scene.cuts.unknown_callees {
            *tally
                .unknown_functions
                .entry(self.analysis.program().name(unknown).to_owned())
                .or_default() += 1;
        }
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
        if matches!(script, Script::Whole { .. }) && all.outcome.tally.candidates == 0 {
            all.outcome.remarks.extend(focus.map(|focus| focus.on_scene(setting)));
        }
        match self.options.trace {
            Some(Trace::Graph) => {
                all.outcome.traces.push(dump::scene(self.analysis, script, &scene))
            }
            Some(Trace::Dot) => {
                all.outcome.traces.push(dump::dot(&dump::scene_graph(self.analysis, &scene)))
            }
            _ => {}
        }
        all.absorb(decide(self.analysis, script, scene, queries, self.options));
        all
    }

    fn episodes(&self) -> Decided {
        self.watcher.begin("Surveying", 1);
        let survey = Survey::new(self.analysis);
        let mut all = Decided::default();
        all.outcome.tally =
            Tally { surveyed_programs: 1, contexts: survey.context_count(), ..Tally::default() };
        self.watcher.begin("Pairing", 1);
        let causes = self.causes(&survey, &mut all.outcome.tally);
        all.outcome.remarks.extend(
            self.options
                .focus
                .filter(|_| causes.is_empty())
                .map(|focus| focus.on_survey(self.analysis, &survey)),
        );
        self.watcher.begin("Solving", causes.len());
        let each: Vec<Decided> = causes
            .par_iter()
            .with_max_len(1)
            .map(|(rule, leads, allowed)| self.pursue(&survey, rule, leads, *allowed))
            .collect();
        each.into_iter().for_each(|decided| all.absorb(decided));
        all
    }

    /// The leads of each cause, the plainest first, and how many of them there is a budget for.
    fn causes(
        &self,
        survey: &Survey<'_>,
        tally: &mut Tally,
    ) -> Vec<(&'static Rule, Vec<Lead>, usize)> {
        let pairings: Vec<_> = self
            .options
            .rules
            .iter()
            .flat_map(|&rule| rule.leads.iter().map(move |&acts| (rule, acts)))
            .collect();
        let is_asked =
            self.options.focus.map(|focus| move |stack: &[Site]| focus.is_in(self.analysis, stack));
        let wanted: Wanted<'_> = is_asked.as_ref().map(|test| test as _);
        let found = pairings
            .iter()
            .map(|&(_, acts)| survey.leads(acts, wanted, self.options.wants_possible));
        let mut causes: IndexMap<Cause, (&Rule, Vec<Lead>, usize), FxBuildHasher> =
            IndexMap::default();
        let mut protected = FxHashSet::default();
        for (&(rule, _), leads) in pairings.iter().zip(found) {
            tally.leads += leads.found.len() + leads.set_aside.len();
            protected.extend(leads.set_aside);
            let cause = |lead: &Lead| {
                Cause::new(
                    self.analysis,
                    rule,
                    (lead.source_class, &lead.source),
                    (lead.sink_class, &lead.sink),
                )
            };
            let keys: Vec<Cause> = leads.found.par_iter().map(cause).collect();
            for (key, lead) in keys.into_iter().zip(leads.found) {
                causes.entry(key).or_insert((rule, Vec::new(), 0)).1.push(lead);
            }
        }
        tally.protected_sources = protected.len();
        let mut causes: Vec<_> = causes.into_values().collect();
        let plainness = |lead: &Lead| {
            (
                lead.protection.is_some(),
                lead.rank,
                lead.is_fresh,
                lead.sink.len(),
                lead.source.len(),
            )
        };
        let instances = &self.analysis.pointers.to.instances;
        let code = |stack: &[Site]| {
            Vec::from_iter(stack.iter().map(|site| (instances[site.instance].function, site.value)))
        };
        for (_, leads, _) in &mut causes {
            leads.sort_by_key(plainness);
            // A spawn that is reached in several ways gives several classes, which all run one code.
            let mut seen = FxHashSet::default();
            leads.retain(|lead| {
                seen.insert((
                    code(&lead.source),
                    code(&lead.sink),
                    lead.rank,
                    lead.script.second_starts(),
                ))
            });
        }
        causes.sort_by_key(|cause| plainness(&cause.1[0]));
        let mut left = self.options.budgets.episodes;
        for turn in 0..MOST_EPISODES_EACH {
            for cause in causes.iter_mut().filter(|cause| turn < cause.1.len()).take(left) {
                (cause.2, left) = (cause.2 + 1, left - 1);
            }
        }
        causes
    }

    fn episode(
        &self,
        lead: &Lead,
        rule: &'static Rule,
        admit: impl Fn(Setting<'_>, &Candidate) -> Option<bool>,
    ) -> (Scene, Script) {
        let unfold = |script: Script| {
            let is_queried = |scene: &Scene| {
                let setting = Setting { analysis: self.analysis, script: &script, scene };
                !queries(
                    setting,
                    rule,
                    |each| admit(setting, each),
                    self.options.focus,
                    &mut Outcome::default(),
                )
                .is_empty()
            };
            let steps = self.options.budgets.episode_steps;
            (Scene::new(self.analysis, &script, steps, rule.follows_taint(), is_queried), script)
        };
        let full = unfold(lead.script.clone());
        if full.0.cuts.exhausted { unfold(lead.script.lean()) } else { full }
    }

    /// Tries the leads of one cause until one gives a likely finding.
    fn pursue(
        &self,
        survey: &Survey<'_>,
        rule: &'static Rule,
        leads: &[Lead],
        allowed: usize,
    ) -> Decided {
        let sources: FxHashSet<Site> =
            leads.iter().filter_map(|lead| lead.source.last().copied()).collect();
        let admit = |lead: &Lead, setting: Setting<'_>, candidate: &Candidate| {
            let source =
                candidate.source.event.map(|event| setting.stack(event)).unwrap_or_default();
            // A source whose own episodes start higher up needs those frames to be judged.
            let is_for_it = |other: &Lead| {
                other.source.last() == source.last()
                    && other.script.frames_left_out() >= lead.script.frames_left_out()
            };
            let is_led = leads.iter().any(is_for_it)
                || is_set_late(setting, candidate, &sources)
                || rule.follows_taint();
            let may_be_protected = is_led.then(|| {
                !matches!(lead.protection, None | Some(Protected::By(_)))
                    || survey.protection.has_won_update(&source, lead.sink_class)
                    || survey.protection.sink_has_won(
                        &source,
                        &setting.stack(candidate.sink),
                        lead.source_class,
                    )
                    || survey
                        .protection
                        .released(
                            &setting.stack(candidate.sink),
                            &survey.protection.guards(&source).without(&lead.unrelated),
                        )
                        .is_some()
            })?;
            (self.options.wants_possible || !may_be_protected).then_some(may_be_protected)
        };
        // Only what comes up to the first likely finding is kept, whichever episode ends first.
        let first_likely = AtomicUsize::new(usize::MAX);
        let try_lead = |(index, lead): (usize, &Lead)| {
            if first_likely.load(Ordering::Relaxed) < index {
                return Decided::default();
            }
            let admit =
                |setting: Setting<'_>, candidate: &Candidate| admit(lead, setting, candidate);
            let (scene, script) = self.episode(lead, rule, admit);
            let mut decided = self.examine(scene, &script, &[rule], admit);
            if self.options.focus.is_some() {
                let remark =
                    |stage, text: &str| Remark::on_lead(self.analysis, rule, lead, stage, text);
                let is_empty = decided.outcome.tally.candidates == 0;
                decided.outcome.remarks.extend(is_empty.then(|| {
                    remark(
                        "episode",
                        "refuted: unfolded, the two threads do not reach one instance",
                    )
                }));
                decided.outcome.remarks.extend(
                    lead.protection.map(|by| remark("survey", &why::protection(self.analysis, by))),
                );
            }
            if decided.found.iter().any(|found| found.finding.confidence >= Confidence::Likely) {
                first_likely.fetch_min(index, Ordering::Relaxed);
            }
            decided
        };
        let each: Vec<Decided> =
            leads[..allowed].par_iter().with_max_len(1).enumerate().map(try_lead).collect();
        let (first_likely, mut all) = (first_likely.into_inner(), Decided::default());
        each.into_iter()
            .take(first_likely.saturating_add(1))
            .for_each(|decided| all.absorb(decided));
        let untried = if first_likely < allowed { 0 } else { leads.len() - allowed };
        let left = leads[leads.len() - untried..].iter().filter(|_| self.options.focus.is_some());
        all.outcome.remarks.extend(left.map(|lead| {
            Remark::on_lead(
                self.analysis,
                rule,
                lead,
                "survey",
                "unexamined: the budget of episodes ran out",
            )
        }));
        all.outcome.tally.unexamined += untried;
        self.watcher.advance();
        all
    }
}
