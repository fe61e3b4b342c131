// GLib's threads, pools, queues and once-calls. Its plain locks and its allocators are in `tables/glib.toml`.

char *strdup(const char *);

STAND_IN("g_malloc0", void *glib_zeros(size_t size)) { return calloc(1, size); }
ALSO("g_try_malloc0", "g_malloc0", glib_try_zeros);
ALSO("g_slice_alloc0", "g_malloc0", glib_slice_of_zeros);
char *g_strdup(const char *text) { return text ? strdup(text) : NULL; }

// A pointer to a `GThread` is the handle of the thread.
STAND_IN("g_thread_new", void *glib_start(const char *name, void *function, void *data)) {
    void *thread;
    spawn((size_t *)&thread, function, data);
    return thread;
}
ALSO("g_thread_try_new", "g_thread_new", glib_try_start);

void *g_thread_join(void *thread) {
    void *result;
    pthread_join((size_t)thread, &result);
    return result;
}

void g_rec_mutex_lock(void *mutex) { lock(mutex); }
int g_rec_mutex_trylock(void *mutex) { return pthread_mutex_trylock(mutex) == 0; }
void g_rec_mutex_unlock(void *mutex) { unlock(mutex); }

// The value is zero until it is set, and its address serves as the lock.
STAND_IN("g_once_init_enter", int glib_enter_once(size_t *value)) {
    lock(value);
    if (!LOAD(*value)) return true;
    unlock(value);
    return false;
}

STAND_IN("g_once_init_leave", void glib_leave_once(size_t *value, size_t result)) {
    __atomic_store_n(value, result, __ATOMIC_RELEASE);
    unlock(value);
}
ALSO("g_once_init_enter_pointer", "g_once_init_enter", glib_enter_pointer);
ALSO("g_once_init_leave_pointer", "g_once_init_leave", glib_leave_pointer);

// A `GOnce` is its status, which is 2 once it is ready, and its result.
void *g_once_impl(int *once, void *(*function)(void *), void *argument) {
    lock(once);
    if (LOAD(*once) != 2) {
        POINTER(once, 8) = function(argument);
        __atomic_store_n(once, 2, __ATOMIC_RELEASE);
    }
    unlock(once);
    return POINTER(once, 8);
}

struct link { void *item; struct link *next; };
struct queue { struct link *first, *last; size_t lock, filled; int length, references; };

STAND_IN("g_async_queue_new", struct queue *glib_queue(void)) { return calloc(1, sizeof(struct queue)); }
ALSO("g_async_queue_new_full", "g_async_queue_new", glib_full_queue);
void g_async_queue_lock(struct queue *queue) { lock(&queue->lock); }
void g_async_queue_unlock(struct queue *queue) { unlock(&queue->lock); }

struct queue *g_async_queue_ref(struct queue *queue) {
    ADD(queue->references, 1);
    return queue;
}

void g_async_queue_unref(struct queue *queue) {
    if (ADD(queue->references, -1) == 0) free(queue);
}

void g_async_queue_push_unlocked(struct queue *queue, void *item) {
    struct link *link = calloc(1, sizeof *link);
    link->item = item;
    *(queue->first ? &queue->last->next : &queue->first) = link;
    queue->last = link;
    queue->length++;
    pthread_cond_broadcast(&queue->filled);
}

void *g_async_queue_try_pop_unlocked(struct queue *queue) {
    struct link *link = queue->first;
    if (!link) return NULL;
    queue->first = link->next;
    queue->length--;
    return link->item;
}

void *g_async_queue_pop_unlocked(struct queue *queue) {
    while (!queue->first) pthread_cond_wait(&queue->filled, &queue->lock);
    return g_async_queue_try_pop_unlocked(queue);
}

void *g_async_queue_timeout_pop_unlocked(struct queue *queue) {
    if (!queue->first) timed_wait(&queue->filled, &queue->lock);
    return g_async_queue_try_pop_unlocked(queue);
}

int g_async_queue_length_unlocked(struct queue *queue) { return queue->length; }

#define LOCKED(type, name)                             \
    type g_async_queue_##name(struct queue *queue) {   \
        lock(&queue->lock);                            \
        type result = g_async_queue_##name##_unlocked(queue); \
        unlock(&queue->lock);                          \
        return result;                                 \
    }
LOCKED(void *, pop)
LOCKED(void *, try_pop)
LOCKED(void *, timeout_pop)
LOCKED(int, length)

void g_async_queue_push(struct queue *queue, void *item) {
    lock(&queue->lock);
    g_async_queue_push_unlocked(queue, item);
    unlock(&queue->lock);
}

// The order of the items is not followed.
ALSO("g_async_queue_push_sorted", "g_async_queue_push", glib_push_sorted);

void g_async_queue_push_front(struct queue *queue, void *item) {
    struct link *link = malloc(sizeof *link);
    lock(&queue->lock);
    *link = (struct link){item, queue->first};
    if (!queue->first) queue->last = link;
    queue->first = link;
    queue->length++;
    pthread_cond_broadcast(&queue->filled);
    unlock(&queue->lock);
}

// It starts as a `GThreadPool` does. With one thread at most, the items run in the order of `waiting`.
struct pool {
    void (*function)(void *, void *);
    void *data;
    int is_exclusive, most;
    bool is_stopped;
    size_t busy;
    struct group tasks;
    struct queue *waiting;
};

STAND_IN("canary.pool_item", void glib_run_item(struct pool *pool, void *item)) {
    if (!LOAD(pool->is_stopped)) pool->function(item, pool->data);
}

STAND_IN("canary.pool_turn", void glib_run_next(struct pool *pool, void *none)) {
    lock(&pool->busy);
    glib_run_item(pool, g_async_queue_pop(pool->waiting));
    unlock(&pool->busy);
}

struct pool *g_thread_pool_new(void *function, void *data, int most, int is_exclusive, void *error) {
    struct pool *pool = calloc(1, sizeof *pool);
    pool->function = function, pool->data = data, pool->most = most, pool->waiting = glib_queue();
    return pool;
}

struct pool *g_thread_pool_new_full(void *function, void *data, void *drop, int most, int is_exclusive, void *error) {
    return g_thread_pool_new(function, data, most, is_exclusive, error);
}

int g_thread_pool_set_max_threads(struct pool *pool, int most, void *error) {
    __atomic_store_n(&pool->most, most, __ATOMIC_RELAXED);
    return true;
}

int g_thread_pool_push(struct pool *pool, void *item, void *error) {
    int most = LOAD(pool->most);
    // Such a pool waits until it is given threads.
    if (most == 0) give_up();
    if (most == 1) {
        g_async_queue_push(pool->waiting, item);
        start_task(&pool->tasks, glib_run_next, pool, NULL);
    } else {
        start_task(&pool->tasks, glib_run_item, pool, item);
    }
    return true;
}

void g_thread_pool_free(struct pool *pool, int drops_waiting, int waits) {
    if (drops_waiting) __atomic_store_n(&pool->is_stopped, true, __ATOMIC_RELAXED);
    if (waits) await_tasks(&pool->tasks);
}
