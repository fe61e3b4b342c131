// Draws from a quota with checked atomic updates and tracks the largest grant.
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::thread;

static LEFT: AtomicU32 = AtomicU32::new(10);
static LARGEST: AtomicU32 = AtomicU32::new(0);

fn draw(amount: u32) -> u32 {
    match LEFT.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(amount)) {
        Ok(_) => {
            LARGEST.fetch_max(amount, Relaxed);
            amount
        }
        Err(_) => 0,
    }
}

fn main() {
    let users = [3, 5, 6].map(|amount| thread::spawn(move || draw(amount)));
    let mut granted = 0;
    for user in users {
        granted += user.join().unwrap();
    }
    assert_eq!(granted + LEFT.load(Relaxed), 10);
    assert!(LARGEST.load(Relaxed) >= 5);
}
