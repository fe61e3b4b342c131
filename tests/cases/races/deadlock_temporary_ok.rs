// A guard in a `let` ends with the statement.
use std::sync::RwLock;
use std::thread;

static CACHE: RwLock<Option<u32>> = RwLock::new(None);

fn fill() {
    let known = *CACHE.read().unwrap();
    match known {
        Some(value) => println!("{value}"),
        None => *CACHE.write().unwrap() = Some(3),
    }
}

fn main() {
    thread::spawn(fill).join().unwrap();
}
