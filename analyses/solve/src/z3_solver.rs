//! One check by Z3. Its resource limit repeats only in a fresh context, so each check has its own.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use z3::ast::{BV, Bool, Int};
use z3::{Config, Context, Params, SatResult, Solver, Tactic};

use crate::{Formula, Model, Node, Term, Verdict};

/// Says when the answer is no longer wanted.
pub type Cancel<'a> = &'a (dyn Fn() -> bool + Sync);

/// Z3's sparse solver of difference logic answers `unknown` where this one finds a model.
const DENSE_DIFFERENCE_LOGIC: u32 = 3;

const CANCEL_POLL: Duration = Duration::from_millis(5);

/// For each so many resource units of its budget, a query gets so many megabytes.
const USUAL_LIMIT: u32 = 2_000_000;
const MEGABYTES: u32 = 2048;

/// The dense solver makes a table of all pairs of moments, before it looks at any limit.
const MOST_PAIRS_PER_UNIT: u64 = 16;

/// A quicker answer is not worth remembering.
const WORTH_REMEMBERING: Duration = Duration::from_millis(10);

/// What Z3 has said. The numbers of a model are those of the variables, and then of the moments.
#[derive(Serialize, Deserialize)]
pub enum Answer {
    Satisfiable(Vec<u64>),
    Unsatisfiable,
    Unknown,
}

/// Keeps answers between runs. Z3 gives one answer to one script and limit, so no verdict changes.
pub trait AnswerCache: Sync {
    fn recall(&self, script: &str, limit: u32) -> Option<Answer>;
    fn remember(&self, script: &str, limit: u32, answer: &Answer);
}

pub fn version() -> &'static str {
    z3::full_version()
}

pub fn check(
    formula: &Formula<'_>,
    script: &str,
    limit: u32,
    cancel: Option<Cancel<'_>>,
) -> Verdict {
    let answer = ask(formula, script, limit, cancel, |found| read_model(formula, found));
    match answer {
        Answer::Satisfiable(numbers) => {
            complete(formula, &numbers).map_or(Verdict::Unknown, Verdict::Satisfiable)
        }
        Answer::Unsatisfiable => Verdict::Unsatisfiable,
        Answer::Unknown => Verdict::Unknown,
    }
}

pub fn refutes(formula: &Formula<'_>, script: &str, limit: u32) -> bool {
    // The comment keeps an answer without its model apart from one with it.
    matches!(ask(formula, &format!("{script};\n"), limit, None, |_| None), Answer::Unsatisfiable)
}

fn ask(
    formula: &Formula<'_>,
    script: &str,
    limit: u32,
    cancel: Option<Cancel<'_>>,
    read: impl Fn(&z3::Model) -> Option<Vec<u64>> + Sync,
) -> Answer {
    if let Some(known) = formula.cache.and_then(|memory| memory.recall(script, limit)) {
        return known;
    }
    if formula.moments().len().pow(2) as u64
        > MOST_PAIRS_PER_UNIT * u64::from(limit.max(USUAL_LIMIT))
    {
        return Answer::Unknown;
    }
    let start = Instant::now();
    let answer = z3::with_z3_config(&Config::new(), || {
        let solver = solver(script, limit);
        match cancel.map_or_else(|| solver.check(), |cancel| check_until(&solver, cancel)) {
            SatResult::Unsat => Answer::Unsatisfiable,
            SatResult::Unknown => Answer::Unknown,
            SatResult::Sat => solver
                .get_model()
                .and_then(|model| read(&model))
                .map_or(Answer::Unknown, Answer::Satisfiable),
        }
    });
    // What Z3 says when it is interrupted, or out of time, is no answer to the script.
    let is_kept = (WORTH_REMEMBERING..longest(limit)).contains(&start.elapsed())
        && !cancel.is_some_and(|cancel| cancel());
    if let Some(memory) = formula.cache
        && is_kept
    {
        memory.remember(script, limit, &answer);
    }
    answer
}

/// Z3 does not count all of its work in resource units. No query that it does count gets near this.
fn longest(limit: u32) -> Duration {
    Duration::from_secs(5) + Duration::from_micros(20) * limit
}

fn solver(script: &str, limit: u32) -> Solver {
    // The plain `smt` tactic starts three times as fast as the default solver.
    let solver = Tactic::new("smt").solver();
    let mut parameters = Params::new();
    parameters.set_u32("rlimit", limit.max(1));
    parameters.set_u32("timeout", longest(limit).as_millis() as u32);
    // Z3 counts the memory of all its threads together.
    let megabytes = MEGABYTES * limit.div_ceil(USUAL_LIMIT).max(1);
    parameters.set_u32("max_memory", megabytes.saturating_mul(rayon::current_num_threads() as u32));
    // By default Z3 catches Ctrl-C and answers `unknown`, which would pass for a spent budget.
    parameters.set_bool("ctrl_c", false);
    // Moments are only ever compared, which a solver of difference logic does far faster.
    parameters.set_bool("auto_config", false);
    parameters.set_u32("relevancy", 0);
    parameters.set_u32("arith.solver", DENSE_DIFFERENCE_LOGIC);
    solver.set_params(&parameters);
    solver.from_string(script);
    solver
}

fn check_until(solver: &Solver, cancel: Cancel<'_>) -> SatResult {
    let context = Context::thread_local();
    let (handle, done) = (context.handle(), AtomicBool::new(false));
    thread::scope(|scope| {
        let watcher = scope.spawn(|| {
            while !done.load(Ordering::Acquire) {
                if cancel() {
                    handle.interrupt();
                }
                thread::park_timeout(CANCEL_POLL);
            }
        });
        let result = solver.check();
        done.store(true, Ordering::Release);
        watcher.thread().unpark();
        if cancel() { SatResult::Unknown } else { result }
    })
}

fn variables(formula: &Formula<'_>) -> impl Iterator<Item = Term> {
    formula
        .nodes
        .iter()
        .copied()
        .filter(|&term| matches!(formula.terms.node(term), Node::Variable { .. }))
}

fn read_model(formula: &Formula<'_>, found: &z3::Model) -> Option<Vec<u64>> {
    let values = variables(formula).map(|term| {
        let name = formula.name(term).to_string();
        match formula.terms.bits(term) {
            1 => Some(found.eval(&Bool::new_const(name), true)?.as_bool()?.into()),
            bits => found.eval(&BV::new_const(name, bits.into()), true)?.as_u64(),
        }
    });
    let times = formula.moments().into_iter().map(|moment| {
        Some(found.eval(&Int::new_const(moment.to_string()), true)?.as_i64()?.cast_unsigned())
    });
    values.chain(times).collect()
}

/// `None` unless the values really satisfy the formula, which guards against a misread script.
fn complete(formula: &Formula<'_>, numbers: &[u64]) -> Option<Model> {
    let mut numbers = numbers.iter().copied();
    let values = variables(formula).zip(&mut numbers).collect();
    let times = formula.moments().into_iter().zip(numbers.map(u64::cast_signed)).collect();
    let model = Model::complete(formula, values, times);
    formula.assertions.iter().all(|&assertion| model.holds(assertion)).then_some(model)
}
