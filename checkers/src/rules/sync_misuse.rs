use canary_explore::Misuse;
use canary_ir::Language;
use canary_slice::unrolling::{EventId, Operation, Region, Verb};

use super::Search;
use crate::candidate::Candidate;
use crate::locks::{Locks, may_be_same};
use crate::pattern::{EventPattern, Field, Need};
use crate::setting::Setting;
use crate::story::{Describe, Story};

rule! {
    /// A lock, a condition variable or a thread's handle may be used against its rules.
    ///
    /// POSIX leaves it undefined to initialise one twice, to destroy one that is held or will still be
    /// used, to unlock or wait with a mutex that the thread does not hold, and to join a thread twice.
    /// What happens is most often that two threads get into one critical section, or that one hangs.
    ///
    /// ## Example
    ///
    /// ```c
    /// pthread_mutex_destroy(&metrics.lock);    // the flusher may still lock it
    /// pthread_join(flusher, NULL);
    /// ```
    ///
    /// ## Remedy
    ///
    /// Initialise it before any thread starts, or under `pthread_once`, and destroy it after the last
    /// join. Unlock in the thread that locked, and let one thread own each handle.
    SYNC_MISUSE {
        id: "sync-misuse",
        cwe: 667,
        severity: 5.3,
        precision: "high",
        is_default: false,
        search: Search::EventPattern { candidates, is_universal: true },
    }
}

fn candidates(locks: &Locks<'_>) -> Vec<Candidate> {
    let Setting { unrolling, analysis, .. } = locks.setting;
    // Rust's types rule all of this out, and the library's own objects are trusted.
    let is_judged = |operation: &&Operation| {
        let site = unrolling.events[operation.event].site;
        let body = analysis.pointers.body(site.clone);
        let is_rusts = body.language == Language::Rust
            && analysis.program().is_in_library(body.insts[site.value].location);
        !is_rusts && unrolling.trusted.get(&operation.address.region) != Some(&true)
    };
    let (operations, mut all) =
        (Vec::from_iter(locks.operations.iter().filter(is_judged)), Vec::new());
    for first in operations
        .iter()
        .filter(|first| matches!(first.verb, Verb::Init | Verb::Destroy | Verb::Join))
    {
        let may_follow = |second: &&&Operation| {
            second.event != first.event
                && may_be_same(first.address, second.address)
                && !locks.is_before(second.event, first.event)
        };
        all.extend(
            operations
                .iter()
                .filter(may_follow)
                .filter_map(|second| sequence(locks, first, second)),
        );
        let cells =
            analysis.pointers.to.of(unrolling.events[first.event].site.clone, first.pointer);
        if first.verb == Verb::Init && analysis.is_initialised_for_good(cells) {
            let need = vec![Need::Happens(first.event), Need::Holds(first.when)];
            all.push(
                EventPattern::new(need, locks.field(first), initialised_by_definition).between(
                    first.event,
                    first.event,
                    first.address,
                ),
            );
        }
        if first.verb == Verb::Destroy {
            for (_, lock, need) in locks.held(first.event).filter(|held| held.0 == first.address) {
                let need = vec![Need::Happens(first.event), Need::Holds(first.when), need];
                all.push(EventPattern::new(need, locks.field(first), destroyed_held).between(
                    lock,
                    first.event,
                    first.address,
                ));
            }
        }
    }
    let unlocks = locks.loose_unlocks.iter().filter(is_judged);
    all.extend(unlocks.filter_map(|unlock| stray(locks, unlock)));
    all
}

/// One operation makes another on the same object wrong, unless a third undoes it in between.
fn sequence(locks: &Locks<'_>, first: &Operation, second: &Operation) -> Option<Candidate> {
    let unrolling = locks.setting.unrolling;
    let (undoes, describe): (_, Describe) = match (first.verb, second.verb) {
        (Verb::Init, Verb::Init) => (Verb::Destroy, initialised_twice),
        (Verb::Join, Verb::Join)
            if matches!(unrolling.regions.get(first.address.region), Region::Handle(_)) =>
        {
            (Verb::Init, joined_twice)
        }
        (Verb::Destroy, verb) if verb != Verb::Init => (Verb::Init, used_after_destroy),
        _ => return None,
    };
    let is_local = unrolling.events[first.event].thread == unrolling.events[second.event].thread;
    let mut need =
        vec![Need::in_turn(first.event, second.event), Need::same(first.address, second.address)];
    need.extend([first.when, second.when].map(Need::Holds));
    for third in locks.operations.iter().filter(|third| third.verb == undoes) {
        // One iteration of a loop over an array stands for those that were skipped.
        if third.address == first.address || locks.are_confusable(third.address, first.address) {
            let between = [
                Need::in_turn(first.event, third.event),
                Need::Before(third.event, second.event),
                Need::Holds(third.when),
            ];
            need.push(Need::All(between.into()).negated());
        }
    }
    let is_anywhere = |operation: &Operation| operation.address.index.is_some();
    let is_doubtful = (first.address != second.address
        && (is_anywhere(first) || is_anywhere(second)))
        || (is_local
            && first.verb != Verb::Join
            && locks.skipped_between(first.event, second.event).next().is_some());

    // One early teardown destroys all the locks of an object.
    let owner = if first.verb == Verb::Destroy {
        unrolling.objects.get(&first.address.region)
    } else {
        None
    };
    let topic = owner.map_or_else(|| locks.field(first), |owner| Field::Within(owner.0, 0));
    Some(EventPattern { is_doubtful, ..EventPattern::new(need, topic, describe) }.between(
        first.event,
        second.event,
        first.address,
    ))
}

