//! Text files as people's tools save them.

use std::io;
use std::path::Path;

use crate::files;

pub fn read(path: &Path) -> io::Result<String> {
    Ok(decode(&files::read(path, files::LARGEST_TEXT)?))
}

/// A file that people write themselves.
pub fn read_settings(path: &Path) -> io::Result<String> {
    Ok(decode(&files::read(path, files::LARGEST_SETTINGS)?))
}

/// UTF-8 or UTF-16 by its byte-order mark, and otherwise UTF-8 or, failing that, Latin-1.
pub fn decode(bytes: &[u8]) -> String {
    let wide = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(
            &rest.chunks_exact(2).map(|pair| unit([pair[0], pair[1]])).collect::<Vec<_>>(),
        )
    };
    match bytes {
        [0xFF, 0xFE, rest @ ..] => wide(rest, u16::from_le_bytes),
        [0xFE, 0xFF, rest @ ..] => wide(rest, u16::from_be_bytes),
        [0xEF, 0xBB, 0xBF, rest @ ..] | rest => str::from_utf8(rest)
            .map_or_else(|_| rest.iter().copied().map(char::from).collect(), str::to_owned),
    }
}

/// Clang ends a line at LF, at CR LF and at a lone CR.
pub fn lines(bytes: &[u8]) -> Vec<Vec<u8>> {
    let by_feed =
        bytes.split(|&byte| byte == b'\n').map(|line| line.strip_suffix(b"\r").unwrap_or(line));
    by_feed.flat_map(|line| line.split(|&byte| byte == b'\r')).map(<[u8]>::to_vec).collect()
}
