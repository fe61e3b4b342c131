// Two threads add to a `static mut`.
use std::thread;

static mut HITS: u64 = 0;

fn hit() {
    unsafe { HITS += 1 }; // expect: data-race
}

fn main() {
    let worker = thread::spawn(hit);
    hit();
    worker.join().unwrap();
}
