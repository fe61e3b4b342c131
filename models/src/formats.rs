//! What a `printf` format does with its arguments.

/// glibc's `NL_ARGMAX`.
const MOST_ARGUMENTS: usize = 4096;

/// Which of the arguments after a `printf` format are taken by `%s`.
/// A conversion may name its argument, as `%2$s` does.
pub fn string_conversions(format: &[u8]) -> Vec<usize> {
    let (mut bytes, mut next, mut strings) = (format.iter(), 0, Vec::new());
    while bytes.any(|&byte| byte == b'%') {
        let (mut number, mut named) = (0usize, None);
        for &byte in bytes.by_ref() {
            match byte {
                b'0'..=b'9' => {
                    number = number.saturating_mul(10).saturating_add((byte - b'0').into())
                }
                b'$' => named = named.or(number.checked_sub(1)),
                b'*' => next += 1,
                b'%' | b'm' => break,
                _ if !byte.is_ascii_alphabetic() || b"hlLqjzt".contains(&byte) => {}
                _ => {
                    strings.extend(
                        (byte == b's').then_some(named.unwrap_or(next).min(MOST_ARGUMENTS)),
                    );
                    next += 1;
                    break;
                }
            }
        }
    }
    strings
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stars_take_an_argument_and_numbers_name_one() {
        assert_eq!(string_conversions(b"%p %% %-*.3s %lu %s"), [2, 4]);
        assert_eq!(string_conversions(b"%2$s %1$p %3$*4$s"), [1, 2]);
    }
}
