//! Clocks. A reading is an input, but no earlier than the last that its thread knows of.

use canary_ir::{BinaryOp, CompareOp};

use super::library::Call;
use super::{Flow, Machine, Value};

/// Both leave room for the sums that a program makes of them, also in nanoseconds.
const LAST_SECOND: i64 = 1 << 32;
const LAST_TICK: i64 = 1 << 62;

impl Machine<'_, '_> {
    /// A clock that returns one number, and may write it too.
    pub(super) fn read_ticks(&mut self, call: &Call<'_>) -> Flow<Value> {
        let range = call.run.range.unwrap_or([0, LAST_TICK]);
        let ticks = self.input(64, Some(range), range[0]);
        let [ticks, _] = self.no_earlier(call, [ticks, 0.into()]);
        if let Some(at) = call.model.writes.first().map(|&at| call.pointer(at))
            && at.value.bits != 0
        {
            self.put(at, 8, ticks)?;
        }
        Ok(self.resize(ticks, 64, call.ty.bits().max(1), true))
    }

    /// A clock that writes seconds and their fraction, which has the `range` of the run.
    pub(super) fn read_time(&mut self, call: &Call<'_>) -> Flow<Value> {
        let seconds = self.input(64, Some([0, LAST_SECOND]), 0);
        let fraction = self.input(64, call.run.range, 0);
        let [seconds, fraction] = self.no_earlier(call, [seconds, fraction]);
        if let Some(&position) = call.model.writes.first() {
            let at = call.pointer(position);
            if at.value.bits != 0 || !call.model.nullable.contains(&position) {
                let at = self.fixed(at);
                self.put(at, 8, seconds)?;
                self.put(at.plus(8), 8, fraction)?;
            }
        }
        Ok(Value::of(call.run.usual, call.ty))
    }

    /// The later of the reading and the last one. That is no part of a state's hash, since it
    /// matters only while the program keeps it.
    fn no_earlier(&mut self, call: &Call<'_>, mut now: [Value; 2]) -> [Value; 2] {
        if let Some(&last) = self.me.times.get(&call.symbol) {
            let is_before = self.compare(CompareOp::SLt, now[0], last[0], 64);
            let is_same = self.compare(CompareOp::Eq, now[0], last[0], 64);
            let has_less = self.compare(CompareOp::SLt, now[1], last[1], 64);
            let is_just_before = self.binary(BinaryOp::And, is_same, has_less, 1);
            let is_earlier = self.binary(BinaryOp::Or, is_before, is_just_before, 1);
            now = [0, 1].map(|part| self.select(is_earlier, last[part], now[part], 64));
        }
        self.me.times.insert(call.symbol, now);
        now
    }
}
