// The guard is dropped before the join.
use std::sync::Mutex;
use std::thread;

static TOTAL: Mutex<u32> = Mutex::new(0);

fn main() {
    let worker = thread::spawn(|| {
        *TOTAL.lock().unwrap() += 1;
    });
    let mut total = TOTAL.lock().unwrap();
    *total += 2;
    drop(total);
    worker.join().unwrap();
}
