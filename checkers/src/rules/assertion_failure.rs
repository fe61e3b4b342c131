use super::Search;
use crate::story::Story;

rule! {
    /// An assertion fails under some schedule or some input.
    ///
    /// The process aborts, or without its assertions goes on in a state that its author ruled out. Only
    /// the executor finds it. It knows C's `assert`, and in Rust `assert_eq!`, `assert_ne!`, and
    /// `assert!` and `unreachable!` without a message.
    ///
    /// ## Example
    ///
    /// ```c
    /// lock(); spare--; unlock();      // another thread asserts `spare + used == ALL` here
    /// lock(); used++; unlock();
    /// ```
    ///
    /// ## Remedy
    ///
    /// Restore an invariant before the critical section that breaks it ends.
    ASSERTION_FAILURE {
        id: "assertion-failure",
        cwe: 617,
        severity: 5.3,
        precision: "high",
        is_default: false,
        search: Search::Run(describe),
    }
}

fn describe(story: &Story<'_>) -> (String, String) {
    (
        format!("an assertion may fail in {}", story.sink_thread),
        "keep what is asserted true whenever another thread can see it".to_owned(),
    )
}
