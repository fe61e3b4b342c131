//! Decides the queries of one unrolling, in parallel.

use canary_slice::unrolling::{Doubt, Unrolling};
use canary_solve::{Budget, Decision, Formula, Model, Stage, Term, Verdict};
use canary_threads::Analysis;
use rayon::prelude::*;

use crate::encode::{Encoder, Encoding, Schedules, moment};
use crate::group::{Cause, Found};
use crate::schedule::schedule;
use crate::search::Query;
use crate::setting::Setting;
use crate::{Options, Outcome, Remark, Tally, Trace, narrate};

fn budget(options: &Options<'_>) -> Budget {
    // To Z3 a limit of zero is none.
    let whole = options.budgets.solver.max(2);
    Budget {
        whole,
        each_cube: whole / 2,
        splits: options.budgets.splits.min(MOST_SPLITS),
        terms: 30_000,
    }
}

/// Each split doubles the cubes.
const MOST_SPLITS: u8 = 10;

/// A formula of this many terms is solved as quickly as its outline.
const SMALL_FORMULA: usize = 400;

const FIRST_PATTERNS: usize = 16;

/// Queries are solved this many at a time, until so many are left undecided.
const BATCH: usize = 4;
const MOST_UNDECIDED: usize = 2;

/// After that, this many are still tried in their serial schedule.
const MOST_SERIAL: usize = 24;

const UNDECIDED: Refusal = ("solver", "undecided: the formula outran its budget");
const UNSURE: &str = "an index or a call that was not unrolled may keep the two apart";
const TRUNCATED: &str = "the formula was too large to hold every store";

fn explain(doubt: Doubt) -> &'static str {
    match doubt {
        Doubt::SkippedSynchronisation => {
            "it passes a call that waits for other threads, and was not unrolled"
        }
        Doubt::ForgottenValue => "it needs a pointer to survive a call that may overwrite it",
        Doubt::ForgottenCounter => {
            "it needs iterations that were not unrolled to change a counter or a cursor"
        }
        Doubt::Guess => {
            "it depends on a result that the solver can only guess, and no run has had the fault"
        }
        Doubt::OnlyRuns => {
            "it passes a call that the solver does not follow, and no run has had the fault"
        }
        Doubt::UnknownCallee => {
            "it passes a function that is given shared memory, and has no body and no model"
        }
    }
}

/// An encoding, and its assertions together with that no doubt is needed.
struct Attempt {
    encoding: Encoding,
    strict: Vec<Term>,
}

struct Problem {
    query: Query,
    is_doubtful: bool,
    all: Option<Attempt>,
    /// A large formula is first tried in the two smaller forms.
    outline: Option<Attempt>,
    serial: Option<Attempt>,
}

/// The stage that found no model, and why.
type Refusal = (&'static str, &'static str);

/// What deciding some unrollings gave.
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

/// Each query comes with whether something that the unrolling has left out may prevent its faults.
pub fn decide(
    analysis: &Analysis<'_>,
    unrolling: &mut Unrolling,
    queries: Vec<(Query, bool)>,
    options: &Options<'_>,
) -> Decided {
    let (mut all, mut queries) = (Decided::default(), queries.into_iter());
    let mut serial_left = MOST_SERIAL;
    while queries.len() > 0 && serial_left > 0 {
        // The rest of such an unrolling is as hard, so it gets only what is cheap.
        let is_hard =
            all.outcome.tally.undecided_queries >= MOST_UNDECIDED && options.focus.is_none();
        let problems = encode(unrolling, queries.by_ref().take(BATCH), is_hard);
        if is_hard {
            let tried = problems.iter().filter(|problem| problem.serial.is_some()).count();
            serial_left = serial_left.saturating_sub(tried);
        }
        let setting = Setting { analysis, unrolling };
        let each: Vec<Decided> = problems
            .par_iter()
            .with_max_len(1)
            .map(|problem| decide_one(setting, problem, options))
            .collect();
        each.into_iter().for_each(|decided| all.absorb(decided));
    }
    all.outcome.tally.undecided_queries += queries.len();
    all
}

fn encode(
    unrolling: &mut Unrolling,
    queries: impl Iterator<Item = (Query, bool)>,
    only_serial: bool,
) -> Vec<Problem> {
    let mut terms = std::mem::take(&mut unrolling.terms);
    let mut encoder = Encoder::new(unrolling, &mut terms);
    let mut attempt = |query: &Query, schedules| {
        let encoding = encoder.encode(query, schedules);
        Attempt { strict: encoder.without_doubts(&encoding), encoding }
    };
    let problem = |(query, is_doubtful): (Query, bool)| {
        let all = (!only_serial).then(|| attempt(&query, Schedules::All));
        let is_large = all.as_ref().is_some_and(|all| all.encoding.size > SMALL_FORMULA);
        let outline = is_large.then(|| attempt(&query, Schedules::Outline));
        // Later event patterns have all the earlier ones in their past, and are far harder.
        let first = &query.candidates[0];
        let head = first.pattern.as_ref().map(|_| Query {
            candidates: query
                .candidates
                .iter()
                .filter(|each| each.source.event == first.source.event)
                .take(FIRST_PATTERNS)
                .cloned()
                .collect(),
            ..query
        });
        let first = head.as_ref().unwrap_or(&query);
        let is_part = first.candidates.len() < query.candidates.len();
        let serial = match Schedules::serial(unrolling, first).or(is_part.then_some(Schedules::All))
        {
            Some(schedules) if is_large || only_serial => Some(attempt(first, schedules)),
            _ => None,
        };
        Problem { query, is_doubtful, all, outline, serial }
    };
    let problems = queries.map(problem).collect();
    unrolling.terms = terms;
    problems
}

