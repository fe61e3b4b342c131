//! Seeded damage to a file: to its bytes, or to its words, which a parser is more likely to accept.

use fastrand::Rng;

const NUMBERS: [&str; 10] = [
    "0",
    "1",
    "2",
    "-1",
    "255",
    "65536",
    "4294967295",
    "4294967296",
    "18446744073709551615",
    "1e400",
];
const WORDS: [&str; 12] = [
    "",
    "null",
    "true",
    "[]",
    "{}",
    "[[",
    "..",
    "/",
    "\u{0}",
    "\u{202e}\u{1f424}",
    "\\ud800",
    "main",
];

pub fn mutate(rng: &mut Rng, original: &[u8]) -> Vec<u8> {
    let mut bytes = original.to_vec();
    for _ in 0..[1, 1, 1, 2, 4][rng.usize(..5)] {
        match str::from_utf8(&bytes) {
            Ok(text) if !text.is_empty() && rng.u8(..5) > 0 => {
                bytes = change_word(rng, text).into_bytes()
            }
            _ => change_bytes(rng, &mut bytes),
        }
    }
    bytes
}

fn change_bytes(rng: &mut Rng, bytes: &mut Vec<u8>) {
    if bytes.is_empty() {
        return;
    }
    let start = rng.usize(..bytes.len());
    let end = bytes.len().min(start + rng.usize(1..32));
    match rng.u8(..10) {
        0 => bytes.truncate(start),
        1 => _ = bytes.drain(start..end),
        2 => _ = bytes.splice(start..start, bytes[start..end].repeat(rng.usize(1..200))),
        3 => bytes[start..end].fill([0, 0xff][rng.usize(..2)]),
        4 => bytes[start] = rng.u8(..),
        _ => bytes[start] ^= 1 << rng.u8(..8),
    }
}

fn change_word(rng: &mut Rng, text: &str) -> String {
    let is_part = |c: char| c.is_alphanumeric() || "_-".contains(c);
    let words = Vec::from_iter(text.split(|c| !is_part(c)).filter(|word| !word.is_empty()));
    let numbers = Vec::from_iter(words.iter().copied().filter(|word| word.parse::<i64>().is_ok()));
    let (old, new) = match rng.u8(..8) {
        0..=2 if !numbers.is_empty() => (rng.choice(numbers), rng.choice(NUMBERS)),
        3 => (rng.choice(text.split_inclusive('\n').collect::<Vec<_>>()), Some("")),
        4 | 5 => (rng.choice(words.clone()), rng.choice(words)),
        _ => (rng.choice(words), rng.choice(WORDS)),
    };
    let Some((old, new)) = old.zip(new) else { return String::new() };
    let start = old.as_ptr().addr() - text.as_ptr().addr();
    [&text[..start], new, &text[start + old.len()..]].concat()
}
