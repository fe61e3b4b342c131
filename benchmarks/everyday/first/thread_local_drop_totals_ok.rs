// Threads count in thread-local tallies that add themselves to a total when dropped.
use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

static TOTAL: AtomicUsize = AtomicUsize::new(0);

struct Tally(Cell<usize>);

impl Drop for Tally {
    fn drop(&mut self) {
        TOTAL.fetch_add(self.0.get(), Ordering::Relaxed);
    }
}

thread_local!(static TALLY: Tally = Tally(Cell::new(0)));

fn work() -> usize {
    let me = thread::current();
    let (_, number) = me.name().unwrap().rsplit_once('-').unwrap();
    for _ in 0..number.parse::<usize>().unwrap() {
        TALLY.with(|tally| tally.0.set(tally.0.get() + 1));
    }
    TALLY.with(|tally| tally.0.get())
}

fn main() {
    let handles: Vec<_> = (1..=2)
        .map(|n| thread::Builder::new().name(format!("counter-{n}")).spawn(work).unwrap())
        .collect();
    let counted: Vec<usize> = handles.into_iter().map(|handle| handle.join().unwrap()).collect();
    assert_eq!(counted, [1, 2]);
    assert!(TOTAL.load(Ordering::Relaxed) <= 3);
}
