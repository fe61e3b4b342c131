// A coarse clock, made with a builder, that a background thread advances until it is dropped.
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

struct State {
    stop: AtomicBool,
    now: AtomicU64,
}

struct StatePtr(*mut State);

unsafe impl Send for StatePtr {}
unsafe impl Sync for StatePtr {}

fn run(state: StatePtr, step: u64) {
    while !unsafe { (*state.0).stop.load(Ordering::Acquire) } { // expect: use-after-free
        unsafe { (*state.0).now.fetch_add(step, Ordering::Relaxed) }; // expect: use-after-free
        thread::sleep(Duration::from_millis(1));
    }
}

pub struct TickerBuilder {
    origin: u64,
    step: u64,
}

impl TickerBuilder {
    pub fn origin(mut self, origin: u64) -> Self {
        self.origin = origin;
        self
    }

    pub fn step(mut self, step: u64) -> Self {
        self.step = step;
        self
    }

    pub fn start(self) -> Ticker {
        let state = State { stop: AtomicBool::new(false), now: AtomicU64::new(self.origin) };
        let raw = Box::into_raw(Box::new(state));
        let theirs = StatePtr(raw);
        let worker = thread::spawn(move || run(theirs, self.step));
        Ticker { state: StatePtr(raw), worker: Some(worker) }
    }
}

pub struct Ticker {
    state: StatePtr,
    worker: Option<JoinHandle<()>>,
}

impl Ticker {
    pub fn builder() -> TickerBuilder {
        TickerBuilder { origin: 0, step: 1 }
    }

    pub fn now(&self) -> u64 {
        unsafe { (*self.state.0).now.load(Ordering::Relaxed) }
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        unsafe { (*self.state.0).stop.store(true, Ordering::Release) };
        drop(unsafe { Box::from_raw(self.state.0) });
        if let Some(worker) = self.worker.take() {
            let _ = worker.join();
        }
    }
}
