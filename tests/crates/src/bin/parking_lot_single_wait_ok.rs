// parking_lot's wait never ends without a signal, so one `if` is enough.
use parking_lot::{Condvar, Mutex};

static IS_READY: Mutex<bool> = Mutex::new(false);
static CHANGED: Condvar = Condvar::new();
static mut VALUE: u32 = 0;

fn main() {
    let worker = std::thread::spawn(|| {
        unsafe { VALUE = 7 };
        *IS_READY.lock() = true;
        CHANGED.notify_one();
    });
    let mut is_ready = IS_READY.lock();
    if !*is_ready {
        CHANGED.wait(&mut is_ready);
    }
    let value = unsafe { VALUE };
    drop(is_ready);
    worker.join().unwrap();
    println!("{value}");
}
