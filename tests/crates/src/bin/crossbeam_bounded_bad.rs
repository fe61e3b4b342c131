// Main sends every job before reading a result, and the worker has no room for its results.
use crossbeam_channel::{bounded, select, Receiver, Sender};
use std::thread;

fn work(jobs: Receiver<u32>, results: Sender<u32>, stop: Receiver<()>) {
    loop {
        let job = select! {
            recv(jobs) -> job => job.ok(),
            recv(stop) -> _ => None,
        };
        let Some(job) = job else { break };
        results.send(job * job).unwrap(); // expect: deadlock
    }
}

fn main() {
    let (job_tx, job_rx) = bounded(0);
    let (result_tx, result_rx) = bounded(1);
    let (stop_tx, stop_rx) = bounded(1);
    let worker = thread::spawn(move || work(job_rx, result_tx, stop_rx));
    for job in 0..3 {
        job_tx.send(job).unwrap(); // expect: deadlock
    }
    for _ in 0..3 {
        println!("{}", result_rx.recv().unwrap());
    }
    stop_tx.send(()).unwrap();
    worker.join().unwrap();
}
