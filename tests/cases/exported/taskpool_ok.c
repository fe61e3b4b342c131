// A fixed-size task pool on C11 threads, configured through an options struct.
#include <stdlib.h>
#include <threads.h>

#define MIN_WORKERS 2
#define MAX_WORKERS 4
#define BACKLOG 8

typedef struct { unsigned workers, backlog; /* 0 picks the default */ } tp_options;
struct task { void (*run)(void *); void *arg; };

typedef struct tp_pool {
    mtx_t mtx;
    cnd_t work;
    thrd_t threads[MAX_WORKERS];
    struct task stack[BACKLOG];
    unsigned nthreads, pending, limit;
    int draining;
} tp_pool;

static unsigned clamp(unsigned v, unsigned lo, unsigned hi) { return v < lo ? lo : v > hi ? hi : v; }

static int worker(void *arg) {
    tp_pool *p = arg;
    for (;;) {
        mtx_lock(&p->mtx);
        while (!p->pending && !p->draining)
            cnd_wait(&p->work, &p->mtx);
        if (!p->pending) {
            mtx_unlock(&p->mtx);
            return 0;
        }
        struct task t = p->stack[--p->pending];
        mtx_unlock(&p->mtx);
        t.run(t.arg);
    }
}

/* Runs the remaining tasks, then frees the pool. */
void tp_dispose(tp_pool *p) {
    mtx_lock(&p->mtx);
    p->draining = 1;
    cnd_broadcast(&p->work);
    mtx_unlock(&p->mtx);
    for (unsigned i = 0; i < p->nthreads; i++)
        thrd_join(p->threads[i], NULL);
    cnd_destroy(&p->work);
    mtx_destroy(&p->mtx);
    free(p);
}

/* opts may be NULL. */
tp_pool *tp_make(const tp_options *opts) {
    unsigned want = clamp(opts ? opts->workers : 0, MIN_WORKERS, MAX_WORKERS);
    tp_pool *p = calloc(1, sizeof *p);
    if (!p)
        return NULL;
    p->limit = opts && opts->backlog ? clamp(opts->backlog, 1, BACKLOG) : BACKLOG;
    if (mtx_init(&p->mtx, mtx_plain) != thrd_success)
        goto no_mtx;
    if (cnd_init(&p->work) != thrd_success)
        goto no_cnd;
    for (; p->nthreads < want; p->nthreads++)
        if (thrd_create(&p->threads[p->nthreads], worker, p) != thrd_success) {
            tp_dispose(p);
            return NULL;
        }
    return p;
no_cnd:
    mtx_destroy(&p->mtx);
no_mtx:
    free(p);
    return NULL;
}

/* Thread-safe. Returns 1 if the task was accepted. */
int tp_submit(tp_pool *p, void (*run)(void *), void *arg) {
    mtx_lock(&p->mtx);
    int ok = run && p->pending < p->limit;
    if (ok) {
        p->stack[p->pending++] = (struct task){ run, arg };
        cnd_signal(&p->work);
    }
    mtx_unlock(&p->mtx);
    return ok;
}
