// libstdc++.

const char __libc_single_threaded = 0;

// A thread's state has a deleting destructor in slot 1, and `_M_run` in slot 2.
STAND_IN("std::execute_native_thread_routine", static void run_state(void *state)) {
    VIRTUAL(state, 2);
    VIRTUAL(state, 1);
}

STAND_IN("std::thread::_M_start_thread", void start_thread(size_t *thread, void **owner)) {
    void *state = *owner;
    *owner = NULL;
    spawn(thread, run_state, state);
}

STAND_IN("std::thread::join", void thread_join(size_t *thread)) {
    pthread_join(*thread, NULL);
    *thread = 0;
}

STAND_IN("std::thread::detach", void thread_detach(size_t *thread)) { *thread = 0; }

STAND_IN("std::condition_variable::wait/2", void condition_wait(void *condition, void **guard)) {
    pthread_cond_wait(condition, *guard);
}

_Thread_local void *_ZSt15__once_callable;
_Thread_local void (*_ZSt11__once_call)(void);
void __once_proxy(void) { _ZSt11__once_call(); }

// The real one first reads both counts as one word, which no store of one count gives.
STAND_IN("std::_Sp_counted_base::_M_release", void release_shared(void *counts)) {
    if (ADD(AT(int, counts, 8), -1) != 1) return;
    VIRTUAL(counts, 2);
    if (ADD(AT(int, counts, 12), -1) == 1) VIRTUAL(counts, 3);
}

// The atomic functions of `shared_ptr` take one of a few locks, which here are all the same.
static char pointer_lock[40] __asm__("canary.pointer_lock");
STAND_IN("std::_Sp_locker::_Sp_locker", void lock_pointers(void)) { lock(pointer_lock); }
STAND_IN("std::_Sp_locker::~_Sp_locker", void unlock_pointers(void)) { unlock(pointer_lock); }

STAND_IN("std::__future_base::_Result_base::_Result_base", void new_result(void *result)) {
    POINTER(result, 8) = NULL;
}

STAND_IN("std::__atomic_futex_unsigned_base::_M_futex_wait_until",
         bool futex_wait(void *base, unsigned *futex, unsigned value, bool has_timeout)) {
    if (has_timeout) return false;
    if (!await_change(futex, value)) block();
    return true;
}
ALSO("std::__atomic_futex_unsigned_base::_M_futex_wait_until_steady",
     "std::__atomic_futex_unsigned_base::_M_futex_wait_until", futex_wait_steady);

// The real one climbs a tree of tickets, which start out as zeros. The first word counts instead.
STAND_IN("std::__tree_barrier::_M_arrive", bool arrive(void *barrier)) {
    size_t *arrived = POINTER(barrier, 8);
    if (ADD(*arrived, 1) + 1 != WORD(barrier, 0)) return false;
    *arrived = 0;
    return true;
}

// The default memory resource is `new` and `delete`. Its vtable has two destructors, and then these three.
static void nothing(void *object) {}
static void *resource_allocate(void *resource, size_t size) { return malloc(size); }
static void resource_deallocate(void *resource, void *block) { free(block); }
static bool resource_is_equal(void *resource, void *other) { return resource == other; }

static void *const resource_table[] = {nothing, nothing, resource_allocate, resource_deallocate, resource_is_equal};
static const void *const heap_resource = resource_table;
static const void *default_resource __asm__("canary.default_resource") = &heap_resource;

STAND_IN("std::pmr::new_delete_resource", const void *new_delete_resource(void)) { return &heap_resource; }
STAND_IN("std::pmr::get_default_resource", const void *get_resource(void)) { return default_resource; }

STAND_IN("std::pmr::set_default_resource", const void *set_resource(const void *resource)) {
    return __atomic_exchange_n(&default_resource, resource ? resource : &heap_resource, __ATOMIC_SEQ_CST);
}

// The vtables of the file streams. Each part has the way to the virtual base `ios`, the way back to the
// stream, the type and two destructors, of which the second deletes.
static void delete_stream(void *base) { free((char *)base + ((long *)POINTER(base, 0))[-2]); }

#define STREAM_PART(at, ios) (void *)((ios) - (at)), (void *)-(at), NULL, nothing, delete_stream
#define STREAM(name) St##name##IcSt11char_traitsIcEE
#define TABLE(prefix, name) TABLE_OF(prefix, name)
#define TABLE_OF(prefix, name) prefix##name

void *const TABLE(_ZTV, STREAM(14basic_ofstream))[] = {STREAM_PART(0l, 248), STREAM_PART(248l, 248)};
void *const TABLE(_ZTV, STREAM(14basic_ifstream))[] = {STREAM_PART(0l, 256), STREAM_PART(256l, 256)};
void *const TABLE(_ZTV, STREAM(13basic_fstream))[] = {STREAM_PART(0l, 264), STREAM_PART(16l, 264), STREAM_PART(264l, 264)};

