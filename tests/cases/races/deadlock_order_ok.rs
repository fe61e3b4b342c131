// One thread drops its first guard before it takes the second mutex.
use std::sync::{Arc, Mutex};
use std::thread;

fn main() {
    let locks = Arc::new((Mutex::new(1), Mutex::new(2)));
    let theirs = locks.clone();
    let worker = thread::spawn(move || {
        let stock = theirs.0.lock().unwrap();
        *theirs.1.lock().unwrap() += *stock;
    });
    {
        let orders = locks.1.lock().unwrap();
        let count = *orders;
        drop(orders);
        *locks.0.lock().unwrap() -= count;
    }
    worker.join().unwrap();
}
