//! `setjmp` and `longjmp`.

use canary_ir::{Op, Order, Type, ValueId};

use super::access::Pointer;

use super::{Flow, Machine, Stop, Value};
use crate::fault::{Cut, Verb};

/// A jump buffer holds the depth of the stack, the function, and the call in it.
const BUFFER_BYTES: u64 = 24;

impl Machine<'_, '_> {
    pub(super) fn set_jump(&mut self, buffer: Pointer) -> Flow {
        let address = self.check(buffer, BUFFER_BYTES, Verb::Writes, Order::Plain)?;
        let (function, call) = self.site();
        for (word, index) in
            [self.me.frames.len() as u64, function.0.into(), call.0.into()].into_iter().zip(0..)
        {
            self.write(address + 8 * index, 8, word.into());
        }
        Ok(())
    }

    pub(super) fn long_jump<T>(&mut self, buffer: Pointer, result: Value) -> Flow<T> {
        let address = self.check(buffer, BUFFER_BYTES, Verb::Reads, Order::Plain)?;
        let mut word =
            |index: u64| self.read(address + 8 * index, Type::Int(64)).map(|word| word.bits);
        let (depth, function, call) = (word(0)? as usize, word(1)?, ValueId(word(2)? as u32));
        let frame = self.me.frames.get(depth.wrapping_sub(1)).filter(|frame| {
            u64::from(frame.function.0) == function
                && frame.body.insts.get(call).is_some_and(|inst| matches!(inst.op, Op::Call { .. }))
        });
        let block = frame.ok_or(Cut::Unsupported)?.body.block_of(call);
        self.drop_frames(self.me.frames.len() - depth)?;

        self.me.registers[self.base + call.0 as usize] = result;
        let frame = self.frame_mut();
        (frame.block, frame.next) = (block, call.0 + 1);
        Err(Stop::Moved)
    }
}
