// A server on one thread, whose connections and whose timer take two locks in opposite orders.
use std::sync::Arc;
use std::time::Duration;
use tokio::io::AsyncReadExt;
use tokio::net::TcpListener;
use tokio::sync::Mutex;

#[tokio::main(flavor = "current_thread")]
async fn main() -> std::io::Result<()> {
    let listener = TcpListener::bind(std::net::SocketAddr::from(([127, 0, 0, 1], 0))).await?;
    let locks = Arc::new((Mutex::new(0), Mutex::new(0)));
    let for_timer = locks.clone();
    tokio::spawn(async move {
        loop {
            let first = for_timer.0.lock().await;
            tokio::time::sleep(Duration::from_millis(1)).await;
            *for_timer.1.lock().await += *first; // expect: deadlock
        }
    });
    loop {
        let (mut socket, _) = listener.accept().await?;
        let locks = locks.clone();
        tokio::spawn(async move {
            let mut bytes = [0; 4];
            let count = socket.read(&mut bytes).await.unwrap_or(0);
            let held = locks.1.lock().await;
            *locks.0.lock().await += *held + bytes[..count].len(); // expect: deadlock
        });
    }
}
