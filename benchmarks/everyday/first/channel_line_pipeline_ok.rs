// Passes lines of standard input through a bounded channel to a thread that tallies words.
use std::collections::BTreeMap;
use std::io::{self, BufRead};
use std::sync::mpsc;
use std::thread;

fn main() {
    let (sender, receiver) = mpsc::sync_channel::<String>(1);
    let tally = thread::spawn(move || {
        let mut initials = BTreeMap::new();
        for line in receiver {
            for word in line.split_whitespace() {
                let first = word.chars().next().unwrap();
                *initials.entry(first).or_insert(0u64) += 1;
            }
        }
        initials
    });
    sender.send("an apple a day".to_owned()).unwrap();
    for line in io::stdin().lock().lines().map_while(Result::ok) {
        sender.send(line).unwrap();
    }
    drop(sender);
    let initials = tally.join().unwrap();
    assert!(initials[&'a'] >= 3);
}
