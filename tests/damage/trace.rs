//! A trace lasts only while `canary run` does. So the workload itself damages it, as a wild write of the program could.

use std::mem::offset_of;

use canary_runtime::format::{Event, Header, MOST_SITES, Site};

pub const SCRIPT: &str = "damage-trace";
pub const WORKLOAD: &str = "recorded/a.out; trace=$(ls \"$CANARY_RUN\"/*.trace)\n";

/// Overwrites a few bytes in the parts that a short run uses, and may cut the file short.
pub fn script(chance: &mut fastrand::Rng) -> String {
    let (sites, events) =
        (size_of::<Header>(), size_of::<Header>() + MOST_SITES as usize * size_of::<Site>());
    let parts = [
        (0, offset_of!(Header, modules) + 64),
        (offset_of!(Header, spawns), 96),
        (offset_of!(Header, fault_list), 200),
        (sites, 40 * size_of::<Site>()),
        (events, 60 * size_of::<Event>()),
    ];
    let mut script = WORKLOAD.to_owned();
    for _ in 0..chance.usize(1..12) {
        let (start, length) = parts[chance.usize(..parts.len())];
        let (at, any) = (start + chance.usize(..length), chance.u8(..));
        let bytes =
            format!("\\{:o}", [0, 1, 0xff, any][chance.usize(..4)]).repeat(chance.usize(1..5));
        script += &format!(
            "printf '{bytes}' | dd of=\"$trace\" bs=1 seek={at} conv=notrunc 2>/dev/null\n"
        );
    }
    if chance.u8(..8) == 0 {
        let (start, length) = parts[chance.usize(..parts.len())];
        script += &format!("truncate -s {} \"$trace\"\n", start + chance.usize(..length));
    }
    script
}
