// Threads fill in partial sums, and the one that the barrier picks adds and frees them.
#define _GNU_SOURCE
#include <assert.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>

enum { THREADS = 3 };
static pthread_barrier_t barrier;
static int *partial;
static int total;

static void *work(void *arg) {
    int me = (int)(intptr_t)arg;
    partial[me] = (me + 1) * 10;
    if (pthread_barrier_wait(&barrier) == PTHREAD_BARRIER_SERIAL_THREAD) {
        for (int i = 0; i < THREADS; i++) total += partial[i];
        free(partial);
    }
    pthread_barrier_wait(&barrier);
    assert(total == 60);
    return NULL;
}

int main(void) {
    if (pthread_barrier_init(&barrier, NULL, THREADS) != 0) return 1;
    partial = malloc(THREADS * sizeof *partial);
    pthread_t threads[THREADS];
    for (intptr_t i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, work, (void *)i);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    pthread_barrier_destroy(&barrier);
    return 0;
}
