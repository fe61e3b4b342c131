//! `<ctype.h>` in the C locale, with the tables that glibc's macros read.

use canary_models::Routine;

/// A table starts at the lowest `signed char`.
pub const FIRST: i32 = -128;

/// The classes of the character, each as its bit.
pub fn classes(character: i32) -> u16 {
    let Ok(byte) = u8::try_from(character) else { return 0 };
    let tests = [
        (0x100, byte.is_ascii_uppercase()),
        (0x200, byte.is_ascii_lowercase()),
        (0x400, byte.is_ascii_alphabetic()),
        (0x800, byte.is_ascii_digit()),
        (0x1000, byte.is_ascii_hexdigit()),
        (0x2000, byte.is_ascii_whitespace() || byte == 0x0b),
        (0x4000, byte.is_ascii_graphic() || byte == b' '),
        (0x8000, byte.is_ascii_graphic()),
        (1, byte == b' ' || byte == b'\t'),
        (2, byte.is_ascii_control()),
        (4, byte.is_ascii_punctuation()),
        (8, byte.is_ascii_alphanumeric()),
    ];
    tests.into_iter().filter(|test| test.1).map(|test| test.0).sum()
}

/// The bytes that the table has for the character.
pub fn entry(table: Routine, character: i32) -> Vec<u8> {
    let mapped =
        |map: fn(&u8) -> u8| u8::try_from(character).map_or(character, |byte| map(&byte).into());
    match table {
        Routine::LowerTable => mapped(u8::to_ascii_lowercase).to_le_bytes().into(),
        Routine::UpperTable => mapped(u8::to_ascii_uppercase).to_le_bytes().into(),
        _ => classes(character).to_le_bytes().into(),
    }
}
