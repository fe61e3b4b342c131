//! `poll`, `select` and `epoll_wait`, and the sockets that they wait for.

use canary_ir::Type;
use canary_models::Service;

use super::library::Call;
use super::{Flow, Machine};
use crate::run::inputs::Value;
use crate::run::system::{Open, Port, READABLE, WRITABLE};
use crate::run::trace::Verb;

/// More entries of a `poll` or a `select` are not looked at.
const MOST_POLLED: u64 = 256;
const AF_UNIX: u8 = 1;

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
            for first in (0..count).step_by(64).filter(|_| call.value(position).known() != Some(0))
            {
                let at = self.reach(call.pointer(position), Verb::Writes)?.plus(first as u32 / 8);
                let asked = self.read(at, Type::Int(64), call.pointer(position));
                let is_ready = |bit: &u64| self.events_of(first + bit, event) & event != 0;
                words.push((
                    at,
                    self.inputs.current(asked)
                        & (0..64).filter(is_ready).fold(0, |word, bit| word | 1 << bit),
                ));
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

    /// The path of a local socket, or else the port.
    fn socket_name(&mut self, call: &Call<'_>) -> Option<Vec<u8>> {
        let (address, pointer) = (self.address_in(call, 1)?, call.pointer(1));
        let is_local = self.bytes_at(address, pointer, 1, false)? == [AF_UNIX];
        self.bytes_at(address.plus(2), pointer, if is_local { u64::MAX } else { 2 }, is_local)
    }

    /// `None` where the model has to do.
    pub(super) fn use_socket(&mut self, service: Service, call: &Call<'_>) -> Flow<Option<Value>> {
        let number = self.inputs.current(call.value(0));
        match service {
            Service::Bind => {
                let name = self.socket_name(call);
                self.set_open(number, Open::Bound(Port { name, ..Port::default() }));
            }
            Service::Listen => self.system.listen(number),
            Service::Connect => {
                let name = self.socket_name(call);
                let Some(listener) = name.and_then(|name| self.system.listener_at(&name)) else {
                    return Ok(None);
                };
                let [forth, back] = [0; 2].map(|_| Some(self.new_buffer()));
                self.set_open(number, Open::Pipe { from: back, to: forth });
                self.system.connect(listener, Open::Pipe { from: forth, to: back });
                self.wake_system();
                return Ok(Some(0.into()));
            }
            _ => return self.accept(call, number),
        }
        Ok(None)
    }

    fn accept(&mut self, call: &Call<'_>, number: u64) -> Flow<Option<Value>> {
        let Some(port) = self.system.port_mut(number) else { return Ok(None) };
        if port.waiting.is_empty() {
            return self.would_block(call, number);
        }
        self.fill_results(call)?;
        let peer = self.system.port_mut(number).and_then(|port| port.waiting.pop_front());
        self.progress = self.now;
        Ok(Some(match peer {
            Some(own @ Open::Pipe { .. }) => self.system.open(own, true).into(),
            _ => self.open_outside(call),
        }))
    }

    /// Lets the world outside connect to each new port. Says whether there is one.
    pub(super) fn admit_clients(&mut self) -> bool {
        let has_any = self.system.admit_clients(self.plan.laps);
        if has_any {
            self.scheduler.wake(self.system_address(), false);
            self.progress = self.now;
        }
        has_any
    }
}
