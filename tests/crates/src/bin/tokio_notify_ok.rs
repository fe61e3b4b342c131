// The wake-up is stored as a permit, so the worker gets it even if it starts late.
use std::sync::Arc;
use tokio::sync::Notify;

struct Service {
    name: &'static str,
    shutdown: Notify,
}

async fn serve(service: Arc<Service>) {
    println!("{} started", service.name);
    service.shutdown.notified().await;
    println!("{} stopped", service.name);
}

#[tokio::main]
async fn main() {
    let service = Arc::new(Service { name: "indexer", shutdown: Notify::new() });
    let worker = tokio::spawn(serve(Arc::clone(&service)));
    service.shutdown.notify_one();
    worker.await.unwrap();
}
