// An asynchronous log sink that writes queued lines to a stream from a background thread.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum { SLOTS = 16, LINE_LEN = 80 };
struct line { char text[LINE_LEN]; };

typedef struct logsink {
    pthread_mutex_t mu;
    pthread_cond_t cv;
    pthread_t writer;
    struct line *ring;
    unsigned head, tail;
    int closing;
    FILE *out;
} logsink;

static void *writer_main(void *arg) {
    logsink *s = arg;
    pthread_mutex_lock(&s->mu);
    for (;;) {
        while (s->head == s->tail && !s->closing)
            pthread_cond_wait(&s->cv, &s->mu);
        if (s->head == s->tail)
            break;
        struct line l = s->ring[s->head++ % SLOTS];
        pthread_mutex_unlock(&s->mu);
        fputs(l.text, s->out);
        pthread_mutex_lock(&s->mu);
    }
    pthread_mutex_unlock(&s->mu);
    return NULL;
}

/* Returns NULL on failure. The stream stays the caller's. */
logsink *logsink_open(FILE *out) {
    logsink *s = calloc(1, sizeof *s);
    if (!s)
        return NULL;
    s->out = out ? out : stderr;
    s->ring = calloc(SLOTS, sizeof *s->ring);
    pthread_mutex_init(&s->mu, NULL);
    pthread_cond_init(&s->cv, NULL);
    if (s->ring && pthread_create(&s->writer, NULL, writer_main, s) == 0)
        return s;
    pthread_cond_destroy(&s->cv);
    pthread_mutex_destroy(&s->mu);
    free(s->ring);
    free(s);
    return NULL;
}

/* Thread-safe. Returns -1 and drops the line if the queue is full. */
int logsink_write(logsink *s, const char *msg) {
    int rc = -1;
    pthread_mutex_lock(&s->mu);
    if (s->tail - s->head < SLOTS) {
        snprintf(s->ring[s->tail++ % SLOTS].text, LINE_LEN, "%s\n", msg);
        pthread_cond_signal(&s->cv);
        rc = 0;
    }
    pthread_mutex_unlock(&s->mu);
    return rc;
}

/* Writes what is still queued, then frees the sink. */
void logsink_close(logsink *s) {
    if (!s)
        return;
    pthread_mutex_lock(&s->mu);
    s->closing = 1;
    pthread_cond_signal(&s->cv);
    pthread_mutex_unlock(&s->mu);
    pthread_join(s->writer, NULL);
    free(s->ring);
    pthread_cond_destroy(&s->cv);
    pthread_mutex_destroy(&s->mu);
    free(s);
}
