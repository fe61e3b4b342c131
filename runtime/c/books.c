// Who holds which lock and who waits for what, and so what comes of each step of an enforced run.
// `analyses/explore/src/machine/waits.rs` keeps the same books, and must find the same outcomes.

struct step {
    u32 operation;
    // The object of a wait is its lock. A deadline is by `now`.
    u64 context, object, condition, deadline;
    struct party *child;
};

// A thread of an enforced run.
struct party {
    u32 number;
    pid_t tid;
    pthread_t handle;

    // The step that it has come to, if it `has_step`. It sleeps until `grant` says that it may do that.
    struct step step;
    bool has_step;
    u32 grant, bell;
    // Whether its try has failed, its poll has to go on, or it has left a barrier as any but the last.
    bool has_waited;
    // How many steps it is in. Those within another are the library's own.
    u32 depth;
    // Whether it is in a sleep that will end by itself.
    bool is_napping;

    // An object or a party. Of two that wait, the one with the lower ticket has waited longer.
    u64 awaited, ticket;
    // The condition variable of its timed wait, until that has a signal.
    u64 polled;
    struct held_lock locks[MOST_LOCKS_HELD];
    u32 lock_count;
};

struct outcome {
    bool waits;
    u64 others;
};

// By their numbers in the epoch. `members` has a bit for each.
static struct party *parties[MOST_PARTIES];
static u64 members, tickets;

#define BIT(party) ((u64)1 << (party)->number)
#define EACH_PARTY(each, set)                                                  \
    for (u64 left_ = (set); left_; left_ &= left_ - 1)                         \
        for (struct party *each = parties[__builtin_ctzl(left_)]; each; each = NULL)

#define COUNT_BUCKETS 4096
static struct count {
    u64 object, count;
    struct count *next;
} *counts[COUNT_BUCKETS];

// That of a semaphore or a barrier.
static u64 *count_of(u64 object) {
    struct count **at = &counts[mix(0, object) % COUNT_BUCKETS];
    while (*at && (*at)->object != object) at = &(*at)->next;
    if (!*at) {
        *at = lasting(sizeof **at);
        (*at)->object = object;
    }
    return &(*at)->count;
}

static u64 sleepers(u64 object) {
    u64 found = 0;
    EACH_PARTY(each, members) found |= each->awaited == object && object ? BIT(each) : 0;
    return found;
}

static u64 longest_waiting(u64 set) {
    struct party *first = NULL;
    EACH_PARTY(each, set) first = first && first->ticket < each->ticket ? first : each;
    return first ? BIT(first) : 0;
}

static bool take_lock(struct party *p, u64 lock, bool is_shared) {
    EACH_PARTY(other, members & ~BIT(p))
        for (u32 i = 0; i < other->lock_count; i++)
            if (other->locks[i].lock == lock && !(is_shared && other->locks[i].is_shared)) return false;
    if (p->lock_count < MOST_LOCKS_HELD) p->locks[p->lock_count++] = (struct held_lock){lock, 0, is_shared};
    return true;
}

static bool drop_held(struct party *p, u64 lock) {
    for (u32 i = p->lock_count; i-- > 0;) {
        if (p->locks[i].lock != lock) continue;
        p->locks[i] = p->locks[--p->lock_count];
        return true;
    }
    return false;
}

// A plain mutex opens whoever unlocks it.
static u64 give_lock_back(struct party *p, u64 lock) {
    if (!drop_held(p, lock)) EACH_PARTY(other, members) drop_held(other, lock);
    return sleepers(lock);
}

// A thread that has ended may have left its handle to a newer one, before its end has had its turn.
static struct party *party_with(struct party *p, pthread_t handle) {
    struct party *found = NULL;
    EACH_PARTY(each, members & ~BIT(p))
        if (pthread_equal(each->handle, handle) && (!found || (found->has_step && found->step.operation == STEP_END))) found = each;
    return found;
}

static void wait_for(struct party *p, u64 awaited) {
    p->awaited = awaited;
    p->ticket = ++tickets;
}

static struct outcome wake_up(u64 set) {
    EACH_PARTY(each, set) each->awaited = 0;
    return (struct outcome){false, set};
}

static struct outcome unless_open(struct party *p, bool is_open, bool blocks) {
    if (!is_open && blocks) wait_for(p, p->step.object);
    return (struct outcome){!is_open, 0};
}

static struct outcome keep_books(struct party *p) {
    u32 operation = p->step.operation;
    u64 object = p->step.object;
    switch (operation) {
    case STEP_SPAWN:
        if (members == UINT64_MAX) return (struct outcome){0};
        p->step.child->number = __builtin_ctzl(~members);
        parties[p->step.child->number] = p->step.child;
        members |= BIT(p->step.child);
        return (struct outcome){false, BIT(p->step.child)};
    case STEP_JOIN: {
        struct party *other = party_with(p, object);
        if (other) wait_for(p, (u64)other);
        return (struct outcome){other, other ? BIT(other) : 0};
    }
    case STEP_END:
        members &= ~BIT(p);
        return wake_up(sleepers((u64)p));
    case STEP_LOCK:
    case STEP_WAKE:
    case STEP_TRY_LOCK: return unless_open(p, take_lock(p, object, false), operation != STEP_TRY_LOCK);
    case STEP_READ_LOCK:
    case STEP_TRY_READ_LOCK: return unless_open(p, take_lock(p, object, true), operation == STEP_READ_LOCK);
    case STEP_UNLOCK: return wake_up(give_lock_back(p, object));
    case STEP_WAIT:
        wait_for(p, p->step.condition);
        return (struct outcome){true, wake_up(give_lock_back(p, object)).others};
    case STEP_TIMED_WAIT:
        p->polled = p->step.condition;
        return wake_up(give_lock_back(p, object));
    case STEP_POLL: return (struct outcome){p->polled && now() <= p->step.deadline, 0};
    case STEP_SIGNAL:
    case STEP_BROADCAST:
        EACH_PARTY(each, members) each->polled = each->polled == object ? 0 : each->polled;
        return wake_up(operation == STEP_SIGNAL ? longest_waiting(sleepers(object)) : sleepers(object));
    case STEP_ACQUIRE:
    case STEP_TRY_ACQUIRE: {
        bool is_open = *count_of(object) > 0;
        *count_of(object) -= is_open;
        return unless_open(p, is_open, operation == STEP_ACQUIRE);
    }
    case STEP_RELEASE:
        ++*count_of(object);
        return wake_up(longest_waiting(sleepers(object)));
    case STEP_BARRIER: {
        u64 arrived = sleepers(object);
        return (u64)__builtin_popcountl(arrived) + 1 >= *count_of(object) ? wake_up(arrived) : unless_open(p, false, true);
    }
    default: return (struct outcome){0};
    }
}
