//! The formats of `printf` and `scanf`, and numbers as `strtol` and `strtod` read them, on text that is known.

use canary_solve::sign_extend;

const WIDEST_FIELD: usize = 4096;

/// One conversion of a format, from after its `%`.
pub struct Conversion<'a> {
    flags: &'a [u8],
    width: usize,
    pub precision: Precision,
    /// Of the integer.
    bits: u8,
    pub kind: u8,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Precision {
    None,
    Of(u64),
    /// `%.*s` takes it from an argument of its own.
    Argument,
}

/// What `sscanf` stores through one of its pointers.
#[derive(Debug, PartialEq, Eq)]
pub enum Field<'a> {
    Number { value: i64, bits: u8 },
    Text(&'a [u8]),
}

impl<'a> Conversion<'a> {
    /// Takes it from the start of `rest`.
    pub fn take(rest: &mut &'a [u8]) -> Option<Self> {
        const DIGITS: &[u8] = b"0123456789";
        let mut all_of = |bytes: &[u8]| {
            let taken;
            (taken, *rest) =
                rest.split_at(rest.iter().take_while(|byte| bytes.contains(byte)).count());
            taken
        };
        let (flags, width) = (all_of(b"0-"), number(all_of(DIGITS), 10).0 as usize);
        let precision = match all_of(b".") {
            b"" => Precision::None,
            _ if all_of(b"*") == b"*" => Precision::Argument,
            _ => Precision::Of(number(all_of(DIGITS), 10).0.cast_unsigned()),
        };
        let bits = match all_of(b"hljzt") {
            b"" => 32,
            b"h" => 16,
            b"hh" => 8,
            _ => 64,
        };
        let kind = *rest.split_off_first()?;
        (width <= WIDEST_FIELD).then_some(Self { flags, width, precision, bits, kind })
    }

    /// `None` unless it prints an integer, a character, an address or a `double` without an exponent.
    pub fn print(&self, word: u64) -> Option<Vec<u8>> {
        let precision = match self.precision {
            Precision::None => None,
            Precision::Of(digits) if digits <= WIDEST_FIELD as u64 => Some(digits as usize),
            _ => return None,
        };
        let (number, digits) = (word & (u64::MAX >> (64 - self.bits)), precision.unwrap_or(1));
        let (signed, float) = (sign_extend(number, self.bits), f64::from_bits(word));
        let text = match self.kind {
            b'c' => return Some(vec![number as u8]),
            b'f' if float.is_finite() => format!("{float:.*}", precision.unwrap_or(6)),
            b'p' if word != 0 => format!("{word:#x}"),
            b'u' | b'o' | b'x' | b'X' | b'd' | b'i' if number == 0 => "0".repeat(digits),
            b'u' => format!("{number:0digits$}"),
            b'o' => format!("{number:0digits$o}"),
            b'x' => format!("{number:0digits$x}"),
            b'X' => format!("{number:0digits$X}"),
            b'd' | b'i' => format!("{signed:0width$}", width = digits + usize::from(signed < 0)),
            _ => return None,
        };
        Some(text.into_bytes())
    }

    pub fn pad(&self, mut field: Vec<u8>) -> Vec<u8> {
        let (at, byte) = match (self.flags.contains(&b'-'), self.flags.contains(&b'0')) {
            (true, _) => (field.len(), b' '),
            (_, true) => (usize::from(field.starts_with(b"-")), b'0'),
            _ => (0, b' '),
        };
        field.splice(at..at, vec![byte; self.width.saturating_sub(field.len())]);
        field
    }

