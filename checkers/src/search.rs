//! Follows each source of a rule to the sinks that its value reaches in another thread.

use canary_pointers::trust::is_unsafe;
use canary_slice::unrolling::{EventId, Mark, Store, ThreadId, Unrolling};
use canary_solve::Term;
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use crate::candidate::Candidate;
use crate::candidate::{Source, Subject};
use crate::frames::sites;
use crate::locks::Locks;
use crate::rules::{Flow, Rule, Search};
use crate::setting::Setting;
use crate::{Focus, Outcome, Remark, Tally};

/// The most candidates that one formula chooses among.
const MOST_PER_QUERY: usize = 96;

/// Candidates of which any one makes the same finding.
pub struct Query {
    pub rule: &'static Rule,
    pub candidates: Vec<Candidate>,
}

/// Whether the memory is trusted, or else no code on either stack could misuse it.
pub fn is_trusted(setting: Setting<'_>, candidate: &Candidate) -> bool {
    let Setting { unrolling, analysis, .. } = setting;
    let region = match candidate.source.subject {
        Subject::Object(region) => Some(region),
        Subject::Pointer(label) => match unrolling.regions.labelled(label) {
            // A null may be a message, or what a closure has captured.
            Mark::Stored(..) => None,
            mark => mark.address().map(|address| address.region),
        },
        Subject::Data(_) => return false,
    };
    region.and_then(|region| unrolling.trusted.get(&region).copied()).unwrap_or_else(|| {
        let mut sites = candidate
            .source
            .event
            .into_iter()
            .chain([candidate.sink])
            .flat_map(|event| setting.stack(event));
        !sites.any(|site| is_unsafe(&analysis.pointers, site.clone))
    })
}

/// A bad pointer has crossed threads if another thread made it, or may have replaced it. Data has
/// if another thread got it or passed it on.
fn crosses(unrolling: &Unrolling, source: &Source, sink: ThreadId) -> bool {
    let label = match source.subject {
        Subject::Object(_) => return source.thread(unrolling) != sink,
        Subject::Pointer(label) => label,
        Subject::Data(label) => {
            let relays = |store: &Store| {
                unrolling.events[store.event].thread != sink
                    && unrolling
                        .terms
                        .arms(store.value)
                        .iter()
                        .any(|arm| unrolling.terms.mark(arm.1) == Some(label))
            };
            return source.thread(unrolling) != sink
                || unrolling.cells.values().iter().flat_map(|cell| &cell.stores).any(relays);
        }
    };
    source.thread(unrolling) != sink
        || unrolling.stores_over(label).any(|store| unrolling.events[store.event].thread != sink)
}

fn flows(setting: Setting<'_>, flow: &Flow, mut visit: impl FnMut(Candidate)) {
    let unrolling = setting.unrolling;
    let mut sinks: FxHashMap<Subject, Vec<(EventId, Term)>> = FxHashMap::default();
    for (id, event) in unrolling.events.iter() {
        (flow.sinks)(unrolling, &event.kind)
            .into_iter()
            .for_each(|(when, subject)| sinks.entry(subject).or_default().push((id, when)));
    }
    for source in (flow.sources)(unrolling) {
        for &(sink, when) in sinks.get(&source.subject).into_iter().flatten() {
            let candidate = Candidate { source, sink, when, pattern: None };
            if crosses(unrolling, &source, unrolling.events[sink].thread)
                && !is_trusted(setting, &candidate)
            {
                visit(candidate);
            }
        }
    }
}

/// Each comes with whether its candidates are doubtful.
pub fn queries(
    setting: Setting<'_>,
    rule: &'static Rule,
    focus: Option<&Focus>,
    outcome: &mut Outcome,
) -> Vec<(Query, bool)> {
    let Outcome { tally, remarks, .. } = outcome;
    let (unrolling, joins) = (setting.unrolling, setting.unrolling.joins());
    let program = setting.analysis.program();
    let has_suppressions = program.locations.values().iter().any(|at| at.is_suppressed);
    let mut groups: IndexMap<_, Vec<Candidate>, FxBuildHasher> = IndexMap::default();
    let mut add =
        |candidate: Candidate| {
            let Candidate { source, sink, ref pattern, .. } = candidate;
            let is_asked = |focus: &Focus| {
                source.event.into_iter().chain([sink]).any(|event| focus.has_event(setting, event))
            };
            if !focus.is_none_or(is_asked) {
                return;
            }
            tally.candidates += 1;
            if source.event.is_some_and(|source| {
                source != sink && unrolling.happens_before(&joins, sink, source)
            }) {
                tally.ordered_candidates += 1;
                let text = "refuted: spawns and joins put the sink before the source";
                return remarks.extend(focus.map(|_| {
                    Remark::on_candidate(setting, rule, &candidate, "happens-before", text)
                }));
            }
            let origin = || source.event.map(|event| setting.site(event)).ok_or(source.subject);
            let topic = pattern
                .as_ref()
                .map(|pattern| pattern.calls.ok_or(pattern.topic))
                .ok_or_else(|| (origin(), setting.abstract_thread(sink)));
            // Each pair that is asked about gets an answer of its own.
            let asked = focus.map(|_| (origin(), setting.site(sink)));
            let flag = pattern.as_ref().is_some_and(|pattern| pattern.is_doubtful);
            // A comment on one way to a fault must not hide another way.
            let ends = if has_suppressions { [source.event, Some(sink)] } else { [None; 2] };
            let calls = ends
                .into_iter()
                .flatten()
                .flat_map(|end| sites(setting.analysis, &setting.whole_stack(end)));
            let suppression = calls.filter(|&call| program.is_suppressed(call)).min();
            groups.entry((topic, (asked, suppression), flag)).or_default().push(candidate);
        };
    match &rule.search {
        Search::Flow(flow) => flows(setting, flow, add),
        Search::Run(_) => {}
        Search::EventPattern { candidates, .. } => {
            let locks = Locks::new(setting);
            let mut all = candidates(&locks);
            all.sort_by_key(|candidate| {
                candidate.source.event.map_or(0, |source| source.0) + candidate.sink.0
            });
            all.into_iter().for_each(&mut add);
            tally.unexamined += locks.cuts.get();
        }
    }
    let query = |((.., flag), candidates): ((_, _, bool), Vec<Candidate>)| {
        (Query { rule, candidates: thin(unrolling, candidates, tally) }, flag)
    };
    groups.into_iter().map(query).collect()
}

/// Of too many candidates, keeps first those that are at a new pair of places.
fn thin(
    unrolling: &Unrolling,
    mut candidates: Vec<Candidate>,
    tally: &mut Tally,
) -> Vec<Candidate> {
    if candidates.len() > MOST_PER_QUERY {
        let mut seen = FxHashSet::default();
        let is_new = |c: &Candidate| {
            seen.insert((
                c.source.thread(unrolling),
                c.source.subject,
                unrolling.events[c.sink].thread,
                unrolling.events[c.sink].site,
                c.pattern.as_ref().and(c.source.event).map(|event| unrolling.events[event].site),
            ))
        };
        let (first, rest): (Vec<_>, Vec<_>) = candidates.into_iter().partition(is_new);
        tally.unexamined += first.len().saturating_sub(MOST_PER_QUERY);
        candidates = first.into_iter().chain(rest).take(MOST_PER_QUERY).collect();
    }
    candidates
}
