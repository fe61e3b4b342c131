// A shared tariff is freed after the loop that joins the Vec of threads reading it.
use std::thread::{self, JoinHandle};

struct Tariff {
    base: u64,
    per_unit: u64,
}

struct TariffRef(*const Tariff);

unsafe impl Send for TariffRef {}

fn bill(tariff: TariffRef, units: u64) -> u64 {
    let usage = units * unsafe { (*tariff.0).per_unit };
    usage + unsafe { (*tariff.0).base }
}

fn main() {
    let tariff = Box::new(Tariff { base: 500, per_unit: 12 });

    let mut workers: Vec<JoinHandle<u64>> = Vec::new();
    for units in [10, 250, 40, 75] {
        let shared = TariffRef(&*tariff);
        workers.push(thread::spawn(move || bill(shared, units)));
    }

    let mut revenue = 0;
    for worker in workers {
        revenue += worker.join().unwrap();
    }
    drop(tariff);

    println!("revenue: {revenue}");
}
