// The blocking mutex is taken only after the sleep and never held across an await.
use std::sync::Mutex;
use std::time::Duration;

async fn refresh(cache: &Mutex<Vec<u32>>) {
    tokio::time::sleep(Duration::from_millis(20)).await;
    let mut entries = cache.lock().unwrap();
    entries.push(7);
}

async fn report(cache: &Mutex<Vec<u32>>) {
    tokio::task::yield_now().await;
    let count = cache.lock().unwrap().len();
    println!("{count} entries");
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let cache = Mutex::new(vec![1, 2, 3]);
    tokio::join!(refresh(&cache), report(&cache));
}
