use canary_slice::run::Fault;

use super::{Flow, Search, frees, objects_used};
use crate::story::Story;

rule! {
    /// One thread may use memory after another has freed it.
    ///
    /// The allocator may have given the memory to other code by then, so the access reads or
    /// corrupts unrelated data. Passing the pointer to a library function that goes through it is a
    /// use, and so is locking a mutex that lies in the memory.
    ///
    /// ## Example
    ///
    /// ```c
    /// pthread_create(&thread, NULL, checksum, block);
    /// free(block);              // checksum may still be reading it
    /// pthread_join(thread, NULL);
    /// ```
    ///
    /// ## Remedy
    ///
    /// Join the thread, or wait until it is done with the object, before the free. If both threads
    /// need the object for an unknown time, count the references to it.
    USE_AFTER_FREE {
        id: "use-after-free",
        cwe: 416,
        severity: 8.1,
        precision: "high",
        is_default: true,
        search: Search::Flow(Flow {
            fault: Fault::UseAfterFree,
            sources: frees,
            sinks: objects_used,
            describe,
        }),
    }
}

fn describe(story: &Story<'_>) -> (String, String) {
    let Story { pointer, object, source_thread, sink_thread, .. } = story;
    (
        format!("{sink_thread} may use {pointer} after {source_thread} has freed it"),
        format!(
            "free {object} only once {sink_thread} is done with it: join or wait first, or count references"
        ),
    )
}
