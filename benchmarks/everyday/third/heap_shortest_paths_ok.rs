// Finds shortest paths from two towns over a graph built on first use.
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::OnceLock;
use std::thread;

static ROADS: OnceLock<Vec<Vec<(usize, u32)>>> = OnceLock::new();

fn distances(start: usize) -> Vec<Option<u32>> {
    let roads = ROADS.get_or_init(|| vec![vec![(1, 2), (2, 9)], vec![(2, 3)], vec![(0, 1)]]);
    let mut best = vec![None; roads.len()];
    let mut heap = BinaryHeap::from([Reverse((0, start))]);
    while let Some(Reverse((cost, town))) = heap.pop() {
        if best[town].is_none() {
            best[town] = Some(cost);
            heap.extend(roads[town].iter().map(|&(to, km)| Reverse((cost + km, to))));
        }
    }
    best
}

fn main() {
    let other = thread::spawn(|| distances(1));
    assert_eq!(distances(0)[2], Some(5));
    assert_eq!(other.join().unwrap()[0], Some(4));
}
