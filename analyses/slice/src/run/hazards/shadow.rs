//! The last accesses to each word of shared memory.
//!
//! As in FastTrack (Flanagan and Freund, 2009), a write takes the place of the accesses before it, and a
//! read that of its own thread's last read. If those were not ordered before it, they have been visited.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::run::memory::Address;
use crate::run::sharing::Access;

/// Only the start of a longer access is looked at.
const MOST_BYTES: u32 = 128;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Mode {
    pub writes: bool,
    pub is_atomic: bool,
}

#[derive(Clone, Copy)]
pub struct Record {
    pub access: Access,
    pub mode: Mode,
    /// One bit for each byte of the word.
    bytes: u8,
}

#[derive(Clone, Default)]
pub struct Shadow(FxHashMap<Address, SmallVec<[Record; 1]>>);

impl Mode {
    fn conflicts(self, other: Self) -> bool {
        (self.writes || other.writes) && !(self.is_atomic && other.is_atomic)
    }

    /// Whether all that conflicts with the other conflicts with this one.
    fn covers(self, other: Self) -> bool {
        (self.writes || !other.writes) && (other.is_atomic || !self.is_atomic)
    }
}

impl Shadow {
    /// Notes an access, and visits those of other threads that conflict with it, each with the first byte of both.
    pub fn add(
        &mut self,
        (at, size): (Address, u32),
        access: Access,
        mode: Mode,
        mut visit: impl FnMut(Record, Address),
    ) {
        let end = at.plus(size.min(MOST_BYTES)).offset;
        for start in (at.offset / 8 * 8..end).step_by(8) {
            let bytes = (1u16 << (end - start).min(8)) - (1 << at.offset.saturating_sub(start));
            let new = Record { access, mode, bytes: bytes as u8 };
            let word = Address { offset: start, ..at };
            let records = self.0.entry(word).or_default();
            records.retain(|old| {
                let is_own = old.access.thread == access.thread;
                let common = old.bytes & new.bytes;
                let conflicts = !is_own && common != 0 && mode.conflicts(old.mode);
                if conflicts {
                    visit(*old, word.plus(common.trailing_zeros()));
                }
                let is_replaced = mode.covers(old.mode) && (is_own || (conflicts && mode.writes));
                !is_replaced || common != old.bytes
            });
            records.push(new);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::run::memory::ObjectId;

    const READ: Mode = Mode { writes: false, is_atomic: false };
    const WRITE: Mode = Mode { writes: true, is_atomic: false };
    const UPDATE: Mode = Mode { writes: true, is_atomic: true };

    /// Each access is a thread, an offset, a size and a mode. Gives the indices of those that the last conflicts with.
    fn rivals(accesses: &[(usize, u32, u32, Mode)]) -> Vec<u32> {
        let (mut shadow, mut rivals) = (Shadow::default(), Vec::new());
        for (&(thread, offset, size, mode), time) in accesses.iter().zip(0..) {
            let at = Address::start(ObjectId(1)).plus(offset);
            let access = Access { thread, time, ..Access::default() };
            rivals.clear();
            shadow.add((at, size), access, mode, |old, _| rivals.push(old.access.time));
        }
        rivals
    }

    #[test]
    fn only_accesses_that_overlap_conflict() {
        let fields = [(1, 0, 4, WRITE), (1, 4, 4, WRITE), (1, 8, 1, READ)];
        assert_eq!(rivals(&[&fields[..], &[(0, 4, 1, READ)]].concat()), [1]);
        assert_eq!(rivals(&[&fields[..], &[(0, 2, 7, WRITE)]].concat()), [0, 1, 2]);
    }

    #[test]
    fn two_reads_or_two_atomics_do_not_conflict_and_hide_no_plain_write() {
        assert_eq!(rivals(&[(1, 0, 4, READ), (0, 0, 4, READ), (2, 0, 4, WRITE)]), [0, 1]);
        assert_eq!(rivals(&[(1, 0, 4, WRITE), (1, 0, 4, UPDATE), (0, 0, 4, UPDATE)]), [0]);
    }
}
