// A one-shot slot hands a value to a parked thread through an UnsafeCell and a flag.
use std::cell::UnsafeCell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

struct Slot {
    value: UnsafeCell<Option<Box<Instant>>>,
    ready: AtomicBool,
}

// SAFETY: one thread writes the value before setting ready, the other reads it afterwards.
unsafe impl Sync for Slot {}

fn main() {
    let slot = Arc::new(Slot { value: UnsafeCell::new(None), ready: AtomicBool::new(false) });
    let waiter = thread::current();
    let theirs = Arc::clone(&slot);
    let sender = thread::spawn(move || {
        thread::sleep(Duration::from_millis(1));
        // SAFETY: ready is still false, so main does not touch the value.
        unsafe { *theirs.value.get() = Some(Box::new(Instant::now())) };
        theirs.ready.store(true, Ordering::Release);
        waiter.unpark();
    });
    while !slot.ready.load(Ordering::Acquire) {
        thread::park();
    }
    // SAFETY: ready is set, so the value is there and the sender has finished with it.
    let sent = unsafe { (*slot.value.get()).take().unwrap_unchecked() };
    let _latency: Duration = sent.elapsed();
    sender.join().unwrap();
    assert_eq!(Arc::strong_count(&slot), 1);
}
