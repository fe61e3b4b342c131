//! The few lines of source that the terminal shows around each end of a finding.

use std::path::Path;

use canary_checkers::{Finding, Frame};
use miette::{GraphicalReportHandler, LabeledSpan, MietteDiagnostic, NamedSource, Severity};

use super::{Report, told};
use crate::paths;
use crate::wording::printable;

/// Two places at most this many lines apart share a snippet.
const NEAR: u32 = 4;
/// In characters. The rest of a longer line is left out.
const LONGEST_LINE: usize = 160;

/// A line, and what is said under it.
type Mark<'a> = (&'a Frame, String);

/// The fault comes first, under the message.
pub fn snippets(report: &Report, finding: &Finding, handler: &GraphicalReportHandler) -> String {
    let (source, sink, changed) = (finding.source(), finding.sink(), report.location(finding));
    let code = format!("{} ({})", finding.rule.id, finding.confidence.name());
    let heading = MietteDiagnostic::new(printable(&finding.message)).with_code(code);
    let mut parts = vec![(heading, vec![(sink.frame(), told(finding, sink))])];
    let start = (!std::ptr::eq(source, sink))
        .then(|| ("It starts here", (source.frame(), told(finding, source))));
    let is_elsewhere = [source, sink].iter().all(|end| end.frame() != changed);
    let change = is_elsewhere.then(|| ("The change", (changed, "changed here".to_owned())));
    for (title, mark) in start.into_iter().chain(change) {
        let is_near =
            |other: &Frame| other.file == mark.0.file && other.line.abs_diff(mark.0.line) <= NEAR;
        match parts.iter_mut().find(|part| is_near(part.1[0].0)) {
            Some(part) => part.1.push(mark),
            None => parts
                .push((MietteDiagnostic::new(title).with_severity(Severity::Advice), vec![mark])),
        }
    }
    let mut out = String::new();
    for (diagnostic, marks) in parts {
        let shown =
            |line: &String| String::from_iter(printable(line).chars().take(LONGEST_LINE)) + "\n";
        let lines = Vec::from_iter(report.sources.all_lines(marks[0].0).iter().map(shown));
        let labels =
            marks.iter().enumerate().filter_map(|(index, mark)| label(mark, &lines, index == 0));
        let name = printable(&paths::for_display(Path::new(
            marks[0].0.file.as_deref().unwrap_or_default(),
        )));
        let shown = miette::Report::new(diagnostic.with_labels(labels))
            .with_source_code(NamedSource::new(name, lines.concat()));
        handler.render_report(&mut out, shown.as_ref()).expect("a string takes any text");
    }
    out
}

/// The label lies under the whole line, since a column points into the middle of an expression.
fn label((frame, text): &Mark<'_>, lines: &[String], is_primary: bool) -> Option<LabeledSpan> {
    let index = frame.line.checked_sub(1)? as usize;
    let line = lines.get(index)?;
    let code = line.split(" //").next().unwrap_or(line).trim();
    let indentation = if code.is_empty() { 0 } else { line.len() - line.trim_start().len() };
    let start = lines[..index].iter().map(String::len).sum::<usize>() + indentation;
    let (text, span) = (Some(printable(text)), (start, code.len()));
    Some(if is_primary {
        LabeledSpan::new_primary_with_span(text, span)
    } else {
        LabeledSpan::new_with_span(text, span)
    })
}
