// The plain read guard is dropped before the upgrade to a write lock.
use parking_lot::{RwLock, RwLockUpgradableReadGuard};
use std::sync::Arc;
use std::thread;

fn register(ids: &RwLock<Vec<u32>>, id: u32) {
    let snapshot = ids.read();
    println!("{} known", snapshot.len());
    drop(snapshot);
    let current = ids.upgradable_read();
    if !current.contains(&id) {
        let mut all = RwLockUpgradableReadGuard::upgrade(current);
        all.push(id);
    }
}

fn main() {
    let ids = Arc::new(RwLock::new(vec![1, 2]));
    let shared = Arc::clone(&ids);
    let worker = thread::spawn(move || register(&shared, 3));
    worker.join().unwrap();
    println!("{:?}", ids.read());
}
