use canary_ir::{Op, Operand, Order};
use canary_slice::unrolling::{Address, EventId, EventKind, Region, RegionId, ThreadId};
use canary_solve::Term;
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::Search;
use crate::candidate::Candidate;
use crate::locks::Locks;
use crate::pattern::{EventPattern, Field, Need};
use crate::search::is_trusted;
use crate::setting::Setting;
use crate::story::Story;

rule! {
    /// Two threads may access the same memory at once, and one of them writes it.
    ///
    /// That is undefined behaviour in C, C++ and Rust: an update can be lost, a value can be torn,
    /// and the compiler may keep a stale copy. Two atomic accesses do not race. A flag orders other
    /// memory only if it is stored with release and loaded with acquire, so a relaxed one publishes
    /// nothing.
    ///
    /// ## Example
    ///
    /// ```c
    /// pthread_mutex_lock(&lock);
    /// jobs_done++;                 // in each worker
    /// pthread_mutex_unlock(&lock);
    ///
    /// printf("%d\n", jobs_done);   // in main, without the lock
    /// ```
    ///
    /// ## Remedy
    ///
    /// Hold one lock at every access, make the variable atomic, or finish writing it before the other
    /// thread can see it.
    DATA_RACE {
        id: "data-race",
        cwe: 362,
        severity: 5.3,
        precision: "medium",
        is_default: false,
        search: Search::EventPattern { candidates, is_universal: false },
    }
}

/// The pairs that are kept for two instructions in two threads.
const MOST_EACH: usize = 12;
/// How many releases after an access, and acquires before one, are told apart.
const MOST_BARRIERS: usize = 4;

#[derive(Clone, Copy)]
struct Access {
    event: EventId,
    pointer: Operand,
    when: Term,
    address: Address,
    size: u64,
    writes: bool,
    is_atomic: bool,
    is_in_library: bool,
}

/// An event, and the condition that it orders memory.
type Barrier = (EventId, Term);

/// The events that may order memory between threads, each list in order.
#[derive(Default)]
struct Barriers {
    releases: Vec<Barrier>,
    acquires: Vec<Barrier>,
    relaxed: Vec<EventId>,
}

fn accesses(locks: &Locks<'_>) -> IndexMap<RegionId, Vec<Access>, FxBuildHasher> {
    let (Setting { unrolling, analysis, .. }, mut all) =
        (locks.setting, IndexMap::<_, Vec<_>, _>::default());
    let mut vtables = FxHashMap::default();
    for (event, at) in unrolling.events.iter() {
        let EventKind::Access { pointer, ref arms, writes, .. } = at.kind else { continue };
        let inst = &analysis.pointers.body(at.site.clone).insts[at.site.value];
        let size = match inst.op {
            _ if analysis.pointers.is_stand_in(at.site.clone) => continue,
            // The stub of a library's function only guesses what that writes.
            Op::Fill { byte: Operand::Undefined, .. }
                if analysis.pointers.body(at.site.clone).is_library =>
            {
                continue;
            }
            Op::Store { ty, .. } => ty.bytes(),
            Op::Copy { length: Operand::Int(bytes), .. }
            | Op::Fill { length: Operand::Int(bytes), .. } => bytes,
            Op::Copy { .. } | Op::Fill { .. } | Op::Call { .. } => 1,
            _ => inst.ty.bytes(),
        };
        for &(when, leaf) in arms {
            let Some(address) = unrolling.regions.address(&unrolling.terms, leaf) else { continue };
            if let Op::Store { value: table @ Operand::Symbol(symbol, offset), .. } = inst.op
                && analysis.pointers.code.is_vtable(symbol, offset.cast_unsigned())
                && vtables.insert(leaf, table) == Some(table)
            {
                continue;
            }
            let (is_atomic, is_in_library) =
                (inst.op.order() != Order::Plain, analysis.program().is_in_library(inst.location));
            all.entry(address.region).or_default().push(Access {
                event,
                pointer,
                when,
                address,
                size,
                writes,
                is_atomic,
                is_in_library,
            });
        }
    }
    // What another library defines, such as `std::cout`, is that library's to guard.
    all.retain(|&region, _| match unrolling.regions.get(region) {
        Region::Symbol(symbol) => analysis.program().global(symbol).is_some(),
        region => !matches!(region, Region::Handle(_)),
    });
    all
}

