// The wake-up is lost if it is sent before the worker starts to wait.
use std::sync::Arc;
use tokio::sync::Notify;

struct Service {
    name: &'static str,
    shutdown: Notify,
}

async fn serve(service: Arc<Service>) {
    println!("{} started", service.name);
    service.shutdown.notified().await; // expect: deadlock
    println!("{} stopped", service.name);
}

#[tokio::main]
async fn main() {
    let service = Arc::new(Service { name: "indexer", shutdown: Notify::new() });
    let worker = tokio::spawn(serve(Arc::clone(&service)));
    service.shutdown.notify_waiters();
    worker.await.unwrap(); // expect: deadlock
}
