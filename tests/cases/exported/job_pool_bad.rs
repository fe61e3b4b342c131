// A two-thread worker pool that runs closures and finishes its queue when dropped.
use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex};
use std::thread::{self, JoinHandle};

type Job = Box<dyn FnOnce() + Send>;

#[derive(Default)]
struct Queue {
    jobs: VecDeque<Job>,
    closed: bool,
}

#[derive(Default)]
struct Shared {
    queue: Mutex<Queue>,
    wake: Condvar,
}

impl Shared {
    fn next_job(&self) -> Option<Job> {
        let mut queue = self.queue.lock().unwrap(); // expect: deadlock
        while queue.jobs.is_empty() && !queue.closed {
            queue = self.wake.wait(queue).unwrap(); // expect: deadlock
        }
        queue.jobs.pop_front()
    }
}

pub struct Pool {
    shared: Arc<Shared>,
    workers: Vec<JoinHandle<()>>,
}

impl Pool {
    pub fn new() -> Self {
        let mut pool = Pool { shared: Arc::default(), workers: Vec::new() };
        for _ in 0..2 {
            let shared = Arc::clone(&pool.shared);
            pool.workers.push(thread::spawn(move || {
                while let Some(job) = shared.next_job() {
                    let _ = catch_unwind(AssertUnwindSafe(job));
                }
            }));
        }
        pool
    }

    pub fn execute<F: FnOnce() + Send + 'static>(&self, job: F) {
        self.shared.queue.lock().unwrap().jobs.push_back(Box::new(job));
        self.shared.wake.notify_one();
    }

    pub fn queued(&self) -> usize {
        self.shared.queue.lock().unwrap().jobs.len()
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        let mut queue = self.shared.queue.lock().unwrap();
        queue.closed = true;
        self.shared.wake.notify_all();
        // A job may own the last handle to the pool; the workers then exit on their own.
        let me = thread::current().id();
        if self.workers.iter().any(|w| w.thread().id() == me) {
            return;
        }
        for worker in self.workers.drain(..) {
            let _ = worker.join(); // expect: deadlock
        }
    }
}
