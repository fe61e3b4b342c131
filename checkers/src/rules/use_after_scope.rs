use canary_slice::run::Fault;
use canary_slice::unrolling::{EventKind, Unrolling};
use canary_solve::Term;

use super::{Flow, Search, objects_used};
use crate::candidate::{Source, Subject};
use crate::story::Story;

rule! {
    /// A thread may use another thread's local variable after that variable's scope has ended.
    ///
    /// Later calls reuse the stack, so the access reads or corrupts their variables. The variables
    /// of `main` count as living until the process ends.
    ///
    /// ## Example
    ///
    /// ```c
    /// void announce(int code) {
    ///     struct notice notice = { code };
    ///     pthread_create(&thread, NULL, notify, &notice);
    /// }                         // notify may not have read it yet
    /// ```
    ///
    /// ## Remedy
    ///
    /// Join the thread, or wait until it has copied what it needs, before leaving the scope. Or put
    /// the data on the heap, and let the thread free it.
    USE_AFTER_SCOPE {
        id: "use-after-scope",
        cwe: 825,
        severity: 7.5,
        precision: "high",
        is_default: true,
        search: Search::Flow(Flow {
            fault: Fault::UseAfterScope,
            sources,
            sinks: objects_used,
            describe,
        }),
    }
}

fn sources(unrolling: &Unrolling) -> Vec<Source> {
    let ends = unrolling.events.iter().filter_map(|(id, event)| match event.kind {
        EventKind::ScopeEnd(region) => {
            Some(Source { subject: Subject::Object(region), event: Some(id), when: Term::TRUE })
        }
        _ => None,
    });
    ends.collect()
}

fn describe(story: &Story<'_>) -> (String, String) {
    let Story { pointer, object, source_thread, sink_thread, .. } = story;
    (
        format!(
            "{sink_thread} may use {pointer} after what it points at has gone out of scope in {source_thread}"
        ),
        format!(
            "wait for {sink_thread} before the scope of {object} ends, or put the data on the heap"
        ),
    )
}
