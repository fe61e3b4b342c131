//! The functions of `<string.h>` that a run works out, byte by byte.

use canary_ir::{CompareOp, Order, Type};
use canary_models::{Contents, Routine};
use canary_slice::formats;

use super::access::Pointer;
use super::library::Call;
use super::{Flow, Machine, Value};
use crate::fault::Verb;
use crate::memory::{UNKNOWN, address_of, offset_of};

/// How long a string from outside the program may be, where it is measured and where it is compared.
const LONGEST_UNKNOWN: u64 = 4;
const LONGEST_COMPARED: u64 = 64;

impl Pointer {
    pub(super) fn plus(self, bytes: u64) -> Self {
        Self {
            value: Value { bits: self.value.bits.wrapping_add(bytes), term: 0, ..self.value },
            ..self
        }
    }
}

impl Machine<'_, '_> {
    pub(super) fn string_routine(
        &mut self,
        routine: Routine,
        call: &Call<'_>,
    ) -> Flow<Option<Value>> {
        use Routine::*;
        let (first, second) = (call.pointer(0), call.pointer(1));
        let most = match routine {
            Strnlen | Strndup => self.length(call.value(1)),
            Strncmp | Memcmp | Strncpy | Memchr | Strncat | Strncasecmp => {
                self.length(call.value(2))
            }
            _ => u64::MAX,
        };
        Ok(Some(match routine {
            Strlen | Strnlen => self.string_length(first, most)?.into(),
            Strcmp | Strncmp | Memcmp => {
                Value::of(self.order_of(first, second, most, routine != Memcmp)?, call.ty)
            }
            Strcpy | Stpcpy | Strncpy | Strcat | Strncat => {
                let start = if let Strcat | Strncat = routine {
                    self.string_length(first, u64::MAX)?
                } else {
                    0
                };
                let (length, to) =
                    (self.string_length(second, most)?, self.fixed(first).plus(start));
                self.copy_checked(to, second, length)?;
                self.fill_checked(
                    to.plus(length),
                    Some(0.into()),
                    if routine == Strncpy { most - length } else { 1 },
                )?;
                first.plus(if routine == Stpcpy { length } else { 0 }).value
            }
            Strdup | Strndup => {
                let length = self.string_length(first, most)?;
                let copy = Pointer {
                    value: self.allocate(Some(length + 1), Contents::Zero)?.into(),
                    ..first
                };
                self.copy_checked(copy, first, length)?;
                copy.value
            }
            Strchr | Strrchr | Memchr => {
                let length =
                    if routine == Memchr { most } else { self.string_length(first, most)? + 1 };
                let wanted = self.resize(call.value(1), call.bits(1), 8, false);
                for step in 0..length {
                    let index = if routine == Strrchr { length - 1 - step } else { step };
                    let byte = self.byte(first, index, None)?;
                    if self.equals(byte, wanted, 8) {
                        return Ok(Some(first.plus(index).value));
                    }
                }
                0.into()
            }
            Strtok | StrtokR | Strsep => return self.token(routine, call),
            Strstr | Strpbrk | Strspn | Strcspn | Strcasecmp | Strncasecmp => {
                return self.text_routine(routine, call, most);
            }
            _ => return Ok(None),
        }))
    }

    /// These are worked out only on text that depends on no input.
    fn text_routine(
        &mut self,
        routine: Routine,
        call: &Call<'_>,
        most: u64,
    ) -> Flow<Option<Value>> {
        use Routine::*;
        let first = call.pointer(0);
        let Some((text, other)) = self.text(first, most)?.zip(self.text(call.pointer(1), most)?)
        else {
            return Ok(None);
        };
        let span = |is_in| text.iter().take_while(|byte| other.contains(byte) == is_in).count();
        let at =
            |found: Option<usize>| found.map_or(0.into(), |index| first.plus(index as u64).value);
        Ok(Some(match routine {
            Strstr => at((0..=text.len()).find(|&start| text[start..].starts_with(&other))),
            Strpbrk => at(Some(span(false)).filter(|&index| index < text.len())),
            Strspn | Strcspn => (span(routine == Strspn) as u64).into(),
            _ => Value::of(
                text.to_ascii_lowercase().cmp(&other.to_ascii_lowercase()) as i64,
                call.ty,
            ),
        }))
    }

