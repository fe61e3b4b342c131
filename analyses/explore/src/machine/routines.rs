//! The functions of the C library that a run works out, strings above all.

use canary_ir::{BinaryOp, CompareOp, Order, Type};
use canary_models::{Argument, Contents, Routine};
use canary_solve::sign_extend;

use super::access::Pointer;
use super::library::Call;
use super::{Flow, Machine, Stop, Value};
use crate::fault::{Cut, Verb};
use crate::memory::{UNKNOWN, handle_of, offset_of};

/// How long a string from outside the program may be, where it is measured and where it is compared.
const LONGEST_UNKNOWN: u64 = 4;
const LONGEST_COMPARED: u64 = 64;
const WIDEST_FIELD: usize = 4096;

impl Pointer {
    fn plus(self, bytes: u64) -> Self {
        Self {
            value: Value { bits: self.value.bits.wrapping_add(bytes), term: 0, ..self.value },
            ..self
        }
    }
}

impl Machine<'_, '_> {
    /// `None` leaves the call to its model.
    pub(super) fn routine(&mut self, routine: Routine, call: &Call<'_>) -> Flow<Option<Value>> {
        use Routine::*;
        let (first, bits) = (call.value(0), call.ty.bits().max(1));
        let float = |position| f64::from_bits(call.value(position).bits);
        let is_plain = !call.values.iter().any(|value| value.is_symbolic());
        let of_floats = |result: f64| is_plain.then(|| result.to_bits().into());
        Ok(match routine {
            Tolower | Toupper if first.is_symbolic() || first.bits > 127 => None,
            Tolower => Some(u64::from((first.bits as u8).to_ascii_lowercase()).into()),
            Toupper => Some(u64::from((first.bits as u8).to_ascii_uppercase()).into()),
            Abs => {
                let is_negative = self.compare(CompareOp::SLt, first, 0.into(), bits);
                let negated = self.binary(BinaryOp::Sub, 0.into(), first, bits);
                Some(self.select(is_negative, negated, first, bits))
            }
            Qsort => self.sort(call).map(|()| Some(0.into()))?,
            Sqrt => of_floats(float(0).sqrt()),
            Pow => of_floats(float(0).powf(float(1))),
            Log => of_floats(float(0).ln()),
            Log2 => of_floats(float(0).log2()),
            Log10 => of_floats(float(0).log10()),
            Exp => of_floats(float(0).exp()),
            ObjectSize => {
                Some(self.state.memory.find(first.bits).map_or(0, |object| object.size()).into())
            }
            ErrnoLocation => Some(self.errno().into()),
            OwnHandle => Some(handle_of(self.me.id).into()),
            Equal => {
                let is_equal = self.compare(CompareOp::Eq, first, call.value(1), 64);
                Some(self.resize(is_equal, 1, bits, false))
            }
            Yield => Some(0.into()),
            Fail => {
                if !self.image.is_in_library(self.site()) {
                    self.fail_assertion();
                }
                return if call.model.does.is_some() { Ok(None) } else { self.give_up() };
            }
            Assume if self.equals(first, 0.into(), call.bits(0)) => return self.give_up(),
            Assume => Some(0.into()),
            Unsupported => return Err(Cut::Unsupported.into()),
            _ => return self.string_routine(routine, call),
        })
    }

    /// One step of a sort by insertion. The call is run again each time that the comparison has returned.
    fn sort(&mut self, call: &Call<'_>) -> Flow {
        let (array, count, size) =
            (self.fixed(call.pointer(0)), self.length(call.value(1)), self.length(call.value(2)));
        let (element, depth) =
            (|index: u64| array.plus(index.wrapping_mul(size)), self.me.frames.len());
        let (mut sorted, mut at) = (1, 1);
        if let Some((_, done, last)) = self.me.sorts.pop_if(|sort| sort.0 == depth) {
            let is_greater = self.compare(CompareOp::SLt, 0.into(), call.returned, 32);
            let is_moved = self.holds(is_greater);
            if is_moved {
                self.swap(element(last - 1), element(last), size)?;
            }
            (sorted, at) =
                if is_moved && last > 1 { (done, last - 1) } else { (done + 1, done + 1) };
        }
        if sorted >= count {
            return Ok(());
        }
        let comparison = self.function_at(call.pointer(3).operand)?;
        let body = self.image.code.body(comparison).ok_or(Cut::Unsupported)?;
        self.me.sorts.push((depth, sorted, at));
        self.enter(comparison, body, &[element(at - 1).value, element(at).value], true)
            .and(Err(Stop::Moved))
    }

    /// It lies in the thread's handle, and is any number after a call that may have failed.
    fn errno(&mut self) -> u64 {
        let address = handle_of(self.me.id);
        if std::mem::take(&mut self.me.has_stale_errno) {
            self.write_bytes(address, &[0; 4], &[UNKNOWN; 4]);
        }
        address
    }