fn record(decision: Decision, tally: &mut Tally) -> Result<Model, Refusal> {
    tally.queries += 1;
    tally.refuted_by_guards += usize::from(decision.stage == Stage::Guards);
    tally.refuted_by_order += usize::from(decision.stage == Stage::Order);
    tally.solver_queries += usize::from(matches!(decision.stage, Stage::Solver | Stage::Cubes));
    tally.cubed_queries += usize::from(decision.stage == Stage::Cubes);
    let is_unknown = matches!(decision.verdict, Verdict::Unknown);
    tally.decided_by_cubes += usize::from(decision.stage == Stage::Cubes && !is_unknown);

    match (decision.verdict, decision.stage) {
        (Verdict::Satisfiable(model), _) => Ok(model),
        (Verdict::Unknown, _) => Err(UNDECIDED),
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

impl Attempt {
    fn doubts(&self, model: &Model) -> Vec<Doubt> {
        self.encoding
            .doubts
            .iter()
            .filter(|doubt| model.holds(doubt.0))
            .map(|doubt| doubt.1)
            .collect()
    }

    /// A model that needs no doubt, if there is one. Most queries fail either way, so that is asked last.
    fn solve(
        &self,
        unrolling: &Unrolling,
        budget: Budget,
        options: &Options<'_>,
        tally: &mut Tally,
    ) -> Result<Model, Refusal> {
        let guards = self.encoding.events.iter().map(|&event| unrolling.events[event].guard);
        let observed: Vec<Term> = guards.chain(self.encoding.faults.iter().copied()).collect();
        let mut solve = |assertions| {
            record(
                Formula::observing(&unrolling.terms, assertions, &observed)
                    .with_cache(options.memory)
                    .solve(budget),
                tally,
            )
        };
        let loose = solve(&self.encoding.assertions)?;
        Ok(if self.doubts(&loose).is_empty() {
            loose
        } else {
            solve(&self.strict).unwrap_or(loose)
        })
    }
}

impl Problem {
    fn solve(
        &self,
        unrolling: &Unrolling,
        options: &Options<'_>,
        tally: &mut Tally,
    ) -> Result<(&Attempt, Model), Refusal> {
        let budget = budget(options);
        let outline = self.outline.as_ref().map(|outline| {
            Formula::new(&unrolling.terms, &outline.encoding.assertions).with_cache(options.memory)
        });
        if let Some(refuted) = outline.and_then(|outline| outline.refute_roughly(budget)) {
            record(refuted, tally)?;
        }
        let serial = self.serial.as_ref().and_then(|serial| {
            Some((
                serial,
                serial.solve(unrolling, Budget { splits: 0, ..budget }, options, tally).ok()?,
            ))
        });
        match serial {
            Some((attempt, model))
                if attempt.doubts(&model).is_empty() && !attempt.encoding.is_truncated =>
            {
                Ok((attempt, model))
            }
            _ => self
                .all
                .as_ref()
                .ok_or(UNDECIDED)
                .and_then(|all| Ok((all, all.solve(unrolling, budget, options, tally)?)))
                .or_else(|refusal| serial.ok_or(refusal)),
        }
    }
}

fn decide_one(setting: Setting<'_>, problem: &Problem, options: &Options<'_>) -> Decided {
    let (query, unrolling, mut decided) = (&problem.query, setting.unrolling, Decided::default());
    if options.trace == Some(Trace::Smt) {
        decided.outcome.traces.extend(problem.all.as_ref().map(|all| script(setting, query, all)));
    }
    let remark = |stage, text: &str| {
        options
            .focus
            .map(|_| Remark::on_candidate(setting, query.rule, &query.candidates[0], stage, text))
    };
    let (attempt, model) = match problem.solve(unrolling, options, &mut decided.outcome.tally) {
        Ok(solved) => solved,
        Err(refusal) => {
            decided.outcome.tally.undecided_queries += usize::from(refusal == UNDECIDED);
            decided.outcome.remarks.extend(remark(refusal.0, refusal.1));
            return decided;
        }
    };
    let encoding = &attempt.encoding;
    let mut doubts: Vec<&str> = attempt.doubts(&model).into_iter().map(explain).collect();
    doubts.extend(
        problem
            .is_doubtful
            .then_some(UNSURE)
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
            &schedule(unrolling, encoding, &model, fault),
            doubts,
        );
        decided.found.push(Found {
            cause: Cause::of_candidate(setting, query.rule, fault),
            wider: None,
            is_consequence: false,
            finding,
        });
    }
    decided
}

fn script(setting: Setting<'_>, query: &Query, attempt: &Attempt) -> String {
    let first = &query.candidates[0];
    let at = |event| {
        let frame =
            crate::frames::frames(setting.analysis, &setting.stack(event), false).swap_remove(0);
        format!("{}:{}", frame.function.replace('\n', " "), frame.line)
    };
    format!(
        "; {} from {} to {}, among {} candidates\n{}(check-sat)\n(reset)\n",
        query.rule.id,
        first.source.event.map_or("the start".to_owned(), at),
        at(first.sink),
        query.candidates.len(),
        Formula::new(&setting.unrolling.terms, &attempt.encoding.assertions).script(),
    )
}
