use canary_slice::run::Fault;

use super::{Flow, Search, frees, objects_freed};
use crate::story::Story;

rule! {
    /// Two threads may both free the same memory.
    ///
    /// The second free corrupts the allocator's records, or frees an object that other code has
    /// been given since.
    ///
    /// ## Example
    ///
    /// ```c
    /// struct packet *packet = atomic_load(&pending);  // both threads can get it
    /// atomic_store(&pending, NULL);
    /// free(packet);
    /// ```
    ///
    /// ## Remedy
    ///
    /// Give the object one owner. Where threads compete for it, take the pointer and clear its
    /// place in one step: in one critical section, or with an atomic exchange.
    DOUBLE_FREE {
        id: "double-free",
        cwe: 415,
        severity: 8.1,
        precision: "high",
        is_default: true,
        search: Search::Flow(Flow {
            fault: Fault::DoubleFree,
            sources: frees,
            sinks: objects_freed,
            describe,
        }),
    }
}

fn describe(story: &Story<'_>) -> (String, String) {
    let Story { pointer, source_thread, sink_thread, .. } = story;
    (
        format!("{sink_thread} may free {pointer} after {source_thread} has already freed it"),
        "give the object one owner, or take the pointer and clear its place in one atomic step"
            .to_owned(),
    )
}
