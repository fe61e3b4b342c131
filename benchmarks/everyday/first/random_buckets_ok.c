// Draws random samples into buckets, with a private generator state in each thread.
#define _GNU_SOURCE
#include <assert.h>
#include <pthread.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

struct sampler { unsigned seed; int dice[6], tenths[10]; };

static void *draw(void *arg) {
    struct sampler *s = arg;
    for (int i = 0; i < 4; i++) {
        s->dice[rand_r(&s->seed) % 6]++;
        double fraction = rand_r(&s->seed) / (RAND_MAX + 1.0);
        s->tenths[(int)(fraction * 10)]++;
    }
    return NULL;
}

int main(void) {
    struct sampler samplers[2] = {{.seed = (unsigned)time(NULL)}, {.seed = (unsigned)getpid()}};
    pthread_t threads[2];
    for (int i = 0; i < 2; i++) pthread_create(&threads[i], NULL, draw, &samplers[i]);
    int throws = 0;
    for (int i = 0; i < 2; i++) {
        pthread_join(threads[i], NULL);
        for (int face = 0; face < 6; face++) throws += samplers[i].dice[face];
    }
    assert(throws == 8);
    return 0;
}
