//! The streams of `stdio.h`, where they read a file that the program has written with `write`.
//!
//! Only `fread` is exact. Any other way to read or to move makes the stream give unknown bytes from then
//! on, and so does a file that has been written through a stream. Where those are the program's own, they are guesses.

use canary_models::{Contents, Service};

use super::library::Call;
use super::services::ENOENT;
use super::{Flow, Machine};
use crate::run::hazards::order::Medium;
use crate::run::inputs::Value;
use crate::run::memory::Address;
use crate::run::system::{Open, READABLE, Stream};
use crate::run::trace::Verb;

impl Machine<'_> {
    /// `None` where the model has to do.
    pub(super) fn use_stream(&mut self, service: Service, call: &Call<'_>) -> Flow<Option<Value>> {
        match service {
            Service::OpenStream => return Ok(self.open_stream(call)),
            Service::OwnStream => return Ok(Some(self.lost_stream())),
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
        let is_pipe = matches!(
            self.system.get(stream.descriptor).map(|own| &own.open),
            Some(Open::Pipe { .. })
        );
        if is_pipe && matches!(service, Service::ReadStream | Service::ScanStream) {
            if self.system.events(stream.descriptor) & READABLE == 0 {
                return Err(self.wait_for_system(None));
            }
            self.acquire_from(Medium::System);
        }
        self.guesses.has_lost_track = stream.is_own && service.receives();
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
        if self.system.is_disowned(&name) && self.system.file(&name).is_none() {
            return Some(self.lost_stream());
        }
        let Some(buffer) = self.system.file(&name)? else {
            self.fail_with(call, ENOENT);
            return Some(0.into());
        };
        let number = self.system.open(Open::File { buffer, position: 0 }, true);
        Some(self.new_stream(number))
    }

    /// One over bytes that the program has written, and that a run has not followed.
    fn lost_stream(&mut self) -> Value {
        let (at, descriptor) =
            (self.allocate(Contents::Unknown, None), self.system.open(Open::Outside, true));
        self.system.streams.insert(at, Stream { descriptor, has_ended: None, is_own: true });
        at.into()
    }

    fn new_stream(&mut self, descriptor: u64) -> Value {
        let at = self.allocate(Contents::Unknown, None);
        let open = self.system.get(descriptor).map(|own| &own.open);
        let has_ended = matches!(open, Some(Open::File { .. })).then_some(false);
        let is_own = matches!(open, Some(Open::File { .. } | Open::Pipe { .. }));
        self.system.streams.insert(at, Stream { descriptor, has_ended, is_own });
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
