// A worker takes the most urgent job from a heap until the queue is closed and empty.
use std::collections::BinaryHeap;
use std::sync::{Arc, Condvar, Mutex};
use std::thread;

#[derive(Default)]
struct Queue {
    jobs: BinaryHeap<(u8, String)>,
    closed: bool,
}

fn main() {
    let shared = Arc::new((Mutex::new(Queue::default()), Condvar::new()));
    let theirs = Arc::clone(&shared);
    let worker = thread::spawn(move || {
        let (queue, changed) = &*theirs;
        let mut done = Vec::new();
        loop {
            let guard = queue.lock().unwrap();
            let mut guard = changed.wait_while(guard, |q| q.jobs.is_empty() && !q.closed).unwrap();
            match guard.jobs.pop() {
                Some((_, name)) => done.push(name),
                None => return done,
            }
        }
    });
    let (queue, changed) = &*shared;
    for (urgency, name) in [(9, "alert"), (1, "backup"), (5, "mail")] {
        queue.lock().unwrap().jobs.push((urgency, name.to_string()));
        changed.notify_one();
    }
    queue.lock().unwrap().closed = true;
    changed.notify_one();
    let done = worker.join().unwrap();
    assert_eq!(done.len(), 3);
    assert_eq!(done[0], "alert");
    let (queue, _) = Arc::into_inner(shared).unwrap();
    assert!(queue.into_inner().unwrap().jobs.is_empty());
}
