//! The report for a terminal. A finding fits on one screen, and the other formats have all of it.

use std::path::Path;

use canary_checkers::{Finding, Frame};
use canary_models::Library;
use miette::{GraphicalReportHandler, GraphicalTheme};

use super::snippets::snippets;
use super::{Report, other_pairs, short_name, with_short_names};
use crate::paths;
use crate::wording::{count, printable};

const WIDTH: usize = 100;
/// Of one finding. Its schedule gets what the rest leaves of those.
const MOST_LINES: usize = 56;
/// How many steps are listed, and how many callers of a source or a sink.
const MOST_STEPS: usize = 12;
const MOST_CALLERS: usize = 6;
/// The same for its other pairs, its doubts and its inputs.
const MOST_LISTED: usize = 3;

pub fn human(report: &Report, is_terminal: bool) -> String {
    let has_colour =
        is_terminal && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let theme =
        if has_colour { GraphicalTheme::unicode() } else { GraphicalTheme::unicode_nocolor() };
    let handler = GraphicalReportHandler::new_themed(theme).with_width(WIDTH).with_links(false);
    let mut out = String::new();
    for finding in report.ranked() {
        let (source, advice) = (snippets(report, finding, &handler), advice(report, finding));
        let room = MOST_LINES.saturating_sub(source.lines().count() + advice.len());
        let mut tries = (2..=MOST_STEPS).rev().map(|most| schedule(finding, most));
        let schedule =
            tries.find(|lines| lines.len() <= room).unwrap_or_else(|| schedule(finding, 2));
        out += &(source + &printable(&[schedule, advice].concat().join("\n")) + "\n\n");
    }
    out + &printable(&summary(report))
}

pub fn place(frame: &Frame) -> String {
    match &frame.file {
        Some(file) => format!("{}:{}", paths::for_display(Path::new(file)), frame.line),
        None => frame.function.clone(),
    }
}

/// The indices of the steps that matter most: the two ends, the essential ones, and then the latest of the two threads.
fn chosen_steps(finding: &Finding, most: usize) -> Vec<usize> {
    let (last, threads) =
        (finding.steps.len() - 1, [finding.source().thread, finding.sink().thread]);
    let rank = |index: usize| {
        let step = &finding.steps[index];
        let is_in_library =
            step.frame().file.as_ref().is_some_and(|file| Library::get().has_file(file));
        let is_end = index == finding.source || index == last;
        (is_end || !is_in_library).then_some((
            is_end,
            step.is_essential,
            threads.contains(&step.thread),
            index,
        ))
    };
    let mut ranks = Vec::from_iter((0..=last).filter_map(rank));
    ranks.sort_unstable_by(|a, b| b.cmp(a));
    let mut indices = Vec::from_iter(ranks.into_iter().take(most).map(|rank| rank.3));
    indices.sort_unstable();
    indices
}

fn schedule(finding: &Finding, most: usize) -> Vec<String> {
    let chosen = chosen_steps(finding, most);
    let thread = |index: usize| short_name(&finding.threads[finding.steps[index].thread]);
    let widest = chosen.iter().map(|&index| thread(index).chars().count()).max().unwrap_or(0);
    let (mut lines, mut next) = (vec!["  Schedule:".to_owned()], 0);
    for &index in &chosen {
        if index > next {
            lines.push(format!("       … {}", count(index - next, "step")));
        }
        let (action, place) =
            (with_short_names(&finding.steps[index].action), place(finding.steps[index].frame()));
        lines.push(format!("  {:>3}. {:widest$}  {action} ({place})", index + 1, thread(index)));
        let frames = finding.steps[index].frames().map(|frame| short_name(&frame.function));
        let (mut callers, is_end) =
            (Vec::from_iter(frames), index == finding.source || index + 1 == finding.steps.len());
        if is_end && callers.len() > 1 {
            if callers.len() > MOST_CALLERS {
                callers.splice(MOST_CALLERS.., ["…"]);
            }
            lines.push(format!("       {:widest$}    in {}", "", callers.join(" ← ")));
        }
        next = index + 1;
    }
    lines
}

/// The first few, and how many more there are.
fn listed(lines: impl ExactSizeIterator<Item = String>) -> impl Iterator<Item = String> {
    let shown = if lines.len() == MOST_LISTED + 1 { lines.len() } else { MOST_LISTED };
    let rest = (lines.len() > shown).then(|| format!("       and {} more", lines.len() - shown));
    lines.take(shown).chain(rest)
}

fn advice(report: &Report, finding: &Finding) -> Vec<String> {
    let others = other_pairs(finding, place);
    let mut lines =
        Vec::from_iter((!others.is_empty()).then(|| "  With the same cause:".to_owned()));
    lines.extend(listed(
        others.iter().map(|[source, sink]| format!("       {source}, then {sink}")),
    ));
    lines.extend(
        report
            .change(finding)
            .map(|text| format!("  {text} ({}).", place(report.location(finding)))),
    );
    lines.extend(listed(finding.doubts.iter().map(|doubt| format!("  Only possible: {doubt}."))));
    lines.extend(listed(finding.inputs.iter().map(|input| format!("  Needs: {input}."))));
    lines.push(format!("  Fix: {}.", finding.hint));
    lines
}

fn summary(report: &Report) -> String {
    let mut lines = vec![report.extent()];
    // Errors have been shown as they came.
    let (errors, notes): (Vec<_>, Vec<_>) =
        report.notes.iter().partition(|note| note.level == "error");
    lines.extend((!errors.is_empty()).then(|| {
        format!("  warning: {} not checked, for the errors above", count(errors.len(), "input"))
    }));
    lines.extend(notes.iter().map(|note| format!("  {}: {}", note.level, note.text)));
    let off = report.rules_off();
    lines.extend((!off.is_empty()).then(|| format!("  rules that were off: {}", off.join(", "))));
    lines.push(report.verdict() + "\n");
    lines.join("\n")
}
