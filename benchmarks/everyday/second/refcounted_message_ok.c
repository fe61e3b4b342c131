// Shares a reference-counted message with a flexible array member between readers.
#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

struct message {
    atomic_int refs;
    size_t length;
    char text[];
};

static void release(struct message *m) {
    if (atomic_fetch_sub_explicit(&m->refs, 1, memory_order_acq_rel) == 1) free(m);
}

static void *reader(void *arg) {
    struct message *m = arg;
    const char *space = memchr(m->text, ' ', m->length);
    assert(space && space - m->text == 4);
    release(m);
    return NULL;
}

int main(void) {
    const char text[] = "good morning";
    struct message *m = malloc(sizeof *m + sizeof text);
    if (!m) return 1;
    atomic_init(&m->refs, 1);
    m->length = sizeof text - 1;
    memcpy(m->text, text, sizeof text);
    pthread_t t[2];
    for (int i = 0; i < 2; i++) {
        atomic_fetch_add_explicit(&m->refs, 1, memory_order_relaxed);
        if (pthread_create(&t[i], NULL, reader, m)) abort();
    }
    release(m);
    for (int i = 0; i < 2; i++) pthread_join(t[i], NULL);
    return 0;
}
