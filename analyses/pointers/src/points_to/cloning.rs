//! Chooses the functions that get a clone for each call.

use canary_ir::{Function, SymbolId, Table, Type};
use canary_models::Effect;
use rustc_hash::FxHashMap;

use super::Wrapper;
use crate::code::Code;
use crate::order::bottom_up;

/// In instructions, those of the callees that are copied with it included.
const LARGEST_HELPER: usize = 48;
const LARGEST_SPAWNER: usize = 600;
/// One body of the standard library serves all containers of a type, and must not mix them.
const LARGEST_LIBRARY_HELPER: usize = 300;
const LARGEST_LIBRARY_SPAWNER: usize = 2000;
const LIBRARY_CALL: usize = 30;

/// Once the copies have this many instructions, a helper gets no more than so many, and none for a call that has so many other targets.
/// A program of millions of lines would otherwise spend all on its logger and on the entries of its tables.
const PLENTY: usize = 400_000;
const MOST_COPIES: u32 = 32;
const MOST_RIVALS: usize = 4;

/// What has been copied so far.
#[derive(Default)]
pub struct Copies {
    pub instructions: usize,
    counts: FxHashMap<SymbolId, u32>,
}

impl Copies {
    pub fn add(&mut self, function: SymbolId, body: &Function) {
        self.instructions += body.insts.len();
        *self.counts.entry(function).or_default() += u32::from(!body.is_library);
    }
}

pub struct Plan {
    pub wrappers: FxHashMap<SymbolId, Wrapper>,
    /// The instructions that all copies together may have.
    budget: usize,
    copies: Table<SymbolId, Option<Copied>>,
}

#[derive(Clone, Copy)]
struct Copied {
    size: usize,
    /// How many calls lie between it and a spawn or a join.
    distance: Option<u8>,
}

const FARTHEST_SPAWNER: u8 = 3;

impl Plan {
    pub fn new(code: &Code<'_>, wrappers: FxHashMap<SymbolId, Wrapper>) -> Self {
        let library =
            code.bodies().filter(|(_, body)| body.is_library).map(|(_, body)| body.insts.len());
        let budget = 20_000 + 2 * code.program.instruction_count() + 6 * library.sum::<usize>();
        let mut plan =
            Self { wrappers, budget, copies: code.program.symbols.ids().map(|_| None).collect() };
        let edges = code.bodies().flat_map(|(caller, body)| {
            body.direct_calls().map(move |(_, callee)| (caller.0, callee.0))
        });
        for component in bottom_up(code.program.symbols.len(), edges).into_iter().flatten() {
            if let [only] = component[..] {
                plan.copies[SymbolId(only)] = plan.judge(code, SymbolId(only));
            }
        }
        plan
    }

    fn judge(&self, code: &Code<'_>, symbol: SymbolId) -> Option<Copied> {
        if self.wrappers.contains_key(&symbol) {
            return None;
        }
        let body = code.body(symbol)?;
        let mut copied = Copied { size: body.insts.len(), distance: None };
        for (_, callee) in body.direct_calls() {
            let distance = match (code.effect(callee), self.copies[callee]) {
                _ if callee == symbol => return None,
                (Some(Effect::Spawn { .. } | Effect::Join { .. }), _) => Some(0),
                (_, Some(inner)) => {
                    copied.size += inner.size;
                    inner
                        .distance
                        .map(|distance| distance + u8::from(!body.is_library))
                        .filter(|&distance| distance <= FARTHEST_SPAWNER)
                }
                _ => None,
            };
            copied.distance = copied.distance.into_iter().chain(distance).min();
        }
        let parameters =
            body.insts.values().iter().take(body.parameters as usize).map(|inst| inst.ty);
        let mut types =
            parameters.chain(body.returns.iter().copied().filter(|&ty| ty == Type::Pointer));
        let is_copied = match copied.distance {
            _ if body.is_library => {
                let largest = if copied.distance.is_some() {
                    LARGEST_LIBRARY_SPAWNER
                } else {
                    LARGEST_LIBRARY_HELPER
                };
                let is_copied = copied.size <= largest && types.any(Type::can_hold_address);
                // A function is not large for what the library does under it.
                return is_copied
                    .then_some(Copied { size: copied.size.min(LIBRARY_CALL), ..copied });
            }
            // Without a pointer or a handle, one call of it is like another.
            Some(_) => copied.size <= LARGEST_SPAWNER && types.any(Type::can_hold_address),
            None => copied.size <= LARGEST_HELPER && types.any(|ty| ty == Type::Pointer),
        };
        is_copied.then_some(copied)
    }

    /// Whether there is room for a copy, for a call that has that many `rivals` as targets. What is near a spawn or a
    /// join has twice as much, since one shared clone of it would mix up all threads.
    pub fn has_room(&self, function: SymbolId, copied: &Copies, rivals: usize) -> bool {
        let is_near = self.copies[function].is_some_and(|copy| copy.distance.is_some());
        let is_common = || {
            let count = copied.counts.get(&function).copied().unwrap_or(0);
            count >= MOST_COPIES || rivals >= MOST_RIVALS
        };
        let is_spared = !is_near && copied.instructions > PLENTY && is_common();
        !is_spared && copied.instructions < self.budget * (1 + usize::from(is_near))
    }

    pub fn copies(&self, function: SymbolId) -> bool {
        self.copies[function].is_some()
    }
}
