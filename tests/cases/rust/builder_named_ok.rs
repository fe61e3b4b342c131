// A named thread from thread::Builder reads boxed settings that main frees after the join.
use std::io;
use std::thread;

struct Settings {
    retries: u32,
    backoff_ms: u32,
}

struct SettingsRef(*const Settings);

unsafe impl Send for SettingsRef {}

fn total_delay(settings: SettingsRef) -> u32 {
    let retries = unsafe { (*settings.0).retries };
    let backoff = unsafe { (*settings.0).backoff_ms };
    (0..retries).map(|attempt| backoff << attempt).sum()
}

fn main() -> io::Result<()> {
    let settings = Box::into_raw(Box::new(Settings { retries: 4, backoff_ms: 25 }));
    let shared = SettingsRef(settings);

    let builder = thread::Builder::new().name("planner".to_string()).stack_size(256 * 1024);
    let planner = builder.spawn(move || total_delay(shared))?;
    println!("started {}", planner.thread().name().unwrap_or("a thread"));

    let delay = planner.join().unwrap();
    drop(unsafe { Box::from_raw(settings) });

    println!("worst-case delay: {delay} ms");
    Ok(())
}
