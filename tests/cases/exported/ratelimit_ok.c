// A token-bucket rate limiter in caller-allocated storage, refilled by its own thread.
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

struct rl_bucket {
    pthread_mutex_t conf_lock; /* guards burst */
    pthread_mutex_t level_lock; /* guards level */
    unsigned burst, level;
    atomic_bool live;
    pthread_t refiller;
};

static void refill(struct rl_bucket *b) {
    pthread_mutex_lock(&b->conf_lock);
    pthread_mutex_lock(&b->level_lock);
    if (b->level < b->burst)
        b->level++;
    pthread_mutex_unlock(&b->level_lock);
    pthread_mutex_unlock(&b->conf_lock);
}

static void *refill_main(void *arg) {
    struct rl_bucket *b = arg;
    while (atomic_load(&b->live)) {
        refill(b);
        usleep(1000);
    }
    return NULL;
}

static void drop_locks(struct rl_bucket *b) {
    pthread_mutex_destroy(&b->level_lock);
    pthread_mutex_destroy(&b->conf_lock);
}

/* Returns 1 on success; only then must rl_teardown be called. */
int rl_setup(struct rl_bucket *b, unsigned burst) {
    pthread_mutex_init(&b->conf_lock, NULL);
    pthread_mutex_init(&b->level_lock, NULL);
    b->burst = b->level = burst;
    atomic_init(&b->live, 1);
    if (pthread_create(&b->refiller, NULL, refill_main, b) == 0)
        return 1;
    drop_locks(b);
    return 0;
}

/* Thread-safe. Returns 1 if a token was taken. */
int rl_admit(struct rl_bucket *b) {
    pthread_mutex_lock(&b->level_lock);
    int ok = b->level > 0;
    if (ok)
        b->level--;
    pthread_mutex_unlock(&b->level_lock);
    return ok;
}

/* Thread-safe. */
void rl_resize(struct rl_bucket *b, unsigned burst) {
    pthread_mutex_lock(&b->conf_lock);
    b->burst = burst;
    pthread_mutex_lock(&b->level_lock);
    if (b->level > burst)
        b->level = burst;
    pthread_mutex_unlock(&b->level_lock);
    pthread_mutex_unlock(&b->conf_lock);
}

void rl_teardown(struct rl_bucket *b) {
    atomic_store(&b->live, 0);
    pthread_join(b->refiller, NULL);
    drop_locks(b);
}
