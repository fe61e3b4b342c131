use canary_slice::run::Fault;
use canary_slice::unrolling::{EventKind, Mark, Unrolling};
use canary_solve::Term;

use super::{Flow, Search};
use crate::candidate::{Source, Subject};
use crate::story::Story;

rule! {
    /// Untrusted or secret data may reach a dangerous call by way of another thread.
    ///
    /// Input that reaches `system` or `exec` lets its author run commands, and a password that
    /// reaches a log or a socket is disclosed. A review of either thread alone shows nothing wrong.
    /// Sources, sinks and sanitisers are models, and users can add their own.
    ///
    /// ## Example
    ///
    /// ```c
    /// strncpy(hook.command, getenv("HOOK"), sizeof hook.command - 1);
    /// pthread_create(&thread, NULL, run_hook, &hook);  // calls system(hook.command)
    /// ```
    ///
    /// ## Remedy
    ///
    /// Check or escape input before sharing it, and keep secrets out of what other threads log. If
    /// a function of yours already makes the data safe, give it a model with `sanitizes = true`.
    TAINT_FLOW {
        id: "taint-flow",
        cwe: 668,
        severity: 7.5,
        precision: "medium",
        is_default: false,
        search: Search::Flow(Flow {
            fault: Fault::TaintFlow,
            sources,
            sinks,
            describe,
        }),
    }
}

fn sources(unrolling: &Unrolling) -> Vec<Source> {
    let tainted = unrolling.regions.marks().filter(|mark| matches!(mark.1, Mark::Tainted(..)));
    let source = |(label, _)| {
        Some(Source {
            subject: Subject::Data(label),
            event: Some(*unrolling.births.get(&label)?),
            when: Term::TRUE,
        })
    };
    tainted.filter_map(source).collect()
}

fn sinks(unrolling: &Unrolling, event: &EventKind) -> Vec<(Term, Subject)> {
    let EventKind::Consume { arms, taint, .. } = event else { return Vec::new() };
    let is_refused = |label| matches!(unrolling.regions.labelled(label), Mark::Tainted(.., kind) if kind == *taint);
    let refused = |&(when, leaf): &(Term, Term)| {
        Some((when, Subject::Data(unrolling.terms.mark(leaf).filter(|&label| is_refused(label))?)))
    };
    arms.iter().filter_map(refused).collect()
}

fn describe(story: &Story<'_>) -> (String, String) {
    let Story { pointer, object, source_thread, sink_thread, .. } = story;
    (
        format!(
            "{sink_thread} may pass on {pointer} while it holds what {source_thread} got from {object}"
        ),
        "check, escape or overwrite the data before another thread can get it".to_owned(),
    )
}
