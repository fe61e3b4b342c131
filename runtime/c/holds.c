// Delays a thread at a point of the plan, until the others have gone first.
//
// A hold ends when another thread has overtaken it, or when waiting is futile: every other thread
// sleeps, polls or is held itself. So a hold at a point that the program orders correctly costs
// a fraction of a millisecond, and one run can try many. Each hold also has a bound in time.
//
//     worker: [held] job->result = 1;        main: free(job);      the worker goes on, and faults
//     worker: [held] job->result = 1;        main: join(worker);   main sleeps, so the hold ends
//
// While a thread is held before an access, that memory is watched. A thread that gets to it is about
// to access it at the same moment, with nothing to order the two, and that is a data race.

// A thread counts as polling after this many looks at memory that has not changed. A sleep counts
// as many looks.
#define POLLING 2000
#define LOOKS_PER_SLEEP 500
// A sleep that ends this soon is waited for in any case.
#define SHORT_SLEEP 1500
// These are held in any case. The plan has its numbers from one process, and another may be shorter.
#define FIRST_VISITS 3

static bool holds_lock;
// Whether some wait has timed out while a thread was held.
static bool has_hold_timed_out;
static u32 holders;
static u32 holds_begun;
#define ANY_HOLD UINT32_MAX

// Where every other thread is idle, holds end from the bottom of this list.
enum standing { ENDS_PROCESS, IS_MEANT, IS_DELAYED, LEADS, MAKES_WAY };

static bool is_next_to_go(const struct thread *t) {
    EACH_THREAD(other)
        if (other != t && LOAD(other->hold.is_on) && (other->hold.turn > t->hold.turn || other->hold.is_released))
            return false;
    return true;
}

// Whether no other thread is on its way anywhere. `progress` sums what they have done so far.
static bool are_others_idle(const struct thread *t, u64 patient_until, bool is_patient, u64 *progress) {
    EACH_THREAD(other) {
        if (other == t || LOAD(other->hold.is_on)) continue;
        if (other->polls >= POLLING && !is_patient) continue;
        u64 wakes_at = LOAD(other->wakes_at);
        if ((wakes_at && wakes_at < patient_until) || !is_asleep(other)) return false;
        *progress += other->clock;
    }
    return true;
}

static struct thread *delayed_for(const struct thread *t, u32 target) {
    EACH_THREAD(other)
        if (other != t && LOAD(other->hold.is_on) && !other->hold.leads && other->hold.target == target) return other;
    return NULL;
}

// Patience begins when the others are first idle: from then on it is sleeps that keep them.
static void wait_out(struct thread *t, u64 patience, u64 bound) {
    u64 start = now(), idle_at = UNKNOWN, patient_until = 0;
    // While other threads are held, they cannot go first either.
    for (u64 time = start; time - start < patience + bound * (is_next_to_go(t) ? 2 : 3); time = now()) {
        if (LOAD(t->hold.is_released) || (t->hold.leads && delayed_for(t, t->hold.target))) return;
        u64 progress = 0, awaited_until = MAX(patient_until, time + SHORT_SLEEP);
        bool is_idle = is_next_to_go(t) && are_others_idle(t, awaited_until, time < patient_until, &progress);
        if (is_idle && patience && !patient_until) {
            patient_until = time + patience;
            continue;
        }
        // One look is not enough: a thread may have woken another that was looked at before it.
        if (is_idle && progress == idle_at) return;
        if (!is_idle || idle_at != UNKNOWN) pause_for(MIN(20 + (time - start) / 8, 1000));
        idle_at = is_idle ? progress : UNKNOWN;
    }
}

// Holds the thread as `t->hold` says.
static void hold(struct thread *t, enum standing standing, u64 patience, u64 bound) {
    struct hold *own = &t->hold;
    spin_lock(&holds_lock);
    own->turn = (u64)standing << 60 | (u64)own->target << 32 | ++holds_begun;
    EACH_THREAD(other) other->polls = 0;
    if (own->size) __atomic_fetch_or(poison_of(own->address), WATCHED, __ATOMIC_SEQ_CST);
    STORE(own->is_on, true);
    holders++;
    spin_unlock(&holds_lock);

    wait_out(t, patience, bound);

    spin_lock(&holds_lock);
    STORE(own->is_on, false);
    holders--;
    bool is_watched = false;
    EACH_THREAD(other) {
        other->polls = 0;
        is_watched |= other->hold.is_on && other->hold.size && other->hold.address / 8 == own->address / 8;
    }
    if (own->size && !is_watched) __atomic_fetch_and(poison_of(own->address), (u8)~WATCHED, __ATOMIC_SEQ_CST);
    spin_unlock(&holds_lock);
}

