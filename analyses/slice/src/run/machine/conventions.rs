//! What a function without a model returns when it succeeds. It is the same at all its calls.
//!
//! ```c
//! void publish(const char *text) { if (is_valid(text) == 0) return; queue(text); }   // called from a dozen places
//! ```
//!
//! A flip changes a branch under one call stack, so a dozen flips would have to add up before a run
//! queues every text. One *convention*, that `is_valid` returns 1, does the same.

use canary_flow::Instruction;
use canary_ir::{BlockId, SymbolId, Terminator};
use rustc_hash::FxHashMap;

use super::{Frame, Machine};
use crate::run::inputs::{Value, VariableId};
use crate::run::outcome::{Change, Flip};

/// A branch that is decided under so many call stacks is worth a convention.
const STACKS: u32 = 4;
/// What lies behind it counts this many times over.
const WORTH: u32 = 200;

#[derive(Clone, Default)]
pub struct Conventions {
    /// The function that has returned each variable.
    results: FxHashMap<VariableId, SymbolId>,
    /// Under how many stacks each branch has gone by such a result.
    stacks: FxHashMap<Instruction, u32>,
}

impl Machine<'_> {
    /// The function is about to return the next variable. Gives the value that the plan starts it at.
    pub(super) fn convention_of(&mut self, function: SymbolId) -> Option<u64> {
        let planned = self.plan.conventions.get(&function).copied();
        if planned.is_none() {
            self.conventions.results.insert(self.inputs.next_variable(), function);
        }
        planned
    }

    /// The branch has been decided for the first time under its call stack.
    pub(super) fn offer_convention(
        &mut self,
        terminator: &Terminator,
        value: Value,
        taken: BlockId,
    ) {
        let [variable] = self.inputs.variables_of(value)[..] else { return };
        let Some(&callee) = self.conventions.results.get(&variable) else { return };
        let branch = self.place().instruction();
        let stacks = self.conventions.stacks.entry(branch).or_default();
        *stacks += 1;
        if *stacks == STACKS
            && let Some(to) = terminator.successors().find(|&to| to != taken)
            && let Some(Change::Preset(_, result)) = self.preset_for(terminator, value, to)
        {
            let Frame { function, block, .. } = *self.frame();
            let gain = self.subject.guide(function).gain(block, to, taken).saturating_mul(WORTH);
            let (change, edge) =
                (Change::Convention(callee, result), self.subject.stub_edge(branch));
            self.out.flips.push(Flip { change, edge, gain, distance: 0, since: 0 });
        }
    }
}
