//! Which objects more than one thread may reach.

use canary_ir::{Id, Operand, Table};
use rayon::prelude::*;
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
        let instances = (0..to.instances.len()).into_par_iter().map(InstanceId::new);
        let callees = Vec::from_par_iter(instances.map(|each| to.all_callees(each))).into();
        let classes = (0..to.classes.len()).into_par_iter().map(ClassId::new);
        let code_of: Table<ClassId, _> =
            Vec::from_par_iter(classes.map(|class| reachable(&callees, roots(class)))).into();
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

fn reachable(
    callees: &Table<InstanceId, Vec<InstanceId>>,
    roots: impl Iterator<Item = InstanceId>,
) -> RoaringBitmap {
    let mut pending = Vec::from_iter(roots);
    let mut is_seen: Table<InstanceId, bool> = vec![false; callees.len()].into();
    while let Some(instance) = pending.pop() {
        if !std::mem::replace(&mut is_seen[instance], true) {
            pending.extend(&callees[instance]);
        }
    }
    is_seen.iter().filter(|each| *each.1).map(|each| each.0.0).collect()
}