    /// The field at the start of the text, and its length, which is zero if it does not match.
    fn scan<'t>(&self, text: &'t [u8], format: &mut &[u8]) -> Option<(Field<'t>, usize)> {
        let text = if self.width > 0 { &text[..self.width.min(text.len())] } else { text };
        let word = |is_in: &dyn Fn(u8) -> bool| {
            let length = text.iter().take_while(|&&byte| is_in(byte)).count();
            (Field::Text(&text[..length]), length)
        };
        let ((value, length), bits) = match self.kind {
            b's' => return Some(word(&|byte| !byte.is_ascii_whitespace())),
            b'[' => {
                let is_negated = format.starts_with(b"^");
                let set = &format[usize::from(is_negated)..];
                let (set, rest) =
                    set.split_at(1 + set.iter().skip(1).position(|&byte| byte == b']')?);
                *format = &rest[1..];
                return Some(word(&|byte| is_in_set(set, byte) != is_negated));
            }
            b'c' if self.width == 0 => (text.first().map_or((0, 0), |&first| (first.into(), 1)), 8),
            b'i' => (number(text, 0), self.bits),
            b'x' => (number(text, 16), self.bits),
            b'd' | b'u' => (number(text, 10), self.bits),
            _ => return None,
        };
        Some((Field::Number { value, bits }, length))
    }
}

/// The set is what stands between the brackets of `%[a-z_]`.
fn is_in_set(mut set: &[u8], byte: u8) -> bool {
    loop {
        set = match *set {
            [low, b'-', high, ..] if (low..=high).contains(&byte) => return true,
            [_, b'-', _, ref rest @ ..] => rest,
            [first, ref rest @ ..] if first != byte => rest,
            _ => return !set.is_empty(),
        };
    }
}

/// What `sscanf` returns, and what it stores. `None` for a conversion that is not known here.
pub fn scan<'t>(whole: &'t [u8], format: &[u8]) -> Option<(i64, Vec<Field<'t>>)> {
    let (mut text, mut rest, mut count, mut fields) = (whole, format, 0, Vec::new());
    while let Some(&byte) = rest.split_off_first() {
        if byte.is_ascii_whitespace() {
            text = text.trim_ascii_start();
        } else if byte != b'%' {
            let Some(after) = text.strip_prefix(&[byte]) else { break };
            text = after;
        } else {
            let conversion = Conversion::take(&mut rest)?;
            if conversion.kind == b'n' {
                fields.push(Field::Number {
                    value: (whole.len() - text.len()) as i64,
                    bits: conversion.bits,
                });
                continue;
            }
            text = if b"c[".contains(&conversion.kind) { text } else { text.trim_ascii_start() };
            let (field, length @ 1..) = conversion.scan(text, &mut rest)? else { break };
            fields.push(field);
            (text, count) = (&text[length..], count + 1);
        }
    }
    let has_ended = count == 0 && text.is_empty() && format.contains(&b'%');
    Some((if has_ended { -1 } else { count }, fields))
}

/// As `scanf` reads one, of either sign.
pub fn number(text: &[u8], base: u64) -> (i64, usize) {
    let (number, length) = wide_number(text, base);
    (number.clamp(i64::MIN.into(), u64::MAX.into()) as i64, length)
}

/// As `strtol` and `strtoul` do. Also gives how much of the text is the number. `None` where the two differ,
/// or set `errno`.
pub fn exact_number(text: &[u8], base: u64) -> Option<(i64, usize)> {
    let (number, length) = wide_number(text, base);
    Some((number.try_into().ok()?, length))
}

fn wide_number(text: &[u8], base: u64) -> (i128, usize) {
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
        .fold(0i128, |all, &digit| all.saturating_mul(base.into()).saturating_add(digit.into()));
    let length = if digits.is_empty() { 0 } else { text.len() - rest.len() + digits.len() };
    (if is_negative { -number } else { number }, length)
}

/// What `ffs` gives.
pub fn first_set(word: u64) -> i64 {
    if word == 0 { 0 } else { i64::from(word.trailing_zeros()) + 1 }
}

