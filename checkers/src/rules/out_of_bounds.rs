use super::Search;
use crate::story::Story;

rule! {
    /// A thread reads or writes outside the object that its pointer points into.
    ///
    /// The access reads or corrupts whatever lies beside the object. Between threads this most often
    /// comes of an index or a length that is checked, changed by another thread, and then used. Only
    /// the executor finds it, and it knows the bounds of whole objects, not those of their fields.
    ///
    /// ## Example
    ///
    /// ```c
    /// if (count < CAPACITY)       // another thread runs `count++` here
    ///     items[count++] = item;
    /// ```
    ///
    /// ## Remedy
    ///
    /// Check the index and use it in one critical section.
    OUT_OF_BOUNDS {
        id: "out-of-bounds",
        cwe: 119,
        severity: 8.1,
        precision: "high",
        is_default: false,
        search: Search::Run(describe),
    }
}

fn describe(story: &Story<'_>) -> (String, String) {
    let Story { place, sink_thread, writes, .. } = story;
    (
        format!(
            "{sink_thread} may {} {place} outside the bounds of its object",
            if writes[1] { "write" } else { "read" }
        ),
        "check the index or the length, and use it in the same critical section".to_owned(),
    )
}
