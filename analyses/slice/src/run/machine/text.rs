//! The functions on strings and characters, where all that they read is known. Elsewhere their models do.

use canary_ir::{Operand, Type};
use canary_models::{Contents, Routine};

use super::Machine;
use super::library::Call;
use crate::characters;
use crate::run::inputs::Value;
use crate::run::memory::{Address, Content, Extent};
use crate::run::plan::Point;

/// A longer string is taken to be unknown.
const LONGEST_TEXT: u64 = 4096;

/// Whether the routine only looks at its arguments.
pub fn is_pure(routine: Routine) -> bool {
    use Routine::*;
    matches!(
        routine,
        Strlen
            | Strnlen
            | Strcmp
            | Strncmp
            | Memcmp
            | Strcasecmp
            | Strncasecmp
            | Strchr
            | Strrchr
            | Strstr
            | Memchr
            | Strspn
            | Strcspn
            | Strpbrk
            | Atoi
            | Tolower
            | Toupper
            | Abs
            | IsClass
    )
}

/// The number that the text starts with, and where that ends.
fn leading_number(text: &[u8], base: u32) -> (i64, usize) {
    let blank = text.iter().take_while(|byte| byte.is_ascii_whitespace()).count();
    let mut start = blank + usize::from(matches!(text.get(blank), Some(b'-' | b'+')));
    let is_hex =
        matches!(text.get(start..start + 2), Some(b"0x" | b"0X")) && matches!(base, 0 | 16);
    let base = match base {
        _ if is_hex => 16,
        0 if text.get(start) == Some(&b'0') => 8,
        2..=36 => base,
        _ => 10,
    };
    start += 2 * usize::from(is_hex);
    let digits =
        Vec::from_iter(text[start..].iter().map_while(|&byte| char::from(byte).to_digit(base)));
    let number = digits
        .iter()
        .fold(0i64, |number, &digit| number.wrapping_mul(base.into()).wrapping_add(digit.into()));
    let end = if digits.is_empty() { 0 } else { start + digits.len() };
    (if text.get(blank) == Some(&b'-') { number.wrapping_neg() } else { number }, end)
}

