// A reader follows a route pointer under its read lock, so the writer cannot free it meanwhile.
use std::sync::{Arc, RwLock};
use std::{mem, thread};

struct Route {
    port: u16,
}

struct Table {
    active: *mut Route,
}

unsafe impl Send for Table {}
unsafe impl Sync for Table {}

impl Drop for Table {
    fn drop(&mut self) {
        drop(unsafe { Box::from_raw(self.active) });
    }
}

fn lookup(table: &RwLock<Table>) -> u16 {
    let guard = table.read().unwrap();
    let route = guard.active;
    unsafe { (*route).port }
}

fn reroute(table: &RwLock<Table>, port: u16) {
    let fresh = Box::into_raw(Box::new(Route { port }));
    let mut guard = table.write().unwrap();
    let old = mem::replace(&mut guard.active, fresh);
    drop(unsafe { Box::from_raw(old) });
}

fn main() {
    let active = Box::into_raw(Box::new(Route { port: 80 }));
    let table = Arc::new(RwLock::new(Table { active }));
    let (for_reader, for_writer) = (Arc::clone(&table), Arc::clone(&table));

    let reader = thread::spawn(move || lookup(&for_reader));
    let writer = thread::spawn(move || reroute(&for_writer, 8080));

    println!("forwarding to port {}", reader.join().unwrap());
    writer.join().unwrap();
}
