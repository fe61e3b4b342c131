// Renders nested outlines using a thread-local depth and buffer.
use std::cell::{Cell, RefCell};
use std::fmt::Write;
use std::thread;

thread_local! {
    static DEPTH: Cell<usize> = const { Cell::new(0) };
    static TEXT: RefCell<String> = RefCell::default();
}

fn section(title: &str, body: impl FnOnce()) {
    let depth = DEPTH.replace(DEPTH.get() + 1);
    TEXT.with_borrow_mut(|text| writeln!(text, "{:depth$}{title}", "").unwrap());
    body();
    DEPTH.set(depth);
}

fn outline(title: &str) -> String {
    section(title, || section("details", || ()));
    TEXT.take()
}

fn main() {
    let other = thread::spawn(|| outline("costs"));
    assert_eq!(outline("plans"), "plans\n details\n");
    assert_eq!(other.join().unwrap().lines().count(), 2);
}
