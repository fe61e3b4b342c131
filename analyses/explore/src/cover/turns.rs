//! Chooses the thread that goes next.
//!
//! Any fair choice gives schedules that cover the inputs. This one also makes them few, safe and quick to follow.
//!
//! - Threads take turns in the order of a queue, and one that is woken joins its back.
//! - A turn lasts through a critical section. So two threads that take locks in opposite orders do not meet.
//! - A turn ends before anything slow, which the thread then does while the others have theirs.
//! - A thread that feeds three workers has three goes in a turn, so that all have work (3.5).

use std::collections::{BTreeSet, VecDeque};

use canary_models::Operation;

use super::set::{Label, Step};
use super::sites::Sites;
use crate::machine::Number;

/// How often a thread repeats one step before its turn ends, even in a critical section.
const MOST_REPEATS: usize = 8;

/// What a run can tell of where a thread is.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Place {
    /// It has been started at that site.
    New(usize),
    After(Label),
    /// It has to wait there, or to try again.
    Before(Label),
    /// The same, and it has let the others go first.
    Postponed(Label),
    /// It is sure to get to the start of that loop before its next event: the thesis's epoch marker.
    Loop(usize),
}

/// The name of an epoch: where its threads are, whichever thread each is (3.4.1.3). A thread that is
/// unlike the others of its function has its tag too.
pub type Key = [Vec<(Place, Option<usize>)>; 3];

#[derive(Clone, Copy)]
struct Party {
    number: Number,
    place: Place,
    /// The site that has started it, and the lowest number that no other thread had then.
    origin: usize,
    tag: usize,
}

/// What the thread whose turn it is has done, and may do next.
pub struct Prospect {
    pub holds_lock: bool,
    pub is_slow: bool,
    pub may_spawn: bool,
}

#[derive(Clone, Default)]
struct Turn {
    steps: Vec<Label>,
    /// How often it has gone on into something slow, and whether it has signalled since.
    slow_parts: usize,
    has_signalled: bool,
}

#[derive(Clone)]
pub struct Turns {
    ready: VecDeque<Party>,
    /// These go only when no other thread can.
    postponed: VecDeque<Party>,
    waiting: Vec<Party>,
    turn: Turn,
}

impl Turns {
    pub fn new(start: usize) -> Self {
        let main = Party { number: 0, place: Place::New(start), origin: start, tag: 0 };
        Self {
            ready: [main].into(),
            postponed: VecDeque::new(),
            waiting: Vec::new(),
            turn: Turn::default(),
        }
    }

    fn parties(&self) -> impl Iterator<Item = &Party> {
        self.ready.iter().chain(&self.postponed).chain(&self.waiting)
    }

    pub fn current(&mut self) -> Option<Number> {
        if self.ready.is_empty() {
            self.ready.extend(self.postponed.pop_front());
        }
        self.ready.front().map(|party| party.number)
    }

    pub fn is_between_turns(&self) -> bool {
        self.turn.steps.is_empty()
    }

    pub fn is_deadlock(&self) -> bool {
        self.ready.is_empty() && self.postponed.is_empty() && !self.waiting.is_empty()
    }

    /// Whether the thread whose turn it is has already let the others go first there.
    pub fn has_postponed(&self, label: Label) -> bool {
        self.ready[0].place == Place::Postponed(label)
    }

    /// The site that has started the thread whose turn it is, and its tag.
    pub fn origin(&self) -> (usize, usize) {
        (self.ready[0].origin, self.ready[0].tag)
    }

    /// The threads of the `distinct` sites are told apart.
    pub fn key(&self, distinct: &BTreeSet<usize>) -> Key {
        let place =
            |party: &Party| (party.place, distinct.contains(&party.origin).then_some(party.tag));
        [
            self.ready.iter().map(place).collect(),
            self.postponed.iter().map(place).collect(),
            self.waiting.iter().map(place).collect(),
        ]
    }

    /// Numbers the threads as an epoch of this key does, and gives their old numbers.
    pub fn renumber(&mut self) -> Vec<Number> {
        let parties = self.ready.iter_mut().chain(&mut self.postponed).chain(&mut self.waiting);
        parties
            .enumerate()
            .map(|(number, party)| std::mem::replace(&mut party.number, number))
            .collect()
    }

    pub fn move_to_loop(&mut self, thread: Number, site: usize) {
        self.ready
            .iter_mut()
            .filter(|party| party.number == thread)
            .for_each(|party| party.place = Place::Loop(site));
    }

