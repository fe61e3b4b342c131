//! `canary dump`.

use canary_checkers::Trace;
use canary_flow::Flows;
use canary_threads::dump;

use super::workload::Workload;
use crate::cli::Stage;
use crate::error::Error;

pub fn run(workload: &Workload<'_>, stage: Stage, dot: bool) -> Result<u8, Error> {
    let dumps = workload.each_program(|linked| {
        let traced = |trace| workload.engine.run(linked, Some(trace), None).traces.join("\n");
        let flow = || {
            let analysis = workload.engine.analyse(linked);
            let flows = Flows::new(&analysis, true);
            if dot {
                dump::dot(&canary_flow::dump::graph(&flows))
            } else {
                canary_flow::dump::text(&flows)
            }
        };
        match (stage, dot) {
            (Stage::Ir, _) => linked.program.to_string(),
            (Stage::Threads, false) => dump::threads(&workload.engine.analyse(linked)),
            (Stage::Threads, true) => {
                dump::dot(&dump::call_graph(&workload.engine.analyse(linked)))
            }
            (Stage::Flow, _) => flow(),
            (Stage::Graph, _) => {
                let unrollings = traced(if dot { Trace::Dot } else { Trace::Graph });
                if unrollings.is_empty() { flow() } else { unrollings }
            }
            (Stage::Smt, _) => traced(Trace::Smt),
        }
    });
    super::print(&crate::wording::printable(&dumps.concat()))?;
    Ok(if workload.has_failed() { crate::FAILURE } else { 0 })
}
