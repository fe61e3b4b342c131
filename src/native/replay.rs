//! Makes the fault of a saved schedule happen again.
//!
//! A schedule names its holds by their places in the source, so a first run finds them in today's
//! twin. Holds do not fix all of a schedule, so the workload is then run until the fault comes: in
//! turn with only the holds that its threads were last in, and with all that the saving run had.

use canary_checkers::native::{Fault, Hold, Schedule};
use canary_predict::plan::MOST_PATIENCE;
use canary_runtime::format::*;

use super::campaign::{Pace, plain};
use super::faults;
use super::launch::{Job, Launcher, Run};
use super::symbols::Symbols;
use super::traces::Process;
use crate::cli::RunFlags;
use crate::error::Error;
use crate::progress::Progress;

const MOST_RUNS: usize = 40;

pub enum Replayed {
    Happened {
        fault: Box<Fault>,
        runs: usize,
    },
    Absent {
        runs: usize,
    },
    /// No run comes to this hold.
    Misfit(Hold),
}

fn point(symbols: &mut Symbols, processes: &[Process], hold: &Hold) -> Option<Point> {
    let key = processes.iter().find_map(|process| {
        let mut sites =
            process.trace.sites.iter().zip(0..).filter(|(site, _)| site.kind == hold.kind);
        sites.find_map(|(site, number)| {
            let stack = symbols.stack(process, number, KEY_FRAMES as usize);
            stack
                .into_iter()
                .map(|at| (at.function, at.line, at.column))
                .eq(hold.frames.clone())
                .then_some(site.key)
        })
    })?;
    let &Hold { target, from, most_holds, patience_micros, thread, .. } = hold;
    let patience_micros = patience_micros.min(MOST_PATIENCE as u32);
    Some(Point {
        key,
        target,
        leads: hold.leads.into(),
        from,
        most_holds,
        patience_micros,
        thread,
        ..Point::default()
    })
}

fn fault_of(symbols: &mut Symbols, run: &Run, schedule: &Schedule) -> Option<Fault> {
    let all = run
        .processes
        .iter()
        .flat_map(|process| faults::own_faults(process).map(move |fault| (process, fault)));
    let mut described =
        all.filter(|(_, fault)| fault.kind == schedule.fault).map(|(process, fault)| {
            faults::describe(symbols, process, fault.kind, faults::deeds_of(fault))
        });
    // Either of two threads that race or that deadlock may be the last to arrive.
    let is_same = |fault: &Fault| {
        fault
            .deeds
            .iter()
            .any(|deed| deed.stack.first().is_some_and(|at| at.function == schedule.function))
    };
    let fault = described.find(|fault| is_same(fault) || schedule.function.is_empty())?;
    Some(Fault { schedule: Some(schedule.clone()), ..fault })
}

pub fn replay(
    launcher: &Launcher<'_>,
    job: &Job,
    flags: &RunFlags,
    schedule: &Schedule,
    progress: &Progress,
) -> Result<Replayed, Error> {
    let (mut symbols, most_runs) = (Symbols::default(), flags.runs.map_or(MOST_RUNS, usize::from));
    let mut run = launcher.run(job, &plain(job, flags))?;
    let (pace, mut runs) = (Pace::of(&run), 1);
    let mut points = vec![None; schedule.holds.len()];
    let bar = progress.bar("Replaying", most_runs);
    loop {
        // The first run has no debugger, since it is there to find the holds.
        if let Some(fault) = fault_of(&mut symbols, &run, schedule)
            && (runs > 1 || !flags.gdb)
        {
            return Ok(Replayed::Happened { fault: Box::new(fault), runs });
        }
        for (own, hold) in points.iter_mut().zip(&schedule.holds) {
            *own = own.or_else(|| point(&mut symbols, &run.processes, hold));
        }
        let missing = schedule
            .holds
            .iter()
            .zip(&points)
            .find(|(hold, point)| hold.is_involved && point.is_none());
        if runs >= most_runs || launcher.is_interrupted() {
            return Ok(missing
                .map_or(Replayed::Absent { runs }, |(hold, _)| Replayed::Misfit(hold.clone())));
        }
        let is_wanted = |hold: &Hold| hold.is_involved || runs % 2 == 0;
        let wanted = schedule.holds.iter().zip(&points).filter(|(hold, _)| is_wanted(hold));
        let wanted = Vec::from_iter(wanted.filter_map(|(_, point)| *point));
        // A hold may lie on a path that only another order of the threads takes.
        let orders = [FIRST_CHILD, FIRST_PARENT, FIRST_EITHER];
        let is_varied = missing.is_some() || (schedule.holds.is_empty() && runs % 2 == 0);
        let mut launch =
            pace.launch(if is_varied { orders[runs / 2 % 3] } else { schedule.first }, &wanted);
        launch.plan.stop_at = if flags.gdb { schedule.fault } else { 0 };
        run = launcher.run(job, &launch)?;
        runs += 1;
        bar.inc(1);
    }
}
