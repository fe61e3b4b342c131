// Sorts chunks of a vector in scoped threads, with their number taken from the arguments.
use std::env;
use std::thread;

fn main() {
    let workers = env::args_os()
        .nth(1)
        .and_then(|arg| arg.to_str()?.parse::<usize>().ok())
        .or_else(|| thread::available_parallelism().ok().map(usize::from))
        .unwrap_or(1)
        .clamp(1, 3);
    let mut values = vec![42, 7, 19, 3, 88, 23, 5];
    let size = values.len().div_ceil(workers);
    let smallest = thread::scope(|scope| {
        let handles: Vec<_> = values
            .chunks_mut(size)
            .map(|chunk| {
                scope.spawn(move || {
                    chunk.sort_unstable();
                    chunk[0]
                })
            })
            .collect();
        assert!(handles.len() <= workers);
        handles.into_iter().map(|handle| handle.join().unwrap()).min()
    });
    assert_eq!(smallest, Some(3));
}
