// A thread upgrades to a write lock while it still holds a read guard of its own.
use parking_lot::{RwLock, RwLockUpgradableReadGuard};
use std::sync::Arc;
use std::thread;

fn register(ids: &RwLock<Vec<u32>>, id: u32) {
    let snapshot = ids.read();
    println!("{} known", snapshot.len());
    let current = ids.upgradable_read();
    if !current.contains(&id) {
        let mut all = RwLockUpgradableReadGuard::upgrade(current); // expect: deadlock
        all.push(id);
    }
}

fn main() {
    let ids = Arc::new(RwLock::new(vec![1, 2]));
    let shared = Arc::clone(&ids);
    let worker = thread::spawn(move || register(&shared, 3));
    worker.join().unwrap(); // expect: deadlock
    println!("{:?}", ids.read());
}
