//! What the executor does for the rules: it finds faults of its own, confirms findings, and replays.

mod confirm;
mod cover;
pub mod narrate;

use canary_explore::{
    Context, FaultKind, Image, Limits, Plan, Schedule, Start, Strategy, Verb, Witness,
};
use canary_ir::{Program, SymbolId};
use canary_models::Models;
use canary_pointers::code::Code;
use canary_threads::Analysis;
pub(crate) use confirm::confirm;
pub use cover::Covered;
use serde::{Deserialize, Serialize};

use self::narrate::{Account, Narrator};
use crate::frames::frames_of;
use crate::group::{Found, group};
use crate::rules::{self, Rule};
use crate::saved::{Entry, Saved};
use crate::{Budgets, Confidence, Outcome, Step, Tally};

/// What the user has said about how to run a program.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Running {
    /// Whether the executor alone looks for faults.
    pub is_search: bool,
    pub confirms: bool,
    pub strategy: Strategy,
    /// Functions, by their names.
    pub targets: Vec<String>,
    pub from: Vec<String>,
    /// Those of `main`, after its name.
    pub arguments: Vec<String>,
}

pub struct Runner<'a> {
    pub code: &'a Code<'a>,
    pub models: &'a Models,
    pub main: SymbolId,
    pub rules: &'a [&'static Rule],
    pub budgets: Budgets,
    pub running: &'a Running,
}

pub struct Replayed {
    pub outcome: Outcome,
    pub threads: Vec<String>,
    pub steps: Vec<Step>,
    /// The first turn, from 1, that its thread could not take.
    pub misfit: Option<usize>,
    pub is_out_of_steps: bool,
}

impl Entry {
    pub fn of(program: &Program, main: SymbolId) -> Self {
        let location = program.function(main).and_then(|body| body.location);
        let path = location.map(|at| program.strings[program.locations[at].file].as_str());
        Self {
            function: program.name(main).to_owned(),
            file: path.and_then(|path| path.rsplit('/').next()).map(str::to_owned),
        }
    }
}

/// The functions of that name or symbol. Those with a body come first.
pub fn functions_named(program: &Program, name: &str) -> Vec<SymbolId> {
    let named = program
        .symbols
        .iter()
        .filter(|(_, own)| own.is_code() && (own.name == name || own.display_name() == name));
    let mut found = Vec::from_iter(named.map(|(symbol, _)| symbol));
    found.sort_by_key(|&symbol| program.function(symbol).is_none());
    found
}

impl Runner<'_> {
    /// Only a run from a context needs the static analysis.
    fn with_image<T>(&self, work: impl FnOnce(&Image<'_>) -> T) -> T {
        let (program, Running { from, arguments, .. }) = (self.code.program, self.running);
        let analysis = (!from.is_empty()).then(|| Analysis::new(program, self.models, self.main));
        let functions =
            from.iter().filter_map(|name| functions_named(program, name).first().copied());
        let functions = functions.filter(|&function| self.code.body(function).is_some()).collect();
        let start = match &analysis {
            Some(analysis) => Start::Context(Context { analysis, functions }),
            None => Start::Main(self.main),
        };
        work(&Image::new(self.code, start, arguments))
    }

    fn limits(&self) -> Limits {
        Limits { runs: self.budgets.runs, steps: self.budgets.run_steps }
    }

    fn wants(&self, kind: FaultKind) -> bool {
        self.rules.contains(&rules::of_fault(kind).0)
    }

    fn size(&self) -> Tally {
        Tally {
            functions: self.code.bodies().count(),
            instructions: self.code.program.instruction_count(),
            ..Tally::default()
        }
    }

    pub(crate) fn search(&self) -> (Vec<Found>, Tally) {
        let targets = Vec::from_iter(
            self.running.targets.iter().flat_map(|name| functions_named(self.code.program, name)),
        );
        let is_wanted = |kind| self.wants(kind);
        let plan = Plan {
            strategy: self.running.strategy,
            limits: self.limits(),
            targets: &targets,
            is_wanted: &is_wanted,
            goals: &[],
        };
        let search = self.with_image(|image| canary_explore::explore(image, &plan));
        let tally = Tally {
            searches: 1,
            complete_searches: search.cuts.is_empty().into(),
            runs: search.runs,
            cutoff_events: search.cutoffs,
            run_steps: search.steps as usize,
            unsupported: (!search.unsupported.is_empty()).then(|| {
                let frame = frames_of(self.code.program, &search.unsupported, false).swap_remove(0);
                (frame.function, frame.line)
            }),
            search_cuts: search.cuts.iter().map(|&cut| (cut, 1)).collect(),
            ..Tally::default()
        };
        (search.witnesses.iter().map(|found| self.narrate(&found.0)).collect(), tally)
    }

    pub fn explore(&self) -> Outcome {
        let (found, mut tally) = self.search();
        tally += self.size();
        Outcome { findings: group(found), tally, ..Outcome::default() }
    }

    pub fn replay(&self, schedule: &Schedule) -> Replayed {
        let (finds_races, most_steps) = (
            self.wants(FaultKind::DataRace),
            self.budgets.confirm_steps.max(self.budgets.run_steps),
        );
        let replay = self
            .with_image(|image| canary_explore::replay(image, schedule, finds_races, most_steps));
        let wanted = replay.witnesses.iter().filter(|witness| self.wants(witness.kind));
        let findings = group(wanted.map(|witness| self.narrate(witness)).collect());
        let (threads, steps) =
            Narrator::new(self.code).tell(&replay.threads, &replay.steps, |_| false);
        Replayed {
            outcome: Outcome {
                findings,
                tally: Tally { runs: 1, ..self.size() },
                ..Outcome::default()
            },
            threads,
            steps: steps.into_iter().map(|step| step.1).collect(),
            misfit: replay.misfit,
            is_out_of_steps: replay.is_out_of_steps,
        }
    }

    fn narrate(&self, witness: &Witness) -> Found {
        let Witness {
            kind,
            ref threads,
            ref steps,
            source,
            ref inputs,
            unknown_call,
            ref schedule,
        } = *witness;
        let (rule, describe) = rules::of_fault(kind);
        let held =
            (kind == FaultKind::Deadlock && steps[source].verb == Verb::Locks).then_some(source);
        let (narrator, account) =
            (Narrator::new(self.code), Account { rule, describe, threads, steps, source, held });
        let doubt = unknown_call.map(|callee| narrator.doubt_about(callee));
        let mut finding = narrator.finding(account, Vec::from_iter(doubt));
        if unknown_call.is_none() && self.running.from.is_empty() {
            finding.confidence = Confidence::Confirmed;
        }
        finding.inputs = narrator.inputs(inputs);
        finding.saved = Some(Box::new(self.saved(schedule.clone())));
        Found {
            cause: narrator.cause(kind, account, &finding),
            wider: None,
            is_consequence: false,
            finding,
        }
    }

    fn saved(&self, run: Schedule) -> Saved {
        let Running { from, arguments, .. } = self.running.clone();
        Saved { program: Entry::of(self.code.program, self.main), from, arguments, run }
    }
}
