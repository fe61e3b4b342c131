//! The cells that an offset leads to, by the struct that its base is taken for.

use canary_ir::{LayoutId, Offset, Shape, Type};

use super::{ANY_CODE, AnyField, Links, Node, Pointee, Solver, Use};
use crate::points_to::{Cell, CellId, Object, ObjectId, Origin};

impl<'p> Solver<'_, 'p> {
    pub(super) fn offset_all(&mut self, cells: &[CellId], step: &'p Offset, to: Node) {
        let view = self.code.program.layouts.element(step.view);
        let is_struct = self.code.program.layouts[view].is_struct();
        if self.links[to as usize].field.is_some() {
            return;
        }
        let mut moved = Vec::with_capacity(cells.len());
        for &cell in cells {
            match cell {
                CellId::ANYTHING if is_struct => return self.widen(to, view, step),
                CellId::ANYTHING => moved.push(cell),
                ANY_CODE => {}
                _ => self.offset(cell, step, &mut moved),
            }
        }
        moved.sort_unstable();
        moved.dedup();
        self.insert(to, &moved);
    }

    /// Makes the node stand for that field of every such struct.
    pub(super) fn widen(&mut self, node: Node, view: LayoutId, step: &'p Offset) {
        let field = self.fields.get(&(view, step.folded)).copied().unwrap_or_else(|| {
            let cells = self.nodes(3);
            let field = AnyField { cells, loaded: cells + 1, stored: cells + 2 };
            self.links[cells as usize].is_typed = true;
            self.fields.insert((view, step.folded), field);
            let (all, unseen) =
                (self.struct_node(view), self.object(Origin::Unseen(view), Some(view)));
            self.insert(all, &[unseen]);
            self.admit_statics(view);
            self.add_use(Some(cells), Use::LoadInto(field.loaded));
            self.add_use(Some(cells), Use::StoreFrom(field.stored));
            self.add_use(Some(all), Use::Offset(step, cells));
            field
        });
        let Links { uses, successors, .. } = std::mem::replace(
            &mut self.links[node as usize],
            Links { field: Some(field), ..Links::default() },
        );
        uses.into_iter().for_each(|what| self.add_use(Some(node), what));
        successors.into_iter().for_each(|to| self.edge(node, to));
    }

    pub(super) fn struct_node(&mut self, layout: LayoutId) -> Node {
        if let Some(&known) = self.out.structs.get(&layout) {
            return known;
        }
        let node = self.nodes(1);
        self.links[node as usize].is_typed = true;
        self.out.structs.insert(layout, node);
        node
    }

    /// Whether the cell can be the start of that struct.
    pub fn admits(&mut self, cell: CellId, view: LayoutId) -> bool {
        if let Some(&known) = self.admitted.get(&(cell, view)) {
            return known;
        }
        let Cell { object, offset } = self.out.cells[cell];
        let layout = self.out.objects[object].layout;
        let admits = layout
            .is_none_or(|layout| self.code.program.layouts.admits(layout, offset.into(), view));
        self.admitted.insert((cell, view), admits);
        if admits {
            let all = self.struct_node(view);
            self.insert(all, &[cell]);
        }
        admits
    }

    pub(super) fn offset(&mut self, from: CellId, step: &Offset, moved: &mut Vec<CellId>) {
        let (program, Cell { object, offset }) = (self.code.program, self.out.cells[from]);
        let (layouts, view) = (&program.layouts, program.layouts.element(step.view));
        if self.out.objects[object].is_flat {
            return moved.extend(self.offset_flat(from, step));
        }
        if let Object { origin: Origin::Heap(_), layout: Some(layout), .. } =
            self.out.objects[object]
        {
            let is_bytes = layouts[view].shape == Shape::Scalar(Type::Int(8));
            let is_past = step.bytes >= layouts[layout].size.cast_signed()
                && step.folded == 0
                && (is_bytes || view == layout);
            if offset == 0 && (is_past || (is_bytes && !step.indices.is_empty())) {
                moved.push(self.tail(object));
            }
        }
        let is_code = self.kind_of[from] != Pointee::Data;
        let bytes = match (self.out.objects[object].origin, self.out.objects[object].layout) {
            (Origin::Handle(_), _) => return,
            (Origin::Symbol(symbol), None) => match program.global(symbol) {
                Some(_) if is_code && layouts[view].is_struct() => return,
                Some(table) if step.indices.is_empty() => {
                    let end = i64::from(offset).saturating_add(step.bytes).cast_unsigned();
                    let is_entry = !is_code || table.pointer_at(end).is_some();
                    if end >= layouts[table.layout].size || !is_entry {
                        return;
                    }
                    step.bytes
                }
                Some(_) if is_code => return,
                Some(table) => {
                    return moved.extend(
                        table
                            .pointers
                            .iter()
                            .filter_map(|entry| self.cell(object, entry.0.cast_signed())),
                    );
                }
                None if program.symbols[symbol].is_code() => return,
                None => 0,
            },
            (Origin::Heap(_) | Origin::Tail(_), None) if layouts[view].is_struct() => {
                self.admits(from, view);
                let viewed = self.view(self.out.object_of(from), view);
                return moved.extend(self.cell(viewed, step.folded));
            }
            (_, Some(_)) if layouts[view].is_struct() && !self.admits(from, view) => return,
            // Bytes counted from the start of a struct reach a field, as `offsetof` has it.
            (_, Some(layout))
                if step.indices.is_empty()
                    && layouts[view].shape == Shape::Scalar(Type::Int(8)) =>
            {
                if offset == 0 && layouts[layout].size > step.bytes.cast_unsigned() {
                    step.bytes
                } else {
                    step.folded
                }
            }
            _ => step.folded,
        };
        moved.extend(self.cell(object, i64::from(offset).saturating_add(bytes)));
    }

    pub(super) fn tail(&mut self, whole: ObjectId) -> CellId {
        let is_new = self.out.object(Origin::Tail(whole)).is_none();
        let first = self.object(Origin::Tail(whole), None);
        let tail = self.out.cells[first].object;
        self.out.objects[whole].views.extend(is_new.then_some(tail));
        first
    }

    pub(super) fn view(&mut self, whole: ObjectId, layout: LayoutId) -> ObjectId {
        if let Some(known) = self.out.object(Origin::View(whole, layout)) {
            return known;
        }
        let first = self.object(Origin::View(whole, layout), Some(layout));
        let view = self.out.cells[first].object;
        self.out.objects[whole].views.push(view);
        for index in 0..self.copies[whole].len() {
            self.copy_view(view, self.copies[whole][index]);
        }
        view
    }
}
