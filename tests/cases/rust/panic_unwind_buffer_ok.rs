// A guard joins the checksum thread during unwinding, before the buffer is dropped.
use std::panic;
use std::thread::{self, JoinHandle};

struct Payload {
    data: *const u8,
    len: usize,
}

unsafe impl Send for Payload {}

struct JoinOnDrop(Option<JoinHandle<()>>);

impl Drop for JoinOnDrop {
    fn drop(&mut self) {
        if let Some(worker) = self.0.take() {
            let _ = worker.join();
        }
    }
}

fn checksum(payload: Payload) {
    let mut sum = 0u8;
    for index in 0..payload.len {
        sum ^= unsafe { *payload.data.add(index) };
    }
    println!("checksum: {sum:#04x}");
}

fn import(version: u8) {
    let buffer = vec![version; 255];
    let payload = Payload { data: buffer.as_ptr(), len: buffer.len() };
    let _worker = JoinOnDrop(Some(thread::spawn(move || checksum(payload))));

    if version > 2 {
        panic!("unsupported version {version}");
    }
    println!("imported {} bytes", buffer.len());
}

fn main() {
    for version in [1, 3] {
        if panic::catch_unwind(|| import(version)).is_err() {
            println!("skipped a file of version {version}");
        }
    }
}
