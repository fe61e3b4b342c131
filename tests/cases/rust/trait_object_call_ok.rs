// A boxed trait object is replaced only after the thread that calls it has been joined.
use std::thread;

trait Filter: Sync {
    fn apply(&self, sample: i32) -> i32;
}

struct Gain {
    factor: i32,
}

impl Filter for Gain {
    fn apply(&self, sample: i32) -> i32 {
        sample * self.factor
    }
}

struct Offset {
    amount: i32,
}

impl Filter for Offset {
    fn apply(&self, sample: i32) -> i32 {
        sample + self.amount
    }
}

struct FilterRef(*const dyn Filter);

unsafe impl Send for FilterRef {}

fn render(filter: FilterRef, sample: i32) -> i32 {
    unsafe { (*filter.0).apply(sample) }
}

fn main() {
    let mut filter: Box<dyn Filter> = Box::new(Gain { factor: 3 });
    let shared = FilterRef(&*filter);
    let audio = thread::spawn(move || render(shared, 100));

    let rendered = audio.join().unwrap();
    filter = Box::new(Offset { amount: 8 });

    println!("before: {rendered}, after: {}", filter.apply(100));
}
