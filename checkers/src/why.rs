//! What became of the candidates at one line, for `canary why`.

use canary_flow::{Flows, Source, SourceKind};
use canary_ir::{Program, SymbolId, ValueId};
use canary_pointers::points_to::Site;
use canary_slice::run::{Fault, Searched, Subject, Witness};
use canary_slice::unrolling::{EventId, EventKind};
use canary_threads::Analysis;
use rustc_hash::FxHashSet;

use crate::candidate::Candidate;
use crate::finding::{Finding, Pair};
use crate::frames::{frames, frames_of};
use crate::funnel::Fate;
use crate::rules::Rule;
use crate::setting::Setting;

/// The instructions of a line.
pub struct Focus(FxHashSet<(SymbolId, ValueId)>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Remark {
    /// `None` for what holds of the line whatever the rule.
    pub about: Option<(&'static str, Pair)>,
    pub stage: &'static str,
    pub text: String,
}

impl Remark {
    pub(crate) fn general(stage: &'static str, text: impl Into<String>) -> Self {
        Self { about: None, stage, text: text.into() }
    }

    /// What is there from the start has no place, and is shown at its sink.
    pub(crate) fn on_candidate(
        setting: Setting<'_>,
        rule: &Rule,
        candidate: &Candidate,
        stage: &'static str,
        text: impl Into<String>,
    ) -> Self {
        let at = |event| frames(setting.analysis, &setting.stack(event), false).swap_remove(0);
        let pair = Pair {
            source: at(candidate.source.event.unwrap_or(candidate.sink)),
            sink: at(candidate.sink),
        };
        Self { about: Some((rule.id, pair)), stage, text: text.into() }
    }
}

/// The rule that most paths from such a source belong to.
fn rule_of(kind: SourceKind) -> &'static Rule {
    let fault = match kind {
        SourceKind::Free => Fault::UseAfterFree,
        SourceKind::ScopeEnd => Fault::UseAfterScope,
        SourceKind::Clear | SourceKind::Set => Fault::NullDereference,
        SourceKind::Taint => Fault::TaintFlow,
    };
    crate::rules::of_slice(fault).0
}

impl Focus {
    /// `None` if the program has no instruction at the line.
    pub fn new(program: &Program, is_file: impl Fn(&str) -> bool, line: u32) -> Option<Self> {
        let mut instructions = FxHashSet::default();
        for (symbol, function) in program.functions() {
            for (value, inst) in function.insts.iter() {
                let mut chain =
                    inst.location.into_iter().flat_map(|location| program.inlining_chain(location));
                if chain.any(|at| at.line == line && is_file(&program.strings[at.file])) {
                    instructions.insert((symbol, value));
                }
            }
        }
        (!instructions.is_empty()).then_some(Self(instructions))
    }

    pub(crate) fn is_in(&self, analysis: &Analysis<'_>, stack: &[Site]) -> bool {
        stack.iter().any(|site| {
            self.0.contains(&(analysis.pointers.to.clones[site.clone].function, site.value))
        })
    }

    pub(crate) fn has_event(&self, setting: Setting<'_>, event: EventId) -> bool {
        self.is_in(setting.analysis, &setting.stack(event))
    }

    fn sites(&self, analysis: &Analysis<'_>) -> Vec<Site> {
        let clones = analysis.pointers.to.clones.ids();
        clones
            .flat_map(|clone| analysis.pointers.sites(clone))
            .filter(|&site| self.is_in(analysis, &[site]))
            .collect()
    }

    /// What the analysis of the whole program has already settled.
    pub(crate) fn on_program(&self, analysis: &Analysis<'_>, is_settled: bool) -> Option<Remark> {
        if self.sites(analysis).is_empty() {
            return Some(Remark::general(
                "call graph",
                "no thread calls the function that holds the line",
            ));
        }
        if !is_settled {
            return None;
        }
        if analysis.trust.is_total {
            return Some(Remark::general("call graph", "all the code that runs is safe Rust"));
        }
        (analysis.pointers.to.abstract_threads.len() == 1).then(|| {
            Remark::general("call graph", "the program starts no thread that canary knows of")
        })
    }

    /// What a run has shown, if the line is at one of its ends.
    pub(crate) fn on_witness(&self, witness: &Witness, finding: &Finding) -> Option<Remark> {
        let mut places = [witness.source(), witness.sink()].into_iter().flat_map(|end| &end.stack);
        let is_asked = places.any(|place| self.0.contains(&place.instruction()))
            || witness.culprit.is_some_and(|at| self.0.contains(&at));
        let (stage, verdict) = Fate::Reported(finding.confidence).explain();
        let text = std::iter::once(verdict).chain(finding.doubts.iter().map(String::as_str));
        is_asked.then(|| Remark {
            about: Some((finding.rule.id, finding.pair())),
            stage,
            text: Vec::from_iter(text).join("; "),
        })
    }

    /// The step of the funnel at which each source at the line is lost, and each whose path ends there.
    pub(crate) fn on_sources(
        &self,
        analysis: &Analysis<'_>,
        flows: &Flows<'_>,
        fates: &[(&Source, Option<Fate>)],
    ) -> Vec<Remark> {
        let is_asked = |source: &Source| {
            self.0.contains(&source.at)
                || source.path.is_some_and(|path| self.is_in(analysis, &[path.source, path.sink]))
        };
        let (mut remarks, mut has_source) = (Vec::new(), false);
        for &(source, fate) in fates.iter().filter(|each| is_asked(each.0)) {
            has_source = true;
            if let (None, Some(fate @ Fate::Unfollowed)) = (source.path, fate) {
                let (stage, verdict) = fate.explain();
                remarks.push(Remark::general(stage, verdict));
            }
            let Some((path, fate)) =
                source.path.zip(fate).filter(|each| !matches!(each.1, Fate::Reported(_)))
            else {
                continue;
            };
            let at = |end| frames_of(analysis.program(), &[end], false).swap_remove(0);
            let pair = Pair {
                source: at(source.at),
                sink: at(canary_flow::own_instruction(analysis, path.sink)),
            };
            let about = Some((rule_of(source.kind).id, pair));
            let steps = canary_flow::dump::steps(flows, source.kind, &path).join("; ");
            let (stage, verdict) = fate.explain();
            remarks.push(Remark { about: about.clone(), stage: "flow", text: steps });
            remarks.push(Remark { about, stage, text: verdict.to_owned() });
        }
        if !fates.iter().any(|each| is_asked(each.0) && each.1.is_some()) {
            remarks.push(Remark::general("flow", match has_source {
                true => "no path: what the line ends or stores reaches no use in another thread",
                false => "no source: the line frees nothing and stores no pointer, and is not the first use on any path; ask about the line that frees or clears",
            }));
        }
        remarks
    }

    /// Why an unrolling of the whole program has no candidate at the line.
    pub(crate) fn on_unrolling(&self, setting: Setting<'_>) -> Remark {
        let is_act = |kind: &EventKind| !matches!(kind, EventKind::End | EventKind::Skipped);
        match setting
            .unrolling
            .events
            .iter()
            .any(|(id, event)| is_act(&event.kind) && self.has_event(setting, id))
        {
            true => Remark::general(
                "search",
                "no value flows between the line and a source or a sink in another thread",
            ),
            false => {
                Remark::general("unfolding", "no run that was unrolled touches memory at the line")
            }
        }
    }

    /// Why runs have met no race, deadlock or misuse at the line.
    pub(crate) fn on_hazards(&self, subject: &Subject<'_>, searched: &Searched) -> Remark {
        let text = if !self
            .0
            .iter()
            .any(|&at| subject.code.body(at.0).is_some() && searched.has_run(subject, at))
        {
            "cut: no run got to the line, to look for a race, a deadlock or a misuse"
        } else if self.0.iter().any(|at| searched.unexamined.contains(at)) {
            "cut: the budget ran out with orders left to try, for a race, a deadlock or a misuse"
        } else {
            "runs got to the line, and no order that was tried gave a race, a deadlock or a misuse"
        };
        Remark::general("slice", text)
    }
}
