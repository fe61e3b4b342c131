// Chooses a log level from the environment and writes to a shared buffer.
use std::io::Write;
use std::sync::{Arc, Mutex};
use std::{env, thread};

fn level() -> usize {
    let text = env::var("LOG_LEVEL").unwrap_or_default();
    text.trim().parse().unwrap_or(1usize).min(2)
}

fn log(sink: &Mutex<Vec<u8>>, message: &str) {
    let label = ["error", "info", "debug"][level()];
    let mut sink = sink.lock().unwrap();
    writeln!(sink, "[{label:>5}] {message}").unwrap();
}

fn main() {
    let sink = Arc::new(Mutex::new(Vec::new()));
    let shared = Arc::clone(&sink);
    let worker = thread::spawn(move || log(&shared, "worker up"));
    log(&sink, "main up");
    worker.join().unwrap();
    let bytes = Arc::into_inner(sink).unwrap().into_inner().unwrap();
    let text = String::from_utf8(bytes).unwrap();
    assert_eq!(text.lines().count(), 2);
}
