// Rolls dice with a seed per thread and merges the tallies.
#include <assert.h>
#include <pthread.h>
#include <stdlib.h>
#include <time.h>

struct player {
    unsigned seed;
    int faces[6];
};

static void *roll(void *arg) {
    struct player *p = arg;
    for (int i = 0; i < 4; i++) p->faces[rand_r(&p->seed) % 6]++;
    return NULL;
}

int main(void) {
    unsigned seed = (unsigned)time(NULL);
    struct player players[2] = {{.seed = seed}, {.seed = seed + 1}};
    pthread_t t[2];
    for (int i = 0; i < 2; i++)
        if (pthread_create(&t[i], NULL, roll, &players[i])) abort();
    for (int i = 0; i < 2; i++) pthread_join(t[i], NULL);
    int rolls = 0;
    for (int f = 0; f < 6; f++) rolls += players[0].faces[f] + players[1].faces[f];
    assert(rolls == 8);
    return 0;
}
