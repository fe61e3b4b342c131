//! The objects by which two threads can be shown to mean the same instance.
//!
//! An abstract object stands for many instances, and that two pointers may reach it is no evidence.
//! An anchor is an object for which one instance can be singled out: a global, an object that is
//! made only once, or what a thread or its task was handed. All other evidence is a path of loads
//! from an anchor, or an allocation that a scene sees happen.

use canary_ir::{Language, Op, Operand, ValueId};
use canary_models::Effect;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::classes::Classes;
use canary_pointers::escape::Escape;
use canary_pointers::once::is_in_loop;
use canary_pointers::pointers::Pointers;
use canary_pointers::points_to::{CellId, ClassId, InstanceId, ObjectId, Origin, is_virtual};

/// A spawn whose argument may be more objects than this singles out none.
const MOST_ARGUMENTS: usize = 4;
/// How many calls below a thread's entry a call through a pointer still runs a task.
const DEEPEST_TASK: usize = 2;

/// In instructions.
const LARGEST_SHIM: usize = 64;

/// From the strongest evidence to the weakest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// It has only one instance.
    Single,
    /// A spawn passes it.
    Argument,
    /// It holds the only pointer to a spawn's argument or to its handle.
    Owner,
    /// A thread passes it to a function that it was given.
    Task,
    /// It is made for one field of an anchor, which has one at a time.
    Owned,
}

pub struct Anchors {
    /// The role of each anchor, and the object that stands for all that one argument may be.
    roles: FxHashMap<ObjectId, (Role, ObjectId)>,
    /// The classes whose argument, owner or task each object is.
    handed: FxHashMap<ObjectId, Classes>,
}

/// Whether it is what a container of the standard library has grown into. It takes the place of
/// another buffer, with which an anchor would confuse it.
fn is_growth(pointers: &Pointers<'_>, object: ObjectId) -> bool {
    matches!(pointers.to.objects[object].origin, Origin::Heap(site) if pointers.body(site.instance).is_library && pointers.effects(site).any(|effect| matches!(effect, Effect::Reallocate { .. })))
}

fn only_object(pointers: &Pointers<'_>, cells: &[CellId]) -> Option<ObjectId> {
    let first = pointers.to.object_of(*cells.first()?);
    cells.iter().all(|&cell| pointers.to.object_of(cell) == first).then_some(first)
}

impl Anchors {
    pub fn new(pointers: &Pointers<'_>, escape: &Escape) -> Self {
        let to = &pointers.to;
        let mut anchors = Self { roles: FxHashMap::default(), handed: FxHashMap::default() };
        for (id, class) in to.classes.iter() {
            let Some(spawn) = class.spawn else { continue };
            let handed = pointers.handed(id);
            handed.iter().for_each(|cells| anchors.add(pointers, id, cells, Role::Argument));
            let handed = handed
                .first()
                .into_iter()
                .flatten()
                .chain(to.of(spawn.site.instance, spawn.handle))
                .map(|&cell| to.object_of(cell));
            anchors.add_owners(pointers, id, &handed.collect::<Vec<_>>());
            anchors.add_tasks(
                pointers,
                escape,
                id,
                pointers.task(id),
                DEEPEST_TASK,
                &mut FxHashSet::default(),
            );
        }
        for object in escape.objects() {
            let is_single = match to.objects[object].origin {
                Origin::Symbol(symbol) => pointers
                    .code
                    .program
                    .global(symbol)
                    .is_some_and(|g| !g.constant && !g.thread_local),
                Origin::Heap(_) if is_growth(pointers, object) => false,
                Origin::Heap(site) | Origin::Stack(site) => pointers.happens_once(site),
                _ => false,
            };
            if is_single {
                anchors.roles.entry(object).or_insert((Role::Single, object)).0 = Role::Single;
            }
        }
        let owned: Vec<_> = escape
            .objects()
            .filter(|&object| anchors.role(object).is_none() && !is_growth(pointers, object))
            .filter_map(|object| Some((object, anchors.owner_of(pointers, object)?)))
            .collect();
        let mut leaders = FxHashMap::default();
        for (object, (owner, field)) in owned {
            let leader = *leaders.entry((owner, field)).or_insert(object);
            anchors.roles.insert(object, (Role::Owned, leader));
            anchors.handed.insert(leader, anchors.handed.get(&owner).copied().unwrap_or_default());
        }
        anchors
    }

