//! Follows each source of a rule to the sinks that its value reaches in another thread.

use canary_flow::Analysis;
use canary_flow::points_to::{ClassId, Site};
use canary_flow::scene::{EventId, EventKind, Mark, Scene, Script, Store, ThreadId};
use canary_flow::trust::is_unsafe;
use canary_solve::Term;
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use crate::rules::{Rule, Source, Subject};
use crate::{Focus, Outcome, Remark, Tally};

/// The most candidates that one formula chooses among.
const MOST_PER_QUERY: usize = 96;

/// A source and a sink that one value flows to. It is the seed of a formula, and not yet evidence.
#[derive(Clone, Copy)]
pub struct Candidate {
    pub source: Source,
    pub sink: EventId,
    /// That the sink's pointer is the source's.
    pub when: Term,
}

/// Candidates of which any one makes the same finding.
pub struct Query {
    pub rule: &'static Rule,
    pub candidates: Vec<Candidate>,
}

/// A scene, with what is needed to tell where in the program its events are.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub analysis: &'a Analysis<'a>,
    pub script: &'a Script,
    pub scene: &'a Scene,
}

impl Setting<'_> {
    /// The calls from the thread's entry down to the event, short of any allocator or deallocator.
    pub fn stack(&self, event: EventId) -> Vec<Site> {
        let event = &self.scene.events[event];
        let mut stack: Vec<Site> =
            std::iter::once(event.site).chain(self.scene.places.calls(event.place)).collect();
        if let (Script::Episode { first, .. }, ThreadId(0)) = (self.script, event.thread) {
            stack.extend(first.above.iter().rev());
        }
        stack.reverse();
        let outside =
            stack.iter().position(|site| self.analysis.pointers.wrapper(site.instance).is_some());
        stack.truncate(outside.unwrap_or(stack.len()).max(1));
        stack
    }

    /// The last of [`Self::stack`].
    pub fn site(&self, event: EventId) -> Site {
        self.stack(event).pop().unwrap_or(self.scene.events[event].site)
    }

    pub fn class(&self, event: EventId) -> ClassId {
        self.scene.threads[self.scene.events[event].thread].class
    }
}

/// Whether the memory is trusted, or else no code on either stack could misuse it.
fn is_trusted(setting: Setting<'_>, candidate: &Candidate) -> bool {
    let Setting { scene, analysis, .. } = setting;
    let region = match candidate.source.subject {
        Subject::Object(region) => Some(region),
        Subject::Pointer(label) => match scene.regions.labelled(label) {
            // A null may be a message, or what a closure has captured.
            Mark::Stored(..) => None,
            mark => mark.address().map(|address| address.region),
        },
        Subject::Data(_) => return false,
    };
    region.and_then(|region| scene.trusted.get(&region).copied()).unwrap_or_else(|| {
        let mut sites = candidate
            .source
            .event
            .into_iter()
            .chain([candidate.sink])
            .flat_map(|event| setting.stack(event));
        !sites.any(|site| is_unsafe(&analysis.pointers, site.instance))
    })
}

/// A bad pointer has crossed threads if another thread made it, or may have replaced it. Data has
/// if another thread got it or passed it on.
fn crosses(scene: &Scene, source: &Source, sink: ThreadId) -> bool {
    let label = match source.subject {
        Subject::Object(_) => return source.thread(scene) != sink,
        Subject::Pointer(label) => label,
        Subject::Data(label) => {
            let relays = |store: &Store| {
                scene.events[store.event].thread != sink
                    && scene
                        .terms
                        .arms(store.value)
                        .iter()
                        .any(|arm| scene.terms.mark(arm.1) == Some(label))
            };
            return source.thread(scene) != sink
                || scene.cells.values().iter().flat_map(|cell| &cell.stores).any(relays);
        }
    };
    source.thread(scene) != sink
        || scene.stores_over(label).any(|store| scene.events[store.event].thread != sink)
}

/// `admit` may turn a candidate down, or put it in a query apart from those that it calls `false`.
pub fn queries(
    setting: Setting<'_>,
    rule: &'static Rule,
    mut admit: impl FnMut(&Candidate) -> Option<bool>,
    focus: Option<&Focus>,
    outcome: &mut Outcome,
) -> Vec<(Query, bool)> {
    let Outcome { tally, remarks, .. } = outcome;
    let scene = setting.scene;
    let mut sinks: FxHashMap<Subject, Vec<(EventId, Term)>> = FxHashMap::default();
    for (id, event) in scene.events.iter() {
        (rule.sinks)(scene, &event.kind)
            .into_iter()
            .for_each(|(when, subject)| sinks.entry(subject).or_default().push((id, when)));
    }
    let joins: Vec<EventId> = scene
        .events
        .iter()
        .filter(|event| matches!(event.1.kind, EventKind::Join(_)))
        .map(|event| event.0)
        .collect();
    let mut groups: IndexMap<_, Vec<Candidate>, FxBuildHasher> = IndexMap::default();
    for source in (rule.sources)(scene) {
        let origin = source.event.map(|event| setting.site(event)).ok_or(source.subject);
        for &(sink, when) in sinks.get(&source.subject).into_iter().flatten() {
            let candidate = Candidate { source, sink, when };
            if focus.is_some_and(|focus| {
                !source.event.into_iter().chain([sink]).any(|event| focus.has_event(setting, event))
            }) {
                continue;
            }
            let Some(flag) = Some(&candidate)
                .filter(|_| {
                    crosses(scene, &source, scene.events[sink].thread)
                        && !is_trusted(setting, &candidate)
                })
                .and_then(&mut admit)
            else {
                continue;
            };
            tally.candidates += 1;
            if source.event.is_some_and(|source| scene.happens_before(&joins, sink, source)) {
                tally.ordered_candidates += 1;
                let text = "refuted: spawns and joins put the sink before the source";
                remarks.extend(focus.map(|_| {
                    Remark::on_candidate(setting, rule, &candidate, "happens-before", text)
                }));
            } else {
                // Each pair that is asked about gets an answer of its own.
                groups
                    .entry(((origin, focus.map(|_| setting.site(sink))), setting.class(sink), flag))
                    .or_default()
                    .push(candidate);
            }
        }
    }
    let query = |((.., flag), candidates): ((_, _, bool), Vec<Candidate>)| {
        (Query { rule, candidates: thin(scene, candidates, tally) }, flag)
    };
    groups.into_iter().map(query).collect()
}

/// Of too many candidates, keeps first those that are at a new pair of places.
fn thin(scene: &Scene, mut candidates: Vec<Candidate>, tally: &mut Tally) -> Vec<Candidate> {
    if candidates.len() > MOST_PER_QUERY {
        let mut seen = FxHashSet::default();
        let is_new = |c: &Candidate| {
            seen.insert((
                c.source.thread(scene),
                c.source.subject,
                scene.events[c.sink].thread,
                scene.events[c.sink].site,
            ))
        };
        let (first, rest): (Vec<_>, Vec<_>) = candidates.into_iter().partition(is_new);
        tally.unexamined += first.len().saturating_sub(MOST_PER_QUERY);
        candidates = first.into_iter().chain(rest).take(MOST_PER_QUERY).collect();
    }
    candidates
}
