//! `sprintf`, `sscanf` and `strtol`, on text that depends on no input.

use canary_ir::{Order, Type};
use canary_models::{Argument, Contents, Routine};
use canary_slice::formats::{self, Conversion, Field, Precision};

use super::access::Pointer;

use super::library::Call;
use super::{Flow, Machine, Value};
use crate::fault::Verb;

impl Machine<'_, '_> {
    pub(super) fn print(&mut self, routine: Routine, call: &Call<'_>) -> Flow<Option<Value>> {
        let is_bounded = matches!(routine, Routine::Snprintf | Routine::Vsnprintf);
        let most = if is_bounded { self.length(call.value(1)) } else { u64::MAX };
        let (position, is_listed) = routine.format(call.model);
        // In a `va_list` of a run, the second word points at the arguments.
        let list = call.pointer(position + 1);
        let list = is_listed
            .then(|| self.fetch(list.plus(8)))
            .transpose()?
            .map(|value| Pointer { value, ..list });
        let Some(text) = self.format(call, position, list)? else { return Ok(None) };
        if matches!(routine, Routine::Asprintf | Routine::Vasprintf) {
            let value = self.allocate(Some(text.len() as u64 + 1), Contents::Zero)?.into();
            self.put_text(Pointer { value, ..call.pointer(0) }, &text)?;
            self.put(call.pointer(0), 8, value)?;
        } else if most > 0 {
            self.put_text(call.pointer(0), &text[..text.len().min((most - 1) as usize)])?;
        }
        Ok(Some((text.len() as u64).into()))
    }

    fn put_text(&mut self, at: Pointer, text: &[u8]) -> Flow {
        let address = self.check(at, text.len() as u64 + 1, Verb::Writes, Order::Plain)?;
        self.write_bytes(address, &[text, &[0]].concat(), &[]);
        Ok(())
    }

    /// Knows integers, characters and strings, with a width.
    fn format(
        &mut self,
        call: &Call<'_>,
        position: Argument,
        list: Option<Pointer>,
    ) -> Flow<Option<Vec<u8>>> {
        let Some(format) = self.text(call.pointer(position), u64::MAX)? else { return Ok(None) };
        let (mut text, mut rest, mut taken) = (Vec::new(), &format[..], 0u8);
        while let Some(&byte) = rest.split_off_first() {
            if byte != b'%' || rest.starts_with(b"%") {
                text.push(byte);
                rest = &rest[usize::from(byte == b'%')..];
                continue;
            }
            let conversion = Conversion::take(&mut rest).filter(|each| {
                b"sdiuxXc".contains(&each.kind) && each.precision == Precision::None
            });
            let Some(conversion) = conversion else { return Ok(None) };
            let argument = match list {
                Some(list) => {
                    Pointer { value: self.fetch(list.plus(8 * u64::from(taken)))?, ..list }
                }
                None => call.pointer(taken.saturating_add(position + 1)),
            };
            taken = taken.saturating_add(1);
            let field = match conversion.kind {
                b's' if argument.value.bits == 0 => Some(b"(null)".to_vec()),
                b's' => self.text(argument, u64::MAX)?,
                _ => conversion.print(self.decide(argument.value, 2)),
            };
            let Some(field) = field else { return Ok(None) };
            text.extend(conversion.pad(field));
        }
        Ok(Some(text))
    }

    pub(super) fn scan(&mut self, call: &Call<'_>) -> Flow<Option<Value>> {
        let Some((text, format)) =
            self.text(call.pointer(0), u64::MAX)?.zip(self.text(call.pointer(1), u64::MAX)?)
        else {
            return Ok(None);
        };
        let Some((count, fields)) = formats::scan(&text, &format) else {
            return Ok(None);
        };
        for (field, position) in fields.into_iter().zip(2..) {
            match field {
                Field::Text(text) => self.put_text(call.pointer(position), text)?,
                Field::Number { value, bits } => self.put(
                    call.pointer(position),
                    u64::from(bits / 8),
                    Value::of(value, Type::Int(bits)),
                )?,
            }
        }
        Ok(Some(Value::of(count, Type::Int(32))))
    }

    pub(super) fn read_number(&mut self, routine: Routine, call: &Call<'_>) -> Flow<Option<Value>> {
        let first = call.pointer(0);
        let Some(text) = self.text(first, u64::MAX)? else { return Ok(None) };
        let base = if routine == Routine::Atoi { 10 } else { call.value(2).bits };
        let Some((number, length)) = formats::exact_number(&text, base) else { return Ok(None) };
        if routine == Routine::Strtol && call.value(1).bits != 0 {
            self.put(call.pointer(1), 8, first.plus(length as u64).value)?;
        }
        Ok(Some(Value::of(number, call.ty)))
    }
}
