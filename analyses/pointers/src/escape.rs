//! Which objects more than one thread may reach.

use canary_ir::{Operand, Table};
use roaring::RoaringBitmap;

use crate::pointers::Pointers;
use crate::points_to::{CellId, ClassId, InstanceId, ObjectId, Origin};

pub struct Escape {
    /// The instances that each class of threads may run.
    pub code_of: Table<ClassId, RoaringBitmap>,
    objects: RoaringBitmap,
}

impl Escape {
    /// An object escapes if a spawn's argument, a thread's result, or a global that a spawned
    /// thread names leads to it.
    pub fn new(pointers: &Pointers<'_>) -> Self {
        let to = &pointers.to;
        let roots = |class: ClassId| {
            to.constructors
                .iter()
                .copied()
                .filter(move |_| class.0 == 0)
                .chain([to.classes[class].entry])
        };
        let code_of: Table<ClassId, _> =
            to.classes.ids().map(|class| reachable(pointers, roots(class))).collect();
        let spawned =
            code_of.values().iter().skip(1).fold(RoaringBitmap::new(), |all, code| all | code);
        let mut pending: Vec<CellId> = Vec::new();
        for site in spawned.iter().flat_map(|instance| pointers.sites(InstanceId(instance))) {
            pointers.op(site).for_each_operand(|operand| {
                if matches!(operand, Operand::Symbol(..)) {
                    pending.extend(to.of(site.instance, operand));
                }
            });
        }
        for (id, class) in to.classes.iter() {
            pending.extend(
                class.spawn.iter().flat_map(|spawn| to.of(spawn.site.instance, spawn.argument)),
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

fn reachable(pointers: &Pointers<'_>, roots: impl Iterator<Item = InstanceId>) -> RoaringBitmap {
    let (mut pending, mut seen) = (Vec::from_iter(roots), RoaringBitmap::new());
    while let Some(instance) = pending.pop() {
        if seen.insert(instance.0) {
            pending.extend(pointers.to.all_callees(instance));
        }
    }
    seen
}
