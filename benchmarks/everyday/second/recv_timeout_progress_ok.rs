// Waits for progress reports with a timeout and counts the quiet intervals.
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

fn main() {
    let started = Instant::now();
    let (tx, rx) = mpsc::channel();
    let worker = thread::spawn(move || {
        for percent in [50u8, 100] {
            thread::sleep(Duration::from_millis(1));
            tx.send(percent).unwrap();
        }
    });
    let (mut last, mut quiet) = (0, 0u64);
    loop {
        match rx.recv_timeout(Duration::from_millis(20)) {
            Ok(percent) => {
                assert!(percent > last);
                last = percent;
            }
            Err(RecvTimeoutError::Timeout) => quiet = quiet.saturating_add(1),
            Err(RecvTimeoutError::Disconnected) => break,
        }
    }
    worker.join().unwrap();
    assert_eq!(last, 100);
    println!("done in {:?}, quiet {quiet} times", started.elapsed());
}
