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
//! So is a connection to one of its own ports. Any other file or socket is *outside*, and gives
//! unknown bytes a few times, and then ends. Listings of
//! folders, permissions and other processes are left out.

use std::collections::VecDeque;

use canary_ir::SymbolId;
use rustc_hash::{FxHashMap, FxHashSet};

use super::inputs::Value;
use super::memory::Address;
use super::outcome::Flip;
use super::trace::ThreadId;

/// The bits of `poll`, which `epoll` shares.
pub const READABLE: u32 = 1;
pub const WRITABLE: u32 = 4;
const HUNG_UP: u32 = 0x10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct BufferId(usize);

/// The bytes of a file or of a pipe. They lie in an object, and so may be unknown.
#[derive(Clone)]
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

/// A socket that has an address.
#[derive(Clone, Default)]
pub struct Port {
    pub family: Option<u8>,
    pub name: Option<Vec<u8>>,
    pub listens: bool,
    /// Whether the program itself or the world outside has connected to it.
    pub is_visited: bool,
    /// The connections that are yet to be accepted.
    pub waiting: VecDeque<Open>,
}

#[derive(Clone)]
pub enum Open {
    Outside,
    Bound(Port),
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

/// A `FILE` over a descriptor.
#[derive(Clone, Copy)]
pub struct Stream {
    pub descriptor: u64,
    /// `None` if its position is not known.
    pub has_ended: Option<bool>,
    /// Whether the program itself has written what is read from it.
    pub is_own: bool,
}

/// A thread has exited, has aborted or has returned from `main`.
#[derive(Clone, Copy)]
pub struct Ending {
    pub thread: ThreadId,
    /// Whether a signal from outside had asked the process to end.
    pub is_asked_for: bool,
}

#[derive(Clone, Default)]
pub struct System {
    /// From the first after the standard streams.
    descriptors: Vec<Option<Descriptor>>,
    buffers: Vec<Buffer>,
    /// `None` for a file that the program has removed.
    pub files: FxHashMap<Vec<u8>, Option<BufferId>>,
    /// Those that are there, with bytes that the run has not followed.
    disowned: FxHashSet<Vec<u8>>,
    /// Whether the working folder was empty at the start.
    pub starts_empty: bool,
    pub streams: FxHashMap<Address, Stream>,
    /// Those that the program has made, and that were empty then.
    pub folders: Vec<Vec<u8>>,
    /// The signal that asks the process to end, and the function that handles it.
    pub handler: Option<(u64, SymbolId)>,
    pub is_interrupted: bool,
    /// The handler of the signal that the plan sends, and whether that has been sent.
    pub planned_handler: Option<(u64, SymbolId)>,
    pub is_signalled: bool,
    /// The flips that send another signal. They are offered only if the run starts a thread.
    pub requests: Vec<Flip>,
    /// Those that were sent to a thread or else to any, and that none has yet waited for.
    pub signals: Vec<(Option<ThreadId>, u64)>,
    pub handlers: FxHashMap<u64, SymbolId>,
    /// The variables that the program has set or unset.
    pub environment: FxHashMap<Vec<u8>, Value>,
    /// The first thread that has begun to end the process.
    pub exiting: Option<ThreadId>,
    /// The threads that have ended it. A run lets the others go on, since they could have come first.
    pub endings: Vec<Ending>,
    /// Each with its argument. The last runs first.
    pub exit_handlers: Vec<(SymbolId, Option<Value>)>,
    /// Whether one of them may wait for a thread.
    pub lingers: bool,
    /// Whether some port listens, and has not been visited.
    pub awaits_clients: bool,
}

const FIRST_DESCRIPTOR: u64 = 3;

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

    /// `None` for a file outside, and `Some(None)` for one that is known not to exist.
    pub fn file(&self, name: &[u8]) -> Option<Option<BufferId>> {
        let holds = |folder: &Vec<u8>| {
            name.strip_prefix(&folder[..]).is_some_and(|rest| rest.starts_with(b"/"))
        };
        let is_new = self.folders.iter().any(holds)
            || (self.starts_empty && !name.starts_with(b"/") && !name.ends_with(b"."));
        self.files.get(name).copied().or((is_new && !self.disowned.contains(name)).then_some(None))
    }

    pub fn is_disowned(&self, name: &[u8]) -> bool {
        self.disowned.contains(name)
    }

    /// Makes it a file outside.
    pub fn disown(&mut self, name: Vec<u8>) {
        self.files.remove(&name);
        self.disowned.insert(name);
    }

    pub fn add_buffer(&mut self, bytes: Address) -> BufferId {
        self.buffers.push(Buffer { bytes, length: 0, taken: 0 });
        BufferId(self.buffers.len() - 1)
    }

    pub fn buffer(&mut self, id: BufferId) -> &mut Buffer {
        &mut self.buffers[id.0]
    }

    pub fn port_mut(&mut self, number: u64) -> Option<&mut Port> {
        match &mut self.get_mut(number)?.open {
            Open::Bound(port) => Some(port),
            _ => None,
        }
    }

    pub fn listen(&mut self, number: u64) {
        if let Some(port) = self.port_mut(number) {
            (port.listens, self.awaits_clients) = (true, true);
        }
    }

    pub fn listener_at(&self, name: &[u8]) -> Option<u64> {
        let is_it = |open: &Open| matches!(open, Open::Bound(port) if port.listens && port.name.as_deref() == Some(name));
        let index = self
            .descriptors
            .iter()
            .position(|each| each.as_ref().is_some_and(|each| is_it(&each.open)))?;
        Some(FIRST_DESCRIPTOR + index as u64)
    }

    pub fn connect(&mut self, listener: u64, peer: Open) {
        if let Some(port) = self.port_mut(listener) {
            port.is_visited = true;
            port.waiting.push_back(peer);
        }
    }

    /// Has that many clients connect to each port that has had none. Says whether there is such a port.
    pub fn admit_clients(&mut self, count: u32) -> bool {
        let mut has_any = false;
        for descriptor in self.descriptors.iter_mut().flatten() {
            if let Open::Bound(port @ Port { listens: true, is_visited: false, .. }) =
                &mut descriptor.open
            {
                port.waiting.extend((0..count).map(|_| Open::Outside));
                (port.is_visited, has_any) = (true, true);
            }
        }
        self.awaits_clients = false;
        has_any
    }

    fn has_writer(&self, buffer: BufferId) -> bool {
        let writes = |open: &Open| matches!(*open, Open::Pipe { to, .. } if to == Some(buffer));
        self.descriptors.iter().flatten().any(|each| match &each.open {
            Open::Bound(port) => port.waiting.iter().any(writes),
            open => writes(open),
        })
    }

    /// What `poll` says of the descriptor.
    pub fn events(&self, number: u64) -> u32 {
        match self.get(number).map(|descriptor| &descriptor.open) {
            Some(Open::Bound(port)) if port.listens => {
                u32::from(!port.waiting.is_empty()) * READABLE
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
        assert_eq!([reader, writer].map(|end| system.events(end)), [0, WRITABLE]);
        system.buffer(buffer).length = 1;
        assert_eq!(system.events(reader), READABLE);
        system.close(writer);
        assert_eq!(system.events(reader), READABLE | HUNG_UP);
        assert_eq!(system.open(Open::Outside, true), writer);
    }
}
