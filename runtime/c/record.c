// Which accesses become events.
//
// An access first only leaves a cell in the shadow of its address. When a second thread gets to that
// address, the cells that it finds become events after the fact, and so does each later access. So
// memory that stays in one thread costs no event, and the trace grows with the sharing.
//
// Two things fold what is left. Reads of one write at one site are one event, with the times of the
// first and the last. And of the addresses that one site takes over from another in one epoch, as in
// a loop over a buffer, only the first few are noted.

#define BULK_QUOTA 4
#define POINTER_QUOTA 32
#define LAST_TIME ((1u << 31) - 1)

static inline bool writes(u32 kind) { return OP(kind) == OP_WRITE || OP(kind) == OP_UPDATE; }

static inline void tick(struct thread *t, u32 after) {
    u32 time = MAX(t->clock, after);
    t->clock = time + (time < LAST_TIME);
}

static inline void new_epoch(struct thread *t) {
    t->epoch++;
    t->epoch_start = t->clock;
}

// Counts one more use of a quota, and says whether it had any left.
static bool has_quota(struct thread *t, u64 hash, u32 most) {
    struct fold *quota = &t->quotas[hash % COUNT(t->quotas)];
    if (quota->tag != hash >> 32) *quota = (struct fold){hash >> 32, 0};
    return quota->number < most && ++quota->number;
}

// Makes an event of a cell that has none. The memory still holds what the last write has left.
static void note_late(u64 *place, u64 cell, u64 last_write, u64 address) {
    if (!cell || cell & NOTED) return;
    bool is_current = time_in(cell) >= time_in(last_write);
    bool is_known = is_current && kind_of(site_in(cell)) & IS_POINTER && address % 8 == 0;
    if (__atomic_compare_exchange_n(place, &cell, cell | NOTED, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
        append(cell, address, is_known ? *(volatile u64 *)address : UNKNOWN);
}

// Notes an access to shared memory, unless it is one of too many.
static SLOW bool note(struct thread *t, u64 own, u64 address, u32 kind, u64 value) {
    struct cells *place = cells_of(address), old = *place;
    u64 version = writes(kind) ? t->epoch : old.write | NOTED;
    u64 hash = mix(mix(mix(site_in(own), address), version), value);
    struct fold *known = &t->events[hash % COUNT(t->events)];
    bool is_repeat = known->tag == hash >> 32 && !(writes(kind) && is_others(t, old.write));
    t->polls = writes(kind) ? 0 : t->polls + (is_repeat && kind & IS_POLLED);
    if (!is_repeat) {
        u64 pair = mix(mix(site_in(own), site_in(old.write)), t->epoch);
        if (!has_quota(t, pair, kind & (IS_POINTER | IS_ATOMIC) ? POINTER_QUOTA : BULK_QUOTA)) return false;
    }
    note_late(&place->write, old.write, old.write, address);
    note_late(&place->read, old.read, old.write, address);
    if (!is_repeat) *known = (struct fold){hash >> 32, append(own, address, value)};
    else if (known->number < plan.most_events) trace->events[known->number].last_time = t->clock;
    if (!is_repeat && kind & IS_ATOMIC) new_epoch(t);
    return true;
}

// Leaves the cell of an access. Gives whether it is the same as the last one there.
static inline bool remember(struct thread *t, u32 site, u64 address, u32 kind, u64 value) {
    struct cells *place = cells_of(address), old = *place;
    u64 last = writes(kind) ? old.write : old.read;
    bool is_same = site_in(last) == site && thread_in(last) == t->id && time_in(last) > t->epoch_start;
    tick(t, time_in(MAX(old.write, old.read)));
    u64 own = cell_of(t, site);
    if (kind & IS_POINTER) {
        u64 held = *(volatile u64 *)address;
        if (!writes(kind)) value = held;
        else own |= (held == 0 ? WAS_NULL : held == UNINITIALIZED ? WAS_UNINITIALIZED : 0) << WAS_SHIFT;
    }
    bool is_shared = is_others(t, old.write) || is_others(t, old.read) || (old.write | old.read) & NOTED;
    if (is_shared && note(t, own, address, kind, value)) own |= NOTED;
    *(writes(kind) ? &place->write : &place->read) = own;
    mark_block(t, address);
    return is_same;
}

// An event of synchronisation. The cell of its object carries the time from thread to thread.
static void note_sync(struct thread *t, u32 site, u64 object, u64 value) {
    struct cells *place = cells_of(object);
    tick(t, time_in(MAX(place->write, place->read)));
    if (object) {
        place->read = cell_of(t, site) | NOTED;
        mark_block(t, object);
    }
    if (LOAD(trace->header.threads) > 2) append(cell_of(t, site), object, value);
    new_epoch(t);
}

// Clears the cells of an object that ends. The last accesses of other threads become events, and so
// does the thread's own last one. Gives whether another thread has had a part in the object.
static bool retire(struct thread *t, u64 start, u64 size, bool is_shared) {
    u64 own = 0, own_address = 0, end = start + size;
    for (u64 address = start; address < end;) {
        u64 block_end = MIN((address | (BLOCK - 1)) + 1, end);
        u8 *block = block_of(address);
        if (!*block) address = block_end;
        else if (block_end - address == BLOCK) *block = 0;
        for (; address < block_end; address += 4) {
            struct cells *place = cells_of(address), old = *place;
            if (!(old.write | old.read)) continue;
            for (u64 *at = &place->write; at <= &place->read; at++) {
                u64 cell = *at;
                t->clock = MAX(t->clock, time_in(cell));
                is_shared |= is_others(t, cell);
                if (!is_others(t, cell)) {
                    if (cell > own) own = cell, own_address = address;
                } else if (!(cell & NOTED) && has_quota(t, mix(mix(site_in(cell), thread_in(cell)), start), 2)) {
                    note_late(at, cell, old.write, address);
                }
            }
            is_shared |= old.write & NOTED;
            *place = (struct cells){0, 0};
        }
    }
    if (is_shared && own && !(own & NOTED)) append(own, own_address, UNKNOWN);
    return is_shared;
}
