// Filters sentences against a lazily built set of stop words.
use std::collections::HashSet;
use std::sync::LazyLock;
use std::thread;

static STOP_WORDS: LazyLock<HashSet<&str>> = LazyLock::new(|| "a the of".split(' ').collect());

fn keywords(sentence: &str) -> Vec<String> {
    sentence
        .split_whitespace()
        .map(str::to_ascii_lowercase)
        .filter(|word| !STOP_WORDS.contains(word.as_str()))
        .collect()
}

fn main() {
    let worker = thread::Builder::new()
        .name("keywords".into())
        .spawn(|| {
            assert_eq!(thread::current().name(), Some("keywords"));
            keywords("The Edge of Town")
        })
        .unwrap();
    assert_eq!(keywords("A river"), ["river"]);
    assert_eq!(worker.join().unwrap().join("-"), "edge-town");
}
