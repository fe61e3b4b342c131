// Both threads pass through Once::call_once before they read a lazily built table.
use std::sync::Once;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::{array, ptr, thread};

struct Squares {
    values: [usize; 16],
}

static INIT: Once = Once::new();

struct Lookup {
    table: AtomicPtr<Squares>,
}

impl Lookup {
    fn prepare(&self) {
        INIT.call_once(|| {
            let table = Box::new(Squares { values: array::from_fn(|n| n * n) });
            self.table.store(Box::into_raw(table), Ordering::Release);
        });
    }

    fn square(&self, n: usize) -> usize {
        let table = self.table.load(Ordering::Acquire);
        unsafe { (*table).values[n % 16] }
    }
}

fn main() {
    let lookup = Lookup { table: AtomicPtr::new(ptr::null_mut()) };

    thread::scope(|scope| {
        scope.spawn(|| {
            lookup.prepare();
            println!("worker: {}", lookup.square(7));
        });
        lookup.prepare();
        println!("main: {}", lookup.square(3));
    });

    drop(unsafe { Box::from_raw(lookup.table.into_inner()) });
}
