//! Which objects more than one thread may reach.

use canary_ir::{Id, Operand, Table};
use rayon::prelude::*;
use roaring::RoaringBitmap;

use crate::pointers::Pointers;
use crate::points_to::{AbstractThreadId, CellId, CloneId, ObjectId, Origin};

pub struct Escape {
    /// The clones that each abstract thread may run.
    pub code_of: Table<AbstractThreadId, RoaringBitmap>,
    objects: RoaringBitmap,
}

impl Escape {
    /// An object escapes if a spawn's argument, a thread's result, or a global that a spawned
    /// thread names leads to it.
    pub fn new(pointers: &Pointers<'_>) -> Self {
        let to = &pointers.to;
        let roots = |abstract_thread: AbstractThreadId| {
            to.constructors
                .iter()
                .copied()
                .filter(move |_| abstract_thread.0 == 0)
                .chain([to.abstract_threads[abstract_thread].entry])
        };
        let clones = (0..to.clones.len()).into_par_iter().map(CloneId::new);
        let callees = Vec::from_par_iter(clones.map(|each| to.all_callees(each))).into();
        let abstract_threads =
            (0..to.abstract_threads.len()).into_par_iter().map(AbstractThreadId::new);
        let code_of: Table<AbstractThreadId, _> = Vec::from_par_iter(
            abstract_threads.map(|abstract_thread| reachable(&callees, roots(abstract_thread))),
        )
        .into();
        let spawned =
            code_of.values().iter().skip(1).fold(RoaringBitmap::new(), |all, code| all | code);
        let mut pending: Vec<CellId> = Vec::new();
        for site in spawned.iter().flat_map(|clone| pointers.sites(CloneId(clone))) {
            pointers.op(site).for_each_operand(|operand| {
                if matches!(operand, Operand::Symbol(..)) {
                    pending.extend(to.of(site.clone, operand));
                }
            });
        }
        for (id, abstract_thread) in to.abstract_threads.iter() {
            pending.extend(
                abstract_thread
                    .spawn
                    .iter()
                    .flat_map(|spawn| to.of(spawn.site.clone, spawn.argument)),
            );
            pending.extend(
                to.object(Origin::Handle(id)).iter().flat_map(|&handle| to.cells_of(handle)),
            );
        }
        let mut objects = RoaringBitmap::new();
        while let Some(cell) = pending.pop() {
            if objects.insert(to.object_of(cell).0) {
                pending.extend(to.cells_of(to.object_of(cell)).flat_map(|cell| to.held_in(cell)));
            }
        }
        Self { code_of, objects }
    }

    pub fn contains(&self, object: ObjectId) -> bool {
        self.objects.contains(object.0)
    }

    pub fn objects(&self) -> impl Iterator<Item = ObjectId> {
        self.objects.iter().map(ObjectId)
    }
}

fn reachable(
    callees: &Table<CloneId, Vec<CloneId>>,
    roots: impl Iterator<Item = CloneId>,
) -> RoaringBitmap {
    let mut pending = Vec::from_iter(roots);
    let mut is_seen: Table<CloneId, bool> = vec![false; callees.len()].into();
    while let Some(clone) = pending.pop() {
        if !std::mem::replace(&mut is_seen[clone], true) {
            pending.extend(&callees[clone]);
        }
    }
    is_seen.iter().filter(|each| *each.1).map(|each| each.0.0).collect()
}
