// Books non-overlapping time slots in a shared ordered map.
use std::collections::BTreeMap;
use std::sync::Mutex;
use std::thread;

fn book(diary: &Mutex<BTreeMap<u32, u32>>, from: u32, to: u32) -> bool {
    let mut diary = diary.lock().unwrap();
    let clash = diary.range(..to).next_back().is_some_and(|(_, &end)| end > from);
    if !clash {
        diary.insert(from, to);
    }
    !clash
}

fn main() {
    let diary = Mutex::new(BTreeMap::new());
    thread::scope(|s| {
        let other = s.spawn(|| book(&diary, 9, 11));
        let mine = book(&diary, 10, 12);
        assert_ne!(mine, other.join().unwrap());
    });
    let diary = diary.into_inner().unwrap();
    assert_eq!(diary.len(), 1);
    println!("{diary:?}");
}
