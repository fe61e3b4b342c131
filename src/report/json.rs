//! The report as JSON. `docs/reports.md` describes it.

use canary_checkers::{Finding, Frame, Step};
use serde_json::{Value, json};

use super::Report;

/// Fields may be added within a version. None is removed, or changes its meaning.
const VERSION: u32 = 1;

pub fn json(report: &Report) -> String {
    let notes: Vec<Value> = report
        .notes
        .iter()
        .map(|note| json!({ "level": note.level, "message": note.text }))
        .collect();
    let mut whole = json!({
        "version": VERSION,
        "tool": { "name": "canary", "version": env!("CARGO_PKG_VERSION") },
        "rules": report.rules.iter().map(|rule| rule.id).collect::<Vec<_>>(),
        "findings": report.findings.iter().map(|each| finding(report, each)).collect::<Vec<_>>(),
        "summary": {
            "programs": report.programs,
            "units": report.units,
            "functions": report.tally.functions,
            "spawn_sites": report.tally.spawns,
            "candidates": report.tally.candidates,
            "funnel": {
                "sources": report.tally.sources,
                "paths": report.tally.paths,
                "refuted": report.tally.refuted_paths,
                "likely": report.tally.likely_paths,
                "possible": report.tally.possible_paths,
                "cut": report.tally.cut_paths,
            },
            "rules_off": report.rules_off(),
            "hidden_findings": report.withheld.of_low_confidence,
            "dependency_findings": report.withheld.in_dependencies,
            "suppressed_findings": report.withheld.suppressed,
            "excluded_findings": report.withheld.excluded,
            "findings_outside_diff": report.withheld.outside_diff,
            "baseline": report.absent.as_ref().map(|absent| json!({
                "known": report.withheld.in_baseline,
                "fixed": absent.fixed,
                "unchecked": absent.unchecked,
            })),
            "search": (report.tally.searches > 0).then(|| json!({
                "programs": report.tally.searches,
                "complete": report.tally.complete_searches,
                "runs": report.tally.runs,
                "cutoff_events": report.tally.cutoff_events,
            })),
            "notes": notes,
        },
    });
    if let Some(ran) = &report.ran {
        whole["summary"]["run"] = json!(ran);
    }
    if let Some(shard) = &report.shard {
        whole["shard"] = shard.clone();
    }
    super::pretty(&whole)
}

fn finding(report: &Report, finding: &Finding) -> Value {
    let step = |step: &Step| {
        let stack: Vec<Value> = step.stack.iter().map(|each| frame(report, each)).collect();
        let mut told = json!({ "thread": finding.threads[step.thread], "action": step.action, "stack": stack });
        if !step.wrappers.is_empty() {
            told["wrappers"] = step.wrappers.iter().map(|each| frame(report, each)).collect();
        }
        told
    };
    let others = finding.others.iter().map(Finding::pair).map(
        |pair| json!({ "source": frame(report, &pair.source), "sink": frame(report, &pair.sink) }),
    );
    json!({
        "rule": finding.rule.id,
        "confidence": finding.confidence,
        "message": finding.message,
        "hint": finding.hint,
        "doubts": finding.doubts,
        "inputs": finding.inputs,
        "fingerprint": report.sources.fingerprint(finding),
        "location": frame(report, report.location(finding)),
        "source": frame(report, finding.source().frame()),
        "sink": frame(report, finding.sink().frame()),
        "schedule": finding.steps.iter().map(step).collect::<Vec<_>>(),
        "others": others.collect::<Vec<_>>(),
    })
}

fn frame(report: &Report, frame: &Frame) -> Value {
    json!({
        "file": report.sources.name(frame),
        "line": Some(frame.line).filter(|&line| line > 0),
        "column": report.sources.column(frame),
        "function": frame.function,
    })
}
