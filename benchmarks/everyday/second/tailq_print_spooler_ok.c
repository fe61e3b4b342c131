// A spooler drains a tail queue of documents until the queue is closed.
#include <assert.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

struct document { char *title; TAILQ_ENTRY(document) link; };
static TAILQ_HEAD(, document) queue = TAILQ_HEAD_INITIALIZER(queue);
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static bool closed;

static void *spool(void *arg) {
    for (;;) {
        pthread_mutex_lock(&lock);
        while (TAILQ_EMPTY(&queue) && !closed) pthread_cond_wait(&changed, &lock);
        struct document *d = TAILQ_FIRST(&queue);
        if (d) TAILQ_REMOVE(&queue, d, link);
        pthread_mutex_unlock(&lock);
        if (!d) return arg;
        puts(d->title);
        free(d->title);
        free(d);
    }
}

int main(void) {
    pthread_t t;
    if (pthread_create(&t, NULL, spool, NULL)) return 1;
    for (int i = 0; i < 2; i++) {
        struct document *d = malloc(sizeof *d);
        if (!d || !(d->title = strdup(i ? "invoice" : "letter"))) abort();
        pthread_mutex_lock(&lock);
        TAILQ_INSERT_TAIL(&queue, d, link);
        closed = i == 1;
        pthread_cond_signal(&changed);
        pthread_mutex_unlock(&lock);
    }
    pthread_join(t, NULL);
    assert(TAILQ_EMPTY(&queue));
    return 0;
}