    /// Each thread has its own place for `strtok`.
    fn token(&mut self, routine: Routine, call: &Call<'_>) -> Flow<Option<Value>> {
        let (key, is_plain) = (address_of(call.symbol), routine == Routine::Strsep);
        let place =
            (routine != Routine::Strtok).then(|| call.pointer(if is_plain { 0 } else { 2 }));
        let value = match place {
            _ if !is_plain && call.value(0).bits != 0 => call.value(0),
            Some(place) => self.fetch(place)?,
            None => self.me.locals.remove(&key).unwrap_or_default(),
        };
        if self.decide(value, 2) == 0 {
            return Ok(Some(0.into()));
        }
        let string = Pointer { value, ..call.pointer(0) };
        let Some((text, marks)) =
            self.text(string, u64::MAX)?.zip(self.text(call.pointer(1), u64::MAX)?)
        else {
            return Ok(None);
        };
        let (start, end) = formats::token(&text, &marks, is_plain);
        let mut next = Value::default();
        if end < text.len() {
            self.put(string.plus(end as u64), 1, 0.into())?;
            next = string.plus(end as u64 + 1).value;
        }
        match place {
            Some(place) => self.put(place, 8, next)?,
            None => _ = self.me.locals.insert(key, next),
        }
        Ok(Some(if start == end && !is_plain { 0.into() } else { string.plus(start as u64).value }))
    }

    pub(super) fn fetch(&mut self, at: Pointer) -> Flow<Value> {
        let address = self.check(at, 8, Verb::Reads, Order::Plain)?;
        self.read(address, Type::Pointer)
    }

    pub(super) fn fixed(&mut self, at: Pointer) -> Pointer {
        self.resolve(at, 1);
        at
    }

    /// Text that nothing has read yet ends at `longest`, or with its object.
    pub(super) fn byte(
        &mut self,
        string: Pointer,
        index: u64,
        longest: Option<u64>,
    ) -> Flow<Value> {
        let at = if index == 0 { string } else { string.plus(index) };
        let address = self.check(at, 1, Verb::Reads, Order::Plain)?;
        let (object, offset) = (self.state.memory.get(address), offset_of(address));
        let is_last = offset + 1 == object.size() && object.grows.is_none();
        if longest.is_some_and(|longest| index >= longest || is_last)
            && object.tag(offset as usize) == UNKNOWN
        {
            self.state.made_up.lean_on_call(object.maker);
            self.write(address, 1, 0.into());
        }
        self.state.steps += 1;
        self.read(address, Type::Int(8))
    }

    pub(super) fn string_length(&mut self, string: Pointer, most: u64) -> Flow<u64> {
        for index in 0..most {
            let byte = self.byte(string, index, Some(LONGEST_UNKNOWN))?;
            if self.equals(byte, 0.into(), 8) {
                return Ok(index);
            }
        }
        Ok(most)
    }

    fn order_of(&mut self, left: Pointer, right: Pointer, most: u64, is_text: bool) -> Flow<i64> {
        for index in 0..most {
            let (a, b) = (
                self.byte(left, index, is_text.then_some(LONGEST_COMPARED))?,
                self.byte(right, index, is_text.then_some(LONGEST_COMPARED))?,
            );
            if !self.equals(a, b, 8) {
                let is_less = self.compare(CompareOp::ULt, a, b, 8);
                return Ok(if self.holds(is_less) { -1 } else { 1 });
            }
            if is_text && self.equals(a, 0.into(), 8) {
                break;
            }
        }
        Ok(0)
    }

    /// `None` if it has a byte from outside the program. A replay has to tell that as the search did.
    pub(super) fn text(&mut self, string: Pointer, most: u64) -> Flow<Option<Vec<u8>>> {
        let mut text = Vec::new();
        for index in 0..most {
            let address = self.check(
                if index == 0 { string } else { string.plus(index) },
                1,
                Verb::Reads,
                Order::Plain,
            )?;
            if self.state.memory.get(address).tag(offset_of(address) as usize) == UNKNOWN {
                return Ok(None);
            }
            let byte = self.read(address, Type::Int(8))?;
            match self.decide(byte, 2) as u8 {
                0 => break,
                byte => text.push(byte),
            }
        }
        Ok(Some(text))
    }
}
