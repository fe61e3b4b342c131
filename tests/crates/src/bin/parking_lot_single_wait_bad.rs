// The wait may time out, and the value is then read while it is written.
use parking_lot::{Condvar, Mutex};

static IS_READY: Mutex<bool> = Mutex::new(false);
static CHANGED: Condvar = Condvar::new();
static mut VALUE: u32 = 0;

fn main() {
    let worker = std::thread::spawn(|| {
        unsafe { VALUE = 7 }; // expect: data-race
        *IS_READY.lock() = true;
        CHANGED.notify_one();
    });
    let mut is_ready = IS_READY.lock();
    if !*is_ready {
        CHANGED.wait_for(&mut is_ready, std::time::Duration::from_millis(1));
    }
    let value = unsafe { VALUE }; // expect: data-race
    drop(is_ready);
    worker.join().unwrap();
    println!("{value}");
}
