//! What the iterations that a loop skips would have written, judging by those that it keeps.

use canary_ir::{BinaryOp, CompareOp, Op, Operand, Type, UpdateOp};
use canary_solve::{Arith, Term};
use indexmap::IndexMap;

use super::Slot;
use super::Unroller;
use super::memory::{Data, Write};
use super::unknown::Key;
use crate::unrolling::{Doubt, EventId, EventKind, Meaning, Place, Region, RegionId};
use canary_pointers::points_to::Site;

pub struct Skip {
    /// That any iterations are skipped.
    pub skips: Term,
    /// How many, if the loop counts them.
    pub trips: Option<Term>,
    /// The condition on which they fill more elements of arrays.
    pub fills: Option<Term>,
}

impl Unroller<'_> {
    fn is_own_bookkeeping(&self, region: RegionId) -> bool {
        matches!(
            self.unrolling.regions.get(region),
            Region::Held(..) | Region::State(_) | Region::Shadow(_)
        )
    }

    pub(super) fn has_written_since(&self, first: usize) -> bool {
        let is_lock = |write: &Write| {
            matches!(self.unrolling.regions.get(write.address.region), Region::Held(..))
        };
        let started = self.memory.writes_since(first).first().map(|write| write.event);
        let is_new = |write: &Write| {
            self.birth(write.address.region)
                .is_some_and(|born| Some(born) >= started.map(|e| EventId(e.0.saturating_sub(1))))
        };
        self.memory.writes_since(first).iter().any(|write| !is_lock(write) && !is_new(write))
    }

    /// Writes what the iterations that are skipped would have, judging by the writes since `first`:
    /// any number to a counter that only this thread writes, and more elements of an array.
    pub(super) fn forget_writes(&mut self, first: usize, Skip { skips, trips, fills }: Skip) {
        let mut latest: IndexMap<(Site, RegionId), (Write, Option<Write>)> = IndexMap::new();
        for &write in self
            .memory
            .writes_since(first)
            .iter()
            .filter(|write| !self.is_own_bookkeeping(write.address.region))
        {
            let entry =
                latest.entry((self.unrolling.events[write.event].site, write.address.region));
            entry
                .and_modify(|(last, earlier)| *earlier = Some(std::mem::replace(last, write)))
                .or_insert((write, None));
        }
        let Some(event) = self.event(EventKind::Skipped) else { return };
        for ((site, _), (write, earlier)) in latest {
            let size = match write.data {
                Data::Scalar(value) => u64::from(self.unrolling.terms.bits(value).div_ceil(8)),
                Data::Copy { .. } => {
                    self.forget_copies(event, write, earlier, fills);
                    continue;
                }
                _ => continue,
            };
            let stride = match earlier {
                None => self.stride_of(site),
                Some(earlier) => {
                    let moved = write.address.offset - earlier.address.offset;
                    (earlier.address.index == write.address.index && moved != 0).then_some(moved)
                }
            };
            match (stride, fills) {
                (Some(stride), Some(when)) => {
                    let value = self.stored_constant(site, write.data);
                    self.write(event, write.address, when, Data::Elements { stride, size, value });
                }
                (None, _) if self.is_counter(site, write) => {
                    let length = self.unrolling.terms.constant(64, size);
                    let counted = trips.and_then(|trips| self.counted_up(site, write, trips));
                    let (when, data) = match counted {
                        Some(counted) => (skips, Data::Scalar(counted)),
                        None => {
                            let key = Key::At(self.at.place, site, u32::MAX - 3);
                            let is_forgotten = self.doubt(key, Doubt::ForgottenCounter);
                            (
                                self.unrolling.terms.and(skips, is_forgotten),
                                Data::Bytes { byte: None, length },
                            )
                        }
                    };
                    self.write(event, write.address, when, data);
                }
                _ => {}
            }
        }
    }

    /// An element that is copied into an array whole may hold a pointer in any word.
    fn forget_copies(
        &mut self,
        event: EventId,
        write: Write,
        earlier: Option<Write>,
        fills: Option<Term>,
    ) {
        let has_moved = earlier.is_some_and(|e| {
            e.address.index == write.address.index && e.address.offset < write.address.offset
        });
        if let (Data::Copy { length, .. }, Some(when), true) = (write.data, fills, has_moved)
            && let Some(length) = self.unrolling.terms.as_constant(length)
        {
            let last = write.address.plus(length.cast_signed() - 8);
            self.write(event, last, when, Data::Elements { stride: 8, size: 8, value: None });
        }
    }

    fn stride_of(&self, site: Site) -> Option<i64> {
        let body = self.analysis.pointers.body(site.clone);
        let mut address = match body.op(site.value) {
            Op::Store { address, .. } => *address,
            Op::Call { arguments, .. } => arguments.first()?.0,
            _ => return None,
        };
        while let Op::Offset(offset) = body.definition(address)? {
            match offset.indices.first() {
                Some(&(_, stride)) => return Some(stride).filter(|&stride| stride != 0),
                None => address = offset.base,
            }
        }
        None
    }

    fn stored_constant(&self, site: Site, data: Data) -> Option<Term> {
        match (self.analysis.pointers.op(site), data) {
            (Op::Store { value, .. }, Data::Scalar(term)) if value.value().is_none() => Some(term),
            _ => None,
        }
    }

    /// A counter that an iteration raises by one at most has gained no more than were skipped.
    fn counted_up(&mut self, site: Site, write: Write, trips: Term) -> Option<Term> {
        let body = self.analysis.pointers.body(site.clone);
        let (&Op::Store { value, ty, .. }, Place::Iteration(outer, ..)) =
            (body.op(site.value), self.unrolling.places.get(self.at.place))
        else {
            return None;
        };
        let is_increment = matches!(
            body.definition(value)?,
            Op::Binary { op: BinaryOp::Add, right: Operand::Int(1), .. }
        );
        let around =
            self.unrolling.places.iterations(self.unrolling.events[write.event].place).next();
        if !is_increment || ty.bits() < 32 || around != Some(outer) {
            return None;
        }
        let slot = Slot { address: write.address, ty };
        let now = self.read_local(self.at.state?.memory, slot, None);
        let gain = self.variable(Key::Slot(self.at.place, site, slot, false), ty.bits());
        let trips = self.unrolling.terms.resize(trips, ty.bits(), false);
        let bound = self.compare(CompareOp::ULe, gain, trips);
        self.unrolling.meanings.insert(gain, Meaning::Bound(bound));
        Some(self.unrolling.terms.arith(Arith::Add, now, gain))
    }

    fn is_counter(&self, site: Site, write: Write) -> bool {
        let body = self.analysis.pointers.body(site.clone);
        let is_computed = match body.op(site.value) {
            Op::Store { value, ty: Type::Int(_), .. } => {
                matches!(body.definition(*value), Some(Op::Binary { .. }))
            }
            op => matches!(op, Op::Update { op: UpdateOp::Binary(_), .. }),
        };
        is_computed
            && !self
                .interference
                .is_contended(self.unrolling.threads[self.at.thread].place, write.address)
    }
}
