//! One check by Z3. Its resource limit repeats only in a fresh context, so each check has its own.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use z3::ast::{BV, Bool, Int};
use z3::{Config, Context, Params, SatResult, Solver, Tactic};

use crate::{Formula, Model, Node, Term, Verdict};

/// Says when the answer is no longer wanted.
pub type Cancel<'a> = &'a (dyn Fn() -> bool + Sync);

/// Z3's sparse solver of difference logic answers `unknown` where this one finds a model.
const DENSE_DIFFERENCE_LOGIC: u32 = 3;

const CANCEL_POLL: Duration = Duration::from_millis(5);

pub fn check(
    formula: &Formula<'_>,
    script: &str,
    limit: u32,
    cancel: Option<Cancel<'_>>,
) -> Verdict {
    z3::with_z3_config(&Config::new(), || {
        let solver = solver(script, limit);
        match cancel.map_or_else(|| solver.check(), |cancel| check_until(&solver, cancel)) {
            SatResult::Unsat => Verdict::Unsatisfiable,
            SatResult::Unknown => Verdict::Unknown,
            SatResult::Sat => {
                let model = solver.get_model().and_then(|model| read_model(formula, &model));
                model.map_or(Verdict::Unknown, Verdict::Satisfiable)
            }
        }
    })
}

pub fn refutes(script: &str, limit: u32) -> bool {
    z3::with_z3_config(&Config::new(), || solver(script, limit).check() == SatResult::Unsat)
}

fn solver(script: &str, limit: u32) -> Solver {
    // The plain `smt` tactic starts three times as fast as the default solver.
    let solver = Tactic::new("smt").solver();
    let mut parameters = Params::new();
    parameters.set_u32("rlimit", limit.max(1));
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

/// `None` unless the values really satisfy the formula, which guards against a misread script.
fn read_model(formula: &Formula<'_>, found: &z3::Model) -> Option<Model> {
    let read = |term: Term| {
        let name = formula.name(term).to_string();
        let value = match formula.terms.bits(term) {
            1 => found.eval(&Bool::new_const(name), true)?.as_bool()?.into(),
            bits => found.eval(&BV::new_const(name, bits.into()), true)?.as_u64()?,
        };
        Some((term, value))
    };
    let is_variable = |term: &Term| matches!(formula.terms.node(*term), Node::Variable { .. });
    let values =
        formula.nodes.iter().copied().filter(is_variable).map(read).collect::<Option<_>>()?;
    let times = formula.moments().into_iter().map(|moment| {
        Some((moment, found.eval(&Int::new_const(moment.to_string()), true)?.as_i64()?))
    });
    let model = Model::complete(formula, values, times.collect::<Option<_>>()?);
    formula.assertions.iter().all(|&assertion| model.holds(assertion)).then_some(model)
}
