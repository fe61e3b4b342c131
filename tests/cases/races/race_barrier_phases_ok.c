// A barrier stands between writing one's own cell and reading the neighbour's.
#include <pthread.h>

static pthread_barrier_t barrier;
static int cells[2], sums[2];

static void *step(void *argument) {
    long own = (long)argument;
    cells[own] = 3;
    pthread_barrier_wait(&barrier);
    sums[own] = cells[1 - own];
    return NULL;
}

int main(void) {
    pthread_t threads[2];
    pthread_barrier_init(&barrier, NULL, 2);
    for (long i = 0; i < 2; i++) pthread_create(&threads[i], NULL, step, (void *)i);
    for (long i = 0; i < 2; i++) pthread_join(threads[i], NULL);
    return pthread_barrier_destroy(&barrier) + sums[0];
}
