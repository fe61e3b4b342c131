// Lets two workers take paths from opposite ends of one queue.
use std::collections::{HashSet, VecDeque};
use std::path::PathBuf;
use std::sync::Mutex;
use std::thread;

fn drain(queue: &Mutex<VecDeque<PathBuf>>, front: bool) -> HashSet<PathBuf> {
    let mut done = HashSet::new();
    loop {
        let next = {
            let mut queue = queue.lock().unwrap();
            if front { queue.pop_front() } else { queue.pop_back() }
        };
        let Some(path) = next else { return done };
        done.insert(path.with_extension("o"));
    }
}

fn main() {
    let queue = Mutex::new(["a.c", "lib/b.c", "c.c"].map(PathBuf::from).into());
    thread::scope(|s| {
        let thief = s.spawn(|| drain(&queue, false));
        let mine = drain(&queue, true);
        let theirs = thief.join().unwrap();
        assert!(mine.is_disjoint(&theirs));
        assert_eq!(mine.len() + theirs.len(), 3);
    });
}
