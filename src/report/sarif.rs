//! The report as SARIF 2.1.0, within what GitHub and GitLab accept.

use canary_checkers::rules::Rule;
use canary_checkers::{Confidence, Finding, Frame, Step};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::Report;

const SCHEMA: &str =
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
/// GitHub's uploader fills `primaryLocationLineHash` itself.
const FINGERPRINT_KEY: &str = "canary/v1";
/// Older releases of GitLab drop a result with a longer message.
const LONGEST_MESSAGE: usize = 1024;
/// GitHub refuses a run with more results, and shows no more locations of one.
const MOST_RESULTS: usize = 25_000;
const MOST_RELATED: usize = 100;
/// Of all code flows of a result, which is what GitHub shows.
const MOST_STEPS: usize = 1000;
/// A schedule takes some 20 kB, and GitHub takes a report of 10 MB once it is compressed.
const MOST_OTHER_FLOWS: usize = 8;

const ESCAPED_IN_PATH: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~');

pub fn sarif(report: &Report, is_successful: bool) -> String {
    let mut notifications: Vec<Value> = report
        .notes
        .iter()
        .map(|note| json!({ "level": note.level, "message": message(&note.text) }))
        .collect();
    let left_out =
        report.withheld.of_low_confidence + report.findings.len().saturating_sub(MOST_RESULTS);
    if left_out > 0 {
        let text = format!(
            "{} of lower confidence, or past the limit of results, left out",
            crate::wording::count(left_out, "finding")
        );
        notifications.push(json!({ "level": "note", "message": message(&text) }));
    }
    let mut whole = json!({
        "$schema": SCHEMA,
        "version": "2.1.0",
        "runs": [{
            "tool": { "driver": {
                "name": "canary",
                "semanticVersion": env!("CARGO_PKG_VERSION"),
                "rules": report.rules.iter().map(|each| rule(each)).collect::<Vec<_>>(),
            } },
            "columnKind": "utf16CodeUnits",
            "invocations": [{ "executionSuccessful": is_successful, "toolExecutionNotifications": notifications }],
            "results": report.findings.iter().take(MOST_RESULTS).map(|finding| result(report, finding)).collect::<Vec<_>>()}],
    });
    if let Some(shard) = &report.shard {
        whole["runs"][0]["properties"] = json!({ "shard": shard });
    }
    super::pretty(&whole)
}

/// In a message, braces make a placeholder (3.11.5) and `[text](target)` a link (3.11.6). Brackets
/// may only be escaped within a link, so one is kept from forming by a space.
fn message(text: &str) -> Value {
    let mut plain = text.replace('{', "{{").replace('}', "}}").replace("](", "] (");
    if let Some((end, _)) = plain.char_indices().nth(LONGEST_MESSAGE - 1) {
        plain = plain[..end].trim_end_matches(['{', '}']).to_owned() + "…";
    }
    json!({ "text": plain })
}

fn rule(rule: &Rule) -> Value {
    let help = rule.documentation().replace('{', "{{").replace('}', "}}");
    json!({
        "id": rule.id,
        "shortDescription": message(&rule.summary()),
        "fullDescription": message(&rule.reason()),
        "help": { "text": help, "markdown": help },
        "defaultConfiguration": { "level": "error" },
        "properties": {
            "tags": ["concurrency", "security", format!("external/cwe/cwe-{}", rule.cwe)],
            "precision": rule.precision,
            "security-severity": format!("{:.1}", rule.severity),
        },
    })
}

fn result(report: &Report, finding: &Finding) -> Value {
    let (source, sink) = (told(finding, finding.source()), told(finding, finding.sink()));
    let change = report.change(finding);
    let others = finding.others.iter().flat_map(|other| {
        [
            (other.source().frame(), "Another source with the same cause"),
            (other.sink().frame(), "Its fault"),
        ]
    });
    let related = std::iter::once((finding.source().frame(), source.as_str()))
        .chain(
            (primary(report, finding) != finding.sink().frame())
                .then(|| (finding.sink().frame(), sink.as_str())),
        )
        .chain(others)
        .take(MOST_RELATED)
        .zip(0..)
        .map(|((frame, text), id)| {
            let mut related = location(report, frame, Some(text));
            related["id"] = json!(id);
            related
        });
    let mut sentences = vec![finding.message.clone()];
    sentences.extend(change.clone());
    sentences.extend(finding.doubts.iter().map(|doubt| format!("Only possible: {doubt}")));
    sentences.extend(finding.inputs.iter().map(|input| format!("Needs: {input}")));
    sentences[0].get_mut(..1).into_iter().for_each(str::make_ascii_uppercase);
    let mut result = json!({
        "ruleId": finding.rule.id,
        "ruleIndex": report.rules.iter().position(|&rule| rule == finding.rule),
        "level": if finding.confidence == Confidence::Possible { "warning" } else { "error" },
        "message": message(&format!("{}. Fix: {}.", sentences.join(". "), finding.hint)),
        "locations": [location(report, primary(report, finding), None)],
        "relatedLocations": related.collect::<Vec<_>>(),
        "codeFlows": code_flows(report, finding),
        "partialFingerprints": { FINGERPRINT_KEY: report.sources.fingerprint(finding) },
        "properties": { "confidence": finding.confidence },
    });
    if report.absent.is_some() {
        result["baselineState"] = json!("new");
    }
    result
}

