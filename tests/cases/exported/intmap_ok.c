// A thread-safe integer hash map behind a reader-writer lock, with no threads of its own.
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>

#define BUCKETS 8

struct node {
    struct node *next;
    unsigned key;
    long value;
};

struct intmap {
    pthread_rwlock_t rw;
    struct node *bucket[BUCKETS];
    unsigned long lookups;
};

static struct node **find_slot(struct intmap *m, unsigned key) {
    struct node **p = &m->bucket[key % BUCKETS];
    while (*p && (*p)->key != key)
        p = &(*p)->next;
    return p;
}

bool intmap_alloc(struct intmap **out) {
    struct intmap *m = calloc(1, sizeof *m);
    if (m && pthread_rwlock_init(&m->rw, NULL) != 0) {
        free(m);
        m = NULL;
    }
    *out = m;
    return m != NULL;
}

bool intmap_put(struct intmap *m, unsigned key, long value) {
    pthread_rwlock_wrlock(&m->rw);
    struct node **p = find_slot(m, key);
    if (!*p)
        *p = calloc(1, sizeof **p);
    bool ok = *p != NULL;
    if (ok) {
        (*p)->key = key;
        (*p)->value = value;
    }
    pthread_rwlock_unlock(&m->rw);
    return ok;
}

long intmap_get(struct intmap *m, unsigned key, long fallback) {
    pthread_rwlock_rdlock(&m->rw);
    __atomic_fetch_add(&m->lookups, 1, __ATOMIC_RELAXED);
    struct node *n = *find_slot(m, key);
    long v = n ? n->value : fallback;
    pthread_rwlock_unlock(&m->rw);
    return v;
}

void intmap_remove(struct intmap *m, unsigned key) {
    pthread_rwlock_wrlock(&m->rw);
    struct node **p = find_slot(m, key), *n = *p;
    if (n)
        *p = n->next;
    pthread_rwlock_unlock(&m->rw);
    free(n);
}

/* Returns the number of lookups since the last call. */
unsigned long intmap_take_lookups(struct intmap *m) {
    pthread_rwlock_wrlock(&m->rw);
    unsigned long n = m->lookups;
    m->lookups = 0;
    pthread_rwlock_unlock(&m->rw);
    return n;
}

/* Frees the map, which nobody may be using, and clears the caller's pointer. */
void intmap_freep(struct intmap **mp) {
    struct intmap *m = *mp;
    if (!m)
        return;
    for (int i = 0; i < BUCKETS; i++)
        for (struct node *n = m->bucket[i], *next; n; n = next) {
            next = n->next;
            free(n);
        }
    pthread_rwlock_destroy(&m->rw);
    free(m);
    *mp = NULL;
}
