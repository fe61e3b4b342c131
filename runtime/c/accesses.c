// The hooks of loads, stores and scopes. `src/lib.rs` says when each is called.
//
// Most accesses end in the first few instructions: of those that one site makes to one kilobyte
// in one epoch, only the first 15 are looked at. The test for poison is never skipped.

#define COUNT_MASK 15u
// How much of a copy or a fill leaves cells.
#define RANGE_PREFIX 128

static inline u32 *recent_of(struct thread *t, u64 pc, u64 address, u32 *full) {
    u64 hash = (pc << 24 ^ address / BLOCK) * 0x9e3779b97f4a7c15;
    *full = ((u32)(hash >> 19) + (t->epoch << 4)) | COUNT_MASK;
    return &t->recent[hash >> 51];
}

static inline bool is_skipped(u64 pc, u64 address) {
    u32 full;
    return *recent_of(self, pc, address, &full) == full && !*poison_of(address);
}

static SLOW void touch(u64 address, u32 kind, u64 value, struct caller caller, u64 size) {
    struct thread *t = enter();
    if (!t) return;
    struct access access = {address, size, value, kind, caller};
    u32 full, *recent = recent_of(t, caller.pc, address, &full), site;
    // One function often makes the long copies of a whole program, so its callers tell them apart.
    if (size > RANGE_PREFIX) site = site_under(t, caller, kind, KEY_FRAMES);
    else site = site_of(kind, &caller.pc, 1);
    bool is_visit = (*recent | COUNT_MASK) != full;
    if (approach(t, site, &access, is_visit)) {
        bool is_same = remember(t, site, address, size < 8 ? kind & ~IS_POINTER : kind, value);
        *recent = is_visit ? full - COUNT_MASK + 1 : is_same || *recent == full ? full : *recent + 1;
        for (u64 at = 8; kind >> SIZE_SHIFT == 0 && at + 8 <= MIN(size, RANGE_PREFIX); at += 8)
            remember(t, site, address + at, kind, value);
        if (t->overtaken && writes(kind)) t->written = address, t->written_site = whole_site(t, caller, kind);
    }
    leave(t);
}

static inline void note_if_bad(u64 address, u32 kind) {
    u64 value = *(volatile u64 *)address;
    if (value != 0 && value != UNINITIALIZED) return;
    struct thread *t = self;
    // A null that is tested is seldom gone through, so the next one may take its place.
    t->bad_load_count -= t->is_last_load_tested;
    t->bad_loads[t->bad_load_count++ % COUNT(t->bad_loads)] = (struct bad_load){address, value};
    t->is_last_load_tested = value == 0 && kind & IS_TESTED;
}

void canary_access(u64 address, u32 kind) {
    if (!is_skipped((u64)__builtin_return_address(0), address)) touch(address, kind, UNKNOWN, CALLER, kind >> SIZE_SHIFT);
}

void canary_load_pointer(u64 address, u32 kind) {
    if (!is_skipped((u64)__builtin_return_address(0), address)) touch(address, kind, UNKNOWN, CALLER, 8);
    note_if_bad(address, kind);
}

// A thread hands out a pointer to a part of its stack that is in use, and that counts as ended. So a
// frame of code with no hooks lies there now, as that of `nftw` under its callback.
static inline void note_handed_out(u64 pointer) {
    struct thread *t = self;
    u64 top = t->stack_low + t->stack_size, frame = (u64)__builtin_frame_address(0);
    if (pointer < top && pointer > frame && is_in_stack(t, frame) && *poison_of(pointer) & ~WATCHED)
        set_poison(frame, top - frame, FINE, FINE);
}

void canary_move(u64 address, u32 kind, u64 value) {
    note_handed_out(value);
    bool is_plain = OP(kind) == OP_WRITE && !(kind & IS_ATOMIC) && value;
    if (is_plain && is_skipped((u64)__builtin_return_address(0), address)) return;
    touch(address, kind, value, CALLER, kind >> SIZE_SHIFT);
    if (kind & IS_POINTER && OP(kind) != OP_WRITE) note_if_bad(address, kind);
}

// With `IS_POINTER`, it is a fill with zeros.
void canary_range(u64 address, u32 kind, u64 size) {
    if (!size) return;
    if (!is_skipped((u64)__builtin_return_address(0), address))
        touch(address, kind, kind & IS_POINTER ? 0 : UNKNOWN, CALLER, size);
    struct thread *t = size > 8 && LOAD(holders) ? enter() : NULL;
    if (!t) return;
    report_races(t, &(struct access){address, size, UNKNOWN, kind, CALLER});
    leave(t);
}

void canary_jump(u64 address) {
    if (address == 0 || address == UNINITIALIZED) touch(address, OP_READ, UNKNOWN, CALLER, 1);
}

// With `OP_ALLOCATE` the variable has no value yet. A parameter has one.
void canary_scope_start(u64 address, u32 kind, u64 size) {
    if (!size) return;
    set_poison(address, size, FINE, FINE);
    if (kind == OP_ALLOCATE) memset((void *)address, (u8)UNINITIALIZED, MIN(size, 256));
}

static SLOW void end_shared_scope(u64 address, u64 size, struct caller caller) {
    struct thread *t = enter();
    if (!t) return;
    settle(t);
    if (retire(t, address, size, false)) {
        tick(t, 0);
        append(cell_of(t, whole_site(t, caller, OP_SCOPE_END)), address, size);
    }
    doom(t, address, size, ANY_HOLD, FAULT_USE_AFTER_SCOPE, caller, OP_SCOPE_END);
    leave(t);
}

void canary_scope_end(u64 address, u32 kind, u64 size) {
    (void)kind;
    // A coroutine has its frames elsewhere, and they may move from thread to thread.
    if (!size || !is_in_stack(self, address) || self->is_stack_lent) return;
    if ((*block_of(address) | *block_of(address + size - 1)) & VISITED || LOAD(holders))
        end_shared_scope(address, size, CALLER);
    *remains_of(address) = (u64)__builtin_return_address(0);
    set_poison(address, size, ENDED_START, ENDED);
}