/// Viewers can show a result only in a file of the repository. So if the fault is in none, the nearest frame that is stands for it.
fn primary<'a>(report: &'a Report, finding: &'a Finding) -> &'a Frame {
    let steps = [finding.sink(), finding.source()].into_iter().chain(finding.steps.iter().rev());
    let mut frames =
        [report.location(finding)].into_iter().chain(steps.flat_map(|step| &step.stack));
    let is_inside = |frame: &&Frame| {
        frame.file.as_ref().is_some_and(|file| report.sources.in_repository(file).is_some())
    };
    frames.find(is_inside).unwrap_or(report.location(finding))
}

fn told(finding: &Finding, step: &Step) -> String {
    format!("Thread {}", super::told(finding, step))
}

/// Viewers show only the first thread flow, so the first code flow interleaves all threads. The other pairs
/// with the same cause come last, as far as there is room for their steps.
fn code_flows(report: &Report, finding: &Finding) -> Vec<Value> {
    let all = Vec::from_iter((0..finding.steps.len()).map(|index| step(report, finding, index)));
    let mut flows = vec![
        json!({ "message": message("The schedule"), "threadFlows": [{ "locations": all }] }),
        by_thread(report, finding, "The schedule, thread by thread"),
    ];
    let mut steps = 2 * finding.steps.len();
    for other in finding.others.iter().take(MOST_OTHER_FLOWS) {
        steps += other.steps.len();
        if steps <= MOST_STEPS {
            flows.push(by_thread(report, other, "Another pair with the same cause"));
        }
    }
    flows
}

fn by_thread(report: &Report, finding: &Finding, title: &str) -> Value {
    let lanes = finding.threads.iter().enumerate().filter_map(|(thread, name)| {
        let own = (0..finding.steps.len()).filter(|&index| finding.steps[index].thread == thread);
        let locations = Vec::from_iter(own.map(|index| step(report, finding, index)));
        (!locations.is_empty()).then(|| json!({ "id": name, "locations": locations }))
    });
    json!({ "message": message(title), "threadFlows": lanes.collect::<Vec<_>>() })
}

fn step(report: &Report, finding: &Finding, index: usize) -> Value {
    let step = &finding.steps[index];
    let frames = step.frames().map(|frame| json!({ "location": location(report, frame, None) }));
    let is_end = index == finding.source || index + 1 == finding.steps.len();
    json!({
        "location": location(report, step.frame(), Some(&told(finding, step))),
        "stack": { "frames": frames.collect::<Vec<_>>() },
        "executionOrder": index + 1,
        "importance": if is_end { "essential" } else if step.is_essential { "important" } else { "unimportant" },
    })
}

fn location(report: &Report, frame: &Frame, text: Option<&str>) -> Value {
    let name = frame.function.rsplit("::").next();
    let mut location = json!({});
    if !frame.function.is_empty() {
        location["logicalLocations"] =
            json!([{ "name": name, "fullyQualifiedName": frame.function }]);
    }
    if let Some(file) = report.sources.artifact(frame) {
        let encode = |path: &str| utf8_percent_encode(path, ESCAPED_IN_PATH).to_string();
        let artifact = match report.sources.in_repository(file) {
            Some(inside) => json!({ "uri": encode(&inside), "uriBaseId": "%SRCROOT%" }),
            None if file.starts_with('/') => json!({ "uri": format!("file://{}", encode(file)) }),
            None => json!({ "uri": encode(file) }),
        };
        location["physicalLocation"] =
            json!({ "artifactLocation": artifact, "region": { "startLine": frame.line.max(1) } });
        if let Some(column) = report.sources.column(frame) {
            location["physicalLocation"]["region"]["startColumn"] = json!(column);
        }
    }
    if let Some(text) = text {
        location["message"] = message(text);
    }
    location
}