    /// The field of an anchor in which the function that allocates the buffer stores it. There is none
    /// if that function also serves objects that are no anchors.
    fn owner_of(&self, pointers: &Pointers<'_>, object: ObjectId) -> Option<(ObjectId, u32)> {
        let Origin::Heap(site) = pointers.to.objects[object].origin else { return None };
        let body = pointers.body(site.instance);
        let address = body.insts.values().iter().find_map(|inst| match inst.op {
            Op::Store { address, value, .. } if value == Operand::Value(site.value) => {
                Some(address)
            }
            _ => None,
        })?;
        let is_field = matches!(body.definition(address), Some(Op::Offset(offset)) if offset.indices.is_empty() && body.base_of(address) == offset.base);
        let is_buffer = pointers.to.objects[object].layout.is_none();
        let cells = Some(pointers.to.of(site.instance, address))
            .filter(|cells| cells.len() <= MOST_ARGUMENTS)?;
        let owners =
            cells.iter().map(|&cell| self.of(pointers, &[cell])).collect::<Option<Vec<_>>>()?;
        owners.first().copied().filter(|_| is_field && is_buffer && !is_in_loop(pointers, site))
    }

    fn add(&mut self, pointers: &Pointers<'_>, class: ClassId, cells: &[CellId], role: Role) {
        let mut objects: Vec<ObjectId> =
            cells.iter().map(|&cell| pointers.to.object_of(cell)).collect();
        objects.retain(|&object| {
            matches!(pointers.to.objects[object].origin, Origin::Heap(_) | Origin::Stack(_))
                && !is_growth(pointers, object)
        });
        objects.sort_unstable();
        objects.dedup();
        let Some(&first) = objects.first().filter(|_| objects.len() <= MOST_ARGUMENTS) else {
            return;
        };
        let leader = self.roles.get(&first).map_or(first, |known| known.1);
        for object in objects {
            let known = self.roles.entry(object).or_insert((role, leader));
            known.0 = known.0.min(role);
            *self.handed.entry(known.1).or_default() |= Classes::of(class);
        }
    }

    /// An owner and its thread's argument point at each other, or it alone points at the argument.
    fn add_owners(&mut self, pointers: &Pointers<'_>, class: ClassId, handed: &[ObjectId]) {
        let to = &pointers.to;
        for &object in handed.iter().filter(|_| handed.len() <= 2 * MOST_ARGUMENTS) {
            let points_at = |from: ObjectId, at: ObjectId| {
                to.cells_of(from)
                    .any(|cell| matches!(to.held_in(cell), [only] if to.object_of(*only) == at))
            };
            let held = to
                .cells_of(object)
                .filter_map(|cell| Some(to.held_in(cell)).filter(|held| held.len() == 1));
            let owners: Vec<_> =
                held.filter(|held| points_at(to.object_of(held[0]), object)).collect();
            // A child with a pointer back looks the same. The owner is the one that is made first.
            for owner in owners.into_iter().filter(|owner| to.object_of(owner[0]) < object) {
                self.add(pointers, class, owner, Role::Owner);
            }
        }
    }

