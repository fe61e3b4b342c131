// Barriers and semaphores: a radix sort, in which each thread hands the sums of the counts on to the next.
// Usage: radix KEYS DIGITS SEED

#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>

#define THREADS 4
#define BASE 16

static pthread_barrier_t barrier;
static sem_t is_summed[THREADS];
// How many keys of each digit the threads before each one have. The last row has all.
static long before[THREADS + 1][BASE];
static unsigned *keys[2];
static long count;
static int digits;

static void *sort(void *argument) {
    long id = (long)argument, first = count * id / THREADS, end = count * (id + 1) / THREADS;
    for (int digit = 0; digit < digits; digit++) {
        unsigned *from = keys[digit % 2], *to = keys[1 - digit % 2];
        long own[BASE] = {0};
        for (long i = first; i < end; i++) own[from[i] >> 4 * digit & (BASE - 1)]++;

        if (id > 0) sem_wait(&is_summed[id - 1]);
        for (int value = 0; value < BASE; value++) before[id + 1][value] = before[id][value] + own[value];
        if (id < THREADS - 1) sem_post(&is_summed[id]);
        pthread_barrier_wait(&barrier);

        for (long value = 0, start = 0; value < BASE; start += before[THREADS][value++]) own[value] = start + before[id][value];
        for (long i = first; i < end; i++) to[own[from[i] >> 4 * digit & (BASE - 1)]++] = from[i];
        pthread_barrier_wait(&barrier);
    }
    return NULL;
}

int main(int argc, char **argv) {
    count = argc > 1 ? atol(argv[1]) : 6;
    digits = argc > 2 ? atoi(argv[2]) : 2;
    if (count < 0 || digits < 0 || digits > 8) return 2;
    unsigned long state = argc > 3 ? atoi(argv[3]) : 1;
    for (int i = 0; i < 2; i++) keys[i] = malloc(sizeof **keys * count + 1);
    for (long i = 0; i < count; i++) keys[0][i] = (state = state * 6364136223846793005u + 1) >> 32;

    pthread_t handles[THREADS];
    pthread_barrier_init(&barrier, NULL, THREADS);
    for (int id = 0; id < THREADS; id++) sem_init(&is_summed[id], 0, 0);
    for (long id = 0; id < THREADS; id++) pthread_create(&handles[id], NULL, sort, (void *)id);
    for (int id = 0; id < THREADS; id++) pthread_join(handles[id], NULL);

    unsigned long hash = 0;
    for (long i = 0; i < count; i++) hash = hash * 31 + keys[digits % 2][i];
    printf("%lu\n", hash);
    return 0;
}
