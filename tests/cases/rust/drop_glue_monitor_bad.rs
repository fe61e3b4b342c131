// A monitor's Drop asks its thread to stop but does not join it before the boxed field is freed.
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};

struct Limits {
    ceiling: u32,
}

struct LimitsRef(*const Limits);

unsafe impl Send for LimitsRef {}

struct Monitor {
    limits: Box<Limits>,
    stop: Arc<AtomicBool>,
    worker: Option<JoinHandle<()>>,
}

impl Drop for Monitor {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Release);
        if let Some(worker) = self.worker.take() {
            println!("stopping {:?}", worker.thread().id());
        }
    }
}

fn watch(limits: LimitsRef, stop: Arc<AtomicBool>) {
    while !stop.load(Ordering::Acquire) {
        let ceiling = unsafe { (*limits.0).ceiling }; // expect: use-after-free
        if ceiling < 50 {
            println!("ceiling is low: {ceiling}");
        }
        thread::yield_now();
    }
}

fn supervise(ceiling: u32) {
    let limits = Box::new(Limits { ceiling });
    let mut monitor = Monitor { limits, stop: Arc::default(), worker: None };
    let shared = LimitsRef(&*monitor.limits);
    let stop = Arc::clone(&monitor.stop);
    monitor.worker = Some(thread::spawn(move || watch(shared, stop)));
    println!("watching a ceiling of {}", monitor.limits.ceiling);
}

fn main() {
    supervise(90);
    println!("supervision ended");
}
