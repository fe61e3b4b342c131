// The waiter checks the flag under the lock before it sleeps.
use parking_lot::{Condvar, Mutex};
use std::thread;

static READY: Mutex<bool> = Mutex::new(false);
static CHANGED: Condvar = Condvar::new();

fn warm_up() {
    *READY.lock() = true;
    CHANGED.notify_one();
}

fn main() {
    let worker = thread::spawn(warm_up);
    let mut ready = READY.lock();
    CHANGED.wait_while(&mut ready, |ready| !*ready);
    println!("ready: {}", *ready);
    drop(ready);
    worker.join().unwrap();
}
