// Every task of the set is awaited before the table they read is freed.
use tokio::task::JoinSet;

#[derive(Clone, Copy)]
struct Table(*mut [u32; 4]);
unsafe impl Send for Table {}

async fn look_up(table: Table, index: usize) -> u32 {
    tokio::task::yield_now().await;
    unsafe { (*table.0)[index] }
}

#[tokio::main]
async fn main() {
    let table = Table(Box::into_raw(Box::new([2, 3, 5, 7])));
    let mut tasks = JoinSet::new();
    for index in 0..3 {
        tasks.spawn(look_up(table, index));
    }
    while let Some(found) = tasks.join_next().await {
        println!("{}", found.unwrap());
    }
    drop(unsafe { Box::from_raw(table.0) });
}
