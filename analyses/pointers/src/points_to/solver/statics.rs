//! Lets a set that has overflowed reach the structs that globals hold.
//!
//! ```c
//! const struct codec *codecs[] = {&aac, &flac, /* and 700 more */};
//! codecs[i]->decode(frame);
//! ```
//!
//! The element is [`CellId::ANYTHING`], and so stands for each object that is known as a `struct codec`.
//! No code names `aac`, so only its own type can make it known as one.

use canary_ir::{LayoutId, Shape, StringId};
use rustc_hash::FxHashMap;

use super::Solver;
use crate::points_to::{CellId, ObjectId};

/// By name, since units may have different layouts for one struct.
#[derive(Default)]
pub struct Statics(FxHashMap<StringId, Known>);

#[derive(Default)]
struct Known {
    /// Where such a struct starts in a global.
    cells: Vec<CellId>,
    /// The layouts that an overflowed set is looked at as.
    views: Vec<LayoutId>,
}

impl Solver<'_, '_> {
    /// Notes the structs on the way from the start of a global to one of its pointers.
    pub(in crate::points_to) fn note_static(
        &mut self,
        object: ObjectId,
        layout: LayoutId,
        pointer: u64,
    ) {
        let layouts = &self.code.program.layouts;
        let members = std::iter::successors(Some((layout, pointer)), |&(layout, offset)| {
            layouts.descend(layout, offset)
        });
        for (member, within) in members {
            let Shape::Struct { name: Some(name), union: false, .. } = layouts[member].shape else {
                continue;
            };
            let Some(cell) = self.cell(object, (pointer - within).cast_signed()) else { continue };
            let known = self.statics.0.entry(name).or_default();
            if !known.cells.contains(&cell) {
                known.cells.push(cell);
                known.views.clone().into_iter().for_each(|view| _ = self.admits(cell, view));
            }
        }
    }

    pub(super) fn admit_statics(&mut self, view: LayoutId) {
        let Some(name) = self.code.program.layouts[view].name() else { return };
        let known = self.statics.0.entry(name).or_default();
        if !known.views.contains(&view) {
            known.views.push(view);
            known.cells.clone().into_iter().for_each(|cell| _ = self.admits(cell, view));
        }
    }
}
