//! The functions of the C library that a run works out.

use canary_ir::{BinaryOp, CompareOp, Order};
use canary_models::Routine;

use super::access::Pointer;
use super::library::Call;
use super::{Flow, Machine, Stop, Value};
use crate::fault::{Cut, Verb};
use crate::memory::{UNKNOWN, handle_of, offset_of};
use canary_slice::characters::classes;

/// The descriptor that every pipe is read by. The next one writes it.
const PIPE: u64 = 1000;

impl Machine<'_, '_> {
    /// `None` leaves the call to its model.
    pub(super) fn routine(&mut self, routine: Routine, call: &Call<'_>) -> Flow<Option<Value>> {
        use Routine::*;
        let (first, bits) = (call.value(0), call.ty.bits().max(1));
        let float = |position| f64::from_bits(call.value(position).bits);
        let is_plain = !call.values.iter().any(|value| value.is_symbolic());
        let of_floats = |result: f64| is_plain.then(|| result.to_bits().into());
        Ok(match routine {
            Tolower | Toupper if first.is_symbolic() || first.bits > 127 => None,
            Tolower => Some(u64::from((first.bits as u8).to_ascii_lowercase()).into()),
            Toupper => Some(u64::from((first.bits as u8).to_ascii_uppercase()).into()),
            Abs => {
                let is_negative = self.compare(CompareOp::SLt, first, 0.into(), bits);
                let negated = self.binary(BinaryOp::Sub, 0.into(), first, bits);
                Some(self.select(is_negative, negated, first, bits))
            }
            Qsort => self.sort(call).map(|()| Some(0.into()))?,
            Sqrt => of_floats(float(0).sqrt()),
            Pow => of_floats(float(0).powf(float(1))),
            Log => of_floats(float(0).ln()),
            Log2 => of_floats(float(0).log2()),
            Log10 => of_floats(float(0).log10()),
            Exp => of_floats(float(0).exp()),
            ObjectSize => {
                Some(self.state.memory.find(first.bits).map_or(0, |object| object.size()).into())
            }
            ErrnoLocation => Some(self.errno().into()),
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
            Guess | Strtod if self.is_used(self.site().1) || !call.model.writes.is_empty() => {
                self.guess(call)
            }
            Guess | Strtod => None,
            Bsearch => Some(self.bisect(call)?),
            ClassTable | LowerTable | UpperTable => Some(self.character_table(routine, call)?),
            IsClass if first.is_symbolic() => self.guess(call),
            IsClass => {
                Some(Value::of(i64::from(classes(first.bits as i32)) & call.run.usual, call.ty))
            }
            Sprintf | Snprintf | Vsprintf | Vsnprintf => self.print(routine, call)?,
            Sscanf => self.scan(call)?,
            Atoi | Strtol => self.read_number(routine, call)?,
            Setjmp | Longjmp | PushCleanup | PopCleanup | NextCleanup | AtomicBegin | AtomicEnd
            | PthreadKeyCreate | PthreadKeyDelete | ThrdJoin | SemGetvalue | Pipe | Read => {
                self.thread_routine(routine, call)?
            }
            _ => return self.string_routine(routine, call),
        })
    }

    /// One step of a sort by insertion. The call is run again each time that the comparison has returned.
    fn sort(&mut self, call: &Call<'_>) -> Flow {
        let (array, count, size) =
            (self.fixed(call.pointer(0)), self.length(call.value(1)), self.length(call.value(2)));
        let (element, depth) =
            (|index: u64| array.plus(index.wrapping_mul(size)), self.me.frames.len());
        let (mut sorted, mut at) = (1, 1);
        if let Some((_, done, last)) = self.me.sorts.pop_if(|sort| sort.0 == depth) {
            let is_greater = self.compare(CompareOp::SLt, 0.into(), call.returned, 32);
            let is_moved = self.holds(is_greater);
            if is_moved {
                self.swap(element(last - 1), element(last), size)?;
            }
            (sorted, at) =
                if is_moved && last > 1 { (done, last - 1) } else { (done + 1, done + 1) };
        }
        if sorted >= count {
            return Ok(());
        }
        self.call_back(
            call.pointer(3),
            [element(at - 1).value, element(at).value],
            (depth, sorted, at),
        )
    }

