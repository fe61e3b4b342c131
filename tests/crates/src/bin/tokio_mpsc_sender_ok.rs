// The first sender is dropped, so the collector ends when the producers do.
use tokio::sync::mpsc;

async fn collect(mut rx: mpsc::Receiver<u32>) -> u32 {
    let mut total = 0;
    loop {
        let next = rx.recv().await;
        let Some(value) = next else { return total };
        total += value;
    }
}

#[tokio::main]
async fn main() {
    let (tx, rx) = mpsc::channel(4);
    let collector = tokio::spawn(collect(rx));
    for id in 0..2 {
        let tx = tx.clone();
        tokio::spawn(async move {
            tx.send(id * 10).await.unwrap();
        });
    }
    drop(tx);
    let total = collector.await.unwrap();
    println!("{total}");
}
