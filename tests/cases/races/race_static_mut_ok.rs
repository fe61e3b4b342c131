// Two threads add to a `static mut` under a lock.
use std::sync::Mutex;
use std::thread;

static mut HITS: u64 = 0;
static LOCK: Mutex<()> = Mutex::new(());

fn hit() {
    let _held = LOCK.lock().unwrap();
    unsafe { HITS += 1 };
}

fn main() {
    let worker = thread::spawn(hit);
    hit();
    worker.join().unwrap();
}
