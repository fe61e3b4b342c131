//! The holds of a saved schedule. They name their sites by places in the source, so that they fit a later twin.

use canary_checkers::native::Hold;
use canary_predict::plan::{MOST_PATIENCE, at_last_visits};
use canary_runtime::format::*;

use super::faults::deeds_of;
use super::symbols::Symbols;
use super::traces::Process;

fn frames(symbols: &mut Symbols, process: &Process, site: u32) -> Vec<(String, u32, u32)> {
    let stack = symbols.stack(process, site, KEY_FRAMES as usize);
    stack.into_iter().map(|at| (at.function, at.line, at.column)).collect()
}

/// `site` is that of the point, in the trace of `process`.
pub fn of_point(symbols: &mut Symbols, process: &Process, site: u32, point: &Point) -> Hold {
    Hold {
        kind: process.trace.sites[site as usize].kind,
        frames: frames(symbols, process, site),
        target: point.target,
        leads: point.leads == 1,
        from: point.from,
        most_holds: point.most_holds,
        patience_micros: point.patience_micros,
        thread: point.thread,
        is_involved: false,
    }
}

/// `None` if none of the processes has come to the hold's place.
pub fn to_point(symbols: &mut Symbols, processes: &[Process], hold: &Hold) -> Option<Point> {
    let key = processes.iter().find_map(|process| {
        let mut sites = process.trace.sites.iter().zip(0..);
        let found = sites.find(|&(site, number)| {
            site.kind == hold.kind && frames(symbols, process, number) == hold.frames
        });
        found.map(|(site, _)| site.key)
    })?;
    let &Hold { target, from, most_holds, patience_micros, thread, .. } = hold;
    Some(Point {
        key,
        target,
        leads: hold.leads.into(),
        from,
        most_holds,
        patience_micros: patience_micros.min(MOST_PATIENCE as u32),
        thread,
        ..Point::default()
    })
}

/// Holds before the operations that came too late: the use that came after a free, the store that
/// came after a use, or each wait of a deadlock.
pub fn at_fault(symbols: &mut Symbols, process: &Process, fault: &Fault) -> Vec<Hold> {
    let (deeds, visits) = (deeds_of(fault), process.trace.visits());
    let is_sink_late =
        fault.kind == FAULT_DEADLOCK || deeds.iter().all(|deed| deed.part != PART_LATE_SOURCE);
    let is_late =
        |deed: &&Deed| deed.part == PART_LATE_SOURCE || (deed.part == PART_SINK && is_sink_late);
    let hold = |(deed, target): (&Deed, u32)| {
        let site = process.trace.sites.get(deed.site as usize)?;
        let point = Point { target, ..at_last_visits(visits[&site.key]) };
        Some(of_point(symbols, process, deed.site, &point))
    };
    deeds.iter().filter(is_late).zip(1..).filter_map(hold).collect()
}
