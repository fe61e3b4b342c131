// The loop that adds to the total through a raw pointer is sequential.
use rayon::prelude::*;

struct Total(*mut u64);
unsafe impl Sync for Total {}

impl Total {
    fn add(&self, value: u64) {
        unsafe { *self.0 += value };
    }
}

fn main() {
    let sizes = [3u64, 5, 8, 13];
    let squares: Vec<u64> = sizes.par_iter().map(|size| size * size).collect();
    let mut sum = 0;
    let total = Total(&mut sum);
    squares.iter().for_each(|square| total.add(*square));
    println!("{sum}");
}
