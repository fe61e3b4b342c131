// malloc and free. A freed block stays poisoned in a quarantine for a while, so that a late use
// finds it freed and not reused. Its bytes stay as they were, so the program can go on.

#define QUARANTINE_BYTES ((u64)64 << 20)
#define QUARANTINE_BLOCKS 65536
// The newest blocks stay however large they are.
#define FEWEST_BLOCKS 8
#define SMALL_BLOCK 65536
// How far into its block the program's own allocator may put an object.
#define LARGEST_PREFIX 64

// Lies just before the bytes of the program.
struct block {
    u64 size;
    u32 offset, allocated_at, freed_at;
    u16 allocator, freer;
    // Where glibc keeps the size of a block that is not ours.
    u64 mark;
};

static struct {
    bool lock;
    u64 first, count, bytes, starts[QUARANTINE_BLOCKS];
} quarantine;

// The time of the latest free that is an event. An object at the same address must come after it.
static u32 last_free_time;

static struct block *block_at(u64 start) { return (struct block *)start - 1; }
static u64 mark_for(u64 start) { return ~start; }
static bool is_ours(u64 start) { return block_at(start)->mark == mark_for(start); }

// A large block has up to an eighth to spare, so that growing it in small steps seldom copies it.
static u64 capacity_for(u64 size) {
    u64 step = size > SMALL_BLOCK ? (u64)1 << (60 - __builtin_clzl(size)) : 8;
    return (MAX(size, 1) + step - 1) & -step;
}

static void *own_malloc(size_t size);

// A program may define its own `malloc` and `free`, and leave the rest to the C library.
static bool is_heap_ours(void) {
    void *(*volatile linked)(size_t) = malloc;
    return linked == own_malloc && !order;
}

static void *allocate(u64 size, u64 alignment, bool is_zeroed, struct caller caller) {
    if (!is_heap_ours()) return is_zeroed ? __libc_calloc(1, size) : __libc_memalign(alignment, size);
    u64 offset = MAX(alignment, sizeof(struct block));
    if (size > PTRDIFF_MAX || alignment > 1u << 30) return errno = ENOMEM, NULL;
    u64 whole = offset + capacity_for(size);
    char *base = alignment > 16 ? __libc_memalign(alignment, whole) : is_zeroed ? __libc_calloc(1, whole) : __libc_malloc(whole);
    if (!base) return NULL;
    u64 start = (u64)base + offset;
    *block_at(start) = (struct block){.size = size, .offset = offset, .mark = mark_for(start)};
    if (!is_zeroed) memset((void *)start, (u8)UNINITIALIZED, MIN(size, LARGEST_FILL));
    struct thread *t = enter();
    if (t) {
        t->clock = MAX(t->clock, LOAD(last_free_time));
        block_at(start)->allocator = t->id;
        block_at(start)->allocated_at = site_under(t, caller, OP_ALLOCATE, KEY_FRAMES);
        leave(t);
    }
    return (void *)start;
}

static void give_back(u64 start) {
    struct block *block = block_at(start);
    if (poison && block->size > 1 << 20) discard(poison_of(start), (block->size + 7) / 8);
    else if (poison) set_poison(start, block->size, FINE, FINE);
    block->mark = 0;
    __libc_free((char *)start - block->offset);
}

static void put_in_quarantine(u64 start) {
    spin_lock(&quarantine.lock);
    quarantine.starts[(quarantine.first + quarantine.count++) % QUARANTINE_BLOCKS] = start;
    quarantine.bytes += block_at(start)->size;
    while (quarantine.count == QUARANTINE_BLOCKS || (quarantine.bytes > QUARANTINE_BYTES && quarantine.count > FEWEST_BLOCKS)) {
        u64 oldest = quarantine.starts[quarantine.first++ % QUARANTINE_BLOCKS];
        quarantine.count--;
        quarantine.bytes -= block_at(oldest)->size;
        give_back(oldest);
    }
    spin_unlock(&quarantine.lock);
}

static void report_freed(struct thread *t, u64 start, u32 fault, u32 site) {
    const struct block *block = block_at(start);
    if (!is_ours(start) || !block->freer) return;
    struct deed deeds[] = {
        {PART_OTHER, block->allocator, block->allocated_at},
        deed_of(threads[block->freer], PART_SOURCE, block->freed_at),
        deed_of(t, PART_SINK, site),
    };
    report(fault, 3, deeds);
}

static void note_free(struct thread *t, u32 site, u64 start, u64 size, bool is_handed_over) {
    if (!retire(t, start, size, is_handed_over)) return;
    tick(t, 0);
    append(cell_of(t, site), start, size);
    STORE(last_free_time, MAX(LOAD(last_free_time), t->clock));
    t->polls = 0;
}

