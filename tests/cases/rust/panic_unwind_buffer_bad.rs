// A panic unwinds past the join and drops a buffer that a checksum thread is still reading.
use std::panic;
use std::thread;

struct Payload {
    data: *const u8,
    len: usize,
}

unsafe impl Send for Payload {}

fn checksum(payload: Payload) {
    let mut sum = 0u8;
    for index in 0..payload.len {
        sum ^= unsafe { *payload.data.add(index) }; // expect: use-after-free
    }
    println!("checksum: {sum:#04x}");
}

fn import(version: u8) {
    let buffer = vec![version; 255];
    let payload = Payload { data: buffer.as_ptr(), len: buffer.len() };
    let worker = thread::spawn(move || checksum(payload));

    if version > 2 {
        panic!("unsupported version {version}");
    }
    println!("imported {} bytes", buffer.len());
    worker.join().unwrap();
}

fn main() {
    for version in [1, 3] {
        if panic::catch_unwind(|| import(version)).is_err() {
            println!("skipped a file of version {version}");
        }
    }
}
