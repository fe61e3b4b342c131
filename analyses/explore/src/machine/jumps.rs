//! `setjmp` and `longjmp`, and the end of a thread, whose cleanup handlers glibc reaches by such jumps.

use canary_ir::{Op, Operand, Order, Type, ValueId};
use canary_models::Effect;

use super::access::Pointer;
use super::objects::whole;
use super::{Flow, Machine, Status, Stop, Value};
use crate::fault::{Cut, Verb};

/// A jump buffer holds the depth of the stack, the function, and the call in it.
const BUFFER_BYTES: u64 = 24;

/// A destructor may set its value again, and POSIX lets the thread end all the same.
const MOST_DESTRUCTOR_CALLS: u32 = 64;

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
        self.me.sorts.retain(|sort| sort.0 < depth);
        self.me.registers[self.base + call.0 as usize] = result;
        let frame = self.frame_mut();
        (frame.block, frame.next) = (block, call.0 + 1);
        Err(Stop::Moved)
    }

    /// Runs the next cleanup handler or destructor, each of which comes back here, or else ends the thread.
    pub(super) fn exit_thread<T>(&mut self) -> Flow<T> {
        if let Some(&buffer) = self.me.cleanups.last() {
            let jumped = self
                .long_jump(Pointer { operand: Operand::Undefined, value: buffer.into() }, 1.into());
            self.me.cleanups.pop_if(|_| matches!(jumped, Err(Stop::Moved)));
            return jumped;
        }
        self.destroy_specifics()?;
        self.drop_frames(self.me.frames.len())?;
        self.me.results = vec![self.me.last_word];
        Err(Stop::Ends(Status::Finished))
    }

    /// Calls the destructor of the next thread-specific value that is not null.
    pub(super) fn destroy_specifics(&mut self) -> Flow {
        let next = self.state.destructors.iter().find_map(|(&key, &destructor)| {
            let value = *self.me.locals.get(&key).filter(|value| value.bits != 0)?;
            Some((key, destructor, value))
        });
        let Some((key, destructor, value)) =
            next.filter(|_| self.me.destructor_calls < MOST_DESTRUCTOR_CALLS)
        else {
            return Ok(());
        };
        let body = self.image.code.body(destructor);
        let frees = self
            .image
            .code
            .model(destructor)
            .is_some_and(|model| matches!(model.does, Some(Effect::Free { .. })));
        if body.is_none() && frees {
            let at = Pointer { operand: Operand::Undefined, value };
            self.announce_accesses(self.site(), Verb::Frees, at.operand, &[whole(value.bits)])?;
            self.free(at)?;
        }
        self.me.locals.remove(&key);
        self.me.destructor_calls += 1;
        match body {
            Some(body) => self.enter(destructor, body, &[value], true).and(Err(Stop::Moved)),
            None => Err(Stop::Moved),
        }
    }
}
