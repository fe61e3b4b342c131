//! The plan of a witness, in a form that another version of its program can run.
//!
//! Runs are a sample, so a search may miss in the old code what it finds in the new, though the edit had nothing to
//! do with it. The old code is therefore run once more with the inputs and the turns of the new witness. If it
//! faults too, the bug was there before.

use std::sync::Arc;

use canary_ir::{Id, Program, SymbolId, ValueId};
use canary_pointers::shape::LoopId;
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::campaign::Wanted;
use super::costly::Costly;
use super::machine::Machine;
use super::outcome::{Known, Witness};
use super::plan::Plan;
use super::point::Part;
use super::refiner::Refiner;
use super::replay::Replay;
use super::searched::Searched;
use super::subject::Subject;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Recipe {
    /// Has labels in place of the indices of symbols, instructions and loops.
    plan: Plan,
    replay: Arc<Replay>,
    /// The names of what its threads run.
    entries: Vec<String>,
}

/// The same plan with other numbers. What has none there is left out.
fn renumbered(
    plan: &Plan,
    symbol: impl Fn(SymbolId) -> Option<SymbolId>,
    part: impl Fn(Part) -> Option<Part>,
) -> Plan {
    let mut costly = Costly::default();
    for (old, stack, cost) in plan.costly.iter() {
        part(old).into_iter().for_each(|part| costly.insert(part, stack, cost));
    }
    Plan {
        conventions: plan
            .conventions
            .iter()
            .filter_map(|(&callee, &result)| Some((symbol(callee)?, result)))
            .collect(),
        costly: Arc::new(costly),
        route: Option::from_iter(plan.route.iter().copied().map(&part)).unwrap_or_default(),
        opened: plan.opened.iter().copied().filter_map(part).collect(),
        ..plan.clone()
    }
}

impl Part {
    /// The same sort of part in that function, with the numbers that the two closures give.
    fn moved(
        self,
        function: SymbolId,
        value: impl Fn(ValueId) -> Option<ValueId>,
        lap: impl Fn(LoopId) -> Option<LoopId>,
    ) -> Option<Self> {
        Some(match self {
            Self::Call(_, at) => Self::Call(function, value(at)?),
            Self::Store(_, at) => Self::Store(function, value(at)?),
            Self::Guess(_, at) => Self::Guess(function, value(at)?),
            Self::Loop(_, id) => Self::Loop(function, lap(id)?),
        })
    }
}

/// That of the last instruction of its header, which is mostly its condition.
fn label_of_loop(subject: &Subject<'_>, function: SymbolId, id: LoopId) -> u32 {
    let header =
        &subject.code.function(function).blocks[subject.code.shape(function).loops[id].header];
    subject.labels(function)[header.end.saturating_sub(1).max(header.start) as usize]
}

impl Recipe {
    pub fn of(subject: &Subject<'_>, witness: &Witness) -> Option<Self> {
        let symbol = |symbol| Some(SymbolId(subject.label_of(symbol)));
        let part = |part: Part| {
            let function = part.function();
            let value =
                |value: ValueId| Some(ValueId(*subject.labels(function).get(value.index())?));
            part.moved(symbol(function)?, value, |id| {
                Some(LoopId(label_of_loop(subject, function, id)))
            })
        };
        let entries = [witness.source(), witness.sink()]
            .map(|end| subject.program.name(witness.threads[end.thread]).to_owned());
        let mut plan = renumbered(witness.plan.as_ref()?, symbol, part);
        // The guide may prefer other ways in other code.
        plan.choices
            .extend(witness.choices.iter().map(|each| ((each.point, each.occurrence), each.to)));
        Some(Self { plan, replay: witness.replay.clone(), entries: entries.into() })
    }

    /// Whether the program has the threads that it is about.
    pub fn suits(&self, program: &Program) -> bool {
        self.entries
            .iter()
            .all(|entry| program.functions().any(|each| program.name(each.0) == entry))
    }

    fn plan_for(&self, subject: &Subject<'_>, symbols: &FxHashMap<u32, SymbolId>) -> Plan {
        let symbol = |label: SymbolId| symbols.get(&label.0).copied();
        let part = |part: Part| {
            let function = symbol(part.function())
                .filter(|&function| subject.code.body(function).is_some())?;
            let value = |label: ValueId| {
                subject.labels(function).iter().position(|&own| own == label.0).map(ValueId::new)
            };
            let lap = |label: LoopId| {
                subject
                    .code
                    .shape(function)
                    .loops
                    .ids()
                    .find(|&id| label_of_loop(subject, function, id) == label.0)
            };
            part.moved(function, value, lap)
        };
        renumbered(&self.plan, symbol, part)
    }
}

/// The faults that runs by the recipes meet, refined within that many steps.
pub fn follow(subject: &Subject<'_>, recipes: &[&Recipe], wanted: Wanted, steps: u64) -> Searched {
    let symbols =
        subject.program.symbols.ids().map(|symbol| (subject.label_of(symbol), symbol)).collect();
    let known = Known { watched: wanted.hazards, ..Known::default() }.into();
    let of_recipe = |recipe: &&Recipe| {
        let plan = recipe.plan_for(subject, &symbols);
        // Its turns, and in case those do not fit, its holds.
        let plans = [plan.following(&recipe.replay), plan.clone(), plan.clone().untimed()];
        let mut refiner = Refiner::new(subject, wanted.hazards, steps);
        for each in plans {
            let witnesses = Machine::run(subject, &each, &known).witnesses;
            refiner.refine(witnesses.into_iter().map(|witness| (each.clone(), witness)).collect());
        }
        refiner.finish().0
    };
    Searched {
        witnesses: recipes.par_iter().flat_map_iter(of_recipe).collect(),
        ..Searched::default()
    }
}
