//! Makes the fault of a saved schedule happen again.
//!
//! A schedule names its holds by their places in the source, so a first run finds them in today's
//! twin. Holds do not fix all of a schedule, so the workload is then run until the fault comes: in
//! turn with only the holds that its threads were last in, with all that the saving run had, and with
//! holds at the fault itself. The last are for a fault that came by chance, to which no hold has led.

use canary_checkers::native::{Fault, Hold, Schedule};
use canary_runtime::format::*;

use super::campaign::{Pace, plain};
use super::faults;
use super::holds;
use super::launch::{Job, Launcher, Run};
use super::symbols::Symbols;
use crate::cli::RunFlags;
use crate::error::Error;
use crate::progress::Progress;

const MOST_RUNS: usize = 40;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Holding {
    Involved,
    All,
    AtFault,
}

const TURNS: [Holding; 3] = [Holding::Involved, Holding::All, Holding::AtFault];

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
    let is_saved = |function: &String| {
        function == &schedule.function || schedule.other_functions.contains(function)
    };
    let is_same = |fault: &Fault| {
        fault.deeds.iter().any(|deed| deed.stack.first().is_some_and(|at| is_saved(&at.function)))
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
    let mut fault_points = vec![None; schedule.fault_holds.len()];
    let bar = progress.bar("Replaying", most_runs);
    loop {
        // The first run has no debugger, since it is there to find the holds.
        if let Some(fault) = fault_of(&mut symbols, &run, schedule)
            && (runs > 1 || !flags.gdb)
        {
            return Ok(Replayed::Happened { fault: Box::new(fault), runs });
        }
        let all = points.iter_mut().zip(&schedule.holds);
        for (own, hold) in all.chain(fault_points.iter_mut().zip(&schedule.fault_holds)) {
            *own = own.or_else(|| holds::to_point(&mut symbols, &run.processes, hold));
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
        let (holding, lap) = (TURNS[(runs - 1) % TURNS.len()], (runs - 1) / TURNS.len());
        let wanted: Vec<Point> = if holding == Holding::AtFault && !fault_points.is_empty() {
            fault_points.iter().flatten().copied().collect()
        } else {
            let all = schedule.holds.iter().zip(&points);
            let wanted = all.filter(|(hold, _)| hold.is_involved || holding == Holding::All);
            wanted.filter_map(|(_, point)| *point).collect()
        };
        // A hold may lie on a path that only another order of the threads takes.
        let orders = [FIRST_PARENT, FIRST_CHILD, FIRST_EITHER];
        let is_varied = missing.is_some() || (schedule.holds.is_empty() && holding == Holding::All);
        let first = if is_varied { orders[lap % orders.len()] } else { schedule.first };
        let mut launch = pace.launch(first, &wanted);
        launch.plan.stop_at = if flags.gdb { schedule.fault } else { 0 };
        run = launcher.run(job, &launch)?;
        runs += 1;
        bar.inc(1);
    }
}