    fn add_tasks(
        &mut self,
        pointers: &Pointers<'_>,
        escape: &Escape,
        class: ClassId,
        instance: InstanceId,
        depth: usize,
        seen: &mut FxHashSet<(InstanceId, usize)>,
    ) {
        let (to, body) = (&pointers.to, pointers.body(instance));
        if !seen.insert((instance, depth)) {
            return;
        }
        for site in pointers.sites(instance) {
            let Op::Call { callee, arguments } = pointers.op(site) else { continue };
            let is_virtual = is_virtual(body, site, *callee, arguments);
            for target in pointers.callees(site) {
                if callee.value().is_some() && (1..=2).contains(&arguments.len()) {
                    let cells = pointers.narrowed(target, Operand::Value(ValueId(0)));
                    // A method of what the thread makes for itself is no task.
                    let is_own = |object| matches!(to.objects[object].origin, Origin::Heap(made) | Origin::Stack(made) if escape.code_of[class].contains(made.instance.0));
                    if only_object(pointers, &cells)
                        .is_some_and(|object| !(is_virtual && is_own(object)))
                    {
                        self.add(pointers, class, &cells, Role::Task);
                    }
                    if !is_virtual && pointers.is_own_code(target) {
                        self.add_receivers(pointers, class, target);
                    }
                }
                // The library's `function` and `bind` only pass a call on.
                let is_passed_on =
                    callee.value().is_some() && !is_virtual && pointers.body(target).is_library;
                if let Some(depth) =
                    Some(depth - usize::from(!is_passed_on)).filter(|&depth| depth > 0)
                {
                    self.add_tasks(pointers, escape, class, target, depth, seen);
                }
            }
        }
    }

    /// In C++ a task is often a static function that unpacks its argument, and calls a method of an
    /// object on the heap. That object is the task.
    fn add_receivers(&mut self, pointers: &Pointers<'_>, class: ClassId, task: InstanceId) {
        let body = pointers.body(task);
        let is_shim = body.language == Language::Cpp && body.insts.len() <= LARGEST_SHIM;
        let methods =
            pointers.sites(task).filter(|_| is_shim).flat_map(|site| pointers.callees(site));
        for method in methods
            .filter(|&method| pointers.is_own_code(method) && pointers.body(method).parameters > 0)
        {
            let cells = pointers.narrowed(method, Operand::Value(ValueId(0)));
            if only_object(pointers, &cells)
                .is_some_and(|object| matches!(pointers.to.objects[object].origin, Origin::Heap(_)))
            {
                self.add(pointers, class, &cells, Role::Task);
            }
        }
    }

    /// Whether the anchor stands for objects that are made in several places.
    pub fn has_several_origins(&self, anchor: ObjectId) -> bool {
        self.roles.iter().any(|(&object, known)| known.1 == anchor && object != anchor)
    }

    pub fn is_handed_to(&self, anchor: ObjectId, class: ClassId) -> bool {
        self.handed.get(&anchor).is_some_and(|classes| classes.contains(class))
    }

    /// The arguments and the tasks of the class, in no order.
    pub fn handed_to(&self, class: ClassId) -> impl Iterator<Item = ObjectId> {
        let is_handed = move |role: &(Role, ObjectId)| {
            role.0 != Role::Owned && self.is_handed_to(role.1, class)
        };
        self.roles.iter().filter(move |known| is_handed(known.1)).map(|known| *known.0)
    }

    pub fn role(&self, object: ObjectId) -> Option<Role> {
        self.roles.get(&object).map(|known| known.0)
    }

    /// The anchor that all the cells are in, and their offset.
    pub fn of(&self, pointers: &Pointers<'_>, cells: &[CellId]) -> Option<(ObjectId, u32)> {
        let place = |&cell: &CellId| {
            Some((self.roles.get(&pointers.to.object_of(cell))?.1, pointers.to.cells[cell].offset))
        };
        let first = place(cells.first()?)?;
        let lowest = |so_far: (ObjectId, u32), cell| {
            place(cell).filter(|next| next.0 == first.0).map(|next| next.min(so_far))
        };
        cells.iter().try_fold(first, lowest)
    }
}
