//! The stages that look at a whole program once, in order.

use std::sync::OnceLock;

use canary_ir::{Operand, Program, SymbolId};
use canary_models::{Effect, Models};
use roaring::RoaringBitmap;

use crate::reentrant::Reentrant;
use crate::running::{Change, RunningThreads};
use crate::summaries::Summaries;
use crate::wrappers::LockWrappers;
use crate::writes::Writes;
use canary_pointers::code::argument;
use canary_pointers::escape::Escape;
use canary_pointers::pointers::Pointers;
use canary_pointers::points_to::{CellId, CloneId, Origin, Site};
use canary_pointers::trust::Trust;

pub struct Analysis<'p> {
    pub pointers: Pointers<'p>,
    pub escape: Escape,
    pub summaries: Summaries,
    pub running_threads: RunningThreads,
    /// The cells that any code may write.
    pub written: RoaringBitmap,
    pub trust: Trust,
    pub lock_wrappers: LockWrappers,
    reentrant: OnceLock<Reentrant>,
}

impl<'p> Analysis<'p> {
    pub fn new(program: &'p Program, models: &'p Models, main: SymbolId) -> Self {
        let pointers = Pointers::new(program, models, main);
        let (escape, trust) = rayon::join(|| Escape::new(&pointers), || Trust::new(&pointers));
        let summaries = Summaries::new(&pointers, &escape);
        let (running_threads, lock_wrappers) = rayon::join(
            || RunningThreads::new(&pointers, &summaries),
            || LockWrappers::new(&pointers, &summaries),
        );
        let roots = pointers
            .to
            .abstract_threads
            .values()
            .iter()
            .map(|abstract_thread| &abstract_thread.entry)
            .chain(&pointers.to.constructors)
            .copied()
            .chain(summaries.fatal.iter().map(CloneId));
        let writes = Writes::union(roots.map(|root| &summaries.of(root).writes));
        let written = summaries.wide.cells(&writes);
        Self {
            pointers,
            escape,
            summaries,
            running_threads,
            written,
            trust,
            lock_wrappers,
            reentrant: OnceLock::new(),
        }
    }

    pub fn program(&self) -> &'p Program {
        self.pointers.code.program
    }

    /// Whether the holder of the lock that the stack's last instruction takes may take it again.
    pub fn is_reentrant(&self, stack: &[Site], lock: Operand) -> bool {
        self.reentrant.get_or_init(|| Reentrant::new(&self.pointers)).may_be(
            &self.pointers,
            stack,
            lock,
        )
    }

    /// Whether the cells are of one lock that its definition initialises, and that no code destroys.
    pub fn is_initialised_for_good(&self, cells: &[CellId]) -> bool {
        let (pointers, to, &[cell]) = (&self.pointers, &self.pointers.to, cells) else {
            return false;
        };
        let destroys = |site: Site| {
            pointers.effects(site).any(|effect| match effect {
                Effect::Destroy { object } => {
                    to.of(site.clone, argument(pointers.arguments(site), object)).contains(&cell)
                }
                _ => false,
            })
        };

        let Origin::Symbol(symbol) = to.objects[to.object_of(cell)].origin else { return false };
        self.program().global(symbol).is_some_and(|global| global.is_initialised_lock)
            && !to.call_sites().any(destroys)
    }

    /// What the instruction does to the set of running abstract threads.
    pub fn change_at(&self, site: Site) -> Change {
        self.running_threads.at_call(&self.pointers, &self.summaries, site)
    }
}
