// Main gives up its reference into the map before it joins the writer.
use dashmap::DashMap;
use std::sync::Arc;
use std::thread;

fn restock(stock: Arc<DashMap<u32, u32>>, item: u32) {
    stock.insert(item, 50);
}

fn main() {
    let stock = Arc::new(DashMap::new());
    stock.insert(7, 2);
    let shared = Arc::clone(&stock);
    let writer = thread::spawn(move || restock(shared, 7));
    let level = stock.get(&7).unwrap();
    println!("{} in stock", *level);
    drop(level);
    writer.join().unwrap();
}
