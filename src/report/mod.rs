//! Reports. The same input gives the same bytes: nothing here holds a time or a duration.

mod dependencies;
mod human;
mod json;
mod notes;
mod sarif;
mod sources;

use canary_checkers::rules::Rule;
use canary_checkers::{Confidence, Finding, Frame, Outcome, Tally};
pub use human::{human, place};
pub use json::json;
use notes::Note;
pub use sarif::sarif;
use sha2::{Digest, Sha256};
use sources::Sources;

use crate::input::Loaded;

pub struct Report {
    /// By the place of the fault.
    pub findings: Vec<Finding>,
    rules: Vec<&'static Rule>,
    /// The findings below the confidence that was asked for.
    hidden: usize,
    /// The findings that lie wholly in dependencies, and were not asked for.
    in_dependencies: usize,
    programs: usize,
    units: usize,
    tally: Tally,
    notes: Vec<Note>,
    sources: Sources,
}

impl Report {
    /// There is one outcome for each program. A library's bug that several of them have is one finding.
    pub fn new(
        loaded: &Loaded,
        outcomes: Vec<Outcome>,
        rules: Vec<&'static Rule>,
        lowest: Confidence,
        with_dependencies: bool,
    ) -> Self {
        let (programs, mut tally, mut findings) = (outcomes.len(), Tally::default(), Vec::new());
        for outcome in outcomes {
            tally += outcome.tally;
            findings.extend(outcome.findings);
        }
        findings
            .iter_mut()
            .for_each(|finding| dependencies::show_at_callers(finding, &loaded.dependencies));
        let identity = |finding: &Finding| {
            (finding.sink().frame().clone(), finding.rule.id, finding.source().frame().clone())
        };
        findings.sort_by_cached_key(|finding| {
            (identity(finding), std::cmp::Reverse(finding.confidence))
        });
        findings.dedup_by_key(|finding| identity(finding));
        let all = findings.len();
        findings.retain(|finding| finding.confidence >= lowest);
        let confident = findings.len();
        findings.retain(|finding| {
            with_dependencies || !dependencies::is_theirs(finding, &loaded.dependencies)
        });
        let (notes, sources) = (notes::gather(loaded, &tally), Sources::of(&findings));
        Self {
            hidden: all - confident,
            in_dependencies: confident - findings.len(),
            findings,
            rules,
            programs,
            units: loaded.units.len(),
            tally,
            notes,
            sources,
        }
    }

    fn dependency_note(&self) -> Option<String> {
        let findings = crate::text::count(self.in_dependencies, "finding");
        (self.in_dependencies > 0)
            .then(|| format!("{findings} wholly in dependencies, which --dependencies shows"))
    }

    /// Tells a finding by its rule, and by the file, the function and the text of its two ends, so
    /// that it survives moved lines and a moved checkout.
    fn fingerprint(&self, finding: &Finding) -> String {
        let describe = |frame: &Frame| {
            let text: String =
                self.sources.line(frame).unwrap_or_default().split_whitespace().collect();
            let name = frame.file.as_deref().and_then(|file| file.rsplit('/').next());
            format!("{}\n{}\n{text}\n", name.unwrap_or_default(), frame.function)
        };
        let digest = Sha256::digest(
            describe(finding.source().frame())
                + &describe(finding.sink().frame())
                + finding.rule.id,
        );
        digest[..16].iter().map(|byte| format!("{byte:02x}")).collect()
    }
}

fn pretty(value: &serde_json::Value) -> String {
    format!("{value:#}\n")
}
