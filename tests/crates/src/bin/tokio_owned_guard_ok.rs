// The task writes the counter under an exclusive guard that it owns.
use std::sync::Arc;
use tokio::sync::RwLock;

static mut GENERATION: u64 = 0;

#[tokio::main]
async fn main() {
    let gate = Arc::new(RwLock::new(()));
    let reloader = tokio::spawn({
        let gate = gate.clone();
        async move {
            let guard = gate.write_owned().await;
            tokio::task::yield_now().await;
            unsafe { GENERATION += 1 };
            drop(guard);
        }
    });
    {
        let _guard = gate.read().await;
        let seen = unsafe { GENERATION };
        println!("generation {seen}");
    }
    reloader.await.unwrap();
}
