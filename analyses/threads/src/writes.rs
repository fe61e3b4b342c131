//! Sets of cells that code may write.
//!
//! A write through "any string" is to thousands of cells, and nearly every function has one under it.
//! So such a *wide* write has one number, after those of the cells, which stands for them all.

use canary_ir::{Operand, Table};
use indexmap::IndexSet;
use rayon::prelude::*;
use roaring::{MultiOps, RoaringBitmap};
use rustc_hash::FxBuildHasher;

use canary_pointers::pointers::{Pointers, Touch};
use canary_pointers::points_to::{CellId, CloneId, SetId, Site};

const LARGEST_NARROW: usize = 48;

#[derive(Clone, Default)]
pub struct Writes(RoaringBitmap);

pub struct Wide {
    /// The set and the length of each wide write, and its cells.
    writes: IndexSet<(SetId, u64), FxBuildHasher>,
    cells: Vec<RoaringBitmap>,
    /// The numbers of those that each cell is in.
    covering: Table<CellId, RoaringBitmap>,
}

impl Writes {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add_all(&mut self, other: &Self) {
        self.0 |= &other.0;
    }

    /// Much faster than adding one at a time.
    pub fn union<'a>(all: impl Iterator<Item = &'a Self>) -> Self {
        Self(all.map(|each| &each.0).union())
    }
}

fn wide_write(
    pointers: &Pointers<'_>,
    clone: CloneId,
    pointer: Operand,
    length: u64,
) -> Option<(SetId, u64)> {
    let set = pointers.to.set_id(clone, pointer)?;
    (pointers.to.set(set).len() > LARGEST_NARROW).then_some((set, length.max(8)))
}

impl Wide {
    pub fn new(pointers: &Pointers<'_>) -> Self {
        let of_clone = |clone| {
            let mut found = Vec::new();
            for site in pointers.sites(clone) {
                pointers.touches(site, |pointer, touch| {
                    if let Touch::Write(length) = touch {
                        found.extend(wide_write(pointers, clone, pointer, length));
                    }
                });
            }
            found
        };
        let clones = (0..pointers.to.clones.len() as u32).into_par_iter().map(CloneId);
        let writes = IndexSet::from_iter(clones.flat_map_iter(of_clone).collect::<Vec<_>>());
        let expand = |index: usize| {
            let ((set, length), mut cells) = (writes[index], RoaringBitmap::new());
            pointers.written(pointers.to.set(set), length, |cell| _ = cells.insert(cell.0));
            cells
        };
        let cells: Vec<_> = (0..writes.len()).into_par_iter().map(expand).collect();
        let mut covering: Table<CellId, RoaringBitmap> =
            pointers.to.cells.ids().map(|_| RoaringBitmap::new()).collect();
        for (members, number) in cells.iter().zip(covering.len() as u32..) {
            members.iter().for_each(|cell| _ = covering[CellId(cell)].insert(number));
        }
        Self { writes, cells, covering }
    }

    /// Adds what the instruction itself may write.
    pub fn add(&self, pointers: &Pointers<'_>, site: Site, writes: &mut Writes) {
        pointers.touches(site, |pointer, touch| {
            let Touch::Write(length) = touch else { return };
            match wide_write(pointers, site.clone, pointer, length)
                .and_then(|wide| self.writes.get_index_of(&wide))
            {
                Some(index) => _ = writes.0.insert((self.covering.len() + index) as u32),
                None => pointers.written(pointers.to.of(site.clone, pointer), length, |cell| {
                    _ = writes.0.insert(cell.0)
                }),
            }
        });
    }

    pub fn has(&self, writes: &Writes, cell: CellId) -> bool {
        writes.0.contains(cell.0) || !self.covering[cell].is_disjoint(&writes.0)
    }

    pub fn cells(&self, writes: &Writes) -> RoaringBitmap {
        let first = self.covering.len() as u32;
        let wide = writes.0.range(first..).map(|number| &self.cells[(number - first) as usize]);
        let mut cells = wide.union() | &writes.0;
        cells.remove_range(first..);
        cells
    }
}
