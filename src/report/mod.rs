//! Reports. The same input gives the same bytes: nothing here holds a time or a duration.

mod html;
mod human;
mod json;
mod notes;
mod sarif;
mod snippets;

use std::collections::HashSet;
use std::ops::Deref;

use canary_checkers::{Finding, Frame, Step};
pub use html::html;
pub use human::{human, place};
pub use json::json;
use notes::Note;
pub use sarif::sarif;

use crate::results::{Ran, Results};
use crate::triage::Triaged;
use crate::wording::count;

pub struct Report {
    triaged: Triaged,
    /// What `canary merge` reads, in the report of a shard.
    pub shard: Option<serde_json::Value>,
    units: usize,
    ran: Option<Ran>,
    notes: Vec<Note>,
}

impl Deref for Report {
    type Target = Triaged;

    fn deref(&self) -> &Triaged {
        &self.triaged
    }
}

impl Report {
    pub fn new(results: &Results, triaged: Triaged) -> Self {
        Self {
            notes: notes::gather(results, &triaged),
            units: results.units,
            ran: results.ran.clone(),
            shard: None,
            triaged,
        }
    }

    fn rules_off(&self) -> Vec<&'static str> {
        let all = canary_checkers::rules::ALL.into_iter();
        all.filter(|rule| !self.rules.contains(rule)).map(|rule| rule.id).collect()
    }

    fn extent(&self) -> String {
        // The executor alone counts neither spawn sites nor candidates.
        if self.tally.runs > 0 && self.tally.spawns == 0 {
            let (programs, units) = (count(self.programs, "program"), count(self.units, "unit"));
            return format!(
                "Ran {programs} from {units}: {}.",
                count(self.tally.functions, "function")
            );
        }
        format!(
            "Checked {} from {}: {}, {}, {}.",
            count(self.programs, "program"),
            count(self.units, "unit"),
            count(self.tally.functions, "function"),
            count(self.tally.spawns, "spawn site"),
            // The candidates are those of the solver, which a large program does not go to.
            match self.tally.unrollings {
                0 if self.tally.slice_runs > 0 => count(self.tally.slice_runs, "run"),
                _ => count(self.tally.candidates, "candidate"),
            },
        )
    }

    fn verdict(&self) -> String {
        let shown = match self.findings.len() {
            0 => "No findings".to_owned(),
            some => count(some, "finding"),
        };
        match self.withheld.of_low_confidence {
            0 => format!("{shown}."),
            hidden => {
                format!("{shown}, and {hidden} of lower confidence that --min-confidence shows.")
            }
        }
    }

    /// How the change takes part, if the finding is shown at a changed line other than its fault.
    fn change(&self, finding: &Finding) -> Option<String> {
        let frame = self.location(finding);
        let steps =
            || [finding.sink(), finding.source()].into_iter().chain(finding.steps.iter().rev());
        let at = steps().find(|step| step.frame() == frame).map(|step| ("At", step));
        let under = || {
            steps().find(|step| step.stack.contains(frame)).map(|step| ("Under the call at", step))
        };
        (frame != finding.sink().frame()).then(|| match at.or_else(under) {
            Some((how, step)) => format!("{how} the changed line, thread {}", told(finding, step)),
            None => "It is new, and the change at this line most likely caused it".to_owned(),
        })
    }

    /// For people: the surest first, and among those the most harmful.
    fn ranked(&self) -> Vec<&Finding> {
        let mut findings = Vec::from_iter(&self.findings);
        findings.sort_by(|a, b| {
            b.confidence.cmp(&a.confidence).then(b.rule.severity.total_cmp(&a.rule.severity))
        });
        findings
    }
}

fn told(finding: &Finding, step: &Step) -> String {
    format!("`{}` {}", finding.threads[step.thread], step.action)
}

/// The last two parts of a name such as `server::net::Pool::run`, for where there is little room.
fn short_name(name: &str) -> &str {
    // The parts of a generic name may be within brackets.
    if name.contains(['<', '/', '(']) {
        return name;
    }
    name.rmatch_indices("::").nth(1).map_or(name, |(at, _)| &name[at + 2..])
}

/// The same for each name between backticks.
fn with_short_names(text: &str) -> String {
    let parts = text
        .split('`')
        .enumerate()
        .map(|(index, part)| if index % 2 == 1 { short_name(part) } else { part });
    Vec::from_iter(parts).join("`")
}

/// The places of the source and the sink of each other pair. Pairs that differ only in their columns are one.
fn other_pairs(finding: &Finding, place: impl Fn(&Frame) -> String) -> Vec<[String; 2]> {
    let places =
        finding.members().map(|pair| [pair.source(), pair.sink()].map(|end| place(end.frame())));
    let mut seen = HashSet::new();
    places.filter(|pair| seen.insert(pair.clone())).skip(1).collect()
}

fn pretty(value: &serde_json::Value) -> String {
    format!("{value:#}\n")
}
