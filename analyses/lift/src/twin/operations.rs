//! What a call of a library function is to an enforced run.

use canary_models::{Argument, Effect, Model, Operation, Run};
use canary_runtime::format::*;

#[derive(Clone, Copy)]
pub struct Step {
    pub number: u32,
    pub object: Argument,
    pub count: Option<Argument>,
}

/// The runtime's number for the operation.
pub fn number_of(operation: Operation) -> u32 {
    match operation {
        Operation::Spawn => STEP_SPAWN,
        Operation::Join => STEP_JOIN,
        Operation::End => STEP_END,
        Operation::Lock => STEP_LOCK,
        Operation::ReadLock => STEP_READ_LOCK,
        Operation::TryLock => STEP_TRY_LOCK,
        Operation::TryReadLock => STEP_TRY_READ_LOCK,
        Operation::Unlock => STEP_UNLOCK,
        Operation::Wait => STEP_WAIT,
        Operation::TimedWait => STEP_TIMED_WAIT,
        Operation::Poll => STEP_POLL,
        Operation::Wake => STEP_WAKE,
        Operation::Signal => STEP_SIGNAL,
        Operation::Broadcast => STEP_BROADCAST,
        Operation::Acquire => STEP_ACQUIRE,
        Operation::TryAcquire => STEP_TRY_ACQUIRE,
        Operation::Release => STEP_RELEASE,
        Operation::Barrier => STEP_BARRIER,
        Operation::Once => STEP_ONCE,
        Operation::Atomic => STEP_ATOMIC,
    }
}

impl Step {
    /// There is none for a function that the runtime takes the place of.
    pub fn of(model: &Model, run: Option<&Run>) -> Option<Self> {
        if let Some(Effect::SetCount { object, count }) = model.does {
            return Some(Self { number: STEP_SET_COUNT, object, count: Some(count) });
        }
        let (operation, object) = Operation::of(model, run)?;
        (!operation.is_replaced()).then(|| Self {
            number: number_of(operation),
            object,
            count: None,
        })
    }
}
