//! Makes locks of the types that have clang's thread-safety attributes.
//!
//! A type that is built on a known lock, or on the identity of its caller, keeps its bodies. They say more
//! than the attributes do, such as that the lock is recursive, or which mutex its condition variable gives up.

use std::collections::{BTreeMap, HashSet};

use canary_ir::{Capability, Program, Symbol, SymbolId};
use canary_models::{Effect, Models, Returns};

use super::lowering::redirect_calls;

fn hook_for(capability: Capability) -> &'static str {
    let Capability::Acquire { is_shared, success } = capability else { return "canary.unlock" };
    match (is_shared, success) {
        (false, None) => "canary.lock",
        (true, None) => "canary.read_first",
        (false, Some(false)) => "canary.try_lock",
        (true, Some(false)) => "canary.try_read",
        (false, Some(true)) => "canary.has_locked",
        (true, Some(true)) => "canary.has_read",
    }
}

/// The class of a member. All functions of C are one type.
fn type_of(symbol: &Symbol) -> &str {
    symbol.display_name().rsplit_once("::").map_or("", |(class, _)| class)
}

fn says_more(program: &Program, models: &Models, functions: &[SymbolId]) -> bool {
    let (mut pending, mut seen) = (functions.to_vec(), HashSet::new());
    while let Some(function) = pending.pop() {
        let symbol = &program.symbols[function];
        let is_known = models.get(&symbol.name).is_some_and(|model| {
            matches!(model.does, Some(Effect::Lock { .. } | Effect::Unlock { .. }))
                || model.returns == Returns::OwnHandle
        });
        let is_on_another = symbol.capability.is_some_and(|capability| {
            capability == Capability::Other || !functions.contains(&function)
        });
        if is_known || is_on_another {
            return true;
        }
        let calls = program.function(function).into_iter().flat_map(|body| body.direct_calls());
        pending.extend(calls.map(|call| call.1).filter(|&callee| seen.insert(callee)));
    }
    false
}

pub fn apply(program: &mut Program, models: &Models) {
    let mut types = BTreeMap::<&str, Vec<SymbolId>>::new();
    for (id, symbol) in program.symbols.iter().filter(|each| each.1.capability.is_some()) {
        types.entry(type_of(symbol)).or_default().push(id);
    }
    let plain = types.into_values().filter(|functions| !says_more(program, models, functions));
    for function in Vec::from_iter(plain.flatten()) {
        if let Some(capability) = program.symbols[function].capability {
            redirect_calls(program, function, hook_for(capability), |given| {
                given.iter().copied().take(1).collect()
            });
        }
    }
}
