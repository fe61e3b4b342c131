//! What became of the candidates at one line, for `canary why`.

use canary_ir::{Program, SymbolId, ValueId};
use canary_pointers::points_to::Site;
use canary_slice::scene::{EventId, EventKind};
use canary_survey::{Lead, Protected, Survey};
use canary_threads::{Analysis, dump};
use rustc_hash::FxHashSet;

use crate::finding::Pair;
use crate::frames::frames;
use crate::rules::Rule;
use crate::search::{Candidate, Setting};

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

    pub(crate) fn on_lead(
        analysis: &Analysis<'_>,
        rule: &Rule,
        lead: &Lead,
        stage: &'static str,
        text: impl Into<String>,
    ) -> Self {
        let [source, sink] =
            [&lead.source, &lead.sink].map(|stack| frames(analysis, stack, false).swap_remove(0));
        Self { about: Some((rule.id, Pair { source, sink })), stage, text: text.into() }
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

pub(crate) fn protection(analysis: &Analysis<'_>, by: Protected) -> String {
    let reason = match by {
        Protected::By(cell) => format!(
            "the source depends on {}, which the other thread writes after the sink",
            dump::cell(analysis, cell)
        ),
        Protected::ByCount(cell) => {
            format!("both threads hold references, counted in {}", dump::cell(analysis, cell))
        }
        Protected::ByWaitFor(cell) => format!(
            "the sink comes after a wait for {}, which the other thread writes after the source",
            dump::cell(analysis, cell)
        ),
        Protected::ByUpdate => {
            "one end depends on an atomic update that both threads take part in".to_owned()
        }
        Protected::ByOwnership => "the threads may take turns to own the object".to_owned(),
        Protected::BySemaphore => "the sink's thread posts a semaphore when it is done, and the source may come after a wait for it".to_owned(),
        Protected::ByOnce => "the source is in an initialiser that runs once".to_owned(),
        Protected::ByEarlierJoin => {
            "an earlier call, too large to unfold, may have joined the thread".to_owned()
        }
        Protected::ByBeingAnother => {
            "the source walks a tree of such objects, and may be at another one".to_owned()
        }
    };
    format!("may be protected: {reason}")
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
            self.0.contains(&(analysis.pointers.to.instances[site.instance].function, site.value))
        })
    }

    pub(crate) fn has_event(&self, setting: Setting<'_>, event: EventId) -> bool {
        self.is_in(setting.analysis, &setting.stack(event))
    }

    fn sites(&self, analysis: &Analysis<'_>) -> Vec<Site> {
        let instances = analysis.pointers.to.instances.ids();
        instances
            .flat_map(|instance| analysis.pointers.sites(instance))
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
        (analysis.pointers.to.classes.len() == 1).then(|| {
            Remark::general("call graph", "the program starts no thread that canary knows of")
        })
    }

    /// Why a scene of the whole program has no candidate at the line.
    pub(crate) fn on_scene(&self, setting: Setting<'_>) -> Remark {
        let is_act = |kind: &EventKind| !matches!(kind, EventKind::End | EventKind::Skipped);
        match setting
            .scene
            .events
            .iter()
            .any(|(id, event)| is_act(&event.kind) && self.has_event(setting, id))
        {
            true => Remark::general(
                "search",
                "no value flows between the line and a source or a sink in another thread",
            ),
            false => {
                Remark::general("unfolding", "no run that was unfolded touches memory at the line")
            }
        }
    }

    /// Why the survey has no lead at the line.
    pub(crate) fn on_survey(&self, analysis: &Analysis<'_>, survey: &Survey<'_>) -> Remark {
        let sites = self.sites(analysis);
        let text = match (
            survey.has_sighting(&sites),
            sites.iter().any(|&site| survey.may_be_parallel(site)),
        ) {
            (_, false) => {
                return Remark::general(
                    "may-happen-in-parallel",
                    "no other thread may be running at the line",
                );
            }
            (false, _) => {
                "no pointer at the line is reached from a global, a thread's argument or a new object"
            }
            (true, _) => {
                "no thread that may run in parallel reaches the same object in a way that a rule pairs with this"
            }
        };
        Remark::general("survey", text)
    }
}
