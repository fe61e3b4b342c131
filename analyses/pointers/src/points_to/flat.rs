//! Objects that have a cell for each offset.
//!
//! Code may fill an array at constant offsets, which look like fields, and then index it. So once an
//! index is seen, each later word shares its contents with the word of the first element.

use canary_ir::Offset;

use super::solver::Solver;
use super::{Cell, CellId};

impl Solver<'_, '_> {
    pub fn offset_flat(&mut self, from: CellId, step: &Offset) -> Option<CellId> {
        let (layouts, Cell { object, offset }) = (&self.code.program.layouts, self.out.cells[from]);
        let view = layouts.element(step.view);
        if layouts[view].is_struct() {
            self.admits(from, view);
        }
        let cell = self.cell(object, i64::from(offset).saturating_add(step.folded))?;
        let stride = match step.indices.last() {
            Some(index) => index.1.unsigned_abs(),
            None if step.bytes != step.folded => layouts[view].size,
            None => 0,
        };
        if let Some(stride) =
            u32::try_from(stride).ok().filter(|stride| *stride > 0 && stride % 8 == 0)
        {
            let (start, arrays) =
                (self.out.cells[cell].offset, self.arrays.entry(object).or_default());
            if arrays.iter().all(|array| array.0 > start) {
                arrays.push((start, stride));
                self.out.objects[object]
                    .cells
                    .clone()
                    .into_iter()
                    .for_each(|cell| self.join_arrays(cell));
            }
        }
        Some(cell)
    }

    pub fn join_arrays(&mut self, cell: CellId) {
        let Cell { object, offset } = self.out.cells[cell];
        let Some(&(start, stride)) = self.arrays.get(&object).and_then(|arrays| arrays.last())
        else {
            return;
        };
        if let Some(distance) = offset.checked_sub(start).filter(|&distance| distance >= stride)
            && let Some(first) = self.cell(object, (start + distance % stride).into())
        {
            let (first, later) = (self.out.contents[first], self.out.contents[cell]);
            self.edge(first, later);
            self.edge(later, first);
        }
    }
}
