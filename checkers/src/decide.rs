//! Decides the queries of one scene, in parallel.

use canary_flow::Analysis;
use canary_flow::scene::{Doubt, Scene, Script};
use canary_solve::{Budget, Formula, Model, Stage, Term, Terms, Verdict};
use rayon::prelude::*;

use crate::encode::{Encoder, Encoding, moment};
use crate::group::{Cause, Found};
use crate::schedule::schedule;
use crate::search::{Query, Setting};
use crate::{Outcome, Tally, Trace, narrate};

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
    }
}

/// Each query comes with whether something undecided may protect its candidates.
pub fn decide(
    analysis: &Analysis<'_>,
    script: &Script,
    mut scene: Scene,
    queries: Vec<(Query, bool)>,
    trace: Option<Trace>,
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
        .map(|problem| decide_one(setting, problem, trace))
        .collect();
    let mut all = Decided::default();
    each.into_iter().for_each(|decided| all.absorb(decided));
    all
}

fn solve(
    terms: &Terms,
    assertions: &[Term],
    observed: &[Term],
    tally: &mut Tally,
) -> Option<Model> {
    let decision = Formula::observing(terms, assertions, observed).solve(BUDGET);
    tally.queries += 1;
    tally.refuted_by_guards += usize::from(decision.stage == Stage::Guards);
    tally.refuted_by_order += usize::from(decision.stage == Stage::Order);
    tally.solver_queries += usize::from(matches!(decision.stage, Stage::Solver | Stage::Cubes));
    tally.cubed_queries += usize::from(decision.stage == Stage::Cubes);
    tally.undecided_queries += usize::from(matches!(decision.verdict, Verdict::Unknown));
    if let Verdict::Satisfiable(model) = decision.verdict { Some(model) } else { None }
}

fn decide_one(setting: Setting<'_>, problem: &Problem, trace: Option<Trace>) -> Decided {
    let (Problem { query, encoding, .. }, scene, mut decided) =
        (problem, setting.scene, Decided::default());
    if trace == Some(Trace::Smt) {
        decided.outcome.traces.push(script(setting, problem));
    }
    let guards = encoding.events.iter().map(|&event| scene.events[event].guard);
    let observed: Vec<Term> = guards.chain(encoding.faults.iter().copied()).collect();
    let tally = &mut decided.outcome.tally;
    // Most queries fail with or without their doubts, so that is asked first.
    let Some(loose) = solve(&scene.terms, &encoding.assertions, &observed, tally) else {
        return decided;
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
        let frame = setting.frames(&setting.stack(event), false).swap_remove(0);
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