    /// Gives whether the thread can go on. Its turn then lasts until [`Self::pass`].
    pub fn record(&mut self, step: &Step) -> bool {
        use Operation::*;
        let (label, mut own) = (step.label(), self.ready[0]);
        match step.operation {
            Spawn => {
                let tag = (0..)
                    .find(|&tag| self.parties().all(|party| party.tag != tag))
                    .unwrap_or_default();
                self.ready.extend(step.others.iter().map(|&number| Party {
                    number,
                    place: Place::New(step.site),
                    origin: step.site,
                    tag,
                }));
            }
            Join => {}
            _ => {
                let woken;
                (woken, self.waiting) = self
                    .waiting
                    .iter()
                    .partition::<Vec<_>, _>(|party| step.others.contains(&party.number));
                self.ready.extend(woken);
            }
        }
        let is_blocked =
            step.waits && !matches!(step.operation, TryLock | TryReadLock | TryAcquire | Poll);
        own.place = match step.operation {
            _ if step.postponed || (is_blocked && own.place == Place::Postponed(label)) => {
                Place::Postponed(label)
            }
            Barrier | TimedWait => Place::After(label),
            _ if step.waits => Place::Before(label),
            _ => Place::After(label),
        };
        self.ready[0] = own;
        self.turn.steps.push(label);
        self.turn.has_signalled |= matches!(step.operation, Signal | Broadcast | Release);
        if !(step.postponed || is_blocked || step.operation == End) {
            return true;
        }
        (_, self.turn) = (self.ready.pop_front(), Turn::default());
        if step.postponed {
            self.postponed.push_back(own);
        } else if is_blocked {
            self.waiting.push(own);
        }
        false
    }

    pub fn pass(&mut self) {
        self.ready.rotate_left(1);
        self.turn = Turn::default();
    }

    /// How many threads the largest group has for each one of the current thread's. A group runs one function.
    fn share(&self, sites: &Sites) -> usize {
        let group = |party: &Party| match party.place {
            Place::New(site) => Err(site),
            Place::After((_, site))
            | Place::Before((_, site))
            | Place::Postponed((_, site))
            | Place::Loop(site) => Ok(sites.outermost(site)),
        };
        let size =
            |party: &Party| self.parties().filter(|other| group(other) == group(party)).count();
        self.parties().map(size).max().unwrap_or(1) / size(&self.ready[0])
    }

    /// Whether the thread keeps its turn after the step.
    pub fn keeps_turn(&mut self, step: &Step, sites: &Sites, prospect: &Prospect) -> bool {
        let repeats = self.turn.steps.iter().filter(|&&label| label == step.label()).count();
        match step.operation {
            Operation::Barrier | Operation::TimedWait => return false,
            _ if step.waits && !prospect.holds_lock => return false,
            Operation::Poll => return !step.waits,
            Operation::Once => return repeats <= MOST_REPEATS,
            Operation::Spawn => {
                return prospect.may_spawn || prospect.holds_lock || !prospect.is_slow;
            }
            _ if prospect.holds_lock => return repeats <= MOST_REPEATS,
            _ => {}
        }
        let share = self.share(sites);
        if prospect.is_slow {
            self.turn.slow_parts += 1;
            return std::mem::take(&mut self.turn.has_signalled) && self.turn.slow_parts < share;
        }
        repeats <= share
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn step(
        thread: Number,
        operation: Operation,
        site: usize,
        waits: bool,
        others: &[Number],
    ) -> Step {
        Step { thread, operation, site, postponed: false, waits, others: others.to_vec() }
    }

    /// The main thread waits for the first of two workers.
    fn two_workers() -> Turns {
        let mut turns = Turns::new(0);
        (1..3).for_each(|child| _ = turns.record(&step(0, Operation::Spawn, 1, false, &[child])));
        assert!(!turns.record(&step(0, Operation::Join, 2, true, &[1])));
        turns
    }

    #[test]
    fn workers_that_have_changed_places_give_one_key_unless_they_are_told_apart() {
        let (before, mut after) = (two_workers(), two_workers());
        after.pass();
        assert!(before.key(&BTreeSet::new()) == after.key(&BTreeSet::new()));
        assert!(before.key(&[1].into()) != after.key(&[1].into()));
        assert_eq!(after.renumber(), [2, 1, 0]);
    }

    #[test]
    fn a_postponed_thread_goes_once_no_other_can() {
        let mut turns = two_workers();
        turns.record(&Step { postponed: true, ..step(1, Operation::Lock, 3, false, &[]) });
        turns.pass();
        assert_eq!(turns.current(), Some(2));
        turns.record(&step(2, Operation::Wait, 4, true, &[]));
        assert_eq!(turns.current(), Some(1));
        turns.record(&step(1, Operation::Acquire, 5, true, &[]));
        assert!(turns.current().is_none() && turns.is_deadlock());
    }
}
