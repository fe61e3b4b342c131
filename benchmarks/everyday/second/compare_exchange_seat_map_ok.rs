// Claims seats from an atomic bit mask until none are left.
use std::sync::atomic::{AtomicU8, Ordering};
use std::thread;

static FREE: AtomicU8 = AtomicU8::new(0b1011_0000);

fn claim_all() -> u8 {
    let mut mine = 0;
    let mut free = FREE.load(Ordering::Relaxed);
    while free != 0 {
        let seat = 1 << free.trailing_zeros();
        match FREE.compare_exchange(free, free & !seat, Ordering::AcqRel, Ordering::Relaxed) {
            Ok(_) => {
                mine |= seat;
                free &= !seat;
            }
            Err(now) => free = now,
        }
    }
    mine
}

fn main() {
    let other = thread::spawn(claim_all);
    let mine = claim_all();
    let theirs = other.join().unwrap();
    assert_eq!(mine & theirs, 0);
    assert_eq!((mine | theirs).count_ones(), 3);
}
