// A timeout does not stop a blocking job, which goes on to read the freed settings.
use std::time::Duration;
use tokio::time::timeout;

struct Settings {
    rounds: u64,
}

fn crunch(address: usize) -> u64 {
    std::thread::sleep(Duration::from_millis(30));
    let rounds = unsafe { (*(address as *const Settings)).rounds }; // expect: use-after-free
    (0..rounds).sum()
}

#[tokio::main]
async fn main() {
    let settings = Box::into_raw(Box::new(Settings { rounds: 10 }));
    let address = settings as usize;
    let mut job = tokio::task::spawn_blocking(move || crunch(address));
    match timeout(Duration::from_millis(10), &mut job).await {
        Ok(sum) => println!("{}", sum.unwrap()),
        Err(_) => {
            eprintln!("the job is late");
        }
    }
    drop(unsafe { Box::from_raw(settings) });
}
