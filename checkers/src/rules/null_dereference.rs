use canary_slice::run::Fault;
use canary_slice::unrolling::{EventKind, Mark, Unrolling};
use canary_solve::Term;

use super::{Flow, Search, bad_pointers, marked};
use crate::candidate::{Source, Subject};
use crate::story::Story;

rule! {
    /// A thread may go through a pointer that another thread has cleared, or has not yet set.
    ///
    /// The access crashes the process. A pointer that is null from the start, in a global or in
    /// memory from `calloc`, counts too. A check for null does not help if the pointer is loaded
    /// again after it, and another thread can run in between.
    ///
    /// ## Example
    ///
    /// ```c
    /// if (client != NULL)      // another thread runs `client = NULL` here
    ///     client->heartbeats++;
    /// ```
    ///
    /// ## Remedy
    ///
    /// Check and use the pointer in one critical section, and clear it under the same lock. Set a
    /// pointer before starting the thread that uses it, or make that thread wait for it.
    NULL_DEREFERENCE {
        id: "null-dereference",
        cwe: 476,
        severity: 5.9,
        precision: "high",
        is_default: true,
        search: Search::Flow(Flow {
            fault: Fault::NullDereference,
            sources,
            sinks,
            describe,
        }),
    }
}

fn sources(unrolling: &Unrolling) -> Vec<Source> {
    bad_pointers(unrolling, |mark| matches!(mark, Mark::Stored(..) | Mark::Zeroed(_)))
}

fn sinks(unrolling: &Unrolling, event: &EventKind) -> Vec<(Term, Subject)> {
    if let EventKind::Access { arms, nullable: false, .. } = event {
        marked(unrolling, arms)
    } else {
        Vec::new()
    }
}

fn describe(story: &Story<'_>) -> (String, String) {
    let Story { pointer, source_thread, sink_thread, .. } = story;
    if story.is_stored && source_thread != sink_thread {
        return (
            format!(
                "{sink_thread} may go through {pointer} after {source_thread} has set it to null"
            ),
            "check and use the pointer in one critical section, and clear it under the same lock"
                .to_owned(),
        );
    }
    (
        format!("{sink_thread} may go through {pointer} while it is still null"),
        format!("set the pointer before {sink_thread} can get here, or wait until it is set"),
    )
}
