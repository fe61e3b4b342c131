//! Finds the functions that always return with more or fewer locks than they were called with. No stub can stand for those:
//!
//! ```c
//! void resume(struct task *t) { lock(scheduler); account(t); }   // as a stub, its caller would go on without the lock
//! ```
//!
//! It counts locks and does not tell them apart. Where the count depends on the path, a stub may stand for the function.
//! If that may have kept a lock, a race of its thread is reported only once the real code has run.

use canary_ir::{Id, Table, Terminator};
use canary_models::Effect;
use canary_pointers::points_to::{CloneId, Site, Target};
use canary_threads::Analysis;

/// By how much some code changes the number of locks that its thread holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Change {
    least: i8,
    most: i8,
}

impl Change {
    const NONE: Self = Self { least: 0, most: 0 };

    fn then(self, next: Self) -> Self {
        Self {
            least: self.least.saturating_add(next.least),
            most: self.most.saturating_add(next.most),
        }
    }

    fn or(self, other: Self) -> Self {
        Self { least: self.least.min(other.least), most: self.most.max(other.most) }
    }
}

pub struct Balance(Table<CloneId, Change>);

impl Balance {
    pub fn new(analysis: &Analysis<'_>) -> Self {
        let mut balance = Self(analysis.pointers.to.clones.ids().map(|_| Change::NONE).collect());
        for &clone in analysis.summaries.components.iter().flatten() {
            if !analysis.summaries.of(clone).synchronises.is_empty() {
                balance.0[clone] = balance.of_body(analysis, clone);
            }
        }
        balance
    }

    pub fn may_be_even(&self, clone: CloneId) -> bool {
        (self.0[clone].least..=self.0[clone].most).contains(&0)
    }

    /// Whether it returns with a lock on some paths, and gives up one of its caller's on none.
    pub fn may_only_gain(&self, clone: CloneId) -> bool {
        self.0[clone].least >= 0 && self.0[clone].most > 0
    }

    /// A loop counts once.
    fn of_body(&self, analysis: &Analysis<'_>, clone: CloneId) -> Change {
        let body = analysis.pointers.body(clone);
        let mut before = vec![None; body.blocks.len()];
        before[0] = Some(Change::NONE);
        let mut returned = None;
        for (id, block) in body.blocks.iter() {
            let Some(start) = before[id.index()] else { continue };
            let steps = block.values().filter_map(|value| self.at(analysis, Site { clone, value }));
            let end = steps.fold(start, Change::then);
            let merge = |known: Option<Change>| Some(known.map_or(end, |known| known.or(end)));
            for next in block.terminator.successors() {
                before[next.index()] = merge(before[next.index()]);
            }
            if matches!(block.terminator, Terminator::Return(_)) {
                returned = merge(returned);
            }
        }
        returned.unwrap_or(Change::NONE)
    }

    /// `None` unless it is a call.
    fn at(&self, analysis: &Analysis<'_>, site: Site) -> Option<Change> {
        let of_target = |&target: &Target| match target {
            Target::Body(callee) => self.0[callee],
            Target::Library(symbol) => match analysis.pointers.code.model(symbol) {
                Some(model) => match model.does {
                    Some(Effect::Lock { .. }) => {
                        Change { least: model.fails.is_none().into(), most: 1 }
                    }
                    Some(Effect::Unlock { .. }) => Change { least: -1, most: -1 },
                    _ => Change::NONE,
                },
                None => Change::NONE,
            },
        };
        analysis.pointers.to.targets(site).iter().map(of_target).reduce(Change::or)
    }
}
