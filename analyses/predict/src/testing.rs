//! Traces from text, as in `1 spawn 2; 2 read p a; 1 write p null`.
//!
//! Each event is a thread, an operation, and the names of its address and of the pointer that it
//! moves. `first` is a write to memory that was uninitialised. Each event has a site of its own.

use canary_runtime::format::*;

use crate::Trace;

const SIZE: u64 = 1 << 16;

pub fn trace(text: &str) -> Trace {
    let mut names = vec!["null"];
    let mut sites = vec![Site { key: 0, kind: 0, visits: 0, frames: [0; MOST_FRAMES as usize] }];
    let mut events = Vec::new();
    for (line, time) in text.split(';').zip(1..) {
        let words = Vec::from_iter(line.split_whitespace());
        let mut address_of = |name| {
            names.extend((!names.contains(&name)).then_some(name));
            names.iter().position(|each| *each == name).unwrap() as u64 * SIZE
        };
        let (address, moved) = (address_of(words[2]), words.get(3).map(|name| address_of(name)));
        let (op, value) = match words[1] {
            "read" => (OP_READ, moved),
            "write" | "first" => (OP_WRITE, moved),
            "lock" => (OP_LOCK, None),
            "unlock" => (OP_UNLOCK, None),
            "free" => (OP_FREE, Some(SIZE)),
            "spawn" => (OP_SPAWN, words[2].parse().ok()),
            "join" => (OP_JOIN, words[2].parse().ok()),
            other => panic!("`{other}` is no operation"),
        };
        let kind = if moved.is_some() { op | IS_POINTER } else { op };
        sites.push(Site { key: time.into(), kind, visits: 1, ..sites[0] });
        let (thread, value) = (words[0].parse().unwrap(), value.unwrap_or(UNKNOWN));
        let was = if words[1] == "first" { WAS_UNINITIALIZED as u16 } else { 0 };
        events.push(Event { address, value, time, last_time: time, site: time, thread, was });
    }
    Trace::new(sites, vec![Spawn::default(); 4], &events)
}

/// The faults that the trace can be reordered into.
pub fn predicted(text: &str) -> Vec<u32> {
    let targets = crate::predict(&trace(text), true).targets;
    targets.iter().filter_map(|target| Some(target.prediction?.fault)).collect()
}
