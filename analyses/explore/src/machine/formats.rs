//! `sprintf`, `sscanf` and `strtol`, on text that depends on no input.

use canary_ir::{Order, Type};
use canary_models::{Argument, Routine};
use canary_solve::sign_extend;

use super::access::Pointer;
use super::inputs::truncated;
use super::library::Call;
use super::{Flow, Machine, Value};
use crate::fault::Verb;

const WIDEST_FIELD: usize = 4096;

/// One conversion of a format, from after its `%`.
struct Conversion<'a> {
    flags: &'a [u8],
    width: usize,
    /// Of the integer.
    bits: u8,
    kind: u8,
}

impl<'a> Conversion<'a> {
    /// Takes it from the start of `rest`.
    fn take(rest: &mut &'a [u8]) -> Option<Self> {
        let mut all_of = |bytes: &[u8]| {
            let taken;
            (taken, *rest) =
                rest.split_at(rest.iter().take_while(|byte| bytes.contains(byte)).count());
            taken
        };
        let (flags, width) = (all_of(b"0-"), parse(all_of(b"0123456789"), 10).0 as usize);
        let bits = match all_of(b"hljzt") {
            b"" => 32,
            b"h" => 16,
            b"hh" => 8,
            _ => 64,
        };
        let kind = *rest.split_off_first()?;
        (width <= WIDEST_FIELD).then_some(Self { flags, width, bits, kind })
    }

    fn number(&self, number: u64) -> Option<Vec<u8>> {
        let number = truncated(number, self.bits);
        Some(match self.kind {
            b'u' => number.to_string().into_bytes(),
            b'x' => format!("{number:x}").into_bytes(),
            b'X' => format!("{number:X}").into_bytes(),
            b'c' => vec![number as u8],
            b'd' | b'i' => sign_extend(number, self.bits).to_string().into_bytes(),
            _ => return None,
        })
    }

    fn pad(&self, mut field: Vec<u8>) -> Vec<u8> {
        let (at, byte) = match (self.flags.contains(&b'-'), self.flags.contains(&b'0')) {
            (true, _) => (field.len(), b' '),
            (_, true) => (usize::from(field.starts_with(b"-")), b'0'),
            _ => (0, b' '),
        };
        field.splice(at..at, vec![byte; self.width.saturating_sub(field.len())]);
        field
    }
}

impl Machine<'_, '_> {
    pub(super) fn print(&mut self, routine: Routine, call: &Call<'_>) -> Flow<Option<Value>> {
        let is_bounded = matches!(routine, Routine::Snprintf | Routine::Vsnprintf);
        let (most, position) =
            if is_bounded { (self.length(call.value(1)), 2) } else { (u64::MAX, 1) };
        // In a `va_list` of a run, the second word points at the arguments.
        let list = match routine {
            Routine::Vsprintf | Routine::Vsnprintf => {
                let list = call.pointer(position + 1);
                Some(Pointer { value: self.fetch(list.plus(8))?, ..list })
            }
            _ => None,
        };
        let Some(text) = self.format(call, position, list)? else { return Ok(None) };
        if most > 0 {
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
            let conversion =
                Conversion::take(&mut rest).filter(|each| b"sdiuxXc".contains(&each.kind));
            let Some(conversion) = conversion else { return Ok(self.guess(call)) };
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
                _ => conversion.number(self.decide(argument.value, 2)),
            };
            let Some(field) = field else { return Ok(None) };
            text.extend(conversion.pad(field));
        }
        Ok(Some(text))
    }

    /// Knows integers, characters and words.
    pub(super) fn scan(&mut self, call: &Call<'_>) -> Flow<Option<Value>> {
        let Some((text, format)) =
            self.text(call.pointer(0), u64::MAX)?.zip(self.text(call.pointer(1), u64::MAX)?)
        else {
            return Ok(None);
        };
        let (mut text, mut rest, mut count) = (&text[..], &format[..], 0u8);
        while let Some(&byte) = rest.split_off_first() {
            if byte.is_ascii_whitespace() {
                text = text.trim_ascii_start();
                continue;
            }
            if byte != b'%' {
                let Some(after) = text.strip_prefix(&[byte]) else { break };
                text = after;
                continue;
            }
            let conversion = Conversion::take(&mut rest).filter(|each| {
                b"sdiux".contains(&each.kind) || (each.kind, each.width) == (b'c', 0)
            });
            let Some(conversion) = conversion else { return Ok(self.guess(call)) };
            text = if conversion.kind == b'c' { text } else { text.trim_ascii_start() };
            match self.scan_field(&conversion, text, call.pointer(count.saturating_add(2)))? {
                0 => break,
                length => (text, count) = (&text[length..], count.saturating_add(1)),
            }
        }
        let has_ended = count == 0 && text.is_empty() && format.contains(&b'%');
        Ok(Some(Value::of(if has_ended { -1 } else { count.into() }, Type::Int(32))))
    }

    /// Gives how much of the text it has taken.
    fn scan_field(&mut self, conversion: &Conversion<'_>, text: &[u8], to: Pointer) -> Flow<usize> {
        let text = text.get(..conversion.width).filter(|_| conversion.width > 0).unwrap_or(text);
        let ((number, length), bits) = match (conversion.kind, text.first()) {
            (_, None) => return Ok(0),
            (b's', _) => {
                let length = text.iter().take_while(|byte| !byte.is_ascii_whitespace()).count();
                return self.put_text(to, &text[..length]).map(|()| length);
            }
            (b'c', Some(&first)) => ((first.into(), 1), 8),
            (b'i', _) => (parse(text, 0), conversion.bits),
            (b'x', _) => (parse(text, 16), conversion.bits),
            _ => (parse(text, 10), conversion.bits),
        };
        if length > 0 {
            self.put(to, u64::from(bits / 8), Value::of(number, Type::Int(bits)))?;
        }
        Ok(length)
    }

    pub(super) fn read_number(&mut self, routine: Routine, call: &Call<'_>) -> Flow<Option<Value>> {
        let first = call.pointer(0);
        let Some(text) = self.text(first, u64::MAX)? else { return Ok(None) };
        let (number, length) =
            parse(&text, if routine == Routine::Atoi { 10 } else { call.value(2).bits });
        if routine == Routine::Strtol && call.value(1).bits != 0 {
            self.put(call.pointer(1), 8, first.plus(length as u64).value)?;
        }
        Ok(Some(Value::of(number, call.ty)))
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
