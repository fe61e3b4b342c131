//! The schedules of one epoch (3.3.2): a tree, with all the states that each node can have.
//!
//! An epoch ends between two turns, where the threads are placed as at the start of an epoch. A new such start
//! is made where a loop is found whose length depends on the input, and where the tree would grow too wide.
//! So a loop that goes round five times needs no epoch.

use std::collections::BTreeMap;

use canary_models::Operation;
use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use super::constraints::Condition;
use super::set::{End, Label, Step};
use super::sites::Sites;
use super::symmetry::Symmetry;
use super::turns::{Key, Prospect, Turns};
use crate::fault::Cut;
use crate::machine::Number;
use crate::machine::sliced::{Halt, Sliced, World};

/// An epoch ends after so many turns in which its schedules have parted, and once it has been at one key so often.
const MOST_FORKS: usize = 4;
const MOST_VISITS: usize = 16;
const MOST_STEPS: usize = 2000;
/// It also ends where one node has so many states. The first epoch has more, from the program's options.
const MOST_WORLDS: usize = 8;
const MOST_FIRST_WORLDS: usize = 64;

pub struct Leaf<'p> {
    pub steps: Vec<Step>,
    pub end: End,
    /// Those of the paths that follow it to its end, and of those that end the process on the way (3.4.1.1).
    pub conditions: Vec<Condition>,
    pub prefixes: Vec<Condition>,
    /// If it leads to an epoch, what arrives there.
    pub arrival: Option<(Turns, Vec<World<'p>>)>,
}

#[derive(Clone)]
struct Node<'p> {
    turns: Turns,
    worlds: Vec<World<'p>>,
    steps: Vec<Step>,
    exits: Vec<Condition>,
    /// The key at the start of each turn, and whether the schedules have parted in that turn.
    history: Vec<(Key, bool)>,
}

pub struct Search<'a, 'r, 'p> {
    pub sliced: Sliced<'r, 'p>,
    pub sites: &'a mut Sites,
    pub postponed: &'a [Label],
    /// The most threads at once, with the main one.
    pub most_threads: usize,
    pub most_steps: u64,
    /// The key of each epoch.
    pub keys: IndexSet<Key, FxBuildHasher>,
    pub symmetry: Symmetry,
    /// Whether some input starts more threads than the bound.
    pub passes_bound: bool,
}

impl<'p> Node<'p> {
    fn leaf(self, end: End) -> Leaf<'p> {
        let conditions = self.worlds.iter().map(|world| world.decisions().into()).collect();
        let arrival = matches!(end, End::Next { .. }).then_some((self.turns, self.worlds));
        Leaf { steps: self.steps, end, conditions, prefixes: self.exits, arrival }
    }

    /// Whether the threads have gone round a loop twice, and could have left it each time.
    fn has_looped(&self, key: &Key) -> bool {
        let laps = Vec::from_iter(
            self.history.chunk_by(|_, next| next.0 != *key).filter(|lap| lap[0].0 == *key),
        );
        laps.len() >= MOST_VISITS
            || laps.iter().filter(|lap| lap.iter().any(|turn| turn.1)).count() >= 2
    }
}

impl<'p> Search<'_, '_, 'p> {
    pub fn is_spent(&mut self) -> bool {
        let is_spent = self.sliced.steps() >= self.most_steps;
        if is_spent {
            self.cut(Cut::Steps);
        }
        is_spent
    }

    fn cut(&mut self, cut: Cut) {
        self.sliced.machine.tables.cuts.insert(cut);
    }

    pub fn schedules(
        &mut self,
        turns: &Turns,
        worlds: &[World<'p>],
        is_first: bool,
    ) -> Vec<Leaf<'p>> {
        let root = Node {
            turns: turns.clone(),
            worlds: worlds.to_vec(),
            steps: Vec::new(),
            exits: Vec::new(),
            history: Vec::new(),
        };
        let most_worlds = if is_first { MOST_FIRST_WORLDS } else { MOST_WORLDS };
        let (mut pending, mut leaves) = (vec![root.clone()], Vec::new());
        while let Some(mut node) = pending.pop() {
            let Some(thread) = node.turns.current() else {
                let end = if node.turns.is_deadlock() {
                    End::Deadlock {}
                } else {
                    End::Exit { thread: None }
                };
                leaves.push(node.leaf(end));
                continue;
            };
            if node.turns.is_between_turns() {
                let (key, forks) = (
                    node.turns.key(&self.symmetry.distinct),
                    node.history.iter().filter(|turn| turn.1).count(),
                );
                let is_wide = forks >= MOST_FORKS
                    || node.worlds.len() > most_worlds
                    || node.steps.len() > MOST_STEPS;
                if !node.steps.is_empty() && (is_wide || self.keys.contains(&key)) {
                    let (epoch, threads) = (self.keys.insert_full(key).0, node.turns.renumber());
                    node.worlds.iter_mut().for_each(|world| world.waits.renumber(&threads));
                    leaves.push(node.leaf(End::Next { epoch, threads }));
                    continue;
                }
                if node.has_looped(&key) {
                    self.keys.insert(key);
                    (pending, leaves) = (vec![root.clone()], Vec::new());
                    continue;
                }
                node.history.push((key, false));
            }
            if self.is_spent() {
                leaves.push(node.leaf(End::Unknown {}));
                continue;
            }
            let (next, end) = self.next_steps(&mut node, thread);
            if next.is_empty() {
                leaves.push(node.leaf(end));
                continue;
            }
            node.history.last_mut().expect("the turn has begun").1 |= next.len() > 1;
            pending.extend(next.into_iter().rev().map(|(step, worlds)| {
                self.after(Node { worlds, ..node.clone() }, step, most_worlds)
            }));
        }
        leaves
    }

