// A function returns after the first result while other workers still read its local weights.
use std::sync::mpsc::{self, Sender};
use std::thread;

struct Weights {
    factor: u64,
    bias: u64,
}

struct WeightsRef(*const Weights);

unsafe impl Send for WeightsRef {}

fn score(candidate: u64, weights: WeightsRef, results: Sender<u64>) {
    let scaled = candidate * unsafe { (*weights.0).factor }; // expect: use-after-scope
    let total = scaled + unsafe { (*weights.0).bias }; // expect: use-after-scope
    let _ = results.send(total);
}

fn best_score(factor: u64) -> u64 {
    let weights = Weights { factor, bias: 5 };
    let (tx, rx) = mpsc::channel();
    for candidate in 1..=3 {
        let shared = WeightsRef(&weights);
        let results = tx.clone();
        thread::spawn(move || score(candidate, shared, results));
    }
    drop(tx);

    let mut best = 0;
    if let Ok(total) = rx.recv() {
        best = best.max(total);
    }
    best
}

fn main() {
    for factor in [2, 9] {
        println!("best score with factor {factor}: {}", best_score(factor));
    }
}
