// Partitions a slice around its median and sorts the two sides in parallel.
use std::thread;

fn parallel_sort<T: Ord + Send>(items: &mut [T]) {
    if items.len() < 2 {
        return;
    }
    let middle = items.len() / 2;
    items.select_nth_unstable(middle);
    let (low, high) = items.split_at_mut(middle);
    thread::scope(|s| {
        s.spawn(|| low.sort_unstable());
        high.sort();
    });
}

fn main() {
    let mut years = vec![1999, 1969, 2012, 1984, 1969, 2001];
    parallel_sort(&mut years);
    assert!(years.is_sorted());
    years.dedup();
    assert_eq!(years.len(), 5);
    assert_eq!(years.binary_search(&1999), Ok(2));
    assert_eq!(years.last(), Some(&2012));
}
