// The guard is dropped at once, so two threads update the counter unprotected.
use parking_lot::Mutex;
use std::cell::UnsafeCell;

struct Meter {
    lock: Mutex<()>,
    bytes: UnsafeCell<u64>,
}
unsafe impl Sync for Meter {}

impl Meter {
    fn add(&self, count: u64) {
        let _ = self.lock.lock();
        unsafe { *self.bytes.get() += count }; // expect: data-race
    }
}

fn main() {
    let meter = Meter { lock: Mutex::new(()), bytes: UnsafeCell::new(0) };
    std::thread::scope(|scope| {
        scope.spawn(|| meter.add(512));
        scope.spawn(|| meter.add(64));
    });
    println!("{}", meter.bytes.into_inner());
}
