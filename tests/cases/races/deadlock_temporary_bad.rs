// The guard in a match's head lives through its arms.
use std::sync::RwLock;
use std::thread;

static CACHE: RwLock<Option<u32>> = RwLock::new(None);

fn fill() {
    match *CACHE.read().unwrap() {
        Some(value) => println!("{value}"),
        None => *CACHE.write().unwrap() = Some(3), // expect: deadlock
    }
}

fn main() {
    thread::spawn(fill).join().unwrap();
}
