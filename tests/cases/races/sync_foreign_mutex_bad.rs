// A wrapper of a POSIX mutex is unlocked by another thread than locked it.
use std::thread;

unsafe extern "C" {
    fn pthread_mutex_lock(mutex: *mut [u64; 5]) -> i32;
    fn pthread_mutex_unlock(mutex: *mut [u64; 5]) -> i32;
}

static mut MUTEX: [u64; 5] = [0; 5];

fn release() {
    unsafe { pthread_mutex_unlock(&raw mut MUTEX) }; // expect: sync-misuse
}

fn main() {
    unsafe { pthread_mutex_lock(&raw mut MUTEX) };
    thread::spawn(release).join().unwrap();
}
