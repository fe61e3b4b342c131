//! Predicts, from the trace of one run, the faults that other schedules would have.
//!
//! The method is that of Guo, Zhu, Cai, He and Zhang, "Reorder Pointer Flow in Sound Concurrency Bug
//! Prediction" (ICSE 2024), which calls its tool Eagle.
//!
//! 1. [`order`] finds what each read has read from, the critical sections, and what happens before what.
//! 2. [`pairs`] finds the events that conflict in the trace, as a free and another thread's last use do.
//! 3. [`flow`] follows each address back to the loads that gave it, and finds the *potentially*
//!    conflicting pairs: those that would meet on one object if a pointer flowed another way.
//! 4. [`cycles`] finds locks that are taken in opposite orders.
//! 5. [`closure`] checks that the order which a fault needs keeps every read and every lock as it is.
//! 6. [`plan`] turns all of it into points at which a later run holds its threads.
//!
//! Eagle reports what passes the check. Here a run that has the fault is the witness, so a pair that
//! fails the check is still tried, after the others: with other reads the program takes other
//! branches, and may have the fault all the same. This crate does no I/O.

mod closure;
mod cycles;
mod flow;
mod order;
mod pairs;
pub mod plan;
mod targets;
#[cfg(test)]
mod testing;
mod trace;

pub use targets::{Prediction, Rank, Spot, Target};
pub use trace::Trace;

use crate::order::Order;
use crate::targets::Targets;

pub struct Predicted {
    /// What is worth trying in another run, the likeliest first.
    pub targets: Vec<Target>,
    /// How many events at the end of the trace were left out, for lack of room for their vector clocks.
    pub unread_events: usize,
}

/// Without `reorders_flow`, only events
/// that have met on one object are paired.
pub fn predict(trace: &Trace, reorders_flow: bool) -> Predicted {
    let order = Order::new(trace);
    let mut targets = Targets::new(&order);
    pairs::find(&order, &mut targets);
    if reorders_flow {
        flow::find(&order, &mut targets);
    }
    cycles::find(&order, &mut targets);
    Predicted { targets: targets.finish(), unread_events: trace.events.len() - order.events.len() }
}
