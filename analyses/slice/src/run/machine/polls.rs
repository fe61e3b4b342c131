//! `poll`, `select` and `epoll_wait`.

use canary_ir::Type;
use canary_models::Service;

use super::library::Call;
use super::{Flow, Machine};
use crate::run::inputs::Value;
use crate::run::system::{Open, READABLE, WRITABLE};
use crate::run::trace::Verb;

/// More entries of a `poll` or a `select` are not looked at.
const MOST_POLLED: u64 = 256;

impl Machine<'_> {
    /// A call with a timeout sleeps once, and then says that nothing is ready.
    pub(super) fn poll(&mut self, service: Service, call: &Call<'_>) -> Flow<Value> {
        let timeout = match service {
            Service::Select => -i32::from(call.value(4).known() == Some(0)) | 1,
            _ => {
                self.inputs.current(call.value(if service == Service::Poll { 2 } else { 3 })) as i32
            }
        };
        let has_timed_out = timeout == 0
            || self.me.sleeps_until.is_some_and(|until| until <= self.now || self.me.has_timed_out);
        let ready = match service {
            Service::Poll => self.poll_array(call)?,
            Service::Select => self.poll_sets(call, has_timed_out)?,
            _ => self.poll_interests(call)?,
        };
        if ready == 0 && !has_timed_out {
            self.me.sleeps_until =
                self.me.sleeps_until.or_else(|| (timeout > 0).then(|| self.nap()));
            return Err(self.wait_for_system(self.me.sleeps_until));
        }
        self.me.sleeps_until = None;
        self.allow_switch();
        Ok(ready.into())
    }

    fn events_of(&self, number: u64, wanted: u32) -> u32 {
        self.system.events(number) & (wanted | !(READABLE | WRITABLE))
    }

    fn poll_array(&mut self, call: &Call<'_>) -> Flow<u64> {
        let (count, mut ready) = (self.number_in(call, 1).min(MOST_POLLED) as u32, 0);
        for index in 0..count {
            let (pointer, entry) =
                (call.pointer(0), self.reach(call.pointer(0), Verb::Writes)?.plus(8 * index));
            let [number, wanted] = [(0, 32), (4, 16)].map(|(offset, bits)| {
                let field = self.read(entry.plus(offset), Type::Int(bits), pointer);
                self.inputs.current(field)
            });
            let events =
                if (number as i32) < 0 { 0 } else { self.events_of(number, wanted as u32) };
            self.write(entry.plus(6), 2, u64::from(events).into());
            ready += u64::from(events != 0);
        }
        Ok(ready)
    }

    /// The sets are left as they are, while the call goes on waiting.
    fn poll_sets(&mut self, call: &Call<'_>, has_timed_out: bool) -> Flow<u64> {
        let (count, mut words) = (self.number_in(call, 0).min(MOST_POLLED), Vec::new());
        for (position, event) in [(1, READABLE), (2, WRITABLE), (3, 0)] {
            if call.value(position).known() != Some(0) {
                for first in (0..count).step_by(64) {
                    let at =
                        self.reach(call.pointer(position), Verb::Writes)?.plus(first as u32 / 8);
                    let asked = self.read(at, Type::Int(64), call.pointer(position));
                    let is_ready = |bit: &u64| self.events_of(first + bit, event) & event != 0;
                    words.push((
                        at,
                        self.inputs.current(asked)
                            & (0..64).filter(is_ready).fold(0, |word, bit| word | 1 << bit),
                    ));
                }
            }
        }
        let ready = words.iter().map(|word| u64::from(word.1.count_ones())).sum();
        if ready > 0 || has_timed_out {
            words.into_iter().for_each(|(at, word)| self.write(at, 8, word.into()));
        }
        Ok(ready)
    }

    fn poll_interests(&mut self, call: &Call<'_>) -> Flow<u64> {
        let (into, most) = (self.reach(call.pointer(1), Verb::Writes)?, self.number_in(call, 2));
        let open =
            self.system.get(self.inputs.current(call.value(0))).map(|descriptor| &descriptor.open);
        let Some(Open::Epoll(interests)) = open else { return Ok(0) };
        let events = interests
            .iter()
            .map(|interest| (self.events_of(interest.descriptor, interest.events), interest.data));
        let ready = Vec::from_iter(events.filter(|ready| ready.0 != 0).take(most as usize));
        for (&(events, data), offset) in ready.iter().zip((0..).step_by(12)) {
            self.write(into.plus(offset), 4, u64::from(events).into());
            self.write(into.plus(offset + 4), 8, data);
        }
        Ok(ready.len() as u64)
    }
}
