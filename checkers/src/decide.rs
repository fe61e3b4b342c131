//! Decides the queries of one scene, in parallel.

use canary_flow::Analysis;
use canary_flow::scene::{Doubt, Scene, Script};
use canary_solve::{Budget, Formula, Model, Stage, Term, Terms, Verdict};
use rayon::prelude::*;

use crate::encode::{Encoder, Encoding, moment};
use crate::group::{Cause, Found};
use crate::schedule::schedule;
use crate::search::{Query, Setting};
use crate::{Options, Outcome, Remark, Tally, Trace, narrate};

/// A second or two of Z3 for a query, and half of that for each of its cubes.
const BUDGET: Budget = Budget { whole: 2_000_000, each_cube: 1_000_000, splits: 3 };

const PROTECTED: &str = "a wait or a count that was not decided may keep the two apart";
const TRUNCATED: &str = "the formula was too large to hold every store";

fn explain(doubt: Doubt) -> &'static str {
    match doubt {
        Doubt::SkippedSynchronisation => {
            "it passes a call that waits for other threads, and was not unfolded"
        }
        Doubt::UnknownIndex => "it needs two indices that are not known to be equal",
        Doubt::ForgottenValue => "it needs a pointer to survive a call that may overwrite it",
        Doubt::UnknownCallee => {
            "it passes a function that is given shared memory, and has no body and no model"
        }
    }
}

struct Problem {
    query: Query,
    may_be_protected: bool,
    encoding: Encoding,
    /// The assertions, and that no doubt is needed.
    strict: Vec<Term>,
}

/// What deciding some scenes gave.
#[derive(Default)]
pub struct Decided {
    pub found: Vec<Found>,
    pub outcome: Outcome,
}

impl Decided {
    pub fn absorb(&mut self, other: Self) {
        self.found.extend(other.found);
        self.outcome.tally += other.outcome.tally;
        self.outcome.traces.extend(other.outcome.traces);
        self.outcome.remarks.extend(other.outcome.remarks);
    }
}

/// Each query comes with whether something undecided may protect its candidates.
pub fn decide(
    analysis: &Analysis<'_>,
    script: &Script,
    mut scene: Scene,
    queries: Vec<(Query, bool)>,
    options: &Options<'_>,
) -> Decided {
    let mut terms = std::mem::take(&mut scene.terms);
    let mut encoder = Encoder::new(&scene, &mut terms);
    let encodings: Vec<Encoding> = queries.iter().map(|query| encoder.encode(&query.0)).collect();
    let problem = |((query, may_be_protected), encoding): ((Query, bool), Encoding)| {
        let strict = encoding
            .assertions
            .iter()
            .copied()
            .chain(encoding.doubts.iter().map(|doubt| terms.not(doubt.0)))
            .collect();
        Problem { query, may_be_protected, encoding, strict }
    };
    let problems: Vec<Problem> = queries.into_iter().zip(encodings).map(problem).collect();
    scene.terms = terms;
    let setting = Setting { analysis, script, scene: &scene };
    let each: Vec<Decided> = problems
        .par_iter()
        .with_max_len(1)
        .map(|problem| decide_one(setting, problem, options))
        .collect();
    let mut all = Decided::default();
    each.into_iter().for_each(|decided| all.absorb(decided));
    all
}