impl Machine<'_> {
    fn known_byte(&mut self, at: Address, pointer: Operand) -> Option<u8> {
        let piece = self.memory[at.object].piece(at.offset, at.offset + 1);
        let is_known = !matches!(piece.content, Content::Unknown | Content::Unset)
            && self.stub_over(at, &piece, pointer) == 0;
        self.out.work += 1;
        is_known
            .then(|| self.read(at, Type::Int(8), pointer).known())
            .flatten()
            .map(|byte| byte as u8)
    }

    fn address_in(&self, call: &Call<'_>, position: u8) -> Option<Address> {
        self.memory.address(self.inputs.current(call.value(position)))
    }

    /// At most that many bytes of the argument, and with `is_string` none from the first zero on.
    fn bytes(
        &mut self,
        call: &Call<'_>,
        position: u8,
        most: u64,
        is_string: bool,
    ) -> Option<Vec<u8>> {
        let (start, mut bytes) = (self.address_in(call, position)?, Vec::new());
        while (bytes.len() as u64) < most {
            match self.known_byte(start.plus(bytes.len() as u32), call.pointer(position))? {
                0 if is_string => break,
                _ if bytes.len() as u64 == LONGEST_TEXT => return None,
                byte => bytes.push(byte),
            }
        }
        Some(bytes)
    }

    fn text(&mut self, call: &Call<'_>, position: u8) -> Option<Vec<u8>> {
        self.bytes(call, position, u64::MAX, true)
    }

    fn write_bytes(&mut self, at: Address, bytes: &[u8]) {
        for (chunk, offset) in bytes.chunks(8).zip((0..).step_by(8)) {
            let word = chunk.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
            self.write(at.plus(offset), chunk.len() as u32, word.into());
        }
    }

    fn write_text(&mut self, at: Address, text: &[u8]) {
        self.write_bytes(at, text);
        self.write(at.plus(text.len() as u32), 1, 0.into());
    }

    pub(super) fn text_routine(&mut self, routine: Routine, call: &Call<'_>) -> Option<Value> {
        use Routine::*;
        let bound = |position| call.value(position).known();
        let found = |index: Option<usize>| {
            index
                .map_or(Some(0), |index| Some(call.value(0).known()? + index as u64))
                .map(Value::from)
        };
        match routine {
            Strlen => Some(call.number(self.text(call, 0)?.len() as i64)),
            Strnlen => Some(call.number(self.bytes(call, 0, bound(1)?, true)?.len() as i64)),
            Strcmp | Strcasecmp => self.compare_texts(call, u64::MAX, routine),
            Strncmp | Strncasecmp | Memcmp => self.compare_texts(call, bound(2)?, routine),
            Strchr | Strrchr => {
                let (mut text, wanted) = (self.text(call, 0)?, bound(1)? as u8);
                text.push(0);
                let is_it = |&byte: &u8| byte == wanted;
                found(if routine == Strchr {
                    text.iter().position(is_it)
                } else {
                    text.iter().rposition(is_it)
                })
            }
            Memchr => found(
                self.bytes(call, 0, bound(2)?, false)?
                    .iter()
                    .position(|&byte| Some(byte.into()) == bound(1)),
            ),
            Strstr => {
                let (text, part) = (self.text(call, 0)?, self.text(call, 1)?);
                found((0..=text.len()).find(|&start| text[start..].starts_with(&part)))
            }
            Strspn | Strcspn | Strpbrk => {
                let (text, set) = (self.text(call, 0)?, self.text(call, 1)?);
                let end = text.iter().position(|byte| set.contains(byte) != (routine == Strspn));
                if routine == Strpbrk {
                    found(end)
                } else {
                    Some(call.number(end.unwrap_or(text.len()) as i64))
                }
            }
            Strcpy | Stpcpy | Strncpy | Strcat | Strncat | Strdup | Strndup => {
                self.copy_text(call, routine)
            }
            Atoi => Some(call.number(leading_number(&self.text(call, 0)?, 10).0)),
            Strtol => {
                let (number, end) = leading_number(&self.text(call, 0)?, bound(2)? as u32);
                if let Some(slot) = self.address_in(call, 1) {
                    self.write(slot, 8, found(Some(end))?);
                }
                Some(call.number(number))
            }
            Tolower | Toupper => {
                let byte = u8::try_from(bound(0)?).ok()?;
                Some(
                    call.number(
                        if routine == Tolower {
                            byte.to_ascii_lowercase()
                        } else {
                            byte.to_ascii_uppercase()
                        }
                        .into(),
                    ),
                )
            }
            Abs => Some(
                call.number(canary_solve::sign_extend(bound(0)?, call.ty.bits()).wrapping_abs()),
            ),
            IsClass => {
                Some(call.number(i64::from(characters::classes(bound(0)? as i32)) & call.run.usual))
            }
            ClassTable | LowerTable | UpperTable => Some(self.character_table(call, routine)),
            _ => None,
        }
    }

    /// It reads no further than the first difference, so a known start can decide it.
    fn compare_texts(&mut self, call: &Call<'_>, most: u64, routine: Routine) -> Option<Value> {
        let starts = [self.address_in(call, 0)?, self.address_in(call, 1)?];
        for index in 0..most.min(LONGEST_TEXT) as u32 {
            let mut pair = [
                self.known_byte(starts[0].plus(index), call.pointer(0))?,
                self.known_byte(starts[1].plus(index), call.pointer(1))?,
            ];
            if matches!(routine, Routine::Strcasecmp | Routine::Strncasecmp) {
                pair.make_ascii_lowercase();
            }
            if pair[0] != pair[1] || (pair[0] == 0 && routine != Routine::Memcmp) {
                return Some(call.number(i64::from(pair[0]) - i64::from(pair[1])));
            }
        }
        (most <= LONGEST_TEXT).then(|| 0.into())
    }

    fn copy_text(&mut self, call: &Call<'_>, routine: Routine) -> Option<Value> {
        use Routine::*;
        let (from, most) = match routine {
            Strdup => (0, u64::MAX),
            Strndup => (0, call.value(1).known()?),
            Strncpy | Strncat => (1, call.value(2).known()?),
            _ => (1, u64::MAX),
        };
        let text = self.bytes(call, from, most, true)?;
        let start = if from == 0 {
            self.allocate(Contents::Uninitialized, None)
        } else {
            self.address_in(call, 0)?
        };
        match routine {
            Strcat | Strncat => {
                let end = start.plus(self.text(call, 0)?.len() as u32);
                self.write_text(end, &text);
            }
            Strncpy if most > 0 => {
                let zeros = Extent::of(Content::Repeated, 0.into(), self.now);
                self.memory[start.object]
                    .write(zeros.at(start.offset, most.min(u32::MAX.into()) as u32));
                self.write_bytes(start, &text);
            }
            Strncpy => {}
            _ => self.write_text(start, &text),
        }
        Some(start.plus(if routine == Stpcpy { text.len() as u32 } else { 0 }).into())
    }

    /// The address of a pointer into the table.
    fn character_table(&mut self, call: &Call<'_>, table: Routine) -> Value {
        let key = Point::default().then(call.symbol.0);
        if let Some(&known) = self.answers.get(&key) {
            return known;
        }
        let pointer = self.allocate(Contents::Zero, None);
        let bytes = Vec::from_iter(
            (characters::FIRST..256).flat_map(|each| characters::entry(table, each)),
        );
        self.write_bytes(pointer.plus(8), &bytes);
        let zero = 8 + characters::FIRST.unsigned_abs() * characters::entry(table, 0).len() as u32;
        self.write(pointer, 8, pointer.plus(zero).into());
        self.answers.insert(key, pointer.into());
        pointer.into()
    }
}

#[cfg(test)]
mod tests {
    use super::leading_number;

    #[test]
    fn numbers_are_read_as_strtol_reads_them() {
        let cases = [(" -12x", 10), ("0x1F", 0), ("017", 0), ("none", 10)];
        assert_eq!(
            cases.map(|(text, base)| leading_number(text.as_bytes(), base)),
            [(-12, 4), (31, 4), (15, 3), (0, 0)]
        );
    }
}
