//! The searches of one program, and their shares of its steps.
//!
//! The first search starts at `main` with no aim but threads. A stub for code that builds up the heap can keep every
//! run from what follows, so if nothing is left to try, it starts again and runs far more of such code.
//!
//! Each task that it has not started then gets a search of its own, along a route to its spawn. Those share nothing, and run in parallel.
//!
//! Those searches are one *round*. With several, each has a seed of its own and aims at its own part of the paths.
//! Rounds and tasks can be dealt out to machines, and give the same there.
//!
//! Each search ends with the holds that its runs have proposed for races, deadlocks and misuse, which have steps of their own.

use canary_flow::Path;
use rayon::Scope;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::aims::Goals;
use super::hazards::Watched;
use super::outcome::Witness;
use super::plan::{DEEP, Plan};
use super::refiner::{Backlog, Refiner};
use super::routes::{Progress, Task, other_route, route, tasks};
use super::search::Search;
use super::searched::Searched;
use super::share::Share;
use super::subject::Subject;

/// For [`Plan::depth`]. A search that ends within its budget starts again at the next.
const DEPTHS: [u32; 2] = [1, DEEP];
/// The proposals for races, deadlocks and misuse get one in so many of a search's steps more.
const SHARE_OF_HAZARDS: u64 = 4;
/// Where each run is long, a search may need all its steps to start a thread.
const RUNS_TO_START: usize = 400;
/// The search for one task gets at most one in so many of the steps of the first.
const SHARE_OF_A_TASK: u64 = 8;
const MOST_ROUTES: usize = 6;
/// A route is given up once so many runs have got no further on it.
const MOST_STUCK_RUNS: usize = 48;

/// The faults that a search is for.
#[derive(Clone, Copy)]
pub struct Wanted {
    pub flows: bool,
    pub hazards: Watched,
}

#[derive(Clone, Copy)]
pub struct Effort {
    /// The steps of the first search. Those for tasks have at most as many together, and refinement as many again.
    pub steps: u64,
    /// The first search ends after this many, if hundreds of runs have started no thread.
    pub steps_to_start: u64,
    pub seed: u64,
    /// At least one.
    pub rounds: usize,
}

/// Names one search of a program, on whichever machine it has run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Lane {
    round: usize,
    /// `None` for the search from `main`.
    task: Option<usize>,
}

/// What the searches for one aim share: their budget, and the refinement of their faults.
struct Campaign<'a, 's, 'c> {
    wanted: Wanted,
    steps: u64,
    /// The search needs to know which hazards are settled. It needs nothing of the other faults, so those are refined beside it, in `scope`.
    flows: &'s Backlog<'a>,
    scope: &'c Scope<'s>,
    hazards: &'c mut Refiner<'a>,
    /// Counts the runs of proposals.
    extra: &'c mut Searched,
}

/// Gives what each search of the share has found.
/// The races, deadlocks and misuse that are wanted have steps of their own, and so change no other result.
pub fn search(
    subject: &Subject<'_>,
    paths: &[Path],
    wanted: Wanted,
    effort: Effort,
    share: Share,
) -> Vec<(Lane, Searched)> {
    let goals = Goals::new(subject, paths);
    let of_round = |round: usize| {
        let effort = Effort { seed: effort.seed.wrapping_add(round as u64), ..effort };
        let share = share.of(round, effort.rounds)?;
        let goals = goals.part(Share { index: round, count: effort.rounds });
        Some(
            run_round(subject, &goals, wanted, effort, share)
                .into_iter()
                .map(move |(task, searched)| (Lane { round, task }, searched)),
        )
    };
    (0..effort.rounds).into_par_iter().with_max_len(1).filter_map(of_round).flatten_iter().collect()
}

/// Each share needs the search from `main`, to know which tasks are left. Only the first gives it.
fn run_round(
    subject: &Subject<'_>,
    goals: &Goals,
    wanted: Wanted,
    effort: Effort,
    share: Share,
) -> Vec<(Option<usize>, Searched)> {
    let mut of_tasks = Vec::new();
    let searched = campaign(subject, wanted, effort.steps, |campaign| {
        let (searched, is_complete) = from_main(subject, goals, campaign, effort);
        let mut tasks = tasks(subject);
        tasks.retain(|task| {
            !is_complete && !searched.has_entered_among_threads(subject, task.function)
        });
        of_tasks = for_tasks(subject, goals, &tasks, (wanted, effort), share);
        searched
    });
    share.is_first().then_some((None, searched)).into_iter().chain(of_tasks).collect()
}

