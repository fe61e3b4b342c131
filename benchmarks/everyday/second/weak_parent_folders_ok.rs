// Builds folder paths on a worker by following weak parent links.
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::thread;

struct Folder {
    name: &'static str,
    parent: Weak<Folder>,
}

fn path_of(folder: &Folder) -> PathBuf {
    match folder.parent.upgrade() {
        Some(parent) => path_of(&parent).join(folder.name),
        None => PathBuf::from(folder.name),
    }
}

fn main() {
    let root = Arc::new(Folder { name: "music", parent: Weak::new() });
    let child = Folder { name: "jazz", parent: Arc::downgrade(&root) };
    let worker = thread::spawn(move || path_of(&child));
    drop(root);
    let path = worker.join().unwrap();
    assert!(path.ends_with("jazz"));
    assert!(matches!(path.components().count(), 1 | 2));
}
