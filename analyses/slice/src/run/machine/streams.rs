//! The streams of `stdio.h`, where they read a file that the program has written with `write`.
//!
//! Only `fread` is exact. Any other way to read or to move makes the stream give unknown bytes from then
//! on, and so does a file that has been written through a stream.

use canary_models::{Contents, Service};

use super::library::Call;
use super::services::ENOENT;
use super::{Flow, Machine};
use crate::run::inputs::Value;
use crate::run::memory::Address;
use crate::run::system::{Open, Stream};
use crate::run::trace::Verb;

impl Machine<'_> {
    /// `None` where the model has to do.
    pub(super) fn use_stream(&mut self, service: Service, call: &Call<'_>) -> Flow<Option<Value>> {
        match service {
            Service::OpenStream => return Ok(self.open_stream(call)),
            Service::AdoptStream => {
                let number = self.inputs.current(call.value(0));
                return Ok(self.system.get(number).is_some().then(|| self.new_stream(number)));
            }
            _ => {}
        }
        let mut given =
            (0..call.values.len() as u8).filter_map(|index| self.address_in(call, index));
        let Some((at, stream)) = given.find_map(|at| Some((at, *self.system.streams.get(&at)?)))
        else {
            return Ok(None);
        };
        Ok(match service {
            Service::CloseStream => {
                self.system.streams.remove(&at);
                self.system.close(stream.descriptor);
                self.wake_system();
                None
            }
            Service::ReadStream => self.read_stream(call, at, stream)?,
            Service::StreamEnd => stream.has_ended.map(|has_ended| u64::from(has_ended).into()),
            _ => {
                self.system.streams.insert(at, Stream { has_ended: None, ..stream });
                None
            }
        })
    }

    fn open_stream(&mut self, call: &Call<'_>) -> Option<Value> {
        let name = self.text(call, 0)?;
        if !self.text(call, 1).is_some_and(|mode| mode.starts_with(b"r") && !mode.contains(&b'+')) {
            self.system.disown(name);
            return None;
        }
        let Some(buffer) = self.system.file(&name)? else {
            self.fail_with(call, ENOENT);
            return Some(0.into());
        };
        let number = self.system.open(Open::File { buffer, position: 0 }, true);
        Some(self.new_stream(number))
    }

    fn new_stream(&mut self, descriptor: u64) -> Value {
        let at = self.allocate(Contents::Unknown, None);
        let is_file =
            matches!(self.system.get(descriptor).map(|own| &own.open), Some(Open::File { .. }));
        self.system.streams.insert(at, Stream { descriptor, has_ended: is_file.then_some(false) });
        at.into()
    }

    fn read_stream(&mut self, call: &Call<'_>, at: Address, stream: Stream) -> Flow<Option<Value>> {
        let open = self.system.get(stream.descriptor).map(|descriptor| &descriptor.open);
        let (Some(&Open::File { buffer, position }), Some(_)) = (open, stream.has_ended) else {
            return Ok(None);
        };
        self.reach(call.pointer(3), Verb::Reads)?;
        let into = self.reach(call.pointer(0), Verb::Writes)?;
        let size = self.number_in(call, 1);
        let wanted = size.saturating_mul(self.number_in(call, 2));
        let length = self.copy_from_buffer(into, buffer, position, wanted);
        self.set_open(stream.descriptor, Open::File { buffer, position: position + length });
        let has_ended = Some(u64::from(length) < wanted);
        self.system.streams.insert(at, Stream { has_ended, ..stream });
        Ok(Some(u64::from(length).checked_div(size).unwrap_or(0).into()))
    }
}
