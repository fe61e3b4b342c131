//! The report as one HTML file. `maud` escapes all text, and the page's policy lets no other script run.

use std::collections::{BTreeMap, BTreeSet};

use base64::prelude::{BASE64_STANDARD, Engine};
use canary_checkers::{Finding, Frame};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use sha2::{Digest, Sha256};

use super::Report;
use crate::wording::printable;

const STYLE: &str = include_str!("style.css");
const SCRIPT: &str = include_str!("script.js");

/// The lines that are shown on each side of a step.
const CONTEXT: u32 = 4;
/// With more findings than this, each starts out folded.
const MOST_OPEN: usize = 10;
/// The style sheet has this many colours for threads.
const COLOURS: usize = 6;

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
    html! {
        details.finding open[report.findings.len() <= MOST_OPEN] id=(report.sources.fingerprint(finding))
            data-rule=(finding.rule.id) data-file=(file(report, at)) data-confidence=(confidence) {
            summary {
                span class={ "badge " (confidence) } { (finding.rule.id) " · " (confidence) }
                span.message { (prose(&finding.message)) }
                span.place { (place(report, at)) }
            }
            div.panes { div.schedule { (lanes(report, finding)) } div.source { (source(report, finding)) } }
            div.advice {
                @if let Some(change) = report.change(finding) { p { (prose(&change)) "." } }
                @for doubt in &finding.doubts { p { strong { "Only possible: " } (doubt) "." } }
                @for input in &finding.inputs { p { strong { "Needs: " } (input) "." } }
                @for pair in finding.others.iter().map(Finding::pair) {
                    p { strong { "Same cause: " } (place(report, &pair.source)) ", then " (place(report, &pair.sink)) }
                }
                p { strong { "Fix: " } (prose(&finding.hint)) "." }
            }
        }
    }
}

fn number(finding: &Finding, index: usize) -> Markup {
    html! { b class={ "number t" (finding.steps[index].thread % COLOURS) } { (index + 1) } }
}

/// A column for each thread that has a step, and a row for each step.
fn lanes(report: &Report, finding: &Finding) -> Markup {
    let threads: BTreeSet<usize> = finding.steps.iter().map(|step| step.thread).collect();
    html! {
        table.lanes {
            thead { tr { @for &thread in &threads { th scope="col" class={ "t" (thread % COLOURS) } { (finding.threads[thread]) } } } }
            tbody {
                @for (index, step) in finding.steps.iter().enumerate() {
                    @let is_fault = index + 1 == finding.steps.len();
                    tr { @for &thread in &threads { td class={ "t" (thread % COLOURS) } {
                        @if thread == step.thread {
                            button.step.fault[is_fault].origin[index == finding.source] data-step=(index) {
                                (number(finding, index)) " " (prose(&step.action))
                                small { (place(report, step.frame())) }
                                @if step.stack.len() > 1 && (is_fault || index == finding.source) {
                                    small { (Vec::from_iter(step.stack.iter().map(|frame| &frame.function[..])).join(" ← ")) }
                                }
                            }
                        }
                    } } }
                }
            }
        }
    }
}

/// The lines around every step, file by file.
fn source(report: &Report, finding: &Finding) -> Markup {
    let mut files: BTreeMap<&String, Vec<usize>> = BTreeMap::new();
    for (index, step) in finding.steps.iter().enumerate() {
        step.frame().file.iter().for_each(|file| files.entry(file).or_default().push(index));
    }
    let frame = |index: &usize| finding.steps[*index].frame();
    html! {
        @for steps in files.values() {
            @let near = |index| frame(index).line.saturating_sub(CONTEXT)..=frame(index).line.saturating_add(CONTEXT);
            @let shown: BTreeSet<u32> = steps.iter().flat_map(near).collect();
            h3 { (file(report, frame(&steps[0]))) }
            @if report.sources.line(frame(&steps[0])).is_none() { p { "The file cannot be read." } }
            table {
                @for &line in &shown {
                    @if let Some(text) = report.sources.line(&Frame { line, ..frame(&steps[0]).clone() }) {
                        @let here: Vec<usize> = steps.iter().copied().filter(|index| frame(index).line == line).collect();
                        tr.gap[!shown.contains(&(line - 1))].marked[!here.is_empty()]
                            data-steps=(Vec::from_iter(here.iter().map(usize::to_string)).join(" ")) {
                            td.marks { @for &index in &here { (number(finding, index)) } }
                            td.line { (line) }
                            td.text { (text) }
                        }
                    }
                }
            }
        }
    }
}
