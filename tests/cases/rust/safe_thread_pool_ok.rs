// A pool runs boxed closures taken from a shared Receiver and joins its workers when dropped.
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

type Job = Box<dyn FnOnce() + Send>;

struct Pool {
    jobs: Option<Sender<Job>>,
    workers: Vec<JoinHandle<usize>>,
}

fn work(queue: Arc<Mutex<Receiver<Job>>>) -> usize {
    let mut completed = 0;
    loop {
        let next = queue.lock().unwrap().recv();
        let Ok(job) = next else { return completed };
        job();
        completed += 1;
    }
}

impl Pool {
    fn new(size: usize) -> Self {
        let (jobs, queue) = mpsc::channel();
        let queue = Arc::new(Mutex::new(queue));
        let workers = (0..size)
            .map(|index| {
                let queue = Arc::clone(&queue);
                let builder = thread::Builder::new().name(format!("pool-{index}"));
                builder.spawn(move || work(queue)).unwrap()
            })
            .collect();
        Pool { jobs: Some(jobs), workers }
    }

    fn submit<T: Send + 'static>(&self, task: impl FnOnce() -> T + Send + 'static) -> Receiver<T> {
        let (tx, rx) = mpsc::channel();
        let job: Job = Box::new(move || {
            let _ = tx.send(task());
        });
        self.jobs.as_ref().unwrap().send(job).unwrap();
        rx
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        drop(self.jobs.take());
        for worker in self.workers.drain(..) {
            println!("a worker ran {} jobs", worker.join().unwrap());
        }
    }
}

fn main() {
    let pool = Pool::new(3);
    let journal = Arc::new(Mutex::new(Vec::new()));

    let mut pending = Vec::new();
    for title in ["north wind", "the long winter", "salt", "a map of rivers"] {
        let title = title.to_string();
        let journal = Arc::clone(&journal);
        pending.push(pool.submit(move || {
            let slug = title.replace(' ', "-");
            journal.lock().unwrap().push(title);
            slug
        }));
    }
    for result in pending {
        println!("slug: {}", result.recv().unwrap());
    }

    drop(pool);
    println!("handled {:?}", journal.lock().unwrap());
}
