//! The objects that no thread can misuse, unless a standard library or the Rust compiler is wrong.

use canary_ir::{Language, Operand};
use canary_models::Library;
use roaring::RoaringBitmap;

use crate::pointers::Pointers;
use crate::points_to::{CloneId, ObjectId, Origin, Site};

pub struct Trust {
    objects: RoaringBitmap,
    /// Whether all code is safe Rust or the standard library's.
    pub is_total: bool,
}

/// Whether the clone may break Rust's rules: it is C or C++, or Rust with `unsafe` near it.
pub fn is_unsafe(pointers: &Pointers<'_>, clone: CloneId) -> bool {
    let body = pointers.body(clone);
    !body.is_library && !body.is_safe
}

impl Trust {
    /// What Rust makes is at risk only if unsafe code can reach it.
    pub fn new(pointers: &Pointers<'_>) -> Self {
        let to = &pointers.to;
        let is_rust = |clone| pointers.body(clone).language == Language::Rust;
        let unsafe_code: Vec<CloneId> =
            to.clones.ids().filter(|&id| is_unsafe(pointers, id)).collect();
        let exposed = to.clones.ids().any(is_rust).then(|| reached_from(pointers, &unsafe_code));
        let is_trusted = |&object: &ObjectId| match to.objects[object].origin {
            Origin::Heap(site) if is_library_own(pointers, site) => true,
            Origin::Heap(site) | Origin::Stack(site) => {
                let is_made_by_rust = is_rust(site.clone) || pointers.body(site.clone).is_library;
                is_made_by_rust
                    && exposed.as_ref().is_some_and(|exposed| !exposed.contains(object.0))
            }
            _ => false,
        };
        Self {
            objects: to.objects.ids().filter(is_trusted).map(|object| object.0).collect(),
            is_total: unsafe_code.is_empty(),
        }
    }

    /// Whether all of the objects are trusted. `None` if there are none to go by.
    pub fn covers(&self, objects: impl Iterator<Item = ObjectId>) -> Option<bool> {
        let mut objects = objects.peekable();
        objects.peek().is_some().then(|| objects.all(|object| self.objects.contains(object.0)))
    }
}

fn reached_from(pointers: &Pointers<'_>, code: &[CloneId]) -> RoaringBitmap {
    let (to, mut reached, mut pending) = (&pointers.to, RoaringBitmap::new(), Vec::new());
    for site in code.iter().flat_map(|&clone| pointers.sites(clone)) {
        pending.extend(to.of(site.clone, Operand::Value(site.value)));
        pointers.op(site).for_each_operand(|operand| {
            if operand.value().is_none() {
                pending.extend(to.of(site.clone, operand));
            }
        });
        while let Some(&cell) = pending.pop() {
            if reached.insert(to.object_of(cell).0) {
                pending.extend(to.cells_of(to.object_of(cell)).flat_map(|cell| to.held_in(cell)));
            }
        }
    }
    reached
}

/// Whether the standard library allocates here for its own threads, channels or futures.
fn is_library_own(pointers: &Pointers<'_>, site: Site) -> bool {
    let program = pointers.code.program;
    let frames = |site: Site| {
        let (body, name) = (pointers.body(site.clone), pointers.name(site.clone));
        let chain =
            body.insts[site.value].location.into_iter().flat_map(|at| program.inlining_chain(at));
        chain
            .map(|at| (at.is_library, program.strings[at.function].as_str()))
            .chain([(body.is_library, name)])
    };
    std::iter::successors(Some(site), |site| pointers.to.clones[site.clone].context)
        .flat_map(frames)
        .take_while(|frame| frame.0)
        .any(|frame| Library::get().is_trusted(frame.1))
}
