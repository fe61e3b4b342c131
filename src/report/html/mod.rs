//! The report as one HTML file. `maud` escapes all text, and the page's policy lets no other script run.

mod lanes;
mod source;

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use canary_checkers::{Finding, Frame};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use sha2::{Digest, Sha256};

use super::Report;
use crate::wording::{count, printable};

const STYLE: &str = include_str!("style.css");
const SCRIPT: &str = include_str!("script.js");

/// With more findings than this, each starts out folded.
const MOST_OPEN: usize = 10;
/// The same for the other pairs of a finding.
const MOST_OPEN_PAIRS: usize = 3;

pub fn html(report: &Report) -> String {
    let script = BASE64_STANDARD.encode(Sha256::digest(SCRIPT));
    let policy =
        format!("default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{script}'");
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(policy);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "canary: " (report.verdict()) }
                style { (PreEscaped(STYLE)) }
            }
            body {
                header { h1 { "canary" } p { strong { (report.verdict()) } " " (report.extent()) } }
                @if !report.findings.is_empty() { (filters(report)) }
                main { @for each in report.ranked() { (finding(report, each)) } }
                @if !report.notes.is_empty() {
                    footer {
                        h2 { "Notes" }
                        ul { @for note in &report.notes { li class=(note.level) { (note.level) ": " (prose(&note.text)) } } }
                    }
                }
                script { (PreEscaped(SCRIPT)) }
            }
        }
    };
    printable(&page.into_string()) + "\n"
}

/// Names stand between backticks.
fn prose(text: &str) -> Markup {
    html! { @for (index, part) in text.split('`').enumerate() { @if index % 2 == 1 { code { (part) } } @else { (part) } } }
}

fn file(report: &Report, frame: &Frame) -> String {
    report.sources.name(frame).unwrap_or_else(|| "no debug information".to_owned())
}

fn place(report: &Report, frame: &Frame) -> String {
    report
        .sources
        .name(frame)
        .map_or(frame.function.clone(), |name| format!("{name}:{}", frame.line))
}

fn filters(report: &Report) -> Markup {
    let filter = |name: &str, value: &dyn Fn(&Finding) -> String| {
        let values: BTreeSet<String> = report.findings.iter().map(value).collect();
        html! {
            label { (name) select name=(name) {
                option value="" { "all" }
                @for value in values { option value=(value) { (value) } }
            } }
        }
    };
    html! {
        nav {
            (filter("rule", &|finding| finding.rule.id.to_owned()))
            (filter("file", &|finding| file(report, report.location(finding))))
            (filter("confidence", &|finding| finding.confidence.name().to_owned()))
            output {}
        }
    }
}

fn finding(report: &Report, finding: &Finding) -> Markup {
    let (at, confidence) = (report.location(finding), finding.confidence.name());
    let others = super::other_pairs(finding, |frame| place(report, frame));
    html! {
        details.finding open[report.findings.len() <= MOST_OPEN] id=(report.sources.fingerprint(finding))
            data-rule=(finding.rule.id) data-file=(file(report, at)) data-confidence=(confidence) {
            summary {
                span class={ "badge " (confidence) } { (finding.rule.id) " · " (confidence) }
                span.message { (prose(&finding.message)) }
                span.place { (place(report, at)) }
            }
            div.panes { div.schedule { (lanes::lanes(report, finding)) } div.source { (source::source(report, finding)) } }
            div.advice {
                p { strong { "Fix: " } (prose(&finding.hint)) "." }
                @if let Some(change) = report.change(finding) {
                    p { (prose(&change)) ": " button.call data-place=(place(report, at)) { (place(report, at)) } }
                }
                @for doubt in &finding.doubts { p { strong { "Only possible: " } (doubt) "." } }
                @for input in &finding.inputs { p { strong { "Needs: " } (input) "." } }
                @if !others.is_empty() {
                    details.others open[others.len() <= MOST_OPEN_PAIRS] {
                        summary { (count(others.len(), "other pair")) " with the same cause" }
                        ul { @for [source, sink] in &others { li.place { (source) ", then " (sink) } } }
                    }
                }
            }
        }
    }
}