    /// Takes the states out of the node, and sorts them by the step that the thread takes in each. The end is for a node with no step.
    fn next_steps(
        &mut self,
        node: &mut Node<'p>,
        thread: Number,
    ) -> (BTreeMap<Step, Vec<World<'p>>>, End) {
        let (program, mut exiting) = (self.sliced.machine.image.program, Vec::new());
        let (mut next, mut why_none) = (BTreeMap::<_, Vec<_>>::new(), Cut::Endless);
        let worlds = std::mem::take(&mut node.worlds);
        for path in worlds
            .iter()
            .flat_map(|world| self.sliced.run(world, thread, false))
            .collect::<Vec<_>>()
        {
            let event = match path.halt {
                Halt::Event(event) => event,
                Halt::Exit => {
                    exiting.push(path.world);
                    continue;
                }
                Halt::Cut(cut) => {
                    self.cut(cut);
                    why_none = cut;
                    continue;
                }
                Halt::Covered | Halt::Loop(_) => continue,
            };
            let label @ (operation, site) =
                (event.operation, self.sites.number(program, &event.calls));
            self.symmetry.note(label, &event, node.turns.origin());
            let step = Step {
                thread,
                operation,
                site,
                postponed: false,
                waits: false,
                others: Vec::new(),
            };
            if operation == Operation::Spawn && path.world.waits.threads() >= self.most_threads {
                (self.passes_bound, why_none) = (true, Cut::ThreadBound);
            } else if self.postponed.contains(&label) && !node.turns.has_postponed(label) {
                next.entry(Step { postponed: true, ..step }).or_default().push(path.world);
            } else {
                why_none = Cut::Unsupported;
                for (world, outcome) in self.sliced.perform(&path.world, thread, &event) {
                    next.entry(Step {
                        waits: outcome.waits,
                        others: outcome.others,
                        ..step.clone()
                    })
                    .or_default()
                    .push(world);
                }
            }
        }
        if !next.is_empty() {
            node.exits.extend(exiting.iter().map(|world| world.decisions().into()));
        } else if !exiting.is_empty() {
            node.worlds = exiting;
        } else {
            self.cut(why_none);
            node.worlds = worlds;
            return (next, End::Unknown {});
        }
        (next, End::Exit { thread: Some(thread) })
    }

    fn after(&mut self, mut node: Node<'p>, step: Step, most_worlds: usize) -> Node<'p> {
        let mut moving = match step.operation {
            Operation::Spawn | Operation::Barrier => step.others.clone(),
            _ => Vec::new(),
        };
        if node.turns.record(&step) {
            let prospect = self.prospect(&node.worlds, step.thread);
            let is_crowded = node.worlds.len() > most_worlds
                && !prospect.holds_lock
                && step.operation != Operation::Once;
            if is_crowded || !node.turns.keeps_turn(&step, self.sites, &prospect) {
                node.turns.pass();
                moving.push(step.thread);
            }
        }
        moving.into_iter().for_each(|thread| self.move_to_loop(&mut node, thread));
        node.steps.push(step);
        node
    }

    fn prospect(&mut self, worlds: &[World<'p>], thread: Number) -> Prospect {
        let holds_lock = worlds.iter().any(|world| world.waits.locks_held(thread) > 0);
        let mut prospect = Prospect { holds_lock, is_slow: false, may_spawn: false };
        if !holds_lock {
            for world in worlds.iter() {
                for path in self.sliced.run(world, thread, false) {
                    prospect.is_slow |= path.is_slow && !matches!(path.halt, Halt::Exit);
                    prospect.may_spawn |= matches!(path.halt, Halt::Event(event) if event.operation == Operation::Spawn);
                }
            }
        }
        prospect
    }

    /// Moves the thread on to the start of a loop, if all its paths get there before any event. It is then in the same
    /// place before the first time round as after each.
    fn move_to_loop(&mut self, node: &mut Node<'p>, thread: Number) {
        let (program, mut only) = (self.sliced.machine.image.program, None);
        let (mut worlds, mut exits) = (Vec::new(), Vec::new());
        for world in &node.worlds {
            for path in self.sliced.run(world, thread, true) {
                match path.halt {
                    Halt::Loop(calls) if *only.get_or_insert_with(|| calls.clone()) == calls => {
                        worlds.push(path.world)
                    }
                    Halt::Exit => exits.push(path.world.decisions().into()),
                    Halt::Covered => {}
                    _ => return,
                }
            }
        }
        if let Some(calls) = only {
            node.turns.move_to_loop(thread, self.sites.number(program, &calls));
            node.worlds = worlds;
            node.exits.extend(exits);
        }
    }
}
