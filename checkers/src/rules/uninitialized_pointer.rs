use canary_slice::run::Fault;
use canary_slice::unrolling::{EventKind, Mark, Unrolling};
use canary_solve::Term;

use super::{Flow, Search, bad_pointers, marked};
use crate::candidate::{Source, Subject};
use crate::story::Story;

rule! {
    /// A thread may go through a pointer in shared memory before anything is stored there.
    ///
    /// Memory from `malloc` and on the stack holds whatever was there before, so the access crashes
    /// or touches unrelated data. Freeing such a pointer counts too.
    ///
    /// ## Example
    ///
    /// ```c
    /// struct job *job = malloc(sizeof *job);
    /// pthread_create(&thread, NULL, run, job);  // run reads job->input
    /// job->input = input;
    /// ```
    ///
    /// ## Remedy
    ///
    /// Fill in an object before another thread can reach it. If another thread fills it in, join
    /// that thread, or wait in a loop for a flag that it sets afterwards.
    UNINITIALIZED_POINTER {
        id: "uninitialized-pointer",
        cwe: 824,
        severity: 7.5,
        precision: "high",
        is_default: true,
        search: Search::Flow(Flow {
            fault: Fault::UninitializedPointer,
            sources,
            sinks,
            describe,
        }),
    }
}

fn sources(unrolling: &Unrolling) -> Vec<Source> {
    bad_pointers(unrolling, |mark| matches!(mark, Mark::Undefined(_)))
}

fn sinks(unrolling: &Unrolling, event: &EventKind) -> Vec<(Term, Subject)> {
    match event {
        EventKind::Access { arms, .. } | EventKind::Free { arms, .. } => marked(unrolling, arms),
        _ => Vec::new(),
    }
}

fn describe(story: &Story<'_>) -> (String, String) {
    let Story { pointer, sink_thread, .. } = story;
    (
        format!("{sink_thread} may go through {pointer} before any thread has set it"),
        format!("set the pointer before {sink_thread} can get here, or wait until it is set"),
    )
}
