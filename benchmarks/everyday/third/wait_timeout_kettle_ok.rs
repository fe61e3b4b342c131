// Waits a limited time for a kettle to boil.
use std::sync::{Arc, Condvar, Mutex};
use std::thread;
use std::time::{Duration, Instant};

fn main() {
    let kettle = Arc::new((Mutex::new(20), Condvar::new()));
    let heater = thread::spawn({
        let kettle = Arc::clone(&kettle);
        move || {
            for _ in 0..2 {
                *kettle.0.lock().unwrap() += 40;
                kettle.1.notify_all();
            }
        }
    });
    let start = Instant::now();
    let guard = kettle.0.lock().unwrap();
    let limit = Duration::from_millis(50);
    let (degrees, wait) = kettle.1.wait_timeout_while(guard, limit, |d| *d < 100).unwrap();
    assert!(wait.timed_out() || *degrees == 100);
    drop(degrees);
    heater.join().unwrap();
    println!("boiled in {:?}", start.elapsed());
}
