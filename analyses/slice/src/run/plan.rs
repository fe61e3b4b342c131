//! All that decides a run. One plan always gives the same run.

use std::sync::Arc;

use canary_ir::SymbolId;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::costly::Costly;
use super::point::{Part, Point};
use super::replay::Replay;

/// The greatest [`Plan::depth`].
pub const DEEP: u32 = 25;
const MOST_REPLAYED_STEPS: u32 = 8_000_000;

/// A thread that gets to the point waits there, while any other can get on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hold {
    pub point: Point,
    /// Threads pass the point until this time.
    pub from: u32,
}

/// For an unlock, a later access of its thread that races. The steps between the two are a *gap*.
pub type Gaps = FxHashMap<Point, Point>;

/// How far a run trusts the first values of what its stubs give. No one answer suits all programs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Temper {
    /// Results are guesses, and cells keep their old values.
    Plain,
    /// Results are zero too, unless that leads to failure. A null pointer stays null, functions that
    /// have no model succeed, and the working folder is empty. In Rust, all that is unknown starts as zero.
    Trusting,
    /// Results are one, as a count of what was done may be. Cells are changed too, where the old value leads to failure.
    Bold,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Plan {
    /// Decides the priorities of threads, and all else that is left to chance.
    pub seed: u64,
    /// A thread gets a new priority at one in so many of the points where it synchronises.
    pub switches: u32,
    /// How many times a loop goes round, where an input decides that.
    pub laps: u32,
    /// Which of its successors a branch on an input goes to: the n-th time at its point, or with `None` every time.
    pub choices: FxHashMap<(Point, Option<u32>), u32>,
    /// The value that a number starts with, if it becomes an input at that point.
    pub presets: FxHashMap<Point, u64>,
    /// What each call of a function without a model starts out returning.
    pub conventions: FxHashMap<SymbolId, u64>,
    /// The calls from `main` to a spawn that the run heads for, if any.
    pub route: Vec<Part>,
    /// The turns that the run takes first.
    pub replay: Option<Arc<Replay>>,
    pub holds: Vec<Hold>,
    /// No other thread runs in these, as if the critical section before each went on.
    pub extended: Gaps,
    /// Whether a hold ends as soon as another thread has touched the same memory.
    pub holds_briefly: bool,
    /// Whether waits on condition variables sometimes end without a signal.
    pub wakes_spuriously: bool,
    /// The process is asked to end after so many steps that get to no new code, or when all of it waits.
    pub interrupts_after: u32,
    /// One that asks for something else, and comes once there are threads.
    pub signal: Option<u64>,
    pub costly: Arc<Costly>,
    /// The calls that are stubs however little they cost.
    pub skipped: FxHashSet<Point>,
    pub temper: Temper,
    /// The parts that are run in full, whatever they cost.
    pub opened: FxHashSet<Part>,
    /// The loads at which a stub's value is tested. Branches on it go the other way, the first or else any,
    /// and no fault counts whose pointer comes from it.
    pub contrary: FxHashSet<Point>,
    pub is_contrary_at_first: bool,
    /// Whether every branch on an input goes against the guide, the first time at its point or else at random.
    pub defies_guide: bool,
    /// The loads that find what the cell held before a stub.
    pub unchanged: FxHashSet<Point>,
    /// The loads whose values the test of `contrary` has shown not to matter.
    pub harmless: FxHashSet<Point>,
    /// Whether large expressions over inputs are kept whole, which is slower and exact.
    #[serde(default)]
    pub keeps_ties: bool,
    /// No counter jumps once the run has this many threads.
    pub jumps_below: usize,
    /// Calls and loops may cost this many times their usual fuel before they become stubs.
    pub depth: u32,
    /// The steps after which a run that gets to no new code ends.
    pub patience: u32,
    /// The steps after which it ends in any case, if that is sooner than usual.
    pub deadline: u32,
}

impl Hold {
    /// For a run in which the other hold changes all later times.
    pub fn since(self, other: Self) -> Self {
        Self { from: self.from.min(other.from), ..self }
    }
}

impl Default for Plan {
    fn default() -> Self {
        Self {
            seed: 0,
            switches: 16,
            laps: 2,
            choices: FxHashMap::default(),
            presets: FxHashMap::default(),
            conventions: FxHashMap::default(),
            route: Vec::new(),
            replay: None,
            holds: Vec::new(),
            extended: Gaps::default(),
            holds_briefly: false,
            wakes_spuriously: false,
            interrupts_after: 60_000,
            signal: None,
            costly: Arc::default(),
            skipped: FxHashSet::default(),
            temper: Temper::Plain,
            opened: FxHashSet::default(),
            contrary: FxHashSet::default(),
            is_contrary_at_first: false,
            defies_guide: false,
            unchanged: FxHashSet::default(),
            harmless: FxHashSet::default(),
            keeps_ties: false,
            jumps_below: usize::MAX,
            depth: 1,
            patience: 100_000,
            deadline: u32::MAX,
        }
    }
}

impl Plan {
    #[inline]
    pub fn holds_at(&self, point: Point, now: u32) -> bool {
        self.holds.iter().any(|hold| hold.point == point && hold.from <= now)
    }

    /// Whether the two are the same, but for what applies at single places: choices, presets, holds and opened parts.
    pub fn has_settings_of(&self, other: &Self) -> bool {
        let settings = |plan: &Self| Self {
            choices: FxHashMap::default(),
            presets: FxHashMap::default(),
            holds: Vec::new(),
            holds_briefly: false,
            opened: FxHashSet::default(),
            ..plan.clone()
        };
        self.seed == other.seed && settings(self) == settings(other)
    }

    /// With what the other has chosen too, where this one has not.
    pub fn crossed_with(mut self, other: &Self) -> Self {
        self.choices = other.choices.clone().into_iter().chain(self.choices).collect();
        self.presets = other.presets.clone().into_iter().chain(self.presets).collect();
        self.conventions = other.conventions.clone().into_iter().chain(self.conventions).collect();
        self.opened.extend(&other.opened);
        self.skipped.extend(&other.skipped);
        self.signal = self.signal.or(other.signal);
        self.laps = self.laps.max(other.laps);
        self.patience = self.patience.max(other.patience);
        self
    }

    /// With holds that apply from the start, for a run whose times will differ.
    pub fn untimed(mut self) -> Self {
        self.holds.iter_mut().for_each(|hold| hold.from = 0);
        self
    }

    pub fn is_timed(&self) -> bool {
        self.holds.iter().any(|hold| hold.from > 0)
    }

    /// For a run that takes the turns of an earlier one, in place of any hold.
    pub fn following(&self, replay: &Arc<Replay>) -> Self {
        let patience = replay.patience;
        Self { replay: Some(replay.clone()), holds: Vec::new(), patience, ..self.clone() }
    }

    /// For a run that opens no more stubs than the replayed one. If it takes far longer, it has gone astray.
    pub fn as_long_as(&self, replay: &Replay) -> Self {
        Self {
            deadline: replay.length.saturating_mul(3) + Self::default().patience,
            ..self.clone()
        }
    }

    /// A replay may pass through stubs that have since been opened, and so has more.
    pub fn most_steps(&self) -> u32 {
        let usual = self.patience.saturating_mul(20);
        let most = if self.replay.is_some() { usual.max(MOST_REPLAYED_STEPS) } else { usual };
        most.min(self.deadline)
    }
}
