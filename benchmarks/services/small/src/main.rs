//! Echoes bytes, and counts them. It is correct, and is only timed.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

#[derive(Default)]
struct State {
    counts: Mutex<HashMap<u8, u64>>,
    total: Mutex<u64>,
}

async fn serve(mut socket: TcpStream, state: Arc<State>) -> std::io::Result<()> {
    let mut byte = [0];
    while socket.read(&mut byte).await? > 0 {
        {
            let mut counts = state.counts.lock().unwrap();
            *counts.entry(byte[0]).or_default() += 1;
            *state.total.lock().unwrap() += 1;
        }
        socket.write_all(&byte).await?;
    }
    Ok(())
}

async fn report(state: Arc<State>) {
    loop {
        tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        let counts = state.counts.lock().unwrap();
        let total = state.total.lock().unwrap();
        println!("{} {}", counts.len(), total);
    }
}

#[tokio::main]
async fn main() -> std::io::Result<()> {
    let (listener, state) =
        (TcpListener::bind(("127.0.0.1", 0)).await?, Arc::new(State::default()));
    tokio::spawn(report(state.clone()));
    loop {
        let (socket, _) = listener.accept().await?;
        tokio::spawn(serve(socket, state.clone()));
    }
}
