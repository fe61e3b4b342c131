// A consumer waits on a Condvar until the order pointer is no longer null.
use std::sync::{Arc, Condvar, Mutex};
use std::{ptr, thread};

struct Order {
    quantity: u32,
}

struct Slot {
    order: *mut Order,
}

unsafe impl Send for Slot {}

struct Mailbox {
    slot: Mutex<Slot>,
    filled: Condvar,
}

fn consume(mailbox: &Mailbox) -> u32 {
    let mut slot = mailbox.slot.lock().unwrap();
    while slot.order.is_null() {
        slot = mailbox.filled.wait(slot).unwrap();
    }
    unsafe { (*slot.order).quantity }
}

fn main() {
    let slot = Mutex::new(Slot { order: ptr::null_mut() });
    let mailbox = Arc::new(Mailbox { slot, filled: Condvar::new() });
    let shared = Arc::clone(&mailbox);
    let consumer = thread::spawn(move || consume(&shared));

    let order = Box::into_raw(Box::new(Order { quantity: 12 }));
    mailbox.slot.lock().unwrap().order = order;
    mailbox.filled.notify_one();

    println!("shipping {} items", consumer.join().unwrap());
    drop(unsafe { Box::from_raw(order) });
}
