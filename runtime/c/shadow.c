// What is known of each address.
//
// Each table is indexed by the low 42 bits of an address. Linux puts the executable and its heap in
// one such window, and the stacks and the mappings in another, at offsets that do not meet.

#define WINDOW ((u64)1 << 42)
#define BLOCK 1024

// One byte for each 8: why the memory must not be touched. `WATCHED` may be added to any.
enum { FINE, FREED_START, FREED, ENDED_START, ENDED, WILD, WATCHED = 0x80 };
static u8 *poison;

// For each 4 bytes, the last write and the last read. Each is a *cell*, which packs its time, its
// site and its thread with two kinds of flags.
struct cells {
    u64 write, read;
};
static struct cells *cells;
enum { NOTED = 1, WAS_SHIFT = 1, THREAD_SHIFT = 3, SITE_SHIFT = 15, TIME_SHIFT = 33 };

// For each 8 bytes, where a variable's scope has ended, or what a destroyed lock looked like.
static u64 *remains;

// One byte for each block: whether it has any cell, and whether any is of a thread whose stack
// the block is not in.
enum { TOUCHED = 1, VISITED = 2 };
static u8 *blocks;

// What new memory is filled with. As a pointer, it leads nowhere.
#define UNINITIALIZED 0xbebebebebebebebe
#define LARGEST_FILL 16384
// How far from null or from that pointer a field may lie.
#define WILD_REACH 65536

static inline u8 *poison_of(u64 address) { return poison + address % WINDOW / 8; }
static inline struct cells *cells_of(u64 address) { return cells + address % WINDOW / 4; }
static inline u64 *remains_of(u64 address) { return remains + address % WINDOW / 8; }
static inline u8 *block_of(u64 address) { return blocks + address % WINDOW / BLOCK; }

static inline u32 thread_in(u64 cell) { return cell >> THREAD_SHIFT & (MOST_THREADS - 1); }
static inline u32 site_in(u64 cell) { return cell >> SITE_SHIFT & (MOST_SITES - 1); }
static inline u32 time_in(u64 cell) { return cell >> TIME_SHIFT; }
static inline bool is_others(const struct thread *t, u64 cell) { return cell && thread_in(cell) != t->id; }

static inline u64 cell_of(const struct thread *t, u32 site) {
    return (u64)t->clock << TIME_SHIFT | (u64)site << SITE_SHIFT | t->id << THREAD_SHIFT;
}

static inline bool is_in_stack(const struct thread *t, u64 address) {
    return address - t->stack_low < t->stack_size;
}

static inline void mark_block(const struct thread *t, u64 address) {
    u8 *block = block_of(address), marks = is_in_stack(t, address) ? TOUCHED : TOUCHED | VISITED;
    if (~*block & marks) *block |= marks;
}

static inline void set_poison(u64 address, u64 size, u8 first, u8 rest) {
    u8 *start = poison_of(address);
    if (size > 8) memset(start + 1, rest, (size - 1) / 8);
    *start = first;
}

// Where the poisoned object starts that the address lies in.
static u64 start_of_poisoned(u64 address, u8 rest) {
    address &= ~(u64)7;
    while ((*poison_of(address) & ~WATCHED) == rest) address -= 8;
    return address;
}

// Zeroes a large part of a table, and gives its pages back.
static void discard(void *start, u64 size) {
    u64 low = ((u64)start + 4095) & ~4095ul, high = ((u64)start + size) & ~4095ul;
    if (high <= low) {
        memset(start, 0, size);
        return;
    }
    memset(start, 0, low - (u64)start);
    memset((void *)high, 0, (u64)start + size - high);
    system_call(SYS_madvise, low, high - low, MADV_DONTNEED, 0);
}

static void set_up_shadow(void) {
    // A whole number of windows, so that later mappings keep their offsets.
    char *start = reserve(6 * WINDOW);
    cells = (struct cells *)start;
    remains = (u64 *)(start + 4 * WINDOW);
    poison = (u8 *)(start + 5 * WINDOW);
    blocks = (u8 *)(start + 5 * WINDOW + WINDOW / 2);
    set_poison(0, WILD_REACH, WILD, WILD);
    set_poison(UNINITIALIZED - WILD_REACH, 2 * WILD_REACH, WILD, WILD);
}