/// Where the next token of `strtok` starts and ends. One of `strsep` may be empty, and so skips no marks.
pub fn token(text: &[u8], marks: &[u8], may_be_empty: bool) -> (usize, usize) {
    let start = text.iter().take_while(|byte| !may_be_empty && marks.contains(byte)).count();
    (start, start + text[start..].iter().take_while(|byte| !marks.contains(byte)).count())
}

/// What `std::string::find` and its kin give. The bits of `how` are those in `stand-ins/strings.c`.
pub fn search(text: &[u8], wanted: &[u8], from: u64, how: u64) -> Option<usize> {
    let [is_backward, is_any_of, is_none_of] = [1, 2, 4].map(|bit| how & bit != 0);
    let matches = |&at: &usize| match is_any_of || is_none_of {
        true => text.get(at).is_some_and(|byte| wanted.contains(byte) == is_any_of),
        false => text[at..].starts_with(wanted),
    };
    let from = usize::try_from(from).unwrap_or(usize::MAX);
    match is_backward {
        true => (0..=from.min(text.len())).rfind(matches),
        false => (from..=text.len()).find(matches),
    }
}

/// What `strtod` gives, and how many bytes it has read. `None` unless the text starts with a decimal number.
pub fn decimal(text: &[u8]) -> Option<(f64, usize)> {
    let rest = text.trim_ascii_start();
    let longest = rest.iter().take_while(|byte| b"0123456789+-.eE".contains(byte)).count();
    let parsed = |length| Some((str::from_utf8(&rest[..length]).ok()?.parse().ok()?, length));
    let (number, length) = (1..=longest).rev().find_map(parsed)?;
    let is_zero = matches!(&rest[..length], b"0" | b"+0" | b"-0");
    let is_hexadecimal = is_zero && matches!(rest.get(length), Some(b'x' | b'X'));
    (!is_hexadecimal).then_some((number, text.len() - rest.len() + length))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_read_as_strtol_reads_them() {
        let cases = [(" -12x", 10), ("0x1F", 0), ("017", 0), ("none", 10)];
        assert_eq!(
            cases.map(|(text, base)| number(text.as_bytes(), base)),
            [(-12, 4), (31, 4), (15, 3), (0, 0)]
        );
        assert_eq!(exact_number(b"9223372036854775807", 10), Some((i64::MAX, 19)));
        assert_eq!(exact_number(b"9223372036854775808", 10), None);
    }

    #[test]
    fn a_decimal_ends_where_strtod_ends_it() {
        let cases = [" -1.5e2x", "2e+", "0x10", "inf"].map(|text| decimal(text.as_bytes()));
        assert_eq!(cases, [Some((-150.0, 7)), Some((2.0, 1)), None, None]);
    }

    #[test]
    fn a_precision_is_printed_as_printf_does() {
        let printed = |format: &str, word| {
            let conversion = Conversion::take(&mut format.as_bytes())?;
            String::from_utf8(conversion.pad(conversion.print(word)?)).ok()
        };
        let half = 0.5f64.to_bits();
        let cases = [("f", half), ("6.2f", half), (".3d", -7i64 as u64), (".0u", 0), ("o", 8)];
        let texts = cases.map(|(format, word)| printed(format, word).unwrap());
        assert_eq!(texts, ["0.500000", "  0.50", "-007", "", "10"]);
        assert_eq!(printed("g", half), None);
    }

    #[test]
    fn a_scan_knows_sets_and_does_not_count_a_position() {
        let [port, position] = [80, 8].map(|value| Field::Number { value, bits: 32 });
        let fields = vec![Field::Text(b"::1"), port, position];
        assert_eq!(scan(b"[::1]:80s", b"[%49[^]]]:%u%n"), Some((2, fields)));
        assert_eq!(scan(b"ab9", b"%[a-c]"), Some((1, vec![Field::Text(b"ab")])));
        assert_eq!(scan(b"", b"%d"), Some((-1, Vec::new())));
        assert_eq!(scan(b"1.5", b"%f"), None);
    }
}