impl Access {
    fn conflicts(&self, other: &Self) -> bool {
        let gap = i128::from(other.address.offset) - i128::from(self.address.offset);
        let overlaps = gap < self.size.into() && -gap < other.size.into();
        (self.writes || other.writes)
            && !(self.is_atomic && other.is_atomic)
            && (overlaps || self.address.index != other.address.index)
    }

    /// Whether its index comes from iterations or calls that were not unrolled.
    fn is_anywhere(&self, Setting { unrolling, .. }: Setting<'_>) -> bool {
        let mut terms = Vec::new();
        self.address.index.into_iter().for_each(|index| {
            unrolling.terms.collect(index, &mut FxHashSet::default(), &mut terms)
        });
        terms
            .iter()
            .any(|term| unrolling.forgotten.contains(term) || unrolling.terms.is_abstracted(*term))
    }
}

impl Barriers {
    fn new(Setting { unrolling, analysis, .. }: Setting<'_>) -> Self {
        let mut all = Self::default();
        for (id, event) in unrolling.events.iter() {
            // The end of a thread is no instruction, and its function may have none.
            let is_end = matches!(event.kind, EventKind::End);
            let op = if is_end { &Op::Unknown } else { analysis.pointers.op(event.site) };
            let order = match event.kind {
                _ if analysis.pointers.is_stand_in(event.site.clone) => Order::Both,
                EventKind::Lock { .. } | EventKind::Join(_) => Order::Acquire,
                EventKind::Unlock { .. } | EventKind::Spawn(_) | EventKind::End => Order::Release,
                EventKind::Signal | EventKind::Skipped if matches!(op, Op::Call { .. }) => {
                    Order::Both
                }
                EventKind::Signal | EventKind::Access { .. } => op.order(),
                _ => Order::Plain,
            };
            // An exchange that fails stores nothing, and is a load with its second ordering.
            let succeeds = unrolling.exchanges.get(&id).copied().unwrap_or(Term::TRUE);
            let is_weaker_on_failure =
                matches!(op, Op::CompareExchange { failure: Order::Relaxed, .. });
            all.relaxed.extend((order == Order::Relaxed || is_weaker_on_failure).then_some(id));
            if matches!(order, Order::Release | Order::Both) && !matches!(op, Op::Load { .. }) {
                all.releases.push((id, succeeds));
            }
            if matches!(order, Order::Acquire | Order::Both) && !matches!(op, Op::Store { .. }) {
                all.acquires.push((id, if is_weaker_on_failure { succeeds } else { Term::TRUE }));
            }
        }
        all
    }

    /// That nothing orders the two, although `first` is earlier: its thread releases nothing until the
    /// other has come, or the other's acquires nothing since. `None` if no relaxed access is near either.
    fn leave_unordered(
        &self,
        Setting { unrolling, .. }: Setting<'_>,
        first: EventId,
        second: EventId,
    ) -> Option<Need> {
        let thread = |event: EventId| unrolling.events[event].thread;
        let is_of = |event: EventId, other: EventId| thread(event) == thread(other);
        let releases =
            self.releases[self.releases.partition_point(|each| each.0 <= first)..].iter();
        let releases =
            Vec::from_iter(releases.take(MOST_BARRIERS).take_while(|each| is_of(each.0, first)));
        let acquires =
            self.acquires[..self.acquires.partition_point(|each| each.0 < second)].iter().rev();
        let acquires =
            Vec::from_iter(acquires.take(MOST_BARRIERS).take_while(|each| is_of(each.0, second)));
        let next = self.relaxed.get(self.relaxed.partition_point(|&event| event <= first));
        let last = self.relaxed[..self.relaxed.partition_point(|&event| event < second)].last();
        let is_near = next.is_some_and(|&next| {
            is_of(next, first) && releases.first().is_none_or(|release| next < release.0)
        }) || last.is_some_and(|&last| {
            is_of(last, second) && acquires.first().is_none_or(|acquire| last >= acquire.0)
        });
        let outside = |barriers: &[&Barrier], order: &dyn Fn(EventId) -> Need| {
            let each =
                barriers.iter().enumerate().map(|(index, &&(barrier, orders))| match index + 1 {
                    MOST_BARRIERS => order(barrier),
                    _ => Need::Any(vec![
                        Need::OnWay(barrier).negated(),
                        Need::Holds(orders).negated(),
                        order(barrier),
                    ]),
                });
            Vec::from_iter(each)
        };
        is_near.then(|| {
            let unreleased = outside(&releases, &|release| Need::Before(second, release));
            let mut unacquired = outside(&acquires, &|acquire| Need::Before(acquire, first));
            unacquired.extend(
                unrolling.threads[thread(second)].spawn.map(|spawn| Need::Before(spawn, first)),
            );
            Need::Any(vec![Need::All(unreleased), Need::All(unacquired)])
        })
    }
}

