// A read guard is still held when its task asks to write.
use std::sync::Arc;
use tokio::sync::RwLock;

#[tokio::main]
async fn main() {
    let table = Arc::new(RwLock::new(1));
    let write = async {
        let _held = table.write().await;
        tokio::task::yield_now().await;
    };
    tokio::join!(write, async { drop(table.read().await) });
    let owned = table.clone().read_owned().await;
    tokio::spawn(async move { drop(owned) });
    let borrowed = table.read().await;
    *table.write().await += *borrowed; // expect: deadlock
}
