// Sends C strings through a channel as raw pointers; the receiver measures and frees them.
use std::env;
use std::ffi::{c_char, CString};
use std::os::unix::ffi::OsStringExt;
use std::sync::mpsc;
use std::thread;

unsafe extern "C" {
    fn strlen(text: *const c_char) -> usize;
}

struct Owned(*mut c_char);
// SAFETY: an Owned is the only pointer to its string.
unsafe impl Send for Owned {}

fn main() {
    let (sender, receiver) = mpsc::channel::<(Owned, usize)>();
    let consumer = thread::spawn(move || {
        while let Ok((text, length)) = receiver.recv() {
            // SAFETY: the pointer came from CString::into_raw and is taken back once.
            unsafe {
                assert_eq!(strlen(text.0), length);
                assert_eq!(*text.0.add(length), 0);
                drop(CString::from_raw(text.0));
            }
        }
    });
    let home = env::var_os("HOME").unwrap_or_default().into_vec();
    for bytes in [home, b"plain".to_vec(), b"bad\0name".to_vec()] {
        let length = bytes.len();
        if let Ok(text) = CString::new(bytes) {
            sender.send((Owned(text.into_raw()), length)).unwrap();
        }
    }
    drop(sender);
    consumer.join().unwrap();
}
