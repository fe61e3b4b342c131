// Two tasks lock the same two accounts in opposite orders.
use std::sync::Arc;
use tokio::sync::Mutex;

struct Bank {
    checking: Mutex<i64>,
    savings: Mutex<i64>,
}

async fn save(bank: Arc<Bank>, amount: i64) {
    let mut checking = bank.checking.lock().await;
    let mut savings = bank.savings.lock().await; // expect: deadlock
    *checking -= amount;
    *savings += amount;
}

async fn withdraw(bank: Arc<Bank>, amount: i64) {
    let mut savings = bank.savings.lock().await;
    let mut checking = bank.checking.lock().await; // expect: deadlock
    *savings -= amount;
    *checking += amount;
}

#[tokio::main]
async fn main() {
    let bank = Arc::new(Bank { checking: Mutex::new(100), savings: Mutex::new(100) });
    let first = tokio::spawn(save(bank.clone(), 10));
    let second = tokio::spawn(withdraw(bank.clone(), 20));
    first.await.unwrap(); // expect: deadlock
    second.await.unwrap();
    println!("{}", bank.checking.lock().await);
}