/// A model, or else the stage that found none, and why.
fn solve(
    terms: &Terms,
    assertions: &[Term],
    observed: &[Term],
    tally: &mut Tally,
) -> Result<Model, (&'static str, &'static str)> {
    let decision = Formula::observing(terms, assertions, observed).solve(BUDGET);
    tally.queries += 1;
    tally.refuted_by_guards += usize::from(decision.stage == Stage::Guards);
    tally.refuted_by_order += usize::from(decision.stage == Stage::Order);
    tally.solver_queries += usize::from(matches!(decision.stage, Stage::Solver | Stage::Cubes));
    tally.cubed_queries += usize::from(decision.stage == Stage::Cubes);
    tally.undecided_queries += usize::from(matches!(decision.verdict, Verdict::Unknown));
    match (decision.verdict, decision.stage) {
        (Verdict::Satisfiable(model), _) => Ok(model),
        (Verdict::Unknown, _) => {
            Err(("solver", "undecided: the formula outran the budget of its cubes"))
        }
        (_, Stage::Guards) => {
            Err(("pre-solver", "refuted: the conditions on the way contradict each other"))
        }
        (_, Stage::Order) => {
            Err(("pre-solver", "refuted: the events would have to come before themselves"))
        }
        _ => Err((
            "solver",
            "refuted: no schedule fits the locks, the joins and what each load can see",
        )),
    }
}

fn decide_one(setting: Setting<'_>, problem: &Problem, options: &Options<'_>) -> Decided {
    let (Problem { query, encoding, .. }, scene, mut decided) =
        (problem, setting.scene, Decided::default());
    if options.trace == Some(Trace::Smt) {
        decided.outcome.traces.push(script(setting, problem));
    }
    let guards = encoding.events.iter().map(|&event| scene.events[event].guard);
    let observed: Vec<Term> = guards.chain(encoding.faults.iter().copied()).collect();
    let tally = &mut decided.outcome.tally;
    // Most queries fail with or without their doubts, so that is asked first.
    let remark = |stage, text: &str| {
        options
            .focus
            .map(|_| Remark::on_candidate(setting, query.rule, &query.candidates[0], stage, text))
    };
    let loose = match solve(&scene.terms, &encoding.assertions, &observed, tally) {
        Ok(model) => model,
        Err((stage, text)) => {
            decided.outcome.remarks.extend(remark(stage, text));
            return decided;
        }
    };
    let needed = |model: &Model| -> Vec<Doubt> {
        encoding.doubts.iter().filter(|doubt| model.holds(doubt.0)).map(|doubt| doubt.1).collect()
    };
    let model = if needed(&loose).is_empty() {
        loose
    } else {
        solve(&scene.terms, &problem.strict, &observed, tally).unwrap_or(loose)
    };
    let mut doubts: Vec<&str> = needed(&model).into_iter().map(explain).collect();
    doubts.extend(
        problem
            .may_be_protected
            .then_some(PROTECTED)
            .into_iter()
            .chain(encoding.is_truncated.then_some(TRUNCATED)),
    );
    doubts.sort_unstable();
    doubts.dedup();
    let verdict = if doubts.is_empty() {
        "likely: a schedule exists".to_owned()
    } else {
        format!("possible: a schedule exists, but {}", doubts.join(", and "))
    };
    decided.outcome.remarks.extend(remark("solver", &verdict));
    let faults = query
        .candidates
        .iter()
        .zip(&encoding.faults)
        .filter(|fault| model.holds(*fault.1))
        .map(|fault| fault.0);
    if let Some(fault) = faults.min_by_key(|fault| (model.time(moment(fault.sink)), fault.sink)) {
        let finding = narrate::finding(
            setting,
            query.rule,
            fault,
            &schedule(scene, encoding, &model, fault),
            doubts,
        );
        decided
            .found
            .push(Found { cause: Cause::of_candidate(setting, query.rule, fault), finding });
    }
    decided
}

fn script(setting: Setting<'_>, problem: &Problem) -> String {
    let first = &problem.query.candidates[0];
    let at = |event| {
        let frame = narrate::frames(setting.analysis, &setting.stack(event), false).swap_remove(0);
        format!("{}:{}", frame.function.replace('\n', " "), frame.line)
    };
    format!(
        "; {} from {} to {}, among {} candidates\n{}(check-sat)\n(reset)\n",
        problem.query.rule.id,
        first.source.event.map_or("the start".to_owned(), at),
        at(first.sink),
        problem.query.candidates.len(),
        Formula::new(&setting.scene.terms, &problem.encoding.assertions).script(),
    )
}
