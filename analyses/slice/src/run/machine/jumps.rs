//! `setjmp` and `longjmp`. A jump buffer holds a number, so a copy of it leads to the same place.

use canary_ir::{Order, Type, ValueId};

use super::library::Call;
use super::{Flow, Machine, STOPPED, Stop};
use crate::run::inputs::Value;
use crate::run::point::Point;

/// A call of `setjmp`, and the frame that has made it.
#[derive(Clone, Copy)]
pub struct Landing {
    /// How many frames the thread had.
    pub depth: usize,
    frame: Point,
    call: ValueId,
}

impl Machine<'_> {
    pub(super) fn set_jump(&mut self, call: &Call<'_>) -> Flow<Value> {
        let number = self.me.landings.len() as u64 + 1;
        self.store(call.pointer(0), number.into(), Type::Int(32), Order::Plain)?;
        let (depth, frame) = (self.me.frames.len(), self.frame().point);
        self.me.landings.push(Landing { depth, frame, call: self.place().value });
        Ok(0.into())
    }

    /// The one in the buffer that is the call's first argument.
    pub(super) fn landing_in(&mut self, call: &Call<'_>) -> Flow<Landing> {
        let number = self.load(call.pointer(0), Type::Int(32), Order::Plain)?;
        let index = (self.inputs.pin(number) as usize).checked_sub(1).ok_or(STOPPED)?;
        self.me.landings.get(index).copied().ok_or(STOPPED)
    }

    pub(super) fn long_jump<T>(&mut self, call: &Call<'_>) -> Flow<T> {
        let (landing, result) = (self.landing_in(call)?, self.inputs.pin(call.value(1)).max(1));
        self.land(landing, result)
    }

    /// The thread stops if the frame is gone, as where it has become a stub.
    pub(super) fn land<T>(&mut self, landing: Landing, result: u64) -> Flow<T> {
        let Landing { depth, frame, call: target } = landing;
        if self.me.frames.get(depth - 1).is_none_or(|live| live.point != frame) {
            return Err(STOPPED);
        }
        self.drop_frames(depth);
        self.me.registers[self.base + target.0 as usize] = result.into();
        let frame = self.frame_mut();
        (frame.block, frame.next) = (frame.body.block_of(target), target.0 + 1);
        Err(Stop::Moved)
    }
}
