// Two threads each rebuild an Arc from an Arc::into_raw pointer that carries a count of its own.
use std::sync::Arc;
use std::thread;

struct Account {
    id: u32,
}

struct Token(*const Account);

unsafe impl Send for Token {}

fn on_complete(token: Token, stage: &str) {
    let account = unsafe { Arc::from_raw(token.0) };
    let id = account.id;
    drop(account);
    println!("{stage} finished for account {id}");
}

fn main() {
    let account = Arc::new(Account { id: 41 });
    let for_read = Token(Arc::into_raw(Arc::clone(&account)));
    let for_write = Token(Arc::into_raw(account));

    let reader = thread::spawn(move || on_complete(for_read, "read"));
    let writer = thread::spawn(move || on_complete(for_write, "write"));

    reader.join().unwrap();
    writer.join().unwrap();
}
