//! Native runs: builds twins, runs a workload on them, and runs it again into what its traces predict.
//!
//! `docs/run.md` describes it for users. The runtime in the twins is `canary-runtime`, and the
//! prediction is `canary-predict`. All that starts a process or reads a trace is here.

mod campaign;
mod enforce;
mod evidence;
mod faults;
mod holds;
mod launch;
mod replay;
mod stall;
mod statics;
mod symbols;
mod traces;
pub mod twins;
mod wake;

pub use campaign::Campaign;
pub use enforce::{Enforced, enforce};
pub use launch::{Job, Launcher};
pub use replay::{Replayed, replay};
pub use twins::rust::run_as_tool;
