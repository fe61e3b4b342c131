// A blocking mutex is held across a sleep, so the other future blocks the only thread.
use std::sync::Mutex;
use std::time::Duration;

async fn refresh(cache: &Mutex<Vec<u32>>) {
    let mut entries = cache.lock().unwrap();
    tokio::time::sleep(Duration::from_millis(20)).await;
    entries.push(7);
}

async fn report(cache: &Mutex<Vec<u32>>) {
    tokio::task::yield_now().await;
    let count = cache.lock().unwrap().len(); // expect: deadlock
    println!("{count} entries");
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let cache = Mutex::new(vec![1, 2, 3]);
    tokio::join!(refresh(&cache), report(&cache)); // expect: deadlock
}