fn for_tasks(
    subject: &Subject<'_>,
    goals: &Goals,
    tasks: &[Task],
    (wanted, effort): (Wanted, Effort),
    share: Share,
) -> Vec<(Option<usize>, Searched)> {
    let steps = (effort.steps / SHARE_OF_A_TASK.max(tasks.len() as u64))
        .min(effort.steps_to_start / SHARE_OF_A_TASK);
    let of_task = |(index, task)| {
        let searched = campaign(subject, wanted, steps, |campaign| {
            for_task(subject, goals, task, campaign, effort.seed)
        });
        (Some(index), searched)
    };
    let own = tasks.par_iter().with_max_len(1).enumerate().filter(|each| share.has(each.0));
    own.map(of_task).collect()
}

/// Also says whether it has tried all that runs have offered, and has left no code out.
fn from_main(
    subject: &Subject<'_>,
    goals: &Goals,
    campaign: &mut Campaign<'_, '_, '_>,
    effort: Effort,
) -> (Searched, bool) {
    let (wanted, mut searched) = (campaign.wanted, Searched::default());
    let is_safe = !goals.are_in_unsafe_code(subject);
    let is_enough = |search: &Search<'_>| is_safe && search.is_enough();
    let is_lost = |search: &Search<'_>| {
        search.out.steps > effort.steps_to_start
            && search.out.runs > RUNS_TO_START
            && !search.out.has_had_threads(subject)
    };
    let mut is_complete = false;
    for depth in DEPTHS {
        let patience = Plan::default().patience * depth.isqrt();
        let first = Plan { seed: effort.seed, depth, patience, ..Plan::default() };
        let mut search = Search::new(subject, goals, first, wanted.hazards, searched);
        campaign.run(&mut search, goals, |search| is_enough(search) || is_lost(search));
        let goes_deeper = search.has_stubs() && !is_enough(&search);
        is_complete = search.is_exhausted() && !search.has_stubs();
        searched = search.finish();
        if !goes_deeper {
            break;
        }
    }
    (searched, is_complete)
}

fn for_task(
    subject: &Subject<'_>,
    goals: &Goals,
    task: &Task,
    campaign: &mut Campaign<'_, '_, '_>,
    seed: u64,
) -> Searched {
    let (wanted, mut searched) = (campaign.wanted, Searched::default());
    let goals = goals.of_threads(&task.threads);
    let (mut barred, mut next) = (Vec::new(), route(subject, task, &[]));
    while let Some(route) = next
        && barred.len() < MOST_ROUTES
        && searched.steps < campaign.steps
    {
        let first = Plan { seed, route: route.clone(), ..Plan::default() };
        let mut search = Search::new(subject, &goals, first, wanted.hazards, searched);
        let is_stuck = |search: &Search<'_>| {
            let (progress, runs) = search.progress;
            progress < Progress::Arrived && search.out.runs >= runs + MOST_STUCK_RUNS
        };
        campaign.run(&mut search, &goals, is_stuck);
        let progress = search.progress.0;
        searched = search.finish();
        let Progress::At(leg, _) = progress else { break };
        next = other_route(subject, task, &route[..=leg], &mut barred);
    }
    searched
}

/// Adds the refined faults to what the searches give.
fn campaign<'a>(
    subject: &'a Subject<'a>,
    wanted: Wanted,
    steps: u64,
    searches: impl FnOnce(&mut Campaign<'a, '_, '_>) -> Searched,
) -> Searched {
    let flows = Backlog::new(Refiner::new(subject, Watched::default(), steps));
    let mut hazards = Refiner::new(subject, wanted.hazards, steps / SHARE_OF_HAZARDS);
    let mut extra = Searched::default();
    let mut searched = rayon::in_place_scope(|scope| {
        let (flows, hazards, extra) = (&flows, &mut hazards, &mut extra);
        searches(&mut Campaign { wanted, steps, flows, scope, hazards, extra })
    });
    searched.absorb(extra);
    for (witnesses, runs, steps) in [flows.into_refiner(), hazards].map(Refiner::finish) {
        searched.absorb(Searched { witnesses, runs, steps, ..Searched::default() });
    }
    searched
}

impl Campaign<'_, '_, '_> {
    fn run(
        &mut self,
        search: &mut Search<'_>,
        goals: &Goals,
        is_over: impl Fn(&Search<'_>) -> bool,
    ) {
        while search.out.steps < self.steps && !search.is_exhausted() && !is_over(search) {
            let faults = search.run_batch(goals);
            self.refine(faults, search);
        }
        while self.extra.steps < self.steps / SHARE_OF_HAZARDS
            && let Some(faults) = search.try_proposals(self.extra)
        {
            self.refine(faults, search);
        }
    }

    fn refine(&mut self, faults: Vec<(Plan, Witness)>, search: &mut Search<'_>) {
        let (hazards, flows): (_, Vec<_>) =
            faults.into_iter().partition(|each| each.1.fault.is_hazard());
        if self.wanted.flows && !flows.is_empty() {
            let backlog = self.flows;
            backlog.add(flows);
            self.scope.spawn(|_| backlog.work_off());
        }
        self.hazards.refine(hazards);
        search.known_mut().settled = self.hazards.settled();
    }
}
