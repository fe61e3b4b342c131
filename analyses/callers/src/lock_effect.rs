//! Which functions leave the locking to their callers.
//!
//! ```c
//! int  monitor_enter(struct monitor *);   // may return with the lock held
//! void monitor_wait(struct monitor *);    // needs it: the first thing that it does with a lock is to give it up
//! ```

use canary_ir::{BlockId, Function, Op, Operand, SymbolId, Table, Terminator};
use canary_models::Effect;
use canary_pointers::code::Code;
use rustc_hash::FxHashMap;

#[derive(Clone, Copy)]
pub struct LockEffect {
    /// Whether, on every way, the first thing that it does with a lock is to give it up.
    pub needs_lock: bool,
    /// Whether, on some way to a return, the last thing that it does with a lock is to take it.
    pub may_keep_lock: bool,
}

/// What may be so on some way to a block.
#[derive(Clone, Copy)]
struct Way {
    /// No lock has been used.
    is_untouched: bool,
    may_hold: bool,
}

/// `None` stands for a function that uses no lock, or that is being looked at.
#[derive(Default)]
pub struct LockEffects(FxHashMap<SymbolId, Option<LockEffect>>);

impl LockEffects {
    pub fn of(&mut self, code: &Code<'_>, function: SymbolId) -> Option<LockEffect> {
        if let Some(&known) = self.0.get(&function) {
            return known;
        }
        self.0.insert(function, None);
        let lock_effect = match (code.body(function), code.effect(function)) {
            (Some(body), _) => self.of_body(code, body),
            (_, Some(Effect::Lock { .. })) => {
                Some(LockEffect { needs_lock: false, may_keep_lock: true })
            }
            (_, Some(Effect::Unlock { .. })) => {
                Some(LockEffect { needs_lock: true, may_keep_lock: false })
            }
            (_, Some(Effect::Wait { .. })) => {
                Some(LockEffect { needs_lock: true, may_keep_lock: true })
            }
            _ => None,
        };
        self.0.insert(function, lock_effect);
        lock_effect
    }

    fn of_body(&mut self, code: &Code<'_>, body: &Function) -> Option<LockEffect> {
        let mut entries: Table<BlockId, Way> =
            body.blocks.ids().map(|id| Way { is_untouched: id.0 == 0, may_hold: false }).collect();
        let (mut needs_lock, mut may_keep_lock) = (None, false);
        for (id, block) in body.blocks.iter() {
            let mut way = entries[id];
            for value in block.values() {
                if let Op::Call { callee: Operand::Symbol(callee, _), .. } = *body.op(value)
                    && let Some(inner) = self.of(code, callee)
                {
                    if way.is_untouched {
                        *needs_lock.get_or_insert(true) &= inner.needs_lock;
                    }
                    way = Way { is_untouched: false, may_hold: inner.may_keep_lock };
                }
            }
            may_keep_lock |= way.may_hold && matches!(block.terminator, Terminator::Return(_));
            for next in block.terminator.successors() {
                entries[next].is_untouched |= way.is_untouched;
                entries[next].may_hold |= way.may_hold;
            }
        }
        Some(LockEffect { needs_lock: needs_lock?, may_keep_lock })
    }
}
