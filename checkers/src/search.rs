//! Follows each source of a rule to the sinks that its value reaches in another thread.

use std::sync::Arc;

use canary_ir::LocationId;
use canary_pointers::points_to::{ClassId, Site};
use canary_pointers::trust::is_unsafe;
use canary_slice::scene::{EventId, Mark, Scene, Store, ThreadId};
use canary_solve::Term;
use canary_threads::Analysis;
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use crate::frames::sites;
use crate::locks::Locks;
use crate::meeting::Meeting;
use crate::rules::{Flow, Rule, Search, Source, Subject};
use crate::{Focus, Outcome, Remark, Tally};

/// The most candidates that one formula chooses among.
const MOST_PER_QUERY: usize = 96;

/// A source and a sink that one value flows to. It is the seed of a formula, and not yet evidence.
#[derive(Clone)]
pub struct Candidate {
    pub source: Source,
    pub sink: EventId,
    /// That the sink's pointer is the source's.
    pub when: Term,
    /// If it is there, it says all that the fault needs.
    pub meeting: Option<Arc<Meeting>>,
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
    pub scene: &'a Scene,
}

impl Setting<'_> {
    /// The calls from the thread's entry down to the event.
    pub fn whole_stack(&self, event: EventId) -> Vec<Site> {
        let event = &self.scene.events[event];
        let mut stack: Vec<Site> =
            std::iter::once(event.site).chain(self.scene.places.calls(event.place)).collect();
        stack.reverse();
        stack
    }

    /// The same, short of any allocator or deallocator.
    pub fn stack(&self, event: EventId) -> Vec<Site> {
        let mut stack = self.whole_stack(event);
        let outside =
            stack.iter().position(|site| self.analysis.pointers.wrapper(site.instance).is_some());
        stack.truncate(outside.unwrap_or(stack.len()).max(1));
        stack
    }

    /// The last of [`Self::stack`].
    pub fn site(&self, event: EventId) -> Site {
        self.stack(event).pop().unwrap_or(self.scene.events[event].site)
    }

    /// Where the user's own code is at the event.
    pub fn own_location(&self, event: EventId) -> Option<LocationId> {
        let locations = &self.analysis.program().locations;
        let chain = |site: Site| {
            let innermost = self.analysis.pointers.body(site.instance).insts[site.value].location;
            std::iter::successors(innermost, |&at| locations[at].inlined_at)
        };
        self.stack(event).into_iter().rev().flat_map(chain).find(|&at| !locations[at].is_library)
    }

    pub fn class(&self, event: EventId) -> ClassId {
        self.scene.threads[self.scene.events[event].thread].class
    }
}

/// Whether the memory is trusted, or else no code on either stack could misuse it.
pub fn is_trusted(setting: Setting<'_>, candidate: &Candidate) -> bool {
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

fn flows(setting: Setting<'_>, flow: &Flow, mut visit: impl FnMut(Candidate)) {
    let scene = setting.scene;
    let mut sinks: FxHashMap<Subject, Vec<(EventId, Term)>> = FxHashMap::default();
    for (id, event) in scene.events.iter() {
        (flow.sinks)(scene, &event.kind)
            .into_iter()
            .for_each(|(when, subject)| sinks.entry(subject).or_default().push((id, when)));
    }
    for source in (flow.sources)(scene) {
        for &(sink, when) in sinks.get(&source.subject).into_iter().flatten() {
            let candidate = Candidate { source, sink, when, meeting: None };
            if crosses(scene, &source, scene.events[sink].thread)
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
    let (scene, joins) = (setting.scene, setting.scene.joins());
    let program = setting.analysis.program();
    let has_suppressions = program.locations.values().iter().any(|at| at.is_suppressed);
    let mut groups: IndexMap<_, Vec<Candidate>, FxBuildHasher> = IndexMap::default();
    let mut add =
        |candidate: Candidate| {
            let Candidate { source, sink, ref meeting, .. } = candidate;
            let is_asked = |focus: &Focus| {
                source.event.into_iter().chain([sink]).any(|event| focus.has_event(setting, event))
            };
            if !focus.is_none_or(is_asked) {
                return;
            }
            tally.candidates += 1;
            if source
                .event
                .is_some_and(|source| source != sink && scene.happens_before(&joins, sink, source))
            {
                tally.ordered_candidates += 1;
                let text = "refuted: spawns and joins put the sink before the source";
                return remarks.extend(focus.map(|_| {
                    Remark::on_candidate(setting, rule, &candidate, "happens-before", text)
                }));
            }
            let origin = || source.event.map(|event| setting.site(event)).ok_or(source.subject);
            let topic = meeting
                .as_ref()
                .map(|meeting| meeting.calls.ok_or(meeting.topic))
                .ok_or_else(|| (origin(), setting.class(sink)));
            // Each pair that is asked about gets an answer of its own.
            let asked = focus.map(|_| (origin(), setting.site(sink)));
            let flag = meeting.as_ref().is_some_and(|meeting| meeting.is_doubtful);
            // A comment on one way to a fault must not hide another way.
            let ends = source.event.into_iter().chain([sink]).filter(|_| has_suppressions);
            let calls = ends.flat_map(|end| sites(setting.analysis, &setting.whole_stack(end)));
            let suppression = calls.filter(|&call| program.is_suppressed(call)).min();
            groups.entry((topic, (asked, suppression), flag)).or_default().push(candidate);
        };
    match &rule.search {
        Search::Flow(flow) => flows(setting, flow, add),
        Search::Run(_) => {}
        Search::Meeting { candidates, .. } => {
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
                c.meeting.as_ref().and(c.source.event).map(|event| scene.events[event].site),
            ))
        };
        let (first, rest): (Vec<_>, Vec<_>) = candidates.into_iter().partition(is_new);
        tally.unexamined += first.len().saturating_sub(MOST_PER_QUERY);
        candidates = first.into_iter().chain(rest).take(MOST_PER_QUERY).collect();
    }
    candidates
}
