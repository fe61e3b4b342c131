//! Tells the inputs that a real run could have from the values that this one has made up.
//!
//! ```c
//! if (rand() == 7) free(job);                    // a real input: `rand` can give any number of its range
//! if (localtime(&now)->tm_mon > 11) free(job);   // made up: nothing says which months there are
//! ```
//!
//! A made-up value has a term even in a replay. Once a branch, an address or a length has depended on
//! one, no later fault of the run is confirmed.

use canary_ir::SymbolId;
use canary_solve::{Term, Terms};
use rustc_hash::{FxHashMap, FxHashSet};

use super::library::Call;
use super::{Machine, Value};

/// The values that a run has made up, and whether it has depended on any.
#[derive(Clone, Default)]
pub struct MadeUp {
    /// The variables, each with the function whose result it stands for.
    makers: FxHashMap<Term, SymbolId>,
    /// The terms that are known to have none of them.
    real_terms: FxHashSet<Term>,
    unknown_call: Option<SymbolId>,
}

impl MadeUp {
    pub fn add(&mut self, variable: Term, maker: SymbolId) {
        self.makers.insert(variable, maker);
    }

    /// The first function whose real body might have taken the run elsewhere.
    pub fn unknown_call(&self) -> Option<SymbolId> {
        self.unknown_call
    }

    /// The run has depended on what the function does, if there is one.
    pub fn lean_on_call(&mut self, function: impl Into<Option<SymbolId>>) {
        self.unknown_call = self.unknown_call.or(function.into());
    }

    fn lean_on_term(&mut self, terms: &Terms, term: Term) {
        if self.unknown_call.is_none() && !self.makers.is_empty() {
            let mut parts = Vec::new();
            terms.collect(term, &mut self.real_terms, &mut parts);
            self.unknown_call = parts.iter().find_map(|part| self.makers.get(part)).copied();
        }
    }
}

impl Machine<'_, '_> {
    /// The inputs that `make` makes are made up by that function, or are real if there is none.
    pub(super) fn making<T>(
        &mut self,
        maker: Option<SymbolId>,
        make: impl FnOnce(&mut Self) -> T,
    ) -> T {
        // A run from a context makes up all that came before it, and confirms nothing in any case.
        let maker = if self.image.context().is_none() { maker } else { None };
        let outer = std::mem::replace(&mut self.maker, maker);
        let made = make(self);
        self.maker = outer;
        made
    }

    /// The run goes on as only this value of the term lets it.
    pub(super) fn lean_on(&mut self, term: Term) {
        self.state.made_up.lean_on_term(&self.tables.symbols.terms, term);
    }

    /// The same for a value that the run takes as it is, and does not decide on.
    pub(super) fn lean_on_value(&mut self, value: Value) {
        if value.is_symbolic() {
            self.lean_on(Term::from_number(value.term));
        }
    }

    /// For a call that is left to its model. A number that is read from any text may well be any number.
    pub(super) fn maker_of_result(&mut self, call: &Call<'_>) -> Option<SymbolId> {
        use canary_models::Routine::*;
        let is_real = match call.run.computes {
            Some(Atoi | Strtol | Strtod) => self.is_unread_input(call.value(0)),
            Some(routine) if routine.is_determined() => false,
            _ => call.run.is_bounded() || call.model.source.is_some(),
        };
        (!is_real).then_some(call.symbol)
    }

    /// The same for the bytes that it writes.
    pub(super) fn maker_of_bytes(&self, call: &Call<'_>) -> Option<SymbolId> {
        let is_real = call.model.source.is_some() && call.model.scans.is_none();
        (!is_real).then_some(call.symbol)
    }

    fn is_unread_input(&self, text: Value) -> bool {
        let offset = crate::memory::offset_of(text.bits) as usize;
        self.state.memory.object(text.bits).is_some_and(|object| {
            let is_unread = object.tag(offset) == crate::memory::UNKNOWN
                || (object.grows.is_some() && object.size() == 0);
            is_unread && object.maker.is_none()
        })
    }
}
