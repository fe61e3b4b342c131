// Limits concurrent uploads with permits that return themselves when dropped.
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Condvar, Mutex};
use std::thread;

static PERMITS: Mutex<u32> = Mutex::new(2);
static RETURNED: Condvar = Condvar::new();

struct Permit;

fn acquire() -> Permit {
    *RETURNED.wait_while(PERMITS.lock().unwrap(), |n| *n == 0).unwrap() -= 1;
    Permit
}

impl Drop for Permit {
    fn drop(&mut self) {
        *PERMITS.lock().unwrap() += 1;
        RETURNED.notify_one();
    }
}

fn main() {
    let active = AtomicU32::new(0);
    thread::scope(|s| {
        for _ in 0..3 {
            s.spawn(|| {
                let _permit = acquire();
                assert!(active.fetch_add(1, SeqCst) < 2);
                active.fetch_sub(1, SeqCst);
            });
        }
    });
    assert_eq!(*PERMITS.lock().unwrap(), 2);
}
