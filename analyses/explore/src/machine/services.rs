//! The few services of the system that the executor knows. A fault after one that it would have to
//! make up, such as a read of the program's own pipe, is not confirmed.

use canary_ir::{CompareOp, Type};
use canary_models::{Contents, Service};
use canary_slice::formats;

use super::access::Pointer;
use super::library::Call;
use super::{Flow, Machine, Value};

impl Machine<'_, '_> {
    /// `None` leaves the call to its model.
    pub(super) fn serve(&mut self, service: Service, call: &Call<'_>) -> Flow<Option<Value>> {
        use Service::*;
        let (first, second) = (call.pointer(0), call.pointer(1));
        match service {
            Exit => self.run_exit_handler()?,
            Unmap => {
                let length = self.length(second.value);
                self.unmap(first, length);
                return Ok(Some(0.into()));
            }
            Environment => return self.get_variable(call).map(Some),
            SetEnvironment | UnsetEnvironment => self.set_variable(service, call)?,
            Move => {
                let length = self.length(call.value(2));
                self.copy_checked(first, second, length)?;
            }
            Fill => {
                let length = self.length(call.value(2));
                self.fill_checked(first, Some(second.value), length)?;
            }
            Search => return self.search_text(call).map(Some),
            SwapBytes if !first.value.is_symbolic() => {
                return Ok(Some((first.value.bits.swap_bytes() >> (64 - call.ty.bits())).into()));
            }
            Robust | SignalThread | SignalSelf | SignalProcess => self.doubt(call),
            _ if service.receives() && self.image.code.has_channels => self.doubt(call),
            _ => {}
        }
        Ok(None)
    }

    fn doubt(&mut self, call: &Call<'_>) {
        self.state.made_up.lean_on_call(call.symbol);
    }

    /// A variable that the program has not set may be there or not, and stays as it is.
    fn get_variable(&mut self, call: &Call<'_>) -> Flow<Value> {
        let (name, value) = (self.text(call.pointer(0), u64::MAX)?, self.unknown(Type::Pointer)?);
        Ok(name.map_or(value, |name| *self.state.environment.entry(name).or_insert(value)))
    }

    fn set_variable(&mut self, service: Service, call: &Call<'_>) -> Flow {
        let Some(name) = self.text(call.pointer(0), u64::MAX)? else {
            self.doubt(call);
            return Ok(());
        };
        let mut value = Value::default();
        if service == Service::SetEnvironment {
            let length = self.string_length(call.pointer(1), u64::MAX)?;
            value = self.allocate(Some(length + 1), Contents::Zero)?.into();
            self.copy_checked(Pointer { value, ..call.pointer(1) }, call.pointer(1), length)?;
            if self.equals(call.value(2), 0.into(), 32) {
                let old = self.get_variable(call)?;
                let is_set = self.compare(CompareOp::Ne, old, 0.into(), 64);
                value = if self.holds(is_set) { old } else { value };
            }
        }
        self.add_to_hash(crate::hash_of([value.identity()]));
        self.state.environment.insert(name, value);
        Ok(())
    }

    /// The members of `std::string` that find characters.
    fn search_text(&mut self, call: &Call<'_>) -> Flow<Value> {
        let [length, count, from, how] =
            [1, 3, 4, 5].map(|position| self.length(call.value(position)));
        let (text, wanted) =
            (self.bytes(call.pointer(0), length)?, self.bytes(call.pointer(2), count)?);
        Ok(formats::search(&text, &wanted, from, how).map_or(u64::MAX, |at| at as u64).into())
    }

    fn bytes(&mut self, start: Pointer, count: u64) -> Flow<Vec<u8>> {
        let byte = |index| self.byte(start, index, None).map(|byte| self.decide(byte, 2) as u8);
        (0..count).map(byte).collect()
    }
}
