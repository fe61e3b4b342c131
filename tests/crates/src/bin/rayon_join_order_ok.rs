// The two halves of a join take the locks in the same order.
use std::sync::Mutex;

fn start(waiting: &Mutex<Vec<u32>>, running: &Mutex<Vec<u32>>) {
    let mut waiting = waiting.lock().unwrap();
    let mut running = running.lock().unwrap();
    running.extend(waiting.pop());
}

fn suspend(waiting: &Mutex<Vec<u32>>, running: &Mutex<Vec<u32>>) {
    let mut waiting = waiting.lock().unwrap();
    let mut running = running.lock().unwrap();
    waiting.extend(running.pop());
}

fn main() {
    let waiting = Mutex::new(vec![1, 2]);
    let running = Mutex::new(vec![3]);
    rayon::join(|| start(&waiting, &running), || suspend(&waiting, &running));
    println!("{:?}", running.lock().unwrap());
}
