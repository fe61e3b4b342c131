// Formats prices with the C library from two threads.
use std::ffi::{CStr, c_char, c_int};
use std::thread;

unsafe extern "C" {
    fn snprintf(buffer: *mut c_char, size: usize, format: *const c_char, ...) -> c_int;
}

fn price(cents: c_int) -> Option<String> {
    let mut buffer = [0u8; 24];
    let out = buffer.as_mut_ptr().cast();
    // SAFETY: the size is the buffer's and the arguments match the format.
    let n = unsafe { snprintf(out, buffer.len(), c"%d.%02d".as_ptr(), cents / 100, cents % 100) };
    if n < 0 {
        return None;
    }
    let text = CStr::from_bytes_until_nul(&buffer).ok()?;
    Some(text.to_str().ok()?.to_owned())
}

fn main() {
    let other = thread::spawn(|| price(1999));
    if let Some(text) = price(305) {
        assert_eq!(text, "3.05");
    }
    println!("{:?}", other.join().unwrap());
}
