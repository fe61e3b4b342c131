// Dropping the runtime waits for a blocking task, also for one that another task awaits.
fn fill(address: usize) {
    unsafe { *(address as *mut u32) = 1 }
}

fn main() {
    let address = Box::into_raw(Box::new(0u32)) as usize;
    let runtime = tokio::runtime::Runtime::new().unwrap();
    runtime.spawn(async move { tokio::task::spawn_blocking(move || fill(address)).await });
    drop(runtime);
    drop(unsafe { Box::from_raw(address as *mut u32) });
}
