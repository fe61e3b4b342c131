//! Which LLVM wrote a piece of bitcode. LLVM's reader says so only in some of its errors.

/// The identification block comes first, and opens with a name such as `LLVM22.1.0`.
const SEARCHED_BITS: usize = 512;
const SIX_BIT_ALPHABET: &[u8; 64] =
    b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._";

/// The name may start at any bit, and is in characters of 6, 7 or 8 bits.
pub fn llvm_major(bytes: &[u8]) -> Option<u32> {
    let character = |at: usize, width: usize| {
        let bit =
            |index: usize| Some((bytes.get((at + index) / 8)? >> ((at + index) % 8) & 1) << index);
        let code: u8 = (0..width).map(bit).sum::<Option<u8>>()?;
        Some(char::from(if width == 6 { SIX_BIT_ALPHABET[usize::from(code)] } else { code }))
    };
    let major = |(start, width): (usize, usize)| {
        let name: String =
            (0..8).map_while(|index| character(start + index * width, width)).collect();
        name.strip_prefix("LLVM")?.split('.').next()?.parse().ok()
    };
    (0..SEARCHED_BITS).flat_map(|start| [(start, 6), (start, 7), (start, 8)]).find_map(major)
}
