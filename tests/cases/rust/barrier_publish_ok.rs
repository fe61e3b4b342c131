// Main fills in a pointer before it reaches the Barrier that releases the worker.
use std::mem::MaybeUninit;
use std::sync::{Arc, Barrier};
use std::thread;

struct Grid {
    cells: u32,
}

struct GridSlot(*const *const Grid);

unsafe impl Send for GridSlot {}

fn simulate(slot: GridSlot, start: Arc<Barrier>) -> u32 {
    start.wait();
    let grid = unsafe { *slot.0 };
    unsafe { (*grid).cells * 2 }
}

fn main() {
    let mut storage: Box<MaybeUninit<*const Grid>> = Box::new_uninit();
    let cell = storage.as_mut_ptr();
    let slot = GridSlot(cell);

    let start = Arc::new(Barrier::new(2));
    let shared = Arc::clone(&start);
    let worker = thread::spawn(move || simulate(slot, shared));

    let grid = Box::new(Grid { cells: 81 });
    unsafe { cell.write(&*grid) };
    start.wait();

    println!("{} updates", worker.join().unwrap());
}
