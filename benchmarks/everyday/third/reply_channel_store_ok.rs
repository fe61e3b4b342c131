// Serves a key-value store from one thread, with a reply channel per request.
use std::collections::HashMap;
use std::sync::mpsc::{Sender, channel};
use std::thread;

enum Request {
    Put(String, i32),
    Get(String, Sender<Option<i32>>),
}

fn main() {
    let (tx, rx) = channel();
    let server = thread::spawn(move || {
        let mut store = HashMap::new();
        for request in rx {
            match request {
                Request::Put(key, value) => drop(store.insert(key, value)),
                Request::Get(key, reply) => drop(reply.send(store.get(&key).copied())),
            }
        }
    });
    let (reply, answer) = channel();
    tx.send(Request::Put("apples".into(), 3)).unwrap();
    tx.send(Request::Get("apples".into(), reply)).unwrap();
    assert_eq!(answer.recv(), Ok(Some(3)));
    drop(tx);
    server.join().unwrap();
}
