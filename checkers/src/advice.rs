//! What a fix looks like in C++ and in Rust. A rule's own hint holds in any language.

use crate::Finding;

/// A rule, and its advice for each of the two.
const ADVICE: [(&str, [&str; 2]); 6] = [
    (
        "use-after-free",
        [
            "a `std::shared_ptr` that each thread holds keeps the object alive",
            "an `Arc` keeps the object alive, and `thread::scope` waits for those that borrow it",
        ],
    ),
    (
        "double-free",
        [
            "a `std::unique_ptr` that is moved has one owner",
            "a `Box` that is moved has one owner, and an `Arc` frees once",
        ],
    ),
    (
        "use-after-scope",
        [
            "capture by value, or declare a `std::jthread` after the variable",
            "`move` the value, or use `thread::scope`",
        ],
    ),
    (
        "uninitialized-pointer",
        [
            "start the thread only once the object is constructed",
            "a `OnceLock` is set before any thread can read it",
        ],
    ),
    (
        "data-race",
        [
            "use a `std::scoped_lock` or a `std::atomic`",
            "put the data in a `Mutex`, or use an atomic type",
        ],
    ),
    (
        "deadlock",
        [
            "a `std::scoped_lock` takes several locks safely, and unlocks on every way out",
            "a guard holds its lock until it is dropped, which `drop(guard)` or a block of its own brings forward",
        ],
    ),
];

/// It goes by the file of the fault. A header of C++ that ends in `.h` gets none.
pub fn add_to(finding: &mut Finding) {
    let file = finding.sink().frame().file.as_deref().unwrap_or_default();
    let (language, index) = match file.rsplit('.').next() {
        Some("cpp" | "cc" | "cxx" | "C" | "hpp" | "hh" | "hxx") => ("C++", 0),
        Some("rs") => ("Rust", 1),
        _ => return,
    };
    if let Some((_, advice)) = ADVICE.iter().find(|each| each.0 == finding.rule.id) {
        finding.hint += &format!(". In {language}, {}", advice[index]);
    }
}
