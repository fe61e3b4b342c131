// Voters record their choice, meet at a barrier, and the leader tallies.
use std::collections::BTreeMap;
use std::sync::{Barrier, Mutex, OnceLock};
use std::thread;

fn main() {
    let ballots = Mutex::new(BTreeMap::new());
    let barrier = Barrier::new(3);
    let winner = OnceLock::new();
    thread::scope(|s| {
        for choice in ["tea", "coffee", "tea"] {
            let (ballots, barrier, winner) = (&ballots, &barrier, &winner);
            s.spawn(move || {
                *ballots.lock().unwrap().entry(choice).or_insert(0) += 1;
                if barrier.wait().is_leader() {
                    let ballots = ballots.lock().unwrap();
                    let (name, _) = ballots.iter().max_by_key(|(_, n)| **n).unwrap();
                    winner.set(*name).unwrap();
                }
            });
        }
    });
    assert_eq!(winner.get(), Some(&"tea"));
    assert_eq!(ballots.into_inner().unwrap().len(), 2);
}
