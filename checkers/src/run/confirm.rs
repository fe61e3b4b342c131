//! Runs the program into the faults of static findings.

use canary_explore::{FaultKind, Goal, Image, Plan, Site, Strategy, Waypoint, Witness};
use canary_ir::{Op, Program};
use rayon::prelude::*;

use super::Runner;
use super::narrate::Narrator;
use crate::frames::frames_of;
use crate::rules;
use crate::{Confidence, Finding, Step, Tally};

/// A search is not worth starting unless its budget has room for this many runs.
const FEWEST_RUNS: u64 = 20;

/// Whether the run's stack passes the line of the step, which may be the call of a wrapper.
fn is_at(program: &Program, stack: &[Site], step: &Step) -> bool {
    let own = step.frame();
    let passes = |stack: &[Site]| {
        let frames = frames_of(program, stack, false);
        frames.iter().any(|frame| {
            (&frame.file, frame.line, &frame.function) == (&own.file, own.line, &own.function)
        })
    };
    stack.last().is_some_and(|site| Some(site) == step.sites.last()) || passes(stack)
}

fn writes(program: &Program, stack: &[Site]) -> bool {
    let op = stack.last().and_then(|site| {
        Some(&program.function(site.0)?.insts.values().get(site.1.0 as usize)?.op)
    });
    matches!(op, Some(Op::Store { .. } | Op::Update { .. } | Op::CompareExchange { .. }))
}

/// A fault is the finding's own if it is of its rule, at its line, and from its source.
fn fits(
    program: &Program,
    finding: &Finding,
    kind: FaultKind,
    source: Option<&[Site]>,
    sinks: &[Vec<Site>],
) -> bool {
    let has_sink = |step| sinks.iter().any(|sink| is_at(program, sink, step));
    let has_source = |step| source.is_some_and(|source| is_at(program, source, step));
    let is_exact = || match kind {
        FaultKind::UseAfterFree => has_sink(finding.sink()) && has_source(finding.source()),
        FaultKind::DataRace | FaultKind::DoubleFree => {
            (has_sink(finding.sink()) && has_source(finding.source()))
                || (has_sink(finding.source()) && has_source(finding.sink()))
        }
        // A pointer that is null from the start has no line that makes it so.
        FaultKind::NullDereference => {
            let is_stored = source.is_some_and(|source| writes(program, source))
                || writes(program, &finding.source().sites);
            has_sink(finding.sink())
                && (source.is_none() || !is_stored || has_source(finding.source()))
        }
        _ => has_sink(finding.sink()),
    };
    rules::of_fault(kind).0 == finding.rule && is_exact()
}

fn waypoints(finding: &Finding) -> Vec<Waypoint> {
    let waypoint = |step: &Step| Waypoint {
        stack: step.sites.clone(),
        is_in_main_thread: step.is_in_main_thread,
    };
    finding.steps.iter().map(waypoint).collect()
}

/// Steers a run along each finding. One search over inputs and schedules then looks for all that are left.
fn witnesses(
    runner: &Runner<'_>,
    image: &Image<'_>,
    findings: &[&mut Finding],
) -> Vec<Option<Witness>> {
    let program = runner.code.program;
    let tests = Vec::from_iter(findings.iter().map(|finding| {
        move |kind, source: Option<&[Site]>, sinks: &[Vec<Site>]| {
            fits(program, finding, kind, source, sinks)
        }
    }));
    let goals = Vec::from_iter(findings.iter().zip(&tests).map(|(finding, fits)| Goal {
        waypoints: waypoints(finding),
        source: finding.source,
        is_race: finding.rule == rules::of_fault(FaultKind::DataRace).0,
        fits,
    }));
    let steer = |goal| canary_explore::steer(image, goal, runner.budgets.confirm_steps);
    let (mut found, lengths): (Vec<_>, Vec<u64>) =
        goals.par_iter().with_max_len(1).map(steer).unzip();
    let is_open = |index: &usize| {
        found[*index].is_none() && lengths[*index] < runner.budgets.run_steps / FEWEST_RUNS
    };
    let open = Vec::from_iter((0..goals.len()).filter(is_open));
    if !open.is_empty() {
        let goals = Vec::from_iter(open.iter().map(|&index| &goals[index]));
        let plan = Plan {
            strategy: Strategy::Reduced,
            limits: runner.limits(),
            targets: &[],
            is_wanted: &|_| true,
            goals: &goals,
        };
        for (witness, goal) in canary_explore::explore(image, &plan).witnesses {
            found[open[goal.unwrap_or(0)]] = Some(witness);
        }
    }
    found
}

pub fn confirm(runner: &Runner<'_>, findings: &mut [Finding]) -> Tally {
    let is_open = |finding: &&mut Finding| {
        finding.confidence < Confidence::Confirmed && finding.rule.can_be_run()
    };
    let open = Vec::from_iter(findings.iter_mut().filter(is_open));
    let found = runner.with_image(|image| witnesses(runner, image, &open));
    let unconfirmed_findings = found.iter().filter(|witness| witness.is_none()).count();
    for (finding, witness) in open.into_iter().zip(found) {
        if let Some(witness) = witness {
            finding.inputs = Narrator::new(runner.code).inputs(&witness.inputs);
            finding.confidence = Confidence::Confirmed;
            finding.doubts.clear();
            finding.saved = Some(Box::new(runner.saved(witness.schedule)));
        }
    }
    Tally { unconfirmed_findings, ..Tally::default() }
}
