//! Holds the static analysis against a trace: which of its findings are worth a try, and which of its
//! findings and threads the workload has not got to.

use std::collections::{HashMap, HashSet};

use canary_checkers::native::Task;
use canary_checkers::{Confidence, Finding, Frame, Step};
use canary_predict::{Rank, Spot, Target};
use canary_runtime::format::FIRST_EITHER;

use super::symbols::Symbols;
use super::traces::Process;

/// How many pairs of one finding are tried, and how many sites of one line.
const MOST_PAIRS: usize = 3;
const MOST_SITES_PER_LINE: usize = 3;
/// How many return addresses below a line its site may be, as in the wrapper of a lock.
const DEEPEST: usize = 3;
/// In microseconds. The trace does not tell how long the other thread sleeps on its way. So a hold
/// for a likely finding outlasts the longest sleep of the run, within these bounds.
const SHORTEST_HOLD: u64 = 2000;
const LONGEST_HOLD: u64 = 200_000;

pub struct Statics<'a> {
    findings: &'a [&'a Finding],
    is_reached: Vec<bool>,
    unreached_tasks: Vec<&'a Task>,
}

fn line(frame: &Frame) -> (Option<&str>, u32) {
    (frame.file.as_deref(), frame.line)
}

/// The step of the sink's thread before the sink, which may take a lock that the source needs.
fn step_before(finding: &Finding) -> Option<&Step> {
    finding.steps.iter().rev().skip(1).find(|step| step.thread == finding.sink().thread)
}

impl<'a> Statics<'a> {
    pub fn new(findings: &'a [&'a Finding], tasks: impl Iterator<Item = &'a Task>) -> Self {
        Self { findings, is_reached: vec![false; findings.len()], unreached_tasks: tasks.collect() }
    }

    pub fn note_threads(&mut self, symbols: &mut Symbols, process: &Process) {
        let entries = process.trace.spawns.iter().map(|spawn| spawn.entry);
        let frames = process
            .trace
            .sites
            .iter()
            .flat_map(|site| site.frames.into_iter().take_while(|&each| each != 0));
        let mut seen = HashSet::new();
        for frame in entries.chain(frames).filter(|&frame| seen.insert(frame)) {
            if self.unreached_tasks.is_empty() {
                return;
            }
            for at in symbols.frames(process, frame) {
                let file = at.file.as_deref().and_then(|file| file.rsplit('/').next());
                self.unreached_tasks.retain(|task| {
                    file != Some(&task.file) || !(task.lines[0]..=task.lines[1]).contains(&at.line)
                });
            }
        }
    }

    /// The sites at each line that a finding has a step on.
    fn spots(
        &self,
        symbols: &mut Symbols,
        process: &Process,
    ) -> HashMap<(Option<&'a str>, u32), Vec<Spot>> {
        let steps =
            self.findings.iter().flat_map(|each| each.members()).flat_map(|each| &each.steps);
        let mut spots =
            HashMap::from_iter(steps.map(|step| (line(step.frame()), Vec::<Spot>::new())));
        let lines: HashSet<u32> = spots.keys().map(|line| line.1).collect();
        let visits = process.trace.visits();
        if !lines.is_empty() {
            for (site, number) in process.trace.sites.iter().zip(0..) {
                for &frame in &site.frames[..DEEPEST] {
                    for at in
                        symbols.frames(process, frame).iter().filter(|at| lines.contains(&at.line))
                    {
                        let Some(own) = spots
                            .iter_mut()
                            .find(|entry| *entry.0 == line(at))
                            .map(|entry| entry.1)
                        else {
                            continue;
                        };
                        if own.iter().all(|spot| spot.key != site.key) {
                            own.push(Spot {
                                site: number,
                                key: site.key,
                                visits: visits[&site.key],
                                before: 0,
                                thread: 0,
                            });
                        }
                    }
                }
            }
        }
        spots
    }

    /// Either end may be the one that has to come late, so each is held in turn.
    pub fn targets(&mut self, symbols: &mut Symbols, process: &Process) -> Vec<Target> {
        let (spots, mut targets) = (self.spots(symbols, process), Vec::new());
        let all_at =
            |step: &Step| spots.get(&line(step.frame())).cloned().unwrap_or_default().into_iter();
        // No thread can be held at a site that counts no visits, as that of a join.
        let at = |step: &Step| {
            Vec::from_iter(all_at(step).filter(|spot| spot.visits > 0).take(MOST_SITES_PER_LINE))
        };
        for (finding, is_reached) in self.findings.iter().zip(&mut self.is_reached) {
            let reached = finding.members().filter(|each| all_at(each.sink()).next().is_some());
            for each in reached.take(MOST_PAIRS) {
                *is_reached = true;
                let (sink, source) = (at(each.sink()), at(each.source()));
                let earlier = step_before(each).map(at).unwrap_or_default();
                let ways = [
                    (sink.clone(), source.last()),
                    ([earlier, sink.clone()].concat(), None),
                    (source.clone(), sink.last()),
                ];
                let (rank, patience) = match each.confidence {
                    Confidence::Possible => (Rank::Possible, SHORTEST_HOLD),
                    _ => (
                        Rank::Likely,
                        process.trace.longest_sleep.clamp(SHORTEST_HOLD, LONGEST_HOLD),
                    ),
                };
                targets.extend(ways.into_iter().filter(|way| !way.0.is_empty()).map(
                    |(holds, leader)| Target {
                        rank,
                        role: holds[0].key,
                        first: FIRST_EITHER,
                        holds,
                        leader: leader.copied(),
                        patience,
                        ends: None,
                        prediction: None,
                    },
                ));
            }
        }
        targets
    }

    pub fn unreached_threads(&self) -> Vec<String> {
        let mut names =
            Vec::from_iter(self.unreached_tasks.iter().map(|task| format!("`{}`", task.name)));
        names.sort();
        names.dedup();
        names
    }

    pub fn unreached_findings(&self) -> Vec<String> {
        let unreached = self.findings.iter().zip(&self.is_reached).filter(|entry| !entry.1);
        unreached
            .map(|(each, _)| {
                format!("{} at {}", each.rule.id, crate::report::place(each.sink().frame()))
            })
            .collect()
    }
}
