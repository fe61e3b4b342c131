//! The functions of the C library that a run works out.

use canary_ir::{BinaryOp, CompareOp, Order, SymbolId};
use canary_models::Routine;

use super::library::Call;
use super::{Flow, Machine, Value};
use crate::fault::{Cut, Verb};
use crate::memory::{UNKNOWN, handle_of};
use canary_slice::characters::classes;

/// The descriptor that every pipe is read by. The next one writes it.
const PIPE: u64 = 1000;

impl Machine<'_, '_> {
    /// `None` leaves the call to its model.
    pub(super) fn routine(&mut self, routine: Routine, call: &Call<'_>) -> Flow<Option<Value>> {
        use Routine::*;
        let (first, bits) = (call.value(0), call.ty.bits().max(1));
        let is_plain = !call.values.iter().any(|value| value.is_symbolic());
        if let Some(result) = routine.of_floats([first.bits, call.value(1).bits], bits) {
            return Ok(is_plain.then(|| result.into()));
        }
        Ok(match routine {
            Tolower | Toupper if first.is_symbolic() || first.bits > 127 => None,
            Tolower => Some(u64::from((first.bits as u8).to_ascii_lowercase()).into()),
            Toupper => Some(u64::from((first.bits as u8).to_ascii_uppercase()).into()),
            Abs => {
                let is_negative = self.compare(CompareOp::SLt, first, 0.into(), bits);
                let negated = self.binary(BinaryOp::Sub, 0.into(), first, bits);
                Some(self.select(is_negative, negated, first, bits))
            }
            Ffs => {
                is_plain.then(|| Value::of(canary_slice::formats::first_set(first.bits), call.ty))
            }
            ObjectSize => {
                Some(self.state.memory.find(first.bits).map_or(0, |object| object.size()).into())
            }
            ErrnoLocation => Some(self.errno(call.symbol).into()),
            OwnHandle => Some(handle_of(self.me.id).into()),
            Equal => {
                let is_equal = self.compare(CompareOp::Eq, first, call.value(1), 64);
                Some(self.resize(is_equal, 1, bits, false))
            }
            Yield => Some(0.into()),
            Time => Some(self.read_ticks(call)?),
            ClockGettime => Some(self.read_time(call)?),
            Fail => {
                if !self.image.is_in_library(self.site()) {
                    self.fail_assertion();
                }
                return if call.model.does.is_some() { Ok(None) } else { self.give_up() };
            }
            Assume if self.equals(first, 0.into(), call.bits(0)) => return self.give_up(),
            Assume => Some(0.into()),
            Unsupported => return Err(Cut::Unsupported.into()),
            // The language lets it fail, and x86-64 never has it do so. So no fault after that is confirmed.
            Spurious => {
                let fails = self.fails_spuriously();
                self.state.made_up.lean_on_call(fails.then_some(call.symbol));
                Some(u64::from(fails).into())
            }
            Fork => Some(self.fork(call)?),
            ClassTable | LowerTable | UpperTable => Some(self.character_table(routine, call)?),
            IsClass if first.is_symbolic() => None,
            IsClass => {
                Some(Value::of(i64::from(classes(first.bits as i32)) & call.run.usual, call.ty))
            }
            Sprintf | Snprintf | Vsprintf | Vsnprintf | Asprintf | Vasprintf => {
                self.print(routine, call)?
            }
            Sscanf => self.scan(call)?,
            Atoi | Strtol => self.read_number(routine, call)?,
            Setjmp | Longjmp | PushCleanup | PopCleanup | NextCleanup | AtomicBegin | AtomicEnd
            | PthreadKeyCreate | PthreadKeyDelete | ThrdJoin | SemGetvalue | Pipe => {
                self.thread_routine(routine, call)?
            }
            _ => return self.string_routine(routine, call),
        })
    }

    /// The child has only this thread, and POSIX then lets it do little but `exec`. So a run goes on in the
    /// child only where there has been no other.
    fn fork(&mut self, call: &Call<'_>) -> Flow<Value> {
        let result = self.result(call)?;
        if self.state.has_threads && self.equals(result, 0.into(), 32) {
            return self.give_up();
        }
        Ok(result)
    }

    /// It lies in the thread's handle, and is any number after a call that may have failed.
    fn errno(&mut self, maker: SymbolId) -> u64 {
        let address = handle_of(self.me.id);
        if std::mem::take(&mut self.me.has_stale_errno) {
            self.write_bytes(address, &[0; 4], &[UNKNOWN; 4]);
            self.state.memory.get_mut(address).maker = Some(maker);
        }
        address
    }

    pub(super) fn set_errno(&mut self, number: Option<u32>) {
        self.me.has_stale_errno = number.is_none();
        self.write(handle_of(self.me.id), 4, u64::from(number.unwrap_or(0)).into());
    }

    fn thread_routine(&mut self, routine: Routine, call: &Call<'_>) -> Flow<Option<Value>> {
        use Routine::*;
        let (first, second) = (call.pointer(0), call.pointer(1));
        match routine {
            Setjmp => self.set_jump(first)?,
            Longjmp => {
                let is_zero = self.equals(second.value, 0.into(), 32);
                return self.long_jump(first, if is_zero { 1.into() } else { second.value });
            }
            PushCleanup => self.push_cleanup(first.value.bits),
            PopCleanup => self.pop_cleanup(),
            NextCleanup => return self.go_on_exiting(),
            AtomicBegin => self.begin_section()?,
            AtomicEnd => self.end_section(),
            PthreadKeyDelete => self.state.handlers.remove_key(first.value.bits),
            ThrdJoin => {
                let result = self.join(first.value, first.operand)?;
                if second.value.bits != 0 {
                    self.put(second, 4, result)?;
                }
            }
            SemGetvalue => {
                let gate = self.check(first, 1, Verb::Reads, Order::Plain)?;
                self.put(
                    second,
                    4,
                    self.state.gates.get(gate).map_or(0, |gate| gate.count).into(),
                )?;
            }
            Pipe => self.put(first, 8, (PIPE | (PIPE + 1) << 32).into())?,
            _ => return Ok(None),
        }
        Ok(Some(0.into()))
    }
}
