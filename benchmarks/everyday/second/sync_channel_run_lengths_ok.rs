// Run-length encodes characters that arrive over a bounded channel.
use std::fmt::Write;
use std::sync::mpsc;
use std::thread;

fn main() {
    let (tx, rx) = mpsc::sync_channel::<char>(1);
    let encoder = thread::spawn(move || {
        let mut runs: Vec<(char, u32)> = Vec::new();
        for c in rx {
            match runs.last_mut() {
                Some((last, n)) if *last == c => *n += 1,
                _ => runs.push((c, 1)),
            }
        }
        runs
    });
    for c in "aabccc".chars() {
        tx.send(c).unwrap();
    }
    drop(tx);
    let mut text = String::new();
    for (c, n) in encoder.join().unwrap() {
        write!(text, "{n}{c}").unwrap();
    }
    assert_eq!(text, "2a1b3c");
}
