//! Which locks their holder may take again.

use canary_ir::{Language, Operand};
use canary_models::{Effect, Library};
use roaring::RoaringBitmap;

use canary_pointers::code::argument;
use canary_pointers::pointers::Pointers;
use canary_pointers::points_to::{CellId, Origin, Site};

/// The size of glibc's mutex. A plain one starts out as zeros.
const LOCK_BYTES: u64 = 40;

/// The cells of the locks that are initialised as anything but plain.
pub struct Reentrant(RoaringBitmap);

impl Reentrant {
    pub fn new(pointers: &Pointers<'_>) -> Self {
        let to = &pointers.to;
        let calls = to.call_sites();
        let effects = Vec::from_iter(
            calls.flat_map(|site| pointers.effects(site).map(move |effect| (site, effect))),
        );
        let given = |site, position| argument(pointers.arguments(site), position);
        let cells = |site: Site, position| {
            RoaringBitmap::from_iter(
                to.of(site.clone, given(site, position)).iter().map(|cell| cell.0),
            )
        };
        let mut attributes_set = RoaringBitmap::new();
        for &(site, effect) in &effects {
            if let Effect::SetKind { attributes, kind, plain } = effect
                && ![0, plain.unwrap_or(0).into()].map(Operand::Int).contains(&given(site, kind))
            {
                attributes_set |= cells(site, attributes);
                attributes_set.insert(CellId::ANYTHING.0);
            }
        }
        let mut locks = RoaringBitmap::new();
        for &(site, effect) in &effects {
            let Effect::Init { object, attributes, kind } = effect else { continue };
            let is_plain = |kind| matches!(given(site, kind), Operand::Int(bits) if bits & 1 == 0);
            if attributes.is_some_and(|at| !cells(site, at).is_disjoint(&attributes_set))
                || !kind.is_none_or(is_plain)
            {
                locks |= cells(site, object);
            }
        }
        Self(locks)
    }

    /// The last instruction of the stack takes the lock.
    pub fn may_be(&self, pointers: &Pointers<'_>, stack: &[Site], lock: Operand) -> bool {
        let (to, program) = (&pointers.to, pointers.code.program);
        let cells = stack.last().map_or(&[][..], |site| to.of(site.clone, lock));
        let starts_unusual = |cell: CellId| {
            let Origin::Symbol(symbol) = to.objects[to.object_of(cell)].origin else {
                return false;
            };
            let start = u64::from(to.cells[cell].offset);
            program.global(symbol).is_some_and(|global| {
                (start..start + LOCK_BYTES).any(|at| global.integer_at(at, 1) != 0)
            })
        };
        let is_named = |&site: &Site| {
            let inst = &pointers.body(site.clone).insts[site.value];
            program.functions_at(inst).any(|name| Library::get().is_reentrant(name))
        };
        let is_posix =
            stack.last().is_some_and(|site| pointers.body(site.clone).language != Language::Rust);
        let is_lost = cells.first().is_none_or(|&cell| cell == CellId::ANYTHING)
            || self.0.contains(CellId::ANYTHING.0);
        (is_lost && !self.0.is_empty())
            || cells
                .iter()
                .any(|&cell| self.0.contains(cell.0) || (is_posix && starts_unusual(cell)))
            || stack.iter().any(is_named)
    }
}
