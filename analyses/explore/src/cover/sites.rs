//! Numbers the call stacks of events. Two are one if a native run cannot tell them apart.

use canary_ir::{LocationId, Program};
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::set::Call;

#[derive(Default)]
pub struct Sites(IndexMap<Vec<(u32, u32)>, Vec<Call>, FxBuildHasher>);

impl Sites {
    pub fn number(&mut self, program: &Program, calls: &[LocationId]) -> usize {
        let locations = || calls.iter().map(|&at| &program.locations[at]);
        let call = |at: &canary_ir::Location| Call {
            function: program.strings[at.function].clone(),
            file: program.strings[at.file].rsplit('/').next().unwrap_or_default().to_owned(),
            line: at.line,
            column: at.column,
        };
        let entry = self.0.entry(locations().map(|at| (at.line, at.column)).collect());
        let number = entry.index();
        entry.or_insert_with(|| locations().map(call).collect());
        number
    }

    /// The function that a thread at the site has started in.
    pub fn outermost(&self, site: usize) -> Option<&str> {
        self.0[site].first().map(|call| call.function.as_str())
    }

    pub fn all(&self) -> Vec<Vec<Call>> {
        self.0.values().cloned().collect()
    }
}
