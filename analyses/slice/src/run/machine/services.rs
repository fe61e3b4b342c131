//! The calls that ask the operating system for a service. The numbers are those of Linux on x86-64.

use canary_ir::{CompareOp, Operand, Type};
use canary_models::{Argument, Contents, Service};

use super::library::Call;
use super::{Flow, Machine, Stop};
use crate::run::hazards::order::Medium;
use crate::run::inputs::{Input, Trust, Value};
use crate::run::memory::{Address, Audience, Content, Extent};
use crate::run::scheduler::Status;
use crate::run::system::{Buffer, BufferId, Interest, Open, READABLE};
use crate::run::trace::Verb;

const O_CREAT: u64 = 0o100;
const O_TRUNC: u64 = 0o1000;
const O_APPEND: u64 = 0o2000;
pub const O_NONBLOCK: u64 = 0o4000;
const F_SETFL: u64 = 4;
const FIONBIO: u64 = 0x5421;
const EPOLL_CTL_DEL: u64 = 2;
pub const ENOENT: u32 = 2;
const EAGAIN: u32 = 11;
/// Where `struct stat` has the size of the file.
const ST_SIZE: u32 = 48;

impl Machine<'_> {
    /// `None` where the model has to do.
    pub(super) fn serve(&mut self, service: Service, call: &Call<'_>) -> Flow<Option<Value>> {
        use Service::*;
        if service.receives() && !matches!(service, ReadAt | ReadStream | ScanStream | StreamEnd) {
            self.acquire_from(Medium::System);
        }
        match service {
            CancelThread | CancelState | CancelType => self.use_cancellation(service, call),
            Suspend => {
                self.me.suspended = Some(self.note(Verb::Waits, canary_ir::Operand::Undefined));
                Ok(None)
            }
            Robust => self.set_robust(call).map(|()| None),
            Unmap => Ok(self.unmap(call.pointer(0), call.value(1))?.then(|| 0.into())),
            ReadLockKind => self.set_read_lock_kind(call).map(|()| None),
            Open | Access | Stat | Rename | Unlink | Map => self.use_file(service, call),
            MakeFolder => {
                let name = self.text(call, 0);
                name.iter().for_each(|name| self.system.disown(name.clone()));
                self.system.folders.extend(name);
                Ok(None)
            }
            OpenFolder => {
                let is_own =
                    self.text(call, 0).is_some_and(|name| self.system.folders.contains(&name));
                Ok(Some(
                    self.allocate(if is_own { Contents::Zero } else { Contents::Unknown }, None)
                        .into(),
                ))
            }
            ReadFolder => {
                let folder = self.reach(call.pointer(0), Verb::Reads)?;
                Ok(self.read(folder, Type::Int(8), call.pointer(0)).known().map(|_| 0.into()))
            }
            Bind | Connect | Listen | Accept | SocketName | Shutdown | AddressInfo => {
                self.use_socket(service, call)
            }
            OpenStream | AdoptStream | CloseStream | ReadStream | ScanStream | StreamEnd
            | MoveStream | OwnStream => self.use_stream(service, call),
            Exit => self.exit_with(call.value(0)).map(|()| None),
            Read | ReadAt => self.read_descriptor(call, service == ReadAt),
            Write | WriteAt => self.write_descriptor(call, service == WriteAt),
            Poll | Select | EpollWait => self.poll(service, call).map(Some),
            Signal | Sigaction => self.set_handler(service, call),
            Sigwait | Sigwaitinfo => self.wait_for_signal(service, call).map(Some),
            Sigsuspend => self.wait_for_handler(call).map(Some),
            SignalThread | SignalSelf | SignalProcess => self.send_own_signal(service, call),
            Environment => self.get_variable(call).map(Some),
            SetEnvironment | UnsetEnvironment => self.set_variable(service, call).map(|()| None),
            Move => {
                let length = call.value(2);
                self.copy(call.pointer(0), call.pointer(1), length).map(|()| None)
            }
            Fill => self.fill(call.pointer(0), Some(call.value(1)), call.value(2)).map(|()| None),
            SwapBytes => Ok(call
                .value(0)
                .known()
                .map(|number| (number.swap_bytes() >> (64 - call.ty.bits())).into())),
            Search => Ok(Some(self.search_text(call))),
            Await => {
                let word = self.load(call.pointer(0), Type::Int(32), canary_ir::Order::Plain)?;
                let is_same = self.inputs.compare(CompareOp::Eq, word, call.value(1), 32);
                match self.inputs.pin(is_same) {
                    0 => Ok(Some(1.into())),
                    _ => Err(Stop::Yields(Status::Resting(self.nap()))),
                }
            }
            _ => self.manage_descriptor(service, call),
        }
    }

    /// A variable that the program has not set may be there or not, and stays as it is.
    fn get_variable(&mut self, call: &Call<'_>) -> Flow<Value> {
        self.reach(call.pointer(0), Verb::Reads)?;
        let name = self.text(call, 0);
        if let Some(&known) = name.as_ref().and_then(|name| self.system.environment.get(name)) {
            return Ok(known);
        }
        let value = self.answer(call, |machine| {
            let is_set = machine.inputs.fresh(1, Input { trust: Trust::Usual, ..Input::default() });
            let text = machine.foreign_object(0);
            if let Some(taint) = call.model.source
                && machine.subject.follows_taint
            {
                let origin = machine.trace_taint(taint);
                machine.taint_result(text.into(), Type::Pointer, origin);
            }
            machine.inputs.select(is_set, text.into(), 0.into(), 64)
        });
        self.system.environment.extend(name.map(|name| (name, value)));
        Ok(value)
    }

    fn set_variable(&mut self, service: Service, call: &Call<'_>) -> Flow {
        let Some(name) = self.text(call, 0) else { return Ok(()) };
        let mut value = Value::default();
        if service == Service::SetEnvironment {
            let copy = self.foreign_object(0);
            if let Some(text) = self.text(call, 1) {
                self.write_text(copy, &text);
            }
            value = copy.into();
            if self.number_in(call, 2) == 0 {
                let old = self.get_variable(call)?;
                let is_set = self.inputs.compare(CompareOp::Ne, old, 0.into(), 64);
                value = self.inputs.select(is_set, old, value, 64);
            }
        }
        self.system.environment.insert(name, value);
        Ok(())
    }

    pub(super) fn number_in(&mut self, call: &Call<'_>, position: Argument) -> u64 {
        self.inputs.pin(call.value(position))
    }

    pub(super) fn fail_with(&mut self, call: &Call<'_>, errno: u32) -> Value {
        self.write(self.entries[self.me.id].1, 4, u64::from(errno).into());
        call.number(-1)
    }

    /// The outside world may refuse.
    pub(super) fn open_outside(&mut self, call: &Call<'_>, blocks: bool) -> Value {
        self.forget_errno();
        let fails = self.inputs.fresh(1, Input { trust: Trust::Usual, ..Input::default() });
        let number = self.system.open(Open::Outside, blocks);
        self.inputs.select(fails, call.number(-1), number.into(), call.ty.bits())
    }

    pub(super) fn new_buffer(&mut self) -> BufferId {
        let bytes = self.allocate(Contents::Zero, None);
        self.system.add_buffer(bytes)
    }

    /// All threads that wait for the system sleep at one address, and look again when it has changed.
    pub(super) fn system_address(&self) -> Address {
        self.entries[0].1.plus(8)
    }

    pub(super) fn wake_system(&mut self) {
        self.release_to(Medium::System);
        self.scheduler.wake(self.system_address());
        self.allow_switch();
    }

    pub(super) fn wait_for_system(&mut self, deadline: Option<u32>) -> Stop {
        self.forbid_stubs();
        Stop::Yields(Status::Blocked(self.system_address(), deadline))
    }

    pub(super) fn would_block(&mut self, call: &Call<'_>, number: u64) -> Flow<Option<Value>> {
        if self.system.get(number).is_some_and(|descriptor| descriptor.blocks) {
            return Err(self.wait_for_system(None));
        }
        self.allow_switch();
        Ok(Some(self.fail_with(call, EAGAIN)))
    }

    fn manage_descriptor(&mut self, service: Service, call: &Call<'_>) -> Flow<Option<Value>> {
        let blocks =
            |machine: &mut Self, position| machine.number_in(call, position) & O_NONBLOCK == 0;
        let number = match service {
            Service::Socket => {
                let blocks = blocks(self, 1);
                return Ok(Some(self.open_outside(call, blocks)));
            }
            Service::Epoll => self.system.open(Open::Epoll(Vec::new()), true),
            Service::Counter => {
                let (count, blocks) = (self.number_in(call, 0), blocks(self, 1));
                self.system.open(Open::Counter(count), blocks)
            }
            Service::Pipe | Service::SocketPair => {
                let is_pair = service == Service::SocketPair;
                let ends = self.reach(call.pointer(if is_pair { 3 } else { 0 }), Verb::Writes)?;
                let (forth, back, blocks) =
                    (Some(self.new_buffer()), is_pair.then(|| self.new_buffer()), blocks(self, 1));
                for (offset, from, to) in [(0, forth, back), (4, back, forth)] {
                    let number = self.system.open(Open::Pipe { from, to }, blocks);
                    self.write(ends.plus(offset), 4, number.into());
                }
                0
            }
            _ => return self.change_descriptor(service, call),
        };
        Ok(Some(number.into()))
    }

    fn change_descriptor(&mut self, service: Service, call: &Call<'_>) -> Flow<Option<Value>> {
        let [number, second, third] =
            [0, 1, 2].map(|position| self.inputs.current(call.value(position)));
        let Some(mut descriptor) = self.system.get(number).cloned() else { return Ok(None) };
        let mut result = None;
        match (service, &mut descriptor.open) {
            (Service::Close, _) => {
                self.system.close(number);
                self.wake_system();
            }
            (Service::Duplicate, open) => {
                result = Some(self.system.open(open.clone(), descriptor.blocks).into())
            }
            (Service::Control, _) if second == F_SETFL => {
                descriptor.blocks = third & O_NONBLOCK == 0
            }
            (Service::Control, _) if second == FIONBIO => descriptor.blocks = false,
            (Service::Seek, Open::File { buffer, position }) => {
                let bases = [0, *position, self.system.buffer(*buffer).length];
                *position =
                    bases[(third as usize).min(2)].wrapping_add(self.number_in(call, 1) as u32);
                result = Some(u64::from(*position).into());
            }
            (Service::StatDescriptor, &mut Open::File { buffer, .. }) => {
                result = Some(self.describe_file(call, buffer)?)
            }
            (Service::EpollControl, Open::Epoll(interests)) => {
                interests.retain(|interest| interest.descriptor != third);
                if second != EPOLL_CTL_DEL {
                    let (pointer, event) =
                        (call.pointer(3), self.reach(call.pointer(3), Verb::Reads)?);
                    let (events, data) = (
                        self.read(event, Type::Int(32), pointer),
                        self.read(event.plus(4), Type::Pointer, pointer),
                    );
                    interests.push(Interest {
                        descriptor: third,
                        events: self.inputs.pin(events) as u32,
                        data,
                    });
                }
                self.wake_system();
                result = Some(0.into());
            }
            _ => {}
        }
        if let Some(old) = self.system.get_mut(number) {
            *old = descriptor;
        }
        Ok(result)
    }

    fn describe_file(&mut self, call: &Call<'_>, file: BufferId) -> Flow<Value> {
        let (into, length) =
            (self.reach(call.pointer(1), Verb::Writes)?, self.system.buffer(file).length);
        self.fill_results(call)?;
        self.write(into.plus(ST_SIZE), 8, u64::from(length).into());
        Ok(0.into())
    }

    fn use_file(&mut self, service: Service, call: &Call<'_>) -> Flow<Option<Value>> {
        if service == Service::Map {
            let open = self
                .system
                .get(self.inputs.current(call.value(4)))
                .map(|descriptor| &descriptor.open);
            let new = match open {
                Some(&Open::File { buffer, .. }) => {
                    let (new, offset) =
                        (self.allocate(Contents::Zero, None), self.number_in(call, 5) as u32);
                    let (bytes, length) =
                        (self.system.buffer(buffer).bytes, self.system.buffer(buffer).length);
                    self.move_bytes(
                        new,
                        bytes.plus(offset),
                        length.saturating_sub(offset),
                        Operand::Undefined,
                    );
                    new
                }
                Some(_) => self.allocate(Contents::Unknown, None),
                None => self.allocate(Contents::Zero, None),
            };
            return Ok(Some(new.into()));
        }
        let (name, flags) = (self.text(call, 0), self.inputs.current(call.value(1)));
        let known = name.as_ref().and_then(|name| self.system.file(name));
        let result = match (service, name, known) {
            (Service::Open, Some(name), _)
                if flags & O_CREAT != 0 && (known.is_some() || flags & O_TRUNC != 0) =>
            {
                let buffer = match known.flatten() {
                    Some(buffer) if flags & O_TRUNC == 0 => buffer,
                    _ => self.new_buffer(),
                };
                self.system.files.insert(name, Some(buffer));
                self.open_file(buffer, flags)
            }
            (Service::Open, Some(name), _) if flags & O_CREAT != 0 => {
                self.system.disown(name);
                self.open_outside(call, true)
            }
            (Service::Open, _, None) => self.open_outside(call, true),
            (_, None, _) | (_, _, None) => return Ok(None),
            (_, _, Some(None)) => self.fail_with(call, ENOENT),
            (Service::Open, _, Some(Some(buffer))) => self.open_file(buffer, flags),
            (Service::Stat, _, Some(Some(buffer))) => self.describe_file(call, buffer)?,
            (Service::Access, ..) => 0.into(),
            (_, Some(name), Some(file)) => {
                let new_name = if service == Service::Rename { self.text(call, 1) } else { None };
                self.system.files.insert(name, None);
                self.system.files.extend(new_name.map(|name| (name, file)));
                0.into()
            }
        };
        Ok(Some(result))
    }

    fn open_file(&mut self, buffer: BufferId, flags: u64) -> Value {
        let position = if flags & O_APPEND == 0 { 0 } else { self.system.buffer(buffer).length };
        self.system.open(Open::File { buffer, position }, true).into()
    }

    fn read_descriptor(&mut self, call: &Call<'_>, is_at_offset: bool) -> Flow<Option<Value>> {
        let number = self.inputs.current(call.value(0));
        let Some(open) = self.system.get(number).map(|descriptor| descriptor.open.clone()) else {
            return Ok(None);
        };
        if matches!(
            open,
            Open::Outside | Open::Bound(_) | Open::Epoll(_) | Open::Pipe { from: None, .. }
        ) {
            return Ok(None);
        }
        if call.value(2).known() == Some(0) {
            return Ok(Some(0.into()));
        }
        let into = self.reach(call.pointer(1), Verb::Writes)?;
        if self.system.events(number) & READABLE == 0 {
            return self.would_block(call, number);
        }
        let (buffer, start) = match open {
            Open::File { buffer, .. } if is_at_offset => (buffer, self.number_in(call, 3) as u32),
            Open::File { buffer, position } => (buffer, position),
            Open::Pipe { from: Some(from), .. } => (from, self.system.buffer(from).taken),
            Open::Counter(count) => {
                self.write(into, 8, count.into());
                self.set_open(number, Open::Counter(0));
                return Ok(Some(8.into()));
            }
            _ => return Ok(None),
        };
        let wanted = self.number_in(call, 2);
        let length = self.copy_from_buffer(into, buffer, start, wanted);
        match open {
            Open::Pipe { .. } => {
                self.system.buffer(buffer).taken += length;
                self.me.receipts += 1;
                self.record(Verb::Calls, call.pointer(1));
            }
            _ if is_at_offset => {}
            _ => self.set_open(number, Open::File { buffer, position: start + length }),
        }
        Ok(Some(u64::from(length).into()))
    }

    /// Gives how many bytes there were, of those that are wanted.
    pub(super) fn copy_from_buffer(
        &mut self,
        into: Address,
        buffer: BufferId,
        start: u32,
        wanted: u64,
    ) -> u32 {
        let Buffer { bytes, length, .. } = *self.system.buffer(buffer);
        let length = wanted.min(length.saturating_sub(start).into()) as u32;
        self.move_bytes(into, bytes.plus(start), length, Operand::Undefined);
        length
    }

    pub(super) fn set_open(&mut self, number: u64, open: Open) {
        if let Some(descriptor) = self.system.get_mut(number) {
            descriptor.open = open;
        }
    }

    fn write_descriptor(&mut self, call: &Call<'_>, is_at_offset: bool) -> Flow<Option<Value>> {
        let number = self.inputs.current(call.value(0));
        let open = self.system.get(number).map(|descriptor| descriptor.open.clone());
        let Some(open) = open.filter(|open| !matches!(open, Open::Outside | Open::Bound(_))) else {
            return Ok(None);
        };
        if self.number_in(call, 2) == 0 {
            return Ok(Some(0.into()));
        }
        let from = self.reach(call.pointer(1), Verb::Reads)?;
        let (buffer, start) = match open {
            Open::File { buffer, .. } if is_at_offset => (buffer, self.number_in(call, 3) as u32),
            Open::File { buffer, position } => (buffer, position),
            Open::Pipe { to: Some(to), .. } => (to, self.system.buffer(to).length),
            Open::Counter(count) => {
                let added = self.read(from, Type::Int(64), call.pointer(1));
                let count = count.wrapping_add(self.inputs.pin(added));
                self.set_open(number, Open::Counter(count));
                self.wake_system();
                return Ok(Some(8.into()));
            }
            _ => return Ok(None),
        };
        let (length, bytes) =
            (self.number_in(call, 2).min(1 << 30) as u32, self.system.buffer(buffer).bytes);
        // What goes through a pipe may be a pointer for another thread.
        let carrier = &mut self.memory[bytes.object];
        (carrier.is_published, carrier.audience) =
            (matches!(open, Open::Pipe { .. }), Audience::ALL);
        self.move_bytes(bytes.plus(start), from, length, call.pointer(1));
        let (end, own) = (start.saturating_add(length), self.system.buffer(buffer));
        own.length = own.length.max(end);
        match open {
            Open::Pipe { .. } => {
                self.record(Verb::Calls, call.pointer(1));
                self.wake_system();
            }
            _ if is_at_offset => {}
            _ => self.set_open(number, Open::File { buffer, position: end }),
        }
        Ok(Some(u64::from(length).into()))
    }

    /// `errno` is the first word of the thread's handle.
    pub(super) fn forget_errno(&mut self) {
        let errno = self.entries[self.me.id].1;
        self.memory[errno.object].reset(Extent::of(Content::Unknown, Value::default(), self.now));
    }
}
