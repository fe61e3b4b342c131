//! What the operating system keeps for one run: descriptors, the files that the program has made, and
//! the handlers of signals.
//!
//! What stays within the process is exact, since it orders threads as a lock does:
//!
//! ```c
//! pipe(ends);
//! pthread_create(&t, 0, worker, job);   // the worker writes to `ends[1]` when it is done
//! read(ends[0], &byte, 1);              // blocks until then
//! free(job);
//! ```
//!
//! Any other file or socket is *outside*: it gives unknown bytes a few times, and then ends. Folders,
//! permissions and other processes are left out.

use canary_ir::SymbolId;
use rustc_hash::FxHashMap;

use super::inputs::Value;
use super::memory::Address;

/// The bits of `poll`, which `epoll` shares.
pub const READABLE: u32 = 1;
pub const WRITABLE: u32 = 4;
const HUNG_UP: u32 = 0x10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct BufferId(usize);

/// The bytes of a file or of a pipe. They lie in an object, and so may be unknown.
pub struct Buffer {
    pub bytes: Address,
    pub length: u32,
    /// How many of a pipe's have been read.
    pub taken: u32,
}

#[derive(Clone, Copy)]
pub struct Interest {
    pub descriptor: u64,
    pub events: u32,
    /// What `epoll_wait` gives back.
    pub data: Value,
}

#[derive(Clone)]
pub enum Open {
    /// How many times it has been read, and whether that accepts connections, and so never ends.
    Outside {
        reads: u32,
        listens: bool,
    },
    File {
        buffer: BufferId,
        position: u32,
    },
    /// An end of a pipe or of a pair of sockets.
    Pipe {
        from: Option<BufferId>,
        to: Option<BufferId>,
    },
    /// An `eventfd`.
    Counter(u64),
    Epoll(Vec<Interest>),
}

#[derive(Clone)]
pub struct Descriptor {
    pub open: Open,
    pub blocks: bool,
}

#[derive(Default)]
pub struct System {
    /// From the first after the standard streams.
    descriptors: Vec<Option<Descriptor>>,
    buffers: Vec<Buffer>,
    /// `None` for a file that the program has removed.
    pub files: FxHashMap<Vec<u8>, Option<BufferId>>,
    /// The signal that asks the process to end, and the function that handles it.
    pub handler: Option<(u64, SymbolId)>,
    pub is_interrupted: bool,
}

const FIRST_DESCRIPTOR: u64 = 3;

impl Open {
    pub const OUTSIDE: Self = Self::Outside { reads: 0, listens: false };
}

impl System {
    /// Gives the lowest number that is free, as POSIX does.
    pub fn open(&mut self, open: Open, blocks: bool) -> u64 {
        let index =
            self.descriptors.iter().position(Option::is_none).unwrap_or(self.descriptors.len());
        self.descriptors.resize(self.descriptors.len().max(index + 1), None);
        self.descriptors[index] = Some(Descriptor { open, blocks });
        FIRST_DESCRIPTOR + index as u64
    }

    pub fn close(&mut self, number: u64) {
        if let Some(slot) = self.descriptors.get_mut(number.wrapping_sub(FIRST_DESCRIPTOR) as usize)
        {
            *slot = None;
        }
        for descriptor in self.descriptors.iter_mut().flatten() {
            if let Open::Epoll(interests) = &mut descriptor.open {
                interests.retain(|interest| interest.descriptor != number);
            }
        }
    }

    pub fn get(&self, number: u64) -> Option<&Descriptor> {
        self.descriptors.get(number.wrapping_sub(FIRST_DESCRIPTOR) as usize)?.as_ref()
    }

    pub fn get_mut(&mut self, number: u64) -> Option<&mut Descriptor> {
        self.descriptors.get_mut(number.wrapping_sub(FIRST_DESCRIPTOR) as usize)?.as_mut()
    }

    pub fn add_buffer(&mut self, bytes: Address) -> BufferId {
        self.buffers.push(Buffer { bytes, length: 0, taken: 0 });
        BufferId(self.buffers.len() - 1)
    }

    pub fn buffer(&mut self, id: BufferId) -> &mut Buffer {
        &mut self.buffers[id.0]
    }

    fn has_writer(&self, buffer: BufferId) -> bool {
        let writes =
            |each: &Descriptor| matches!(each.open, Open::Pipe { to, .. } if to == Some(buffer));
        self.descriptors.iter().flatten().any(writes)
    }

    /// What `poll` says of the descriptor. The outside world connects that many times.
    pub fn events(&self, number: u64, connections: u32) -> u32 {
        match self.get(number).map(|descriptor| &descriptor.open) {
            Some(&Open::Outside { reads, listens: true }) => {
                u32::from(reads < connections) * READABLE
            }
            Some(&Open::Pipe { from, to }) => {
                let has_bytes = from
                    .is_some_and(|from| self.buffers[from.0].taken < self.buffers[from.0].length);
                let has_ended = from.is_some_and(|from| !self.has_writer(from));
                (u32::from(has_bytes || has_ended) * READABLE)
                    | (u32::from(has_ended) * HUNG_UP)
                    | (u32::from(to.is_some()) * WRITABLE)
            }
            Some(&Open::Counter(count)) => (u32::from(count > 0) * READABLE) | WRITABLE,
            Some(Open::Epoll(_)) => 0,
            _ => READABLE | WRITABLE,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::run::memory::ObjectId;

    #[test]
    fn a_pipe_is_readable_once_it_has_bytes_or_no_writer() {
        let mut system = System::default();
        let buffer = system.add_buffer(Address::start(ObjectId(0)));
        let reader = system.open(Open::Pipe { from: Some(buffer), to: None }, true);
        let writer = system.open(Open::Pipe { from: None, to: Some(buffer) }, true);
        assert_eq!([reader, writer].map(|end| system.events(end, 0)), [0, WRITABLE]);
        system.buffer(buffer).length = 1;
        assert_eq!(system.events(reader, 0), READABLE);
        system.close(writer);
        assert_eq!(system.events(reader, 0), READABLE | HUNG_UP);
        assert_eq!(system.open(Open::OUTSIDE, true), writer);
    }
}
