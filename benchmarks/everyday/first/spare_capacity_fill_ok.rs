// Two threads initialise the spare capacity of a vector, and main then sets its length.
use std::mem::MaybeUninit;
use std::thread;

fn fill(slots: &mut [MaybeUninit<String>], first: usize) {
    for (offset, slot) in slots.iter_mut().enumerate() {
        slot.write(format!("row {:02}", first + offset));
    }
}

fn main() {
    const ROWS: usize = 4;
    let mut rows: Vec<String> = Vec::with_capacity(ROWS);
    let (low, high) = rows.spare_capacity_mut()[..ROWS].split_at_mut(ROWS / 2);
    thread::scope(|scope| {
        scope.spawn(|| fill(low, 0));
        scope.spawn(|| fill(high, ROWS / 2));
    });
    // SAFETY: the scope has joined both threads, which wrote all ROWS slots.
    unsafe { rows.set_len(ROWS) };
    assert_eq!(rows.binary_search(&"row 03".to_string()), Ok(3));
    assert_eq!(rows.concat().len(), 6 * ROWS);
}
