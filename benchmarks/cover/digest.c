// Its output depends on the order of its locks: four threads mix their numbers into one digest.
// Usage: digest ROUNDS

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#define THREADS 4

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned long digest;
static int rounds;

static void *mix(void *argument) {
    unsigned long own = (unsigned long)argument + 1;
    for (int round = 0; round < rounds; round++) {
        for (unsigned long i = own % 300; i > 0; i--) own = own * 48271 % 2147483647;
        pthread_mutex_lock(&lock);
        digest = digest * 31 + own;
        pthread_mutex_unlock(&lock);
    }
    return NULL;
}

int main(int argc, char **argv) {
    rounds = argc > 1 ? atoi(argv[1]) : 2;
    pthread_t handles[THREADS];
    for (long id = 0; id < THREADS; id++) pthread_create(&handles[id], NULL, mix, (void *)id);
    for (int id = 0; id < THREADS; id++) pthread_join(handles[id], NULL);
    printf("%lu\n", digest);
    return 0;
}
