//! What was not checked, or was cut by a budget. Every form of report says the same.

use std::path::Path;

use canary_checkers::Tally;

use crate::input::Loaded;
use crate::paths;
use crate::text::count;

/// How many names a note gives.
const MOST_NAMED: usize = 5;

pub struct Note {
    /// As SARIF names them: `error`, `warning` or `note`.
    pub level: &'static str,
    pub text: String,
}

fn some_of(names: impl Iterator<Item = String>) -> String {
    let names: Vec<String> = names.collect();
    let rest = if names.len() > MOST_NAMED {
        format!(" and {} more", names.len() - MOST_NAMED)
    } else {
        String::new()
    };
    names[..names.len().min(MOST_NAMED)].join(", ") + &rest
}

fn files<'a>(paths: impl Iterator<Item = &'a Path>) -> Option<String> {
    Some(some_of(paths.map(paths::for_display))).filter(|names| !names.is_empty())
}

pub fn gather(loaded: &Loaded, tally: &Tally) -> Vec<Note> {
    let mut notes: Vec<Note> = loaded
        .failures
        .iter()
        .map(|failure| Note { level: "error", text: failure.to_string() })
        .collect();
    let bare = files(loaded.without_debug_information()).map(|names| {
        format!("no debug information in {names}; compile with -g to see lines and names")
    });
    let skipped = files(loaded.skipped.iter().map(AsRef::as_ref))
        .map(|names| format!("not read, being neither C nor C++: {names}"));
    notes.extend(bare.into_iter().chain(skipped).map(|text| Note { level: "warning", text }));
    let counted = [
        (tally.surveyed_programs, "program", "too large to decide whole, and checked by episodes"),
        (
            tally.protected_sources,
            "source",
            "set aside, which a wait or a count may protect; --min-confidence possible examines those",
        ),
        (tally.unexamined, "lead", "left unexamined by the budget"),
        (tally.undecided_queries, "query", "left undecided by the solver's budget"),
        (tally.incomplete_scenes, "scene", "cut short by the budget of steps or of rounds"),
        (tally.summarised_calls, "call", "on shared memory summarised, and not unfolded"),
        (tally.omitted_threads, "thread", "not unfolded"),
        (tally.unresolved_calls, "call", "through a pointer with no known target"),
    ];
    let cuts = counted
        .into_iter()
        .filter(|cut| cut.0 > 0)
        .map(|(number, noun, what)| format!("{} {what}", count(number, noun)));
    notes.extend(cuts.chain(unknown_functions(tally)).map(|text| Note { level: "note", text }));
    notes
}

fn unknown_functions(tally: &Tally) -> Option<String> {
    let mut unknown: Vec<_> = tally.unknown_functions.iter().collect();
    unknown.sort_by_key(|&(_, &calls)| std::cmp::Reverse(calls));
    let names = some_of(unknown.into_iter().map(|(name, _)| format!("`{name}`")));
    (!names.is_empty()).then(|| format!("given shared memory, with no body and no model: {names}"))
}
