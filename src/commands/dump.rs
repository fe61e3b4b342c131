//! `canary dump`.

use canary_checkers::Trace;
use canary_flow::dump;

use super::workload::Workload;
use crate::cli::{Dump, Stage};
use crate::error::Error;

pub fn run(request: &Dump) -> Result<u8, Error> {
    if request.dot && matches!(request.stage, Stage::Ir | Stage::Smt) {
        return Err(Error::NotAGraph);
    }
    let workload = Workload::open(&request.input)?;
    for program in workload.programs() {
        let traced = |trace| workload.check(&program, Some(trace)).traces.join("\n");
        super::print(&crate::text::printable(&match (request.stage, request.dot) {
            (Stage::Ir, _) => program.to_string(),
            (Stage::Threads, false) => dump::threads(&workload.analyse(&program)),
            (Stage::Threads, true) => dump::dot(&dump::call_graph(&workload.analyse(&program))),
            (Stage::Graph, false) => traced(Trace::Graph),
            (Stage::Graph, true) => traced(Trace::Dot),
            (Stage::Smt, _) => traced(Trace::Smt),
        }))?;
    }
    Ok(if workload.has_failed() { crate::FAILURE } else { 0 })
}
