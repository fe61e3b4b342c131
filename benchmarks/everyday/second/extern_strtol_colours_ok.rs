// Parses hexadecimal colours on two threads through the C library.
use std::ffi::{CStr, c_char, c_int, c_long};
use std::{ptr, thread};

unsafe extern "C" {
    fn strtol(text: *const c_char, end: *mut *mut c_char, base: c_int) -> c_long;
}

fn colour(text: &CStr) -> Option<[u8; 3]> {
    let mut end = ptr::null_mut();
    // SAFETY: the text is NUL-terminated, and `end` is left pointing into it.
    let (value, rest) = unsafe { (strtol(text.as_ptr(), &mut end, 16), *end) };
    if text.is_empty() || rest != 0 {
        return None;
    }
    let [_, r, g, b] = u32::try_from(value).ok()?.to_be_bytes();
    Some([r, g, b])
}

fn main() {
    let worker = thread::spawn(|| colour(c"ff8000"));
    assert_eq!(colour(c"12zz"), None);
    assert_eq!(colour(c"0000ff"), Some([0, 0, 255]));
    assert_eq!(worker.join().unwrap(), Some([255, 128, 0]));
}
