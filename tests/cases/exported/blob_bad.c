// A reference-counted immutable byte blob whose digest can be computed ahead of time on a detached thread.
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef enum { BLOB_OK = 0, BLOB_EINVAL, BLOB_ENOMEM, BLOB_EAGAIN } blob_status;

typedef struct blob {
    atomic_int refs;
    _Atomic uint32_t digest; /* 0 until known */
    size_t len;
    unsigned char bytes[];
} blob;

static uint32_t fnv1a(const unsigned char *p, size_t n) {
    uint32_t h = 2166136261u;
    for (size_t i = 0; i < n; i++)
        h = (h ^ p[i]) * 16777619u; // expect: use-after-free
    return h ? h : 1;
}

/* On success *out holds one reference. */
blob_status blob_new(const void *data, size_t len, blob **out) {
    if (!data || !out || len > (1u << 30))
        return BLOB_EINVAL;
    blob *b = malloc(sizeof *b + len);
    if (!b)
        return BLOB_ENOMEM;
    atomic_init(&b->refs, 1);
    atomic_init(&b->digest, 0);
    b->len = len;
    memcpy(b->bytes, data, len);
    *out = b;
    return BLOB_OK;
}

blob *blob_ref(blob *b) {
    atomic_fetch_add_explicit(&b->refs, 1, memory_order_relaxed);
    return b;
}

void blob_unref(blob *b) {
    if (b && atomic_fetch_sub_explicit(&b->refs, 1, memory_order_acq_rel) == 1)
        free(b);
}

static void *prefetch_main(void *arg) {
    blob *b = arg;
    uint32_t h = fnv1a(b->bytes, b->len); // expect: use-after-free
    atomic_store(&b->digest, h); // expect: use-after-free
    return NULL;
}

/* A hint only: the caller may drop its reference at any time afterwards. */
blob_status blob_prefetch_digest(blob *b) {
    pthread_t t;
    if (atomic_load(&b->digest))
        return BLOB_OK;
    if (pthread_create(&t, NULL, prefetch_main, b) != 0) {
        return BLOB_EAGAIN;
    }
    pthread_detach(t);
    return BLOB_OK;
}

uint32_t blob_digest(blob *b) {
    uint32_t h = atomic_load(&b->digest);
    if (!h) {
        h = fnv1a(b->bytes, b->len);
        atomic_store(&b->digest, h);
    }
    return h;
}
