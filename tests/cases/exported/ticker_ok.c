// A periodic ticker in caller-allocated storage, with separate init, start, stop and destroy steps.
#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <time.h>

typedef void (*ticker_fn)(void *user, unsigned long tick);

typedef struct {
    pthread_mutex_t lock;
    pthread_t thread;
    unsigned period_ms;
    ticker_fn fn;
    void *user;
    unsigned long ticks;
    int quit, started;
} ticker_t;

static void nap(unsigned ms) {
    struct timespec ts = { ms / 1000, (ms % 1000) * 1000000L };
    nanosleep(&ts, NULL);
}

static void *tick_loop(void *arg) {
    ticker_t *t = arg;
    for (;;) {
        nap(t->period_ms);
        pthread_mutex_lock(&t->lock);
        int quit = t->quit;
        unsigned long n = quit ? 0 : ++t->ticks;
        pthread_mutex_unlock(&t->lock);
        if (quit)
            return NULL;
        if (t->fn)
            t->fn(t->user, n);
    }
}

int ticker_init(ticker_t *t) {
    memset(t, 0, sizeof *t);
    t->period_ms = 10;
    return pthread_mutex_init(&t->lock, NULL);
}

/* The two setters must be called before ticker_start. */
void ticker_set_period(ticker_t *t, unsigned ms) { t->period_ms = ms ? ms : 1; }

void ticker_set_callback(ticker_t *t, ticker_fn fn, void *user) {
    t->fn = fn;
    t->user = user;
}

/* Start, stop and destroy belong to the thread that owns the ticker. */
int ticker_start(ticker_t *t) {
    if (t->started)
        return EBUSY;
    t->quit = 0;
    int rc = pthread_create(&t->thread, NULL, tick_loop, t);
    t->started = rc == 0;
    return rc;
}

/* Thread-safe. */
unsigned long ticker_count(ticker_t *t) {
    pthread_mutex_lock(&t->lock);
    unsigned long n = t->ticks;
    pthread_mutex_unlock(&t->lock);
    return n;
}

void ticker_stop(ticker_t *t) {
    if (!t->started)
        return;
    pthread_mutex_lock(&t->lock);
    t->quit = 1;
    pthread_mutex_unlock(&t->lock);
    pthread_join(t->thread, NULL);
    t->started = 0;
}

void ticker_destroy(ticker_t *t) {
    ticker_stop(t);
    pthread_mutex_destroy(&t->lock);
}