fn candidates(locks: &Locks<'_>) -> Vec<Candidate> {
    let (setting, unrolling) = (locks.setting, locks.setting.unrolling);
    let (barriers, mut all) = (Barriers::new(setting), Vec::new());
    let mut counts = FxHashMap::<[(ThreadId, _); 2], usize>::default();
    for accesses in accesses(locks).values() {
        for (index, one) in accesses.iter().enumerate() {
            let thread = unrolling.events[one.event].thread;
            let others = accesses[index..]
                .partition_point(|other| unrolling.events[other.event].thread == thread);
            for other in accesses[index + others..].iter().filter(|other| one.conflicts(other)) {
                let count = counts
                    .entry([one, other].map(|access| {
                        (unrolling.events[access.event].thread, unrolling.events[access.event].site)
                    }))
                    .or_default();
                if *count >= MOST_EACH
                    || locks.are_excluded(one.event, other.event)
                    || !locks.are_parallel(one.event, other.event)
                {
                    continue;
                }
                *count += 1;
                // Without relaxed accesses, two that nothing orders can also come one right after the other.
                let next = Some(EventId(one.event.0 + 1))
                    .filter(|&next| unrolling.events[next].thread == thread);
                let adjacent =
                    Need::All(Vec::from_iter(next.map(|next| Need::Before(other.event, next))));
                let forwards = barriers.leave_unordered(setting, one.event, other.event);
                all.push(candidate(locks, one, other, forwards.unwrap_or(adjacent)));
                let backwards = barriers.leave_unordered(setting, other.event, one.event);
                all.extend(backwards.map(|unordered| candidate(locks, other, one, unordered)));
            }
        }
    }
    all.retain(|candidate| !is_trusted(setting, candidate));
    all
}

fn candidate(locks: &Locks<'_>, first: &Access, second: &Access, unordered: Need) -> Candidate {
    let (setting, mut need) =
        (locks.setting, vec![Need::in_turn(first.event, second.event), unordered]);
    need.extend([first.when, second.when].map(Need::Holds));
    let is_indexed = first.address.index != second.address.index;
    need.extend(
        is_indexed
            .then_some(Need::Overlap([first, second].map(|access| (access.address, access.size)))),
    );
    let narrower = if first.size < second.size { first } else { second };
    let topic = Field::of(setting, narrower.event, narrower.pointer, narrower.address);
    let held = [first, second].into_iter().find_map(|access| {
        let sure = setting.unrolling.holds[access.event].iter().rfind(|hold| hold.is_sure)?;
        Some(sure.takers.first()?.1)
    });
    let is_doubtful = is_indexed && (first.is_anywhere(setting) || second.is_anywhere(setting));
    let calls = (first.is_in_library || second.is_in_library).then(|| {
        let [one, other] = [first, second].map(|access| setting.own_location(access.event));
        [one.min(other), one.max(other)]
    });
    EventPattern { held, calls, is_doubtful, ..EventPattern::new(need, topic, describe) }.between(
        first.event,
        second.event,
        first.address,
    )
}

pub(super) fn describe(story: &Story<'_>) -> (String, String) {
    let Story { place, source_thread, sink_thread, writes, held, .. } = story;
    let [other, own] =
        [if writes[0] { "writes" } else { "reads" }, if writes[1] { "write" } else { "read" }];
    let message = format!("{sink_thread} may {own} {place} while {source_thread} {other} it");
    match held {
        Some((lock, holder)) => (
            format!("{message}, and {lock}, which {holder} holds there, does not keep them apart"),
            format!("hold {lock} at both accesses, and for writing where one writes"),
        ),
        None => (
            message,
            format!(
                "guard {place} with one lock, or make it atomic. A flag that publishes it needs release and acquire"
            ),
        ),
    }
}
