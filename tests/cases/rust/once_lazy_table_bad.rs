// A worker skips Once::call_once and reads a lazily built table whose pointer may still be null.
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
        unsafe { (*table).values[n % 16] } // expect: null-dereference
    }
}

fn main() {
    let lookup = Lookup { table: AtomicPtr::new(ptr::null_mut()) };

    thread::scope(|scope| {
        scope.spawn(|| {
            println!("worker: {}", lookup.square(7));
        });
        lookup.prepare();
        println!("main: {}", lookup.square(3));
    });

    drop(unsafe { Box::from_raw(lookup.table.into_inner()) });
}
