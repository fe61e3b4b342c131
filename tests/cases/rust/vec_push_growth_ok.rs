// A Vec has room reserved for every push, so the raw slice that another thread sums stays valid.
use std::thread;

struct Window {
    start: *const u32,
    len: usize,
}

unsafe impl Send for Window {}

fn sum(window: Window) -> u64 {
    let mut total = 0;
    for index in 0..window.len {
        let sample = unsafe { *window.start.add(index) };
        total += u64::from(sample);
    }
    total
}

fn main() {
    let mut samples: Vec<u32> = Vec::with_capacity(1024);
    samples.extend_from_slice(&[3, 1, 4, 1]);

    let window = Window { start: samples.as_ptr(), len: samples.len() };
    let reader = thread::spawn(move || sum(window));

    for sample in 0..1000 {
        samples.push(sample);
    }

    let total = reader.join().unwrap();
    println!("the first window sums to {total}; {} samples held", samples.len());
}
