// A guard is alive while its thread joins one that needs the mutex.
use std::sync::Mutex;
use std::thread;

static TOTAL: Mutex<u32> = Mutex::new(0);

fn main() {
    let worker = thread::spawn(|| {
        *TOTAL.lock().unwrap() += 1; // expect: deadlock
    });
    let mut total = TOTAL.lock().unwrap();
    *total += 2;
    worker.join().unwrap(); // expect: deadlock
}