/// The thread may not hold the lock that it gives up. The source is where any thread last took it.
fn stray(locks: &Locks<'_>, unlock: &Operation) -> Option<Candidate> {
    let (unrolling, event) = (locks.setting.unrolling, unlock.event);
    let is_own = |other: EventId| unrolling.events[other].thread == unrolling.events[event].thread;
    let is_lock = |other: &&Operation| matches!(other.verb, Verb::Lock { .. } | Verb::Try);
    // A loop that backs off and tries again, as `std::lock` does, forgets which locks it has.
    let is_retried = |lock: &Operation| {
        lock.verb == Verb::Try
            && unrolling.places.iterations(unrolling.events[lock.event].place).next().is_some()
    };
    let is_unclear = unlock.address.index.is_some()
        || locks.is_unknown(unlock.address)
        || locks.operations.iter().filter(is_lock).any(|lock| {
            is_own(lock.event)
                && lock.event < event
                && (is_retried(lock) || locks.are_confusable(lock.address, unlock.address))
        })
        || locks
            .skipped_between(EventId(0), event)
            .any(|call| is_own(call) && locks.synchronises(call));
    if is_unclear {
        return None;
    }
    let holds = unrolling.holds[event].iter().filter(|hold| hold.address == unlock.address);
    let is_held = Need::Any(holds.map(|hold| Need::Holds(hold.when)).collect());
    let need = vec![Need::Happens(event), Need::Holds(unlock.when), is_held.negated()];
    let describe =
        if unlock.verb == Verb::Wait { waits_unlocked as Describe } else { unlocks_unheld };
    let pattern = EventPattern::new(need, locks.field(unlock), describe);
    let mut earlier =
        locks.operations.iter().filter(is_lock).filter(|lock| lock.address == unlock.address);
    let source = earlier.rfind(|lock| {
        unrolling.leads_to(lock.event, event) && unrolling.is_on_way(lock.event, event)
    });
    Some(pattern.between(source.map_or(event, |lock| lock.event), event, unlock.address))
}

pub(super) fn words_for(misuse: Misuse) -> Describe {
    match misuse {
        Misuse::InitialisedTwice => initialised_twice,
        Misuse::InitialisedByDefinition => initialised_by_definition,
        Misuse::UsedAfterDestroy => used_after_destroy,
        Misuse::DestroyedHeld => destroyed_held,
        Misuse::JoinedTwice => joined_twice,
        Misuse::UnlocksUnheld => unlocks_unheld,
        Misuse::WaitsUnlocked => waits_unlocked,
    }
}

fn initialised_twice(story: &Story<'_>) -> (String, String) {
    let Story { place, source_thread, sink_thread, .. } = story;
    (
        format!("{sink_thread} may initialise {place} after {source_thread} already has"),
        format!("initialise {place} once: before any thread starts, or under `pthread_once`"),
    )
}

fn initialised_by_definition(story: &Story<'_>) -> (String, String) {
    let Story { place, sink_thread, .. } = story;
    (
        format!(
            "{sink_thread} may initialise {place}, which its definition has already initialised"
        ),
        format!("drop either this call or the initialiser of {place}"),
    )
}

fn used_after_destroy(story: &Story<'_>) -> (String, String) {
    let Story { place, source_thread, sink_thread, .. } = story;
    (
        format!("{sink_thread} may use {place} after {source_thread} has destroyed it"),
        format!("destroy {place} only once no thread will use it: join or wait first"),
    )
}

fn destroyed_held(story: &Story<'_>) -> (String, String) {
    let Story { place, sink_thread, .. } = story;
    (
        format!("{sink_thread} may destroy {place} while it holds it"),
        format!("unlock {place} first"),
    )
}

fn joined_twice(story: &Story<'_>) -> (String, String) {
    let Story { source_thread, sink_thread, .. } = story;
    (
        format!("{sink_thread} may join a thread that {source_thread} has already joined"),
        "let one owner join the thread, and note that it has".to_owned(),
    )
}

fn unlocks_unheld(story: &Story<'_>) -> (String, String) {
    let Story { place, sink_thread, .. } = story;
    (
        format!("{sink_thread} may unlock {place}, which it does not hold"),
        format!(
            "unlock {place} once, in the thread that locked it. To let another thread open it, use a semaphore"
        ),
    )
}

fn waits_unlocked(story: &Story<'_>) -> (String, String) {
    let Story { place, sink_thread, .. } = story;
    (
        format!("{sink_thread} may wait for a condition with {place}, which it does not hold"),
        format!("lock {place} before testing the condition"),
    )
}
