//! The report for a terminal.

use std::path::Path;

use canary_checkers::{Finding, Frame, Step};
use miette::{
    GraphicalReportHandler, GraphicalTheme, LabeledSpan, MietteDiagnostic, NamedSource, Severity,
};

use super::Report;
use crate::paths;
use crate::wording::{count, printable};

const WIDTH: usize = 100;
/// How many callers of a source or a sink, and how many other pairs, are listed.
const MOST_CALLERS: usize = 6;
const MOST_OTHERS: usize = 8;

pub fn human(report: &Report, is_terminal: bool) -> String {
    let has_colour =
        is_terminal && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let theme =
        if has_colour { GraphicalTheme::unicode() } else { GraphicalTheme::unicode_nocolor() };
    let handler = GraphicalReportHandler::new_themed(theme).with_width(WIDTH).with_links(false);
    let mut out = String::new();
    for finding in &report.findings {
        out += &snippets(report, finding, &handler);
        out += &printable(&details(report, finding));
    }
    out + &printable(&summary(report))
}

pub fn place(frame: &Frame) -> String {
    match &frame.file {
        Some(file) => format!("{}:{}", paths::for_display(Path::new(file)), frame.line),
        None => frame.function.clone(),
    }
}

/// The sink's file comes first, under the message.
fn snippets(report: &Report, finding: &Finding, handler: &GraphicalReportHandler) -> String {
    let (source, sink) = (finding.source(), finding.sink());
    let heading = MietteDiagnostic::new(printable(&finding.message)).with_code(format!(
        "{} ({})",
        finding.rule.id,
        finding.confidence.name()
    ));
    let parts = match source.frame().file == sink.frame().file {
        true if std::ptr::eq(source, sink) => vec![(heading, vec![sink])],
        true => vec![(heading, vec![sink, source])],
        false => vec![
            (heading, vec![sink]),
            (MietteDiagnostic::new("It starts here").with_severity(Severity::Advice), vec![source]),
        ],
    };
    let mut out = String::new();
    for (diagnostic, steps) in parts {
        let lines: Vec<String> = report
            .sources
            .all_lines(steps[0].frame())
            .iter()
            .map(|line| printable(line) + "\n")
            .collect();
        let labels = steps
            .iter()
            .enumerate()
            .filter_map(|(index, step)| label(finding, step, &lines, index == 0));
        let name = printable(&paths::for_display(Path::new(
            steps[0].frame().file.as_deref().unwrap_or_default(),
        )));
        let shown = miette::Report::new(diagnostic.with_labels(labels))
            .with_source_code(NamedSource::new(name, lines.concat()));
        handler.render_report(&mut out, shown.as_ref()).expect("a string takes any text");
    }
    out
}

/// The label lies under the whole line, since a column points into the middle of an expression.
fn label(
    finding: &Finding,
    step: &Step,
    lines: &[String],
    is_primary: bool,
) -> Option<LabeledSpan> {
    let index = step.frame().line.checked_sub(1)? as usize;
    let line = lines.get(index)?;
    let start = lines[..index].iter().map(String::len).sum::<usize>() + line.len()
        - line.trim_start().len();
    let code = line.split(" //").next().unwrap_or(line).trim();
    let (text, span) = (Some(printable(&super::told(finding, step))), (start, code.len()));
    (!code.is_empty()).then(|| {
        if is_primary {
            LabeledSpan::new_primary_with_span(text, span)
        } else {
            LabeledSpan::new_with_span(text, span)
        }
    })
}

fn details(report: &Report, finding: &Finding) -> String {
    let widest = finding.threads.iter().map(|name| name.chars().count()).max().unwrap_or(0);
    let mut lines = vec!["  Schedule:".to_owned()];
    for (index, step) in finding.steps.iter().enumerate() {
        let thread = &finding.threads[step.thread];
        lines.push(format!(
            "  {:>3}. {thread:widest$}  {} ({})",
            index + 1,
            step.action,
            place(step.frame())
        ));
        if (index == finding.source || index + 1 == finding.steps.len()) && step.stack.len() > 1 {
            let mut callers: Vec<&str> =
                step.stack.iter().take(MOST_CALLERS).map(|frame| frame.function.as_str()).collect();
            callers.extend((step.stack.len() > MOST_CALLERS).then_some("…"));
            lines.push(format!("       {:widest$}    in {}", "", callers.join(" ← ")));
        }
    }
    if !finding.others.is_empty() {
        lines.push("  With the same cause:".to_owned());
        lines.extend(
            finding
                .others
                .iter()
                .take(MOST_OTHERS)
                .map(Finding::pair)
                .map(|pair| format!("       {}, then {}", place(&pair.source), place(&pair.sink))),
        );
        lines.extend(
            finding
                .others
                .len()
                .checked_sub(MOST_OTHERS + 1)
                .map(|rest| format!("       and {} more", rest + 1)),
        );
    }
    lines.extend(
        report
            .change(finding)
            .map(|text| format!("  {text} ({}).", place(report.location(finding).1))),
    );
    lines.extend(finding.doubts.iter().map(|doubt| format!("  Only possible: {doubt}.")));
    lines.extend(finding.inputs.iter().map(|input| format!("  Needs: {input}.")));
    lines.push(format!("  Fix: {}.\n\n", finding.hint));
    lines.join("\n")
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
