// A cell is published by a store with release.
use std::cell::UnsafeCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

struct Slot {
    value: UnsafeCell<u32>,
    is_full: AtomicBool,
}

unsafe impl Sync for Slot {}

fn main() {
    let slot = Arc::new(Slot { value: UnsafeCell::new(0), is_full: AtomicBool::new(false) });
    let theirs = slot.clone();
    let worker = thread::spawn(move || {
        unsafe { *theirs.value.get() = 6 };
        theirs.is_full.store(true, Ordering::Release);
    });
    if slot.is_full.load(Ordering::Acquire) {
        let value = unsafe { *slot.value.get() };
        println!("{value}");
    }
    worker.join().unwrap();
}
