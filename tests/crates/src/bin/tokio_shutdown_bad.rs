// Nothing waits for the blocking task when its memory is freed.
fn fill(address: usize) {
    unsafe { *(address as *mut u32) = 1 } // expect: use-after-free
}

fn main() {
    let address = Box::into_raw(Box::new(0u32)) as usize;
    let runtime = tokio::runtime::Runtime::new().unwrap();
    runtime.spawn(async move { tokio::task::spawn_blocking(move || fill(address)).await });
    runtime.shutdown_background();
    drop(unsafe { Box::from_raw(address as *mut u32) });
}