    fn string_routine(&mut self, routine: Routine, call: &Call<'_>) -> Flow<Option<Value>> {
        use Routine::*;
        let (first, second) = (call.pointer(0), call.pointer(1));
        let most = match routine {
            Strnlen | Strndup | Snprintf => self.length(call.value(1)),
            Strncmp | Memcmp | Strncpy | Memchr => self.length(call.value(2)),
            _ => u64::MAX,
        };
        Ok(Some(match routine {
            Strlen | Strnlen => self.string_length(first, most)?.into(),
            Strcmp | Strncmp | Memcmp => {
                Value::of(self.order_of(first, second, most, routine != Memcmp)?, call.ty)
            }
            Strcpy | Stpcpy | Strncpy | Strcat => {
                let start = if routine == Strcat { self.string_length(first, most)? } else { 0 };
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
            _ => return self.text_routine(routine, call, most),
        }))
    }

    /// These are worked out only on text that depends on no input.
    fn text_routine(
        &mut self,
        routine: Routine,
        call: &Call<'_>,
        most: u64,
    ) -> Flow<Option<Value>> {
        let first = call.pointer(0);
        if let Routine::Sprintf | Routine::Snprintf = routine {
            let Some(text) = self.format(call, if routine == Routine::Sprintf { 1 } else { 2 })?
            else {
                return Ok(None);
            };
            if most > 0 {
                let kept = [&text[..text.len().min((most - 1) as usize)], &[0]].concat();
                let address = self.check(first, kept.len() as u64, Verb::Writes, Order::Plain)?;
                self.write_bytes(address, &kept, &[]);
            }
            return Ok(Some((text.len() as u64).into()));
        }
        let Some(text) = self.text(first, u64::MAX)? else { return Ok(None) };
        if routine == Routine::Strstr {
            let Some(part) = self.text(call.pointer(1), u64::MAX)? else { return Ok(None) };
            let found = (0..=text.len()).find(|&start| text[start..].starts_with(&part));
            return Ok(Some(found.map_or(0.into(), |start| first.plus(start as u64).value)));
        }
        let (number, length) =
            parse(&text, if routine == Routine::Atoi { 10 } else { call.value(2).bits });
        if routine == Routine::Strtol && call.value(1).bits != 0 {
            self.put(call.pointer(1), 8, first.plus(length as u64).value)?;
        }
        Ok(Some(Value::of(number, call.ty)))
    }

    fn fixed(&mut self, at: Pointer) -> Pointer {
        self.resolve(at, 1);
        at
    }

    /// Text that nothing has read yet ends at `longest`, or with its object.
    fn byte(&mut self, string: Pointer, index: u64, longest: Option<u64>) -> Flow<Value> {
        let at = if index == 0 { string } else { string.plus(index) };
        let address = self.check(at, 1, Verb::Reads, Order::Plain)?;
        let (object, offset) = (self.state.memory.get(address), offset_of(address));
        let is_last = offset + 1 == object.size() && object.grows.is_none();
        if longest.is_some_and(|longest| index >= longest || is_last)
            && object.tag(offset as usize) == UNKNOWN
        {
            self.write(address, 1, 0.into());
        }
        self.state.steps += 1;
        self.read(address, Type::Int(8))
    }

    fn string_length(&mut self, string: Pointer, most: u64) -> Flow<u64> {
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
    fn text(&mut self, string: Pointer, most: u64) -> Flow<Option<Vec<u8>>> {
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

    /// Knows integers, characters and strings, with a width.
    fn format(&mut self, call: &Call<'_>, mut position: Argument) -> Flow<Option<Vec<u8>>> {
        let Some(format) = self.text(call.pointer(position), u64::MAX)? else { return Ok(None) };
        let (mut text, mut rest) = (Vec::new(), &format[..]);
        while let Some(start) = rest.iter().position(|&byte| byte == b'%') {
            text.extend(&rest[..start]);
            rest = &rest[start + 1..];
            let digits = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
            let (width, pad) = (
                parse(&rest[..digits], 10).0 as usize,
                if rest.starts_with(b"0") { b'0' } else { b' ' },
            );
            let end =
                digits + rest[digits..].iter().take_while(|byte| b"ljzt".contains(byte)).count();
            position = position.saturating_add((rest.get(end) != Some(&b'%')).into());
            let field = match rest.get(end) {
                Some(b'%') => Some(b"%".to_vec()),
                Some(b's') if call.value(position).bits != 0 => {
                    self.text(call.pointer(position), u64::MAX)?
                }
                Some(&kind @ (b'd' | b'i' | b'u' | b'x' | b'c')) => {
                    let number = self.decide(call.value(position), 2);
                    Some(match kind {
                        b'u' => number.to_string().into_bytes(),
                        b'x' => format!("{number:x}").into_bytes(),
                        b'c' => vec![number as u8],
                        _ => sign_extend(number, call.bits(position)).to_string().into_bytes(),
                    })
                }
                _ => None,
            };
            let Some(field) = field.filter(|_| width <= WIDEST_FIELD) else { return Ok(None) };
            text.extend(std::iter::repeat_n(pad, width.saturating_sub(field.len())).chain(field));
            rest = &rest[end + 1..];
        }
        text.extend(rest);
        Ok(Some(text))
    }
}

/// As `strtol` does, but for overflow. Also gives how much of the text is the number.
fn parse(text: &[u8], base: u64) -> (i64, usize) {
    let rest = text.trim_ascii_start();
    let (is_negative, rest) = (
        rest.starts_with(b"-"),
        rest.strip_prefix(b"-").or(rest.strip_prefix(b"+")).unwrap_or(rest),
    );
    let (base, rest) = match (base, rest) {
        (0 | 16, [b'0', b'x' | b'X', rest @ ..]) => (16, rest),
        (0, [b'0', ..]) => (8, rest),
        (2..=36, _) => (base as u32, rest),
        _ => (10, rest),
    };
    let digits = Vec::from_iter(rest.iter().map_while(|&byte| char::from(byte).to_digit(base)));
    let number = digits
        .iter()
        .fold(0i64, |all, &digit| all.wrapping_mul(base.into()).wrapping_add(digit.into()));
    let length = if digits.is_empty() { 0 } else { text.len() - rest.len() + digits.len() };
    (if is_negative { number.wrapping_neg() } else { number }, length)
}
