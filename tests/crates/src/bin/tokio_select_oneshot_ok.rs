// The result is read only when the task has said that it is written.
use std::time::Duration;
use tokio::sync::oneshot;

static mut CHECKSUM: u32 = 0;

async fn compute(done: oneshot::Sender<()>) {
    let sum = (1..100).sum();
    unsafe { CHECKSUM = sum };
    let _ = done.send(());
}

#[tokio::main]
async fn main() {
    let (tx, rx) = oneshot::channel();
    let task = tokio::spawn(compute(tx));
    let finished = tokio::select! {
        reply = rx => reply.is_ok(),
        _ = tokio::time::sleep(Duration::from_millis(1)) => false,
    };
    if !finished {
        eprintln!("no answer in time");
        return;
    }
    let checksum = unsafe { CHECKSUM };
    println!("{checksum}");
    task.await.unwrap();
}
