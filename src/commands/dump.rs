//! `canary dump`.

use canary_checkers::Trace;
use canary_flow::dump;

use super::session::Session;
use crate::cli::{Dump, Stage};
use crate::error::Error;

pub fn run(request: &Dump) -> Result<u8, Error> {
    if request.dot && matches!(request.stage, Stage::Ir | Stage::Smt) {
        return Err(Error::NotAGraph);
    }
    let session = Session::open(&request.input)?;
    for program in session.programs() {
        let traced = |trace| session.check(&program, Some(trace)).traces.join("\n");
        super::print(&crate::text::printable(&match (request.stage, request.dot) {
            (Stage::Ir, _) => program.to_string(),
            (Stage::Threads, false) => dump::threads(&session.analyse(&program)),
            (Stage::Threads, true) => dump::dot(&dump::call_graph(&session.analyse(&program))),
            (Stage::Graph, false) => traced(Trace::Graph),
            (Stage::Graph, true) => traced(Trace::Dot),
            (Stage::Smt, _) => traced(Trace::Smt),
        }))?;
    }
    Ok(if session.has_failed() { crate::FAILURE } else { 0 })
}
