// Readers of both kinds come and go, and then a writer.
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
    let copied = *table.read().await;
    *table.write().await += copied;
}
