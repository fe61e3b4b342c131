//! The events of one process, in an order that keeps all that they depend on.

use canary_runtime::format::{self, *};

/// An event's place in the trace.
pub type EventId = usize;

#[derive(Clone, Copy, Debug)]
pub struct Event {
    pub thread: usize,
    pub site: u32,
    pub kind: u32,
    pub address: u64,
    pub value: u64,
    /// What a write has found in a pointer's place.
    pub was: u32,
}

pub struct Trace {
    pub sites: Vec<Site>,
    /// By the number of the thread that each has started.
    pub spawns: Vec<Spawn>,
    /// In microseconds, of any thread.
    pub longest_sleep: u64,
    pub(crate) events: Vec<Event>,
}

impl Event {
    pub fn op(&self) -> u32 {
        self.kind & OP_MASK
    }

    pub fn has(&self, flag: u32) -> bool {
        self.kind & flag != 0
    }

    pub fn reads(&self) -> bool {
        matches!(self.op(), OP_READ | OP_UPDATE)
    }

    pub fn writes(&self) -> bool {
        matches!(self.op(), OP_WRITE | OP_UPDATE)
    }

    /// Whether it ends the life of `value` bytes.
    pub fn ends_object(&self) -> bool {
        matches!(self.op(), OP_FREE | OP_SCOPE_END)
    }

    /// Whether it goes through its address, and leaves the object alive.
    pub fn touches(&self) -> bool {
        matches!(self.op(), OP_READ | OP_WRITE | OP_UPDATE | OP_USE | OP_LOCK | OP_UNLOCK)
    }

    /// The pointer that it loads or stores, if that is known and not null.
    pub fn pointer(&self) -> Option<u64> {
        (self.has(IS_POINTER) && self.value != 0 && self.value != UNKNOWN).then_some(self.value)
    }

    /// The runtime tells addresses apart in steps of four bytes.
    pub fn cell(&self) -> u64 {
        self.address & !3
    }
}

impl Trace {
    /// The program can overwrite its trace, so what makes no sense is left out.
    pub fn new(sites: Vec<Site>, spawns: Vec<Spawn>, recorded: &[format::Event]) -> Self {
        let is_sound = |each: &&format::Event| {
            (1..sites.len()).contains(&(each.site as usize))
                && (1..spawns.len()).contains(&each.thread.into())
        };
        // Of the repeats that are folded into one event, the first and the last come back.
        let mut timed = Vec::from_iter(recorded.iter().filter(is_sound).flat_map(|each| {
            let last = (each.last_time > each.time).then_some((each.last_time, each));
            [(each.time, each)].into_iter().chain(last)
        }));
        timed.sort_unstable_by_key(|(time, each)| (*time, each.thread, each.site, each.address));
        timed.dedup_by_key(|(time, each)| (*time, each.thread, each.site, each.address));
        let events = timed.into_iter().map(|(_, each)| Event {
            thread: each.thread.into(),
            site: each.site,
            kind: sites[each.site as usize].kind,
            address: each.address,
            value: each.value,
            was: each.was.into(),
        });
        let events = Vec::from_iter(events);
        let sleeps = events.iter().filter(|event| event.op() == OP_SLEEP);
        let longest_sleep = sleeps.map(|sleep| sleep.value).max().unwrap_or(0);
        Self { sites, spawns, longest_sleep, events }
    }

    pub fn event_count(&self) -> usize {
        self.events.len()
    }

    /// Frees the events, once they have been examined.
    pub fn drop_events(&mut self) {
        self.events = Vec::new();
    }

    /// Threads that are started at one site share it, in every run.
    pub fn role(&self, thread: usize) -> u64 {
        self.sites.get(self.spawns[thread].site as usize).map_or(0, |site| site.key)
    }
}
