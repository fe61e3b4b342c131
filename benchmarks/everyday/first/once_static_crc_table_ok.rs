// Builds a CRC table in a mutable static under Once and reads it from two threads.
use std::ptr::{addr_of, addr_of_mut};
use std::sync::Once;
use std::thread;

static INIT: Once = Once::new();
static mut TABLE: [u32; 16] = [0; 16];

fn table() -> &'static [u32; 16] {
    INIT.call_once(|| {
        // SAFETY: call_once runs this alone, before any reader gets past it.
        let table = unsafe { &mut *addr_of_mut!(TABLE) };
        for (nibble, entry) in (0u32..).zip(table) {
            *entry = (0..4).fold(nibble, |c, _| (c >> 1) ^ ((c & 1) * 0xEDB8_8320));
        }
    });
    // SAFETY: the table is never written again.
    unsafe { &*addr_of!(TABLE) }
}

fn crc32(bytes: &[u8]) -> u32 {
    let table = table();
    let step = |c: u32| (c >> 4) ^ table[(c & 15) as usize];
    !bytes.iter().fold(!0, |c, &byte| step(step(c ^ u32::from(byte))))
}

fn main() {
    let other = thread::spawn(|| crc32(b"123456789"));
    assert_eq!(crc32(b"a"), 0xE8B7_BE43);
    assert_eq!(other.join().unwrap(), 0xCBF4_3926);
}