    /// It lies in the thread's handle, and is any number after a call that may have failed.
    fn errno(&mut self) -> u64 {
        let address = handle_of(self.me.id);
        if std::mem::take(&mut self.me.has_stale_errno) {
            self.write_bytes(address, &[0; 4], &[UNKNOWN; 4]);
        }
        address
    }

    pub(super) fn set_errno(&mut self, number: Option<u32>) {
        self.me.has_stale_errno = number.is_none();
        self.write(handle_of(self.me.id), 4, u64::from(number.unwrap_or(0)).into());
    }

    /// Leaves the call to its model. Its result is then made up, unless its argument is from outside anyway.
    pub(super) fn guess<T>(&mut self, call: &Call<'_>) -> Option<T> {
        let is_unread = |value: &Value| {
            let (object, offset) = (self.state.memory.object(value.bits), offset_of(value.bits));
            object.is_some_and(|object| {
                object.tag(offset as usize) == UNKNOWN
                    || (object.grows.is_some() && object.size() == 0)
            })
        };
        if !call.values.first().is_some_and(is_unread) {
            self.state.approximation.get_or_insert(call.symbol);
        }
        None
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
            PushCleanup => self.me.cleanups.push(first.value.bits),
            PopCleanup => _ = self.me.cleanups.pop(),
            NextCleanup => return self.exit_thread(),
            AtomicBegin => self.begin_section()?,
            AtomicEnd => self.end_section(),
            PthreadKeyDelete => _ = self.state.destructors.remove(&first.value.bits),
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
                    self.state.gates.get(&gate).map_or(0, |gate| gate.count).into(),
                )?;
            }
            Pipe => self.put(first, 8, (PIPE | (PIPE + 1) << 32).into())?,
            // A read of a pipe waits for a write, which may be how two threads take turns.
            Read if first.value.bits == PIPE && self.state.has_threads => {
                self.state.unknown_call.get_or_insert(call.symbol);
                return Ok(None);
            }
            _ => return Ok(None),
        }
        Ok(Some(0.into()))
    }

    /// One step of a binary search, which is run again as a sort is.
    fn bisect(&mut self, call: &Call<'_>) -> Flow<Value> {
        let (array, count, size) =
            (self.fixed(call.pointer(1)), self.length(call.value(2)), self.length(call.value(3)));
        let (depth, mut low, mut high) = (self.me.frames.len(), 0, count);
        let middle = |low: u64, high: u64| array.plus(low.midpoint(high).wrapping_mul(size)).value;
        if let Some(last) = self.me.sorts.pop_if(|sort| sort.0 == depth) {
            (_, low, high) = last;
            if self.equals(call.returned, 0.into(), 32) {
                return Ok(middle(low, high));
            }
            let is_less = self.compare(CompareOp::SLt, call.returned, 0.into(), 32);
            (low, high) = if self.holds(is_less) {
                (low, low.midpoint(high))
            } else {
                (low.midpoint(high) + 1, high)
            };
        }
        if low >= high {
            return Ok(0.into());
        }
        self.call_back(call.pointer(4), [call.value(0), middle(low, high)], (depth, low, high))
    }

    fn call_back<T>(
        &mut self,
        comparison: Pointer,
        pair: [Value; 2],
        progress: (usize, u64, u64),
    ) -> Flow<T> {
        let comparison = self.function_at(comparison.operand)?;
        let body = self.image.code.body(comparison).ok_or(Cut::Unsupported)?;
        self.me.sorts.push(progress);
        self.enter(comparison, body, &pair, true).and(Err(Stop::Moved))
    }
}
