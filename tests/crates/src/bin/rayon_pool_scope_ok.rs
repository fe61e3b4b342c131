// The weights are freed after the scope has waited for its job.
use rayon::ThreadPoolBuilder;

struct Weights {
    scale: f64,
}

fn score(address: usize) {
    let scale = unsafe { (*(address as *const Weights)).scale };
    println!("{}", scale * 2.0);
}

fn main() {
    let pool = ThreadPoolBuilder::new().num_threads(2).build().unwrap();
    let address = Box::into_raw(Box::new(Weights { scale: 1.5 })) as usize;
    pool.scope(|scope| {
        scope.spawn(move |_| score(address));
    });
    drop(unsafe { Box::from_raw(address as *mut Weights) });
}
