//! What a `printf` format does with its arguments.

/// Which of the arguments after a `printf` format are taken by `%s`.
pub fn string_conversions(format: &[u8]) -> Vec<usize> {
    let (mut bytes, mut next, mut strings) = (format.iter(), 0, Vec::new());
    while bytes.any(|&byte| byte == b'%') {
        for &byte in bytes.by_ref() {
            match byte {
                b'*' => next += 1,
                // Numbered arguments are not worked out.
                b'$' => return Vec::new(),
                b'%' | b'm' => break,
                _ if !byte.is_ascii_alphabetic() || b"hlLqjzt".contains(&byte) => {}
                _ => {
                    strings.extend((byte == b's').then_some(next));
                    next += 1;
                    break;
                }
            }
        }
    }
    strings
}
