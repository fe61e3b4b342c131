//! The functions on strings and characters, where all that they read is known. Elsewhere their models do.

use canary_ir::{Operand, Order, Type};
use canary_models::string_conversions;
use canary_models::{Contents, Routine};

use super::library::Call;
use super::races::Use;
use super::{Flow, Machine};
use crate::characters;
use crate::formats::{self, Conversion, Field, Precision};
use crate::run::inputs::{Input, Trust, Value, truncated};
use crate::run::memory::{Address, Content, Extent, GUESSED};
use crate::run::point::Point;
use crate::run::trace::Verb;

/// A longer string is taken to be unknown.
const LONGEST_TEXT: u64 = 4096;

impl Machine<'_> {
    fn known_byte(&mut self, at: Address, pointer: Operand) -> Option<u8> {
        let piece = self.memory[at.object].piece(at.offset, at.offset + 1);
        let is_known = !matches!(piece.content, Content::Unknown | Content::Unset)
            && self.stub_over(at, &piece, pointer) == 0;
        self.out.work += 1;
        let byte = is_known.then(|| self.read(at, Type::Int(8), pointer).known()).flatten();
        self.guesses.has_met_input |= byte.is_none() && piece.value.origin != GUESSED;
        byte.map(|byte| byte as u8)
    }

    pub(super) fn address_in(&self, call: &Call<'_>, position: u8) -> Option<Address> {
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
        self.bytes_at(self.address_in(call, position)?, call.pointer(position), most, is_string)
    }

    pub(super) fn bytes_at(
        &mut self,
        start: Address,
        pointer: Operand,
        most: u64,
        is_string: bool,
    ) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        while (bytes.len() as u64) < most {
            match self.known_byte(start.plus(bytes.len() as u32), pointer)? {
                0 if is_string => break,
                _ if bytes.len() as u64 == LONGEST_TEXT => return None,
                byte => bytes.push(byte),
            }
        }
        Some(bytes)
    }

    pub(super) fn text(&mut self, call: &Call<'_>, position: u8) -> Option<Vec<u8>> {
        self.bytes(call, position, u64::MAX, true)
    }

    pub(super) fn write_bytes(&mut self, at: Address, bytes: &[u8]) {
        for (chunk, offset) in bytes.chunks(8).zip((0..).step_by(8)) {
            let word = chunk.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
            self.write(at.plus(offset), chunk.len() as u32, word.into());
        }
    }

    pub(super) fn write_text(&mut self, at: Address, text: &[u8]) {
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
            Strchr => found(self.find_byte(call, u64::MAX, true)?),
            Memchr => found(self.find_byte(call, bound(2)?, false)?),
            Strrchr => {
                let (mut text, wanted) = (self.text(call, 0)?, bound(1)? as u8);
                text.push(0);
                found(text.iter().rposition(|&byte| byte == wanted))
            }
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
            Atoi => Some(call.number(formats::exact_number(&self.text(call, 0)?, 10)?.0)),
            Strtol => {
                let (number, end) = formats::exact_number(&self.text(call, 0)?, bound(2)?)?;
                if let Some(slot) = self.address_in(call, 1) {
                    self.write(slot, 8, found(Some(end))?);
                }
                Some(call.number(number))
            }
            Strtod => {
                let (number, end) = formats::decimal(&self.text(call, 0)?)?;
                if let Some(slot) = self.address_in(call, 1) {
                    self.write(slot, 8, found(Some(end))?);
                }
                Some(match call.ty.bits() {
                    32 => u64::from((number as f32).to_bits()).into(),
                    _ => number.to_bits().into(),
                })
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
            Ffs => Some(call.number(formats::first_set(bound(0)?))),
            Abs => Some(
                call.number(canary_solve::sign_extend(bound(0)?, call.ty.bits()).wrapping_abs()),
            ),
            IsClass => {
                Some(call.number(i64::from(characters::classes(bound(0)? as i32)) & call.run.usual))
            }
            ClassTable | LowerTable | UpperTable => Some(self.character_table(call, routine)),
            Strtok | StrtokR | Strsep => self.token(call, routine),
            _ => routine.of_floats([bound(0)?, bound(1)?], call.ty.bits()).map(Value::from),
        }
    }

    fn token(&mut self, call: &Call<'_>, routine: Routine) -> Option<Value> {
        let (key, is_plain) = (Point::default().then(call.symbol.0), routine == Routine::Strsep);
        let position = if is_plain { 0 } else { 2 };
        let place =
            if routine == Routine::Strtok { None } else { Some(self.address_in(call, position)?) };
        let rest = match place {
            _ if !is_plain && call.value(0).known() != Some(0) => call.value(0),
            Some(place) => self.read(place, Type::Pointer, call.pointer(position)),
            None => self.answers.get(&key).copied()?,
        };
        if rest.known() == Some(0) {
            return Some(rest);
        }
        // If the text is not known, nor is where the next call goes on.
        let start = self.memory.address(self.inputs.current(rest));
        self.answers.insert(key, rest);
        self.guesses.has_met_input |= self.depends_on_input(rest);
        let text = self.bytes_at(start?, Operand::Undefined, u64::MAX, true)?;
        let (start, marks) = (start?, self.text(call, 1)?);
        let (first, end) = formats::token(&text, &marks, is_plain);
        let mut next = Value::default();
        if end < text.len() {
            self.watch(call.pointer(0), (start.plus(end as u32), 1), Use::Write, Order::Plain);
            self.write(start.plus(end as u32), 1, 0.into());
            next = start.plus(end as u32 + 1).into();
        }
        match place {
            Some(place) => self.write(place, 8, next),
            None => _ = self.answers.insert(key, next),
        }
        Some(if first == end && !is_plain { 0.into() } else { start.plus(first as u32).into() })
    }

    /// Where the first argument has the second, if at all. What lies past that place need not be known.
    fn find_byte(&mut self, call: &Call<'_>, most: u64, is_string: bool) -> Option<Option<usize>> {
        let (start, wanted) = (self.address_in(call, 0)?, call.value(1).known()? as u8);
        for index in 0..most.min(LONGEST_TEXT) {
            match self.known_byte(start.plus(index as u32), call.pointer(0))? {
                byte if byte == wanted => return Some(Some(index as usize)),
                0 if is_string => return Some(None),
                _ => {}
            }
        }
        (most <= LONGEST_TEXT).then_some(None)
    }

    pub(super) fn print(&mut self, routine: Routine, call: &Call<'_>) -> Option<Value> {
        let is_bounded = matches!(routine, Routine::Snprintf | Routine::Vsnprintf);
        let most = if is_bounded { call.value(1).known()? } else { u64::MAX };
        let (position, is_listed) = routine.format(call.model);
        let format = self.text(call, position)?;
        let mut arguments = Vec::from(call.values.get(usize::from(position) + 1..)?);
        if is_listed {
            let count = format.iter().filter(|byte| b"%*".contains(byte)).count();
            arguments = self.listed_arguments(call, position + 1, count)?;
        }
        let text = self.format(&format, &arguments)?;
        if matches!(routine, Routine::Asprintf | Routine::Vasprintf) {
            let (slot, new) =
                (self.address_in(call, 0)?, self.allocate(Contents::Uninitialized, None));
            self.write_text(new, &text);
            self.write(slot, 8, new.into());
        } else if most > 0 {
            self.write_text(
                self.address_in(call, 0)?,
                &text[..text.len().min((most - 1) as usize)],
            );
        }
        Some(call.number(text.len() as i64))
    }

    /// The first arguments in the `va_list` at that position. In a run, its second word points at them.
    fn listed_arguments(
        &mut self,
        call: &Call<'_>,
        position: u8,
        count: usize,
    ) -> Option<Vec<Value>> {
        let words =
            self.read(self.address_in(call, position)?.plus(8), Type::Pointer, Operand::Undefined);
        let words = self.memory.address(words.known()?)?;
        let word = |index| self.read(words.plus(8 * index), Type::Pointer, Operand::Undefined);
        Some((0..count as u32).map(word).collect())
    }

    /// Reads the strings that `vfprintf` and its kin print.
    pub(super) fn read_listed_strings(&mut self, call: &Call<'_>, format: u8) -> Flow {
        let strings =
            self.text(call, format).map(|text| string_conversions(&text)).unwrap_or_default();
        let Some(arguments) =
            strings.last().and_then(|last| self.listed_arguments(call, format + 1, last + 1))
        else {
            return Ok(());
        };
        strings.into_iter().try_for_each(|index| {
            self.use_if_shared(arguments[index], Operand::Undefined, Verb::Reads)
        })
    }

    fn format(&mut self, mut rest: &[u8], arguments: &[Value]) -> Option<Vec<u8>> {
        // A setting that may have been changed is printed as it is now, since programs look such names up.
        let settled = |&value: &Value| {
            self.inputs
                .trust(value)
                .is_none_or(|trust| trust >= Trust::Usual)
                .then(|| self.inputs.current(value))
        };
        let arguments = Vec::from_iter(arguments.iter().map(settled));
        self.guesses.has_met_input |= arguments.contains(&None);
        let (mut text, mut arguments) = (Vec::new(), arguments.into_iter());
        while let Some(&byte) = rest.split_off_first() {
            if byte != b'%' || rest.starts_with(b"%") {
                text.push(byte);
                rest = &rest[usize::from(byte == b'%')..];
                continue;
            }
            let conversion = Conversion::take(&mut rest)?;
            let most = match conversion.precision {
                Precision::None => u64::MAX,
                Precision::Of(most) => most,
                Precision::Argument => arguments.next()??,
            };
            let argument = arguments.next()??;
            text.extend(conversion.pad(match conversion.kind {
                b's' => {
                    self.bytes_at(self.memory.address(argument)?, Operand::Undefined, most, true)?
                }
                _ => conversion.print(argument)?,
            }));
        }
        Some(text)
    }

    pub(super) fn scan(&mut self, call: &Call<'_>) -> Option<Value> {
        let (text, format) = (self.text(call, 0)?, self.text(call, 1)?);
        let (count, fields) = formats::scan(&text, &format)?;
        for (field, position) in fields.into_iter().zip(2..) {
            let at = self.address_in(call, position)?;
            match field {
                Field::Text(text) => self.write_text(at, text),
                Field::Number { value, bits } => {
                    self.write(at, (bits / 8).into(), truncated(value.cast_unsigned(), bits).into())
                }
            }
        }
        Some(call.number(count))
    }

    /// Where the text is not known, the result is any place in it, or none.
    pub(super) fn search_text(&mut self, call: &Call<'_>) -> Value {
        let [length, count, from, how] =
            [1, 3, 4, 5].map(|position| self.inputs.current(call.value(position)));
        let is_known = [1, 3, 4].into_iter().all(|position| !call.value(position).is_symbolic());
        let text = self.bytes(call, 0, length, false).zip(self.bytes(call, 2, count, false));
        match text {
            Some((text, wanted)) if is_known => {
                call.number(formats::search(&text, &wanted, from, how).map_or(-1, |at| at as i64))
            }
            _ => {
                let range = Some([-1, (length.min(LONGEST_TEXT) as i64 - 1).max(-1)]);
                self.inputs
                    .fresh(64, Input { first: u64::MAX, range, trust: Trust::Leaning, stub: 0 })
            }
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
