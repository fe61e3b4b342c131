// The two halves of a join take the same two locks in opposite orders.
use std::sync::Mutex;

fn start(waiting: &Mutex<Vec<u32>>, running: &Mutex<Vec<u32>>) {
    let mut waiting = waiting.lock().unwrap();
    let mut running = running.lock().unwrap(); // expect: deadlock
    running.extend(waiting.pop());
}

fn suspend(waiting: &Mutex<Vec<u32>>, running: &Mutex<Vec<u32>>) {
    let mut running = running.lock().unwrap();
    let mut waiting = waiting.lock().unwrap(); // expect: deadlock
    waiting.extend(running.pop());
}

fn main() {
    let waiting = Mutex::new(vec![1, 2]);
    let running = Mutex::new(vec![3]);
    rayon::join(|| start(&waiting, &running), || suspend(&waiting, &running)); // expect: deadlock
    println!("{:?}", running.lock().unwrap());
}
