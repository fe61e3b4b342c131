//! Events: the operations of a thread that an input-covering schedule puts in order.
//!
//! They are the calls that synchronise and the atomic accesses, but for those that the standard library
//! makes for its own ends, as it does to count the owners of a `shared_ptr`.

use canary_ir::{LocationId, Op, Operand, Order, SymbolId, ValueId};
use canary_models::{Effect, Operation};
use canary_pointers::code::argument;

use super::waits::Objects;
use super::{Machine, Need, Status, Value};
use crate::fault::ThreadId;
use crate::memory::handle_of;

/// A pointer, and the operand of a function that has given it.
#[derive(Clone, Copy)]
pub struct Address {
    pub value: Value,
    pub function: SymbolId,
    pub operand: Operand,
}

#[derive(Clone)]
pub struct Event {
    pub operation: Operation,
    /// The calls in the user's code that lead to it, the outermost first.
    pub calls: Vec<LocationId>,
    /// What it is on. That of a wait is its lock.
    pub object: Address,
    /// The condition variable of a wait.
    pub condition: Option<Address>,
}

impl Event {
    pub(super) fn end() -> Self {
        let object =
            Address { value: 0.into(), function: SymbolId(0), operand: Operand::Undefined };
        Self { operation: Operation::End, calls: Vec::new(), object, condition: None }
    }
}

impl Machine<'_, '_> {
    pub(super) fn address(&mut self, operand: Operand) -> Address {
        Address { value: self.get(operand), function: self.frame().function, operand }
    }

    /// The event that the running thread's next instruction is, if it is one.
    pub(super) fn event_here(&mut self) -> Option<Event> {
        let frame = *self.frame();
        if frame.next >= frame.body.blocks[frame.block].end {
            return None;
        }
        let inst = &frame.body.insts[ValueId(frame.next)];
        let (mut operation, object, condition) = match inst.op {
            Op::Call { callee: Operand::Symbol(callee, 0), ref arguments } => {
                let model = self.image.code.model(callee)?;
                let (operation, object) = Operation::of(model, self.image.code.run(callee))?;
                let condition = match model.does {
                    Some(Effect::Wait { condition: Some(at), .. }) => Some(argument(arguments, at)),
                    _ => None,
                };
                (operation, argument(arguments, object), condition)
            }
            Op::Load { address, .. }
            | Op::Store { address, .. }
            | Op::Update { address, .. }
            | Op::CompareExchange { address, .. }
                if inst.op.order() != Order::Plain =>
            {
                (Operation::Atomic, address, None)
            }
            _ => return None,
        };
        let object = self.address(object);
        match operation {
            _ if frame.body.is_stand_in() && !operation.is_replaced() => return None,
            Operation::Wait | Operation::TimedWait if self.me.is_waking => {
                operation = Operation::Wake
            }
            // The call is run again to leave the barrier, or once its routine has returned.
            Operation::Barrier if self.me.is_waking => return None,
            Operation::Once if self.has(object.value.bits) => return None,
            _ => {}
        }
        let condition = condition.map(|operand| self.address(operand));
        Some(Event { operation, calls: self.own_calls(inst.location), object, condition })
    }

    /// The calls in the user's code on the way to a location of the running function. A constructor
    /// or an exit handler is called by no line.
    pub(super) fn own_calls(&self, last: Option<LocationId>) -> Vec<LocationId> {
        let locations = &self.image.program.locations;
        let pairs = self.me.frames.windows(2).filter(|pair| !pair[1].is_callback);
        let outer = pairs.map(|pair| pair[0].body.insts[ValueId(pair[0].next)].location);
        let mut calls = Vec::new();
        for location in outer.chain([last]) {
            let chain =
                Vec::from_iter(std::iter::successors(location, |&at| locations[at].inlined_at));
            calls.extend(chain.into_iter().rev().filter(|&at| !locations[at].is_library));
        }
        calls
    }

    /// Runs the thread up to its next event. There is none if it ends the process, cannot go on, or takes the run past `last_step`.
    pub fn next_event(&mut self, thread: ThreadId, last_step: u64) -> Option<Event> {
        loop {
            let own = &self.state.threads[thread];
            match (own.status, &own.pending.event) {
                (Status::Finished, _) => return Some(Event::end()),
                (Status::Running, Some(event)) => return Some((**event).clone()),
                _ if self.is_enabled(thread) && !self.is_past(last_step) => self.advance(thread),
                _ => return None,
            }
        }
    }

    /// The thread that the pending spawn of this one starts.
    pub fn child_of(&self, thread: ThreadId) -> Option<ThreadId> {
        Some(self.tables.lineage.get_index_of(&(thread, self.state.threads[thread].children))? + 1)
    }
}

/// In a run of the whole program, all is a number, and the machine keeps the counts itself.
impl Objects for Machine<'_, '_> {
    fn may_be_same(&mut self, a: Address, b: Address) -> bool {
        a.value.bits == b.value.bits
    }

    fn are_same(&mut self, a: Address, b: Address) -> bool {
        self.may_be_same(a, b)
    }

    fn is_handle_of(&mut self, handle: Address, thread: ThreadId) -> bool {
        handle.value.bits == handle_of(thread)
    }

    fn take_count(&mut self, semaphore: Address) -> bool {
        self.opening(semaphore.value.bits) & Need::COUNT != 0
    }

    fn add_count(&mut self, _: Address) {}

    fn is_full(&mut self, barrier: Address, arrived: u64) -> bool {
        self.state.gates.get(barrier.value.bits).is_none_or(|gate| arrived >= gate.count)
    }

    fn is_time_up(&mut self) -> bool {
        true
    }
}