// A hash table keeps its one bucket.
typedef struct { bool is_needed; size_t buckets; } Rehash;
STAND_IN("std::__detail::_Prime_rehash_policy::_M_need_rehash", Rehash need_rehash(void)) {
    return (Rehash){false, 0};
}
STAND_IN("std::__detail::_Prime_rehash_policy::_M_next_bkt", size_t next_bucket_count(void)) { return 1; }

// Equal keys have equal hashes, which is all that a table needs.
STAND_IN("std::_Hash_bytes", size_t hash_bytes(const char *bytes, size_t length)) {
    if (length) use(bytes);
    return length;
}

#define NEXT(node) POINTER(node, 0)
#define PREVIOUS(node) POINTER(node, 8)

STAND_IN("std::__detail::_List_node_base::_M_hook", void hook(void *node, void *before)) {
    NEXT(node) = before;
    PREVIOUS(node) = PREVIOUS(before);
    NEXT(PREVIOUS(node)) = PREVIOUS(before) = node;
}

STAND_IN("std::__detail::_List_node_base::_M_unhook", void unhook(void *node)) {
    NEXT(PREVIOUS(node)) = NEXT(node);
    PREVIOUS(NEXT(node)) = PREVIOUS(node);
}

STAND_IN("std::__detail::_List_node_base::_M_transfer", void transfer(void *before, void *first, void *end)) {
    if (before == end) return;
    void *last = PREVIOUS(end);
    NEXT(PREVIOUS(first)) = end;
    PREVIOUS(end) = PREVIOUS(first);
    PREVIOUS(first) = PREVIOUS(before);
    NEXT(PREVIOUS(first)) = first;
    NEXT(last) = before;
    PREVIOUS(before) = last;
}

static void adopt(void *header, void *first, void *last, void *old_header) {
    bool is_empty = first == old_header;
    NEXT(header) = is_empty ? header : first;
    PREVIOUS(header) = is_empty ? header : last;
    PREVIOUS(NEXT(header)) = NEXT(PREVIOUS(header)) = header;
}

STAND_IN("std::__detail::_List_node_base::swap", void swap_lists(void *one, void *other)) {
    void *first = NEXT(one), *last = PREVIOUS(one);
    adopt(one, NEXT(other), PREVIOUS(other), other);
    adopt(other, first, last, one);
}

STAND_IN("std::__detail::_List_node_base::_M_reverse", void reverse_list(void *header)) {
    void *node = header;
    do {
        void *next = NEXT(node);
        NEXT(node) = PREVIOUS(node);
        PREVIOUS(node) = next;
        node = next;
    } while (node != header);
}

// The trees of `map` and `set` are never balanced. The header's parent is the root, and its children
// are the first and the last node. Only the header is red, which is zero.
#define IS_BLACK(node) AT(int, node, 0)
#define PARENT(node) POINTER(node, 8)
#define LEFT(node) POINTER(node, 16)
#define RIGHT(node) POINTER(node, 24)

STAND_IN("std::_Rb_tree_insert_and_rebalance", void tree_insert(bool is_left, void *node, void *parent, void *header)) {
    IS_BLACK(node) = 1;
    PARENT(node) = parent;
    LEFT(node) = RIGHT(node) = NULL;
    if (parent == header) {
        PARENT(header) = LEFT(header) = RIGHT(header) = node;
    } else if (is_left) {
        LEFT(parent) = node;
        if (LEFT(header) == parent) LEFT(header) = node;
    } else {
        RIGHT(parent) = node;
        if (RIGHT(header) == parent) RIGHT(header) = node;
    }
}

#define NEIGHBOUR(node, AHEAD, BEHIND)                                                    \
    if (AHEAD(node)) {                                                                    \
        for (node = AHEAD(node); BEHIND(node);) node = BEHIND(node);                      \
        return node;                                                                      \
    }                                                                                     \
    while (IS_BLACK(PARENT(node)) && AHEAD(PARENT(node)) == node) node = PARENT(node);    \
    return PARENT(node)

STAND_IN("std::_Rb_tree_increment", void *tree_next(void *node)) { NEIGHBOUR(node, RIGHT, LEFT); }

STAND_IN("std::_Rb_tree_decrement", void *tree_previous(void *node)) {
    if (!IS_BLACK(node)) return RIGHT(node);
    NEIGHBOUR(node, LEFT, RIGHT);
}

// With two children, the left one goes under the node that comes next.
STAND_IN("std::_Rb_tree_rebalance_for_erase", void *tree_erase(void *node, void *header)) {
    void *parent = PARENT(node), *heir = RIGHT(node) ? RIGHT(node) : LEFT(node), *next = tree_next(node);
    if (RIGHT(header) == node) RIGHT(header) = LEFT(header) == node ? header : tree_previous(node);
    if (LEFT(header) == node) LEFT(header) = next;
    if (LEFT(node) && RIGHT(node)) {
        LEFT(next) = LEFT(node);
        PARENT(LEFT(node)) = next;
    }
    if (heir) PARENT(heir) = parent;
    if (parent == header) PARENT(header) = heir;
    else if (LEFT(parent) == node) LEFT(parent) = heir;
    else RIGHT(parent) = heir;
    return node;
}
