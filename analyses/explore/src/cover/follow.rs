//! One run of the whole program, from its start, that keeps to the schedules as a native run does.

use canary_models::Operation;

use super::set::{End, Label, Step};
use super::sites::Sites;
use super::tree::Node;
use crate::fault::{Cut, FaultKind};
use crate::machine::{Machine, Number, Outcome, Waits};

const MOST_EVENTS: usize = 20_000;
/// How many turns each thread gets once the schedule is given up.
const FREE_TURNS: usize = 64;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Ending {
    /// The process has ended, its threads are stuck, or it has done what the executor cannot follow.
    Over,
    /// A limit has ended the run, or it is outside the bound on threads.
    #[default]
    Cut,
    /// No schedule has its next step.
    Departed,
}

#[derive(Default)]
pub struct Followed {
    pub ending: Ending,
    pub labels: Vec<Label>,
    /// The last node of each schedule that it has followed to the end.
    pub leaves: Vec<usize>,
    /// For each of its decisions, the node that it was at.
    pub nodes: Vec<usize>,
}

pub struct Follower<'a, 'r, 'p> {
    pub machine: &'a mut Machine<'r, 'p>,
    pub sites: &'a mut Sites,
    pub most_threads: usize,
    /// The machine has more steps than these.
    pub last_step: u64,
}

impl Follower<'_, '_, '_> {
    pub fn follow(&mut self, nodes: &[Node<'_>]) -> Followed {
        let (mut followed, mut waits, mut at) = (Followed::default(), Waits::default(), 0);
        self.machine.tables.cuts.clear();
        while followed.labels.len() < MOST_EVENTS {
            let node = &nodes[at];
            followed.leaves.extend(node.end.map(|_| at));
            let next = match (node.end, node.thread()) {
                (Some(End::Next { epoch, threads }), _) => {
                    waits.renumber(threads);
                    Ok(*epoch)
                }
                (Some(End::Unknown {}) | None, None) => Err(Ending::Cut),
                (_, None) => Err(Ending::Over),
                (_, Some(thread)) => self.step(&mut waits, node, thread).map(|(step, next)| {
                    followed.labels.push(step.label());
                    next
                }),
            };
            followed.nodes.resize(self.machine.state.decisions.len(), at);
            match next {
                Ok(next) => at = next,
                Err(ending) => {
                    followed.ending = if self.is_cut() { Ending::Cut } else { ending };
                    break;
                }
            }
        }
        self.machine.find_deadlock();
        if self.machine.is_past(self.last_step) {
            self.look_for_race();
        }
        followed
    }

    fn is_cut(&self) -> bool {
        let cuts = [Cut::Memory, Cut::Threads];
        self.machine.is_past(self.last_step)
            || cuts.iter().any(|cut| self.machine.tables.cuts.contains(cut))
    }

    /// The thread may be spinning on a plain variable, which one that waits for its turn would set.
    fn look_for_race(&mut self) {
        let machine = &mut *self.machine;
        let followed = machine.state.turn_count;
        for _ in 0..FREE_TURNS {
            for thread in machine.thread_ids() {
                if machine.is_enabled(thread) && !machine.is_out_of_steps() {
                    machine.advance(thread);
                }
            }
        }
        machine
            .state
            .faults
            .retain(|fault| fault.turns <= followed || fault.kind == FaultKind::DataRace);
    }

    fn step<'s>(
        &mut self,
        waits: &mut Waits,
        node: &Node<'s>,
        thread: Number,
    ) -> Result<(&'s Step, usize), Ending> {
        use Operation::*;
        let (id, machine) = (waits.id(thread), &mut *self.machine);
        let mut event = machine.next_event(id, self.last_step).ok_or(Ending::Over)?;
        if waits.is_polling(thread) {
            event.operation = Poll;
        }
        let label = (event.operation, self.sites.number(machine.image.program, &event.calls));
        let mut edges = node.edges.iter().copied().filter(|edge| edge.0.label() == label);
        if let Some(edge) = edges.clone().find(|edge| edge.0.postponed) {
            return Ok(edge);
        }
        let outcome @ Outcome { waits: must_wait, .. } = match event.operation {
            Spawn if waits.threads() >= self.most_threads => return Err(Ending::Cut),
            Spawn => waits.spawn(machine.child_of(id).ok_or(Ending::Cut)?),
            _ => waits.apply(thread, &event, machine),
        };
        let edge = edges.find(|edge| edge.0.has(&outcome)).ok_or(Ending::Departed)?;
        match event.operation {
            End | Poll => {}
            Lock | ReadLock | Wake | Acquire | Join if must_wait => {}
            // It waits for a lock that it holds itself.
            _ if !machine.is_enabled(id) => return Err(Ending::Over),
            _ => machine.advance(id),
        }
        Ok(edge)
    }
}