static void release(u64 start, struct caller caller) {
    struct block *block = block_at(start);
    struct thread *t = enter();
    if (!t) return block->freer ? (void)0 : give_back(start);
    int saved = errno;
    u32 site = whole_site(t, caller, OP_FREE);
    u64 size = MAX(block->size, 1);
    settle(t);
    visit(t, site, &(struct access){start, size, UNKNOWN, OP_FREE, caller});
    u16 freer = 0;
    if (__atomic_compare_exchange_n(&block->freer, &freer, t->id, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST)) {
        block->freed_at = site;
        note_free(t, site, start, size, block->allocator && block->allocator != t->id);
        set_poison(start, size, FREED_START, FREED);
        doom(t, start, size, ANY_HOLD, FAULT_USE_AFTER_FREE, caller, OP_FREE);
        put_in_quarantine(start);
    } else {
        report_freed(t, start, FAULT_DOUBLE_FREE, site);
    }
    errno = saved;
    leave(t);
}

// The program's own deallocator may keep the block in a pool, and go on to touch it there. So the
// block is not poisoned, and only a thread that was about to access it before this call has a fault,
// and only if it is still held after it.
void canary_recycle(u64 object) {
    struct thread *t = object % 8 == 0 && object >= WILD_REACH ? enter() : NULL;
    if (!t) return;
    // The search for the block stays in the object's page, which is sure to be there.
    for (u64 start = object & ~15ul; object - start <= LARGEST_PREFIX && (start - 8) / 4096 == object / 4096; start -= 16) {
        if (!is_ours(start)) continue;
        u64 end = start + block_at(start)->size;
        if (object < end && !block_at(start)->freer) {
            note_free(t, whole_site(t, CALLER, OP_FREE), object, end - object, false);
            t->recycled = (struct recycled){object, end - object, LOAD(holds_begun)};
        }
        break;
    }
    leave(t);
}

void canary_recycled(u64 object) {
    struct thread *t = self->recycled.object == object && LOAD(holders) ? enter() : NULL;
    if (!t) return;
    doom(t, object, t->recycled.size, t->recycled.holds_begun, FAULT_USE_AFTER_FREE, CALLER, OP_FREE);
    t->recycled.object = 0;
    leave(t);
}

static void *own_malloc(size_t size) { return allocate(size, 16, false, CALLER); }
REPLACES void *malloc(size_t size) __attribute__((alias("own_malloc")));

REPLACES void *calloc(size_t count, size_t size) {
    size_t whole;
    return allocate(__builtin_mul_overflow(count, size, &whole) ? SIZE_MAX : whole, 16, true, CALLER);
}

// A block that is not ours comes from another allocator that the program links.
REPLACES void free(void *pointer) {
    if (!pointer) return;
    if (order) return __libc_free(pointer);
    if ((u64)pointer == UNINITIALIZED) touch(UNINITIALIZED, OP_FREE, UNKNOWN, CALLER, 1);
    is_ours((u64)pointer) ? release((u64)pointer, CALLER) : REAL(free)(pointer);
}

// A small block always moves, as it may in any run.
REPLACES void *realloc(void *old, size_t size) {
    if (order) return __libc_realloc(old, size);
    if (old && !is_ours((u64)old)) return REAL(realloc)(old, size);
    struct block *block = old ? block_at((u64)old) : NULL;
    if (block && !block->freer && block->size > SMALL_BLOCK && size >= block->size && size <= capacity_for(block->size)) {
        block->size = size;
        return old;
    }
    void *new = size || !old ? allocate(size, 16, false, CALLER) : NULL;
    if (old && new) memcpy(new, old, MIN(size, block_at((u64)old)->size));
    if (old && (new || !size)) release((u64)old, CALLER);
    return new;
}

static u64 power_of_two_from(u64 number) { return number <= 16 ? 16 : (u64)2 << (63 - __builtin_clzl(number - 1)); }

REPLACES void *memalign(size_t alignment, size_t size) { return allocate(size, power_of_two_from(alignment), false, CALLER); }
REPLACES void *aligned_alloc(size_t alignment, size_t size) { return allocate(size, power_of_two_from(alignment), false, CALLER); }

REPLACES int posix_memalign(void **result, size_t alignment, size_t size) {
    if (alignment < sizeof(void *) || alignment & (alignment - 1)) return EINVAL;
    void *new = allocate(size, MAX(alignment, 16), false, CALLER);
    if (new) *result = new;
    return new ? 0 : ENOMEM;
}

REPLACES size_t malloc_usable_size(void *pointer) {
    return !pointer ? 0 : is_ours((u64)pointer) ? block_at((u64)pointer)->size : REAL(malloc_usable_size)(pointer);
}

// `operator new`, since the library's own hides its caller's frame. That one is left to throw, and to
// call a `malloc` of the program's. `operator delete` has to match, whatever other libraries offer.
REPLACES void *_Znwm(size_t size) {
    return (is_heap_ours() ? allocate(size, 16, false, CALLER) : NULL) ?: REAL(_Znwm)(size);
}

REPLACES void _ZdlPv(void *pointer) { free(pointer); }
REPLACES void _ZdlPvm(void *pointer) { _ZdlPv(pointer); }
