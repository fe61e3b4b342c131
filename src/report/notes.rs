//! What was not checked, or was cut by a budget. Every form of report says the same.

use canary_checkers::Tally;

use crate::results::{Checked, Ran, Results};
use crate::triage::{Entry, Triaged};
use crate::wording::{count, some_of};

pub struct Note {
    /// As SARIF names them: `error`, `warning` or `note`.
    pub level: &'static str,
    pub text: String,
}

pub fn gather(results: &Results, triaged: &Triaged) -> Vec<Note> {
    let (tally, withheld, absent) = (&triaged.tally, &triaged.withheld, triaged.absent.as_ref());
    let errors = results.all_errors().map(|text| Note { level: "error", text: text.clone() });
    let warnings = results
        .warnings
        .iter()
        .chain(&triaged.warnings)
        .cloned()
        .chain(unseen_threads(results, tally));
    let mut notes: Vec<Note> =
        errors.chain(warnings.map(|text| Note { level: "warning", text })).collect();
    let counted = [
        (
            tally.cut_paths,
            "path",
            "from a source to another thread cut: no run got there, or the budget ran out; a higher `slice-steps` runs more",
        ),
        (
            tally.unreached_functions,
            "function",
            "not reached by a run, and so not checked for races and locks; a higher `slice-steps` runs more",
        ),
        (
            tally.unexamined,
            "candidate",
            "left unexamined by the budget; a higher `slice-steps` examines more",
        ),
        (
            tally.undecided_queries,
            "query",
            "left undecided by the solver's budget; a higher `solver` decides more",
        ),
        (
            tally.incomplete_unrollings,
            "unrolled program",
            "cut short by the budget of steps or of rounds; runs of slices take over, and a higher `slice-steps` gives them more",
        ),
        (
            tally.summarised_calls,
            "call",
            "on shared memory summarised, and not unrolled; a higher `whole-steps` unrolls more",
        ),
        (
            tally.omitted_threads,
            "thread",
            "not unrolled, and left to runs of slices; a higher `slice-steps` runs more",
        ),
        (tally.unresolved_calls, "call", "through a pointer with no known target"),
        (
            tally.unconfirmed_findings,
            "finding",
            "not reached by a run, and so not confirmed; a higher `confirm-steps` or `runs` tries longer",
        ),
        (withheld.suppressed, "finding", "suppressed by a comment"),
        (withheld.excluded, "finding", "in excluded paths"),
        (withheld.in_dependencies, "finding", "wholly in dependencies, which --dependencies shows"),
        (withheld.in_baseline, "finding", "already in the baseline"),
        (withheld.outside_diff, "finding", "not caused by the change"),
        (
            absent.map_or(0, |absent| absent.unchecked),
            "entry",
            "of the baseline not found again, in code that was not checked in full",
        ),
    ];
    let cuts = counted
        .into_iter()
        .filter(|cut| cut.0 > 0)
        .map(|(number, noun, what)| format!("{} {what}", count(number, noun)));
    notes.extend(
        assumptions(results)
            .chain(cuts)
            .chain(absent.and_then(|absent| fixed(&absent.fixed)))
            .chain(unknown_functions(tally))
            .chain(searches(tally))
            .chain(results.ran.iter().flat_map(runs))
            .chain(results.notes.iter().cloned())
            .map(|text| Note { level: "note", text }),
    );
    notes
}

/// Those of a life cycle that turns out to have no threads matter only if none has any.
fn assumptions(results: &Results) -> impl Iterator<Item = String> {
    let has_threads =
        |each: &Checked| each.outcome.as_ref().is_ok_and(|outcome| outcome.tally.spawns > 0);
    let has_none = !results.programs.iter().any(has_threads);
    results
        .programs
        .iter()
        .filter(move |each| has_none || has_threads(each))
        .filter_map(|each| each.assumption.clone())
}

/// Where threads may run that canary has not seen, "No findings" says little.
fn unseen_threads(results: &Results, tally: &Tally) -> impl Iterator<Item = String> {
    const REMEDY: &str =
        "add the sources of the library that starts them, or a model with `does.spawn` in --models";
    let handed =
        some_of(tally.handed_over.iter().map(|(callee, given)| format!("`{given}` to `{callee}`")));
    let threadless = some_of(results.programs.iter().filter_map(|each| each.threadless.clone()));
    let causes = [
        (
            "functions go to code with no body and no model, which may run them in threads that were not checked",
            handed,
        ),
        ("no thread was found in programs that are built for threads", threadless),
    ];
    causes
        .into_iter()
        .filter(|cause| !cause.1.is_empty())
        .map(|(cause, names)| format!("{cause}: {names}; {REMEDY}"))
}

fn runs(ran: &Ran) -> Vec<String> {
    let tried = ran.targets - ran.untried_targets;
    let mut notes = vec![format!(
        "{} recorded {}, and tried {tried} of {} worth trying",
        count(ran.runs, "run"),
        count(ran.events, "event"),
        count(ran.targets, "other order"),
    )];
    if ran.untried_targets > 0 {
        notes[0] += "; --runs tries more";
    }
    for (names, noun) in
        [(&ran.unreached_threads, "thread"), (&ran.unreached_candidates, "static candidate")]
    {
        if !names.is_empty() {
            let (number, names) = (count(names.len(), noun), some_of(names.iter().cloned()));
            notes.push(format!("{number} never reached by the workload: {names}"));
        }
    }
    notes
}

fn searches(tally: &Tally) -> Option<String> {
    let reasons = Vec::from_iter(tally.search_cuts.keys().map(|cut| cut.describe())).join("; ");
    let reasons = match &tally.unsupported {
        Some((function, line)) => {
            format!("{reasons} (a run first stopped at line {line} in `{function}`)")
        }
        None => reasons,
    };
    let runs = count(tally.runs, "run");
    Some(match (tally.searches, tally.searches - tally.complete_searches.min(tally.searches)) {
        (0, _) => return None,
        (_, 0) => format!("the executor's search is complete, after {runs}"),
        (1, _) => format!("the executor's search is not complete, after {runs}: {reasons}"),
        (all, open) => format!(
            "the executor's search of {open} of {all} programs is not complete, after {runs}: {reasons}"
        ),
    })
}

fn unknown_functions(tally: &Tally) -> Option<String> {
    let mut unknown: Vec<_> = tally.unknown_functions.iter().collect();
    unknown.sort_by_key(|&(_, &calls)| std::cmp::Reverse(calls));
    let names = some_of(unknown.into_iter().map(|(name, _)| format!("`{name}`")));
    (!names.is_empty()).then(|| format!("given shared memory, with no body and no model: {names}"))
}

fn fixed(entries: &[Entry]) -> Option<String> {
    let names =
        some_of(entries.iter().map(|entry| format!("{} in `{}`", entry.rule, entry.sink.function)));
    (!entries.is_empty())
        .then(|| format!("{} of the baseline fixed: {names}", count(entries.len(), "entry")))
}