// Lets the other threads run for as long as they can.
static void make_way(struct thread *t, enum standing standing, u64 patience, u64 bound) {
    t->hold = (struct hold){0};
    hold(t, standing, patience, bound);
}

// The thread has gone first, and now the one that it has overtaken is to come right after. That
// one cannot, if it is about to take a lock and this one may hold it.
static SLOW void make_way_for_overtaken(struct thread *t) {
    struct hold *other = &t->overtaken->hold;
    if (OP(other->kind) == OP_LOCK && t->lock_count > 0) return;
    t->overtaken = NULL;
    if (!LOAD(other->is_on)) return;
    STORE(other->is_released, true);
    make_way(t, MAKES_WAY, 0, plan.hold_micros);
}

static inline void settle(struct thread *t) {
    if (t->overtaken) make_way_for_overtaken(t);
}

static void overtake(struct thread *t, struct thread *other) {
    t->overtaken = other;
    // So that the next access is not skipped as a repeat.
    new_epoch(t);
}

static bool is_due(struct point *point) {
    u32 visit = ADD(point->visits, 1);
    bool is_wanted = visit < FIRST_VISITS || (visit >= point->from && ADD(point->holds, 1) < point->most_holds);
    return is_wanted && now() - started_at < (u64)plan.last_hold_millis * 1000;
}

// The thread has come to a point. Gives whether it was held.
static SLOW bool arrive(struct thread *t, struct point *point, const struct access *access) {
    bool is_held = thread_count() > 2 && is_due(point) && !(point->leads && delayed_for(t, point->target));
    if (is_held) {
        u32 site = whole_site(t, access->caller, access->kind);
        t->hold = (struct hold){.leads = point->leads, .target = point->target, .address = access->address,
                                .size = access->size, .kind = access->kind, .site = site};
        t->last_target = point->target;
        ADD(trace->header.holds, 1);
        hold(t, point->leads ? LEADS : point->thread == t->id ? IS_MEANT : IS_DELAYED, point->patience_micros, plan.hold_micros);
        if (t->hold.fault) report(t->hold.fault, 2, (struct deed[]){t->hold.source, deed_of(t, PART_SINK, site)});
    }
    struct thread *other = point->leads ? delayed_for(t, point->target) : NULL;
    if (other) {
        bool is_before_section = OP(other->hold.kind) == OP_LOCK && OP(access->kind) != OP_LOCK;
        if (is_before_section || overlap(other->hold.address, other->hold.size, access->address, access->size)) {
            t->last_target = point->target;
            overtake(t, other);
        }
    }
    return is_held;
}

// Counts a visit of the site, and holds the thread if the plan says so.
static inline bool visit(struct thread *t, u32 site, const struct access *access) {
    trace->sites[site].visits++;
    struct point *point = plan.points ? site_states[site].point : NULL;
    return point && arrive(t, point, access);
}

// The memory ends, so the access of any thread that is held before one to it will be a fault.
// Holds that have begun after the one of number `last_hold` do not count.
static void doom(struct thread *t, u64 start, u64 size, u32 last_hold, u32 fault, struct caller caller, u32 kind) {
    if (!LOAD(holders)) return;
    spin_lock(&holds_lock);
    EACH_THREAD(other) {
        struct hold *held = &other->hold;
        if (other == t || !held->is_on || !held->size || held->address - start >= size) continue;
        if ((u32)held->turn > last_hold) continue;
        // Destroying a lock does no harm to a load of its bytes, or to another destruction.
        if (fault == FAULT_USE_AFTER_DESTROY && OP(held->kind) != OP_LOCK) continue;
        // The deallocator of the program may have freed it already.
        if (held->fault && held->fault != FAULT_USE_AFTER_DESTROY) continue;
        held->fault = fault == FAULT_USE_AFTER_FREE && OP(held->kind) == OP_FREE ? FAULT_DOUBLE_FREE : fault;
        held->source = deed_of(t, PART_SOURCE, whole_site(t, caller, kind));
        // A lock is mostly destroyed on the way to being freed, which is the graver fault.
        if (fault != FAULT_USE_AFTER_DESTROY) overtake(t, other);
    }
    spin_unlock(&holds_lock);
}
