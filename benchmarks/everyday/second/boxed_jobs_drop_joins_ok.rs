// A background executor runs boxed closures and joins its thread when dropped.
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

type Job = Box<dyn FnOnce() + Send>;

struct Executor(Option<(mpsc::Sender<Job>, JoinHandle<()>)>);

impl Drop for Executor {
    fn drop(&mut self) {
        if let Some((jobs, thread)) = self.0.take() {
            drop(jobs);
            thread.join().unwrap();
        }
    }
}

fn main() {
    let (tx, rx) = mpsc::channel::<Job>();
    let executor = Executor(Some((tx, thread::spawn(move || rx.into_iter().for_each(|job| job())))));
    let bytes = Arc::new(AtomicUsize::new(0));
    for text in ["one", "three"] {
        let bytes = Arc::clone(&bytes);
        let job = Box::new(move || {
            bytes.fetch_add(text.len(), Ordering::Relaxed);
        });
        executor.0.as_ref().unwrap().0.send(job).unwrap();
    }
    drop(executor);
    assert_eq!(bytes.load(Ordering::Relaxed), 8);
}
