//! Happens-before: vector clocks, and the accesses that each word of memory has had.

use std::collections::BTreeMap;
use std::rc::Rc;

use smallvec::SmallVec;

use crate::fault::{Note, ThreadId};
use crate::hash_of;
use crate::image::Point;

#[derive(Clone, Debug, Default)]
pub struct Clock(SmallVec<[u32; 8]>);

impl Clock {
    pub fn of(&self, thread: ThreadId) -> u32 {
        self.0.get(thread).copied().unwrap_or(0)
    }

    pub fn tick(&mut self, thread: ThreadId) {
        if self.0.len() <= thread {
            self.0.resize(thread + 1, 0);
        }
        self.0[thread] += 1;
    }

    /// A copy in which the thread has got that far.
    pub fn with(&self, thread: ThreadId, epoch: u32) -> Self {
        let mut copy = self.clone();
        copy.tick(thread);
        copy.0[thread] = epoch;
        copy
    }

    pub fn join(&mut self, other: &Self) {
        if self.0.len() < other.0.len() {
            self.0.resize(other.0.len(), 0);
        }
        self.0.iter_mut().zip(&other.0).for_each(|(own, &other)| *own = other.max(*own));
    }

    pub fn iter(&self) -> impl Iterator<Item = (ThreadId, u32)> {
        self.0.iter().copied().enumerate().filter(|entry| entry.1 > 0)
    }
}

#[derive(Clone, Copy)]
pub struct Access {
    pub note: Note,
    pub epoch: u32,
    pub point: Point,
    /// Where its thread has taken the outermost lock that it holds.
    pub section: Option<Point>,
    pub writes: bool,
    pub is_atomic: bool,
}

/// The latest access by each thread from each point, with the bytes that it has touched.
type Word = Rc<SmallVec<[(u8, Access); 1]>>;

#[derive(Clone, Default)]
pub struct Shadow(BTreeMap<u64, Word>);

impl Shadow {
    /// Visits the earlier accesses by other threads to those bytes, unless both only read.
    pub fn conflicts(&self, address: u64, size: u64, new: &Access, mut visit: impl FnMut(&Access)) {
        for (&word, accesses) in self.0.range(address / 8..(address + size).div_ceil(8)) {
            let mask = mask(word, address, size);
            for (bytes, old) in accesses.iter() {
                if bytes & mask != 0
                    && old.note.thread != new.note.thread
                    && (old.writes || new.writes)
                {
                    visit(old);
                }
            }
        }
    }

    /// Gives the sum of a hash for each word that the thread had not yet touched from that point.
    pub fn record(&mut self, address: u64, size: u64, new: Access) -> u64 {
        let mut news = 0u64;
        let key =
            |access: &Access| (access.note.thread, access.point, access.writes, access.is_atomic);
        for word in address / 8..(address + size).div_ceil(8) {
            let (mask, accesses) =
                (mask(word, address, size), Rc::make_mut(self.0.entry(word).or_default()));
            if accesses.iter().all(|old| key(&old.1) != key(&new)) {
                let Point { function, line, column } = new.point;
                news = news.wrapping_add(hash_of([
                    word,
                    new.note.thread as u64,
                    function.0.into(),
                    line.into(),
                    column.into(),
                ]));
            }
            accesses.retain(|old| old.0 & !mask != 0 || key(&old.1) != key(&new));
            accesses.push((mask, new));
        }
        news
    }

    pub fn forget(&mut self, address: u64, size: u64) {
        let words =
            Vec::from_iter(self.0.range(address / 8..(address + size).div_ceil(8)).map(|at| *at.0));
        words.iter().for_each(|word| _ = self.0.remove(word));
    }

    pub fn words(&self) -> usize {
        self.0.len()
    }
}

fn mask(word: u64, address: u64, size: u64) -> u8 {
    let (low, high) = (address.saturating_sub(word * 8), (address + size - word * 8).min(8));
    ((1u16 << high) - (1 << low)) as u8
}
