//! Sockets. A connection to one of the program's own ports is a pair of pipes, and so is exact.
//!
//! Only the port or the path tells where a connection goes, since every host is taken to be this one.

use canary_ir::Type;
use canary_models::{Contents, Service};

use super::library::Call;
use super::services::O_NONBLOCK;
use super::{Flow, Machine};
use crate::formats;
use crate::run::inputs::Value;
use crate::run::replay::Cue;
use crate::run::system::{Open, Port};
use crate::run::trace::Verb;

const AF_UNIX: u8 = 1;
const AF_INET: u64 = 2;
const AF_INET6: u64 = 10;
const SHUT_RD: u64 = 0;
/// A socket that is bound to port zero gets this one, plus the number of its descriptor.
const FIRST_FREE_PORT: u16 = 40_000;
/// The size of a `struct addrinfo`. Its address follows it in the same allocation, as in glibc.
const ADDRINFO_SIZE: u32 = 48;

impl Machine<'_> {
    /// `None` where the model has to do.
    pub(super) fn use_socket(&mut self, service: Service, call: &Call<'_>) -> Flow<Option<Value>> {
        let number = self.inputs.current(call.value(0));
        match service {
            Service::Bind => self.bind(call, number),
            Service::Listen => self.system.listen(number),
            Service::Connect => return Ok(self.connect(call, number)),
            Service::SocketName => return self.tell_name(call, number),
            Service::Shutdown => self.shut_down(call, number),
            Service::AddressInfo => return self.look_up_address(call),
            _ => return self.accept(call, number),
        }
        Ok(None)
    }

    /// The family, and the path of a local socket or else the two bytes of the port.
    fn socket_name(&mut self, call: &Call<'_>) -> Option<(u8, Vec<u8>)> {
        let (address, pointer) = (self.address_in(call, 1)?, call.pointer(1));
        let family = self.bytes_at(address, pointer, 1, false)?[0];
        let is_local = family == AF_UNIX;
        let name =
            self.bytes_at(address.plus(2), pointer, if is_local { u64::MAX } else { 2 }, is_local)?;
        Some((family, name))
    }

    fn bind(&mut self, call: &Call<'_>, number: u64) {
        let (family, mut name) = self.socket_name(call).unzip();
        if name.as_deref() == Some(&[0, 0]) {
            name = Some(FIRST_FREE_PORT.wrapping_add(number as u16).to_be_bytes().to_vec());
        }
        self.set_open(number, Open::Bound(Port { family, name, ..Port::default() }));
    }

    fn tell_name(&mut self, call: &Call<'_>, number: u64) -> Flow<Option<Value>> {
        let port = self.system.port_mut(number).and_then(|port| port.family.zip(port.name.clone()));
        let Some((family, name)) = port.filter(|port| port.0 != AF_UNIX) else { return Ok(None) };
        let into = self.reach(call.pointer(1), Verb::Writes)?;
        self.write_bytes(into, &[&[family, 0], &name[..]].concat());
        Ok(Some(0.into()))
    }

    fn connect(&mut self, call: &Call<'_>, number: u64) -> Option<Value> {
        let (_, name) = self.socket_name(call)?;
        let listener = self.system.listener_at(&name)?;
        let [forth, back] = [0; 2].map(|_| Some(self.new_buffer()));
        self.set_open(number, Open::Pipe { from: back, to: forth });
        self.system.connect(listener, Open::Pipe { from: forth, to: back });
        self.wake_system();
        Some(0.into())
    }

    /// The peer reads the end of the stream.
    fn shut_down(&mut self, call: &Call<'_>, number: u64) {
        let open = self.system.get(number).map(|descriptor| &descriptor.open);
        if let Some(&Open::Pipe { from, .. }) = open
            && self.number_in(call, 1) != SHUT_RD
        {
            self.set_open(number, Open::Pipe { from, to: None });
            self.wake_system();
        }
    }

    /// `getaddrinfo` finds one address, where the service is a known number or is left out.
    fn look_up_address(&mut self, call: &Call<'_>) -> Flow<Option<Value>> {
        let service = match call.value(1).known() {
            Some(0) => Some(Vec::new()),
            _ => self.text(call, 1),
        };
        let Some(service) = service else { return Ok(None) };
        let slot = self.reach(call.pointer(3), Verb::Writes)?;
        let [family, kind] = [4, 8].map(|offset| {
            let hint = self.address_in(call, 2).map(|hints| hints.plus(offset));
            hint.map_or(0.into(), |at| self.read(at, Type::Int(32), call.pointer(2)))
        });
        let (family, length) =
            if family.known() == Some(AF_INET6) { (AF_INET6, 28) } else { (AF_INET, 16) };
        let info = self.allocate(Contents::Zero, None);
        let address = info.plus(ADDRINFO_SIZE);
        let port = (formats::number(&service, 10).0 as u16).swap_bytes();
        self.write(address, 4, (family | u64::from(port) << 16).into());
        for (offset, size, value) in
            [(4, 4, family.into()), (8, 4, kind), (16, 4, length.into()), (24, 8, address.into())]
        {
            self.write(info.plus(offset), size, value);
        }
        self.write(slot, 8, info.into());
        Ok(Some(0.into()))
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
            Some(own @ Open::Pipe { .. }) => {
                let blocks = self.inputs.current(call.value(3)) & O_NONBLOCK == 0;
                self.system.open(own, blocks).into()
            }
            _ => self.open_outside(call, true),
        }))
    }

    /// Lets the world outside connect to each new port. Says whether there is one.
    pub(super) fn admit_clients(&mut self) -> bool {
        let has_any = self.system.admit_clients(self.plan.laps);
        if has_any {
            self.cues.push(Cue::Clients);
            self.scheduler.wake(self.system_address());
            self.progress = self.now;
        }
        has_any
    }
}
